"""`jobyard eval`."""

from __future__ import annotations

import argparse
import json
import os
import re
import sys
from collections.abc import Iterable

from jobyard.classad import ClassAd, ClassAdSyntaxError, describe, evaluate, format_value, parse, parse_ad
from jobyard.client.command import as_text
from jobyard.errors import InputError

from .parsing import Command, Parser
from .terminal import complain, safe

_MOST_BYTES = 16 << 20


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("expressions", nargs="*", default=[], metavar="EXPR", help="by default, one a line from stdin")
    add("--my", metavar="AD", help="the MY ad: a file, or text such as '[a = 1; b = 2]'; JSON works too")
    add("--target", metavar="AD", help="the TARGET ad, likewise")
    add("--json", action="store_true", help='print one {"type", "value"} a line')


def _parse(parser: Parser, words: list[str]) -> argparse.Namespace:
    # A space keeps argparse from taking an expression such as -(1+2) for an option.
    is_option = re.compile(r"-h$|--$|--[a-z]{2,}(=|$)").match
    return parser.parse_intermixed_args(
        [" " + w if w.startswith("-") and not is_option(w) else w for w in words]
    )


def _ad(option: str, given: str | None) -> ClassAd | None:
    if given is None:
        return None
    text, place = as_text(given), option
    try:
        if os.path.exists(given):
            with open(given, "rb") as file:
                text, place = file.read(_MOST_BYTES).decode("utf-8-sig", "surrogateescape"), given
        elif not re.search(r"[=\[{]", text):
            raise InputError(f"there is no file {given}\n  give a file, or an ad such as '[a = 1]'")
        return parse_ad(text)
    except OSError as error:
        raise InputError(f"{given}: {error.strerror}") from None
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _evaluate(arguments: argparse.Namespace) -> int:
    my, target = _ad("--my", arguments.my), _ad("--target", arguments.target)
    lines = (line.rstrip(b"\r\n").decode("utf-8-sig", "surrogateescape") for line in sys.stdin.buffer)
    texts: Iterable[str] = [as_text(text) for text in arguments.expressions] or lines
    code = 0
    for number, text in enumerate(texts, 1):
        if not (text.strip() or arguments.json or arguments.expressions):
            continue
        try:
            value = evaluate(parse(text), my, target)
        except ClassAdSyntaxError as error:
            complain(str(error) if arguments.expressions else f"stdin:{number}: {error}")
            if arguments.json:  # then it is a result like any other
                print(json.dumps({"type": "syntax-error"}), flush=True)
            else:
                code = InputError.exit_code
        else:
            print(json.dumps(describe(value)) if arguments.json else safe(format_value(value)), flush=True)
    return code


COMMANDS = {
    "eval": Command(
        "[--my AD] [--target AD] [--json] [EXPR...]",
        "Evaluates ClassAd expressions, the language of --where and of job policy.",
        [
            "jobyard eval '2 * 1024' 'strcat(\"run-\", 7)'",
            "jobyard eval --my '[RequestMemory = 512]' --target '[Memory = 4096]' 'Memory >= RequestMemory'",
            "jobyard eval --my \"$(jobyard show 7.0 --json)\" 'RemoteUserCpu / RemoteWallClockTime'",
        ],
        _add_arguments,
        _evaluate,
        _parse,
    )
}
