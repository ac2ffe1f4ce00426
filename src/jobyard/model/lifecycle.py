"""Every change of a job's state. Each function takes facts, changes the job, and returns the events.

docs/architecture.md has the table of states that these follow.
"""

from __future__ import annotations

import enum
import math
import sys
from dataclasses import dataclass
from typing import Any

from jobyard.units import format_duration, format_megabytes

from . import checkpoints, policy
from .events import Event, usage_text
from .job import ACTIVE, HOLD_NAMES, UNFINISHED, HoldCode, Job, State
from .machine import Machine

_OUTCOME = ("ExitCode", "ExitSignal", "CompletionDate", "TransferNote")
_LOST_REASON = "jobyard's own processes were stopped or the machine restarted, so its outcome is unknown"
_QUICK_LOSS_SECONDS = 3
_MOST_QUICK_LOSSES = 10
_HOLD = ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")


class Cause(enum.Enum):
    EXITED = enum.auto()
    STOPPED = enum.auto()
    OVER_MEMORY = enum.auto()
    OVER_TIME = enum.auto()
    LOST = enum.auto()
    EVICTED = enum.auto()  # by a cluster
    FAULT = enum.auto()  # it could not be started, or its files could not be moved


@dataclass(slots=True)
class Ending:
    """What is known of how an attempt ended."""

    cause: Cause
    time: float
    code: int | None = None
    signal: int | None = None
    peak_kb: int = 0
    user_cpu: float = 0.0
    system_cpu: float = 0.0
    fault: policy.Hold | None = None
    note: str | None = None
    spool_is_kept: bool = False
    reason: str | None = None
    """What a cluster gave as the cause of an eviction or a loss."""


def _enter(job: Job, state: State, now: float) -> None:
    if job.state is State.SUSPENDED:
        job.add("CumulativeSuspensionTime", max(0, int(now) - job.get("LastSuspensionTime")))
        job.attrs["LastSuspensionTime"] = 0
    job.state = state
    job.attrs["EnteredCurrentStatus"] = int(now)


def _evicted(job: Job, reason: str, now: float, more: dict[str, Any] | None = None) -> Event:
    job.attrs["VacateReason"] = reason
    attrs = {"Reason": reason, "Checkpointed": False, "TerminatedAndRequeued": False}
    return Event("evict", now, attrs | (more or {}))


def _held(job: Job, now: float) -> Event:
    return Event("hold", now, {name: job.get(name, 0) for name in _HOLD})


# What users and policies ask for


def hold(job: Job, why: policy.Hold, now: float) -> list[Event]:
    events = [_evicted(job, why.reason, now)] if job.state in ACTIVE else []
    if job.attempt is not None:
        job.stop_reason = why.reason
    _enter(job, State.HELD, now)
    job.attrs.update(zip(_HOLD, (why.reason, int(why.code), why.subcode), strict=True))
    job.add("NumHolds", 1)
    by_reason, name = job.get("NumHoldsByReason", {}), HOLD_NAMES[why.code]
    job.attrs["NumHoldsByReason"] = {**by_reason, name: by_reason.get(name, 0) + 1}
    return [*events, _held(job, now)]


def set_aside(job: Job, reason: str, now: float) -> list[Event]:
    """Holds a job that the manager failed on. It computes with no attribute, since any may be the cause."""
    job.shape = job.due = None
    if job.state is State.REMOVING and job.attempt is None:
        return _abort(job, now)
    if job.state is State.REMOVING or job.state not in UNFINISHED:
        return []
    if job.state is State.HELD and job.get("HoldReasonCode") == HoldCode.INTERNAL:
        return []
    events = [_evicted(job, reason, now)] if job.state in ACTIVE else []
    job.state, job.stop_reason = State.HELD, None if job.attempt is None else reason
    job.attrs.update(zip(_HOLD, (reason, int(HoldCode.INTERNAL), 0), strict=True))
    job.attrs["EnteredCurrentStatus"] = int(now)
    return [*events, _held(job, now)]


