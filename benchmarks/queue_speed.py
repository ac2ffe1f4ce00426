"""Measures the figures in docs/performance.md, with real processes and full durability.

    python benchmarks/queue_speed.py [--rounds N] [--dir DIR] [drain] [sandbox] [commands] [bulk]

It exits with 1 if a target is missed. DIR should be on the kind of disk that a yard would be on.
"""

from __future__ import annotations

import argparse
import compileall
import contextlib
import json
import os
import platform
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

import jobyard

JOBYARD = str(Path(sys.executable).with_name("jobyard"))
DRAINED = 5_000
SANDBOXED = 200
BULK = 100_000
IDLE_SECONDS = 20
DISCARD = ("--output", os.devnull, "--error", os.devnull)


class Figure(NamedTuple):
    what: str
    measured: str
    target: str = ""
    is_met: bool = True


class Yard:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.env = {**os.environ, "JOBYARD_HOME": str(folder / "yard")}
        (folder / "yard").mkdir(mode=0o700)
        (folder / "yard" / "config.toml").write_text("[engines.local]\ncpus = 2\n")

    def __call__(self, *words: object) -> str:
        return subprocess.run(
            [JOBYARD, *map(str, words)],
            env=self.env,
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=True,
        ).stdout.strip()

    def daemons(self) -> list[psutil.Process]:
        status = json.loads(self("daemon", "status", "--json"))
        return [psutil.Process(pid) for pid in (status["pid"], *status["keepers"])]


@contextlib.contextmanager
def fresh_yard(directory: str | None) -> Iterator[Yard]:
    with tempfile.TemporaryDirectory(dir=directory) as folder:
        yard = Yard(Path(folder))
        try:
            yard("run", "--wait", "--", "true")
            yield yard
        finally:
            yard("daemon", "stop", "--kill-jobs")


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def spread(values: list[float], layout: str) -> str:
    return f"{statistics.median(values):{layout}} ({min(values):{layout}} to {max(values):{layout}})"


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


def main() -> int:
    benchmarks = {benchmark.__name__: benchmark for benchmark in (drain, sandbox, commands, bulk)}
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(benchmarks), metavar="NAME")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dir")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(benchmarks):
        parser.error(f"there is no benchmark named {min(unknown)}")
    compileall.compile_dir(
        Path(jobyard.__file__).parent, quiet=1
    )  # as pip does, unless the install is editable
    print(f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | Measured | Target |\n|---|---|---|")
    all_met = True
    for name in arguments.names:
        for figure in benchmarks[name](arguments.rounds, arguments.dir):
            verdict = figure.target + ("" if figure.is_met else ": MISSED")
            print(f"| {figure.what} | {figure.measured} | {verdict} |", flush=True)
            all_met &= figure.is_met
    return 0 if all_met else 1


if __name__ == "__main__":
    sys.exit(main())
