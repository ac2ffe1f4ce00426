"""Workflows, and the clusters that they have queued."""

from __future__ import annotations

import json
from typing import Any

from jobyard.errors import newer_format
from jobyard.model.dag import DotFile, StatusFile
from jobyard.model.ids import JobId
from jobyard.model.job import State
from jobyard.model.workflow import FORMAT, IN_QUEUE, Origin, Outline, Phase, Stage, Standing, Workflow

from .database import decoding, encode
from .nodes import Nodes
from .part import Part

_COLUMNS = "id, format, uid, phase, identity, standing, outline, origin"
_FAMILY = """WITH RECURSIVE family (id) AS (
    VALUES (?) UNION SELECT workflows.id FROM family CROSS JOIN workflows ON parent = family.id)"""


def _workflow(row: tuple[Any, ...]) -> Workflow:
    cluster_id, found, uid, phase, identity, *texts = row
    if found > FORMAT:
        raise newer_format(f"workflow {cluster_id}", found, FORMAT)
    with decoding(f"the record of workflow {cluster_id}"):
        standing, outline, origin = map(json.loads, texts)
        for name, kind in (("status_file", StatusFile), ("dot_file", DotFile)):
            outline[name] = outline[name] and kind(*outline[name])
        parts = Standing(**standing), Outline(**outline), Origin(**origin)
        return Workflow(cluster_id, uid, Phase(phase), identity, *parts)


class Workflows(Part):
    def nodes(self, workflow: int) -> Nodes:
        return Nodes(self._db, workflow)

    def get(self, cluster_id: int) -> Workflow | None:
        row = self._value(f"SELECT {_COLUMNS} FROM workflows WHERE id = ?", cluster_id)
        return row and _workflow(row)

    def latest(self, identity: str) -> Workflow | None:
        """Of those that were submitted, and so are no sub-DAG."""
        sql = f"""SELECT {_COLUMNS} FROM workflows WHERE identity = ? AND phase > 0 AND parent IS NULL
                  ORDER BY id DESC LIMIT 1"""
        row = self._value(sql, identity)
        return row and _workflow(row)

    def under_way(self, identity: str | None) -> list[int]:
        sql = f"SELECT id FROM workflows WHERE identity = ? AND phase = {Phase.OPEN:d}"
        return [cluster_id for (cluster_id,) in self._rows(sql, identity)]

    def unfinished(self, phase: Phase = Phase.OPEN) -> dict[int, int | None]:
        """The uid of each."""
        sql = "SELECT id, uid FROM workflows INDEXED BY workflows_unfinished WHERE phase < 2 AND phase = ?"
        return dict(self._rows(sql, int(phase)))

    def refuse_newer(self) -> None:
        """Before a manager starts: it could only hold such a workflow, and so would change it."""
        sql = (
            "SELECT id, format FROM workflows INDEXED BY workflows_unfinished WHERE phase < 2 AND format > ?"
        )
        for cluster_id, found in self._rows(sql, FORMAT):
            raise newer_format(f"workflow {cluster_id} in {self._db.filename}", found, FORMAT)

    def _open(self, uid: int | None, condition: str) -> list[Workflow]:
        sql = f"""SELECT {_COLUMNS} FROM workflows INDEXED BY workflows_unfinished
                  WHERE uid IS ? AND phase < 2 AND phase = {Phase.OPEN:d} AND {condition} ORDER BY id"""
        return list(map(_workflow, self._rows(sql, uid)))

    def with_files_to_read(self, uid: int | None) -> list[Workflow]:
        reading = f"SELECT 1 FROM nodes WHERE workflow = workflows.id AND stage = {Stage.READING:d}"
        return self._open(uid, f"EXISTS ({reading})")

    def with_reports(self, uid: int | None) -> list[Workflow]:
        return self._open(uid, "coalesce(outline ->> 'status_file', outline ->> 'dot_file') IS NOT NULL")

    def add(self, flow: Workflow, parent: int | None) -> None:
        texts = (encode(vars(part)) for part in (flow.standing, flow.outline, flow.origin))
        row = (flow.id, FORMAT, flow.uid, int(flow.phase), parent, flow.identity, *texts)
        self._db.execute("INSERT INTO workflows VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?)", row)

    def save(self, flow: Workflow) -> None:
        sql = "UPDATE workflows SET phase = ?, standing = ? WHERE id = ?"
        self._db.execute(sql, (int(flow.phase), encode(vars(flow.standing)), flow.id))

    def close(self, cluster_id: int) -> None:
        self._db.execute("UPDATE workflows SET phase = ? WHERE id = ?", (int(Phase.FINISHED), cluster_id))

    def discard(self, cluster_id: int) -> None:
        """Of one whose loading was not completed. Any other is left alone."""
        self._db.execute("DELETE FROM workflows WHERE id = ? AND phase = 0", (cluster_id,))
        if self._db.changes():
            self.nodes(cluster_id).discard()

    def owner_of(self, cluster_id: int) -> int | None:
        """The workflow that queued the cluster."""
        workflow: int | None = self._value("SELECT workflow FROM clusters WHERE id = ?", cluster_id)
        return workflow

    def outermost(self, clusters: set[int]) -> dict[int, int]:
        """For each that is a workflow, or belongs to one among them, the outermost such workflow."""
        among = "IN (SELECT value FROM json_each(?))"
        listed = str(list(clusters))
        owners = dict(self._rows(f"SELECT id, workflow FROM clusters WHERE id {among} AND workflow", listed))
        tops = {id: id for (id,) in self._rows(f"SELECT id FROM workflows WHERE id {among}", listed)}
        for cluster_id in sorted(owners):  # a workflow comes before all that it queues
            if owners[cluster_id] in tops:
                tops[cluster_id] = tops[owners[cluster_id]]
        return tops

    def members(self, workflow: int) -> list[int]:
        """Every cluster that it or its sub-DAGs ever queued."""
        sql = f"""{_FAMILY} SELECT json_group_array(clusters.id)
                  FROM family CROSS JOIN clusters ON workflow = family.id"""
        return sorted(json.loads(self._value(sql, workflow)))

    def queued_members(self, workflow: int) -> list[int]:
        """Those of them that have unfinished jobs."""
        stages = ", ".join(f"{stage:d}" for stage in IN_QUEUE)
        sql = f"""{_FAMILY} SELECT json_group_array(cluster)
                  FROM family CROSS JOIN nodes ON workflow = family.id WHERE stage IN ({stages})"""
        return sorted(json.loads(self._value(sql, workflow)))

    def endings(self, cluster_id: int) -> list[tuple[int, int]]:
        """Each exit code among the cluster's finished jobs, with how many had it."""
        sql = f"""SELECT attrs ->> 'ExitCode' AS code, count(*) FROM jobs WHERE key BETWEEN ? AND ?
                  AND state IN ({State.SUCCEEDED:d}, {State.FAILED:d}) AND code IS NOT NULL GROUP BY code"""
        return list(self._rows(sql, *JobId(cluster_id).keys))

    def first_to_fail(self, cluster_id: int) -> int:
        """The key of the job that was the first to fail or be removed."""
        sql = f"""SELECT key FROM jobs WHERE key BETWEEN ? AND ? AND state > {State.SUCCEEDED:d}
                  ORDER BY coalesce(finished, attrs ->> 'CompletionDate'), key LIMIT 1"""
        return int(self._value(sql, *JobId(cluster_id).keys))
