"""The manager's side of the keepers: plans what each is to run next.

Everything here happens inside a transaction, and orders leave only after the commit.
"""

from __future__ import annotations

import logging
from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

from jobyard.config import Config
from jobyard.model import lifecycle, matchtime
from jobyard.model.job import Job, State
from jobyard.model.machine import decode_shape
from jobyard.model.planner import Contender, Head, Lane, Plan, Planner, Pool, Rank
from jobyard.runner.protocol import Report, Tags
from jobyard.runner.spawn import Launch
from jobyard.store.turn import Turn
from jobyard.yard import Yard, of_user

from . import reports
from .absences import Absences
from .bookings import record_lanes
from .gpus import GpuWatch
from .launch import hold_unstartable, launch_of, seconds_allowed
from .lines import Line
from .link import Connection
from .standings import fair_contenders, record_usage
from .view import Attempt, KeeperView

log = logging.getLogger(__name__)

_GPU_POLL_SECONDS = 2.0
_IDLE_KEEPER_SECONDS = 10.0


@dataclass(frozen=True)
class Occupancy:
    """How things stood after the last plan, for explaining why a job waits."""

    lanes: list[Lane] = field(default_factory=list)
    foreign_gpus: frozenset[str] = frozenset()
    reserved_for: list[Head] = field(default_factory=list)


