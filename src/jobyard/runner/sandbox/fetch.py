"""Downloads over HTTP and HTTPS. Only jobs with such inputs pay for these imports."""

from __future__ import annotations

import base64
import contextlib
import errno
import http.client
import os
import socket
import string
import time
import urllib.request
from urllib.error import HTTPError, URLError
from urllib.parse import quote, unquote, urlsplit

from .plan import INPUT, ProblemError, reason_of
from .trees import CHUNK

_PAUSES = (0.2, 1.0)
_FEWEST_BYTES_A_SECOND = 1024
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)


def fetch(url: str, target: str, patience: float) -> None:
    pauses = list(_PAUSES)
    while True:
        try:
            return _fetch_once(url, target, patience)
        except (OSError, ValueError, http.client.HTTPException) as error:
            number, reason, may_pass = _diagnose(error, patience)
        if not (may_pass and pauses):
            raise ProblemError(INPUT, number, f"cannot fetch the input {_without_secrets(url)}: {reason}")
        time.sleep(pauses.pop(0))


def _fetch_once(url: str, target: str, patience: float) -> None:
    if target.endswith("/") or not urlsplit(url).path:
        raise ValueError("the URL does not end in a file's name")
    with contextlib.suppress(FileNotFoundError):
        os.unlink(target)
    with _opener().open(_request(url), timeout=patience) as response, open(target, "xb") as file:
        since, received = time.monotonic(), 0
        while chunk := response.read1(CHUNK):
            file.write(chunk)
            received += len(chunk)
            if received >= patience * _FEWEST_BYTES_A_SECOND:
                since, received = time.monotonic(), 0
            elif time.monotonic() - since > 2 * patience:
                raise OSError(errno.ETIME, f"the server sends under {_FEWEST_BYTES_A_SECOND} bytes a second")
        if response.length:
            raise ConnectionResetError(errno.ECONNRESET, f"the server stopped {response.length} bytes short")


def _request(url: str) -> urllib.request.Request:
    parts = urlsplit(url)
    credentials, _, host = parts.netloc.rpartition("@")
    path, query = (quote(os.fsencode(text), string.punctuation) for text in (parts.path, parts.query))
    request = urllib.request.Request(parts._replace(netloc=host, path=path, query=query).geturl())
    if credentials:
        token = base64.b64encode(unquote(credentials).encode()).decode()
        request.add_unredirected_header("Authorization", f"Basic {token}")
    return request


def _opener() -> urllib.request.OpenerDirector:
    """Unlike the default, it cannot be redirected to FTP."""
    opener = urllib.request.OpenerDirector()
    for kind in ("Proxy", "Unknown", "HTTP", "HTTPS", "HTTPDefaultError", "HTTPRedirect"):
        if handler := getattr(urllib.request, f"{kind}Handler", None):  # a Python may lack ssl
            opener.add_handler(handler())
    opener.add_handler(urllib.request.HTTPErrorProcessor())
    return opener


def _diagnose(error: Exception, patience: float) -> tuple[int | None, str, bool]:
    """An errno, the reason, and whether another try may go better."""
    if isinstance(error, HTTPError):
        number = {401: errno.EACCES, 403: errno.EACCES, 404: errno.ENOENT}.get(error.code, errno.EIO)
        return number, f"the server answered {error.code} {error.reason}", error.code in _PASSING_STATUSES
    if isinstance(error, URLError):
        error = error.reason if isinstance(error.reason, Exception) else ValueError(error.reason)
    if isinstance(error, socket.timeout):
        return errno.ETIMEDOUT, f"the server was silent for {patience:g} seconds", False
    if isinstance(error, http.client.IncompleteRead):
        return errno.ECONNRESET, "the server stopped before the end", True
    return getattr(error, "errno", None), reason_of(error), isinstance(error, ConnectionError)


def _without_secrets(url: str) -> str:
    """A hold's reason goes to logs, and a password or a query's token should not."""
    scheme, _, rest = url.partition("?")[0].partition("://")
    authority, slash, path = rest.partition("/")
    return f"{scheme}://{authority.rpartition('@')[2]}{slash}{path}"
