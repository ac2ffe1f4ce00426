"""`jobyard attach` and `jobyard detach`."""

from __future__ import annotations

import argparse

from jobyard.errors import InputError
from jobyard.units import plural

from .parsing import Command, Parser, client
from .terminal import note, print_json


def _add_name(parser: Parser) -> None:
    parser.add_argument("name", metavar="NAME", help="the source's name, for --source")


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
    add("--schedd", metavar="SPOOL_DIR", help="a schedd's spool, as `condor_config_val SPOOL` prints it")
    add("--history", metavar="FILE", help="its history file, if that lies outside the spool")
    add("--no-wait", action="store_true", help="return while a long history is still being read")
    add("--json", action="store_true", help="print the source as JSON")
    add("strays", nargs="*", default=[], help=argparse.SUPPRESS)


def _attach(arguments: argparse.Namespace) -> int:
    if arguments.strays or (arguments.schedd is None and not arguments.logs):
        raise InputError(
            "give the logs to follow after --logs, or a spool directory after --schedd\n"
            "  as in: jobyard attach pool --logs '/var/log/jobs/*.log'"
        )
    files = {"logs": arguments.logs, "schedd": arguments.schedd, "history": arguments.history}
    source = client().attach(arguments.name, **files, wait=not arguments.no_wait)
    if arguments.json:
        print_json(source)
    elif "jobs" in source:
        name, jobs = source["name"], source["jobs"]
        counts = f"{plural(jobs['queued'], 'job')} in its queue and {jobs['finished']:,} in its history"
        so_far = "" if source["caught_up"] else " so far"
        note(f"Following {name}, with {counts}{so_far}: see `jobyard q --source {name}`.")
    else:
        count = plural(source["files"], "file")
        note(f"Following {count} as {source['name']}: see `jobyard events --source {source['name']}`.")
    return 0


def _detach(arguments: argparse.Namespace) -> int:
    client().detach(arguments.name)
    note(f"Detached {arguments.name}.")
    return 0


COMMANDS = {
    "attach": Command(
        "NAME --logs GLOB... | NAME --schedd SPOOL_DIR [--history FILE]",
        "Has the manager follow HTCondor's files, read-only, as the source NAME. The events of logs\n"
        "then have cursors, consumers and sinks like the yard's own. A schedd's jobs can be read with\n"
        "`q`, `history`, `show` and `why`, at no cost to the schedd.",
        [
            "jobyard attach pool --logs '/var/log/condor/jobs_{user}.log'",
            "jobyard events --source pool --follow",
            "jobyard attach campus --schedd /var/spool/condor",
            "jobyard history --source campus --where 'ExitCode != 0' --limit 20",
        ],
        _add_attach_arguments,
        _attach,
    ),
    "detach": Command(
        "NAME",
        "Stops following a source. Its files are left as they are, and the yard's copy of a schedd's\n"
        "jobs is deleted.",
        ["jobyard detach pool"],
        _add_name,
        _detach,
    ),
}
