"""The routes for the objects of `jobyard list`, and for reports."""

from __future__ import annotations

import json
from collections.abc import Callable
from typing import Any, TypeVar

from starlette.responses import Response

from jobyard import clock
from jobyard.manager.objects import graph, metrics, submissions, timeline, usage
from jobyard.manager.objects.effort import Effort
from jobyard.model import exports
from jobyard.store.reader import Reader

from .fields import Fields
from .registry import TRAFFIC, Call, integer_field, route, text_field

T = TypeVar("T")

_SOURCE = {"source": text_field("An attached pool, whose jobs are read in place of the yard's")}
_POOL = {"source": text_field("`yard`, an attached pool or an HTCondor engine; by default, all of them")}
_JOBS = integer_field("How many of its jobs to sum up in `jobs`", 0, submissions.MOST_JOBS)
_TIME = "seconds since 1970, ISO 8601, or how long ago, such as 2h"


async def _read(call: Call, question: Callable[[Reader], T]) -> T:
    return await call.manager.events.sources.read(call.values.pop("source", None), question, call.caller)


@route(
    "GET",
    "/submissions",
    "A page of workflows, batches and clusters, the one that last gained a cluster first",
    Fields(
        {
            **_SOURCE,
            "scope": text_field(
                "Those with unfinished jobs, those without, or both",
                enum=("queue", "history", "all"),
                default="all",
            ),
            "owner": text_field("Only this user's"),
            "name": text_field("Only batches of this name"),
            "jobs": {**_JOBS, "default": 0},
            "limit": integer_field("The most in this page", 1, submissions.LARGEST_PAGE, default=100),
            "page": text_field("The Next-Page header of the page before"),
        }
    ),
    returns="array",
)
async def _submissions(call: Call) -> Response:
    def page(store: Reader) -> Response:
        rows, token = submissions.page(store, call.caller, submissions.Query(**call.values))
        headers = {"Next-Page": token} if token else {}
        return Response(json.dumps(rows), media_type="application/json", headers=headers)

    return await _read(call, page)


@route(
    "GET",
    "/submissions/{id}",
    "One submission, by its id or that of any of its clusters or jobs",
    Fields({**_SOURCE, "jobs": {**_JOBS, "default": 100}}),
)
async def _submission(call: Call) -> Any:
    return await _read(
        call, lambda store: submissions.one(store, call.caller, call.values["id"], call.values["jobs"])
    )


@route(
    "GET", "/submitters", "Each user who has jobs, with counts and what they use", Fields(_SOURCE), "array"
)
async def _submitters(call: Call) -> Any:
    return await call.manager.objects.submitters(call.caller, call.values["source"])


@route("GET", "/slots", "This machine's slots, and those of HTCondor pools", Fields(_POOL), "array")
async def _slots(call: Call) -> Any:
    return await call.manager.objects.slots(call.caller, call.values["source"])


@route("GET", "/daemons", "The yard's processes, and the daemons of HTCondor pools", Fields(_POOL), "array")
async def _daemons(call: Call) -> Any:
    return await call.manager.objects.daemons(call.caller, call.values["source"])


@route("GET", "/engines", "Each engine that is configured or in use, with its health", Fields(), "array")
async def _engines(call: Call) -> Any:
    return await call.manager.objects.engines(call.caller)


@route(
    "GET",
    "/usage",
    "CPU and GPU hours, waiting time and memory, by owner, batch and period",
    Fields(
        {
            **_SOURCE,
            "by": {
                "type": "array",
                "description": "What has rows of its own; `none` gives the total",
                "items": {"type": "string", "enum": (*exports.GROUPS, "none")},
                "default": ["owner"],
            },
            "period": text_field("Each has rows of its own", enum=exports.PERIODS, default="all"),
            "since": text_field(f"From this time's hour on: {_TIME}"),
            "until": text_field("Up to this time, rounded up to an hour"),
            "owner": text_field("Only this user's jobs"),
            "batch": text_field("Only jobs with this batch name"),
            "timezone": text_field(
                "Of periods and dates, such as UTC; by default, the manager's", maxLength=100
            ),
            "format": text_field(
                "CSV is safe to open in a spreadsheet", enum=("json", "csv"), default="json"
            ),
        }
    ),
    returns="array",
)
async def _usage(call: Call) -> Response:
    is_csv, source = call.values.pop("format") == "csv", call.values.pop("source")

    def report(store: Reader, effort: Effort) -> Response:
        query = usage.Query(**call.values)
        rows = usage.report(store, call.caller, query, clock.now(), effort)
        if is_csv:
            return Response(exports.as_csv(query.columns(), rows), media_type="text/csv")
        return Response(json.dumps(rows), media_type="application/json")

    return await call.manager.objects.report(call.caller, source, report)


@route(
    "GET",
    "/timeline",
    "Jobs waiting and running, and the CPUs and GPUs that they held, over time",
    Fields(
        {
            **_SOURCE,
            "since": text_field(f"Its start: {_TIME}", default="1h"),
            "until": text_field("Its end; by default, now"),
            "points": integer_field("The most steps", 1, timeline.MOST_POINTS, default=120),
        }
    ),
)
async def _timeline(call: Call) -> Any:
    return await call.manager.objects.timeline(call.caller, **call.values)


@route(
    "GET",
    "/workflows/{id}/graph",
    "A workflow's nodes with their states, and the joins between them",
    Fields(
        {"limit": integer_field("The most nodes, as they were declared", 1, graph.MOST_NODES, default=2000)}
    ),
)
async def _graph(call: Call) -> Any:
    return await call.read(
        lambda store: graph.graph(store, call.caller, call.values["id"], call.values["limit"])
    )


@route(
    "GET",
    "/metrics",
    "Metrics for Prometheus",
    Fields({"format": text_field("Prometheus's own, or JSON", enum=("text", "json"), default="text")}),
    returns="text",
)
async def _metrics(call: Call) -> Any:
    found = await metrics.gather(call.manager, call.caller, TRAFFIC)
    if call.values["format"] == "json":
        return found
    return Response(exports.as_prometheus(found), media_type=exports.PROMETHEUS_TYPE)
