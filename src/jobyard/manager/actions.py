"""hold, release, rm and the other commands that change jobs."""

from __future__ import annotations

import bisect
import functools
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from jobyard.errors import InputError, UnknownJobError
from jobyard.model import checkpoints, lifecycle
from jobyard.model.access import Caller
from jobyard.model.events import Event
from jobyard.model.ids import JobId, cluster_of, parse_id
from jobyard.model.job import ACTIVE, UNFINISHED, HoldCode, Job, State
from jobyard.model.matching import Mismatch
from jobyard.model.policy import Hold
from jobyard.model.workflow import MEMBER_OF, is_workflow
from jobyard.store.reader import ALL_KEYS, Reader
from jobyard.store.turn import Turn

from .admission import check_room_in_queue
from .selection import constraint, known_ids, own_ids
from .workflows.steering import Retrying, Steering
from .workflows.views import with_members

CHANGEABLE = UNFINISHED - {State.REMOVING}


def _release(job: Job, reason: str, now: float) -> list[Event]:
    if job.get("HoldReasonCode") == HoldCode.PREREQUISITE_FAILED:
        job.attrs["IgnoreAfterJobs"] = True
    return lifecycle.release(job, reason, now)


def _request_checkpoint(job: Job, reason: str, now: float) -> list[Event]:
    if not checkpoints.is_declared(job):
        raise InputError(
            f"job {job.id} has no checkpoint setting, so it cannot be asked for one\n"
            "  submit it with --checkpoint-signal and --checkpoint-file, or with --transparent"
        )
    job.attrs["CheckpointWanted"] = True
    return []


class Action(NamedTuple):
    applies_to: frozenset[State]
    apply: Callable[[Job, str, float], list[Event]]
    already: frozenset[State] = frozenset()
    """States in which the job is as the user wants it."""


ACTIONS = {
    "hold": Action(
        ACTIVE | {State.IDLE},
        lambda job, reason, now: lifecycle.hold(job, Hold(reason, HoldCode.USER_REQUEST), now),
        frozenset({State.HELD}),
    ),
    "release": Action(frozenset({State.HELD}), _release),
    "rm": Action(CHANGEABLE, lifecycle.remove, frozenset({State.REMOVING, State.REMOVED})),
    "vacate": Action(ACTIVE, lifecycle.vacate),
    "suspend": Action(frozenset({State.RUNNING}), lifecycle.suspend, frozenset({State.SUSPENDED})),
    "continue": Action(frozenset({State.SUSPENDED}), lifecycle.resume, frozenset({State.RUNNING})),
    "checkpoint": Action(frozenset({State.RUNNING}), _request_checkpoint),
    "retry": Action(frozenset({State.FAILED, State.REMOVED}), lifecycle.retry),
}


@dataclass
class Targets:
    caller: Caller
    ids: list[str] = field(default_factory=list)
    where: str | None = None
    everything: bool = False
    nodes: list[str] = field(default_factory=list)
    """For a retry, of the workflow that `ids` names."""

    @property
    def picks_nodes(self) -> bool:
        """A constraint on their names chooses them as deliberately as an id does."""
        return "dagnodename" in (self.where or "").lower()

    def __post_init__(self) -> None:
        if not (self.ids or self.where is not None or self.everything):
            raise InputError("say which jobs: give ids, --where EXPR or --all")
        if self.nodes and (len(self.ids) != 1 or self.where is not None):
            raise InputError("--node goes with the id of one workflow, and without --where or --all")
        if self.everything and self.ids:
            raise InputError("give ids or --all, not both")
        if self.where is not None and re.fullmatch(r"\s*[0-9.]+\s*", self.where):
            number = self.where.strip()
            raise InputError(
                f"the constraint {number} is a number, true of every job or of none\n"
                f"  for job {number}, leave out --where"
            )


def candidates(store: Reader, action: str, targets: Targets) -> list[int]:
    """Evaluating a constraint over many jobs is slow, so it is done first on a read connection."""
    ids = own_ids(store, targets.caller, targets.ids, "change")
    is_retry = action == "retry"
    states = ACTIONS[action].applies_to if action in ACTIONS else CHANGEABLE
    if action == "rm":
        states |= {State.SUCCEEDED, State.FAILED}  # those that leave_in_queue keeps listed
    if is_retry and targets.picks_nodes:
        states |= {State.SUCCEEDED}
    # What is asked of a workflow depends on its nodes, and not on the state of its own job.
    in_workflows = [job_id.keys[0] for job_id in ids if _is_steered(store, job_id.cluster, is_retry)]
    if targets.where is not None:
        ids, in_workflows = with_members(store, ids, only_queued=not is_retry), []
    if is_retry and targets.everything:
        # What was removed on purpose comes back only when it is asked for.
        states, ids = (
            frozenset({State.FAILED}),
            [JobId(cluster) for cluster in store.clusters_with_failures()],
        )
        if not ids:
            return []
    ranges = [job_id.keys for job_id in ids] or [ALL_KEYS]
    keys = [key for span in ranges for key in store.keys_in_states(states, *span, in_queue=not is_retry)]
    keys = sorted({*keys, *in_workflows}) if in_workflows else keys
    if action == "rm" and ids:  # a failed job may have checkpoints to remove
        failed = (
            store.keys_in_states([State.FAILED], *i.keys, in_queue=False)
            for i in ids
            if store.counts(i)[State.FAILED]
        )
        keys = sorted(set(keys).union(*failed))
    if (uid := targets.caller.confined_to) is not None:
        own = {cluster for cluster in set(map(cluster_of, keys)) if store.uid_of(cluster) == uid}
        keys = [key for key in keys if cluster_of(key) in own]
    if targets.where is None:
        return keys
    matches = constraint(targets.where)
    return [key for key in keys if (job := store.job(key)) and matches(job)]


