"""All that the API offers of events: streams, consumers and sources."""

from __future__ import annotations

import contextlib
from collections.abc import Callable
from typing import Any

from jobyard.clerk.hiring import Clerks
from jobyard.errors import ForbiddenError, InputError, UnavailableError
from jobyard.model.access import Caller
from jobyard.model.subscription import Selection
from jobyard.store.reader import Reader

from . import consumers
from .cursors import position_of
from .feed import Feed
from .hub import Hub
from .receipts import Receipts
from .sinks import Sinks
from .sources import Sources
from .storeaccess import StoreAccess


class Subscriptions:
    def __init__(
        self, access: StoreAccess, clerks: Clerks, head: int, check_room: Callable[[], None]
    ) -> None:
        self.hub = Hub(access, head)
        self.receipts = Receipts(access)
        self.sinks = Sinks(access, self.hub)
        self.sources = Sources(access, clerks, check_room)
        self._access = access

    async def open(
        self,
        caller: Caller,
        selection: Selection,
        consumer: str | None,
        after: str | None,
        resumed: str | None,
    ) -> Feed:
        if consumer is not None:
            await self.receipts.commit()
            return await self._access.write(
                lambda turn: consumers.open_feed(turn, caller, consumer, selection, after, resumed)
            )

        def open_feed(store: Reader) -> Feed:
            return Feed(store, caller, selection, position_of(store, cursor) if cursor else None)

        cursor = resumed or after
        return await self._access.read(open_feed)

    async def acknowledge(self, caller: Caller, consumer: str, cursor: str) -> None:
        await self._access.write(lambda turn: consumers.acknowledge(turn, caller, consumer, cursor))

    async def move_sink(self, caller: Caller, name: str, cursor: str) -> None:
        if not caller.is_admin:
            raise ForbiddenError("only an admin can move a sink")
        await self.sinks.move(name, cursor)

    async def forget(self, caller: Caller, consumer: str, token: str | None) -> None:
        if caller.is_admin and consumer in self.sinks.problems():
            raise InputError(f"{consumer} is in use\n  take its section out of config.toml first")
        await self._access.write(lambda turn: consumers.forget(turn, caller, consumer), token)

    async def consumers(self, caller: Caller) -> list[dict[str, Any]]:
        with contextlib.suppress(UnavailableError):
            await self.receipts.commit()
        sinks = self.sinks.problems()
        return await self._access.read(lambda store: consumers.listing(store, caller, sinks))
