"""`jobyard edit`: checks new values, and says what they will and will not do."""

from __future__ import annotations

import difflib
from typing import Any

from jobyard.classad import ClassAd, format_value
from jobyard.errors import InputError
from jobyard.model import attributes, lifecycle, policy
from jobyard.model.events import Event
from jobyard.model.job import ACTIVE, Job, State
from jobyard.model.matching import Mismatch, match
from jobyard.model.matchtime import template_of
from jobyard.model.workflow import is_workflow
from jobyard.store.turn import Turn

from .actions import CHANGEABLE, Targets, for_each, never_runs
from .workflows.steering import checked_attributes

# Attributes that a running job need not start again for, by the start of their names.
_AT_ONCE = (
    "Allowed",
    "Periodic",
    "OnExit",
    "Leave",
    "UserLog",
    "JobNotification",
    "NotifyUser",
    "JobPrio",
    "JobBatchName",
    "JobMaxRetries",
    "JobSuccess",
    "JobMaterialize",
)
_OUTDATES = {"Arguments": "Args", "Args": "Arguments", "Cmd": "Argv0"}


def edit(turn: Turn, targets: Targets, keys: list[int] | None, values: dict[str, Any]) -> dict[str, Any]:
    values = _checked(values)
    notes: dict[str, None] = {}
    examined: set[tuple[int, State]] = set()

    def change(job: Job) -> list[Event] | None:
        if job.state not in CHANGEABLE:
            return None
        targets.caller.check_edit(job.cluster)
        if is_workflow(job.cluster):
            return _edit_workflow(job, targets, values, turn.now)
        in_use = {*job.attrs, *job.cluster.ad}
        spelt = {attributes.spelling_of(name, in_use): value for name, value in values.items()}
        job.drop(*(_OUTDATES[name] for name in spelt if name in _OUTDATES))
        job.drop(*map(template_of, {*spelt, *(_OUTDATES.get(name, name) for name in spelt)}))
        events = lifecycle.edit(job, spelt, turn.now)
        is_waiting_elsewhere = job.cluster.destination and job.attempt and not job.attempt_started
        if is_waiting_elsewhere and not all(map(_is_the_yards_alone, spelt)):
            job.stop_reason = job.stop_reason or "it was edited"  # so that it is sent again
        if (job.cluster.id, job.state) not in examined:
            examined.add((job.cluster.id, job.state))
            _check_amounts(job, spelt, turn)
            notes.update(dict.fromkeys(_notes(job, spelt, in_use, turn)))
        return events

    result = for_each(turn, "edit", targets, keys, change, frozenset())
    result["warnings"] += list(notes)[:5]
    return result


def _edit_workflow(job: Job, targets: Targets, values: dict[str, Any], now: float) -> list[Event] | None:
    """An edit that is meant for many jobs passes over a workflow that it does not suit."""
    try:
        checked = checked_attributes(values)
    except InputError:
        if targets.ids and targets.where is None:
            raise
        return None
    in_use = {*job.attrs, *job.cluster.ad}
    return lifecycle.edit(job, {attributes.spelling_of(n, in_use): v for n, v in checked.items()}, now)


def _is_the_yards_alone(name: str) -> bool:
    return name.startswith(_AT_ONCE) and not name.startswith("Allowed")


def _checked(values: dict[str, Any]) -> dict[str, Any]:
    if not values:
        raise InputError("say what to change, as NAME=VALUE")
    values = {attributes.spelling_of(name): value for name, value in values.items()}
    for name, value in values.items():
        if name in attributes.RECORDED:
            raise InputError(f"{name} is recorded by jobyard, and cannot be edited")
        if value is None and (name in ("Cmd", "Iwd") or name in attributes.INITIAL):
            raise InputError(f"every job needs {name}")
        attributes.check_values(name, [value])
    return values


def _check_amounts(job: Job, values: dict[str, Any], turn: Turn) -> None:
    """A word such as `high` is a valid expression, but would quietly take the limit away."""
    machine = ClassAd(turn.machine.ad)
    for name, least in attributes.LEAST_NUMBERS.items():
        if values.get(name) is not None:
            amount = policy.number_of(job, name, turn.now, machine)
            if amount is None or amount < least:
                value = format_value(policy.value_of(job, name, turn.now, machine))
                wanted = "a number" if amount is None else f"at least {least}"
                raise InputError(f"{name} must be {wanted}, and that comes to {value}\n  nothing was changed")


def _notes(job: Job, values: dict[str, Any], in_use: set[str], turn: Turn) -> list[str]:
    notes = []
    known = [name for name in values if name in attributes.KNOWN]
    if job.state in ACTIVE and (later := [name for name in known if not name.startswith(_AT_ONCE)]):
        notes.append(f"a running job keeps its old {', '.join(later)} until it is vacated or starts again")
    for name in values.keys() - attributes.KNOWN - in_use:
        for close in difflib.get_close_matches(name, attributes.KNOWN, 1, 0.85):
            notes.append(f"{name} is a new attribute, which jobyard does not read\n  did you mean {close}?")
    if job.state is not State.IDLE and isinstance(result := match(job, turn.machine, turn.now), Mismatch):
        notes.append(never_runs(job, result))
    return notes
