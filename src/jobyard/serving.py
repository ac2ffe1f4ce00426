"""What the manager's and the console's HTTP servers share."""

from __future__ import annotations

import asyncio
import contextlib
import os
import signal
from collections.abc import Callable, Iterable, Iterator
from urllib.parse import unquote

import uvicorn
from starlette.types import ASGIApp, Receive, Scope, Send

STOP_SIGNALS = (signal.SIGTERM, signal.SIGINT, signal.SIGHUP)

_LINGER_SECONDS = 1.0


@contextlib.contextmanager
def calling_on(signals: Iterable[int], callback: Callable[[], None]) -> Iterator[None]:
    """Has the running loop call back on these signals. After the block they do nothing.

    The loop's own handlers would not do: it closes their pipe before it removes them, and then restores the
    defaults, so a second signal to a process that is ending would print a traceback or cut its cleanup short.
    """
    loop = asyncio.get_running_loop()
    is_listening = True

    def hear(*_: object) -> None:
        if is_listening:
            loop.call_soon_threadsafe(callback)

    # A signal may be delivered to another thread, and only the main one runs handlers.
    wakeups, waker = os.pipe2(os.O_NONBLOCK | os.O_CLOEXEC)
    loop.add_reader(wakeups, os.read, wakeups, 4096)
    signal.set_wakeup_fd(waker, warn_on_full_buffer=False)
    for number in signals:
        signal.signal(number, hear)
    try:
        yield
    finally:
        is_listening = False
        signal.set_wakeup_fd(-1)  # the pipe stays open, as another thread may be about to write to it
        loop.remove_reader(wakeups)


def keeping_slashes(app: ASGIApp) -> ASGIApp:
    """Routing would take an escaped slash for a real one. With this, a path's parameters need `unquote`."""

    async def route(scope: Scope, receive: Receive, send: Send) -> None:
        if b"%" in (path := scope.get("raw_path", b"")):
            parts = (unquote(part).replace("%", "%25").replace("/", "%2F") for part in path.split(b"/"))
            scope["path"] = "/".join(parts)
        await app(scope, receive, send)

    return route


class Server(uvicorn.Server):
    """Sleeps until `stopping` is set, where uvicorn's own would wake ten times a second."""

    def __init__(self, config: uvicorn.Config, stopping: asyncio.Event, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._stopping = stopping
        self._on_ready = on_ready

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        yield

    async def main_loop(self) -> None:
        self._on_ready()
        await self._stopping.wait()
        asyncio.get_running_loop().call_later(_LINGER_SECONDS, self.drop_lingerers)

    def drop_lingerers(self) -> None:
        """Ends the connections that would hold up the stop: here, those whose reader has stalled."""
        for connection in list(self.server_state.connections):
            if connection.transport.get_write_buffer_size():
                connection.transport.abort()
