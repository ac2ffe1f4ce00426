"""Whether jobs can go any further without the user's help."""

from __future__ import annotations

from typing import Any

from jobyard.model.ids import JobId
from jobyard.model.job import Gate, State
from jobyard.store.reader import Reader

from .gates import prerequisites_of
from .listings import counts_by_name
from .selection import known_ids


def progress(store: Reader, texts: list[str]) -> dict[str, Any]:
    """With no ids, of every cluster that has unfinished jobs."""
    ids = known_ids(store, texts) if texts else sorted({JobId(t.cluster) for t in store.unfinished_tallies()})
    counts = {job_id: store.counts(job_id) for job_id in ids}
    totals = [sum(row[state] for row in counts.values()) for state in State]
    settled = not _any_can_move(store, counts)
    return {
        "counts": counts_by_name(totals),
        "settled": settled,
        "succeeded": settled and totals[State.SUCCEEDED] == sum(totals),
        "unsuccessful": [str(i) for i, row in counts.items() if settled and row[State.SUCCEEDED] < sum(row)],
    }


def _any_can_move(store: Reader, counts: dict[JobId, list[int]]) -> bool:
    """A job behind a gate can move while any job that it waits for, however indirectly, can."""
    pending, seen = list(counts), set(counts)
    while pending:
        job_id = pending.pop()
        row = counts.get(job_id) or store.counts(job_id)
        if row[State.RUNNING] or row[State.SUSPENDED] or row[State.REMOVING]:
            return True
        if not (row[State.IDLE] or row[State.HELD]) or (cluster := store.cluster(job_id.cluster)) is None:
            continue
        if row[State.IDLE] and (cluster.gate is Gate.OPEN or store.any_in_line(*job_id.keys)):
            return True
        if store.any_will_change(*job_id.keys):
            return True
        if row[State.IDLE]:
            prerequisites = set(prerequisites_of(cluster)) - seen
            seen |= prerequisites
            pending += prerequisites
    return False
