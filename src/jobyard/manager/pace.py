"""Keeps a costly query from holding up the writer, or the queries that are cheap."""

from __future__ import annotations

import asyncio
import threading
import time
from collections.abc import Awaitable, Callable

PAGE_SECONDS = 2.0
SORT_SECONDS = 10.0

_FIRST_TRY_SECONDS = 0.05
_FIRST_TRIES_AT_ONCE = 2
_SLICE_SECONDS = 0.002
_REST_PER_WORK = 5


class OutOfTimeError(Exception):
    pass


class Pace:
    """One try at a query. It is asked between rows."""

    def __init__(self, writer_is_idle: threading.Event, is_last_try: bool) -> None:
        self.is_last_try = is_last_try
        self._writer_is_idle = writer_is_idle
        self._began = self._rested = time.monotonic()

    def goes_on(self, seconds: float = PAGE_SECONDS) -> bool:
        now = time.monotonic()
        if not self.is_last_try:
            return now - self._began < _FIRST_TRY_SECONDS
        if now - self._rested > _SLICE_SECONDS:
            # The writer must win the interpreter's lock back after each of its statements.
            self._writer_is_idle.wait(min(_REST_PER_WORK * (now - self._rested), PAGE_SECONDS))
            self._rested = time.monotonic()
        return now - self._began < seconds

    def sorts_on(self) -> None:
        if not self.goes_on(SORT_SECONDS):
            raise OutOfTimeError


class Lanes:
    """A query that is not done in a moment carries on in a lane that takes one at a time."""

    def __init__(self, writer_is_idle: threading.Event) -> None:
        self._writer_is_idle = writer_is_idle
        self._quick = asyncio.Semaphore(_FIRST_TRIES_AT_ONCE)
        self._slow = asyncio.Lock()

    async def run(
        self, attempt: Callable[[Pace], Awaitable[bool]], is_abandoned: Callable[[], Awaitable[bool]]
    ) -> None:
        """`attempt` returns whether it is done."""
        async with self._quick:
            if await attempt(Pace(self._writer_is_idle, is_last_try=False)):
                return
        async with self._slow:
            if not await is_abandoned():
                await attempt(Pace(self._writer_is_idle, is_last_try=True))
