"""Lists, copies, syncs and removes files and trees. Nothing here recurses, so no tree is too deep."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import stat
from collections.abc import Iterator
from typing import NamedTuple

CHUNK = 1 << 20
OPEN_DIRECTORY = os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW


class Item(NamedTuple):
    source: str
    name: str
    """Its path on arrival, relative to the directory that receives it."""
    mode: int


def walk(source: str, name: str) -> Iterator[Item]:
    """`source` and all below it, each directory before its contents.

    A link to a file counts as that file. Below the top, other links stay links, which rules out loops, and
    pipes, sockets and devices are left out.
    """
    mode = os.stat(source).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode)):
        raise OSError(errno.EINVAL, "it is neither a file nor a directory", source)
    pending = [Item(source, name, mode)]
    while pending:
        item = pending.pop()
        yield item
        if stat.S_ISDIR(item.mode):
            with os.scandir(item.source) as entries:
                for entry in entries:
                    mode = entry.stat(follow_symlinks=os.path.isfile(entry)).st_mode
                    if stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode):
                        pending.append(Item(entry.path, os.path.join(item.name, entry.name), mode))


@functools.lru_cache(maxsize=256)
def real_directory(path: str) -> str:
    """Remembered, since each step of a path is a round trip on a network file system."""
    return os.path.realpath(path)


def make_directories(path: str) -> None:
    missing = []
    while not os.path.isdir(path):
        missing.append(path)
        path = os.path.dirname(path)
    for path in reversed(missing):
        with contextlib.suppress(FileExistsError):
            os.mkdir(path)


def copy(item: Item, target: str) -> None:
    """Makes one file, link or empty directory. A file replaces a file or link of that name."""
    if stat.S_ISDIR(item.mode):
        if os.path.islink(target):  # or its contents would land wherever that points
            os.unlink(target)
        if not os.path.isdir(target):
            os.mkdir(target, item.mode & 0o777 | 0o700)
        return
    with contextlib.suppress(FileNotFoundError):
        os.unlink(target)
    if stat.S_ISLNK(item.mode):
        os.symlink(os.readlink(item.source), target)
        return
    with open(item.source, "rb", buffering=0) as reader, open(target, "xb") as writer:
        os.fchmod(writer.fileno(), item.mode & 0o777 | stat.S_IRUSR)
        # This shares blocks, or copies on the server, where it can. The plain loop does what is left.
        with contextlib.suppress(OSError, AttributeError):
            while os.copy_file_range(reader.fileno(), writer.fileno(), 64 * CHUNK):
                pass
        while chunk := reader.read(CHUNK):
            writer.write(chunk)


def sync(path: str) -> None:
    descriptor = os.open(path, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    except OSError as error:
        if error.errno not in (errno.EINVAL, errno.ENOTSUP):  # some file systems cannot sync a directory
            raise
    finally:
        os.close(descriptor)


def remove(path: str, parent: int | None = None) -> None:
    """Removes whatever is there, if anything. It follows no link and enters no other file system."""
    try:
        top = os.stat(path, dir_fd=parent, follow_symlinks=False)
    except (FileNotFoundError, NotADirectoryError):
        return
    if not stat.S_ISDIR(top.st_mode):
        os.unlink(path, dir_fd=parent)
        return
    # One descriptor serves the whole descent. The way back is "..", checked against the way down.
    current = _enter(path, parent, top.st_dev)
    try:
        levels = [(path, os.fstat(current), _remove_files(current))]
        while len(levels) > 1 or levels[0][2]:
            name, _, subdirectories = levels[-1]
            if subdirectories:
                name = subdirectories.pop()
                current, left = _enter(name, current, top.st_dev), current
                os.close(left)
                levels.append((name, os.fstat(current), _remove_files(current)))
                continue
            levels.pop()
            current, left = os.open("..", OPEN_DIRECTORY, dir_fd=current), current
            os.close(left)
            if not os.path.samestat(os.fstat(current), levels[-1][1]):
                raise OSError(errno.EBUSY, "a directory was moved while it was being removed", name)
            os.rmdir(name, dir_fd=current)
    finally:
        os.close(current)
    os.rmdir(path, dir_fd=parent)


def _enter(name: str, parent: int | None, device: int) -> int:
    status = os.stat(name, dir_fd=parent, follow_symlinks=False)
    if status.st_dev != device:
        raise OSError(errno.EBUSY, "another file system is mounted in it", name)
    if stat.S_ISDIR(status.st_mode) and status.st_mode & 0o700 != 0o700:
        os.chmod(name, 0o700, dir_fd=parent)
    return os.open(name, OPEN_DIRECTORY, dir_fd=parent)


def _remove_files(directory: int) -> list[str]:
    """Returns the subdirectories."""
    with os.scandir(directory) as entries:
        is_directory = {entry.name: entry.is_dir(follow_symlinks=False) for entry in entries}
    for name in is_directory:
        if not is_directory[name]:
            with contextlib.suppress(FileNotFoundError):
                os.unlink(name, dir_fd=directory)
    return [name for name in is_directory if is_directory[name]]
