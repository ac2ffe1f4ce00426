"""The console's routes: its files, and those of the manager's routes that its pages use."""

from __future__ import annotations

import asyncio
import os
import re
from collections.abc import Awaitable, Callable
from importlib import resources
from urllib.parse import quote, unquote

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response, StreamingResponse
from starlette.routing import Route
from starlette.types import ASGIApp

from jobyard.errors import ForbiddenError, InputError, JobyardError, UnknownJobError
from jobyard.serving import keeping_slashes

from . import live
from .guard import Keys, failure, guarded
from .tail import tail
from .upstream import Upstream

Endpoint = Callable[[Request], Awaitable[Response]]

# Nothing here starts a program or changes an ad, so even the token cannot be used to run code.
_RELAYED = {
    "GET": re.compile(
        r"status|summary|timeline|usage|events|submitters|slots|engines|daemons|sources|consumers"
        r"|jobs(/[^/]+(/(why|checkpoints))?)?|submissions(/[^/]+)?|workflows/[^/]+/graph"
    ),
    "POST": re.compile(r"actions/(hold|release|retry|rm)"),
}
_PASSED_ON = ("content-type", "next-page", "event-cursor")
_LARGEST_BODY = 1 << 20
_STATUSES = ((InputError, 400), (ForbiddenError, 403), (UnknownJobError, 404))
_MEDIA_TYPES = {".html": "text/html", ".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}


def _load_files() -> dict[str, bytes]:
    """All at once, so that an upgrade cannot mix two versions in one page."""
    folder = resources.files("jobyard.console") / "static"
    return {file.name: file.read_bytes() for file in folder.iterdir() if _media_type(file.name)}


def _media_type(name: str) -> str | None:
    return _MEDIA_TYPES.get(os.path.splitext(name)[1])


async def _body(request: Request) -> bytes:
    body = b""
    async for chunk in request.stream():
        body += chunk
        if len(body) > _LARGEST_BODY:
            raise HTTPException(413, f"a request may be at most {_LARGEST_BODY >> 20} MB")
    return body


async def _relay(upstream: Upstream, request: Request) -> Response:
    path, allowed = request.path_params["path"], _RELAYED.get(request.method)
    if not allowed or not allowed.fullmatch(path):
        raise HTTPException(404, "the console does not pass that on to the manager")
    query = quote(request.scope["query_string"], safe="%&=+,")
    if path == "events":  # the last value counts. /live is the way to follow them
        query += "&follow=false"
    target = f"/v1/{quote(path, safe='/%')}?{query}"
    async with upstream.ask(request.method, target, await _body(request)) as reply:
        content = await reply.whole()
    headers = {name: reply.headers[name] for name in _PASSED_ON if name in reply.headers}
    return Response(content, reply.status, headers)


def _refuse(request: Request, error: Exception) -> Response:
    if isinstance(error, HTTPException):
        return failure(error.status_code, "bad-input", error.detail)
    status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)
    return failure(status, getattr(error, "kind", "failed"), str(error))


def make_app(upstream: Upstream, keys: Keys, closing: asyncio.Event) -> ASGIApp:
    files = _load_files()
    shell = files.pop("index.html")

    async def page(request: Request) -> Response:
        if not keys.opens_page(request):  # it holds no data, and asks for the token
            return Response(shell, 401, {"WWW-Authenticate": "Bearer"}, "text/html")
        response = Response(shell, media_type="text/html")
        keys.remember(response)
        return response

    async def file(request: Request) -> Response:
        if (name := request.path_params["name"]) not in files:
            raise HTTPException(404, "the console has no such file")
        return Response(files[name], media_type=_media_type(name))

    async def follow(request: Request) -> Response:
        return StreamingResponse(live.news(upstream, closing), media_type="application/x-ndjson")

    async def output(request: Request) -> Response:
        if not upstream.is_live:
            raise InputError("a snapshot does not hold the output of jobs")
        return await tail(upstream, unquote(request.path_params["id"]), request.path_params["stream"])

    def with_token(endpoint: Endpoint) -> Endpoint:
        async def checked(request: Request) -> Response:
            if keys.opens_data(request):
                return await endpoint(request)
            advice = "open the address that `jobyard console` printed"
            refusal = failure(401, "locked", f"the console needs its token\n  {advice}")
            refusal.headers["WWW-Authenticate"] = "Bearer"
            return refusal

        return checked

    routes = [
        Route("/", page),
        Route("/static/{name}", file),
        Route("/live", with_token(follow)),
        Route("/tail/{id}/{stream}", with_token(output)),
        Route("/v1/{path:path}", with_token(lambda request: _relay(upstream, request)), methods=[*_RELAYED]),
    ]
    handled = (HTTPException, JobyardError, ClientDisconnect)
    app = Starlette(routes=routes, exception_handlers=dict.fromkeys(handled, _refuse))
    return guarded(keeping_slashes(app))
