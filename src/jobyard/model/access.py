"""Who may see and change what in a shared yard."""

from __future__ import annotations

from typing import Any, NamedTuple

from jobyard.errors import ForbiddenError

from .job import Cluster

# What everyone may know of a job: that it exists, and what it occupies.
_PUBLIC = frozenset(
    """
    AssignedGPUs CompletionDate CumulativeSuspensionTime EnteredCurrentStatus JobCurrentStartDate JobPrio
    JobStartDate JobUniverse MemoryProvisioned MemoryUsage MyType NumJobStarts Owner OwnerUid QDate RemoteHost
    RemoteSysCpu RemoteUserCpu RemoteWallClockTime RequestCpus RequestDisk RequestGPUs RequestMemory
    ResidentSetSize SubmitHost
    """.split()  # noqa: SIM905
)
_IN_PLACE_OF_THE_REST = {"Cmd": "private", "Redacted": True}


class Caller(NamedTuple):
    name: str
    uid: int | None = None
    """None in a private yard, whose one user may do anything."""
    is_admin: bool = True

    @property
    def confined_to(self) -> int | None:
        """The one user whose jobs and events are open to this caller, unless everyone's are."""
        return None if self.is_admin else self.uid

    def may_use(self, cluster: Cluster) -> bool:
        return self.is_admin or cluster.uid == self.uid

    def check(self, cluster: Cluster, verb: str) -> None:
        owner = cluster.ad.get("Owner")
        if not self.may_use(cluster):
            raise ForbiddenError(
                f"job {cluster.id} belongs to {owner}, and you can {verb} your own jobs only\n"
                f"  ask {owner} or an admin"
            )

    def check_edit(self, cluster: Cluster) -> None:
        """Editing a job is running a command as its owner."""
        if cluster.uid == 0 != self.uid:
            raise ForbiddenError(f"job {cluster.id} runs as root, so only root can edit it")


def is_public(name: str) -> bool:
    return name.lower() in map(str.lower, _PUBLIC)


def stands_in(name: str) -> bool:
    """Whether a redacted ad has a value of its own for this attribute."""
    return name.lower() in map(str.lower, _IN_PLACE_OF_THE_REST)


def public_part(attrs: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attrs.items() if name in _PUBLIC}


def redacted(cluster_ad: dict[str, Any]) -> dict[str, Any]:
    return public_part(cluster_ad) | _IN_PLACE_OF_THE_REST
