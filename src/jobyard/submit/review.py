"""Warns of lines that are valid but do not do what their writer expects."""

import re

from jobyard.submit.batch import Batch
from jobyard.submit.commands import BY_SPELLING, family_reason, suggest_command
from jobyard.submit.definitions import Context, Definition
from jobyard.submit.messages import MAX_WARNINGS, closest, shown
from jobyard.submit.queue import Queue
from jobyard.submit.slips import find_slip

_COUNTERS = ("Cluster", "ClusterId", "Process", "ProcId", "JobId", "Item", "ItemIndex")
_SHELL_VARIABLES = ("HOME", "PWD", "USER")
# A workflow defines these for each of its nodes, whether or not the node's file wants them.
_WORKFLOW_MACROS = frozenset(
    {
        "job",
        "retry",
        "max_retry",
        "dag_status",
        "failed_count",
        "dag_parent_names",
        "dagmanjobid",
        "dag_node_name",
    }
)
_UNEXPANDED = re.compile(r"\$\{?(?:Process|ProcId|Cluster|ClusterId)\b\}?|\$\([\w.]++(?![^()]*+[()])")


def review_variables(batch: Batch) -> None:
    variables = list(batch.queue.variables)
    if len(batch.queue.rows) > 1 and variables and not any(map(batch.expander.was_read, variables)):
        cause = f"nothing uses $({variables[0]}), so the items make no difference to the jobs"
        batch.context.warnings.add(batch.queue.place, cause, f"use it, as in `arguments = $({variables[0]})`")


def review_definitions(queues: list[Queue], last: dict[str, Definition], context: Context) -> None:
    """Runs after expansion, which marks the definitions that it reads."""
    in_force = {definition: key for queue in queues for key, definition in queue.definitions.items()}
    for definition in last.values():
        if definition not in in_force and not definition.used:
            cause = f"{definition.name} is set after the last queue statement, so no job gets it"
            context.warnings.add(definition.place, cause, "move it above `queue`")
    for definition, key in in_force.items():
        if definition.used:
            _review_text(definition, key, context)
    _review_undefined(queues, context)
    # Without jobs nothing was expanded, so every line would seem unused.
    if queues := [queue for queue in queues if queue.jobs]:
        _review_unused(queues, {key for definition, key in in_force.items() if definition.used}, context)


def _review_text(definition: Definition, key: str, context: Context) -> None:
    if key == "shell":  # where # and $Name mean something
        return
    if slip := find_slip(definition.text):
        context.warnings.add(
            definition.place, f"{definition.name} {slip[0]}; the text is kept as written", slip[1]
        )
    if "$" in definition.text and (found := _UNEXPANDED.search(definition.text)):
        cause = f"{shown(found[0])} in {definition.name} is not a macro, and stays as written"
        context.warnings.add(definition.place, cause, f"did you mean $({found[0].strip('${}(')})?")


def _review_undefined(queues: list[Queue], context: Context) -> None:
    """An undefined macro is often meant to be empty, so only a likely misspelling is mentioned."""
    if not context.undefined:
        return
    known = {name.lower(): name for name in _COUNTERS}
    for queue in queues[-MAX_WARNINGS:]:
        known |= {key: key for key in (*queue.definitions, *queue.variables) if key not in BY_SPELLING}
    for name, place in list(context.undefined.items())[:MAX_WARNINGS]:
        # Names that differ only in a number, such as arg1 and arg2, are a series and not a slip.
        stem = name.lower().rstrip("0123456789")
        if name in _SHELL_VARIABLES:
            context.warnings.add(place, f"$({name}) is not defined, so it is empty", f"write $ENV({name})")
        elif guess := closest(name, (key for key in known if key.rstrip("0123456789") != stem)):
            context.warnings.add(
                place, f"$({name}) is not defined, so it is empty", f"did you mean $({known[guess]})?"
            )


def _review_unused(queues: list[Queue], used: set[str], context: Context) -> None:
    unused = {
        key: (definition, queue)
        for queue in queues
        for key, definition in queue.definitions.items()
        if key not in used and not (definition.pinned and key in _WORKFLOW_MACROS)
    }
    for number, (key, (definition, queue)) in enumerate(unused.items()):
        name = definition.name
        if key in queue.variables:
            cause, advice = f"the queue statement's variable replaces this {name}", "remove one of the two"
        elif key in BY_SPELLING:
            cause = f"{name} is another spelling of {BY_SPELLING[key].name}, which is also set and wins"
            advice = "remove one of the two"
        elif reason := family_reason(key):
            cause, advice = (
                f"{name} has no effect here: {reason}",
                "remove it, unless HTCondor runs this file too",
            )
        else:
            cause = f"{name} is not a submit command and no $({name}) uses it"
            guess = suggest_command(key) if number <= MAX_WARNINGS else None
            advice = (
                f"did you mean {guess}?" if guess else f"remove it, or write +{name} to set a job attribute"
            )
        context.warnings.add(definition.place, cause, advice)
