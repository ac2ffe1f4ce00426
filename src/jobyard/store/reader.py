"""Reads jobs and counts. Every query uses an index, so none slows down as history grows."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import apsw

from jobyard.model.destination import Destination
from jobyard.model.ids import JobId, cluster_of, format_key
from jobyard.model.job import Cluster, Gate, Job, State
from jobyard.yard import of_user

from .backlogs import Backlogs
from .consumers import Consumers
from .database import DamagedStoreError, UnreadableRowError
from .events import Events
from .history import History
from .part import Part
from .schema import MIGRATIONS
from .sources import Sources
from .workflows import Workflows

JOB_COLUMNS = "key, state, attrs, priority, shape, due, attempt, attempt_started, stop_reason, finished"
STATE_COLUMNS = ", ".join(state.name.lower() for state in State)
ALL_KEYS = (0, 2**63 - 1)

_STATES = list(State)
_CLUSTERS_KEPT = 256


class Tally(NamedTuple):
    cluster: int
    batch: str
    counts: tuple[int, ...]
    """Indexed by state."""
    uid: int | None


class Reader(Part):
    derives_attributes = True
    """Whether a job's JobStatus and GlobalJobId follow from its row."""
    confined_to: int | None = None
    """The one user whose jobs are not redacted, unless none are."""

    def __init__(self, connection: apsw.Connection, capture_directory: str) -> None:
        super().__init__(connection)
        self.events = Events(connection)
        self.backlogs = Backlogs(connection)
        self.consumers = Consumers(connection)
        self.history = History(connection)
        self.sources = Sources(connection)
        self.workflows = Workflows(connection)
        self._capture_directory = capture_directory
        self._clusters: dict[int, Cluster] = {}

    def has_current_format(self) -> bool:
        return bool(self._db.pragma("user_version") == len(MIGRATIONS))

    def cluster(self, cluster_id: int) -> Cluster | None:
        if cluster_id not in self._clusters:
            if (cluster := self._load_cluster(cluster_id)) is None:
                return None
            if len(self._clusters) >= _CLUSTERS_KEPT:
                self._clusters.clear()
            self._clusters[cluster_id] = cluster
        return self._clusters[cluster_id]

    def _load_cluster(self, cluster_id: int) -> Cluster | None:
        row = self._value(
            "SELECT ad, gate, admitted FROM clusters LEFT JOIN intakes ON cluster = id WHERE id = ?",
            cluster_id,
        )
        return None if row is None else self._cluster(cluster_id, json.loads(row[0]), Gate(row[1]), row[2])

    def _cluster(self, cluster_id: int, ad: dict[str, Any], gate: Gate, admitted: int | None) -> Cluster:
        return Cluster(cluster_id, ad, gate, of_user(self._capture_directory, ad.get("OwnerUid")), admitted)

    def uid_of(self, cluster_id: int) -> int | None:
        uid: int | None = self._value("SELECT uid FROM clusters WHERE id = ?", cluster_id)
        return uid

    def _job(self, row: tuple[Any, ...]) -> Job:
        key, state, attrs, priority, shape, due, attempt, started, stop_reason, finished = row
        cluster = self.cluster(cluster_of(key))
        if cluster is None:
            raise DamagedStoreError(self._db.filename, f"cluster {cluster_of(key)} is missing")
        own = {} if attrs == "{}" else json.loads(attrs)
        if type(own) is not dict or not 0 <= state < len(_STATES):
            raise UnreadableRowError(f"the record of job {format_key(key)} cannot be read")
        stop_reason = stop_reason and json.loads(stop_reason)
        job = Job(
            key,
            cluster,
            _STATES[state],
            own,
            priority,
            shape,
            due,
            attempt,
            bool(started),
            stop_reason,
            finished,
        )
        job.tallied = (job.batch, job.state)
        return job

    def _jobs(self, clause: str, *values: Any) -> Iterator[Job]:
        return map(self._job, self._rows(f"SELECT {JOB_COLUMNS} FROM jobs {clause}", *values))

    def job(self, key: int) -> Job | None:
        row = self._value(f"SELECT {JOB_COLUMNS} FROM jobs WHERE key = ?", key)
        return None if row is None else self._job(row)

    def ranges_of(self, job_id: JobId) -> list[tuple[int, int]]:
        """Of the keys that a listing of this id covers."""
        return [job_id.keys]

    def jobs(self, first: int, last: int) -> Iterator[Job]:
        return self._jobs("WHERE key BETWEEN ? AND ? ORDER BY key", first, last)

    def queued_jobs(self, first: int, last: int) -> Iterator[Job]:
        clause = "INDEXED BY jobs_in_queue WHERE finished IS NULL AND key BETWEEN ? AND ? ORDER BY key"
        return self._jobs(clause, first, last)

    def keys_in_states(self, states: Iterable[State], first: int, last: int, in_queue: bool) -> list[int]:
        source = "INDEXED BY jobs_in_queue WHERE finished IS NULL AND" if in_queue else "WHERE"
        wanted = ", ".join(str(int(state)) for state in states)
        sql = f"SELECT key FROM jobs {source} key BETWEEN ? AND ? AND state IN ({wanted}) ORDER BY key"
        return [key for (key,) in self._rows(sql, first, last)]

    def queued_states(self, first: int, last: int) -> Counter[int]:
        sql = """SELECT state, count(*) FROM jobs INDEXED BY jobs_in_queue
                 WHERE finished IS NULL AND key BETWEEN ? AND ? GROUP BY state"""
        return Counter(dict(self._rows(sql, first, last)))

    def first_in_state(self, state: State, first: int, last: int) -> Job:
        return next(
            self._jobs(
                "WHERE key BETWEEN ? AND ? AND state = ? ORDER BY key LIMIT 1", first, last, int(state)
            )
        )

    def any_stopping(self) -> bool:
        return bool(
            self._value("SELECT 1 FROM jobs WHERE attempt IS NOT NULL AND stop_reason IS NOT NULL LIMIT 1")
        )

    def attempts(self) -> dict[int, int]:
        """The key of each attempt's job."""
        return dict(self._rows("SELECT attempt, key FROM jobs WHERE attempt IS NOT NULL"))

    def attempts_of(self, uid: int | None, destination: Destination | None = None) -> dict[int, int]:
        """Those at one destination, or else on this machine."""
        sql = """SELECT attempt, key FROM jobs
                 WHERE attempt IS NOT NULL AND (SELECT uid FROM clusters WHERE id = key >> 32) IS ?"""
        rows = list(self._rows(sql, uid))
        clusters = {cluster_of(key) for _, key in rows}
        wanted = {cluster_id for cluster_id in clusters if self.destination_of(cluster_id) == destination}
        return {attempt: key for attempt, key in rows if cluster_of(key) in wanted}

    def destination_of(self, cluster_id: int) -> Destination | None:
        """None too if its row makes no sense, so that one such row does not hide the jobs of others."""
        try:
            cluster = self.cluster(cluster_id)
            return cluster.destination if cluster else None
        except (ValueError, TypeError, LookupError, AttributeError):
            return None

    def due_keys(self, now: float, limit: int) -> list[int]:
        return [
            key
            for (key,) in self._rows("SELECT key FROM jobs WHERE due <= ? ORDER BY due LIMIT ?", now, limit)
        ]

    def next_due(self) -> float | None:
        due: float | None = self._value("SELECT min(due) FROM jobs WHERE due IS NOT NULL")
        return due

    def lines(self, remote: bool = False) -> Iterator[str]:
        """The shapes that have jobs waiting for this machine, or else for others."""
        shape, end = ("[0", "[1") if remote else ("[1", "]")  # only a remote one has 0 CPUs
        while shape := self._value("SELECT min(shape) FROM jobs WHERE shape > ? AND shape < ?", shape, end):
            yield shape

    def front_of_line(self, shape: str, count: int) -> list[tuple[int, int]]:
        """The ranks of its first jobs."""
        sql = "SELECT -priority, key FROM jobs WHERE shape = ? ORDER BY priority DESC, key LIMIT ?"
        return list(self._rows(sql, shape, count))

    def length_of_line(self, shape: str, most: int) -> int:
        return int(
            self._value("SELECT count(*) FROM (SELECT 1 FROM jobs WHERE shape = ? LIMIT ?)", shape, most)
        )

    def ahead_in_line(self, job: Job) -> int:
        sql = """SELECT (SELECT count(*) FROM jobs WHERE shape = ?1 AND priority > ?2)
                      + (SELECT count(*) FROM jobs INDEXED BY jobs_in_line
                         WHERE shape = ?1 AND priority = ?2 AND key < ?3)"""
        return int(self._value(sql, job.shape, job.priority, job.key))

    def counts(self, job_id: JobId) -> list[int]:
        """Indexed by state. All zero if there is no such job."""
        counts = [0] * len(State)
        if job_id.proc is None:
            for row in self._rows(f"SELECT {STATE_COLUMNS} FROM tallies WHERE cluster = ?", job_id.cluster):
                counts = [total + count for total, count in zip(counts, row, strict=True)]
        elif (state := self._value("SELECT state FROM jobs WHERE key = ?", job_id.keys[0])) is not None:
            counts[state] = 1
        return counts

    def _tallies(self, clause: str, *values: Any) -> Iterator[Tally]:
        owner = "(SELECT uid FROM clusters WHERE id = cluster)"
        sql = f"SELECT cluster, batch, {owner}, {STATE_COLUMNS} FROM tallies {clause}"
        for cluster, batch, uid, *counts in self._rows(sql, *values):
            yield Tally(cluster, json.loads(batch), tuple(counts), uid)

    def unfinished_tallies(self) -> Iterator[Tally]:
        return self._tallies(
            "INDEXED BY tallies_unfinished WHERE idle + running + suspended + held + removing > 0"
        )

    def tallies(self, cluster_id: int) -> Iterator[Tally]:
        return self._tallies("WHERE cluster = ?", cluster_id)

    def left_in_queue(self) -> int:
        """How many finished jobs `leave_in_queue` keeps listed."""
        sql = "SELECT count(*) FROM jobs INDEXED BY jobs_left_in_queue WHERE finished IS NULL AND state >= 5"
        return int(self._value(sql))

    def clusters_with_failures(self) -> list[int]:
        return [cluster for (cluster,) in self._rows("SELECT DISTINCT cluster FROM tallies WHERE failed > 0")]

    def held_with_prospects(self, first: int, last: int) -> Iterator[Job]:
        """Held jobs that are still being stopped, or whose policy may yet act."""
        clause = """INDEXED BY jobs_in_queue WHERE finished IS NULL AND key BETWEEN ? AND ?
                    AND state = ? AND (attempt IS NOT NULL OR due IS NOT NULL)"""
        return self._jobs(clause, first, last, int(State.HELD))

    def any_in_line(self, first: int, last: int) -> bool:
        sql = """SELECT 1 FROM jobs INDEXED BY jobs_in_queue
                 WHERE finished IS NULL AND key BETWEEN ? AND ?
                 AND (shape IS NOT NULL OR attempt IS NOT NULL) LIMIT 1"""
        return bool(self._value(sql, first, last))

    def dependents_of_jobs(self, first: int, last: int) -> list[int]:
        sql = "SELECT cluster FROM dependents WHERE prerequisite BETWEEN ? AND ?"
        return [cluster for (cluster,) in self._rows(sql, first, last)]

    def dependents_of_cluster(self, cluster_id: int, except_at: Gate) -> list[int]:
        sql = """SELECT cluster FROM dependents CROSS JOIN clusters ON id = cluster
                 WHERE prerequisite = ? AND gate != ?"""
        return [cluster for (cluster,) in self._rows(sql, -cluster_id, int(except_at))]

    def reply_to(self, token: str) -> Any:
        reply = self._value("SELECT reply FROM requests WHERE token = ?", token)
        return reply and json.loads(reply)
