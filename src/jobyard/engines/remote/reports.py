"""Applies an envoy's reports to jobs. A report that comes twice changes nothing the second time."""

from __future__ import annotations

import functools
import logging
from typing import Any

from jobyard.engines.local.reports import ending_of, note_checkpoint
from jobyard.engines.local.vetting import vet
from jobyard.model import checkpoints, lifecycle
from jobyard.model.job import HoldCode, Job
from jobyard.model.lifecycle import Cause, Ending
from jobyard.model.policy import Hold
from jobyard.runner import protocol
from jobyard.runner.protocol import Report
from jobyard.store.turn import Turn
from jobyard.units import format_duration

from .offers import seconds_left

log = logging.getLogger(__name__)

_START_UP_SECONDS = 10  # a cluster's clock for a job starts before ours


def apply(turn: Turn, keys: dict[int, int], reports: list[Any]) -> None:
    """`keys` has the job of each attempt that this envoy may speak for."""
    for report in reports:
        try:
            vet([report], 0)
        except ValueError:
            log.warning("a cluster's report made no sense: %.200r", report)
            continue
        job = turn.readable(key) if (key := keys.get(report["attempt"])) else None
        if job and job.attempt == report["attempt"]:
            turn.guarded(job, functools.partial(_apply, turn, report))


def _apply(turn: Turn, report: Report, job: Job) -> None:
    kind, events = report["is"], []
    if kind == "queued":
        job.attrs["EngineJobId"] = report["id"]
        job.drop("EngineStatus")
        if report["reason"]:
            job.attrs["EngineStatus"] = report["reason"]
    elif kind == "started" and not job.attempt_started:
        job.drop("EngineStatus")
        # A node's clock may be behind ours.
        time = max(report["time"], job.get("EnteredCurrentStatus"))
        events = lifecycle.started(job, time, report["host"], None, report["gpus"])
    elif kind == "usage":
        lifecycle.note_usage(job, report["peak_kb"], *report["cpu"])
    elif kind == "checkpoint":
        events = note_checkpoint(job, report)
    elif kind == "withdrawn":
        job.drop("EngineJobId", "EngineStatus", "EngineToken")
        if report.get("reason"):
            job.attrs["EngineStatus"] = report["reason"]
        events = lifecycle.withdrawn(job, turn.now)
    elif kind == "ended":
        job.drop("EngineStatus")
        if (job.attempt_started and report["cause"] != protocol.EXITED) or report.get("left"):
            turn.spools_to_sweep.add(job.cluster.uid)
        events = lifecycle.ended(job, _ending(job, report, turn.now), turn.machine)
    turn.record(job, events)


def _ending(job: Job, report: Report, now: float) -> Ending:
    ending = ending_of(report)
    ending.time = max(ending.time, job.get("EnteredCurrentStatus"))
    ending.reason = report.get("reason")
    if report["cause"] != protocol.WALL_TIME or not job.attempt_started:
        job.drop("EngineTimeUsed")
        return ending
    ran, left = ending.time - job.get("JobCurrentStartDate"), seconds_left(job, now)
    limit = f"the wall-time limit of {job.get('EngineName')}, after {format_duration(ran)}"
    if left is not None and ending.reason and ran >= left - _START_UP_SECONDS:  # the cluster was first
        ending.cause = Cause.OVER_TIME
    elif checkpoints.is_declared(job):
        ending.cause, ending.reason = Cause.STOPPED, f"it reached {limit}, and carries on as a new attempt"
        job.add("EngineTimeUsed", round(ran))
        return ending
    else:
        advice = "give it a longer time limit, or let it checkpoint"
        ending.cause = Cause.FAULT
        ending.fault = Hold(f"it was stopped at {limit}; {advice}", HoldCode.ENGINE)
    job.drop("EngineTimeUsed")
    return ending
