"""JSON Schemas of the replies. An object may gain keys."""

from __future__ import annotations

from jobyard.manager.actions import ACTIONS
from jobyard.manager.objects.graph import STATES as NODE_STATES
from jobyard.model.job import State

from .fields import Schema

TEXT: Schema = {"type": "string"}
_WHOLE: Schema = {"type": "integer"}
_NUMBER: Schema = {"type": "number"}
_FLAG: Schema = {"type": "boolean"}


def ref(name: str) -> Schema:
    return {"$ref": f"#/components/schemas/{name}"}


def _list(item: Schema) -> Schema:
    return {"type": "array", "items": item}


def _map(value: Schema) -> Schema:
    return {"type": "object", "additionalProperties": value}


def _or_null(schema: Schema) -> Schema:
    return (
        {**schema, "type": [schema["type"], "null"]}
        if "type" in schema
        else {"anyOf": [schema, {"type": "null"}]}
    )


def _one_of(*words: str) -> Schema:
    return {**TEXT, "enum": list(words)}


def _object(always: dict[str, Schema], **sometimes: Schema) -> Schema:
    """A key of `always` may be several names, which share its schema."""
    required = {name: schema for names, schema in always.items() for name in names.split()}
    return {"type": "object", "properties": required | sometimes, "required": list(required)}


_TEXTS, _MAYBE_TEXT, _MAYBE_NUMBER = _list(TEXT), _or_null(TEXT), _or_null(_NUMBER)
_TIME = {**_MAYBE_NUMBER, "description": "Seconds since 1970"}
_MEMORY = {**_MAYBE_NUMBER, "description": "Megabytes"}
_COUNTS, _NODE_COUNTS, _RESOURCES = ref("Counts"), ref("NodeCounts"), ref("Resources")
_BY_STATE = {state.name.lower(): {**_WHOLE, "minimum": 0} for state in State}
_GRADE = _one_of("ok", "warning", "error")
_HEALTH = {"health": _GRADE, "problem": _MAYBE_TEXT}
_FOR_A_POOL = {**_MAYBE_TEXT, "description": "Null in a row that tells why its source has no others"}

