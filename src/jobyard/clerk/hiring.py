"""The manager's side of clerks. A user can take over their own clerk, so no answer is believed unchecked."""

from __future__ import annotations

import contextlib
import json
import os
import socket
import subprocess
import threading
import time
from typing import Any

from jobyard.errors import UnavailableError
from jobyard.runner.bootstrap import python_command

_LONGEST_REPLY = 64 << 20
_LEAVING_SECONDS = 1.0


class ClerkError(UnavailableError):
    pass


def clerk_command() -> list[str]:
    return python_command(("-I",), "clerk.main", "clerk")


class Clerks:
    """Starts them: through the launcher in a shared yard, and otherwise as the manager's children."""

    def __init__(self, launcher: socket.socket | None = None) -> None:
        self._launcher = launcher
        self._lock = threading.Lock()
        self._children: list[subprocess.Popen[bytes]] = []
        self._channels: set[socket.socket] = set()
        self._is_closed = False

    def start(self, uid: int | None) -> socket.socket:
        ours, theirs = socket.socketpair()
        with theirs, self._lock:
            if self._is_closed:
                raise ClerkError("the manager is stopping")
            if self._launcher:
                socket.send_fds(self._launcher, [str(uid).encode()], [theirs.fileno()])
            else:
                # In a session of its own, it finishes its write when Ctrl-C stops `daemon run`.
                child = subprocess.Popen(
                    clerk_command(), stdin=theirs.fileno(), stdout=subprocess.DEVNULL, start_new_session=True
                )
                self._children.append(child)
                threading.Thread(target=self._reap, args=(child,), daemon=True).start()
            self._channels.add(ours)
        return ours

    def _reap(self, child: subprocess.Popen[bytes]) -> None:
        child.wait()
        self._children.remove(child)

    def dismiss(self, channel: socket.socket) -> None:
        with self._lock:
            self._channels.discard(channel)
            _hang_up(channel)

    def close(self) -> None:
        with self._lock:
            self._is_closed = True
            for channel in self._channels:
                _hang_up(channel)
        deadline = time.monotonic() + _LEAVING_SECONDS
        while self._children and time.monotonic() < deadline:
            time.sleep(0.002)
        for child in list(self._children):
            child.kill()


def _hang_up(channel: socket.socket) -> None:
    """Unlike closing it, this wakes a thread that is waiting for an answer."""
    with contextlib.suppress(OSError):
        channel.shutdown(socket.SHUT_RDWR)


class Clerk:
    """Its process starts at the first call. Only `dismiss` may be called from another thread."""

    def __init__(self, clerks: Clerks, uid: int | None, seconds: float | None = None) -> None:
        self._clerks = clerks
        self._uid = uid
        self._seconds = seconds
        self._channel: socket.socket | None = None

    @property
    def is_at_work(self) -> bool:
        return self._channel is not None

    def call(self, verb: str, *arguments: object) -> Any:
        """Blocks. After a failure the clerk is gone, with all that it was told."""
        enclosed: list[int] = []
        try:
            channel = self._channel = self._channel or self._clerks.start(self._uid)
            channel.settimeout(self._seconds)
            with contextlib.suppress(BrokenPipeError):  # the launcher may have left word of why
                channel.sendall(json.dumps([verb, arguments]).encode() + b"\n")
            reply = json.loads(_read_line(channel, enclosed))
            if "error" in reply:
                raise ValueError(str(reply["error"])[:2000])
            if enclosed and verb == "reach_keeper":
                return socket.socket(fileno=enclosed.pop())
            return reply["result"]
        except (OSError, ValueError, TypeError, KeyError, RecursionError) as error:
            self.dismiss()
            raise ClerkError(str(error)) from None
        finally:
            for descriptor in enclosed:
                os.close(descriptor)

    def dismiss(self) -> None:
        if channel := self._channel:
            self._channel = None
            self._clerks.dismiss(channel)

    def call_once(self, verb: str, *arguments: object) -> Any:
        try:
            return self.call(verb, *arguments)
        finally:
            self.dismiss()


def _read_line(channel: socket.socket, enclosed: list[int]) -> bytearray:
    line = bytearray()
    while not line.endswith(b"\n"):
        chunk, descriptors, _, _ = socket.recv_fds(channel, 1 << 18, 0 if enclosed else 1)
        enclosed += descriptors
        line += chunk
        if not chunk or len(line) > _LONGEST_REPLY:
            raise ValueError("the process that does this for the user has ended")
    return line
