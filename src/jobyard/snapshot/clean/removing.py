"""What is done to a piece before names are looked for: wrapped lines are joined, and values removed."""

from __future__ import annotations

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field

from .rulebook import compiled
from .table import GONE, Columns, Removed, Rule
from .tables import Edit, Table, find_tables, spliced

WRAP = b"\n\t"

_WRAPPED = re.compile(rb"^ *[\w.-]+ = .*(?:\n\t.*)+", re.MULTILINE)
_LONG = re.compile(rb"^ *[\w.-]+ = .{30,}", re.MULTILINE)
_WIDTH = 79
_TAB = 8


@dataclass
class Stripped:
    """`wrapped` has the original form of each line that was joined."""

    text: bytes
    wrapped: dict[bytes, bytes] = field(default_factory=dict)
    tables: list[Table] = field(default_factory=list)

    def open_heading(self) -> bytes:
        """The titles of a table that goes on in the next piece."""
        if not self.tables or self.tables[-1].end < len(self.text) - 1:
            return b""
        return b"".join(line + b"\n" for _, line in self.tables[-1].heading)

    def rewrap(self, text: bytes) -> bytes:
        if not self.wrapped:
            return text
        return _LONG.sub(lambda line: self.wrapped.get(line[0]) or _wrap(line[0]), text)


def _wrap(line: bytes) -> bytes:
    """Breaks between words, so that an alias can be searched for."""
    lines, room = [b""], _WIDTH
    for word in re.findall(rb"[^,+ ]*[,+]| ?[^,+ ]+[,+]?| ", line):
        if len(lines[-1]) + len(word) > room and b" = " in lines[0]:
            lines.append(b"")
            room = _WIDTH - _TAB
        lines[-1] += word
    return WRAP.join(lines)


def join_wrapped(text: bytes) -> Stripped:
    stripped = Stripped(text)

    def join(lines: re.Match[bytes]) -> bytes:
        line = lines[0].replace(WRAP, b"")
        stripped.wrapped[line] = lines[0]
        return line

    if b"\t" in text and WRAP in text:
        stripped.text = _WRAPPED.sub(join, text)
    return stripped


def strip(
    stripped: Stripped,
    removals: Sequence[Removed],
    columns: Sequence[Columns],
    note: Callable[[Rule, bytes], object] = lambda rule, value: None,
) -> None:
    """`note` is told of each value that was removed."""
    for rule in removals:
        stripped.text = _remove(rule, stripped.text, note)
    stripped.tables = find_tables(columns, stripped.text)
    edits: list[Edit] = []
    for table in stripped.tables:
        if None in table.rule.kinds.values():
            for kind, start, cell in table.cells():
                if kind is None and cell.strip(b"-") and not _stays(table.rule.keep, cell):
                    note(table.rule, cell)
                    edits.append(_blanked(stripped.text, start, start + len(cell), table))
    if edits:
        stripped.text = spliced(stripped.text, edits)
        stripped.tables = find_tables(columns, stripped.text)


def _blanked(text: bytes, start: int, end: int, table: Table) -> Edit:
    gone = GONE.encode()
    if table.rule.separator or not (after := re.compile(rb" +(?=\S)").match(text, end)):
        return start, end, gone
    room = after.end() - 1 - start
    return start, start + room, (gone if room >= len(gone) else b"-").ljust(room)


def _stays(keep: str | None, value: bytes) -> bool:
    return value == GONE.encode() or (keep is not None and compiled(keep).fullmatch(value) is not None)


def _remove(rule: Removed, text: bytes, note: Callable[[Rule, bytes], object]) -> bytes:
    edits: list[Edit] = []
    for match in compiled(rule.pattern).finditer(text):
        if (value := match[1]) and not _stays(rule.keep, value):
            new = rule.by.encode() if isinstance(rule.by, str) else rule.by(value)
            if new != value:
                note(rule, b"" if rule.is_rewritten else value)
                edits.append((*match.span(1), new))
    return spliced(text, edits) if edits else text
