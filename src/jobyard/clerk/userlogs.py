"""Appends events to the files that jobs name with `log`, each exactly once however often it is sent.

A write is put in the journal first, text and all. Whoever finds one unfinished looks in the log to see how
far it got.
"""

from __future__ import annotations

import contextlib
import errno
import os
import time
from collections import deque
from typing import Any, NamedTuple

from jobyard.logs.render import render
from jobyard.model.events import Event
from jobyard.runner.userlog import open_log

from .disk import sync, sync_directory
from .intents import PLANNED, WRITTEN, Intent, Journal
from .logfile import LogFile
from .recovery import Recovery

_OPEN_AT_ONCE = 100
_LOCK_SECONDS = 0.03
_LOCK_POLL_SECONDS = 0.001


class Entry(NamedTuple):
    seq: int
    path: str
    umask: int
    form: str
    cluster: int
    proc: int
    type: str
    time: float
    attrs: dict[str, Any]


class Failure(NamedTuple):
    message: str
    errno: int
    is_locked: bool
    is_the_yards: bool = False
    """Nothing is known to be wrong with the log itself."""


class _Write(NamedTuple):
    log: LogFile
    intent: Intent
    entries: list[Entry]
    """All that is due in this file. The intent has the first of them."""


class LogWriter:
    def __init__(self, journal_path: str, yard_id: str) -> None:
        """Waits for an earlier writer with this journal to end. A journal of another `yard_id` is ignored."""
        self._journal_path, self._yard_id = journal_path, yard_id
        self._journal: Journal | None = None
        self._is_first_batch = True
        self._kept_locked: set[str] = set()
        with contextlib.suppress(OSError):  # `write` tries again, and tells
            self._journal = Journal(journal_path, yard_id)

    def close(self) -> None:
        if self._journal:
            self._journal.close()
            self._journal = None

    def write(self, entries: list[Entry], settled: int, stuck: list[str]) -> dict[str, Failure]:
        """Returns the paths whose entries are not all durably written.

        A path's entries come in order of seq, and none is left out that has yet to succeed. Those up to
        `settled` never come again, except for the paths in `stuck`.
        """
        paths = {entry.path for entry in entries}
        try:
            self._journal = self._journal or Journal(self._journal_path, self._yard_id)
        except OSError as error:
            return dict.fromkeys(paths, _journal_failure(error))
        lagging = {*stuck, *(entry.path for entry in entries if entry.seq <= settled)}
        self._journal.forget(settled, lagging)
        batch = _Batch(self._journal)
        batch.recover(None if self._is_first_batch else paths)
        self._is_first_batch = False
        batch.append(entries, self._kept_locked)
        failures = {path: failure for path, failure in batch.failures.items() if path in paths}
        self._kept_locked = (self._kept_locked & lagging) - paths
        self._kept_locked.update(path for path, failure in failures.items() if failure.is_locked)
        return failures


