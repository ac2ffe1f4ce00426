"""A feed as server-sent events.

Comments, which a plain reader ignores, say where the stream is: `: at CURSOR` when it has moved past events
that were not asked for, and `: caught-up CURSOR`, once, when all that was stored at its start has been sent.
"""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Coroutine
from typing import Any

from starlette.responses import Response
from starlette.types import Receive, Scope, Send

from jobyard.errors import JobyardError, internal_error
from jobyard.manager.feed import Feed
from jobyard.manager.hub import Hub
from jobyard.model.subscription import cursor_in, is_notice

log = logging.getLogger(__name__)

_PROGRESS_SECONDS = 1.0


def _frames(lines: list[str]) -> str:
    kinds = ("data", "event: notice\ndata")
    return "".join([f"id: {cursor_in(line)}\n{kinds[is_notice(line)]}: {line}\n\n" for line in lines])


async def until_the_first_ends(*work: Coroutine[Any, Any, object]) -> None:
    tasks = list(map(asyncio.create_task, work))
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
        done.pop().result()
    finally:
        for task in tasks:
            task.cancel()


class EventStream(Response):
    media_type = "text/event-stream"

    def __init__(self, hub: Hub, feed: Feed, follow: bool, may_go_on: Callable[[], Awaitable[bool]]) -> None:
        self.status_code = 200
        self.init_headers({"Event-Cursor": feed.cursor, "Cache-Control": "no-store"})
        self._hub = hub
        self._feed = feed
        self._follow = follow
        self._may_go_on = may_go_on

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def hung_up() -> None:
            while (await receive())["type"] != "http.disconnect":
                pass

        await until_the_first_ends(self._send_all(send), hung_up())

    async def _send_all(self, send: Send) -> None:
        await send({"type": "http.response.start", "status": self.status_code, "headers": self.raw_headers})
        last = ""
        try:
            async with contextlib.aclosing(self._texts()) as texts:
                async for text in texts:
                    await send({"type": "http.response.body", "body": text.encode(), "more_body": True})
        except Exception as failure:
            if not isinstance(failure, JobyardError):
                log.exception("a stream of events failed")
            error = failure if isinstance(failure, JobyardError) else internal_error(failure)
            last = f"event: error\ndata: {json.dumps({'error': error.kind, 'message': str(error)})}\n\n"
        await send({"type": "http.response.body", "body": last.encode()})

    async def _texts(self) -> AsyncGenerator[str]:
        feed = self._feed
        told, next_progress = feed.position, 0.0

        def patience() -> float | None:
            return None if told == feed.position else next_progress - time.monotonic()

        is_caught_up = feed.position >= feed.opened_at
        yield _frames(feed.greeting) + (f": caught-up {feed.cursor}\n\n" if is_caught_up else "")
        if is_caught_up and not self._follow:
            return
        async with contextlib.aclosing(self._hub.batches(feed, patience)) as batches:
            async for lines in batches:
                if not await self._may_go_on():
                    return
                text = _frames(lines)
                if not is_caught_up and feed.position >= feed.opened_at:
                    is_caught_up, told = True, feed.position
                    text += f": caught-up {feed.cursor}\n\n"
                elif lines and cursor_in(lines[-1]) == feed.cursor:
                    told = feed.position
                elif time.monotonic() >= next_progress:
                    told, next_progress = feed.position, time.monotonic() + _PROGRESS_SECONDS
                    text += f": at {feed.cursor}\n\n"
                if text:
                    yield text
                if is_caught_up and not self._follow:
                    return