SCHEMAS: dict[str, Schema] = {
    "Error": _object({"error message": TEXT}),
    "Ad": {
        "type": "object",
        "description": 'Attributes, with HTCondor\'s names and codes. An expression is {"expr": text}. '
        "Any of them may be absent, and in an attached pool may have any type",
        "examples": [{"ClusterId": 7, "ProcId": 0, "JobStatus": 4, "Owner": "ada", "ExitCode": 0}],
    },
    "Counts": _object(_BY_STATE),
    "NodeCounts": _object({**_BY_STATE, "futile": {**_WHOLE, "description": "An ancestor has failed"}}),
    "Resources": _object({"cpus gpus": _MAYBE_NUMBER, "memory": _MEMORY}),
    "Status": _object(
        {
            "version default_engine": TEXT,
            "pid started": _WHOLE,
            "machine": _object({"cpus memory": _WHOLE, "gpus": _TEXTS, "ad": ref("Ad")}),
            "standstill": _MAYBE_TEXT,
            "shared": _FLAG,
            "caller": _object({"name": TEXT, "admin": _FLAG, "limits": _map(_NUMBER)}),
            "locations": _map(TEXT),
            "engines": _map(_object({"name kind": TEXT})),
        }
    ),
    "Batch": _object(
        {
            "name owner": _MAYBE_TEXT,
            "command": _TEXTS,
            "submitted": _TIME,
            "clusters": _list(_WHOLE),
            "counts": _COUNTS,
        },
        nodes=_NODE_COUNTS,
    ),
    "Summary": _object(
        {
            "batches": _list(ref("Batch")),
            "batch_count left_in_queue": _WHOLE,
            "counts": _COUNTS,
            "cursor": TEXT,
        },
        nodes=_NODE_COUNTS,
    ),
    "Explanation": _object(
        {"job state reason": TEXT, "count": _WHOLE, "note": _MAYBE_TEXT, "next_steps": _TEXTS},
        workflow=TEXT,
        details=_TEXTS,
        node=TEXT,
        script=_one_of("PRE", "POST"),
    ),
    "Checkpoint": _object({"job path": TEXT, "generation size": _WHOLE, "time work": _NUMBER}),
    "Progress": _object(
        {"counts": _COUNTS, "settled succeeded": _FLAG, "obstacle": _MAYBE_TEXT, "unsuccessful": _TEXTS},
        nodes=_NODE_COUNTS,
    ),
    "ActionResult": _object(
        {"changed": _WHOLE, "unaffected": _list(_object({"id": TEXT, "states": _TEXTS})), "warnings": _TEXTS},
        nodes=_WHOLE,
    ),
    "Event": _object(
        {"cursor time source type": TEXT, "job": _MAYBE_TEXT, "attrs": ref("Ad")},
        owner=_MAYBE_TEXT,
        file=TEXT,
    ),
    "Consumer": _object(
        {
            "name cursor": TEXT,
            "acknowledged": _NUMBER,
            "kind": _one_of("consumer", "sink"),
            "owner": _MAYBE_TEXT,
            "behind": _WHOLE,
            **_HEALTH,
        }
    ),
    "Source": _object(
        {
            "name owner": TEXT,
            "kind": _one_of("logs", "schedd"),
            "patterns warnings": _TEXTS,
            "files": _WHOLE,
            "caught_up": _FLAG,
            **_HEALTH,
        },
        spool=TEXT,
        history=_MAYBE_TEXT,
        condor_config=_MAYBE_TEXT,
        jobs=_object({"queued finished": _WHOLE}),
        updated=_TIME,
    ),
    "Submission": _object(
        {
            "id": TEXT,
            "kind": _one_of("workflow", "batch", "cluster"),
            "name owner": _MAYBE_TEXT,
            "command ids": _TEXTS,
            "where": {**_MAYBE_TEXT, "description": "With `ids`, it picks out exactly its jobs"},
            "submitted": _TIME,
            "counts": _COUNTS,
            "clusters": {**_list(_WHOLE), "description": "The newest 100"},
            "cluster_count": _WHOLE,
            **_HEALTH,
        },
        nodes=_NODE_COUNTS,
        jobs=_list(ref("Ad")),
    ),
    "Submitter": _object(
        {
            "name": _MAYBE_TEXT,
            "counts": _COUNTS,
            "using": _RESOURCES,
            "limits": _map(_NUMBER),
            "last_submitted": _TIME,
            "last_day": _object({"jobs cpu_hours gpu_hours": _NUMBER}),
            **_HEALTH,
        }
    ),
    "Slot": _object(
        {
            "name": _FOR_A_POOL,
            "source": TEXT,
            "machine type state activity job owner": _MAYBE_TEXT,
            "cpus gpus load": _MAYBE_NUMBER,
            "memory": _MEMORY,
            "total": _RESOURCES,
            "since": _TIME,
            **_HEALTH,
        }
    ),
    "Engine": _object(
        {
            "name kind": TEXT,
            "default": _FLAG,
            "waiting active": _WHOLE,
            "settings": {"type": "object"},
            **_HEALTH,
        }
    ),
    "Daemon": _object(
        {
            "name": _FOR_A_POOL,
            "source": TEXT,
            "type machine version": _MAYBE_TEXT,
            "pid": _MAYBE_NUMBER,
            "started": _TIME,
            "statistics": _map(_NUMBER),
            **_HEALTH,
        }
    ),
    "Usage": _object(
        {
            "jobs succeeded failed removed started": _WHOLE,
            "wall_hours cpu_hours cpu_hours_used gpu_hours wait_hours": _NUMBER,
            "mean_wait_seconds": _MAYBE_NUMBER,
            "memory_requested memory_used": _MEMORY,
        },
        period=TEXT,
        owner=_MAYBE_TEXT,
        batch=_MAYBE_TEXT,
    ),
    "Timeline": _object(
        {
            "since until step": _WHOLE,
            "counts": _COUNTS,
            "using": _RESOURCES,
            "capacity": _or_null(_RESOURCES),
            "times finished failed": _list(_WHOLE),
            "waiting running cpus gpus": _list(_NUMBER),
        }
    ),
    "Node": _object(
        {
            "name kind": TEXT,
            "state": _one_of(*NODE_STATES),
            "cluster": _or_null(_WHOLE),
            "retries": _WHOLE,
            "details": _MAYBE_TEXT,
        }
    ),
    "Graph": _object(
        {
            "id node_count": _WHOLE,
            "name": _MAYBE_TEXT,
            "state": _one_of(*(state.name.lower() for state in State)),
            "counts": _object(dict.fromkeys(NODE_STATES, _WHOLE)),
            "truncated": _FLAG,
            "nodes": _list(ref("Node")),
            "joins": _list(
                _object({"parents children": {**_list(_WHOLE), "description": "Indexes into `nodes`"}})
            ),
        }
    ),
    "Metric": _object(
        {
            "name help": TEXT,
            "type": _one_of("gauge", "counter"),
            "samples": _list(_object({"labels": _map(TEXT), "value": _NUMBER})),
        }
    ),
}

