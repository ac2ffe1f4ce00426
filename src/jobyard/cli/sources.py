"""`jobyard attach` and `jobyard detach`."""

from __future__ import annotations

import argparse

from jobyard.errors import InputError
from jobyard.units import plural

from .parsing import Command, Parser, client
from .terminal import note, print_json


def _add_name(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="the source's name, for `events --source`")


def _add_attach_arguments(parser: Parser) -> None:
    _add_name(parser)
    add = parser.add_argument
    add(
        "--logs",
        nargs="+",
        action="extend",
        metavar="GLOB",
        help="the logs; quoted, it covers later ones too",
    )
    add("--json", action="store_true", help="print the source as JSON")
    add("strays", nargs="*", default=[], help=argparse.SUPPRESS)
    for option in ("--schedd", "--history"):
        add(option, help=argparse.SUPPRESS)


def _attach(arguments: argparse.Namespace) -> int:
    if arguments.schedd or arguments.history:
        raise InputError("this version of jobyard cannot attach a schedd\n  --logs follows its event logs")
    if arguments.strays or not arguments.logs:
        raise InputError(
            "give the logs to follow after --logs\n  as in: jobyard attach pool --logs '/var/log/jobs/*.log'"
        )
    source = client().attach(arguments.name, logs=arguments.logs)
    if arguments.json:
        print_json(source)
    else:
        files = plural(source["files"], "file")
        note(f"Following {files} as {source['name']}: see `jobyard events --source {source['name']}`.")
    return 0


def _detach(arguments: argparse.Namespace) -> int:
    client().detach(arguments.name)
    note(f"Detached {arguments.name}.")
    return 0


COMMANDS = {
    "attach": Command(
        "NAME --logs GLOB...",
        "Has the manager follow HTCondor event logs, read-only, as the source NAME. Their events\n"
        "then have cursors, consumers and sinks like the yard's own.",
        [
            "jobyard attach pool --logs '/var/log/condor/jobs_{user}.log'",
            "jobyard events --source pool --follow",
        ],
        _add_attach_arguments,
        _attach,
    ),
    "detach": Command(
        "NAME",
        "Stops following a source. Its files are left as they are.",
        ["jobyard detach pool"],
        _add_name,
        _detach,
    ),
}
