"""Whether jobs can go any further without the user's help."""

from __future__ import annotations

import time
from typing import Any

from jobyard.model import policy
from jobyard.model.access import Caller
from jobyard.model.ids import JobId, job_key
from jobyard.model.job import UNFINISHED, Cluster, Gate, State
from jobyard.model.machine import Machine
from jobyard.model.matching import Mismatch, match
from jobyard.model.workflow import IN_QUEUE
from jobyard.store.reader import Reader

from .actions import never_runs
from .gates import prerequisites_of
from .listings import counts_by_name, nodes_by_name
from .selection import known_ids
from .workflows.views import moves_by_itself, node_counts, workflow_at

_MOST_EXAMINED = 10


def progress(
    store: Reader, caller: Caller, texts: list[str], machine: Machine, seen: set[JobId]
) -> dict[str, Any]:
    """With no ids, of the caller's clusters that have unfinished jobs, or had when added to `seen`."""
    if not texts:
        seen.update(
            JobId(tally.cluster)
            for tally in store.unfinished_tallies()
            if caller.confined_to in (None, tally.uid) and store.workflows.owner_of(tally.cluster) is None
        )
    ids = known_ids(store, texts) if texts else sorted(seen)
    counts = {job_id: store.counts(job_id) for job_id in ids}
    totals = [sum(row[state] for row in counts.values()) for state in State]
    settled = not _any_can_move(store, counts)
    flows = {job_id: flow for job_id in ids if (flow := workflow_at(store, job_id.cluster))}
    shown = counts | {job_id: node_counts(flow, _state_of(counts[job_id])) for job_id, flow in flows.items()}
    obstacle = None
    if not (settled or any(row[State.RUNNING] for row in shown.values())):
        members = [JobId(m) for flow in flows.values() for m in store.workflows.queued_members(flow.id)]
        obstacle = _obstacle(store, counts | {m: store.counts(m) for m in members[:_MOST_EXAMINED]}, machine)
    return {
        "counts": counts_by_name(totals),
        **({"nodes": nodes_by_name(shown.values())} if flows else {}),
        "settled": settled,
        "obstacle": obstacle,
        "succeeded": settled and totals[State.SUCCEEDED] == sum(totals),
        "unsuccessful": [str(i) for i, row in counts.items() if settled and row[State.SUCCEEDED] < sum(row)],
    }


def _state_of(one_job: list[int]) -> State:
    return State(one_job.index(1))


def _obstacle(store: Reader, counts: dict[JobId, list[int]], machine: Machine) -> str | None:
    """Such a job is still waited for: an edit or a change of configuration lets it run."""
    for job_id in [job_id for job_id, row in counts.items() if row[State.IDLE]][:_MOST_EXAMINED]:
        if not store.any_in_line(*job_id.keys):
            job = store.first_in_state(State.IDLE, *job_id.keys)
            if isinstance(result := match(job, machine, time.time()), Mismatch):
                return never_runs(job, result)
    return None


def _any_can_move(store: Reader, counts: dict[JobId, list[int]]) -> bool:
    """A job that waits for others can move while any of them, however indirectly awaited, can."""
    now = time.time()
    pending, seen = list(counts), set(counts)
    members: set[JobId] = set()
    while pending:
        job_id = pending.pop()
        row = counts.get(job_id) or store.counts(job_id)
        if not any(row[state] for state in UNFINISHED):
            if job_id in members:  # its workflow has yet to hear of that
                return True
            continue
        if flow := workflow_at(store, job_id.cluster):
            if moves_by_itself(flow, _state_of(row)):
                return True
            if not row[State.HELD]:
                awaited = set(map(JobId, store.workflows.nodes(flow.id).clusters_in(IN_QUEUE)))
                members |= awaited
                pending += sorted(awaited - seen, reverse=True)
                seen |= awaited
            continue
        if row[State.RUNNING] or row[State.SUSPENDED] or row[State.REMOVING]:
            return True
        if (cluster := store.cluster(job_id.cluster)) is None:
            continue
        if row[State.IDLE] and _any_idle_is_free(store, cluster, job_id):
            return True
        held = store.held_with_prospects(*job_id.keys)
        if any(job.attempt is not None or policy.release_time(job, now) is not None for job in held):
            return True
        if row[State.IDLE]:
            awaited = {*prerequisites_of(cluster), *([] if cluster.admitted is None else [JobId(cluster.id)])}
            awaited -= seen
            seen |= awaited
            pending += awaited
    return False


def _any_idle_is_free(store: Reader, cluster: Cluster, job_id: JobId) -> bool:
    """Whether an idle job waits for nothing but the machine."""
    first, last = job_id.keys
    if cluster.gate is not Gate.OPEN:
        return store.any_in_line(first, last)
    if cluster.admitted is None:
        return True
    return store.queued_states(first, min(last, job_key(cluster.id, cluster.admitted) - 1))[State.IDLE] > 0
