"""Tells a page when to look again, and when the manager is away."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import AsyncIterator

from jobyard.errors import UnavailableError

from .upstream import AwayError, Reply, Upstream

_FROM_NOW = "/v1/events?after=now&source=all"
_PAUSE_SECONDS = 0.5
_QUIET_SECONDS = 10.0
_ANSWER_SECONDS = 10.0


def _line(**news: object) -> bytes:
    return json.dumps(news).encode() + b"\n"


async def _first_event(reply: Reply) -> None:
    """Also returns when the stream ends, or has been quiet: memory use, for one, changes with no event."""
    try:
        async with asyncio.timeout(_QUIET_SECONDS):
            seen = b""
            while b"data:" not in seen and (chunk := await reply.body.read(4096)):
                seen = seen[-4:] + chunk
    except (TimeoutError, OSError):
        pass


async def news(upstream: Upstream, closing: asyncio.Event) -> AsyncIterator[bytes]:
    """Lines of JSON: `{"away": null}` means "look again".

    It leaves the manager's stream at the first event and rejoins it at its end, so 100,000 events cost no
    more than one. The page is told only after rejoining, so no change falls in between.
    """
    while not closing.is_set():
        began = time.monotonic()
        try:
            async with upstream.ask("GET", _FROM_NOW, patience=_ANSWER_SECONDS) as reply:
                if reply.status != 200:
                    raise AwayError(_refusal(await reply.body.read()))
                yield _line(away=None)
                waits = [asyncio.create_task(_first_event(reply)), asyncio.create_task(closing.wait())]
                try:
                    await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
                finally:
                    for wait in waits:
                        wait.cancel()
        except UnavailableError as error:
            yield _line(away=str(error))
            await upstream.revive()
        if not closing.is_set():
            await asyncio.sleep(began + _PAUSE_SECONDS - time.monotonic())


def _refusal(body: bytes) -> str:
    try:
        return str(json.loads(body)["message"])
    except (ValueError, KeyError):
        return "the manager sends no events\n  try `jobyard daemon restart`"
