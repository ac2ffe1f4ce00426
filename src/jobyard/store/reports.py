"""Reads the sums of finished jobs, and those jobs of the queue that a report must add to them."""

from __future__ import annotations

import json
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Any

from jobyard.model import timeline
from jobyard.model.job import Job, State
from jobyard.model.mirrored import TWIN
from jobyard.model.usage import MEASURES

from .database import encode
from .reader import STATE_COLUMNS
from .view import View

_SUMS = ", ".join(f"sum({measure})" for measure in MEASURES)
_IN_QUEUE = "INDEXED BY jobs_in_queue WHERE finished IS NULL"
_IS_NO_WORKFLOW = "key >> 32 NOT IN (SELECT id FROM workflows)"  # which a redacted ad does not tell
_IS_UNRECORDED = f"""NOT EXISTS (SELECT 1 FROM jobs AS twin
    WHERE twin.key = jobs.key | {TWIN} AND coalesce(twin.submitted = jobs.submitted, TRUE))"""


class Reports(View):
    @property
    def _is_uncharged(self) -> str:
        """An old copy of a pool's queue may have a job that is in its history too, and so in the sums."""
        return "TRUE" if self._store.derives_attributes else _IS_UNRECORDED

    def first_hour(self, first: int) -> int | None:
        """With any usage, from this one on."""
        hour: int | None = self._value("SELECT min(hour) FROM usage WHERE hour >= ?", first)
        return hour

    def usage(
        self, hours: range, by: Sequence[str], user: str | None, batch: str | None
    ) -> Iterator[tuple[str | None, str, Sequence[float]]]:
        """The owner, the batch and the MEASURES of each group. Others' batches have no name."""
        name = "batch" if self._caller.is_admin else """iif(uid = ?5 AND owner = ?6, batch, '""')"""
        groups = ("owner" if "owner" in by else "'null'", name if "batch" in by else """'""'""")
        sql = f"""SELECT {", ".join(groups)}, {_SUMS} FROM usage
                  WHERE hour >= ?1 AND hour < ?2 AND owner = coalesce(?3, owner)
                  AND {name} = coalesce(?4, {name})
                  GROUP BY 1, 2"""
        values: list[Any] = [hours.start, hours.stop, user and encode(user), batch and encode(batch)]
        values += () if self._caller.is_admin else (self._caller.uid, encode(self._caller.name))
        for owner, text, *sums in self._rows(sql, *values):
            yield json.loads(owner), json.loads(text), sums

    def changes(self, since: int, until: int, step: int) -> Iterator[tuple[int, Sequence[float]]]:
        """All from `since` on. Until `until`, none that is summed up spans two steps."""
        grain = timeline.FINE if step % timeline.COARSE else timeline.COARSE
        edge = until + -until % timeline.COARSE
        lags = (f"sum({level}_lag + {level} * (time % ?1))" for level in timeline.LEVELS)
        sums = (*(f"sum({level})" for level in timeline.LEVELS), *lags, "sum(finished)", "sum(failed)")
        select = f"SELECT time - time % ?1, {', '.join(sums)} FROM timeline WHERE grain = ?2 AND time >= ?3"
        for sql, values in (
            (f"{select} AND time < ?4 GROUP BY 1", (step, grain, since, edge)),
            (f"{select} HAVING count(*)", (step, timeline.COARSE, edge)),
        ):
            yield from ((time, columns) for time, *columns in self._rows(sql, *values))

    def queue_length(self) -> int:
        return int(self._value(f"SELECT count(*) FROM jobs {_IN_QUEUE} AND {self._is_uncharged}"))

    def job_counts(self) -> list[int]:
        """By state. A workflow's own job is left out, as it is of the sums."""
        sums = ", ".join(f"coalesce(sum({state}), 0)" for state in STATE_COLUMNS.split(", "))
        every = self._value(f"SELECT {sums} FROM submitters")
        own = self._value(f"SELECT {sums} FROM workflows CROSS JOIN tallies ON cluster = workflows.id")
        return [total - workflows for total, workflows in zip(every, own, strict=True)]

    def arrivals(self, since: float) -> Iterator[tuple[float, int]]:
        """Each time at which jobs that are still in the queue were submitted, and how many."""
        sql = f"""SELECT submitted, count(*) FROM jobs
                  WHERE finished IS NULL AND submitted >= ? AND submitted < '' AND {self._is_uncharged}
                  GROUP BY submitted"""
        return self._rows(sql, since)

    def begun(self) -> Iterator[Job]:
        """Those in the queue that have run, and perhaps others."""
        never = f"state IN ({State.IDLE:d}, {State.HELD:d}) AND NOT instr(attrs, 'StartDate')"
        return self._store._jobs(
            f"{_IN_QUEUE} AND NOT ({never}) AND {_IS_NO_WORKFLOW} AND {self._is_uncharged}"
        )

    def active(self) -> Iterator[Job]:
        states = f"{State.RUNNING:d}, {State.SUSPENDED:d}"
        return self._store._jobs(
            f"WHERE finished IS NULL AND state > 0 AND state IN ({states}) AND {_IS_NO_WORKFLOW}"
        )

    def is_sent_away(self, cluster_id: int) -> bool:
        """Which a redacted ad does not tell."""
        return bool(self._value("SELECT ad -> 'EngineKind' FROM clusters WHERE id = ?", cluster_id))

    def line_lengths(self) -> Iterator[tuple[str, int]]:
        return self._rows("SELECT shape, count(*) FROM jobs WHERE shape IS NOT NULL GROUP BY shape")

    def attempts_by_cluster(self, only_started: bool) -> Counter[int]:
        sql = """SELECT key >> 32, count(*) FROM jobs INDEXED BY jobs_attempting
                 WHERE attempt IS NOT NULL AND attempt_started >= ? GROUP BY 1"""
        return Counter(dict(self._rows(sql, only_started)))
