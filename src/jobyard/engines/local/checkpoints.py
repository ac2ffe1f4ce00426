"""Turns a job's checkpoint settings into its runner's plan."""

from __future__ import annotations

import os
import time

from jobyard.model import checkpoints, policy
from jobyard.model.checkpoint_values import MOST_KEPT
from jobyard.model.job import Job
from jobyard.runner.checkpoint.plan import DESTINATION_PREFIX, SPOOL_PREFIX, Checkpointing
from jobyard.runner.sandbox import names

from .settings import names_in, search_path, signal_number, text_of

_LONGEST = 1e9


def checkpointing_of(job: Job, spool: str, yard_id: str) -> Checkpointing:
    """Raises ValueError if the job must be held."""
    now, folder = time.time(), checkpoints.folder_name(job)

    def number(name: str, default: float, least: float, most: float = _LONGEST) -> float:
        if job.get(name) is None:
            return default
        value = policy.number_of(job, name, now)
        if value is None or not least <= value <= most:
            raise ValueError(f"its {name} must be a number from {least:g} to {most:,.0f}")
        return value

    destination = None
    if location := text_of(job, "CheckpointDestination"):
        if (path := names.local_path(location)) is None:
            raise ValueError(f"its checkpoint_destination, {location}, is no directory of this machine")
        destination = os.path.join(job.get("Iwd"), path, f"{DESTINATION_PREFIX}{yard_id[:8]}-{folder}")
    return Checkpointing(
        directory=f"{spool}/{SPOOL_PREFIX}{folder}",
        destination=destination,
        is_declared=checkpoints.is_declared(job),
        files=names_in(job, "TransferCheckpoint"),
        outputs=names_in(job, "CheckpointOutputs"),
        exit_code=int(number("SuccessCheckpointExitCode", 0, 1, 255)) or None,
        signal=signal_number(job, "CheckpointSig"),
        every=number("CheckpointEvery", 0, 0) or None,
        grace=number("CheckpointGrace", 60, 0),
        transparent=job.get("CheckpointTransparent") is True,
        search_path=search_path(),
        keep=int(number("CheckpointKeep", 2, 1, MOST_KEPT)),
        precious=number("CheckpointPrecious", 3600, 0),
        patience=number("CheckpointPatience", 60, 0),
        most_restarts=int(number("CheckpointMaxRestarts", 100, 1)),
        ledger=checkpoints.ledger_of(job),
    )
