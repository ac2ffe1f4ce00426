"""Checks a submission and stores it."""

from __future__ import annotations

import itertools
import math
import os
from collections.abc import Iterable
from dataclasses import dataclass
from json.encoder import encode_basestring_ascii
from typing import Any

from jobyard.errors import InputError
from jobyard.model import attributes
from jobyard.model.access import Caller
from jobyard.model.destination import stays_here
from jobyard.model.events import Event
from jobyard.model.ids import JobId, job_key
from jobyard.model.job import UNFINISHED, Cluster, Gate, HoldCode, Job, State
from jobyard.model.machine import Machine
from jobyard.model.matching import Mismatch, limit_size, limits_named, match
from jobyard.model.submission import MAX_JOBS, ClusterSpec
from jobyard.store.database import encode
from jobyard.store.ledger import NewJob
from jobyard.store.turn import Turn
from jobyard.units import plural

from . import intake
from .checkpoint_warnings import checkpoint_warnings
from .gates import update_gate
from .selection import known_ids

_HELD = 5
_SET_AT_SUBMIT = frozenset({"JobStatus", "HoldReason", "HoldReasonCode", "HoldReasonSubCode", "MemoryUsage"})
_DERIVED = frozenset({"ClusterId", "ProcId", "MyType"})
_LOG_ATTRIBUTES = ("UserLog", "Iwd", "UserLogUseXML")
_MOST_WARNINGS = 10


@dataclass
class Checked:
    spec: ClusterSpec
    own_attrs: list[str] | None
    """Each job's own attributes as they are stored; None if no job has any."""


def check(specs: list[ClusterSpec]) -> list[Checked]:
    """The part of the work that needs no store, and so is kept out of the writer's thread."""
    if not 1 <= sum(spec.count for spec in specs) <= MAX_JOBS or any(spec.count < 1 for spec in specs):
        raise InputError(f"a submission has from 1 to {MAX_JOBS:,} jobs, and no empty cluster")
    return [_check_cluster(spec) for spec in specs]


def _check_cluster(spec: ClusterSpec) -> Checked:
    spellings: dict[str, str] = {}
    for name in (*spec.ad, *spec.varying):
        spellings.setdefault(name.lower(), attributes.spelling_of(name))
    ad = {spellings[name.lower()]: value for name, value in spec.ad.items()}
    varying = {spellings[name.lower()]: values for name, values in spec.varying.items()}
    for name, values in (*((name, [value]) for name, value in ad.items()), *varying.items()):
        if name in attributes.RECORDED and name not in _SET_AT_SUBMIT | _DERIVED:
            raise InputError(f"{name} is recorded by jobyard, and a job cannot set it")
        attributes.check_values(name, values)
        if name == "JobStatus" and any(value not in (None, 1, _HELD) for value in values):
            raise InputError("a job is queued with JobStatus 1 (idle) or 5 (held)")
    if any(len(values) != spec.count for values in varying.values()):
        raise InputError("each varying attribute needs one value a job")
    for name in ("Cmd", "Iwd"):
        if ad.get(name) is None and None in varying.get(name, [None]):
            raise InputError(f"every job needs {name}")
    ad = {name: value for name, value in ad.items() if name not in _DERIVED and value is not None}
    varying = {name: values for name, values in varying.items() if name not in _DERIVED}
    spec = ClusterSpec(spec.count, ad, varying, spec.id)
    return Checked(spec, _encode_own(spec) if varying else None)


def _encode_own(spec: ClusterSpec) -> list[str]:
    """Column by column, which is several times faster than a dictionary a job."""
    columns = {name: values for name, values in spec.varying.items() if name != "JobStatus"}
    if not columns or any(None in values for values in columns.values()):
        return [
            encode({n: v[proc] for n, v in columns.items() if v[proc] is not None})
            for proc in range(spec.count)
        ]
    layout = "{" + ",".join(f"{encode(name)}:%s" for name in columns) + "}"
    texts = (
        map(encode_basestring_ascii if set(map(type, v)) == {str} else encode, v) for v in columns.values()
    )
    return [layout % row for row in zip(*texts, strict=True)]


def admit(
    turn: Turn, clusters: list[Checked], after: list[str], owner: Caller, engine: dict[str, Any] | None = None
) -> dict[str, Any]:
    """`engine` has the attributes of the jobs' destination."""
    turn.ledger.flush()
    check_room_in_queue(turn, owner, sum(checked.spec.count for checked in clusters))
    prerequisites = known_ids(turn.ledger, after)
    warnings: dict[str, None] = {}
    specs = {}
    for checked in clusters:
        cluster = new_cluster(turn, checked.spec, prerequisites, owner, engine or {})
        warnings.update(dict.fromkeys(_add_jobs(turn, cluster, checked)))
        if update_gate(turn, cluster.id) is Gate.FAILED:
            warnings["it is held, because a job that it runs after has already failed or been removed"] = None
        specs[cluster.id] = checked.spec
    warnings.update(dict.fromkeys(checkpoint_warnings(turn.ledger, specs, owner.uid)))
    admitted = [{"id": cluster_id, "count": spec.count} for cluster_id, spec in specs.items()]
    return {"clusters": admitted, "warnings": list(warnings)[:_MOST_WARNINGS]}


def most_in_queue(turn: Turn, owner: Caller) -> float:
    return turn.machine.limits_of(owner.name).get("queued", math.inf)


