"""`jobyard show`, `why` and `logs`."""

from __future__ import annotations

import argparse
import json
import sys

from . import parsing
from .parsing import Command, Parser, add_source, client, is_attached
from .terminal import note, print_json, safe

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from jobyard.client.client import Client
    from jobyard.client.results import Explanation


def as_expression(value: object) -> str:
    if isinstance(value, str):
        return '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"'
    if isinstance(value, list):
        return "{" + ", ".join(map(as_expression, value)) + "}"
    if not isinstance(value, dict):
        return "undefined" if value is None else json.dumps(value)
    if list(value) == ["expr"]:
        return str(value["expr"])
    return "[" + "; ".join(f"{name} = {as_expression(member)}" for name, member in value.items()) + "]"


def _subject(explanation: Explanation) -> str:
    job, node, script = explanation["job"], explanation.get("node"), explanation.get("script")
    part = f"{script} script of node {node}" if script else f"node {node}" if node else ""
    if "workflow" in explanation:
        return (
            f"workflow {job.removesuffix('.0')} ({', '.join(filter(None, (explanation['workflow'], part)))})"
        )
    return f"job {job} ({part})" if part else f"job {job}"


def describe(explanation: Explanation, last_errors: Sequence[str] = ()) -> str:
    lines = [f"{_subject(explanation)} {explanation['reason']}"]
    for detail in explanation.get("details", ()):
        lines += detail.replace("\n  ", "\0  ").split("\0")
    if last_errors:
        lines += ["its stderr ends with:", *(f"  {line}" for line in last_errors)]
    if explanation["note"]:
        lines.append(explanation["note"])
    if others := explanation["count"] - 1:
        lines.append(f"{explanation['state']} too: {others:,} more of its cluster")
    lines += (f"next: {step}" for step in explanation["next_steps"])
    return "\n  ".join(map(safe, lines))


def last_errors(yard: Client, explanation: Explanation) -> list[str]:
    from jobyard.client.output import Output

    if explanation["state"] not in ("failed", "held") or "workflow" in explanation:
        return []
    ad = yard.show(explanation["job"])
    return Output(yard._transport, ad, "Err").last_lines(5) if ad["NumJobStarts"] else []


def _add_id(parser: Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a job such as 7.0, or a cluster such as 7")


def _add_id_and_json(parser: Parser) -> None:
    _add_id(parser)
    parser.add_argument("--json", action="store_true", help="print JSON")
    add_source(parser)


def _show(arguments: argparse.Namespace) -> int:
    yard = client()
    ad = yard.show(arguments.id, source=arguments.source)
    if arguments.json:
        print_json(ad)
        return 0
    print("\n".join(safe(f"{name} = {as_expression(ad[name])}") for name in sorted(ad, key=str.lower)))
    if (
        arguments.id.isdigit()
        and sys.stderr.isatty()
        and len(list(yard.jobs(arguments.id, attrs=["ProcId"], limit=2, source=arguments.source))) > 1
    ):
        note(f"That is job {arguments.id}.{ad.get('ProcId', 0)}, the first of its cluster.")
    return 0


def _why(arguments: argparse.Namespace) -> int:
    yard = client()
    explanations = yard.why(arguments.id, source=arguments.source)
    if arguments.json:
        print_json(explanations)
        return 0
    has_output = not (is_attached(arguments.source) or parsing.snapshot)
    for explanation in explanations:
        print(describe(explanation, last_errors(yard, explanation) if has_output else ()))
    return 0


def _add_logs_arguments(parser: Parser) -> None:
    _add_id(parser)
    parser.add_argument(
        "--follow", "-f", action="store_true", help="keep showing it until the job can go no further"
    )
    parser.add_argument("--stderr", action="store_true", help="show stderr instead of stdout")


def _logs(arguments: argparse.Namespace) -> int:
    for chunk in client().logs(arguments.id, stderr=arguments.stderr, follow=arguments.follow):
        sys.stdout.buffer.write(chunk)
        sys.stdout.flush()
    return 0


COMMANDS = {
    "show": Command(
        "[--json] ID",
        "Shows all the attributes of one job, live or finished. A cluster id gives its first job.",
        ["jobyard show 7.0", "jobyard show 7.0 --json"],
        _add_id_and_json,
        _show,
    ),
    "why": Command(
        "[--json] ID",
        "Says why a job waits, is held or failed, and what to do next. For a cluster, it\n"
        "explains one job of each state.",
        ["jobyard why 7.0", "jobyard why 7"],
        _add_id_and_json,
        _why,
    ),
    "logs": Command(
        "[--follow] [--stderr] ID",
        "Shows the output of a job's latest attempt. For a cluster, that of each job in turn.",
        ["jobyard logs 7.0", "jobyard logs 7.0 --stderr --follow"],
        _add_logs_arguments,
        _logs,
    ),
}
