"""`jobyard events`."""

from __future__ import annotations

import argparse
import contextlib
import json
import os
import select
import sys
from collections.abc import Iterable
from typing import Any

from jobyard.client.client import Client
from jobyard.errors import InputError
from jobyard.logs.formats import FORMS, format_event

from .outlet import leave_with_the_reader, uninterrupted, write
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
    if arguments.forget or (str(arguments.consumer).startswith("sink:") and arguments.after):
        _change_consumer(yard, arguments)
        return 0
    if arguments.follow:
        leave_with_the_reader()
    if arguments.log:
        _show_logs(yard, arguments, form)
    else:
        _show_yard(yard, arguments, form)
    return 0


def _change_consumer(yard: Client, arguments: argparse.Namespace) -> None:
    if (name := arguments.consumer) is None:
        raise InputError("--forget goes with --consumer NAME")
    others = ("ids", "follow", "since", "where", "source", "log", "format", "json")
    if arguments.forget:
        _refuse_with(arguments, "forget", (*others, "after"), "reads no events")
        yard.forget_consumer(name)
        note(f"Forgot the consumer {name}.")
    else:
        _refuse_with(arguments, "after", others, "only moves a sink")
        yard.move_sink(name.removeprefix("sink:"), arguments.after)
        note(f"Moved {name}.")


def _show_logs(yard: Client, arguments: argparse.Namespace, form: str) -> None:
    _refuse_with(
        arguments, "log", ("consumer", "source"), "reads files and not the yard (`attach` does both)"
    )
    for word in arguments.log[1:]:
        if word.replace(".", "", 1).isdigit() and not os.path.exists(word):
            raise InputError(f"there is no log named {word}\n  if it is a job id, put it before --log")
    files = ["/dev/stdin" if word == "-" else word for word in arguments.log]
    position = arguments.follow, arguments.after, arguments.since
    for batch in yard._log_batches(files, arguments.ids, *position, arguments.where):
        write(_formatted(batch, form))


def _show_yard(yard: Client, arguments: argparse.Namespace, form: str) -> None:
    if arguments.consumer and sys.__stdout__ is None:
        raise InputError(
            "stdout is closed, so the consumer's events would be lost\n  `--after now` skips them"
        )
    source = "yard" if arguments.source is None else arguments.source
    position = arguments.follow, arguments.after, arguments.since
    subscription = yard._subscribe(arguments.ids, *position, arguments.consumer, arguments.where, source)
    # A write this short reaches a pipe whole or not at all, so a kill leaves no half line.
    with contextlib.closing(subscription.pieces(select.PIPE_BUF)) as pieces:
        for piece in pieces:
            text = (
                "\n".join(piece) + "\n"
                if form == "json"
                else _formatted(json.loads(f"[{','.join(piece)}]"), form)
            )
            with uninterrupted() if arguments.consumer else contextlib.nullcontext():
                write(text)
                subscription.acknowledge(piece)


def _formatted(events: list[dict[str, Any]], form: str) -> str:
    return "".join([format_event(event, form) for event in events])


COMMANDS = {
    "events": Command(
        "[OPTIONS] [ID...]",
        "Shows what has happened to jobs, in order. Each event in JSON has a cursor, from which\n"
        "--after goes on with no gap and no repeat. Past events need no manager.",
        [
            "jobyard events 7",
            "jobyard events --follow --after now",
            "jobyard events --follow --json --consumer portal",
            "jobyard events --since 2h --where 'Type == \"hold\"'",
            "jobyard events --log sweep.log --json",
        ],
        _add_arguments,
        _events,
    )
}
