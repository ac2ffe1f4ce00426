"""What was used, by user, batch and period: the stored sums of history, and the queue as it is."""

from __future__ import annotations

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta, tzinfo
from zoneinfo import ZoneInfo

from jobyard.errors import InputError
from jobyard.model.access import Caller
from jobyard.model.exports import FIGURES, usage_columns
from jobyard.model.job import Job
from jobyard.model.subscription import parse_since
from jobyard.model.usage import HOUR, LAST_TIME, MEASURES, Sums, record_of
from jobyard.store.reader import Reader
from jobyard.store.reports import Reports

from .effort import Effort
from .health import Row

MOST_ROWS = 100_000

_LAST_HOUR = LAST_TIME // HOUR + 1
_LABELS = {"day": "%Y-%m-%d", "week": "%G-W%V", "month": "%Y-%m", "year": "%Y"}

_Key = tuple[int, str | None, str]
"""A period's first hour, an owner and a batch."""


@dataclass
class Query:
    by: Sequence[str] = ("owner",)
    period: str = "all"
    since: str | None = None
    until: str | None = None
    owner: str | None = None
    batch: str | None = None
    timezone: str | None = None

    def columns(self) -> list[str]:
        return usage_columns(self.by, self.period)


def _zone(name: str | None) -> tzinfo | None:
    try:
        return ZoneInfo(name) if name else None
    except (KeyError, ValueError, OSError, TypeError, ImportError, RecursionError):
        raise InputError(
            f"{name!r:.80} is not a time zone\n  write one such as UTC or Europe/Paris"
        ) from None


def _hour_beginning(local: datetime) -> int:
    """In a zone that is off by half an hour, an hour belongs where its middle does."""
    return math.ceil(local.timestamp() / HOUR - 0.5)


def _hours(text: str, zone: tzinfo | None) -> float:
    seconds = parse_since(text)
    with contextlib.suppress(ValueError, OverflowError, OSError):
        local = datetime.fromisoformat(text.strip())
        if local.tzinfo is None and (not text.strip().isdigit() or len(text.strip()) == len("20261225")):
            local = local.replace(tzinfo=zone)
            seconds = local.timestamp() if local.minute or local.second else _hour_beginning(local) * HOUR
    return min(max(0, seconds / HOUR), _LAST_HOUR)


def _period(kind: str, hour: int, zone: tzinfo | None) -> tuple[str, int]:
    """The name of the one that has this hour, and the hour with which the next begins."""
    if kind == "all":
        return kind, _LAST_HOUR
    if kind == "hour":
        return datetime.fromtimestamp(hour * HOUR, zone).astimezone(zone).isoformat(
            timespec="minutes"
        ), hour + 1
    day = datetime.fromtimestamp((hour + 0.5) * HOUR, zone).replace(hour=0, minute=0, second=0, fold=0)
    following = {
        "day": day + timedelta(1),
        "week": day + timedelta(7 - day.weekday()),
        "month": (day.replace(day=1) + timedelta(31)).replace(day=1),
        "year": day.replace(year=day.year + 1, month=1, day=1),
    }[kind]
    return day.strftime(_LABELS[kind]), max(hour + 1, _hour_beginning(following))


def report(store: Reader, caller: Caller, query: Query, now: float, effort: Effort) -> list[Row]:
    zone, view = _zone(query.timezone), Reports(store, caller)
    since = _hours(query.since, zone) if query.since else 0
    until = _hours(query.until, zone) if query.until else _LAST_HOUR
    if until < since:
        raise InputError(
            f"the report would end before it begins\n  since is {query.since}, and until is {query.until}"
        )
    queued = _of_the_queue(effort.paced(view.begun()), query, now)
    hour, end, rows = math.floor(since), math.ceil(until), list[Row]()
    columns = query.columns()
    while True:
        while queued and queued[-1][0][0] < hour:
            queued.pop()
        firsts = (view.first_hour(hour), queued[-1][0][0] if queued else None)
        if (hour := min((first for first in firsts if first is not None), default=end)) >= end:
            return rows
        label, following = _period(query.period, hour, zone)
        hours, hour = range(hour, min(following, end)), following
        groups: dict[tuple[str | None, str], Sequence[float]] = {}
        for owner, batch, sums in effort.paced(_parts(view, query, hours, queued)):
            if earlier := groups.get((owner, batch)):
                sums = [sum(pair) for pair in zip(earlier, sums, strict=True)]
            groups[owner, batch] = sums
            if len(rows) + len(groups) > MOST_ROWS:
                raise InputError(
                    f"the report would have more than {MOST_ROWS:,} rows\n"
                    "  ask for a shorter time, longer periods, or one user"
                )
        for owner, batch in effort.paced(sorted(groups, key=lambda group: (group[0] or "", group[1]))):
            row = {"period": label, "owner": owner, "batch": batch or None, **_figures(groups[owner, batch])}
            if any(row[name] for name in FIGURES):  # a retry takes back all that its job was charged
                rows.append({name: row[name] for name in columns})


def _parts(
    view: Reports, query: Query, hours: range, queued: list[tuple[_Key, list[float]]]
) -> Iterator[tuple[str | None, str, Sequence[float]]]:
    yield from view.usage(hours, query.by, query.owner, query.batch)
    while queued and queued[-1][0][0] in hours:
        (_, owner, batch), sums = queued.pop()
        yield owner, batch, sums


def _of_the_queue(jobs: Iterator[Job], query: Query, now: float) -> list[tuple[_Key, list[float]]]:
    """The latest hour first."""
    sums = Sums()
    for record in filter(None, (record_of(job, now) for job in jobs)):
        if query.owner in (None, record.owner) and query.batch in (None, record.batch):
            owner, batch = (
                record.owner if "owner" in query.by else None,
                record.batch if "batch" in query.by else "",
            )
            sums.add(record._replace(owner=owner, batch=batch, uid=None))
    return sorted(((key[:3], each) for key, each in sums.items()), key=lambda item: -item[0][0])


def _figures(sums: Sequence[float]) -> Row:
    total = dict(zip(MEASURES, sums, strict=True))
    counts = {name: round(total[name]) for name in ("succeeded", "failed", "removed", "started")}
    hours = {
        "wall_hours": "wall",
        "cpu_hours": "cpu",
        "cpu_hours_used": "cpu_used",
        "gpu_hours": "gpu",
        "wait_hours": "waited",
    }

    def mean(amount: str, count: str) -> float | None:
        return round(total[amount] / total[count], 1) if total[count] >= 1 else None

    return {
        "jobs": counts["succeeded"] + counts["failed"] + counts["removed"],
        **counts,
        **{name: max(0.0, round(total[measure] / HOUR, 6)) for name, measure in hours.items()},
        "mean_wait_seconds": mean("waited", "started"),
        "memory_requested": mean("memory_requested", "measured"),
        "memory_used": mean("memory_used", "measured"),
    }
