"""Answers the API's reading routes from a snapshot, in the manager's place, and refuses all the others."""

from __future__ import annotations

import asyncio
import dataclasses
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar, cast

from starlette.applications import Starlette

from jobyard import __version__, clock
from jobyard.api.app import make_app
from jobyard.api.registry import ROUTES, Call, Handler, Route
from jobyard.api.stream import EventStream
from jobyard.errors import InputError
from jobyard.manager.cursors import position_of
from jobyard.manager.feed import Feed
from jobyard.manager.hub import Hub
from jobyard.manager.objects import slots, submitters, timeline
from jobyard.manager.objects.effort import Effort, in_lanes
from jobyard.manager.objects.health import Row, health
from jobyard.manager.pace import Lanes
from jobyard.manager.service import Manager
from jobyard.manager.storeaccess import StoreAccess
from jobyard.model.access import Caller
from jobyard.model.subscription import Selection, parse_since
from jobyard.store.events import ALL, YARD
from jobyard.store.reader import Reader
from jobyard.store.reports import Reports

from ..yard_layout import LISTED
from .contents import Contents
from .htcondor import HTCondor
from .pbs import Pbs
from .slurm import Slurm
from .system import READER, System
from .yard import OwnYard

T = TypeVar("T")

# These need no more of a manager than `_StandIn` has.
_AS_THEY_ARE = (
    *("/jobs", "/jobs/{id}", "/jobs/{id}/checkpoints", "/summary"),
    *("/submissions", "/submissions/{id}", "/usage", "/workflows/{id}/graph"),
)


class Systems:
    def __init__(self, contents: Contents, folder: Path) -> None:
        self.contents = contents
        kinds: tuple[type[System], ...] = (OwnYard, Pbs, HTCondor, Slurm)
        made = (kind(contents, str(folder / f"{kind.name}.db")) for kind in kinds)
        self.present = [system for system in made if system.is_present()]

    @property
    def usual(self) -> System:
        """The first that has jobs."""
        if not self.present:
            raise InputError(
                f"{self.contents.source} has no batch system's jobs\n  its SUMMARY.txt says what it has"
            )
        counts = self.contents.manifest.job_counts if self.contents.manifest else {}
        counted = (
            {name: each for name, each in counts.items() if type(each) is dict}
            if type(counts) is dict
            else {}
        )
        busy = (system for system in self.present if any(counted.get(system.name, {}).values()))
        uncounted = (
            system for system in self.present if system.name not in counted and system.source != YARD
        )
        return next(busy, None) or next(uncounted, self.present[0])

    def find(self, name: str | None) -> System | None:
        return next((system for system in self.present if name in (system.name, system.source)), None)

    def named(self, name: str | None) -> System:
        if system := self.usual if name is None else self.find(name):
            return system
        names = ", ".join(system.name for system in self.present) or "no batch system"
        raise InputError(f"the snapshot has no jobs of {name!r:.80}\n  it has {names}")


class _StandIn:
    """For the manager, and for those of its parts that the routes reach through it."""

    def __init__(self, systems: Systems) -> None:
        nothing_is_written = threading.Event()
        nothing_is_written.set()
        self.lanes = Lanes(nothing_is_written)
        self.store, self.objects = _YardStore(self), self
        self.events = self.sources = self
        self._systems = systems

    async def follow_config(self) -> None:
        """A snapshot's is never in force."""

    async def caller(self, uid: int | None) -> Caller:
        return READER

    async def read(self, source: str | None, question: Callable[[Reader], T], caller: Caller = READER) -> T:
        return await asyncio.to_thread(self._systems.named(source).read_blocking, question)

    async def report(self, caller: Caller, source: str | None, question: Callable[[Reader, Effort], T]) -> T:
        return await in_lanes(
            self.lanes, lambda effort: self.read(source, lambda store: question(store, effort))
        )


class _YardStore:
    def __init__(self, manager: _StandIn) -> None:
        self.lanes = manager.lanes
        self._manager = manager

    async def read(self, question: Callable[[Reader], T], caller: Caller) -> T:
        return await self._manager.read(YARD, question)


async def _refuse(call: Call) -> None:
    if call.request.url.path.endswith("/output"):
        raise InputError("a snapshot does not hold the output of jobs")
    raise InputError("a snapshot is only read, and this needs a live yard")


