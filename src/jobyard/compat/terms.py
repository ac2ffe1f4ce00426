"""Attributes and expressions from the command line, and their values as text.

The ClassAd package is imported only when a plain look-up will not do: it would double a command's time.
"""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from jobyard.classad import Value
    from jobyard.client.results import Ad


class Term:
    def __init__(self, text: str) -> None:
        self.text = text
        self.reads = frozenset({text.lower()})
        """The attributes that it names, in lower case. "*" stands for any."""
        self._is_name = text.isascii() and text.isidentifier()
        if not self._is_name:
            from jobyard.classad import parse, references

            self._expression = parse(text)
            self.reads = references(self._expression)

    def value(self, ad: Ad) -> Value:
        if isinstance(stored := self._stored(ad), (str, int, float)):
            return stored
        from jobyard.classad import ClassAd, evaluate, parse

        return evaluate(parse(self.text) if self._is_name else self._expression, ClassAd(ad))

    def holds(self, ad: Ad) -> bool:
        value = self.value(ad)
        return isinstance(value, (int, float)) and value != 0

    def number(self, ad: Ad) -> float:
        value = self.value(ad)
        return value if isinstance(value, (int, float)) else 0

    def unevaluated(self, ad: Ad) -> str:
        if not self._is_name:
            return as_written({"expr": self.text})
        stored = self._stored(ad)
        return quoted(self.value(ad)) if stored is None else as_written(stored)

    def _stored(self, ad: Ad) -> Any:
        if self.text in ad or not self._is_name:
            return ad.get(self.text)
        return next((value for name, value in ad.items() if name.lower() in self.reads), None)


def as_written(stored: Any) -> str:
    """A value in JSON form, as it stands in an ad's text."""
    if type(stored) is int:
        return str(stored)
    from jobyard.classad import from_json, unparse

    return unparse(from_json(stored), old=True)


def quoted(value: Value) -> str:
    if type(value) is int:
        return str(value)
    from jobyard.classad import format_value

    return format_value(value)


def plain(value: Value) -> str:
    return value if isinstance(value, str) else quoted(value)


def is_expression(stored: Any) -> bool:
    return isinstance(stored, dict) and list(stored) == ["expr"]