_NOTHING = _object({})

REPLIES: dict[str, Schema] = {
    "GET /status": ref("Status"),
    "GET /jobs": _list(ref("Ad")),
    "GET /jobs/{id}": ref("Ad"),
    "GET /jobs/{id}/why": _list(ref("Explanation")),
    "GET /jobs/{id}/checkpoints": _list(ref("Checkpoint")),
    "GET /jobs/{id}/output": _object(
        {"data": {**TEXT, "contentEncoding": "base64"}, "size": _or_null(_WHOLE)}
    ),
    "GET /summary": ref("Summary"),
    "POST /clusters": _object({"id": _WHOLE}),
    "POST /submissions": _object({"clusters": _list(_object({"id count": _WHOLE})), "warnings": _TEXTS}),
    "POST /workflows": _object({"id": _WHOLE, "is_new": _FLAG, "warnings": _TEXTS}),
    **{f"POST /actions/{name}": ref("ActionResult") for name in (*ACTIONS, "edit")},
    "POST /wait": ref("Progress"),
    "GET /consumers": _list(ref("Consumer")),
    **{f"POST /consumers/{name}": _NOTHING for name in ("acknowledge", "receipts", "move", "forget")},
    "GET /sources": _list(ref("Source")),
    "POST /sources/attach": ref("Source"),
    "POST /sources/detach": _NOTHING,
    "GET /submissions": _list(ref("Submission")),
    "GET /submissions/{id}": ref("Submission"),
    "GET /submitters": _list(ref("Submitter")),
    "GET /slots": _list(ref("Slot")),
    "GET /engines": _list(ref("Engine")),
    "GET /daemons": _list(ref("Daemon")),
    "GET /usage": _list(ref("Usage")),
    "GET /timeline": ref("Timeline"),
    "GET /workflows/{id}/graph": ref("Graph"),
    "GET /metrics": _list(ref("Metric")),
}
"""Of each route's JSON."""

_SENT_EVENT = _object(
    {"data": {**TEXT, "contentMediaType": "application/json", "contentSchema": ref("Event")}}, id=TEXT
)
OTHER_FORMS = {
    "GET /events": {
        "text/event-stream": {"schema": {**_SENT_EVENT, "description": "Each event of the stream"}}
    },
    "GET /usage": {"text/csv": {"schema": TEXT}},
    "GET /metrics": {"text/plain": {"schema": TEXT}},
}

_NEXT_PAGE = {"Next-Page": "Pass it as `page`. The last page has none"}
_CURSOR = {"Event-Cursor": "The events after it tell all that has changed since"}
HEADERS = {"GET /jobs": _NEXT_PAGE | _CURSOR, "GET /submissions": _NEXT_PAGE, "GET /events": _CURSOR}
