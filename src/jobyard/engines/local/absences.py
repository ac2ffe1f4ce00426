"""Users who have jobs but whose keeper is not connected. What their jobs may hold stays booked."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, field

from jobyard.model.job import Job
from jobyard.model.machine import WHOLE_GPU, Shape, decode_shape
from jobyard.model.matching import match
from jobyard.model.planner import Lane
from jobyard.store.turn import Turn

# For this long, every offer counts as started. After that one user's absence must not stop the others.
_DOUBT_SECONDS = 5.0


@dataclass
class _Absence:
    since: float
    lanes: list[Lane] = field(default_factory=list)
    doubtful_lanes: list[Lane] = field(default_factory=list)


class Absences:
    def __init__(self) -> None:
        self.users: dict[int | None, _Absence] = {}
        self.is_stale = True

    def update(self, turn: Turn, present: Collection[int | None]) -> None:
        ledger, earlier = turn.ledger, self.users

        def absence_of(uid: int | None) -> _Absence:
            return self.users.setdefault(uid, _Absence(earlier[uid].since if uid in earlier else turn.now))

        if self.is_stale:
            self.users = {}
            for job in map(turn.job, ledger.attempts().values()):
                if job.cluster.uid not in present:
                    absence, lane = absence_of(job.cluster.uid), _lane_of(job, turn)
                    (absence.lanes if job.attempt_started or lane.gpus else absence.doubtful_lanes).append(
                        lane
                    )
        for line in ledger.lines() if self.is_stale else turn.changed_lines:
            if (uid := decode_shape(line).uid) not in present:
                absence_of(uid)
        self.is_stale = False

    def lanes(self, now: float) -> list[Lane]:
        return [
            lane
            for absence in self.users.values()
            for lane in absence.lanes
            + (absence.doubtful_lanes if now < absence.since + _DOUBT_SECONDS else [])
        ]

    def next_change(self, now: float) -> float | None:
        ends = (absence.since + _DOUBT_SECONDS for absence in self.users.values() if absence.doubtful_lanes)
        return min((end for end in ends if end > now), default=None)


def _lane_of(job: Job, turn: Turn) -> Lane:
    shape = match(job, turn.machine, turn.now)
    if not isinstance(shape, Shape):  # the job or the machine has changed since
        shape = Shape(1, job.get("MemoryProvisioned", 0), uid=job.cluster.uid)
    # Which cards an offer was given is known only to its keeper.
    cards = job.get("AssignedGPUs", "").split(",") if job.attempt_started else shape.cards
    cards = [card for card in cards if card]
    if cards and not shape.gpu_share:
        shape = shape._replace(gpu_share=WHOLE_GPU)
    return Lane(shape.encode(), cards, (-job.priority, job.key), 0.0)