def release(job: Job, reason: str, now: float) -> list[Event]:
    for name in _HOLD:
        job.attrs["Last" + name] = job.get(name)
    job.drop(*_HOLD)
    job.attrs["ReleaseReason"] = reason
    _enter(job, State.IDLE, now)
    return [Event("release", now, {"Reason": reason})]


def remove(job: Job, reason: str, now: float) -> list[Event]:
    if job.state not in UNFINISHED:  # it was only left in the queue to be seen, or has checkpoints
        job.finished = job.finished or now
        checkpoints.discard(job)
        return []
    job.attrs["RemoveReason"] = reason
    if job.attempt is None:
        return _abort(job, now)
    job.stop_reason = reason
    _enter(job, State.REMOVING, now)
    return []


def begin_removal(job: Job, reason: str, now: float) -> list[Event]:
    """Of a workflow's own job, which has no attempt but must outlast its nodes' jobs."""
    job.attrs["RemoveReason"] = reason
    _enter(job, State.REMOVING, now)
    return []


def _abort(job: Job, now: float) -> list[Event]:
    _enter(job, State.REMOVED, now)
    job.finished = now
    return [Event("abort", now, {"Reason": job.get("RemoveReason")})]


def vacate(job: Job, reason: str, now: float) -> list[Event]:
    """The job counts as running until its processes are gone."""
    job.stop_reason = reason
    return []


def suspend(job: Job, reason: str, now: float) -> list[Event]:
    _enter(job, State.SUSPENDED, now)
    job.attrs["LastSuspensionTime"] = int(now)
    job.add("TotalSuspensions", 1)
    return [Event("suspend", now, {})]


def resume(job: Job, reason: str, now: float) -> list[Event]:
    _enter(job, State.RUNNING, now)
    return [Event("continue", now, {})]


def retry(job: Job, reason: str, now: float) -> list[Event]:
    if not checkpoints.are_kept(job, now):
        checkpoints.discard(job)
    job.drop(*_OUTCOME, *_HOLD, "RemoveReason", "NextStartDate")
    job.attrs.update(ExitBySignal=False, NumJobCompletions=0)  # so that its automatic retries start afresh
    job.finished = None
    _enter(job, State.IDLE, now)
    return [Event("submit", now, {"SubmitHost": job.get("SubmitHost"), "LogNotes": reason})]


def edit(job: Job, values: dict[str, Any], now: float) -> list[Event]:
    job.attrs.update(values)
    return [Event("edit", now, {"Attribute": name, "Value": value}) for name, value in values.items()]


def follow_policy(job: Job, now: float) -> list[Event]:
    verdict = policy.periodic_verdict(job, now)
    if isinstance(verdict, policy.Hold):
        return hold(job, verdict, now)
    if verdict is None:
        return []
    action = {"release": release, "remove": remove, "vacate": vacate}[verdict.action]
    return action(job, verdict.reason, now)


# What the engine reports


def offered(job: Job, attempt: int, megabytes: int) -> None:
    job.attempt = attempt
    # A request can be an expression, or be edited. What was booked is what is enforced.
    if megabytes:
        job.attrs["MemoryProvisioned"] = megabytes
    else:
        job.drop("MemoryProvisioned")


def started(job: Job, now: float, host: str, pid: int | None, gpus: list[str]) -> list[Event]:
    job.attempt_started = True
    attrs = job.attrs
    if "ExitBySignal" in attrs:
        job.drop(*_OUTCOME, "ExitBySignal", "NextStartDate")
    if "MemoryUsage" in attrs:
        del attrs["MemoryUsage"]  # a starting value from the submit file shows again
        job.drop("ResidentSetSize")
    job.add("NumJobStarts", 1)
    attrs["JobCurrentStartDate"] = int(now)
    attrs.setdefault("JobStartDate", int(now))
    attrs["RemoteHost"] = host
    if pid:
        attrs["JobPid"] = pid
    if gpus or "AssignedGPUs" in attrs:
        attrs["AssignedGPUs"] = ",".join(gpus) or None
    events = [Event("execute", now, {"ExecuteHost": host})]
    if job.state is State.IDLE:
        _enter(job, State.RUNNING, now)
    elif job.state is State.HELD:  # it started an instant before the order to stop it arrived
        events += [_evicted(job, job.get("HoldReason"), now), _held(job, now)]
    return events


