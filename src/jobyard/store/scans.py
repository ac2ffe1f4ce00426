"""Picks the indexes that give a search's rows in order, and reads them."""

from __future__ import annotations

import heapq
import itertools
import operator
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from typing import Any, NamedTuple

import apsw

from jobyard.model.ids import job_key
from jobyard.model.job import State

from .constraints import Compiler
from .indexing import OPAQUE, PARTS, TIMES, Indexes, Stretch, Term
from .narrowing import NONE, Narrowing
from .part import Part

Row = tuple[Any, ...]
"""The value by which it is ordered, the key, and perhaps the columns that were asked for."""

FEW = 2000
"""Up to this many rows are sorted, where no index has them in order."""

_MOST_VALUES = 300
_LAST_CLUSTER = 2**31 - 1
_BY_VALUE = ("batch", "owner", "exit_code", "state")  # the likeliest to be selective comes first
_LEFT_OUT_OF_QUEUE = {"batch": None, "exit_code": None, "completed": None, "state": int(State.IDLE)}
# Now and then a row passes whatever it holds, so that a long scan can be timed, stopped and resumed.
_PULSE = "random() & 1023 = 0"


@dataclass(frozen=True)
class Scan:
    narrowing: Narrowing
    by: str
    """`key`, `finished`, or an indexed column; a row with no value in it is left out."""
    descending: bool
    after: tuple[Any, int] | None
    keys: tuple[int, int]
    columns: str


class _Source(NamedTuple):
    index_name: str | None
    condition: str
    values: tuple[Term, ...] = (None,)
    """The condition is tried with each of them as `:value`."""


def _in_order(streams: list[Iterator[Row]], scan: Scan) -> Iterator[Row]:
    if len(streams) == 1:
        return streams[0]
    if scan.by in ("key", "finished"):
        return heapq.merge(*streams, key=operator.itemgetter(0, 1), reverse=scan.descending)
    return heapq.merge(*streams, key=lambda row: (type(row[0]) is bytes, *row[:2]), reverse=scan.descending)


def _index(column: str, is_finished: bool) -> tuple[str, str]:
    """Its name, and the condition without which SQLite will not use it."""
    if is_finished:
        return f"finished_by_{column}", PARTS[True]
    only = "state > 0" if column == "state" else f"{column} IS NOT NULL"
    return f"queued_by_{column}", PARTS[False] + (f" AND {only}" if column in _LEFT_OUT_OF_QUEUE else "")


def _table(index: str | None) -> str:
    return f"jobs INDEXED BY {index}" if index else "jobs NOT INDEXED"


