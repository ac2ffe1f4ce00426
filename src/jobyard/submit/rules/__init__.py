"""Turns the commands of a batch into attributes, with the names and values that HTCondor gives them."""

from jobyard.submit.batch import Batch
from jobyard.submit.columns import each, listed
from jobyard.submit.commands import ACCOUNTING, BY_SPELLING, COMMANDS, PASSED_ON, is_for_htcondor
from jobyard.submit.rules import (
    arguments,
    checkpoints,
    custom,
    environment,
    events,
    paths,
    policy,
    program,
    resources,
    transfer,
)

_DEFAULTS = {"JobPrio": 0, "RequestCpus": 1, "Rank": 0.0, "JobNotification": 0, "LeaveJobInQueue": False}

# Order matters: paths are relative to Iwd, transfers need the image, and `+Name` overrides everything.
_RULES = (
    program.set_universe,
    paths.set_initial_directory,
    transfer.set_mode,
    transfer.set_container,
    transfer.set_inputs,
    transfer.set_remaps,
    program.set_executable,
    arguments.set_arguments,
    environment.set_environment,
    paths.set_streams,
    paths.set_log,
    events.set_log_format,
    resources.set_requests,
    resources.set_gpu_needs,
    policy.set_status,
    policy.set_exit_policy,
    checkpoints.set_checkpointing,
    policy.set_accounting,
    custom.set_custom_resources,
    custom.set_custom_attributes,
    events.review_mail,
)


def make_attributes(batch: Batch) -> None:
    for name in batch.commands:
        _apply_table(batch, name)
    for attribute, value in _DEFAULTS.items():
        batch.default(attribute, value)
    if batch.context.engine_kind == "htcondor":
        _pass_on(batch)
    for rule in _RULES:
        rule(batch)


def _apply_table(batch: Batch, name: str) -> None:
    # Even a ruled command is converted here, so that a bad value is reported at its own line.
    command, column = COMMANDS[name], batch.value(name)
    if command.attribute:
        batch.attributes[command.attribute] = column
    if _is_honoured_by_engine(name, batch.context.engine_kind):
        return
    if command.ignored and any(
        value is not None and value not in command.harmless for value in listed(column)
    ):
        cause = f"{batch.written(name)} has no effect here: {command.ignored}"
        batch.warn(name, cause, "remove it, unless HTCondor runs this file too")


def _is_honoured_by_engine(name: str, kind: str) -> bool:
    """Slurm and PBS take the group as the account."""
    return is_for_htcondor(name) if kind == "htcondor" else kind != "local" and name == "accounting_group"


def _pass_on(batch: Batch) -> None:
    families = (key for key in batch.keys if key not in BY_SPELLING and key.isidentifier())
    names = [
        name for name in (*batch.commands, *families) if is_for_htcondor(name) and name not in ACCOUNTING
    ]

    def lines(*texts: str | None) -> str | None:
        given = zip(names, texts, strict=True)
        return "\n".join(f"{name} = {' '.join(text.splitlines())}" for name, text in given if text) or None

    if names:
        batch.attributes[PASSED_ON] = each(lines, *map(batch.text, names))
