"""Whether a full yard drains as fast as an empty one, and what 1,000 running jobs cost.

`fullness` needs 1 GB of disk.
"""

from __future__ import annotations

import contextlib
import os
import statistics
import sys
import time
from collections.abc import Iterator

from history import FINISHED, add_history
from measuring import DRAINED, IDLE_SECONDS, Figure, Yard, fresh_yard, main, seconds_of, sized, spread

WAITING = sized(100_000)
AT_ONCE = sized(1_000)

# The keeper samples so many jobs only every ten seconds or so.
_WATCHED_SECONDS = 4 * IDLE_SECONDS
_WAYS_TO_WAIT = {
    "held": "hold = true",
    "idle at a lower priority": "priority = -2",
    "idle that match no machine": "requirements = false",
}


class _Plugged:
    """Between drains, two sleeping jobs keep the yard's slots from those that are meant to wait."""

    def __init__(self, yard: Yard) -> None:
        self._yard = yard
        self._plug = self._next_plug()

    def _next_plug(self) -> str:
        return self._yard("run", "--count", 2, "--priority", -1, "--", "sleep", 3600)

    def rate(self) -> float:
        plug, self._plug = self._plug, self._next_plug()

        def drain() -> None:
            cluster = self._yard("run", "--count", DRAINED, "--", "/bin/true")
            self._yard("rm", plug)
            self._yard("wait", cluster)  # which fails unless every job succeeded

        return DRAINED / seconds_of(drain)


def fullness(rounds: int, directory: str | None) -> Iterator[Figure]:
    with contextlib.ExitStack() as stack:
        empty, old, *others = (stack.enter_context(fresh_yard(directory)) for _ in range(5))
        add_history(old, FINISHED)
        yards = {"": _Plugged(empty), f"{FINISHED:,} in history": _Plugged(old)}
        for yard, (way, command) in zip(others, _WAYS_TO_WAIT.items(), strict=True):
            yards[f"{WAITING:,} {way}"] = _Plugged(yard)
            (yard.folder / "job.sub").write_text(f"executable = /bin/true\n{command}\nqueue {WAITING}\n")
            yard("submit", "job.sub")
        os.sync()
        rates: dict[str, list[float]] = {what: [] for what in yards}
        for number in range(rounds):
            for what in list(yards)[:: -1 if number % 2 else 1]:
                rates[what].append(yards[what].rate())
    baseline = rates.pop("")
    yield Figure(f"Drain {DRAINED:,} jobs in an empty yard", spread(baseline, ",.0f") + " jobs/s")
    for what, measured in rates.items():
        ratio = statistics.median(full / bare for full, bare in zip(measured, baseline, strict=True))
        text = f"{spread(measured, ',.0f')} jobs/s; {ratio:.2f} of that"
        yield Figure(f"The same with {what}", text, "0.9 of that", ratio >= 0.9)


def crowd(rounds: int, directory: str | None) -> Iterator[Figure]:
    # A limit on memory has the keeper sample as often as it ever does.
    for what, options in {"": (), ", each with a limit on memory": ("--memory", "16MB")}.items():
        with fresh_yard(directory, f'cpus = {AT_ONCE}\nmemory = "100GB"') as yard:
            cluster = yard("run", "--count", AT_ONCE, *options, "--", "sleep", 3600)
            while yard.count(cluster, "JobStatus == 2") < AT_ONCE:
                time.sleep(0.5)
            daemons = yard.daemons()
            before = sum(sum(daemon.cpu_times()[:2]) for daemon in daemons)
            time.sleep(_WATCHED_SECONDS)
            share = (sum(sum(daemon.cpu_times()[:2]) for daemon in daemons) - before) / _WATCHED_SECONDS
            megabytes = sum(daemon.memory_info().rss for daemon in daemons) / 1e6
        yield Figure(
            f"The manager and keeper, with {AT_ONCE:,} jobs running{what}",
            f"{megabytes:.0f} MB; {share:.1%} of a core",
            "200 MB; 5%",
            megabytes < 200 and share < 0.05,
        )


if __name__ == "__main__":
    sys.exit(main(__doc__, fullness, crowd))
