"""Says in plain words why a job waits, is held or failed, and what to do next."""

from __future__ import annotations

import os
import signal
from dataclasses import dataclass
from typing import Any, NamedTuple

from jobyard.engines.local.engine import Occupancy
from jobyard.engines.local.sandbox import scratch_note
from jobyard.engines.remote import reasons
from jobyard.model import policy
from jobyard.model.ids import format_key, parse_id
from jobyard.model.job import HoldCode, Job, State
from jobyard.model.machine import WHOLE_GPU, Machine, Shape, decode_shape
from jobyard.model.matching import Mismatch, match
from jobyard.model.planner import Pool
from jobyard.model.workflow import MEMBER_OF
from jobyard.store.reader import Reader
from jobyard.units import format_duration, format_megabytes, plural

from .gates import prerequisites_of
from .selection import first_job
from .workflows.tries import with_true_advice

_NOT_FOUND = 127
_MOST_TELLING_FIRST = (
    State.FAILED,
    State.HELD,
    State.IDLE,
    State.SUSPENDED,
    State.REMOVING,
    State.REMOVED,
    State.RUNNING,
    State.SUCCEEDED,
)


@dataclass
class Situation:
    machine: Machine
    occupancy: Occupancy
    standstill: str | None
    """What keeps every job from starting, if anything does."""
    now: float
    is_exact: bool = True
    """False if the machine's or the jobs' attributes have lost names, so that a mismatch proves nothing."""


class _Answer(NamedTuple):
    reason: str
    next_steps: tuple[str, ...] = ()


def explain(store: Reader, text: str, situation: Situation) -> list[dict[str, Any]]:
    """One job of each state that the id covers."""
    job_id = parse_id(text)
    first_job(store, job_id)
    counts = store.counts(job_id)
    explanations = []
    for state in (state for state in _MOST_TELLING_FIRST if counts[state]):
        job = store.first_in_state(state, *job_id.keys)
        answer = _waiting(store, job, situation) if state is State.IDLE else _not_waiting(job, situation)
        steps = list(answer.next_steps)
        if state in (State.FAILED, State.REMOVED):
            steps = with_true_advice(store, job, steps)
        if state is State.FAILED and counts[state] > 1 and f"jobyard retry {job.id}" in steps:
            steps.append(f"or jobyard retry {job.cluster.id}, for all that failed")
        explanations.append(
            {
                "job": job.id,
                "state": state.name.lower(),
                "count": counts[state],
                "reason": answer.reason,
                "note": _note(job),
                "next_steps": steps,
                **_part_in_workflow(job),
            }
        )
    return explanations


def _note(job: Job) -> str | None:
    scratch = scratch_note(job) if job.state is State.FAILED else None
    return "; ".join(filter(None, (job.get("TransferNote") or scratch, job.get("CheckpointNote")))) or None


def _part_in_workflow(job: Job) -> dict[str, Any]:
    if job.get(MEMBER_OF) is None:
        return {}
    script = {"script": job.get("DAGScript")} if job.get("DAGScriptNode") else {}
    return {"node": str(job.get("DAGScriptNode") or job.get("DAGNodeName")), **script}


def _not_waiting(job: Job, situation: Situation) -> _Answer:
    since = format_duration(situation.now - job.get("EnteredCurrentStatus"))
    match job.state:
        case State.HELD:
            return _held(job, situation)
        case State.RUNNING if job.stop_reason is not None:
            return _Answer(f"is being stopped, and will then be queued again: {job.stop_reason}")
        case State.RUNNING:
            gpus = f", on GPU {job.get('AssignedGPUs')}" if job.get("AssignedGPUs") else ""
            gpus += reasons.whereabouts(job, situation.standstill)
            started = format_duration(situation.now - job.get("JobCurrentStartDate"))
            return _Answer(f"is running, for {started} so far{gpus}", (f"jobyard logs {job.id} --follow",))
        case State.SUSPENDED:
            return _Answer(
                f"was suspended {since} ago, and keeps its resources", (f"jobyard continue {job.id}",)
            )
        case State.REMOVING:
            where = reasons.whereabouts(job, situation.standstill)
            return _Answer(
                f"was removed, and its processes are being ended{where}: {job.get('RemoveReason')}"
            )
        case State.REMOVED:
            return _Answer(
                f"was removed {since} ago: {job.get('RemoveReason')}", (f"jobyard retry {job.id}",)
            )
        case State.SUCCEEDED:
            return _Answer(f"succeeded: {_outcome(job)}")
    steps = (f"jobyard logs {job.id} --stderr",) if job.output_path("Err") != os.devnull else ()
    if not steps and job.get("ExitCode") == _NOT_FOUND:
        steps = ("a shell exits so if it finds no such command; `getenv = PATH` gives a job your PATH",)
    return _Answer(f"failed: {_outcome(job)}", (*steps, f"jobyard retry {job.id}"))


