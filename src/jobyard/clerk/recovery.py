"""Finds out how much of an interrupted write reached its log, wherever that is now, and mends a tear."""

from __future__ import annotations

import contextlib
import os
import re
import stat
import time
import zlib
from bisect import bisect_left, bisect_right
from collections.abc import Iterator
from itertools import accumulate

from .disk import sync, sync_directory
from .intents import Intent
from .logfile import ANCHOR_BYTES, LockedError, LogFile

_SLACK = 1 << 22  # what writers that take no lock may have added between the intent and the write
_STARTS = {"text": rb"(?=\d{3} \(\d+\.[-\d]+\.\d+\) )", "xml": rb"<c>\n    <a ", "json": rb'\{\n  "'}


class Recovery:
    """It lists each directory once, so make a new one for each batch."""

    def __init__(self) -> None:
        self._listings: dict[str, tuple[list[str], dict[int, str]]] = {}

    def count_written(self, intent: Intent) -> int:
        """Afterwards that many events are whole and durable, and no part of the others is left."""
        try:
            count, is_original = _examine(intent.path, intent, is_current=True)
        except (FileNotFoundError, NotADirectoryError):
            count, is_original = 0, False
        if count < len(intent.events) and not is_original:
            for path in self._rotated(intent):
                try:
                    count = max(count, _examine_rotated(path, intent))
                except LockedError:
                    raise
                except OSError:
                    continue
        return count

    def _rotated(self, intent: Intent) -> Iterator[str]:
        """The same file by any name in its directory, and the likes of job.log.1 and job-2026.log."""
        directory, name = os.path.split(os.path.realpath(intent.path))
        if directory not in self._listings:
            self._listings[directory] = _list(directory)
        names, by_inode = self._listings[directory]
        stem, suffix = os.path.splitext(name)
        alike = names[bisect_left(names, stem) : bisect_left(names, stem + "\U0010ffff")]
        found = {other for other in alike if other.startswith(name) or suffix in other[len(stem) :]}
        for other in sorted({*found, by_inode.get(intent.inode, name)} - {name}):
            yield os.path.join(directory, other)


def _list(directory: str) -> tuple[list[str], dict[int, str]]:
    try:
        with os.scandir(directory) as entries:
            inodes = {entry.name: entry.inode() for entry in entries}
    except OSError:
        inodes = {}
    return sorted(inodes), {inode: name for name, inode in inodes.items()}


def _examine(path: str, intent: Intent, is_current: bool) -> tuple[int, bool]:
    """Also returns whether this is surely the file that the intent was for."""
    log = LogFile.locked(path, None)
    if log is None:
        return 0, False
    with contextlib.closing(log):
        is_anchored = log.anchor(intent.offset) == intent.anchor
        if not is_anchored and not is_current:
            return 0, False
        count = _mend(log, intent.offset if is_anchored else 0, intent)
        if count:
            sync(log.descriptor)
            if not intent.offset:
                sync_directory(os.path.dirname(os.path.realpath(path)))
        return count, is_anchored and intent.offset > 0


def _examine_rotated(path: str, intent: Intent) -> int:
    status = os.lstat(path)
    if not stat.S_ISREG(status.st_mode) or status.st_ctime_ns < intent.modified_ns:
        return 0
    if not path.endswith(".gz"):
        with contextlib.suppress(PermissionError):
            return _examine(path, intent, is_current=False)[0]
    import gzip

    texts = intent.texts()
    with (
        contextlib.suppress(EOFError, zlib.error),
        (gzip.open if path.endswith(".gz") else open)(path, "rb") as file,
    ):
        file.seek(max(0, intent.offset - ANCHOR_BYTES))
        if zlib.crc32(file.read(min(intent.offset, ANCHOR_BYTES))) == intent.anchor:
            return _find(file.read(sum(map(len, texts)) + _SLACK), texts)[0]
    return 0


def _find(found: bytes, texts: list[bytes]) -> tuple[int, int]:
    """How many of the events are there, one after another, and where the last ends."""
    count, end = 0, found.find(texts[0])
    if end < 0:
        return 0, 0
    while count < len(texts) and found.startswith(texts[count], end):
        end += len(texts[count])
        count += 1
    return count, end


def _mend(log: LogFile, start: int, intent: Intent) -> int:
    texts = intent.texts()
    whole = b"".join(texts)
    found = log.read(start, len(whole) + _SLACK)
    ours = found[: len(whole)]
    if b"\0" in ours and all(byte in (0, meant) for byte, meant in zip(ours, whole, strict=False)):
        # After a power cut a file can have its new size, and only some of its new pages.
        log.overwrite(start, whole[: len(ours)])
        found = whole[: len(ours)] + found[len(ours) :]
    count, end = _find(found, texts)
    if count == len(texts):
        return count
    rest = found[end:]
    is_to_the_end = start + len(found) == log.steady_size()
    torn = _find_torn(rest, texts[count], intent.form, is_to_the_end)
    if torn is None:
        return count
    first, stop = torn
    if stop == len(rest) and b"\0" not in rest[first:]:
        try:
            log.append(texts[count][stop - first :])
        except OSError:
            log.prepare_end(intent.form)  # with no room to finish it, cut it off
            raise
        return count + 1
    with contextlib.suppress(PermissionError):  # an append-only file
        log.overwrite(start + end + first, _filler(stop - first, intent.form))
    return count


def _find_torn(found: bytes, text: bytes, form: str, is_to_the_end: bool) -> tuple[int, int] | None:
    """The span of a first part of `text` that another event, or the end of the file, cuts off."""
    stops = [match.start() for match in re.finditer(_STARTS[form], found)] + [len(found)] * is_to_the_end
    for first in (0, *accumulate(map(len, found.splitlines(keepends=True)))):
        near = stops[bisect_right(stops, first) : bisect_left(stops, first + len(text))]
        for stop in reversed(near):  # a user's text inside the event may look like a start
            if text.startswith(found[first:stop].rstrip(b"\0")):
                return first, stop
    return None


def _filler(length: int, form: str) -> bytes:
    """Bytes that a reader passes over. In text it pauses at a blank line, but not at a generic event."""
    start, end = time.strftime("008 (000.000.000) %Y-%m-%d %H:%M:%S ").encode(), b"\n...\n"
    if form != "text" or length < len(start + end):
        return b"\n".rjust(length)
    return (start + b"A torn event was here.\n").ljust(length)[: length - len(end)] + end
