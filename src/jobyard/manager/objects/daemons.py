"""The yard's own processes, and those of a pool."""

from __future__ import annotations

import contextlib
import os
import time
from typing import Any

import psutil

from jobyard import __version__
from jobyard.runner import protocol, system
from jobyard.store.events import YARD
from jobyard.units import format_duration
from jobyard.yard import Yard, of_user

from .collectors import Question
from .health import Row, health, number_or_none, text_or_none

_TYPES = {
    "Collector": "collector",
    "CredD": "credd",
    "DaemonMaster": "master",
    "Defrag": "defrag",
    "HAD": "had",
    "Negotiator": "negotiator",
    "Scheduler": "schedd",
    "StartD": "startd",
}
_STATISTICS = {
    "MonitorSelfCPUUsage": "cpu_percent",
    "RecentDaemonCoreDutyCycle": "duty_cycle",
    "TotalIdleJobs": "idle_jobs",
    "IdleJobs": "idle_jobs",
    "TotalRunningJobs": "running_jobs",
    "RunningJobs": "running_jobs",
    "TotalHeldJobs": "held_jobs",
    "TotalSlots": "slots",
    "HostsTotal": "slots",
    "LastNegotiationCycleDuration0": "cycle_seconds",
    "LastNegotiationCycleMatches0": "cycle_matches",
}
_FACTS = (
    "Name",
    "MyAddress",
    "MyType",
    "Machine",
    "PID",
    "CondorVersion",
    "DaemonStartTime",
    "LastHeardFrom",
)
QUESTION = Question(
    ("-any", "-constraint", f'stringListIMember(MyType, "{",".join(_TYPES)}")'),
    (*_FACTS, "MonitorSelfResidentSetSize", *_STATISTICS),
)

_SILENT_SECONDS = 11 * 60  # two of the usual updates were missed
_OVERLOADED = 0.95


def of_process(kind: str, name: str, host: str, pid: int | None) -> Row:
    """Without its health."""
    started, statistics = None, {}
    with contextlib.suppress(psutil.Error):
        if pid:
            process = psutil.Process(pid)
            started = int(process.create_time())
            statistics = {
                "memory": round(process.memory_info().rss / 2**20, 1),
                "cpu_seconds": round(sum(process.cpu_times()[:2]), 2),
                "threads": process.num_threads(),
            }
    return {
        "name": name,
        "source": YARD,
        "type": kind,
        "machine": host,
        "pid": pid,
        "version": None if kind != "manager" else __version__,  # the others may outlive an upgrade
        "started": started,
        "statistics": statistics,
    }


def keeper_pid(yard: Yard, uid: int | None) -> int | None:
    """None too in a shared yard, where only its user can look at a keeper's lock."""
    with contextlib.suppress(OSError):
        if uid is None and (
            pid := system.lock_holder(os.path.join(of_user(yard.keeper, uid), protocol.LOCK))
        ):
            return pid if pid > 0 else None
    return None


def of_pool(source: str, ad: dict[str, Any]) -> Row:
    numbers = {name: number for name in ad if (number := number_or_none(ad[name])) is not None}
    statistics = {name: numbers[attribute] for attribute, name in _STATISTICS.items() if attribute in numbers}
    if "MonitorSelfResidentSetSize" in numbers:
        statistics["memory"] = round(numbers["MonitorSelfResidentSetSize"] / 1024, 1)
    kind, words = text_or_none(ad.get("MyType")), (text_or_none(ad.get("CondorVersion")) or "").split()
    silence, concern = time.time() - numbers.get("LastHeardFrom", time.time()), None
    if silence > _SILENT_SECONDS:
        concern = f"its collector last heard from it {format_duration(silence)} ago"
    elif statistics.get("duty_cycle", 0) > _OVERLOADED:
        concern = f"it is busy {statistics['duty_cycle']:.0%} of the time"
    return {
        "name": text_or_none(ad.get("Name")),
        "source": source,
        "type": kind and _TYPES.get(kind, kind.lower()),
        "machine": text_or_none(ad.get("Machine")),
        "pid": numbers.get("PID"),
        "version": words[1] if words[1:] else None,
        "started": numbers.get("DaemonStartTime"),
        "statistics": statistics,
        **health(warning=concern),
    }
