"""Users who have jobs but whose keeper is not connected. What their jobs may hold stays booked."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass

import psutil

from jobyard.model import lifecycle
from jobyard.model.job import Job
from jobyard.model.lifecycle import Cause, Ending
from jobyard.model.machine import WHOLE_GPU, Shape, decode_shape
from jobyard.model.matching import match
from jobyard.model.planner import Lane
from jobyard.store.turn import Turn

from .bookings import booked_lanes

_LOOK_SECONDS = 3.0


@dataclass
class _Absence:
    lanes: list[Lane]
    look_at: float | None
    """When to see whether anything of theirs still runs."""


class Absences:
    def __init__(self) -> None:
        self.users: dict[int | None, _Absence] = {}
        self.is_stale = True

    def update(self, turn: Turn, present: Collection[int | None]) -> None:
        ledger, earlier = turn.ledger, self.users
        if self.is_stale:
            attempts: dict[int | None, list[Job]] = {}
            for job in turn.jobs(ledger.attempts().values()):
                if not ledger.destination_of(job.cluster.id):
                    attempts.setdefault(job.cluster.uid, []).append(job)
            self.users = {}
            for uid in attempts.keys() - present:
                look_at = earlier[uid].look_at if uid in earlier else None
                self.users[uid] = _Absence(_lanes_of(uid, attempts[uid], turn), look_at or _next_look(turn))
        for line in ledger.lines() if self.is_stale else turn.changed_lines:
            if (uid := decode_shape(line).uid) not in present and not decode_shape(line).destination:
                self.users.setdefault(uid, _Absence([], None))
        self.is_stale = False
        for uid, absence in self.users.items():
            if absence.look_at is not None and absence.look_at <= turn.now:
                absence.look_at = _next_look(turn)
                if not _may_have_processes(uid):
                    absence.lanes = []
                    self._finish_stopping(uid, turn)

    def _finish_stopping(self, uid: int | None, turn: Turn) -> None:
        """The keeper of a deleted account never comes. Other jobs wait, as its journal may have results."""
        lost = Ending(Cause.LOST, turn.now)
        for job in turn.jobs(turn.ledger.attempts_of(uid).values()):
            if job.stop_reason is not None:
                turn.guarded(job, lambda job: turn.record(job, lifecycle.ended(job, lost, turn.machine)))
                self.is_stale = True

    def lanes(self) -> list[Lane]:
        return [lane for absence in self.users.values() for lane in absence.lanes]

    def next_change(self) -> float | None:
        return min((each.look_at for each in self.users.values() if each.look_at is not None), default=None)


def _next_look(turn: Turn) -> float:
    return turn.now + _LOOK_SECONDS


def _may_have_processes(uid: int | None) -> bool:
    owners = {each.pid: each.info["uids"] for each in psutil.process_iter(["uids"])}
    is_all_seen = 1 in owners and None not in owners.values()  # /proc may hide other users
    return not is_all_seen or any(uids.real == uid for uids in owners.values())


def _lanes_of(uid: int | None, attempts: list[Job], turn: Turn) -> list[Lane]:
    if (booked := booked_lanes(turn.ledger, uid)) is not None:
        return list(booked.values())
    lanes: list[Lane] = []
    for job in (job for job in attempts if job.attempt_started):
        turn.guarded(job, lambda job: lanes.append(_lane_of(job, turn)))
    return lanes


def _lane_of(job: Job, turn: Turn) -> Lane:
    shape = match(job, turn.machine, turn.now)
    if not isinstance(shape, Shape):  # the job or the machine has changed since
        shape = Shape(1, job.get("MemoryProvisioned", 0), uid=job.cluster.uid)
    cards = [card for card in job.get("AssignedGPUs", "").split(",") if card]
    if cards and not shape.gpu_share:
        shape = shape._replace(gpu_share=WHOLE_GPU)
    return Lane(shape.encode(), cards, (-job.priority, job.key), 0.0)
