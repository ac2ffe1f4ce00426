"""How the manager's parts read and change the store, from the event loop or from a thread."""

from __future__ import annotations

import asyncio
import contextlib
import time
from collections.abc import Callable
from typing import TypeVar

from jobyard.model.access import Caller
from jobyard.store.database import DiskFullError
from jobyard.store.pool import ReadPool
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn
from jobyard.threads import in_own_thread

from .pace import Lanes
from .writer import Writer

T = TypeVar("T")

_LONGEST_PAUSE = 0.03
_RETRY_SECONDS = 1.0


class StoreAccess:
    def __init__(self, pool: ReadPool, writer: Writer) -> None:
        self.read_blocking = pool.read
        self.lanes = Lanes(writer.is_idle)
        self._writer = writer
        self._committed = asyncio.Event()

    def write_blocking(self, work: Callable[[Turn], T]) -> T:
        return self._writer.request(work).result()

    def insist_blocking(self, work: Callable[[Turn], None]) -> None:
        """For recording what has been done outside, and would be done again if this were given up."""
        while True:
            try:
                return self.write_blocking(work)
            except DiskFullError:
                time.sleep(_RETRY_SECONDS)

    async def insist(self, work: Callable[[Turn], None]) -> None:
        try:
            await self.write(work)
        except DiskFullError:
            await in_own_thread(lambda: self.insist_blocking(work))

    async def read(self, question: Callable[[Reader], T], caller: Caller | None = None) -> T:
        return await asyncio.to_thread(self.read_blocking, question, caller)

    async def write(self, work: Callable[[Turn], T], token: str | None = None) -> T:
        """Work that comes again with the same token gets the first reply."""

        def once(turn: Turn) -> T:
            reply: T | None = turn.ledger.reply_to(token) if token else None
            if reply is None:
                reply = work(turn)
                if token:
                    turn.ledger.remember_reply(token, reply, turn.now)
            return reply

        return await asyncio.wrap_future(self._writer.request(once))

    def announce_commit(self) -> None:
        self._committed.set()
        self._committed = asyncio.Event()

    async def until(
        self,
        question: Callable[[Reader], T],
        is_final: Callable[[T], bool],
        seconds: float,
        caller: Caller | None = None,
    ) -> T:
        """Asks again after each commit. Returns the last answer, final or not."""
        clock = asyncio.get_running_loop().time
        first = clock()
        deadline = first + seconds
        while True:
            committed, began = self._committed, clock()
            answer = await self.read(question, caller)
            now = clock()
            if is_final(answer) or now >= deadline or self._writer.is_stopping:
                return answer
            # A costly question is asked less often, and so is one that has long been asked in vain.
            pause = max(4 * (now - began), min(_LONGEST_PAUSE, (now - first) / 20))
            await asyncio.sleep(min(pause, deadline - now))
            with contextlib.suppress(TimeoutError):
                await asyncio.wait_for(committed.wait(), deadline - clock())
