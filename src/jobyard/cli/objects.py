"""`jobyard list`."""

from __future__ import annotations

import argparse
from collections.abc import Callable
from typing import Any

from jobyard.errors import InputError

from .parsing import Command, Parser, client
from .terminal import note, print_json_array, table

_COLUMNS: dict[str, dict[str, Callable[[Any], str]]] = {
    "consumers": {
        "NAME": lambda row: row["name"],
        "OWNER": lambda row: row["owner"] or "-",
        "CURSOR": lambda row: row["cursor"],
        "BEHIND": lambda row: f"{row['behind']:,}",
        "STATE": lambda row: _one_line(row["problem"] or "ok"),
    },
    "sources": {
        "NAME": lambda row: row["name"],
        "OWNER": lambda row: row["owner"],
        "FILES": lambda row: f"{row['files']:,}",
        "STATE": lambda row: _one_line(row["problem"] or ("caught up" if row["caught_up"] else "reading")),
        "LOGS": lambda row: " ".join(row["patterns"]),
    },
}
_NOT_YET = ("submissions", "submitters", "slots", "engines", "daemons")


def _one_line(message: str) -> str:
    return message.replace("\n  ", "; ")


def _class(name: str) -> str:
    if name in _NOT_YET:
        raise InputError(f"this version of jobyard cannot list {name}\n  it lists {' and '.join(_COLUMNS)}")
    return name


def _add_arguments(parser: Parser) -> None:
    parser.add_argument("kind", type=_class, choices=list(_COLUMNS), help="what to list")
    parser.add_argument("--json", action="store_true", help="print an array")


def _list(arguments: argparse.Namespace) -> int:
    rows, columns = getattr(client(), arguments.kind)(), _COLUMNS[arguments.kind]
    if arguments.json:
        print_json_array(rows)
    elif rows:
        cells = ([cell(row) for cell in columns.values()] for row in rows)
        print("\n".join(table(list(columns), cells, right=("BEHIND", "FILES"))))
        for warning in (f"{row['name']}: {warning}" for row in rows for warning in row.get("warnings", ())):
            note(warning)
    else:
        note(f"No {arguments.kind}.")
    return 0


COMMANDS = {
    "list": Command(
        "consumers|sources [--json]",
        "Lists the named consumers and sinks, or the attached sources, each with its health.",
        ["jobyard list consumers", "jobyard list sources --json"],
        _add_arguments,
        _list,
    )
}
