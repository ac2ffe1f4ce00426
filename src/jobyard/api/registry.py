"""What a route is, and the list of them all."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any, TypeVar

from starlette.requests import Request

from jobyard.manager.objects.metrics import Traffic
from jobyard.manager.service import Manager
from jobyard.model.access import Caller
from jobyard.store.reader import Reader

from .fields import Fields, Schema

T = TypeVar("T")


@dataclass
class Call:
    manager: Manager
    values: dict[str, Any]
    """The fields of the query or the body, and those in the path."""
    token: str | None
    caller: Caller
    request: Request

    async def read(self, question: Callable[[Reader], T]) -> T:
        """Of the store as the caller may see it."""
        return await self.manager.store.read(question, self.caller)


Handler = Callable[[Call], Awaitable[Any]]


@dataclass
class Route:
    method: str
    path: str
    summary: str
    fields: Fields
    returns: str
    handler: Handler
    reads_lines: bool
    """Its fields are in the query, and it reads its own body, as that arrives."""


ROUTES: list[Route] = []
TRAFFIC = Traffic()


def route(
    method: str, path: str, summary: str, fields: Fields, returns: str = "object", reads_lines: bool = False
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        ROUTES.append(Route(method, "/v1" + path, summary, fields, returns, handler, reads_lines))
        return handler

    return register


def text_field(description: str, **more: Any) -> Schema:
    return {"type": "string", "description": description, **more}


def integer_field(description: str, least: int, most: int, **more: Any) -> Schema:
    return {"type": "integer", "description": description, "minimum": least, "maximum": most, **more}


def list_field(description: str, items: Schema) -> Schema:
    return {"type": "array", "description": description, "items": items, "default": []}


IDS = list_field("Job ids, such as 7 or 7.0", {"type": "string"})
