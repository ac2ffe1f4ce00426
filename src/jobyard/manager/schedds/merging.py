"""Makes one list of jobs out of a schedd's queue and its history.

The schedd buffers its queue log, so that a job's record of history is often there long before the log says
that the job is gone, or even that it ended. The record then wins.
"""

from __future__ import annotations

import dataclasses
import time
from collections.abc import Callable, Iterator

from jobyard.model.ids import cluster_of
from jobyard.model.job import State
from jobyard.model.mirrored import TWIN, MirroredJob
from jobyard.store.mirror import Mirror
from jobyard.units import END_OF_9999

from .vetting import News, Sighting, Sightings

MARKERS = "history"

_UNRECORDED = "it left the schedd's queue, and no record of its end was found in the history files"
_REMOVED, _COMPLETED = 3, 4
_A_MOMENT = 1e-6


def _is_same_job(one: MirroredJob, other: MirroredJob) -> bool:
    """A schedd with a new spool gives out its ids again."""
    dates = one.number("QDate"), other.number("QDate")
    return None in dates or dates[0] == dates[1]


def _supersedes(record: MirroredJob, queued: MirroredJob) -> bool:
    # A condor_rm is never buffered. If the log lacks it, the log is an older copy, and each file has its say.
    is_from_later = (record.text("RemoveReason") or "").startswith("via condor_rm")
    return _is_same_job(record, queued) and not (is_from_later and queued.get("JobStatus") != _REMOVED)


def _is_recorded(job: MirroredJob) -> bool:
    return job.finished is not None and job.stop_reason is None


def _time_of_end(job: MirroredJob) -> float | None:
    times = (job.number(name) for name in ("JobFinishedHookDone", "CompletionDate", "EnteredCurrentStatus"))
    return next((each for each in times if each and 0 < each < END_OF_9999), None)


class _Changes:
    """Stored jobs, as they will be once the changes are written."""

    def __init__(self, mirror: Mirror, keys: list[int]) -> None:
        self._mirror = mirror
        self._old = mirror.stored([*keys, *(key | TWIN for key in keys)])
        self._new: dict[int, tuple[MirroredJob, str | None] | None] = {}

    def get(self, key: int) -> MirroredJob | None:
        if key not in self._new:
            return self._old.get(key)
        return new[0] if (new := self._new[key]) else None

    def put(self, job: MirroredJob, text: str | None = None) -> None:
        self._new[job.key] = (job, text)

    def move(self, job: MirroredJob, key: int) -> None:
        self._new[job.key] = None
        self.put(dataclasses.replace(job, key=key))

    def write(self) -> None:
        old = [self._old[key] for key in self._new if key in self._old]
        self._mirror.replace(old, filter(None, self._new.values()))


class Merger:
    def __init__(self, mirror: Mirror) -> None:
        self._mirror = mirror

    def take_in(self, news: News) -> None:
        """Inside a transaction."""
        self._merge(news.left, self._left)
        self._mirror.renew(news.renewed)
        self._merge(news.queued, self._queued)
        if news.recorded.jobs:
            self._last_end: float = self._mirror.meta("mirror_last_end") or 0.0
            self._merge(news.recorded, self._recorded)
            self._mirror.set_meta("mirror_last_end", self._last_end)  # type: ignore[arg-type]
        self._mirror.sources.set_markers(MARKERS, news.markers)

    def _merge(
        self, seen: Sightings, rule: Callable[[_Changes, Sighting, MirroredJob | None, str | None], None]
    ) -> None:
        if seen.jobs:
            changes = _Changes(self._mirror, [sighting.key for sighting in seen.jobs])
            for sighting, job, text in self._jobs(seen, are_final=rule == self._recorded):
                rule(changes, sighting, job, text)
            changes.write()

    def _jobs(
        self, seen: Sightings, are_final: bool
    ) -> Iterator[tuple[Sighting, MirroredJob | None, str | None]]:
        bases = self._mirror.bases(seen.bases, are_shared=are_final)
        for sighting in seen.jobs:
            if sighting.own is None:
                yield sighting, None, None
                continue
            cluster, bridge = bases[cluster_of(sighting.key)]
            own, text = (bridge | sighting.own.values, None) if bridge else sighting.own
            yield sighting, MirroredJob(sighting.key, cluster, State.IDLE, own), text

    def _queued(self, changes: _Changes, seen: Sighting, job: MirroredJob | None, text: str | None) -> None:
        assert job
        stored, twin = changes.get(job.key), changes.get(job.key | TWIN)
        if stored and _is_recorded(stored):
            if _supersedes(stored, job):
                return
            changes.move(stored, job.key | TWIN)
        elif twin and _supersedes(twin, job):
            changes.move(twin, job.key)
            return
        changes.put(job, text)

    def _left(self, changes: _Changes, seen: Sighting, job: MirroredJob | None, text: str | None) -> None:
        stored, twin = changes.get(seen.key), changes.get(seen.key | TWIN)
        if stored and _is_recorded(stored) and (job is None or _is_same_job(stored, job)):
            return
        if (last := job or stored) is None:
            return
        if stored and _is_recorded(stored):
            changes.move(stored, seen.key | TWIN)
            twin = None
        if twin and _is_same_job(twin, last):
            changes.move(twin, seen.key)
            return
        # It stays known, so that what a listing showed can be fetched. Its record replaces this.
        last = dataclasses.replace(last, stop_reason=_UNRECORDED, finished=time.time())
        if last.get("JobStatus") in (_REMOVED, _COMPLETED):
            last.finished = _time_of_end(last) or last.finished
        else:
            last.attrs = last.attrs | {"JobStatus": _REMOVED, "RemoveReason": _UNRECORDED}
        changes.put(last)

    def _recorded(self, changes: _Changes, seen: Sighting, job: MirroredJob | None, text: str | None) -> None:
        assert job
        ended = float(seen.time or _time_of_end(job) or self._last_end)
        # Jobs that end in one second keep the order of the file.
        is_tied = int(ended) == int(self._last_end) == int(self._last_end + _A_MOMENT)
        job.finished = self._last_end = self._last_end + _A_MOMENT if is_tied else ended
        stored = changes.get(job.key)
        if stored and stored.finished is None and not _supersedes(job, stored):
            job.key |= TWIN
        elif stored and _is_recorded(stored) and not _is_same_job(job, stored):
            changes.move(stored, job.key | TWIN)
        changes.put(job, text)
