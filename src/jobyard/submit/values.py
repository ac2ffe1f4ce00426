"""Turns a command's expanded text into its value. Each function raises MistakeError for bad text."""

import math
import re
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from jobyard import units
from jobyard.submit import expressions
from jobyard.submit.messages import MistakeError, closest, shown

T = TypeVar("T")

KILOBYTE, MEGABYTE = 1024, 1024**2
_MAX_BYTES = 1024**6
_MAX_INTEGER = 2**31 - 1
_FLAGS = {
    "true": True,
    "t": True,
    "yes": True,
    "y": True,
    "false": False,
    "f": False,
    "no": False,
    "n": False,
}


def unquoted(text: str) -> str:
    return text[1:-1].strip() if len(text) > 1 and text[0] == text[-1] == '"' else text


def _constant(text: str) -> int | float | str | None:
    try:
        return expressions.evaluate(text)
    except MistakeError:
        return None


def flag(text: str) -> bool:
    value = _FLAGS[text.lower()] if text.lower() in _FLAGS else _constant(text)
    if not isinstance(value, int | float):
        raise MistakeError(f"{shown(text)} is neither true nor false", "write true or false")
    return bool(value)


def integer(text: str) -> int:
    value = int(text) if re.fullmatch(r"[-+]?[0-9]{1,100}", text) else _constant(text)
    if not isinstance(value, int | float) or isinstance(value, bool):
        raise MistakeError(f"{shown(text)} is not a number", "write a whole number")
    if not abs(value) <= _MAX_INTEGER:
        raise MistakeError(f"{shown(text)} is out of range", f"keep it within {_MAX_INTEGER:,} of zero")
    return int(value)


def count(text: str) -> int:
    if (value := integer(text)) < 0:
        raise MistakeError(f"{shown(text)} is negative", "write 0 or more")
    return value


def positive(text: str) -> int:
    if (value := integer(text)) < 1:
        raise MistakeError(f"{shown(text)} would let no job start", "write 1 or more")
    return value


def limit(text: str) -> int | None:
    """HTCondor reads less than 1 as no limit."""
    return value if (value := integer(text)) > 0 else None


def condition(text: str) -> Any:
    value = expressions.to_value(text)
    if isinstance(value, str):
        raise MistakeError(f"{shown(text)} is a string, so it is never true", "remove the quotes around it")
    return value


def amount(text: str) -> Any:
    """A number that is not negative, or an expression. `undefined` takes the request away."""
    if text.lower() == "undefined":
        return None
    value = int(text) if re.fullmatch(r"[0-9]{1,100}", text) else expressions.to_value(text)
    if isinstance(value, dict):
        return value
    if isinstance(value, str | bool):
        raise MistakeError(f"{shown(text)} is not a number", "write a number, without quotes")
    if not 0 <= value <= _MAX_INTEGER:
        raise MistakeError(f"{shown(text)} is out of range", f"write a number from 0 to {_MAX_INTEGER:,}")
    return int(value) if value == int(value) else value


