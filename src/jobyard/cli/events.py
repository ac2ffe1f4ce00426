"""`jobyard events`."""

from __future__ import annotations

import argparse
import contextlib
import json
import select
import signal
import sys
from collections.abc import Iterable
from typing import Any

from jobyard.errors import InputError
from jobyard.logs.formats import FORMS, format_event

from .parsing import Command, Parser, client
from .terminal import note


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("ids", nargs="*", default=[], metavar="ID", help="only the events of these clusters or jobs")
    add("--follow", "-f", action="store_true", help="keep going as events happen")
    add("--after", metavar="CURSOR", help="only what follows this cursor; also `now` or `oldest`")
    add("--since", metavar="TIME", help="only from this time on: seconds since 1970, 2026-12-25T09:00 or 2h")
    add("--consumer", metavar="NAME", help="go on from where the reader of this name left off")
    add("--forget", action="store_true", help="with --consumer: drop it, so that no events are kept for it")
    add("--where", metavar="EXPR", help="a ClassAd expression over the event's attributes, then its job's")
    add("--source", metavar="NAME", help="an attached source, or `all` (default: `yard`)")
    add("--log", nargs="+", action="extend", metavar="FILE", help="read HTCondor logs, with no manager")
    add("--format", choices=FORMS, help="default: text")
    add("--json", action="store_true", help="short for --format json")


def _refuse_with(arguments: argparse.Namespace, option: str, others: Iterable[str], why: str) -> None:
    for other in others:
        if getattr(arguments, other) not in (None, False, []):
            raise InputError(f"--{option} {why}, so it takes no {'ids' if other == 'ids' else '--' + other}")


def _events(arguments: argparse.Namespace) -> int:
    if arguments.json and arguments.format not in (None, "json"):
        raise InputError(f"give --json or --format {arguments.format}, not both")
    form, yard = "json" if arguments.json else arguments.format or "text", client()
    if arguments.forget:
        if arguments.consumer is None:
            raise InputError("--forget goes with --consumer NAME")
        others = ("ids", "follow", "after", "since", "where", "source", "log", "format", "json")
        _refuse_with(arguments, "forget", others, "reads no events")
        yard.forget_consumer(arguments.consumer)
        note(f"Forgot the consumer {arguments.consumer}.")
        return 0
    position = arguments.follow, arguments.after, arguments.since
    if arguments.log:
        _refuse_with(
            arguments, "log", ("consumer", "source"), "reads files and not the yard (`attach` does both)"
        )
        for batch in yard._log_batches(arguments.log, arguments.ids, *position, arguments.where):
            _write(_formatted(batch, form))
        return 0
    source = "yard" if arguments.source is None else arguments.source
    subscription = yard._subscribe(arguments.ids, *position, arguments.consumer, arguments.where, source)
    signal.signal(signal.SIGTERM, _terminate)
    try:
        # A write this short reaches a pipe whole or not at all, so a kill leaves no half line.
        with contextlib.closing(subscription.pieces(select.PIPE_BUF)) as pieces:
            for piece in pieces:
                is_ready = form == "json"
                _write(
                    "\n".join(piece) + "\n"
                    if is_ready
                    else _formatted(json.loads(f"[{','.join(piece)}]"), form)
                )
    except _TerminatedError:
        signal.raise_signal(signal.SIGTERM)
    return 0


class _TerminatedError(BaseException):
    """Gives a consumer the time to acknowledge what it has written."""


def _terminate(*_: object) -> None:
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    raise _TerminatedError


def _formatted(events: list[dict[str, Any]], form: str) -> str:
    return "".join([format_event(event, form) for event in events])


def _write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


COMMANDS = {
    "events": Command(
        "[OPTIONS] [ID...]",
        "Shows what has happened to jobs, in order. Each event in JSON has a cursor, from which\n"
        "--after goes on with no gap and no repeat. Past events need no manager.",
        [
            "jobyard events 7",
            "jobyard events --follow --after now",
            "jobyard events --follow --json --consumer portal",
            "jobyard events --since 2h --where 'ReturnValue != 0'",
            "jobyard events --log sweep.log --json",
        ],
        _add_arguments,
        _events,
    )
}
