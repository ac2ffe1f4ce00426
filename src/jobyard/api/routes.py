"""The routes under /v1."""

from __future__ import annotations

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from starlette.responses import Response

from jobyard.manager import listings
from jobyard.manager.actions import ACTIONS, Targets
from jobyard.manager.selection import first_job
from jobyard.manager.service import Manager
from jobyard.model.ids import parse_id
from jobyard.model.submission import MAX_JOBS, ClusterSpec

from .fields import Fields, Schema


@dataclass
class Call:
    manager: Manager
    values: dict[str, Any]
    """The fields of the query or the body, and those in the path."""
    token: str | None


Handler = Callable[[Call], Awaitable[Any]]


@dataclass
class Route:
    method: str
    path: str
    summary: str
    fields: Fields
    returns: str
    handler: Handler


ROUTES: list[Route] = []


def _route(
    method: str, path: str, summary: str, fields: Fields, returns: str = "object"
) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        ROUTES.append(Route(method, "/v1" + path, summary, fields, returns, handler))
        return handler

    return register


def _text(description: str, **more: Any) -> Schema:
    return {"type": "string", "description": description, **more}


def _integer(description: str, least: int, most: int, **more: Any) -> Schema:
    return {"type": "integer", "description": description, "minimum": least, "maximum": most, **more}


def _list(description: str, items: Schema) -> Schema:
    return {"type": "array", "description": description, "items": items, "default": []}


_IDS = _list("Job ids, such as 7 or 7.0", {"type": "string"})
_WHERE = _text("A ClassAd expression that a job must satisfy")
_ENGINE = _text("Where the jobs run; by default, the yard's default_engine")
_CLUSTER_ID = _integer("A cluster id", 1, 999_999_999)
_TARGETS = {
    "ids": _IDS,
    "where": _WHERE,
    "all": {"type": "boolean", "description": "Every job", "default": False},
}
_CLUSTER = Fields(
    {
        "id": {**_CLUSTER_ID, "description": "From POST /v1/clusters; left out, the next one is taken"},
        "count": _integer("How many jobs", 1, MAX_JOBS, default=1),
        "ad": {
            "type": "object",
            "description": "The attributes that all its jobs share; at least Cmd and Iwd",
        },
        "varying": {
            "type": "object",
            "description": "Other attributes, each with one value a job; null where a job lacks it",
            "additionalProperties": {"type": "array"},
            "default": {},
        },
    },
    required=("ad",),
)


@_route("GET", "/status", "The manager's version and pid, and what the machine has", Fields())
async def _status(call: Call) -> Any:
    return call.manager.status()


@_route(
    "GET",
    "/jobs",
    "A page of ads. While the reply has a Next-Page header, there may be more, even after an empty page",
    Fields(
        {
            "ids": _IDS,
            "scope": _text("Unfinished jobs, finished ones, or both", enum=listings.SCOPES, default="all"),
            "where": _WHERE,
            "attrs": _list("The attributes to give; by default, all", {"type": "string"}),
            "limit": _integer("The most ads in this page", 1, listings.LARGEST_PAGE, default=1000),
            "page": _text("The Next-Page header of the page before"),
        }
    ),
    returns="array",
)
async def _jobs(call: Call) -> Response:
    ads, token = await call.manager.read(lambda store: listings.page(store, listings.Query(**call.values)))
    return Response(ads, media_type="application/json", headers={"Next-Page": token} if token else None)


@_route(
    "GET", "/jobs/{id}", "One job's whole ad, live or finished. A cluster id gives its first job", Fields()
)
async def _job(call: Call) -> Any:
    return await call.manager.read(lambda store: first_job(store, parse_id(call.values["id"])).ad())


@_route("GET", "/jobs/{id}/why", "Why it waits, is held or failed: one job of each state", Fields(), "array")
async def _why(call: Call) -> Any:
    return await call.manager.explain(call.values["id"])


@_route(
    "GET",
    "/summary",
    "Jobs counted by batch and state",
    Fields(
        {
            "ids": {
                **_IDS,
                "description": "Only the clusters of these jobs; by default, all with unfinished jobs",
            },
            "also": _list("Clusters to include although they have finished", _CLUSTER_ID),
            "limit": _integer(
                "The most batches to list; all are counted", 0, listings.LARGEST_PAGE, default=1000
            ),
        }
    ),
)
async def _summary(call: Call) -> Any:
    return await call.manager.read(lambda store: listings.summary(store, **call.values))


@_route(
    "POST",
    "/clusters",
    "Reserves a cluster id, for jobs whose attributes mention it",
    Fields({"engine": _ENGINE}),
)
async def _reserve(call: Call) -> Any:
    return {"id": await call.manager.reserve_cluster(call.values["engine"])}


@_route(
    "POST",
    "/submissions",
    "Queues jobs, all or none. The reply comes once they are on disk",
    Fields(
        {
            "clusters": _list("The clusters to queue", _CLUSTER.schema()),
            "after": {**_IDS, "description": "Jobs that must succeed first"},
            "engine": _ENGINE,
        },
        required=("clusters",),
    ),
)
async def _submit(call: Call) -> Any:
    specs = [ClusterSpec(**cluster) for cluster in call.values["clusters"]]
    return await call.manager.submit(specs, call.values["after"], call.values["engine"], call.token)


def _targets(call: Call) -> Targets:
    return Targets(call.values["ids"], call.values["where"], call.values["all"])


def _add_action(name: str) -> None:
    fields = Fields({**_TARGETS, "reason": _text("Recorded in the job and its event", maxLength=4000)})

    @_route("POST", f"/actions/{name}", f"Does what `jobyard {name}` does", fields)
    async def act(call: Call) -> Any:
        return await call.manager.act(name, _targets(call), call.values["reason"], call.token)


for _name in ACTIONS:
    _add_action(_name)


@_route(
    "POST",
    "/actions/edit",
    "Changes attributes of unfinished jobs",
    Fields(
        {**_TARGETS, "values": {"type": "object", "description": "New values; null removes one"}}, ("values",)
    ),
)
async def _edit(call: Call) -> Any:
    return await call.manager.edit(_targets(call), call.values["values"], call.token)


@_route(
    "POST",
    "/wait",
    "Replies when none of the jobs can go further, or after `seconds`, with their counts by state",
    Fields(
        {
            "ids": {**_IDS, "description": "By default, every cluster with unfinished jobs"},
            "seconds": {"type": "number", "minimum": 0, "maximum": 3600, "default": 30},
        }
    ),
)
async def _wait(call: Call) -> Any:
    return await call.manager.wait(call.values["ids"], call.values["seconds"])
