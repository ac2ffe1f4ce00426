"""Finds tables and their cells, and keeps columns aligned when cells change their length."""

from __future__ import annotations

import re
from bisect import bisect_left
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import pairwise

from .rulebook import compiled
from .table import ITEMS, Columns, Kind, Names

Edit = tuple[int, int, bytes]
"""Where some text starts and ends, and what replaces it."""

_RULE_LINE = re.compile(rb"[- ]*---[- ]*")
_INK = bytes(0 if byte == ord(" ") else 1 for byte in range(256))
_ID_WITH_HOST = re.compile(rb"[A-Z]?\d+(?:\[\d*\])?\.(?=[a-z])")
_PADDING = re.compile(rb"\S*( {2,})(?=\S)")
_FAR = 1 << 30


@dataclass
class Table:
    """`lines` has each line's offset and text: the titles, perhaps a line of dashes, and the rows."""

    rule: Columns
    lines: list[tuple[int, bytes]]
    end: int

    @property
    def heading(self) -> list[tuple[int, bytes]]:
        is_ruled = len(self.lines) > 1 and _RULE_LINE.fullmatch(self.lines[1][1])
        return self.lines[: 2 if is_ruled else 1]

    def is_note(self, line: bytes) -> bool:
        return self.rule.skip is not None and compiled(self.rule.skip).match(line) is not None

    def ruled_starts(self) -> list[int]:
        starts = [run.start() for _, line in self.heading[1:] for run in re.finditer(rb"-+", line)]
        return [0, *starts[1:]] if len(starts) > 1 else []

    def cells(self) -> Iterator[tuple[Kind | None, int, bytes]]:
        """The kind, offset and text of the cells that the rule has a kind for."""
        if not self.rule.kinds:
            return
        starts, header = self.ruled_starts(), self.lines[0][1]
        titles = [text.decode(errors="replace") for _, text in self._split(header, starts, _FAR)]
        wanted = [(n, self.rule.kinds[title]) for n, title in enumerate(titles) if title in self.rule.kinds]
        roomy = next((n for n, kind in wanted if kind is Kind.JOB), len(titles) - 1)
        for offset, line in self.lines[len(self.heading) :]:
            if not self.is_note(line):
                row = self._split(line, starts, len(titles), roomy)
                yield from ((kind, offset + row[n][0], row[n][1]) for n, kind in wanted if n < len(row))

    def _split(self, line: bytes, starts: list[int], count: int, roomy: int = 0) -> list[tuple[int, bytes]]:
        """Words that are left over belong to the column `roomy`."""
        if self.rule.separator:
            separator, at, spans = self.rule.separator.encode(), 0, []
            for cell in line.split(separator, count - 1):
                spans.append((at, at + len(cell)))
                at += len(cell) + len(separator)
        elif starts and (count == _FAR or (len(line.split()) != count and _fits(line, starts))):
            spans = list(pairwise([*starts, _FAR]))
        else:
            spans = [word.span() for word in re.finditer(rb"\S+", line)]
            if (extra := len(spans) - count) > 0:
                spans[roomy : roomy + extra + 1] = [(spans[roomy][0], spans[roomy + extra][1])]
        cells = [(start, line[start:end]) for start, end in spans]
        return [(start + len(cell) - len(cell.lstrip()), cell.strip()) for start, cell in cells]


@cache
def rule_for_cells(kind: Kind) -> Names:
    each = ITEMS if kind in (Kind.USER, Kind.GROUP, Kind.QUEUE) else None
    return Names(kind, "", each=each, may_be_cut=True, has_ranges=kind is Kind.HOST)


def _fits(line: bytes, starts: list[int]) -> bool:
    return all(line[start - 1 : start] in (b" ", b"") for start in starts[1:])


def find_tables(rules: Sequence[Columns], text: bytes) -> list[Table]:
    headers: dict[int, Columns] = {}
    for rule in sorted(rules, key=lambda rule: not rule.kinds):
        for match in compiled(rule.header).finditer(text):
            headers.setdefault(text.rfind(b"\n", 0, match.start()) + 1, rule)
    starts: list[int] = []
    for start in sorted(headers):
        # A table that is known only by its looks does not interrupt another.
        if headers[start].kinds or not starts or text.find(b"\n\n", starts[-1], start + 1) >= 0:
            starts.append(start)
    tables = []
    for start, following in pairwise([*starts, len(text)]):
        blank = text.find(b"\n\n", start, following)
        end = following if blank < 0 else blank + 1
        lines, offset = [], start
        for line in text[start:end].removesuffix(b"\n").split(b"\n"):
            lines.append((offset, line))
            offset += len(line) + 1
        tables.append(Table(headers[start], lines, offset - 1))
    return tables


def spliced(text: bytes, edits: Sequence[Edit], start: int = 0, end: int | None = None) -> bytes:
    """`text[start:end]` with the edits, which are in order and apart."""
    parts = []
    for first, last, new in edits:
        parts.append(text[start:first])
        parts.append(new)
        start = last
    parts.append(text[start:end])
    return b"".join(parts)


