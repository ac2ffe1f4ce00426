"""The one writer's view of the store. It gathers changes to jobs, and writes them in bulk."""

from __future__ import annotations

import contextlib
import itertools
import json
import logging
import operator
import os
from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import apsw

from jobyard.model.events import Event
from jobyard.model.ids import NO_JOB, JobId
from jobyard.model.job import Cluster, Gate, Job, State
from jobyard.model.notification import recipient
from jobyard.model.workflow import MEMBER_OF

from .backlogs import Backlog
from .charges import Charges
from .database import atomically, encode, is_beyond_one_row
from .events import Row
from .indexing import COLUMNS, INDEXED_COLUMNS, Indexes, Term, terms_of
from .reader import STATE_COLUMNS, Reader

log = logging.getLogger(__name__)

_FLUSH_EVERY = 4096
_REPLY_SECONDS = 7 * 86400

NewJob = tuple[int, int, int, str | None, float | None, str]
"""key, state, priority, shape, due, and its own attributes as JSON."""

_ADD_TO_TALLY = f"""
    INSERT INTO tallies (cluster, batch, {STATE_COLUMNS}) VALUES (?, ?{", ?" * len(State)})
    ON CONFLICT DO UPDATE SET {", ".join(f"{c} = {c} + excluded.{c}" for c in STATE_COLUMNS.split(", "))}"""

_TERMS = ", ".join("?" * len(COLUMNS))
_INSERT_JOBS = f"""INSERT INTO jobs (key, state, priority, shape, due, {INDEXED_COLUMNS}, attrs)
    SELECT ? + key, ?, ?, ?, ?, {_TERMS}, value FROM json_each(?)"""
_INSERTED_AT_ONCE = 8192


def _dependent_rows(cluster_id: int, prerequisites: list[JobId]) -> list[tuple[int, int]]:
    return [(-each.cluster if each.proc is None else each.keys[0], cluster_id) for each in prerequisites]


