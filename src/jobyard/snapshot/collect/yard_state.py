"""Copies a yard's jobs, events and workflows: from its store, or else as far as its API shows them."""

from __future__ import annotations

import contextlib
import json
import tempfile
import time
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import IO, Any

from jobyard.client.transport import (
    BrokenConnectionError,
    NotListeningError,
    Transport,
    encode_request,
    with_query,
)
from jobyard.errors import UnavailableError
from jobyard.manager.highwater import read_high_water
from jobyard.model.events import seconds_of
from jobyard.model.ids import NO_JOB, cluster_of, logged_key, proc_of
from jobyard.model.job import Gate, State
from jobyard.model.mirrored import difference
from jobyard.model.workflow import MEMBER_OF
from jobyard.runner.system import lock_holder
from jobyard.store import export
from jobyard.store.database import DamagedStoreError, encode
from jobyard.store.export import Export
from jobyard.store.integrity import refuse_damaged_log
from jobyard.store.salvage import Draft
from jobyard.yard import Yard

from ..scratch import removed_afterwards
from ..yard_layout import ABOUT
from .yard_secrets import without_secrets

# From the start of the copy. What is left of the minute is needed for packing.
JOB_SECONDS, EVENT_SECONDS = 15.0, 25.0
JOB_BYTES, EVENT_BYTES = 800 << 20, 800 << 20

_CLUSTERS_AT_ONCE = 500
_PAGE = 5000
_PATIENCE = 10.0
_DERIVED = ("ClusterId", "ProcId", "JobStatus", "GlobalJobId")


def ask(yard: Yard, path: str, seconds: float = _PATIENCE) -> tuple[Any, dict[str, str]]:
    """Never starts a manager."""
    try:
        return Transport(yard, lambda warning: None).exchange(encode_request("GET", path, None), seconds)
    except (NotListeningError, BrokenConnectionError):
        raise UnavailableError("the manager is not running") from None


class _Copy:
    def __init__(self, target: Path, began: float) -> None:
        target.mkdir(parents=True, exist_ok=True)
        self.gaps: list[str] = []
        self._target = target
        self._began = began
        self._files: dict[str, IO[bytes]] = {}
        self._sizes = Counter[bool]()

    def close(self) -> None:
        for file in self._files.values():
            file.close()

    def write(self, table: str, lines: bytes) -> None:
        if table not in self._files:
            self._files[table] = open(self._target / f"{table}.jsonl", "wb")  # noqa: SIM115
        self._sizes[table == "events"] += self._files[table].write(without_secrets(lines))

    def write_rows(self, table: str, rows: list[dict[str, Any]]) -> None:
        self.write(table, "".join(encode(row) + "\n" for row in rows).encode())

    def has_room(self, for_events: bool = False) -> bool:
        seconds, size = (EVENT_SECONDS, EVENT_BYTES) if for_events else (JOB_SECONDS, JOB_BYTES)
        return time.monotonic() - self._began < seconds and self._sizes[for_events] < size

    def finish(self, read_from: str, facts: dict[str, Any], counts: dict[str, int]) -> None:
        about = {"format": export.FORMAT, "read_from": read_from, "gaps": self.gaps, "counts": counts}
        (self._target / ABOUT).write_text(json.dumps(about | {"meta": facts}, indent=1) + "\n")


def from_store(yard: Yard, target: Path) -> None:
    began = time.monotonic()
    with removed_afterwards(Path(tempfile.mkdtemp(prefix="jobyard-"))) as scratch:
        try:
            yard.check_host()  # another host's locks and shared memory cannot be used from here
            if lock_holder(yard.lock) is None:
                refuse_damaged_log(yard.store)
            with Export.of(yard.store, str(scratch)) as store:
                _copy_store(store, _Copy(target, began), "store")
        except UnavailableError as error:
            for file in target.glob("*.jsonl"):
                file.unlink()
            copy = _Copy(target, time.monotonic())
            cause = "is damaged" if isinstance(error, DamagedStoreError) else "cannot be opened from here"
            copy.gaps.append(f"the store {cause}, so the copy has only what could be read from its pages")
            with Export.of(_salvaged(yard, scratch), str(scratch)) as store:
                _copy_store(store, copy, "pages")


def _salvaged(yard: Yard, scratch: Path) -> str:
    path = str(scratch / "salvaged.db")
    with Draft.at(path, yard.output) as draft:
        draft.copy_rows(yard.store, read_high_water(yard))
        draft.count_jobs()
        draft.restore_counters(yard.read_owner().get("yard_id"), 0, 0)
        draft.ledger.set_meta("events_floor", 0)
    return path


