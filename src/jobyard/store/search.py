"""Finds the jobs that a listing asks for, in its order and from its place."""

from __future__ import annotations

import contextlib
import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import apsw

from jobyard.classad import Expr
from jobyard.classad.text import folded
from jobyard.model.job import Job, State

from .constraints import Compiler, column_of, in_states
from .database import DamagedStoreError
from .indexing import COLUMNS, OPAQUE
from .narrowing import ANY, Narrowing, all_of
from .reader import ALL_KEYS, JOB_COLUMNS, Reader
from .scans import Row, Scan, Scanner

BY_ID = "ClusterId"
BY_FINISH = ""
"""In place of an attribute: the order in which jobs passed into history."""
INDEXED_ORDERS = (BY_ID, *COLUMNS)

_PARTS = {"queue": (False,), "history": (True,), "all": (False, True)}
_GATHERED_AT_ONCE = 4096
_BYTES_COMPARED = 1024  # a page token holds them


class Place(NamedTuple):
    """Of a job in an order. Numbers come before strings, and jobs with neither last in both directions."""

    value: int | float | bytes | None
    key: int


@dataclass(frozen=True)
class Search:
    scope: str
    where: Expr | None
    now: float
    states: Sequence[State] = ()
    spans: Sequence[tuple[int, int]] = (ALL_KEYS,)
    """Of keys, in order."""
    order: str = BY_ID
    descending: bool = False
    after: Place | None = None


class Searcher:
    def __init__(self, store: Reader, search: Search) -> None:
        self._store, self._search = store, search
        self._parts = _PARTS[search.scope]
        self._compiler = Compiler(search.now, store.confined_to, store.derives_attributes)
        self._scanner = Scanner(store._db, self._compiler)
        where = ANY if search.where is None else self._compiler.narrow(search.where)
        self._narrowing = all_of([in_states(search.states or State), where])

    def candidates(self) -> Iterator[tuple[Place, Job]] | None:
        """Every job that matches and some that do not. None if no index has the order: see `best`."""
        search = self._search
        if search.order.lower() == BY_ID.lower():
            return self._jobs(self._by_key(self._narrowing, search.after, JOB_COLUMNS))
        if search.order == BY_FINISH:
            return self._jobs(self._by_column("finished"))
        column = column_of(search.order)
        if (
            column is None
            or len(search.spans) > 1
            or self._compiler.guard(column)
            or any(self._scanner.has_opaque(column, part) for part in self._parts)
        ):
            return None
        return self._jobs(itertools.chain(self._by_column(column), self._lacking(column)))

    def best(
        self, count: int, matches: Callable[[Job], bool], tick: Callable[[], object]
    ) -> list[tuple[Place, Job]]:
        """The first matches in any order, from a look at every candidate. `tick` may raise to end that."""
        search = self._search
        start = search.after and self._rank(search.after.value, search.after.key)
        kept: list[tuple[Any, ...]] = []
        accepted: set[int] = set()

        def is_match(entry: tuple[Any, ...]) -> bool:
            if (key := entry[-1]) not in accepted:
                tick()
                if not matches(self._job(key)):
                    return False
                accepted.add(key)
            return True

        def leaders() -> list[tuple[Any, ...]]:
            kept.sort(reverse=search.descending)
            found = list(itertools.islice(filter(is_match, kept), count))
            accepted.intersection_update(entry[-1] for entry in found)
            return found

        worst = None
        with self._explained():
            for _, key, value in self._by_key(self._narrowing, None, self._compiler.term(search.order)):
                tick()
                rank = self._rank(self._evaluated(key) if value == OPAQUE else value, key)
                if (start and not self._precedes(start, rank)) or (worst and self._precedes(worst, rank)):
                    continue
                kept.append(rank)
                if len(kept) >= count + _GATHERED_AT_ONCE:
                    kept = leaders()
                    worst = kept[-1] if len(kept) == count else None
        return [(Place(value, key), self._job(key)) for _, value, key in leaders()]

    def _rank(self, value: Any, key: int) -> tuple[Any, ...]:
        lacking = -1 if self._search.descending else 2
        if type(value) is bytes:
            return 1, value[:_BYTES_COMPARED], key
        return lacking if value is None else 0, value, key

    def _precedes(self, first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
        return first > second if self._search.descending else first < second

    def _evaluated(self, key: int) -> int | float | bytes | None:
        value = self._job(key).classad().evaluate(self._search.order, now=self._search.now)
        if isinstance(value, str):
            return folded(value)
        return value + 0 if isinstance(value, (int, float)) and not math.isnan(value) else None

    def _job(self, key: int) -> Job:
        job = self._store.job(key)
        if job is None:
            raise DamagedStoreError(self._store._db.filename, "an index has a job that its table lacks")
        return job

    def _jobs(self, rows: Iterator[Row]) -> Iterator[tuple[Place, Job]]:
        with self._explained():
            for row in rows:
                yield Place(row[0], row[1]), self._store._job(row[2:]) if len(row) > 2 else self._job(row[1])

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except apsw.SQLError as error:
            if "malformed JSON" not in str(error):
                raise
            raise DamagedStoreError(self._store._db.filename, error) from error

    def _by_key(self, narrowing: Narrowing, after: Place | None, columns: str) -> Iterator[Row]:
        spans, descending = self._search.spans, self._search.descending
        scan = Scan(narrowing, "key", descending, after, spans[0], columns)
        if len(spans) == 1:
            for row in self._scanner.rows(scan, self._parts):
                yield row if len(row) > 2 else row + self._columns(row[1], columns)
            return
        for first, last in reversed(spans) if descending else spans:
            if after is None or (first < after.key if descending else last > after.key):
                with self._compiler.passing_bindings():
                    yield from self._scanner.plain_rows(replace(scan, keys=(first, last)), self._parts)

    def _columns(self, key: int, columns: str) -> Row:
        return next(self._store._rows(f"SELECT {columns} FROM jobs WHERE key = ?", key))

    def _by_column(self, column: str) -> Iterator[Row]:
        search = self._search
        if search.after is None or search.after.value is not None:
            scan = Scan(
                self._narrowing, column, search.descending, search.after, search.spans[0], JOB_COLUMNS
            )
            yield from self._scanner.rows(scan, self._parts)

    def _lacking(self, column: str) -> Iterator[Row]:
        after = self._search.after
        lacks = Narrowing(f"{column} IS NULL", {column: frozenset({None})})
        columns = f"{column}, {JOB_COLUMNS}"
        place = after if after and after.value is None else None
        for _, key, value, *job in self._by_key(all_of([lacks, self._narrowing]), place, columns):
            if value is None:  # a pulse may have brought one that was listed already
                yield None, key, *job
