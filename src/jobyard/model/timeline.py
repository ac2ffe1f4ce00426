"""The yard's load over time, kept as its changes. Nothing is sampled, so an idle manager stays idle."""

from __future__ import annotations

from collections.abc import Iterable, Sequence

from .job import State
from .usage import HOUR, Record

FINE, COARSE = 10, HOUR
"""The grains, in seconds."""
FINE_SECONDS_KEPT = 8 * 86400

LEVELS = ("queued", "running", "cpus", "gpus")
COLUMNS = (*LEVELS, *(f"{level}_lag" for level in LEVELS), "finished", "failed")
"""A lag is the sum of each change times the seconds from the grain's start to it. It makes means exact."""
_LAG, _FINISHED, _FAILED = len(LEVELS), 2 * len(LEVELS), 2 * len(LEVELS) + 1


class Changes(dict[int, list[float]]):
    """The COLUMNS by the start of each fine grain."""

    def __missing__(self, time: int) -> list[float]:
        return self.setdefault(time, [0.0] * len(COLUMNS))

    def queue(self, moment: float, count: int) -> list[float]:
        lag = moment % FINE
        sums = self[round(moment - lag)]
        sums[0] += count
        sums[_LAG] += count * lag
        return sums

    def add(self, record: Record, sign: int = 1) -> None:
        """Of a finished job."""
        self.queue(record.submitted, sign)
        sums = self.queue(record.ended or record.submitted, -sign)
        sums[_FINISHED] += sign
        sums[_FAILED] += sign * (record.state is State.FAILED)
        self.add_runs(record, sign)

    def add_runs(self, record: Record, sign: int = 1) -> None:
        for start, length in record.runs:
            for moment, count in ((start, sign), (start + length, -sign)) if length else ():
                lag = moment % FINE
                sums = self[round(moment - lag)]
                for level, change in ((1, count), (2, count * record.cpus), (3, count * record.gpus)):
                    sums[level] += change
                    sums[_LAG + level] += change * lag


def regrouped(changes: Iterable[tuple[int, Sequence[float]]], step: int) -> dict[int, list[float]]:
    """In longer steps."""
    steps: dict[int, list[float]] = {}
    for time, columns in changes:
        sums = steps.setdefault(time - time % step, [0.0] * len(COLUMNS))
        for column, value in enumerate(columns):
            sums[column] += value
        for level in range(_LAG):
            sums[_LAG + level] += columns[level] * (time % step)
    return steps


def series(steps: dict[int, list[float]], times: range, now: float) -> dict[str, list[float]]:
    """Works backwards from when every job has left, so `steps` needs no change from before `times`."""
    levels = [-sum(sums[level] for time, sums in steps.items() if time > times[-1]) for level in range(_LAG)]
    rows, nothing = [], [0.0] * len(COLUMNS)
    for time in reversed(times):
        sums, passed = steps.get(time, nothing), max(1e-3, min(times.step, now - time))
        areas = (levels[level] * times.step - sums[_LAG + level] for level in range(_LAG))
        queued, running, cpus, gpus = (area / passed for area in areas)
        means = (max(0.0, round(mean, 3)) for mean in (queued - running, running, cpus, gpus))
        rows.append((*means, round(sums[_FINISHED]), round(sums[_FAILED])))
        levels = [levels[level] - sums[level] for level in range(_LAG)]
    names = ("waiting", "running", "cpus", "gpus", "finished", "failed")
    return {name: list(column) for name, column in zip(names, zip(*reversed(rows), strict=True), strict=True)}
