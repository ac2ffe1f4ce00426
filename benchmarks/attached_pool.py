"""An attached schedd with a history of 100,000 jobs, beside condor_history on the same file.

It needs condor_history on PATH, or HTCONDOR_POOL_PREFIX as tests/clusters/peers/htcondor-pool leaves it.
"""

from __future__ import annotations

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from measuring import SIZE, Figure, Yard, fresh_yard, main, seconds_of, sized, spread

import jobyard

JOBS = sized(100_000, 5_000)
RECORDED = Path(__file__).parents[1] / "tests/data/schedd/history/history"
BEGAN = 1_790_000_000


def job_ids(draw: random.Random, are_single: bool) -> Iterator[tuple[int, int]]:
    """Job ids in the order of their ends, with a few clusters under way at a time."""
    under_way: list[list[int]] = []
    cluster = 0
    while True:
        while len(under_way) < 8:
            cluster += 1
            under_way.append([cluster, 0, 1 if are_single else draw.choice((1, 1, 1, 5, 20, 100, 500))])
        each = draw.choice(under_way)
        yield each[0], each[1]
        each[1] += 1
        if each[1] == each[2]:
            under_way.remove(each)


def write_history(path: Path, are_single: bool) -> str:
    """Of a recorded ad, with times and usage that differ from job to job. Returns an id from its middle."""
    lines = RECORDED.read_text().partition("\n***")[0].splitlines()
    ad = dict(line.split(" = ", 1) for line in lines)
    dates = [name for name, value in ad.items() if value.isdigit() and int(value) > BEGAN and name != "QDate"]
    draw, middle = random.Random(1), ""
    with path.open("w") as file:
        for number, (cluster, proc) in zip(range(JOBS), job_ids(draw, are_single), strict=False):
            ended, seconds, size = BEGAN + 9000 + 3 * number, draw.randrange(9000), draw.randrange(10**6)
            owner, submitted = f"user{cluster % 50}", BEGAN + cluster
            own = {
                **{name: ended - seconds * ("Start" in name or "Match" in name) for name in dates},
                "ClusterId": cluster,
                "ProcId": proc,
                "Owner": f'"{owner}"',
                "QDate": submitted,
                "JobBatchName": f'"batch{cluster % 1000}"',
                "GlobalJobId": f'"submit#{cluster}.{proc}#{submitted}"',
                "Args": f'"--sample {number}"',
                "Out": f'"out/{cluster}.{proc}"',
                "ExitCode": 0 if draw.random() < 0.98 else draw.randrange(1, 20),
                "RemoteWallClockTime": float(seconds),
                "CommittedTime": seconds,
                "RemoteUserCpu": float(draw.randrange(seconds + 1)),
                "CpusUsage": draw.random(),
                "ResidentSetSize_RAW": size,
                "LastRemoteHost": f'"slot1_{draw.randrange(32)}@node{draw.randrange(300)}"',
                "LastPublicClaimId": f'"<127.0.0.1:9618>#{BEGAN}#{number}#..."',
                "TransferInputStats": f"[ CedarSizeBytesTotal = {size}; CedarFilesCountTotal = 1 ]",
            }
            banner = f'*** Offset = {file.tell()} ClusterId = {cluster} ProcId = {proc} Owner = "{owner}"'
            file.write("".join(f"{name} = {value}\n" for name, value in (ad | own).items()))
            file.write(f"{banner} CompletionDate = {ended} CurrentTime = {ended}\n")
            middle = f"{cluster}.{proc}" if number == JOBS // 2 else middle
    return middle


