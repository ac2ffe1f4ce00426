"""The OpenAPI document, made from the routes."""

from typing import Any

from jobyard import __version__

from .fields import Schema
from .registry import ROUTES, Route

_ERROR: Schema = {
    "type": "object",
    "properties": {"error": {"type": "string"}, "message": {"type": "string"}},
    "required": ["error", "message"],
}
_FAILURES = {
    "400": "Bad input",
    "403": "It is another user's",
    "404": "No such job",
    "410": "The cursor has expired",
    "503": "The yard cannot be used now",
}
_TOKEN = {
    "name": "Idempotency-Key",
    "in": "header",
    "description": "A request that is sent again with the same key, within a week, is not done twice",
    "schema": {"type": "string", "maxLength": 200},
}


def document() -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {"openapi": "3.1.0", "info": {"title": "jobyard", "version": __version__}, "paths": paths}


def _json(schema: Schema) -> dict[str, Any]:
    return {"content": {"application/json": {"schema": schema}}}


def _operation(route: Route) -> dict[str, Any]:
    responses = {status: {"description": text, **_json(_ERROR)} for status, text in _FAILURES.items()}
    stream = {"content": {"text/event-stream": {"schema": {"type": "string"}}}}
    content = stream if route.returns == "stream" else _json({"type": route.returns})
    operation: dict[str, Any] = {
        "summary": route.summary,
        "parameters": [],
        "responses": {"200": {"description": "Done", **content}, **responses},
    }
    if "{id}" in route.path:
        operation["parameters"].append(
            {"name": "id", "in": "path", "required": True, "schema": {"type": "string"}}
        )
    if route.reads_lines:
        operation["requestBody"] = {"content": {"text/plain": {"schema": {"type": "string"}}}}
    if route.method == "GET" or route.reads_lines:
        operation["parameters"] += (
            {"name": n, "in": "query", "schema": s} for n, s in route.fields.schemas.items()
        )
    else:
        operation["parameters"].append(_TOKEN)
        operation["requestBody"] = _json(route.fields.schema())
    return operation
