"""Keeps a job's generations, and puts its files back as one of them has them.

DIRECTORY/ledger.json        which generations are alive
DIRECTORY/generation-0/      the starting state, unless the ledger holds it
DIRECTORY/generation-7/      see manifest.py; in the job's destination, if it has one
DIRECTORY/destination.json   where that is, for the sweep
DIRECTORY/opened.json        the files that a transparent job has opened
DIRECTORY/input-HASH         an input that the job's own output has replaced; see sandbox/originals.py
DIRECTORY/displaced/         inputs that a restore has replaced, in case CRIU then fails
"""

from __future__ import annotations

import contextlib
import errno
import hashlib
import os
import threading
import time
from collections.abc import Callable
from typing import Any

from ..sandbox import trees
from ..sandbox.plan import ProblemError
from . import opened, records
from .choosing import choose, explained
from .finding import Scope
from .ledger import Ledger, home_of, make_directory, new_ledger, read_ledger, with_unrecorded, write_ledger
from .manifest import IMAGES, OUTPUT, STATE, Entry, Manifest, folder_of, numbers_in
from .plan import STEP, Checkpointing, Generation, Note, OpenFiles
from .removal import record_destination
from .restoring import Restoring, empty_streams
from .saving import Base, Saving

_NO_BASE = Base("", {})
_MOST_NAMES_IN_LEDGER = 64
_SECONDS_THAT_ARE_PROGRESS = 60
# Removing so much can take as long as saving it, and the job need not wait for that.
_LARGE_BYTES, _LARGE_COUNT = 32 << 20, 500


