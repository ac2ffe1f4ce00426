"""Fills a generation's folder, at the cost of what changed since the last."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import signal
import stat
import time
from typing import NamedTuple

from ..sandbox import trees
from . import copying
from .copying import opening
from .finding import Found, Scope, stamp_of, status_of, walk
from .manifest import ABSENT, COPIED_OUTPUT, HARD_LINK, IMAGES, LINK, OUTPUT, STATE, Entry
from .tally import Tally

_NEW = os.O_RDWR | os.O_CREAT | os.O_EXCL
_TRIES = 4
_TICK_NANOSECONDS = 11_000_000
"""A little more than the longest tick of the clock that dates files."""
# One fault in a copy that generations share spoils them all, so a job this small shares none.
_FEW_FILES, _FEW_BYTES = 32, 1 << 20


class Saved(NamedTuple):
    """An entry, and what lets the next save build on it."""

    entry: Entry
    copy: tuple[int, int] | None = None
    """The inode and time of the copy when it was known to be good."""
    stamp: tuple[int, ...] | None = None
    """The original's, if no change to that can leave it the same."""
    tally: Tally | None = None


class Base(NamedTuple):
    """The generation that the job's files were last the same as."""

    folder: str
    saved: dict[str, Saved]


def mark_of(status: os.stat_result) -> tuple[int, int]:
    return status.st_ino, status.st_mtime_ns


def _entry(name: str, kind: str, status: os.stat_result, size: int = 0, content: str = "") -> Entry:
    return Entry(name, kind, stat.S_IMODE(status.st_mode), status.st_mtime_ns, size, content)


