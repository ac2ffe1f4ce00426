"""Decides which requests the console answers. Other users and other sites can all reach loopback."""

from __future__ import annotations

import re
import secrets

from starlette.datastructures import Headers
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

# Any port, since `ssh -L` may forward another. It is the name that shows up DNS rebinding.
_LOOPBACK = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]{1,5})?", re.IGNORECASE)
_POLICY = (
    "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; "
    "base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
    "require-trusted-types-for 'script'; trusted-types 'none'"
)
_ON_EVERY_REPLY = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"referrer-policy", b"no-referrer"),
    (b"cross-origin-opener-policy", b"same-origin"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"cache-control", b"no-store"),
]


def failure(status: int, kind: str, message: str) -> Response:
    return JSONResponse({"error": kind, "message": message.encode(errors="replace").decode()}, status)


def _same(given: str | None, secret: str) -> bool:
    return secrets.compare_digest((given or "").encode(errors="replace"), secret.encode())


class Keys:
    """The token opens everything, and the page keeps it in storage that belongs to this port alone.

    A cookie goes to every port of a host, and so to other users' servers. Ours therefore holds a lesser
    secret, which opens only the empty page.
    """

    def __init__(self, port: int) -> None:
        self.token = secrets.token_urlsafe(32)
        self._cookie_name = f"jobyard-console-{port}"
        self._cookie = secrets.token_urlsafe(16)

    def opens_data(self, request: Request) -> bool:
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme.lower() == "bearer" and _same(token, self.token)

    def opens_page(self, request: Request) -> bool:
        if "token" in request.query_params:  # the page asks in this way whether a token is right
            return _same(request.query_params["token"], self.token)
        return _same(request.cookies.get(self._cookie_name), self._cookie) or self.opens_data(request)

    def remember(self, response: Response) -> None:
        response.set_cookie(self._cookie_name, self._cookie, httponly=True, samesite="lax")


def _objection(headers: Headers) -> str | None:
    hosts = headers.getlist("host")
    if len(hosts) != 1 or not _LOOPBACK.fullmatch(hosts[0]):
        return "the console answers only as 127.0.0.1 or localhost\n  from another machine, use `ssh -L`"
    if any(origin.lower() != f"http://{hosts[0].lower()}" for origin in headers.getlist("origin")):
        return "the console takes no request from another site's page"
    return None


def guarded(app: ASGIApp) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_policy(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_ON_EVERY_REPLY]
            await send(message)

        objection = _objection(Headers(scope=scope))
        await (failure(403, "forbidden", objection) if objection else app)(scope, receive, send_with_policy)

    return guard
