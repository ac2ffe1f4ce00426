"""`jobyard doctor`."""

from __future__ import annotations

import argparse
from collections.abc import Iterator

from jobyard.doctor.report import Losses
from jobyard.errors import InputError, UnavailableError
from jobyard.units import plural

from .parsing import Command, Parser, client
from .terminal import print_json, safe, warn

_MOST_SPANS = 12


def _add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--salvage",
        action="store_true",
        help="replace a damaged store with all that can be read from it; running jobs go on",
    )
    parser.add_argument("--engine", metavar="NAME", help="also run a small job there, from this directory")
    parser.add_argument("--json", action="store_true", help="print the findings or the report as JSON")


def _doctor(arguments: argparse.Namespace) -> int:
    if arguments.salvage and arguments.engine:
        raise InputError("--salvage mends the store, and tries no engine\n  do one and then the other")
    if arguments.salvage:
        return _salvage(arguments.json)
    findings = client().doctor(engine=arguments.engine)
    if arguments.json:
        print_json(findings)
    else:
        for finding in findings:
            print(f"{finding['level']:<9}{finding['check']:<11}{safe(finding['message'])}")
            if finding["remedy"]:
                print(f"{'':<20}{safe(finding['remedy'])}")
    return UnavailableError.exit_code if any(finding["level"] == "error" for finding in findings) else 0


def _salvage(as_json: bool) -> int:
    report = client().salvage()
    if as_json:
        print_json(report)
    elif report["losses"] is None:
        print(safe(f"The store {report['store']} is not damaged, so there is nothing to do."))
    else:
        print(safe(f"The store {report['store']} was damaged: {report['damage']}."))
        print(*_describe(report["losses"]), sep="\n")
        print(safe(f"The damaged files and the full report are in {report['kept_in']}."))
    for warning in report["warnings"]:
        warn(warning)
    return 0


def _describe(losses: Losses) -> Iterator[str]:
    yield f"Saved {plural(losses['saved_jobs'], 'job')} and {plural(losses['saved_events'], 'event')}."
    if losses["lost_jobs"]:
        yield f"Lost the records of {plural(losses['lost_job_count'], 'job')}: {_list(losses['lost_jobs'])}"
        yield "  any that is running goes on; the rest are in history as removed, with an unknown outcome"
    if losses["lost_commands"]:
        yield f"Lost the commands of these clusters: {_list(losses['lost_commands'])}"
        yield "  their jobs keep their outcomes; submit again those that had yet to run"
    if losses["uncounted_clusters"]:
        yield f"These clusters may have had more jobs than were found: {_list(losses['uncounted_clusters'])}"
    if losses["untraced_clusters"]:
        yield f"Found no trace of these clusters: {_list(losses['untraced_clusters'])}"
        yield "  they are lost, unless their ids were reserved for a submission that was refused"
    if not any(
        (
            losses["lost_jobs"],
            losses["lost_commands"],
            losses["uncounted_clusters"],
            losses["untraced_clusters"],
        )
    ):
        yield "Lost no job."
    if losses["more_events_may_be_lost"]:
        known = f"at least {plural(losses['lost_events'], 'event')}"
        yield f"Lost {known}." if losses["lost_events"] else "The latest events may be lost."
    else:
        yield f"Lost {plural(losses['lost_events'], 'event')}."
    if losses["held_jobs"]:
        yield f"Held {plural(losses['held_job_count'], 'job')}: {_list(losses['held_jobs'])}"
        yield "  `jobyard why ID` has the reason; check what each has done, then release or remove it"
    if losses["unclaimed_attempts"]:
        strays = plural(losses["unclaimed_attempts"], "running job")
        yield f"Could not identify {strays}, which the manager ends when it starts."


def _list(spans: list[str]) -> str:
    return ", ".join(spans[:_MOST_SPANS]) + (", and more" if len(spans) > _MOST_SPANS else "")


COMMANDS = {
    "doctor": Command(
        "[--engine NAME | --salvage] [--json]",
        "Checks the yard, the host and the engines, and says how to mend each finding.\n"
        "With no option it starts nothing and changes nothing. It exits with 3 if it finds an error.",
        [
            "jobyard doctor",
            "jobyard doctor --engine slurm",
            "jobyard doctor --salvage    # after it has found the store damaged",
        ],
        _add_arguments,
        _doctor,
    )
}
