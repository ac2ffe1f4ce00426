"""The running hash of an output, so that measuring it again reads only its new bytes."""

from __future__ import annotations

import hashlib
import os

from . import copying

_SAMPLES, _SAMPLE_SIZE = 32, 4096
_ALWAYS_READ_WHOLE = 1 << 20


class Tally:
    def __init__(self) -> None:
        self.size = 0
        self._running = hashlib.sha256()
        self._samples = b""
        self._inode = self._mtime = 0

    @property
    def digest(self) -> str:
        return self._running.hexdigest()

    def extended(self, source: int, size: int, target: int | None = None) -> Tally:
        """A new tally, of fewer than `size` bytes if the file ends sooner. The new bytes go to `target`."""
        longer = Tally()
        longer.size, longer._running = self.size, self._running.copy()
        longer.follow(os.fstat(source))
        for start in range(self.size, size, copying.BLOCK):
            for chunk in copying.chunks(source, start, min(size, start + copying.BLOCK), target):
                longer._running.update(chunk)
                longer.size += len(chunk)
            if target is not None:
                copying.start_writing_back(target, start, copying.BLOCK)
        longer._samples = _samples(source, longer.size)
        return longer

    def follow(self, status: os.stat_result) -> None:
        """Names the file that has the bytes counted."""
        self._inode, self._mtime = status.st_ino, status.st_mtime_ns

    def is_start_of(self, source: int) -> bool:
        """As far as can be told without reading it all. False for a file so small that reading is best."""
        status = os.fstat(source)
        is_untouched = status.st_size == self.size and status.st_mtime_ns == self._mtime
        return (
            status.st_ino == self._inode
            and (status.st_size > self.size or is_untouched)
            and self.size > _ALWAYS_READ_WHOLE
            and _samples(source, self.size) == self._samples
        )


def _samples(source: int, size: int) -> bytes:
    """They include the very start, where headers are rewritten, and the very end."""
    if size <= _ALWAYS_READ_WHOLE:
        return b""
    starts = ((size - _SAMPLE_SIZE) * index // (_SAMPLES - 1) for index in range(_SAMPLES))
    return hashlib.sha256(b"".join(os.pread(source, _SAMPLE_SIZE, start) for start in starts)).digest()
