"""Obfuscates 1 GB of PBS logs with 10,000 distinct names, from the command's start to the packed archive.

The logs are a server's, a scheduler's, a mom's and the accounting, with a name every 35 bytes or so. Some
names are ordinary words or numbers, which take the slower path. Memory is the sum over all processes.
"""

from __future__ import annotations

import contextlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import psutil
from measuring import JOBYARD, Figure, main, sized, spread

BYTES = sized(1000) * 10**6
COUNTS = {"user": 3000, "host": 2000, "job": 4000, "group": 300, "project": 400, "account": 290, "queue": 10}
ORDINARY = {"job": ["1", "test", "run"], "queue": ["batch", "long"]}
SERVER, DOMAIN = "osprey", "hpc.tidewater.example"
DAYS = 4
LEAST_SPEED = 30
MOST_MEMORY = 300

LOGS = {
    "server_logs": """\
{t};0100;Server@{s};Req;;Type 1 request received from {user}@{host}.{d}, sock={n}
{t};0100;Server@{s};Job;{id}.{s};enqueuing into {queue}, state Q hop 1
{t};0008;Server@{s};Job;{id}.{s};Job Queued at request of {user}@{host}.{d}, owner = {user}@{host}.{d}, \
job name = {job}, queue = {queue}
{t};0040;Server@{s};Svr;{s};Scheduler sent command 1
{t};0100;Server@{s};Req;;Type 21 request received from Scheduler@{s}.{d}, sock=16
{t};0008;Server@{s};Job;{id}.{s};Job Run at request of Scheduler@{s}.{d} on exec_vnode ({host}:ncpus={n})
{t};0010;Server@{s};Job;{id}.{s};Exit_status=0 resources_used.cput=00:{n}:00 resources_used.mem={size}kb
{t};0100;Server@{s};Job;{id}.{s};dequeuing from {queue}, state E
""",
    "sched_logs": """\
{t};0080;pbs_sched;Req;;Starting Scheduling Cycle
{t};0080;pbs_sched;Job;{id}.{s};Considering job to run
{t};0040;pbs_sched;Job;{id}.{s};Job run
{t};0080;pbs_sched;Req;;Leaving Scheduling Cycle
""",
    "mom_logs": """\
{t};0100;pbs_mom;Req;;Type 1 request received from root@10.8.0.1:15001, sock=1
{t};0008;pbs_mom;Job;{id}.{s};Started, pid = {size}
{t};0080;pbs_mom;Job;{id}.{s};task 00000001 terminated
{t};0100;pbs_mom;Job;{id}.{s};Obit sent
""",
    "server_priv/accounting": """\
{t};Q;{id}.{s};user={user} group={group} account="{account}" project={project} jobname={job} queue={queue} \
ctime={now} qtime={now} Resource_List.ncpus={n} Resource_List.select=1:ncpus={n}
{t};E;{id}.{s};user={user} group={group} account="{account}" project={project} jobname={job} queue={queue} \
ctime={now} start={now} exec_host={host}/0 exec_vnode=({host}:ncpus={n}) Resource_List.ncpus={n} \
session={size} end={now} Exit_status=0 resources_used.mem={size}kb resources_used.walltime=00:{n}:00
""",
}


def invent_names(chance: random.Random) -> dict[str, list[str]]:
    syllables = [a + b for a in "bdfgklmnprstvz" for b in "aeiou"]
    taken: set[str] = set()
    names = {kind: list(ORDINARY.get(kind, [])) for kind in COUNTS}
    for kind, count in COUNTS.items():
        while len(names[kind]) < count:
            name = "".join(chance.choices(syllables, k=chance.randint(4, 5)))
            name += chance.choice(["", "", f"{chance.randrange(100):02}", f"_{chance.choice(syllables)}"])
            if name not in taken:
                taken.add(name)
                names[kind].append(name)
    return names


def write_logs(home: Path, size: int) -> tuple[int, set[str]]:
    """How many bytes were written, and with which names."""
    chance = random.Random(8)
    names, used, written, number = invent_names(chance), set(), 0, 0
    for day in range(DAYS):
        with contextlib.ExitStack() as stack:
            files = {}
            for folder, lines in LOGS.items():
                (home / folder).mkdir(parents=True, exist_ok=True)
                files[stack.enter_context(open(home / folder / f"2026010{day + 1}", "w"))] = lines
            while written < size * (day + 1) // DAYS:
                number += 1
                now = 1_767_225_600 + number
                job = {
                    kind: own[number] if number < len(own) else chance.choice(own)
                    for kind, own in names.items()
                }
                used.update(job.values())
                job.update(t=time.strftime("%m/%d/%Y %H:%M:%S", time.gmtime(now)), s=SERVER, d=DOMAIN)
                figures = {
                    "id": number,
                    "now": now,
                    "n": chance.randint(10, 59),
                    "size": chance.randrange(10**6),
                }
                written += sum(file.write(lines.format(**job, **figures)) for file, lines in files.items())
    return written, used


def run_watched(command: list[str]) -> tuple[float, float]:
    """Seconds, and the most megabytes that the command and its children held at once."""
    began, most = time.perf_counter(), 0
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        top = psutil.Process(process.pid)
        while process.poll() is None:
            with contextlib.suppress(psutil.Error):
                most = max(most, sum(each.memory_info().rss for each in [top, *top.children(recursive=True)]))
            time.sleep(0.1)
    if process.returncode:
        raise SystemExit(f"{' '.join(command)} exited with {process.returncode}")
    return time.perf_counter() - began, most / 10**6


def obfuscation(rounds: int, directory: str | None) -> Iterator[Figure]:
    speeds, memories = [], []
    with tempfile.TemporaryDirectory(dir=directory) as folder:
        home, archive, aliases = (Path(folder, name) for name in ("logs", "clean.tgz", "map.json"))
        size, names = write_logs(home, BYTES)
        for _ in range(rounds):
            options = ["--from", str(home), "--obfuscate", "--map", str(aliases), "-o", str(archive)]
            seconds, memory = run_watched([JOBYARD, "snapshot", *options])
            speeds.append(size / seconds / 10**6)
            memories.append(memory)
            if missed := names - {
                entry["name"] for entry in json.loads(aliases.read_text())["aliases"].values()
            }:
                raise SystemExit(f"{len(missed)} names were not found, such as {missed.pop()}")
            archive.unlink()
            aliases.unlink()
    yield Figure(
        f"Obfuscate {size / 10**6:,.0f} MB of logs with {len(names):,} names, end to end",
        f"{spread(speeds, '.0f')} MB/s",
        f"{LEAST_SPEED} MB/s",
        statistics.median(speeds) >= LEAST_SPEED,
    )
    yield Figure(
        "Its memory, all processes together",
        f"{spread(memories, '.0f')} MB",
        f"under {MOST_MEMORY} MB",
        max(memories) < MOST_MEMORY,
    )


if __name__ == "__main__":
    sys.exit(main(__doc__, obfuscation))
