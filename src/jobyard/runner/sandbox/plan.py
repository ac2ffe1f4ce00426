"""What the runner is asked to do, and how it says that it could not."""

from __future__ import annotations

import os
from typing import TypedDict

from ..checkpoint.plan import Checkpointing

INPUT = "transfer-input"
OUTPUT = "transfer-output"
CONTAINER = "container"

_PLACE_VARIABLES = ("_CONDOR_SCRATCH_DIR", "_CONDOR_JOB_IWD", "PWD")
SCRATCH_VARIABLES = (*_PLACE_VARIABLES, "TMPDIR", "TMP", "TEMP")
# Python's multiprocessing and MPI make sockets some 35 bytes below TMPDIR, and a socket's path ends at 107.
_LONGEST_TMPDIR = 72


def scratch_variables(scratch: str) -> dict[str, str]:
    has_room = len(os.fsencode(scratch)) <= _LONGEST_TMPDIR
    return dict.fromkeys(SCRATCH_VARIABLES if has_room else _PLACE_VARIABLES, scratch)


class Transfer(TypedDict):
    """Relative paths on the user's side start from the launch's directory."""

    inputs: list[str]
    copies_program: bool
    stdin: str | None
    """The path or URL to copy in as standard input."""
    outputs: list[str] | None
    """None for every new or changed file at the top of the scratch directory."""
    remaps: dict[str, str]
    keeps_paths: bool
    also_by_path: bool
    """Whether inputs are also put where a shared file system would have them."""
    success_code: float
    only_on_success: bool
    keeps_on_eviction: bool
    has_kept_files: bool
    patience: float
    """The seconds for which a server may stay silent."""


class Container(TypedDict):
    image: str
    uses_entry_point: bool
    mounts_program: bool
    """Whether the program is the host's, and is not copied."""
    has_own_path: bool
    """Whether the user set PATH. If not, the image's is kept."""
    target: str | None
    """Where the working directory appears inside, if not under its own path."""
    search_path: str
    """Where to look for a runtime. A keeper's own PATH may be older than the manager's."""


class Plan(TypedDict):
    spool: str
    job: str
    command: str
    """As the user wrote it. Empty if the image's own command is to run."""
    transfer: Transfer | None
    """None if the job runs in its own directory."""
    container: Container | None
    checkpointing: Checkpointing | None


class ProblemError(Exception):
    """Holds the job."""

    def __init__(self, step: str, number: int | None, message: str) -> None:
        super().__init__(message)
        self.problem = {"step": step, "errno": number or 0, "message": message}


def reason_of(error: Exception) -> str:
    return getattr(error, "strerror", None) or str(error)
