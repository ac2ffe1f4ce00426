"""How soon and how fast events reach subscribers."""

from __future__ import annotations

import contextlib
import os
import re
import selectors
import socket
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator

from measuring import DISCARD, DRAINED, JOBYARD, Figure, Yard, fresh_yard, main, seconds_of, sized, spread

import jobyard

SUBSCRIBERS = sized(100)
JOBS_A_ROUND = sized(20)
REPLAYED = 3 * sized(100_000)
TERMINATE = re.compile(rb'"job":"([0-9.]+)","type":"terminate"')


@contextlib.contextmanager
def stream(yard: Yard, query: str) -> Iterator[int]:
    with socket.socket(socket.AF_UNIX) as channel:
        channel.connect(f"{yard.folder}/yard/manager.sock")
        channel.sendall(f"GET /v1/events?{query} HTTP/1.0\r\n\r\n".encode())
        yield channel.fileno()


@contextlib.contextmanager
def command(yard: Yard, *words: str) -> Iterator[int]:
    with subprocess.Popen(
        [JOBYARD, "events", "--follow", "--json", *words], env=yard.env, stdout=subprocess.PIPE
    ) as process:
        try:
            yield process.stdout.fileno()
        finally:
            process.kill()


def arrivals(subscribers: list[int], count: int) -> list[tuple[str, float]]:
    """When each subscriber got each of its next `count` ends of jobs."""
    arrived: list[tuple[str, float]] = []
    pending = dict.fromkeys(subscribers, b"")
    with selectors.DefaultSelector() as selector:
        for subscriber in subscribers:
            selector.register(subscriber, selectors.EVENT_READ)
        while len(arrived) < count * len(subscribers):
            if not (ready := selector.select(60)):
                raise TimeoutError("an event never arrived")
            for key, _ in ready:
                whole, _, pending[key.fd] = (pending[key.fd] + os.read(key.fd, 1 << 16)).rpartition(b"\n")
                arrived += ((job.decode(), time.time()) for job in TERMINATE.findall(whole))
    return arrived


def latency(rounds: int, directory: str | None) -> Iterator[Figure]:
    ways: dict[str, Callable[[Yard, int], contextlib.AbstractContextManager[int]]] = {
        "server-sent events": lambda yard, number: stream(yard, ""),
        "each a `jobyard events --follow`": lambda yard, number: command(yard),
        "each that with a `--consumer`": lambda yard, number: command(yard, "--consumer", f"c{number}"),
        "each that with a `--where` of its own": lambda yard, n: command(
            yard, "--where", f"ProcId != -{n + 1}"
        ),
    }
    jobs = JOBS_A_ROUND * rounds
    for way, subscribe in ways.items():
        with fresh_yard(directory) as yard, contextlib.ExitStack() as stack:
            subscribers = [stack.enter_context(subscribe(yard, number)) for number in range(SUBSCRIBERS)]
            arrivals(subscribers, 1)  # the end of the yard's first job: all are connected
            # The last thing that a job does is to print the time.
            yard(
                "run",
                "--count",
                jobs,
                "--",
                "sh",
                "-c",
                "sleep 0.$((200 + JOBYARD_PROC * 37 % 200)); exec date +%s.%N",
            )
            arrived = arrivals(subscribers, jobs)
            ends = {job: float((yard.folder / f"yard/output/{job}.out").read_text()) for job, _ in arrived}
        cuts = statistics.quantiles([1000 * (moment - ends[job]) for job, moment in arrived], n=100)
        measured = f"{cuts[98]:.0f} ms at the 99th percentile; median {cuts[49]:.0f} ms"
        yield Figure(f"A job's exit to {SUBSCRIBERS} subscribers, {way}", measured, "50 ms", cuts[98] <= 50)


def replay(rounds: int, directory: str | None) -> Iterator[Figure]:
    with fresh_yard(directory) as yard:
        yard("wait", yard("run", "--count", REPLAYED // 3 - 1, *DISCARD, "--", "/bin/true"))
        client = jobyard.Client(yard.folder / "yard")

        def printed(*words: str) -> int:
            return subprocess.check_output([JOBYARD, "events", *words], env=yard.env).count(b"\n")

        def streamed() -> int:
            with stream(yard, "follow=false") as channel, open(channel, "rb", closefd=False) as file:
                return file.read().count(b"\ndata: ")

        ways: dict[str, Callable[[], int]] = {
            "`events --json`": lambda: printed("--json"),
            "`events --json --consumer`": lambda: printed("--json", "--consumer", "c", "--after", "oldest"),
            "`events`, as text": printed,
            "server-sent events": streamed,
            "`Client.events`": lambda: sum(1 for _ in client.events()),
            "`Client.events` with a consumer": lambda: sum(
                1 for _ in client.events(consumer="c", after="oldest")
            ),
        }

        def rate(count_events: Callable[[], int]) -> float:
            began = time.perf_counter()
            if (count := count_events()) != REPLAYED:
                raise AssertionError(f"{count} events were replayed")
            return count / (time.perf_counter() - began)

        for way, count_events in ways.items():
            rates = [rate(count_events) for _ in range(rounds)]
            is_met = statistics.median(rates) >= 100_000
            yield Figure(
                f"Replay {REPLAYED:,} events with {way}",
                spread(rates, ",.0f") + " events/s",
                "100,000",
                is_met,
            )
        taken = [1000 * seconds_of(yard, "events", f"2.{REPLAYED // 6 - 1}") for _ in range(rounds)]
        yield Figure("One job's events among them", spread(taken, ".0f") + " ms")


def slow_readers(rounds: int, directory: str | None) -> Iterator[Figure]:
    rates: dict[int, list[float]] = {0: [], SUBSCRIBERS: []}
    for _ in range(rounds):
        for count, measured in rates.items():
            with fresh_yard(directory) as yard, contextlib.ExitStack() as stack:
                for _ in range(count):
                    stack.enter_context(stream(yard, ""))
                began = time.perf_counter()
                yard("wait", yard("run", "--count", DRAINED, *DISCARD, "--", "/bin/true"))
                measured.append(DRAINED / (time.perf_counter() - began))
    for count, measured in rates.items():
        what = f"Drain {DRAINED:,} jobs with {count or 'no'} subscribers that never read"
        yield Figure(what, spread(measured, ",.0f") + " jobs/s")


if __name__ == "__main__":
    sys.exit(main(__doc__, latency, replay, slow_readers))
