"""What a job's ad says of its checkpoints, and the events that tell of them."""

from __future__ import annotations

import json
from typing import Any

from .events import Event
from .job import UNFINISHED, Job, State

SETTINGS = (
    "SuccessCheckpointExitCode",
    "TransferCheckpoint",
    "CheckpointOutputs",
    "CheckpointEvery",
    "CheckpointTransparent",
    "CheckpointDestination",
    "CheckpointSig",
    "CheckpointGrace",
    "CheckpointKeep",
    "CheckpointPrecious",
    "CheckpointPatience",
    "CheckpointMaxRestarts",
)
_SETTINGS = frozenset(SETTINGS)
_FAILED_SECONDS = 7 * 86400


def is_declared(job: Job) -> bool:
    if _SETTINGS.isdisjoint(job.attrs) and _SETTINGS.isdisjoint(job.cluster.ad):
        return False
    return any(job.get(name, False) is not False for name in SETTINGS)


def may_have_checkpoints(job: Job) -> bool:
    return "CheckpointLedger" in job.attrs or is_declared(job)


def folder_name(job: Job) -> str:
    """Checkpoints that were discarded have another name than any that follow."""
    return f"{job.id}-{job.get('CheckpointRun', 0)}"


def are_kept(job: Job, now: float) -> bool:
    """A job that failed, as by running out of memory, is not done: `retry` resumes it."""
    if job.state is State.FAILED:
        return "CheckpointLedger" in job.attrs and now < job.get("CompletionDate") + _FAILED_SECONDS
    return job.state in UNFINISHED


def discard(job: Job) -> None:
    if may_have_checkpoints(job):
        job.add("CheckpointRun", 1)
        job.drop("CheckpointLedger", "CheckpointNote", "CheckpointNumber", "LastCheckpointTime")


def noted(job: Job, kind: str, generation: int, reason: str, ledger: str | None, now: float) -> list[Event]:
    if ledger is not None:
        job.attrs["CheckpointLedger"] = ledger
    if kind in ("saved", "failed"):
        job.drop("CheckpointWanted")
    if kind == "saved":
        job.drop("NumQuickLosses")  # it is getting somewhere
        job.attrs.update(CheckpointNumber=generation, LastCheckpointTime=int(now))
        return [Event("checkpoint", now, {"Generation": generation})]
    if kind == "resumed" and reason == "first":
        return []
    what = f"checkpoint {generation}" if generation else "its starting state"
    texts = {
        "failed": "no checkpoint was taken",
        "warning": f"{what} may lack a file",
        "resumed": f"resumed from {what}",
        "given-up": f"gave up {what}",
    }
    info = f"{texts[kind]}: {reason}" if reason else texts[kind]
    if kind == "warning":
        job.attrs["CheckpointNote"] = info
    return [
        Event("generic", now, {"Info": info, "Checkpoint": kind, "Generation": generation, "Reason": reason})
    ]


def ledger_of(job: Job) -> dict[str, Any] | None:
    """In a shared yard its user could have sent anything."""
    try:
        ledger = json.loads(job.get("CheckpointLedger", "null"), parse_constant=lambda _: None)
    except (ValueError, RecursionError):
        return None
    return ledger if isinstance(ledger, dict) else None


def kept(job: Job) -> list[dict[str, Any]]:
    """The newest first."""
    try:
        return [
            {
                "job": job.id,
                "generation": int(each["number"]),
                "path": str(each["path"]),
                "time": round(each["time"], 3),
                "work": round(each["work"], 3),
                "size": int(each["size"]),
            }
            for each in reversed((ledger_of(job) or {}).get("kept", []))
        ]
    except (TypeError, LookupError, ValueError, OverflowError, OSError):
        return []
