"""The manager's side of the keeper: plans what it is to run next.

Everything here happens inside a transaction, and orders leave only after the commit.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field

from jobyard.config import Config
from jobyard.model import lifecycle, matchtime
from jobyard.model.job import HoldCode, Job, State
from jobyard.model.machine import decode_shape
from jobyard.model.planner import Head, Lane, Plan, Planner, Pool, Rank
from jobyard.model.policy import Hold
from jobyard.runner.protocol import Report, Tags
from jobyard.runner.spawn import Launch
from jobyard.store.turn import Turn

from . import reports
from .gpus import GpuWatch
from .launch import launch_of, seconds_allowed
from .lines import Line
from .link import Connection
from .view import Attempt, KeeperView

_GPU_POLL_SECONDS = 2.0


@dataclass(frozen=True)
class Occupancy:
    """How things stood after the last plan, for explaining why a job waits."""

    lanes: list[Lane] = field(default_factory=list)
    foreign_gpus: frozenset[str] = frozenset()
    reserved_for: list[Rank] = field(default_factory=list)


class LocalEngine:
    def __init__(self, tags: Tags, spool: str, wake: Callable[[], None]) -> None:
        self.occupancy = Occupancy()
        self.wake_at: float | None = None
        self._spool = spool
        self._gpu_watch = GpuWatch(tags.is_ours, wake)
        self._view: KeeperView | None = None

    @property
    def is_connected(self) -> bool:
        return self._view is not None

    def reset(self) -> None:
        if self._view:
            self._view.connection.drop()
        self._view, self.wake_at = None, None

    def send_orders(self) -> None:
        if (view := self._view) and view.orders:
            view.connection.send(view.orders)
            view.orders = []

    def dismiss_keeper(self) -> None:
        if self._view:
            self._view.orders.append(["quit"])

    def receive(self, turn: Turn, connection: Connection, line: list[Report] | None) -> None:
        """None means that the connection has ended."""
        if line and line[0]["is"] == "hello" and not connection.is_dropped:
            self.reset()
            self._view = reports.greet(turn, connection, line[0], line[1:])
        elif self._view and connection is self._view.connection:
            if line is None:
                self.reset()
            else:
                reports.apply(self._view, turn, line)

    def dispatch(self, turn: Turn, config: Config, may_start: bool) -> None:
        if (view := self._view) is None:
            return
        self.wake_at = None
        for key in turn.attempts_to_steer:
            self._steer(view, turn.job(key), turn.now)
        turn.ledger.flush()
        for shape in turn.changed_lines:
            view.line(shape).changed()
        for line in map(view.lines.__getitem__, view.touched if may_start else view.lines):
            if line.offers and (not may_start or line.is_overtaken(turn.ledger)):
                view.revoke(line.spare_offers())
        # A job on its way back from the keeper is in no line, and would lose its place to a later one.
        if may_start and not view.revoking:
            self._plan(view, turn, config)

    def _steer(self, view: KeeperView, job: Job, now: float) -> None:
        """Tells the keeper what the job's state asks of its attempt. Telling it twice does no harm."""
        if job.attempt is None:
            return
        if job.stop_reason is not None:
            view.orders.append(["stop", job.attempt])
        elif not job.attempt_started:
            view.revoke([job.attempt])
        else:
            view.orders.append(["suspend" if job.state is State.SUSPENDED else "continue", job.attempt])
            view.orders.append(["limit", job.attempt, seconds_allowed(job, now)])

    def _plan(self, view: KeeperView, turn: Turn, config: Config) -> None:
        ledger, machine = turn.ledger, turn.machine
        view.find_heads(ledger, turn.now)
        lanes = list(view.lanes.values())
        planner = Planner(machine, lanes)
        if machine.gpus and config.skip_busy_gpus:
            self._mind_foreign_gpus(planner, view.heads, turn.now)
        plan = planner.plan(
            view.heads, lambda shape, position: view.lines[shape].nth(ledger, position), turn.now
        )
        opened = {next(view.lane_ids): lane for lane in plan.opened}
        view.lanes.update(opened)
        for lane_id, lane in opened.items():
            view.line(lane.line).empty_lanes.add(lane_id)
        for shape, count in Counter(lane.line for lane in lanes).items():
            if jobs := self._next_jobs(view, turn, view.lines[shape], count, planner, plan):
                self._offer(view, turn, view.line(shape), jobs, config)
        view.orders += (["open", lane_id, lane.line, lane.gpus] for lane_id, lane in opened.items())
        self.occupancy = Occupancy(lanes, frozenset(planner.foreign_gpus), plan.reserved_for)

    def _mind_foreign_gpus(self, planner: Planner, heads: list[Head], now: float) -> None:
        watch = self._gpu_watch
        ours = {card for lane in planner.lanes for card in lane.gpus}
        planner.foreign_gpus = watch.users.foreign | (watch.users.unclear - ours)
        planner.may_assign_gpus = watch.is_fresh
        free = Pool(planner.machine, planner.lanes, ())
        has_room = free.cpus > 0 and any(share > 0 for share in free.gpus.values())
        if has_room and any(head.shape.gpu_share and free.fit(head.shape) is not None for head in heads):
            if planner.may_assign_gpus:
                self.wake_at = now + _GPU_POLL_SECONDS
            else:
                watch.refresh(planner.machine.gpus)

    def _next_jobs(
        self, view: KeeperView, turn: Turn, line: Line, lanes: int, planner: Planner, plan: Plan
    ) -> list[Job]:
        """A job for each of the line's empty lanes, and more to follow them if its jobs are short."""
        needed = len(line.empty_lanes) - len(line.offers)
        # A card must be checked for outside users before each job, so GPU jobs never follow unasked.
        ahead = 0 if plan.is_overbooked or decode_shape(line.shape).gpu_share else line.lookahead(lanes)
        rival = planner.first_rival(line.shape, plan) if ahead or needed < 0 else None
        if rival is not None:
            view.revoke([attempt for attempt in line.spare_offers() if line.offers[attempt] > rival])
        jobs: list[Job] = []
        for rank in line.unoffered(turn.ledger, max(0, needed + ahead)):
            if len(jobs) >= needed and rival is not None and rank > rival:
                break
            job = turn.job(rank[1])
            # After a power cut an offer counts as possibly run, which would hold such a job for nothing.
            if len(jobs) >= needed and job.get("Rerunnable") is False:
                break
            jobs.append(job)
        return jobs

    def _offer(self, view: KeeperView, turn: Turn, line: Line, jobs: list[Job], config: Config) -> None:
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
                view.orders.append(["offer", line.shape, shared, []])
            own = {
                name: value
                for name, value in launch.items()
                if value is not shared[name] and value != shared[name]
            }
            view.orders[-1][-1].append([attempt, own])
            line.offers[attempt] = (-job.priority, job.key)
            view.attempts[attempt] = Attempt(job.key, line.shape)
            lifecycle.offered(job, attempt, shape.megabytes)
            turn.record(job, [])