def padded(text: bytes, edits: Sequence[Edit], start: int, end: int) -> bytes:
    """As `spliced`, but a run of spaces that follows an edited word makes up for the change."""
    all_edits: list[Edit] = []
    growth = 0
    for edit, following in pairwise([*edits, (end, end, b"")]):
        all_edits.append(edit)
        growth += len(edit[2]) - (edit[1] - edit[0])
        gap = _PADDING.match(text, edit[1], min(end, edit[1] + 200))
        if gap and gap.end() > following[0]:
            continue
        if gap:
            all_edits.append((*gap.span(1), b" " * max(1, len(gap[1]) - growth)))
        growth = 0
    return spliced(text, all_edits, start, end)


def aligned(text: bytes, edits: Sequence[Edit], tables: Sequence[Table]) -> bytes:
    parts, at = [], 0
    for table in tables:
        start = table.lines[0][0]
        inside = _within(edits, start, table.end)
        reaching = edits[: bisect_left(edits, (start,))][-1:] + list(inside[-1:])  # type: ignore[operator]
        is_crossed = any(first < edge < last for first, last, _ in reaching for edge in (start, table.end))
        if inside and not table.rule.separator and not is_crossed:
            parts += [padded(text, _within(edits, at, start), at, start), _laid_out(text, inside, table)]
            at = table.end
    return b"".join([*parts, padded(text, _within(edits, at, len(text)), at, len(text))])


def _within(edits: Sequence[Edit], start: int, end: int) -> Sequence[Edit]:
    return edits[bisect_left(edits, (start,)) : bisect_left(edits, (end,))]


def _starts_by_gutters(table: Table) -> list[int]:
    """Columns begin where a title does, after a place that is blank in every line."""
    ink = 0
    for _, line in table.lines:
        if not table.is_note(line) and not _RULE_LINE.fullmatch(line):
            ink |= int.from_bytes(line.translate(_INK), "little")
    mask, header = ink.to_bytes(ink.bit_length() // 8 + 1, "little"), table.lines[0][1]
    runs = [run.start() for run in re.finditer(rb"\x01+", mask) if header[run.start() : run.end()].strip()]
    return [0, *runs[1:]]


def _laid_out(text: bytes, edits: Sequence[Edit], table: Table) -> bytes:
    starts = table.ruled_starts() or _starts_by_gutters(table)
    lines, rows = [], {}
    for number, (offset, line) in enumerate(table.lines):
        own = _within(edits, offset, offset + len(line))
        if own and own[-1][1] > offset + len(line):
            return padded(text, edits, table.lines[0][0], table.end)
        lines.append(padded(text, own, offset, offset + len(line)))
        is_split = any(first < offset + start < last for first, last, _ in own for start in starts)
        if _fits(line, starts) and not is_split and not table.is_note(line):
            edges = [offset + min(start, len(line)) for start in [*starts, _FAR]]
            rows[number] = [
                (text[a:b], padded(text, inner, a, b) if (inner := _within(own, a, b)) else text[a:b])
                for a, b in pairwise(edges)
            ]
    widths = [b - a for a, b in pairwise(starts)] + [0]
    columns = [
        _column(cells, width) for cells, width in zip(zip(*rows.values(), strict=True), widths, strict=False)
    ]
    for number, row in zip(rows, zip(*columns, strict=True), strict=False):
        lines[number] = b"".join(row)
    return b"\n".join(lines)


def _column(cells: Sequence[tuple[bytes, bytes]], width: int) -> list[bytes]:
    """Old and new cells, padding included, become cells of one width. The last column has a width of 0."""
    if all(old == new for old, new in cells):
        return [old for old, _ in cells]
    filled = [old for old, _ in cells if old.strip()]
    edge = max(len(old.rstrip()) for old in filled)
    if all(len(old.rstrip()) == edge for old in filled) and any(old.startswith(b" ") for old in filled):
        wider = max(edge, *(len(new.strip()) for _, new in cells))
        return [
            _stretched(new.strip(), wider).rjust(wider) + old[edge:] if old else b"" for old, new in cells
        ]
    if not width:
        return [new.rstrip().ljust(len(old)) if old.endswith(b" ") else new for old, new in cells]
    texts = [_cut(new.rstrip(), width - 1) for _, new in cells]
    extra = max(0, max(map(len, texts)) + 1 - width)
    return [
        _stretched(new, len(new) + extra).ljust(width + extra) if len(old) == width else new
        for (old, _), new in zip(cells, texts, strict=True)
    ]


def _stretched(cell: bytes, width: int) -> bytes:
    return cell.ljust(width, b"-") if len(cell) > 2 and not cell.strip(b"-") else cell


def _cut(cell: bytes, room: int) -> bytes:
    """The server in a job's id is cut as PBS would, since the number is what tells jobs apart."""
    number = _ID_WITH_HOST.match(cell)
    return (
        cell[: room - 1] + b"*" if number and number.end() < room < len(cell) and b" " not in cell else cell
    )
