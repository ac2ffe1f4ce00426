"""NODE_STATUS_FILE and DOT, which a clerk writes. A workflow ends only once they show its end."""

from __future__ import annotations

import functools
import math
import time
from typing import Any, NamedTuple

from jobyard.clerk.hiring import Clerk, ClerkError
from jobyard.manager.chores import Chore
from jobyard.manager.storeaccess import StoreAccess
from jobyard.model import dag
from jobyard.model.workflow import Stage, Workflow, dagman_status
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn

from .run import Run

_LEAST_SECONDS = 1.0  # between two updates
_REST_FOR_A_SECONDS_WORK = 10
_MOST_CLERKS_LOST = 3


class _Written(NamedTuple):
    version: int
    time: float
    seconds: float
    """How long that took."""


class Reporter(Chore):
    def __init__(self, clerk: Clerk, access: StoreAccess, uid: int | None) -> None:
        super().__init__("writing the status files of workflows", clerk)
        self._access = access
        self._uid = uid
        self._written: dict[tuple[int, str], _Written] = {}
        self._clerks_lost = 0

    def work(self) -> float | None:
        flows = self._access.read_blocking(lambda store: store.workflows.with_reports(self._uid))
        unfinished = {flow.id for flow in flows}
        self._written = {key: value for key, value in self._written.items() if key[0] in unfinished}
        soonest = math.inf
        for flow in flows:
            if kinds := [kind for kind, due in self._due(flow).items() if due <= time.monotonic()]:
                self._write(flow, kinds)
            if flow.standing.exit_code is None:
                soonest = min(soonest, *self._due(flow).values())
        return None if soonest == math.inf else max(0.0, soonest - time.monotonic())

    def _due(self, flow: Workflow) -> dict[str, float]:
        """When each is to be written next, if nothing else happens."""
        standing, status, dot = flow.standing, flow.outline.status_file, flow.outline.dot_file
        due = {}
        if status:
            due["status"] = self._next(flow, "status", status.seconds, status.always_update)
        if dot:
            is_wanted = dot.update or not standing.pictures
            due["dot"] = self._next(flow, "dot", 0, False) if is_wanted else math.inf
        if standing.exit_code is not None and not standing.is_reported:
            due["end"] = 0.0
        return due

    def _next(self, flow: Workflow, kind: str, seconds: float, even_unchanged: bool) -> float:
        last, standing = self._written.get((flow.id, kind)), flow.standing
        if standing.exit_code is not None:
            return math.inf if standing.is_reported else 0.0
        if last is None:
            return 0.0
        if last.version == standing.version and not even_unchanged:
            return math.inf
        return last.time + max(seconds, _LEAST_SECONDS, _REST_FOR_A_SECONDS_WORK * last.seconds)

    def _write(self, flow: Workflow, kinds: list[str]) -> None:
        began = time.monotonic()
        flow, order = self._access.read_blocking(functools.partial(_order, flow, kinds))
        try:
            problems = [str(problem)[:1000] for problem in self.clerk.call("write_reports", order)]
        except (ClerkError, TypeError) as error:
            self._clerks_lost += 1
            if self._clerks_lost < _MOST_CLERKS_LOST:
                raise ClerkError(str(error)) from None
            problems = [f"its status file or picture could not be written: {error}"]
        self._clerks_lost, now = 0, time.monotonic()
        for kind in kinds:
            self._written[flow.id, kind] = _Written(flow.standing.version, now, now - began)
        if problems or kinds != ["status"]:
            self._access.write_blocking(functools.partial(_note_written, flow, kinds, problems))
            self.notice()


def _order(flow: Workflow, kinds: list[str], store: Reader) -> tuple[Workflow, dict[str, Any]]:
    flow = store.workflows.get(flow.id) or flow
    nodes, outline, standing = store.workflows.nodes(flow.id), flow.outline, flow.standing
    rows = []
    for name, stage, attempt in nodes.overview() if kinds != ["end"] else ():
        idle, running, held = attempt.live if attempt.live and stage is Stage.QUEUED else (0, 0, 0)
        details = "Had an ancestor node fail" if stage is Stage.FUTILE else attempt.details
        status = dagman_status(attempt.undeferred(stage))
        rows.append((name, status, details, attempt.retry, idle + running + held, held, idle))
    status, note = dag.SUBMITTED, ""
    if standing.exit_code is not None:
        notes = {dag.DAG_REMOVED: "removed", dag.DAG_ABORTED: "aborted"}
        is_success = standing.exit_code == 0 and standing.stopped_as != dag.DAG_REMOVED
        status, note = (
            (dag.DONE, "success") if is_success else (dag.ERROR, notes.get(standing.dag_status, "failed"))
        )
    order = {"cwd": flow.origin.cwd, "umask": flow.origin.umask, "nodes": rows}
    if "status" in kinds:
        order["status"] = [outline.status_file, outline.path, status, note]
    if "dot" in kinds:
        order["dot"] = [outline.dot_file, nodes.joins()]
    return flow, order


def _note_written(flow: Workflow, kinds: list[str], problems: list[str], turn: Turn) -> None:
    run = Run(turn, flow.id)
    standing = run.standing
    standing.pictures += "dot" in kinds
    standing.is_reported = "end" in kinds and standing.version == flow.standing.version
    if problems:
        standing.warn(problems)
        run.job.attrs.update(standing.attributes())
        turn.ledger.save(run.job, [])
    run.save()
    turn.workflow_news.setdefault(flow.id, set())
