"""Parses the records of a history file, each into what differs from the first job of its cluster."""

from __future__ import annotations

import re
from itertools import filterfalse
from typing import NamedTuple

from .attributes import MALFORMED, Members
from .batch import Entry

_TIME = re.compile(r" CurrentTime = ([0-9]{1,11})\b")
_ID = re.compile(r" ClusterId = ([0-9]{1,10}) ProcId = ([0-9]{1,9})\b")
_ID_LINE = re.compile(r"\s*(?:ClusterId|ProcId)\s*=", re.IGNORECASE)
_LAST_CLUSTER, _LAST_PROC = 2**31 - 1, 999_999_999
_BASE_BYTES_KEPT = 4 << 20


class Found(NamedTuple):
    bases: dict[int, str]
    entries: list[Entry]


class _Base:
    """Many clusters have one job, so what a comparison needs is made when the second comes."""

    __slots__ = ("lines", "name_of", "names", "record", "text")

    def __init__(self, record: str, text: str) -> None:
        self.record = record
        self.text = text
        self.lines: frozenset[str] = frozenset()
        self.names: frozenset[str] = frozenset()
        self.name_of: dict[str, str] = {}

    def prepare(self) -> None:
        lines = [*filter(None, self.record.split("\n"))]
        self.name_of = {line: line.partition("=")[0].strip() for line in lines}
        self.lines, self.names = frozenset(lines), frozenset(self.name_of.values())


def _number_after(record: str, start: str) -> int | None:
    at = record.rfind(start) + len(start)
    digits = record[at : at + 11].partition("\n")[0]
    return int(digits) if at >= len(start) and digits.isascii() and digits.isdigit() else None


def _identified(record: str, banner: str) -> tuple[int, int, str] | None:
    """An ad that lacks its id gets the banner's."""
    cluster, proc = _number_after(record, "\nClusterId = "), _number_after(record, "\nProcId = ")
    if cluster is None or proc is None:
        if (match := _ID.search(banner)) is None:
            return None
        cluster, proc = int(match[1]), int(match[2])
        others = filterfalse(_ID_LINE.match, record.split("\n"))
        record = "\n".join([*others, f"ClusterId = {cluster}", f"ProcId = {proc}"])
    return (cluster, proc, record) if 0 < cluster <= _LAST_CLUSTER and proc <= _LAST_PROC else None


class Records:
    def __init__(self) -> None:
        self._members = Members(" = ")
        self._bases: dict[int, _Base] = {}

    def forget_old_clusters(self) -> None:
        """Only between batches, since a batch has one base for each cluster."""
        size = 0
        for cluster, base in reversed(list(self._bases.items())):
            size += len(base.text)
            if size > _BASE_BYTES_KEPT:
                del self._bases[cluster]

    def parse(self, text: str, found: Found) -> tuple[int, int]:
        """Of whole records. Returns how many have malformed lines, and how many have no id."""
        damaged = nameless = 0
        following, *pieces = ("\n" + text).split("\n***")
        for piece in pieces:
            banner = piece.partition("\n")[0]
            record, following = following, piece[len(banner) :]
            if not record or record.isspace():
                continue
            if (identified := _identified(record, banner)) is None:
                nameless += 1
                continue
            cluster, proc, record = identified
            lines = [*filter(None, record.split("\n"))]
            if base := self._bases.pop(cluster, None):
                names, own = self._difference(lines, base)
            else:
                names, members = self._members.of_lines(lines)
                base, own = _Base(record, f"{{{members[1:]}}}"), "{}"
            self._bases[cluster], found.bases[cluster] = base, base.text
            damaged += MALFORMED[0] in names
            time = _TIME.search(banner)
            found.entries.append(Entry(cluster, proc, own, int(time[1]) if time else None))
        return damaged, nameless

    def _difference(self, lines: list[str], base: _Base) -> tuple[set[str], str]:
        if not base.lines:
            base.prepare()
        names, members = self._members.of_lines([*filterfalse(base.lines.__contains__, lines)])
        missing = set(map(base.name_of.__getitem__, base.lines.difference(lines)))
        # A record that a crash cut short runs into the next one, which then has some names twice.
        if len(base.names) < len(base.lines) or not base.names.isdisjoint(names - missing):
            (names, members), missing = self._members.of_lines(lines), set(base.names)
        hidden = (name for name in missing - names if f'"{name}":' in base.text and name.isidentifier())
        members += "".join(f',"{name}":null' for name in hidden)
        return names, f"{{{members[1:]}}}"
