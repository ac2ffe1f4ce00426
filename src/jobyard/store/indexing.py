"""The columns that copy a job's most sought attributes, in a form that SQL compares as ClassAds do."""

from __future__ import annotations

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
PERIOD_BITS = 10

OPAQUE = ""
"""Stands for a value that only the evaluator understands. No other value of a column is text."""

Term = int | float | bytes | str | None

_EXACT_AS_REAL = 2**53
_LONGEST_TEXT = 256
_POSITIONS = {name.lower(): position for position, name in enumerate(COLUMNS)}
_REBUILT_AT_ONCE = 5000

_COVER = "".join(
    f"""INSERT INTO periods SELECT '{column}', {column} >> {PERIOD_BITS}, finished IS NOT NULL,
            min(jobs.key), max(jobs.key), min(finished), max(finished)
        FROM json_each(:keys) CROSS JOIN jobs ON jobs.key = value WHERE {column} < '' GROUP BY 2, 3
        ON CONFLICT DO UPDATE SET
            first_key = min(first_key, excluded.first_key),
            last_key = max(last_key, excluded.last_key),
            first_finished = min(first_finished, excluded.first_finished),
            last_finished = max(last_finished, excluded.last_finished);"""
    for column in TIMES
)


def term_of(value: Any) -> Term:
    """A number as it is, a string as bytes in lower case, and undefined as null."""
    if type(value) is str:
        return folded(value) if len(value) <= _LONGEST_TEXT else OPAQUE
    if value is None or (type(value) in (int, float) and abs(value) < _EXACT_AS_REAL):
        return value
    return OPAQUE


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
        if listed := list(keys):
            self._db.execute(_COVER, {"keys": json.dumps(listed)})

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
