"""Turns waiting jobs into shipments. Their tokens are committed before any is submitted."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple

from jobyard.config.engines import EngineConfig
from jobyard.drivers import driver_class
from jobyard.drivers.contract import Request, Shipment, Task, Wish
from jobyard.engines.local.launch import hold_unstartable, launch_of, seconds_allowed
from jobyard.model import checkpoints, lifecycle, matchtime, policy
from jobyard.model.job import Job, State
from jobyard.model.machine import WHOLE_GPU, Machine, Shape
from jobyard.model.matching import remote_line
from jobyard.store.turn import Turn

_BEATS = 3  # that a node must miss before its job can be taken for lost
_MOST_AT_ONCE = 10  # submissions, between two looks at what has happened


class Offer(NamedTuple):
    shipment: Shipment
    keys: dict[int, int]
    """The job of each attempt."""


@dataclass(frozen=True)
class Packer:
    config: EngineConfig
    spool: str
    yard_id: str
    grace: float

    def pack(self, job: Job, now: float) -> tuple[Request, Task]:
        """The task has no attempt yet. Raises ValueError if the job must be held."""
        own = request_of(job, now)
        shape = Shape(own.cpus, own.megabytes, own.gpus * WHOLE_GPU, uid=job.cluster.uid)
        driver = driver_class(self.config.kind)
        if not driver.needs_ads:  # HTCondor fills these in itself
            matchtime.fill_in(job, Machine(own.cpus, own.megabytes), shape, now)
        launch = launch_of(job, shape, self.grace, self.spool, self.yard_id, now)
        launch.update(seconds=seconds_left(job, now), wants_gpus=bool(own.gpus), stays_in_session=True)
        launch["beat_seconds"] = self.config.lost_after / _BEATS
        task = Task(0, launch, job.ad() if driver.needs_ads else {})
        return self._with_defaults(own, job)._replace(make=driver.make_of(self.config, task)), task

    def _with_defaults(self, own: Request, job: Job) -> Request:
        config = self.config
        seconds = own.seconds or config.default_time or (own.checkpoints and config.max_time) or 0
        group = job.get("AcctGroup")
        return own._replace(
            megabytes=own.megabytes or config.default_memory or 0,
            seconds=min(seconds, config.max_time or seconds) if own.checkpoints else seconds,
            partition=own.partition or config.partition,
            account=own.account or config.account or (group if isinstance(group, str) else ""),
        )


def request_of(job: Job, now: float) -> Request:
    def amount(name: str, unit: int = 1) -> int:
        if job.get(name) is None:
            return 0
        if (number := policy.number_of(job, name, now)) is None or number < 0:
            raise ValueError(f"its {name} does not come to a number before it has a machine")
        return math.ceil(number / unit)

    return Request(
        cpus=amount("RequestCpus") or 1,
        megabytes=amount("RequestMemory"),
        gpus=amount("RequestGPUs"),
        disk_megabytes=amount("RequestDisk", 1024),
        seconds=math.ceil(seconds_left(job, now) or 0),
        partition=job.get("BatchQueue", ""),
        account=job.get("BatchProject", ""),
        options=tuple(shlex.split(job.get("BatchExtraSubmitArgs", ""))),
        checkpoints=checkpoints.is_declared(job),
    )


def seconds_left(job: Job, now: float) -> float | None:
    """Attempts that a site's wall-time limit cut short count together against the job's own limit."""
    allowed = seconds_allowed(job, now)
    return allowed and max(1, allowed - job.get("EngineTimeUsed", 0))


def label_of(job: Job) -> str:
    name = re.sub(r"[^A-Za-z0-9_-]+", "_", job.batch or job.command_line()[0].rpartition("/")[2])[:32]
    return name if name[:1].isalpha() else f"job{name}"


def wish_of(job: Job, now: float) -> Wish:
    stop = "" if job.stop_reason is None else "cancel" if job.state is State.REMOVING else "evict"
    asked = str(job.get("LastCheckpointReport", "first")) if job.get("CheckpointWanted") else ""
    return Wish(stop, job.state is State.SUSPENDED, seconds_left(job, now), asked)


def offer(turn: Turn, packer: Packer, line: str, prefix: str, room: int, most: int) -> list[Offer]:
    """Up to `room` jobs from the front of the line, `most` to a shipment."""
    turn.ledger.flush()
    groups: list[tuple[Request, list[tuple[Job, Task]]]] = []
    filling: dict[Request, list[tuple[Job, Task]]] = {}
    for job, request, task in _packed(turn, packer, line, room):
        if len(filling.get(request, ())) in (0, most):
            if len(groups) == _MOST_AT_ONCE:
                break
            filling[request] = []
            groups.append((request, filling[request]))
        filling[request].append((job, task))
    return [_ship(turn, prefix, request, members) for request, members in groups]


def _packed(turn: Turn, packer: Packer, line: str, room: int) -> Iterator[tuple[Job, Request, Task]]:
    for job in turn.jobs(key for _, key in turn.ledger.front_of_line(line, room)):
        try:
            yield job, *packer.pack(job, turn.now)
        except Exception as error:
            hold_unstartable(turn, job, error)


def _ship(turn: Turn, prefix: str, request: Request, members: list[tuple[Job, Task]]) -> Offer:
    attempts = turn.ledger.next_numbers("last_attempt", len(members))
    token, tasks = f"{prefix}-{attempts[0]}", []
    for attempt, (job, task) in zip(attempts, members, strict=True):
        job.attrs["EngineToken"] = token
        job.drop("EngineJobId", "EngineStatus")
        lifecycle.offered(job, attempt, request.megabytes)
        turn.record(job, [])
        tasks.append(task._replace(attempt=attempt))
    keys = {attempt: job.key for attempt, (job, _) in zip(attempts, members, strict=True)}
    return Offer(Shipment(token, label_of(members[0][0]), request, tasks), keys)


def standing_of(job: Job, now: float) -> list[Any]:
    """What a new envoy needs in order to follow the job's attempt."""
    known = (job.attempt, job.get("EngineToken"), job.get("EngineJobId", ""), job.attempt_started)
    return [*known, remote_line(job).encode(), checkpoints.is_declared(job), wish_of(job, now)]
