"""One [section] of config.toml, with errors that name the line."""

from __future__ import annotations

import difflib
import re
from collections.abc import Callable
from typing import Any, TypeVar

from jobyard.errors import InputError

T = TypeVar("T")


class Table:
    """Hands out a table's values, and knows which were never asked for."""

    def __init__(self, path: str, text: str, values: dict[str, Any]) -> None:
        self._path, self._text, self.values = path, text, values
        self._asked: list[str] = []

    def place(self, key: str) -> str:
        match = re.search(rf"""^[ \t\[]*(?:[\w-]+\.)*["']?{re.escape(key)}["']?\s*[=\].]""", self._text, re.M)
        line = self._text.count("\n", 0, match.start()) + 1 if match else None
        return f"{self._path}:{line}" if line else self._path

    def take(self, key: str, convert: Callable[[Any], T], default: T) -> T:
        self._asked.append(key)
        try:
            return convert(self.values[key]) if key in self.values else default
        except ValueError as error:
            raise InputError(f"{self.place(key)}: {key}: {error}") from None

    def table(self, key: str) -> Table:
        return Table(self._path, self._text, self.take(key, of_type(dict, "a [section]"), {}))

    def each(self, convert: Callable[[Any], T]) -> dict[str, T]:
        return {key: self.take(key, convert, value) for key, value in self.values.items()}

    def unknown(self) -> list[str]:
        warnings = []
        for key in self.values:
            if key not in self._asked:
                close = difflib.get_close_matches(key.lower(), self._asked, 1)
                hint = (
                    f"did you mean {close[0]}?"
                    if close
                    else f"the settings here are {', '.join(self._asked)}"
                )
                warnings.append(f"{self.place(key)}: {key} is not a setting, and has no effect\n  {hint}")
        return warnings


def of_type(kind: type[T], description: str) -> Callable[[Any], T]:
    def check(value: Any) -> T:
        if not isinstance(value, kind):
            raise ValueError(f"must be {description}")
        return value

    return check