class Service:
    def __init__(self, systems: Systems) -> None:
        self._systems = systems
        self._now = systems.contents.taken_at
        self._manager = _StandIn(systems)
        self._hubs: dict[str, Hub] = {}

    def app(self) -> Starlette:
        return make_app(cast(Manager, self._manager), [self._served(route) for route in ROUTES])

    def close(self) -> None:
        for hub in self._hubs.values():
            hub.close()

    def _served(self, route: Route) -> Route:
        path = route.path.removeprefix("/v1")
        plain: dict[str, Handler] = {"/status": self._status, "/events": self._events}
        plain |= {f"/{kind}": self._listed for kind in LISTED}
        of_jobs: dict[str, Handler] = dict.fromkeys(_AS_THEY_ARE, route.handler)
        of_jobs |= {"/jobs/{id}/why": self._why, "/submitters": self._submitters, "/timeline": self._timeline}

        async def handle(call: Call) -> Any:
            clock.stopped_at.set(self._now)
            if path in plain:
                return await plain[path](call)
            if "source" in call.values:
                system = self._systems.named(call.values["source"])
                await asyncio.to_thread(system.load)
                _respell(call.values, system)
            return await of_jobs[path](call)

        is_served = route.method == "GET" and path in plain | of_jobs
        return dataclasses.replace(route, handler=handle if is_served else _refuse)

    async def _status(self, call: Call) -> Row:
        usual = self._systems.usual
        return {
            "version": __version__,
            "standstill": None,
            "shared": False,
            "caller": {"name": READER.name, "admin": True, "limits": {}},
            "snapshot": {
                "taken": self._now,
                "systems": [usual.name, *(each.name for each in self._systems.present if each is not usual)],
            },
        }

    async def _why(self, call: Call) -> list[Row]:
        system = self._systems.named(call.values["source"])
        return await self._manager.read(system.source, lambda store: system.explain(store, call.values["id"]))

    async def _submitters(self, call: Call) -> list[Row]:
        found = await self._manager.report(
            READER,
            call.values["source"],
            lambda store, effort: submitters.listing(store, READER, self._now, effort),
        )
        return [row | {"limits": {}} | health(warning=submitters.concern(each, {})) for each, row in found]

    async def _timeline(self, call: Call) -> Row:
        system = self._systems.named(call.values["source"])
        since, until, points = (call.values[name] for name in ("since", "until", "points"))

        def report(store: Reader, effort: Effort) -> Row:
            machine = system.machine if isinstance(system, OwnYard) else None
            found = timeline.report(store, READER, since, until, points, self._now, effort)
            return found | {"capacity": machine and slots.capacity(machine)}

        return await self._manager.report(READER, system.source, report)

    async def _listed(self, call: Call) -> list[Row]:
        kind, name = call.request.url.path.rpartition("/")[2], call.values.get("source")

        def rows_of(system: System) -> list[Row]:
            with system.checked():
                own = [_as_source(system)] if kind == "sources" and system.source != YARD else []
                return own + system.listed(kind)

        systems = [self._systems.named(name)] if name else self._systems.present
        return [row for system in systems for row in await asyncio.to_thread(rows_of, system)]

    async def _events(self, call: Call) -> EventStream:
        values, name = call.values, call.values["source"]
        if values["consumer"] is not None:
            raise InputError("a snapshot is only read, so it keeps no consumer's place\n  use --after CURSOR")
        if "source" not in call.request.query_params or (name == ALL and not self._systems.find(YARD)):
            name = self._systems.usual.source
        # Any other name may be that of logs that were attached to the yard.
        system = self._systems.find(name) or self._systems.find(YARD) or self._systems.named(name)
        await asyncio.to_thread(system.load, values["after"] != "now")
        if self._systems.find(name):
            _respell(values, system)
            name = system.source
        since = None if values["since"] is None else parse_since(values["since"])
        selection = Selection(values["ids"], values["where"], name, since)
        after = call.request.headers.get("Last-Event-ID") or values["after"]
        feed = await self._manager.read(
            system.source,
            lambda store: Feed(store, READER, selection, position_of(store, after) if after else None),
        )
        if system.name not in self._hubs:
            self._hubs[system.name] = Hub(cast(StoreAccess, system), 0)

        async def always() -> bool:
            return True

        return EventStream(self._hubs[system.name], feed, values["follow"], always)


def _respell(values: dict[str, Any], system: System) -> None:
    values["source"] = system.source
    if "id" in values:
        values["id"] = system.job_id(values["id"])
    if "ids" in values:
        values["ids"] = [system.job_id(typed) for typed in values["ids"]]


def _as_source(system: System) -> Row:
    def totals(store: Reader) -> dict[str, int]:
        return {
            "queued": Reports(store, READER).queue_length(),
            "finished": store.meta("mirror_finished") or 0,
        }

    facts = {"name": system.name, "kind": "schedd", "owner": None, "patterns": ["the snapshot"], "files": 0}
    return facts | {"jobs": system.read_blocking(totals), "caught_up": True, "warnings": [], **health()}
