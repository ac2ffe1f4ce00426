"""Applies the keeper's reports to jobs. A report that comes twice changes nothing the second time."""

from __future__ import annotations

import functools
import itertools
import math

from jobyard.model import checkpoints, lifecycle
from jobyard.model.events import Event
from jobyard.model.job import HoldCode, Job
from jobyard.model.lifecycle import Cause, Ending
from jobyard.model.machine import decode_shape
from jobyard.model.planner import Lane
from jobyard.model.policy import Hold
from jobyard.runner import protocol
from jobyard.runner.protocol import Report
from jobyard.store.turn import Turn

from .bookings import booked_lanes
from .link import Connection
from .view import Attempt, KeeperView

_CAUSES = {
    protocol.EXITED: Cause.EXITED,
    protocol.STOPPED: Cause.STOPPED,
    protocol.OVER_MEMORY: Cause.OVER_MEMORY,
    protocol.OVER_TIME: Cause.OVER_TIME,
    protocol.LOST: Cause.LOST,
    protocol.EVICTED: Cause.EVICTED,
    protocol.WALL_TIME: Cause.EVICTED,
    protocol.FAULT: Cause.FAULT,
    protocol.UNSTARTABLE: Cause.FAULT,
}
_HOLD_CODES = {
    "program": HoldCode.CANNOT_START,
    "output": HoldCode.CANNOT_OPEN_OUTPUT,
    "input": HoldCode.CANNOT_OPEN_INPUT,
    "directory": HoldCode.BAD_DIRECTORY,
    "transfer-input": HoldCode.TRANSFER_INPUT,
    "transfer-output": HoldCode.TRANSFER_OUTPUT,
    "container": HoldCode.CONTAINER,
    "log": HoldCode.CANNOT_WRITE_LOG,
    "checkpoint": HoldCode.CHECKPOINT,
    "engine": HoldCode.ENGINE,
}


def greet(turn: Turn, connection: Connection, hello: Report, reports: list[Report]) -> KeeperView:
    """Brings the store into line with all that the keeper knows."""
    view = KeeperView(connection, busy_at=turn.now)
    ledger, uid = turn.ledger, connection.uid
    ledger.flush()
    # Reports of any other attempt are ignored, so no keeper can speak for another user's job.
    view.attempts = {attempt: Attempt(key) for attempt, key in ledger.attempts_of(uid).items()}
    view.lanes = {lane: Lane(line, gpus, (0, 0), 0.0) for lane, line, gpus in hello["lanes"]}
    if uid is not None and (booked := booked_lanes(ledger, uid) if view.attempts else {}) is not None:
        view.lanes = {number: booked[number] for number in view.lanes if number in booked}
    for shape in (*ledger.lines(), *(lane.line for lane in view.lanes.values())):
        if uid is None or decode_shape(shape).uid == uid:
            view.line(shape)
    told = {report["attempt"] for report in reports if "attempt" in report}
    unknown = view.attempts.keys() - told
    # Reports may name lanes that are gone, so no new lane may have one of their numbers.
    view.lane_ids = itertools.count(max([*view.lanes, *(r.get("lane", 0) for r in reports)], default=0) + 1)
    apply(view, turn, reports)
    epoch_name = "keeper_epoch" if uid is None else f"keeper_epoch.{uid}"
    same_epoch = ledger.meta(epoch_name) == hello["epoch"]

    def give_up(job: Job) -> None:
        if same_epoch and not job.attempt_started:
            turn.change(job, lifecycle.withdrawn(job, turn.now))
        else:
            turn.spools_to_sweep.add(uid)
            turn.change(job, lifecycle.ended(job, Ending(Cause.LOST, turn.now), turn.machine))

    for job in turn.jobs(view.attempts.pop(attempt).key for attempt in sorted(unknown)):
        turn.guarded(job, give_up)
    if not same_epoch:
        ledger.set_meta(epoch_name, hello["epoch"])
    turn.attempts_to_steer.update(attempt.key for attempt in view.attempts.values())
    # Only a store that was salvaged or restored lacks an attempt that the keeper runs.
    strays = told - {r["attempt"] for r in reports if r["is"] == "ended"}
    view.orders += (["stop", attempt] for attempt in strays - view.attempts.keys())
    newest = max(told, default=0)
    if uid is None and newest > ledger.meta("last_attempt"):
        ledger.set_meta("last_attempt", newest)
    return view


