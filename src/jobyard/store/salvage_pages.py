"""Reads records straight from the pages of a store that SQLite cannot make sense of."""

from __future__ import annotations

import contextlib
import os
import struct
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from .salvage_log import PAGE_BYTES, Log, page_offset
from .schema import APPLICATION_ID

_FILE_HEADER_BYTES = 100
_INDEX_INTERIOR, _TABLE_INTERIOR, _INDEX_LEAF, _TABLE_LEAF = 2, 5, 10, 13
_INTEGER_BYTES = {1: 1, 2: 2, 3: 3, 4: 4, 5: 6, 6: 8}
_CONSTANTS = {0: None, 8: 0, 9: 1}
_OVERFLOW_BYTES = PAGE_BYTES - 4
_LEAST_LOCAL = (PAGE_BYTES - 12) * 32 // 255 - 23
_MOST_LOCAL_IN_TABLE = PAGE_BYTES - 35
_MOST_LOCAL_IN_INDEX = (PAGE_BYTES - 12) * 64 // 255 - 23


class Record(NamedTuple):
    rowid: int | None
    """None in an index, and in a table without rowids."""
    values: list[Any]
    is_current: bool
    """False if a later version of it may have been lost."""


class Pages:
    """The store's pages as of its last commit. One that cannot be read is all zeros."""

    def __init__(self, store: str, log: Log) -> None:
        self._log = log
        self._main, self._wal = _open(store), _open(store + "-wal")
        size = 0 if self._main is None else os.fstat(self._main).st_size
        self._numbers = {*range(1, -(-size // PAGE_BYTES) + 1), *log.newest_frames}

    def close(self) -> None:
        for descriptor in (self._main, self._wal):
            if descriptor is not None:
                os.close(descriptor)

    def records(self, roots: Iterable[int]) -> Iterator[Record]:
        """Of several copies of a record, the most trustworthy comes first."""
        log = self._log
        reachable = self._reachable_from(roots)
        free, is_free_list_whole = self._free_pages()
        is_free_list_whole &= not log.is_damaged

        def trust(number: int) -> tuple[bool, int, bool]:
            frame = log.newest_frames.get(number, 0)
            # A freed page keeps its old rows, and only the free list tells it from one that lost its parent.
            is_in_use = number not in free and (number in reachable or is_free_list_whole)
            is_latest = not log.is_damaged or (frame > log.last_gap and not log.is_end_lost)
            return is_in_use and is_latest, frame, number in reachable

        # After damage to the log, the free list itself may be out of date.
        candidates = self._numbers if log.is_damaged else self._numbers - (free - reachable)
        for number in sorted(sorted(candidates), key=trust, reverse=True):
            yield from self._records_on(number, trust(number)[0])

    def _read(self, number: int) -> bytes:
        frame = self._log.newest_frames.get(number)
        descriptor, offset = (
            (self._wal, page_offset(frame)) if frame else (self._main, (number - 1) * PAGE_BYTES)
        )
        content = b""
        if descriptor is not None and number in self._numbers:
            with contextlib.suppress(OSError):  # a bad sector
                content = os.pread(descriptor, PAGE_BYTES, offset)
        return content.ljust(PAGE_BYTES, b"\0")

    def _reachable_from(self, roots: Iterable[int]) -> set[int]:
        reached: set[int] = set()
        waiting = list(roots)
        while waiting:
            number = waiting.pop()
            if number in reached or number not in self._numbers:
                continue
            reached.add(number)
            page = self._read(number)
            if page[0] in (_INDEX_INTERIOR, _TABLE_INTERIOR):
                waiting += (int.from_bytes(page[at : at + 4]) for at in (8, *_cell_offsets(page)))
        return reached

    def _free_pages(self) -> tuple[set[int], bool]:
        """The pages known to be free, and whether those are all."""
        header = self._read(1)[:_FILE_HEADER_BYTES]
        if not header.startswith(b"SQLite format 3\0") or int.from_bytes(header[68:72]) != APPLICATION_ID:
            return set(), False
        trunk, expected = struct.unpack_from(">II", header, 32)
        free: set[int] = set()
        while trunk in self._numbers and trunk not in free:
            free.add(trunk)
            trunk, count, *leaves = struct.unpack(f">{PAGE_BYTES // 4}I", self._read(trunk))
            if count > len(leaves):
                return free, False
            free.update(filter(None, leaves[:count]))
        return free, len(free) == expected

    def _records_on(self, number: int, is_current: bool) -> Iterator[Record]:
        page = self._read(number)
        if page[0] in (_TABLE_LEAF, _INDEX_LEAF, _INDEX_INTERIOR):
            for offset in _cell_offsets(page):
                try:
                    rowid, payload = self._cell(page, offset)
                    values = _decode(payload)
                except (ValueError, IndexError, struct.error):
                    continue
                yield Record(rowid, values, is_current)

    def _cell(self, page: bytes, at: int) -> tuple[int | None, bytes]:
        size, at = _varint(page, at + 4 if page[0] == _INDEX_INTERIOR else at)
        rowid, most_local = None, _MOST_LOCAL_IN_INDEX
        if page[0] == _TABLE_LEAF:
            (rowid, at), most_local = _varint(page, at), _MOST_LOCAL_IN_TABLE
        if size <= most_local:
            return rowid, page[at : at + size]
        local = _LEAST_LOCAL + (size - _LEAST_LOCAL) % _OVERFLOW_BYTES
        local = local if local <= most_local else _LEAST_LOCAL
        payload = bytearray(page[at : at + local])
        following, visited = int.from_bytes(page[at + local : at + local + 4]), set()
        while len(payload) < size:
            if following not in self._numbers or following in visited:
                raise ValueError("its overflow pages are gone")
            visited.add(following)
            overflow = self._read(following)
            following = int.from_bytes(overflow[:4])
            payload += overflow[4:]
        return rowid, bytes(payload[:size])


def _open(path: str) -> int | None:
    try:
        return os.open(path, os.O_RDONLY)
    except FileNotFoundError:
        return None


def _cell_offsets(page: bytes) -> list[int]:
    start = 8 if page[0] in (_TABLE_LEAF, _INDEX_LEAF) else 12
    count = min(int.from_bytes(page[3:5]), (PAGE_BYTES - start) // 2)
    return [at for at in struct.unpack_from(f">{count}H", page, start) if start < at < PAGE_BYTES]


def _varint(content: bytes, at: int) -> tuple[int, int]:
    """The number, and the offset after it."""
    value = 0
    for position in range(at, at + 8):
        value = value << 7 | content[position] & 0x7F
        if content[position] < 0x80:
            return value, position + 1
    return value << 8 | content[at + 8], at + 9


def _decode(payload: bytes) -> list[Any]:
    header_end, at = _varint(payload, 0)
    values: list[Any] = []
    start = header_end
    while at < header_end:
        kind, at = _varint(payload, at)
        size = 0
        if kind in _CONSTANTS:
            values.append(_CONSTANTS[kind])
        elif kind in _INTEGER_BYTES:
            size = _INTEGER_BYTES[kind]
            values.append(int.from_bytes(payload[start : start + size], signed=True))
        elif kind == 7:
            size = 8
            values += struct.unpack_from(">d", payload, start)
        elif kind >= 13 and kind % 2:
            size = (kind - 13) // 2
            values.append(payload[start : start + size].decode("ascii"))
        elif kind >= 12:
            size = (kind - 12) // 2
            values.append(payload[start : start + size])
        else:
            raise ValueError("the store has no value of this type")
        start += size
    if start != len(payload) or not values:
        raise ValueError("its sizes do not add up")
    return values
