"""Runs the job's program, and sees all its processes gone."""

from __future__ import annotations

import os
import resource
import signal
import time
from collections.abc import Callable
from typing import Any

from .. import system
from ..spawn import Launch, spawn
from .stop import Stop

# Lets a helper such as `tee` finish writing after the program has exited.
_LEFTOVER_SECONDS = 0.2
_RECHECK_SECONDS = 0.02


class Companion:
    """Starts the program, and passes the time while it runs."""

    def __init__(self, stop: Stop) -> None:
        self.stop = stop

    def start(self, launch: Launch, environment: dict[str, str]) -> int:
        return spawn(launch, environment)

    def wait(self, family: Family, seconds: float | None) -> None:
        self.stop.pause(seconds)


def run(
    launch: Launch, environment: dict[str, str], companion: Companion, force: Callable[[], None] | None = None
) -> dict[str, Any]:
    """Returns `code` or `signal`, and `peak_kb`. `force` ends what a signal may not."""
    system.adopt_orphans()
    family, stop = Family(companion.start(launch, environment)), companion.stop
    if stop.since is not None:  # it came too early to reach the program
        family.signal(launch["stop_signal"])
    # The keeper kills the runner too when the grace is over, so `force` must come before that.
    grace = launch["grace"] - (min(2.0, launch["grace"] / 3) if force else 0)
    while not family.reap():
        left = None if stop.since is None else stop.since + grace - time.monotonic()
        if left is not None and left <= 0:
            if force:
                force()
            family.signal(signal.SIGKILL)
            left = None
        companion.wait(family, left)
    if not family.is_gone_within(_LEFTOVER_SECONDS):
        family.signal(launch["stop_signal"])
        family.signal(signal.SIGCONT)
        patience = launch["grace"]
        while not family.is_gone_within(patience):
            family.signal(signal.SIGKILL)
            patience = _RECHECK_SECONDS
    return family.outcome


class Family:
    def __init__(self, pid: int) -> None:
        self.outcome: dict[str, Any] = {}
        self.pid = pid

    def reap(self) -> bool:
        """Returns whether the first process has exited."""
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                pid = 0
            if not pid:
                return bool(self.outcome)
            if pid == self.pid and not self.outcome:
                code = os.waitstatus_to_exitcode(status)
                self.outcome = {"signal": -code} if code < 0 else {"code": code}
                # The kernel's figure is never below the size of the process that did the spawning.
                own_kb = system.peak_kilobytes(resource.getrusage(resource.RUSAGE_SELF))
                peak_kb = system.peak_kilobytes(usage)
                self.outcome["peak_kb"] = peak_kb if peak_kb > own_kb + 1024 else 0

    def processes(self) -> list[system.Process]:
        # By descent and not by the attempt's tag, which the keeper itself carries until its next spawn.
        found = system.find_tagged(lambda _: False, {os.getpid(): 1, self.pid: 1}).get(1, [])
        return [process for process in found if abs(process.pid) != os.getpid()]

    def signal(self, number: int) -> None:
        for process in self.processes():
            system.send_signal(process, number)

    def is_gone_within(self, seconds: float) -> bool:
        deadline = time.monotonic() + seconds
        while self.reap() and system.may_have_orphans(()) and self.processes():
            if time.monotonic() >= deadline:
                return False
            time.sleep(_RECHECK_SECONDS)
        return True
