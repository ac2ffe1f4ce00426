"""What a job's own expressions decide: its limits, what follows an exit, and the periodic checks."""

from __future__ import annotations

import math
from typing import Any, Literal, NamedTuple

from jobyard.classad import ClassAd, ListExpr, conjuncts, evaluate, next_change, truth, unparse

from .job import ACTIVE, UNFINISHED, HoldCode, Job, State

PERIODIC = ("PeriodicRemove", "PeriodicHold", "PeriodicRelease", "PeriodicVacate", "LeaveJobInQueue")

# As in HTCondor, policy does not undo a hold that the user asked for.
_ONLY_USERS_RELEASE = (HoldCode.USER_REQUEST, HoldCode.NO_RERUN, HoldCode.PREREQUISITE_FAILED)
_CHANGES_FORESEEN = 8
_FREE_RESTARTS = 20
_LONGEST_PAUSE = 60


class Hold(NamedTuple):
    reason: str
    code: HoldCode
    subcode: int = 0


class Verdict(NamedTuple):
    action: Literal["release", "remove", "vacate"]
    reason: str


def value_of(job: Job, name: str, now: float, machine: ClassAd | None = None) -> Any:
    """None if the job lacks the attribute."""
    stored = job.get(name)
    return job.policy_ad().evaluate(name, machine, now) if type(stored) is dict else stored


def number_of(job: Job, name: str, now: float, machine: ClassAd | None = None) -> float | None:
    value = value_of(job, name, now, machine)
    return value if type(value) in (int, float) and math.isfinite(value) else None


def time_limit(job: Job, now: float) -> tuple[float, HoldCode] | None:
    limits = (
        (number_of(job, "AllowedExecuteDuration", now), HoldCode.EXECUTE_DURATION),
        (number_of(job, "AllowedJobDuration", now), HoldCode.JOB_DURATION),
    )
    return min(((seconds, code) for seconds, code in limits if seconds and seconds > 0), default=None)


def more_memory(job: Job, most: int, now: float) -> int | None:
    """The next request, up to `most` megabytes, of a job that went over its last one."""
    ad, had = job.policy_ad(), job.get("MemoryProvisioned", 0)
    listed = ad.lookup("RetryRequestMemory")
    if isinstance(listed, ListExpr):
        sizes = [evaluate(size, ad, None, now) for size in listed.items]
    else:
        sizes = [ad.evaluate("NextRequestMemory", None, now)]
        most = min(most, int(number_of(job, "MaxRequestMemory", now) or most))
    usable = (int(min(size, most)) for size in sizes if isinstance(size, int | float) and math.isfinite(size))
    return next((size for size in usable if size > had), None)


def is_success(job: Job, now: float) -> bool:
    return bool(job.get("ExitCode") == (number_of(job, "JobSuccessExitCode", now) or 0))


def stays_in_queue(job: Job, now: float) -> bool:
    return (
        job.get("LeaveJobInQueue", False) is not False
        and truth(value_of(job, "LeaveJobInQueue", now)) is True
    )


def restart_pause(job: Job) -> int:
    """Seconds to wait, so that a job which restarts for ever cannot flood the yard with events."""
    if job.get("LastRemoteWallClockTime", 0) > _LONGEST_PAUSE:
        return 0
    return int(min(_LONGEST_PAUSE, max(0, job.get("NumJobCompletions") - _FREE_RESTARTS)))


def exit_verdict(job: Job, now: float) -> Hold | Verdict | None:
    """None lets the job finish."""
    if job.get("OnExitHold", False) is not False and truth(value_of(job, "OnExitHold", now)):
        return _policy_hold(job.policy_ad(), "OnExitHold", now)
    if job.get("OnExitRemove") is not None:
        again = truth(value_of(job, "OnExitRemove", now)) is False
        return Verdict("vacate", _fired(job.policy_ad(), "OnExitRemove", "FALSE")) if again else None
    failures, retries = job.get("NumJobCompletions"), number_of(job, "JobMaxRetries", now) or 0
    if failures <= retries and not is_success(job, now):
        return Verdict("vacate", f"it failed, and gets retry {failures} of {retries:g}")
    return None


