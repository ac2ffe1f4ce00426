"""Hands new events to every subscriber.

Each pulls from the store at its own pace and nothing is queued for it, so a slow one costs nothing. Those
that are at the same place share one read.
"""

from __future__ import annotations

import asyncio
import functools
import time
from collections.abc import AsyncGenerator, Callable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from typing import TypeVar

from jobyard.classad import ClassAd
from jobyard.store.events import Row, Sieve
from jobyard.store.reader import Reader

from .cursors import check_kept
from .feed import Feed, ad_of, json_lines
from .storeaccess import StoreAccess

T = TypeVar("T")

_CHUNKS_KEPT = 16
_NEAR_THE_HEAD = 2000
_MOST_ADS = 500
_FEW = 16
_QUICK_SECONDS = 0.002
# News goes out no more often than this, times the number of subscribers, which bounds their share of a core.
_SECONDS_A_SUBSCRIBER = 0.0001


@dataclass
class _Chunk:
    rows: list[Row]
    lines: list[str]
    end: int
    ads: asyncio.Future[dict[str, ClassAd | None]] | None = None
    _sieved: dict[Sieve, list[str]] = field(default_factory=dict)

    def lines_for(self, sieve: Sieve) -> list[str]:
        if sieve not in self._sieved:
            pairs = zip(self.lines, self.rows, strict=True)
            self._sieved[sieve] = [line for line, row in pairs if sieve.passes(row)]
        return self._sieved[sieve]

    def read_ads(self, store: Reader) -> dict[str, ClassAd | None]:
        return {line: ad_of(store, row, line) for line, row in zip(self.lines, self.rows, strict=True)}


class Hub:
    def __init__(self, access: StoreAccess, head: int) -> None:
        self.subscribers = 0
        self._access = access
        self._loop = asyncio.get_running_loop()
        self._head = self._committed_head = head
        self._news = asyncio.Event()
        self._quiet_until = 0.0
        self.closed = asyncio.Event()
        self._chunks: dict[int, asyncio.Future[_Chunk]] = {}
        # Apart, so that long replays and costly constraints hold up no query and no live reader.
        self._live = ThreadPoolExecutor(1, "live events")
        self._constraints = ThreadPoolExecutor(2, "live constraints")
        self._behind = ThreadPoolExecutor(2, "past events")

    def announce(self, head: int) -> None:
        is_planned = self._committed_head != self._head
        self._committed_head = max(head, self._committed_head)
        if self._committed_head != self._head and not is_planned:
            self._loop.call_at(self._quiet_until, self._publish)

    def _publish(self) -> None:
        self._head = self._committed_head
        self._quiet_until = self._loop.time() + _SECONDS_A_SUBSCRIBER * self.subscribers
        self._news.set()
        self._news = asyncio.Event()

    def close(self) -> None:
        self.closed.set()
        self._news.set()

    async def batches(
        self, feed: Feed, patience: Callable[[], float | None] = lambda: None
    ) -> AsyncGenerator[list[str]]:
        """One each time that the feed moves on, or its patience ends, even if empty. Ends with the hub."""
        self.subscribers += 1
        try:
            while not self.closed.is_set():
                if feed.position < (head := max(self._head, feed.opened_at)):
                    yield await self._advance(feed, head)
                    continue
                try:
                    async with asyncio.timeout(patience()):
                        await self._news.wait()
                except TimeoutError:
                    yield []
        finally:
            self.subscribers -= 1
            if not self.subscribers:
                self._chunks.clear()

    async def _advance(self, feed: Feed, head: int) -> list[str]:
        after, behind = feed.position, head - feed.position
        is_choosy = bool(feed.sieve.keys or feed.sieve.since)
        most_shared = _MOST_ADS if feed.has_constraint else _NEAR_THE_HEAD if is_choosy else behind
        live = self._constraints if feed.has_constraint else self._live
        threads = live if behind <= _NEAR_THE_HEAD else self._behind
        if not feed.is_anchored or feed.workflows or behind > most_shared:
            return await self._read(threads, lambda store: feed.read(store, head))
        if (reading := self._chunks.get(after)) is None:
            question = functools.partial(_read_chunk, yard_id=feed.yard_id, after=after, until=head)
            reading = self._chunks[after] = self._read(self._live if threads is live else threads, question)
            if len(self._chunks) > _CHUNKS_KEPT:
                del self._chunks[next(iter(self._chunks))]
        try:
            chunk = await asyncio.shield(reading)
        except Exception:
            self._chunks.pop(after, None)
            raise
        lines = await self._matching(feed, chunk) if feed.has_constraint else chunk.lines_for(feed.sieve)
        feed.position = chunk.end
        return lines

    async def _matching(self, feed: Feed, chunk: _Chunk) -> list[str]:
        """A hop to a thread costs more than most constraints do, so those that prove quick are spared it."""
        chunk.ads = chunk.ads or self._read(self._live, chunk.read_ads)
        ads = await asyncio.shield(chunk.ads)
        if not (lines := chunk.lines_for(feed.sieve)):
            return []

        def evaluate() -> list[str]:
            began = time.thread_time()
            matching = feed.matching((line, ads[line]) for line in lines)
            is_quick = time.thread_time() - began < _QUICK_SECONDS * len(lines)
            feed.is_cheap = is_quick and feed.is_cheap is not False
            return matching

        if feed.is_cheap and len(lines) <= _FEW:
            return evaluate()
        return await self._loop.run_in_executor(self._constraints, evaluate)

    def _read(self, threads: ThreadPoolExecutor, question: Callable[[Reader], T]) -> asyncio.Future[T]:
        return self._loop.run_in_executor(threads, self._access.read_blocking, question)


def _read_chunk(store: Reader, yard_id: str, after: int, until: int) -> _Chunk:
    check_kept(store, after)
    rows, end = store.events.page(after, until, Sieve())
    return _Chunk(rows, json_lines(yard_id, rows), end)
