"""What all commands share: their description, and how their arguments are read."""

from __future__ import annotations

import argparse

from jobyard.client.client import Client
from jobyard.errors import InputError

from .terminal import columns, warn

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import NoReturn

    from jobyard.snapshot.browse.opening import Opened

snapshot: Opened | None = None
"""What the command reads in place of the yard."""


class Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        hint = f"see `{self.prog} --help`"
        if message.startswith("unrecognized arguments: --source"):
            hint = (
                "this is for the yard's own jobs; an attached pool is read-only, so use HTCondor's commands"
            )
        elif message.startswith("argument --") and message.endswith("expected one argument"):
            hint = f"a value that begins with - needs an =, as in {message.split()[1].rstrip(':')}=-x"
        elif message.startswith("unrecognized arguments: -"):
            import difflib

            typed = message.split()[2].partition("=")[0]
            if close := difflib.get_close_matches(typed, list(self._option_string_actions), 1, 0.7):
                hint = f"did you mean {close[0]}?"
        raise InputError(f"{message}\n  {hint}")


def _formatter(prog: str) -> argparse.HelpFormatter:
    # Given a width, argparse does not import shutil, which would slow every command.
    return argparse.RawDescriptionHelpFormatter(
        prog, max_help_position=26, width=min(columns() or 80, 100) - 2
    )


class Command:
    def __init__(
        self,
        usage: str,
        description: str,
        examples: list[str],
        add_arguments: Callable[[Parser], object],
        execute: Callable[[argparse.Namespace], int],
        parse: Callable[[Parser, list[str]], argparse.Namespace] = Parser.parse_intermixed_args,
    ) -> None:
        self._usage = usage
        self._description = description
        self._examples = examples
        self._add_arguments = add_arguments
        self.execute = execute
        self._parse = parse

    def parser(self, name: str) -> Parser:
        parser = Parser(
            prog=f"jobyard {name}",
            usage=f"%(prog)s {self._usage}",
            description=self._description,
            epilog="examples:\n" + "\n".join(f"  {example}" for example in self._examples),
            formatter_class=_formatter,
            allow_abbrev=False,  # an abbreviation in a script would break when an option is added
        )
        self._add_arguments(parser)
        return parser

    def parse(self, name: str, words: list[str]) -> argparse.Namespace:
        arguments = self._parse(self.parser(name), words)
        arguments.verb = name
        return arguments

    def invoke(self, name: str, words: list[str]) -> int:
        return self.execute(self.parse(name, words))


def client() -> Client:
    return snapshot.client(warn) if snapshot else Client(on_warning=warn)


def whole_number(text: str) -> int:
    if not text.isascii() or not text.isdigit() or len(text) > 18:
        raise argparse.ArgumentTypeError(f"{text!r} is not a whole number")
    return int(text)


def add_source(parser: Parser) -> None:
    parser.add_argument(
        "--source", metavar="NAME", help="an attached schedd's jobs; this yard's own are `yard`"
    )


def is_attached(source: str | None) -> bool:
    return source not in (None, "yard")


def add_targets(parser: Parser) -> None:
    parser.add_argument("--where", metavar="EXPR", help="only jobs for which this ClassAd expression is true")
    parser.add_argument("--all", action="store_true", help="every job to which this applies")
    parser.add_argument("--json", action="store_true", help="print what was done as JSON")
