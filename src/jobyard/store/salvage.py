"""Fills a new store with every row that can be read from a damaged one."""

from __future__ import annotations

import contextlib
import json
import time
from collections import Counter
from collections.abc import Iterator
from typing import Any

import apsw

from jobyard.model.ids import NO_JOB, JobId, cluster_of, job_key, proc_of
from jobyard.model.job import Gate, State

from .database import encode, explained
from .indexing import Indexes
from .integrity import TRUE_TALLIES
from .ledger import Ledger
from .salvage_log import read_log
from .salvage_pages import Pages
from .salvage_rows import COLUMN_COUNTS, recognise
from .schema import APPLICATION_ID, MIGRATIONS

_ATTEMPTS_SKIPPED = (
    100_000_000  # when the count is lost: more than can have been made since the last one seen
)
_MOST_EVENTS = 1 << 40
_NOTICE = (
    "the store was damaged and salvaged, and {} of the events before this are lost\n"
    "  a consumer, sink or source that lost its place begins again, and a user log may lack its last events"
)
_SAVED_OF_JOBS = "key, state, priority, shape, due, attempt, attempt_started, stop_reason, finished, attrs"
_BACKLOGS = ("log_backlog", "mail_backlog")


class Draft:
    """The new store. It has no journal, since nothing uses it until it is whole."""

    def __init__(self, path: str, capture_directory: str) -> None:
        self.doubtful_jobs: set[int] = set()
        """Keys of jobs that may have changed after the version that was read."""
        self.doubtful_workflows: set[int] = set()
        self._db = apsw.Connection(path)
        self.ledger = Ledger(self._db, capture_directory)
        self._is_dropped = self.ledger.history.is_dropped
        self._meta: dict[str, Any] = {}
        self._current_meta: dict[str, Any] = {}
        self._tallied: Counter[int] = Counter()

    @classmethod
    @contextlib.contextmanager
    def at(cls, path: str, capture_directory: str) -> Iterator[Draft]:
        with explained(path):
            draft = cls(path, capture_directory)
            with contextlib.closing(draft._db) as db:
                db.pragma("journal_mode", "memory")
                db.pragma("temp_store", "memory")
                db.pragma("cache_size", -65536)
                for script in MIGRATIONS:
                    db.execute(script)
                db.pragma("application_id", APPLICATION_ID)
                db.pragma("user_version", len(MIGRATIONS))
                with db:
                    yield draft

    def copy_rows(self, damaged: str, clusters_given_out: int) -> None:
        with contextlib.closing(Pages(damaged, read_log(damaged))) as pages:
            for record in pages.records(_first_roots()):
                if found := recognise(record):
                    self._take(*found, record.is_current)
        self.ledger.history.purge(time.time())
        self.doubtful_jobs = {key for key in self.doubtful_jobs if not self._is_dropped(cluster_of(key))}
        self.doubtful_workflows = {each for each in self.doubtful_workflows if not self._is_dropped(each)}
        if self._current_meta.get("last_cluster", clusters_given_out) < clusters_given_out:
            # The log that had the last commits is gone without trace.
            self._current_meta.clear()
            self.doubtful_jobs.update(key for (key,) in self._db.execute("SELECT key FROM jobs"))
            self.doubtful_workflows.update(self.workflows())
            self._db.execute("DELETE FROM log_backlog; DELETE FROM mail_backlog")
        self._db.execute("DELETE FROM events WHERE seq <= ?", (self._number("events_floor"),))
        for backlog in _BACKLOGS:
            self._db.execute(f"DELETE FROM {backlog} WHERE seq NOT IN (SELECT seq FROM events)")

    def _take(self, table: str, row: list[Any], is_current: bool) -> None:
        if table in ("meta", "sqlite_sequence"):
            self._meta.setdefault(*row)
            if is_current:
                self._current_meta.setdefault(*row)
        elif table == "tallies":
            self._tallied[row[0]] += sum(row[2:]) if is_current else 0
        elif is_current or table not in _BACKLOGS:  # an old entry would have its event logged or mailed twice
            into = f"jobs ({_SAVED_OF_JOBS})" if table == "jobs" else table
            self._db.execute(
                f"INSERT OR IGNORE INTO {into} VALUES (?{', ?' * (COLUMN_COUNTS[table] - 1)})", row
            )
            if table == "jobs" and not is_current and self._db.changes():
                self.doubtful_jobs.add(row[0])
            elif table in ("workflows", "nodes", "joins") and not is_current and self._db.changes():
                self.doubtful_workflows.add(row[0] if table == "workflows" else cluster_of(row[0]))

    def cluster_sizes(self, other_keys: list[int]) -> tuple[dict[int, int], set[int]]:
        """How many jobs each cluster that left a trace had at least, and for which that is the full count."""
        sizes = dict(self._tallied)
        counted = set(+self._tallied)

        def at_least(cluster: int, count: int) -> None:
            sizes[cluster] = max(sizes.get(cluster, 1), count, 1)

        last_keys = f"""SELECT max(key) FROM jobs GROUP BY key >> 32
                       UNION SELECT max(job) FROM events
                           WHERE source IS NULL AND job != {NO_JOB} GROUP BY job >> 32
                       UNION SELECT id << 32 FROM clusters"""
        known = [*(key for (key,) in self._db.execute(last_keys)), *other_keys]
        for key in (*known, *(job_key(cluster, 0) for cluster in self._tallied)):
            at_least(cluster_of(key), proc_of(key) + 1)
        for (reply,) in self._db.execute("SELECT reply FROM requests"):
            for admitted in json.loads(reply).get("clusters", ()):
                at_least(admitted["id"], admitted["count"])
                counted.add(admitted["id"])
        return {each: sizes[each] for each in sorted(sizes) if not self._is_dropped(each)}, counted

    def missing_keys(self, cluster_id: int, size: int) -> list[int]:
        first, last = JobId(cluster_id).keys
        rows = self._db.execute("SELECT key FROM jobs WHERE key BETWEEN ? AND ?", (first, last))
        return sorted(set(range(first, first + size)).difference(key for (key,) in rows))

    def add_job(self, key: int, attrs: dict[str, Any]) -> None:
        sql = "INSERT INTO jobs (key, state, priority, attrs) VALUES (?, ?, 0, ?)"
        self._db.execute(sql, (key, int(State.IDLE), encode(attrs)))

    def gated_clusters(self) -> list[int]:
        return [
            id for (id,) in self._db.execute("SELECT id FROM clusters WHERE gate != ?", (int(Gate.OPEN),))
        ]

    def workflows(self) -> list[int]:
        return [id for (id,) in self._db.execute("SELECT id FROM workflows WHERE phase > 0")]

    def count_jobs(self) -> int:
        self._db.execute(f"INSERT INTO tallies {TRUE_TALLIES}")
        Indexes(self._db).rebuild()
        self.ledger.set_meta("uncharged", 1)
        return int(self._db.execute("SELECT count(*) FROM jobs").get)

    def restore_counters(self, yard_id: str | None, last_cluster: int, last_attempt: int) -> int:
        """The arguments are what is known from outside the store. Returns the last cluster id."""
        ledger = self.ledger
        if yard_id := yard_id or self._meta.get("yard_id"):
            ledger.set_meta("yard_id", yard_id)
        for name, epoch in self._current_meta.items():
            if name.startswith("keeper_epoch"):
                ledger.set_meta(name, epoch)
        last_attempt = max([last_attempt, self._number("last_attempt"), *ledger.attempts()])
        is_exact = self._current_meta.get("last_attempt") == last_attempt
        ledger.set_meta("last_attempt", last_attempt if is_exact else last_attempt + _ATTEMPTS_SKIPPED)
        last_cluster = max(
            [last_cluster, self._number("last_cluster"), *(last for _, last in ledger.history.dropped())]
        )
        ledger.set_meta("last_cluster", last_cluster)
        return last_cluster

    def restore_event_count(self) -> tuple[int, int, bool]:
        """Returns how many events were saved, how many were lost, and whether yet more may have been."""
        saved, newest = self._db.execute("SELECT count(*), coalesce(max(seq), 0) FROM events").get
        last = max(newest, self._number("events"))
        lost = last - saved - self._number("events_skipped") - self._number("events_dropped")
        is_exact = self._current_meta.get("events") == last
        if not is_exact:
            last = max(last, time.time_ns() // 1000)  # no yard makes an event every microsecond
        if not 0 <= lost < _MOST_EVENTS:  # the note of what an earlier salvage skipped is gone
            lost, is_exact = 0, False
        self._db.execute(
            "DELETE FROM sqlite_sequence; INSERT INTO sqlite_sequence VALUES ('events', ?)", (last,)
        )
        self.ledger.set_meta("events_skipped", last - saved)
        for name in ("events_floor", "events_floor_time"):
            self.ledger.set_meta(name, self._number(name))
        self.ledger.events.measure_afresh()
        amount = f"{lost:,}" if is_exact else f"{lost:,} or more" if lost else "perhaps some"
        self.ledger.add_notice(_NOTICE.format(amount), time.time())
        self.ledger.set_meta("salvaged", 1)
        return saved, lost, not is_exact

    def _number(self, name: str) -> int:
        value = self._meta.get(name)
        return value if type(value) is int else 0


def _first_roots() -> list[int]:
    """The tables of the first migration begin on the same pages in every store."""
    with contextlib.closing(apsw.Connection(":memory:")) as db:
        db.execute(MIGRATIONS[0])
        return [page for (page,) in db.execute("SELECT rootpage FROM sqlite_schema")]
