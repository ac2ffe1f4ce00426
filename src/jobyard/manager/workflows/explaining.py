"""`jobyard why` of a workflow: how it stands, and then the nodes that are to blame."""

from __future__ import annotations

import os
from collections.abc import Callable, Iterator
from typing import Any

from jobyard.model import dag
from jobyard.model.ids import job_key
from jobyard.model.job import UNFINISHED, Job, State
from jobyard.model.workflow import (
    IN_QUEUE,
    LIMITS,
    MAX_IDLE,
    MAX_JOBS,
    MEMBER_OF,
    PENDING,
    Stage,
    Step,
    Workflow,
)
from jobyard.store.database import UnreadableRowError
from jobyard.store.reader import Reader
from jobyard.units import format_duration, plural

from .tries import with_true_advice

Explanation = dict[str, Any]

_MOST_FAILURES = 3
_MOST_EXAMINED = 5000
_SAID_OF_THE_WHOLE = ("jobyard retry", "jobyard why")


def explain(
    store: Reader, workflow: int, now: float, explain_cluster: Callable[[int], list[Explanation]]
) -> list[Explanation]:
    """Empty if the store has only its job."""
    job = store.job(job_key(workflow, 0))
    assert job is not None
    try:
        flow = store.workflows.get(workflow)
        return _explain(store, job, flow, now, explain_cluster) if flow else []
    except UnreadableRowError as error:
        state = job.state.name.lower()
        verdict = f"is {state}" if job.state in UNFINISHED else f"has ended as {state}"
        removal = [f"or jobyard rm {workflow}, and submit its file again"] if job.state in UNFINISHED else []
        return [
            {
                "job": job.id,
                "state": state,
                "count": 1,
                "reason": f"{verdict}, and the store is damaged: {error}",
                "note": None,
                "next_steps": ["jobyard doctor", *removal],
            }
        ]


def _explain(
    store: Reader, job: Job, flow: Workflow, now: float, explain_cluster: Callable[[int], list[Explanation]]
) -> list[Explanation]:
    nodes = store.workflows.nodes(flow.id)
    culprit = None if flow.standing.culprit is None else nodes.at(flow.standing.culprit)
    ended = nodes.in_stage(Stage.FAILED, _MOST_EXAMINED)
    stopped = sum(step.attempt.is_stopped for step in ended)
    failed = [step for step in ended if not step.attempt.is_stopped]
    failed = sorted(failed, key=lambda step: step.index != flow.standing.culprit)[:_MOST_FAILURES]
    queued = [step for stage in IN_QUEUE for step in nodes.in_stage(stage, _MOST_EXAMINED)]
    # One whose job is held, one whose job waits, and one whose job runs.
    telling = [next((s for s in queued if s.attempt.live and s.attempt.live[i]), None) for i in (2, 0, 1)]
    lines = [f"node {step.node.name} failed: {step.attempt.details}" for step in failed]
    if (more := flow.standing.stages[Stage.FAILED] - len(failed) - stopped) > 0:
        lines.append(f"and {more:,} more failed")
    if stopped:
        lines.append(f"{plural(stopped, 'node')} failed only by being stopped")
    if job.state is State.RUNNING:
        lines += _delays(store, job, flow, now)
    explanations = [
        {
            "job": job.id,
            "state": job.state.name.lower(),
            "count": 1,
            "reason": f"{_verdict(job, flow, culprit)}: {_tally(job, flow)}",
            "note": None,
            "details": [*lines, *(f"warning: {warning}" for warning in flow.standing.warnings)],
            "next_steps": with_true_advice(store, job, _next_steps(job, flow)),
            "workflow": os.path.basename(flow.outline.path),
        }
    ]
    blamed = {step.index: step for step in (*failed, *telling) if step}
    for step in blamed.values():
        for cluster_id in _clusters_to_blame(step):
            first, *rest = explain_cluster(cluster_id)
            if step.stage is Stage.FAILED and first["state"] == "succeeded":
                continue
            if step.stage is Stage.FAILED:
                steps = first["next_steps"]
                first["next_steps"] = [each for each in steps if not each.startswith(_SAID_OF_THE_WHOLE)]
            explanations += [{**first, "node": step.node.name}, *(rest if "workflow" in first else ())]
    return explanations