class Scanner(Part):
    def __init__(self, connection: apsw.Connection, compiler: Compiler) -> None:
        super().__init__(connection)
        self._compiler = compiler
        self._bind = compiler.bind

    def _run(self, sql: str, value: Term = None) -> Iterator[Row]:
        yield from self._db.execute(sql, {**self._compiler.bindings, "value": value})

    def has_opaque(self, column: str, is_finished: bool) -> bool:
        index, part = _index(column, is_finished)
        return bool(self._value(f"SELECT 1 FROM {_table(index)} WHERE {part} AND {column} = '' LIMIT 1"))

    def rows(self, scan: Scan, parts: tuple[bool, ...]) -> Iterator[Row]:
        """`parts` has False for the queue and True for history."""
        if span := scan.narrowing.ranges.get("cluster"):
            least, most = max(span[0], 0), min(span[1], _LAST_CLUSTER)
            scan = _within(scan, job_key(min(least, _LAST_CLUSTER), 0), job_key(max(most, -1) + 1, 0) - 1)
        if scan.narrowing == NONE:
            return iter(())
        return _in_order([self._part(scan, part) for part in parts], scan)

    def plain_rows(self, scan: Scan, parts: tuple[bool, ...]) -> Iterator[Row]:
        """In the order of keys, and with no planning, which would cost more than it saves in a few jobs."""
        source = _Source("jobs_in_queue", PARTS[False]) if parts == (False,) else _Source(None, "1")
        if parts == (True,):
            source = _Source(None, PARTS[True])
        return self._read(scan, source, None)

    def _part(self, scan: Scan, is_finished: bool) -> Iterator[Row]:
        stretches: list[Stretch | None] = [scan.narrowing.ranges.get(scan.by)]
        unordered = []
        for column in TIMES:
            if (
                column in scan.narrowing.ranges
                and scan.by != column
                and not self.has_opaque(column, is_finished)
            ):
                least, most = scan.narrowing.ranges[column]
                index, part = _index(column, is_finished)
                unordered.append(_Source(index, f"{part} AND {column} BETWEEN {least:d} AND {most:d}"))
                if scan.by in ("key", "finished"):
                    found = Indexes(self._db).stretches(scan.by, column, is_finished, least, most)
                    stretches = [both for a in stretches for b in found if (both := _overlap(a, b))]
        lacking = [c for c in TIMES if scan.by == "key" and scan.narrowing.values.get(c) == frozenset({None})]
        by_value = {
            c: source for c in (*_BY_VALUE, *lacking) if (source := self._by_value(scan, c, is_finished))
        }
        ordered = []
        if scan.by == "key":
            ordered = list(by_value.values())
        elif scan.by == "finished":
            ordered = [source._replace(index_name=f"history_by_{c}") for c, source in by_value.items()]
        else:
            unordered += by_value.values()
        if scan.by != "key" and scan.keys[0] > 0:
            unordered.append(_Source(None, f"key BETWEEN {scan.keys[0]:d} AND {scan.keys[1]:d}"))
        if unordered or len(ordered) > 1:
            counts = {source: self._count(source) for source in (*ordered, *unordered)}
            best = min(counts, key=counts.__getitem__)
            if counts[best] < FEW and best not in ordered:
                return _in_order([self._sorted(scan, best, v, is_finished) for v in best.values], scan)
            ordered.sort(key=counts.__getitem__)
        source = ordered[0] if ordered else _whole(scan.by, is_finished)
        return itertools.chain.from_iterable(
            _in_order([self._read(rest, source, value, stretch) for value in source.values], scan)
            for stretch in (reversed(stretches) if scan.descending else stretches)
            if (rest := _entering(scan, stretch))
        )

    def _by_value(self, scan: Scan, column: str, is_finished: bool) -> _Source | None:
        index, part = _index(column, is_finished)
        if (values := scan.narrowing.values.get(column)) is None:
            if column not in scan.narrowing.tests:
                return None
            if (values := self._passing(column, is_finished, scan.narrowing.tests[column])) is None:
                return None
        if not is_finished and column in _LEFT_OUT_OF_QUEUE and _LEFT_OUT_OF_QUEUE[column] in values:
            return None
        if guard := self._compiler.guard(column):
            if None in values:
                return None
            part += f" AND {guard}"  # so that not even a pulse tells of another user's value
        opaque = () if column == "state" else (OPAQUE,)
        return _Source(index, f"{part} AND {column} IS :value", tuple({*values, *opaque}))

    def _passing(self, column: str, is_finished: bool, test: str) -> frozenset[Term] | None:
        """Those of the column's values that pass the test. None if it has too many."""
        index, part = _index(column, is_finished)
        least = f"SELECT min({column}) FROM {_table(index)} WHERE {part}"
        sql = f"""WITH RECURSIVE found (last) AS (
                      {least} UNION ALL SELECT ({least} AND {column} > last) FROM found
                      WHERE last IS NOT NULL LIMIT {_MOST_VALUES})
                  SELECT {column}, {test} FROM (SELECT last AS {column} FROM found)"""
        rows = list(self._run(sql))
        return frozenset(value for value, passes in rows if passes) if rows[-1][0] is None else None

    def _count(self, source: _Source) -> int:
        """Up to FEW."""
        some = f"SELECT 1 FROM {_table(source.index_name)} WHERE {source.condition} LIMIT {FEW}"
        sql = f"SELECT count(*) FROM ({some})"
        count = 0
        for value in source.values:
            count += next(self._run(sql, value))[0]
            if count >= FEW:
                return FEW
        return count

    def _sorted(self, scan: Scan, source: _Source, value: Term, is_finished: bool) -> Iterator[Row]:
        """The pluses keep SQLite to the source's own condition in its use of the index."""
        way, beyond = ("DESC", "<") if scan.descending else ("ASC", ">")
        conditions = [source.condition, PARTS[is_finished], f"+{scan.by} IS NOT NULL", self._among(scan, "+")]
        if scan.after:
            conditions.append(f"(+{scan.by}, +key) {beyond} ({', '.join(map(self._bind, scan.after))})")
        sql = f"""SELECT {scan.by}, key FROM {_table(source.index_name)}
                  WHERE {" AND ".join(conditions)} AND ({scan.narrowing.sql} OR 0)
                  ORDER BY 1 {way}, 2 {way}"""
        return self._run(sql, value)

    def _among(self, scan: Scan, sign: str = "") -> str:
        return f"{sign}key BETWEEN {self._bind(scan.keys[0])} AND {self._bind(scan.keys[1])}"

    def _read(self, scan: Scan, source: _Source, value: Term, span: Stretch | None = None) -> Iterator[Row]:
        """`span` has the least and the greatest value of `scan.by`."""
        way, beyond = ("DESC", "<") if scan.descending else ("ASC", ">")

        def select(place: str, order: str) -> Iterator[Row]:
            test = "" if scan.narrowing.sql == "1" else f"AND ({_PULSE} OR {scan.narrowing.sql})"
            sql = f"""SELECT {scan.by}, key, {scan.columns} FROM {_table(source.index_name)}
                      WHERE {source.condition} AND {place} {test} ORDER BY {order}"""
            return self._run(sql, value)

        if scan.by == "key":
            scan = _within(scan, *span) if span else scan
            if scan.after and scan.descending:
                scan = _within(scan, 0, scan.after[1] - 1)
            elif scan.after:
                scan = _within(scan, scan.after[1] + 1, scan.keys[1])
            return select(self._among(scan), f"key {way}")
        # One bound at each end, since SQLite seeks by only one of several.
        ends = [f"{scan.by} IS NOT NULL" if scan.by != "finished" else "1", "1"]
        if span:
            ends = [f"{scan.by} >= {self._bind(span[0])}", f"{scan.by} <= {self._bind(span[1])}"]
        among = self._among(scan, "+")
        tied: Iterable[Row] = ()
        if scan.after:
            # Two ranges, because one comparison of pairs would rescan all the jobs that have that value.
            last, key = map(self._bind, scan.after)
            tied = select(f"{scan.by} = {last} AND key {beyond} {key} AND {among}", f"key {way}")
            ends[scan.descending] = f"{scan.by} {beyond} {last}"
        return itertools.chain(tied, select(" AND ".join((*ends, among)), f"{scan.by} {way}, key {way}"))


def _whole(by: str, is_finished: bool) -> _Source:
    if by == "finished":
        return _Source("jobs_in_history", PARTS[True])
    if by != "key":
        return _Source(*_index(by, is_finished))
    if is_finished:  # the table itself would have the whole queue in the way
        return _Source("finished_by_state", f"{PARTS[True]} AND state = :value", tuple(map(int, State)))
    return _Source("jobs_in_queue", PARTS[False])


def _within(scan: Scan, first: int, last: int) -> Scan:
    return replace(scan, keys=(max(scan.keys[0], first), min(scan.keys[1], last)))


def _overlap(one: Stretch | None, other: Stretch) -> Stretch | None:
    first, last = (max(one[0], other[0]), min(one[1], other[1])) if one else other
    return (first, last) if first <= last else None


def _entering(scan: Scan, stretch: Stretch | None) -> Scan | None:
    """The scan as it goes into the stretch. None if it is past that already."""
    if stretch is None or scan.after is None or scan.by not in ("key", "finished"):
        return scan
    place = scan.after[scan.by == "key"]
    if type(place) is bytes or stretch[0] <= place <= stretch[1]:
        return scan
    return replace(scan, after=None) if (place > stretch[1]) == scan.descending else None
