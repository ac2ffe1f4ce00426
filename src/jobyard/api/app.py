"""Serves the routes as an ASGI application."""

from __future__ import annotations

import asyncio
import json
from collections.abc import Awaitable, Callable
from urllib.parse import parse_qsl

from starlette import routing
from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.exceptions import HTTPException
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

from . import event_routes, routes  # noqa: F401  (importing them registers them)
from .connections import peer_of
from .openapi import document
from .registry import ROUTES, Call, Route

_LARGEST_BODY = 512 << 20
_PARSED_IN_PLACE = 1 << 16
_LONGEST_TOKEN = 200
_STATUSES = ((CursorExpiredError, 410), (InputError, 400), (ForbiddenError, 403), (UnknownJobError, 404))


def _json(value: object, status: int = 200) -> Response:
    # Escaped to ASCII, since arguments and environments may hold bytes that are not UTF-8.
    return Response(json.dumps(value), status, media_type="application/json")


def _failure(request: Request, error: Exception) -> Response:
    if isinstance(error, JobyardError):
        status = next((status for kind, status in _STATUSES if isinstance(error, kind)), 503)
        return _json({"error": error.kind, "message": str(error)}, status)
    if isinstance(error, HTTPException):
        message = f"{error.detail}: {request.method} {request.url.path}\n  /v1/openapi.json lists the routes"
        return _json({"error": InputError.kind, "message": message}, error.status_code)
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
    async def endpoint(request: Request) -> Response:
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
        result = await route.handler(Call(manager, {**values, **request.path_params}, token, caller, request))
        return result if isinstance(result, Response) else _json(result)

    return endpoint


def make_app(manager: Manager) -> Starlette:
    served = [
        routing.Route(route.path, _endpoint(manager, route), methods=[route.method]) for route in ROUTES
    ]
    served.append(routing.Route("/v1/openapi.json", lambda request: _json(document())))
    handled = (JobyardError, HTTPException, ClientDisconnect, Exception)
    return Starlette(routes=served, exception_handlers=dict.fromkeys(handled, _failure))