def _clusters_to_blame(step: Step) -> list[int]:
    """Its job, and the script that came after that."""
    clusters = (step.attempt.job, step.cluster) if step.stage is Stage.FAILED else (step.cluster,)
    return [cluster_id for cluster_id in dict.fromkeys(clusters) if cluster_id]


def _verdict(job: Job, flow: Workflow, culprit: Step | None) -> str:
    standing = flow.standing
    aborted = f", aborted by node {culprit.node.name}" if culprit else ""
    match job.state:
        case State.HELD:
            return f"is held ({job.get('HoldReason')}), and starts no node"
        case State.SUSPENDED:
            return "is suspended, and starts no node"
        case State.REMOVED:
            return f"was removed ({job.get('RemoveReason')})"
        case State.REMOVING:
            return "was removed, and " + (
                "waits for its jobs to end" if standing.final_is_due else "runs its FINAL node"
            )
        case State.SUCCEEDED if not standing.final_is_due and standing.dag_status != dag.DAG_OK:
            return f"succeeded, since its FINAL node did{aborted}"
        case State.SUCCEEDED:
            return f"succeeded{aborted}"
        case State.FAILED:
            return f"failed{aborted}"
    return f"is ending{aborted}" if culprit else "is running"


def _tally(job: Job, flow: Workflow) -> str:
    standing = flow.standing
    idle, running, held = standing.looks
    waiting = standing.count(Stage.WAITING, *PENDING)
    counts = {
        "failed": standing.stages[Stage.FAILED],
        "cannot run because of that": standing.stages[Stage.FUTILE],
        "running": running,
        "idle": idle,
        "held": held,
        "yet to start" if job.state in UNFINISHED else "never started": waiting,
    }
    done = f"{standing.stages[Stage.DONE]:,} of {plural(flow.outline.nodes, 'node')} done"
    return ", ".join([done, *(f"{count:,} {what}" for what, count in counts.items() if count)])


def _delays(store: Reader, job: Job, flow: Workflow, now: float) -> Iterator[str]:
    standing, nodes = flow.standing, store.workflows.nodes(flow.id)
    for step in nodes.in_stage(Stage.PARKED, 1):
        assert step.category is not None
        limit = f"MAXJOBS {step.node.category} {step.category.limit}"
        yield f"node {step.node.name} waits for a place under {limit}"
    for step in nodes.in_stage(Stage.DEFERRED, 1):
        pause = format_duration(max(1, (step.attempt.deferred_until or now) - now))
        yield f"node {step.node.name} has a script that asked to run again, in {pause}"
    for step in nodes.in_stage(Stage.READING, 1):
        yield f"node {step.node.name} is having its file read"
    if standing.lacks_room:
        yield "its nodes wait because you have as many unfinished jobs as this yard allows"
    elif standing.stages[Stage.READY]:
        used = {MAX_JOBS: standing.stages[Stage.QUEUED], MAX_IDLE: standing.jobs[0] + standing.jobs[2]}
        for name, amount in used.items():
            if 0 < (limit_now := job.get(name, LIMITS[name])) <= amount:
                ready = plural(standing.stages[Stage.READY], "node")
                yield f"{ready} could start, but for {name} = {limit_now}, which `jobyard edit` changes"


def _next_steps(job: Job, flow: Workflow) -> list[str]:
    if flow.standing.is_damaged and job.state is State.HELD:
        return [f"jobyard rm {flow.id}, and submit its file again"]
    if job.state in (State.HELD, State.SUSPENDED):
        return [f"jobyard {'release' if job.state is State.HELD else 'continue'} {flow.id}"]
    if job.state is State.REMOVING:
        return [] if flow.standing.final_is_due else [f"jobyard rm {flow.id} again stops that node too"]
    if flow.standing.stages[Stage.FAILED] or job.state in (State.FAILED, State.REMOVED):
        step = f"jobyard retry {flow.id}, which runs only what failed or never ran"
        if job.state not in UNFINISHED and job.get(MEMBER_OF) is None:
            step += f"; if you change {os.path.basename(flow.outline.path)}, submit it again instead"
        return [step]
    return []
