"""Writes a folder as a .tgz that names no user and no host."""

from __future__ import annotations

import os
import struct
import tarfile
import time
import zlib
from collections import deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from types import ModuleType
from typing import IO

from isal import isal_zlib

from .manifest import MANIFEST, SUMMARY

_BLOCK = 1 << 20
_THREADS = 4
# Above this ISA-L compresses, which takes a tenth of zlib's time for a quarter more bytes.
_SMALL_BYTES = 64 << 20
_GZIP_HEADER = b"\x1f\x8b\x08\0\0\0\0\0\0\x03"


def files_in(folder: Path) -> list[str]:
    """Their paths in it, with the summary and the manifest first so that a reader need not search."""
    paths = (os.path.join(place, name) for place, _, names in os.walk(folder) for name in names)
    found = [os.path.relpath(path, folder) for path in paths]
    return sorted(found, key=lambda path: (path != SUMMARY, path != MANIFEST, path.split("/")))


def pack(folder: Path, top: str, archive: IO[bytes], progress: Callable[[int, int], None]) -> None:
    """Blocks are compressed on several cores, and joined into one ordinary gzip stream."""
    paths = files_in(folder)
    total = sum((folder / path).stat().st_size for path in paths)
    library = zlib if total < _SMALL_BYTES else isal_zlib
    checksum = size = 0
    pending: deque[Future[bytes]] = deque()
    archive.write(_GZIP_HEADER)
    with ThreadPoolExecutor(_THREADS) as threads:
        for block in _blocks(_as_tar(folder, top, paths)):
            pending.append(threads.submit(_deflate, block, library))
            checksum, size = isal_zlib.crc32(block, checksum), size + len(block)
            if len(pending) > 2 * _THREADS:
                archive.write(pending.popleft().result())
            progress(min(size, total), total)
        archive.writelines(future.result() for future in pending)
    archive.write(zlib.compress(b"", wbits=-15) + struct.pack("<II", checksum, size & 0xFFFFFFFF))


def _deflate(block: bytes, library: ModuleType) -> bytes:
    compressor = library.compressobj(wbits=-15)
    return bytes(compressor.compress(block) + compressor.flush(library.Z_SYNC_FLUSH))


def _blocks(parts: Iterator[bytes]) -> Iterator[bytes]:
    held, size = [], 0
    for part in parts:
        held.append(part)
        size += len(part)
        if size >= _BLOCK:
            yield b"".join(held)
            held, size = [], 0
    yield b"".join(held)


def _as_tar(folder: Path, top: str, paths: list[str]) -> Iterator[bytes]:
    made = {Path()}
    for path in paths:
        for directory in reversed(Path(top, path).parents):
            if directory not in made:
                made.add(directory)
                yield _header(str(directory), tarfile.DIRTYPE, 0, time.time())
        with open(folder / path, "rb") as file:
            found = os.fstat(file.fileno())
            yield _header(f"{top}/{path}", tarfile.REGTYPE, found.st_size, found.st_mtime)
            while chunk := file.read(_BLOCK):
                yield chunk
        yield bytes(-found.st_size % tarfile.BLOCKSIZE)
    yield bytes(tarfile.RECORDSIZE)


def _header(name: str, kind: bytes, size: int, modified_at: float) -> bytes:
    member = tarfile.TarInfo(name)
    member.type, member.size, member.mtime = kind, size, max(0, int(modified_at))
    member.mode = 0o700 if kind == tarfile.DIRTYPE else 0o600
    return member.tobuf(tarfile.GNU_FORMAT, "utf-8", "surrogateescape")
