"""Follows the history file and its rotated parts. A record is an ad's lines, and then a banner."""

from __future__ import annotations

import hashlib
import os
import re
from collections.abc import Callable
from itertools import filterfalse
from typing import Any, BinaryIO, NamedTuple

from .attributes import MALFORMED, SECRET, Members
from .batch import BATCH_BYTES, LARGEST_AD, Entry, Jobs
from .files import checksum, open_plain, read_at, text_of

_FORMAT = 1
_ROTATED = re.compile(r"\.(?:[0-9]{8}T[0-9]{6}|old)")
_BANNER = b"\n***"
_BANNER_TIME = re.compile(r" CurrentTime = ([0-9]{1,11})\b")
_BANNER_ID = re.compile(r" ClusterId = ([0-9]{1,10}) ProcId = ([0-9]{1,9})\b")
_LAST_CLUSTER, _LAST_PROC = 2**31 - 1, 999_999_999
_BASES_KEPT = 1000
_MARKERS_KEPT = 1000


class _Base(NamedTuple):
    """The first job that was read of a cluster. The others mostly repeat it."""

    names: frozenset[str]
    members: frozenset[str]
    text: str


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
        self._markers = {name: marker for name, marker in markers.items() if marker[0] == _FORMAT}
        self._warn = warn
        self._finished: dict[str, _Seen] = {}
        self._members = Members(" = ")
        self._bases: dict[int, _Base] = {}

    def read(self) -> tuple[Jobs, dict[str, Any], bool]:
        """The next records, the markers that they move, and whether that was all."""
        bases: dict[int, _Base] = {}
        entries: list[Entry] = []
        moved: dict[str, Any] = {}
        room, self.problem = BATCH_BYTES, None
        try:
            paths = parts_of(self.path)
        except OSError as error:
            paths, self.problem = [], error
        self.files = len(paths)
        self._finished = {path: self._finished[path] for path in paths if path in self._finished}
        if len(self._bases) > _BASES_KEPT:
            self._bases.clear()
        for path in paths:
            try:
                while room > 0 and (taken := self._next_part(path, moved)):
                    room -= len(taken[1]) + 1
                    self._parse(path, *taken, bases, entries)
            except FileNotFoundError:  # rotated since the directory was listed
                room = 0 if not os.path.islink(path) else room
            except OSError as error:
                self.problem = error
        if len(self._markers) > _MARKERS_KEPT and paths and len(self._finished) == len(paths):
            for name in self._markers.keys() - {seen.name for seen in self._finished.values()}:
                moved[name] = None
                del self._markers[name]
        return Jobs([(cluster, base.text) for cluster, base in bases.items()], entries), moved, room > 0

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
                start, end = 0, _whole_records(data)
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

    def _parse(
        self, path: str, offset: int, data: bytes, bases: dict[int, _Base], entries: list[Entry]
    ) -> None:
        member_of = self._members.__getitem__
        damaged = nameless = 0
        pieces = ("\n" + text_of(data)).split("\n***")
        lines = pieces[0].split("\n")[1:]
        for piece in pieces[1:]:
            ad = dict(map(member_of, filter(None, lines)))
            banner, *lines = piece.split("\n")
            ad.pop(SECRET[0], None)
            damaged += ad.pop(MALFORMED[0], None) is not None
            if (key := _identify(ad, banner)) is None:
                nameless += bool(ad)
                continue
            if base := self._bases.get(key[0]):
                own = [*filterfalse(base.members.__contains__, ad.values())]
                own += [f'"{name}":null' for name in base.names.difference(ad)]
            else:
                base = _Base(frozenset(ad), frozenset(ad.values()), "{" + ",".join(ad.values()) + "}")
                self._bases[key[0]], own = base, []
            bases[key[0]] = base
            time = _BANNER_TIME.search(banner)
            entries.append(Entry(*key, "{" + ",".join(own) + "}", int(time[1]) if time else None))
        where = f"{path}: between bytes {offset:,} and {offset + len(data):,}"
        if damaged:
            self._warn(f"{where}, malformed lines are left out of {damaged:,} of the records")
        if nameless:
            self._warn(f"{where}, records with no job id are left out: {nameless:,}")


def _identify(ad: dict[str, str], banner: str) -> tuple[int, int] | None:
    """Takes the id from the banner if the ad lacks it."""
    cluster, proc = ad.get("ClusterId", "")[len('"ClusterId":') :], ad.get("ProcId", "")[len('"ProcId":') :]
    if not (cluster.isdigit() and proc.isdigit()):
        if not ad or (match := _BANNER_ID.search(banner)) is None:
            return None
        cluster, proc = match.groups()
        for name in [name for name in ad if name.lower() in ("clusterid", "procid")]:
            del ad[name]
        ad |= {"ClusterId": f'"ClusterId":{int(cluster)}', "ProcId": f'"ProcId":{int(proc)}'}
    key = int(cluster), int(proc)
    return key if 0 < key[0] <= _LAST_CLUSTER and key[1] <= _LAST_PROC else None
