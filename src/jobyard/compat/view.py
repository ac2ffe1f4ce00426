"""A job's ad with the attributes that HTCondor always has and a yard does not store."""

from __future__ import annotations

import time

from . import identity

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable
    from typing import Any

    from jobyard.client.results import Ad

IDLE, RUNNING, REMOVED, COMPLETED, HELD, SUSPENDED = 1, 2, 3, 4, 5, 7

_DEFAULTS = {
    "CondorPlatform": identity.platform(),
    "CondorVersion": identity.version(),
    "DiskUsage": 1,
    "Environment": "",
    "ExitStatus": 0,  # HTCondor leaves it at 0 whatever the job returns
    "JobNotification": 0,
    "LastSuspensionTime": 0,
    "LeaveJobInQueue": False,
    "MaxHosts": 1,
    "MinHosts": 1,
    "NumCkpts": 0,
    "NumRestarts": 0,
    "NumSystemHolds": 0,
    "Rank": 0.0,
    "RequestDisk": 1024 * 1024,
    "RequestMemory": 128,
    "Requirements": True,
    "TargetType": "Machine",
}


def is_active(ad: Ad) -> bool:
    return ad["JobStatus"] in (RUNNING, SUSPENDED)


def _slot(ad: Ad) -> str | None:
    host: str | None = ad.get("RemoteHost")
    return host if host is None or "@" in host else f"slot1@{host}"


# None leaves the attribute out.
_DERIVED: dict[str, Callable[[Ad], Any]] = {
    "CurrentHosts": lambda ad: int(is_active(ad)),
    "ImageSize": lambda ad: ad.get("ResidentSetSize", 1),
    "JobRunCount": lambda ad: ad.get("NumJobStarts") or None,
    "LastRemoteHost": lambda ad: None if is_active(ad) else _slot(ad),
    "NumShadowStarts": lambda ad: ad.get("NumJobStarts") or None,
    "RemoteHost": lambda ad: _slot(ad) if is_active(ad) else None,
    "ServerTime": lambda ad: int(time.time()),
    "ShadowBday": lambda ad: ad.get("JobCurrentStartDate") if is_active(ad) else None,
    "User": lambda ad: f"{ad['Owner']}@{ad['SubmitHost']}",
}

SOURCES = ("SubmitHost", "RemoteHost", "ResidentSetSize", "NumJobStarts", "JobCurrentStartDate")
"""What the derived attributes are made from, besides the owner and the status."""

SUPPLIED = frozenset(name.lower() for name in (*_DEFAULTS, *_DERIVED))


def condor_view(ad: Ad) -> Ad:
    view = {name: value for name, value in ad.items() if name != "RemoteHost"}
    present = {name.lower() for name in view}
    for name, value in (*_DEFAULTS.items(), *((name, derive(ad)) for name, derive in _DERIVED.items())):
        if value is not None and name.lower() not in present:
            view[name] = value
    return view


def id_of(ad: Ad) -> str:
    return f"{ad['ClusterId']}.{ad['ProcId']}"