def size(text: str, unit: int) -> Any:
    """A whole number of `unit` bytes, rounded up, or an expression."""
    if text.lower() == "undefined":
        return None
    try:
        size_in_bytes = units.parse_size(text, unit)
    except ValueError:
        if re.fullmatch(r"[-+0-9.,]++\s*+[A-Za-z ]*+", text) and text[-1].isalpha():
            raise _not_a_size(text) from None
        value = expressions.to_value(text)
        if isinstance(value, dict):
            return value
        if isinstance(value, str | bool) or value < 0:
            raise _not_a_size(text) from None
        size_in_bytes = math.ceil(min(value * unit, _MAX_BYTES + 1))
    if size_in_bytes > _MAX_BYTES:
        raise MistakeError(f"{shown(text)} is more than any machine has", "check the number and its unit")
    return -(-size_in_bytes // unit)


def _not_a_size(text: str) -> MistakeError:
    return MistakeError(f"{shown(text)} is not a size", "write it like 512MB or 1.5GB, without quotes")


def megabytes(text: str) -> Any:
    return size(text, MEGABYTE)


def sizes(text: str, unit: int) -> tuple[Any, ...]:
    """A rising list of sizes, of which the last may be an expression."""
    if re.match(r"[0-9.]+,[0-9]", text) and not re.fullmatch(r"[1-9][0-9]{2,}(,[1-9][0-9]{3,})+", text):
        raise MistakeError(
            f"the comma in {shown(text)} could be a decimal mark, a thousands mark or the start of a list",
            "write a number like 1.5GB or 1500, and a list like 1GB, 2GB",
        )
    found, start = [], 0
    while number := re.compile(r"\s*([0-9.]+\s*[A-Za-z]*)\s*,").match(text, start):
        found.append(size(number[1], unit))
        start = number.end()
    found.append(size(text[start:].strip(), unit))
    numbers = [value for value in found if isinstance(value, int)]
    if numbers != sorted(set(numbers)) or (len(found) > 1 and None in found):
        raise MistakeError(f"the sizes in {shown(text)} do not rise", "list them from smallest to largest")
    return tuple(found)


def memory_sizes(text: str) -> tuple[Any, ...]:
    return sizes(text, MEGABYTE)


def disk_sizes(text: str) -> tuple[Any, ...]:
    return sizes(text, KILOBYTE)


def seconds(text: str) -> Any:
    """A duration, or an expression."""
    try:
        return amount(str(units.parse_duration(text)))
    except ValueError:
        return amount(text)


def one_of(choices: Mapping[str, T], *others: tuple[str, T]) -> Callable[[str], T]:
    """`others` are accepted as well, but not offered in messages."""
    accepted = {name.lower(): value for name, value in (*choices.items(), *others)}

    def choose(text: str) -> T:
        if (name := unquoted(text).lower()) in accepted:
            return accepted[name]
        guess = closest(text, [name.lower() for name in choices])
        advice = f"did you mean {guess}?" if guess else "write one of " + ", ".join(choices)
        raise MistakeError(f"{shown(text)} is not one of its values", advice)

    return choose


def signal_name(text: str) -> str:
    from signal import Signals

    name = unquoted(text).upper()
    try:
        return (Signals(int(name)) if name.isdecimal() else Signals["SIG" + name.removeprefix("SIG")]).name
    except (KeyError, ValueError):
        raise MistakeError(f"{shown(text)} is not a signal", "write one like SIGTERM or 15") from None


def checkpoint_setting(read: Callable[[str], T], command: str | None = None) -> Callable[[str], T]:
    """`read` is one of `checkpoint_values`, which `run` shares."""

    def convert(text: str) -> T:
        try:
            return read(unquoted(text))
        except ValueError as error:
            cause, _, advice = str(error).partition("\n  ")
            raise MistakeError(cause, advice, command) from None

    return convert


def checkpoint_number(read: Callable[[str], int]) -> Callable[[str], int]:
    return lambda text: checkpoint_setting(read)(str(integer(text)))


def file_list(text: str) -> str:
    """Only commas part the names, which may hold blanks."""
    return ",".join(filter(None, map(str.strip, unquoted(text).split(","))))


def concurrency_limits(text: str) -> str:
    names = re.sub(r" ?: ?", ":", " ".join(unquoted(text).lower().replace(",", " ").split())).split()
    for name in names:
        if not re.fullmatch(r"[a-z_][a-z0-9_.]*(:([0-9]+(\.[0-9]*)?|\.[0-9]+))?", name):
            raise MistakeError(f"{shown(name)} is not a limit", "write names like `database, licence:2`")
    return ",".join(sorted(names))


def cuda_version(text: str) -> Any:
    """12.1 is 12010, as NVIDIA numbers it."""
    if version := re.fullmatch(r"([0-9]{1,3})(?:\.([0-9]{1,2}))?", text):
        return int(version[1]) * 1000 + int(version[2] or 0) * 10
    return amount(text)