class Vault:
    def __init__(
        self,
        plan: Checkpointing,
        attempt: int,
        root: str,
        is_sandbox: bool,
        streams: list[str],
        never: list[str],
        tell: Callable[[Note], None],
        pause: Callable[[float], None],
    ) -> None:
        self._plan = plan
        self._attempt = attempt
        self._tell = tell
        self._pause = pause
        self._scope = Scope(plan, root, is_sandbox, streams, never)
        self._home = home_of(plan)
        self._aside = f"{plan['directory']}/displaced"
        self._opened_file = f"{plan['directory']}/opened.json"
        self._ledger = new_ledger()
        self._opened: opened.Opened = {}
        self._base = _NO_BASE
        self._work = 0.0
        self._restoring: Restoring | None = None
        self._remover: threading.Thread | None = None

    @property
    def ledger(self) -> dict[str, Any]:
        return dict(self._ledger)

    def resume(self) -> Generation | None:
        """Returns None for the starting state. Raises ProblemError to hold the job."""
        try:
            if self._restoring and self._scope.is_sandbox:
                self._restoring.undo()
            self._scope.note_inputs()
            if ledger := self._ledger if self._ledger["serial"] else read_ledger(self._plan):
                return self._go_back(with_unrecorded(ledger, self._home))
            self._begin()
            return None
        except records.NewerError as error:
            raise ProblemError(STEP, errno.EPROTO, str(error)) from None
        except (OSError, records.DamagedError) as error:
            message = f"cannot make its files ready: {explained(error)}; put that right and release the job"
            raise ProblemError(STEP, getattr(error, "errno", errno.EIO), message) from None

    def save(
        self,
        seconds_run: float,
        more: Callable[[str], OpenFiles] | None = None,
        is_waiting: Callable[[], bool] | None = None,
    ) -> Generation:
        """Raises OSError, with nothing published and the older generations whole."""
        number, work = self._ledger["next"], self._work + seconds_run
        folder = folder_of(self._home, number)
        self._make_home()
        try:
            self._remove_the_dead()
            os.mkdir(folder, 0o700)
            saving, images = Saving(self._scope, folder, self._base), []
            if more:
                os.mkdir(f"{folder}/{IMAGES}", 0o700)
                self.discover(more(f"{folder}/{IMAGES}"))
                images = saving.measure_images()
            outputs, state = (
                [n for n in self._opened if self._opened[n] == kind] for kind in (OUTPUT, STATE)
            )
            base = saving.save(self._scope.protected(OpenFiles(outputs, state)))
            if is_waiting and not is_waiting():  # the job may have gone on, and changed its files meanwhile
                raise OSError(errno.ECANCELED, "the process that asked for it ended before it was whole")
            manifest = self._manifest(number, work, base, images)
            manifest.publish(folder)
            trees.sync(self._home)
            generation = manifest.generation(self._home)
            self._record(self._with_saved(generation, manifest, seconds_run))
        except OSError:
            with contextlib.suppress(OSError):
                trees.remove(folder)
            if os.path.lexists(folder):
                self._ledger["next"] = number + 1
            raise
        self._base, self._work = base, work
        self._tell(Note("saved", number))
        is_large = generation.size > _LARGE_BYTES or len(base.saved) > _LARGE_COUNT
        self._remove_the_dead(in_background=is_large)
        if self._restoring:  # the job has run on, so there is no undoing that now
            self._restoring = None
            with contextlib.suppress(OSError):
                trees.remove(self._aside)
        return generation

    def unmatched(self) -> list[str]:
        """The declared patterns that protect nothing, where that matters."""
        patterns = [] if self._scope.is_sandbox else [*self._plan["files"], *self._plan["outputs"]]
        return [pattern for pattern in patterns if not self._scope.matches_any(pattern)]

    def discover(self, files: OpenFiles) -> None:
        if news := opened.news(self._opened, files, self._scope):
            known = {**self._opened, **news}
            make_directory(self._plan)
            records.write(self._opened_file, {"opened": known})
            self._opened = known
            self._ledger["opened"] = dict(list(known.items())[:_MOST_NAMES_IN_LEDGER])

    def give_up(self, generation: Generation, reason: str) -> None:
        try:
            self._drop(self._ledger.copy(), {generation.number: reason})
        except OSError as error:
            message = f"cannot give up checkpoint {generation.number} ({reason}): {explained(error)}"
            raise ProblemError(STEP, error.errno, message) from None

    def count_restart(self) -> None:
        self._ledger["restarts"] += 1  # the next save records it
        self._hold_if_stuck(self._ledger.copy())

    def _begin(self) -> None:
        """Records the starting state."""
        folder, scope = folder_of(self._plan["directory"], 0), self._scope
        found = scope.matching([*self._plan["files"], *self._plan["outputs"]])
        found = {name: found[name] for name in found if not scope.is_scratch(name)}
        is_small = len(found) <= _MOST_NAMES_IN_LEDGER and all(one.kind != STATE for one in found.values())
        is_on_disk = not is_small or (self._plan["transparent"] and not scope.is_sandbox)
        if is_on_disk:
            make_directory(self._plan)
            trees.remove(folder)
            os.mkdir(folder, 0o700)
        manifest = self._manifest(
            0, 0.0, Saving(scope, folder, _NO_BASE).save(found) if found else _NO_BASE, []
        )
        if is_on_disk:
            manifest.publish(folder)
        if is_small:
            entries = [list(entry) for entry in manifest.entries]
            self._ledger["start"] = {**manifest._asdict(), "entries": entries, "census": {}}
        if self._plan["is_declared"]:
            self._record(self._ledger.copy())
            self._tell(Note("resumed", 0, "first"))
        empty_streams(scope)

    def _go_back(self, ledger: Ledger) -> Generation | None:
        self._ledger = ledger
        self._remove_the_dead()  # a full disk may need the room
        manifest, base, rejected = choose(self._plan, ledger, self._scope, self._pause)
        ledger = ledger.copy()
        ledger["restarts"] += 1
        ledger["setbacks"] = 0 if manifest.number > ledger["resumed"] else ledger["setbacks"] + 1
        ledger["resumed"] = max(ledger["resumed"], manifest.number)
        self._hold_if_stuck(ledger)
        self._drop(ledger, rejected)  # durably, before any file changes
        if self._plan["destination"] and ledger["next"] > 1:
            record_destination(self._plan["directory"], self._plan["destination"])
        self._opened = {**ledger["opened"], **self._opened}
        with contextlib.suppress(records.DamagedError):
            self._opened.update(records.read(self._opened_file)["opened"])
        changed = opened.take_back(self._opened, manifest, self._scope)
        trees.remove(self._aside)
        self._restoring = Restoring(self._scope, manifest, base, self._aside)
        self._restoring.restore()
        self._base, self._work = base, manifest.work
        self._tell(Note("resumed", manifest.number, _warning_of(changed)))
        return Generation(**self._ledger["kept"][-1]) if manifest.number else None

    def _manifest(self, number: int, work: float, base: Base, images: list[Entry]) -> Manifest:
        patterns = [*self._plan["files"], *self._plan["outputs"]]
        entries = [saved.entry for saved in base.saved.values()]
        census = opened.take_census(self._scope) if self._plan["transparent"] else {}
        attempt = max(self._attempt, self._ledger["attempt"])
        return Manifest(
            number, attempt, time.time(), work, self._scope.root, patterns, entries, images, census
        )

    def _with_saved(self, generation: Generation, manifest: Manifest, seconds_run: float) -> Ledger:
        ledger = self._ledger.copy()
        ledger["kept"] = [*ledger["kept"], generation._asdict()][-max(1, self._plan["keep"]) :]
        ledger["next"] = generation.number + 1
        # A program that is stuck may well print something each time.
        entries, streams = manifest.entries + manifest.images, self._scope.streams()
        files = [(e.name, e.content) for e in [e for e in entries if e.name not in streams] or entries]
        contents = hashlib.sha256(ascii(files).encode()).hexdigest()
        if contents != ledger["contents"] or seconds_run > _SECONDS_THAT_ARE_PROGRESS:
            ledger["contents"], ledger["restarts"] = contents, -1  # the restart that follows was worth it
        return ledger

    def _hold_if_stuck(self, ledger: Ledger) -> None:
        if max(ledger["restarts"], ledger["setbacks"]) > (most := self._plan["most_restarts"]):
            ledger["restarts"], ledger["setbacks"] = -1, -1  # nor does the start after a release count
            with contextlib.suppress(OSError):
                self._record(ledger)
            message = (
                f"it has been restarted {most} times in a row with no progress; check that it saves and "
                "reads its state, or raise checkpoint_max_restarts"
            )
            raise ProblemError(STEP, errno.ELOOP, message)

    def _drop(self, ledger: Ledger, reasons: dict[int, str]) -> None:
        ledger["kept"] = [generation for generation in ledger["kept"] if generation["number"] not in reasons]
        self._record(ledger)
        for number, reason in reasons.items():
            self._tell(Note("given-up", number, reason))
        self._remove_the_dead()

    def _record(self, ledger: Ledger) -> None:
        ledger["attempt"] = max(self._attempt, ledger["attempt"])
        ledger["serial"] += 1
        write_ledger(self._plan, ledger)
        self._ledger = ledger

    def _make_home(self) -> None:
        if not self._ledger["serial"]:  # a sandbox with no settings has made nothing yet
            self._record(self._ledger.copy())
        make_directory(self._plan)
        if destination := self._plan["destination"]:
            record_destination(self._plan["directory"], destination)
            # Later, a destination that is missing is more likely unmounted than new.
            if self._ledger["next"] == 1:
                records.make_folder(os.path.dirname(destination))
            records.make_folder(destination)

    def _remove_the_dead(self, in_background: bool = False) -> None:
        """Generations that are too old, given up or half written. The ledger alone decides what is used."""
        if self._remover and self._remover.is_alive():
            self._remover.join()
        dead = set(numbers_in(self._home)) - {one["number"] for one in self._ledger["kept"]}
        folders = [folder_of(self._home, number) for number in dead]
        if folders and in_background:
            with contextlib.suppress(RuntimeError):  # at the limit on processes
                self._remover = threading.Thread(target=_remove_all, args=[folders], daemon=True)
                self._remover.start()
                return
        _remove_all(folders)


def _remove_all(folders: list[str]) -> None:
    for folder in folders:
        with contextlib.suppress(OSError):
            trees.remove(folder)


def _warning_of(changed: list[str]) -> str:
    names = ", ".join(changed[:3]) + (", ..." if changed[3:] else "")
    return names and f"no copy was taken before the job opened {names}; declare it to have it put back"