def room_in_queue(turn: Turn, owner: Caller) -> float:
    if (most := most_in_queue(turn, owner)) == math.inf:
        return most
    turn.ledger.flush()
    tallies = (tally for tally in turn.ledger.unfinished_tallies() if tally.uid == owner.uid)
    return most - sum(tally.counts[state] for tally in tallies for state in UNFINISHED)


def check_room_in_queue(turn: Turn, owner: Caller, count: int) -> None:
    if count > (room := room_in_queue(turn, owner)):
        most = most_in_queue(turn, owner)
        raise InputError(
            f"nothing was queued: you may have {plural(int(most), 'unfinished job')}, "
            f"and would have {int(most - room) + count:,}\n"
            "  queue fewer at a time, or ask an admin to raise `queued` under [shared]"
        )


def new_cluster(
    turn: Turn, spec: ClusterSpec, prerequisites: list[JobId], owner: Caller, engine: dict[str, Any]
) -> Cluster:
    ledger = turn.ledger
    if spec.id is not None and (
        not 1 <= spec.id <= ledger.meta("last_cluster")
        or ledger.cluster(spec.id)
        or ledger.history.is_dropped(spec.id)
    ):
        raise InputError(f"cluster {spec.id} is not an unused, reserved id")
    now = int(turn.now)
    ad = {**attributes.INITIAL, "JobUmask": 0o022, **spec.ad}
    ad.update(Owner=owner.name, QDate=now, EnteredCurrentStatus=now, SubmitHost=os.uname().nodename)
    if not stays_here(ad):
        ad.update(engine)
    if owner.uid is not None:
        ad["OwnerUid"] = owner.uid
    if (
        _HELD in (ad.pop("JobStatus", None), *spec.varying.get("JobStatus", ()))
        and "HoldReason" not in spec.varying
    ):
        ad.setdefault("HoldReason", "submitted on hold at user's request")
        ad.setdefault("HoldReasonCode", int(HoldCode.SUBMITTED_ON_HOLD))
    if prerequisites:
        ad["AfterJobs"] = ",".join(map(str, prerequisites))
    cluster = ledger.new_cluster(spec.id or ledger.next_numbers("last_cluster")[0], ad, prerequisites)
    if any(name in ad or name in spec.varying for name in intake.LIMITS):
        cluster.admitted = 0
        ledger.set_admitted(cluster.id, 0)
        turn.clusters_with_intake.add(cluster.id)
    return cluster


def _add_jobs(turn: Turn, cluster: Cluster, checked: Checked) -> list[str]:
    spec = checked.spec
    first_key = job_key(cluster.id, 0)

    def job(proc: int) -> Job:
        own = spec.job_attrs(proc)
        is_held = own.pop("JobStatus", spec.ad.get("JobStatus")) == _HELD
        return Job(first_key + proc, cluster, State.HELD if is_held else State.IDLE, own)

    def for_each(attribute_names: Iterable[str], value: Any) -> list[Any]:
        if spec.varying.keys().isdisjoint(attribute_names):
            return [value(job(0))] * spec.count
        return [value(job(proc)) for proc in range(spec.count)]

    warnings = [] if cluster.destination else _unknown_limits(job(0), turn.machine)

    def place(new: Job) -> tuple[int, int, str | None, float | None]:
        mismatch = turn.placer.place(new)
        if new.state is State.HELD and new.key == first_key:
            mismatch = result if isinstance(result := match(new, turn.machine, turn.now), Mismatch) else None
        if mismatch:
            warnings.append(_warning_or_refusal(new, mismatch))
        return int(new.state), new.priority, new.shape, new.due

    if "JobStatus" not in spec.varying and turn.placer.is_uniform(cluster, list(spec.varying)):
        places = [place(job(0))] * spec.count
    else:
        places = [place(job(proc)) for proc in range(spec.count)]
    turn.changed_lines.update(shape for _, _, shape, _ in set(places) if shape)
    own_attrs = checked.own_attrs or itertools.repeat("{}")
    rows: Iterable[NewJob] = (
        (k, *p, own) for k, p, own in zip(itertools.count(first_key), places, own_attrs)
    )
    tallies = for_each(("JobBatchName", "JobStatus"), lambda new: (new.batch, int(new.state)))
    has_log = "UserLog" in spec.ad or "UserLog" in spec.varying
    logs = for_each(_LOG_ATTRIBUTES, lambda new: (new.log_path(), new.log_form())) if has_log else []
    submitted = Event("submit", turn.now, {"SubmitHost": cluster.ad["SubmitHost"]})
    if isinstance(notes := cluster.ad.get("SubmitEventNotes"), str):
        submitted.attrs["LogNotes"] = notes
    turn.ledger.add_jobs(cluster, rows, tallies, submitted, logs)
    return warnings


def _warning_or_refusal(job: Job, mismatch: Mismatch) -> str:
    if mismatch.is_request and job.state is not State.HELD:
        raise InputError(
            f"nothing was queued, as the job could never run: {mismatch.reason}\n  {mismatch.remedy}"
        )
    return f"it is queued, but as it stands it can never run: {mismatch.reason}\n  {mismatch.remedy}"


def _unknown_limits(job: Job, machine: Machine) -> list[str]:
    return [
        f"the concurrency limit {name} has no size here, so it limits nothing\n"
        "  set it under [limits] in config.toml"
        for name, _ in limits_named(job)
        if limit_size(name, machine) is None
    ]
