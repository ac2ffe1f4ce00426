"""A socket with a deadline on a whole exchange. A socket's own timeout starts afresh with each byte."""

from __future__ import annotations

import contextlib
import socket
import threading
from collections.abc import Iterator

from jobyard.units import format_duration
from jobyard.yard import at_socket

from .sink import SinkError


class Link:
    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._lock = threading.Lock()
        self._handle: socket.socket | None = None  # a duplicate, since TLS takes over the original
        self._is_late = self._is_cut = False

    @contextlib.contextmanager
    def exchange(self, receiver: str) -> Iterator[None]:
        """Turns the deadline, and any other failure of the socket, into a SinkError."""
        self._is_late = False
        timer = threading.Timer(self._seconds, self._expire)
        timer.daemon = True
        timer.start()
        try:
            yield
        except OSError as error:
            if self._is_late or isinstance(error, TimeoutError):
                raise no_answer(receiver, self._seconds) from None
            raise SinkError(f"cannot send to {receiver}: {error.strerror or error}") from None
        finally:
            timer.cancel()
            timer.join()

    def connect(self, host: str, port: int, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
        """Looking up the name is left to the resolver's own deadline."""
        *others, last = addresses = socket.getaddrinfo(host, port, type=kind)
        for family, _, _, _, address in others:
            # An address that is silent must leave time for the next.
            with contextlib.suppress(OSError), self._new(family, kind, len(addresses)) as new:
                new.connect(address)
                return new
        with self._new(last[0], kind) as new:
            new.connect(last[4])
            return new

    def connect_path(self, path: str, kind: socket.SocketKind) -> socket.socket:
        with self._new(socket.AF_UNIX, kind) as new:
            at_socket(path, new.connect)
            return new

    def check(self) -> None:
        if self._is_late or self._is_cut:
            raise OSError("the sink is closed")

    def cut(self) -> None:
        """Ends this exchange and any later one, from any thread."""
        self._is_cut = True
        self._shut_down()

    def release(self) -> None:
        """To be called when the socket is closed."""
        with self._lock:
            if self._handle:
                self._handle.close()
            self._handle = None

    @contextlib.contextmanager
    def _new(self, family: int, kind: int, rivals: int = 1) -> Iterator[socket.socket]:
        self.release()
        new = socket.socket(family, kind)
        try:
            new.settimeout(self._seconds / rivals)
            with self._lock:
                self._handle = new.dup()
            self.check()
            yield new
            self.check()
            new.settimeout(self._seconds)
        except OSError:
            new.close()
            raise

    def _expire(self) -> None:
        self._is_late = True
        self._shut_down()

    def _shut_down(self) -> None:
        with self._lock, contextlib.suppress(OSError):
            if self._handle:
                self._handle.shutdown(socket.SHUT_RDWR)


def no_answer(receiver: str, seconds: float) -> SinkError:
    return SinkError(f"{receiver} did not answer within {format_duration(seconds)}")