def attach(yard: Yard, are_single: bool, rounds: int) -> tuple[Figure, str]:
    spool = yard.folder / "spool"
    spool.mkdir()
    (spool / "job_queue.log").write_text(f"107 1 CreationTimestamp {BEGAN}\n")
    middle = write_history(spool / "history", are_single)
    rates = []
    for turn in range(rounds):
        if turn:
            yard("detach", "pool")
        rates.append(JOBS / seconds_of(yard, "attach", "pool", "--schedd", spool))
        assert json.loads(yard("list", "sources", "--json"))[0]["jobs"]["finished"] == JOBS
    kept = sum(file.stat().st_size for file in (yard.folder / "yard/sources").glob("*.db")) >> 20
    sizes = f"{(spool / 'history').stat().st_size >> 20} MB, kept in {kept} MB"
    what = f"Import {JOBS:,} jobs{', each a cluster of its own' * are_single} ({sizes}), jobs/s"
    return Figure(what, spread(rates, ",.0f"), "10,000", statistics.median(rates) >= 10_000), middle


def condor_history(path: Path, *words: str) -> str:
    folders = f"{os.environ['PATH']}:{os.environ.get('HTCONDOR_POOL_PREFIX', '')}/usr/bin"
    if (program := shutil.which("condor_history", path=folders)) is None:
        sys.exit("there is no condor_history: see --help")
    env = {**os.environ, "CONDOR_CONFIG": "ONLY_ENV"}
    command = [program, "-file", str(path), "-json", *words]
    return subprocess.run(command, env=env, capture_output=True, text=True, check=True).stdout


def history(rounds: int, directory: str | None) -> Iterator[Figure]:
    with fresh_yard(directory) as yard:
        figure, middle = attach(yard, False, rounds)
        yield figure
        questions = {"id": ([middle], [middle])}
        for where in (
            "ExitCode == 7",
            'Owner == "user7" && ExitCode != 0',
            'JobBatchName == "batch7"',
            f"CompletionDate >= {BEGAN + 9000 + JOBS} && CompletionDate < {BEGAN + 9300 + JOBS}",
        ):
            questions[f"`{where}`"] = (["--where", where], ["-constraint", where])
        for what, (ours, theirs) in questions.items():
            times: tuple[list[float], list[float]] = ([], [])
            for _ in range(rounds):
                began = time.perf_counter()
                printed = yard("history", "--source", "pool", "--json", *ours)
                between = time.perf_counter()
                expected = condor_history(yard.folder / "spool/history", *theirs)
                times[0].append(between - began)
                times[1].append(time.perf_counter() - between)
                ids = [[ad["GlobalJobId"] for ad in json.loads(text)] for text in (printed, expected)]
                assert ids[0] == ids[1] and (ids[0] or SIZE < 1)
            mine, other = map(statistics.median, times)
            measured = f"{mine * 1000:,.0f} ms against {other * 1000:,.0f} ms: {other / mine:.0f} times"
            yield Figure(f"By {what}, {len(ids[0]):,} found", measured, "10 times", other >= 10 * mine)
        yard("daemon", "stop")
        seconds = seconds_of(yard, "show", middle, "--source", "pool")
        yield Figure("Start the manager and show a job, s", f"{seconds:.2f}", "2", seconds < 2)


def single_jobs(rounds: int, directory: str | None) -> Iterator[Figure]:
    with fresh_yard(directory) as yard:
        yield attach(yard, True, rounds)[0]
        megabytes = yard.daemons()[0].memory_info().rss >> 20
        yield Figure("The manager's memory after that, MB", str(megabytes), "150", megabytes < 150)


def scheduling(rounds: int, directory: str | None) -> Iterator[Figure]:
    with fresh_yard(directory) as yard:
        client = jobyard.Client(yard.folder / "yard")
        write_history(yard.folder / "history", False)

        def one_job() -> float:
            return 1000 * seconds_of(yard, "run", "--wait", "--", "true")

        alone, beside = [one_job() for _ in range(4 * rounds)], []
        client.attach("pool", schedd=yard.folder, wait=False)
        while not beside or not client.sources()[0]["caught_up"]:
            beside.append(one_job())
        yield Figure("`run --wait -- true`, ms", spread(alone, ".0f"))
        yield Figure("The same during an import, ms", spread(beside, ".0f"))


if __name__ == "__main__":
    sys.exit(main(__doc__, history, single_jobs, scheduling))
