"""Samples the memory and CPU time of each attempt's processes, in a thread, since that can be slow."""

from __future__ import annotations

import threading
import time
from collections.abc import Callable

from . import system
from .attempt import Attempt

_SHORTEST_INTERVAL = 0.2
_LONGEST_INTERVAL = 5.0
_MOST_OF_A_CORE = 0.02


class UsageWatch(threading.Thread):
    """Tells each attempt what it uses, and calls `on_growth` when that is worth acting on."""

    def __init__(
        self, is_ours: Callable[[int], bool], leaders: dict[int, Attempt], on_growth: Callable[[], None]
    ) -> None:
        super().__init__(daemon=True)
        self._is_ours = is_ours
        self._leaders = leaders
        self._on_growth = on_growth
        self._news = threading.Event()

    def notice(self) -> None:
        """To be called when an attempt has started."""
        if not self._news.is_set():
            self._news.set()

    def run(self) -> None:
        rest = 0.0
        while True:
            self._news.wait(self._patience())
            time.sleep(max(_SHORTEST_INTERVAL, rest))
            self._news.clear()
            began = time.thread_time()
            self._sample()
            rest = (time.thread_time() - began) / _MOST_OF_A_CORE

    def _patience(self) -> float | None:
        attempts = self._leaders.copy().values()
        if not attempts:
            return None
        if any(attempt.megabytes for attempt in attempts):
            return 0
        return min(_LONGEST_INTERVAL, (time.monotonic() - max(a.started for a in attempts)) / 4)

    def _sample(self) -> None:
        leaders = self._leaders.copy()
        old_enough = time.monotonic() - _SHORTEST_INTERVAL / 2
        attempts = [attempt for attempt in leaders.values() if attempt.started < old_enough]
        if not attempts:
            return
        trees = system.find_tagged(self._is_ours, {pid: a.tag for pid, a in leaders.items()})
        for attempt in attempts:
            pids = [process.pid for process in trees.get(attempt.tag, ())]
            if attempt.has_runner and attempt.pid in pids:
                pids.remove(attempt.pid)
            used = sum(map(system.resident_kilobytes, pids))
            if len(pids) > 1 and (used > attempt.peak_kb or 0 < (attempt.megabytes or 0) * 1024 < used):
                used = sum(map(system.proportional_kilobytes, pids))
            times = [system.cpu_seconds(pid) for pid in pids]
            attempt.sampled(used, sum(user for user, _ in times), sum(kernel for _, kernel in times))
            if attempt.is_over_memory or attempt.has_news():
                self._on_growth()
