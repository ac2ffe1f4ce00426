"""What a checkpoint costs, as timed by a job that calls jobyard.checkpoint(). It needs 5 GB of disk.

growth   an output of 2 MB and one of 2 GB, each grown by 1 MB
state    a state of one large file, and one of many tiny files, against `cp` plus `sync`
others   starting other jobs while that large file is being saved
"""

from __future__ import annotations

import json
import os
import shutil
import subprocess
import sys
import time
from collections.abc import Iterator
from statistics import median

from measuring import Figure, Yard, fresh_yard, main, seconds_of, sized, spread

import jobyard

MB = 1 << 20
STATE_MEGABYTES = sized(512)
OUTPUT_MEGABYTES = sized(2_048)
TINY_FILES = sized(5_000)
PLACES = {"a shared directory": False, "a sandbox": True}


def write(path: str, mode: str, megabytes: int) -> None:
    chunk = os.urandom(MB)
    with open(path, mode) as file:
        for _ in range(megabytes):
            file.write(chunk)


def grow(rounds: int, megabytes: int) -> list[float]:
    write("rows", "wb", megabytes)
    jobyard.checkpoint()
    times = []
    for _ in range(rounds):
        write("rows", "ab", 1)
        times.append(seconds_of(jobyard.checkpoint))
    os.unlink("rows")
    return times


def save_state(rounds: int, files: int, size: int) -> list[tuple[float, float]]:
    """Each side starts with nothing waiting to be written."""
    times = []
    for _ in range(rounds):
        os.makedirs("state", exist_ok=True)
        for number in range(files):
            with open(f"state/{number}", "wb") as file:
                chunk = os.urandom(min(size, MB))
                file.writelines([chunk] * (size // len(chunk)))
        os.sync()
        copying = seconds_of(subprocess.check_call, ["sh", "-c", "cp -r state copy && sync"])
        shutil.rmtree("copy")
        os.sync()
        times.append((seconds_of(jobyard.checkpoint), copying))
    return times


def keep_saving(megabytes: int) -> int:
    write("state", "wb", megabytes)
    saves = 0
    while not os.path.exists("enough"):
        write("state", "r+b", 1)
        jobyard.checkpoint()
        saves += 1
        write("saving", "wb", 0)
    return saves


def start(yard: Yard, declaration: str, *call: object, in_sandbox: bool = False) -> str:
    """Runs one of the functions above as a job, which prints what it returns."""
    words = [os.path.abspath(__file__), "--as-job", *call]
    if not in_sandbox:
        streams = "--output", "result", "--error", "problems"
        return yard("run", *streams, f"--checkpoint-{declaration}", "--", sys.executable, *words)
    (yard.folder / "job.sub").write_text(
        f"executable = {sys.executable}\ntransfer_executable = false\nshould_transfer_files = YES\n"
        f"""arguments = "{" ".join(f"'{word}'" for word in words)}"\ngetenv = true\n"""
        f"output = result\nerror = problems\ncheckpoint_{declaration.replace('=', 's = ')}\nqueue\n"
    )
    return yard("submit", "job.sub")


def result_of(yard: Yard, job: str) -> list:
    yard("wait", job)
    return json.loads((yard.folder / "result").read_text())


def growth(rounds: int, directory: str | None) -> Iterator[Figure]:
    for place, in_sandbox in PLACES.items():
        times = []
        with fresh_yard(directory) as yard:
            for megabytes in (2, OUTPUT_MEGABYTES):
                job = start(yard, "output=rows", "grow", 4 * rounds, megabytes, in_sandbox=in_sandbox)
                times.append([1000 * seconds for seconds in result_of(yard, job)])
        small, large = times
        ratio = median(large) / median(small)
        measured = f"{spread(large, '.1f')} ms at {OUTPUT_MEGABYTES:,} MB, {spread(small, '.1f')} ms at 2 MB"
        measured += f": {ratio:.2f} times"
        yield Figure(
            f"A checkpoint of an output that grew by 1 MB, in {place}", measured, "2 times", ratio <= 2
        )


def state(rounds: int, directory: str | None) -> Iterator[Figure]:
    states = {
        f"{STATE_MEGABYTES} MB of state": (1, STATE_MEGABYTES * MB),
        f"{TINY_FILES:,} files of 100 bytes": (TINY_FILES, 100),
    }
    for what, shape in states.items():
        with fresh_yard(directory) as yard:
            times = result_of(yard, start(yard, "file=state", "save_state", rounds, *shape))
        saving, copying = map(list, zip(*times, strict=True))
        ratio = median(saving) / median(copying)
        measured = (
            f"{spread(saving, '.2f')} s; `cp` plus `sync` {spread(copying, '.2f')} s: {ratio:.2f} times"
        )
        yield Figure(f"A checkpoint of {what}", measured, "2 times", ratio <= 2)


def others(rounds: int, directory: str | None) -> Iterator[Figure]:
    with fresh_yard(directory) as yard:

        def run_short_jobs() -> list[float]:
            return [1000 * seconds_of(yard, "run", "--wait", "--", "true") for _ in range(4 * rounds)]

        calm = run_short_jobs()
        (yard.folder / "problems").touch()
        job = start(yard, "file=state", "keep_saving", STATE_MEGABYTES)
        while not (yard.folder / "saving").exists() and not (yard.folder / "problems").stat().st_size:
            time.sleep(0.1)
        busy = run_short_jobs()
        (yard.folder / "enough").touch()
        saves = result_of(yard, job)
    measured = f"{spread(busy, '.0f')} ms during {saves} saves; {spread(calm, '.0f')} ms otherwise"
    yield Figure(
        "`run --wait -- true` while another job saves without a pause", measured, "they keep starting"
    )


if __name__ == "__main__":
    if sys.argv[1:2] == ["--as-job"]:
        work = {function.__name__: function for function in (grow, save_state, keep_saving)}[sys.argv[2]]
        print(json.dumps(work(*map(int, sys.argv[3:]))))
    else:
        sys.exit(main(__doc__, growth, state, others))
