"""`jobyard edit`."""

from __future__ import annotations

import argparse
from typing import Any

from jobyard.classad import ClassAdSyntaxError, parse, to_json
from jobyard.client.command import FILE_ATTRIBUTES, as_text, file_template
from jobyard.errors import InputError
from jobyard.model.attributes import KNOWN, holds_text, spelling_of
from jobyard.units import parse_duration, parse_megabytes, parse_size

from .actions import report
from .parsing import Command, Parser, add_targets, client
from .terminal import warn

# The words of `run` and of submit files. Taken literally they would set attributes that nothing reads.
_ALIASES = {
    "cpus": "RequestCpus",
    "request_cpus": "RequestCpus",
    "memory": "RequestMemory",
    "request_memory": "RequestMemory",
    "gpus": "RequestGPUs",
    "request_gpus": "RequestGPUs",
    "request_disk": "RequestDisk",
    "time": "AllowedExecuteDuration",
    "allowed_execute_duration": "AllowedExecuteDuration",
    "priority": "JobPrio",
    "retries": "JobMaxRetries",
    "max_retries": "JobMaxRetries",
    "name": "JobBatchName",
    "batch_name": "JobBatchName",
    "output": "Out",
    "error": "Err",
    "log": "UserLog",
    "after": "AfterJobs",
    "partition": "BatchQueue",
    "queue": "BatchQueue",
    "batch_queue": "BatchQueue",
    "account": "BatchProject",
    "batch_project": "BatchProject",
}
_WITH_UNITS = {
    "RequestMemory": parse_megabytes,
    "RequestDisk": lambda text: -(-parse_size(text, 1024) // 1024),
    "AllowedExecuteDuration": parse_duration,
    "AllowedJobDuration": parse_duration,
    "JobMaxVacateTime": parse_duration,
}


def _add_arguments(parser: Parser) -> None:
    parser.add_argument("words", nargs="+", metavar="ID, NAME=VALUE", help="the jobs, and then what to set")
    add_targets(parser)


def _value(name: str, text: str) -> Any:
    if holds_text(name) and text != "undefined" and not (text.startswith('"') and text.endswith('"')):
        if name in FILE_ATTRIBUTES and file_template(text):
            raise InputError(
                f"{name}: edit does not fill in $(...)\n  edit each job by itself, with its own name"
            )
        return text
    unit_error = None
    try:
        if name in _WITH_UNITS:
            return _WITH_UNITS[name](text)
    except ValueError as error:
        unit_error = f"{name}: {error}"
    try:
        return to_json(parse(text))
    except ClassAdSyntaxError as error:
        quotes = f"{name}: {error}\n  text needs double quotes, as in {name}='\"some text\"'"
        raise InputError(unit_error or quotes) from None


def _warn_of_a_slip(typed: str) -> None:
    import difflib

    if typed.islower() and typed[0] != "+":
        for close in difflib.get_close_matches(typed, _ALIASES, 1, 0.66):
            warn(f"{typed} is an attribute of your own, which jobyard does not read\n  did you mean {close}?")


def _edit(arguments: argparse.Namespace) -> int:
    ids = [word for word in arguments.words if "=" not in word]
    values = {}
    for word in arguments.words:
        typed, equals, text = as_text(word).partition("=")
        if equals:
            typed = typed.strip()
            name = _ALIASES.get(typed.lower()) or spelling_of(typed.removeprefix("+").removeprefix("MY."))
            if typed.lower() not in _ALIASES and name not in KNOWN:
                _warn_of_a_slip(typed)
            values[name] = _value(name, text.strip())
    result = client().edit(*ids, values=values, where=arguments.where, all=arguments.all)
    return report("edit", result, arguments.json)


COMMANDS = {
    "edit": Command(
        "(ID... | --where EXPR | --all) NAME=VALUE...",
        "Changes attributes of unfinished jobs. A value is a ClassAd expression, and\n"
        "`undefined` removes the attribute. cpus, memory, gpus, time, priority, retries,\n"
        "name, partition and account stand for what those options of `jobyard run` set;\n"
        "+NAME is always the attribute of that name.",
        [
            "jobyard edit 7.0 RequestMemory=8GB && jobyard release 7.0",
            "jobyard edit 7 priority=10 time=48h",
            "jobyard edit --where 'JobStatus == 1' Project='\"atlas\"'",
        ],
        _add_arguments,
        _edit,
    )
}
