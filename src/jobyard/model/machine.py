"""What the machine has, and what a job asks of it."""

from __future__ import annotations

import functools
import json
import zlib
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .destination import Destination

WHOLE_GPU = 1000  # shares are counted in thousandths


@dataclass(frozen=True)
class Machine:
    cpus: int
    megabytes: int
    gpus: dict[str, dict[str, Any]] = field(default_factory=dict)
    """Each card's properties by its id, in order of preference."""
    limits: dict[str, float] = field(default_factory=dict)
    """The sizes of named concurrency limits."""
    ad: dict[str, Any] = field(default_factory=dict)
    host: str = "localhost"
    user_limits: dict[str, dict[str, float]] = field(default_factory=dict)
    """In a shared yard, by user name, with everyone else's under the empty name."""

    def limits_of(self, user: str) -> dict[str, float]:
        return self.user_limits.get(user) or self.user_limits.get("", {})


class Claim(NamedTuple):
    """A part of something countable, such as a concurrency limit."""

    name: str
    amount: float
    total: float


class Shape(NamedTuple):
    """A request. Jobs of one shape wait in one line, so scheduling looks at shapes and not at jobs."""

    cpus: int
    megabytes: int = 0
    gpu_share: int = 0
    cards: tuple[str, ...] = ()
    """The GPUs that would suit."""
    claims: tuple[Claim, ...] = ()
    uid: int | None = None
    """In a shared yard, each user has lines of their own."""
    destination: str = ""
    """Set for jobs that go to another system, and book nothing here."""

    def encode(self) -> str:
        if self.destination:
            return json.dumps(self, separators=(",", ":"))
        length = 6 if self.uid is not None else 5 if self.gpu_share or self.claims else 2
        return json.dumps(self[:length], separators=(",", ":"))


def line_to(destination: Destination, charged_to: list[Any]) -> Shape:
    """A site limits jobs by partition and account, so one that is full must not hold up the others."""
    kind = zlib.crc32(json.dumps(charged_to).encode())
    return Shape(0, uid=destination.uid, destination=f"{destination.key} {kind:x}")


def leads_to(line: str, destination: Destination) -> bool:
    shape = decode_shape(line)
    return (shape.uid, shape.destination.partition(" ")[0]) == (destination.uid, destination.key)


@functools.lru_cache(maxsize=1 << 16)
def decode_shape(text: str) -> Shape:
    cpus, megabytes, *rest = json.loads(text)
    if not rest:
        return Shape(cpus, megabytes)
    return Shape(
        cpus, megabytes, rest[0], tuple(rest[1]), tuple(Claim(*claim) for claim in rest[2]), *rest[3:]
    )


def is_shape(text: str) -> bool:
    try:
        return all(type(amount) is int for amount in decode_shape(text)[:3])
    except (ValueError, TypeError, LookupError):
        return False
