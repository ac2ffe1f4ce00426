"""The rules of all systems together, and which of them bear on a file or a piece of it."""

from __future__ import annotations

import importlib
import pkgutil
import re
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from importlib import resources

from ahocorasick_rs import BytesAhoCorasick, Implementation

from . import rules as _modules
from .table import GONE, Columns, Format, Kind, LeftOut, Names, Removed, Rule, Rules, Trust

_PLACEHOLDER = rf"{GONE}|root|\W+|N/A|n/a|\(null\)|\(none\)|None|none|<unknown>|undefined"
_QUANTITY = re.compile(rb"[\d_\W]*|[-+]?\d[\d.]*(?:[kmgtp]i?[bw]?|[bwsdh]|ms|e[-+]?\d+)|0x[\da-f]+")
_SHORTEST = 3
_PIECES_REMEMBERED = 32
_WORTH_AN_AUTOMATON = 1 << 14


@cache
def compiled(pattern: str) -> re.Pattern[bytes]:
    return re.compile(pattern.encode(), re.MULTILINE)


@cache
def _systems() -> tuple[Rules, ...]:
    # Generic removals come last, since a system knows better where its values end.
    names = sorted(
        (m.name for m in pkgutil.iter_modules(_modules.__path__)), key=lambda n: (n == "generic", n)
    )
    modules = (importlib.import_module(f"{_modules.__name__}.{name}") for name in names)
    return tuple(module.RULES for module in modules if hasattr(module, "RULES"))


@cache
def every_rule() -> tuple[Rule, ...]:
    """A rule's place here is its number, which is how processes speak of it."""
    return tuple(dict.fromkeys(rule for s in _systems() for format in s.formats for rule in format.rules))


@cache
def _numbers() -> dict[Rule, int]:
    return {rule: number for number, rule in enumerate(every_rule())}


def numbers_of(rules: Iterable[Rule]) -> tuple[int, ...]:
    return tuple(map(_numbers().__getitem__, rules))


def numbered(numbers: Iterable[int]) -> list[Rule]:
    return list(map(every_rule().__getitem__, numbers))


def _applies(format: Format | LeftOut, path: bytes, head: bytes) -> bool:
    if format.path is None and format.content is None:
        return True
    return bool(
        (format.path and compiled(format.path).search(path))
        or (format.content and compiled(format.content).search(head))
    )


def rules_for(path: bytes, head: bytes) -> list[Rule]:
    formats = (format for system in _systems() for format in system.formats if _applies(format, path, head))
    rules = dict.fromkeys(rule for format in formats for rule in format.rules)
    # Where a format's own rule reads key=value, the guess that any file gets would only do it again.
    sure = {(r.kind, r.needles) for r in rules if isinstance(r, Names) and r.trust is Trust.SURE}
    guesses = (r for r in rules if isinstance(r, Names) and r.is_keyed and r.trust is Trust.LIKELY)
    needless = {rule for rule in guesses if (rule.kind, rule.needles) in sure}
    return [rule for rule in rules if rule not in needless]


def reason_to_leave_out(path: bytes, head: bytes) -> str | None:
    return next((out.reason for s in _systems() for out in s.left_out if _applies(out, path, head)), None)


@cache
def rules_for_paths() -> tuple[Names, ...]:
    return tuple(rule for system in _systems() for rule in system.in_paths)


@cache
def _kept(kind: Kind) -> re.Pattern[bytes]:
    own = [system.kept[kind] for system in _systems() if kind in system.kept]
    return compiled("|".join(f"(?:{pattern})" for pattern in [_PLACEHOLDER, *own]))


def is_kept(kind: Kind, name: bytes) -> bool:
    # \W in a pattern of bytes also matches letters that are not ASCII.
    return not name or (name.isascii() and _kept(kind).fullmatch(name) is not None)


@cache
def vocabulary() -> frozenset[bytes]:
    """What the systems themselves write, in lower case."""
    common = resources.files(__package__).joinpath("words.txt").read_bytes()
    words = common.split() + " ".join(system.words for system in _systems()).lower().encode().split()
    return frozenset(words + re.split(rb"[\W_]+", b" ".join(words)))


def is_quantity(name: bytes) -> bool:
    return name.isascii() and _QUANTITY.fullmatch(name.lower()) is not None


@lru_cache(maxsize=1 << 15)
def is_ordinary(name: bytes) -> bool:
    """Whether replacing this everywhere would damage other data."""
    name = name.lower()
    if not name.isascii():
        return False
    if len(name) < _SHORTEST or name in vocabulary() or is_quantity(name):
        return True
    return all(not part or part in vocabulary() for part in re.split(rb"\W+", name))


@lru_cache(maxsize=64)
def _finder(needles: tuple[bytes, ...]) -> BytesAhoCorasick:
    return BytesAhoCorasick(needles, implementation=Implementation.DFA)


class Sieve:
    """Picks the rules whose needles a piece has, in one pass for those that its file has not yet shown."""

    def __init__(self, rules: Sequence[Rule]) -> None:
        self._rules = [(rule, [needle.encode() for needle in rule.needles]) for rule in rules]
        self._unseen = {needle for _, needles in self._rules for needle in needles}
        self._seen: set[bytes] = set()
        self._pieces = 0

    def __call__(self, piece: bytes) -> list[Rule]:
        present = {needle for needle in self._seen if needle in piece}
        self._pieces += 1
        if self._pieces % _PIECES_REMEMBERED == 0:  # each rare needle would cost a search of its own
            self._unseen |= self._seen - present
            self._seen = set(present)
        open_questions = self._unseen.intersection(
            needle for _, needles in self._rules if present.isdisjoint(needles) for needle in needles
        )
        if len(piece) < _WORTH_AN_AUTOMATON or len(open_questions) < 4:
            present.update(needle for needle in open_questions if needle in piece)
        else:
            unseen = tuple(sorted(self._unseen))
            found = _finder(unseen).find_matches_as_indexes(piece, overlapping=True)
            present.update(unseen[match[0]] for match in found)
        self._seen |= present
        self._unseen -= present
        return [rule for rule, needles in self._rules if not needles or not present.isdisjoint(needles)]


def by_type(rules: Iterable[Rule]) -> tuple[list[Removed], list[Columns], list[Names]]:
    rules = list(rules)
    return (
        [rule for rule in rules if isinstance(rule, Removed)],
        [rule for rule in rules if isinstance(rule, Columns)],
        [rule for rule in rules if isinstance(rule, Names)],
    )
