"""The route that starts a workflow. Once it has an id, those for jobs apply to it."""

from __future__ import annotations

from typing import Any

from jobyard.manager.workflows.submitting import Request
from jobyard.model.workflow import Origin

from .fields import Fields
from .registry import Call, integer_field, list_field, route, text_field


def _flag(description: str) -> dict[str, Any]:
    return {"type": "boolean", "description": description, "default": False}


@route(
    "POST",
    "/workflows",
    "Private. Starts a workflow, or carries on the last one of the same files and directory",
    Fields(
        {
            "dag": text_field("The DAG as jobyard's client has parsed it, as JSON text"),
            "files": list_field("The real paths of the files that it came from", {"type": "string"}),
            "cwd": text_field("The directory that its relative paths start from"),
            "environment": {
                "type": "object",
                "description": "For its scripts, for getenv in its submit files, and to find a cluster by",
                "additionalProperties": {"type": "string"},
                "default": {},
            },
            "umask": integer_field("For its jobs and files", 0, 0o777, default=0o022),
            "assignments": list_field("NAME=VALUE, for every node's submit file", {"type": "string"}),
            "attributes": {"type": "object", "description": "For its own job", "default": {}},
            "engine": text_field("Where its nodes' jobs run; by default, the yard's default_engine"),
            "name": text_field("The batch name", maxLength=4000),
            "force": _flag("Run every node, whatever an earlier run did"),
            "always_run_post": _flag("Run a POST script even after a PRE script has failed"),
            "began": {
                "type": "number",
                "description": "When the command began. A run that has succeeded since then is not repeated",
            },
        },
        required=("dag", "files", "cwd"),
    ),
)
async def _submit_workflow(call: Call) -> Any:
    values = call.values
    names = ("cwd", "environment", "umask", "assignments", "always_run_post", "name")
    request = Request(
        call.caller,
        values.pop("dag"),
        Origin(*(values[name] for name in names)),
        values["files"],
        values["attributes"],
        values["force"],
        values["began"] or float("inf"),
        call.token,
    )
    return await call.manager.submit_workflow(request, values["engine"])
