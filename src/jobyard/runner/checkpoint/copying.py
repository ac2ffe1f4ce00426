"""Copies, hashes and syncs files, with the three overlapped."""

from __future__ import annotations

import contextlib
import errno
import fcntl
import hashlib
import os
import sys
import threading
from collections.abc import Callable, Iterator, Sequence
from typing import Any, TypeVar

from ..sandbox import trees

BLOCK = 8 << 20
"""Part of the format: see `digest`."""

_CHUNK = 1 << 18
_ZEROS = bytes(_CHUNK)
_THREADS = 4
_FICLONE = 0x40049409
_MOST_SYNCED_ONE_BY_ONE = 200

Item = TypeVar("Item")
Result = TypeVar("Result")


def in_parallel(work: Callable[[Item], Result], items: Sequence[Item]) -> list[Result]:
    """Leaves no thread behind. The first error, or a signal's exception, drops the items not yet begun."""
    results: list[Any] = [None] * len(items)
    errors: list[BaseException] = []
    pending = iter(range(len(items)))

    def serve() -> None:
        try:
            for index in pending:
                if errors:
                    return
                results[index] = work(items[index])
        except BaseException as error:
            errors.append(error)

    threads = []
    try:
        with contextlib.suppress(RuntimeError):  # at the limit on processes, fewer threads will do
            for _ in range(min(_THREADS, len(items)) - 1):
                thread = threading.Thread(target=serve, daemon=True)
                thread.start()
                threads.append(thread)
        serve()
    except BaseException as error:
        errors.append(error)
    for thread in threads:
        thread.join()
    if errors:
        raise next((error for error in errors if not isinstance(error, Exception)), errors[0])
    return results


def for_each_file(
    work: Callable[[Item], Result], items: Sequence[Item], sizes: Sequence[int]
) -> list[Result]:
    """Tiny files gain nothing from threads, and those of several blocks get threads of their own."""
    middling = [index for index, size in enumerate(sizes) if _CHUNK < size <= BLOCK]
    done = dict(zip(middling, in_parallel(work, [items[index] for index in middling])))
    return [done[index] if index in done else work(item) for index, item in enumerate(items)]


def chunks(source: int, start: int, end: int, target: int | None = None) -> Iterator[bytes]:
    """Stops early if the file does. Each chunk is also written to a target that has nothing there yet."""
    while start < end and (chunk := os.pread(source, min(_CHUNK, end - start), start)):
        if target is not None and chunk != _ZEROS:  # holes stay holes
            written = 0
            while written < len(chunk):
                written += os.pwrite(target, chunk[written:], start + written)
        start += len(chunk)
        yield chunk


def start_writing_back(target: int, start: int, size: int) -> None:
    """So that the disk works while we hash, and the sync finds little left to do."""
    with contextlib.suppress(OSError, AttributeError):
        os.posix_fadvise(target, start, size, os.POSIX_FADV_DONTNEED)


def digest(source: int, size: int, target: int | None = None) -> str:
    """SHA-256; beyond one block, that of the blocks' own digests, so that all cores can share the work."""

    def of_block(start: int) -> bytes:
        running = hashlib.sha256()
        for chunk in chunks(source, start, min(size, start + BLOCK), target):
            running.update(chunk)
        if target is not None and size > _CHUNK:
            start_writing_back(target, start, BLOCK)
        return running.digest()

    if size <= BLOCK:
        return of_block(0).hex()
    return hashlib.sha256(b"".join(in_parallel(of_block, range(0, size, BLOCK)))).hexdigest()


def clone(source: int, target: int) -> bool:
    """Shares the blocks, on a file system that can."""
    try:
        if sys.platform != "linux":
            raise OSError(errno.ENOTSUP, "no reflinks")
        fcntl.ioctl(target, _FICLONE, source)
    except OSError:
        return False
    return True


def copy(source: int, size: int, target: int) -> str:
    """Fills an empty file, open for reading too. Returns the digest of the very bytes that it got."""
    if size > _CHUNK and clone(source, target):
        os.ftruncate(target, size)
        return digest(target, size)
    os.ftruncate(target, size)
    return digest(source, size, target)


@contextlib.contextmanager
def opening(path: str, flags: int, mode: int = 0o600) -> Iterator[int]:
    """Errors name the file, unless they name another."""
    descriptor = os.open(path, flags | os.O_NONBLOCK | os.O_NOFOLLOW, mode)
    try:
        yield descriptor
    except OSError as error:
        error.filename = error.filename or path
        raise
    finally:
        os.close(descriptor)


def sync_all(paths: Sequence[str], folder: str) -> None:
    """`paths` are all below `folder`."""
    if len(paths) <= _MOST_SYNCED_ONE_BY_ONE or not _sync_file_system(folder):
        in_parallel(trees.sync, paths)


def _sync_file_system(folder: str) -> bool:
    with contextlib.suppress(ImportError, AttributeError), opening(folder, os.O_RDONLY) as descriptor:
        import ctypes

        if ctypes.CDLL(None, use_errno=True).syncfs(descriptor) == 0:
            return True
        if (number := ctypes.get_errno()) not in (errno.ENOSYS, errno.EPERM):
            raise OSError(number, os.strerror(number))
    return False
