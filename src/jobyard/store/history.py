"""Drops clusters from history. One is gone at once for whoever asks, and its rows go a few at a time."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence

from jobyard.model.ids import JobId, cluster_of
from jobyard.model.job import Job, State

from .database import encode
from .indexing import EXACT_AS_REAL, Indexes
from .part import Part

_WORKFLOW_TABLES = ("nodes", "joins", "descriptions")
_AMONG = "FROM json_each(?1) AS listed CROSS JOIN"
_ITS_KEYS = "BETWEEN listed.value << 32 AND (listed.value << 32) + 0xFFFFFFFF"


class History(Part):
    def is_dropped(self, cluster_id: int) -> bool:
        """Its id is never given out again."""
        last = self._value(
            "SELECT last FROM dropped WHERE first <= ? ORDER BY first DESC LIMIT 1", cluster_id
        )
        if last is not None and cluster_id <= last:
            return True
        workflow = self._value("SELECT workflow FROM clusters WHERE id = ?", cluster_id)
        return workflow is not None and workflow < cluster_id and self.is_dropped(workflow)

    def dropped(self) -> list[tuple[int, int]]:
        """The first and last id of each run of them."""
        return list(self._rows("SELECT first, last FROM dropped"))

    def being_dropped(self) -> int | None:
        """One that still has rows. A workflow comes after the clusters that it queued."""
        cluster_id: int | None = self._value("SELECT max(cluster) FROM dropping")
        return cluster_id

    def finish_time(self, rank: int) -> float | None:
        """Of the job that is this many from the last to finish, which is 1."""
        sql = "SELECT finished FROM jobs WHERE finished IS NOT NULL ORDER BY finished DESC LIMIT 1 OFFSET ?"
        finished: float | None = self._value(sql, rank - 1)
        return finished

    def last_cluster_before(self, moment: float) -> int:
        """No later one has a job that finished before then."""
        stretches = Indexes(self._db).stretches("key", "entered", True, -EXACT_AS_REAL, int(moment))
        return cluster_of(stretches[-1][1]) if stretches else 0

    def next_cluster(self, after: int, last: int) -> tuple[int, bool] | None:
        """And whether a workflow queued it."""
        sql = "SELECT id, workflow IS NOT NULL FROM clusters WHERE id > ? AND id <= ? ORDER BY id LIMIT 1"
        row: tuple[int, bool] | None = self._value(sql, after, last)
        return row

    def are_needed(self, clusters: Sequence[int], since: float, first_unread: int | None) -> bool:
        """Whether one has a job that is unfinished, recent or awaited, or an event that is unread."""
        reasons = (
            "tallies ON cluster = listed.value AND idle + running + suspended + held + removing > 0",
            "dependents ON prerequisite = -listed.value",
            f"dependents ON prerequisite {_ITS_KEYS}",
            f"jobs NOT INDEXED ON jobs.key {_ITS_KEYS} AND (finished IS NULL OR finished >= ?2)",
            f"""events INDEXED BY events_by_job ON ?3 IS NOT NULL AND job {_ITS_KEYS}
                AND seq >= ?3 AND source IS NULL""",
            """workflows AS own ON own.id = listed.value CROSS JOIN workflows AS other
               ON other.identity = own.identity AND (other.id < own.id OR other.phase < 2)
               AND other.id NOT IN (SELECT value FROM json_each(?1))""",
        )
        sql = "SELECT " + " OR ".join(f"EXISTS (SELECT 1 {_AMONG} {reason})" for reason in reasons)
        return bool(self._value(sql, encode(clusters), since, first_unread))

    def failed_with_checkpoints(self, clusters: Sequence[int]) -> Iterator[int]:
        sql = f"""SELECT jobs.key {_AMONG} jobs INDEXED BY finished_by_state ON jobs.key {_ITS_KEYS}
                  WHERE finished IS NOT NULL AND state = {State.FAILED:d}
                  AND instr(attrs, '"CheckpointLedger"')"""
        return (key for (key,) in self._rows(sql, encode(clusters)))

    def begin_dropping(self, cluster_id: int, now: float) -> None:
        self._db.execute("INSERT OR IGNORE INTO dropping VALUES (?)", (cluster_id,))
        self.note_dropped(cluster_id, cluster_id, now)

    def note_dropped(self, first: int, last: int, now: float) -> None:
        before = self._value(
            "SELECT first, last FROM dropped WHERE first < ? ORDER BY first DESC LIMIT 1", first
        )
        first = before[0] if before and before[1] >= first - 1 else first
        joined = "DELETE FROM dropped WHERE first BETWEEN ? AND ? RETURNING last"
        last = max([last, *(end for (end,) in self._rows(joined, first, last + 1))])
        self._db.execute("INSERT INTO dropped VALUES (?, ?, ?)", (first, last, now))

    def some_members(self, workflow: int, count: int) -> list[int]:
        sql = "SELECT id FROM clusters WHERE workflow = ?1 AND id > ?1 LIMIT ?2"
        return [member for (member,) in self._rows(sql, workflow, count)]

    def delete_nodes(self, workflow: int, count: int) -> bool:
        """Returns whether there were any."""
        for table in _WORKFLOW_TABLES:
            some = f"SELECT key FROM {table} WHERE key BETWEEN ? AND ? LIMIT ?"
            self._db.execute(f"DELETE FROM {table} WHERE key IN ({some})", (*JobId(workflow).keys, count))
            if self._db.changes():
                return True
        return False

    def delete_jobs(self, jobs: list[Job]) -> None:
        """They follow one another in one cluster. Their captured output joins the backlog."""
        cluster, first, last = jobs[0].cluster, jobs[0].key, jobs[-1].key
        self._db.execute("DELETE FROM jobs WHERE key BETWEEN ? AND ?", (first, last))
        self._db.execute("INSERT OR REPLACE INTO output_backlog VALUES (?, ?, ?)", (first, last, cluster.uid))
        for (batch, state), count in Counter((job.batch, job.state) for job in jobs).items():
            column = state.name.lower()
            sql = f"UPDATE tallies SET {column} = {column} - ? WHERE cluster = ? AND batch = ?"
            self._db.execute(sql, (count, cluster.id, encode(batch)))

    def delete_cluster(self, cluster_id: int) -> None:
        """Once its jobs are gone."""
        for table, column in (
            *((table, "cluster") for table in ("tallies", "dependents", "intakes", "dropping")),
            *((table, "id") for table in ("workflows", "clusters")),
        ):
            self._db.execute(f"DELETE FROM {table} WHERE {column} = ?", (cluster_id,))

    def purge(self, now: float) -> None:
        """For a salvaged store, in which rows of dropped clusters may have come to light again."""
        runs = self.dropped()
        self._db.execute("DELETE FROM dropped")
        while runs:
            first, last = runs.pop()
            self.note_dropped(first, last, now)
            members = "SELECT json_group_array(id) FROM clusters WHERE workflow BETWEEN ? AND ?"
            runs += ((member, member) for member in json.loads(self._value(members, first, last)))
            keys = (JobId(first).keys[0], JobId(last).keys[1])
            for table in ("jobs", *_WORKFLOW_TABLES):
                self._db.execute(f"DELETE FROM {table} WHERE key BETWEEN ? AND ?", keys)
            self._db.execute("DELETE FROM workflows WHERE id BETWEEN ? AND ?", (first, last))
            self._db.execute("DELETE FROM clusters WHERE id BETWEEN ? AND ?", (first, last))

    def owners_of_output(self) -> list[int | None]:
        return [uid for (uid,) in self._rows("SELECT DISTINCT uid FROM output_backlog")]

    def output_to_remove(self, uid: int | None, count: int) -> list[tuple[int, int]]:
        """The first and last key of each run of jobs."""
        return list(self._rows("SELECT first, last FROM output_backlog WHERE uid IS ? LIMIT ?", uid, count))

    def forget_output(self, runs: list[tuple[int, int]]) -> None:
        self._write("DELETE FROM output_backlog WHERE first = ? AND last = ?", runs)
