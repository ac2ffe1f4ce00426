"""Errors and warnings. Each names the file, the line, the cause and the next step."""

from collections.abc import Iterable
from typing import NamedTuple

from jobyard.errors import InputError
from jobyard.printable import spelt_out

MAX_WARNINGS = 50


class MistakeError(Exception):
    """Raised by code that does not know the line. `command` is the one at fault, if several are read."""

    def __init__(self, cause: str, advice: str, command: str | None = None) -> None:
        super().__init__(cause, advice)
        self.cause = cause
        self.advice = advice
        self.command = command


class Place(NamedTuple):
    file: str
    line: int | None = None

    def __str__(self) -> str:
        return self.file if self.line is None else f"{self.file}:{self.line}"

    def message(self, cause: str, advice: str) -> str:
        return spelt_out(f"{self}: {cause}") + "\n  " + spelt_out(advice)

    def error(self, cause: str, advice: str) -> InputError:
        return InputError(self.message(cause, advice))


COMMAND_LINE = Place("command line")


class Warnings:
    """Says each thing once, however many jobs and queue statements it applies to."""

    def __init__(self) -> None:
        self._by_cause: dict[str, tuple[Place, str]] = {}

    def add(self, place: Place, cause: str, advice: str) -> None:
        self._by_cause.setdefault(cause, (place, advice))

    def texts(self) -> list[str]:
        found = sorted(self._by_cause.items(), key=lambda entry: (entry[1][0].file, entry[1][0].line or 0))
        texts = [place.message(cause, advice) for cause, (place, advice) in found[:MAX_WARNINGS]]
        if rest := found[MAX_WARNINGS:]:
            place = rest[0][1][0]
            texts.append(
                place.message(f"{len(rest):,} more not shown", "mend the warnings above to see them")
            )
        return texts


def shown(text: str, limit: int = 120) -> str:
    """A user's text, short enough for a message."""
    return f"`{text}`" if len(text) <= limit else f"`{text[: limit // 2]}...{text[-limit // 2 :]}`"


def closest(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` is most likely a misspelling of."""
    from difflib import get_close_matches

    name, known = name.lower()[:100], list(candidates)
    # Two swapped letters are too much of a short word for difflib.
    matches = get_close_matches(name, known, n=1, cutoff=0.8) or [
        word for word in known if word[:1] == name[:1] and sorted(word) == sorted(name)
    ]
    return matches[0] if matches else None
