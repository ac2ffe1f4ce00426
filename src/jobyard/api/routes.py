"""The routes for jobs."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

from starlette.responses import Response

from jobyard.manager import listings, pages
from jobyard.manager.actions import ACTIONS, Targets
from jobyard.manager.cursors import current_cursor
from jobyard.manager.pace import Pace
from jobyard.manager.selection import first_job
from jobyard.model.ids import parse_id
from jobyard.model.submission import MAX_JOBS, ClusterSpec
from jobyard.store.events import YARD
from jobyard.store.reader import Reader

from . import workflow_routes  # noqa: F401  (importing it registers its route)
from .fields import Fields
from .registry import IDS, Call, integer_field, list_field, route, text_field

T = TypeVar("T")

_SOURCE = text_field("An attached schedd whose jobs are meant; by default, the yard's own")
_WHERE = text_field("A ClassAd expression that a job must satisfy")
_ENGINE = text_field("Where the jobs run; by default, the yard's default_engine")
ENVIRONMENT = {
    "type": "object",
    "description": "PATH, SLURM_CONF and the like, by which a cluster is found; by default, the manager's",
    "additionalProperties": {"type": "string", "maxLength": 1 << 16},
    "default": {},
}
_CLUSTER_ID = integer_field("A cluster id", 1, 999_999_999)
_TARGETS = {
    "ids": IDS,
    "where": _WHERE,
    "all": {"type": "boolean", "description": "Every job", "default": False},
}
_CLUSTER = Fields(
    {
        "id": {**_CLUSTER_ID, "description": "From POST /v1/clusters; left out, the next one is taken"},
        "count": integer_field("How many jobs", 1, MAX_JOBS, default=1),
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


async def _read(call: Call, source: str | None, question: Callable[[Reader], T]) -> T:
    return await call.manager.events.sources.read(source, question, call.caller)


@route("GET", "/status", "The manager's version and pid, and what the machine has", Fields())
async def _status(call: Call) -> Any:
    return call.manager.status(call.caller)


@route(
    "GET",
    "/jobs",
    "A page of ads. While the reply has a Next-Page header, there may be more, even after an empty page. "
    "The events after the first page's Event-Cursor header tell all that has changed since",
    Fields(
        {
            "ids": IDS,
            "scope": text_field("Unfinished jobs, finished ones, or both", enum=pages.SCOPES, default="all"),
            "where": _WHERE,
            "state": list_field("Only jobs in these states", {"type": "string", "enum": pages.STATES}),
            "order": text_field(
                "An attribute, with - in front for the greatest first; jobs that lack it come last. "
                "By default ClusterId, but the whole history has the last to finish first"
            ),
            "source": _SOURCE,
            "attrs": list_field("The attributes to give; by default, all", {"type": "string"}),
            "limit": integer_field("The most ads in this page", 1, pages.LARGEST_PAGE, default=1000),
            "page": text_field("The Next-Page header of the page before"),
        }
    ),
    returns="array",
)
async def _jobs(call: Call) -> Response:
    source = call.values.pop("source")
    page, headers = pages.Page(pages.Query(**call.values)), dict[str, str]()

    def fill(store: Reader, pace: Pace) -> bool:
        headers.setdefault("Event-Cursor", current_cursor(store))
        return page.fill(store, pace)

    await call.manager.store.lanes.run(
        lambda pace: _read(call, source, lambda store: fill(store, pace)), call.request.is_disconnected
    )
    headers |= {"Next-Page": page.token} if page.token else {}
    return Response(page.json, media_type="application/json", headers=headers)


@route(
    "GET",
    "/jobs/{id}",
    "One job's whole ad, live or finished. A cluster id gives its first job",
    Fields({"source": _SOURCE}),
)
async def _job(call: Call) -> Any:
    job_id = parse_id(call.values["id"])
    return await _read(call, call.values["source"], lambda store: first_job(store, job_id).ad())


@route(
    "GET",
    "/jobs/{id}/why",
    "Why it waits, is held or failed: one job of each state",
    Fields({"source": _SOURCE}),
    "array",
)
async def _why(call: Call) -> Any:
    if (source := call.values["source"]) not in (None, YARD):
        return await call.manager.events.sources.explain(source, call.caller, call.values["id"])
    return await call.manager.explain(call.caller, call.values["id"])


@route("GET", "/jobs/{id}/checkpoints", "Those that are kept of each job, newest first", Fields(), "array")
async def _checkpoints(call: Call) -> Any:
    return await call.read(lambda store: listings.checkpoints(store, call.caller, call.values["id"]))


@route(
    "GET",
    "/jobs/{id}/output",
    "A part of one job's output, as base64 `data`, and the `size` of the whole; null if there is no file",
    Fields(
        {
            "stream": text_field("Which output", enum=("stdout", "stderr"), default="stdout"),
            "offset": integer_field("The first byte", 0, 2**59, default=0),
            "limit": integer_field("The most bytes", 0, 8 << 20, default=1 << 20),
        }
    ),
)
async def _output(call: Call) -> Any:
    values = call.values
    attribute = "Err" if values["stream"] == "stderr" else "Out"
    return await call.manager.output(call.caller, values["id"], attribute, values["offset"], values["limit"])


@route(
    "GET",
    "/summary",
    "Jobs counted by batch and state",
    Fields(
        {
            "ids": {
                **IDS,
                "description": "Only the clusters of these jobs; by default, all with unfinished jobs",
            },
            "source": _SOURCE,
            "also": list_field("Private. Clusters to include although they have finished", _CLUSTER_ID),
            "limit": integer_field(
                "The most batches to list; all are counted", 0, pages.LARGEST_PAGE, default=1000
            ),
        }
    ),
)
async def _summary(call: Call) -> Any:
    source = call.values.pop("source")
    return await _read(call, source, lambda store: listings.summary(store, **call.values))


@route(
    "POST",
    "/clusters",
    "Reserves a cluster id, for jobs whose attributes mention it",
    Fields({"engine": _ENGINE}),
)
async def _reserve(call: Call) -> Any:
    return {"id": await call.manager.reserve_cluster(call.caller, call.values["engine"])}


@route(
    "POST",
    "/submissions",
    "Queues jobs, all or none. The reply comes once they are on disk",
    Fields(
        {
            "clusters": list_field("The clusters to queue", _CLUSTER.schema()),
            "after": {**IDS, "description": "Jobs that must succeed first"},
            "engine": _ENGINE,
            "environment": ENVIRONMENT,
        },
        required=("clusters",),
    ),
)
async def _submit(call: Call) -> Any:
    specs = [ClusterSpec(**cluster) for cluster in call.values["clusters"]]
    after, engine, environment = (call.values[name] for name in ("after", "engine", "environment"))
    return await call.manager.submit(call.caller, specs, after, engine, environment, call.token)


def _targets(call: Call) -> Targets:
    values = call.values
    return Targets(call.caller, values["ids"], values["where"], values["all"], values.get("nodes", []))


def _add_action(name: str) -> None:
    more = {"reason": text_field("Recorded in the job and its event", maxLength=4000)}
    if name == "retry":
        more["nodes"] = list_field("Of a workflow: run these and their descendants again", {"type": "string"})
    fields = Fields({**_TARGETS, **more})

    @route(
        "POST",
        f"/actions/{name}",
        f"Does what `jobyard {name.replace('checkpoint', 'checkpoint request')}` does",
        fields,
    )
    async def act(call: Call) -> Any:
        return await call.manager.act(name, _targets(call), call.values["reason"], call.token)


for _name in ACTIONS:
    _add_action(_name)


@route(
    "POST",
    "/actions/edit",
    "Changes attributes of unfinished jobs",
    Fields(
        {**_TARGETS, "values": {"type": "object", "description": "New values; null removes one"}}, ("values",)
    ),
)
async def _edit(call: Call) -> Any:
    return await call.manager.edit(_targets(call), call.values["values"], call.token)


@route(
    "POST",
    "/wait",
    "Replies when none of the jobs can go further, or after `seconds`, with their counts by state",
    Fields(
        {
            "ids": {**IDS, "description": "By default, each of your clusters with unfinished jobs"},
            "seconds": {"type": "number", "minimum": 0, "maximum": 3600, "default": 30},
        }
    ),
)
async def _wait(call: Call) -> Any:
    return await call.manager.wait(call.caller, call.values["ids"], call.values["seconds"])
