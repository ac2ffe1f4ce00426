"""An ad in HTCondor's XML. Logs and listings lay it out alike, but each spells text in its own way."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable
    from typing import Any


class XmlWriter:
    def __init__(
        self,
        text: Callable[[str], str],
        expression: Callable[[dict[str, Any]], str],
        real: Callable[[float], str],
        entries: Callable[[dict[str, Any]], Iterable[tuple[str, Any]]],
    ) -> None:
        self._text, self._expression, self._real, self._entries = text, expression, real, entries

    def ad(self, ad: dict[str, Any]) -> str:
        return "<c>\n" + "".join(f"    {self._attribute(*entry)}\n" for entry in self._entries(ad)) + "</c>\n"

    def _attribute(self, name: str, value: Any) -> str:
        return f'<a n="{self._text(name)}">{self._value(value)}</a>'

    def _value(self, value: Any) -> str:
        match value:
            case bool():
                return f'<b v="{"t" if value else "f"}"/>'
            case int():
                return f"<i>{value}</i>"
            case float():
                return f"<r>{self._real(value)}</r>"
            case str():
                return f"<s>{self._text(value)}</s>"
            case list():
                return f"<l>{''.join(map(self._value, value))}</l>"
            case {"expr": str()} if len(value) == 1:
                return f"<e>{self._expression(value)}</e>"
            case dict():
                return f"<c>{''.join(self._attribute(*entry) for entry in self._entries(value))}</c>"
        return "<un/>"
