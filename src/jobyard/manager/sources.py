"""Attached sources: event logs and schedds' files, read with the rights of whoever attached them."""

from __future__ import annotations

import math
import os
import time
from collections.abc import Callable
from typing import Any, TypeVar

from jobyard.clerk.hiring import Clerk, ClerkError, Clerks
from jobyard.errors import ForbiddenError, InputError
from jobyard.logs.follow import Batch, Followed, Notice, check_pattern
from jobyard.model.access import Caller
from jobyard.model.events import TYPE_NUMBERS, UNKNOWN, Event
from jobyard.model.ids import logged_key
from jobyard.model.subscription import check_name
from jobyard.store.events import ALL, YARD
from jobyard.store.reader import Reader
from jobyard.store.sources import Schedd, Source
from jobyard.store.turn import Turn
from jobyard.units import END_OF_9999

from .chores import Chore
from .schedds import explaining
from .schedds.attached import Schedds, within
from .schedds.vetting import is_shallow
from .storeaccess import StoreAccess

T = TypeVar("T")

_MOST_A_USER = 16
_MOST_PATTERNS = 1000
_DEEPEST = 64
_NOTICES_SHOWN = 20
_CATCH_UP_PATIENCE = 5.0
_IMPORT_PATIENCE = 0.5


class _Reading(Chore):
    def __init__(
        self, clerk: Clerk, access: StoreAccess, source: Source, check_room: Callable[[], None]
    ) -> None:
        super().__init__(f"following {source.name}", clerk)
        self.files = 0
        self.is_caught_up = False
        self.notices: list[str] = []
        self._access = access
        self._source = source
        self._check_room = check_room

    def work(self) -> float:
        source = self._source
        if is_new := not self.clerk.is_at_work:
            markers = self._access.read_blocking(lambda store: store.sources.markers(source.name))
            self.clerk.call("follow", source.patterns, markers)
        batch = _vetted(self.clerk.call("next_batch", self.is_caught_up and not is_new))
        if batch.events or batch.notices or batch.markers:
            self._access.write_blocking(lambda turn: self._commit(turn, batch))
        self.notices = [*self.notices, *(notice.message for notice in batch.notices)][-_NOTICES_SHOWN:]
        self.files, self.is_caught_up = batch.files, batch.caught_up
        return 0.0

    def _commit(self, turn: Turn, batch: Batch) -> None:
        ledger, source = turn.ledger, self._source
        if ledger.sources.named(source.name) != source:  # it was detached meanwhile
            return
        self._check_room()

        def reader(uid: int | None) -> int | None:
            return uid if source.is_trusted and source.uid is not None and uid is not None else source.uid

        for notice in batch.notices:
            ledger.add_notice(notice.message, turn.now, reader(notice.uid), source.name)
        for cluster, proc, kind, moment, attrs, file, owner, uid in batch.events:
            event, owner = Event(kind, moment, attrs), owner if source.is_trusted else source.owner
            ledger.add_event(logged_key(cluster, proc), event, owner, reader(uid), source.name, file)
        ledger.sources.set_markers(source.name, batch.markers)


def _vetted(reply: Any) -> Batch:
    events, notices, markers, caught_up, files = reply
    followed = [Followed(*event) for event in events]
    told = [Notice(file, uid, str(message)) for file, uid, message in notices]
    for index, event in enumerate(followed):
        is_known = event.type == UNKNOWN or event.type in TYPE_NUMBERS
        if not (
            is_known
            and type(event.attrs) is dict
            and is_shallow(event.attrs.values(), _DEEPEST)
            and type(event.file) is type(event.owner) is str
        ):
            raise ClerkError("its clerk sent a malformed event")
        if not (math.isfinite(event.time) and 0 <= event.time <= END_OF_9999):
            followed[index] = event._replace(time=0.0)
    return Batch(followed, told, dict(markers), bool(caught_up), int(files))