class _Batch:
    def __init__(self, journal: Journal) -> None:
        self.failures: dict[str, Failure] = {}
        self._journal = journal
        self._due: deque[list[Entry]] = deque()
        self._locked: list[list[Entry]] = []
        self._most_events = 0
        self._synced_directories: set[str] = set()

    def recover(self, paths: set[str] | None) -> None:
        """Finishes the interrupted writes to these paths, or all."""
        recovery = Recovery()
        for intent in list(self._journal.unfinished.values()):
            if paths is not None and paths.isdisjoint(intent.paths()):
                continue
            stage = self._journal.stage[intent.path]
            try:
                count = 0 if stage == PLANNED else recovery.count_written(intent)
            except OSError as error:
                self.failures.update(dict.fromkeys(intent.paths(), _failure(error)))
            else:
                self._journal.finish(intent, len(intent.events) if stage == WRITTEN else count)

    def append(self, entries: list[Entry], kept_locked: set[str]) -> None:
        last_seq = self._journal.last_seq
        new = [e for e in entries if e.seq > last_seq.get(e.path, -1) and e.path not in self.failures]
        self._due.extend(_by_file(new))
        self._most_events = len(new)
        deadline = None
        while self._due:
            while self._due:
                self._write_round()
            # A lock that was held throughout an earlier batch is not worth a wait in each.
            deadline = deadline or time.monotonic() + _LOCK_SECONDS
            hopeful = [due for due in self._locked if due[0].path not in kept_locked]
            self._locked = []
            if hopeful and time.monotonic() < deadline:
                time.sleep(_LOCK_POLL_SECONDS)
                self._due.extend(hopeful)
                for due in hopeful:
                    for entry in due:
                        self.failures.pop(entry.path, None)

    def _write_round(self) -> None:
        """Writes to as many files as may be open at once, after one sync of the journal."""
        writes: list[_Write] = []
        room = self._most_events
        self._synced_directories.clear()
        with contextlib.ExitStack() as opened:
            while self._due and room and len(writes) < _OPEN_AT_ONCE:
                if write := self._prepare(self._due.popleft(), room, opened):
                    writes.append(write)
                    room -= len(write.intent.events)
            if not writes or not self._plan(writes):
                return
            counts = [self._put(write) for write in writes]
            for write, count in zip(writes, counts, strict=True):
                if count is not None:
                    self._finish(write, count)

    def _prepare(self, entries: list[Entry], most: int, opened: contextlib.ExitStack) -> _Write | None:
        first = entries[0]
        try:
            log = LogFile.locked(first.path, first.umask)
            if log is None:
                return None
            opened.callback(log.close)
            log.prepare_end(log.form() or first.form)
            form = log.form() or first.form
            events = [(entry.path, entry.seq, _render(entry, form)) for entry in entries[:most]]
            status = log.status()
            place = (status.st_ino, status.st_mtime_ns, status.st_size, log.anchor(status.st_size))
        except (OSError, ValueError) as error:
            self._fail(entries, _failure(error))
            if isinstance(error, OSError) and error.errno == errno.EAGAIN:
                self._locked.append(entries)
            return None
        return _Write(log, Intent(first.path, *place, form, events), entries)

    def _plan(self, writes: list[_Write]) -> bool:
        try:
            self._journal.plan([write.intent for write in writes])
        except OSError as error:
            count = sum(len(write.intent.events) for write in writes)
            if count > 1 and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
                self._most_events = count // 2  # fewer may fit in the room that the journal keeps
                self._due.extendleft(write.entries for write in writes)
            else:
                for entries in (*(write.entries for write in writes), *self._due):
                    self._fail(entries, _journal_failure(error))
                self._due.clear()
            return False
        return True

    def _put(self, write: _Write) -> int | None:
        """Returns how many events are in the file, or None if that is left for `recover` to find out."""
        try:
            count, refusal = write.log.append_events(write.intent.texts())
        except OSError as error:
            self._fail(write.entries, _failure(error))
            return None
        if refusal:
            self._fail(write.entries, _failure(refusal))
        else:
            self._journal.note_written(write.intent)
        write.log.unlock()
        return count

    def _finish(self, write: _Write, count: int) -> None:
        intent = write.intent
        try:
            sync(write.log.descriptor)
        except OSError as error:  # NFS may tell of a full disk only now
            self._journal.note_doubt(intent)
            self._fail(write.entries, _failure(error))
            return
        if not intent.offset:
            directory = os.path.dirname(os.path.realpath(intent.path))
            if directory not in self._synced_directories:
                sync_directory(directory)
                self._synced_directories.add(directory)
        self._journal.finish(intent, count)
        if count == len(intent.events) < len(write.entries):
            self._due.append(write.entries[count:])

    def _fail(self, entries: list[Entry], failure: Failure) -> None:
        self.failures.update((entry.path, failure) for entry in entries)


def _by_file(entries: list[Entry]) -> list[list[Entry]]:
    """Paths such as a/../log and b/../log share a lock, an end and an order."""
    if len({entry.path for entry in entries}) == 1:
        return [entries]
    identities: dict[str, object] = {}
    groups: dict[object, list[Entry]] = {}
    for entry in entries:
        if entry.path not in identities:
            identities[entry.path] = _identity(entry.path, entry.umask) or entry.path
        groups.setdefault(identities[entry.path], []).append(entry)
    return list(groups.values())


def _identity(path: str, umask: int) -> tuple[int, int] | None:
    with contextlib.suppress(OSError, ValueError):
        if (descriptor := open_log(path, umask)) is not None:
            with contextlib.closing(LogFile(descriptor)) as log:
                status = log.status()
                return status.st_dev, status.st_ino
    return None


def _render(entry: Entry, form: str) -> str:
    try:
        text = render(entry.cluster, entry.proc, Event(entry.type, entry.time, entry.attrs), form)
    except (LookupError, TypeError, ValueError, OverflowError) as error:  # other logs must go on
        raise ValueError(f"the {entry.type} event of job {entry.cluster}.{entry.proc} is damaged") from error
    return text.decode("latin-1")


def _failure(error: OSError | ValueError) -> Failure:
    if isinstance(error, OSError):
        return Failure(error.strerror or str(error), error.errno or 0, error.errno == errno.EAGAIN)
    return Failure(str(error), errno.EINVAL, False)


def _journal_failure(error: OSError) -> Failure:
    message = f"the yard cannot record what it writes to logs: {error.strerror}"
    return Failure(message, error.errno or 0, False, True)
