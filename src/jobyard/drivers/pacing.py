"""How often a cluster is asked, and how much it is sent."""

from __future__ import annotations

import math
import time
from collections import Counter

from jobyard.config.engines import EngineConfig

_QUIET_GROWTH, _QUIET_MOST = 1.2, 6  # polls that show no change stretch the interval, up to this many times
_LONGEST_BACK_OFF = 120.0
_CEILING_SECONDS = 300.0
_SHORTEST_LOOK, _LONGEST_LOOK = 0.05, 1.0
_REFILL = 4  # the queue is topped up once a quarter of it is free, so that arrays stay large


class Pace:
    def __init__(self, config: EngineConfig, polls_are_free: bool) -> None:
        self.problem: str | None = None
        """While there is one, the system gets nothing but polls, further and further apart."""
        self._config = config
        self._polls_are_free = polls_are_free
        self._polled_at = -math.inf
        self._stretch = 1.0
        self._back_off = 0.0
        self._look = _SHORTEST_LOOK

    def may_poll(self, awaits_word: bool) -> bool:
        if self.problem:
            interval = self._back_off
        elif self._polls_are_free:
            return True
        else:
            interval = self._config.poll_interval * (1 if awaits_word else self._stretch)
        return time.monotonic() >= self._polled_at + interval

    def polled(self, has_changed: bool) -> None:
        if not self.problem:  # a system that answers polls and fails all else is still backed off from
            self._back_off = 0.0
        self.problem, self._polled_at = None, time.monotonic()
        self._stretch = 1.0 if has_changed else min(_QUIET_MOST, self._stretch * _QUIET_GROWTH)

    def failed(self, problem: str) -> None:
        interval = self._config.poll_interval
        self._back_off = max(interval, min(2 * self._back_off, _LONGEST_BACK_OFF, 12 * interval))
        self.problem, self._polled_at = problem, time.monotonic()

    def submitted(self) -> None:
        self._stretch = 1.0

    def pause(self, has_news: bool) -> float:
        """Until the next look at the depot."""
        self._look = _SHORTEST_LOOK if has_news else min(_LONGEST_LOOK, self._look * 1.1)
        return self._look


class Quota:
    """How many jobs of each line the site takes, as its refusals have shown."""

    def __init__(self, config: EngineConfig) -> None:
        self._config = config
        self._ceilings: dict[str, tuple[int, float]] = {}
        """With the moment at which each is forgotten."""

    def was_full(self, line: str, refused: int, live: int) -> None:
        """Halving finds the limit in a few tries. Jobs that are not ours may be what fills it."""
        ceiling = live + refused // 2
        seconds = (
            _CEILING_SECONDS if ceiling else min(_CEILING_SECONDS, _QUIET_MOST * self._config.poll_interval)
        )
        self._ceilings[line] = ceiling, time.monotonic() + seconds

    def ceiling(self, line: str) -> float:
        ceiling, until = self._ceilings.get(line, (0, -math.inf))
        return ceiling if time.monotonic() < until else math.inf

    def room(self, waiting: dict[str, int], queued: int, live: Counter[str]) -> dict[str, int]:
        """By line, how many to send now. The line with the fewest there goes first."""
        room, most = {}, self._config.max_queued
        for line in sorted(waiting, key=live.__getitem__):
            free = int(min(most - queued, self.ceiling(line) - live[line], waiting[line]))
            if free >= max(1, min(waiting[line], min(most, self.ceiling(line)) // _REFILL)):
                room[line] = free
                queued += free
        return room
