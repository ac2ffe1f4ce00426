"""Opens a job's `log`. The clerk that writes it and the keeper that checks it refuse the same files."""

from __future__ import annotations

import errno
import os
import stat

OWN_STREAMS = ("/dev/stdin", "/dev/stdout", "/dev/stderr", "/dev/fd/", "/proc/self/")  # not the job's

# Reading is for mending what a crash left.
_FLAGS = os.O_RDWR | os.O_APPEND | os.O_NONBLOCK | os.O_NOCTTY


def open_log(path: str, umask: int | None) -> int | None:
    """Returns a descriptor, or None for /dev/null by any name. Given a umask, it makes a missing file."""
    if path.startswith(OWN_STREAMS):
        raise OSError(errno.EBADF, "a queued job has no such stream; name a file")
    try:
        status = os.stat(path)  # merely opening a pipe or a device can disturb it
    except FileNotFoundError:
        if umask is None:
            raise
        return _make(path, 0o600 | (0o064 & ~umask))
    if stat.S_ISCHR(status.st_mode) and status.st_rdev == os.stat(os.devnull).st_rdev:
        return None
    _require_file(status)
    try:
        return _open(path, _FLAGS, 0)
    except FileNotFoundError:  # deleted just now
        return open_log(path, umask)


def check_log(path: str, umask: int) -> None:
    """Raises OSError unless events can be appended."""
    descriptor = open_log(path, umask)
    if descriptor is None:
        return
    try:
        disk = os.fstatvfs(descriptor)
    except OSError:
        return
    finally:
        os.close(descriptor)
    if disk.f_blocks and not (disk.f_bavail if os.geteuid() else disk.f_bfree):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


def _make(path: str, mode: int) -> int:
    try:
        descriptor = _open(path, _FLAGS | os.O_CREAT | os.O_EXCL, mode)
    except FileExistsError:  # someone else was quicker, or it is a link to a file yet to be made
        descriptor = _open(path, _FLAGS | os.O_CREAT, mode)
        if not os.path.islink(path):
            return descriptor
    import contextlib  # slow to import, and a node imports this file for each job

    with contextlib.suppress(OSError):
        os.fchmod(descriptor, mode)  # the job's umask counts, not this process's
    return descriptor


def _open(path: str, flags: int, mode: int) -> int:
    descriptor = os.open(path, flags, mode)
    try:
        _require_file(os.fstat(descriptor))
    except OSError:
        os.close(descriptor)
        raise
    return descriptor


def _require_file(status: os.stat_result) -> None:
    if stat.S_ISDIR(status.st_mode):
        raise OSError(errno.EISDIR, os.strerror(errno.EISDIR))
    if not stat.S_ISREG(status.st_mode):
        raise OSError(errno.EINVAL, "it is a pipe, socket or device, and a log must be a regular file")
