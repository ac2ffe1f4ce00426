"""Carries jobs to clusters and news back: a thread and a clerk for each destination that has jobs."""

from __future__ import annotations

import asyncio
import contextlib
import dataclasses
import os
import time
import zlib
from collections.abc import Iterator
from typing import Any

from jobyard.clerk.hiring import Clerk, ClerkError, Clerks
from jobyard.config.engines import EngineConfig
from jobyard.drivers.contract import pack_shipment
from jobyard.engines.remote import offers, reports
from jobyard.errors import InputError
from jobyard.model import lifecycle
from jobyard.model.destination import Destination
from jobyard.model.ids import cluster_of
from jobyard.model.machine import decode_shape, leads_to
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn
from jobyard.yard import Yard, of_user

from .chores import Chore
from .space import Space
from .storeaccess import StoreAccess
from .writer import Writer

News = dict[Destination, set[int]]
"""For each destination with something to do, the keys of jobs whose attempt may need an order."""

_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 5.0
_RECALL_SECONDS = 12.0  # `daemon stop` waits 20
_RECALLED = "the manager was stopped with --kill-jobs"


def depot_of(yard: Yard, destination: Destination) -> str:
    return f"{of_user(yard.spool, destination.uid)}/engine-{destination.key}"


@dataclasses.dataclass
class _Office:
    """What all couriers share."""

    yard: Yard
    yard_id: str
    access: StoreAccess
    writer: Writer
    space: Space


class _Courier(Chore):
    """All that it and its clerk remember can be dropped: the store and the depot restore it."""

    def __init__(self, clerk: Clerk, destination: Destination, office: _Office) -> None:
        super().__init__(f"engine {destination.engine}", clerk)
        self.to_steer: set[int] = set()
        self.obstacle: str | None = None
        self._destination = destination
        self._office = office
        self._depot = depot_of(office.yard, destination)
        # A copy of the yard must not take the original's jobs for strays of its own.
        identity = f"{office.yard_id} {self._depot}"
        self._prefix = f"jy{zlib.crc32(os.fsencode(identity)):08x}"
        self._opened_with: EngineConfig | None = None
        self._keys: dict[int, int] = {}

    def work(self) -> float | None:
        config = self._config()
        if self._opened_with != (wanted := config or EngineConfig(*self._destination[:2])):
            self.clerk.dismiss()
        if not self.clerk.is_at_work:
            self._open(wanted)
        keys = [self.to_steer.pop() for _ in range(len(self.to_steer))]
        wishes, waiting = self._office.access.read_blocking(lambda store: self._look(store, keys, wanted))
        with _checking():
            news = self.clerk.call("envoy", "attend", wishes, waiting if config else {})
            self._record(news["reports"])
            self.obstacle = news["problem"] and str(news["problem"])[:2000]
            room = {line: min(int(news["room"][line]), waiting[line]) for line in news["room"]}
            most = max(1, int(news["most"]))
            pause = (
                None if news["pause"] is None else min(max(_SHORTEST_PAUSE, news["pause"]), _LONGEST_PAUSE)
            )
        if config is None:
            self.obstacle = f"config.toml no longer has a {wanted.kind} engine named {wanted.name}"
        elif self._office.space.is_full:
            self.obstacle = f"the disk that holds {self._office.yard.home} is full"
        elif room and not self._office.writer.is_stopping:
            for line, count in room.items():
                self._send(config, line, max(0, count), most)
            return _SHORTEST_PAUSE
        return _LONGEST_PAUSE if waiting and pause is None else pause

    def _config(self) -> EngineConfig | None:
        with contextlib.suppress(InputError):
            config = self._office.writer.config.engine(self._destination.engine)
            if config and config.kind == self._destination.kind:
                return config
        return None

    def _open(self, config: EngineConfig) -> None:
        def standings(store: Reader) -> list[list[Any]]:
            self._keys = store.attempts_of(self._destination.uid, self._destination)
            jobs = filter(None, map(store.job, self._keys.values()))
            return [offers.standing_of(job, time.time()) for job in jobs]

        place = (self._destination.variables, self._depot, self._prefix)
        self.clerk.call("envoy", "open", vars(config), *place, self._office.access.read_blocking(standings))
        self._opened_with = config

    def _look(self, store: Reader, keys: list[int], config: EngineConfig) -> tuple[list[Any], dict[str, int]]:
        jobs = (job for job in map(store.job, keys) if job and job.attempt is not None)
        wishes = [[job.attempt, offers.wish_of(job, time.time())] for job in jobs]
        lines = (line for line in store.lines(remote=True) if leads_to(line, self._destination))
        return wishes, {line: store.length_of_line(line, config.max_queued) for line in lines}

    def _record(self, news: list[Any]) -> None:
        if news:
            self._office.access.insist_blocking(lambda turn: reports.apply(turn, self._keys, news))
        for report in news:
            if report["is"] in ("ended", "withdrawn"):
                self._keys.pop(report["attempt"], None)

    def _send(self, config: EngineConfig, line: str, room: int, most: int) -> None:
        office = self._office
        spool = of_user(office.yard.spool, self._destination.uid)
        packer = offers.Packer(config, spool, office.yard_id, office.writer.config.kill_grace)

        def offer(turn: Turn) -> list[offers.Offer]:
            return offers.offer(turn, packer, line, self._prefix, room, most)

        for shipment, keys in office.access.write_blocking(offer):
            self._keys |= keys
            with _checking():
                self._record(self.clerk.call("envoy", "send", line, pack_shipment(shipment)))


