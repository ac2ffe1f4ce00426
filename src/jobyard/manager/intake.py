"""`max_idle` and `max_materialize`: a cluster's jobs enter the queue a few at a time.

All of them are stored at submit. Those not yet admitted wait in no line and, as in HTCondor, are not listed.
"""

from __future__ import annotations

import itertools
import math

from jobyard.model import policy
from jobyard.model.ids import JobId, job_key, proc_of
from jobyard.model.job import ACTIVE, UNFINISHED
from jobyard.store.turn import Turn

LIMITS = ("JobMaterializeMaxIdle", "JobMaterializeLimit")


def admit_more(turn: Turn) -> None:
    for cluster_id in sorted(turn.clusters_with_intake):
        turn.guarded_cluster(cluster_id, _admit)


def _admit(turn: Turn, cluster_id: int) -> None:
    ledger = turn.ledger
    ledger.flush()
    cluster = ledger.cluster(cluster_id)
    if cluster is None or cluster.admitted is None:
        return
    first, last = JobId(cluster_id).keys
    boundary = job_key(cluster_id, cluster.admitted)
    following = next(ledger.queued_jobs(boundary, last), None)
    if following is None:
        ledger.set_admitted(cluster_id, None)
        return
    most_waiting, most = (max(1, policy.number_of(following, name, turn.now) or math.inf) for name in LIMITS)
    states = ledger.queued_states(first, boundary - 1)
    # Held jobs count as waiting, so a sweep whose jobs all get held stops early.
    waiting = sum(states[state] for state in UNFINISHED - ACTIVE)
    room = min(most_waiting - waiting, most - sum(states[state] for state in UNFINISHED), last - boundary)
    keys = [job.key for job in itertools.islice(ledger.queued_jobs(boundary, last), max(0, int(room)))]
    if keys:
        ledger.set_admitted(cluster_id, proc_of(keys[-1]) + 1)
    for job in turn.jobs(keys):
        turn.change(job, [])
