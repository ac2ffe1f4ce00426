"""Parses the records of a history file, each into what differs from an earlier job."""

from __future__ import annotations

import functools
import operator
import re
import sys
from itertools import compress, filterfalse
from typing import NamedTuple

from .attributes import MALFORMED, Members, is_secret
from .batch import Entry

_TIME = re.compile(r" CurrentTime = ([0-9]{1,11})\b")
_ID = re.compile(r" ClusterId = ([0-9]{1,10}) ProcId = ([0-9]{1,9})\b")
_ID_LINE = re.compile(r"\s*(?:ClusterId|ProcId)\s*=", re.IGNORECASE)
_LAST_CLUSTER, _LAST_PROC = 2**31 - 1, 999_999_999
_BASE_BYTES_KEPT = 4 << 20
_MOST_DIFFERENT = 0.6
_LONGEST_BASE = 2000, 32 << 10  # lines, and characters in their names


class Found(NamedTuple):
    bases: dict[int, str]
    entries: list[Entry]


class _Base:
    """What a comparison needs is made when the first one comes."""

    __slots__ = ("in_order", "lines", "name_of", "names", "names_in_order", "record", "text")

    def __init__(self, record: str, text: str) -> None:
        self.record = record
        self.text = text
        self.lines: frozenset[str] = frozenset()
        self.names: frozenset[str] = frozenset()
        self.name_of: dict[str, str] = {}
        self.in_order: list[str] = []
        self.names_in_order: list[str] = []

    def prepare(self) -> None:
        # Bases that share their strings stay in the processor's cache.
        self.in_order = [*map(sys.intern, filter(None, self.record.split("\n")))]
        self.names_in_order = [sys.intern(line.partition("=")[0].strip()) for line in self.in_order]
        self.name_of = dict(zip(self.in_order, self.names_in_order, strict=True))
        self.lines, self.names = frozenset(self.in_order), frozenset(self.names_in_order)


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


@functools.lru_cache(maxsize=4096)
def _is_stored(name: str) -> bool:
    return name.isascii() and name.isidentifier() and not is_secret(name)


class Records:
    def __init__(self) -> None:
        self._members = Members(" = ")
        self._bases: dict[int | str, _Base] = {}
        """By cluster, and each owner's latest. The last to be used comes last."""

    def forget_old_clusters(self) -> None:
        """Only between batches, since a batch has one base for each cluster."""
        size = 0
        for key, base in reversed(list(self._bases.items())):
            size += len(base.text)
            if size > _BASE_BYTES_KEPT:
                del self._bases[key]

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
                base, names, own = self._first_of_cluster(record, lines)
            self._bases[cluster], found.bases[cluster] = base, base.text
            damaged += MALFORMED[0] in names
            time = _TIME.search(banner)
            found.entries.append(Entry(cluster, proc, own, int(time[1]) if time else None))
        return damaged, nameless

    def _first_of_cluster(self, record: str, lines: list[str]) -> tuple[_Base, set[str], str]:
        """A workflow's jobs each have a cluster, and are much alike. They share a base."""
        at = record.rfind("\nOwner = ")
        owner = record[at + 1 :].partition("\n")[0] if at >= 0 else ""
        if base := self._bases.pop(owner, None):
            names, own = self._difference(lines, base)
        if not base or len(own) > len(base.text) * _MOST_DIFFERENT:
            names, members = self._members.of_lines(lines)
            base, own = _Base(record, f"{{{members[1:]}}}"), "{}"
            # Each later record would have to hide all that it lacks.
            if len(lines) > _LONGEST_BASE[0] or sum(map(len, names)) > _LONGEST_BASE[1]:
                base, own = _Base(owner, self._text_of(owner)), base.text
        self._bases[owner] = base
        return base, names, own

    def _text_of(self, line: str) -> str:
        return f"{{{self._members.of_lines([line])[1][1:]}}}" if line else "{}"

    def _difference(self, lines: list[str], base: _Base) -> tuple[set[str], str]:
        if not base.lines:
            base.prepare()
        if len(lines) == len(base.in_order) == len(base.names):  # then mostly the same names, in one order
            differs = [*map(operator.ne, lines, base.in_order)]
            names, members = self._members.of_lines([*compress(lines, differs)])
            if names == set(compress(base.names_in_order, differs)):
                return names, f"{{{members[1:]}}}"
        names, members = self._members.of_lines([*filterfalse(base.lines.__contains__, lines)])
        missing = set(map(base.name_of.__getitem__, base.lines.difference(lines)))
        # A record that a crash cut short runs into the next one, which then has some names twice.
        if len(base.names) < len(base.lines) or not base.names.isdisjoint(names - missing):
            (names, members), missing = self._members.of_lines(lines), set(base.names)
        if hidden := missing - names:
            members += "".join(f',"{name}":null' for name in hidden if _is_stored(name))
        return names, f"{{{members[1:]}}}"
