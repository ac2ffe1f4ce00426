"""Fills a new store, which is only ever read, from rows like those of `export.py`."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Iterable, Iterator
from typing import Any

import apsw

from jobyard.model.ids import job_key
from jobyard.model.job import State

from .charges import Charges
from .database import encode, explained
from .export import SMALL
from .indexing import INDEXED_COLUMNS, Indexes, Term, terms_of
from .integrity import TRUE_TALLIES
from .reader import ALL_KEYS, JOB_COLUMNS, Reader
from .schema import APPLICATION_ID, MIGRATIONS

Row = dict[str, Any]

_AT_ONCE = 5000
_STATES = {state.name.lower(): int(state) for state in State}
_STORED_AS_JSON = frozenset({"owner", "batch", "description"})


def _json_or_none(value: Any) -> str | None:
    return None if value is None else encode(value)


def _shape(value: Any) -> str | None:
    return None if value is None else encode(list(value))


class Restoration(Reader):
    """Raises ValueError, TypeError or LookupError for a row that does not fit."""

    @classmethod
    @contextlib.contextmanager
    def at(cls, path: str) -> Iterator[Restoration]:
        with explained(path), contextlib.closing(apsw.Connection(path)) as db:
            db.set_busy_timeout(60_000)
            for name, value in (("journal_mode", "memory"), ("synchronous", "off"), ("cache_size", -65536)):
                db.pragma(name, value)
            try:
                with db:
                    if not db.pragma("user_version"):
                        db.execute(";".join(MIGRATIONS))
                        db.pragma("application_id", APPLICATION_ID)
                        db.pragma("user_version", len(MIGRATIONS))
                    yield cls(db, "")
            except (apsw.ConstraintError, apsw.MismatchError, apsw.SQLError, OverflowError) as error:
                raise ValueError(error) from None

    def _insert(self, into: str, rows: Iterable[tuple[Any, ...]]) -> None:
        rest = iter(rows)
        if (first := next(rest, None)) is not None:
            sql = f"INSERT OR REPLACE INTO {into} VALUES (?{', ?' * (len(first) - 1)})"
            self._db.executemany(sql, itertools.chain([first], rest))

    def add_facts(self, facts: Row) -> None:
        self._insert("meta", ((name, value) for name, value in facts.items() if value is not None))
        self.set_head(facts.get("events_head") or 0)

    def set_head(self, seq: int) -> None:
        self._db.execute(
            "DELETE FROM sqlite_sequence; INSERT INTO sqlite_sequence VALUES ('events', ?)", (seq,)
        )

    def add_jobs(self, clusters: Iterable[Row], jobs: Iterable[Row]) -> None:
        """Leaves out jobs whose cluster is missing."""
        inherited: dict[int, tuple[Term, ...]] = {}
        intakes = []

        def cluster_rows() -> Iterator[tuple[Any, ...]]:
            for row in clusters:
                inherited[row["id"]] = terms_of(row["ad"])
                if row.get("admitted") is not None:
                    intakes.append((row["id"], row["admitted"]))
                yield row["id"], row.get("gate") or 0, encode(row["ad"]), row.get("uid"), row.get("workflow")

        def job_row(row: Row) -> tuple[Any, ...]:
            attrs, get = row["attrs"], row.get
            place = (job_key(row["cluster"], row["proc"]), _STATES[row["state"]], encode(attrs))
            waiting = (get("priority") or 0, _shape(get("shape")), get("due"))
            attempt = (get("attempt"), get("attempt_started") or 0, _json_or_none(get("stop_reason")))
            return *place, *waiting, *attempt, get("finished"), *terms_of(attrs, inherited[row["cluster"]])

        self._insert("clusters (id, gate, ad, uid, workflow)", cluster_rows())
        self._insert("intakes", intakes)
        # An index is built several times faster than it is kept up.
        indexes = list(
            self._rows("SELECT name, sql FROM sqlite_schema WHERE type = 'index' AND tbl_name = 'jobs'")
        )
        self._db.execute(";".join(f"DROP INDEX {name}" for name, _ in indexes))
        rows = (job_row(row) for row in jobs if row["cluster"] in inherited)
        while some := list(itertools.islice(rows, _AT_ONCE)):
            self._insert(f"jobs ({JOB_COLUMNS}, {INDEXED_COLUMNS})", some)
            Indexes(self._db).cover(row[0] for row in some)
        self._db.execute(";".join(sql for _, sql in indexes))

    def add_workflows(self, workflows: Iterable[Row], nodes: Iterable[Row], joins: Iterable[Row]) -> None:
        def values(row: Row, plain: str, as_json: str) -> Iterator[Any]:
            yield from map(row.get, plain.split())
            yield from (encode(row[name]) for name in as_json.split())

        def key(row: Row) -> int:
            return job_key(row["workflow"], row["index"])

        head, steps = "id format uid phase parent identity", "first_stage waiting priority category"
        node = f"workflow stage {steps} category_limit cluster", "attempt node above below"
        self._insert("workflows", ((*values(row, head, "standing outline origin"),) for row in workflows))
        self._insert("nodes", ((key(row), *values(row, *node)) for row in nodes))
        self._insert("joins", ((key(row), *values(row, "waiting", "parents children")) for row in joins))

    def add_small(self, table: str, rows: Iterable[Row]) -> None:
        names = list(SMALL[table].fields)
        values = (tuple(encode(r[n]) if n in _STORED_AS_JSON else r.get(n) for n in names) for r in rows)
        self._insert(f"{table} ({', '.join(names)})", values)

    def add_events(self, events: Iterable[Row]) -> None:
        def event_row(row: Row) -> tuple[Any, ...]:
            what = (row["seq"], row["time"], job_key(row["cluster"], row["proc"]), row["type"])
            whose = (encode(row.get("owner")), row.get("uid"), row.get("source"))
            return *what, encode(dict(row["attrs"])), *whose, _json_or_none(row.get("file"))

        self._insert("events (seq, time, job, type, attrs, owner, uid, source, file)", map(event_row, events))

    def count_jobs(self) -> None:
        """After the jobs and the workflows."""
        self._db.execute("DELETE FROM workflows WHERE id << 32 NOT IN (SELECT key FROM jobs)")
        self._db.execute(f"INSERT INTO tallies {TRUE_TALLIES}")
        Charges(self._db).make_up_for_lost(self.jobs(*ALL_KEYS))
