"""The manager as the HTTP API sees it. Nothing here blocks the event loop."""

from __future__ import annotations

import asyncio
import contextlib
import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

from jobyard import __version__
from jobyard.engines.local.engine import LocalEngine
from jobyard.engines.local.link import keep_linked
from jobyard.errors import JobyardError
from jobyard.host import user_name
from jobyard.model.ids import JobId, parse_id
from jobyard.model.job import UNFINISHED
from jobyard.model.submission import ClusterSpec
from jobyard.runner.protocol import Tags
from jobyard.store.database import open_for_writing
from jobyard.store.integrity import refuse_damaged_log
from jobyard.store.ledger import Ledger
from jobyard.store.pool import ReadPool
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn
from jobyard.yard import Yard

from . import actions, admission, editing, progress, why
from .highwater import HighWater
from .settings import Settings
from .space import Space
from .sweep import Sweeper
from .userlogs import UserLogs
from .writer import Writer

T = TypeVar("T")

_LOG_PATIENCE_AT_SUBMIT = 0.1
_LOGGED_IN_A_MOMENT = 2000
_LOG_PATIENCE_AT_END = 2.0
_STOP_PATIENCE = 1.0


class Manager:
    def __init__(self, yard: Yard) -> None:
        self.yard = yard
        self._loop = asyncio.get_running_loop()
        self._started = time.time()
        self._user = user_name()
        self._committed = asyncio.Event()
        self._settings = Settings(yard)
        self._high_water = HighWater(yard)
        refuse_damaged_log(yard.store)
        self._ledger = Ledger(open_for_writing(yard.store), yard.output)
        self._pool = ReadPool(yard.store, yard.output)
        self._space = Space(yard)
        self.yard_id: str = self._ledger.meta("yard_id")
        self._high_water.check(self._ledger.meta("last_cluster"))
        tags = Tags(yard.keeper, self.yard_id)
        self._writer = Writer(
            self._ledger,
            self._space,
            lambda wake: LocalEngine(tags, yard.spool, wake),
            self._settings.config,
            self._settings.machine,
            self._on_commit,
        )
        self._logs = UserLogs(
            yard.log_intents,
            lambda after, limit: self._pool.read(lambda store: store.log_backlog(after, limit)),
            lambda seqs: self._writer.request(lambda turn: turn.ledger.clear_log_entries(seqs)).result(),
        )
        self._sweeper = Sweeper(
            yard.spool,
            lambda: self._pool.read(Reader.attempts).keys(),
            lambda job_id: self._pool.read(lambda store: _is_unfinished(store, job_id)),
        )
        self._link: asyncio.Task[None] | None = None

    async def start(self) -> None:
        self._writer.start()
        self._logs.start()
        self._sweeper.start()
        self._sweeper.notice()
        self._link = asyncio.create_task(keep_linked(self.yard, self.yard_id, self._writer.post_reports))
        await self.follow_config()

    def begin_stopping(self) -> None:
        self._writer.is_stopping = True
        self._announce_commit()

    async def stop(self) -> bool:
        """Returns whether jobs are left running."""
        self.begin_stopping()
        engine, has_attempts = self._writer.engine, True
        with contextlib.suppress(JobyardError):
            await self._write(lambda turn: engine.dismiss_keeper())
            await self._logs_written(_STOP_PATIENCE)
            has_attempts = bool(await self.read(Reader.attempts))
        if self._link:
            self._link.cancel()
            await asyncio.wait([self._link])
        await asyncio.to_thread(self._writer.finish)
        self._pool.close()
        self._ledger.close()
        return has_attempts

    def _on_commit(self, turn: Turn) -> None:
        if self._ledger.has_new_log_entries:
            self._ledger.has_new_log_entries = False
            self._logs.notice()
        if turn.spool_needs_sweeping:
            self._sweeper.notice()
        self._loop.call_soon_threadsafe(self._announce_commit)

    def _announce_commit(self) -> None:
        self._committed.set()
        self._committed = asyncio.Event()

    async def read(self, question: Callable[[Reader], T]) -> T:
        return await asyncio.to_thread(self._pool.read, question)

    async def _write(self, work: Callable[[Turn], T], token: str | None = None) -> T:
        def once(turn: Turn) -> T:
            reply: T | None = turn.ledger.reply_to(token) if token else None
            if reply is None:
                reply = work(turn)
                if token:
                    turn.ledger.remember_reply(token, reply, turn.now)
            return reply

        return await asyncio.wrap_future(self._writer.request(once))

    async def follow_config(self) -> None:
        await self._settings.follow(self._writer)

    def _standstill(self) -> str | None:
        if self._space.is_full:
            return f"the disk that holds {self.yard.home} is full"
        return self._writer.problem or (
            None if self._writer.engine.is_connected else "the keeper is starting"
        )

    def status(self) -> dict[str, Any]:
        machine = self._writer.machine
        return {
            "version": __version__,
            "pid": os.getpid(),
            "started": int(self._started),
            "machine": {
                "cpus": machine.cpus,
                "memory": machine.megabytes,
                "gpus": list(machine.gpus),
                "ad": machine.ad,
            },
            "standstill": self._standstill(),
        }

    def _check_open_for_work(self, engine: str | None) -> None:
        if self._settings.error:
            raise self._settings.error
        self._writer.config.check_engine(engine)

    async def reserve_cluster(self, engine: str | None) -> int:
        self._check_open_for_work(engine)

        def reserve(turn: Turn) -> int:
            self._space.refuse_if_full()
            return turn.ledger.next_numbers("last_cluster")[0]

        cluster_id = await self._write(reserve)
        self._high_water.raise_to(cluster_id)
        return cluster_id

    async def submit(
        self, specs: list[ClusterSpec], after: list[str], engine: str | None, token: str | None
    ) -> dict[str, Any]:
        self._check_open_for_work(engine)
        checked = await asyncio.to_thread(admission.check, specs)

        def admit(turn: Turn) -> dict[str, Any]:
            self._space.refuse_if_full()
            return admission.admit(turn, checked, after, self._user)

        reply = await self._write(admit, token)
        self._high_water.raise_to(max(cluster["id"] for cluster in reply["clusters"]))
        logged = (c.spec.count for c in checked if "UserLog" in c.spec.ad or "UserLog" in c.spec.varying)
        if 0 < sum(logged) <= _LOGGED_IN_A_MOMENT:
            await self._logs_written(_LOG_PATIENCE_AT_SUBMIT)
        return {**reply, "warnings": [*self._writer.config.warnings, *reply["warnings"]]}

    async def _preselect(self, action: str, targets: actions.Targets) -> list[int] | None:
        return (
            None
            if targets.where is None
            else await self.read(lambda store: actions.candidates(store, action, targets))
        )

    async def act(
        self, action: str, targets: actions.Targets, reason: str | None, token: str | None
    ) -> dict[str, Any]:
        keys = await self._preselect(action, targets)
        because = reason or f"via jobyard {action} (by user {self._user})"
        reply = await self._write(lambda turn: actions.act(turn, action, targets, keys, because), token)
        # Most jobs end at the first signal. Waiting a moment lets the caller's next command see them gone.
        await self._until(
            lambda store: not store.any_stopping(), bool, _STOP_PATIENCE if reply["changed"] else 0
        )
        await self._logs_written(_LOG_PATIENCE_AT_SUBMIT)
        return reply

    async def edit(
        self, targets: actions.Targets, values: dict[str, Any], token: str | None
    ) -> dict[str, Any]:
        keys = await self._preselect("edit", targets)
        return await self._write(lambda turn: editing.edit(turn, targets, keys, values), token)

    async def explain(self, job_id: str) -> list[dict[str, Any]]:
        situation = why.Situation(
            self._writer.machine, self._writer.engine.occupancy, self._standstill(), time.time()
        )
        return await self.read(lambda store: why.explain(store, job_id, situation))

    async def wait(self, ids: list[str], seconds: float) -> dict[str, Any]:
        seen: set[JobId] = set()
        result = await self._until(
            lambda store: progress.progress(store, ids, self._writer.machine, seen),
            lambda r: r["settled"],
            seconds,
        )
        if result["settled"]:
            await self._logs_written(_LOG_PATIENCE_AT_END)
        return result

    async def _until(
        self, question: Callable[[Reader], T], is_final: Callable[[T], bool], seconds: float
    ) -> T:
        """Asks again after each commit. Returns the last answer, final or not."""
        deadline = self._loop.time() + seconds
        while True:
            committed, began = self._committed, self._loop.time()
            answer = await self.read(question)
            now = self._loop.time()
            if is_final(answer) or now >= deadline or self._writer.is_stopping:
                return answer
            # A costly question is asked less often.
            await asyncio.sleep(min(4 * (now - began), deadline - now))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(committed.wait(), deadline - self._loop.time())

    async def _logs_written(self, seconds: float) -> None:
        last = await self.read(Reader.last_in_log_backlog)
        deadline = self._loop.time() + seconds
        while self._logs.tried_up_to < last and self._loop.time() < deadline:
            await asyncio.sleep(0.002)


def _is_unfinished(store: Reader, job_id: str) -> bool:
    counts = store.counts(parse_id(job_id))
    return any(counts[state] for state in UNFINISHED)
