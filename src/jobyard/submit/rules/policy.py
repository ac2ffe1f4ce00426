"""Holding, retrying and accounting."""

from typing import Any

from jobyard.host import user_name
from jobyard.submit import expressions, values
from jobyard.submit.batch import Batch

_IDLE = {"JobStatus": 1}
_HELD = {"JobStatus": 5, "HoldReason": "submitted on hold at user's request", "HoldReasonCode": 15}
_DEFAULT_RETRIES = 2
_EXIT_COMMANDS = ("max_retries", "success_exit_code", "retry_until", "on_exit_remove", "on_exit_hold")


def set_status(batch: Batch) -> None:
    batch.derive(lambda hold: _HELD if hold else _IDLE, batch.value("hold"))


def set_exit_policy(batch: Batch) -> None:
    if batch.has(*_EXIT_COMMANDS):
        batch.derive(_exit_policy, *map(batch.text, _EXIT_COMMANDS))


def _exit_policy(
    retries: str | None, success_code: str | None, until: str | None, remove: str | None, hold: str | None
) -> dict[str, Any]:
    attributes = {"OnExitHold": hold and expressions.to_value(hold)}
    if not (retries or success_code or until):
        return attributes | {"OnExitRemove": remove and expressions.to_value(remove)}
    success = "JobSuccessExitCode" if success_code else "0"
    ends = ["NumJobCompletions > JobMaxRetries", f"ExitCode =?= {success}"]
    if until:
        code = None if expressions.references(until) else expressions.evaluate(until)
        ends.append(f"ExitCode =?= {code}" if type(code) is int else expressions.operand(until, "||"))
    if remove:
        ends.append(expressions.operand(remove, "||"))
    return {
        "JobMaxRetries": values.count(retries) if retries else _DEFAULT_RETRIES,
        "OnExitHold": attributes["OnExitHold"] or False,
        "OnExitRemove": {"expr": " || ".join(ends)},
    }


def set_accounting(batch: Batch) -> None:
    if batch.has("accounting_group", "accounting_group_user"):
        batch.derive(_accounting, batch.text("accounting_group"), batch.text("accounting_group_user"))


def _accounting(group: str | None, user: str | None) -> dict[str, Any]:
    if not group:
        return {"AcctGroupUser": user, "AccountingGroup": user}
    user = user or user_name()
    return {"AcctGroup": group, "AcctGroupUser": user, "AccountingGroup": f"{group}.{user}"}
