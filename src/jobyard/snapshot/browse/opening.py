"""Serves a snapshot on a socket in a private folder, from a thread, for as long as it is open."""

from __future__ import annotations

import _socket
import asyncio
import collections
import contextlib
import socket
import threading
from collections.abc import Callable, Iterator, Mapping
from concurrent.futures import Future
from pathlib import Path
from typing import Any

import uvicorn

from jobyard.client.client import Client
from jobyard.client.transport import Transport
from jobyard.errors import InputError, UnavailableError
from jobyard.serving import Server
from jobyard.yard import Yard, at_socket

from .contents import Contents
from .service import Service, Systems

_LONGEST_REQUEST_HEAD = 4 << 20
_CLOSING_SECONDS = 3.0
_MOST_WARNINGS = 20


class _Transport(Transport):
    """Starts no manager, and hands on what the reading of the snapshot warned of."""

    def __init__(self, yard: Yard, warn: Callable[[str], None], pending: collections.deque[str]) -> None:
        super().__init__(yard, warn)
        self._pending = pending

    def start_manager(self) -> None:
        raise InputError("the snapshot is closed")

    def _say_if_slow(self, channel: _socket.socket) -> None:
        channel.settimeout(None)  # a large one takes a while to load

    def _pass_on_warnings(self) -> None:
        while self._pending:
            self._warn(self._pending.popleft())

    def exchange(self, message: bytes, seconds: float) -> tuple[Any, dict[str, str]]:
        try:
            return super().exchange(message, seconds)
        finally:
            self._pass_on_warnings()

    def stream(
        self, path: str, more_headers: Mapping[str, str], patience: Callable[[], float | None]
    ) -> Iterator[tuple[dict[str, str], str]]:
        self.get("/status")  # a subscriber would wait for a closed one to come back
        for part in super().stream(path, more_headers, patience):
            self._pass_on_warnings()
            yield part


class _Server(Server):
    async def shutdown(self, sockets: list[socket.socket] | None = None) -> None:
        """At once: whoever asked has gone."""
        for server in self.servers:
            server.close()
        for connection in list(self.server_state.connections):
            connection.transport.abort()
        if self.server_state.tasks:
            await asyncio.wait(self.server_state.tasks)


class Opened:
    """`yard` has nothing but the socket, so nothing that takes it for a yard finds a job to run."""

    def __init__(self, source: Path, folder: Path, whole: bool) -> None:
        self._warnings = collections.deque[str](maxlen=_MOST_WARNINGS)
        self.contents = Contents(source, folder / "files", self._warnings.append, whole)
        self.systems = Systems(self.contents, folder)
        self.yard = Yard(folder)

    def client(self, on_warning: Callable[[str], None] | None) -> Client:
        client = Client(self.yard.home, on_warning=on_warning)
        client._transport = _Transport(self.yard, client._warn, self._warnings)
        return client

    @contextlib.contextmanager
    def served(self) -> Iterator[None]:
        stopper: Future[Callable[[], object]] = Future()
        with socket.socket(socket.AF_UNIX) as listener:
            try:
                at_socket(self.yard.socket, listener.bind)
            except OSError as error:
                cause = f"cannot make a socket in {self.yard.home}: {error.strerror}"
                raise UnavailableError(f"{cause}\n  set TMPDIR to a local disk") from None
            thread = threading.Thread(
                target=self._serve, args=(listener, stopper), name="snapshot", daemon=True
            )
            thread.start()
            try:
                stopper.result()
                yield
            finally:
                stopper.result()()
                thread.join(_CLOSING_SECONDS)

    def _serve(self, listener: socket.socket, stopper: Future[Callable[[], object]]) -> None:
        async def serve() -> None:
            service, stopping, loop = Service(self.systems), asyncio.Event(), asyncio.get_running_loop()

            def stop() -> None:
                service.close()
                stopping.set()

            config = uvicorn.Config(
                service.app(),
                http="h11",
                ws="none",
                lifespan="off",
                log_config=None,
                proxy_headers=False,
                h11_max_incomplete_event_size=_LONGEST_REQUEST_HEAD,
            )
            await _Server(
                config, stopping, lambda: stopper.set_result(lambda: loop.call_soon_threadsafe(stop))
            ).serve([listener])

        try:
            asyncio.run(serve())
        except BaseException as error:
            if stopper.done():
                raise
            stopper.set_exception(error)
        for system in self.systems.present:
            system.close()