class Sources:
    def __init__(self, access: StoreAccess, clerks: Clerks, check_room: Callable[[], None]) -> None:
        self._access = access
        self._clerks = clerks
        self._check_room = check_room
        self._readings: dict[str, _Reading] = {}
        self._schedds = Schedds(
            access.read_blocking(lambda store: store.sources.directory()), clerks, check_room
        )

    async def start(self) -> None:
        sources = await self._access.read(lambda store: store.sources.all())
        for source in sources:
            if source.schedd:
                self._schedds.begin(source, source.schedd)
            else:
                self._begin(source)
        self._schedds.remove_strays()

    def _begin(self, source: Source) -> _Reading:
        if source.token not in self._readings:
            reading = _Reading(Clerk(self._clerks, source.uid), self._access, source, self._check_room)
            self._readings[source.token] = reading
            reading.start()
            reading.notice()
        return self._readings[source.token]

    def finish(self) -> None:
        for reading in self._readings.values():
            reading.finish()
        self._schedds.finish()

    async def read(self, name: str | None, question: Callable[[Reader], T], caller: Caller) -> T:
        """Of an attached schedd's jobs, or with no name or `yard` of the yard's own."""
        if name is None or name == YARD:
            return await self._access.read(question, caller)
        if following := self._schedds.named(name, caller):
            return await self._schedds.read(following, question, caller)
        if name == ALL:
            raise InputError("jobs are read from one source at a time\n  `jobyard list sources` lists them")
        source = await self._access.read(lambda store: store.sources.named(name))
        if source and not source.schedd and source.is_open_to(caller):
            raise InputError(
                f"the source {name} follows event logs, so it has events and no jobs\n"
                f"  see `jobyard events --source {name}`, or attach the pool with --schedd"
            )
        raise _unknown(name)

    async def explain(self, name: str, caller: Caller, job_id: str) -> list[dict[str, Any]]:
        return await self.read(
            name, lambda store: explaining.explain(store, caller, job_id, time.time()), caller
        )

    def schedds(self, caller: Caller) -> list[str]:
        return [source.name for source in self._schedds.open_to(caller)]

    def pools(self, caller: Caller) -> list[tuple[str, int | None, dict[str, str]]]:
        """Each attached schedd's name, and the user and the environment with which to ask its collector."""
        return [(s.name, s.uid, s.schedd.environment) for s in self._schedds.open_to(caller) if s.schedd]

    async def attach_schedd(self, caller: Caller, name: str, schedd: Schedd) -> dict[str, Any]:
        _check_name(name)
        await self._schedds.check(caller, schedd)
        source = await self._access.write(lambda turn: _add(turn, caller, name, [], schedd))
        following = self._schedds.begin(source, schedd)
        await within(_IMPORT_PATIENCE, lambda: bool(following.has_caught_up_once or following.problem))
        return self._described(source, caller)

    async def attach(self, caller: Caller, name: str, patterns: list[str]) -> dict[str, Any]:
        """Waits a moment for the files to be read, so that the reply can tell of those that were refused."""
        _check_name(name)
        if not 1 <= len(patterns) <= _MOST_PATTERNS:
            raise InputError(
                f"a source has from 1 to {_MOST_PATTERNS:,} patterns\n  quote a pattern, as in 'logs/*.log'"
            )
        for pattern in patterns:
            check_pattern(pattern)
        source = await self._access.write(lambda turn: _add(turn, caller, name, patterns))
        reading = self._begin(source)
        await within(_CATCH_UP_PATIENCE, lambda: bool(reading.is_caught_up or reading.problem))
        return self._described(source, caller)

    async def detach(self, caller: Caller, name: str, token: str | None) -> None:
        removed = await self._access.write(lambda turn: _remove(turn, caller, name), token)
        if reading := self._readings.pop(removed["token"], None):
            reading.finish()
        await self._schedds.discard(removed["token"])

    async def listing(self, caller: Caller) -> list[dict[str, Any]]:
        sources = await self._access.read(lambda store: store.sources.all())
        return [self._described(source, caller) for source in sources if source.is_open_to(caller)]

    def _described(self, source: Source, caller: Caller) -> dict[str, Any]:
        if source.schedd:
            return self._schedds.described(source, source.schedd, caller)
        reading = self._readings.get(source.token)
        return {
            "name": source.name,
            "kind": "logs",
            "owner": source.owner,
            "patterns": source.patterns,
            "files": reading.files if reading else 0,
            "caught_up": bool(reading and reading.is_caught_up),
            "problem": reading and reading.problem,
            "warnings": reading.notices if reading and caller.confined_to in (None, source.uid) else [],
        }


def _check_name(name: str) -> None:
    check_name(name, "source")
    if name in (YARD, ALL):
        raise InputError(f"the name {name} has a meaning of its own after --source\n  choose another")


def _unknown(name: str) -> InputError:
    return InputError(f"there is no source named {name[:80]!r}\n  `jobyard list sources` lists them")


def _add(turn: Turn, caller: Caller, name: str, patterns: list[str], schedd: Schedd | None = None) -> Source:
    sources = turn.ledger.sources
    if existing := sources.named(name):
        files = existing.patterns, existing.schedd and existing.schedd[:2]
        if existing.uid == caller.uid and files == (patterns, schedd and schedd[:2]):
            return existing
        raise InputError(f"there is already a source named {name}\n  choose another name, or detach that one")
    if not caller.is_admin and sum(source.uid == caller.uid for source in sources.all()) >= _MOST_A_USER:
        raise InputError(f"you have {_MOST_A_USER} sources, which is the limit\n  one can have many patterns")
    first_seq = turn.ledger.latest_seq() + 1
    token = os.urandom(8).hex()
    source = Source(name, first_seq, token, patterns, caller.name, caller.uid, caller.is_admin, schedd)
    sources.add(source)
    return source


def _remove(turn: Turn, caller: Caller, name: str) -> dict[str, str]:
    if (source := turn.ledger.sources.named(name)) is None:
        raise _unknown(name)
    if caller.confined_to not in (None, source.uid):
        raise ForbiddenError(
            f"{source.owner} attached {name}, so you cannot detach it\n  ask them or an admin"
        )
    turn.ledger.sources.remove(name)
    if not source.schedd:
        notice = f"{name} was detached; if it is attached again, its files are read from their start"
        turn.ledger.add_notice(notice, turn.now, None if source.is_trusted else source.uid, name)
    return {"token": source.token}
