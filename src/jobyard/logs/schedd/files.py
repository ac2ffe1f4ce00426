"""Opening and reading a file that the schedd may replace at any moment."""

from __future__ import annotations

import errno
import os
import stat
import zlib
from typing import BinaryIO

_BYTES_CHECKED = 256


def open_plain(path: str) -> BinaryIO:
    """Never waits for a pipe or a device."""
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    if not stat.S_ISREG(os.fstat(descriptor).st_mode):
        os.close(descriptor)
        raise OSError(errno.EINVAL, "not a plain file", path)
    return open(descriptor, "rb", buffering=0)


def read_at(file: BinaryIO, offset: int, count: int) -> bytes:
    return os.pread(file.fileno(), count, offset)


def checksum(file: BinaryIO, offset: int) -> int:
    """Of the start and the end of what has been read. It changes when the file is cut or written afresh."""
    count = min(offset, _BYTES_CHECKED)
    return zlib.crc32(read_at(file, 0, count) + read_at(file, offset - count, count))


def text_of(data: bytes) -> str:
    text = data.decode("utf-8", "surrogateescape")
    return text.replace("\r\n", "\n") if "\r" in text else text
