"""Feeds each sink of config.toml as a named consumer, and tries again for as long as it fails."""

from __future__ import annotations

import asyncio
import contextlib
import functools
import json
import logging
from collections.abc import Sequence

from jobyard.config.sinks import SinkConfig
from jobyard.errors import InputError, JobyardError
from jobyard.model.access import Caller
from jobyard.model.subscription import Selection
from jobyard.sinks import Sink, SinkError, open_sink
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn
from jobyard.threads import in_own_thread

from .consumers import SINK_PREFIX
from .cursors import check_kept, position_of
from .feed import Feed
from .hub import Hub
from .storeaccess import StoreAccess

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.25
_LONGEST_RETRY_SECONDS = 30.0
_STOP_PATIENCE = 1.0


def _register(turn: Turn, configs: Sequence[SinkConfig]) -> None:
    ledger = turn.ledger
    ledger.flush()
    # After a salvage, a sink with no place may have lost it, and must rather repeat events than miss them.
    if was_salvaged := ledger.meta("salvaged"):
        ledger.set_meta("salvaged", 0)
    for config in configs:
        if ledger.consumers.position(None, SINK_PREFIX + config.name) is None:
            start = position_of(ledger, "oldest" if config.from_oldest or was_salvaged else "now")
            ledger.consumers.move(None, SINK_PREFIX + config.name, start, turn.now)


class _Pump:
    def __init__(self, config: SinkConfig, access: StoreAccess, hub: Hub) -> None:
        self.config = config
        self.problem: str | None = None
        self._name = SINK_PREFIX + config.name
        self._access = access
        self._hub = hub
        self._pause = _FIRST_RETRY_SECONDS
        self._delivering = asyncio.Lock()
        self._task = asyncio.create_task(self._run())

    async def stop(self) -> None:
        """A delivery that is nearly done is let finish, or it would be made again."""
        with contextlib.suppress(TimeoutError):
            await asyncio.wait_for(self._delivering.acquire(), _STOP_PATIENCE)
        self._task.cancel()
        await asyncio.wait([self._task])

    async def _run(self) -> None:
        sink = open_sink(self.config)
        try:
            while True:
                try:
                    return await self._deliver_all(sink)
                except Exception as error:
                    if str(error) != self.problem:
                        is_expected = isinstance(error, (SinkError, JobyardError))
                        log.warning(
                            "%s fails, and will be tried again: %s",
                            self._name,
                            error,
                            exc_info=not is_expected,
                        )
                    self.problem = str(error)
                await asyncio.sleep(self._pause)
                self._pause = min(_LONGEST_RETRY_SECONDS, 2 * self._pause)
        finally:
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(in_own_thread(sink.close), _STOP_PATIENCE)

    def _open(self, store: Reader) -> Feed:
        position, floor = store.consumers.position(None, self._name) or 0, store.events.floor()
        selection = Selection(where=self.config.where, source=self.config.source)
        feed = Feed(store, Caller(self._name), selection, max(position, floor))
        if position < floor:
            feed.greeting = [
                feed.notice(f"{self._name} fell too far behind, and the events before this are lost to it")
            ]
        return feed

    async def _deliver_all(self, sink: Sink) -> None:
        feed = await self._access.read(self._open)
        if feed.position == feed.opened_at:
            self.problem = None
        if feed.greeting:
            await self._deliver(sink, feed.greeting, feed.cursor)
        async with contextlib.aclosing(self._hub.batches(feed)) as batches:
            async for lines in batches:
                size = self.config.batch
                for start in range(0, max(1, len(lines)), size):
                    is_last = start + size >= len(lines)
                    await self._deliver(sink, lines[start : start + size], feed.cursor if is_last else None)

    async def _deliver(self, sink: Sink, lines: list[str], cursor: str | None) -> None:
        async with self._delivering:
            events = list(map(json.loads, lines))
            if events:
                await in_own_thread(functools.partial(sink.deliver, events))
            reached = cursor or events[-1]["cursor"]
            await self._access.insist(
                lambda turn: turn.ledger.consumers.move(
                    None, self._name, position_of(turn.ledger, reached), turn.now
                )
            )
        self.problem, self._pause = None, _FIRST_RETRY_SECONDS


class Sinks:
    def __init__(self, access: StoreAccess, hub: Hub) -> None:
        self._access = access
        self._hub = hub
        self._pumps: dict[str, _Pump] = {}
        self._changing = asyncio.Lock()

    def problems(self) -> dict[str, str | None]:
        return {SINK_PREFIX + name: pump.problem for name, pump in self._pumps.items()}

    async def stop(self, except_for: Sequence[SinkConfig] = ()) -> None:
        outdated = [name for name, pump in self._pumps.items() if pump.config not in except_for]
        async with self._changing:
            await asyncio.gather(*(self._pumps.pop(name).stop() for name in outdated))

    async def move(self, name: str, cursor: str) -> None:
        def move(turn: Turn) -> None:
            turn.ledger.flush()
            check_kept(turn.ledger, position := position_of(turn.ledger, cursor))
            turn.ledger.consumers.move(None, name, position, turn.now)

        async with self._changing:
            if name not in self.problems():
                raise InputError(
                    f"config.toml has no sink {name[:80]!r}\n  `jobyard list consumers` lists them"
                )
            pump = self._pumps[name.removeprefix(SINK_PREFIX)]
            await pump.stop()
            try:
                await self._access.write(move)
            finally:
                self._pumps[pump.config.name] = _Pump(pump.config, self._access, self._hub)

    async def use(self, configs: Sequence[SinkConfig]) -> None:
        """Once this returns, each sink gets every later event."""
        await self.stop(except_for=configs)
        await self._access.write(lambda turn: _register(turn, configs))
        for config in configs:
            if config.name not in self._pumps:
                self._pumps[config.name] = _Pump(config, self._access, self._hub)
