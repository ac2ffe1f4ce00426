"""What PBS, HTCondor and Slurm share: their jobs are ads in a mirror, as an attached pool's are."""

from __future__ import annotations

import abc
import calendar
import contextlib
import hashlib
import itertools
import re
import time
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, NamedTuple

from jobyard.errors import InputError
from jobyard.manager.objects import slots
from jobyard.manager.objects.health import Row
from jobyard.manager.schedds import explaining
from jobyard.model.events import TYPE_NUMBERS
from jobyard.model.ids import cluster_of, job_key, proc_of
from jobyard.model.job import State
from jobyard.model.mirrored import TWIN, MirroredJob
from jobyard.store.database import encode
from jobyard.store.mirror import Attributes, Mirror
from jobyard.store.mirror_reader import MirrorPool
from jobyard.store.reader import ALL_KEYS, Reader
from jobyard.store.sources import Source

from .contents import MOST_JOBS
from .system import READER, System

Ad = dict[str, Any]
Place = tuple[int, int]
"""A cluster id and a proc id."""

IDLE, RUNNING, REMOVED, COMPLETED, HELD, SUSPENDED = 1, 2, 3, 4, 5, 7
ID_MODULUS = 10**9
"""A job id has up to nine digits, so a longer number is known by its last nine."""

_AT_ONCE = 2000
_WHOLE_NUMBER = re.compile(r"-?(?:0|[1-9][0-9]{0,14})")
_RANGE = re.compile(r"([0-9]{1,9})(?:-([0-9]{1,9})(?::([1-9][0-9]{0,8}))?)?")
_NOT_IN_A_NAME = re.compile(r"\W|^(?=\d)", re.ASCII)
_SIZE = re.compile(r"([0-9]{1,18}(?:\.[0-9]{1,9})?)([kmgtp]?)([bw]?)[nc]?", re.IGNORECASE)


class Happening(NamedTuple):
    time: float
    place: Place
    type: str
    attrs: dict[str, Any]


def whole_number(text: str | None) -> int | None:
    return int(text) if text and _WHOLE_NUMBER.fullmatch(text) else None


