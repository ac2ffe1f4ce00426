"""Serves the routes as an ASGI application."""

from __future__ import annotations

import asyncio
import json
import time
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl, unquote

from starlette import routing
from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.requests import ClientDisconnect, Request
from starlette.responses import Response

from jobyard.errors import (
    CursorExpiredError,
    ForbiddenError,
    InputError,
    JobyardError,
    UnknownJobError,
    internal_error,
)
from jobyard.manager.service import Manager
from jobyard.serving import keeping_slashes

from . import event_routes, report_routes, routes  # noqa: F401  (importing them registers them)
from .connections import peer_of
from .openapi import document
from .registry import ROUTES, TRAFFIC, Call, Route

_LARGEST_BODY = 512 << 20
_PARSED_IN_PLACE = 1 << 16
_LONGEST_TOKEN = 200
_STATUSES = (
    (CursorExpiredError, 410),
    (InputError, 400),
    (ForbiddenError, 403),
    (UnknownJobError, 404),
    (JobyardError, 503),
    (ClientDisconnect, 400),
)


def _json(value: object, status: int = 200) -> Response:
    # Escaped to ASCII, since arguments and environments may hold bytes that are not UTF-8.
    return Response(json.dumps(value), status, media_type="application/json")


def _status_of(error: Exception) -> int:
    return next((status for kind, status in _STATUSES if isinstance(error, kind)), 500)


def _methods_for(request: Request) -> str:
    """Starlette tells only those of the first route with the path."""
    matching = (each for each in request.app.routes if each.path_regex.match(request.scope["path"]))
    return ", ".join(sorted({method for each in matching for method in each.methods}))


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, JobyardError):
        return _json({"error": error.kind, "message": str(error)}, _status_of(error))
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.url.path}\n  /v1/openapi.json lists the routes"
        response = _json({"error": InputError.kind, "message": message}, error.status_code)
        if allowed := _methods_for(request):
            response.headers["Allow"] = allowed
        return response
    return _json({"error": "internal", "message": str(internal_error(error))}, 500)


async def _body(request: Request) -> bytes:
    chunks, size = [], 0
    async for chunk in request.stream():
        chunks.append(chunk)
        size += len(chunk)
        if size > _LARGEST_BODY:
            raise InputError(
                f"a request may be at most {_LARGEST_BODY >> 20} MB\n  submit the jobs in several parts"
            )
    return b"".join(chunks)


def _endpoint(manager: Manager, route: Route) -> Callable[[Request], Awaitable[Response]]:
    async def answer(request: Request) -> Response:
        if route.method == "GET" or route.reads_lines:
            query = request.scope["query_string"].decode("utf-8", "surrogateescape")
            values = route.fields.from_query(QueryParams(parse_qsl(query, errors="surrogateescape")))
        elif len(body := await _body(request)) > _PARSED_IN_PLACE:
            values = await asyncio.to_thread(route.fields.from_body, body)
        else:
            values = route.fields.from_body(body)
        token = request.headers.get("Idempotency-Key")
        if token and len(token) > _LONGEST_TOKEN:
            raise InputError(f"an Idempotency-Key may have at most {_LONGEST_TOKEN} characters")
        await manager.follow_config()
        caller = await manager.caller(peer_of(request))
        user = "" if caller.uid is None else f"{caller.uid} "
        token = token and f"{user}{route.path} {token}"
        values |= {name: unquote(text) for name, text in request.path_params.items()}
        result = await route.handler(Call(manager, values, token, caller, request))
        return result if isinstance(result, Response) else _json(result)

    async def endpoint(request: Request) -> Response:
        began, status = time.monotonic(), 200
        try:
            return await answer(request)
        except Exception as error:
            status = _status_of(error)
            raise
        finally:
            TRAFFIC.note(route.method, route.path, status, time.monotonic() - began)

    return endpoint


def make_app(manager: Manager, table: list[Route] = ROUTES) -> Starlette:
    served = [routing.Route(route.path, _endpoint(manager, route), methods=[route.method]) for route in table]
    served.append(routing.Route("/v1/openapi.json", lambda request: _json(document())))
    handled = (JobyardError, HTTPException, ClientDisconnect, Exception)
    return Starlette(
        routes=served,
        middleware=[Middleware(keeping_slashes)],
        exception_handlers=dict.fromkeys(handled, _failure),
    )
