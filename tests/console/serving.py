"""A running `jobyard console`, and plain HTTP to it."""

import http.client
import json
from typing import NamedTuple
from urllib.parse import parse_qs, urlsplit


class Answer(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)


class Console:
    def __init__(self, yard, *options, **process_options):
        self.process = yard.spawn("console", "--port", 0, *(options or ["--no-browser"]), **process_options)
        self.address = self.process.stdout.readline().strip()
        assert self.address, self.process.stderr.read()
        parts = urlsplit(self.address)
        self.port, self.origin = parts.port, f"http://{parts.netloc}"
        self.token = parse_qs(parts.query)["token"][0]

    def connect(self, path, body=None, method=None, **headers):
        """A header that is None is left out."""
        headers = {"Authorization": f"Bearer {self.token}", "Connection": "close", **headers}
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=30)
        connection.request(
            method or ("GET" if body is None else "POST"),
            path,
            None if body is None else json.dumps(body),
            {name: value for name, value in headers.items() if value is not None},
        )
        return connection.getresponse()

    def ask(self, path, body=None, method=None, **headers):
        with self.connect(path, body, method, **headers) as reply:
            return Answer(reply.status, reply.headers, reply.read())

    def stop(self):
        self.process.terminate()
        errors = self.process.stderr.read()
        assert self.process.wait() == 0 and "Traceback" not in errors, errors


def next_news(stream, condition):
    while not condition(away := json.loads(stream.readline())["away"]):
        pass
    return away
