"""Drains trivial jobs through jobyard and its peers, in turns. xargs and jobyard always run.

A peer that is not installed is listed as not run, with what it needs.
"""

from __future__ import annotations

import contextlib
import os
import re
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path

import chart
from contenders import DEFAULT, OURS, PEERS, XARGS, Contender, FailedError
from measuring import HEADING, MISSED, Figure, command_line, compile_package, describe_run, row_of, spread

_LEAST_OF_XARGS = 0.7
_EVERYONE = (XARGS, *OURS, *PEERS)


def _version(contender: Contender) -> str:
    with contextlib.suppress(OSError):
        told = subprocess.run(contender.version, capture_output=True, text=True, check=False)
        if number := re.search(r"\d+(?:\.\d+)+|\d{8}", told.stdout + told.stderr):
            return number[0]
    return ""


class _Race:
    def __init__(self, contenders: list[Contender], rounds: int, directory: str | None) -> None:
        self._contenders = contenders
        self.rates: dict[str, list[float]] = {}
        self.missing = {each.name: lack for each in contenders if (lack := each.lacks())}
        self.failures: dict[str, str] = {}
        for name, lack in self.missing.items():
            print(f"{name} will not be run: {lack}", file=sys.stderr)
        # Nothing is removed until the end: ext4 is slow to make files for a minute after many have gone.
        with tempfile.TemporaryDirectory(dir=directory) as top:
            for _ in range(rounds):
                for contender in contenders:
                    if contender.name not in self.missing | self.failures:
                        self._run(contender, Path(tempfile.mkdtemp(dir=top)).resolve())

    def _run(self, contender: Contender, folder: Path) -> None:
        os.sync()  # so that nobody pays for another's writes
        try:
            rate = contender.jobs / contender.drain(contender.jobs, folder)
        except (FailedError, OSError, subprocess.SubprocessError) as error:
            print(f"{contender.name} failed: {error}\n{getattr(error, 'stderr', '')}", file=sys.stderr)
            if contender not in PEERS:
                raise SystemExit(1) from None
            self.failures[contender.name] = str(error) if type(error) is FailedError else "a command failed"
            self.rates.pop(contender.name, None)
        else:
            print(f"{contender.name}: {rate:,.0f} jobs/s", file=sys.stderr)
            self.rates.setdefault(contender.name, []).append(rate)

    def ratio(self, one: Contender, other: Contender) -> float:
        """Round by round, since the machine's speed drifts."""
        pairs = zip(self.rates[one.name], self.rates[other.name], strict=True)
        return statistics.median(rate / baseline for rate, baseline in pairs)

    def rows(self) -> Iterator[str]:
        yield "| Through | How | Jobs | Jobs a second | Of xargs |\n|---|---|---|---|---|"
        for each in self._contenders:
            if each.name in self.missing:
                yield f"| {each.name} | Not run: {self.missing[each.name]} | | | |"
            elif each.name in self.failures:
                yield f"| {each.name} | FAILED: {self.failures[each.name]} | | | |"
            else:
                title = f"{each.name} {_version(each) if each.version else ''}".strip()
                measured = f"{spread(self.rates[each.name], ',.0f')} | {self.ratio(each, XARGS):.2f}"
                yield f"| {title} | {each.method} | {each.jobs:,} | {measured} |"

    def figures(self) -> Iterator[Figure]:
        ratio = self.ratio(DEFAULT, XARGS)
        yield Figure("jobyard, against xargs", f"{ratio:.2f}", f"{_LEAST_OF_XARGS}", ratio >= _LEAST_OF_XARGS)
        if leads := [(self.ratio(DEFAULT, peer), peer.name) for peer in PEERS if peer.name in self.rates]:
            lead, name = min(leads)
            what = "jobyard, against the fastest of the other peers"
            yield Figure(what, f"{lead:.1f} times {name}", "ahead", lead > 1)


def main() -> int:
    parser = command_line(__doc__, [each.key for each in _EVERYONE], rounds=3)
    parser.add_argument("--chart", type=Path, help="an SVG file to write")
    arguments = parser.parse_args()
    compile_package()
    chosen = [each for each in _EVERYONE if each in (XARGS, DEFAULT) or each.key in arguments.names]
    race = _Race(chosen, arguments.rounds, arguments.dir)
    if arguments.chart:
        title, note = "Trivial jobs a second, on two slots", "Bars are medians, and lines are ranges."
        arguments.chart.write_text(chart.bars(title, note, race.rates, [each.name for each in OURS]))
        print(f"![{title}]({arguments.chart.name})\n")
    figures = list(race.figures())
    print(describe_run(arguments.rounds, arguments.dir), "", *race.rows(), "", sep="\n")
    print(HEADING, *map(row_of, figures), sep="\n")
    return 0 if not race.failures and all(figure.is_met for figure in figures) else MISSED


if __name__ == "__main__":
    sys.exit(main())
