"""Whose turn it is in a shared yard: the user who has least of the machine, now and lately."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass, field

from .machine import WHOLE_GPU, Machine, Shape

_HALF_LIFE_SECONDS = 86400
_FORGOTTEN = 1e-12


def portion(shapes: Iterable[Shape], machine: Machine) -> float:
    """Of the resource that these take most of, from 0 to 1."""
    cpus = megabytes = gpu_share = 0
    for shape in shapes:
        cpus, megabytes, gpu_share = (
            cpus + shape.cpus,
            megabytes + shape.megabytes,
            gpu_share + shape.gpu_share,
        )
    totals = (machine.cpus, machine.megabytes, WHOLE_GPU * len(machine.gpus))
    return max(used / max(1, total) for used, total in zip((cpus, megabytes, gpu_share), totals, strict=True))


@dataclass
class Usage:
    """By uid, as text, since this is stored as JSON."""

    at: float = 0.0
    held: dict[str, float] = field(default_factory=dict)
    """The portions since `at`."""
    lately: dict[str, float] = field(default_factory=dict)
    """Their moving averages up to `at`."""

    def average(self, user: str, now: float) -> float:
        kept: float = 0.5 ** (max(0.0, now - self.at) / _HALF_LIFE_SECONDS)
        return kept * self.lately.get(user, 0.0) + (1 - kept) * self.held.get(user, 0.0)

    def changed_to(self, held: dict[str, float], now: float) -> Usage:
        averages = {user: self.average(user, now) for user in {*self.held, *self.lately}}
        return Usage(now, held, {user: value for user, value in averages.items() if value > _FORGOTTEN})
