"""The manager's side of the keeper: applies its reports to jobs, and plans what it is to run next.

Everything here happens inside a transaction, and orders leave only after the commit. What is kept in memory
can be thrown away at any time: the keeper's next hello and the store together restore it.
"""

from __future__ import annotations

import itertools
import os
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from jobyard.config import Config
from jobyard.model import lifecycle, matchtime
from jobyard.model.job import HoldCode, Job, State
from jobyard.model.lifecycle import Cause, Ending
from jobyard.model.machine import Machine, decode_shape
from jobyard.model.planner import Lane, Plan, Planner, Pool, Rank
from jobyard.model.policy import Hold
from jobyard.runner import protocol
from jobyard.runner.protocol import Order, Report, Tags
from jobyard.store.turn import Turn

from .endings import ending_of
from .gpus import GpuWatch
from .launch import Launch, launch_of, seconds_allowed
from .lines import Line
from .link import Connection

_GPU_POLL_SECONDS = 2.0


@dataclass(frozen=True)
class Occupancy:
    """How things stood after the last plan, for explaining why a job waits."""

    lanes: list[Lane] = field(default_factory=list)
    foreign_gpus: frozenset[str] = frozenset()
    reserved_for: list[Rank] = field(default_factory=list)


@dataclass
class _Attempt:
    key: int
    line: str | None = None
    """Set while it is only offered."""
    lane: int | None = None


