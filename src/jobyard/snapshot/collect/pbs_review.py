"""PBS's part of the summary: its jobs by state, and what looks wrong."""

from __future__ import annotations

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

import psutil

from .daemons import FROZEN
from .table import Gathered, Review

BACKLOG = 10_000
STARTS = {
    "PBS_START_SERVER": ("pbs_server", "server_priv", "server.lock"),
    "PBS_START_SCHED": ("pbs_sched", "sched_priv", "sched.lock"),
    "PBS_START_COMM": ("pbs_comm", "server_priv", "comm.lock"),
    "PBS_START_MOM": ("pbs_mom", "mom_priv", "mom.lock"),
}
_STATES = {
    "Q": "queued",
    "R": "running",
    "H": "held",
    "W": "waiting",
    "T": "in transit",
    "E": "exiting",
    "B": "begun",
    "S": "suspended",
    "U": "suspended",
    "M": "moved",
    "F": "finished",
    "X": "finished",
}
_SERVER = "server/qstat_Bf.out"
# A job's name is free text, so its state is found from the end of the line.
_JOB_LINE = re.compile(r"\d\S* .* ([A-Z]) \S+ *$")


def daemon_problems(settings: Mapping[str, str], place: Callable[[str], Path]) -> Iterator[str]:
    """Of this host's daemons. Without root the lock files cannot be read, but the processes can be seen."""
    alive = {
        process.pid: process.info
        for process in psutil.process_iter(["name", "status"])
        if process.info["status"] != psutil.STATUS_ZOMBIE
    }
    sees_all = 1 in alive  # /proc may hide other users' processes
    for start, (daemon, directory, name) in STARTS.items():
        own = [pid for pid, info in alive.items() if (info["name"] or "").removesuffix(".bin") == daemon]
        locked = _pid_in(place(directory) / name)
        is_stale = locked and locked not in own and sees_all
        # With failover, PBS_HOME is shared, and the lock may be the other host's.
        doubt = " on this host" if settings.get("PBS_SECONDARY") else ""
        fate = "is another program" if locked in alive else f"is not running{doubt}"
        lock = f"the lock file {directory}/{name} names pid {locked}, which {fate}"
        # Whether the server is down shows in its answers.
        if settings.get(start) == "1" and not own and sees_all and (daemon != "pbs_server" or doubt):
            yield f"{daemon} is down: " + (lock if is_stale else "pbs.conf starts it, but it is not running")
        elif is_stale:
            yield lock
        for pid in own:
            if alive[pid]["status"] in FROZEN:
                yield f"{daemon} (pid {pid}) is stopped by a signal or a debugger"


def _pid_in(lock: Path) -> int | None:
    try:
        with open(os.open(lock, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
            return int(file.read(20) or b"")
    except (OSError, ValueError):
        return None


def review(gathered: Gathered) -> Review:
    counts = _job_counts(gathered)
    return Review(counts, [*_server_problems(gathered, counts), *_node_problems(gathered)])


def _job_counts(gathered: Gathered) -> dict[str, int] | None:
    """An array counts as one job, as in `qstat`."""
    listings = [path for path in ("job/qstat_x.out", "job/qstat.out") if gathered.ok(path)]
    for path in listings:
        states = Counter(found[1] for found in map(_JOB_LINE.match, gathered.lines(path)) if found)
        if states:
            break
    else:
        if "job/qstat.out" in listings:
            return {}
        states = _states_in(_server_attributes(gathered))  # the listings of a huge queue may have timed out
        if not states:
            return None
    counts: Counter[str] = Counter()
    for letter, state in _STATES.items():
        counts[state] += states[letter]
    return dict(+counts)


def _server_attributes(gathered: Gathered) -> dict[str, str]:
    text = "".join(gathered.lines(_SERVER)).replace("\n\t", "")
    return dict(re.findall(r"^ +(\S+) = (.*)", text, re.MULTILINE))


def _states_in(server: Mapping[str, str]) -> Counter[str]:
    pairs = re.findall(r"([A-Z])[a-z]+:(\d{1,15})", server.get("state_count", ""))
    return Counter({letter: int(count) for letter, count in pairs})


def _server_problems(gathered: Gathered, counts: Mapping[str, int] | None) -> Iterator[str]:
    entry = gathered.entries.get(_SERVER)
    if entry and entry.status == "timed-out":
        yield "pbs_server does not answer: it is frozen or overloaded"
    elif entry and entry.status == "failed":
        is_down = re.search(r"refused|cannot connect|15010", entry.stderr)
        yield (
            "pbs_server is down, or cannot be reached" if is_down else "pbs_server refuses to give its status"
        )
    server = _server_attributes(gathered)
    if server.get("scheduling") == "False":
        yield "scheduling is turned off"
    if any(re.match(r" +state = down", line) for line in gathered.lines("scheduler/qmgr_lsched.out")):
        yield "the server has lost touch with a scheduler"
    finished = (counts or {}).get("finished", 0)
    if not gathered.ok("job/qstat_x.out") and re.fullmatch(r"[0-9]{1,15}", server.get("total_jobs", "")):
        finished = int(server["total_jobs"]) - _states_in(server).total()
    if finished >= BACKLOG:
        yield f"a backlog of {finished:,} finished jobs slows the server; job_history_duration limits it"


def _node_problems(gathered: Gathered) -> Iterator[str]:
    states = [line for line in gathered.lines("node/pbsnodes_a.out") if re.match(" +state = ", line)]
    for kind, pattern in (
        ("are down", "down|unknown|stale"),
        ("are offline", "offline"),
        ("have a name that does not resolve", "unresolvable"),
    ):
        if count := sum(bool(re.search(pattern, state)) for state in states):
            yield f"nodes that {kind}: {count:,} of {len(states):,}"
