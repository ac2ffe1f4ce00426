"""What all kinds of sink share."""

from __future__ import annotations

import abc
import json
import threading
from dataclasses import dataclass
from typing import Any

from jobyard.errors import JobyardError


class SinkError(JobyardError):
    """The receiver may lack some of the events. The text holds no secret."""


@dataclass
class Message:
    event: dict[str, Any]
    json: bytes
    is_delivered: bool = False


def encode(event: dict[str, Any]) -> bytes:
    """One line of ASCII, whatever users wrote."""
    return json.dumps(event).encode()


class Sink(abc.ABC):
    def __init__(self) -> None:
        self._is_closed = False
        self._in_use = threading.Lock()
        self._delivered: set[bytes] = set()  # of a batch that failed part-way

    def deliver(self, events: list[dict[str, Any]]) -> None:
        """Returns once the receiver has them all. After a SinkError, a retry sends only the rest."""
        messages = [Message(event, line := encode(event), line in self._delivered) for event in events]
        try:
            with self._in_use:
                self._check_open()
                if rest := [message for message in messages if not message.is_delivered]:
                    self._send(rest)
            self._delivered.clear()
        except SinkError:
            self._delivered |= {message.json for message in messages if message.is_delivered}
            raise
        finally:
            if self._is_closed:
                self.close()

    def close(self) -> None:
        """Does not wait. A delivery in another thread fails soon after, and lets go of the connection."""
        self._is_closed = True
        self._interrupt()
        if self._in_use.acquire(blocking=False):
            try:
                self._disconnect()
            finally:
                self._in_use.release()

    def _check_open(self) -> None:
        if self._is_closed:
            raise SinkError("the sink is closed")

    @abc.abstractmethod
    def _send(self, messages: list[Message]) -> None:
        """Before it raises SinkError, it marks those that did arrive."""

    def _interrupt(self) -> None:  # noqa: B027
        """Makes `_send` fail, from any thread."""

    def _disconnect(self) -> None:  # noqa: B027
        """Never runs while another thread is in `_send`."""
