"""Where a cluster's jobs are sent, when that is not this machine."""

from __future__ import annotations

import functools
import json
import zlib
from typing import Any, NamedTuple

ATTRIBUTES = ("EngineName", "EngineKind", "EngineContext")
ON_THE_ACCESS_POINT = (7, 12)  # the scheduler and local universes, where HTCondor transfers nothing


class Destination(NamedTuple):
    engine: str
    kind: str
    context: str
    """The submitter's variables that choose a site, such as SLURM_CONF, as JSON."""
    uid: int | None = None

    @property
    def variables(self) -> dict[str, str]:
        return dict(json.loads(self.context))

    @property
    def key(self) -> str:
        """Safe as a file's name, and unique among one user's."""
        return _key(self.engine, self.kind, self.context)

    def attributes(self) -> dict[str, Any]:
        return dict(zip(ATTRIBUTES, self[:3], strict=True))


@functools.lru_cache(maxsize=256)
def _key(engine: str, kind: str, context: str) -> str:
    return f"{engine}-{zlib.crc32(f'{kind} {context}'.encode()):08x}"


def destination_of(cluster_ad: dict[str, Any]) -> Destination | None:
    if "EngineKind" not in cluster_ad:
        return None
    engine, kind, context = (cluster_ad[name] for name in ATTRIBUTES)
    return Destination(engine, kind, context, cluster_ad.get("OwnerUid"))


def stays_here(cluster_ad: dict[str, Any]) -> bool:
    return cluster_ad.get("JobUniverse") in ON_THE_ACCESS_POINT
