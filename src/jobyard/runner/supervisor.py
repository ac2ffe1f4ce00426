"""Carries out the manager's orders: runs offered attempts in lanes, and reports what becomes of them."""

from __future__ import annotations

import os
import resource
import signal
import time
from collections import deque
from collections.abc import Callable, Collection
from typing import Any, NamedTuple

from . import protocol, system
from .attempt import NEVER, Attempt, signal_all
from .handoff import Inbox, start_runner
from .journal import Journal
from .protocol import Report, Tags
from .spares import Spares
from .spawn import CannotStartError, Launch, spawn
from .system import Process
from .usage import UsageWatch

# Offers that wait this long are given back: behind a long job, the manager should choose afresh.
_OFFER_SECONDS = 2.0
_BRIEF_SECONDS = 0.02


class _Offer(NamedTuple):
    attempt: int
    launch: Launch
    own: dict[str, Any]


class _Lane(NamedTuple):
    group: str
    gpus: list[str]


class Supervisor:
    def __init__(self, tags: Tags, journal: Journal, wake: Callable[[], None]) -> None:
        self.outbox: list[Report] = []
        self.outbox_is_urgent = False
        self.inbox = Inbox()
        self._spares = Spares(self.inbox.for_runners)
        self._tags = tags
        self._journal = journal
        self._offers: dict[str, deque[_Offer]] = {}
        self._offers_expire_at: dict[str, float] = {}
        self._lanes: dict[int, _Lane] = {}
        self._attempts: dict[int, Attempt] = {}
        self._leaders: dict[int, Attempt] = {}
        self._timed: set[Attempt] = set()
        self._signals_owed: dict[Attempt, int] = {}
        self._unforgotten: dict[int, list[Report]] = {}
        self._usage_grew = False
        self._own_kb = 0
        self._brief_job_ended = -NEVER
        self._wake = wake
        self._usage = UsageWatch(tags.is_ours, self._leaders, self._on_usage_growth)
        self._usage.start()

    @property
    def is_running_jobs(self) -> bool:
        return bool(self._attempts)

    @property
    def has_uncommitted_ends(self) -> bool:
        return len(self._unforgotten) > len(self._attempts)

    def recover(self) -> None:
        """Ends all that an earlier keeper left running, so that two attempts of a job never run at once."""
        for report in self._journal.recover():
            self._unforgotten.setdefault(report["attempt"], []).append(report)
        while system.kill_tagged(self._tags.is_ours):
            time.sleep(0.02)
        for attempt, reports in self._unforgotten.items():
            if reports[-1]["is"] != "ended":
                reports.append(
                    {"is": "ended", "attempt": attempt, "time": time.time(), "cause": protocol.LOST}
                )
            elif reports[-1]["cause"] == protocol.UNSTARTABLE:
                del reports[:-1]
        self.rewrite_journal()

    def rewrite_journal(self) -> None:
        self._journal.rewrite(report for reports in self._unforgotten.values() for report in reports)

    # Orders

    def hello(self, settings: dict[str, Any]) -> None:
        system.confine_to_cpus(settings["cpus"])
        self._spares.dismiss()
        self._offers.clear()
        self._offers_expire_at.clear()
        lanes = [[lane, *booking] for lane, booking in self._lanes.items()]
        hello = {
            "version": protocol.VERSION,
            "epoch": self._journal.epoch,
            "pid": os.getpid(),
            "lanes": lanes,
        }
        self.outbox = [{"is": "hello", **hello}]
        self.outbox += (report for reports in self._unforgotten.values() for report in reports)
        self.outbox_is_urgent = True

    def offer(self, group: str, launch: Launch, attempts: list[tuple[int, dict[str, Any]]]) -> None:
        self._offers.setdefault(group, deque()).extend(_Offer(i, launch, own) for i, own in attempts)
        self._offers_expire_at[group] = time.monotonic() + _OFFER_SECONDS

    def open(self, lane: int, group: str, gpus: list[str]) -> None:
        self._lanes[lane] = _Lane(group, gpus)
        self._run_next(lane)
        # Right after a brief job, this one's end is likely to come soon enough to share its start's commit.
        self.outbox_is_urgent |= time.monotonic() > self._brief_job_ended + _BRIEF_SECONDS

    def revoke(self, attempts: Collection[int]) -> None:
        unwanted = set(attempts)
        for group, offers in self._offers.items():
            self.outbox += (
                {"is": "withdrawn", "attempt": o.attempt} for o in offers if o.attempt in unwanted
            )
            self._offers[group] = deque(offer for offer in offers if offer.attempt not in unwanted)
        self.outbox_is_urgent = True

    def stop(self, attempt_id: int) -> None:
        if attempt := self._attempts.get(attempt_id):
            attempt.stop(protocol.STOPPED, time.monotonic())
            self._timed.add(attempt)
        else:
            self.revoke([attempt_id])

    def evict(self, attempt_id: int, cause: str = protocol.STOPPED) -> None:
        if attempt := self._attempts.get(attempt_id):
            if attempt.evict(cause, time.monotonic()):
                self._signals_owed[attempt] = signal.SIGCONT
            self._timed.add(attempt)
        else:
            self.revoke([attempt_id])

    def request_checkpoint(self, attempt_id: int) -> None:
        if attempt := self._attempts.get(attempt_id):
            attempt.request_checkpoint()

    def forget_notes(self, attempt_id: int, last_serial: int) -> None:
        if reports := self._unforgotten.get(attempt_id):
            reports[:] = [report for report in reports if report.get("serial", NEVER) > last_serial]
        if self._journal.wants_rewrite:
            self.rewrite_journal()

    def set_suspended(self, attempt_id: int, suspended: bool) -> None:
        attempt = self._attempts.get(attempt_id)
        if attempt is not None and attempt.set_suspended(suspended, time.monotonic()):
            self._signals_owed[attempt] = signal.SIGSTOP if suspended else signal.SIGCONT

    def limit(self, attempt_id: int, seconds: float | None) -> None:
        if attempt := self._attempts.get(attempt_id):
            attempt.seconds = seconds
            self._timed.add(attempt)

    def forget(self, attempts: list[int]) -> None:
        for attempt in attempts:
            self._unforgotten.pop(attempt, None)
        if self._journal.wants_rewrite:
            self.rewrite_journal()

    def shut_down(self) -> None:
        self._spares.dismiss()
        self.revoke([offer.attempt for offers in self._offers.values() for offer in offers])
        for attempt in self._attempts:
            self.evict(attempt, protocol.LOST)

    # What happens by itself

    def reap(self) -> list[Attempt]:
        exited = []
        while True:
            try:
                pid, status, usage = os.wait4(-1, os.WNOHANG)
            except ChildProcessError:
                break
            if not pid:
                break
            if attempt := self._leaders.pop(pid, None):
                if system.peak_kilobytes(usage) > self._own_kb:
                    self._own_kb = system.peak_kilobytes(resource.getrusage(resource.RUSAGE_SELF)) + 1024
                attempt.record_exit(status, usage, self._own_kb)
                exited.append(attempt)
            else:
                self._spares.note_exit(pid)
        return exited

    def take_notes(self) -> None:
        for note in self.inbox.notes():
            if note["attempt"] in self._attempts:
                self._record(note)
                self.outbox_is_urgent = True

    def follow_exits(self, exited: list[Attempt]) -> None:
        if not exited:
            return
        now = time.monotonic()
        clean = not system.may_have_orphans([*self._leaders, *self._spares.pids()])
        for attempt in exited:
            attempt.is_empty = clean
            if attempt.is_over(now):
                self._finish(attempt)
            else:
                attempt.expect_leftovers(now)
                self._timed.add(attempt)

    def advance(self, now: float) -> float:
        """Does what is due, and returns when it next has something to do."""
        if self._signals_owed:
            self._suspend_and_continue()
        if self._usage_grew:
            self._usage_grew = False
            self._judge_usage(now)
        if now >= self._spares.expire_at:
            self._spares.dismiss()
        for group in [group for group, at in self._offers_expire_at.items() if at <= now]:
            self.revoke([offer.attempt for offer in self._offers[group]])
            del self._offers[group], self._offers_expire_at[group]
        if due := [attempt for attempt in self._timed if attempt.next_step_at() <= now]:
            trees = self._trees()
            for attempt in due:
                attempt.step(trees.get(attempt.tag, []), now)
                if attempt.is_over(now):
                    self._finish(attempt)
        expiries = self._spares.expire_at, *self._offers_expire_at.values()
        return min([*map(Attempt.next_step_at, self._timed), *expiries])

    def _suspend_and_continue(self) -> None:
        """For all attempts together, since each search reads the whole process table."""
        owed, self._signals_owed = self._signals_owed, {}
        told: set[Process] = set()
        while owed:
            trees = self._trees()
            for attempt, number in list(owed.items()):
                untold = [process for process in trees.get(attempt.tag, ()) if process not in told]
                signal_all(untold, number)
                told.update(untold)
                # One may have forked before it was stopped, so look again until none is new.
                if not untold or number == signal.SIGCONT:
                    del owed[attempt]

    def _on_usage_growth(self) -> None:
        self._usage_grew = True
        self._wake()

    def _judge_usage(self, now: float) -> None:
        for attempt in self._leaders.values():
            if attempt.is_over_memory:
                attempt.stop(protocol.OVER_MEMORY, now)
                self._timed.add(attempt)
            elif attempt.has_news():
                self.outbox.append(attempt.usage_report())

    def _trees(self) -> dict[int, list[Process]]:
        return system.find_tagged(self._tags.is_ours, {pid: a.tag for pid, a in self._leaders.items()})

    def _finish(self, attempt: Attempt) -> None:
        del self._attempts[attempt.id]
        self._timed.discard(attempt)
        if (now := time.monotonic()) < attempt.started + _BRIEF_SECONDS:
            self._brief_job_ended = now
        self._record(attempt.end_report())
        self._run_next(attempt.lane)

    def _record(self, report: Report) -> None:
        self._journal.append(report)
        self._unforgotten.setdefault(report["attempt"], []).append(report)
        self.outbox.append(report)

    def _run_next(self, lane: int) -> None:
        group, gpus = self._lanes[lane]
        offers = self._offers.get(group)
        while offers:
            if self._start(offers.popleft(), lane, gpus):
                return
        del self._lanes[lane]
        self.outbox.append({"is": "closed", "lane": lane})
        self.outbox_is_urgent = True

    def _start(self, offer: _Offer, lane: int, gpus: list[str]) -> bool:
        launch = {**offer.launch, **offer.own}
        tag = self._tags.of(offer.attempt)
        environment = {**launch["environment"], **launch["variables"]}
        environment["CUDA_VISIBLE_DEVICES"] = ",".join(gpus)
        environment[system.TAG_VARIABLE] = str(tag)
        started: Report = {"is": "started", "attempt": offer.attempt, "lane": lane, "gpus": gpus}
        started["time"] = time.time()
        self._journal.append(started)
        system.tag_next_children(tag)
        try:
            if launch.get("sandbox"):
                orders = offer.attempt, launch, environment
                pid, receipt = self._spares.take(*orders) or start_runner(*orders, self.inbox.for_runners)
            else:
                pid, receipt = spawn(launch, environment), None
        except CannotStartError as error:
            ended = {"is": "ended", "attempt": offer.attempt, "time": time.time()}
            self._record({**ended, "cause": protocol.UNSTARTABLE, "problem": error.problem})
            return False
        finally:
            system.tag_next_children(None)  # or the keeper itself would pass for one of the job's processes
        attempt = self._attempts[offer.attempt] = self._leaders[pid] = Attempt(
            offer.attempt, tag, pid, lane, launch, receipt
        )
        if attempt.seconds is not None:
            self._timed.add(attempt)
        started["pid"] = pid
        self._unforgotten[offer.attempt] = [started]
        self.outbox.append(started)
        self._usage.notice()
        if attempt.has_runner:
            self._spares.replenish()
        return True
