"""The last pass: searches what is about to be packed for every known name.

It shares no code with the passes before it, and knows no format, so that their faults are not its own.
"""

from __future__ import annotations

import base64
import bz2
import gzip
import json
import lzma
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from ahocorasick_rs import BytesAhoCorasick, Implementation

_CHUNK = 1 << 20
_OVERLAP = 4096
_MOST_REPORTED = 20
_BASE64_LETTERS = bytes(ord("a" if re.match(rb"[A-Za-z0-9+/]", bytes([n])) else " ") for n in range(256))
_STUMP = re.compile(rb"\*(?<=[a-z_]\*)")
_FIELDS = {
    "user": (b"user=%s", b"euser = %s", b"job_owner = %s"),
    "job": (b"jobname=%s", b"job_name = %s"),
    "queue": (b"queue=%s",),
}


@dataclass(frozen=True)
class Wanted:
    """`anywhere` counts even inside a longer word, unless that is one of the systems' own `words`.

    `ordinary` names, which are given by kind, count only in a field that is plainly of that kind.
    """

    anywhere: list[bytes]
    as_words: list[bytes]
    ordinary: Mapping[str, list[bytes]]
    words: frozenset[bytes]


@dataclass(frozen=True)
class Leak:
    """`path` is as it would have been in the archive."""

    path: str
    name: str
    context: str


class Checker:
    def __init__(self, wanted: Wanted) -> None:
        self._words = wanted.words
        self._anywhere = {form for name in wanted.anywhere for form in _forms(name)}
        self._fields = {
            field % name.lower()
            for kind, fields in _FIELDS.items()
            for name in wanted.ordinary[kind]
            for field in fields
        }
        whole = {form for name in wanted.as_words for form in _forms(name)}
        self._names = list(self._anywhere | whole | self._fields)
        self._stumps = {
            name[:n] for name in self._anywhere if name.isascii() for n in (7, 9, 15) if n < len(name)
        }
        self._automaton = BytesAhoCorasick(self._names, implementation=Implementation.ContiguousNFA)

    def in_file(self, path: str, file: Path, start: int, end: int) -> list[Leak]:
        """A compressed file is searched whole, by the call whose `start` is 0."""
        leaks = {leak.name: leak for leak in self.in_text(path, os.fsencode(path)) if not start}
        for text, first, last in _windows(file, start, end):
            for leak in self.in_text(path, text, first, last):
                leaks.setdefault(leak.name, leak)
            if len(leaks) >= _MOST_REPORTED:
                break
        return list(leaks.values())

    def in_text(self, path: str, text: bytes, first: int = 0, last: int | None = None) -> Iterator[Leak]:
        """Only what begins between `first` and `last` counts; the rest is there to show where words end."""
        last = len(text) if last is None else last
        yield from self._leaks(path, text, first, last)
        if b"\t" in text:
            for seam in re.finditer(rb"\n\t(?=[^\s\"{}])", text[:last]):
                before = text[max(0, seam.start() - 300) : seam.start()].rpartition(b"\n")[2]
                joined = before + text[seam.end() : seam.end() + 300].replace(b"\n\t", b"")
                yield from self._leaks(path, joined, 0, len(before), reaching=len(before))
        for decoded in _base64_in(text):
            yield from (leak for leak in self._leaks(path, decoded, 0, len(decoded)) if len(leak.name) > 5)

    def _leaks(self, path: str, text: bytes, first: int, last: int, reaching: int = 0) -> Iterator[Leak]:
        lower = text.lower()
        found = self._automaton.find_matches_as_indexes(lower, overlapping=True) if self._names else []
        spans = [(a, b) for n, a, b in found if self._counts(self._names[n], lower, a, b)]
        if b"*" in text:
            spans += self._cut_short(lower)
        for start, end in spans:
            if first <= start < last and end > reaching:
                line = (
                    text[max(0, start - 40) : start].rpartition(b"\n")[2]
                    + text[start : end + 40].partition(b"\n")[0]
                )
                yield Leak(path, *(part.decode(errors="replace") for part in (text[start:end], line)))

    def _cut_short(self, lower: bytes) -> Iterator[tuple[int, int]]:
        for star in _STUMP.finditer(lower):
            cell = re.split(rb"\s", lower[max(0, star.start() - 17) : star.start()])[-1]
            if cell in self._stumps and not self._words.issuperset(re.findall(rb"[a-z]+", cell)):
                yield star.start() - len(cell), star.start()

    def _counts(self, name: bytes, lower: bytes, start: int, end: int) -> bool:
        before, after = lower[max(0, start - 1) : start], lower[end : end + 1]
        if name in self._fields:
            return before in b" \n;|" and after in b" \n@|" and lower[end : end + 2] != b" ="
        if lower[end : end + 2] == b"\n\t":
            after = lower[end + 2 : end + 3]
        if lower[max(0, start - 2) : start] == b"\n\t":
            before = lower[max(0, start - 3) : start - 2]
        if not (before.isalnum() and name[:1].isalnum()) and not (after.isalnum() and name[-1:].isalnum()):
            return True
        if name not in self._anywhere:
            return False
        head = re.split(rb"[^a-z]", lower[max(0, start - 40) : start].replace(b"\n\t", b""))[-1]
        tail = re.split(rb"[^a-z]", lower[end : end + 40].replace(b"\n\t", b""))[0]
        return head + name + tail not in self._words


def _forms(name: bytes) -> set[bytes]:
    return {name.lower(), json.dumps(name.decode(errors="surrogateescape"))[1:-1].encode().lower()}


def _windows(file: Path, start: int, end: int) -> Iterator[tuple[bytes, int, int]]:
    with open(file, "rb") as raw:
        magic = raw.read(6)
    openers: dict[bytes, Any] = {b"\x1f\x8b\x08": gzip.open, b"BZh": bz2.open, b"\xfd7zXZ\0": lzma.open}
    opener = next((opener for prefix, opener in openers.items() if magic.startswith(prefix)), None)
    if opener and start:
        return
    left = 1 << 62 if opener else end - start
    with (opener or open)(file, "rb") as content:
        content.seek(max(0, start - _OVERLAP))
        behind, ahead = content.read(min(start, _OVERLAP)), content.read(_OVERLAP)
        while left > 0 and ahead:
            text = behind + ahead + content.read(min(left, _CHUNK))
            last = min(len(text), len(behind) + min(left, _CHUNK))
            yield text, len(behind), last
            left -= last - len(behind)
            behind, ahead = text[max(0, last - _OVERLAP) : last], text[last:]


def _base64_in(text: bytes) -> Iterator[bytes]:
    shape, end = text.translate(_BASE64_LETTERS) + b" ", 0
    while (start := shape.find(b"a" * 24, end)) >= 0:
        end = shape.index(b" ", start)
        for shift in range(4):
            run = text[start + shift : end]
            yield base64.b64decode(run[: len(run) - (len(run) % 4 == 1)] + b"==")
