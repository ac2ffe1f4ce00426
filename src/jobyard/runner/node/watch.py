"""Sees one attempt through on a node: its limits, the manager's wishes, and the system's signals."""

from __future__ import annotations

import contextlib
import os
import resource
import select
import signal
import time
from typing import Any

from .. import protocol, system
from ..attempt import NEVER, Attempt, signal_all
from ..handoff import Inbox, start_runner
from ..protocol import Report
from ..spawn import Launch
from ..usage import UsageWatch
from .layout import Post
from .main import HEARD

# A system that ends a job signals its processes one by one, Slurm after a SIGCONT. A job that gets its
# signal before we do may exit with any code, which is then no outcome of its own.
_DOUBT_SECONDS, _DOUBT_AFTER_CONTINUE = 0.05, 1.0
_WIND_UP_SECONDS = 15.0


class Watch:
    _attempt: Attempt

    def __init__(self, number: int, launch: Launch, tag: int, post: Post) -> None:
        self._number = number
        self._launch = launch
        self._tag = tag
        self._post = post
        self._inbox = Inbox()
        self._leaders: dict[int, Attempt] = {}
        self._wakeups, self._waker = os.pipe()
        self._heard: set[int] = set()
        self._continued_at = -NEVER
        self._wall_seconds: float = launch.get("wall_seconds") or NEVER
        self._checkpoint_asked = ""
        self._look_at = 0.0
        self._usage_grew = False

    def see_through(self, pid: int | None, environment: dict[str, str], started: Report) -> Report:
        """`pid` is None for a job that needs a runner. Raises CannotStartError."""
        system.adopt_orphans()
        receipt = None
        if pid is None:
            system.tag_next_children(self._tag)
            pid, receipt = start_runner(self._number, self._launch, environment, self._inbox.for_runners)
            system.tag_next_children(None)
        attempt = self._attempt = Attempt(self._number, self._tag, pid, 0, self._launch, receipt)
        self._leaders[pid] = attempt
        UsageWatch(self._tag.__eq__, self._leaders, self._on_usage_growth).start()
        self._listen()
        self._post.send(started)
        while not attempt.is_over(time.monotonic()):
            self._reap()
            self._respond(time.monotonic())
            self._pause()
        self._pass_on_notes()
        return attempt.end_report()

    def _listen(self) -> None:
        os.set_blocking(self._waker, False)
        signal.set_wakeup_fd(self._waker, warn_on_full_buffer=False)
        for number in (*HEARD, signal.SIGUSR1, signal.SIGUSR2):
            signal.signal(number, self._hear)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, HEARD)

    def _hear(self, number: int, _: object) -> None:
        self._heard.add(number)
        if number == signal.SIGCONT:
            self._continued_at = time.monotonic()

    def _on_usage_growth(self) -> None:
        self._usage_grew = True
        with contextlib.suppress(BlockingIOError):
            os.write(self._waker, b"\0")

    def _pause(self) -> None:
        now = time.monotonic()
        seconds = (
            0 if self._heard else min(self._attempt.next_step_at(), self._wall_at(), self._look_at) - now
        )
        if (
            self._wakeups
            in select.select([self._wakeups, self._inbox.fileno()], [], [], max(0.0, seconds))[0]
        ):
            os.read(self._wakeups, 4096)
        if self._continued_at > now:  # the system had suspended us all, and that time does not count
            self._attempt.started += self._continued_at - now

    def _wall_at(self) -> float:
        """When to checkpoint and leave, so as to be gone before the system's time limit."""
        attempt, wall = self._attempt, self._wall_seconds
        if attempt.cause or attempt.exit or (attempt.seconds or NEVER) <= wall:
            return NEVER
        needed = self._launch["sandbox"]["checkpointing"]["grace"] + self._launch["grace"] + _WIND_UP_SECONDS
        return attempt.started + wall - min(float(needed), wall / 3)

    def _reap(self) -> None:
        attempt = self._attempt
        with contextlib.suppress(ChildProcessError):
            while child := os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT):
                if child.si_pid == attempt.pid and attempt.exit is None and attempt.cause is None:
                    time.sleep(_DOUBT_SECONDS)
                    time.sleep(max(0.0, self._continued_at + _DOUBT_AFTER_CONTINUE - time.monotonic()))
                    self._follow_signals(time.monotonic())
                _, status, usage = os.wait4(child.si_pid, 0)
                if self._leaders.pop(child.si_pid, None):
                    own_kb = system.peak_kilobytes(resource.getrusage(resource.RUSAGE_SELF))
                    attempt.record_exit(status, usage, own_kb + 1024)
                    attempt.expect_leftovers(time.monotonic())

    def _respond(self, now: float) -> None:
        attempt = self._attempt
        self._follow_signals(now)
        self._pass_on_notes()
        if now >= self._wall_at():
            self._evict(protocol.WALL_TIME, now)
        if self._usage_grew and attempt.exit is None:
            self._usage_grew = False
            if attempt.is_over_memory:
                attempt.stop(protocol.OVER_MEMORY, now)
            elif attempt.has_news():
                self._post.send(attempt.usage_report())
        if attempt.next_step_at() <= now:
            attempt.step(self._processes(), now)

    def _follow_signals(self, now: float) -> None:
        heard, self._heard = self._heard, set()
        if heard & {signal.SIGTERM, signal.SIGHUP, signal.SIGINT}:
            self._evict(protocol.LOST, now)
        if is_due := now >= self._look_at:
            self._look_at = now + min(self._launch["beat_seconds"], self._launch.get("wish_seconds") or NEVER)
            self._post.beat()
        if (heard or is_due) and (wish := self._post.wish()):
            self._grant(wish, now)

    def _grant(self, wish: dict[str, Any], now: float) -> None:
        attempt = self._attempt
        attempt.seconds = wish["seconds"]
        self._wall_seconds = min(self._wall_seconds, wish["wall_seconds"] or NEVER)
        if wish["stop"]:
            self._evict(protocol.STOPPED, now)
        elif attempt.set_suspended(wish["suspended"], now):
            self._signal_all(signal.SIGSTOP if wish["suspended"] else signal.SIGCONT)
        if wish["checkpoint"] not in ("", self._checkpoint_asked):
            self._checkpoint_asked = wish["checkpoint"]
            attempt.request_checkpoint()

    def _evict(self, cause: str, now: float) -> None:
        if self._attempt.evict(cause, now):
            self._signal_all(signal.SIGCONT)

    def _signal_all(self, number: int) -> None:
        told: set[system.Process] = set()
        # One may have forked before it was stopped, so look again until none is new.
        while untold := set(self._processes()) - told:
            signal_all(untold, number)
            told |= untold
            if number == signal.SIGCONT:
                return

    def _processes(self) -> list[system.Process]:
        leaders = dict.fromkeys(self._leaders, self._tag)
        return system.find_tagged(self._tag.__eq__, leaders).get(self._tag, [])

    def _pass_on_notes(self) -> None:
        for note in self._inbox.notes():
            self._post.send(note)
