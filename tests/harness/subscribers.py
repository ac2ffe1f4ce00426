"""Readers of events, as other programs would be."""

import json
import socket
import threading


def events_of(yard, *words, **options):
    return [json.loads(line) for line in yard("events", "--json", *words, **options).stdout.splitlines()]


def told(events):
    return [(event["job"], event["type"]) for event in events]


class Follower:
    """`jobyard events --follow`, and all that it has printed."""

    def __init__(self, yard, *words):
        self.process = yard.spawn("events", "--follow", "--json", *words)
        self.events = []
        self._thread = threading.Thread(target=self._read, daemon=True)
        self._thread.start()

    def _read(self):
        for line in self.process.stdout:
            self.events.append(json.loads(line))

    def end(self, number):
        self.process.send_signal(number)
        self.process.wait()
        self._thread.join()
        return self.events


class Stream:
    """GET /v1/events on a bare socket."""

    def __init__(self, yard, query="", **headers):
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.settimeout(30)
        self.socket.connect(str(yard.home / "manager.sock"))
        lines = [
            f"GET /v1/events?{query} HTTP/1.0",
            *(f"{n.replace('_', '-')}: {v}" for n, v in headers.items()),
        ]
        self.socket.sendall("\r\n".join([*lines, "", ""]).encode())
        self.file = self.socket.makefile()
        self.status = int(self.file.readline().split()[1])
        self.headers = self._fields()

    def _fields(self):
        return dict(line.rstrip("\n").split(": ", 1) for line in iter(self._line, "\n"))

    def _line(self):
        return self.file.readline() or "\n"

    def frames(self):
        """Each one's fields. A comment's name is empty."""
        return iter(self._fields, {})

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.file.close()
        self.socket.close()