def apply(view: KeeperView, turn: Turn, reports: list[Report]) -> None:
    ended = []
    for report in reports:
        kind = report["is"]
        if kind == "closed":
            if lane := view.lanes.pop(report["lane"], None):
                view.line(lane.line).empty_lanes.discard(report["lane"])
            continue
        if attempt := view.attempts.get(report["attempt"]):
            _note_in_view(view, attempt, report)
            if (job := turn.readable(attempt.key)) is None:
                continue  # the keeper keeps its result for a manager that can read the job
            turn.guarded(job, functools.partial(_apply_to_job, view, turn, report))
        if kind == "ended":
            ended.append(report["attempt"])
    if ended:
        view.orders.append(["forget", ended])


def _note_in_view(view: KeeperView, attempt: Attempt, report: Report) -> None:
    kind = report["is"]
    if attempt.line is not None:
        line = view.line(attempt.line)
        line.offers.pop(report["attempt"], None)
        if kind == "withdrawn" and report["attempt"] not in view.revoking:
            line.run_seconds = math.inf  # it waited in vain, so the job ahead of it is a long one
        view.revoking.discard(report["attempt"])
        attempt.line = None
    if kind == "started":
        attempt.lane = report["lane"]
        if lane := view.lanes.get(report["lane"]):
            lane.since = report["time"]
            view.line(lane.line).empty_lanes.discard(report["lane"])
    elif kind in ("withdrawn", "ended"):
        del view.attempts[report["attempt"]]
        if kind == "ended" and attempt.lane in view.lanes:
            lane = view.lanes[attempt.lane]
            view.line(lane.line).run_seconds = report["time"] - lane.since


def _apply_to_job(view: KeeperView, turn: Turn, report: Report, job: Job) -> None:
    kind = report["is"]
    if kind == "started":
        if lane := view.lanes.get(report["lane"]):
            lane.rank = (-job.priority, job.key)
        if not job.attempt_started:
            host, pid = turn.machine.host, report.get("pid")
            turn.record(job, lifecycle.started(job, report["time"], host, pid, report["gpus"]))
    elif kind == "usage":
        lifecycle.note_usage(job, report["peak_kb"], *report["cpu"])
        turn.record(job, [])
    elif kind == "checkpoint":
        view.orders.append(["noted", report["attempt"], report["serial"]])
        turn.record(job, note_checkpoint(job, report))
    elif kind == "withdrawn":
        turn.record(job, lifecycle.withdrawn(job, turn.now))
    else:
        if report.get("left") or report["cause"] == protocol.LOST:
            turn.spools_to_sweep.add(job.cluster.uid)
        turn.record(job, lifecycle.ended(job, ending_of(report), turn.machine))


def note_checkpoint(job: Job, report: Report) -> list[Event]:
    if (number := [report["attempt"], report["serial"]]) <= job.get("LastCheckpointReport", []):
        return []
    job.attrs["LastCheckpointReport"] = number
    note = (report["kind"], report["generation"], report["reason"], report.get("ledger"))
    return checkpoints.noted(job, *note, report["time"])


def ending_of(report: Report) -> Ending:
    problem = report.get("problem")
    return Ending(
        _CAUSES[report["cause"]],
        report["time"],
        report.get("code"),
        report.get("signal"),
        report.get("peak_kb", 0),
        report.get("user_cpu", 0.0),
        report.get("system_cpu", 0.0),
        problem
        and Hold(
            problem["message"], _HOLD_CODES.get(problem["step"], HoldCode.CANNOT_START), problem["errno"]
        ),
        report.get("note"),
        report.get("kept", False),
    )
