"""A vault whose generations count only once the access point has them too.

There they lie where a local job's would, and name the access point's files, so that they are listed and swept
in the same way.
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
from collections.abc import Iterator
from typing import Any, cast

from ..checkpoint import records
from ..checkpoint.choosing import explained
from ..checkpoint.ledger import FILE as LEDGER_FILE
from ..checkpoint.ledger import Ledger, make_directory, read_ledger
from ..checkpoint.manifest import COPIED_OUTPUT, STATE, Entry, Manifest, folder_of, read_manifest
from ..checkpoint.manifest import FILE as MANIFEST_FILE
from ..checkpoint.plan import STEP, Generation
from ..checkpoint.removal import DESTINATION_FILE
from ..checkpoint.vault import Vault
from ..sandbox import trees
from ..sandbox.plan import ProblemError
from ..spawn import Launch
from .chirp import Chirp
from .streams import Stream

_LONGEST_NAME = 500


class TravellingVault(Vault):
    def __init__(self, launch: Launch, *arguments: Any) -> None:
        """The launch has its `streams`, and the `directory` and `destination` on its `access_point`."""
        super().__init__(*arguments)
        self._chirp = Chirp()
        self._far_directory: str = launch["access_point"]["directory"]
        self._far_home: str = launch["access_point"]["destination"] or self._far_directory
        self._streams = [Stream(*stream) for stream in launch["streams"]]
        self._far_numbers: set[int] = set()
        self._far_copies: dict[int, tuple[str, int]] = {}
        """By the inode of each copy in the newest generation, its path and size on the access point."""

    @property
    def ledger(self) -> dict[str, Any]:
        return dict(_with_home(self._ledger, self._far_home))

    def resume(self) -> Generation | None:
        try:
            self._fetch()
        except records.NewerError as error:
            raise ProblemError(STEP, errno.EPROTO, str(error)) from None
        except OSError as error:
            message = f"cannot fetch its checkpoint: {explained(error)}; put that right and release the job"
            raise ProblemError(STEP, error.errno, message) from None
        generation = super().resume()
        for stream in self._streams:
            try:
                stream.begin(self._chirp)
            except OSError as error:
                message = f"cannot open the output file {stream.remote}: {error.strerror}"
                raise ProblemError("output", error.errno, message) from None
        return generation

    def _fetch(self) -> None:
        make_directory(self._plan)
        path = f"{self._plan['directory']}/{LEDGER_FILE}"
        with contextlib.suppress(FileNotFoundError):
            self._chirp.fetch(f"{self._far_directory}/{LEDGER_FILE}", path)
        if not (ledger := read_ledger(self._plan)):
            return
        self._plan["ledger"] = dict(_with_home(ledger, self._home))
        trees.remove(path)
        if ledger["kept"] and self._far_home != self._far_directory:
            self._chirp.call("access", self._far_home, os.F_OK)  # if it is not mounted, nothing is given up
        for number in (generation["number"] for generation in ledger["kept"]):
            self._far_numbers.add(number)
            with contextlib.suppress(FileNotFoundError, records.DamagedError):  # the resume tells of it
                self._fetch_generation(number)
        for stream in self._streams if ledger["kept"] else ():
            stream.fetch(self._chirp)

    def _fetch_generation(self, number: int) -> None:
        folder, far_folder = folder_of(self._home, number), folder_of(self._far_home, number)
        os.mkdir(folder, 0o700)
        self._chirp.fetch(f"{far_folder}/{MANIFEST_FILE}", f"{folder}/{MANIFEST_FILE}")
        far = read_manifest(folder)
        near = _renamed(far, {stream.remote: stream.local for stream in self._streams})
        near.publish(folder)
        for entry, far_entry in _copied(near, far):
            copy = entry.copy_in(folder)
            trees.make_directories(os.path.dirname(copy))
            self._chirp.fetch(_far_copy(far_entry, far_folder), copy, entry.size)

    def _record(self, ledger: Ledger) -> None:
        self._chirp.make_folder(self._far_directory)
        kept = {generation["number"] for generation in ledger["kept"]}
        copies = self._far_copies
        for number in kept - self._far_numbers:
            copies = self._send_generation(number)
        stamped = {**ledger, "attempt": max(self._attempt, ledger["attempt"]), "serial": ledger["serial"] + 1}
        self._send_record(
            f"{self._far_directory}/{LEDGER_FILE}", _with_home(cast("Ledger", stamped), self._far_home)
        )
        super()._record(ledger)
        for number in self._far_numbers - kept:
            with contextlib.suppress(OSError):  # it is swept with the job
                self._chirp.call("rmall", folder_of(self._far_home, number))
        self._far_numbers, self._far_copies = kept, copies

    def _send_generation(self, number: int) -> dict[int, tuple[str, int]]:
        chirp, folder, far_folder = (
            self._chirp,
            folder_of(self._home, number),
            folder_of(self._far_home, number),
        )
        if self._far_home != self._far_directory:
            self._send_record(f"{self._far_directory}/{DESTINATION_FILE}", {"folders": [self._far_home]})
            if number == 1:
                chirp.make_folder(os.path.dirname(self._far_home))
            chirp.make_folder(self._far_home)
        with contextlib.suppress(OSError):  # what an attempt that was killed left of it
            chirp.call("rmall", far_folder)
        chirp.make_folder(far_folder)
        near = read_manifest(folder)
        far = _renamed(near, {stream.local: stream.remote for stream in self._streams})
        folders, copies = {far_folder}, {}
        for entry, far_entry in _copied(near, far):
            target = _far_copy(far_entry, far_folder)
            for parent in _missing_parents(target, folders):
                chirp.make_folder(parent)
            with records.reading(entry.copy_in(folder)) as source:
                self._send_copy(source, target, entry.size)
                copies[os.fstat(source).st_ino] = target, entry.size
        for stream in self._streams:
            stream.send(chirp, is_durable=True)
        for made in folders:
            chirp.sync_folder(made)
        self._send_record(f"{far_folder}/{MANIFEST_FILE}", far._asdict())
        chirp.sync_folder(self._far_home)
        return copies

    def _send_copy(self, source: int, target: str, size: int) -> None:
        """A copy that two generations share here is shared there, so only what is new is sent."""
        start = 0
        if earlier := self._far_copies.get(os.fstat(source).st_ino):
            with contextlib.suppress(OSError):
                self._chirp.call("link", earlier[0], target)
                start = earlier[1]
        if not start or start < size:
            with self._chirp.opened(target, "wc") as descriptor:
                self._chirp.copy(source, descriptor, start, size)
                self._chirp.call("fsync", descriptor)

    def _send_record(self, path: str, record: Any) -> None:
        self._chirp.publish(path, records.encode(record).encode())


def _with_home(ledger: Ledger, home: str) -> Ledger:
    moved = ledger.copy()
    moved["kept"] = [{**each, "path": folder_of(home, each["number"])} for each in ledger["kept"]]
    return moved


def _renamed(manifest: Manifest, names: dict[str, str]) -> Manifest:
    entries = [entry._replace(name=names.get(entry.name, entry.name)) for entry in manifest.entries]
    return manifest._replace(entries=entries)


def _copied(near: Manifest, far: Manifest) -> Iterator[tuple[Entry, Entry]]:
    return (pair for pair in zip(near.entries, far.entries) if pair[0].kind in (STATE, COPIED_OUTPUT))


def _far_copy(entry: Entry, folder: str) -> str:
    """Under another name, if Chirp could not take its own."""
    name = os.fsencode(entry.name)
    if b"\n" in name or b"\r" in name or b".." in name.split(b"/") or len(name) > _LONGEST_NAME:
        return f"{folder}/renamed/{hashlib.sha256(name).hexdigest()}"
    return entry.copy_in(folder)


def _missing_parents(path: str, made: set[str]) -> list[str]:
    """Outermost first. They are added to `made`."""
    missing = []
    while (path := os.path.dirname(path)) not in made:
        made.add(path)
        missing.append(path)
    return missing[::-1]