def _is_steered(store: Reader, cluster_id: int, is_retry: bool) -> bool:
    cluster = store.cluster(cluster_id)
    return cluster is not None and (is_workflow(cluster) or (is_retry and MEMBER_OF in cluster.ad))


def act(turn: Turn, name: str, targets: Targets, keys: list[int] | None, reason: str) -> dict[str, Any]:
    action = ACTIONS[name]
    stale: dict[str, str] = {}

    def change(job: Job) -> list[Event] | None:
        if name == "checkpoint" and not (targets.ids or checkpoints.is_declared(job)):
            return None
        lingers = job.finished is None or checkpoints.are_kept(job, turn.now)
        is_cleared_away = name == "rm" and job.state not in UNFINISHED and lingers
        if name == "retry" and job.state in action.applies_to and (files := _stale_files(job, turn.now)):
            stale.setdefault(job.id, files)
        return (
            action.apply(job, reason, turn.now) if job.state in action.applies_to or is_cleared_away else None
        )

    if name == "retry":
        result = _retry(turn, targets, keys, change)
    else:
        steering = Steering(turn, name, reason, change)
        result = for_each(turn, name, targets, keys, steering.apply, action.already)
        result["changed"] += steering.others_changed
    if name == "retry" and result["changed"] > result.get("nodes", 0) and not targets.caller.is_admin:
        check_room_in_queue(turn, targets.caller, 0)
    for job_id, files in list(stale.items())[:1]:
        result["warnings"].append(
            f"{job_id} has no checkpoints left, so it starts from {files} as its last run left them\n"
            "  for exact output, remove those files and run it afresh"
        )
    return result


def _retry(
    turn: Turn, targets: Targets, keys: list[int] | None, change: Callable[[Job], list[Event] | None]
) -> dict[str, Any]:
    are_named = bool(targets.ids) and targets.where is None
    retrying = Retrying(turn, are_named, targets.picks_nodes, targets.nodes)
    if targets.nodes:
        retrying.check_is_workflow(own_ids(turn.ledger, targets.caller, targets.ids, "change")[0].cluster)
    result = for_each(
        turn, "retry", targets, keys, lambda job: None if retrying.takes(job) else change(job), frozenset()
    )
    retrying.carry_out()
    result["changed"] += retrying.nodes
    result["warnings"] += retrying.warnings
    result["unaffected"] = [
        entry for entry in result["unaffected"] if parse_id(entry["id"]).cluster not in retrying.retried
    ]
    return result | ({"nodes": retrying.nodes} if retrying.nodes else {})


def _stale_files(job: Job, now: float) -> str:
    """Those that a run has changed in place, and that nothing can put back."""
    if (
        not job.get("NumJobStarts")
        or checkpoints.are_kept(job, now)
        or job.get("ShouldTransferFiles") == "YES"
    ):
        return ""
    return ", ".join(filter(None, (job.get("TransferCheckpoint"), job.get("CheckpointOutputs"))))


def for_each(
    turn: Turn,
    name: str,
    targets: Targets,
    keys: list[int] | None,
    change: Callable[[Job], list[Event] | None],
    already: frozenset[State],
) -> dict[str, Any]:
    ledger = turn.ledger
    ledger.flush()
    # Only for ids that were named is it worth saying that nothing could be done.
    try:
        named = known_ids(ledger, targets.ids) if targets.where is None else []
    except UnknownJobError as error:
        raise UnknownJobError(f"{error}\n  no job was changed") from None
    counts_before = {job_id: ledger.counts(job_id) for job_id in named}
    matches = constraint(targets.where)
    changed_keys, warning = [], None
    is_dropped = functools.cache(ledger.history.is_dropped)
    for key in candidates(ledger, name, targets) if keys is None else keys:
        if is_dropped(cluster_of(key)):
            continue
        job = turn.job(key)
        if matches(job) and (events := change(job)) is not None:
            changed_keys.append(key)
            if (mismatch := turn.change(job, events)) and not warning:
                warning = never_runs(job, mismatch)
    unaffected = [
        {"id": str(job_id), "states": [state.name.lower() for state in State if counts[state]]}
        for job_id, counts in counts_before.items()
        if not _any_within(changed_keys, job_id) and not any(counts[state] for state in already)
    ]
    return {"changed": len(changed_keys), "unaffected": unaffected, "warnings": [warning] if warning else []}


def never_runs(job: Job, mismatch: Mismatch) -> str:
    return f"as it stands, {job.id} can never run: {mismatch.reason}\n  {mismatch.remedy}"


def _any_within(sorted_keys: list[int], job_id: JobId) -> bool:
    first, last = job_id.keys
    return bisect.bisect_right(sorted_keys, last) > bisect.bisect_left(sorted_keys, first)
