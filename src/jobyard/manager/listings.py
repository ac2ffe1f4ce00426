"""Pages of ads, and sums by batch."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from jobyard.errors import InputError
from jobyard.model.access import Caller
from jobyard.model.checkpoints import are_kept, kept
from jobyard.model.ids import JobId, parse_id
from jobyard.model.job import Job, State
from jobyard.store.database import encode
from jobyard.store.reader import ALL_KEYS, Reader, Tally

from .cursors import current_cursor
from .selection import constraint, known_ids, own_job
from .workflows.views import node_counts, with_members, workflow_at

SCOPES = ("queue", "history", "all")
LARGEST_PAGE = 10_000

_PAGE_SECONDS = 2.0
_PAGE_BYTES = 8 << 20


@dataclass
class Query:
    ids: list[str] = field(default_factory=list)
    scope: str = "all"
    where: str | None = None
    attrs: list[str] = field(default_factory=list)
    limit: int = 1000
    page: str | None = None


def page(store: Reader, query: Query) -> tuple[str, str | None]:
    """A JSON array of ads, and the token of the next page. A page may be short of its limit, even empty."""
    matches = constraint(query.where)
    deadline = time.monotonic() + _PAGE_SECONDS
    ads: list[str] = []
    size = 0
    jobs = _scan(store, query)
    named = {job_id.keys[0] for job_id in map(parse_id, query.ids) if job_id.proc is not None}
    for job in jobs:
        is_listed = not job.is_deferred or job.state is not State.IDLE or job.key in named
        if is_listed and matches(job):
            ads.append(encode(chosen(job.ad(), query.attrs)))
            size += len(ads[-1])
        if len(ads) >= query.limit or size > _PAGE_BYTES or time.monotonic() > deadline:
            token = None if next(jobs, None) is None else f"{job.key}_{job.finished or 0.0!r}"
            return "[" + ",".join(ads) + "]", token
    return "[" + ",".join(ads) + "]", None


def chosen(ad: dict[str, Any], names: list[str]) -> dict[str, Any]:
    if not names:
        return ad
    if all(name in ad for name in names):
        return {name: ad[name] for name in names}
    spellings = {name.lower(): name for name in ad}
    return {spellings[n.lower()]: ad[spellings[n.lower()]] for n in names if n.lower() in spellings}


def _scan(store: Reader, query: Query) -> Iterator[Job]:
    ids = with_members(store, known_ids(store, query.ids), only_queued=query.scope == "queue")
    last_key, last_finished = _position(query.page) if query.page else (-1, math.inf)
    if query.scope == "history" and not ids:
        yield from store.history((last_finished, last_key))
        return
    scan = {"queue": store.queued_jobs, "history": store.finished_jobs, "all": store.jobs}[query.scope]
    for first, last in [job_id.keys for job_id in ids] or [ALL_KEYS]:
        if last > last_key:
            yield from scan(max(first, last_key + 1), last)


def _position(token: str) -> tuple[int, float]:
    key, _, finished = token.partition("_")
    try:
        if 0 <= int(key) < ALL_KEYS[1] and math.isfinite(float(finished)):
            return int(key), float(finished)
    except ValueError:
        pass
    raise InputError(f"{token[:80]!r} is not a page token\n  pass the one from the last page unchanged")


def checkpoints(store: Reader, caller: Caller, text: str) -> list[dict[str, Any]]:
    own_job(store, caller, text, "list the checkpoints of")
    jobs = (job for job in store.jobs(*parse_id(text).keys) if "CheckpointLedger" in job.attrs)
    return [each for job in jobs if are_kept(job, time.time()) for each in kept(job)]


def counts_by_name(counts: list[int] | tuple[int, ...]) -> dict[str, int]:
    return {state.name.lower(): counts[state] for state in State}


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
        **({"nodes": counts_by_name([sum(column) for column in zip(*shown, strict=True)])} if nodes else {}),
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
        **({"nodes": counts_by_name(nodes)} if nodes else {}),
    }
