"""The routes for events, consumers and sources."""

from __future__ import annotations

import contextlib
from typing import Any

from starlette.requests import ClientDisconnect

from jobyard.errors import InputError
from jobyard.manager.objects.health import with_health
from jobyard.model.subscription import Selection, check_name, parse_since
from jobyard.store.sources import Schedd

from .fields import Fields
from .registry import IDS, Call, list_field, route, text_field
from .stream import EventStream, until_the_first_ends

_LONGEST_RECEIPTS = 200
_CONSUMER = text_field("A name under which the yard remembers how far you have read")


@route(
    "GET",
    "/events",
    "A stream of server-sent events, each with its cursor as its id. Last-Event-ID outranks `after`",
    Fields(
        {
            "ids": IDS,
            "after": text_field("A cursor, or `now`, or `oldest`. It moves a consumer there"),
            "since": text_field("Only events from this time on: seconds since 1970, ISO 8601, or such as 2h"),
            "consumer": _CONSUMER,
            "where": text_field("A ClassAd expression over the event's attributes, and then its job's"),
            "source": text_field("`yard`, an attached source, or `all`", default="yard"),
            "follow": {
                "type": "boolean",
                "description": "False ends it once it has caught up",
                "default": True,
            },
        }
    ),
    returns="stream",
)
async def _events(call: Call) -> EventStream:
    values, manager, caller = call.values, call.manager, call.caller
    since = None if values["since"] is None else parse_since(values["since"])
    selection = Selection(values["ids"], values["where"], values["source"], since)
    resumed = call.request.headers.get("Last-Event-ID") or None
    feed = await manager.events.open(caller, selection, values["consumer"], values["after"], resumed)

    async def has_same_rights() -> bool:
        return await manager.caller(caller.uid) == caller

    return EventStream(manager.events.hub, feed, values["follow"], has_same_rights)


@route("GET", "/consumers", "Named consumers and sinks, and how far behind each is", Fields(), "array")
async def _consumers(call: Call) -> Any:
    return with_health(await call.manager.events.consumers(call.caller))


@route(
    "POST",
    "/consumers/acknowledge",
    "Records that a consumer has dealt with every event up to a cursor",
    Fields({"name": _CONSUMER, "cursor": text_field("That of the last event")}, ("name", "cursor")),
)
async def _acknowledge(call: Call) -> Any:
    await call.manager.events.acknowledge(call.caller, call.values["name"], call.values["cursor"])
    return {}


@route(
    "POST",
    "/consumers/receipts",
    "Private. As `acknowledge`, for each cursor in the body, one a line, for as long as the reader goes on",
    Fields({"name": _CONSUMER}, ("name",)),
    reads_lines=True,
)
async def _receipts(call: Call) -> Any:
    events, name, connection = call.manager.events, call.values["name"], object()
    check_name(name, "consumer")

    async def take_in() -> None:
        rest = b""
        with contextlib.suppress(ClientDisconnect):
            async for chunk in call.request.stream():
                *lines, rest = (rest + chunk)[-_LONGEST_RECEIPTS:].split(b"\n")
                if lines:
                    events.receipts.note(call.caller, name, connection, lines[-1].decode("latin-1"))

    await until_the_first_ends(take_in(), events.hub.closed.wait())
    return {}


@route(
    "POST",
    "/consumers/move",
    "Makes a sink go on from a cursor",
    Fields(
        {"name": text_field("sink:NAME"), "cursor": text_field("Or `now`, or `oldest`")}, ("name", "cursor")
    ),
)
async def _move(call: Call) -> Any:
    await call.manager.events.move_sink(call.caller, call.values["name"], call.values["cursor"])
    return {}


@route("POST", "/consumers/forget", "Drops a consumer", Fields({"name": _CONSUMER}, ("name",)))
async def _forget(call: Call) -> Any:
    await call.manager.events.forget(call.caller, call.values["name"], call.token)
    return {}


@route("GET", "/sources", "Attached sources, each with its health", Fields(), "array")
async def _sources(call: Call) -> Any:
    return with_health(await call.manager.events.sources.listing(call.caller))


@route(
    "POST",
    "/sources/attach",
    "Follows HTCondor event logs, or else a schedd's queue and history, as a source, with your rights",
    Fields(
        {
            "name": text_field("The source's name"),
            "logs": list_field("Absolute patterns", {"type": "string", "maxLength": 4096}),
            "schedd": text_field("The absolute path of a schedd's spool directory"),
            "history": text_field("That of its history file, if this lies elsewhere"),
            "environment": {
                "type": "object",
                "description": "PATH and CONDOR_CONFIG, with which to ask that pool's collector",
                "additionalProperties": {"type": "string", "maxLength": 65536},
            },
        },
        ("name",),
    ),
)
async def _attach(call: Call) -> Any:
    values, sources = call.values, call.manager.events.sources
    if (values["schedd"] is None) == (not values["logs"]):
        raise InputError("a source has either logs or a schedd\n  attach each under a name of its own")
    if values["schedd"] is not None:
        schedd = Schedd(values["schedd"], values["history"], values["environment"] or {})
        return with_health([await sources.attach_schedd(call.caller, values["name"], schedd)])[0]
    if values["history"] is not None or values["environment"]:
        raise InputError("history and environment go with a schedd, and not with logs")
    return with_health([await sources.attach(call.caller, values["name"], values["logs"])])[0]


@route(
    "POST", "/sources/detach", "Stops following a source", Fields({"name": text_field("Its name")}, ("name",))
)
async def _detach(call: Call) -> Any:
    await call.manager.events.sources.detach(call.caller, call.values["name"], call.token)
    return {}
