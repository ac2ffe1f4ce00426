"""The manager's connections to keepers, which it starts whenever one is wanted and there is none."""

from __future__ import annotations

import asyncio
import json
import logging
import resource
import socket
from collections.abc import Callable, Collection

from jobyard.clerk.hiring import Clerk, ClerkError, Clerks
from jobyard.clerk.keepers import reach_keeper
from jobyard.runner import protocol, system
from jobyard.runner.protocol import Order, Report
from jobyard.threads import in_own_thread
from jobyard.yard import Yard, of_user

from .vetting import vet

log = logging.getLogger(__name__)

_LONGEST_LINE = 64 << 20
_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 30.0
_CLERK_SECONDS = 30.0
_OPEN_FILES_FOR_JOBS = resource.getrlimit(resource.RLIMIT_NOFILE)[0]  # read before the manager raises its own


class Connection:
    """May be used from any thread."""

    def __init__(self, stream: asyncio.StreamWriter, uid: int | None) -> None:
        self.uid = uid
        self.is_dropped = False
        self._stream = stream
        self._loop = asyncio.get_running_loop()

    def send(self, orders: list[Order]) -> None:
        self._loop.call_soon_threadsafe(self._write, protocol.encode_line(orders))

    def _write(self, line: bytes) -> None:
        if not self._stream.is_closing():
            self._stream.write(line)

    def drop(self) -> None:
        """The link connects afresh, and the keeper tells again all that is not yet committed."""
        self.is_dropped = True
        self._loop.call_soon_threadsafe(self._stream.close)


class Links:
    """`deliver` gets each line of reports, and None when a connection has ended."""

    def __init__(
        self,
        yard: Yard,
        yard_id: str,
        clerks: Clerks,
        deliver: Callable[[Connection, list[Report] | None], None],
    ) -> None:
        self.problems: dict[int | None, str] = {}
        """Why a user's keeper cannot be reached."""
        self._yard = yard
        self._yard_id = yard_id
        self._clerks = clerks
        self._deliver = deliver
        self._tasks: dict[int | None, asyncio.Task[None]] = {}
        self._is_closed = False

    def wanted(self) -> Collection[int | None]:
        return self._tasks.keys()

    def want(self, uids: Collection[int | None]) -> None:
        """A keeper that loses its connection leaves once it has no job."""
        for uid in self._tasks.keys() - uids:
            self._tasks.pop(uid).cancel()
        for uid in () if self._is_closed else set(uids) - self._tasks.keys():
            self._tasks[uid] = asyncio.create_task(self._keep_linked(uid))

    async def close(self) -> None:
        tasks, self._is_closed = list(self._tasks.values()), True
        self.want(())
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _keep_linked(self, uid: int | None) -> None:
        loop, pause = asyncio.get_running_loop(), _RETRY_SECONDS
        while True:
            began = loop.time()
            try:
                channel = await in_own_thread(lambda: self._connect(uid))
                self.problems.pop(uid, None)
                pause = _RETRY_SECONDS
                await self._converse(channel, uid)
            except (OSError, ValueError, TypeError, RecursionError, ClerkError) as error:
                if self.problems.get(uid) != str(error):
                    log.warning(
                        "cannot talk to the keeper%s: %r", f" of uid {uid}" if uid else "", str(error)
                    )
                elif uid is not None:
                    pause = min(_LONGEST_RETRY_SECONDS, 2 * pause)
                self.problems[uid] = str(error)
            await asyncio.sleep(max(0.0, began + pause - loop.time()))

    def _connect(self, uid: int | None) -> socket.socket:
        arguments = (of_user(self._yard.keeper, uid), self._yard_id, _OPEN_FILES_FOR_JOBS)
        if uid is None:
            return reach_keeper(*arguments, self._yard.log)
        channel = Clerk(self._clerks, uid, _CLERK_SECONDS).call_once("reach_keeper", *arguments)
        if not isinstance(channel, socket.socket):
            raise ValueError("the clerk gave no connection")
        return channel

    async def _converse(self, channel: socket.socket, uid: int | None) -> None:
        reader, writer = await asyncio.open_unix_connection(sock=channel, limit=_LONGEST_LINE)
        connection = Connection(writer, uid)
        try:
            connection.send([["hello", {"cpus": system.usable_cpus()}]])
            while (line := await reader.readline()).endswith(b"\n"):
                reports = json.loads(line)
                if uid is not None:
                    vet(reports, uid)
                if reports[0].get("version", 0) > protocol.VERSION:
                    raise ValueError("it belongs to a newer jobyard; upgrade this one")
                self._deliver(connection, reports)
        finally:
            writer.close()
            self._deliver(connection, None)
