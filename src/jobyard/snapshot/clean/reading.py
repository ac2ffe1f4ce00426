"""Sorts a folder's files into text that can be cleaned and the rest, and reads the text in pieces."""

from __future__ import annotations

import bz2
import gzip
import lzma
import os
import re
import shutil
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO, Any

from jobyard.errors import UnavailableError

from ..unpacking import FREE_BYTES, MOST_GROWTH
from . import rulebook

HEAD = 1 << 16
# Small enough for all that is made of a piece to stay in the processor's cache.
PIECE = 1 << 16
PART = 16 << 20
LONGEST_LINE = 8 << 20
BINARY = "a binary file, which cannot be cleaned"

_MAGIC = {b"\x1f\x8b\x08": "gz", b"BZh": "bz2", b"\xfd7zXZ\x00": "xz"}
_OPENERS: dict[str, Callable[..., Any]] = {"gz": gzip.open, "bz2": bz2.open, "xz": lzma.open}
_STAMPED = re.compile(rb"\0*\[?(?:\d\d/\d\d/\d{2,4} |\d{4}-\d\d-\d\d[ T]|[A-Z][a-z]{2} [ \d]\d )\d\d:\d\d")
_TEXT = bytes([*b"\t\n\r\f\b\x1b", *range(32, 256)])
_OPENING = re.compile(rb"\n([ \t]*)[^ \t\n][^\n]*\{(?=\n)")


@dataclass(frozen=True)
class Part:
    """A stretch of a file, which one process cleans. Only logs have more than one."""

    name: str
    file: Path
    start: int
    end: int
    rules: tuple[int, ...]
    is_log: bool
    compression: str | None = None

    @property
    def size(self) -> int:
        return self.end - self.start


def parts_of(file: Path, name: str) -> list[Part] | str:
    """Or else why the file is left out. A compressed file is replaced by its content."""
    head, path = _head(file), os.fsencode(name)
    compression = next((kind for magic, kind in _MAGIC.items() if head.startswith(magic)), None)
    if compression:
        if problem := _decompress(file, compression):
            return problem
        head, path = _head(file), re.sub(rb"\.(?:gz|bz2|xz)\Z", b"", path)
    if reason := rulebook.reason_to_leave_out(path, head):
        return reason
    size = file.stat().st_size
    is_log = bool(_STAMPED.match(head)) or (
        size > PART and re.search(rb"(?i)log|accounting", path) is not None
    )
    # A crash leaves runs of zeros in a log.
    if is_binary(head.replace(b"\0", b"") if is_log else head):
        return BINARY
    whole = Part(
        name, file, 0, size, rulebook.numbers_of(rulebook.rules_for(path, head)), is_log, compression
    )
    return list(_divided(whole)) if is_log else [whole]


def is_binary(text: bytes) -> bool:
    return b"\0" in text or len(text.translate(None, _TEXT)) > max(2, len(text) // 50)


def _head(file: Path) -> bytes:
    with open(file, "rb") as content:
        return content.read(HEAD)


def _decompress(file: Path, compression: str) -> str | None:
    found = file.stat()
    allowed = max(FREE_BYTES, MOST_GROWTH * found.st_size)
    with open(file, "rb") as packed, _OPENERS[compression](packed) as content:
        file.unlink()
        with open(file, "xb") as plain:
            while chunk := _readable(content):
                if plain.tell() > allowed:
                    return f"it unpacks to over {MOST_GROWTH} times its size"
                if plain.tell() % PART < len(chunk) and shutil.disk_usage(file).free < 4 * PART:
                    raise UnavailableError(
                        "no room to unpack a compressed log\n  set TMPDIR to a larger disk"
                    )
                plain.write(chunk)
            is_damaged = chunk is None and plain.tell() == 0
    os.utime(file, (found.st_mtime, found.st_mtime))
    return "a compressed file that is damaged" if is_damaged else None


def _readable(content: Any) -> bytes | None:
    """None at damage. What came before it is still worth having."""
    try:
        return bytes(content.read1(HEAD))
    except (OSError, EOFError, zlib.error, lzma.LZMAError):
        return None


def writer(file: IO[bytes], compression: str | None) -> Any:
    """Each format allows one stream after another, so the parts of a file can be joined as they are."""
    if compression == "gz":
        return gzip.GzipFile("", "wb", 1, file, mtime=0)
    if compression == "xz":
        return lzma.open(file, "wb", preset=0)
    return bz2.open(file, "wb", 1) if compression else file


def _divided(whole: Part) -> Iterator[Part]:
    start = 0
    with open(whole.file, "rb") as content:
        while whole.end - start > PART + PART // 4:
            content.seek(start + PART)
            record = re.search(rb"\n(?=\S)", content.read(16 * PIECE))
            if not record:
                break
            yield replace(whole, start=start, end=start + PART + record.end())
            start += PART + record.end()
    yield replace(whole, start=start)


def pieces(part: Part) -> Iterator[bytes]:
    """They end between records."""
    size = PIECE if part.is_log else 32 * PIECE
    with open(part.file, "rb") as content:
        content.seek(part.start)
        left, rest = part.size, b""
        while left and (chunk := content.read(min(max(size, len(rest)), left))):
            left -= len(chunk)
            rest += chunk
            if left and (end := _end_of_record(rest, part.is_log)):
                yield rest[:end]
                rest = rest[end:]
        if rest:
            yield rest


def _end_of_record(text: bytes, is_log: bool) -> int:
    half = len(text) // 2
    if not is_log and (blank := text.rfind(b"\n\n", half)) >= 0:
        return blank + 2
    end = len(text) - 1
    while (end := text.rfind(b"\n", half, end)) >= 0:
        if text[end + 1] not in b" \t":
            return end + 1
    if openings := list(_OPENING.finditer(text, half)):
        return min(openings, key=lambda opening: len(opening[1])).start() + 1
    if (end := text.rfind(b"\n", half)) >= 0 or len(text) < LONGEST_LINE:
        return end + 1
    return max(text.rfind(separator, half) for separator in (b"},", b" ", b"\0")) + 1 or len(text)
