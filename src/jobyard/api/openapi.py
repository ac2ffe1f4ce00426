"""The OpenAPI document, made from the routes."""

import re
from typing import Any

from jobyard import __version__

from .fields import Schema
from .registry import ROUTES, Route
from .replies import HEADERS, OTHER_FORMS, REPLIES, SCHEMAS, TEXT, ref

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
    "schema": {**TEXT, "maxLength": 200},
}
_RESUMED = {
    "name": "Last-Event-ID",
    "in": "header",
    "description": "The cursor to go on from",
    "schema": TEXT,
}
_ID = {"name": "id", "in": "path", "required": True, "description": "Such as 7 or 7.0", "schema": TEXT}
_INFO = {
    "title": "jobyard",
    "version": __version__,
    "description": "Served on the Unix socket that `jobyard daemon status` names. Replies may gain keys. "
    "A route or field that is described as private is for jobyard's own client, and may change.",
}


def document() -> dict[str, Any]:
    paths: dict[str, dict[str, Any]] = {}
    for route in ROUTES:
        paths.setdefault(route.path, {})[route.method.lower()] = _operation(route)
    return {"openapi": "3.1.0", "info": _INFO, "paths": paths, "components": {"schemas": SCHEMAS}}


def _json(schema: Schema) -> dict[str, Any]:
    return {"application/json": {"schema": schema}}


def _success(name: str) -> dict[str, Any]:
    content = (_json(REPLIES[name]) if name in REPLIES else {}) | OTHER_FORMS.get(name, {})
    headers = {
        header: {"description": text, "schema": TEXT} for header, text in HEADERS.get(name, {}).items()
    }
    return {"description": "Done", "content": content, **({"headers": headers} if headers else {})}


def _operation(route: Route) -> dict[str, Any]:
    name = f"{route.method} {route.path.removeprefix('/v1')}"
    failures = {
        status: {"description": text, "content": _json(ref("Error"))} for status, text in _FAILURES.items()
    }
    operation: dict[str, Any] = {
        "operationId": re.sub(r"\W+", "_", name.lower().replace("{id}", "one")),
        "summary": route.summary,
        "parameters": [_ID] * ("{id}" in route.path) + [_RESUMED] * (route.returns == "stream"),
        "responses": {"200": _success(name), **failures},
    }
    if route.reads_lines:
        operation["requestBody"] = {"content": {"text/plain": {"schema": TEXT}}}
    if route.method == "GET" or route.reads_lines:
        operation["parameters"] += (
            {"name": field, "in": "query", "required": field in route.fields.required, "schema": schema}
            for field, schema in route.fields.schemas.items()
        )
    else:
        operation["parameters"].append(_TOKEN)
        operation["requestBody"] = {
            "required": bool(route.fields.required),
            "content": _json(route.fields.schema()),
        }
    return operation
