"""What the benchmarks share: fresh yards, timing, and the table of figures."""

from __future__ import annotations

import argparse
import compileall
import contextlib
import json
import os
import platform
import re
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
DISCARD = ("--output", os.devnull, "--error", os.devnull)
HEADING = "| Work | Measured | Target |\n|---|---|---|"
MISSED = 3
"""The exit code for a missed target, since 1 is Python's for a failure."""
KEPT_VARIABLE = "BENCHMARK_KEPT"
"""Names a folder for inputs that the scripts of one run share."""
SIZE_VARIABLE = "BENCHMARK_SIZE"
SIZE = float(os.environ.get(SIZE_VARIABLE, 1))


def sized(amount: int, least: int = 2) -> int:
    """Less of it in a trial run."""
    return max(least, round(amount * SIZE))


DRAINED = sized(5_000)
IDLE_SECONDS = 10 * min(1, 10 * SIZE)


class Figure(NamedTuple):
    what: str
    measured: str
    target: str = ""
    is_met: bool = True


class Yard:
    def __init__(self, folder: Path, machine: str) -> None:
        self.folder = folder
        self.env = {**os.environ, "JOBYARD_HOME": str(folder / "yard")}
        (folder / "yard").mkdir(mode=0o700)
        (folder / "yard" / "config.toml").write_text(f"[engines.local]\n{machine}\n")

    def __call__(self, *words: object) -> str:
        return subprocess.run(
            [JOBYARD, *map(str, words)],
            env=self.env,
            cwd=self.folder,
            capture_output=True,
            text=True,
            check=True,
        ).stdout.strip()

    def count(self, cluster: str, where: str) -> int:
        client = jobyard.Client(self.folder / "yard")
        return sum(1 for _ in client.jobs(str(cluster), where=where, attrs=["ProcId"]))

    def daemons(self) -> list[psutil.Process]:
        status = json.loads(self("daemon", "status", "--json"))
        return [psutil.Process(pid) for pid in (status["pid"], *status["keepers"])]


@contextlib.contextmanager
def yard_in(folder: Path, machine: str = "cpus = 2") -> Iterator[Yard]:
    yard = Yard(folder, machine)
    try:
        yard("run", "--wait", "--", "true")
        yield yard
    finally:
        yard("daemon", "stop", "--kill-jobs")


@contextlib.contextmanager
def fresh_yard(directory: str | None, machine: str = "cpus = 2") -> Iterator[Yard]:
    with tempfile.TemporaryDirectory(dir=directory) as folder, yard_in(Path(folder), machine) as yard:
        yield yard


def seconds_of(work: Callable[..., object], *arguments: object) -> float:
    began = time.perf_counter()
    work(*arguments)
    return time.perf_counter() - began


def spread(values: list[float], layout: str) -> str:
    if len(values) == 1:
        return f"{values[0]:{layout}}"
    return f"{statistics.median(values):{layout}} ({min(values):{layout}} to {max(values):{layout}})"


def describe_run(rounds: int, directory: str | None) -> str:
    folder = os.path.realpath(directory or tempfile.gettempdir())
    mounts = [
        each for each in psutil.disk_partitions(all=True) if Path(folder).is_relative_to(each.mountpoint)
    ]
    disk = max(reversed(mounts), key=lambda each: len(each.mountpoint)).fstype
    with tempfile.TemporaryFile(dir=folder, buffering=0) as file:
        syncs = [seconds_of(lambda: (file.write(bytes(4096)), os.fsync(file))) for _ in range(50)]
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    system = platform.freedesktop_os_release()["PRETTY_NAME"]
    return (
        f"{rounds} round{'s' * (rounds > 1)} on {time.strftime('%Y-%m-%d')}:"
        f" {len(os.sched_getaffinity(0))} CPUs ({model[1] if model else platform.machine()}),"
        f" {psutil.virtual_memory().total / 2**30:.0f} GB, {system}, Python {platform.python_version()},\n"
        f"{disk} that syncs in {statistics.median(syncs) * 1000:.2f} ms."
    )


def row_of(figure: Figure) -> str:
    return f"| {figure.what} | {figure.measured} | {figure.target}{'' if figure.is_met else ': MISSED'} |"


def command_line(description: str | None, names: list[str], rounds: int | None) -> argparse.ArgumentParser:
    def known(name: str) -> str:
        if name not in names:
            raise argparse.ArgumentTypeError(f"there is no benchmark named {name}")
        return name

    def positive(text: str) -> int:
        if not text.isdecimal() or not int(text):
            raise argparse.ArgumentTypeError(f"{text} is not a number above 0")
        return int(text)

    def folder(path: str) -> str:
        if not os.path.isdir(path):
            raise argparse.ArgumentTypeError(f"{path} is not a directory")
        return os.path.abspath(path)

    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("names", nargs="*", type=known, default=names, metavar="NAME", help=", ".join(names))
    parser.add_argument("--rounds", type=positive, default=rounds)
    parser.add_argument("--dir", type=folder, help="on the kind of disk that a yard would be on")
    return parser


def compile_package() -> None:
    """As pip does, unless the install is editable."""
    compileall.compile_dir(Path(jobyard.__file__).parent, quiet=2)


def main(description: str | None, *all_of_them: Callable[[int, str | None], Iterator[Figure]]) -> int:
    benchmarks = {benchmark.__name__: benchmark for benchmark in all_of_them}
    arguments = command_line(description, list(benchmarks), rounds=3).parse_args()
    compile_package()
    print(f"{describe_run(arguments.rounds, arguments.dir)}\n\n{HEADING}")
    all_met = True
    for name in arguments.names:
        for figure in benchmarks[name](arguments.rounds, arguments.dir):
            print(row_of(figure), flush=True)
            all_met &= figure.is_met
    return 0 if all_met else MISSED
