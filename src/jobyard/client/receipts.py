"""A consumer's acknowledgements.

Each is one write to a connection that is kept open, with no wait for a reply. What the kernel has taken
reaches the manager even if the reader is killed in the next instant.
"""

from __future__ import annotations

import contextlib
import os
import time
from typing import TYPE_CHECKING

from jobyard.errors import JobyardError

from .transport import BrokenConnectionError, NotListeningError, Transport, encode_request, with_query
from .waiting import Poller

if TYPE_CHECKING:
    import _socket

_PATIENCE_SECONDS = 3.0
_RETRY_SECONDS = 0.1


def _send_all(channel: _socket.socket, line: bytes) -> None:
    """In one system call if there is room. A socket with a timeout would poll first."""
    try:
        sent = os.write(channel.fileno(), line)
    except BlockingIOError:
        sent = 0
    if sent < len(line):
        channel.sendall(line[sent:])


class Receipts:
    def __init__(self, transport: Transport, consumer: str) -> None:
        self._transport = transport
        self._consumer = consumer
        self._channel: _socket.socket | None = None
        self._reached: str | None = None
        self._connected_at = 0.0

    def reconnect(self) -> None:
        """A manager that died may not have stored the last one."""
        self._hang_up()
        self._connected_at = time.monotonic()
        path = with_query("/consumers/receipts", {"name": self._consumer})
        with contextlib.suppress(OSError, NotListeningError):
            self._channel = self._transport.begin_endless_post(path, _PATIENCE_SECONDS)
        self._send()

    def note(self, cursor: str) -> None:
        if cursor != self._reached:
            self._reached = cursor
            if self._channel or time.monotonic() < self._connected_at + _RETRY_SECONDS:
                self._send()
            else:
                self.reconnect()

    def _send(self) -> None:
        try:
            if self._channel and self._reached:
                _send_all(self._channel, f"{self._reached}\n".encode())
        except TimeoutError:  # the manager is busy, and will hear of this one with the next
            self._hang_up()
            self.reconnect()
        except OSError:  # the manager is gone, and so is the stream, which brings it back
            self._hang_up()

    def _hang_up(self) -> None:
        if self._channel:
            self._channel.close()
            self._channel = None

    def confirm(self, poller: Poller) -> None:
        """Returns once the last one is on disk."""
        if self._reached:
            poller.ask_until_answered(self._request())
            self._reached = None

    def close(self) -> None:
        self._hang_up()
        if self._reached:
            with contextlib.suppress(JobyardError, NotListeningError, BrokenConnectionError):
                self._transport.exchange(self._request(), _PATIENCE_SECONDS)

    def _request(self) -> bytes:
        return encode_request(
            "POST", "/consumers/acknowledge", {"name": self._consumer, "cursor": self._reached}
        )
