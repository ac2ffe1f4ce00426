"""Turns a checked DAG into rows for the store, outside the writer's thread."""

from __future__ import annotations

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field, fields
from itertools import islice
from operator import attrgetter
from typing import Any

from jobyard.model.dag import FINAL, SUBDAG, Dag, Node, collector_paused
from jobyard.model.ids import JobId, job_key
from jobyard.model.job import State
from jobyard.model.workflow import Outline, Stage, Standing, Try
from jobyard.store.database import encode
from jobyard.store.nodes import Table, try_as_json
from jobyard.store.reader import Reader
from jobyard.submit.dag import Rescue

_ROWS_A_COMMIT = 4000


@dataclass
class Inheritance:
    """What a workflow takes over from an earlier run of the same file. Nodes go by their names."""

    done: set[str] = field(default_factory=set)
    subdags: dict[str, Try] = field(default_factory=dict)
    ignores_rescue: bool = False
    overruled: set[str] = field(default_factory=set)
    """Those that only a rescue file from before that run calls done."""


def inheritance_from(
    store: Reader, workflow: int | None, identity: str, rescue: Rescue | None, ignores_rescue: bool
) -> Inheritance:
    """A workflow that succeeded leaves nothing to take over, nor does one of another file or directory."""
    earlier = None if workflow is None else store.workflows.get(workflow)
    if not earlier or earlier.identity != identity or store.counts(JobId(earlier.id, 0))[State.SUCCEEDED]:
        return Inheritance(ignores_rescue=ignores_rescue)
    job = store.job(job_key(earlier.id, 0))
    ended = (job.finished or job.get("EnteredCurrentStatus")) if job else 0
    overruled = rescue.done if rescue and rescue.written is not None and rescue.written < ended else []
    nodes = store.workflows.nodes(earlier.id)
    subdags = {step.node.name: step.attempt.following(step.node, 0) for step in nodes.subdags()}
    return Inheritance(set(nodes.names([Stage.DONE])), subdags, ignores_rescue, set(overruled))


@dataclass
class Layout:
    outline: Outline
    standing: Standing
    parts: list[tuple[Table, str]]
    inherited: int
    """How many nodes are done only because an earlier run did them."""


@collector_paused()
def digest_of(dag: Dag) -> str:
    """Of what runs, and in which order."""
    digest = hashlib.sha256()
    nodes = map(
        attrgetter(*(each.name for each in fields(Node) if each.name not in ("source", "line"))), dag.nodes
    )
    for rows in (nodes, dag.joins, (each.text for each in dag.descriptions), dag.max_jobs.items()):
        for part in _in_parts(rows):
            digest.update(part.encode())
    return digest.hexdigest()


@collector_paused()
def lay_out(dag: Dag, digest: str, inheritance: Inheritance) -> Layout:
    nodes, standing = dag.nodes, Standing()
    declared = [node.done and node.name not in inheritance.overruled for node in nodes]
    done = [
        is_declared or (node.name in inheritance.done and node.kind != FINAL)
        for node, is_declared in zip(nodes, declared, strict=True)
    ]
    above: list[list[int]] = [[] for _ in nodes]
    below: list[list[int]] = [[] for _ in nodes]
    waiting = [0] * len(nodes)
    joins = []
    for number, (parents, children) in enumerate(dag.joins):
        unmet = 0
        for parent in parents:
            below[parent].append(number)
            unmet += not done[parent]
        for child in children:
            above[child].append(number)
            waiting[child] += unmet > 0
        joins.append((number, unmet, parents, children))
    categories = {name: (number, limit) for number, (name, limit) in enumerate(dag.max_jobs.items())}
    untried = Try(ignores_rescue=inheritance.ignores_rescue)

    def rows() -> Iterator[tuple[Any, ...]]:
        waits, pre_ready, ready, is_done = map(int, (Stage.WAITING, Stage.PRE_READY, Stage.READY, Stage.DONE))
        for index, node in enumerate(nodes):
            first = pre_ready if node.pre else ready
            stage = is_done if done[index] else waits if waiting[index] or node.kind == FINAL else first
            standing.stages[stage] += 1
            attempt = try_as_json(inheritance.subdags.get(node.name, untried)) if node.kind == SUBDAG else {}
            category = categories.get(node.category or "", (None, None))
            numbers = (index, stage, first, waiting[index], node.priority, *category)
            yield *numbers, attempt, node.to_json(), above[index], below[index]

    tables: dict[Table, Iterable[Any]] = {
        "nodes": rows(),
        "joins": joins,
        "descriptions": enumerate(dag.descriptions),
    }
    parts = [(table, part) for table, its_rows in tables.items() for part in _in_parts(its_rows)]
    final = next((index for index, node in enumerate(nodes) if node.kind == FINAL), None)
    sizes = len(nodes), len(joins), len(dag.descriptions)
    outline = Outline(dag.path, digest, *sizes, final, dag.status_file, dag.dot_file)
    return Layout(outline, standing, parts, sum(done) - sum(declared))


def _in_parts(rows: Iterable[Any]) -> Iterator[str]:
    remaining = iter(rows)
    while part := list(islice(remaining, _ROWS_A_COMMIT)):
        yield encode(part)
