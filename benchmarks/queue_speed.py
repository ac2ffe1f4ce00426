"""Sandboxed jobs, jobs that all differ, the start of a command, and 100,000 jobs at once."""

from __future__ import annotations

import statistics
import subprocess
import sys
import time
from collections.abc import Iterator

from measuring import IDLE_SECONDS, JOBYARD, Figure, fresh_yard, main, seconds_of, sized, spread

SANDBOXED = sized(200)
VARIED = sized(1_000)
BULK = sized(100_000)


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


def varied(rounds: int, directory: str | None) -> Iterator[Figure]:
    text = f"executable = /bin/true\nrequest_memory = 10 + $(Process)\nqueue {VARIED}\n"
    rates = []
    for _ in range(rounds):
        with fresh_yard(directory, 'cpus = 2\nmemory = "100GB"') as yard:
            (yard.folder / "job.sub").write_text(text)
            rates.append(VARIED / seconds_of(yard, "submit", "--wait", "job.sub"))
    yield Figure(f"{VARIED:,} jobs that each request other memory", spread(rates, ",.0f") + " jobs/s")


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
            measured = (
                f"{used * 1000:.0f} ms of CPU in {IDLE_SECONDS:g} s; {daemon.memory_info().rss >> 20} MB"
            )
            target = ("no measurable CPU", used < 0.015) if name == "manager" else ()
            yield Figure(f"The {name}, with those waiting and one job running", measured, *target)


if __name__ == "__main__":
    sys.exit(main(__doc__, sandbox, varied, commands, bulk))
