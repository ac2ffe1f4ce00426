"""Reads a bounded part of a workflow's graph."""

from __future__ import annotations

import json
from collections.abc import Iterator
from typing import NamedTuple

from jobyard.model.dag import JOB, Join
from jobyard.model.ids import JobId
from jobyard.model.workflow import Stage, Try

from .view import View


class Vertex(NamedTuple):
    name: str
    kind: str
    stage: Stage
    cluster: int | None
    attempt: Try


class Graphs(View):
    def nodes(self, workflow: int, count: int) -> Iterator[Vertex]:
        """The first, in the order of their declarations."""
        first = JobId(workflow).keys[0]
        sql = """SELECT node -> 'name', node ->> 'kind', stage, cluster, attempt FROM nodes
                 WHERE key >= ? AND key < ? ORDER BY key"""
        for name, kind, stage, cluster, attempt in self._rows(sql, first, first + count):
            yield Vertex(json.loads(name), kind or JOB, Stage(stage), cluster, Try(**json.loads(attempt)))

    def joins(self, workflow: int, count: int) -> Iterator[Join]:
        """As far as they lie among the first nodes."""
        among = "(SELECT json_group_array(value) FROM json_each({}) WHERE value < ?2)"
        sql = f"""SELECT {among.format("parents")}, {among.format("children")} FROM joins WHERE key IN
                      (SELECT ?1 + value FROM nodes CROSS JOIN json_each(above)
                       WHERE nodes.key >= ?1 AND nodes.key < ?1 + ?2)
                  ORDER BY key"""
        joins = (Join(*map(json.loads, row)) for row in self._rows(sql, JobId(workflow).keys[0], count))
        return (join for join in joins if join.parents)

    def queued(self, workflow: int) -> Iterator[tuple[list[int] | None, int]]:
        """Each `Try.live` among the nodes whose jobs are in the queue, and how many have it."""
        sql = "SELECT attempt -> 'live', count(*) FROM nodes WHERE workflow = ? AND stage = ? GROUP BY 1"
        return (
            (live and json.loads(live), count) for live, count in self._rows(sql, workflow, int(Stage.QUEUED))
        )