class Ledger(Reader):
    """Queries see a change once it is flushed; `job` sees it at once."""

    def __init__(self, connection: apsw.Connection, capture_directory: str) -> None:
        super().__init__(connection, capture_directory)
        self.new_backlogs: set[tuple[Backlog, int | None]] = set()
        """Whose logs or mail have gained events, since the manager last cleared this."""
        self.charges = Charges(connection)
        self.indexes = Indexes(connection)
        self._attempting: dict[int, Job] = {}
        self._changed: dict[int, Job] = {}
        self._events: list[Row] = []
        self._log_entries: list[tuple[int, str, int | None, str]] = []
        self._mail_entries: list[tuple[int, str, int | None]] = []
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
            self._events, self._log_entries, self._mail_entries, self._last_seq = [], [], [], None
            self.charges.discard()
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
        uid = job.cluster.uid
        for event in events:
            seq = self.add_event(job.key, event, job.cluster.ad.get("Owner"), uid)
            if event.type != "edit" and (path := job.log_path()):
                self._log_entries.append((seq, encode(path), uid, job.log_form()))
                self.new_backlogs.add(("log_backlog", uid))
            if address := recipient(job, event):
                self._mail_entries.append((seq, encode(address), uid))
                self.new_backlogs.add(("mail_backlog", uid))
        if len(self._changed) >= _FLUSH_EVERY:
            self.flush()

    def take_out_of_line(self, key: int) -> None:
        """Of a row that cannot be read or written. What it holds stays as it is, for a salvage."""
        self._changed.pop(key, None)
        self._attempting.pop(key, None)
        self._db.execute("UPDATE jobs SET shape = NULL, due = NULL WHERE key = ?", (key,))
        # Without this note the next manager, which may be able to read it, places every idle job afresh.
        self._db.execute("DELETE FROM meta WHERE name = 'machine'")

    def place_afresh(self, is_sound: Callable[[str], bool]) -> None:
        """The jobs of every line whose name makes no sense."""
        shape = ""
        while shape := self._value("SELECT min(shape) FROM jobs WHERE shape > ?", shape):
            if not is_sound(shape):
                self._db.execute("UPDATE jobs SET shape = NULL, due = 0 WHERE shape = ?", (shape,))

    def add_event(
        self,
        key: int,
        event: Event,
        owner: str | None,
        uid: int | None,
        source: str | None = None,
        file: str | None = None,
    ) -> int:
        seq = self._last_seq = self.latest_seq() + 1
        origin = (owner and encode(owner), uid, source, file and encode(file))
        self._events.append((seq, event.time, key, event.type, encode(event.attrs), *origin))
        return seq

    def add_notice(self, message: str, now: float, uid: int | None = None, source: str | None = None) -> None:
        """Tells readers of events, in their place in the stream, of something that they would miss."""
        self.add_event(NO_JOB, Event("notice", now, {"Message": message}), None, uid, source)

    def latest_seq(self) -> int:
        if self._last_seq is None:
            self._last_seq = self.events.head()
        return self._last_seq

    def flush(self) -> None:
        rows = []
        inherited: dict[int, tuple[Term, ...]] = {}
        for job in self._changed.values():
            if job.cluster.id not in inherited:
                inherited[job.cluster.id] = terms_of(job.cluster.ad)
            try:
                self.charges.note_change(job, super().job)
            except Exception as error:
                if is_beyond_one_row(error):
                    raise
                log.error("job %s is left out of the sums of usage: %r", job.id, error)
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
                    *terms_of(job.attrs, inherited[job.cluster.id]),
                    job.key,
                )
            )
        self._write(
            f"""UPDATE jobs SET state = ?, priority = ?, shape = ?, due = ?, attempt = ?, attempt_started = ?,
               stop_reason = ?, finished = ?, attrs = ?, ({INDEXED_COLUMNS}) = ({_TERMS}) WHERE key = ?""",
            rows,
        )
        self.indexes.cover(self._changed)
        self._write("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, unixepoch())", self._events)
        if self._events:
            self.events.grow(len(self._events), sum(len(row[4]) + len(row[8] or "") for row in self._events))
        self._write("INSERT INTO log_backlog VALUES (?, ?, ?, ?)", self._log_entries)
        self._write("INSERT INTO mail_backlog VALUES (?, ?, ?)", self._mail_entries)
        tallies: dict[tuple[int, str], list[int]] = {}
        for (cluster, batch, state), change in self._tally_changes.items():
            tallies.setdefault((cluster, batch), [0] * len(State))[state] += change
        self._write(
            _ADD_TO_TALLY, [(cluster, encode(batch), *counts) for (cluster, batch), counts in tallies.items()]
        )
        self._changed, self._events, self._log_entries, self._mail_entries = {}, [], [], []
        self._tally_changes.clear()
        self.charges.write()

    def _retally(self, job: Job) -> None:
        current = (job.batch, job.state)
        if job.tallied != current:
            if job.tallied:
                self._tally_changes[job.cluster.id, *job.tallied] -= 1
            self._tally_changes[job.cluster.id, *current] += 1
            job.tallied = current

    def next_numbers(self, counter: str, count: int = 1) -> range:
        last: int = self._value(
            "UPDATE meta SET value = value + ? WHERE name = ? RETURNING value", count, counter
        )
        return range(last - count + 1, last + 1)

    def new_cluster(self, cluster_id: int, ad: dict[str, Any], prerequisites: list[JobId]) -> Cluster:
        gate = Gate.WAITING if prerequisites else Gate.OPEN
        cluster = self._cluster(cluster_id, ad, gate, None)
        row = (cluster_id, int(gate), encode(ad), cluster.uid, ad.get(MEMBER_OF))
        self._db.execute("INSERT INTO clusters VALUES (?, ?, ?, ?, ?)", row)
        self.add_dependent(cluster_id, prerequisites)
        return cluster

    def add_dependent(self, cluster_id: int, prerequisites: list[JobId]) -> None:
        self._write(
            "INSERT OR IGNORE INTO dependents VALUES (?, ?)", _dependent_rows(cluster_id, prerequisites)
        )

    def add_jobs(
        self,
        cluster: Cluster,
        jobs: Iterable[NewJob],
        tallies: Iterable[tuple[str, int]],
        submitted: Event,
        logs: list[tuple[str | None, str]],
    ) -> None:
        """`tallies` and `logs` (path and form) have one entry a job, but the latter may be empty."""
        self.flush()
        self._insert(cluster, iter(jobs))
        for (batch, state), count in Counter(tallies).items():
            self._tally_changes[cluster.id, batch, state] += count
        first_seq, uid = self.latest_seq() + 1, cluster.uid
        values = (submitted.time, submitted.type, encode(submitted.attrs), encode(cluster.ad["Owner"]), uid)
        self._db.execute(
            """INSERT INTO events (job, time, type, attrs, owner, uid, stored)
               SELECT key, ?, ?, ?, ?, ?, unixepoch() FROM jobs WHERE key BETWEEN ? AND ? ORDER BY key""",
            (*values, *JobId(cluster.id).keys),
        )
        count = self._db.changes()
        self.events.grow(count, count * len(values[2]))
        self._last_seq = None
        if len(set(logs)) == 1 and logs[0][0]:
            sql = "INSERT INTO log_backlog SELECT seq, ?, ?, ? FROM events WHERE seq >= ?"
            self._db.execute(sql, (encode(logs[0][0]), uid, logs[0][1], first_seq))
        else:
            self._log_entries += (
                (seq, encode(path), uid, form) for seq, (path, form) in enumerate(logs, first_seq) if path
            )
        if logs:
            self.new_backlogs.add(("log_backlog", uid))

    def _insert(self, cluster: Cluster, jobs: Iterator[NewJob]) -> None:
        """Their keys are consecutive. A run of like jobs is one statement, which opens each index once."""
        inherited = terms_of(cluster.ad)
        while some := list(itertools.islice(jobs, _INSERTED_AT_ONCE)):
            key, own = some[0][0], [job[5] for job in some]
            text = "".join(own)
            likeness: Iterable[tuple[Any, ...]] = map(operator.itemgetter(1, 2, 3, 4), some)
            if has_own_terms := any(f'"{name}":' in text for name in COLUMNS):
                likeness = (job[1:5] + terms_of(json.loads(job[5]), inherited) for job in some)
            rows, ends, start = [], list[int](), 0
            for values, run in itertools.groupby(likeness):
                end = start + len(list(run))
                terms = () if has_own_terms else inherited
                rows.append((key + start, *values, *terms, encode(own[start:end])))
                ends += (key + start, key + end - 1)
                start = end
            self._write(_INSERT_JOBS, rows)
            self.indexes.cover(ends)

    def set_gate(self, cluster_id: int, gate: Gate, prerequisites: list[JobId]) -> None:
        self.flush()
        self._db.execute("UPDATE clusters SET gate = ? WHERE id = ?", (int(gate), cluster_id))
        if gate is Gate.OPEN:
            rows = _dependent_rows(cluster_id, prerequisites)
            self._write("DELETE FROM dependents WHERE prerequisite = ? AND cluster = ?", rows)
        self._clusters.pop(cluster_id, None)
        self._attempting.clear()

    def delete_cluster(self, cluster_id: int) -> None:
        self.history.delete_cluster(cluster_id)
        self._clusters.pop(cluster_id, None)

    def set_admitted(self, cluster_id: int, admitted: int | None) -> None:
        self.flush()
        if admitted is None:
            self._db.execute("DELETE FROM intakes WHERE cluster = ?", (cluster_id,))
        else:
            self._db.execute("INSERT OR REPLACE INTO intakes VALUES (?, ?)", (cluster_id, admitted))
        self._clusters.pop(cluster_id, None)

    def remember_reply(self, token: str, reply: object, now: float) -> None:
        self._db.execute("INSERT INTO requests VALUES (?, ?, ?)", (token, now, encode(reply)))
        oldest = "SELECT rowid FROM requests ORDER BY rowid LIMIT 2"
        self._db.execute(
            f"DELETE FROM requests WHERE rowid IN ({oldest}) AND time < ?", (now - _REPLY_SECONDS,)
        )
