"""How a job is to be checkpointed, and what is told of that."""

from __future__ import annotations

from typing import Any, NamedTuple, TypedDict

STEP = "checkpoint"
"""The step of a problem that holds the job."""

SPOOL_PREFIX = "checkpoint-"
DESTINATION_PREFIX = "jobyard-"
SOCKET_VARIABLE = "JOBYARD_CHECKPOINT"


class Checkpointing(TypedDict):
    directory: str
    """The job's own in the spool, the same for all its attempts. It may not exist yet."""
    destination: str | None
    """The job's own folder in `checkpoint_destination`."""
    is_declared: bool
    """False for a sandbox with no settings, for which nothing is made unless it calls `checkpoint save`."""
    files: list[str]
    outputs: list[str]
    exit_code: int | None
    signal: int | None
    every: float | None
    grace: float
    """The seconds that a checkpoint may take before an eviction."""
    transparent: bool
    search_path: str
    """Where to look for CRIU."""
    keep: int
    precious: float
    """The seconds of work that are not given up only because they are unreachable."""
    patience: float
    """The seconds for which such work is tried for, before the job is held."""
    most_restarts: int
    """In a row, with no progress."""
    ledger: dict[str, Any] | None
    """As the manager last heard of it."""


class Generation(NamedTuple):
    number: int
    """From 1, and never used twice."""
    path: str
    time: float
    work: float
    """The seconds of running that it holds."""
    size: int
    """The bytes of state."""


class Note(NamedTuple):
    """Becomes an event."""

    kind: str
    """saved, failed, resumed, given-up or warning."""
    generation: int
    """0 is the starting state."""
    reason: str = ""


class OpenFiles(NamedTuple):
    """What a transparent job holds open for writing, by absolute path."""

    outputs: list[str]
    """Those that it only adds to."""
    state: list[str]
