"""Tables laid out as HTCondor's are."""

from __future__ import annotations

import itertools
import sys
import time

from jobyard.cli.terminal import columns as terminal_width
from jobyard.cli.terminal import safe

from .flags import Flag, whole_number

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable, Iterator, Sequence

    from jobyard.client.results import Ad

    from .flags import Arguments

WIDE_FLAG = Flag("-w[ide][:WIDTH]", "do not cut lines to the terminal's width, or cut them to WIDTH")

_ROWS_MEASURED_TOGETHER = 1000


class Column:
    """As in printf, a negative width aligns left. A column grows to fit its cells."""

    def __init__(self, heading: str, width: int, cell: Callable[[Ad], object], reads: str = "") -> None:
        self.heading, self.width, self.cell, self.reads = heading, width, cell, reads.split()


def attribute_column(heading: str, width: int, name: str) -> Column:
    return Column(heading, width, lambda row: row.get(name, ""), name)


def names_read(columns: Iterable[Column]) -> set[str]:
    return {name for column in columns for name in column.reads}


def aligned(
    headings: Sequence[str], widths: Sequence[int], rows: Iterable[Sequence[str]], separator: str = " "
) -> Iterator[str]:
    """Rows come out a block at a time, so that a long history starts to show at once."""
    sizes = [abs(width) for width in widths]
    pads = [str.rjust if width > 0 else str.ljust for width in widths]
    lines = itertools.chain([headings], rows)
    while block := list(itertools.islice(lines, _ROWS_MEASURED_TOGETHER)):
        sizes = [max(size, *map(len, cells)) for size, *cells in zip(sizes, *block, strict=True)]
        for row in block:
            yield separator.join(pad(cell, size) for pad, cell, size in zip(pads, row, sizes, strict=True))


def table(columns: Sequence[Column], ads: Iterable[Ad]) -> Iterator[str]:
    rows = ([safe(str(column.cell(ad))) for column in columns] for ad in ads)
    return map(str.rstrip, aligned([c.heading for c in columns], [c.width for c in columns], rows))


def line_width(arguments: Arguments) -> int | None:
    if wide := arguments.last("wide"):
        return whole_number("-wide:", wide.qualifier or "0") or None
    width = terminal_width()
    return width and max(width, 80)


def print_lines(lines: Iterable[str], width: int | None) -> None:
    sys.stdout.writelines(line[:width] + "\n" for line in lines)


def date(seconds: float) -> str:
    moment = time.localtime(seconds)
    return f"{moment.tm_mon:2}/{moment.tm_mday:<2} {moment.tm_hour:02}:{moment.tm_min:02}"


def duration(seconds: float) -> str:
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    return f"{hours // 24:3}+{hours % 24:02}:{minute:02}:{second:02}"