@contextlib.contextmanager
def _checking() -> Iterator[None]:
    """A user can take over their own clerk."""
    try:
        yield
    except (LookupError, TypeError, ValueError, OverflowError) as error:
        raise ClerkError(f"its clerk made no sense: {error!r}") from None


class Couriers:
    def __init__(
        self, yard: Yard, yard_id: str, access: StoreAccess, clerks: Clerks, writer: Writer, space: Space
    ) -> None:
        self._office = _Office(yard, yard_id, access, writer, space)
        self._clerks = clerks
        self._couriers: dict[Destination, _Courier] = {}
        self._is_finished = False

    async def start(self) -> None:
        def busy(store: Reader) -> News:
            keys = [*store.attempts().values(), *_heads(store, list(store.lines(remote=True)))]
            return {destination: set() for destination in _by_destination(store, keys)}

        self.notice(await self._office.access.read(busy))

    def news_of(self, turn: Turn) -> News:
        """In the writer's thread, after the commit."""
        lines = [line for line in turn.changed_lines if decode_shape(line).destination]
        waiting = _by_destination(turn.ledger, _heads(turn.ledger, lines))
        steered = _by_destination(turn.ledger, list(turn.attempts_to_steer))
        return {destination: set() for destination in waiting} | steered

    def notice(self, news: News) -> None:
        for destination, keys in () if self._is_finished else news.items():
            if destination not in self._couriers:
                clerk = Clerk(self._clerks, destination.uid)
                self._couriers[destination] = _Courier(clerk, destination, self._office)
                self._couriers[destination].start()
            self._couriers[destination].to_steer.update(keys)
            self._couriers[destination].notice()

    def destinations(self) -> list[Destination]:
        """Those that have had jobs since the manager started."""
        return list(self._couriers)

    def problem(self, destination: Destination) -> str | None:
        if (courier := self._couriers.get(destination)) is None:
            return None
        return (
            f"{destination.engine} cannot be used: {courier.problem}" if courier.problem else courier.obstacle
        )

    async def recall(self) -> None:
        """If `daemon stop --kill-jobs` asked for it, takes all jobs back from their clusters."""

        def abroad(store: Reader) -> list[int]:
            return sorted(set().union(*_by_destination(store, list(store.attempts().values())).values()))

        def vacate(turn: Turn) -> None:
            turn.ledger.flush()
            for job in map(turn.job, abroad(turn.ledger)):
                turn.change(job, lifecycle.vacate(job, job.stop_reason or _RECALLED, turn.now))

        if self._couriers and self._office.yard.read_owner().get("recalls_jobs"):
            await self._office.access.write(vacate)
            deadline = time.monotonic() + _RECALL_SECONDS
            while await self._office.access.read(abroad) and time.monotonic() < deadline:
                await asyncio.sleep(0.05)

    def finish(self) -> None:
        self._is_finished = True
        for courier in self._couriers.values():
            courier.finish()


def _heads(store: Reader, lines: list[str]) -> list[int]:
    return [key for line in lines for _, key in store.front_of_line(line, 1)]


def _by_destination(store: Reader, keys: list[int]) -> News:
    news: News = {}
    for key in keys:
        if destination := store.destination_of(cluster_of(key)):
            news.setdefault(destination, set()).add(key)
    return news
