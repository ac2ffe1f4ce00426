"""What the manager knows of the keeper, for as long as one connection lasts."""

from __future__ import annotations

import bisect
import itertools
from collections.abc import Iterator
from dataclasses import dataclass, field

from jobyard.model.planner import Head, Lane
from jobyard.runner.protocol import Order
from jobyard.store.reader import Reader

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
    recorded_lanes: set[int] | None = None
    """Those that the store of a shared yard has, once that is known."""
    lane_ids: Iterator[int] = field(default_factory=itertools.count)
    revoking: set[int] = field(default_factory=set)
    heads: list[Head] = field(default_factory=list)
    """The head of each line, in order of rank."""
    touched: set[str] = field(default_factory=set)
    """Lines whose head may have changed. No turn looks at the others."""
    busy_at: float = 0.0
    """When it last had a job or a line."""

    def line(self, shape: str) -> Line:
        """For changing it."""
        self.touched.add(shape)
        return self.lines.get(shape) or self.lines.setdefault(shape, Line(shape))

    def find_heads(self, store: Reader, now: float) -> None:
        with_lanes = {lane.line for lane in self.lanes.values()}
        for shape in self.touched:
            line = self.lines[shape]
            old = line.head
            line.find_head(store, now)
            if old and line.head is not old:
                del self.heads[bisect.bisect_left(self.heads, old)]
            if line.head and line.head is not old:
                bisect.insort(self.heads, line.head)
            if not (line.head or line.offers or shape in with_lanes):
                del self.lines[shape]
        self.touched.clear()

    def revoke(self, attempts: list[int]) -> None:
        if attempts := [attempt for attempt in attempts if attempt not in self.revoking]:
            self.revoking.update(attempts)
            self.orders.append(["revoke", attempts])