def _outcome(job: Job) -> str:
    if job.get("ExitBySignal"):
        number = job.get("ExitSignal")
        name = f" ({signal.Signals(number).name})" if number in set(signal.Signals) else ""
        how = f"it was killed by signal {number}{name}"
    else:
        how = f"it exited with code {job.get('ExitCode')}"
    starts = job.get("NumJobStarts")
    how += f" after {format_duration(job.get('LastRemoteWallClockTime', 0))}"
    return how + (f", on attempt {starts}" if starts > 1 else "")


def _held(job: Job, situation: Situation) -> _Answer:
    code, release = job.get("HoldReasonCode"), f"jobyard release {job.id}"
    reason = f"is held (code {code}): {job.get('HoldReason')}"
    if job.get("ExitCode") is not None or job.get("ExitBySignal"):
        reason = f"is held (code {code}): {_outcome(job)}; {job.get('HoldReason')}"
    if code == HoldCode.INTERNAL:
        return _Answer(
            reason, ("see manager.log in the yard", f"{release} tries again", f"or jobyard rm {job.id}")
        )
    if (release_at := policy.release_time(job, situation.now)) is not None:
        reason += (
            f"; its periodic_release may release it in {format_duration(release_at - situation.now + 1)}"
        )
    steps: tuple[str, ...] = (release,)
    if code == HoldCode.OUT_OF_MEMORY:
        more = 2 * max(job.get("MemoryUsage", 0), job.get("MemoryProvisioned", 0))
        more = more if job.cluster.destination else min(situation.machine.megabytes, more)
        steps = (f"jobyard edit {job.id} RequestMemory={more}MB", release)
    elif code in (HoldCode.EXECUTE_DURATION, HoldCode.JOB_DURATION):
        name = "AllowedJobDuration" if code == HoldCode.JOB_DURATION else "AllowedExecuteDuration"
        seconds = 2 * (policy.number_of(job, name, situation.now) or 0)
        steps = (f"jobyard edit {job.id} {name}={seconds:.0f}", release)
    elif code == HoldCode.PREREQUISITE_FAILED:
        after = job.get("AfterJobs").replace(",", " ")
        steps = (f"jobyard retry {after}, and this job waits again", f"or {release}, to run it regardless")
    elif code == HoldCode.NO_RERUN:
        steps = (f"check what it had done, then {release} or jobyard rm {job.id}",)
    elif code == HoldCode.ENGINE:
        steps = (
            f"if its request was refused: jobyard edit {job.id} with partition=, account=, cpus= or time=",
            release,
        )
    elif code not in (HoldCode.USER_REQUEST, HoldCode.SUBMITTED_ON_HOLD):
        steps = (f"mend that, then {release}",)
    return _Answer(reason, steps)


