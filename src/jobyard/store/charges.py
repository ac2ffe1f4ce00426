"""Adds each job that finishes to the sums of usage and the timeline, in the commit that finishes it."""

from __future__ import annotations

import time
from collections.abc import Callable, Iterable

import apsw

from jobyard.model import timeline, usage
from jobyard.model.job import UNFINISHED, Job

from .database import encode
from .part import Part


def _upsert(table: str, keys: int, columns: tuple[str, ...]) -> str:
    sums = ", ".join(f"{column} = {column} + excluded.{column}" for column in columns)
    places = ", ".join("?" * (keys + len(columns)))
    return f"INSERT INTO {table} VALUES ({places}) ON CONFLICT DO UPDATE SET {sums}"


_MOST_GATHERED = 10_000
_ADD_USAGE = _upsert("usage", 4, usage.MEASURES)
_ADD_CHANGES = _upsert("timeline", 2, timeline.COLUMNS)
_ADD_ENDINGS = (
    "INSERT INTO meta VALUES ('jobs_' || ?, ?) ON CONFLICT DO UPDATE SET value = value + excluded.value"
)

ENDINGS = usage.MEASURES[:3]
"""`meta` counts each, as jobs_succeeded and so on. Unlike the sums, these counts never fall."""


class Charges(Part):
    """A job is charged as it passes into history. Dropping it from there takes nothing back."""

    def __init__(self, connection: apsw.Connection) -> None:
        super().__init__(connection)
        self._sums = usage.Sums()
        self._changes = timeline.Changes()

    def add(self, job: Job, sign: int = 1) -> None:
        """Does nothing for a job in the queue. A sign of -1 takes back what the same ad was charged."""
        if job.finished is not None and (record := usage.record_of(job, 0)):
            self._sums.add(record, sign)
            self._changes.add(record, sign)

    def note_change(self, job: Job, load: Callable[[int], Job | None]) -> None:
        """Before the job is stored and tallied. `load` gives it as it is stored."""
        if job.tallied and job.tallied[1] not in UNFINISHED and (stored := load(job.key)):
            self.add(stored, -1)
        self.add(job)

    def write(self) -> None:
        if not self._sums:
            return
        sums, changes = self._sums, self._changes
        self.discard()
        rows = [
            (hour, encode(owner), encode(batch), uid, *each)
            for (hour, owner, batch, uid), each in sums.items()
        ]
        self._write(_ADD_USAGE, rows)
        endings = [(name, int(sum(each[i] for each in sums.values()))) for i, name in enumerate(ENDINGS)]
        self._write(_ADD_ENDINGS, [ending for ending in endings if ending[1] > 0])
        oldest = int(time.time()) - timeline.FINE_SECONDS_KEPT
        coarse = timeline.regrouped(changes.items(), timeline.COARSE)
        self._write(_ADD_CHANGES, [(timeline.COARSE, start, *each) for start, each in coarse.items()])
        fine = [(timeline.FINE, start, *each) for start, each in changes.items() if start >= oldest]
        self._write(_ADD_CHANGES, fine)
        self._db.execute("DELETE FROM timeline WHERE grain = ? AND time < ?", (timeline.FINE, oldest))

    def discard(self) -> None:
        """What is gathered and not yet written."""
        self._sums, self._changes = usage.Sums(), timeline.Changes()

    def make_up_for_lost(self, jobs: Iterable[Job]) -> None:
        """After a salvage or a migration, which leave the sums empty."""
        if self.meta("uncharged"):
            self._db.execute(
                "DELETE FROM usage; DELETE FROM timeline; DELETE FROM meta WHERE name = 'uncharged'"
            )
            for job in jobs:
                self.add(job)
                if len(self._changes) + len(self._sums) > _MOST_GATHERED:
                    self.write()
            self.write()
