"""The manager as the HTTP API sees it. Nothing here blocks the event loop."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import os
import socket
import time
from typing import Any

from jobyard import __version__
from jobyard.clerk.hiring import Clerk, ClerkError, Clerks
from jobyard.engines.local.engine import LocalEngine
from jobyard.engines.local.link import Links
from jobyard.engines.remote import choice
from jobyard.errors import InputError, JobyardError, UnavailableError
from jobyard.model.access import Caller
from jobyard.model.ids import JobId
from jobyard.model.machine import is_shape
from jobyard.model.submission import ClusterSpec
from jobyard.model.workflow import is_workflow
from jobyard.store.database import open_for_writing
from jobyard.store.integrity import refuse_damaged_log
from jobyard.store.ledger import Ledger
from jobyard.store.pool import ReadPool
from jobyard.store.reader import ALL_KEYS, Reader
from jobyard.store.turn import Turn
from jobyard.threads import in_own_thread
from jobyard.yard import Yard

from . import actions, admission, editing, progress, why
from .callers import Callers
from .couriers import Couriers
from .errands import Errands
from .highwater import HighWater
from .objects.catalogue import Catalogue
from .objects.collectors import Collectors
from .selection import own_job
from .settings import Settings
from .space import Space
from .storeaccess import StoreAccess
from .subscriptions import Subscriptions
from .workflows import explaining, submitting
from .workflows.files import WorkflowFiles
from .workflows.loading import discard_half_loaded
from .writer import Writer

_LOG_PATIENCE_AT_SUBMIT = 0.5
_LOGGED_IN_A_MOMENT = 2000
_LOG_PATIENCE_AT_END = 2.0
_GREETING_PATIENCE = 3.0
_STOP_PATIENCE = 1.0
_READING_PATIENCE = 60.0
_RESERVATIONS_REMEMBERED = 10_000


def _make_up_for_lost_charges(turn: Turn) -> None:
    turn.ledger.charges.make_up_for_lost(turn.ledger.jobs(*ALL_KEYS))


class Manager:
    def __init__(self, yard: Yard, launcher: socket.socket | None) -> None:
        self.yard = yard
        self._loop = asyncio.get_running_loop()
        self._started = time.time()
        self._callers = Callers(yard.is_shared)
        self._reserved_by: dict[int, int | None] = {}
        self._settings = Settings(yard)
        self._high_water = HighWater(yard)
        refuse_damaged_log(yard.store)
        self._ledger = Ledger(open_for_writing(yard.store), yard.output)
        self._ledger.workflows.refuse_newer()
        self._pool = ReadPool(yard.store, yard.output)
        self._space = Space(yard)
        self.yard_id: str = self._ledger.meta("yard_id")
        self._high_water.check(self._ledger.meta("last_cluster"))
        self._writer = Writer(
            self._ledger,
            self._space,
            lambda wake: LocalEngine(yard, self.yard_id, wake),
            self._settings.config,
            self._settings.machine,
            self._on_commit,
        )
        self.store = StoreAccess(self._pool, self._writer)
        self._clerks = Clerks(launcher)
        self._links = Links(yard, self.yard_id, self._clerks, self._writer.post_reports)
        self._errands = Errands(yard, self.yard_id, self.store, self._clerks)
        self._couriers = Couriers(yard, self.yard_id, self.store, self._clerks, self._writer, self._space)
        self._workflow_files = WorkflowFiles(self.store, self._clerks, lambda: self._writer.config)
        self.events = Subscriptions(
            self.store, self._clerks, self._ledger.latest_seq(), self._space.refuse_if_full
        )
        self.objects = Catalogue(
            *(yard, self._settings, self._writer, self._links, self._couriers, self.events.sources),
            Collectors(self._clerks),
            self.store.lanes,
            self._fault,
        )

    async def start(self) -> None:
        self._links.want(self._writer.engine.keepers_wanted())
        self._writer.request(lambda turn: turn.ledger.place_afresh(is_shape))
        self._writer.request(discard_half_loaded)
        self._writer.request(_make_up_for_lost_charges)
        self._writer.start()
        await self.follow_config()
        await self._errands.start()
        await self._couriers.start()
        await self.events.sources.start()
        with contextlib.suppress(JobyardError):
            await self._hear_from_the_keeper()

    async def _hear_from_the_keeper(self) -> None:
        """The command that started us would otherwise be told that jobs run which have ended meanwhile."""
        if self.yard.is_shared or not await self.store.read(lambda store: store.attempts_of(None)):
            return
        deadline = self._loop.time() + _GREETING_PATIENCE
        while not self._writer.engine.is_connected(None) and self._loop.time() < deadline:
            await asyncio.sleep(0.005)
        await self.store.write(lambda turn: None)  # by then its greeting is committed

    def begin_stopping(self) -> None:
        self._writer.is_stopping = True
        self.store.announce_commit()
        self.events.hub.close()

    async def stop(self) -> bool:
        """Returns whether jobs are left running."""
        self.begin_stopping()
        self.events.sources.finish()
        await self._settings.close(self.events.sinks)
        engine, has_attempts = self._writer.engine, True
        with contextlib.suppress(JobyardError):
            await self._couriers.recall()
            await self.store.write(lambda turn: engine.dismiss_keepers())
            await self.events.receipts.commit()
            await self._errands.drain(_STOP_PATIENCE)
            has_attempts = bool(await self.store.read(Reader.attempts))
        await self._links.close()
        self._errands.finish()
        self._couriers.finish()
        self._workflow_files.finish()
        await asyncio.to_thread(self._clerks.close)
        await asyncio.to_thread(self._writer.finish)
        self._pool.close()
        self._ledger.close()
        return has_attempts

    def _on_commit(self, turn: Turn) -> None:
        """In the writer's thread."""
        backlogs, self._ledger.new_backlogs = self._ledger.new_backlogs, set()
        head, keepers = self._ledger.latest_seq(), self._writer.engine.keepers_wanted()

        errands_abroad = self._couriers.news_of(turn)
        # A part that was undone gave some back.
        last = self._ledger.meta("last_cluster") if turn.reserved else 0
        reserved = {cluster_id: uid for cluster_id, uid in turn.reserved.items() if cluster_id <= last}

        def announce() -> None:
            self.events.hub.announce(head)
            self.store.announce_commit()
            self._errands.notice(backlogs, turn.spools_to_sweep)
            self._links.want(keepers)
            self._couriers.notice(errands_abroad)
            self._note_reserved(reserved)
            self._workflow_files.notice(turn)

        self._loop.call_soon_threadsafe(announce)

    async def follow_config(self) -> None:
        await self._settings.follow(self._writer, self.events.sinks)

    async def caller(self, uid: int | None) -> Caller:
        return await self._callers.of(uid, self._settings.config.sharing.admins)

    def _fault(self, uid: int | None) -> str | None:
        if self._space.is_full:
            return f"the disk that holds {self.yard.home} is full"
        if self._writer.problem or self._writer.engine.is_connected(uid):
            return self._writer.problem
        problem = self._links.problems.get(uid)
        return problem and f"the keeper cannot be reached: {problem}"

    def _standstill(self, uid: int | None) -> str | None:
        if (fault := self._fault(uid)) or self._writer.engine.is_connected(uid):
            return fault
        return self._writer.setback or "the keeper is starting"

    def status(self, caller: Caller) -> dict[str, Any]:
        machine, config = self._writer.machine, self._settings.config
        is_needed = caller.uid in self._links.wanted() or self._space.is_full or self._writer.problem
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
            "standstill": self._standstill(caller.uid) if is_needed else None,
            "shared": self.yard.is_shared,
            "caller": {
                "name": caller.name,
                "admin": caller.is_admin,
                "limits": machine.limits_of(caller.name),
            },
            "locations": config.locations,
            "default_engine": config.default_engine,
            # An engine's environment may hold a secret.
            "engines": {name: {**vars(each), "environment": {}} for name, each in config.engines.items()},
        }

    def _check_open_for_work(self, caller: Caller, engine: str | None) -> None:
        if self._settings.error and caller.is_admin:
            raise self._settings.error
        if self._settings.error:  # which may quote a secret
            raise UnavailableError(
                f"the yard takes no new jobs while {self.yard.config} is faulty\n"
                "  ask an admin; root's `jobyard doctor` says what is wrong"
            )
        self._writer.config.engine(engine)

    async def destination(self, engine: str | None, environment: dict[str, str]) -> dict[str, Any]:
        """The attributes that send jobs to this engine, for a user with this environment."""
        if (config := self._writer.config.engine(engine)) is None:
            return {}
        found = await in_own_thread(lambda: choice.destination_for(config, environment, self.yard.is_shared))
        return found.attributes()

    def _reserve(self, caller: Caller, turn: Turn) -> int:
        self._space.refuse_if_full()
        return turn.reserve_cluster(caller.uid)

    def _note_reserved(self, reserved: dict[int, int | None]) -> None:
        self._high_water.raise_to(max(reserved, default=0))
        self._reserved_by.update(reserved)
        while len(self._reserved_by) > _RESERVATIONS_REMEMBERED:
            del self._reserved_by[next(iter(self._reserved_by))]

    async def reserve_cluster(self, caller: Caller, engine: str | None) -> int:
        self._check_open_for_work(caller, engine)
        return await self.store.write(functools.partial(self._reserve, caller))

    async def submit(
        self,
        caller: Caller,
        specs: list[ClusterSpec],
        after: list[str],
        engine: str | None,
        environment: dict[str, str],
        token: str | None,
    ) -> dict[str, Any]:
        self._check_open_for_work(caller, engine)
        for spec in specs:
            if self._reserved_by.get(spec.id or 0, caller.uid) != caller.uid:
                raise InputError(f"cluster {spec.id} is reserved for another user")
        destination, config = await self.destination(engine, environment), self._writer.config.engine(engine)

        def check() -> tuple[list[admission.Checked], list[str]]:
            checked = admission.check(specs)
            return checked, choice.objections(config, [each.spec for each in checked])

        checked, objections = await asyncio.to_thread(check)

        def admit(turn: Turn) -> dict[str, Any]:
            self._space.refuse_if_full()
            return admission.admit(turn, checked, after, caller, destination)

        reply = await self.store.write(admit, token)
        self._high_water.raise_to(max(cluster["id"] for cluster in reply["clusters"]))
        logged = (c.spec.count for c in checked if "UserLog" in c.spec.ad or "UserLog" in c.spec.varying)
        if 0 < sum(logged) <= _LOGGED_IN_A_MOMENT:
            await self._errands.logs_written(caller.uid, _LOG_PATIENCE_AT_SUBMIT)
        of_config = self._writer.config.warnings if caller.is_admin else ()
        return {**reply, "warnings": [*of_config, *objections, *reply["warnings"]]}

    async def submit_workflow(self, request: submitting.Request, engine: str | None) -> dict[str, Any]:
        self._check_open_for_work(request.caller, engine)
        request.origin.engine = await self.destination(engine, request.origin.environ)
        reply = await submitting.submit(self.store, request, functools.partial(self._reserve, request.caller))
        if "UserLog" in request.attributes:
            await self._errands.logs_written(request.caller.uid, _LOG_PATIENCE_AT_SUBMIT)
        of_config = self._writer.config.warnings if request.caller.is_admin else ()
        return {**reply, "warnings": [*of_config, *reply["warnings"]]}

    async def _preselect(self, action: str, targets: actions.Targets) -> list[int] | None:
        if targets.where is None:
            return None
        return await self.store.read(lambda store: actions.candidates(store, action, targets))

    async def act(
        self, action: str, targets: actions.Targets, reason: str | None, token: str | None
    ) -> dict[str, Any]:
        keys, caller = await self._preselect(action, targets), targets.caller
        because = reason or f"via jobyard {action} (by user {caller.name})"
        reply = await self.store.write(lambda turn: actions.act(turn, action, targets, keys, because), token)
        # Most jobs end at the first signal. Waiting a moment lets the caller's next command see them gone.
        patience = _STOP_PATIENCE if reply["changed"] else 0
        await self.store.until(lambda store: not store.any_stopping(), bool, patience)
        await self._errands.logs_written(caller.uid, _LOG_PATIENCE_AT_SUBMIT)
        return reply

    async def edit(
        self, targets: actions.Targets, values: dict[str, Any], token: str | None
    ) -> dict[str, Any]:
        keys = await self._preselect("edit", targets)
        return await self.store.write(lambda turn: editing.edit(turn, targets, keys, values), token)

    async def explain(self, caller: Caller, job_id: str) -> list[dict[str, Any]]:
        def explain(store: Reader, text: str) -> list[dict[str, Any]]:
            cluster, now = own_job(store, caller, text, "look into").cluster, time.time()
            if is_workflow(cluster) and (
                told := explaining.explain(store, cluster.id, now, lambda member: explain(store, str(member)))
            ):
                return told
            destination = cluster.destination
            standstill = self._couriers.problem(destination) if destination else self._standstill(cluster.uid)
            situation = why.Situation(self._writer.machine, self._writer.engine.occupancy, standstill, now)
            return why.explain(store, text, situation)

        return await self.store.read(lambda store: explain(store, job_id), caller)

    async def output(
        self, caller: Caller, job_id: str, stream: str, offset: int, count: int
    ) -> dict[str, Any]:
        """Read as the job's owner, who could have named any file as its output."""
        job = await self.store.read(lambda store: own_job(store, caller, job_id, "read the output of"))
        path = job.output_path(stream)
        clerk = Clerk(self._clerks, job.cluster.uid, _READING_PATIENCE)
        try:
            part = await in_own_thread(lambda: clerk.call_once("read_file", path, offset, count))
        except ClerkError as error:
            owner = job.get("Owner")
            raise JobyardError(f"cannot read the output of job {job.id} as {owner}: {error}") from None
        match part:
            case [str(data), int(size)]:
                return {"data": data, "size": size}
        return {"data": "", "size": None}

    async def wait(self, caller: Caller, ids: list[str], seconds: float) -> dict[str, Any]:
        seen: set[JobId] = set()
        result = await self.store.until(
            lambda store: progress.progress(store, caller, ids, self._writer.machine, seen),
            lambda r: r["settled"],
            seconds,
            caller,
        )
        if result["settled"]:
            await self._errands.logs_written(caller.uid, _LOG_PATIENCE_AT_END)
            await self._errands.swept(caller.uid, _STOP_PATIENCE)
        return result
