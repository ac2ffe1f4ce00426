"""What SQL can say of the jobs that a constraint matches: enough to rule others out, and to pick an index."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from .indexing import Term

T = TypeVar("T")


@dataclass(frozen=True)
class Narrowing:
    """All of it holds for every matching job. By column; a job whose value is opaque is excepted."""

    sql: str = "1"
    values: dict[str, frozenset[Term]] = field(default_factory=dict)
    ranges: dict[str, tuple[int, int]] = field(default_factory=dict)
    """Also for `cluster`, which is no column."""
    tests: dict[str, str] = field(default_factory=dict)
    """SQL that reads only that column."""


ANY = Narrowing()
NONE = Narrowing("0")


def all_of(parts: Sequence[Narrowing]) -> Narrowing:
    if NONE in parts:
        return NONE
    parts = [part for part in parts if part != ANY]
    if len(parts) <= 1:
        return parts[0] if parts else ANY
    return Narrowing(
        _joined("AND", [part.sql for part in parts]),
        _by_column([part.values for part in parts], lambda sets: frozenset.intersection(*sets)),
        _by_column([part.ranges for part in parts], lambda spans: _ends(spans, max, min)),
        _by_column([part.tests for part in parts], lambda tests: _joined("AND", tests)),
    )


def any_of(parts: Sequence[Narrowing]) -> Narrowing:
    if ANY in parts:
        return ANY
    parts = [part for part in parts if part != NONE]
    if len(parts) <= 1:
        return parts[0] if parts else NONE
    count = len(parts)
    return Narrowing(
        _joined("OR", [part.sql for part in parts]),
        _by_column([part.values for part in parts], lambda sets: frozenset().union(*sets), count),
        _by_column([part.ranges for part in parts], lambda spans: _ends(spans, min, max), count),
        _by_column([part.tests for part in parts], lambda tests: _joined("OR", tests), count),
    )


def _joined(word: str, conditions: list[str]) -> str:
    return "(" + f" {word} ".join(conditions) + ")"


def _ends(spans: list[tuple[int, int]], first: Any, last: Any) -> tuple[int, int]:
    return first(least for least, _ in spans), last(most for _, most in spans)


def _by_column(facts: list[dict[str, T]], combine: Callable[[list[T]], T], least: int = 1) -> dict[str, T]:
    """For each column of which at least so many say something."""
    gathered: dict[str, list[T]] = {}
    for each in facts:
        for column, fact in each.items():
            gathered.setdefault(column, []).append(fact)
    return {column: combine(found) for column, found in gathered.items() if len(found) >= least}
