"""The way to the manager. It is the yard's socket, so the manager sees the user who runs the console."""

from __future__ import annotations

import asyncio
import contextlib
import json
import socket
import time
from collections.abc import AsyncIterator, Callable
from typing import Any, NamedTuple

from jobyard.client import launcher
from jobyard.errors import InputError, JobyardError, UnavailableError, error_from_wire
from jobyard.threads import in_own_thread
from jobyard.yard import Yard, at_socket

_ANSWER_SECONDS = 120.0
_BETWEEN_STARTS_SECONDS = 5.0
_CHUNK = 1 << 16
_LARGEST_REPLY = 32 << 20


class AwayError(UnavailableError):
    kind = "away"


class Reply(NamedTuple):
    status: int
    headers: dict[str, str]
    body: asyncio.StreamReader

    async def whole(self) -> bytes:
        content = bytearray()
        while chunk := await self.body.read(_CHUNK):
            content += chunk
            if len(content) > _LARGEST_REPLY:
                raise InputError(f"the answer is over {_LARGEST_REPLY >> 20} MB\n  ask for less")
        if len(content) < int(self.headers.get("content-length", 0)):
            raise ConnectionResetError
        return bytes(content)


class Upstream:
    def __init__(self, yard: Yard, warn: Callable[[str], None], is_live: bool = True) -> None:
        self.yard = yard
        self.is_live = is_live
        """False for a snapshot, whose ads name files of another machine."""
        self._warn = warn
        self._next_start = 0.0
        self._start_failure: str | None = None

    @contextlib.asynccontextmanager
    async def ask(
        self, method: str, target: str, body: bytes = b"", patience: float = _ANSWER_SECONDS
    ) -> AsyncIterator[Reply]:
        # HTTP/1.0 gets a body that simply ends with the connection.
        head = f"{method} {target} HTTP/1.0\r\nHost: jobyard\r\nContent-Length: {len(body)}\r\n\r\n"
        try:
            reader, writer = await asyncio.open_unix_connection(sock=self._connect(), limit=_CHUNK)
        except OSError:
            raise AwayError(self._absence()) from None
        try:
            writer.write(head.encode("latin-1") + body)
            async with asyncio.timeout(patience):
                status, *lines = (await reader.readuntil(b"\r\n\r\n")).decode("latin-1").split("\r\n")
            fields = (line.partition(":") for line in lines if line)
            yield Reply(
                int(status.split()[1]), {key.lower(): text.strip() for key, _, text in fields}, reader
            )
        except TimeoutError:
            raise AwayError("the manager does not answer\n  `jobyard doctor` tells if it is frozen") from None
        except (OSError, asyncio.IncompleteReadError):
            doubt = "\n  look at the jobs to see whether the request took effect" if method == "POST" else ""
            raise AwayError(f"the manager went away before it had answered{doubt}") from None
        finally:
            writer.close()

    async def get(self, target: str) -> Any:
        async with self.ask("GET", target) as reply:
            value = json.loads(await reply.whole())
        if reply.status != 200:
            raise error_from_wire(value["error"], value["message"])
        return value

    def _connect(self) -> socket.socket:
        self.yard.check_host()
        channel = socket.socket(socket.AF_UNIX)
        try:
            channel.setblocking(False)
            at_socket(self.yard.socket, channel.connect)
        except OSError:
            channel.close()
            raise
        return channel

    def _has_died(self) -> bool:
        """Not if it was stopped on purpose, has a launcher to restart it, or its yard was deleted."""
        self.yard.look_again()
        owner = self.yard.read_owner()
        return bool(owner) and not owner.get("stopped") and not self.yard.is_shared

    def _absence(self) -> str:
        if self._has_died():
            return self._start_failure or "the manager has died, and is being started again"
        if self.yard.is_shared:
            return "the manager is not running\n  have root run `jobyard daemon start --shared`"
        return "the manager has been stopped\n  `jobyard daemon start` starts it"

    async def revive(self) -> None:
        if time.monotonic() < self._next_start or not self._has_died():
            return
        self._next_start = time.monotonic() + _BETWEEN_STARTS_SECONDS
        try:
            await in_own_thread(self._start_unless_stopped)
            self._start_failure = None
        except JobyardError as error:
            self._start_failure = str(error)

    def _start_unless_stopped(self) -> None:
        # A `daemon stop` that is under way holds this lock until it has left its mark.
        with launcher.one_at_a_time(self.yard):
            has_died = self._has_died()
        if has_died and not launcher.status(self.yard)["running"]:
            launcher.start(self.yard, self._warn)
