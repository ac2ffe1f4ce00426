"""Opens a log, if it may speak for its owner."""

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from functools import lru_cache
from pwd import getpwuid
from typing import NamedTuple

from jobyard.logs.follow.patterns import Patterns

_DIRECTORY = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY
_FILE = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK | os.O_NOCTTY
_MOST_LINKS = 40

ABSENT = (FileNotFoundError, NotADirectoryError)


class RefusedError(Exception):
    """Its text follows the file's path in a sentence."""

    def __init__(self, reason: str, status: os.stat_result) -> None:
        super().__init__(f"is not read: {reason}")
        self.status = status


class Opened(NamedTuple):
    descriptor: int
    status: os.stat_result
    is_linked: bool


def owner_name(uid: int) -> str:
    try:
        return _account(uid)
    except KeyError:  # not cached: the account may yet be made
        return str(uid)


@lru_cache(maxsize=4096)
def _account(uid: int) -> str:
    return getpwuid(uid).pw_name


def problem_of(error: OSError | RefusedError) -> str:
    return f"cannot be read: {error.strerror}" if isinstance(error, OSError) else str(error)


def check_mode(status: os.stat_result) -> None:
    if status.st_mode & stat.S_IWOTH:
        raise RefusedError(
            "it is world-writable, so anyone could forge events; mend that with chmod o-w", status
        )


def check_claim(patterns: Patterns, path: str, series: str, status: os.stat_result) -> None:
    """A rotated file answers for the name that it was written under."""
    claiming = [name for name in {path, series} if patterns.claim(name)]
    owner = owner_name(status.st_uid)
    if claiming and not any(patterns.allow(name, owner) for name in claiming):
        raise RefusedError(f"its name claims another user than its owner, {owner}", status)
    if claiming and status.st_nlink > 1 and os.stat(os.path.dirname(path)).st_mode & stat.S_IWOTH:
        raise RefusedError(f"it has several hard links, and anyone could have given {owner} this one", status)


@contextlib.contextmanager
def open_log(patterns: Patterns, path: str, series: str) -> Iterator[Opened]:
    """Checks all but the mode, which does not bear on which file this is."""
    descriptor, linkers = _open_below(patterns.base(series), path)
    try:
        status = os.fstat(descriptor)
        _check_regular(status)
        if strangers := linkers - {0, os.geteuid(), status.st_uid}:
            linker, owner = owner_name(min(strangers)), owner_name(status.st_uid)
            raise RefusedError(f"a symbolic link of {linker}'s leads to a file of {owner}'s", status)
        check_claim(patterns, path, series, status)
        yield Opened(descriptor, status, bool(linkers))
    finally:
        os.close(descriptor)


def _check_regular(status: os.stat_result) -> None:
    if not stat.S_ISREG(status.st_mode):
        raise RefusedError("it is not a regular file", status)


def _open_below(base: str, path: str) -> tuple[int, set[int]]:
    """The file, and the owners of the links on the way. Each step starts from a descriptor, so that a link
    cannot be slipped in between the check and the open."""
    ahead = path[len(base) :].split("/")[::-1]
    linkers: list[int] = []
    directory = os.open(base, _DIRECTORY)
    try:
        while True:
            name = ahead.pop() or "."
            status = os.lstat(name, dir_fd=directory)
            if stat.S_ISLNK(status.st_mode):
                linkers.append(status.st_uid)
                if len(linkers) > _MOST_LINKS:
                    raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
                target = os.readlink(name, dir_fd=directory)
                ahead += target.split("/")[::-1]
                name = "/" if target.startswith("/") else "."
            elif not ahead:
                _check_regular(status)  # merely opening a device can have an effect
                return os.open(name, _FILE, dir_fd=directory), set(linkers)
            if name != ".":
                directory, left = os.open(name, _DIRECTORY | os.O_NOFOLLOW, dir_fd=directory), directory
                os.close(left)
    finally:
        os.close(directory)
