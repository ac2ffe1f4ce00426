"""Logs each event as one line of JSON."""

from __future__ import annotations

import errno
import fcntl
import os
import socket
import termios
import time
from typing import Any

from jobyard.config.sinks import FACILITIES, SYSLOG_SCHEMES, SyslogConfig, split_url

from .link import Link
from .sink import Message, Sink, SinkError, encode

_PORT = 514
_WARNING, _INFO = 4, 6
# With the header, these stay within rsyslog's 8,096 bytes and RFC 5426's 2,048.
_LONGEST_JSON, _LONGEST_UDP_JSON = 7800, 1850
_SHORTENED_TEXT = 200


class SyslogSink(Sink):
    def __init__(self, config: SyslogConfig) -> None:
        super().__init__()
        self._config = config
        self._is_local = config.address.startswith("/")
        self._link = Link(config.timeout)
        self._socket: socket.socket | None = None

    def _send(self, messages: list[Message]) -> None:
        try:
            with self._link.exchange(self._config.address):
                if self._socket and not _is_connected(self._socket):
                    self._disconnect()
                self._socket = self._socket or self._connect()
                if self._socket.type == socket.SOCK_STREAM:
                    self._send_stream(self._socket, messages)
                else:
                    self._send_datagrams(self._socket, messages)
                    self._disconnect()  # a restarted syslog has a new socket
        except SinkError:
            self._disconnect()
            raise

    def _connect(self) -> socket.socket:
        address = self._config.address
        if not self._is_local:
            url = split_url(address, SYSLOG_SCHEMES)
            kind = socket.SOCK_DGRAM if url.scheme == "udp" else socket.SOCK_STREAM
            return self._link.connect(str(url.hostname), url.port or _PORT, kind)
        try:
            return self._link.connect_path(address, socket.SOCK_DGRAM)
        except OSError as error:
            if error.errno != errno.EPROTOTYPE:
                raise
        return self._link.connect_path(address, socket.SOCK_STREAM)

    def _send_datagrams(self, connection: socket.socket, messages: list[Message]) -> None:
        for message in messages:
            connection.send(self._line(message))
            _raise_pending_error(connection)  # the only sign that nothing listens on a UDP port
            message.is_delivered = True

    def _send_stream(self, connection: socket.socket, messages: list[Message]) -> None:
        connection.sendall(b"".join(self._line(message) + b"\n" for message in messages))
        # Syslog has no replies. The nearest thing is that the other end has taken every byte.
        while True:
            is_taken = not any(fcntl.ioctl(connection, termios.TIOCOUTQ, bytes(4)))
            _raise_pending_error(connection)
            if is_taken:
                return
            self._link.check()
            time.sleep(0.002)

    def _line(self, message: Message) -> bytes:
        config, event = self._config, message.event
        priority = FACILITIES[config.facility] * 8 + (_WARNING if _is_trouble(event) else _INFO)
        if self._is_local:  # the form of syslog(3), which is the only one that journald reads
            head = f"<{priority}>{time.asctime()[4:19]} {config.tag}[{os.getpid()}]: "
        else:  # RFC 5424
            head = f"<{priority}>1 {event['time']} {socket.gethostname() or '-'} {config.tag} - - - "
        longest = _LONGEST_UDP_JSON if config.address.lower().startswith("udp:") else _LONGEST_JSON
        return head.encode() + (message.json if len(message.json) <= longest else _shortened(event, longest))

    def _interrupt(self) -> None:
        self._link.cut()

    def _disconnect(self) -> None:
        if self._socket:
            self._socket.close()
        self._socket = None
        self._link.release()


def _is_connected(connection: socket.socket) -> bool:
    """A write to a stream that the other end has closed would seem to succeed."""
    timeout = connection.gettimeout()
    connection.setblocking(False)
    try:
        return bool(connection.recv(4096))
    except OSError as error:
        return isinstance(error, BlockingIOError)
    finally:
        connection.settimeout(timeout)


def _raise_pending_error(connection: socket.socket) -> None:
    if code := connection.getsockopt(socket.SOL_SOCKET, socket.SO_ERROR):
        raise OSError(code, os.strerror(code))


def _is_trouble(event: dict[str, Any]) -> bool:
    if event["type"] == "terminate":
        return bool(event["attrs"].get("ReturnValue") != 0)
    return event["type"] in ("hold", "notice")


def _shortened(event: dict[str, Any], longest: int) -> bytes:
    """Still JSON: long texts are cut, and then the largest attributes are left out."""

    def cut(value: Any) -> Any:
        return value[:_SHORTENED_TEXT] if isinstance(value, str) else value

    kept: dict[str, Any] = {}
    short = {name: cut(value) for name, value in event.items()} | {"attrs": kept, "truncated": True}
    if len(encode(short)) > longest:
        short.pop("file", None)
    room = longest - len(encode(short))
    sizes = {name: len(encode({name: cut(value)})) for name, value in event["attrs"].items()}
    for name in sorted(sizes, key=sizes.__getitem__):
        if (room := room - sizes[name]) >= 0:
            kept[name] = cut(event["attrs"][name])
    return encode(short)
