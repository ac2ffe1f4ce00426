"""`jobyard q` and `jobyard history`."""

from __future__ import annotations

import argparse
import sys

from jobyard.errors import InputError

from . import rows
from .parsing import Command, Parser, add_source, client, is_attached, whole_number
from .terminal import note, print_json, print_json_array, table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Literal

    from jobyard.client.results import Ad

_HISTORY_ROWS = 50
_BATCH_ROWS = 200


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("ids", nargs="*", default=[], metavar="ID", help="a cluster such as 7, or a job such as 7.0")
    add("--where", metavar="EXPR", help="only jobs for which this ClassAd expression is true")
    add(
        "--state",
        action="append",
        default=[],
        metavar="A,B",
        help="only jobs in these states, such as failed",
    )
    add("--order", metavar="[-]NAME", help="sort by this attribute; with -, the greatest first")
    add("--attrs", action="append", default=[], metavar="A,B", help="show these attributes")
    add("--limit", type=whole_number, metavar="N", help="at most N jobs")
    add("--json", action="store_true", help="print an array of ads")
    add(
        "--with-cursor",
        action="store_true",
        help="print JSON with the jobs and a cursor for `events --after`",
    )
    add_source(parser)


def _parse(parser: Parser, words: list[str]) -> argparse.Namespace:
    """Left apart, the -QDate of `--order -QDate` would be taken for an option."""
    joined: list[str] = []
    for word in words:
        if joined[-1:] == ["--order"] and not word.startswith("--"):
            joined[-1] += f"={word}"
        else:
            joined.append(word)
    return parser.parse_intermixed_args(joined)


def _add_queue_arguments(parser: Parser) -> None:
    _add_arguments(parser)
    parser.add_argument("--watch", action="store_true", help="show progress until no job can go further")


def _queue(arguments: argparse.Namespace) -> int:
    arguments.json |= arguments.with_cursor
    given = (arguments.where, arguments.order, arguments.limit)
    lists_jobs = given != (None,) * 3 or arguments.state or arguments.attrs or arguments.json
    if arguments.watch:
        from .progress import watch

        if lists_jobs:
            raise InputError(
                "--watch sums up by batch, so it takes ids but not --where, --attrs, --limit or --json,\n"
                "  nor --state or --order"
            )
        _refuse_attached(arguments, "--watch")
        return watch(client(), arguments.ids)
    if lists_jobs or arguments.ids:
        return _list(arguments, finished=False)
    summary = client().summary(limit=_BATCH_ROWS, source=arguments.source)
    print("\n".join(rows.summary_table(summary)))
    if rows.shown_counts(summary)["held"] and sys.stderr.isatty():
        of_source = f" --source {arguments.source}" if is_attached(arguments.source) else ""
        note(f"`jobyard why ID{of_source}` says why a job is held")
    return 0


def _refuse_attached(arguments: argparse.Namespace, option: str) -> None:
    if is_attached(arguments.source):
        raise InputError(f"{option} is for this yard's own jobs\n  leave it out, or leave out --source")


def _list(arguments: argparse.Namespace, finished: bool = True) -> int:
    names = [name for listed in arguments.attrs for name in listed.replace(",", " ").split()]
    scope: Literal["history", "queue"] = "history" if finished else "queue"
    asked = {"scope": scope, "where": arguments.where, "state": arguments.state, "order": arguments.order}
    if arguments.with_cursor:
        _refuse_attached(arguments, "--with-cursor")
        print_json(client().listing(*arguments.ids, attrs=names, limit=arguments.limit, **asked))
        return 0
    picks = arguments.ids or arguments.where or arguments.state
    is_capped = finished and not (arguments.json or picks or arguments.limit is not None)
    found = client().jobs(
        *arguments.ids,
        attrs=names if names or arguments.json else rows.ROW_ATTRIBUTES,
        limit=_HISTORY_ROWS + 1 if is_capped else arguments.limit,
        source=arguments.source,
        **asked,
    )
    if arguments.json:
        print_json_array(found)
        return 0
    ads = list(found)
    shown = ads[:_HISTORY_ROWS] if is_capped else ads
    if shown:
        is_pool = is_attached(arguments.source)
        print(
            "\n".join(_attribute_table(shown, names) if names else rows.job_table(shown, finished, is_pool))
        )
    elif arguments.limit != 0:
        kind, other = ("finished", "q") if finished else ("unfinished", "history")
        note(f"No {kind} jobs" + (f" match; `jobyard {other}` has the rest." if picks else "."))
    if len(shown) < len(ads):
        which = f"first {len(shown)}" if arguments.order else f"last {len(shown)} to finish"
        note(f"These are the {which}; --limit N lists more.")
    return 0


def _attribute_table(ads: list[Ad], names: list[str]) -> list[str]:
    from .one_job import as_expression

    def cells(ad: Ad) -> list[str]:
        values = {name.lower(): value for name, value in ad.items()}
        return [
            v if isinstance(v, str) else as_expression(v)
            for v in (values.get(name.lower()) for name in names)
        ]

    return table(names, map(cells, ads))


COMMANDS = {
    "q": Command(
        "[OPTIONS] [ID...]",
        "Sums up unfinished jobs by batch. Given ids or an option that picks jobs, it lists\n"
        "each job instead.",
        [
            "jobyard q",
            "jobyard q --watch",
            "jobyard q 7",
            "jobyard q --where 'JobStatus == 5' --attrs ClusterId,ProcId,HoldReason",
        ],
        _add_queue_arguments,
        _queue,
        _parse,
    ),
    "history": Command(
        "[OPTIONS] [ID...]",
        "Lists finished jobs: the last to finish first, or those of the ids in order.",
        [
            "jobyard history",
            "jobyard history 7 --where 'ExitCode != 0'",
            "jobyard history --state failed --order -RemoteWallClockTime --limit 10",
            "jobyard history --json --attrs GlobalJobId,RemoteWallClockTime,MemoryUsage",
        ],
        _add_arguments,
        _list,
        _parse,
    ),
}
