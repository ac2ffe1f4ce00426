"""A workflow's nodes with their states, and the joins between them."""

from __future__ import annotations

from jobyard.errors import InputError
from jobyard.model.access import Caller
from jobyard.model.dag import JOB
from jobyard.model.ids import JobId
from jobyard.model.workflow import Stage
from jobyard.store.graphs import Graphs, Vertex
from jobyard.store.reader import Reader

from ..selection import own_job
from ..workflows.views import workflow_at
from .health import Row

MOST_NODES = 20_000
STATES = ("waiting", "ready", "pre", "idle", "running", "held", "post", "succeeded", "failed", "futile")

_MOST_ENDS = 200_000
_STATE_OF = {
    Stage.WAITING: "waiting",
    **dict.fromkeys((Stage.READY, Stage.PARKED, Stage.READING), "ready"),
    **dict.fromkeys((Stage.PRE_READY, Stage.PRE), "pre"),
    **dict.fromkeys((Stage.POST_READY, Stage.POST), "post"),
    Stage.DONE: "succeeded",
    Stage.FAILED: "failed",
    Stage.FUTILE: "futile",
}


def _queued_state(live: list[int] | None) -> str:
    _, running, held = live or (0, 0, 0)
    return "running" if running else "held" if held else "idle"


def _node(node: Vertex) -> Row:
    attempt = node.attempt
    return {
        "name": node.name,
        "kind": node.kind or JOB,
        "state": _STATE_OF.get(attempt.undeferred(node.stage)) or _queued_state(attempt.live),
        "cluster": attempt.job or node.cluster,
        "retries": attempt.retry,
        "details": attempt.details or None,
    }


def graph(store: Reader, caller: Caller, text: str, limit: int) -> Row:
    cluster = own_job(store, caller, text, "see the graph of").cluster
    flow, job = workflow_at(store, cluster.id), store.job(JobId(cluster.id).keys[0])
    if not (flow and job):
        member = store.workflows.owner_of(cluster.id)
        hint = f"it is part of workflow {member}" if member else "`jobyard list submissions` shows which are"
        raise InputError(f"job {cluster.id} is not a workflow\n  {hint}")
    view = Graphs(store, caller)
    counts = dict.fromkeys(STATES, 0)
    for stage, state in _STATE_OF.items():
        counts[state] += flow.standing.stages[stage]
    for step in store.workflows.nodes(flow.id).in_stage(Stage.DEFERRED):
        counts[_STATE_OF[step.attempt.undeferred(step.stage)]] += 1
    for live, count in view.queued(flow.id):
        counts[_queued_state(live)] += count
    nodes, joins, room = [_node(node) for node in view.nodes(flow.id, limit)], [], _MOST_ENDS
    for join in view.joins(flow.id, limit):
        if (room := room - len(join.parents) - len(join.children)) < 0:
            break
        joins.append({"parents": join.parents, "children": join.children})
    return {
        "id": flow.id,
        "name": job.batch or None,
        "state": job.state.name.lower(),
        "node_count": flow.outline.nodes,
        "counts": counts,
        "truncated": room < 0 or len(nodes) < flow.outline.nodes,
        "nodes": nodes,
        "joins": joins,
    }
