"""The reading of event logs against HTCondor's own reader, and the formatting of events.

It needs the `htcondor` package. Rates are per second of CPU time, from the best round.
"""

from __future__ import annotations

import os
import random
import re
import sys
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import htcondor2
from measuring import Figure, main, sized

from jobyard.logs.formats import FORMS, format_event
from jobyard.logs.parse import LARGEST_EVENT, Logged, parse
from jobyard.logs.render import render
from jobyard.model.events import Event, iso_time, usage_text

JOBS = sized(4_000, 8)

Story = list[tuple[str, dict[str, Any]]]


def short_story(chance: random.Random) -> Story:
    """What a job without file transfer leaves."""
    host = f"<10.0.{chance.randrange(250)}.{chance.randrange(250)}:9618?alias=node.example.org&noUDP>"
    usage = usage_text(chance.randrange(90_000), chance.randrange(900))
    ending = {"TerminatedNormally": True, "ReturnValue": chance.choice([0, 0, 0, 1])}
    ending |= {"RunRemoteUsage": usage, "TotalRemoteUsage": usage, "SentBytes": chance.randrange(10**7)}
    for name, amount in (("Cpus", 1), ("Disk", chance.randrange(10**7)), ("Memory", 2048)):
        ending |= {name: amount, "Request" + name: amount, name + "Usage": round(chance.random() * amount, 2)}
    submit = {"SubmitHost": "<10.1.0.1:9618?addrs=10.1.0.1-9618&alias=submit.example.org&noUDP>"}
    return [("submit", submit), ("execute", {"ExecuteHost": host}), ("terminate", ending)]


def pool_story(chance: random.Random) -> Story:
    """What a DAG's node leaves in a current pool. One in ten is evicted and held on the way."""
    (_, submit), (_, execute), (_, ending) = short_story(chance)
    submit["LogNotes"] = f'[ DAGNodeName = "n{chance.randrange(10**5)}"; JobBatchName = "sweep.dag+33" ]'
    execute["SlotName"] = f"slot1_{chance.randrange(64)}@node.example.org"
    scratch = f"/var/lib/condor/execute/dir_{chance.randrange(10**5)}"
    execute["ExecuteProps"] = {"CondorScratchDir": scratch, "Cpus": 1, "Disk": ending["Disk"], "Memory": 2048}
    ending |= {"TimeExecuteUsage": chance.randrange(9000), "TimeSlotBusyUsage": chance.randrange(9000)}
    sizes = ("Size", "MemoryUsage", "ResidentSetSize")
    run: Story = [("transfer", {"Type": 2, "Host": execute["ExecuteHost"]}), ("transfer", {"Type": 3})]
    run.append(("execute", execute))
    run += [("image_size", {name: chance.randrange(10**6) for name in sizes}) for _ in range(2)]
    if chance.random() < 0.1:
        reason = {"Reason": "Job has gone over its memory limit", "HoldReason": "Job has gone over its limit"}
        run += [("evict", reason), ("hold", reason), ("release", {"Reason": "via condor_release"}), *run]
    return [
        ("submit", submit),
        *run,
        ("transfer", {"Type": 5}),
        ("transfer", {"Type": 6}),
        ("terminate", ending),
    ]


def log_of(story: Callable[[random.Random], Story], jobs: int, form: str) -> bytes:
    chance, now, events = random.Random(1), time.time() - 40 * jobs, []
    for job in range(jobs):
        for kind, attrs in story(chance):
            now += chance.random() * 4
            events.append(render(1000 + job // 50, job % 50, Event(kind, now, attrs), form))
    return b"".join(events)


def our_events(path: Path) -> Iterator[object]:
    with path.open("rb") as file:
        offset = 0
        while data := os.pread(file.fileno(), 2 * LARGEST_EVENT, offset):
            found, consumed = parse(data, offset, os.fstat(file.fileno()).st_mtime)
            assert all(type(item) is Logged for item in found)
            offset += consumed
            yield from found


def their_events(path: Path) -> Iterator[object]:
    return htcondor2.JobEventLog(str(path)).events(0)


def rate(work: Callable[[], Iterator[object]]) -> float:
    began = time.process_time()
    return sum(1 for _ in work()) / (time.process_time() - began)


def parsing(rounds: int, directory: str | None) -> Iterator[Figure]:
    pool = log_of(pool_story, JOBS, "text")
    logs = {
        "a pool's text log": pool,
        "a text log with dates that have no year": re.sub(rb"\) \d{4}-(\d\d)-", rb") \1/", pool),
        "a text log with three events a job": log_of(short_story, JOBS, "text"),
        "an XML log": log_of(pool_story, JOBS // 4, "xml"),
        "a JSON log": log_of(pool_story, JOBS // 4, "json"),
    }
    with tempfile.TemporaryDirectory(dir=directory) as folder:
        path = Path(folder, "job.log")
        for what, data in logs.items():
            path.write_bytes(data)
            readers = partial(our_events, path), partial(their_events, path)
            pairs = [list(map(rate, readers)) for _ in range(rounds)]
            ours, theirs = map(max, zip(*pairs, strict=True))
            target = ("at least as fast", ours >= theirs) if "text" in what else ()
            yield Figure(f"Parse {what}", f"{ours:,.0f} events/s; `JobEventLog` {theirs:,.0f}", *target)


def formatting(rounds: int, directory: str | None) -> Iterator[Figure]:
    head = {"cursor": "1a2b3c-123456", "source": "yard", "owner": "alice"}
    events = [
        {**head, "time": iso_time(e.time), "job": f"{e.cluster}.{e.proc}", "type": e.type, "attrs": e.attrs}
        for e in parse(log_of(pool_story, JOBS, "text"), 0, time.time())[0]
        if isinstance(e, Logged)
    ]
    for form in FORMS:
        best = max(rate(partial(map, partial(format_event, form=form), events)) for _ in range(rounds))
        yield Figure(f"Format a pool's events as {form}", f"{best:,.0f} events/s")


if __name__ == "__main__":
    sys.exit(main(__doc__, parsing, formatting))
