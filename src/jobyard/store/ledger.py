"""The one writer's view of the store. It gathers changes to jobs, and writes them in bulk."""

from __future__ import annotations

import contextlib
import os
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Any

import apsw

from jobyard.model.events import Event
from jobyard.model.ids import JobId
from jobyard.model.job import Cluster, Gate, Job, State

from .database import atomically, encode
from .reader import STATE_COLUMNS, Reader

_FLUSH_EVERY = 4096
_REPLY_SECONDS = 7 * 86400

NewJob = tuple[int, int, int, str | None, float | None, str]
"""key, state, priority, shape, due, and its own attributes as JSON."""

_ADD_TO_TALLY = f"""
    INSERT INTO tallies (cluster, batch, {STATE_COLUMNS}) VALUES (?, ?{", ?" * len(State)})
    ON CONFLICT DO UPDATE SET {", ".join(f"{c} = {c} + excluded.{c}" for c in STATE_COLUMNS.split(", "))}"""


def _dependent_rows(cluster_id: int, prerequisites: list[JobId]) -> list[tuple[int, int]]:
    return [(-each.cluster if each.proc is None else each.keys[0], cluster_id) for each in prerequisites]


class Ledger(Reader):
    """Queries see a change once it is flushed; `job` sees it at once."""

    def __init__(self, connection: apsw.Connection, capture_directory: str) -> None:
        super().__init__(connection, capture_directory)
        self.has_new_log_entries = False
        self._attempting: dict[int, Job] = {}
        self._changed: dict[int, Job] = {}
        self._events: list[tuple[int, float, int, str, str]] = []
        self._log_entries: list[tuple[int, str]] = []
        self._tally_changes: Counter[tuple[int, str, int]] = Counter()
        self._last_seq: int | None = None

    @contextlib.contextmanager
    def transaction(self) -> Iterator[None]:
        """All or nothing. One inside another can fail without failing the outer one."""
        self.flush()
        try:
            with atomically(self._db):
                yield
                self.flush()
        except BaseException:
            for gathered in (self._attempting, self._changed, self._clusters, self._tally_changes):
                gathered.clear()
            self._events, self._log_entries, self._last_seq = [], [], None
            raise

    @property
    def in_transaction(self) -> bool:
        return self._db.in_transaction

    def make_room(self, keep_bytes: int) -> None:
        """Lets the next commits reuse the write-ahead log. One larger than this gives its space back."""
        with contextlib.suppress(apsw.Error, OSError):
            too_large = os.path.getsize(self._db.filename_wal) > keep_bytes
            self._db.wal_checkpoint(
                mode=apsw.SQLITE_CHECKPOINT_TRUNCATE if too_large else apsw.SQLITE_CHECKPOINT_PASSIVE
            )

    def close(self) -> None:
        self._db.close()

    def job(self, key: int) -> Job | None:
        return self._changed.get(key) or self._attempting.get(key) or super().job(key)

    def save(self, job: Job, events: Iterable[Event]) -> None:
        self._changed[job.key] = job
        for event in events:
            seq = self._last_seq = self._latest_seq() + 1
            self._events.append((seq, event.time, job.key, event.type, encode(event.attrs)))
            if event.type != "edit" and (path := job.log_path()):
                self._log_entries.append((seq, encode(path)))
        if len(self._changed) >= _FLUSH_EVERY:
            self.flush()

    def _latest_seq(self) -> int:
        if self._last_seq is None:
            self._last_seq = int(self._value("SELECT seq FROM sqlite_sequence WHERE name = 'events'") or 0)
        return self._last_seq

    def flush(self) -> None:
        rows = []
        for job in self._changed.values():
            self._retally(job)
            if job.attempt is None:
                self._attempting.pop(job.key, None)
            else:
                self._attempting[job.key] = job
            stop_reason = None if job.stop_reason is None else encode(job.stop_reason)
            attempt = (job.attempt, job.attempt_started, stop_reason)
            rows.append(
                (
                    int(job.state),
                    job.priority,
                    job.shape,
                    job.due,
                    *attempt,
                    job.finished,
                    encode(job.attrs),
                    job.key,
                )
            )
        self._write(
            """UPDATE jobs SET state = ?, priority = ?, shape = ?, due = ?, attempt = ?, attempt_started = ?,
               stop_reason = ?, finished = ?, attrs = ? WHERE key = ?""",
            rows,
        )
        self._write("INSERT INTO events VALUES (?, ?, ?, ?, ?)", self._events)
        self._write("INSERT INTO log_backlog VALUES (?, ?)", self._log_entries)
        self.has_new_log_entries |= bool(self._log_entries)
        tallies: dict[tuple[int, str], list[int]] = {}
        for (cluster, batch, state), change in self._tally_changes.items():
            tallies.setdefault((cluster, batch), [0] * len(State))[state] += change
        self._write(
            _ADD_TO_TALLY, [(cluster, encode(batch), *counts) for (cluster, batch), counts in tallies.items()]
        )
        self._changed, self._events, self._log_entries = {}, [], []
        self._tally_changes.clear()

    def _write(self, sql: str, rows: list[Any]) -> None:
        if rows:
            self._db.executemany(sql, rows)

    def _retally(self, job: Job) -> None:
        current = (job.batch, job.state)
        if job.tallied != current:
            if job.tallied:
                self._tally_changes[job.cluster.id, *job.tallied] -= 1
            self._tally_changes[job.cluster.id, *current] += 1
            job.tallied = current

    def set_meta(self, name: str, value: int | str) -> None:
        self._db.execute("INSERT OR REPLACE INTO meta VALUES (?, ?)", (name, value))

    def next_numbers(self, counter: str, count: int = 1) -> range:
        last: int = self._value(
            "UPDATE meta SET value = value + ? WHERE name = ? RETURNING value", count, counter
        )
        return range(last - count + 1, last + 1)

    def new_cluster(self, cluster_id: int, ad: dict[str, Any], prerequisites: list[JobId]) -> Cluster:
        gate = Gate.WAITING if prerequisites else Gate.OPEN
        self._db.execute("INSERT INTO clusters VALUES (?, ?, ?)", (cluster_id, int(gate), encode(ad)))
        self.add_dependent(cluster_id, prerequisites)
        return Cluster(cluster_id, ad, gate, self._capture_directory)

    def add_dependent(self, cluster_id: int, prerequisites: list[JobId]) -> None:
        self._write(
            "INSERT OR IGNORE INTO dependents VALUES (?, ?)", _dependent_rows(cluster_id, prerequisites)
        )

    def add_jobs(
        self,
        cluster_id: int,
        jobs: Iterable[NewJob],
        tallies: Iterable[tuple[str, int]],
        submitted: Event,
        log_paths: list[str | None],
    ) -> None:
        """`tallies` and `log_paths` have one entry a job, but the latter may be empty."""
        self.flush()
        self._db.executemany(
            "INSERT INTO jobs (key, state, priority, shape, due, attrs) VALUES (?, ?, ?, ?, ?, ?)", jobs
        )
        for (batch, state), count in Counter(tallies).items():
            self._tally_changes[cluster_id, batch, state] += count
        first_seq = self._latest_seq() + 1
        self._db.execute(
            """INSERT INTO events (time, job, type, attrs)
               SELECT ?, key, ?, ? FROM jobs WHERE key BETWEEN ? AND ? ORDER BY key""",
            (submitted.time, submitted.type, encode(submitted.attrs), *JobId(cluster_id).keys),
        )
        self._last_seq = None
        if len(distinct := set(log_paths)) == 1 and log_paths[0]:
            sql = "INSERT INTO log_backlog SELECT seq, ? FROM events WHERE seq >= ?"
            self._db.execute(sql, (encode(log_paths[0]), first_seq))
            self.has_new_log_entries = True
        elif any(distinct):
            self._log_entries += (
                (seq, encode(path)) for seq, path in enumerate(log_paths, first_seq) if path
            )

    def set_gate(self, cluster_id: int, gate: Gate, prerequisites: list[JobId]) -> None:
        self.flush()
        self._db.execute("UPDATE clusters SET gate = ? WHERE id = ?", (int(gate), cluster_id))
        if gate is Gate.OPEN:
            rows = _dependent_rows(cluster_id, prerequisites)
            self._write("DELETE FROM dependents WHERE prerequisite = ? AND cluster = ?", rows)
        self._clusters.pop(cluster_id, None)
        self._attempting.clear()

    def set_admitted(self, cluster_id: int, admitted: int | None) -> None:
        self.flush()
        if admitted is None:
            self._db.execute("DELETE FROM intakes WHERE cluster = ?", (cluster_id,))
        else:
            self._db.execute("INSERT OR REPLACE INTO intakes VALUES (?, ?)", (cluster_id, admitted))
        self._clusters.pop(cluster_id, None)

    def clear_log_entries(self, seqs: Iterable[int]) -> None:
        self._write("DELETE FROM log_backlog WHERE seq = ?", [(seq,) for seq in seqs])

    def remember_reply(self, token: str, reply: object, now: float) -> None:
        self._db.execute("INSERT INTO requests VALUES (?, ?, ?)", (token, now, encode(reply)))
        oldest = "SELECT rowid FROM requests ORDER BY rowid LIMIT 2"
        self._db.execute(
            f"DELETE FROM requests WHERE rowid IN ({oldest}) AND time < ?", (now - _REPLY_SECONDS,)
        )
