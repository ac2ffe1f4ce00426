"""`--after`: a cluster waits until other jobs have succeeded, and is held if one of them does not."""

from __future__ import annotations

from jobyard.model import lifecycle
from jobyard.model.ids import JobId, parse_id
from jobyard.model.job import Cluster, Gate, HoldCode, State
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn


def prerequisites_of(cluster: Cluster) -> list[JobId]:
    return [parse_id(text) for text in cluster.ad.get("AfterJobs", "").split(",") if text]


def _gate_for(store: Reader, prerequisites: list[JobId]) -> Gate:
    gate = Gate.OPEN
    for prerequisite in prerequisites:
        counts = store.counts(prerequisite)
        if counts[State.FAILED] or counts[State.REMOVED] or not any(counts):
            return Gate.FAILED
        if counts[State.SUCCEEDED] < sum(counts):
            gate = Gate.WAITING
    return gate


def update_gates(turn: Turn) -> None:
    ledger = turn.ledger
    ledger.flush()
    dependents: set[int] = set()
    for cluster_id, keys in turn.outcomes.items():
        dependents.update(ledger.dependents_of_jobs(min(keys), max(keys)))
        dependents.update(ledger.dependents_of_cluster(cluster_id, _gate_for(ledger, [JobId(cluster_id)])))
    for cluster_id in sorted(dependents):
        turn.guarded_cluster(cluster_id, update_gate)


def update_gate(turn: Turn, cluster_id: int) -> Gate:
    ledger = turn.ledger
    ledger.flush()
    cluster = ledger.cluster(cluster_id)
    if cluster is None or cluster.gate is Gate.OPEN:
        return Gate.OPEN
    prerequisites = prerequisites_of(cluster)
    gate = _gate_for(ledger, prerequisites)
    if gate is not cluster.gate:
        ledger.set_gate(cluster_id, gate, prerequisites)
        keys = ledger.keys_in_states((State.IDLE, State.HELD), *JobId(cluster_id).keys, in_queue=True)
        for job in turn.jobs(keys):
            if job.state is State.IDLE:
                turn.change(job, [])
            elif gate is not Gate.FAILED and job.get("HoldReasonCode") == HoldCode.PREREQUISITE_FAILED:
                turn.change(job, lifecycle.release(job, "the jobs that it runs after were retried", turn.now))
    return gate
