"""Where jobs run. This machine is one partitionable slot, with a dynamic one for each job that runs on it."""

from __future__ import annotations

from typing import Any

from jobyard.engines.local.engine import Occupancy
from jobyard.model.access import Caller
from jobyard.model.job import State
from jobyard.model.machine import WHOLE_GPU, Machine
from jobyard.model.planner import Pool
from jobyard.store.events import YARD
from jobyard.store.reader import Reader
from jobyard.store.reports import Reports

from .collectors import Question
from .health import Row, health, number_or_none, text_or_none
from .submitters import held_by

QUESTION = Question(
    (),
    (
        *(
            "Name",
            "MyAddress",
            "Machine",
            "SlotType",
            "State",
            "Activity",
            "EnteredCurrentActivity",
            "LoadAvg",
        ),
        *("Cpus", "GPUs", "Memory", "TotalSlotCpus", "TotalSlotGPUs", "TotalSlotMemory"),
        *("JobId", "RemoteOwner", "Offline", "Draining", "SlotBrokenReason"),
    ),
)

_RESOURCES = {"cpus": "Cpus", "gpus": "GPUs", "memory": "Memory"}


def capacity(machine: Machine) -> Row:
    return {"cpus": machine.cpus, "gpus": len(machine.gpus), "memory": machine.megabytes}


def free(machine: Machine, occupancy: Occupancy) -> Row:
    pool = Pool(machine, occupancy.lanes, occupancy.foreign_gpus)
    gpus = sum(max(0, share) for share in pool.gpus.values()) / WHOLE_GPU
    return {
        "cpus": max(0, pool.cpus),
        "gpus": int(gpus) if gpus.is_integer() else gpus,
        "memory": max(0, pool.megabytes),
    }


def of_machine(
    store: Reader, caller: Caller, machine: Machine, occupancy: Occupancy, load: float, standstill: str | None
) -> list[Row]:
    view = Reports(store, caller)
    jobs = [job for job in view.active() if job.attempt is not None and not view.is_sent_away(job.cluster.id)]
    common = {"source": YARD, "machine": machine.host}
    cards = ", ".join(sorted(occupancy.foreign_gpus))
    whole = {
        "name": f"slot1@{machine.host}",
        **common,
        "type": "partitionable",
        "state": "Unclaimed",
        "activity": "Idle",
        **free(machine, occupancy),
        "total": capacity(machine),
        "load": round(load, 2),
        **dict.fromkeys(("job", "owner", "since")),
        **health(standstill, cards and f"programs outside the yard are using GPU {cards}"),
    }
    parts = (
        {
            "name": f"slot1_{number}@{machine.host}",
            **common,
            "type": "dynamic",
            "state": "Claimed",
            "activity": "Suspended" if job.state is State.SUSPENDED else "Busy",
            **held_by([job]),
            "total": held_by([job]),
            "load": None,
            "job": job.id,
            "owner": job.get("Owner"),
            "since": job.get("EnteredCurrentStatus"),
            **health(),
        }
        for number, job in enumerate(sorted(jobs, key=lambda job: job.key), 1)
    )
    return [whole, *parts]


def of_pool(source: str, ad: dict[str, Any]) -> Row:
    amounts = {name: number_or_none(ad.get(attribute)) for name, attribute in _RESOURCES.items()}
    totals = {name: number_or_none(ad.get(f"TotalSlot{attribute}")) for name, attribute in _RESOURCES.items()}
    state = text_or_none(ad.get("State"))
    is_draining = ad.get("Draining") is True or state == "Drained"
    return {
        "name": text_or_none(ad.get("Name")),
        "source": source,
        "machine": text_or_none(ad.get("Machine")),
        "type": (text_or_none(ad.get("SlotType")) or "").lower() or None,
        "state": state,
        "activity": text_or_none(ad.get("Activity")),
        **amounts,
        "total": {name: amounts[name] if total is None else total for name, total in totals.items()},
        "load": number_or_none(ad.get("LoadAvg")),
        "job": text_or_none(ad.get("JobId")),
        "owner": text_or_none(ad.get("RemoteOwner")),
        "since": number_or_none(ad.get("EnteredCurrentActivity")),
        **health(
            text_or_none(ad.get("SlotBrokenReason")),
            "it is offline" if ad.get("Offline") is True else "it is being drained" if is_draining else None,
        ),
    }
