"""What the benchmarks share: fresh yards, timing, and the table of figures."""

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


def main(description: str | None, *all_of_them: Callable[[int, str | None], Iterator[Figure]]) -> int:
    benchmarks = {benchmark.__name__: benchmark for benchmark in all_of_them}
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", default=list(benchmarks), metavar="NAME")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--dir")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(benchmarks):
        parser.error(f"there is no benchmark named {min(unknown)}")
    # As pip does, unless the install is editable.
    compileall.compile_dir(Path(jobyard.__file__).parent, quiet=1)
    print(f"{os.cpu_count()} CPUs, {platform.machine()}, Python {platform.python_version()}\n")
    print("| Work | Measured | Target |\n|---|---|---|")
    all_met = True
    for name in arguments.names:
        for figure in benchmarks[name](arguments.rounds, arguments.dir):
            verdict = figure.target + ("" if figure.is_met else ": MISSED")
            print(f"| {figure.what} | {figure.measured} | {verdict} |", flush=True)
            all_met &= figure.is_met
    return 0 if all_met else 1
