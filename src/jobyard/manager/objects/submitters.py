"""Each user who has jobs: how many, what they hold now, and what they used lately."""

from __future__ import annotations

from collections.abc import Iterable

from jobyard.manager.listings import counts_by_name
from jobyard.model.access import Caller
from jobyard.model.ids import JobId
from jobyard.model.job import Job, State
from jobyard.model.usage import holdings
from jobyard.store.reader import Reader
from jobyard.store.reports import Reports
from jobyard.store.submissions import Submissions, Submitter
from jobyard.units import plural

from . import usage
from .effort import Effort
from .health import Row, number_or_none, text_or_none

_DAY = 86400


def held_by(jobs: Iterable[Job]) -> Row:
    totals = [sum(column) for column in zip((0, 0, 0), *map(holdings, jobs), strict=True)]
    return {name: round(total, 3) for name, total in zip(("cpus", "gpus", "memory"), totals, strict=True)}


def present(store: Reader, caller: Caller) -> list[tuple[Submitter, Row]]:
    """Each with what their running jobs hold."""
    active: dict[str | None, list[Job]] = {}
    for job in Reports(store, caller).active():
        active.setdefault(text_or_none(job.get("Owner")), []).append(job)
    found = (each for each in Submissions(store, caller).submitters() if any(each.counts))
    return [(each, held_by(active.pop(text_or_none(each.owner), ()))) for each in found]


def listing(store: Reader, caller: Caller, now: float, effort: Effort) -> list[tuple[Submitter, Row]]:
    """The rows still lack their limits and health."""
    lately = {
        row["owner"]: row
        for row in usage.report(store, caller, usage.Query(since=str(now - _DAY)), now, effort)
    }
    rows = []
    for each, using in present(store, caller):
        name = text_or_none(each.owner)
        last = each.latest and next(store.jobs(*JobId(each.latest).keys), None)
        row = {
            "name": name,
            "counts": counts_by_name(each.counts),
            "using": using,
            "last_submitted": number_or_none(last.get("QDate")) if last else None,
            "last_day": {key: lately.get(name, {}).get(key, 0) for key in ("jobs", "cpu_hours", "gpu_hours")},
        }
        rows.append((each, row))
    return rows


def concern(submitter: Submitter, limits: dict[str, float]) -> str | None:
    if sum(submitter.counts[: State.SUCCEEDED]) >= limits.get("queued", float("inf")):
        return f"at the limit of {plural(int(limits['queued']), 'unfinished job')}"
    return f"{plural(held, 'job')} held" if (held := submitter.counts[State.HELD]) else None
