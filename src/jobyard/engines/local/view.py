"""What the manager knows of the keeper, for as long as one connection lasts."""

from __future__ import annotations

import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from jobyard.model.planner import Lane
from jobyard.runner.protocol import Order

from .lines import Line
from .link import Connection


@dataclass
class Attempt:
    key: int
    line: str | None = None
    """Set while it is only offered."""
    lane: int | None = None


@dataclass
class KeeperView:
    """It can be thrown away at any time: the keeper's next hello and the store together restore it."""

    connection: Connection
    orders: list[Order] = field(default_factory=list)
    """To be sent once the turn is committed."""
    attempts: dict[int, Attempt] = field(default_factory=dict)
    lines: dict[str, Line] = field(default_factory=dict)
    lanes: dict[int, Lane] = field(default_factory=dict)
    lane_ids: Iterator[int] = field(default_factory=itertools.count)
    revoking: set[int] = field(default_factory=set)

    def line(self, shape: str) -> Line:
        return self.lines.get(shape) or self.lines.setdefault(shape, Line(shape))

    def revoke(self, attempts: list[int]) -> None:
        if attempts := [attempt for attempt in attempts if attempt not in self.revoking]:
            self.revoking.update(attempts)
            self.orders.append(["revoke", attempts])
