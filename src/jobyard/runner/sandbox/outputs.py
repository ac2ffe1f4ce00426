"""Chooses which files are a job's outputs, and where each goes."""

from __future__ import annotations

import errno
import os
import stat
from collections.abc import Iterator

from ..spawn import Launch
from . import names, trees
from .plan import OUTPUT, ProblemError, Transfer, reason_of
from .trees import Item

Fingerprints = dict[str, tuple[int, int, int]]


def check_reachable(transfer: Transfer) -> None:
    """Before the job runs, so that its work is not wasted."""
    for name, target in transfer["remaps"].items():
        if names.local_path(target) is None:
            message = f"cannot send the output {name} to {target}: {names.unmapped(target)}"
            raise ProblemError(OUTPUT, errno.EPROTONOSUPPORT, message)


def _fingerprints(scratch: str) -> Fingerprints:
    with os.scandir(scratch) as entries:
        files = {entry.name: entry.stat() for entry in entries if os.path.isfile(entry)}
    return {name: (status.st_ino, status.st_size, status.st_mtime_ns) for name, status in files.items()}


class Outputs:
    """To be made once the inputs are in place, since it notes what is no output of the job's."""

    def __init__(self, transfer: Transfer, launch: Launch, scratch: str) -> None:
        self.problems: list[ProblemError] = []
        self._transfer = transfer
        self._directory: str = launch["directory"]
        self._scratch = scratch
        self._inputs = _fingerprints(scratch) if transfer["outputs"] is None else {}
        self._program = os.path.basename(launch["program"]) if transfer["copies_program"] else None
        paths = filter(None, (launch["stdout"], launch["stderr"], launch["log"]))
        self._in_use = set(map(os.path.realpath, paths)) - {os.devnull}
        self._streams = {os.path.basename(path): path for path in (launch["stdout"], launch["stderr"])}

    def listed(self) -> list[str]:
        """Relative to the scratch directory."""
        if self._transfer["outputs"] is not None:
            return self._transfer["outputs"]
        found = _fingerprints(self._scratch)
        return sorted(n for n in found if found[n] != self._inputs.get(n) and n != self._program)

    def deliveries(self) -> list[Item]:
        """Each item's name is the real path of its destination. What cannot go is added to `problems`."""
        deliveries: list[Item] = []
        for listed, source in self._sources():
            name = names.arrival_name(listed, self._transfer["keeps_paths"])
            try:
                items = [self._addressed(item) for item in trees.walk(source, name)]
            except OSError as error:
                self.problems.append(_unreadable(listed, source, error))
                continue
            for item in items:
                if item.name in self._in_use:
                    message = f"the output {listed} would replace {item.name}, the job's output, error or log"
                    self.problems.append(ProblemError(OUTPUT, errno.EEXIST, message + "; rename one of them"))
                elif not (item.name + "/").startswith(os.devnull + "/"):
                    deliveries.append(item)
        return deliveries

    def _sources(self) -> Iterator[tuple[str, str]]:
        # People list and remap stdout and stderr too, which are already in their final files.
        for name, path in self._streams.items():
            if name in self._transfer["remaps"] and self._destination(name) not in self._in_use:
                yield name, path
        for listed in self.listed():
            source = os.path.join(self._scratch, listed)
            if os.path.basename(listed) not in self._streams or os.path.lexists(source):
                yield listed, source

    def _addressed(self, item: Item) -> Item:
        return item._replace(name=self._destination(item.name, stat.S_ISLNK(item.mode)))

    def _destination(self, name: str, is_link: bool = False) -> str:
        directory, base = os.path.split(os.path.join(self._directory, self._remapped(name)))
        path = os.path.normpath(os.path.join(trees.real_directory(directory), base))
        # A link replaces the link that an earlier run delivered. A file is written through one.
        return os.path.realpath(path) if not is_link and os.path.islink(path) else path

    def _remapped(self, name: str) -> str:
        """A remap of a directory moves all that is below it, unless that has a remap of its own."""
        remaps, head = self._transfer["remaps"], name
        while head and head not in remaps:
            head = os.path.dirname(head)
        if not head:
            return name
        target = names.local_path(remaps[head]) or ""
        if target.endswith("/") and os.path.basename(target[:-1]) != os.path.basename(head):
            target += os.path.basename(head)
        return target + name[len(head) :]


def _unreadable(listed: str, source: str, error: OSError) -> ProblemError:
    if error.errno == errno.ENOENT and error.filename == source:
        return ProblemError(OUTPUT, error.errno, f"the job did not make its output {listed}")
    return ProblemError(OUTPUT, error.errno, f"cannot read the output {listed}: {reason_of(error)}")
