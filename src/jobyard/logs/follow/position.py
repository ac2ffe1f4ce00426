"""How far a file was read, with enough of a fingerprint to know the file again under any name or inode."""

import os
import re
from typing import NamedTuple
from zlib import crc32

SPAN = 1024

_HEADER_ID = re.compile(rb"Global JobLog:.*? (id=\S+ sequence=\d+)")


def digest(head: bytes) -> int:
    # When HTCondor rotates its global log it rewrites the first event in place, all but this.
    header = _HEADER_ID.search(head)
    return crc32(header[1] if header else head)


class Position(NamedTuple):
    """The head is the first event, or at offset 0 whatever was there. The tail ends at the offset."""

    offset: int = 0
    head_size: int = 0
    head: int = 0
    tail: int = 0

    @classmethod
    def before(cls, head: bytes) -> "Position":
        return cls(0, len(head), digest(head))

    @property
    def tail_start(self) -> int:
        return min(self.offset, max(self.head_size, self.offset - SPAN))

    def has_head(self, head: bytes) -> bool:
        return len(head) >= self.head_size and digest(head[: self.head_size]) == self.head

    def tail_in(self, descriptor: int) -> bytes:
        return os.pread(descriptor, self.offset - self.tail_start, self.tail_start)

    def is_in(self, descriptor: int) -> bool:
        return (
            os.fstat(descriptor).st_size >= self.offset
            and crc32(self.tail_in(descriptor)) == self.tail
            and self.has_head(os.pread(descriptor, self.head_size, 0))
        )

    def at(self, offset: int, data: bytes, data_start: int) -> "Position":
        """`data` is the file from `data_start` on, and must cover the new tail."""
        start = max(self.head_size, offset - SPAN)
        return Position(
            offset, self.head_size, self.head, crc32(data[start - data_start : offset - data_start])
        )

    def moved_to(self, offset: int, descriptor: int) -> "Position":
        moved = self._replace(offset=offset)
        return moved._replace(tail=crc32(moved.tail_in(descriptor)))
