"""Job ids, and the single integer key that orders them."""

import re
from typing import NamedTuple

from jobyard.errors import InputError

_PROC_BITS = 32
_LAST_PROC = (1 << _PROC_BITS) - 1
NO_JOB = -(1 << 62)
"""In place of a key, for a notice."""

_SPELLING = re.compile(
    r"(?:[^#\s]+#)?([0-9]{1,9})(?:\.([0-9]{1,9}))?|[^#\s]+#([0-9]{1,9})\.([0-9]{1,9})#([0-9]{1,12})"
)


def job_key(cluster: int, proc: int) -> int:
    return cluster << _PROC_BITS | proc


def cluster_of(key: int) -> int:
    return key >> _PROC_BITS


def proc_of(key: int) -> int:
    return key & _LAST_PROC


def format_key(key: int) -> str:
    return f"{key >> _PROC_BITS}.{key & _LAST_PROC}"


def logged_key(cluster: int, proc: int) -> int:
    """In another system's log, -1 stands for no particular cluster or job."""
    return job_key(cluster if 0 <= cluster < 1 << 31 else -1, proc if 0 <= proc < _LAST_PROC else _LAST_PROC)


def format_logged_key(key: int) -> str:
    return f"{key >> _PROC_BITS}.-1" if key & _LAST_PROC == _LAST_PROC else format_key(key)


class JobId(NamedTuple):
    """One job, or all the jobs of a cluster."""

    cluster: int
    proc: int | None = None
    submitted: int | None = None
    """From a GlobalJobId. It tells a job of this yard from one with the same number in another."""

    @property
    def keys(self) -> tuple[int, int]:
        """The first and the last key that it covers."""
        if self.proc is None:
            return job_key(self.cluster, 0), job_key(self.cluster, _LAST_PROC)
        return job_key(self.cluster, self.proc), job_key(self.cluster, self.proc)

    def __str__(self) -> str:
        return str(self.cluster) if self.proc is None else f"{self.cluster}.{self.proc}"


def parse_id(text: str) -> JobId:
    bare = text.strip()
    if len(bare) > 1 and bare[0] == bare[-1] and bare[0] in "\"'":
        bare = bare[1:-1]
    match = _SPELLING.fullmatch(bare)
    if not match:
        raise InputError(f"{text[:80]!r} is not a job id\n  write 7 for a whole cluster, or 7.0 for one job")
    if match[5]:
        return JobId(int(match[3]), int(match[4]), int(match[5]))
    return JobId(int(match[1]), int(match[2]) if match[2] else None)


def without_overlaps(ids: list[JobId]) -> list[JobId]:
    """In key order, with each job covered once."""
    whole = {job_id.cluster for job_id in ids if job_id.proc is None}
    kept = {JobId(i.cluster, i.proc) for i in ids if i.proc is None or i.cluster not in whole}
    return sorted(kept, key=lambda job_id: job_id.keys)
