"""Makes a consistent queue of the rows that were saved, without guessing what became of any job."""

from __future__ import annotations

import os
import time
from collections.abc import Iterable
from typing import Any

from jobyard.engines.local.reports import ending_of
from jobyard.manager.gates import prerequisites_of, update_gate
from jobyard.manager.highwater import read_high_water
from jobyard.model import attributes, lifecycle
from jobyard.model.events import Event
from jobyard.model.ids import JobId, cluster_of, format_key
from jobyard.model.job import UNFINISHED, HoldCode, Job, State
from jobyard.model.machine import Machine
from jobyard.model.policy import Hold
from jobyard.store.salvage import Draft
from jobyard.store.turn import Turn
from jobyard.yard import Yard

from .attempts import Attempts, find_attempts
from .report import Losses
from .workflows import settle_workflows

_LOST_RECORD = "its record was lost when the store was damaged, so its outcome is unknown"
_LOST_COMMAND = "its command was lost when the store was damaged, so it must be submitted again"
_MAY_HAVE_RUN = "the store was damaged and lost its latest changes, so this job may already have run"

# Part of such a job's description is gone, so releasing or retrying it must not start anything.
_NEVER_RUNS = {"Requirements": False}
_NO_COMMAND = {"Cmd": "(lost)", "Iwd": "/"}


def rebuild(yard: Yard, draft: Draft) -> Losses:
    high_water, yard_id = read_high_water(yard), yard.read_owner().get("yard_id")
    draft.copy_rows(yard.store, high_water)
    attempts = find_attempts(yard, yard_id)
    sizes, counted = draft.cluster_sizes(list(attempts.of_running_jobs))
    last_cluster = draft.restore_counters(yard_id, max([high_water, *sizes]), attempts.newest)
    saved_events, lost_events, may_be_more = draft.restore_event_count()
    # Every job has a submit event, so all the events together count the jobs too.
    uncounted = [cluster for cluster in sizes if cluster not in counted] if lost_events or may_be_more else []
    # With no machine, no job gets in line here. The next manager places each idle job afresh.
    turn = Turn(draft.ledger, Machine(0, 0), time.time())
    lost_clusters = [cluster for cluster in sizes if draft.ledger.cluster(cluster) is None]
    lost_jobs = _add_stand_ins(draft, sizes, lost_clusters, turn.now)
    saved_jobs = draft.count_jobs() - len(lost_jobs)
    held = _settle_jobs(turn, attempts, draft.doubtful_jobs, set(lost_jobs), set(lost_clusters))
    held = sorted(
        {*held, *settle_workflows(turn, draft, set(map(cluster_of, lost_jobs)) | set(lost_clusters))}
    )
    for cluster_id in draft.gated_clusters():
        if cluster := draft.ledger.cluster(cluster_id):
            draft.ledger.add_dependent(cluster_id, prerequisites_of(cluster))
            update_gate(turn, cluster_id)
    draft.ledger.flush()
    return {
        "saved_jobs": saved_jobs,
        "saved_events": saved_events,
        "lost_jobs": _job_spans(lost_jobs),
        "lost_job_count": len(lost_jobs),
        "lost_commands": _cluster_spans(lost_clusters),
        "uncounted_clusters": _cluster_spans(uncounted),
        "untraced_clusters": _gaps(
            [*((each, each) for each in sizes), *draft.ledger.history.dropped()], last_cluster
        ),
        "lost_events": lost_events,
        "more_events_may_be_lost": may_be_more,
        "held_jobs": _job_spans(held),
        "held_job_count": len(held),
        "unclaimed_attempts": len(attempts.running - draft.ledger.attempts().keys()),
    }


