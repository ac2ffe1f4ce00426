"""Follows the history file and its rotated parts. A record is an ad's lines, and then a banner."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from typing import Any, BinaryIO, NamedTuple

from jobyard.errors import newer_format

from .batch import BATCH_BYTES, LARGEST_AD, Jobs, jobs_of
from .files import checksum, open_plain, read_at, text_of
from .records import Found, Records

_FORMAT = 1
_ROTATED = re.compile(r"\.(?:[0-9]{8}T[0-9]{6}|old)")
_BANNER = b"\n***"
_MARKERS_KEPT = 1000
_RECORDS_AT_ONCE = 2000  # a short one may take far more room than its text


class _Seen(NamedTuple):
    status: tuple[int, ...]
    name: str | None


def parts_of(path: str) -> list[str]:
    """Oldest first."""
    directory, name = os.path.split(path)
    names = [each for each in os.listdir(directory) if each.startswith(name)]
    rotated = (each for each in names if _ROTATED.fullmatch(each, len(name)))
    ordered = sorted(rotated, key=lambda each: (not each.endswith(".old"), each))
    return [os.path.join(directory, each) for each in ordered + [name] * (name in names)]


def _whole_records(data: bytes) -> int:
    """Their length."""
    banner = data.rfind(_BANNER, 0, data.rfind(b"\n"))
    return 0 if banner < 0 else data.find(b"\n", banner + 1) + 1


def _first_records(data: bytes) -> bytes:
    if data.count(_BANNER) <= _RECORDS_AT_ONCE:
        return data
    return data[: len(data) - len(data.split(_BANNER, _RECORDS_AT_ONCE + 1)[-1]) - len(_BANNER) + 1]


def _name_of(file: BinaryIO) -> str | None:
    """A file is known by its first record, since rotation renames it and inodes are used again."""
    for count in (1 << 14, LARGEST_AD):
        data = read_at(file, 0, count)
        if (banner := data.find(_BANNER)) >= 0 and (end := data.find(b"\n", banner + 1)) >= 0:
            return hashlib.sha256(data[:end]).hexdigest()[:32]
    return hashlib.sha256(data).hexdigest()[:32] if len(data) == LARGEST_AD else None


class History:
    def __init__(self, path: str, markers: dict[str, Any], warn: Callable[[str], None]) -> None:
        self.path = path
        self.files = 0
        self.problem: OSError | None = None
        if (found := max((marker[0] for marker in markers.values()), default=_FORMAT)) > _FORMAT:
            raise newer_format(f"the note of how far {path} was read", found, _FORMAT)
        self._markers = {name: marker for name, marker in markers.items() if marker[0] == _FORMAT}
        self._warn = warn
        self._finished: dict[str, _Seen] = {}
        self._records = Records()

    def read(self) -> tuple[Jobs, dict[str, Any], bool]:
        """The next records, the markers that they move, and whether that was all."""
        found = Found({}, [])
        moved: dict[str, Any] = {}
        room, self.problem = BATCH_BYTES, None
        try:
            paths = parts_of(self.path)
        except OSError as error:
            paths, self.problem = [], error
        self.files = len(paths)
        self._finished = {path: self._finished[path] for path in paths if path in self._finished}
        self._records.forget_old_clusters()
        for path in paths:
            try:
                while room > 0 and (taken := self._next_part(path, moved)):
                    room -= len(taken[1]) + 1
                    self._parse(path, *taken, found)
                    if len(found.entries) >= _RECORDS_AT_ONCE:
                        room = 0
            except FileNotFoundError:  # rotated since the directory was listed
                room = 0 if not os.path.islink(path) else room
            except OSError as error:
                self.problem = error
        if len(self._markers) > _MARKERS_KEPT and paths and len(self._finished) == len(paths):
            for name in self._markers.keys() - {seen.name for seen in self._finished.values()}:
                moved[name] = None
                del self._markers[name]
        return jobs_of(*found), moved, room > 0

    def _next_part(self, path: str, moved: dict[str, Any]) -> tuple[int, bytes] | None:
        """Whole records, and where they begin."""
        found = os.stat(path)
        status = (found.st_ino, found.st_size, found.st_ctime_ns)
        if path in self._finished and self._finished[path].status == status:
            return None
        self._finished.pop(path, None)
        with open_plain(path) as file:
            if (name := _name_of(file)) is not None:
                _, offset, expected, is_skipping = self._markers.get(name, (_FORMAT, 0, 0, False))
                if checksum(file, offset) != expected:
                    offset, is_skipping = 0, False
                data = read_at(file, offset, BATCH_BYTES)
                if len(data) == BATCH_BYTES and not _whole_records(data):
                    data = read_at(file, offset, LARGEST_AD)
                start, end = 0, _whole_records(_first_records(data))
                if is_too_long := not end and len(data) == LARGEST_AD:
                    if not is_skipping:
                        self._warn(f"{path}: the record at byte {offset:,} passes {LARGEST_AD >> 20} MB")
                    start = end = LARGEST_AD - 4096  # its banner may begin in the rest
                elif end and is_skipping:
                    start = data.find(b"\n", data.find(_BANNER) + 1) + 1
                if end:
                    marker = (_FORMAT, offset + end, checksum(file, offset + end), is_too_long)
                    moved[name] = self._markers[name] = marker
                    return offset + start, data[start:end]
        self._finished[path] = _Seen(status, name)
        return None

    def _parse(self, path: str, offset: int, data: bytes, found: Found) -> None:
        damaged, nameless = self._records.parse(text_of(data), found)
        where = f"{path}: between bytes {offset:,} and {offset + len(data):,}"
        if damaged:
            self._warn(f"{where}, malformed lines are left out of {damaged:,} of the records")
        if nameless:
            self._warn(f"{where}, records with no job id are left out: {nameless:,}")