def megabytes(text: str | None, usual_unit: str = "") -> int | None:
    if not (found := _SIZE.fullmatch(text or "")):
        return None
    unit = found[2].lower() or ("" if found[3] else usual_unit)
    size = float(found[1]) * 1024 ** ("kmgtp".index(unit) + 1 if unit else 0) * (8 if found[3] == "w" else 1)
    return int(-(-size // 2**20))


def indexes_in(text: str) -> Iterator[int]:
    """Of a list such as 1-9:2,12."""
    for found in filter(None, map(_RANGE.fullmatch, text.split(","))):
        yield from range(int(found[1]), int(found[2] or found[1]) + 1, int(found[3] or 1))


def local_seconds(text: str | None, form: str, utc_offset: int) -> int | None:
    try:
        return calendar.timegm(time.strptime(text or "", form)) - utc_offset
    except ValueError:
        return None


def with_own_attributes(ad: Ad, record: Mapping[str, str], texts: frozenset[str], prefix: str) -> Ad:
    """Adds the system's attributes, under `prefix` if a name is taken. `texts` are never numbers."""
    taken = {name.lower() for name in ad}
    merged = {name: value for name, value in ad.items() if value is not None}
    for name, text in record.items():
        spelled = name if name.isascii() and name.isidentifier() else _NOT_IN_A_NAME.sub("_", name)
        number = None if name in texts else whole_number(text)
        merged[prefix + spelled if spelled.lower() in taken else spelled] = text if number is None else number
    return merged


def check_count(count: int) -> None:
    if count > MOST_JOBS:
        raise InputError(f"the snapshot has over {MOST_JOBS:,} jobs of one system, more than can be browsed")


def store_ads(mirror: Mirror, ads: Iterable[Ad], left: Callable[[Ad], bool]) -> None:
    """`left` tells whether a job has left the queue."""
    rest = iter(ads)
    while some := list(itertools.islice(rest, _AT_ONCE)):
        owners = {ad["ClusterId"]: {"Owner": ad.get("Owner")} for ad in reversed(some)}
        bases = mirror.bases({id: Attributes(ad, encode(ad)) for id, ad in owners.items()}, are_shared=False)
        jobs = []
        for ad in some:
            job = MirroredJob(
                job_key(ad["ClusterId"], ad["ProcId"]), bases[ad["ClusterId"]][0], State.IDLE, ad
            )
            job.finished = float(ad.get("EnteredCurrentStatus") or 0) if left(ad) else None
            jobs.append((job, None))
        mirror.replace([], jobs)


def ending(ad: Mapping[str, Any]) -> dict[str, Any]:
    """The attributes of a `terminate` event."""
    if ad.get("ExitBySignal") is True:
        return {"TerminatedNormally": False, "TerminatedBySignal": ad.get("ExitSignal")}
    return {"TerminatedNormally": True, "ReturnValue": ad["ExitCode"]} if "ExitCode" in ad else {}


def _implied(job: MirroredJob) -> Iterator[tuple[float | None, str, dict[str, Any]]]:
    """What must have happened, to judge by its ad."""
    entered, host = job.number("EnteredCurrentStatus"), job.text("RemoteHost") or job.text("LastRemoteHost")
    yield job.number("QDate"), "submit", {}
    yield job.number("JobCurrentStartDate"), "execute", {"ExecuteHost": host}
    if job.state in (State.SUCCEEDED, State.FAILED):
        yield job.number("CompletionDate") or entered, "terminate", ending(job.ad())
    elif job.state in (State.REMOVED, State.REMOVING):
        yield entered, "abort", {"Reason": job.text("RemoveReason")}
    elif job.state is State.HELD:
        yield entered, "hold", {"HoldReason": job.text("HoldReason")}
    elif job.state is State.SUSPENDED:
        yield job.number("LastSuspensionTime") or entered, "suspend", {}


class Foreign(System):
    @abc.abstractmethod
    def _fill(self, mirror: Mirror) -> None: ...

    @abc.abstractmethod
    def _slot_ads(self) -> Iterable[Ad]: ...

    def _logged(self) -> Iterable[Happening]:
        return ()

    def _answer(self, job: MirroredJob, now: float) -> list[str]:
        """The reason, and then the next steps."""
        return explaining.answer(job, now)

    def _load_jobs(self) -> None:
        with contextlib.closing(Mirror(self._path, lambda owner: None)) as mirror, mirror.transaction():
            # The same in each reading, so that a cursor outlasts the command that printed it.
            mirror.set_meta(
                "yard_id", hashlib.sha256(f"{self.name} {self.contents.taken_at}".encode()).hexdigest()
            )
            mirror.sources.add(Source(self.source, 0, "", [], "", None, True))
            self._fill(mirror)

    def _open(self) -> MirrorPool:
        return MirrorPool(self._path)

    def _events(self) -> Iterator[Row]:
        """Where no log tells of a job's submission, start or end, its ad does."""
        logged = list(self._logged())
        told = {(each.place, each.type) for each in logged}
        owners: dict[Place, str | None] = {}
        early: list[Happening] = []

        def add_implied(store: Reader) -> None:
            for job in store.jobs(*ALL_KEYS):
                assert isinstance(job, MirroredJob)
                place = cluster_of(job.key), proc_of(job.key) & ~TWIN
                owners[place] = job.text("Owner")
                for moment, kind, attrs in _implied(job):
                    if moment and 0 < moment < 1e11 and (place, kind) not in told:
                        (early if kind == "submit" else logged).append(Happening(moment, place, kind, attrs))

        self.read_blocking(add_implied)
        in_order = sorted(early + logged, key=lambda each: each.time)
        return (self._event_row(seq, each, owners.get(each.place)) for seq, each in enumerate(in_order, 1))

    def _event_row(self, seq: int, event: Happening, owner: str | None) -> Row:
        number = {"EventTypeNumber": TYPE_NUMBERS[event.type]} if event.type in TYPE_NUMBERS else {}
        attrs = number | {name: value for name, value in event.attrs.items() if value is not None}
        row = {"seq": seq, "time": event.time, "cluster": event.place[0], "proc": event.place[1]}
        return row | {"type": event.type, "owner": owner, "source": self.source, "attrs": attrs}

    def explain(self, store: Reader, job_id: str) -> list[dict[str, Any]]:
        return explaining.explain(store, READER, job_id, self.contents.taken_at, self._answer)

    def listed(self, kind: str) -> list[Row]:
        return [slots.of_pool(self.source, ad) for ad in self._slot_ads()] if kind == "slots" else []