def _copy_store(store: Export, copy: _Copy, read_from: str) -> None:
    def copy_clusters(first: int, last: int) -> None:
        for table in export.OF_CLUSTERS:
            for lines in store.of_clusters(table, first, last):
                copy.write(table, lines)

    with contextlib.closing(copy):
        facts = store.facts()
        for first, last in store.runs_of_clusters(_CLUSTERS_AT_ONCE):
            if not copy.has_room():
                copy.gaps.append(f"for lack of time, finished clusters up to {last} are left out")
                for cluster in store.unfinished_clusters(last + 1):
                    if not copy.has_room(for_events=True):
                        copy.gaps.append(f"so are unfinished ones up to {cluster}")
                        break
                    copy_clusters(cluster, cluster)
                break
            copy_clusters(first, last)
        for table in export.SMALL:
            for lines in store.lines(table):
                copy.write(table, lines)
        for lines in store.lines("events"):
            if not copy.has_room(for_events=True):
                newest = json.loads(lines[: lines.index(b"\n")])
                copy.gaps.append(f"for lack of time, events up to number {newest['seq']} are left out")
                facts |= {"events_floor": newest["seq"], "events_floor_time": int(newest["time"]) + 1}
                break
            copy.write("events", lines)
    copy.finish(read_from, facts, store.counts())


def from_api(yard: Yard, target: Path) -> None:
    """For one who may not read a shared yard's store. Others' jobs come redacted, with no events."""
    with contextlib.closing(_Copy(target, time.monotonic())) as copy:
        yard_id, _, head = ask(yard, "/summary?limit=0")[0]["cursor"].partition("-")
        counts = _copy_listed_jobs(yard, copy)
        _copy_streamed_events(yard, copy, int(head))
    copy.finish("api", {"yard_id": yard_id, "events_head": int(head), "uncharged": 1}, counts)


def _pages(yard: Yard, copy: _Copy) -> Iterator[tuple[str, State, list[dict[str, Any]]]]:
    """A job that moves on meanwhile mostly moves to a state that is yet to be listed."""
    for scope, state in ((scope, state) for scope in ("queue", "history") for state in State):
        query: dict[str, Any] = {"scope": scope, "state": state.name.lower(), "limit": _PAGE}
        while True:
            if not copy.has_room():
                copy.gaps.append("for lack of time, some jobs are left out")
                return
            ads, headers = ask(yard, with_query("/jobs", query))
            yield scope, state, ads
            if "next-page" not in headers:
                break
            query["page"] = headers["next-page"]


def _copy_listed_jobs(yard: Yard, copy: _Copy) -> dict[str, int]:
    clusters: dict[int, dict[str, Any]] = {}
    states: dict[tuple[int, int], State] = {}
    for scope, state, ads in _pages(yard, copy):
        rows = []
        for ad in ads:
            cluster, proc, *_ = (ad.pop(name, None) for name in _DERIVED)
            states[cluster, proc] = state
            finished = ad.get("EnteredCurrentStatus", 0) if scope == "history" else None
            place = {"cluster": cluster, "proc": proc, "state": state.name.lower(), "finished": finished}
            rows.append(place | {"attrs": difference(ad, clusters.setdefault(cluster, ad))})
        copy.write_rows("jobs", rows)
    pending = {
        text
        for (cluster, proc), state in states.items()
        if state is not State.SUCCEEDED
        for text in (str(cluster), f"{cluster}.{proc}")
    }
    for cluster, ad in clusters.items():
        gate = Gate.OPEN if pending.isdisjoint(ad.get("AfterJobs", "").split(",")) else Gate.WAITING
        row = {"id": cluster, "uid": ad.get("OwnerUid"), "gate": int(gate), "workflow": ad.get(MEMBER_OF)}
        copy.write_rows("clusters", [row | {"ad": ad}])
    counts = Counter(states.values())
    return {state.name.lower(): counts[state] for state in State}


def _event_row(event: dict[str, Any]) -> dict[str, Any]:
    key = logged_key(*map(int, event["job"].split("."))) if event["job"] else NO_JOB
    source = None if event["source"] == "yard" else event["source"]
    if source is None:
        event["attrs"].pop("EventTypeNumber", None)
    when = {"seq": int(event["cursor"].partition("-")[2]), "time": seconds_of(event["time"])}
    what = {"cluster": cluster_of(key), "proc": proc_of(key), "type": event["type"], "source": source}
    return when | what | {name: event.get(name) for name in ("owner", "file", "attrs")}


def _copy_streamed_events(yard: Yard, copy: _Copy, head: int) -> None:
    stream = Transport(yard, lambda warning: None).stream("/events?source=all&follow=false", {}, lambda: 1.0)
    with contextlib.suppress(NotListeningError, BrokenConnectionError):
        for _, frames in stream:
            lines = (line[6:] for line in frames.split("\n") if line.startswith('data: {"cursor"'))
            rows = map(_event_row, map(json.loads, lines))
            copy.write_rows("events", [row for row in rows if row["seq"] <= head])
            if "\n: caught-up" in "\n" + frames:
                return
            if not copy.has_room(for_events=True):
                break
    copy.gaps.append("the manager did not send the latest events in time")
