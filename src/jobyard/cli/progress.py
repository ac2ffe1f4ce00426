"""Progress bars, and `jobyard q --watch`. rich is imported only for a terminal."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING

from jobyard.client.client import Client
from jobyard.client.results import Counts, Progress
from jobyard.units import format_duration

from .rows import describe_counts, finished_of, shown_counts, summary_table, total_of
from .terminal import is_lively, note

if TYPE_CHECKING:
    from rich.console import RenderableType

_QUIET_SECONDS = 1.0


class _Bar:
    def __init__(self) -> None:
        self.began = time.monotonic()
        self._finished_at_first: int | None = None

    def render(self, counts: Counts) -> RenderableType:
        from rich.progress_bar import ProgressBar
        from rich.table import Table
        from rich.text import Text

        total, finished, elapsed = total_of(counts), finished_of(counts), time.monotonic() - self.began
        if self._finished_at_first is None:
            self._finished_at_first = finished
        text = f"{finished:,}/{total:,} in {format_duration(elapsed)}"
        left = total - finished - counts["held"]
        if left and (done := finished - self._finished_at_first) > 1:
            text += f", about {format_duration(elapsed * left / done)} left"
        row = Table.grid(padding=(0, 2))
        row.add_row(ProgressBar(total or 1, finished, width=30), Text(text))
        return row


@contextlib.contextmanager
def progress_bar() -> Iterator[Callable[[Progress], None]]:
    """It appears on stderr only once the wait has turned out to be long."""
    from rich.console import Console, Group
    from rich.live import Live
    from rich.text import Text

    bar = _Bar()
    live = Live(console=Console(stderr=True), auto_refresh=False, transient=True)

    def show(progress: Progress) -> None:
        view = Group(bar.render(shown_counts(progress)), Text(describe_counts(progress)))
        if time.monotonic() - bar.began > _QUIET_SECONDS:
            live.start()
            live.update(view, refresh=True)

    try:
        yield show
    finally:
        live.stop()


def watch(yard: Client, ids: list[str]) -> int:
    counts = _watch_in_place(yard, ids) if is_lively(sys.stdout) else _watch_in_lines(yard, ids)
    if counts["failed"] or counts["held"]:
        note("`jobyard why ID` says why a job failed or is held")
    return 0


def _watch_in_place(yard: Client, ids: list[str]) -> Counts:
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    bar = _Bar()
    with Live(auto_refresh=False) as live:
        for summary in yard.watch(*ids, interval=0.5, limit=max(1, (os.get_terminal_size().lines or 24) - 7)):
            view = Text("\n".join(summary_table(summary)), no_wrap=True)
            live.update(
                Group(view, bar.render(shown_counts(summary))) if summary["batches"] else view, refresh=True
            )
    return shown_counts(summary)


def _watch_in_lines(yard: Client, ids: list[str]) -> Counts:
    """A line for each change, and the table at the end."""
    last = None
    for summary in yard.watch(*ids):
        if summary["batches"] and shown_counts(summary) != last:
            last = shown_counts(summary)
            print(time.strftime("%H:%M:%S"), describe_counts(summary), flush=True)
    print("\n".join(summary_table(summary)))
    return shown_counts(summary)
