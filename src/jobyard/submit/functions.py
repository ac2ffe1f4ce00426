"""The macro functions, such as `$INT(n,%03d)` and `$Fnx(file)`."""

import math
import os
import re
from collections.abc import Callable
from functools import lru_cache
from typing import NamedTuple

from jobyard.submit import expressions
from jobyard.submit.messages import MistakeError, shown
from jobyard.submit.sources import Site


class Scope(NamedTuple):
    """What a function can see of one job."""

    lookup: Callable[[str], str | None]
    site: Site

    def text(self, argument: str) -> str:
        """An argument is a macro's name or, when no macro has that name, the text itself."""
        value = self.lookup(argument)
        return argument if value is None else value

    def number(self, argument: str) -> int | float:
        text = self.text(argument)
        if text.isascii() and text.isdigit() and len(text) < 19:
            return int(text)  # also `007`, which is no ClassAd number
        value = expressions.evaluate(text) if text else None
        if not isinstance(value, int | float) or not math.isfinite(value):
            raise MistakeError(
                f"{shown(text)} is not a number", "give a number, arithmetic or a macro's name"
            )
        return value


def call(function: str, body: str, scope: Scope) -> str:
    try:
        if function in _FUNCTIONS:
            return _FUNCTIONS[function](body.strip(), scope)
        return _file_name(function[1:], scope.text(body.strip()), scope.site.cwd)
    except MistakeError as mistake:
        raise MistakeError(f"in {shown(f'${function}({body})')}, {mistake.cause}", mistake.advice) from None


def _env(body: str, scope: Scope) -> str:
    name, colon, default = body.partition(":")
    return scope.site.environ.get(name, default if colon else "UNDEFINED")


def _int(body: str, scope: Scope) -> str:
    argument, pattern = _with_format(body, "%d", "diuxXo")
    return pattern % int(scope.number(argument))


def _real(body: str, scope: Scope) -> str:
    argument, pattern = _with_format(body, "%.16G", "fFeEgG")
    return pattern % float(scope.number(argument))


def _string(body: str, scope: Scope) -> str:
    argument, pattern = _with_format(body, "%s", "s")
    text = scope.text(argument)
    try:
        value = expressions.evaluate(text)
    except MistakeError:
        value = None
    return pattern % (value if isinstance(value, str) else text)


def _eval(body: str, scope: Scope) -> str:
    return expressions.evaluate_to_text(scope.text(body))


@lru_cache(maxsize=256)
def _with_format(body: str, default: str, conversions: str) -> tuple[str, str]:
    """Splits `argument,format`, and turns the format from C's into Python's."""
    argument, *rest = _split_arguments(body)
    if not rest:
        return argument, default
    pattern = ",".join(rest)
    around = r"((?>(?:[^%]|%%)*))"
    parts = re.fullmatch(
        around + r"(%[-+ #0]*+\d{0,3}(?:\.\d{0,3})?)l{0,2}([A-Za-z])" + around, pattern, re.ASCII
    )
    if not parts or parts[3] not in conversions:
        raise MistakeError(f"{shown(pattern)} is not a format for this function", f"write one like {default}")
    return argument, "".join(parts.groups())


def _split_arguments(body: str) -> list[str]:
    """Splits at the commas that are outside brackets and strings."""
    arguments, start, depth = [], 0, 0
    for token in re.finditer(r'"[^"]*"|[,(){}]', body):
        depth += (token[0] in "({") - (token[0] in ")}")
        if token[0] == "," and depth == 0:
            arguments.append(body[start : token.start()].strip())
            start = token.end()
    return [*arguments, body[start:].strip()]


def _substr(body: str, scope: Scope) -> str:
    name, *bounds = _split_arguments(body)
    if len(bounds) not in (1, 2):
        raise MistakeError(
            "the arguments are wrong", "write $SUBSTR(name,start) or $SUBSTR(name,start,length)"
        )
    start, *length = (int(scope.number(bound)) for bound in bounds)
    rest = (scope.lookup(name) or "")[start:]
    return rest[: length[0]] if length else rest


def _choices(arguments: list[str], scope: Scope) -> list[str]:
    """One argument names a macro that holds the list."""
    if len(arguments) == 1:
        arguments = [choice.strip() for choice in scope.text(arguments[0]).split(",")]
    if not any(arguments):
        raise MistakeError("there is nothing to choose from", "list the choices, with commas between")
    return arguments


def _choice(body: str, scope: Scope) -> str:
    argument, *rest = _split_arguments(body)
    index, choices = int(scope.number(argument)), _choices(rest, scope)
    if not 0 <= index < len(choices):
        raise MistakeError(
            f"there is no choice number {index}", f"use 0 to {len(choices) - 1}, or add choices"
        )
    return choices[index]


def _random_choice(body: str, scope: Scope) -> str:
    import random

    return random.choice(_choices(_split_arguments(body), scope))


def _random_integer(body: str, scope: Scope) -> str:
    import random

    match [int(scope.number(argument)) for argument in _split_arguments(body)]:
        case [low, high] if low <= high:
            return str(random.randint(low, high))
        case [low, high, step] if low <= high and step > 0:
            return str(random.randrange(low, high + 1, step))
    raise MistakeError(
        "the range is wrong", "write $RANDOM_INTEGER(lowest,highest), perhaps with a step after"
    )


def _basename(body: str, scope: Scope) -> str:
    argument, _, suffix = body.partition(",")
    return _file_name("nx", scope.text(argument.strip()), scope.site.cwd).removesuffix(suffix.strip())


def _dirname(body: str, scope: Scope) -> str:
    return _file_name("p", scope.text(body), scope.site.cwd)


def _file_name(options: str, path: str, cwd: str) -> str:
    if len(path) > 1 and path[0] == path[-1] and path[0] in "\"'":
        path = path[1:-1]
    if "u" in options:
        path = path.replace("\\", "/")
    if "f" in options:
        path = os.path.join(cwd, path)
    if options.strip("fuwbqa"):
        path = _file_name_parts(options, path)
    if "w" in options:
        path = path.replace("/", "\\")
    if "q" in options:
        return f"'{path}'" if "a" in options else f'"{path}"'
    return path


def _file_name_parts(options: str, path: str) -> str:
    cut = path.rfind("/") + 1
    directory, name = path[:cut], path[cut:]
    # A leading dot starts no extension, except that HTCondor takes it for one when quoting a bare name.
    dot = name.rfind(".")
    if dot < (0 if "q" in options and not directory else 1):
        dot = len(name)
    if "d" in options:
        directory = "/".join(directory.split("/")[-options.count("d") - 1 :])
    elif "p" not in options:
        directory = ""
    if "n" in options:
        return directory + (name if "x" in options else name[:dot])
    if "x" not in options:
        return directory.removesuffix("/") if "b" in options else directory
    if "d" in options or "p" in options:
        return directory + name
    return name[dot + 1 :] if "b" in options else name[dot:]


_FUNCTIONS: dict[str, Callable[[str, Scope], str]] = {
    "ENV": _env,
    "INT": _int,
    "REAL": _real,
    "STRING": _string,
    "EVAL": _eval,
    "SUBSTR": _substr,
    "CHOICE": _choice,
    "RANDOM_CHOICE": _random_choice,
    "RANDOM_INTEGER": _random_integer,
    "BASENAME": _basename,
    "DIRNAME": _dirname,
}
FUNCTION_NAME = "|".join([*_FUNCTIONS, "F[fpduwnxbqa]*+"])