def _waiting(store: Reader, job: Job, situation: Situation) -> _Answer:
    shape = match(job, situation.machine, situation.now)
    if not situation.is_exact and (job.shape or job.attempt or job.is_gated or job.is_deferred):
        shape = decode_shape(job.shape) if job.shape else Shape(1)
    if isinstance(shape, Mismatch):
        return _Answer(f"can never run here: {shape.reason}", (shape.remedy, f"or jobyard rm {job.id}"))
    if job.is_gated:
        pending = [
            p for p in prerequisites_of(job.cluster) if (c := store.counts(p))[State.SUCCEEDED] < sum(c)
        ]
        names = ", ".join(map(str, pending))
        return _Answer(f"waits for {names} to succeed first", tuple(f"jobyard why {p}" for p in pending[:3]))
    if job.is_deferred:
        reason = (
            "waits for earlier jobs of its cluster, under max_idle or max_materialize; held ones count too"
        )
        return _Answer(reason, (f"jobyard q {job.cluster.id}",))
    if job.attempt is not None and job.stop_reason is not None:
        return _Answer("waits for the processes of its last attempt to end")
    if job.cluster.destination and job.get("NextStartDate", 0) <= situation.now:
        return _Answer(*reasons.why_waiting(job, store.ahead_in_line(job), situation.standstill))
    if situation.standstill:
        return _Answer(f"waits because no job can start: {situation.standstill}", ("jobyard doctor",))
    if job.get("NextStartDate", 0) > situation.now:
        pause = format_duration(job.get("NextStartDate") - situation.now + 0.999)
        return _Answer(f"has restarted many times in a row, and pauses for {pause}")
    answer = _for_resources(job, shape, situation)
    reason = answer.reason
    if job.shape is not None and (ahead := store.ahead_in_line(job)):
        reason += (
            f"; {plural(ahead, 'job')} with the same request {'is' if ahead == 1 else 'are'} ahead of it"
        )
        steps = (
            f"jobyard edit {job.id} JobPrio={job.priority + 1}, to put it ahead of those with its priority",
        )
        answer = _Answer(reason, answer.next_steps + steps)
    if job.get("NumJobStarts") and job.get("VacateReason"):
        reason += f"; its last attempt ended: {job.get('VacateReason')}"
    return _Answer(reason, answer.next_steps)


def _for_resources(job: Job, shape: Shape, situation: Situation) -> _Answer:
    machine, occupancy = situation.machine, situation.occupancy
    free = Pool(machine, occupancy.lanes, occupancy.foreign_gpus)
    lacks = []
    if free.choose_cards(shape) is None:
        lacks.append(_gpu_lack(shape, free, occupancy))
    if shape.cpus > free.cpus:
        lacks.append(
            f"it needs {plural(shape.cpus, 'CPU')}, and {max(0, free.cpus)} of {machine.cpus} are free"
        )
    if shape.megabytes > max(0, free.megabytes):
        need, left, total = map(
            format_megabytes, (shape.megabytes, max(0, free.megabytes), machine.megabytes)
        )
        lacks.append(f"it needs {need} of memory, and {left} of {total} is unbooked")
    for name, amount, size in shape.claims:
        if (used := free.claimed.get(name, 0)) + amount > size:
            lacks.append(f"it needs {amount:g} of {name}, with {used:g} of {size:g} in use")
    if lacks:
        running = ("jobyard q --where 'JobStatus == 2' shows what runs",) if occupancy.lanes else ()
        return _Answer("waits for resources: " + "; ".join(lacks), running)
    if any(head.shape.uid != shape.uid for head in occupancy.reserved_for):
        return _Answer("waits because what is free is being kept for another user's job, whose turn it is")
    if ahead := [head.rank for head in occupancy.reserved_for if head.rank < (-job.priority, job.key)]:
        larger = format_key(ahead[0][1])
        return _Answer(
            f"waits because what is free is being kept for {larger}, which is ahead of it",
            (f"jobyard why {larger}",),
        )
    return _Answer("is about to start")


def _gpu_lack(shape: Shape, free: Pool, occupancy: Occupancy) -> str:
    share = shape.gpu_share / WHOLE_GPU
    need = plural(share, "GPU") if share >= 1 else f"{share:g} of a GPU"
    cards = []
    for card in shape.cards:
        left = max(0, free.gpus.get(card, 0)) / WHOLE_GPU
        if card in occupancy.foreign_gpus:
            cards.append(f"GPU {card} is busy with a process from outside the queue")
        elif left < 1:
            cards.append(
                f"GPU {card} has only {left:g} unbooked" if left else f"GPU {card} is in use by the queue"
            )
    return f"it needs {need}, and {', '.join(cards)}"
