"""The follower of other systems' logs. It needs 2 GB of disk."""

from __future__ import annotations

import contextlib
import json
import os
import random
import resource
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from measuring import IDLE_SECONDS, Figure, main, sized, spread

from jobyard.logs.follow import Follower

LOGS = sized(10_000, 20)
OPEN_FILES = 256
LARGE = sized(2 << 30)


def event(number: int) -> bytes:
    head = f"005 ({number:03}.000.000) 2026-12-25 05:31:17 Job terminated.\n"
    usage = "".join(
        f"\t\tUsr 0 00:00:00, Sys 0 00:00:00  -  {span} {place} Usage\n"
        for span in ("Run", "Total")
        for place in ("Remote", "Local")
    )
    return f"{head}\t(1) Normal termination (return value 0)\n{usage}...\n".encode()


def append(path: Path, data: bytes) -> None:
    with open(path, "ab") as file:
        file.write(data)


def catch_up(follower: Follower, markers: dict[str, Any]) -> int:
    count = 0
    while True:
        batch = follower.poll()
        count += len(batch.events)
        markers.update(batch.markers)
        assert not batch.notices, batch.notices
        if batch.caught_up:
            return count


def rest(follower: Follower, seconds: float) -> None:
    deadline = time.monotonic() + seconds
    while (left := deadline - time.monotonic()) > 0:
        follower.wait(left)
        follower.poll()


def delay(follower: Follower, path: Path) -> float:
    rest(follower, random.random() / 2)
    append(path, event(0))
    began = time.perf_counter()
    while True:
        follower.wait(None)
        if follower.poll().events:
            return time.perf_counter() - began


def quiet(rounds: int, directory: str | None) -> Iterator[Figure]:
    resource.setrlimit(resource.RLIMIT_NOFILE, (OPEN_FILES, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))
    for layout, name in (("in one directory", "{}.log"), ("in a directory each", "{}/job.log")):
        with tempfile.TemporaryDirectory(dir=directory) as folder:
            paths = [Path(folder, name.format(number)) for number in range(LOGS)]
            for number, path in enumerate(paths):
                path.parent.mkdir(exist_ok=True)
                append(path, event(number))
            markers: dict[str, Any] = {}
            for notify, start in ((True, "First reading"), (False, "A restart")):
                began = time.perf_counter()
                follower = Follower([f"{folder}/{name.format('*')}"], markers, notify=notify)
                with contextlib.closing(follower):
                    assert catch_up(follower, markers) == (
                        LOGS if notify else 2 * rounds
                    )  # `delay` stores no markers
                    yield Figure(f"{start} of {LOGS:,} logs {layout}", f"{time.perf_counter() - began:.1f} s")
                    yield from _at_rest(
                        follower, "with notification" if notify else "by polling", paths, rounds
                    )


def _at_rest(follower: Follower, way: str, paths: list[Path], rounds: int) -> Iterator[Figure]:
    rest(follower, IDLE_SECONDS / 2)  # each directory is listed once more
    before = time.process_time()
    rest(follower, IDLE_SECONDS)
    share = (time.process_time() - before) / IDLE_SECONDS
    measured = f"{share:.1%} of a core; {len(os.listdir('/proc/self/fd'))} open files"
    yield Figure(f"Following them while quiet, {way}", measured, f"2%; {OPEN_FILES}", share < 0.02)
    chosen = random.sample(paths, rounds)
    for which in ("one of them", "that log again"):
        delays = [delay(follower, path) * 1000 for path in chosen]
        yield Figure(f"Seeing an event in {which}, {way}", spread(delays, ",.1f") + " ms")


def resume(rounds: int, directory: str | None) -> Iterator[Figure]:
    with tempfile.TemporaryDirectory(dir=directory) as folder:
        path, markers = Path(folder, "EventLog"), dict[str, Any]()
        append(path, b"".join(map(event, range(sized(100_000)))))
        with contextlib.closing(Follower([str(path)], {})) as follower:
            began = time.perf_counter()
            rate = catch_up(follower, markers) / (time.perf_counter() - began)
            yield Figure("Reading terminate events from one log", f"{rate:,.0f} events/s")
            # Long events, so that getting to the end takes seconds.
            held = b"012 (001.000.000) 2026-12-25 05:31:17 Job was held.\n\t%s\n...\n" % (b"x" * 8000)
            while path.stat().st_size < LARGE:
                append(path, held * 1000)
            catch_up(follower, markers)
        taken = []
        for _ in range(rounds):
            append(path, event(0))
            began = time.perf_counter()
            with contextlib.closing(Follower([str(path)], json.loads(json.dumps(markers)))) as follower:
                assert catch_up(follower, markers) == 1
                taken.append((time.perf_counter() - began) * 1000)
        yield Figure(
            f"Resuming at the end of a {LARGE / 2**30:.2g} GB log",
            spread(taken, ".1f") + " ms",
            "100 ms",
            statistics.median(taken) < 100,
        )


if __name__ == "__main__":
    sys.exit(main(__doc__, quiet, resume))
