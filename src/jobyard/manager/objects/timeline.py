"""The queue's length and the use of CPUs and GPUs over time."""

from __future__ import annotations

import itertools

from jobyard.errors import InputError
from jobyard.manager.listings import counts_by_name
from jobyard.model import timeline
from jobyard.model.access import Caller
from jobyard.model.ids import JobId
from jobyard.model.subscription import parse_since
from jobyard.model.usage import HOUR, record_of
from jobyard.store.reader import Reader
from jobyard.store.reports import Reports

from .effort import Effort
from .health import Row
from .submitters import held_by

MOST_POINTS = 2000

_DAY = 86400
_FINE_STEPS = (10, 20, 30, 60, 120, 180, 300, 600, 900, 1200, 1800)
_COARSE_STEPS = tuple(hours * HOUR for hours in (1, 2, 3, 4, 6, 8, 12))


def _step(since: float, until: float, points: int, now: float) -> int:
    is_recent = since > now - timeline.FINE_SECONDS_KEPT + HOUR
    needed = (until - since) / points - 1e-3  # `1h` was read an instant before or after `now`
    steps = (*(_FINE_STEPS if is_recent else ()), *_COARSE_STEPS)
    return next((step for step in steps if step >= needed), int(-(-needed // _DAY)) * _DAY)


def report(
    store: Reader, caller: Caller, since: str, until: str | None, points: int, now: float, effort: Effort
) -> Row:
    first, last = parse_since(since), min(now, parse_since(until)) if until else now
    if first >= last:
        raise InputError(
            "the timeline would end before it begins\n  `since` must be earlier than `until` and now"
        )
    step, view = _step(first, last, points, now), Reports(store, caller)
    times = range(int(first - first % step), int(-(-last // step)) * step, step)[-points:]
    changes = itertools.chain(
        view.changes(times.start, times[-1] + step, step),
        _of_the_queue(store, view, times.start, now, effort).items(),
    )
    return {
        "since": times.start,
        "until": min(int(now), times[-1] + step),
        "step": step,
        "counts": counts_by_name(view.job_counts()),
        "using": held_by(view.active()),
        "times": list(times),
        **timeline.series(timeline.regrouped(changes, step), times, now),
    }


def _of_the_queue(store: Reader, view: Reports, since: int, now: float, effort: Effort) -> timeline.Changes:
    """As if every job left it now."""
    changes = timeline.Changes()
    changes.queue(now, -view.queue_length())
    for moment, count in effort.paced(view.arrivals(since)):
        changes.queue(min(moment, now), count)
    for flow in filter(None, (store.job(JobId(each).keys[0]) for each in store.workflows.unfinished())):
        changes.queue(flow.get("QDate"), -1)  # its own job neither waits nor runs
        changes.queue(now, 1)
    for record in filter(None, (record_of(job, now) for job in effort.paced(view.begun()))):
        if record.ended is None:
            changes.add_runs(record)
        else:  # it is only left in the queue to be seen
            changes.queue(record.submitted, -1)
            changes.queue(now, 1)
            changes.add(record)
    return changes
