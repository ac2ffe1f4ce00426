"""The manager's connection to the keeper, which it starts whenever there is none."""

from __future__ import annotations

import asyncio
import contextlib
import json
import logging
import os
import resource
import socket
import subprocess
from collections.abc import Callable

from jobyard.runner import protocol, system
from jobyard.runner.bootstrap import STANDARD_LIBRARY_ONLY, python_command
from jobyard.runner.protocol import Order, Report
from jobyard.yard import Yard, at_socket

log = logging.getLogger(__name__)

_LONGEST_LINE = 1 << 30
_RETRY_SECONDS = 1.0
_OPEN_FILES_FOR_JOBS = resource.getrlimit(resource.RLIMIT_NOFILE)[0]  # read before the manager raises its own


class Connection:
    """May be used from any thread."""

    def __init__(self, stream: asyncio.StreamWriter) -> None:
        self._stream = stream
        self._loop = asyncio.get_running_loop()
        self.is_dropped = False

    def send(self, orders: list[Order]) -> None:
        self._loop.call_soon_threadsafe(self._write, protocol.encode_line(orders))

    def _write(self, line: bytes) -> None:
        if not self._stream.is_closing():
            self._stream.write(line)

    def drop(self) -> None:
        """The link connects afresh, and the keeper tells again all that is not yet committed."""
        self.is_dropped = True
        self._loop.call_soon_threadsafe(self._stream.close)


async def keep_linked(
    yard: Yard, yard_id: str, deliver: Callable[[Connection, list[Report] | None], None]
) -> None:
    """Delivers each line of reports, and None when a connection has ended."""
    loop = asyncio.get_running_loop()
    while True:
        began = loop.time()
        try:
            await _converse(await _connect(yard, yard_id), deliver)
        except (OSError, ValueError, subprocess.SubprocessError) as error:
            log.warning("cannot talk to the keeper: %s", error)
        await asyncio.sleep(max(0.0, began + _RETRY_SECONDS - loop.time()))


async def _converse(
    channel: socket.socket, deliver: Callable[[Connection, list[Report] | None], None]
) -> None:
    reader, writer = await asyncio.open_unix_connection(sock=channel, limit=_LONGEST_LINE)
    connection = Connection(writer)
    try:
        connection.send([["hello", {"cpus": system.usable_cpus()}]])
        while (line := await reader.readline()).endswith(b"\n"):
            reports = json.loads(line)
            if reports[0].get("version", 0) > protocol.VERSION:
                raise ValueError("it belongs to a newer jobyard; upgrade this one")
            deliver(connection, reports)
    finally:
        writer.close()
        deliver(connection, None)


async def _connect(yard: Yard, yard_id: str) -> socket.socket:
    loop = asyncio.get_running_loop()
    start_again_at, pause = 0.0, 0.005
    while True:
        channel = socket.socket(socket.AF_UNIX)
        channel.setblocking(False)
        with contextlib.suppress(OSError):
            at_socket(os.path.join(yard.keeper, protocol.SOCKET), channel.connect)
            return channel
        channel.close()
        if (
            loop.time() >= start_again_at
            and system.lock_holder(os.path.join(yard.keeper, protocol.LOCK)) is None
        ):
            await asyncio.to_thread(_start_keeper, yard, yard_id)
            start_again_at = loop.time() + _RETRY_SECONDS
        await asyncio.sleep(pause)
        pause = min(0.5, pause * 1.2)


def _start_keeper(yard: Yard, yard_id: str) -> None:
    arguments = yard.keeper, yard_id, str(_OPEN_FILES_FOR_JOBS)
    command = python_command(STANDARD_LIBRARY_ONLY, "runner.keeper", "keeper", *arguments)
    with open(yard.log, "ab") as output:
        subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            stdout=output,
            stderr=output,
            start_new_session=True,
            check=True,
        )
