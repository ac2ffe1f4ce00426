"""Jobs grouped as they were submitted: by workflow, or else by owner and batch name, or else by cluster."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Sequence
from dataclasses import dataclass

from jobyard.classad import from_json, unparse
from jobyard.errors import InputError, UnknownJobError
from jobyard.manager.listings import counts_by_name, nodes_by_name
from jobyard.model import workflow
from jobyard.model.access import Caller
from jobyard.model.ids import JobId, cluster_of, job_key, parse_id, proc_of
from jobyard.model.job import Job, State
from jobyard.store.reader import Reader
from jobyard.store.submissions import Submission, Submissions
from jobyard.units import plural

from ..selection import first_job
from ..workflows.views import node_counts, workflow_at
from .health import Row, health, number_or_none, text_or_none

LARGEST_PAGE = 10_000
MOST_JOBS = 10_000

_MOST_CLUSTERS = 100
_PAGE_SECONDS = 1.0
_PAGE_JOBS = 20_000
_NEWEST = (2**62, 0)
_SUMMARY = """
    ClusterId ProcId JobStatus Cmd Argv0 Args Arguments QDate EnteredCurrentStatus JobCurrentStartDate
    CompletionDate NumJobStarts RemoteHost RemoteWallClockTime MemoryUsage ExitCode ExitBySignal ExitSignal
    HoldReason RemoveReason DAGNodeName DAGScriptNode DAGScript
    """.split()  # noqa: SIM905


@dataclass
class Query:
    scope: str
    owner: str | None
    name: str | None
    jobs: int
    limit: int
    page: str | None


def page(store: Reader, caller: Caller, query: Query) -> tuple[list[Row], str | None]:
    """With the token of the next page."""
    view, deadline = Submissions(store, caller), time.monotonic() + _PAGE_SECONDS
    found = view.newest_first(_place(query.page), query.scope, query.owner, query.name)
    rows: list[Row] = []
    jobs = 0
    for submission in found:
        rows.append(_described(store, view, submission, query.jobs))
        jobs += min(query.jobs, sum(submission.counts))
        if len(rows) >= query.limit or jobs >= _PAGE_JOBS or time.monotonic() > deadline:
            return rows, f"{submission.latest}_{submission.key}" if next(found, None) else None
    return rows, None


def _place(token: str | None) -> tuple[int, int]:
    if token is None:
        return _NEWEST
    if (parts := re.fullmatch(r"([0-9]{1,10})_([0-9]{1,19})", token)) and int(parts[2]) < 2**63:
        return int(parts[1]), int(parts[2])
    raise InputError(f"{token[:80]!r} is not a page token\n  pass the one from the last page unchanged")


def one(store: Reader, caller: Caller, text: str, jobs: int) -> Row:
    view = Submissions(store, caller)
    if parts := re.fullmatch(r"([0-9]{1,9})-([0-9]{1,9})", text):
        submission = view.at(job_key(int(parts[1]), int(parts[2])))
    elif (job_id := parse_id(text)).proc is None:
        submission = view.at(job_id.keys[0])
    else:
        submission = view.of_job(first_job(store, job_id))
    if submission is None:
        raise UnknownJobError(f"there is no submission {text[:80]}\n  `jobyard list submissions` lists them")
    return _described(store, view, submission, jobs)


def _id(key: int) -> str:
    return f"{cluster_of(key)}-{proc_of(key)}" if proc_of(key) else str(cluster_of(key))


def _described(store: Reader, view: Submissions, submission: Submission, count: int) -> Row:
    jobs = list(itertools.islice(view.jobs(submission), max(1, count)))
    clusters, cluster_count = view.clusters(submission, _MOST_CLUSTERS)
    flow = None if submission.is_redacted else workflow_at(store, cluster_of(submission.key))
    own = flow and store.job(JobId(flow.id).keys[0])
    first = own or next(iter(jobs), None)
    nodes = node_counts(flow, own.state) if flow and own else None
    row: Row = {
        "id": _id(submission.key),
        "kind": "workflow" if nodes else "batch" if submission.batch else "cluster",
        "name": (own.batch if own else submission.batch) or None,
        "owner": text_or_none(submission.owner),
        "command": first.command_line() if first else [],
        "submitted": number_or_none(first and first.get("QDate")),
        "counts": counts_by_name(submission.counts),
        **({"nodes": nodes_by_name([nodes])} if nodes else {}),
        "clusters": clusters,
        "cluster_count": cluster_count,
        **(
            {"ids": [str(own.cluster.id)], "where": None}
            if own
            else _selection(view, submission, clusters, cluster_count)
        ),
        **health(warning=trouble(nodes, "node") if nodes else trouble(submission.counts, "job")),
    }
    return row | {"jobs": [_summary(job) for job in jobs]} if count else row


def _selection(view: Submissions, submission: Submission, clusters: list[int], count: int) -> Row:
    """What picks out exactly its jobs, in a listing or an action."""
    name = f"JobBatchName =?= {unparse(from_json(submission.batch))}"
    if count > len(clusters) and not submission.batch:  # what is left of a workflow
        clusters, _ = view.clusters(submission, count)
    elif count > len(clusters):
        others = " && ".join(f"{each} is undefined" for each in (workflow.MEMBER_OF, workflow.FILE))
        return {"ids": [], "where": f"Owner =?= {unparse(from_json(submission.owner))} && {name} && {others}"}
    ids = [str(cluster) for cluster in clusters]
    if submission.is_redacted or not any(map(view.is_shared_out, clusters)):
        return {"ids": ids, "where": None}
    return {
        "ids": ids,
        "where": name if submission.batch else '!isString(JobBatchName) || JobBatchName == ""',
    }


def trouble(counts: Sequence[int], noun: str) -> str:
    states = (state for state in (State.HELD, State.FAILED) if counts[state])
    return ", ".join(f"{plural(counts[state], noun)} {state.name.lower()}" for state in states)


def _summary(job: Job) -> Row:
    ad = job.ad()
    return {name: ad[name] for name in _SUMMARY if name in ad}
