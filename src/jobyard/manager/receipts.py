"""Gathers the acknowledgements that consumers stream in, and commits the latest of each."""

from __future__ import annotations

import asyncio
import contextlib
import functools

from jobyard.errors import InputError, UnavailableError
from jobyard.model.access import Caller
from jobyard.store.turn import Turn

from .consumers import acknowledge
from .storeaccess import StoreAccess

_GATHER_SECONDS = 0.02
_RETRY_SECONDS = 1.0

_Pending = dict[tuple[Caller, str, object], str]


class Receipts:
    def __init__(self, access: StoreAccess) -> None:
        self._access = access
        self._pending: _Pending = {}
        self._committer: asyncio.Task[None] | None = None

    def note(self, caller: Caller, consumer: str, connection: object, cursor: str) -> None:
        self._pending[caller, consumer, connection] = cursor
        if self._committer is None or self._committer.done():
            self._committer = asyncio.create_task(self._keep_committing())

    async def _keep_committing(self) -> None:
        while self._pending:
            try:
                await self.commit()
                await asyncio.sleep(_GATHER_SECONDS)
            except UnavailableError:
                await asyncio.sleep(_RETRY_SECONDS)

    async def commit(self) -> None:
        """To be awaited before a consumer's place is read or set."""
        if noted := dict(self._pending):
            await self._access.write(functools.partial(_acknowledge_all, noted=noted))
            self._pending = {key: cursor for key, cursor in self._pending.items() if noted.get(key) != cursor}


def _acknowledge_all(turn: Turn, noted: _Pending) -> None:
    for (caller, consumer, _), cursor in noted.items():
        with contextlib.suppress(InputError):  # it was forgotten meanwhile
            acknowledge(turn, caller, consumer, cursor)
