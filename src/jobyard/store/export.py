"""A store as lines of JSON, one for each row. SQLite writes them, since there may be millions."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Iterator
from typing import Any, NamedTuple

import apsw

from jobyard.model.job import State

from .database import DamagedStoreError, atomically, explained, open_for_reading, open_for_writing
from .part import Part
from .schema import MIGRATIONS

FORMAT = 1
"""Of the lines. It does not follow the store's own, and a reader takes a missing field as null."""

_ROWS_AT_ONCE = 2000
_LAST = 2**63 - 1
_META = "name IN ('yard_id', 'last_cluster') OR name GLOB 'events_*' OR name GLOB 'jobs_*'"
_STATE_NAME = f"CASE state {' '.join(f'WHEN {s:d} THEN {s.name.lower()!r}' for s in State)} END"
_UNFINISHED = "SELECT cluster FROM tallies WHERE idle + running + suspended + held + removing > 0"


def _plain(*columns: str) -> dict[str, str]:
    return {column: f"json_quote({column})" for column in columns}


def _times(*columns: str) -> dict[str, str]:
    return {column: f"iif({column} IS NULL, 'null', printf('%!.17g', {column}))" for column in columns}


def _stored_json(*columns: str) -> dict[str, str]:
    return {column: f"coalesce({column}, 'null')" for column in columns}


def _halves(key: str, high: str, low: str) -> dict[str, str]:
    return {high: f"({key} >> 32)", low: f"({key} & 4294967295)"}


class Table(NamedTuple):
    fields: dict[str, str]
    """Each with the SQL for its JSON."""
    key: str | None = None
    """A table with none is small."""
    key_shift: int = 0
    """Turns a cluster id into the first key that belongs to it."""
    joined: str = ""


OF_CLUSTERS = {
    "clusters": Table(
        _plain("id", "uid", "gate", "workflow", "admitted") | _stored_json("ad"),
        "id",
        joined="LEFT JOIN intakes ON cluster = id",
    ),
    "jobs": Table(
        _halves("key", "cluster", "proc")
        | {"state": f"json_quote({_STATE_NAME})", "shape": "coalesce(shape, 'null')"}
        | _plain("priority", "attempt", "attempt_started")
        | _times("due", "finished")
        | _stored_json("stop_reason", "attrs"),
        "key",
        32,
    ),
    "workflows": Table(
        _plain("id", "format", "uid", "phase", "parent") | _stored_json("standing", "outline", "origin"), "id"
    ),
    "nodes": Table(
        _halves("key", "workflow", "index")
        | _plain("stage", "first_stage", "waiting", "priority", "category", "category_limit", "cluster")
        | _stored_json("attempt", "node", "above", "below"),
        "key",
        32,
    ),
    "joins": Table(
        _halves("key", "workflow", "index") | _plain("waiting") | _stored_json("parents", "children"),
        "key",
        32,
    ),
    "descriptions": Table(_halves("key", "workflow", "index") | _stored_json("description"), "key", 32),
}
EVENTS = Table(
    _plain("seq")
    | _times("time")
    | _halves("job", "cluster", "proc")
    | _plain("type", "uid", "source")
    | _stored_json("owner", "file", "attrs"),
    "seq",
)
_MEASURES = "succeeded failed removed started waited wall cpu cpu_used gpu measured"
_LEVELS = "queued running cpus gpus queued_lag running_lag cpus_lag gpus_lag finished failed"
SMALL = {
    "consumers": Table(_plain("uid", "name", "seq", "updated")),
    "sources": Table(_plain("name", "first_seq") | _stored_json("description")),
    "dropped": Table(_plain("first", "last", "time")),
    "usage": Table(
        _plain("hour")
        | _stored_json("owner", "batch")
        | _plain("uid", *_MEASURES.split(), "memory_requested", "memory_used")
    ),
    "timeline": Table(_plain("grain", "time", *_LEVELS.split())),
}
TABLES = OF_CLUSTERS | SMALL | {"events": EVENTS}


def _line(table: Table) -> str:
    members = " || ',' || ".join(f"""'"{name}":' || {sql}""" for name, sql in table.fields.items())
    return f"'{{' || {members} || '}}'"


class Export(Part):
    """Sees the store at one moment. Rows come newest first, so that the oldest are lost if time runs out."""

    @classmethod
    @contextlib.contextmanager
    def of(cls, path: str, scratch: str) -> Iterator[Export]:
        """Changes nothing at `path`: a store of an older format is brought up to date in `scratch`."""
        with contextlib.ExitStack() as stack, explained(path):
            db = stack.enter_context(contextlib.closing(open_for_reading(path)))
            if db.pragma("user_version") < len(MIGRATIONS):
                copy = os.path.join(scratch, "migrated.db")
                with contextlib.closing(apsw.Connection(copy)) as new, new.backup("main", db, "main") as job:
                    job.step()
                db = stack.enter_context(contextlib.closing(open_for_writing(copy)))
            try:
                with atomically(db):
                    yield cls(db)
            except (apsw.BusyError, apsw.LockedError, apsw.ProtocolError, apsw.SQLError) as error:
                raise DamagedStoreError(path, error) from None

    def facts(self) -> dict[str, Any]:
        found = dict(self._rows(f"SELECT name, value FROM meta WHERE {_META} OR name = 'uncharged'"))
        return found | {"events_head": self._value("SELECT seq FROM sqlite_sequence WHERE name = 'events'")}

    def counts(self) -> dict[str, int]:
        names = [state.name.lower() for state in State]
        sums = self._value(f"SELECT {', '.join(f'coalesce(sum({name}), 0)' for name in names)} FROM tallies")
        return dict(zip(names, sums, strict=True))

    def runs_of_clusters(self, length: int) -> Iterator[tuple[int, int]]:
        """The first and the last id of each."""
        last = 2**31 - 1
        sql = "SELECT min(id) FROM (SELECT id FROM clusters WHERE id <= ? ORDER BY id DESC LIMIT ?)"
        while (first := self._value(sql, last, length)) is not None:
            yield first, last
            last = first - 1

    def unfinished_clusters(self, before: int) -> list[int]:
        sql = f"SELECT json_group_array(DISTINCT cluster) FROM ({_UNFINISHED} AND cluster < ?)"
        return sorted(map(int, filter(None, self._value(sql, before)[1:-1].split(","))), reverse=True)

    def of_clusters(self, name: str, first: int, last: int) -> Iterator[bytes]:
        shift = TABLES[name].key_shift
        return self.lines(name, first << shift, (last + 1 << shift) - 1)

    def lines(self, name: str, first: int = 0, last: int = _LAST) -> Iterator[bytes]:
        """Many whole lines at a time. Raises DamagedStoreError for a row that is not JSON."""
        table = TABLES[name]
        key, source, values = "0", name, []
        if table.key:
            key, values = table.key, [first, last]
            source += f" {table.joined} WHERE {key} BETWEEN ? AND ? ORDER BY {key} DESC LIMIT {_ROWS_AT_ONCE}"
        sql = f"""WITH part AS MATERIALIZED (SELECT {key} AS place, {_line(table)} AS line FROM {source})
                  SELECT min(place), count(*), CAST(group_concat(line, char(10)) AS BLOB),
                      min(coalesce(json_valid(line, 2), 0)) FROM part"""
        while True:
            least, count, text, is_sound = self._value(sql, *values)
            if count and not is_sound:
                raise DamagedStoreError(self._db.filename, f"a row of {name} cannot be read")
            if count:
                yield text + b"\n"
            if not table.key or count < _ROWS_AT_ONCE:
                return
            values[1] = least - 1
