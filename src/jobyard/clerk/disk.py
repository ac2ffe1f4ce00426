"""Whole writes, and syncs that pass on file systems which have none."""

import contextlib
import errno
import os

_sync_data = getattr(os, "fdatasync", os.fsync)


def write_at(descriptor: int, data: bytes, offset: int) -> int:
    """Returns the offset of the end."""
    end = offset + len(data)
    while offset < end:
        offset += os.pwrite(descriptor, data[offset - end :], offset)
    return end


def sync(descriptor: int) -> None:
    try:
        _sync_data(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOSYS, errno.EOPNOTSUPP):
            raise


def sync_directory(path: str) -> None:
    with contextlib.suppress(OSError):  # one may be allowed to add to a directory and not to read it
        descriptor = os.open(path or ".", os.O_RDONLY | os.O_DIRECTORY)
        try:
            os.fsync(descriptor)
        finally:
            os.close(descriptor)
