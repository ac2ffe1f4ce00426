"""Reads a part of a job's output."""

import os
import stat


def read_part(path: str, offset: int, count: int) -> tuple[bytes, int] | None:
    """Also returns the file's size. None if it is missing, or is no regular file."""
    try:
        # Looked at before it is opened, since opening a pipe or a device has effects.
        if not stat.S_ISREG(os.stat(path).st_mode):
            return None
        descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK | os.O_NOCTTY)
    except FileNotFoundError:
        return None
    try:
        return os.pread(descriptor, count, offset), os.fstat(descriptor).st_size
    finally:
        os.close(descriptor)
