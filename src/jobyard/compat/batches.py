"""`condor_q`'s default view: one row for each batch name, or for each cluster that has none."""

from __future__ import annotations

from collections import Counter

from .connection import IDS_PER_REQUEST
from .tables import Column, attribute_column, date, table
from .view import HELD, IDLE, RUNNING, SUSPENDED, id_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterator

    from jobyard.client.results import Ad

    from .connection import Connection

_NODE_JOBS = {"running": "DAG_JobsRunning", "idle": "DAG_JobsIdle", "held": "DAG_JobsHeld"}
READS = ("JobBatchName", "QDate", "DAG_NodesTotal", "DAG_NodesDone", "DAGScript", *_NODE_JOBS.values())

_MOST_BATCHES = 10_000  # in one summary


def batch_table(yard: Connection, ads: list[Ad]) -> Iterator[str]:
    batches: dict[str | int, list[Ad]] = {}
    for ad in ads:
        batches.setdefault(ad.get("JobBatchName") or ad["ClusterId"], []).append(ad)
    flows = {key for key, jobs in batches.items() if any(map(_is_workflow, jobs))}
    done, total = _sizes(
        yard, sorted({ad["ClusterId"] for key in batches.keys() - flows for ad in batches[key]})
    )
    rows = [
        _workflow_row(key, jobs)
        if key in flows
        else _row(key, jobs) | {"done": done[key], "total": total[key]}
        for key, jobs in batches.items()
    ]
    counted = {"DONE": "done", "RUN ": "running", "IDLE": "idle", "HOLD": "held", "TOTAL": "total"}
    if rows and not any(row["held"] for row in rows):
        del counted["HOLD"]
    columns = [
        attribute_column("OWNER", 0, "owner"),
        attribute_column("BATCH_NAME", 0 if rows else -12, "name"),
        attribute_column("SUBMITTED", 12, "submitted"),
        *(_count_column(heading, name) for heading, name in counted.items()),
        attribute_column("JOB_IDS", 0, "ids"),
    ]
    return table(columns, rows)


def _count_column(heading: str, name: str) -> Column:
    return Column(heading, 6, lambda row: row[name] or "_")


def _sizes(yard: Connection, clusters: list[int]) -> tuple[Counter[str | int], Counter[str | int]]:
    """How many jobs of each batch have finished, and how many it has in all."""
    done: Counter[str | int] = Counter()
    total: Counter[str | int] = Counter()
    for start in range(0, len(clusters), IDS_PER_REQUEST):
        for batch in yard.summary(*clusters[start : start + IDS_PER_REQUEST], limit=_MOST_BATCHES)["batches"]:
            key, counts = batch["name"] or batch["clusters"][0], batch["counts"]
            done[key] += counts["succeeded"] + counts["failed"] + counts["removed"]
            total[key] += sum(count for count in counts.values() if isinstance(count, int))
    return done, total


def _row(key: str | int, jobs: list[Ad]) -> Ad:
    first, last = jobs[0], jobs[-1]
    statuses = Counter(job["JobStatus"] for job in jobs)
    if first["ClusterId"] != last["ClusterId"]:
        ids = f"{id_of(first)} ... {id_of(last)}"
    else:
        ids = id_of(first) + ("" if first is last else f"-{last['ProcId']}")
    return {
        "owner": first["Owner"],
        "name": key if isinstance(key, str) else f"ID: {key}",
        "submitted": date(first["QDate"]),
        "running": statuses[RUNNING] + statuses[SUSPENDED],
        "idle": statuses[IDLE],
        "held": statuses[HELD],
        "ids": ids,
    }


def _is_workflow(ad: Ad) -> bool:
    return type(ad.get("DAG_NodesTotal")) is int and type(ad.get("DAG_NodesDone")) is int


def _workflow_row(key: str | int, jobs: list[Ad]) -> Ad:
    """As in HTCondor, DONE and TOTAL count nodes, and the other columns the nodes' jobs."""
    flows = list(filter(_is_workflow, jobs))
    node_jobs = [job for job in jobs if not (_is_workflow(job) or "DAGScript" in job)]
    row = _row(key, node_jobs or flows[:1])
    if not node_jobs and flows[0]["JobStatus"] == RUNNING:
        row |= {column: flows[0].get(name) for column, name in _NODE_JOBS.items()}
    return row | {
        "submitted": date(flows[0]["QDate"]),
        "done": sum(flow["DAG_NodesDone"] for flow in flows),
        "total": sum(flow["DAG_NodesTotal"] for flow in flows),
    }
