"""`why` for a job of an attached pool, from its ad alone. The next steps are HTCondor's commands."""

from __future__ import annotations

import signal
from collections.abc import Callable
from typing import Any

from jobyard.model.access import Caller
from jobyard.model.ids import parse_id
from jobyard.model.job import Job, State
from jobyard.model.mirrored import MirroredJob
from jobyard.store.reader import Reader
from jobyard.units import format_duration

from ..selection import own_job

Answer = Callable[[MirroredJob, float], list[str]]

_MOST_TELLING_FIRST = "FAILED HELD IDLE SUSPENDED REMOVING REMOVED RUNNING SUCCEEDED"


def _ago(job: MirroredJob, name: str, now: float) -> str:
    then = job.number(name)
    return f" {format_duration(now - then)} ago" if then and 0 < then <= now else ""


def _because(job: MirroredJob, name: str) -> str:
    return f": {reason}" if (reason := job.text(name)) else ""


def answer(job: MirroredJob, now: float) -> list[str]:
    """The reason, and then the next steps."""
    since = _ago(job, "EnteredCurrentStatus", now)
    match job.state:
        case State.IDLE:
            reason = "waits for HTCondor to match it with a slot"
            if rejection := job.text("LastRejMatchReason"):
                reason += f"; it was last turned down{_ago(job, 'LastRejMatchTime', now)}: {rejection}"
            return [reason, f"condor_q -better-analyze {job.id}"]
        case State.RUNNING:
            where = f" on {host}" if (host := job.text("RemoteHost")) else ""
            return [f"is running{where}" + (since and f", and started{since}"), f"condor_tail {job.id}"]
        case State.SUSPENDED:
            return [f"was suspended{since}", f"condor_continue {job.id}"]
        case State.HELD:
            code = f" (code {number})" if (number := job.number("HoldReasonCode")) is not None else ""
            return [f"is held{code}{_because(job, 'HoldReason')}", f"condor_release {job.id}"]
        case State.REMOVING:
            return [f"was removed, and is still in the queue{_because(job, 'RemoveReason')}"]
        case State.REMOVED:
            return [f"was removed{since}{_because(job, 'RemoveReason')}"]
        case State.SUCCEEDED:
            return [f"succeeded: {_outcome(job)}"]
    errors = job.text("Err")
    return [f"failed: {_outcome(job)}", *([f"read {errors}"] if errors and errors != "/dev/null" else [])]


def _outcome(job: MirroredJob) -> str:
    number, code = job.number("ExitSignal"), job.number("ExitCode")
    if job.get("ExitBySignal") is True:
        name = next((f" ({each.name})" for each in signal.Signals if each == number), "")
        how = "it was killed by a signal" if number is None else f"it was killed by signal {number}{name}"
    else:
        how = "its ad has no exit code" if code is None else f"it exited with code {code}"
    if (seconds := job.number("LastRemoteWallClockTime")) is not None and seconds >= 0:
        how += f" after {format_duration(seconds)}"
    starts = job.number("NumJobStarts") or 0
    return how + (f", on attempt {starts}" if starts > 1 else "")


def explain(
    store: Reader, caller: Caller, text: str, now: float, answer: Answer = answer
) -> list[dict[str, Any]]:
    """One job of each state that the id covers."""
    named, job_id = own_job(store, caller, text, "look into"), parse_id(text)
    if job_id.proc is not None:  # a GlobalJobId may name the earlier of two jobs with one id
        return [_explanation(named, 1, now, answer)]
    counts = store.counts(job_id)
    states = (State[name] for name in _MOST_TELLING_FIRST.split() if counts[State[name]])
    return [
        _explanation(store.first_in_state(state, *job_id.keys), counts[state], now, answer)
        for state in states
    ]


def _explanation(job: Job, count: int, now: float, answer: Answer) -> dict[str, Any]:
    assert isinstance(job, MirroredJob)
    reason, *steps = answer(job, now)
    return {
        "job": job.id,
        "state": job.state.name.lower(),
        "count": count,
        "reason": reason,
        "note": None,
        "next_steps": steps,
    }
