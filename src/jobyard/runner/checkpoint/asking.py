"""`checkpoint save`: how a job asks its runner for a checkpoint, and how the runner hears of it.

The socket's name is abstract, so a job that never asks costs the file system nothing.
"""

from __future__ import annotations

import _socket  # `socket` is slow to import
import contextlib
import errno
import json
import os

from .. import system
from .plan import SOCKET_VARIABLE

_LONGEST_ANSWER = 1 << 16


class NotCheckpointingError(Exception):
    pass


def ask_for_checkpoint() -> int:
    """Returns the generation once it is durable."""
    if not (name := os.environ.get(SOCKET_VARIABLE)):
        raise NotCheckpointingError
    channel = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
    try:
        channel.settimeout(None)
        channel.connect("\0" + name)
        answer = json.loads(channel.recv(_LONGEST_ANSWER))
    except (OSError, ValueError):
        raise OSError(
            errno.ECONNREFUSED, "the job's runner is gone, or cannot be reached from here"
        ) from None
    finally:
        channel.close()
    if "problem" in answer:
        raise OSError(errno.EIO, answer["problem"])
    return int(answer["generation"])


class Asker:
    def __init__(self, channel: _socket.socket) -> None:
        self._channel = channel

    def is_waiting(self) -> bool:
        try:
            return bool(self._channel.recv(1, _socket.MSG_DONTWAIT))
        except OSError as error:
            return isinstance(error, BlockingIOError)

    def answer(self, **answer: object) -> None:
        with contextlib.suppress(OSError):
            self._channel.send(json.dumps(answer).encode(), _socket.MSG_DONTWAIT)
        self._channel.close()


class Listener:
    def __init__(self) -> None:
        self.name = f"jobyard-{os.urandom(12).hex()}"
        self._socket = _socket.socket(_socket.AF_UNIX, _socket.SOCK_SEQPACKET)
        self._socket.bind("\0" + self.name)
        self._socket.listen(64)
        self._socket.setblocking(False)

    def fileno(self) -> int:
        return self._socket.fileno()

    def next_asker(self) -> Asker | None:
        """Any user can connect to an abstract name, so only the job's own is heard."""
        try:
            channel = _socket.socket(fileno=self._socket._accept()[0])  # type: ignore[attr-defined]
        except OSError:
            return None
        if system.peer_uid(channel) == os.geteuid():
            return Asker(channel)
        channel.close()
        return None
