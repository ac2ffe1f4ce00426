"""Queries over HTTP with 1,000,000 finished jobs and 100,000 queued, and with a tenth as many.

It needs 1 GB of disk. `crowded` times a command's round trip while costly queries run.
"""

from __future__ import annotations

import contextlib
import functools
import http.client
import json
import random
import socket
import statistics
import sys
import threading
from collections.abc import Iterator
from typing import Any
from urllib.parse import urlencode

from history import BEGAN, FINISHED, YEAR, filled_yard
from measuring import Figure, Yard, main, seconds_of, spread

import jobyard

PAGE = 100


class Asker:
    def __init__(self, yard: Yard) -> None:
        self._connection = http.client.HTTPConnection("jobyard")
        self._address = json.loads(yard("daemon", "status", "--json"))["socket"]

    def get(self, path: str, **values: object) -> Any:
        self._connection.sock = socket.socket(socket.AF_UNIX)
        self._connection.sock.connect(self._address)
        with contextlib.closing(self._connection):
            self._connection.request("GET", f"/v1{path}?{urlencode(values)}")
            reply = self._connection.getresponse()
            body = reply.read()
        if reply.status != 200:
            raise RuntimeError(body)
        return body


def _between(name: str, first: float, last: float) -> str:
    return f"{name} >= {BEGAN + int(first * YEAR)} && {name} < {BEGAN + int(last * YEAR)}"


PAGES: dict[str, dict[str, str]] = {
    "owner": {"where": 'Owner == "user7"'},
    "an owner who left, in history": {"where": 'Owner == "early"', "scope": "history"},
    "state, held": {"where": "JobStatus == 5"},
    "state, idle": {"where": "JobStatus == 1"},
    "state, failed, newest first": {"state": "failed", "order": "-ClusterId"},
    "batch": {"where": 'JobBatchName == "batch150"'},
    "batch, in the queue": {"where": 'JobBatchName == "waiting3"', "scope": "queue"},
    "a rare exit code, in history": {"where": "ExitCode == 137", "scope": "history"},
    "any exit code but 0": {"where": "ExitCode != 0"},
    "owner and exit code": {"where": 'Owner == "early" && ExitCode == 1', "scope": "history"},
    "time, the last week": {"where": "CompletionDate > time() - 7 * 86400"},
    "time, a month long ago, in history": {
        "where": _between("CompletionDate", 0.2, 0.28),
        "scope": "history",
    },
    "time, the later half": {"where": _between("QDate", 0.5, 2)},
    "nothing, in order of QDate": {"order": "-QDate"},
}


def _medians(rounds: int, askers: list[Asker], values: dict[str, str]) -> list[float]:
    """In turns, so that a busy moment weighs on both alike."""
    timings = [
        [seconds_of(functools.partial(asker.get, "/jobs", limit=PAGE, **values)) for asker in askers]
        for _ in range(6 * rounds)
    ]
    return list(map(statistics.median, zip(*timings, strict=True)))


def pages(rounds: int, directory: str | None) -> Iterator[Figure]:
    with (
        filled_yard(FINISHED // 10, directory) as (small, few),
        filled_yard(FINISHED, directory) as (large, many),
    ):
        askers = [Asker(small), Asker(large)]

        def figure(what: str, seconds: list[float], most: float) -> Figure:
            ratio = seconds[1] / seconds[0]
            measured = f"{seconds[1] * 1000:.1f} ms, {ratio:.1f} times that at a tenth"
            return Figure(what, measured, f"{most * 1000:g} ms, 2 times", seconds[1] < most and ratio < 2)

        ids = [random.sample(range(2, last), 20 * rounds) for last in (few, many)]
        timings = [
            [seconds_of(asker.get, f"/jobs/{each}.0") for asker, each in zip(askers, pair, strict=True)]
            for pair in zip(*ids, strict=True)
        ]
        yield figure(
            f"One ad among {FINISHED:,}", list(map(statistics.median, zip(*timings, strict=True))), 0.005
        )
        for what, values in PAGES.items():
            if (count := len(json.loads(askers[1].get("/jobs", limit=PAGE, **values)))) != PAGE:
                raise RuntimeError(f"the page by {what} has {count} jobs")
            seconds = _medians(rounds, askers, values)
            yield figure(f"{PAGE} whole ads by {what}", seconds, 0.05)
        client = jobyard.Client(large.folder / "yard")
        scan = seconds_of(lambda: client.history(where="MemoryUsage > 99990"))
        yield Figure("All of history by an attribute with no index", f"{scan:.1f} s")
        try:
            sort = f"{seconds_of(lambda: client.history(order='-MemoryUsage', limit=PAGE)):.1f} s"
        except jobyard.InputError:
            sort = "refused as too slow"
        yield Figure("The first page in an order with no index", sort)
        megabytes = large.daemons()[0].memory_info().rss / 2**20
        yield Figure("The manager's memory after all these", f"{megabytes:.0f} MB", "150 MB", megabytes < 150)
        restarts = []
        for _ in range(rounds):
            large("daemon", "stop")
            restarts.append(seconds_of(large, "show", f"{many // 2}.0"))
        yield Figure(
            "`show` with no manager running", f"{spread(restarts, '.2f')} s", "2 s", max(restarts) < 2
        )


def crowded(rounds: int, directory: str | None) -> Iterator[Figure]:
    with filled_yard(20_000, directory) as (yard, _):
        client, is_over = jobyard.Client(yard.folder / "yard"), threading.Event()
        costly = " + ".join(["size(strcat(Cmd, Owner))"] * 200) + " < 0"

        def ask_on() -> None:
            while not is_over.is_set():
                Asker(yard).get("/jobs", where=costly)

        def round_trips() -> str:
            seconds = [seconds_of(lambda: client.wait(client.run(["true"]))) for _ in range(10 * rounds)]
            return f"{spread([1000 * each for each in seconds], '.0f')} ms"

        yield Figure("Running a job and waiting for it", round_trips())
        threads = [threading.Thread(target=ask_on) for _ in range(8)]
        for thread in threads:
            thread.start()
        try:
            yield Figure(f"The same beside {len(threads)} costly queries", round_trips())
        finally:
            is_over.set()
            for thread in threads:
                thread.join()


if __name__ == "__main__":
    sys.exit(main(__doc__, pages, crowded))
