"""One started attempt: its processes, its limits, and the steps by which it is brought to an end."""

from __future__ import annotations

import os
import resource
import signal
import time
from collections.abc import Iterable

from . import protocol, system
from .handoff import EVICTION_SIGNAL, REQUEST_SIGNAL, read_receipt
from .protocol import Report
from .spawn import Launch
from .system import Process

NEVER = float("inf")

# Lets a helper such as `tee` finish writing after the program has exited.
_LEFTOVER_SECONDS = 0.2
_RECHECK_SECONDS = 0.05
_RUNNER_SECONDS = 1.0  # it keeps the checkpoint's deadline itself, and tells when that is missed
_USAGE_STEP = 0.1
_CPU_STEP_SECONDS = 0.5
_REPORT_SECONDS = 60.0
# At shutdown the system signals every process. If the keeper's own signal follows this soon, the job's death
# was no outcome of its own.
_SHUTDOWN_SECONDS = 0.3
_SHUTDOWN_SIGNALS = (signal.SIGTERM, signal.SIGKILL, signal.SIGHUP)


class Attempt:
    def __init__(
        self, attempt_id: int, tag: int, pid: int, lane: int, launch: Launch, receipt: int | None
    ) -> None:
        """`receipt` is a descriptor if `pid` is a runner, and not the job's own program."""
        self.id = attempt_id
        self.tag = tag
        self.pid = pid
        self.lane = lane
        self.has_runner = receipt is not None
        self._receipt = receipt
        self.megabytes: int | None = launch["megabytes"]
        self.seconds: float | None = launch["seconds"]
        self.peak_kb = 0
        self.is_over_memory = False
        self.started = time.monotonic()
        self.cause: str | None = None
        self.exit: Report | None = None
        """Set once the first process has been reaped."""
        self.is_empty = False
        self._cpu = (0.0, 0.0)
        self._reported_kb, self._reported_cpu, self._reported_at = 0, 0.0, self.started
        self._stop_signal: int = launch["stop_signal"]
        self._grace: float = launch["grace"]
        plan = (launch.get("sandbox") or {}).get("checkpointing") or {}
        self._checkpoint_grace: float | None = plan["grace"] if plan.get("is_declared") else None
        self._suspended_at: float | None = None
        self._suspended_for = 0.0
        self._ask_at = NEVER
        self._kill_at = NEVER
        self._recheck_at = NEVER
        self._undecided_until = 0.0

    def has_news(self) -> bool:
        """Each report costs a commit, so a steady job makes one a minute at most."""
        more_cpu = sum(self._cpu) - self._reported_cpu
        is_overdue = more_cpu >= _CPU_STEP_SECONDS and time.monotonic() - self._reported_at > _REPORT_SECONDS
        grew = self.peak_kb > self._reported_kb * (1 + _USAGE_STEP)
        return grew or is_overdue or more_cpu > max(_CPU_STEP_SECONDS, self._reported_cpu * _USAGE_STEP)

    def usage_report(self) -> Report:
        self._reported_kb, self._reported_cpu, self._reported_at = (
            self.peak_kb,
            sum(self._cpu),
            time.monotonic(),
        )
        return {"is": "usage", "attempt": self.id, "peak_kb": self.peak_kb, "cpu": self._cpu}

    def sampled(self, used_kb: int, user_cpu: float, system_cpu: float) -> None:
        self._cpu = max(self._cpu[0], user_cpu), max(self._cpu[1], system_cpu)
        self.peak_kb = max(self.peak_kb, used_kb)
        self.is_over_memory = self.megabytes is not None and used_kb > self.megabytes * 1024

    def record_exit(self, status: int, usage: resource.struct_rusage, inherited_kb: int) -> None:
        outcome: Report = (
            {"signal": os.WTERMSIG(status)} if os.WIFSIGNALED(status) else {"code": os.WEXITSTATUS(status)}
        )
        if self._receipt is not None:
            outcome = self._runner_outcome(read_receipt(self._receipt), outcome)
        elif system.peak_kilobytes(usage) > inherited_kb:
            # The kernel's figure is never below the size of the process that did the spawning.
            self.peak_kb = max(self.peak_kb, system.peak_kilobytes(usage))
        if self.cause is None and outcome.get("signal") in _SHUTDOWN_SIGNALS:
            self._undecided_until = time.monotonic() + _SHUTDOWN_SECONDS
        self.exit = {"user_cpu": usage.ru_utime, "system_cpu": usage.ru_stime, **outcome}

    def _runner_outcome(self, receipt: Report | None, runner_exit: Report) -> Report:
        """The runner's own exit is never taken for the job's."""
        if receipt is None:
            receipt = {"left": True}
            if "code" in runner_exit:
                message = f"its runner failed with code {runner_exit['code']}; see manager.log in the yard"
                receipt["problem"] = {"step": "program", "errno": 0, "message": message}
        self.peak_kb = max(self.peak_kb, receipt.get("peak_kb", 0))
        if "problem" in receipt:
            self.cause = self.cause or protocol.FAULT
        elif "code" not in receipt and "signal" not in receipt:
            self.cause = self.cause or protocol.LOST
        return {
            name: receipt[name]
            for name in ("code", "signal", "problem", "note", "kept", "left")
            if name in receipt
        }

    def expect_leftovers(self, now: float) -> None:
        self._recheck_at = now
        if self._kill_at > now + _LEFTOVER_SECONDS + self._grace:
            self._ask_at = now + _LEFTOVER_SECONDS
            self._kill_at = self._ask_at + self._grace

    def stop(self, cause: str, now: float) -> None:
        if self.cause is None and (
            self.exit is None or (cause == protocol.LOST and now < self._undecided_until)
        ):
            self.cause = cause
        if cause == protocol.OVER_MEMORY:
            self._kill_at = now
        elif self._kill_at > now + self._grace + _LEFTOVER_SECONDS:
            self._ask_at = now
            self._kill_at = now + self._grace
        self._recheck_at = now

    def evict(self, cause: str, now: float) -> bool:
        """Leaves stopping it to its runner, if it checkpoints. Returns whether it must be woken."""
        if self._checkpoint_grace is None or self.exit is not None:
            self.stop(cause, now)
            return False
        if self._kill_at == NEVER:
            self.cause = self.cause or cause
            self._ask_at = now + self._checkpoint_grace + self._grace + _RUNNER_SECONDS
            self._kill_at, self._recheck_at = self._ask_at + self._grace, now
            self._signal_runner(EVICTION_SIGNAL)
        return self._suspended_at is not None

    def request_checkpoint(self) -> None:
        if self.has_runner and self.exit is None:
            self._signal_runner(REQUEST_SIGNAL)

    def _signal_runner(self, number: int) -> None:
        os.kill(self.pid, number)  # it is an unreaped child, so the pid is still its own

    def set_suspended(self, suspended: bool, now: float) -> bool:
        """Returns whether its processes must be told. The time limit does not count while it is suspended."""
        if self._kill_at != NEVER or suspended == (self._suspended_at is not None):
            return False
        if self._suspended_at is not None:
            self._suspended_for += now - self._suspended_at
        self._suspended_at = now if suspended else None
        return True

    def _time_is_up_at(self) -> float:
        if self.seconds is None or self._suspended_at is not None or self._kill_at != NEVER:
            return NEVER
        return self.started + self._suspended_for + self.seconds

    def next_step_at(self) -> float:
        if self.is_empty:
            return self._undecided_until
        return min(self._time_is_up_at(), self._recheck_at)

    def step(self, processes: list[Process], now: float) -> None:
        if now >= self._time_is_up_at():
            self.evict(protocol.OVER_TIME, now)
        if now >= self._kill_at:
            signal_all(processes, signal.SIGKILL)
        elif now >= self._ask_at:
            self._ask_at = NEVER
            signal_all(processes, self._stop_signal)
            signal_all(processes, signal.SIGCONT)
        self.is_empty = self.exit is not None and not processes
        # Until the first process exits there is nothing to look for before the next deadline.
        deadline = max(min(self._ask_at, self._kill_at), now + _RECHECK_SECONDS)
        self._recheck_at = deadline if self.exit is None else now + _RECHECK_SECONDS

    def is_over(self, now: float) -> bool:
        return self.is_empty and now >= self._undecided_until

    def end_report(self) -> Report:
        report = {"is": "ended", "attempt": self.id, "time": time.time(), "peak_kb": self.peak_kb}
        report["cause"] = self.cause or protocol.EXITED
        report.update(self.exit or {})
        return report


def signal_all(processes: Iterable[Process], number: int) -> None:
    for process in processes:
        system.send_signal(process, number)