class Saving:
    def __init__(self, scope: Scope, folder: str, base: Base) -> None:
        self._scope = scope
        self._folder = folder
        self._base = base
        self._shares = False
        self._unsynced: set[str] = set()

    def save(self, found: dict[str, Found]) -> Base:
        """All is durable on return."""
        saved, files = {}, []
        first_names: dict[int, str] = {}
        for name, (kind, status) in sorted(found.items()):
            if kind == ABSENT:
                saved[name] = Saved(Entry(name, kind))
            elif kind == LINK:
                saved[name] = Saved(Entry(name, kind, content=os.readlink(self._scope.path(name))))
            elif kind not in (STATE, OUTPUT, COPIED_OUTPUT):
                saved[name] = Saved(_entry(name, kind, status))
            elif self._scope.is_scratch(name) and first_names.setdefault(status.st_ino, name) != name:
                saved[name] = Saved(Entry(name, HARD_LINK, content=first_names[status.st_ino]))
            elif kind == OUTPUT and status.st_size <= _FEW_BYTES and self._is_rewritten_stream(name):
                files.append(_entry(name, STATE, status, status.st_size))
            else:
                files.append(_entry(name, kind, status, status.st_size))
        copied = [file for file in files if file.kind != OUTPUT]
        self._shares = len(copied) > _FEW_FILES or sum(file.size for file in copied) > _FEW_BYTES
        for directory in {os.path.dirname(file.copy_in(self._folder)) for file in copied}:
            trees.make_directories(directory)
            while directory != self._folder:
                self._unsynced.add(directory)
                directory = os.path.dirname(directory)
        state = [file for file in files if file.kind == STATE]
        done = copying.for_each_file(self._save_state, state, [file.size for file in state])
        done += [self._save_output(file) for file in files if file.kind != STATE]
        saved.update((one.entry.name, one) for one in done)
        if self._unsynced:
            copying.sync_all([*sorted(self._unsynced, reverse=True), self._folder], self._folder)
        for directory in {os.path.dirname(self._scope.path(f.name)) for f in files if f.kind == OUTPUT}:
            with contextlib.suppress(PermissionError):
                trees.sync(directory)
        return Base(self._folder, dict(sorted(saved.items())))

    def _is_rewritten_stream(self, name: str) -> bool:
        """`echo > /dev/stderr` empties it each time, so its length would describe no later state of it."""
        if not (before := self._base.saved.get(name)) or name not in self._scope.streams():
            return False
        with opening(self._scope.path(name), os.O_RDONLY) as stream:
            size = before.entry.size
            if before.entry.kind == STATE or os.fstat(stream).st_size < size:
                return True
            return Tally().extended(stream, size).digest != before.entry.content

    def measure_images(self) -> list[Entry]:
        """Before `save`, which syncs them."""
        top, images = f"{self._folder}/{IMAGES}", []
        self._unsynced.add(top)
        for name, status in walk(top):
            if stat.S_ISREG(status.st_mode):
                with opening(f"{top}/{name}", os.O_RDONLY) as image:
                    images.append(
                        _entry(name, STATE, status, status.st_size, copying.digest(image, status.st_size))
                    )
            if stat.S_ISREG(status.st_mode) or stat.S_ISDIR(status.st_mode):
                self._unsynced.add(f"{top}/{name}")
        return images

    def _save_state(self, file: Entry) -> Saved:
        path = self._scope.path(file.name)
        for _ in range(_TRIES):
            try:
                with opening(path, os.O_RDONLY) as source:
                    if saved := self._copy_state(file, source):
                        return saved
            except FileNotFoundError as error:
                if error.filename != path:
                    raise
                return Saved(Entry(file.name, ABSENT))
            os.unlink(file.copy_in(self._folder))
        message = "it keeps changing while it is copied; if it only grows, declare it as a checkpoint output"
        raise OSError(errno.EBUSY, message, path)

    def _copy_state(self, file: Entry, source: int) -> Saved | None:
        """None if it changed meanwhile."""
        status, is_stamp_sure = _settled_status(source)
        before, copy, size = self._base.saved.get(file.name), file.copy_in(self._folder), status.st_size
        entry = _entry(file.name, STATE, status, size)
        if (
            before
            and before.entry._replace(content="") == entry
            and (before.stamp == stamp_of(status) or before.entry.content == copying.digest(source, size))
            and self._share(before, copy)
        ):
            saved = before
        else:
            with opening(copy, _NEW, entry.mode & 0o777 | stat.S_IRUSR) as target:
                entry = entry._replace(content=copying.copy(source, size, target))
                os.utime(target, ns=(entry.mtime, entry.mtime))
                saved = Saved(entry, mark_of(os.fstat(target)))
            self._unsynced.add(copy)
        # Not its ctime, which also changes when a new version is renamed over this one.
        if stamp_of(os.fstat(source))[:-1] != stamp_of(status)[:-1]:
            return None
        return saved._replace(stamp=stamp_of(status) if is_stamp_sure else None)

    def _share(self, before: Saved, copy: str) -> bool:
        """Links to the last generation's copy, unless that shows signs of damage."""
        old = before.entry.copy_in(self._base.folder)
        with contextlib.suppress(OSError):
            status = status_of(old) if self._shares else None
            if status and mark_of(status) == before.copy and status.st_size >= before.entry.size:
                os.link(old, copy)
                return True
        return False

    def _save_output(self, file: Entry) -> Saved:
        before, mark = self._base.saved.get(file.name), None
        with opening(self._scope.path(file.name), os.O_RDONLY) as source:
            tally = before.tally if before and before.tally and before.tally.is_start_of(source) else Tally()
            if file.kind == OUTPUT:
                tally = tally.extended(source, file.size)
                os.fsync(source)
            else:
                tally, mark = self._copy_output(file, source, tally)
        return Saved(file._replace(size=tally.size, content=tally.digest), mark, tally=tally)

    def _copy_output(self, file: Entry, source: int, tally: Tally) -> tuple[Tally, tuple[int, int]]:
        copy = file.copy_in(self._folder)
        if not (tally.size and self._share(self._base.saved[file.name], copy)):
            tally = Tally()
        with opening(copy, os.O_RDWR if tally.size else _NEW) as target:
            shared = os.fstat(target)
            try:
                os.ftruncate(target, tally.size)  # what lies beyond is of a generation that was given up
                longer = tally.extended(source, file.size, target)
                os.ftruncate(target, longer.size)
            finally:  # its mark stays the same, even if this save fails
                os.utime(target, ns=(shared.st_atime_ns, shared.st_mtime_ns))
            self._unsynced.add(copy)
            return longer, mark_of(os.fstat(target))


def _settled_status(source: int) -> tuple[os.stat_result, bool]:
    """Also says whether any later change is sure to show in the file's times."""
    has_writers = _may_have_writers(source)  # writes through a memory map do not show
    status = os.fstat(source)
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is no longer a file")
    if 0 <= (age := time.time_ns() - status.st_ctime_ns) < _TICK_NANOSECONDS:
        time.sleep((_TICK_NANOSECONDS - age) / 1e9)
    return status, not has_writers and status.st_ctime_ns % 10**9 != 0


def _may_have_writers(source: int) -> bool:
    """Linux grants a read lease only on a file that no one has open for writing."""
    try:
        fcntl.fcntl(source, fcntl.F_SETSIG, signal.SIGURG)  # should a writer come now, SIGIO would end us
        fcntl.fcntl(source, fcntl.F_SETLEASE, fcntl.F_RDLCK)
        fcntl.fcntl(source, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    except (OSError, AttributeError):
        return True
    return False
