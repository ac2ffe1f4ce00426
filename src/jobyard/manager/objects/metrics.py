"""The figures that Prometheus scrapes. They come from stored counts, and ask no cluster anything."""

from __future__ import annotations

import os
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING

import psutil

from jobyard import __version__
from jobyard.errors import JobyardError
from jobyard.manager.listings import counts_by_name
from jobyard.model.access import Caller
from jobyard.store.charges import ENDINGS
from jobyard.store.events import YARD
from jobyard.store.reader import Reader

from . import slots, submitters
from .health import Row, text_or_none

if TYPE_CHECKING:
    from ..service import Manager

_MEGABYTE = 1 << 20
_RESOURCES = (("cpus", "cpus", 1), ("gpus", "gpus", 1), ("memory", "memory_bytes", _MEGABYTE))

_Sample = tuple[dict[str, str], float]


class Traffic:
    """The requests since the manager started."""

    def __init__(self) -> None:
        self.counts: Counter[tuple[str, str, int]] = Counter()
        self.seconds: defaultdict[tuple[str, str], float] = defaultdict(float)

    def note(self, method: str, route: str, status: int, seconds: float) -> None:
        self.counts[method, route, status] += 1
        self.seconds[method, route] += seconds


def _metric(name: str, meaning: str, samples: Iterable[_Sample] | float) -> Row:
    summed: dict[tuple[tuple[str, str], ...], float] = {}
    for labels, value in [({}, samples)] if isinstance(samples, int | float) else samples:
        key = tuple(labels.items())  # Prometheus refuses two alike
        summed[key] = summed.get(key, 0) + value
    return {
        "name": name if name.startswith("process_") else f"jobyard_{name}",
        "type": "counter" if name.endswith("_total") else "gauge",
        "help": meaning,
        "samples": [{"labels": dict(key), "value": value} for key, value in summed.items()],
    }


def _healthy(label: str, rows: list[Row]) -> Iterator[_Sample]:
    return (({label: row["name"]}, int(row["problem"] is None)) for row in rows)


async def _of_jobs(manager: Manager, caller: Caller) -> list[Row]:
    def look(store: Reader) -> tuple[list[tuple[str, dict[str, int], Row]], dict[str, int]]:
        present = submitters.present(store, caller)
        owners = [
            (text_or_none(each.owner) or "", counts_by_name(each.counts), using) for each, using in present
        ]
        return owners, {state: store.meta(f"jobs_{state}") or 0 for state in ENDINGS}

    sources = manager.events.sources
    jobs: list[_Sample] = []
    ended: list[_Sample] = []
    used: list[tuple[dict[str, str], Row]] = []
    for source in (YARD, *sources.schedds(caller)):
        try:
            owners, endings = await sources.read(source, look, caller)
        except JobyardError:
            if source == YARD:
                raise
            continue  # jobyard_source_healthy tells of it
        ended += (({"source": source, "state": state}, count) for state, count in endings.items())
        for owner, counts, using in owners:
            labels = {"source": source, "owner": owner}
            jobs += (({**labels, "state": state}, count) for state, count in counts.items())
            used.append((labels, using))
    capacity = slots.capacity(manager.objects.writer.machine)
    return [
        _metric("jobs", "Jobs in the queue and in history.", jobs),
        _metric("jobs_finished_total", "Jobs that have passed into history.", ended),
        *(
            _metric(
                f"used_{name}",
                "What running jobs hold.",
                ((labels, unit * using[key]) for labels, using in used),
            )
            for key, name, unit in _RESOURCES
        ),
        *(
            _metric(f"machine_{name}", "What the yard may use here.", unit * capacity[key])
            for key, name, unit in _RESOURCES
        ),
    ]


def _of_process() -> list[Row]:
    process = psutil.Process(os.getpid())
    return [
        _metric(
            "process_cpu_seconds_total", "The manager's CPU time.", round(sum(process.cpu_times()[:2]), 2)
        ),
        _metric("process_resident_memory_bytes", "The manager's memory.", process.memory_info().rss),
        _metric("process_start_time_seconds", "When the manager started.", int(process.create_time())),
    ]


def _of_traffic(traffic: Traffic) -> list[Row]:
    counts = (({"method": m, "route": r, "status": str(s)}, n) for (m, r, s), n in traffic.counts.items())
    seconds = (({"method": m, "route": r}, round(n, 6)) for (m, r), n in traffic.seconds.items())
    return [
        _metric("http_requests_total", "Requests that were answered.", counts),
        _metric("http_request_seconds_total", "The time until their replies began.", seconds),
    ]


async def gather(manager: Manager, caller: Caller, traffic: Traffic) -> list[Row]:
    engines, daemons = await manager.objects.engines(caller), await manager.objects.daemons(caller, YARD)
    consumers, sources = await manager.events.consumers(caller), await manager.events.sources.listing(caller)
    own = daemons[0]["statistics"]

    def of_engines(key: str) -> Iterator[_Sample]:
        return (({"engine": row["name"]}, row[key]) for row in engines)

    behind = (({"consumer": row["name"], "owner": row["owner"] or ""}, row["behind"]) for row in consumers)
    sinks = [row for row in consumers if row["kind"] == "sink"]
    return [
        _metric("up", "Whether the manager answers.", 1),
        _metric("info", "The manager's version.", [({"version": __version__}, 1)]),
        *await _of_jobs(manager, caller),
        _metric("engine_waiting_jobs", "Jobs that wait for an engine.", of_engines("waiting")),
        _metric("engine_active_jobs", "Jobs that an engine has.", of_engines("active")),
        _metric("engine_healthy", "1 if nothing is wrong.", _healthy("engine", engines)),
        _metric("daemon_healthy", "1 if nothing is wrong.", _healthy("daemon", daemons)),
        _metric("source_healthy", "1 if nothing is wrong.", _healthy("source", sources)),
        _metric("sink_healthy", "1 if nothing is wrong.", _healthy("sink", sinks)),
        _metric("consumer_behind_events", "Events stored since a consumer's or sink's cursor.", behind),
        _metric("events_total", "Events that were stored.", own["events"]),
        _metric("store_bytes", "The size of the store, with its log.", own["store_bytes"]),
        *_of_process(),
        *(_of_traffic(traffic) if caller.is_admin else ()),
    ]
