"""What a job has used and when, from its ad alone, so that it holds for another system's jobs too."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

from .job import ACTIVE, UNFINISHED, Job, State
from .mirrored import MirroredJob
from .workflow import is_workflow

HOUR = 3600
LAST_TIME = 4_102_444_800  # the year 2100

MEASURES = (
    *("succeeded", "failed", "removed", "started", "waited"),
    *("wall", "cpu", "cpu_used", "gpu", "measured", "memory_requested", "memory_used"),
)
"""Counts of jobs, seconds, and sums of megabytes over the jobs that were `measured`."""
_STARTED, _WAITED, _WALL, _CPU, _CPU_USED, _GPU, _MEASURED, _REQUESTED, _USED = range(3, len(MEASURES))

_LARGEST = 1e12
_MOST_PIECES = 2000


class Record(NamedTuple):
    owner: str | None
    uid: int | None
    batch: str
    state: State
    submitted: float
    ended: float | None
    runs: tuple[tuple[float, float], ...] = ()
    """Each start and length. An ad tells only of the last attempt and the sum, so the others are one run."""
    cpus: float = 0
    gpus: float = 0
    cpu_seconds: float = 0
    memory_requested: float = 0
    memory_used: float = 0


def amount(job: Job, name: str) -> float:
    """0 if it is absent, or is nothing that could be an amount."""
    value = job.get(name)
    if value is None:
        return 0
    if type(value) is dict:
        value = _evaluated(job, name)
    return value if type(value) in (int, float) and 0 <= value < _LARGEST else 0


def _evaluated(job: Job, name: str) -> Any:
    # At a fixed time, since a charge that is taken back must come out the same.
    return job.classad().evaluate(name, now=0)


def _moment(job: Job, name: str) -> float:
    value = job.get(name)
    return value if type(value) in (int, float) and 0 < value < LAST_TIME else 0


def _is_workflow(job: Job) -> bool:
    return is_workflow(job.cluster) and not isinstance(job, MirroredJob)


def _pools_own(job: Job, name: str) -> float:
    """In a yard, only a user could have set it."""
    return amount(job, name) if isinstance(job, MirroredJob) else 0


def holdings(job: Job) -> tuple[float, float, float]:
    """The CPUs, GPUs and megabytes that an attempt of it takes."""
    if _is_workflow(job):
        return 0, 0, 0
    return (
        _pools_own(job, "CpusProvisioned") or math.ceil(amount(job, "RequestCpus")) or 1,
        amount(job, "RequestGPUs") or _pools_own(job, "RequestGpus"),
        amount(job, "MemoryProvisioned") or amount(job, "RequestMemory"),
    )


def record_of(job: Job, now: float) -> Record | None:
    """None for a workflow's own job, which only stands for others. `now` matters only while it runs."""
    if _is_workflow(job):
        return None
    owner, submitted, ended = job.get("Owner"), _moment(job, "QDate"), None
    if job.state not in UNFINISHED:
        completed = job.state is not State.REMOVED and _moment(job, "CompletionDate")
        ended = max(submitted, completed or _moment(job, "EnteredCurrentStatus"))
    who = (owner if type(owner) is str else None, job.cluster.uid, job.batch, job.state)
    if not (last := _moment(job, "JobCurrentStartDate") or _moment(job, "JobStartDate")):
        return Record(*who, submitted or ended or now, ended)
    first, earlier = min(last, _moment(job, "JobStartDate") or last), amount(job, "RemoteWallClockTime")
    cpu_seconds = _pools_own(job, "CumulativeRemoteUserCpu") + _pools_own(job, "CumulativeRemoteSysCpu") or (
        amount(job, "RemoteUserCpu") + amount(job, "RemoteSysCpu")
    )
    if job.state in ACTIVE or (job.attempt_started and ended is None):
        length = max(0.0, now - last)
        cpu_seconds += amount(job, "AttemptUserCpu") + amount(job, "AttemptSysCpu")
    else:
        is_told = first < last and job.get("LastRemoteWallClockTime") is not None
        length = min(earlier, amount(job, "LastRemoteWallClockTime")) if is_told else earlier
        earlier -= length
        if first < last and not is_told:
            last = first
    runs = ((first, earlier), (last, length)) if earlier or first < last else ((last, length),)
    cpus, gpus, megabytes = holdings(job)
    used = math.ceil(amount(job, "ResidentSetSize") / 1024) or amount(job, "MemoryUsage")
    submitted = min(first, submitted or first)
    ended = ended if ended is None else max(ended, last)
    return Record(*who, submitted, ended, runs, cpus, gpus, cpu_seconds, megabytes, used)


class Sums(dict[tuple[int, str | None, str, int | None], list[float]]):
    """The MEASURES by hour, owner, batch and uid."""

    def __missing__(self, key: tuple[int, str | None, str, int | None]) -> list[float]:
        return self.setdefault(key, [0.0] * len(MEASURES))

    def add(self, record: Record, sign: int = 1) -> None:
        """Time counts in the hours in which it passed, a wait when it ended, and the rest at the end."""
        owner, uid, batch, state, submitted, ended, runs, cpus, gpus, cpu_seconds, requested, used = record
        if ended is not None:
            sums = self[int(ended // HOUR), owner, batch, uid]
            sums[state - State.SUCCEEDED] += sign
            if requested and used:
                sums[_MEASURED] += sign
                sums[_REQUESTED] += sign * requested
                sums[_USED] += sign * used
        if not runs:
            return
        sums = self[int(runs[0][0] // HOUR), owner, batch, uid]
        sums[_STARTED] += sign
        sums[_WAITED] += sign * (runs[0][0] - submitted)
        if not (wall := runs[0][1] + runs[-1][1] if len(runs) > 1 else runs[0][1]):
            sums[_CPU_USED] += sign * cpu_seconds
            return
        for start, length in runs:
            end, stride = min(start + length, LAST_TIME), 1 + int(length // (HOUR * _MOST_PIECES))
            while start < end:
                hour = int(start // HOUR)
                following = min(end, (hour + stride) * HOUR)
                seconds, sums = sign * (following - start), self[hour, owner, batch, uid]
                sums[_WALL] += seconds
                sums[_CPU] += seconds * cpus
                sums[_GPU] += seconds * gpus
                sums[_CPU_USED] += seconds * cpu_seconds / wall
                start = following
