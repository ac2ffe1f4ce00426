"""Finds many names at once, in any case, and judges those that stand inside a longer word."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from ahocorasick_rs import BytesAhoCorasick, Implementation, MatchKind

from .rulebook import vocabulary
from .tables import Edit

_IS_WORD = tuple(bytes([byte]).isalnum() for byte in range(256))
_ESCAPE = re.compile(rb"(?:\\[nrt]|%[\da-f]{2}|\\u[\da-f]{4}|\x1b\[[\d;]*m)\Z")
_WORD_BEFORE = re.compile(rb"[a-z]*\Z")
_WORD_AFTER = re.compile(rb"[a-z]{0,40}")
_MOST_COMMON, _COMMON_BYTES = 6, 400
_NUMBERED = re.compile(rb"\d+(?![a-z\d])")


class Search:
    def __init__(self) -> None:
        self._numbers: dict[bytes, int] = {}
        self._new: list[bytes] = []
        self._is_whole_word: list[bool] = []
        self._guesses: set[int] = set()
        self._first: list[bytes] = []
        self._by_case: dict[bytes, bytes] = {}

    def add(self, forms: Iterable[bytes], new: bytes, is_whole_word: bool, is_guess: bool = False) -> None:
        """Names that differ only in case keep their own aliases. A guess gives way to any name."""
        for form in forms:
            number = self._numbers.setdefault(form.lower(), len(self._new))
            if number == len(self._new):
                self._new.append(new)
                self._first.append(form)
                self._is_whole_word.append(is_whole_word)
                if is_guess:
                    self._guesses.add(number)
            elif not is_guess:
                self._is_whole_word[number] &= is_whole_word
                if form != self._first[number]:
                    self._by_case[form] = new

    @cached_property
    def _automaton(self) -> BytesAhoCorasick:
        # A full table of transitions would be slower, since it does not fit the processor's cache.
        return BytesAhoCorasick(self._numbers, MatchKind.LeftmostLongest, Implementation.ContiguousNFA)

    @cached_property
    def _longest(self) -> int:
        return max(map(len, self._numbers))

    def edits(self, text: bytes) -> list[Edit]:
        """In order, and apart."""
        if not self._numbers:
            return []
        lower = text.lower() + b"\0"  # which is also what lower[-1] finds before the start
        found = self._automaton.find_matches_as_indexes(lower)
        new, is_word = self._new, _IS_WORD
        edits = [(a, b, new[n]) for n, a, b in found if not (is_word[lower[a - 1]] or is_word[lower[b]])]
        if len(edits) < len(found):
            inside = [match for match in found if is_word[lower[match[1] - 1]] or is_word[lower[match[2]]]]
            if more := [edit for match in inside for edit in self._inside(lower, *match)]:
                edits = merged(edits, more)
        if self._by_case:
            edits = [(a, b, self._by_case.get(text[a:b], alias)) for a, b, alias in edits]
        return edits

    def commonest(self, text: bytes) -> dict[bytes, bytes]:
        """Names that fill this text, each between two marks, and what a search would make of them.

        A log has its server's name in every line, which a plain replacement takes out far more cheaply.
        """
        counts = Counter((text[a - 1 : b + 1], new) for a, b, new in self.edits(text) if a and b < len(text))
        found = {}
        for (old, new), count in counts.most_common(_MOST_COMMON):
            marked = old[:1] + new + old[-1:]
            is_apart = not (_IS_WORD[old[0]] or _IS_WORD[old[-1]])
            is_in_another = old[:-1].lower() in self._all_forms or old[1:].lower() in self._all_forms
            if (
                count * _COMMON_BYTES > len(text)
                and is_apart
                and not is_in_another
                and not self.edits(marked)
            ):
                found[old] = marked
        return found

    @cached_property
    def _all_forms(self) -> bytes:
        return b"\0".join(self._numbers)

    def _inside(self, lower: bytes, number: int, start: int, end: int) -> list[Edit]:
        if self._counts(lower, number, start, end):
            # A digit would become a part of the alias.
            return [(start, end, self._new[number] + (b"_" if lower[end : end + 1].isdigit() else b""))]
        # The match may have hidden a shorter one, or one that begins within it.
        edits = []
        for first, last in ((start, end - 1), (start + 1, end + self._longest)):
            hidden = self._automaton.find_matches_as_indexes(lower[first:last])[:1]
            if hidden and hidden[0][1] <= (0 if first == start else end - first - 1):
                edits += self._inside(lower, hidden[0][0], first + hidden[0][1], first + hidden[0][2])
        return edits

    def _counts(self, lower: bytes, number: int, start: int, end: int) -> bool:
        is_joined = _IS_WORD[lower[start - 1]] and _IS_WORD[lower[start]]
        if is_joined and _ESCAPE.search(lower, max(0, start - 12), start):
            is_joined = False
        goes_on = _IS_WORD[lower[end]] and _IS_WORD[lower[end - 1]]
        if not is_joined and not goes_on:
            return True
        if self._is_whole_word[number]:
            is_numbered = lower[start:end].isalpha() and _NUMBERED.match(lower, end) and not is_joined
            return bool(
                is_numbered and number not in self._guesses and not _is_systems(lower, start, end, True)
            )
        return not _is_systems(lower, start, end, False)


def _is_systems(lower: bytes, start: int, end: int, with_digits: bool) -> bool:
    before = _WORD_BEFORE.search(lower, max(0, start - 40), start)
    after = (_NUMBERED if with_digits else _WORD_AFTER).match(lower, end)
    assert before and after
    return lower[before.start() : after.end()] in vocabulary()


def in_order(edits: list[Edit]) -> list[Edit]:
    """Of two that overlap, one that lies within the other is dropped."""
    edits.sort()
    kept: list[Edit] = []
    reached = 0
    for edit in edits:
        if edit[0] >= reached:
            kept.append(edit)
        elif edit[1] <= reached:
            continue
        elif edit[0] <= kept[-1][0]:
            kept[-1] = (kept[-1][0], edit[1], edit[2])
        else:
            kept.append((reached, edit[1], edit[2]))
        reached = edit[1]
    return kept


def merged(edits: list[Edit], more: list[Edit]) -> list[Edit]:
    """As `in_order` for both, but quick if few are added to many that are in order already."""
    if len(more) * 8 > len(edits):
        return in_order(edits + more)
    for edit in more:
        at = bisect_left(edits, edit)
        first, last = max(0, at - 1), bisect_left(edits, (edit[1],), at)
        edits[first:last] = in_order([*edits[first:last], edit])
    return edits
