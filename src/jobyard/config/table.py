"""One [section] of config.toml, with errors that name the line."""

from __future__ import annotations

import difflib
import functools
import re
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from jobyard.errors import InputError
from jobyard.units import parse_megabytes

T = TypeVar("T")

_NAME = r"""[\w-]++|"(?>(?:[^"\\\n]|\\.)*)"|'[^'\n]*+'"""
_KEY = rf"(?>(?:{_NAME})(?:[ \t]*+\.[ \t]*+(?:{_NAME}))*)"
# Comments and strings are matched only so that nothing inside them is taken for a key.
_TOKEN = (
    rf"^[ \t]*+(?:\[\[?[ \t]*+(?P<section>{_KEY})[ \t]*+\]|(?P<key>{_KEY})[ \t]*+=)"
    rf"|#.*|'{{3}}(?s:.*?)'{{3,5}}|\"{{3}}(?s:\\.|[^\\])*?\"{{3,5}}|{_NAME}"
)
_DEEPEST = 8


class Table:
    """Hands out a table's values, and knows which were never asked for."""

    def __init__(self, path: str, text: str, values: dict[str, Any], section: tuple[str, ...] = ()) -> None:
        self.path, self._text, self.values, self._section = path, text, values, section
        self._asked: list[str] = []

    def place(self, key: str) -> str:
        """The key's line, or else that of the section or inline table around it."""
        lines, names = _first_lines(self._text), (*self._section, key)
        while names and names not in lines:
            names = names[:-1]
        return f"{self.path}:{lines[names]}" if names else self.path

    def take(self, key: str, convert: Callable[[Any], T], default: T) -> T:
        self._asked.append(key)
        try:
            return convert(self.values[key]) if key in self.values else default
        except ValueError as error:
            raise InputError(f"{self.place(key)}: {key}: {error}") from None

    def table(self, key: str) -> Table:
        values: dict[str, Any] = self.take(key, of_type(dict, "a [section]"), {})
        return Table(self.path, self._text, values, (*self._section, key))

    def each(self, convert: Callable[[Any], T]) -> dict[str, T]:
        return {key: self.take(key, convert, value) for key, value in self.values.items()}

    def unknown_beside(self, known: Iterable[str]) -> list[str]:
        self._asked += known
        return self.unknown()

    def unknown(self) -> list[str]:
        warnings = []
        for key in self.values:
            if key not in self._asked:
                close = difflib.get_close_matches(key.lower(), self._asked, 1, 0.72)
                hint = (
                    f"did you mean {close[0]}?"
                    if close
                    else f"the settings here are {', '.join(self._asked)}"
                )
                warnings.append(f"{self.place(key)}: {key} is not a setting, and has no effect\n  {hint}")
        return warnings


@functools.lru_cache(1)
def _first_lines(text: str) -> dict[tuple[str, ...], int]:
    """Where each key and section is first named, which tomllib does not tell."""
    lines: dict[tuple[str, ...], int] = {}
    section: tuple[str, ...] = ()
    line, counted = 1, 0
    for token in re.finditer(_TOKEN, text, re.M):
        if written := token["section"] or token["key"]:
            line, counted = line + text.count("\n", counted, token.start()), token.start()
            names = tuple(name.strip("\"'") for name in re.findall(_NAME, written)[:_DEEPEST])
            if token["section"]:
                section = names
            else:
                names = section + names
            for depth in range(len(names)):
                lines.setdefault(names[: depth + 1], line)
    return lines


def of_type(kind: type[T], description: str) -> Callable[[Any], T]:
    def check(value: Any) -> T:
        if not isinstance(value, kind):
            raise ValueError(f"must be {description}")
        return value

    return check


def amount(value: Any) -> float:
    if type(value) not in (int, float) or not 0 <= value < 1e15:
        raise ValueError("must be a number, 0 or more")
    return float(value)


def megabytes(value: Any) -> int:
    if size := parse_megabytes(str(value)):
        return size
    raise ValueError("must be more than 0")
