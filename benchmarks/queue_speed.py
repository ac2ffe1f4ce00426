"""Measures the figures in docs/performance.md, with real processes and full durability.

    python benchmarks/queue_speed.py [--rounds N] [--dir DIR] [drain] [sandbox] [commands] [bulk]

It exits with 1 if a target is missed. DIR should be on the kind of disk that a yard would be on.
"""

from __future__ import annotations

import os
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from measuring import JOBYARD, Figure, Yard, fresh_yard, main, seconds_of, spread

DRAINED = 5_000
SANDBOXED = 200
BULK = 100_000
IDLE_SECONDS = 20
DISCARD = ("--output", os.devnull, "--error", os.devnull)


def drain(rounds: int, directory: str | None) -> Iterator[Figure]:
    def xargs() -> None:
        subprocess.run(["xargs", "-P2", "-n1", "/bin/true"], input=b"x\n" * DRAINED, check=True)

    def through(yard: Yard, options: tuple[str, ...]) -> None:
        # `wait` fails unless every job succeeded.
        yard("wait", yard("run", "--count", DRAINED, *options, "--", "/bin/true"))

    ways = {"output to /dev/null": DISCARD, "with a user log": (*DISCARD, "--log", "log"), "output kept": ()}
    baseline: list[float] = []
    rates: dict[str, list[float]] = {way: [] for way in ways}
    for _ in range(rounds):
        baseline.append(DRAINED / seconds_of(xargs))
        for way, options in ways.items():
            with fresh_yard(directory) as yard:
                rates[way].append(DRAINED / seconds_of(through, yard, options))
    yield Figure(f"`xargs -P2`, {DRAINED:,} of `/bin/true`", spread(baseline, ",.0f") + " jobs/s")
    for way, measured in rates.items():
        ratio = statistics.median(measured) / statistics.median(baseline)
        target = ("0.5 of xargs", ratio >= 0.5) if ways[way] is DISCARD else ()
        yield Figure(
            f"The same on 2 slots, {way}", f"{spread(measured, ',.0f')} jobs/s; {ratio:.2f} of xargs", *target
        )


def sandbox(rounds: int, directory: str | None) -> Iterator[Figure]:
    text = "shell = cp in out.$(Process)\nshould_transfer_files = YES\ntransfer_input_files = in\n"
    rates = []
    for _ in range(rounds):
        with fresh_yard(directory) as yard:
            (yard.folder / "in").write_text("input\n")
            (yard.folder / "job.sub").write_text(f"{text}queue {SANDBOXED}\n")
            rates.append(SANDBOXED / seconds_of(yard, "submit", "--wait", "job.sub"))
    yield Figure(
        f"{SANDBOXED} sandboxed jobs, each with one input and one output", spread(rates, ".0f") + " jobs/s"
    )


def commands(rounds: int, directory: str | None) -> Iterator[Figure]:
    with fresh_yard(directory) as yard:
        yard("run", "--cpus", 2, "--", "sleep", 3600)
        lines = {
            "python -c pass": [sys.executable, "-c", "pass"],
            "jobyard run": [JOBYARD, "run", "--", "true"],
            "jobyard show": [JOBYARD, "show", "1.0"],
            "jobyard q": [JOBYARD, "q"],
        }

        def run(line: list[str]) -> None:
            subprocess.run(line, env=yard.env, stdout=subprocess.DEVNULL, check=True)

        samples = [[seconds_of(run, line) * 1000 for line in lines.values()] for _ in range(10 * rounds)]
    bare, *others = (statistics.median(column) for column in zip(*samples, strict=True))
    yield Figure("`python -c pass`", f"{bare:.0f} ms")
    for name, taken in zip(list(lines)[1:], others, strict=True):
        yield Figure(
            f"`{name}`", f"{taken:.0f} ms; {taken / bare:.1f} times that", "4 times", taken <= 4 * bare
        )


def bulk(rounds: int, directory: str | None) -> Iterator[Figure]:
    sweep = "executable = /bin/true\narguments = --seed $(Process)\noutput = out.$(Cluster).$(Process)\n"
    sweep += f"error = err.$(Cluster).$(Process)\nlog = log\nqueue {BULK}\n"
    ways = {
        "`run --count`": ("run", "--count", BULK, "--", "/bin/true"),
        "a submit file with arguments, output and error for each, and a log": ("submit", "sweep.sub"),
    }
    submits: dict[str, list[float]] = {way: [] for way in ways}
    sums, removals = [], []
    for way, words in ways.items():
        for _ in range(rounds):
            with fresh_yard(directory) as yard:
                (yard.folder / "sweep.sub").write_text(sweep)
                yard("run", "--cpus", 2, "--", "sleep", 3600)
                submits[way].append(seconds_of(yard, *words))
                sums.append(seconds_of(yard, "q"))
                removals.append(seconds_of(yard, "rm", 3))
    for way, taken in submits.items():
        is_met = statistics.median(taken) <= 1.5
        yield Figure(f"Submit {BULK:,} jobs with {way}", spread(taken, ".2f") + " s", "1.5 s", is_met)
    yield Figure("Sum them up with `q`", spread(sums, ".2f") + " s", "0.2 s", statistics.median(sums) <= 0.2)
    yield Figure("Remove them", spread(removals, ".1f") + " s")
    yield from idle(directory)


def idle(directory: str | None) -> Iterator[Figure]:
    with fresh_yard(directory) as yard:
        yard("run", "--cpus", 2, "--", "sleep", 3600)
        yard("run", "--count", BULK, "--", "/bin/true")
        daemons = yard.daemons()
        before = [sum(daemon.cpu_times()[:2]) for daemon in daemons]
        time.sleep(IDLE_SECONDS)
        for name, daemon, earlier in zip(("manager", "keeper"), daemons, before, strict=True):
            used = sum(daemon.cpu_times()[:2]) - earlier
            measured = f"{used * 1000:.0f} ms of CPU in {IDLE_SECONDS} s; {daemon.memory_info().rss >> 20} MB"
            target = ("no measurable CPU", used < 0.015) if name == "manager" else ()
            yield Figure(f"The {name}, with those waiting and one job running", measured, *target)


if __name__ == "__main__":
    sys.exit(main(__doc__, drain, sandbox, commands, bulk))
