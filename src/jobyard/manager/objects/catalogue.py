"""Puts the objects together from the store, the manager's parts and the pools' collectors."""

from __future__ import annotations

import asyncio
import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from jobyard.config.engines import EngineConfig
from jobyard.engines.local.link import Links
from jobyard.engines.remote import choice
from jobyard.errors import InputError, JobyardError
from jobyard.host import name_of
from jobyard.model.access import Caller
from jobyard.model.destination import Destination
from jobyard.store.events import YARD
from jobyard.store.reader import Reader
from jobyard.store.reports import Reports
from jobyard.threads import in_own_thread
from jobyard.yard import Yard, size_of

from ..couriers import Couriers
from ..pace import Lanes
from ..settings import Settings
from ..sources import Sources
from ..writer import Writer
from . import daemons, engines, slots, submitters, timeline
from .collectors import Collectors, Pool, Question
from .effort import Effort, in_lanes
from .health import Row, health

T = TypeVar("T")

_NOBODY = -1


@dataclass
class Catalogue:
    yard: Yard
    settings: Settings
    writer: Writer
    links: Links
    couriers: Couriers
    sources: Sources
    collectors: Collectors
    lanes: Lanes
    standstill: Callable[[int | None], str | None]
    """Why a user's jobs cannot start here, if something is wrong."""

    async def report(self, caller: Caller, source: str | None, question: Callable[[Reader, Effort], T]) -> T:
        return await in_lanes(
            self.lanes,
            lambda effort: self.sources.read(source, lambda store: question(store, effort), caller),
        )

    async def submitters(self, caller: Caller, source: str | None) -> list[Row]:
        found = await self.report(
            caller, source, lambda store, effort: submitters.listing(store, caller, time.time(), effort)
        )
        rows = []
        for each, row in found:
            is_open = source in (None, YARD) and caller.confined_to in (None, each.uid)
            limits = self.writer.machine.limits_of(row["name"]) if is_open and self.yard.is_shared else {}
            error = self.standstill(each.uid) if is_open and row["counts"]["idle"] else None
            rows.append({**row, "limits": limits, **health(error, submitters.concern(each, limits))})
        return rows

    async def timeline(
        self, caller: Caller, source: str | None, since: str, until: str | None, points: int
    ) -> Row:
        def report(store: Reader, effort: Effort) -> Row:
            return timeline.report(store, caller, since, until, points, time.time(), effort)

        capacity = slots.capacity(self.writer.machine) if source in (None, YARD) else None
        return {**await self.report(caller, source, report), "capacity": capacity}

    def _destinations(self, caller: Caller) -> dict[Destination, str | None]:
        return {
            each: self.couriers.problem(each)
            for each in self.couriers.destinations()
            if caller.confined_to in (None, each.uid)
        }

    def _clusters(self, caller: Caller) -> dict[str, EngineConfig]:
        """Those that are configured, or that have had jobs since the manager started."""
        config = self.writer.config
        used = {each.engine: EngineConfig(each.engine, each.kind) for each in self._destinations(caller)}
        default = config.engine(None)
        return dict(sorted((used | config.engines | ({default.name: default} if default else {})).items()))

    async def _usual_destination(self, config: EngineConfig) -> Destination:
        return await in_own_thread(lambda: choice.destination_for(config, {}, self.yard.is_shared))

    async def engines(self, caller: Caller) -> list[Row]:
        waiting, active = await self.sources.read(YARD, lambda store: engines.loads(store, caller), caller)

        def row(name: str, kind: str, settings: Row, condition: Row) -> Row:
            facts = {"name": name, "kind": kind, "default": name == self.writer.config.default_engine}
            return {
                **facts,
                "waiting": waiting[name],
                "active": active[name],
                "settings": settings,
                **condition,
            }

        local = health(self.standstill(caller.uid))
        rows = [row(engines.LOCAL, engines.LOCAL, slots.capacity(self.writer.machine), local)]
        for name, config in self._clusters(caller).items():
            problems = [
                problem for each, problem in self._destinations(caller).items() if each.engine == name
            ]
            condition = health(next(filter(None, problems), None))
            if not problems:
                try:
                    await self._usual_destination(config)
                except JobyardError as error:  # a user's own PATH may have them
                    condition = health(warning=f"for the manager, {str(error).splitlines()[0]}")
            rows.append(row(name, config.kind, engines.settings(config), condition))
        return rows

    async def slots(self, caller: Caller, source: str | None) -> list[Row]:
        machine, occupancy, problem = (
            self.writer.machine,
            self.writer.engine.occupancy,
            self.standstill(caller.uid),
        )

        def own(store: Reader) -> list[Row]:
            return slots.of_machine(store, caller, machine, occupancy, os.getloadavg()[0], problem)

        rows = await self.sources.read(YARD, own, caller) if source in (None, YARD) else []
        return rows + await self._of_pools(caller, source, slots.QUESTION, slots.of_pool)

    async def daemons(self, caller: Caller, source: str | None) -> list[Row]:
        rows = await self._own_daemons(caller) if source in (None, YARD) else []
        return rows + await self._of_pools(caller, source, daemons.QUESTION, daemons.of_pool)

    async def _own_daemons(self, caller: Caller) -> list[Row]:
        host, faulty = self.writer.machine.host, self.settings.error
        concern = faulty and (str(faulty) if caller.is_admin else f"{self.yard.config} is faulty")
        keepers = {
            uid: health(
                self.links.problems.get(uid),
                None if self.writer.engine.is_connected(uid) else "it is starting",
            )
            for uid in sorted(self.links.wanted(), key=lambda uid: uid or 0)
            if caller.confined_to in (None, uid)
        }
        condition = health(self.standstill(_NOBODY), concern or None)

        def look(store: Reader) -> list[Row]:
            manager = daemons.of_process("manager", "manager", host, os.getpid()) | condition
            manager["statistics"] |= {
                "queued_jobs": Reports(store, caller).queue_length(),
                "events": store.events.head(),
                "store_bytes": size_of(self.yard.store) + size_of(self.yard.store + "-wal"),
            }
            rows = [manager]
            if self.yard.is_shared:
                rows.append(daemons.of_process("launcher", "launcher", host, os.getppid()) | health())
            for uid, state in keepers.items():
                name = "keeper" if uid is None else f"keeper of {name_of(uid)}"
                rows.append(
                    daemons.of_process("keeper", name, host, daemons.keeper_pid(self.yard, uid)) | state
                )
                rows[-1]["statistics"]["attempts"] = len(store.attempts_of(uid))
            return rows

        return await self.sources.read(YARD, look, caller)

    async def _pools(self, caller: Caller, source: str | None) -> list[Pool]:
        """A name is an attached source's before it is an engine's."""
        pools = [Pool(*each) for each in self.sources.pools(caller) if source in (None, each[0])]
        for name, config in () if source and pools else self._clusters(caller).items():
            if config.kind == "htcondor" and source in (None, name):
                used = [
                    each
                    for each in self._destinations(caller)
                    if (each.engine, each.uid) == (name, caller.uid)
                ]
                pools += (
                    Pool(name, caller.uid, each | config.environment)
                    for each in [d.variables for d in used] or [{}]
                )
        if source not in (None, YARD) and not pools:
            raise InputError(
                f"no attached pool or HTCondor engine is named {source!r:.80}\n"
                "  see `jobyard list sources` and `jobyard list engines`"
            )
        return pools

    async def _of_pools(
        self,
        caller: Caller,
        source: str | None,
        question: Question,
        describe: Callable[[str, dict[str, Any]], Row],
    ) -> list[Row]:
        """What went wrong with a pool is a row that has only its source and its problem."""
        pools = [] if source == YARD else await self._pools(caller, source)
        answers = await asyncio.gather(*(self.collectors.ask(pool, question) for pool in pools))
        rows: dict[str, Row] = {}
        for pool, answer in zip(pools, answers, strict=True):
            for ad in sorted(answer.ads, key=lambda ad: (str(ad.get("Machine")), str(ad.get("Name")))):
                identity = repr([ad.get(name) for name in ("MyAddress", "MyType", "Name")])
                rows.setdefault(
                    identity, describe(pool.name, ad)
                )  # a pool may be both attached and configured
            if answer.problem:
                condition = health(warning=answer.problem) if answer.ads else health(answer.problem)
                rows[pool.name] = describe(pool.name, {}) | condition
        return list(rows.values())