def note_usage(job: Job, peak_kb: int, user_cpu: float, system_cpu: float) -> None:
    job.attrs.update(AttemptUserCpu=round(user_cpu, 2), AttemptSysCpu=round(system_cpu, 2))
    _note_memory(job, peak_kb)


def _note_memory(job: Job, peak_kb: int) -> None:
    job.attrs["ResidentSetSize"] = peak_kb
    job.attrs["MemoryUsage"] = -(-peak_kb // 1024)


def withdrawn(job: Job, now: float) -> list[Event]:
    """The attempt never started."""
    _forget_attempt(job)
    return _abort(job, now) if job.state is State.REMOVING else []


def _forget_attempt(job: Job) -> None:
    job.attempt, job.attempt_started, job.stop_reason = None, False, None
    job.attrs.pop("CheckpointWanted", None)


def ended(job: Job, ending: Ending, machine: Machine) -> list[Event]:
    now, stop_reason, had_started = ending.time, job.stop_reason, job.attempt_started
    # These two come first, so that a job which is set aside over the rest has its outcome and no attempt.
    _forget_attempt(job)
    if ending.cause is Cause.EXITED or (
        ending.cause is Cause.FAULT and (ending.code, ending.signal) != (None, None)
    ):
        _record_exit(job, ending)
    if had_started:
        _account(job, ending)
    if ending.cause is Cause.LOST and job.get("LastRemoteWallClockTime", 0) < _QUICK_LOSS_SECONDS:
        job.add("NumQuickLosses", 1)
    else:
        job.attrs.pop("NumQuickLosses", None)
    if ending.spool_is_kept:
        job.attrs["SpoolIsKept"] = True
    if ending.note:
        job.attrs["TransferNote"] = ending.note
    if ending.cause is Cause.EXITED:
        job.add("NumJobCompletions", 1)
    if job.state is State.REMOVING:
        return _abort(job, now)
    if ending.cause is Cause.EXITED:
        # Even if it was held meanwhile: the work is done, and must not be done again.
        return _exited(job, ending)
    if stop_reason is not None and job.state not in ACTIVE:
        return []  # the eviction was told when the job was held
    why = _reason_to_hold(job, ending)
    most_megabytes = sys.maxsize if job.cluster.destination else machine.megabytes
    if why and why.code is HoldCode.OUT_OF_MEMORY and (more := policy.more_memory(job, most_megabytes, now)):
        job.attrs["RequestMemory"] = more
        stop_reason = f"{why.reason}; it now asks for {format_megabytes(more)}"
    elif why:
        return hold(job, why, now)
    _enter(job, State.IDLE, now)
    return [_evicted(job, stop_reason or ending.reason or _LOST_REASON, now, _run_usage(ending))]


def _account(job: Job, ending: Ending) -> None:
    attrs = job.attrs
    seconds = float(max(0, int(ending.time) - attrs["JobCurrentStartDate"]))
    attrs["LastRemoteWallClockTime"] = seconds
    job.add("RemoteWallClockTime", seconds)
    # The kernel's figure leaves out processes that nobody waited for.
    job.add("RemoteUserCpu", max(round(ending.user_cpu, 2), attrs.pop("AttemptUserCpu", 0)))
    job.add("RemoteSysCpu", max(round(ending.system_cpu, 2), attrs.pop("AttemptSysCpu", 0)))
    attrs.pop("JobPid", None)
    if ending.peak_kb:
        _note_memory(job, ending.peak_kb)


def _record_exit(job: Job, ending: Ending) -> None:
    job.attrs["ExitBySignal"] = ending.signal is not None
    if ending.signal is None:
        job.attrs["ExitCode"] = ending.code
    else:
        job.attrs["ExitSignal"] = ending.signal


def _run_usage(ending: Ending) -> dict[str, Any]:
    return {"RunRemoteUsage": usage_text(ending.user_cpu, ending.system_cpu)}


def _resources(job: Job, now: float) -> dict[str, int]:
    cpus, booked = math.ceil(policy.number_of(job, "RequestCpus", now) or 1), job.get("MemoryProvisioned")
    used = job.attrs.get("MemoryUsage")
    amounts = {
        "RequestCpus": cpus,
        "Cpus": cpus,
        "MemoryUsage": used,
        "RequestMemory": booked,
        "Memory": booked,
    }
    return {name: amount for name, amount in amounts.items() if amount is not None}


def _exited(job: Job, ending: Ending) -> list[Event]:
    now = ending.time
    outcome = _run_usage(ending)
    outcome["TerminatedNormally"] = ending.signal is None
    if ending.signal is None:
        outcome["ReturnValue"] = ending.code
    else:
        outcome["TerminatedBySignal"] = ending.signal
    verdict = policy.exit_verdict(job, now)
    if verdict is None:
        if job.state is State.HELD:
            job.drop(*_HOLD)
        _enter(job, State.SUCCEEDED if policy.is_success(job, now) else State.FAILED, now)
        job.attrs["CompletionDate"] = int(now)
        job.finished = None if policy.stays_in_queue(job, now) else now
        outcome["TotalRemoteUsage"] = usage_text(job.get("RemoteUserCpu"), job.get("RemoteSysCpu"))
        if job.get("UserLog"):
            outcome.update(_resources(job, now))
        return [Event("terminate", now, outcome)]
    events = [_evicted(job, verdict.reason, now, {**outcome, "TerminatedAndRequeued": True})]
    if job.state is State.HELD:
        return [*events, _held(job, now)]
    _enter(job, State.IDLE, now)
    if isinstance(verdict, policy.Hold):
        return events + hold(job, verdict, now)
    if pause := policy.restart_pause(job):
        job.attrs["NextStartDate"] = int(now) + pause
    return events


def _reason_to_hold(job: Job, ending: Ending) -> policy.Hold | None:
    if ending.cause is Cause.OVER_MEMORY:
        peak = f"{job.attrs.get('MemoryUsage', 0)} MB"
        limit = format_megabytes(job.get("MemoryProvisioned", 0))
        return policy.Hold(
            f"it used more memory than the {limit} requested: peak {peak}", HoldCode.OUT_OF_MEMORY, 102
        )
    if ending.cause is Cause.OVER_TIME:
        seconds, code = policy.time_limit(job, ending.time) or (0, HoldCode.EXECUTE_DURATION)
        ran = format_duration(job.get("LastRemoteWallClockTime"))
        return policy.Hold(
            f"it went over its time limit of {format_duration(seconds)}: stopped after {ran}", code
        )
    if ending.cause in (Cause.LOST, Cause.EVICTED) and job.get("Rerunnable") is False:
        reason = ending.reason or _LOST_REASON
        return policy.Hold(f"{reason}; it is marked not to be rerun", HoldCode.NO_RERUN)
    if job.attrs.get("NumQuickLosses", 0) >= _MOST_QUICK_LOSSES:
        del job.attrs["NumQuickLosses"]
        reason = f"its keeper died soon after its last {_MOST_QUICK_LOSSES} starts; a job may be killing it"
        if ending.reason:
            reason = f"its last {_MOST_QUICK_LOSSES} attempts came to nothing; {ending.reason}"
        return policy.Hold(reason, HoldCode.NO_RERUN)
    return ending.fault