class LocalEngine:
    def __init__(self, tags: Tags, spool: str, wake: Callable[[], None]) -> None:
        self.occupancy = Occupancy()
        self.wake_at: float | None = None
        self._spool = spool
        self._host = os.uname().nodename
        self._gpu_watch = GpuWatch(tags.is_ours, wake)
        self._connection: Connection | None = None
        self._orders: list[Order] = []
        self._attempts: dict[int, _Attempt] = {}
        self._lines: dict[str, Line] = {}
        self._lanes: dict[int, Lane] = {}
        self._lane_ids = itertools.count()
        self._revoking: set[int] = set()

    @property
    def is_connected(self) -> bool:
        return self._connection is not None

    def reset(self) -> None:
        if self._connection:
            self._connection.drop()
        self._connection, self.wake_at = None, None
        self._orders, self._attempts, self._lines, self._lanes, self._revoking = [], {}, {}, {}, set()

    def send_orders(self) -> None:
        if self._connection and self._orders:
            self._connection.send(self._orders)
        self._orders = []

    def dismiss_keeper(self) -> None:
        self._orders.append(["quit"])

    # Reports

    def receive(self, turn: Turn, connection: Connection, reports: list[Report] | None) -> None:
        if reports and reports[0]["is"] == "hello" and not connection.is_dropped:
            self._greet(turn, connection, reports[0], reports[1:])
        elif connection is self._connection:
            if reports is None:
                self.reset()
            else:
                self._apply(turn, reports)

    def _greet(self, turn: Turn, connection: Connection, hello: Report, reports: list[Report]) -> None:
        self.reset()
        self._connection = connection
        ledger = turn.ledger
        ledger.flush()
        self._attempts = {attempt: _Attempt(key) for attempt, key in ledger.attempts().items()}
        self._lines = {shape: Line(shape) for shape in ledger.lines()}
        self._lanes = {lane: Lane(line, gpus, (0, 0), 0.0) for lane, line, gpus in hello["lanes"]}
        unknown = self._attempts.keys() - {report["attempt"] for report in reports}
        # Reports may name lanes that are gone, so no new lane may have one of their numbers.
        self._lane_ids = itertools.count(
            max([*self._lanes, *(r.get("lane", 0) for r in reports)], default=0) + 1
        )
        self._apply(turn, reports)
        same_epoch = ledger.meta("keeper_epoch") == hello["epoch"]
        for attempt in sorted(unknown):
            job = turn.job(self._attempts.pop(attempt).key)
            if same_epoch and not job.attempt_started:
                turn.change(job, lifecycle.withdrawn(job, turn.now))
            else:
                turn.spool_needs_sweeping = True
                turn.change(job, lifecycle.ended(job, Ending(Cause.LOST, turn.now), turn.machine))
        if not same_epoch:
            ledger.set_meta("keeper_epoch", hello["epoch"])
        turn.attempts_to_steer.update(attempt.key for attempt in self._attempts.values())
        # Only a store that was salvaged or restored lacks an attempt that the keeper runs.
        strays = {r["attempt"] for r in reports} - {r["attempt"] for r in reports if r["is"] == "ended"}
        self._orders += (["stop", attempt] for attempt in strays - self._attempts.keys())
        newest = max((report["attempt"] for report in reports), default=0)
        if newest > ledger.meta("last_attempt"):
            ledger.set_meta("last_attempt", newest)

    def _apply(self, turn: Turn, reports: list[Report]) -> None:
        ended = []
        for report in reports:
            kind = report["is"]
            if kind == "closed":
                if lane := self._lanes.pop(report["lane"], None):
                    self._line(lane.line).empty_lanes.discard(report["lane"])
                continue
            if kind == "ended":
                ended.append(report["attempt"])
            if attempt := self._attempts.get(report["attempt"]):
                self._apply_to_attempt(turn, attempt, report)
        if ended:
            self._orders.append(["forget", ended])

    def _apply_to_attempt(self, turn: Turn, attempt: _Attempt, report: Report) -> None:
        kind, job = report["is"], turn.job(attempt.key)
        if attempt.line is not None:
            self._line(attempt.line).offers.pop(report["attempt"], None)
            self._revoking.discard(report["attempt"])
            attempt.line = None
        if kind == "started":
            attempt.lane = report["lane"]
            if lane := self._lanes.get(report["lane"]):
                lane.rank, lane.since = (-job.priority, job.key), report["time"]
                self._line(lane.line).empty_lanes.discard(report["lane"])
            if not job.attempt_started:
                turn.record(
                    job, lifecycle.started(job, report["time"], self._host, report.get("pid"), report["gpus"])
                )
        elif kind == "usage":
            lifecycle.note_memory(job, report["peak_kb"])
            turn.record(job, [])
        elif kind == "withdrawn":
            del self._attempts[report["attempt"]]
            turn.record(job, lifecycle.withdrawn(job, turn.now))
        else:
            del self._attempts[report["attempt"]]
            if attempt.lane in self._lanes:
                lane = self._lanes[attempt.lane]
                self._line(lane.line).run_seconds = report["time"] - lane.since
            turn.spool_needs_sweeping |= report.get("left", False) or report["cause"] == protocol.LOST
            turn.record(job, lifecycle.ended(job, ending_of(report), turn.machine))

    def _line(self, shape: str) -> Line:
        return self._lines.get(shape) or self._lines.setdefault(shape, Line(shape))

    # Orders

    def dispatch(self, turn: Turn, machine: Machine, config: Config, may_start: bool) -> None:
        if self._connection is None:
            return
        self.wake_at = None
        for key in turn.attempts_to_steer:
            self._steer(turn.job(key), turn.now)
        turn.ledger.flush()
        for shape in turn.changed_lines:
            self._line(shape).changed()
        for line in self._lines.values():
            spare = line.offers and line.spare_offers()
            if spare and (
                not may_start or any(r < line.offers[spare[-1]] for r in line.unoffered(turn.ledger, 1))
            ):
                self._revoke(spare)
        # A job on its way back from the keeper is in no line, and would lose its place to a later one.
        if may_start and not self._revoking:
            self._plan(turn, machine, config)

    def _steer(self, job: Job, now: float) -> None:
        """Tells the keeper what the job's state asks of its attempt. Telling it twice does no harm."""
        if job.attempt is None:
            return
        if job.stop_reason is not None:
            self._orders.append(["stop", job.attempt])
        elif not job.attempt_started:
            self._revoke([job.attempt])
        else:
            self._orders.append(["suspend" if job.state is State.SUSPENDED else "continue", job.attempt])
            self._orders.append(["limit", job.attempt, seconds_allowed(job, now)])

    def _revoke(self, attempts: list[int]) -> None:
        if attempts := [attempt for attempt in attempts if attempt not in self._revoking]:
            self._revoking.update(attempts)
            self._orders.append(["revoke", attempts])

    def _plan(self, turn: Turn, machine: Machine, config: Config) -> None:
        ledger = turn.ledger
        heads = {shape: head for shape, line in self._lines.items() if (head := line.head(ledger, turn.now))}
        lanes = list(self._lanes.values())
        planner = Planner(machine, lanes)
        if machine.gpus and config.skip_busy_gpus:
            self._mind_foreign_gpus(planner, list(heads), turn.now)
        plan = planner.plan(heads, lambda shape, position: self._lines[shape].nth(ledger, position), turn.now)
        opened = {next(self._lane_ids): lane for lane in plan.opened}
        self._lanes.update(opened)
        for lane_id, lane in opened.items():
            self._lines[lane.line].empty_lanes.add(lane_id)
        lane_counts = Counter(lane.line for lane in lanes)
        for shape, count in lane_counts.items():
            self._top_up(turn, self._line(shape), count, planner, plan, config)
        self._orders += (["open", lane_id, lane.line, lane.gpus] for lane_id, lane in opened.items())
        if len(self._lines) > len(heads):
            self._lines = {
                s: line for s, line in self._lines.items() if s in heads or s in lane_counts or line.offers
            }
        self.occupancy = Occupancy(lanes, frozenset(planner.foreign_gpus), plan.reserved_for)

    def _mind_foreign_gpus(self, planner: Planner, waiting: list[str], now: float) -> None:
        watch = self._gpu_watch
        ours = {card for lane in planner.lanes for card in lane.gpus}
        planner.foreign_gpus = watch.users.foreign | (watch.users.unclear - ours)
        planner.may_assign_gpus = watch.is_fresh
        free = Pool(planner.machine, planner.lanes, ())
        if any(shape.gpu_share and free.fit(shape) is not None for shape in map(decode_shape, waiting)):
            if planner.may_assign_gpus:
                self.wake_at = now + _GPU_POLL_SECONDS
            else:
                watch.refresh(planner.machine.gpus)

    def _top_up(
        self, turn: Turn, line: Line, lanes: int, planner: Planner, plan: Plan, config: Config
    ) -> None:
        """Gives the line's empty lanes an attempt each, and more to follow them if its jobs are short."""
        needed = len(line.empty_lanes) - len(line.offers)
        # A card must be checked for outside users before each job, so GPU jobs never follow unasked.
        ahead = 0 if decode_shape(line.shape).gpu_share else line.lookahead(lanes)
        rival = planner.first_rival(line.shape, plan) if ahead or needed < 0 else None
        if rival is not None:
            self._revoke([attempt for attempt in line.spare_offers() if line.offers[attempt] > rival])
        jobs: list[Job] = []
        for rank in line.unoffered(turn.ledger, max(0, needed + ahead)):
            if len(jobs) >= needed and rival is not None and rank > rival:
                break
            job = turn.job(rank[1])
            # After a power cut an offer counts as possibly run, which would hold such a job for nothing.
            if len(jobs) >= needed and job.get("Rerunnable") is False:
                break
            jobs.append(job)
        if jobs:
            self._offer(turn, line, jobs, config)

    def _offer(self, turn: Turn, line: Line, jobs: list[Job], config: Config) -> None:
        shape = decode_shape(line.shape)
        line.changed()
        shared: Launch = {}
        for attempt, job in zip(turn.ledger.next_numbers("last_attempt", len(jobs)), jobs, strict=True):
            try:
                matchtime.fill_in(job, turn.machine, shape, turn.now)
                launch = launch_of(job, shape, config.kill_grace, self._spool, turn.now)
            except ValueError as error:
                turn.change(job, lifecycle.hold(job, Hold(str(error), HoldCode.CANNOT_START), turn.now))
                self.wake_at = turn.now
                continue
            if launch["environment"] is not shared.get("environment"):
                shared = launch
                self._orders.append(["offer", line.shape, shared, []])
            own = {
                name: value
                for name, value in launch.items()
                if value is not shared[name] and value != shared[name]
            }
            self._orders[-1][-1].append([attempt, own])
            line.offers[attempt] = (-job.priority, job.key)
            self._attempts[attempt] = _Attempt(job.key, line.shape)
            lifecycle.offered(job, attempt, shape.megabytes)
            turn.record(job, [])
