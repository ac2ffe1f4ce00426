"""Finds the jobs that ids and constraints name."""

from __future__ import annotations

from collections.abc import Callable

from jobyard.errors import UnknownJobError
from jobyard.model.access import Caller
from jobyard.model.constraint import parse_constraint
from jobyard.model.ids import JobId, parse_id, without_overlaps
from jobyard.model.job import Job
from jobyard.store.reader import Reader


def first_job(store: Reader, job_id: JobId) -> Job:
    if store.history.is_dropped(job_id.cluster):
        raise UnknownJobError(
            f"job {job_id} is no longer kept in history\n  [history] in config.toml says how much is kept"
        )
    job = next(store.jobs(*job_id.keys), None)
    if job is None:
        raise UnknownJobError(
            f"there is no job {job_id}\n  `jobyard q` and `jobyard history` list those there are"
        )
    if job_id.submitted is None:
        return job
    # A pool may have used the id twice, and stamps a job that it materializes late with that time, not QDate.
    for keys in store.ranges_of(job_id):
        for job in store.jobs(*keys):
            if str(job.ad().get("GlobalJobId")).endswith(f"#{job_id.submitted}"):
                return job
    raise UnknownJobError(
        f"that GlobalJobId is not of this yard, whose job {job_id} was submitted at another time"
    )


def known_ids(store: Reader, texts: list[str]) -> list[JobId]:
    """Refuses them all if one is malformed or unknown."""
    ids = [parse_id(text) for text in texts]
    is_dropping = bool(ids) and store.history.being_dropped() is not None
    for job_id in ids:
        if is_dropping or job_id.submitted is not None or not any(store.counts(job_id)):
            first_job(store, job_id)
    return without_overlaps(ids)


def own_ids(store: Reader, caller: Caller, texts: list[str], verb: str) -> list[JobId]:
    """Refuses them all if one is not the caller's to use."""
    ids = known_ids(store, texts)
    for job_id in [] if caller.is_admin else ids:
        caller.check(first_job(store, job_id).cluster, verb)
    return ids


def own_job(store: Reader, caller: Caller, text: str, verb: str) -> Job:
    job = first_job(store, parse_id(text))
    caller.check(job.cluster, verb)
    return job


def constraint(where: str | None) -> Callable[[Job], bool]:
    if where is None:
        return lambda job: True
    matches = parse_constraint(where)
    return lambda job: matches(job.classad())
