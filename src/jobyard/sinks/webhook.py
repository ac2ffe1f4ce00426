"""POSTs events as JSON."""

from __future__ import annotations

import base64
import hmac
import http.client
import socket
import ssl
from urllib.parse import SplitResult, unquote_to_bytes

from jobyard import __version__
from jobyard.config.sinks import WEBHOOK_SCHEMES, WebhookConfig

from .credentials import origin, reveal, reveal_url, tls_context
from .link import Link
from .sink import Message, Sink, SinkError

_LONGEST_REPLY = 1 << 16


class WebhookSink(Sink):
    def __init__(self, config: WebhookConfig) -> None:
        super().__init__()
        self._config = config
        self._link = Link(config.timeout)
        self._tls: ssl.SSLContext | None = None
        self._connection: http.client.HTTPConnection | None = None

    def _send(self, messages: list[Message]) -> None:
        config = self._config
        url = reveal_url(config.url, WEBHOOK_SCHEMES)
        headers, key = self._headers(url), config.secret and reveal(config.secret).encode()
        try:
            for group in [messages] if config.body == "array" else [[message] for message in messages]:
                body = b", ".join(message.json for message in group)
                body = b"[" + body + b"]" if config.body == "array" else body
                if key:
                    headers["X-Jobyard-Signature"] = (
                        b"sha256=" + hmac.digest(key, body, "sha256").hex().encode()
                    )
                with self._link.exchange(origin(url)):
                    _check_status(url, self._post(url, headers, body))
                for message in group:
                    message.is_delivered = True
        except SinkError:
            self._tls = None  # the certificates may be mended before the retry
            raise
        finally:
            self._disconnect()  # servers drop idle connections within seconds

    def _headers(self, url: SplitResult) -> dict[str, bytes]:
        headers = {"Host": url.netloc.rpartition("@")[2], "Content-Type": "application/json"}
        headers |= {"User-Agent": f"jobyard/{__version__}", "X-Jobyard-Sink": self._config.name}
        if self._config.token:
            headers["Authorization"] = f"Bearer {reveal(self._config.token)}"
        elif url.username is not None:
            login = unquote_to_bytes(f"{url.username}:{url.password or ''}")
            headers["Authorization"] = f"Basic {base64.b64encode(login).decode()}"
        spellings = {name.lower(): name for name in headers}
        headers |= {spellings.get(name.lower(), name): value for name, value in self._config.headers}
        return {name: value.encode() for name, value in headers.items()}

    def _post(self, url: SplitResult, headers: dict[str, bytes], body: bytes) -> int:
        if self._connection and self._connection.sock:
            try:
                return self._request(self._connection, url, headers, body)
            except (ConnectionError, ssl.SSLEOFError):  # it was closed after the last reply, with no word
                pass
        self._disconnect()
        return self._request(self._connect(url), url, headers, body)

    def _connect(self, url: SplitResult) -> http.client.HTTPConnection:
        host, is_secure = str(url.hostname), url.scheme == "https"
        port = url.port or (443 if is_secure else 80)
        self._connection = connection = http.client.HTTPConnection(host, port)
        connection.sock = self._link.connect(host, port)
        connection.sock.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        if is_secure:
            self._tls = self._tls or tls_context(self._config.ca_file)
            connection.sock = self._tls.wrap_socket(connection.sock, server_hostname=host)
        return connection

    def _request(
        self, connection: http.client.HTTPConnection, url: SplitResult, headers: dict[str, bytes], body: bytes
    ) -> int:
        try:
            connection.request("POST", (url.path or "/") + (url.query and f"?{url.query}"), body, headers)
            reply = connection.getresponse()
        except ConnectionError:
            raise
        except http.client.HTTPException:  # its text would quote the reply
            raise OSError("its reply is not HTTP") from None
        # The status has settled it. The rest is read only so that the connection can be used again.
        with reply:
            try:
                reply.read(_LONGEST_REPLY)
                is_reusable = reply.isclosed()
            except (OSError, ValueError, http.client.HTTPException):
                is_reusable = False
        if not is_reusable:
            self._disconnect()
        return reply.status

    def _interrupt(self) -> None:
        self._link.cut()

    def _disconnect(self) -> None:
        if self._connection:
            self._connection.close()
        self._connection = None
        self._link.release()


def _check_status(url: SplitResult, status: int) -> None:
    """The reply's own words are left out, as they may repeat a secret."""
    if status // 100 != 2:
        advice = "; redirects are not followed, so set url to the final address" * (status // 100 == 3)
        phrase = f"{status} {http.client.responses.get(status, '')}".strip()
        raise SinkError(f"{origin(url)} answered {phrase}{advice}")
