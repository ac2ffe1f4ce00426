"""Stores a workflow over several short commits. It exists only once the last has given it its job."""

from __future__ import annotations

import functools
import json
import os
from typing import Any

from jobyard.errors import InputError
from jobyard.manager import admission
from jobyard.manager.storeaccess import StoreAccess
from jobyard.model.access import Caller
from jobyard.model.dag import Dag, collector_paused
from jobyard.model.events import Event
from jobyard.model.ids import job_key
from jobyard.model.job import Job, State
from jobyard.model.submission import ClusterSpec
from jobyard.model.workflow import FILE, MEMBER_OF, Phase, Workflow
from jobyard.store.nodes import Table
from jobyard.store.turn import Turn
from jobyard.submit.dag import Rescue, check_dag

from .identity import check_runs_alone
from .layout import Layout

_SCHEDULER_UNIVERSE = 7


@collector_paused()
def dag_from(text: str) -> tuple[Dag, Rescue | None]:
    """Of JSON from a client or a clerk, neither of which is believed."""
    try:
        # Calling back into Python lets other threads run, which a large DAG would stop for a second.
        data = json.loads(text, object_hook=lambda members: members)
        dag, rescue = Dag.from_json(data), None
        check_dag(dag)
        if data.get("rescue"):
            names, written = data["rescue"]
            rescue = Rescue(list(map(str, names)), None if written is None else float(written))
    except (LookupError, TypeError, ValueError, AttributeError, RecursionError, OverflowError) as error:
        raise InputError(f"that is not a parsed DAG: {error!r:.200}\n  use `jobyard submit`") from None
    return dag, rescue


def store_graph(access: StoreAccess, flow: Workflow, layout: Layout, parent: int | None) -> None:
    """Blocks."""

    def begin(turn: Turn) -> None:
        turn.ledger.workflows.discard(flow.id)
        turn.ledger.workflows.add(flow, parent)

    def insert(table: Table, rows: str, turn: Turn) -> None:
        turn.ledger.workflows.nodes(flow.id).insert(table, rows)

    access.write_blocking(begin)
    for table, rows in layout.parts:
        access.write_blocking(functools.partial(insert, table, rows))


def discard_half_loaded(turn: Turn) -> None:
    """For the manager's start. Nobody was told of these."""
    for workflow in turn.ledger.workflows.unfinished(Phase.LOADING):
        turn.ledger.workflows.discard(workflow)


def open_workflow(turn: Turn, flow: Workflow, owner: Caller, attributes: dict[str, Any]) -> None:
    ledger, origin = turn.ledger, flow.origin
    check_runs_alone(ledger, flow, attributes.get(MEMBER_OF))
    admission.check_room_in_queue(turn, owner, 1)
    path = os.path.normpath(os.path.join(origin.cwd, flow.outline.path))
    ad = {
        "JobBatchName": origin.batch_name or f"{os.path.basename(path)}+{flow.id}",
        **attributes,
        "JobUniverse": _SCHEDULER_UNIVERSE,
        "Cmd": path,
        "Iwd": origin.cwd,
        "Out": os.devnull,
        "Err": os.devnull,
        "RequestCpus": 0,
        "JobUmask": origin.umask,
        FILE: path,
        "DAG_Engine": origin.engine.get("EngineName", "local"),
    }
    cluster = admission.new_cluster(turn, ClusterSpec(1, ad, id=flow.id), [], owner, {})
    job = Job(job_key(flow.id, 0), cluster, State.IDLE)
    submitted = Event("submit", turn.now, {"SubmitHost": cluster.ad["SubmitHost"]})
    if MEMBER_OF in ad:
        submitted.attrs["LogNotes"] = f"DAG Node: {ad['DAGNodeName']}"
    logs = [(job.log_path(), job.log_form())] if job.log_path() else []
    ledger.add_jobs(
        cluster, [(job.key, int(job.state), 0, None, None, "{}")], [(job.batch, job.state)], submitted, logs
    )
    job = turn.job(job.key)
    job.attrs.update(flow.standing.attributes())
    turn.record(job, [])
    flow.phase = Phase.OPEN
    ledger.workflows.save(flow)
    if flow.outline.has_reports:
        turn.workflow_files.add(("report", flow.uid))
