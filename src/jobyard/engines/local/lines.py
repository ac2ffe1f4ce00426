"""The front of each line of waiting jobs, kept in memory so that planning seldom reads the store."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from jobyard.model.machine import decode_shape
from jobyard.model.planner import Head, Rank
from jobyard.store.reader import Reader

# The keeper is given about this much work in advance, and only of jobs that are this short.
_LOOKAHEAD_SECONDS = 0.1
# Of jobs under a hundredth of a second it is given more, since it reports a flood of them less often.
_FLOOD_RUN_SECONDS, _FLOOD_LOOKAHEAD_SECONDS = 0.01, 0.3
_MOST_IN_ADVANCE = 400


@dataclass
class Line:
    shape: str
    offers: dict[int, Rank] = field(default_factory=dict)
    """Attempts that the keeper has and has not started, in order."""
    empty_lanes: set[int] = field(default_factory=set)
    """Lanes that are opened and will take the first offers."""
    run_seconds: float = math.inf
    """How long its last job took."""
    head: Head | None = None
    _front: list[Rank] = field(default_factory=list)
    _front_is_all: bool = False

    def changed(self) -> None:
        self._front, self._front_is_all = [], False

    def spare_offers(self) -> list[int]:
        return list(self.offers)[len(self.empty_lanes) :]

    def unoffered(self, store: Reader, count: int) -> list[Rank]:
        if count > len(self._front) and not self._front_is_all:
            wanted = max(count, 2 * len(self._front))
            self._front = store.front_of_line(self.shape, wanted)
            self._front_is_all = len(self._front) < wanted
        return self._front[:count]

    def is_overtaken(self, store: Reader) -> bool:
        """Whether a job has joined that goes before one which is already offered."""
        return any(rank < max(self.offers.values()) for rank in self.unoffered(store, 1))

    def nth(self, store: Reader, position: int) -> Rank | None:
        """Spare offers stand at the front: they have no lane yet either."""
        spare = self.spare_offers()
        if position < len(spare):
            return self.offers[spare[position]]
        position -= len(spare)
        front = self.unoffered(store, position + 1)
        return front[position] if position < len(front) else None

    def find_head(self, store: Reader, now: float) -> None:
        rank = self.nth(store, 0)
        if rank is None:
            self.head = None
        elif self.head is None or self.head.rank != rank:
            self.head = Head(rank, now, self.shape, decode_shape(self.shape))

    def lookahead(self, lanes: int) -> int:
        if self.run_seconds > _LOOKAHEAD_SECONDS:
            return 0
        seconds = _FLOOD_LOOKAHEAD_SECONDS if self.run_seconds < _FLOOD_RUN_SECONDS else _LOOKAHEAD_SECONDS
        return min(_MOST_IN_ADVANCE, math.ceil(lanes * seconds / max(self.run_seconds, 1e-4)))
