"""Sums by batch, and the checkpoints that are kept."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import zip_longest
from typing import Any

from jobyard import clock
from jobyard.model.access import Caller
from jobyard.model.checkpoints import are_kept, kept
from jobyard.model.ids import JobId, parse_id
from jobyard.model.job import State
from jobyard.store.reader import Reader, Tally

from .cursors import current_cursor
from .selection import known_ids, own_job
from .workflows.views import node_counts, workflow_at


def checkpoints(store: Reader, caller: Caller, text: str) -> list[dict[str, Any]]:
    own_job(store, caller, text, "list the checkpoints of")
    jobs = (job for job in store.jobs(*parse_id(text).keys) if "CheckpointLedger" in job.attrs)
    return [each for job in jobs if are_kept(job, clock.now()) for each in kept(job)]


def counts_by_name(counts: list[int] | tuple[int, ...]) -> dict[str, int]:
    return {state.name.lower(): counts[state] for state in State}


def nodes_by_name(rows: Iterable[Sequence[int]]) -> dict[str, int]:
    """The sums of workflows' `node_counts`, and of any counts of jobs among them."""
    totals = [sum(column) for column in zip_longest(*rows, fillvalue=0)]
    return counts_by_name(totals) | {"futile": totals[len(State)]}


def summary(store: Reader, ids: list[str], also: list[int], limit: int) -> dict[str, Any]:
    """Of the clusters of `ids`, or else of those with unfinished jobs and those in `also`."""
    clusters = {job_id.cluster for job_id in known_ids(store, ids)}
    tallies = [] if ids else list(store.unfinished_tallies())
    listed = {(tally.cluster, tally.batch) for tally in tallies}
    extra = (tally for cluster in clusters.union(also) for tally in store.tallies(cluster))
    tallies += (tally for tally in extra if (tally.cluster, tally.batch) not in listed and any(tally.counts))
    tops = store.workflows.outermost({tally.cluster for tally in tallies})
    batches: dict[tuple[int | None, str | int], list[Tally]] = {}
    for tally in sorted(tallies, key=lambda tally: tally[:2]):
        # A workflow's jobs are one batch with it, whatever their names.
        key = tops.get(tally.cluster) or tally.batch or tally.cluster
        batches.setdefault((tally.uid, key), []).append(tally)
    groups = list(batches.values())
    nodes = {
        group[0].cluster: counts
        for group in groups
        if group[0].cluster in tops and (counts := _nodes(store, group[0]))
    }
    shown = [nodes.get(group[0].cluster) or _totals(group) for group in groups] if nodes else []
    return {
        "batches": [_batch(store, group, nodes.get(group[0].cluster)) for group in groups[:limit]],
        "batch_count": len(batches),
        "counts": counts_by_name(_totals(tallies)),
        **({"nodes": nodes_by_name(shown)} if nodes else {}),
        "left_in_queue": store.left_in_queue(),
        "cursor": current_cursor(store),
    }


def _nodes(store: Reader, tally: Tally) -> list[int] | None:
    flow = workflow_at(store, tally.cluster)
    return node_counts(flow, State(tally.counts.index(1))) if flow else None


def _totals(tallies: list[Tally]) -> list[int]:
    return [sum(tally.counts[state] for tally in tallies) for state in State]


def _batch(store: Reader, tallies: list[Tally], nodes: list[int] | None) -> dict[str, Any]:
    first = next(store.jobs(*JobId(tallies[0].cluster).keys))
    return {
        "name": tallies[0].batch or None,
        "owner": first.get("Owner"),
        "command": first.command_line(),
        "submitted": first.get("QDate"),
        "clusters": [tally.cluster for tally in tallies],
        "counts": counts_by_name(_totals(tallies)),
        **({"nodes": nodes_by_name([nodes])} if nodes else {}),
    }
