"""Just enough HTTP to talk to the manager: importing `http.client` would double the time of a command."""

from __future__ import annotations

import _socket  # `socket` adds a quarter of an interpreter's start-up
import json
import os
import time

from jobyard.errors import InputError, UnavailableError, WaitTimeoutError, error_from_wire
from jobyard.yard import Yard, at_socket

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterator, Mapping
    from typing import Any

_ANSWER_SECONDS = 300.0
_SLOW_SECONDS = 20.0
_TRIES = 6
_CHUNK = 1 << 20
_PLAIN = frozenset(b"abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-")


class NoAnswerError(UnavailableError):
    pass


class NotListeningError(Exception):
    pass


class BrokenConnectionError(Exception):
    pass


def escape(text: str) -> str:
    return "".join(chr(b) if b in _PLAIN else f"%{b:02X}" for b in text.encode("utf-8", "surrogateescape"))


def with_query(path: str, values: Mapping[str, object]) -> str:
    pairs: list[str] = []
    for name, value in values.items():
        items = value if isinstance(value, (list, tuple)) else [] if value is None else [value]
        pairs += (f"{name}={escape(str(item))}" for item in items)
    return f"{path}?{'&'.join(pairs)}" if pairs else path


class Transport:
    def __init__(self, yard: Yard, warn: Callable[[str], None]) -> None:
        self.yard = yard
        self._warn = warn

    def get(self, path: str) -> Any:
        return self.request("GET", path)[0]

    def post(self, path: str, body: object) -> Any:
        return self.request("POST", path, body)[0]

    def request(self, method: str, path: str, body: object = None) -> tuple[Any, dict[str, str]]:
        """Starts the manager if need be. A request that is cut off goes again under the same key."""
        message = encode_request(method, path, body)
        for attempt in range(_TRIES):
            try:
                return self.exchange(message, _ANSWER_SECONDS)
            except NotListeningError:
                self.start_manager()
            except BrokenConnectionError:
                time.sleep(0.05 * attempt)
        raise UnavailableError(
            f"the manager keeps breaking the connection\n  see {self.yard.log}{_doubt(message)}"
        )

    def start_manager(self) -> None:
        from .launcher import start

        start(self.yard, self._warn)

    def exchange(self, message: bytes, seconds: float) -> tuple[Any, dict[str, str]]:
        channel = self._connect(seconds)
        try:
            channel.sendall(message)
            if seconds >= _ANSWER_SECONDS:
                self._say_if_slow(channel)
            return _decode_reply(_read_to_end(channel))
        except TimeoutError:
            cause = f"the manager did not answer in {seconds:.0f} seconds"
            raise NoAnswerError(f"{cause}\n  try `jobyard daemon restart`{_doubt(message)}") from None
        except OSError:
            raise BrokenConnectionError from None
        finally:
            channel.close()

    def stream(
        self, path: str, more_headers: Mapping[str, str], patience: Callable[[], float | None]
    ) -> Iterator[tuple[dict[str, str], str]]:
        """The reply's headers, with whole server-sent events as they come, or none once patience ends."""
        # HTTP/1.0 gets a body that simply ends with the connection, and needs no decoding of chunks.
        lines = (f"GET /v1{path} HTTP/1.0", *(f"{name}: {value}" for name, value in more_headers.items()))
        channel = self._connect(_ANSWER_SECONDS)
        try:
            channel.sendall("\r\n".join((*lines, "", "")).encode())
            self._say_if_slow(channel)
            channel.settimeout(None)
            received = b""
            while b"\r\n\r\n" not in received and (chunk := channel.recv(_CHUNK)):
                received += chunk
            _, headers, pending = _split_reply(received)
            if "event-cursor" not in headers:
                _decode_reply(received + _read_to_end(channel))
                raise UnavailableError("the manager sent no events\n  try `jobyard daemon restart`")
            while True:
                whole, separator, pending = pending.rpartition(b"\n\n")
                yield headers, (whole + separator).decode()
                channel.settimeout(patience())
                try:
                    chunk = channel.recv(_CHUNK)
                except TimeoutError:
                    continue
                if not chunk:
                    return
                pending += chunk
        except WaitTimeoutError:
            raise
        except OSError:
            raise BrokenConnectionError from None
        finally:
            channel.close()

    def begin_endless_post(self, path: str, seconds: float) -> _socket.socket:
        """Whatever is then written to the socket is the request's body."""
        channel = self._connect(seconds)
        # The shortest write takes nearly 1 kB of this.
        channel.setsockopt(_socket.SOL_SOCKET, _socket.SO_SNDBUF, 1 << 20)
        # Unlike chunks, plain bytes cost the manager nothing for each write.
        channel.sendall(f"POST /v1{path} HTTP/1.0\r\nContent-Length: {10**18}\r\n\r\n".encode())
        return channel

    def _connect(self, seconds: float) -> _socket.socket:
        self.yard.check_host()
        channel = _socket.socket(_socket.AF_UNIX)
        try:
            channel.settimeout(seconds)
            at_socket(self.yard.socket, channel.connect)
        except OSError as error:
            channel.close()
            if isinstance(error, PermissionError) and self.yard.is_shared:
                cause = f"the shared yard {self.yard.home} is only for the members of a group"
                raise UnavailableError(f"{cause}\n  ask an admin to add you, then log in again") from None
            raise NotListeningError from None
        return channel

    def _say_if_slow(self, channel: _socket.socket) -> None:
        channel.settimeout(_SLOW_SECONDS)
        try:
            channel.recv(1, _socket.MSG_PEEK)
        except TimeoutError:
            self._warn(
                "the manager is slow to answer; still waiting\n  `jobyard doctor` tells if it is frozen"
            )
        channel.settimeout(_ANSWER_SECONDS)


def _doubt(message: bytes) -> str:
    return "; `jobyard q` will show whether the request took effect" if message.startswith(b"POST") else ""


def encode_request(method: str, path: str, body: object) -> bytes:
    try:
        content = b"" if body is None else json.dumps(body, separators=(",", ":"), allow_nan=False).encode()
    except (TypeError, ValueError) as error:
        raise InputError(f"that cannot be sent to the manager: {error}") from None
    head = (
        f"{method} /v1{path} HTTP/1.1\r\n"
        "Host: jobyard\r\nConnection: close\r\nContent-Type: application/json\r\n"
        f"Idempotency-Key: {os.urandom(16).hex()}\r\nContent-Length: {len(content)}\r\n\r\n"
    )
    return head.encode() + content


def _read_to_end(channel: _socket.socket) -> bytes:
    chunks = []
    while chunk := channel.recv(_CHUNK):
        chunks.append(chunk)
    return b"".join(chunks)


def _split_reply(reply: bytes) -> tuple[int, dict[str, str], bytes]:
    head, ended, content = reply.partition(b"\r\n\r\n")
    if not ended:
        raise ConnectionResetError
    status_line, *lines = head.decode("latin-1").split("\r\n")
    headers = {name.lower(): value.strip() for name, _, value in (line.partition(":") for line in lines)}
    return int(status_line.split()[1]), headers, content


def _decode_reply(reply: bytes) -> tuple[Any, dict[str, str]]:
    status, headers, content = _split_reply(reply)
    if len(content) < int(headers.get("content-length", 0)):
        raise ConnectionResetError
    if "json" not in headers.get("content-type", ""):
        raise UnavailableError(f"the manager refused the request: {content[:200].decode(errors='replace')}")
    value = json.loads(content)
    if status != 200:
        raise error_from_wire(value["error"], value["message"])
    return value, headers
