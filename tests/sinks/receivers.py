"""Stand-ins for what sinks and mail deliver to, and events to give them."""

import contextlib
import email
import email.policy
import http.server
import json
import socket
import threading
from typing import NamedTuple

import pytest

from jobyard.sinks import SinkError

AWKWARD = 'a "b"\r\n<11>Dec 25 00:00:00 sshd: forged\x00\x1b[2J \u2028 é \udcff'


def event(number, kind="terminate", **attrs):
    if kind == "terminate":
        attrs = {"TerminatedNormally": True, "ReturnValue": 0} | attrs
    head = {"cursor": f"c{number}", "time": "2026-12-25T05:31:17.120Z", "source": "yard"}
    return head | {"job": f"7.{number}", "type": kind, "owner": "ada", "attrs": attrs}


def events(count, first=0):
    return [event(number) for number in range(first, first + count)]


def failure(sink, batch):
    """Why the delivery failed. Every secret in these tests begins with `s3cr`."""
    with pytest.raises(SinkError) as caught:
        sink.deliver(batch)
    assert "s3cr" not in str(caught.value)
    return str(caught.value)


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        return listener.getsockname()[1]


class Request(NamedTuple):
    path: str
    headers: object
    body: bytes


class _Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        length = int(self.headers["Content-Length"])
        request = Request(self.path, self.headers, self.rfile.read(length))
        if len(request.body) < length:
            return
        self.server.requests.append(request)
        answer = self.server.answers.pop(0) if self.server.answers else self.server.usual_answer
        if callable(answer):
            self.close_connection = True
            with contextlib.suppress(OSError):
                answer(self)
            return
        if answer < 300:
            self.server.accepted.append(request)
        self.send_response(answer, f"about {self.path}")
        self.send_header("Location", "/elsewhere")
        self.send_header("Content-Length", "0")
        self.end_headers()

    def log_message(self, *_):
        pass


class Webhook(http.server.ThreadingHTTPServer):
    """Gives the `answers`, each a status or a function of the handler, and then the `usual_answer`."""

    def __init__(self, tls=None, is_up=True):
        super().__init__(("127.0.0.1", 0), _Handler, bind_and_activate=False)
        self.server_bind()  # so that the port is ours even while connections to it are refused
        self.url = f"{'https' if tls else 'http'}://127.0.0.1:{self.server_port}"
        self.requests, self.accepted, self.answers, self.usual_answer = [], [], [], 200
        self.is_closing, self._tls = threading.Event(), tls
        self._thread = threading.Thread(target=self.serve_forever, args=[0.01])
        if is_up:
            self.come_up()

    def come_up(self):
        self.server_activate()
        if self._tls:
            self.socket = self._tls.wrap_socket(self.socket, server_side=True)
        self._thread.start()

    def events(self):
        return [json.loads(request.body) for request in self.accepted]

    def hang(self, _):
        self.is_closing.wait()

    def handle_error(self, *_):
        """Senders are killed and cut off on purpose."""

    def close(self):
        self.is_closing.set()
        if self._thread.is_alive():
            self.shutdown()
        self.server_close()


class Syslog:
    """Listens on a socket's path or a loopback port, for datagrams or for one stream at a time."""

    def __init__(self, place, kind):
        is_port = isinstance(place, int)
        self._socket = socket.socket(socket.AF_INET if is_port else socket.AF_UNIX, kind)
        if not is_port:
            place.unlink(missing_ok=True)
        elif kind == socket.SOCK_STREAM:
            self._socket.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
        self._socket.bind(("127.0.0.1", place) if is_port else str(place))
        scheme = "tcp" if kind == socket.SOCK_STREAM else "udp"
        self.address = f"{scheme}://127.0.0.1:{place}" if is_port else str(place)
        self.lines, self._streams = [], []
        if kind == socket.SOCK_STREAM:
            self._socket.listen()
        self._thread = threading.Thread(
            target=self._read_streams if scheme == "tcp" else self._read_datagrams
        )
        self._thread.start()

    def _read_datagrams(self):
        while line := self._socket.recv(1 << 16):
            self.lines.append(line)

    def _read_streams(self):
        with contextlib.suppress(OSError):
            while True:
                self._streams.append(self._socket.accept()[0])
                with self._streams[-1] as stream, stream.makefile("rb") as lines:
                    for line in lines:
                        self.lines.append(line.removesuffix(b"\n"))

    def events(self):
        return [json.loads(line[line.index(b"{") :]) for line in self.lines]

    def close(self):
        for each in (self._socket, *self._streams):
            with contextlib.suppress(OSError):
                each.shutdown(socket.SHUT_RDWR)
        self._thread.join()
        self._socket.close()


class Sendmail:
    """A program that keeps each message, and the arguments that came with it."""

    def __init__(self, directory):
        self.directory = directory
        directory.mkdir()
        self.first("")

    def first(self, script):
        """Has it run this before it takes a message."""
        draft = self.directory / "draft"
        keep = 'name=$(date +%s%N); printf "%s\\n" "$@" >$name.args; cat >$name && mv $name $name.eml'
        draft.write_text(f"#!/bin/sh\ncd {self.directory}\n{script}\n{keep}\n")
        draft.chmod(0o755)
        draft.rename(self.directory / "sendmail")

    def texts(self):
        return [path.read_bytes() for path in sorted(self.directory.glob("*.eml"))]

    def messages(self):
        return [email.message_from_bytes(text, policy=email.policy.default) for text in self.texts()]

    def arguments(self):
        return [path.read_text().splitlines() for path in sorted(self.directory.glob("*.args"))]
