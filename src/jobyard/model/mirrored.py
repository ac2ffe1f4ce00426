"""A job of an attached HTCondor pool. Its ad is the schedd's, with nothing added and nothing promised."""

from __future__ import annotations

import math
import os
from dataclasses import dataclass
from typing import Any

from jobyard.classad import ClassAd

from .ids import proc_of
from .job import Cluster, Job, State
from .quoting import arguments_as_shown

TWIN = 1 << 31
"""In a key, it marks a record of history whose id is also that of a later job, or of one in the queue."""

_STATES: dict[float, State] = {2: State.RUNNING, 5: State.HELD, 6: State.RUNNING, 7: State.SUSPENDED}
_REMOVED, _COMPLETED = 3, 4
_UNDEFINED = {"expr": "undefined"}
_SAID_BY_THE_SCHEDD = {"ServerTime": {"expr": "time()"}}


@dataclass(slots=True)
class MirroredCluster(Cluster):
    """Attributes that mean something to a yard mean nothing here, since the pool's users can set any."""

    owner_uid: int | None = None

    @property
    def uid(self) -> int | None:
        return self.owner_uid

    @property
    def destination(self) -> None:
        return None


class MirroredJob(Job):
    __slots__ = ()

    @property
    def id(self) -> str:
        return f"{self.cluster.id}.{proc_of(self.key) & ~TWIN}"

    def number(self, name: str) -> float | None:
        value = self.get(name)
        return value if type(value) in (int, float) and math.isfinite(value) else None

    def text(self, name: str) -> str | None:
        value = self.get(name)
        return value if type(value) is str else None

    def state_by_ad(self) -> State:
        status = self.number("JobStatus")
        if status == _COMPLETED:
            is_clean = self.get("ExitBySignal") is not True
            code = self.number("ExitCode") or 0
            return (
                State.SUCCEEDED
                if is_clean and code == (self.number("JobSuccessExitCode") or 0)
                else State.FAILED
            )
        if status == _REMOVED:
            return State.REMOVING if self.finished is None else State.REMOVED
        return _STATES.get(status or 0, State.IDLE)

    def arguments(self) -> list[str]:
        return arguments_as_shown({name: self.get(name) for name in ("Arguments", "Args")})

    def command_line(self) -> list[str]:
        return [os.path.basename(self.text("Cmd") or "?"), *self.arguments()]

    def _derived(self) -> dict[str, Any]:
        return {}

    def classad(self) -> ClassAd:
        return ClassAd(self.attrs, self.cluster.ad, _SAID_BY_THE_SCHEDD)

    def ad(self) -> dict[str, Any]:
        merged = (self.cluster.ad | self.attrs).items()
        return {name: None if value == _UNDEFINED else value for name, value in merged if value is not None}


def difference(ad: dict[str, Any], base: dict[str, Any]) -> dict[str, Any]:
    """What turns `base` into `ad`. It tells 1 from 1.0 and from true, which == does not."""
    own = {name: value for name, value in ad.items() if repr(value) != repr(base.get(name))}
    return own | dict.fromkeys(base.keys() - ad.keys())


def in_one_spelling(own: dict[str, Any]) -> dict[str, Any]:
    """Hiding `Name` would hide `name` too, so its value goes under the base's spelling."""
    hidden = {name.lower(): name for name, value in own.items() if value is None}
    if not hidden or len(set(map(str.lower, own))) == len(own):
        return own
    values = {hidden.get(name.lower(), name): value for name, value in own.items() if value is not None}
    return dict.fromkeys(hidden.values()) | values
