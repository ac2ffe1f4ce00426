"""The yard as a pool's ads: one partitionable slot, and a dynamic slot for each running job."""

from __future__ import annotations

import math
import os
from collections import Counter

from jobyard.client.results import Ad

from . import identity
from .connection import Connection
from .selection import Selection
from .terms import Term
from .view import HELD, IDLE, RUNNING, SUSPENDED, id_of

_CPUS, _GPUS = Term("RequestCpus"), Term("RequestGPUs")
_JOB_COUNTS = {"RunningJobs": RUNNING, "IdleJobs": IDLE, "HeldJobs": HELD}


def slot_ads(yard: Connection) -> list[Ad]:
    status = yard.manager_status()
    machine: Ad = {"CondorVersion": identity.version(), "CondorPlatform": identity.platform()}
    machine |= status["machine"]["ad"]
    names = [_CPUS.text, _GPUS.text, "MemoryProvisioned", "User"]
    jobs = Selection(statuses=(RUNNING, SUSPENDED)).jobs(yard, "queue", names)
    claimed: list[Ad] = [
        machine | _claimed(job, f"slot1_{n}@{machine['Machine']}") for n, job in enumerate(jobs, 1)
    ]
    totals = status["machine"]
    whole = {"Cpus": totals["cpus"], "Memory": totals["memory"], "GPUs": len(totals["gpus"])}
    load = round(os.getloadavg()[0], 2)
    unclaimed: Ad = {
        **{name: max(0, amount - sum(slot[name] for slot in claimed)) for name, amount in whole.items()},
        "SlotType": "Partitionable",
        "PartitionableSlot": True,
        "NumDynamicSlots": len(claimed),
        "State": "Unclaimed",
        "Activity": "Idle",
        "EnteredCurrentActivity": status["started"],
        "LoadAvg": load,
    }
    return [machine | unclaimed, *claimed]


def _claimed(job: Ad, name: str) -> Ad:
    return {
        "Name": name,
        "Cpus": max(1, math.ceil(_CPUS.number(job))),
        "Memory": job.get("MemoryProvisioned", 0),
        "GPUs": _GPUS.number(job),
        "SlotType": "Dynamic",
        "DynamicSlot": True,
        "State": "Claimed",
        "Activity": "Busy" if job["JobStatus"] == RUNNING else "Suspended",
        "EnteredCurrentActivity": job["EnteredCurrentStatus"],
        "LoadAvg": 0.0,  # the whole machine's is on the partitionable slot
        "JobId": id_of(job),
        "RemoteOwner": job["User"],
        "RemoteUser": job["User"],
    }


def submitter_ads(yard: Connection) -> list[Ad]:
    counts = Counter(
        (ad["Owner"], ad["JobStatus"]) for ad in yard.jobs(scope="queue", attrs=["Owner", "JobStatus"])
    )
    host = os.uname().nodename
    return [
        {"MyType": "Submitter", "Name": f"{owner}@{host}", "Machine": host}
        | {name: counts[owner, status] for name, status in _JOB_COUNTS.items()}
        for owner in sorted({owner for owner, _ in counts})
    ]


def scheduler_ads(yard: Connection) -> list[Ad]:
    submitters = submitter_ads(yard)
    totals = {f"Total{name}": sum(ad[name] for ad in submitters) for name in _JOB_COUNTS}
    return [{"MyType": "Scheduler", "Name": identity.scheduler(), "Machine": os.uname().nodename, **totals}]
