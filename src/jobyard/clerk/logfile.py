"""One user log, open and locked.

Unless it is configured otherwise, HTCondor takes no lock and appends each event with one write. So the lock
keeps out only other clerks, and anything here may find that the file has grown.
"""

from __future__ import annotations

import contextlib
import errno
import fcntl
import os
import re
import zlib
from bisect import bisect_right
from itertools import accumulate

from jobyard.logs.render import ENDINGS
from jobyard.runner.userlog import open_log

from .disk import write_at

ANCHOR_BYTES = 2048

_LONGEST_EVENT = 1 << 20
_REOPENINGS = 10
_FORM_BY_FIRST_BYTE = {b"0": "text", b"1": "text", b"<": "xml", b"{": "json"}

# What is cut off must be an event beyond doubt: a start, and then only indented lines and part of an end.
_TORN = {
    "text": rb"^(?:\d{3} \(\d+\.[-\d]+\.\d+\) .*(?:\n[\t ].*)*(?:\n\.{0,2})?|0\d?\d?(?: (?:\([-\d.]*\)?)?)?)",
    "xml": rb"^(?:<c>\r?(?:\n[\t ].*)*(?:\n(?:</?c?)?)?|<c?)",
    "json": rb"^\{\r?(?:\n[\t ].*)*\n?",
}


class LockedError(OSError):
    def __init__(self) -> None:
        super().__init__(errno.EAGAIN, "another program keeps it locked")


class LogFile:
    def __init__(self, descriptor: int) -> None:
        self.descriptor = descriptor

    @classmethod
    def locked(cls, path: str, umask: int | None) -> LogFile | None:
        """None stands for /dev/null. Given a umask, it makes a missing file. It never waits."""
        for _ in range(_REOPENINGS):
            descriptor = open_log(path, umask)
            if descriptor is None:
                return None
            log = cls(descriptor)
            try:
                log._lock()
                with contextlib.suppress(FileNotFoundError):
                    if os.path.samestat(os.stat(path), log.status()):  # not rotated since it was opened
                        return log
            except OSError:
                log.close()
                raise
            log.close()
        raise LockedError

    def _lock(self) -> None:
        try:
            fcntl.lockf(self.descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except (BlockingIOError, PermissionError):
            raise LockedError from None
        except OSError:
            pass  # this file system has no locks

    def unlock(self) -> None:
        with contextlib.suppress(OSError):
            fcntl.lockf(self.descriptor, fcntl.LOCK_UN)

    def close(self) -> None:
        with contextlib.suppress(OSError):  # the sync has told of any error
            os.close(self.descriptor)

    def status(self) -> os.stat_result:
        return os.fstat(self.descriptor)

    def steady_size(self) -> int:
        with contextlib.suppress(OSError):
            os.utime(self.descriptor)  # waits for a write in progress, whose first pages look torn
        return self.status().st_size

    def read(self, offset: int, length: int) -> bytes:
        return os.pread(self.descriptor, length, offset)

    def read_before(self, offset: int, length: int) -> bytes:
        return self.read(max(0, offset - length), min(offset, length))

    def anchor(self, offset: int) -> int:
        return zlib.crc32(self.read_before(offset, ANCHOR_BYTES))

    def form(self) -> str | None:
        """HTCondor's reader takes the whole file to have the form of its first event."""
        start = self.read(0, 4096).lstrip() or self.read(0, _LONGEST_EVENT).lstrip()
        return _FORM_BY_FIRST_BYTE.get(start[:1])

    def prepare_end(self, form: str) -> None:
        """Leaves nothing at the end that would swallow the next event."""
        size = self.status().st_size
        if not size or self.read_before(size, len(ENDINGS[form])) == ENDINGS[form]:
            return
        size = self.steady_size()
        tail = self.read_before(size, _LONGEST_EVENT)
        written = tail.rstrip(b"\0")  # a power cut can leave zeros
        # A torn event goes: sealed, it would stop a reader, or pass for whole and then be written again.
        torn = re.compile(_TORN[form] + rb"\Z", re.MULTILINE).search(written, int(size > len(tail)))
        kept = written[: torn.start()] if torn else written
        if kept != tail and not self.cut(size - len(tail) + len(kept), size):
            kept = self.read_before(self.steady_size(), _LONGEST_EVENT)
        if kept and not kept.endswith(b"\n"):
            self.append(b"\n")
        if form == "text" and re.search(rb"(?m)^\d{3} \(", kept.rpartition(b"\n...")[2]):
            self.append(b"...\n")

    def cut(self, start: int, end: int) -> bool:
        """Removes these bytes, if they are still the last."""
        with contextlib.suppress(OSError):
            if self.steady_size() == end:
                os.ftruncate(self.descriptor, start)
                return True
        return False

    def append(self, data: bytes) -> None:
        while data:
            data = data[os.write(self.descriptor, data) :]

    def append_events(self, texts: list[bytes]) -> tuple[int, OSError | None]:
        """Returns how many were written, and why no more. It raises if it leaves an event torn."""
        data, written = b"".join(texts), 0
        try:
            while written < len(data):
                written += os.write(self.descriptor, data[written:])
        except OSError as error:
            starts = [0, *accumulate(map(len, texts))]
            count = bisect_right(starts, written) - 1
            end = os.lseek(self.descriptor, 0, os.SEEK_CUR)
            if written > starts[count] and not self.cut(end - written + starts[count], end):
                raise
            return count, error
        return len(texts), None

    def overwrite(self, offset: int, data: bytes) -> None:
        flags = fcntl.fcntl(self.descriptor, fcntl.F_GETFL)
        fcntl.fcntl(self.descriptor, fcntl.F_SETFL, flags & ~os.O_APPEND)
        try:
            write_at(self.descriptor, data, offset)
        finally:
            fcntl.fcntl(self.descriptor, fcntl.F_SETFL, flags)
