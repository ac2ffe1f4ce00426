"""Tells a record's table from its values alone, since the pages that would say may be gone."""

from __future__ import annotations

import json
import re
from collections.abc import Callable
from typing import Any

from jobyard.model.events import TYPE_NUMBERS
from jobyard.model.ids import NO_JOB, cluster_of, proc_of
from jobyard.model.job import Gate, State
from jobyard.model.submission import MAX_JOBS
from jobyard.model.workflow import Phase, Stage

from .indexing import COLUMNS
from .salvage_pages import Record

_LAST_CLUSTER_ID = 999_999_999
_META_NAME = re.compile(
    r"yard_id|last_cluster|last_attempt|keeper_epoch(\.[0-9]+)?|events_(skipped|dropped|floor|floor_time)"
)

_Test = Callable[[Any], bool]


def _of_type(*kinds: type) -> _Test:
    return lambda value: type(value) in kinds


def _within(least: int, most: int) -> _Test:
    return lambda value: type(value) is int and least <= value <= most


def _json_of(*kinds: type) -> _Test:
    def test(value: Any) -> bool:
        try:
            return type(value) is str and type(json.loads(value)) in kinds
        except (ValueError, RecursionError):
            return False

    return test


def _optional(test: _Test) -> _Test:
    return lambda value: value is None or test(value)


def _is_word(value: Any) -> bool:
    return type(value) is str and value.isprintable()


def _is_job_key(value: Any) -> bool:
    return type(value) is int and _is_cluster_id(cluster_of(value)) and proc_of(value) < MAX_JOBS


def _is_part_key(value: Any) -> bool:
    return type(value) is int and _is_cluster_id(cluster_of(value))


_is_cluster_id = _within(1, _LAST_CLUSTER_ID)
_is_count = _within(0, 2**62)
_is_time = _of_type(int, float)  # SQLite stores a whole REAL as an integer

_WITH_ROWID: dict[str, tuple[_Test, ...]] = {
    "events": (
        *(_is_count, _is_time, _of_type(int), _is_word, _json_of(dict)),
        *map(_optional, (_json_of(str), _is_count, _is_word, _json_of(str), _is_count)),
    ),
    "jobs": (
        _is_job_key,
        _within(0, max(State)),
        _of_type(int),
        _optional(_json_of(list)),
        _optional(_is_time),
        _optional(_is_count),
        _within(0, 1),
        _optional(_json_of(str)),
        _optional(_is_time),
        _json_of(dict),
    ),
    "clusters": (
        *(_is_cluster_id, _within(0, max(Gate)), _json_of(dict)),
        *map(_optional, (_is_count, _is_cluster_id)),
    ),
    "workflows": (
        *(_is_cluster_id, _is_count, _optional(_is_count), _within(0, max(Phase))),
        *(_optional(_is_cluster_id), _optional(_is_word), *[_json_of(dict)] * 3),
    ),
    "nodes": (
        *(_is_job_key, _is_cluster_id, *[_within(0, max(Stage))] * 2, _is_count, _of_type(int)),
        *(*[_optional(_is_count)] * 3, *[_json_of(dict)] * 2, *[_json_of(list)] * 2),
    ),
    "joins": (_is_part_key, _is_count, _json_of(list), _json_of(list)),
    "dropped": (_is_cluster_id, _is_cluster_id, _is_time),
    "descriptions": (_is_part_key, _json_of(list)),
    "log_backlog": (_is_count, _json_of(str), _optional(_is_count), _optional(_is_word)),
    "mail_backlog": (_is_count, _json_of(str), _optional(_is_count)),
    "requests": (_is_word, _is_time, _json_of(dict)),
    "sqlite_sequence": (lambda name: name == "events", _is_count),
}
_WITHOUT_ROWID: dict[str, tuple[_Test, ...]] = {
    "meta": (
        lambda name: _is_word(name) and bool(_META_NAME.fullmatch(name)),
        lambda value: _is_word(value) or _is_count(value),
    ),
    "tallies": (_is_cluster_id, _json_of(str), *[_within(0, MAX_JOBS)] * len(State)),
    "consumers": (_within(-1, 2**32), _is_word, _is_count, _is_time),
    "sources": (_is_word, _is_count, _json_of(dict)),
    "markers": (_is_word, _json_of(str), _json_of(dict, list, str)),
}
# A row that was written before a migration lacks the columns which that added.
_EARLIER_COLUMN_COUNTS = {"events": (5,), "clusters": (3, 4), "log_backlog": (2,)}
COLUMN_COUNTS = {table: len(tests) for table, tests in (_WITH_ROWID | _WITHOUT_ROWID).items()}


def _is_event(row: list[Any]) -> bool:
    _, _, key, kind, _, _, _, source, _, _ = row
    return bool(key == NO_JOB or source is not None or (_is_job_key(key) and kind in TYPE_NUMBERS))


def recognise(record: Record) -> tuple[str, list[Any]] | None:
    """The table and the row. None for an index's entry, or a row that is damaged."""
    row = record.values
    if row[0] is None:  # an INTEGER PRIMARY KEY is kept as the rowid
        row = [record.rowid, *row[1:]]
    if record.rowid is not None and len(row) == COLUMN_COUNTS["jobs"] + len(COLUMNS):
        row = row[: -len(COLUMNS)]  # copies of attributes, which are made afresh
    for table, tests in (_WITHOUT_ROWID if record.rowid is None else _WITH_ROWID).items():
        if len(row) in (len(tests), *_EARLIER_COLUMN_COUNTS.get(table, ())):
            whole = row + [None] * (len(tests) - len(row))
            if all(test(value) for test, value in zip(tests, whole, strict=True)):
                return (table, whole) if table != "events" or _is_event(whole) else None
    return None
