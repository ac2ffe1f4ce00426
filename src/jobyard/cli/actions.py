"""`jobyard hold`, `release`, `rm`, `vacate`, `suspend`, `continue` and `retry`."""

from __future__ import annotations

import argparse
import contextlib
import os

from jobyard.errors import JobyardError
from jobyard.units import plural

from .parsing import Command, Parser, add_targets, client
from .terminal import complain, print_json, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jobyard.client.results import ActionResult

# What has been done to a job, and which jobs it can be done to.
_WORDS = {
    "hold": ("held", "unfinished"),
    "release": ("released", "held"),
    "rm": ("removed", "unfinished"),
    "vacate": ("vacated", "running"),
    "suspend": ("suspended", "running"),
    "continue": ("continued", "suspended"),
    "retry": ("queued again", "failed or removed"),
    "edit": ("edited", "unfinished"),
    "checkpoint": ("asked for a checkpoint", "running"),
}
_TAKE_A_REASON = ("hold", "release", "rm", "vacate")
_MOST_LOOKED_AT = 20


def report(verb: str, result: ActionResult, as_json: bool) -> int:
    done, applies_to = _WORDS[verb]
    if as_json:
        print_json(result)
    elif result["changed"] or not result["unaffected"]:
        nodes = result.get("nodes", 0)
        jobs = [plural(result["changed"] - nodes, "job")] if result["changed"] > nodes or not nodes else []
        print(" and ".join(jobs + [plural(nodes, "node")] * bool(nodes)), done)
    for entry in result["unaffected"]:
        hint = "; use `jobyard release`" if verb == "retry" and "held" in entry["states"] else ""
        complain(f"{entry['id']} ({', '.join(entry['states'])}): only {applies_to} jobs can be {done}{hint}")
    return 1 if result["unaffected"] else 0


def _act(arguments: argparse.Namespace) -> int:
    action = getattr(client(), "resume" if arguments.verb == "continue" else arguments.verb)
    more = {name: getattr(arguments, name) for name in ("reason", "nodes") if hasattr(arguments, name)}
    result = action(*arguments.ids, where=arguments.where, all=arguments.all, **more)
    if result.get("nodes"):
        with contextlib.suppress(JobyardError, OSError, ValueError):
            _warn_of_edits(arguments.ids)
    return report(arguments.verb, result, arguments.json)


def _warn_of_edits(ids: list[str]) -> None:
    """The manager opens no user's file, so it cannot tell."""
    yard, clusters = client(), [int(text.partition(".")[0]) for text in ids[:_MOST_LOOKED_AT]]
    for cluster in clusters:
        ad = yard.show(f"{cluster}.0")
        if "DAGMemberOf" in ad and ad["DAGMemberOf"] not in clusters:
            clusters.append(ad["DAGMemberOf"])
        if "DAG_File" in ad and int(os.stat(ad["DAG_File"]).st_mtime) > ad["QDate"]:
            name = os.path.basename(ad["DAG_File"])
            warn(
                f"{name} has changed, and workflow {cluster} keeps to it as it was\n"
                "  for the new one, remove the whole workflow and submit it again; finished nodes stay done"
            )


def _command(verb: str, description: str, *examples: str) -> Command:
    def add_arguments(parser: Parser) -> None:
        parser.add_argument(
            "ids", nargs="*", default=[], metavar="ID", help="a cluster such as 7, or a job such as 7.0"
        )
        add_targets(parser)
        if verb in _TAKE_A_REASON:
            parser.add_argument("--reason", metavar="TEXT", help="recorded in the job and its log")
        if verb == "retry":
            text = "of a workflow: run this node and its descendants again; can be repeated"
            parser.add_argument(
                "--node", action="append", default=[], dest="nodes", metavar="NAME", help=text
            )

    return Command(
        "ID... | --where EXPR | --all",
        description,
        [f"jobyard {verb} {e}" for e in examples],
        add_arguments,
        _act,
    )


COMMANDS = {
    "hold": _command(
        "hold",
        "Keeps jobs from running until they are released. A running job is stopped, and\n"
        "will start from its checkpoint, or else from the beginning.",
        "7",
        "--all --reason 'the GPUs are needed for a demo'",
    ),
    "release": _command("release", "Lets held jobs run.", "7", "--where 'HoldReasonCode == 34'"),
    "rm": _command(
        "rm",
        "Removes jobs. All their processes get SIGTERM, and SIGKILL five seconds later.\n"
        "Their output and history stay.",
        "7.3",
        "--where 'JobBatchName == \"sweep\"'",
    ),
    "vacate": _command("vacate", "Stops running jobs and queues them again.", "7.0"),
    "suspend": _command(
        "suspend",
        "Pauses running jobs. They keep their CPUs, memory and GPUs, and their time limit\nstands still.",
        "7",
        "--all",
    ),
    "continue": _command("continue", "Lets suspended jobs go on.", "7", "--all"),
    "retry": _command(
        "retry",
        "Queues failed or removed jobs again, under the same ids. Jobs that succeeded are\n"
        "left alone, and --all takes only those that failed. Of a workflow, it runs the\n"
        "nodes that failed or never ran.",
        "7",
        "7 --node align",
        "--where 'ExitCode == 75'",
    ),
}