class LocalEngine:
    def __init__(self, yard: Yard, yard_id: str, wake: Callable[[], None]) -> None:
        self.occupancy = Occupancy()
        self.wake_at: float | None = None
        self._yard = yard
        self._yard_id = yard_id
        self._gpu_watch = GpuWatch(self._is_ours, wake)
        self._views: dict[int | None, KeeperView] = {}
        self._absences = Absences()

    @property
    def has_keepers(self) -> bool:
        return bool(self._views)

    def is_connected(self, uid: int | None) -> bool:
        return uid in self._views

    def keepers_wanted(self) -> set[int | None]:
        return {*self._views, *self._absences.users} if self._yard.is_shared else {None}

    def _is_ours(self, tag: int) -> bool:
        return any(
            Tags(of_user(self._yard.keeper, uid), self._yard_id).is_ours(tag) for uid in self._yard.users()
        )

    def reset(self) -> None:
        for uid in list(self._views):
            self._drop(uid)
        self._absences.is_stale, self.wake_at = True, None

    def _drop(self, uid: int | None) -> None:
        if view := self._views.pop(uid, None):
            view.connection.drop()
        self._absences.is_stale = True

    def send_orders(self) -> None:
        for view in self._views.values():
            if view.orders:
                view.connection.send(view.orders)
                view.orders = []

    def dismiss_keepers(self) -> None:
        for view in self._views.values():
            view.orders.append(["quit"])

    def receive(self, turn: Turn, connection: Connection, line: list[Report] | None) -> None:
        """None means that the connection has ended."""
        if connection.uid is None:
            self._receive(turn, connection, line)
            return
        try:
            with turn.ledger.transaction():
                self._receive(turn, connection, line)
        except (LookupError, TypeError, ValueError, ArithmeticError, AttributeError, AssertionError) as error:
            # What one user's keeper says must not undo the turn for everyone.
            log.warning("the keeper of uid %d made no sense: %r", connection.uid, error)
            connection.drop()
            self._drop(connection.uid)

    def _receive(self, turn: Turn, connection: Connection, line: list[Report] | None) -> None:
        uid = connection.uid
        view = self._views.get(uid)
        if line and line[0]["is"] == "hello" and not connection.is_dropped:
            self._drop(uid)
            self._views[uid] = reports.greet(turn, connection, line[0], line[1:])
        elif view and connection is view.connection:
            if line is None:
                self._drop(uid)
            else:
                reports.apply(view, turn, line)

    def dispatch(self, turn: Turn, config: Config, may_start: bool) -> None:
        self.wake_at = None
        for job in turn.jobs(list(turn.attempts_to_steer)):
            if not turn.guarded(job, lambda job: self._steer(job, turn.now)):
                turn.guarded(job, lambda job: self._steer(job, turn.now))  # it is now to be stopped
        turn.ledger.flush()
        for shape in turn.changed_lines:
            if (view := self._views.get(decode_shape(shape).uid)) and not decode_shape(shape).destination:
                view.line(shape).changed()
        for view in self._views.values():
            for line in map(view.lines.__getitem__, view.touched if may_start else view.lines):
                if line.offers and (not may_start or line.is_overtaken(turn.ledger)):
                    view.revoke(line.spare_offers())
        if self._yard.is_shared:
            self._let_idle_keepers_go(turn.now)
            self._absences.update(turn, self._views)
            self._wake_by(self._absences.next_change())
        # A job on its way back from the keeper is in no line, and would lose its place to a later one.
        ready = [view for view in self._views.values() if not view.revoking]
        if may_start and ready:
            self._plan(ready, turn, config)

    def _wake_by(self, moment: float | None) -> None:
        if moment is not None:
            self.wake_at = min(self.wake_at or moment, moment)

    def _let_idle_keepers_go(self, now: float) -> None:
        """The user's next keeper then starts with the groups that they have by then."""
        for uid, view in list(self._views.items()):
            if view.attempts or view.lanes or view.heads or view.touched or view.orders:
                view.busy_at = now
            if now >= view.busy_at + _IDLE_KEEPER_SECONDS:
                self._drop(uid)
            elif not view.attempts:
                self._wake_by(view.busy_at + _IDLE_KEEPER_SECONDS)

    def _steer(self, job: Job, now: float) -> None:
        """Tells the keeper what the job's state asks of its attempt. Telling it twice does no harm."""
        view = self._views.get(job.cluster.uid)
        if view is None or job.attempt is None or job.cluster.destination:
            return
        if job.stop_reason is not None:
            view.orders.append(["stop" if job.state is State.REMOVING else "evict", job.attempt])
        elif not job.attempt_started:
            view.revoke([job.attempt])
        else:
            view.orders.append(["suspend" if job.state is State.SUSPENDED else "continue", job.attempt])
            view.orders.append(["limit", job.attempt, seconds_allowed(job, now)])
            if job.get("CheckpointWanted"):
                view.orders.append(["checkpoint", job.attempt])

    def _plan(self, views: list[KeeperView], turn: Turn, config: Config) -> None:
        ledger, machine = turn.ledger, turn.machine
        for view in views:
            view.find_heads(ledger, turn.now)
        lanes = [lane for view in self._views.values() for lane in view.lanes.values()]
        lanes += self._absences.lanes()
        planner = Planner(machine, lanes)
        if machine.gpus and config.skip_busy_gpus:
            self._mind_foreign_gpus(planner, (head for view in views for head in view.heads), turn.now)
        is_shared = self._yard.is_shared
        contenders = fair_contenders(turn, views, lanes) if is_shared else [Contender(views[0].heads)]

        def nth_in_line(shape: str, position: int) -> Rank | None:
            return self._views[decode_shape(shape).uid].lines[shape].nth(ledger, position)

        plan = planner.plan(contenders, nth_in_line, turn.now)
        for view in views:
            self._carry_out(view, turn, planner, plan, config)
            if is_shared:
                record_lanes(ledger, view)
        if is_shared:
            record_usage(turn, lanes)
        self.occupancy = Occupancy(lanes, frozenset(planner.foreign_gpus), plan.reserved_for)

    def _carry_out(self, view: KeeperView, turn: Turn, planner: Planner, plan: Plan, config: Config) -> None:
        opened = {next(view.lane_ids): lane for lane in plan.opened if lane.line in view.lines}
        view.lanes.update(opened)
        for lane_id, lane in opened.items():
            view.line(lane.line).empty_lanes.add(lane_id)
        for shape, count in Counter(lane.line for lane in view.lanes.values()).items():
            if jobs := self._next_jobs(view, turn, view.lines[shape], count, planner, plan):
                self._offer(view, turn, view.line(shape), jobs, config)
        view.orders += (["open", lane_id, lane.line, lane.gpus] for lane_id, lane in opened.items())

    def _mind_foreign_gpus(self, planner: Planner, heads: Iterable[Head], now: float) -> None:
        watch = self._gpu_watch
        ours = {card for lane in planner.lanes for card in lane.gpus}
        planner.foreign_gpus = watch.users.foreign | (watch.users.unclear - ours)
        planner.may_assign_gpus = watch.is_fresh
        free = Pool(planner.machine, planner.lanes, ())
        has_room = free.cpus > 0 and any(share > 0 for share in free.gpus.values())
        if has_room and any(head.shape.gpu_share and free.fit(head.shape) is not None for head in heads):
            if planner.may_assign_gpus:
                self._wake_by(now + _GPU_POLL_SECONDS)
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
            if (job := turn.readable(rank[1])) is None:
                view.line(line.shape).changed()
                self.wake_at = turn.now
                continue
            # After a power cut an offer counts as possibly run, which would hold such a job for nothing.
            if len(jobs) >= needed and job.get("Rerunnable") is False:
                break
            jobs.append(job)
        return jobs

    def _offer(self, view: KeeperView, turn: Turn, line: Line, jobs: list[Job], config: Config) -> None:
        shape = decode_shape(line.shape)
        spool = of_user(self._yard.spool, shape.uid)
        line.changed()
        shared: Launch = {}
        for attempt, job in zip(turn.ledger.next_numbers("last_attempt", len(jobs)), jobs, strict=True):
            try:
                matchtime.fill_in(job, turn.machine, shape, turn.now)
                launch = launch_of(job, shape, config.kill_grace, spool, self._yard_id, turn.now)
            except Exception as error:
                hold_unstartable(turn, job, error)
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
