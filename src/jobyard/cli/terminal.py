"""Writes for people. Users' text is shown as text: it cannot move the cursor or forge a row."""

from __future__ import annotations

import os
import sys

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Collection, Iterable, Sequence
    from typing import TextIO


def safe(text: str) -> str:
    """On one line, with control characters and stray bytes spelt out."""
    return text if text.isprintable() else "".join(c if c.isprintable() else _spelt(c) for c in text)


def _spelt(character: str) -> str:
    is_stray_byte = "\udc80" <= character <= "\udcff"
    return (
        f"\\x{ord(character) - 0xDC00:02x}" if is_stray_byte else character.encode("unicode_escape").decode()
    )


def note(message: str) -> None:
    # Only a line end that begins an indented line is the message's own.
    print("\n  ".join(map(safe, message.split("\n  "))), file=sys.stderr)


def complain(message: str) -> None:
    note(f"jobyard: {message}")


def warn(message: str) -> None:
    note(f"jobyard: warning: {message}")


def is_lively(stream: TextIO) -> bool:
    """Whether colour and animation are welcome."""
    return stream.isatty() and not os.environ.get("NO_COLOR") and os.environ.get("TERM") != "dumb"


def columns() -> int | None:
    try:
        return os.get_terminal_size(1).columns or None
    except OSError:
        return None


def table(headings: Sequence[str], rows: Iterable[Sequence[str]], right: Collection[str] = ()) -> list[str]:
    """On a terminal, the last column is cut to fit."""
    cells = [list(headings), *([safe(cell) for cell in row] for row in rows)]
    widths = [max(map(_width, column)) for column in zip(*cells, strict=True)]
    if headings[-1] not in right:
        widths[-1] = 0

    def padded(cell: str, heading: str, width: int) -> str:
        padding = " " * (width - _width(cell))
        return padding + cell if heading in right else cell + padding

    most = columns()
    lines = ["  ".join(map(padded, row, headings, widths)).rstrip() for row in cells]
    return (
        [shortened(line, max(most, sum(widths) + 2 * len(widths) + 8)) for line in lines] if most else lines
    )


def _width(text: str) -> int:
    """In cells of a terminal."""
    if text.isascii():
        return len(text)
    from unicodedata import combining, east_asian_width

    return sum(0 if combining(c) else 2 if east_asian_width(c) in "WF" else 1 for c in text)


def shortened(text: str, width: int) -> str:
    if _width(text) <= width:
        return text
    text = text[: width - 3]
    while _width(text) > width - 3:
        text = text[:-1]
    return text + "..."


def print_json(value: object) -> None:
    import json

    print(json.dumps(value, indent=2))


def print_json_array(items: Iterable[object]) -> None:
    """One item a line, written as it comes."""
    import json

    opening = "[\n"
    for item in items:
        sys.stdout.write(opening + json.dumps(item))
        opening = ",\n"
    print("[]" if opening == "[\n" else "\n]")