def _add_stand_ins(draft: Draft, sizes: dict[int, int], lost_clusters: list[int], now: float) -> list[int]:
    """Without them, a cluster would seem to have succeeded when only its readable jobs had."""
    times = {"QDate": int(now), "EnteredCurrentStatus": int(now)}
    ad = {**attributes.INITIAL, **_NO_COMMAND, **_NEVER_RUNS, **times}
    for cluster_id in lost_clusters:
        draft.ledger.new_cluster(cluster_id, {**ad, "Owner": "(lost)", "SubmitHost": os.uname().nodename}, [])
    lost_jobs = []
    for cluster_id, size in sizes.items():
        cluster = draft.ledger.cluster(cluster_id)
        attrs: dict[str, Any] = {n: v for n, v in _NO_COMMAND.items() if cluster and n not in cluster.ad}
        for key in draft.missing_keys(cluster_id, size):
            draft.add_job(key, attrs | _NEVER_RUNS)
            lost_jobs.append(key)
    return lost_jobs


def _settle_jobs(
    turn: Turn, attempts: Attempts, doubtful: set[int], lost: set[int], lost_clusters: set[int]
) -> list[int]:
    """Returns the keys of the jobs that it holds."""
    commandless = [
        key
        for cluster in lost_clusters
        for key in turn.ledger.keys_in_states(State, *JobId(cluster).keys, in_queue=False)
    ]
    held = []
    for key in sorted({*doubtful, *lost, *commandless}):
        job = turn.job(key)
        has_command, is_current = (
            cluster_of(key) not in lost_clusters,
            key not in doubtful and key not in lost,
        )
        if not has_command:
            job.attrs.update(_NEVER_RUNS)
        events = [] if is_current else _catch_up(job, attempts, turn.machine)
        is_with_keeper = job.attempt in attempts.running or (is_current and job.attempt is not None)
        if not is_with_keeper and job.state in UNFINISHED - {State.REMOVING}:
            if key in lost:
                events += lifecycle.remove(job, _LOST_RECORD, turn.now)
            else:
                events += _hold(job, _MAY_HAVE_RUN if has_command else _LOST_COMMAND, turn.now)
                held.append(key)
        turn.record(job, events)
    return held


def _catch_up(job: Job, attempts: Attempts, machine: Machine) -> list[Event]:
    """Brings a row that may be out of date into line with what the keeper did."""
    running = attempts.of_running_jobs.get(job.key)
    if running is not None and running != job.attempt:
        # As if just offered: the next manager hears from the keeper that it has started.
        job.state, job.finished = State.IDLE, None
        job.attempt, job.attempt_started, job.stop_reason = running, False, None
        job.drop("HoldReason", "HoldReasonCode", "HoldReasonSubCode")
    reports = attempts.reports.get(job.attempt or 0, {})
    if job.attempt in attempts.running or "ended" not in reports:
        return []
    events = []
    if not job.attempt_started and (start := reports.get("started")):
        events = lifecycle.started(job, start["time"], os.uname().nodename, None, start["gpus"])
    return events + lifecycle.ended(job, ending_of(reports["ended"]), machine)


def _hold(job: Job, reason: str, now: float) -> list[Event]:
    """With a code that no policy releases."""
    if job.state is State.HELD and reason not in (earlier := job.get("HoldReason", reason)):
        reason += f"; it was last seen held: {earlier}"
    return lifecycle.hold(job, Hold(reason, HoldCode.NO_RERUN), now)


def _runs(numbers: Iterable[int]) -> list[list[int]]:
    """The first and the last of each run of consecutive numbers."""
    runs: list[list[int]] = []
    for number in numbers:
        if runs and runs[-1][1] == number - 1:
            runs[-1][1] = number
        else:
            runs.append([number, number])
    return runs


def _span(first: str, last: str) -> str:
    return first if first == last else f"{first}-{last}"


def _job_spans(keys: list[int]) -> list[str]:
    return [_span(format_key(first), format_key(last)) for first, last in _runs(keys)]


def _cluster_spans(ids: list[int]) -> list[str]:
    return [_span(str(first), str(last)) for first, last in _runs(ids)]


def _gaps(runs: list[tuple[int, int]], last: int) -> list[str]:
    runs = sorted(runs)
    neighbours = zip([0, *(end for _, end in runs)], [*(start for start, _ in runs), last + 1], strict=True)
    return [_span(str(before + 1), str(after - 1)) for before, after in neighbours if after - before > 1]
