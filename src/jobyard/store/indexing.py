"""The columns that copy a job's most sought attributes, in a form that SQL compares as ClassAds do."""

from __future__ import annotations

import itertools
import json
from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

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

_SHORT, _LONG = 4, 14  # a period has 2 to this power seconds
_LONGEST_TEXT = 256
_POSITIONS = {name.lower(): position for position, name in enumerate(COLUMNS)}
_REBUILT_AT_ONCE = 5000

_WIDEN = """
    INSERT INTO periods VALUES (?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO UPDATE SET
        first_key = min(first_key, excluded.first_key),
        last_key = max(last_key, excluded.last_key),
        first_finished = min(first_finished, excluded.first_finished),
        last_finished = max(last_finished, excluded.last_finished)"""


class Bounds(NamedTuple):
    first_key: int
    last_key: int
    first_finished: float | None
    last_finished: float | None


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


class Indexes(Part):
    def cover(self, keys: Iterable[int]) -> None:
        """To be called for jobs whose rows were just written: see `periods` in the schema."""
        if not (listed := list(keys)):
            return
        sql = f"""SELECT jobs.key, finished, {", ".join(TIMES)}
                  FROM json_each(?) CROSS JOIN jobs ON jobs.key = value"""
        rows = list(self._rows(sql, json.dumps(listed)))
        widened = []
        for position, column in enumerate(TIMES, 2):
            for bits in (_SHORT, _LONG):
                periods: dict[tuple[int, bool], list[tuple[Any, ...]]] = {}
                for row in rows:
                    if type(row[position]) is int:
                        periods.setdefault((row[position] >> bits, row[1] is not None), []).append(row)
                for (period, is_finished), members in periods.items():
                    ends: list[Any] = [row[1] for row in members] if is_finished else [None]
                    bounds = (min(members)[0], max(members)[0], min(ends), max(ends))
                    widened.append((f"{column}/{bits}", period, is_finished, *bounds))
        self._write(_WIDEN, widened)

    def bounds(self, column: str, is_finished: bool, least: int, most: int) -> Bounds | None:
        """Of the jobs whose time in this column is in the range. None if there are no such jobs."""
        first, last, step = (least >> _LONG) + 1, (most >> _LONG) - 1, _LONG - _SHORT
        spans = (
            (_SHORT, least >> _SHORT, min(most >> _SHORT, (first << step) - 1)),
            (_LONG, first, last),
            (_SHORT, max(least >> _SHORT, (last + 1) << step), most >> _SHORT),
        )
        some = "SELECT * FROM periods WHERE name = ? AND is_finished = ? AND period BETWEEN ? AND ?"
        row = self._value(
            f"""SELECT min(first_key), max(last_key), min(first_finished), max(last_finished)
                FROM ({" UNION ALL ".join([some] * len(spans))})""",
            *(value for bits, *span in spans for value in (f"{column}/{bits}", is_finished, *span)),
        )
        return None if row[0] is None else Bounds(*row)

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
