"""The one thread that changes the store.

Each turn takes all that arrived during the last one, applies it, schedules, and commits once. Only then are
clients answered and orders sent. If the commit fails, all that is in memory is dropped and read again.
"""

from __future__ import annotations

import contextlib
import logging
import queue
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any, NamedTuple, TypeVar

from jobyard.config import Config
from jobyard.engines.local.engine import LocalEngine
from jobyard.engines.local.link import Connection
from jobyard.errors import JobyardError, internal_error
from jobyard.model import lifecycle
from jobyard.model.machine import Machine
from jobyard.runner.protocol import Report
from jobyard.store.database import DiskFullError
from jobyard.store.ledger import Ledger
from jobyard.store.turn import Turn

from .forgetting import Forgetter
from .gates import update_gates
from .intake import admit_more
from .retention import Pruner
from .space import Space
from .workflows.conductor import Conductor

log = logging.getLogger(__name__)

T = TypeVar("T")

_POLICY_BATCH = 1000
_RETRY_SECONDS = 1.0
_LONGEST_SLEEP = 60.0  # timers are in wall-clock time, which can jump


class _Task(NamedTuple):
    work: Callable[[Turn], Any]
    reply: Future[Any] | None


class Writer(threading.Thread):
    def __init__(
        self,
        ledger: Ledger,
        space: Space,
        make_engine: Callable[[Callable[[], None]], LocalEngine],
        config: Config,
        machine: Machine,
        on_commit: Callable[[Turn], None],
    ) -> None:
        super().__init__(name="writer", daemon=True)
        self.engine = make_engine(self.wake)
        self.config = config
        self.machine = machine
        self.is_stopping = False
        self.problem: str | None = None
        """Why the last turn failed, if it did."""
        self.setback: str | None = None
        """The same, until a keeper is connected again: turns with nothing to write succeed meanwhile."""
        self.is_idle = threading.Event()
        self._ledger = ledger
        self._space = space
        self._on_commit = on_commit
        self._inbox: queue.SimpleQueue[_Task | None] = queue.SimpleQueue()
        self._wake_at: float | None = 0.0
        self._connections: dict[int | None, Connection] = {}
        self._pruner = Pruner()
        self._forgetter = Forgetter()
        self._conductor = Conductor()

    def request(self, work: Callable[[Turn], T]) -> Future[T]:
        """Runs `work`, all or nothing. The result comes once it is committed."""
        reply: Future[T] = Future()
        reply.set_running_or_notify_cancel()
        self._inbox.put(_Task(work, reply))
        return reply

    def post_reports(self, connection: Connection, reports: list[Report] | None) -> None:
        self._connections[connection.uid] = connection
        self._inbox.put(_Task(lambda turn: self.engine.receive(turn, connection, reports), None))

    def wake(self) -> None:
        self._inbox.put(_Task(lambda turn: None, None))

    def finish(self) -> None:
        self._inbox.put(None)
        self.join()

    def run(self) -> None:
        while True:
            self.is_idle.set()
            arrived = self._gather()
            self.is_idle.clear()
            self._take_turn([task for task in arrived if task is not None])
            if None in arrived:
                return

    def _gather(self) -> list[_Task | None]:
        timeout = (
            None if self._wake_at is None else min(_LONGEST_SLEEP, max(0.0, self._wake_at - time.time()))
        )
        arrived = []
        with contextlib.suppress(queue.Empty):
            arrived.append(self._inbox.get(timeout=timeout))
            while True:
                arrived.append(self._inbox.get_nowait())
        return arrived

    def _take_turn(self, tasks: list[_Task]) -> None:
        try:
            try:
                self._space.check()
                outcomes = self._commit(tasks)
            except DiskFullError:
                self._forget_all()
                self._space.give_up_reserve()
                self._ledger.make_room(self._space.reserve_bytes)
                outcomes = self._commit(tasks)
        except Exception as error:
            outcomes = [self._note_failure(error)] * len(tasks)
        else:
            self.problem = None
            if self.engine.has_keepers:
                self.setback = None
        for task, outcome in zip(tasks, outcomes, strict=True):
            if task.reply and isinstance(outcome, Exception):
                task.reply.set_exception(outcome)
            elif task.reply:
                task.reply.set_result(outcome)

    def _forget_all(self) -> None:
        self.engine.reset()
        self._conductor.reset()
        for connection in list(self._connections.values()):  # a hello may be among what was just lost
            connection.drop()

    def _note_failure(self, error: Exception) -> JobyardError:
        failure = error if isinstance(error, JobyardError) else internal_error(error)
        if str(failure) != self.setback:
            log.error("cannot commit: %s", error, exc_info=failure is not error)
        self.problem = self.setback = str(failure)
        self._forget_all()
        self._wake_at = time.time() + _RETRY_SECONDS
        return failure

    def _commit(self, tasks: list[_Task]) -> list[Any]:
        ledger = self._ledger
        with ledger.transaction():
            turn = Turn(ledger, self.machine, time.time())
            outcomes = [self._do(task, turn) for task in tasks]
            ledger.flush()
            for job in turn.jobs(ledger.due_keys(turn.now, _POLICY_BATCH)):
                turn.guarded(job, lambda job: turn.change(job, lifecycle.follow_policy(job, turn.now)))
            may_start = not (self._space.is_full or self.is_stopping)
            self._conductor.advance(turn, may_start)
            update_gates(turn)
            admit_more(turn)
            self.engine.dispatch(turn, self.config, may_start)
            ledger.flush()
            timers = (
                ledger.next_due(),
                self.engine.wake_at,
                self._conductor.wake_at(turn),
                turn.now + _RETRY_SECONDS if self._space.is_full else None,
            )
        self.machine = turn.machine
        self.engine.send_orders()
        prune_at = None if self._space.is_full else self._pruner.tend(ledger, self.config.retention, turn.now)
        forget_at = None if self.is_stopping else self._forgetter.tend(turn, self.config.history)
        self._on_commit(turn)
        self._wake_at = min(
            (timer for timer in (*timers, prune_at, forget_at) if timer is not None), default=None
        )
        return outcomes

    def _do(self, task: _Task, turn: Turn) -> Any:
        if task.reply is None:
            return task.work(turn)
        try:
            with turn.ledger.transaction():
                return task.work(turn)
        except Exception as error:
            # A failure of the disk is the whole turn's, and SQLite may have rolled that back.
            if not turn.ledger.in_transaction or (isinstance(error, DiskFullError) and error.__cause__):
                raise
            # What was worked out for a refused cluster must not pass to the next, which gets its id.
            turn.use_machine(turn.machine)
            if isinstance(error, JobyardError):
                return error
            log.exception("a request failed")
            return internal_error(error)