def _fired(ad: ClassAd, name: str, outcome: str = "TRUE") -> str:
    expression = ad.lookup(name)
    text = unparse(expression, old=True) if expression else ""
    return f"The job attribute {name} expression '{text}' evaluated to {outcome}"


def _policy_hold(ad: ClassAd, name: str, now: float) -> Hold:
    reason = ad.evaluate(name + "Reason", None, now)
    subcode = ad.evaluate(name + "SubCode", None, now)
    return Hold(
        reason if isinstance(reason, str) and reason else _fired(ad, name),
        HoldCode.JOB_POLICY,
        subcode if type(subcode) is int else 0,
    )


def _periodic_names(job: Job) -> list[str]:
    """The expressions that can act on the job as it is now, the strongest first."""
    if job.finished is not None or job.state is State.REMOVING:
        return []
    names: tuple[str, ...]
    if job.state not in UNFINISHED:
        return ["LeaveJobInQueue"]
    if job.state is State.HELD:
        by_user = job.get("HoldReasonCode") in _ONLY_USERS_RELEASE
        names = ("PeriodicRemove",) if by_user else ("PeriodicRemove", "PeriodicRelease")
    elif job.state in ACTIVE and job.stop_reason is None:
        names = ("PeriodicHold", "PeriodicRemove", "PeriodicVacate")
    else:
        names = ("PeriodicHold", "PeriodicRemove")
    return [name for name in names if job.get(name, False) is not False]


def _live_ad(job: Job) -> ClassAd:
    if job.state not in ACTIVE:
        return job.policy_ad()
    # Stored, these times grow only when an attempt ends; policy sees the present one too.
    offset = job.get("RemoteWallClockTime") - job.get("JobCurrentStartDate")
    return job.policy_ad(
        RemoteWallClockTime={"expr": f"time() + ({offset})"},
        RemoteUserCpu=job.get("RemoteUserCpu") + job.get("AttemptUserCpu", 0),
        RemoteSysCpu=job.get("RemoteSysCpu") + job.get("AttemptSysCpu", 0),
    )


def periodic_verdict(job: Job, now: float) -> Hold | Verdict | None:
    names = _periodic_names(job)
    if not names:
        return None
    ad = _live_ad(job)
    for name in names:
        is_true = truth(ad.evaluate(name, None, now)) is True
        if name == "LeaveJobInQueue":
            return None if is_true else Verdict("remove", "")
        if is_true and name == "PeriodicHold":
            return _policy_hold(ad, name, now)
        if is_true:
            return Verdict(_ACTIONS[name], _fired(ad, name))
    return None


_ACTIONS: dict[str, Literal["release", "remove", "vacate"]] = {
    "PeriodicRemove": "remove",
    "PeriodicRelease": "release",
    "PeriodicVacate": "vacate",
}


def release_time(job: Job, now: float) -> float | None:
    """The earliest moment at which policy may release a held job; None if it never will."""
    ad = job.policy_ad()
    expression = ad.lookup("PeriodicRelease") if "PeriodicRelease" in _periodic_names(job) else None
    for clause in conjuncts(expression) if expression else ():
        if not truth(evaluate(clause, ad, None, now)) and next_change(clause, ad, now) is None:
            return None
    moment: float | None = now
    for _ in range(_CHANGES_FORESEEN):
        if expression is None or moment is None:
            return None
        if truth(evaluate(expression, ad, None, moment)):
            break
        moment = next_change(expression, ad, moment)
    return moment


def next_check(job: Job, now: float) -> float | None:
    """When a periodic expression could first act, if nothing but the clock changes."""
    names = _periodic_names(job)
    if not names:
        return None
    verdict = periodic_verdict(job, now)
    if verdict is not None:
        # A second's rest keeps a hold and a release that are both always true from spinning.
        restless = isinstance(verdict, Verdict) and verdict.action != "remove"
        return min(now + 1, job.get("EnteredCurrentStatus") + 2.0) if restless else now
    ad = _live_ad(job)
    changes = (next_change(expression, ad, now) for name in names if (expression := ad.lookup(name)))
    return min((change for change in changes if change is not None), default=None)
