"""`jobyard wait`."""

from __future__ import annotations

import argparse
import sys

from jobyard.client.client import Client
from jobyard.units import parse_duration

from .one_job import describe, last_errors
from .parsing import Command, Parser, client
from .progress import progress_bar
from .rows import describe_counts, total_of
from .terminal import is_lively, note

_MOST_EXPLAINED = 3


def _seconds(text: str) -> float:
    try:
        whole_seconds = parse_duration(text)
    except ValueError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
    return float(text) if text.replace(".", "").isdigit() else whole_seconds


def _add_arguments(parser: Parser) -> None:
    parser.add_argument("ids", nargs="+", metavar="ID", help="a cluster such as 7, or a job such as 7.0")
    parser.add_argument(
        "--timeout", type=_seconds, metavar="SECONDS", help="give up after this long, with exit code 124"
    )


def wait_for(yard: Client, ids: list[str], timeout: float | None) -> int:
    if is_lively(sys.stderr):
        with progress_bar() as show:
            result = yard.wait(*ids, timeout=timeout, on_progress=show)
    else:
        result = yard.wait(*ids, timeout=timeout)
    if result["succeeded"]:
        return 0
    if total_of(result["counts"]) > 1:
        note(describe_counts(result))
    for job_id in result["unsuccessful"][:_MOST_EXPLAINED]:
        explanations = yard.why(job_id)
        for explanation in explanations if "workflow" in explanations[0] else explanations[:1]:
            note(describe(explanation, last_errors(yard, explanation)))
    return 1


COMMANDS = {
    "wait": Command(
        "[--timeout SECONDS] ID...",
        "Returns when none of the jobs can go further. The exit code is 0 if all succeeded,\n"
        "and 1 if any failed, was removed, or is held with nothing to release it.",
        ["jobyard wait 7 && python plot.py", "jobyard wait 7.0 8 --timeout 600"],
        _add_arguments,
        lambda arguments: wait_for(client(), arguments.ids, arguments.timeout),
    )
}
