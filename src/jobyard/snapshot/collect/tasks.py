"""Runs work in parallel, and gives up on what hangs. A thread that is stuck in the kernel is left behind."""

from __future__ import annotations

import threading
import time
from collections import Counter, defaultdict, deque
from collections.abc import Callable, Hashable
from dataclasses import dataclass

USUAL_SECONDS = 45
# Work that leans on the same thing, a server or a directory, shares a lane, so as not to swamp it.
_LANE_WIDTH = 8
_MOST_THREADS = 96
# Once something in a lane has hung, the rest will too: they start together, and get only this long.
_BRIEF_SECONDS = 5.0
_TIME_TO_STOP = 2.0


class GivenUpError(Exception):
    """Nobody waits for this task any more."""


@dataclass(eq=False)
class Task:
    """`work` may show no sign of life for `patience` seconds, and then `give_up` is called in its place.

    A program ends at the deadline, and watches `expires_at` itself. Other work goes on while it advances.
    """

    work: Callable[[Task], object]
    give_up: Callable[[str], object]
    lane: Hashable
    patience: float
    is_program: bool = False
    deadline: float = 0.0
    alive_at: float = 0.0
    has_hung: bool = False
    is_over: bool = False

    def beat(self, busy_for: float = 0.0) -> None:
        if self.is_over:
            raise GivenUpError
        self.alive_at = time.monotonic() + busy_for

    def expires_at(self) -> float:
        latest = self.deadline if self.is_program else max(self.deadline, self.alive_at + _BRIEF_SECONDS)
        return min(self.alive_at + self.patience, latest)


class Tasks:
    """`lock` is held whenever a task is declared over, so a result kept under it is never half given up."""

    def __init__(self, seconds: float) -> None:
        self.lock = threading.Condition()
        self.deadline = time.monotonic() + seconds
        self.leniency = max(1.0, seconds / USUAL_SECONDS)
        self._waiting: defaultdict[Hashable, deque[Task]] = defaultdict(deque)
        self._running: dict[Task, threading.Thread] = {}
        self._hung: set[Hashable] = set()
        self._crashes: list[BaseException] = []
        self._added = self._ended = 0

    def add(self, task: Task) -> None:
        with self.lock:
            self._waiting[task.lane].append(task)
            self._added += 1
            self.lock.notify()

    def finish(self, progress: Callable[[int, int], None]) -> None:
        """Returns when all are done or given up, those added meanwhile too. Raises what a task raised."""
        while True:
            with self.lock:
                if self._crashes:
                    raise self._crashes[0]
                self._abandon_overdue()
                self._start_waiting()
                if not self._running and not self._waiting:
                    return
                self.lock.wait(0.2)
            progress(self._ended, self._added)

    def cancel(self) -> None:
        with self.lock:
            self._waiting.clear()
            threads = list(self._running.values())
            for task in self._running:
                task.is_over = True
        until = time.monotonic() + _TIME_TO_STOP
        for thread in threads:
            if thread.is_alive():
                thread.join(max(0.0, until - time.monotonic()))

    def _abandon_overdue(self) -> None:
        now = time.monotonic()
        for task in list(self._running):
            if now > task.expires_at() + _TIME_TO_STOP * task.is_program:
                task.has_hung = True
                self._end(task)
                task.give_up(f"it hung for {now - task.alive_at:.0f} s")

    def _start_waiting(self) -> None:
        busy = Counter(task.lane for task in self._running)
        now = time.monotonic()
        for lane, line in list(self._waiting.items()):
            has_hung = lane in self._hung
            while line and len(self._running) < _MOST_THREADS and (has_hung or busy[lane] < _LANE_WIDTH):
                task = line.popleft()
                if now >= self.deadline and (task.is_program or has_hung):
                    self._ended += 1
                    task.give_up("time ran out before its turn")
                    continue
                task.patience = self.leniency * (
                    min(task.patience, _BRIEF_SECONDS) if has_hung else task.patience
                )
                task.deadline, task.alive_at = self.deadline, now
                busy[lane] += 1
                self._running[task] = threading.Thread(target=self._run, args=(task,), daemon=True)
                self._running[task].start()
            if not line:
                del self._waiting[lane]

    def _run(self, task: Task) -> None:
        try:
            task.work(task)
        except BaseException as error:
            if not task.is_over:
                self._crashes.append(error)
        with self.lock:
            self._end(task)
            self.lock.notify()

    def _end(self, task: Task) -> None:
        if self._running.pop(task, None):
            task.is_over = True
            self._ended += 1
            if task.has_hung:
                self._hung.add(task.lane)
