"""Reads the write-ahead log past any damage, where SQLite would take the first bad frame for its end.

The layouts are those of https://sqlite.org/fileformat.html and https://sqlite.org/walformat.html.
"""

from __future__ import annotations

import os
import struct
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

PAGE_BYTES = 4096

_HEADER_BYTES = 32
_FRAME_HEADER_BYTES = 24
_FRAME_BYTES = _FRAME_HEADER_BYTES + PAGE_BYTES
_BYTE_ORDERS = {b"\x37\x7f\x06\x82": "<", b"\x37\x7f\x06\x83": ">"}


class _Frame(NamedTuple):
    number: int
    page: int
    commits: bool
    salt: bytes


class _Index(NamedTuple):
    """What the -shm file remembers of the log. It lasts until SQLite next opens the store."""

    salt: bytes
    committed: int
    checkpointed: int


@dataclass
class Log:
    newest_frames: dict[int, int] = field(default_factory=dict)
    """For each page, the last committed frame that is intact."""
    last_gap: int = 0
    """The last committed frame that is not. It may have replaced any page that was written before it."""
    is_end_lost: bool = False

    @property
    def is_damaged(self) -> bool:
        return bool(self.last_gap) or self.is_end_lost


def page_offset(frame: int) -> int:
    return _HEADER_BYTES + (frame - 1) * _FRAME_BYTES + _FRAME_HEADER_BYTES


def read_log(store: str) -> Log:
    """Not for a process that has the store open: closing the -shm file would drop SQLite's locks."""
    index = _read_index(store + "-shm")
    path = store + "-wal"
    header = _head_of(path, _HEADER_BYTES)
    order = _BYTE_ORDERS.get(header[:4], "=")
    if len(header) == _HEADER_BYTES and header[:4] in _BYTE_ORDERS and _is_sealed(header, order):
        salt = header[16:24]
        index = index if index and index.salt == salt else None
        return _committed_part([f for f in _intact_frames(path, order) if f.salt == salt], index)
    if index and index.committed <= index.checkpointed:
        return Log()
    frames = list(_intact_frames(path, order)) if header else []
    if index:
        log = _committed_part([frame for frame in frames if frame.salt == index.salt], index)
        log.last_gap = log.last_gap or 1
        return log
    # With nothing to name the log's present round, its frames may all be left from an earlier one.
    log = _committed_part([frame for frame in frames if frame.salt == frames[0].salt], None)
    log.is_end_lost = bool(header) and os.path.getsize(path) > _HEADER_BYTES
    return log


def _committed_part(frames: list[_Frame], index: _Index | None) -> Log:
    unbroken = sum(frame.number == position for position, frame in enumerate(frames, 1))
    commits = [frame.number for frame in frames if frame.commits]
    late_commits = [number for number in commits if number > unbroken]
    # The -shm file is never synced, so after a power cut it may say nothing of this round.
    if (index is None or index.committed <= unbroken) and len(late_commits) == 1:
        commits.pop()  # torn by a power cut, and so never acknowledged
    end = max([*commits, index.committed if index else 0])
    kept = {frame.number: frame.page for frame in frames if frame.number <= end}
    last_gap = next((number for number in range(end, 0, -1) if number not in kept), 0)
    return Log({page: number for number, page in kept.items()}, last_gap, 0 < last_gap == end)


def _intact_frames(path: str, order: str) -> Iterator[_Frame]:
    """Each frame's checksum continues the one stored before it, so each can be checked by itself."""
    with open(path, "rb") as file:
        previous = file.read(_HEADER_BYTES)[24:].ljust(8, b"\0")
        number = 1
        while len(frame := file.read(_FRAME_BYTES)) == _FRAME_BYTES:
            page, pages_after_commit, salt, stored = struct.unpack_from(">II8s8s", frame)
            summed = frame[:8] + frame[_FRAME_HEADER_BYTES:]
            if (
                page
                and struct.pack(">II", *_checksum(summed, order, *struct.unpack(">II", previous))) == stored
            ):
                yield _Frame(number, page, bool(pages_after_commit), salt)
            previous, number = stored, number + 1


def _checksum(content: bytes, order: str, first: int = 0, second: int = 0) -> tuple[int, int]:
    for even, odd in struct.iter_unpack(order + "II", content):
        first = (first + even + second) & 0xFFFFFFFF
        second = (second + odd + first) & 0xFFFFFFFF
    return first, second


def _is_sealed(header: bytes, order: str) -> bool:
    return _checksum(header[:24], order) == struct.unpack_from(">II", header, 24)


def _read_index(path: str) -> _Index | None:
    head = _head_of(path, 100)
    if len(head) < 100 or not head[12] or _checksum(head[:40], "=") != struct.unpack_from("=II", head, 40):
        return None
    return _Index(head[32:40], *struct.unpack_from("=I", head, 16), *struct.unpack_from("=I", head, 96))


def _head_of(path: str, size: int) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(size)
    except FileNotFoundError:
        return b""
