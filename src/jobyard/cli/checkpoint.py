"""`jobyard checkpoint`."""

from __future__ import annotations

import argparse
from datetime import datetime

from jobyard.errors import InputError
from jobyard.units import MEGABYTE, format_duration, format_megabytes

from .actions import report
from .parsing import Command, Parser, add_targets, client
from .terminal import note, print_json_array, table


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("action", choices=("save", "request", "list"), metavar="save|request|list", help="what to do")
    add("ids", nargs="*", default=[], metavar="ID", help="a cluster such as 7, or a job such as 7.0")
    add_targets(parser)


def _checkpoint(arguments: argparse.Namespace) -> int:
    if arguments.action == "request":
        result = client().request_checkpoint(*arguments.ids, where=arguments.where, all=arguments.all)
        return report("checkpoint", result, arguments.json)
    if arguments.where is not None or arguments.all:
        raise InputError("--where and --all go with `jobyard checkpoint request`")
    if arguments.action == "list":
        return _list(arguments.ids, arguments.json)
    if arguments.ids or arguments.json:
        raise InputError(
            "`checkpoint save` runs inside a job, and takes no id or option\n"
            "  from outside, use `jobyard checkpoint request ID`"
        )
    from jobyard.client.saving import save

    save()
    return 0


def _list(ids: list[str], as_json: bool) -> int:
    if len(ids) != 1:
        raise InputError("`checkpoint list` takes one id\n  for example: jobyard checkpoint list 7.0")
    kept = client().checkpoints(ids[0])
    if as_json:
        print_json_array(kept)
    elif kept:
        rows = (
            [
                each["job"],
                str(each["generation"]),
                f"{datetime.fromtimestamp(each['time']):%Y-%m-%d %H:%M:%S}",
                format_duration(each["work"]),
                _size(each["size"]),
                each["path"],
            ]
            for each in kept
        )
        headings = ["JOB", "GENERATION", "SAVED", "WORK", "STATE", "PATH"]
        print("\n".join(table(headings, rows, right=("GENERATION", "WORK", "STATE"))))
    else:
        note("No checkpoints. A job has none before its first is saved, or once it has finished.")
    return 0


def _size(size: int) -> str:
    if size >= MEGABYTE:
        return format_megabytes(size / MEGABYTE)
    return f"{size // 1024} KB" if size >= 1024 else f"{size} B"


COMMANDS = {
    "checkpoint": Command(
        "save | request ID... | list ID [--json]",
        "`save`, inside a job, takes a checkpoint and returns when it is durable. `request` asks\n"
        "running jobs for one. `list` shows those that are kept, newest first.",
        ["jobyard checkpoint save", "jobyard checkpoint request 7", "jobyard checkpoint list 7.0 --json"],
        _add_arguments,
        _checkpoint,
    )
}
