"""The columns that copy a job's most sought attributes, in a form that SQL compares as ClassAds do."""

from __future__ import annotations

import heapq
import itertools
import json
from collections.abc import Iterable, Mapping
from typing import Any

from jobyard.classad.text import folded

from .part import Part

COLUMNS = {
    "Owner": "owner",
    "JobBatchName": "batch",
    "ExitCode": "exit_code",
    "QDate": "submitted",
    "EnteredCurrentStatus": "entered",
    "CompletionDate": "completed",
}
INDEXED_COLUMNS = ", ".join(COLUMNS.values())
TIMES = ("submitted", "entered", "completed")
PARTS = {False: "finished IS NULL", True: "finished IS NOT NULL"}
"""What picks the queue, and what history."""
EXACT_AS_REAL = 2**53

OPAQUE = ""
"""Stands for a value that only the evaluator understands. No other value of a column is text."""

Term = int | float | bytes | str | None
Stretch = tuple[Any, Any]

_SHORT, _LONG = 4, 14  # a period has 2 to this power seconds
_AGE_BITS = 16
_MOST_STRETCHES = 32
_LONGEST_TEXT = 256
_POSITIONS = {name.lower(): position for position, name in enumerate(COLUMNS)}
_LEVELS = [(at, f"{column}/{bits}", bits) for at, column in enumerate(TIMES) for bits in (_SHORT, _LONG)]
_REBUILT_AT_ONCE = 5000

_WIDEN = """
    INSERT INTO periods VALUES (?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
        first_key = min(first_key, excluded.first_key),
        last_key = max(last_key, excluded.last_key),
        first_finished = min(first_finished, excluded.first_finished),
        last_finished = max(last_finished, excluded.last_finished)"""


def term_of(value: Any) -> Term:
    """An integer as it is, a string as bytes in lower case, and undefined as null."""
    if type(value) is str:
        return folded(value) if len(value) <= _LONGEST_TEXT else OPAQUE
    return value if value is None or (type(value) is int and abs(value) < EXACT_AS_REAL) else OPAQUE


def terms_of(ad: Mapping[str, Any], inherited: tuple[Term, ...] = (None,) * len(COLUMNS)) -> tuple[Term, ...]:
    """The values of `INDEXED_COLUMNS`. For a job's own attributes, pass its cluster's as `inherited`."""
    terms = list(inherited)
    for name, value in ad.items():
        if (position := _POSITIONS.get(name.lower())) is not None:
            terms[position] = term_of(value)
    return tuple(terms)


def _joined(stretches: list[Stretch]) -> list[Stretch]:
    """Without overlaps, and with only the widest gaps left open."""
    reach = list(itertools.accumulate((last for _, last in stretches), max))
    gaps = ((stretches[at][0] - reach[at - 1], at) for at in range(1, len(stretches)))
    starts = sorted(at for width, at in heapq.nlargest(_MOST_STRETCHES - 1, gaps) if width > 0)
    bounds = itertools.pairwise([0, *starts, len(stretches)] if stretches else [])
    return [(stretches[start][0], reach[end - 1]) for start, end in bounds]


class Indexes(Part):
    def cover(self, keys: Iterable[int]) -> None:
        """To be called for jobs whose rows were just written: see `periods` in the schema."""
        if not (listed := list(keys)):
            return
        waited = "iif(submitted < '' AND entered < '', max(entered - submitted, 0), 0)"
        sql = f"""SELECT {", ".join(TIMES)}, finished IS NOT NULL, {waited} >> {_AGE_BITS},
                      min(jobs.key), max(jobs.key), min(finished), max(finished)
                  FROM json_each(?) CROSS JOIN jobs ON jobs.key = value GROUP BY 1, 2, 3, 4"""
        widened: dict[tuple[Any, ...], list[Any]] = {}
        for row in self._rows(sql, json.dumps(listed)):
            is_finished, age, *ends = row[len(TIMES) :]
            for position, name, bits in _LEVELS:
                if type(row[position]) is int:
                    known = widened.setdefault((name, row[position] >> bits, is_finished, age), ends.copy())
                    if known != ends:
                        known[:2] = min(known[0], ends[0]), max(known[1], ends[1])
                        if is_finished:
                            known[2:] = min(known[2], ends[2]), max(known[3], ends[3])
        self._write(_WIDEN, [(*period, *ends) for period, ends in widened.items()])

    def stretches(self, of: str, column: str, is_finished: bool, least: int, most: int) -> list[Stretch]:
        """Of `key` or `finished`, in order: outside them no job has a time in this column and range."""
        first, last, step = (least >> _LONG) + 1, (most >> _LONG) - 1, _LONG - _SHORT
        spans = (
            (_SHORT, least >> _SHORT, min(most >> _SHORT, (first << step) - 1)),
            (_LONG, first, last),
            (_SHORT, max(least >> _SHORT, (last + 1) << step), most >> _SHORT),
        )
        # Periods that follow one another are taken together, so that a wide range gives few rows.
        sql = f"""SELECT min(first_{of}), max(last_{of}) FROM periods
                  WHERE name = ?1 AND is_finished = ?2 AND period BETWEEN ?3 AND ?4
                  GROUP BY age, iif(age, period >> 4, 0)"""
        found = (self._rows(sql, f"{column}/{bits}", is_finished, *span) for bits, *span in spans)
        return _joined(sorted(itertools.chain(*found)))

    def drop_early_periods(self) -> None:
        """Those before every job that is left."""
        for column, bits, is_finished in itertools.product(TIMES, (_SHORT, _LONG), (False, True)):
            self._db.execute(
                f"""DELETE FROM periods WHERE name = ? AND is_finished = ? AND period < coalesce(
                    (SELECT min({column}) FROM jobs WHERE {PARTS[is_finished]} AND {column} < '') >> ?, ?)""",
                (f"{column}/{bits}", is_finished, bits, EXACT_AS_REAL),
            )

    def rebuild(self) -> None:
        """Fills every job's columns from its attributes."""
        select = "SELECT key, attrs FROM jobs WHERE key > ? ORDER BY key LIMIT ?"
        update = f"UPDATE jobs SET ({INDEXED_COLUMNS}) = (?{', ?' * (len(COLUMNS) - 1)}) WHERE key = ?"
        last = -1
        while rows := list(self._rows(select, last, _REBUILT_AT_ONCE)):
            ads = self._rows(
                "SELECT id, ad FROM clusters WHERE id BETWEEN ? AND ?", rows[0][0] >> 32, rows[-1][0] >> 32
            )
            shared = {cluster: terms_of(json.loads(ad)) for cluster, ad in ads}
            self._write(
                update,
                [
                    (*terms_of(json.loads(attrs), shared[key >> 32]), key)
                    for key, attrs in rows
                    if key >> 32 in shared
                ],
            )
            self.cover(key for key, _ in rows)
            last = rows[-1][0]
