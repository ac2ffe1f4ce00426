"""`-autoformat` and `-format`: chosen values of each ad."""

from __future__ import annotations

import math
import re
import sys

from jobyard.cli.terminal import safe
from jobyard.errors import InputError

from .tables import aligned, date, duration
from .terms import Term, plain, quoted

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator

    from jobyard.client.results import Ad

    from .flags import Given

_MODIFIERS = "jlhVrTY,tng"
_STYLES = "VrTY"
_TEXT = r"(?>(?:[^%]|%%)*)"
_FORMAT = (
    rf"({_TEXT})(?:%([-+ #0]*+[0-9]{{0,4}}(?:\.[0-9]{{0,4}})?)[hlz]{{0,2}}([diuxXoeEfFgGsvVrRTY])({_TEXT}))?"
)
_ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\\": "\\", '"': '"', "'": "'"}
_LATEST_DATE = 1 << 40


class _Field:
    """One value, with printf's options and letter, and the text around it."""

    def __init__(self, text: str, letter: str, options: str = "", before: str = "", after: str = "") -> None:
        self.heading = text
        self._term = Term(text)
        self.reads = self._term.reads
        self._letter, self._options, self._before, self._after = letter, options, before, after
        self._is_for_terminal = sys.stdout.isatty()

    def render(self, ad: Ad) -> str:
        """As in HTCondor, a value that does not suit the letter prints nothing, nor the text around it."""
        text = self._converted(ad)
        if text is None:
            return ""
        return self._before + (safe(text) if self._is_for_terminal else text) + self._after

    def _converted(self, ad: Ad) -> str | None:
        letter, as_text = self._letter, f"%{self._options}s"
        if not letter:
            return ""
        if letter in "rR":
            return as_text % self._term.unevaluated(ad)
        value = self._term.value(ad)
        if letter in "vVs":
            text = quoted(value) if letter == "V" else plain(value)
            is_missing = not isinstance(value, str) and text in ("undefined", "error")
            return None if letter == "s" and is_missing else as_text % text
        if not isinstance(value, (int, float)):
            return None
        if letter in "eEfFgG":
            return f"%{self._options}{letter}" % value
        if not math.isfinite(value) or (letter == "Y" and abs(value) > _LATEST_DATE):
            return None
        if letter in "TY":
            return as_text % (duration(value) if letter == "T" else date(value))
        return f"%{self._options}{letter}" % int(value)


class _JobIdField:
    heading = " ID"
    reads: frozenset[str] = frozenset()

    def render(self, ad: Ad) -> str:
        return f"{ad.get('ClusterId', 0)}.{ad.get('ProcId', 0)}"


def _formatted(template: str, text: str) -> _Field:
    found = re.fullmatch(_FORMAT, re.sub(r"\\(.)", lambda pair: _ESCAPES.get(pair[1], pair[0]), template))
    if not found:
        raise InputError(
            f"-format cannot use {template!r:.80}\n  write one conversion, such as %s, %d or %.1f"
        )
    before, options, letter, after = found.groups("")
    return _Field(text, letter, options, before.replace("%%", "%"), after.replace("%%", "%"))


def _automatic(given: Given) -> list[_Field | _JobIdField]:
    if unknown := set(given.qualifier) - set(_MODIFIERS):
        raise InputError(f"-af has no modifier {min(unknown)!r}\n  they are {_MODIFIERS}")
    letter = next((style for style in reversed(given.qualifier) if style in _STYLES), "v")
    return [*([_JobIdField()] if "j" in given.qualifier else []), *(_Field(t, letter) for t in given.values)]


class Fields:
    def __init__(self, flags: list[Given]) -> None:
        self._fields: list[_Field | _JobIdField] = []
        for given in flags:
            self._fields += [_formatted(*given.values)] if given.name == "format" else _automatic(given)
        self._modifiers = "".join(given.qualifier for given in flags)
        self._is_automatic = any(given.name != "format" for given in flags)
        self.reads = {name for field in self._fields for name in field.reads}

    def render(self, ads: Iterable[Ad]) -> Iterator[str]:
        rows = ([field.render(ad) for field in self._fields] for ad in ads)
        if not self._is_automatic:
            return map("".join, rows)
        modifiers = self._modifiers
        separator = "\n" if "n" in modifiers else "," if "," in modifiers else ""
        separator += "\t" if "t" in modifiers else "" if "g" in modifiers else " "
        headings = [field.heading for field in self._fields]
        if "h" in modifiers:
            lines = aligned(headings, [0] * len(headings), rows, separator)
        else:
            labels = [f"{heading.strip()} = " if "l" in modifiers else "" for heading in headings]
            lines = (separator.join(map(str.__add__, labels, row)) for row in rows)
        opening = "\n" if "g" in modifiers else ""
        return (f"{opening}{line}\n" for line in lines)
