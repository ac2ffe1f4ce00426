"""Copies committed events to the files that jobs name with `log`, in a thread of its own.

Before each write it notes where in the file that write begins. After a crash it compares what is there with
what it meant to write, and adds only the rest.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import json
import logging
import os
import stat
import threading
import time
from collections.abc import Callable
from typing import NamedTuple

from jobyard.errors import JobyardError
from jobyard.logs.text import END_OF_EVENT, render
from jobyard.model.ids import cluster_of, proc_of
from jobyard.store.reader import LogEntry

log = logging.getLogger(__name__)

_FORMAT = 1
_BATCH = 2000
_RETRY_SECONDS = 2.0
_GIVE_UP_SECONDS = 86400
_LOCK_TRIES = 20


class _Intent(NamedTuple):
    last_seq: int
    offset: int


class UserLogs(threading.Thread):
    def __init__(
        self,
        intents_path: str,
        read_backlog: Callable[[int, int], list[LogEntry]],
        clear_backlog: Callable[[list[int]], None],
    ) -> None:
        super().__init__(name="user logs", daemon=True)
        self.tried_up_to = 0
        """Every event up to this one is in its file, unless that file cannot be written."""
        self._intents_path = intents_path
        self._read_backlog = read_backlog
        self._clear_backlog = clear_backlog
        self._intents = self._read_intents()
        self._unwritable: set[str] = set()
        self._complained_of: set[str] = set()
        self._news = threading.Event()
        self._news.set()

    def notice(self) -> None:
        self._news.set()

    def run(self) -> None:
        cursor, retry_at = 0, None
        while True:
            self._news.wait(None if retry_at is None else max(0.0, retry_at - time.monotonic()))
            self._news.clear()
            began = time.monotonic()
            if retry_at is not None and began >= retry_at:
                cursor, retry_at = 0, None
                self._unwritable.clear()
            try:
                while entries := self._read_backlog(cursor, _BATCH):
                    self._write_batch(entries)
                    cursor = entries[-1].seq
            except JobyardError:  # the store cannot be used for now
                retry_at = began + _RETRY_SECONDS
            if self._unwritable and retry_at is None:
                retry_at = time.monotonic() + max(_RETRY_SECONDS, 100 * (time.monotonic() - began))

    def _write_batch(self, entries: list[LogEntry]) -> None:
        by_path: dict[str, list[LogEntry]] = {}
        for entry in entries:
            by_path.setdefault(entry.path, []).append(entry)
        done: list[int] = []
        for path, group in by_path.items():
            if path in self._unwritable:
                continue
            try:
                self._append(path, group)
                self._complained_of.discard(path)
                done += (entry.seq for entry in group)
            except OSError as error:
                self._unwritable.add(path)
                if path not in self._complained_of:
                    self._complained_of.add(path)
                    log.warning("cannot write %r, and will keep trying for a day: %s", path, error.strerror)
                done += (entry.seq for entry in group if entry.event.time < time.time() - _GIVE_UP_SECONDS)
        self.tried_up_to = max(self.tried_up_to, entries[-1].seq)
        if done:
            self._clear_backlog(done)
            cleared = set(done)
            self._intents = {path: i for path, i in self._intents.items() if i.last_seq not in cleared}
            with contextlib.suppress(OSError):
                if not self._intents:
                    os.truncate(self._intents_path, 0)

    def _append(self, path: str, entries: list[LogEntry]) -> None:
        text = b"".join(render(cluster_of(entry.job), proc_of(entry.job), entry.event) for entry in entries)
        descriptor = _open(path, 0o666 & ~entries[0].umask)
        try:
            _lock(descriptor)
            status = os.fstat(descriptor)
            is_file = stat.S_ISREG(status.st_mode)
            start, written = status.st_size, 0
            earlier = self._intents.get(path)
            if is_file and earlier and entries[0].seq <= earlier.last_seq:
                written = _already_written(os.pread(descriptor, len(text), earlier.offset), text)
                start = earlier.offset if written else start
            self._note_intent(path, _Intent(entries[-1].seq, start))
            while written < len(text):
                written += os.write(descriptor, text[written:])
            if is_file:
                os.fsync(descriptor)
            if earlier and earlier.last_seq > entries[-1].seq:
                self._intents[path] = _Intent(earlier.last_seq, start + len(text))
        finally:
            os.close(descriptor)

    def _note_intent(self, path: str, intent: _Intent) -> None:
        self._intents[path] = intent
        # Without the note a crash could double these events, which is better than withholding them.
        with contextlib.suppress(OSError), open(self._intents_path, "a") as file:
            file.write(json.dumps([_FORMAT, path, *intent]) + "\n")

    def _read_intents(self) -> dict[str, _Intent]:
        intents = {}
        with contextlib.suppress(OSError, ValueError), open(self._intents_path) as file:
            for version, path, *intent in map(json.loads, file):
                if version == _FORMAT:
                    intents[path] = _Intent(*intent)
        return intents


def _open(path: str, mode: int) -> int:
    flags = os.O_RDWR | os.O_APPEND | os.O_CREAT | os.O_NONBLOCK | os.O_NOCTTY
    try:
        descriptor = os.open(path, flags | os.O_EXCL, mode)
    except FileExistsError:
        return os.open(path, flags, mode)
    with contextlib.suppress(OSError):
        os.fchmod(descriptor, mode)  # the job's umask counts, not the manager's
    return descriptor


def _lock(descriptor: int) -> None:
    for _ in range(_LOCK_TRIES):
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            return
        except OSError as error:
            if error.errno not in (errno.EAGAIN, errno.EACCES):
                return  # this file system has no locks
        time.sleep(0.005)
    raise OSError(errno.EAGAIN, "another program keeps it locked")


def _already_written(found: bytes, text: bytes) -> int:
    if text.startswith(found):
        return len(found)
    # Someone else has written since, so only whole events count.
    common = text[: next(index for index, byte in enumerate(found) if byte != text[index])]
    return common.rfind(END_OF_EVENT) + len(END_OF_EVENT) if END_OF_EVENT in common else 0
