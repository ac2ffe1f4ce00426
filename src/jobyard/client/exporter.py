"""Serves the metrics on loopback, since Prometheus cannot scrape a Unix socket."""

from __future__ import annotations

import contextlib
import hmac
import re
import socketserver
from collections.abc import Callable
from http.server import BaseHTTPRequestHandler

from jobyard.errors import JobyardError, UnavailableError
from jobyard.model.exports import PROMETHEUS_TYPE

ADDRESS = "127.0.0.1"

_OUR_HOSTS = re.compile(r"(127\.0\.0\.1|localhost)(:[0-9]+)?", re.IGNORECASE)


class Exporter(socketserver.ThreadingTCPServer):
    allow_reuse_address = daemon_threads = True

    def __init__(self, port: int, metrics: Callable[[], str], token: bytes | None) -> None:
        self.metrics, self.token = metrics, token
        try:
            super().__init__((ADDRESS, port), _Scrape)
        except OSError as error:
            raise UnavailableError(
                f"cannot listen on {ADDRESS}:{port}: {error.strerror}\n  choose another, or 0 for a free one"
            ) from None


class _Scrape(BaseHTTPRequestHandler):
    server: Exporter
    timeout = 10

    def handle(self) -> None:
        with contextlib.suppress(OSError):
            super().handle()

    def do_GET(self) -> None:
        token, offered = self.server.token, self.headers.get("Authorization", "").encode("latin-1", "replace")
        if not _OUR_HOSTS.fullmatch(self.headers.get("Host", "")):  # a web page could name us otherwise
            self._reply(403, f"ask for {ADDRESS} or localhost\n")
        elif token and not hmac.compare_digest(offered, b"Bearer " + token):
            self._reply(401, "send the token, as `Authorization: Bearer TOKEN`\n")
        elif self.path.partition("?")[0] not in ("/metrics", "/v1/metrics"):
            self._reply(404, "the metrics are at /metrics\n")
        else:
            try:
                self._reply(200, self.server.metrics())
            except JobyardError as error:
                self._reply(503, f"{error}\n")

    def _reply(self, status: int, text: str) -> None:
        content = text.encode(errors="backslashreplace")
        self.send_response(status)
        self.send_header("Content-Type", PROMETHEUS_TYPE)
        self.send_header("Content-Length", str(len(content)))
        if status == 401:
            self.send_header("WWW-Authenticate", "Bearer")
        self.end_headers()
        self.wfile.write(content)

    def log_message(self, format: str, *args: object) -> None:
        """A line for each scrape would only fill a journal."""
