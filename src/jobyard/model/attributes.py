"""The attributes that mean something to jobyard: their spelling, their types, and who may set them."""

import re
import shlex
from collections.abc import Callable, Iterable
from typing import Any

from jobyard.classad import from_json
from jobyard.errors import InputError
from jobyard.words import split_words

from .quoting import split_environment

INITIAL: dict[str, Any] = {
    "MyType": "Job",
    "JobUniverse": 5,
    "JobPrio": 0,
    "RequestCpus": 1,
    "In": "/dev/null",
    "NumJobStarts": 0,
    "NumJobCompletions": 0,
    "NumHolds": 0,
    "ExitBySignal": False,
    "RemoteWallClockTime": 0.0,
    "RemoteUserCpu": 0.0,
    "RemoteSysCpu": 0.0,
    "CumulativeSuspensionTime": 0,
    "TotalSuspensions": 0,
}

# What the yard records about a job. Users cannot set these.
RECORDED = frozenset(
    """
    CheckpointLedger CheckpointNumber CheckpointRun CheckpointWanted LastCheckpointReport LastCheckpointTime
    AfterJobs AssignedGPUs AttemptSysCpu AttemptUserCpu ClusterId CompletionDate CumulativeSuspensionTime
    EnteredCurrentStatus ExitBySignal ExitCode ExitSignal GlobalJobId HoldReason HoldReasonCode
    HoldReasonSubCode IgnoreAfterJobs JobCurrentStartDate JobPid JobStartDate JobStatus LastHoldReason
    LastHoldReasonCode LastHoldReasonSubCode LastRemoteWallClockTime LastSuspensionTime MemoryProvisioned
    MemoryUsage MyType NextStartDate NumHolds NumHoldsByReason NumJobCompletions NumJobStarts NumQuickLosses
    Owner OwnerUid ProcId QDate Redacted ReleaseReason RemoteHost RemoteSysCpu RemoteUserCpu
    RemoteWallClockTime RemoveReason ResidentSetSize SpoolIsKept SubmitHost TotalSuspensions TransferNote
    VacateReason EngineContext EngineJobId EngineKind EngineName EngineStatus EngineTimeUsed EngineToken
    CheckpointNote DAG_File DAGMemberNode DAGMemberOf
    """.split()  # noqa: SIM905
)

_TEXT: dict[str, Callable[[str], object]] = {
    "Cmd": str,
    "Argv0": str,
    "Args": str,
    "Arguments": split_words,
    "Environment": split_environment,
    "Iwd": str,
    "In": str,
    "Out": str,
    "Err": str,
    "UserLog": str,
    "NotifyUser": str,
    "BatchQueue": str,
    "BatchProject": str,
    "BatchExtraSubmitArgs": shlex.split,
    "JobBatchName": str,
    "ConcurrencyLimits": str,
    "HoldReason": str,
    "CheckpointDestination": str,
    "CheckpointOutputs": str,
    "TransferCheckpoint": str,
    "ContainerImage": str,
    "DockerImage": str,
    "ShouldTransferFiles": str,
    "TransferInput": str,
    "TransferOutput": str,
    "TransferOutputRemaps": str,
    "WhenToTransferOutput": str,
}
LEAST_NUMBERS = {
    "AllowedExecuteDuration": 1,
    "AllowedJobDuration": 1,
    "CheckpointEvery": 0,
    "CheckpointGrace": 0,
    "CheckpointKeep": 1,
    "CheckpointMaxRestarts": 1,
    "CheckpointPatience": 0,
    "CheckpointPrecious": 0,
    "SuccessCheckpointExitCode": 1,
    "JobMaterializeLimit": 1,
    "JobMaterializeMaxIdle": 1,
    "JobMaxRetries": 0,
    "JobMaxVacateTime": 0,
    "JobPrio": -(2**62),
    "JobSuccessExitCode": 0,
    "JobUmask": 0,
    "RequestCpus": 1,
    "RequestDisk": 0,
    "RequestGPUs": 0,
    "RequestMemory": 1,
}
_OTHERS = """
    CheckpointSig CheckpointTransparent
    ExactEnvironment JobNotification KillSig LeaveJobInQueue OnExitHold OnExitHoldReason OnExitHoldSubCode
    OnExitRemove PeriodicHold PeriodicHoldReason PeriodicHoldSubCode PeriodicRelease PeriodicRemove
    PeriodicVacate RequireGPUs Requirements Rerunnable UserLogUseXML
    """.split()  # noqa: SIM905

KNOWN = frozenset((*INITIAL, *RECORDED, *_TEXT, *LEAST_NUMBERS, *_OTHERS))
_SPELLINGS = {name.lower(): name for name in KNOWN}
_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_.]{0,255}")


def spelling_of(name: str, in_use: Iterable[str] = ()) -> str:
    """Names ignore case, so each is stored one way: ours if we know it, else as the ad already has it."""
    if not _NAME.fullmatch(name):
        raise InputError(f"{name[:80]!r} is not an attribute name\n  use letters, digits and _, up to 256")
    lower = name.lower()
    return _SPELLINGS.get(lower) or next((used for used in in_use if used.lower() == lower), name)


def holds_text(name: str) -> bool:
    return name in _TEXT


def check_values(name: str, values: list[Any]) -> None:
    """Refuses what would only fail later, when the job starts."""
    present = [value for value in values if value is not None]
    if name in _TEXT:
        _check_texts(name, present)
        return
    for value in present:
        if type(value) is not str:
            from_json(value)
        if name in LEAST_NUMBERS and not (
            type(value) in (int, float) or (type(value) is dict and "expr" in value)
        ):
            raise InputError(f"{name} must be a number or an expression, not {value!r:.80}")


def _check_texts(name: str, texts: list[Any]) -> None:
    if set(map(type, texts)) - {str}:
        raise InputError(f"{name} must be a string")
    try:
        if b"\0" in "".join(texts).encode("utf-8", "surrogateescape"):
            raise ValueError("it contains a NUL byte, which no program can be given")
        if name in ("Environment", "BatchExtraSubmitArgs") or (
            name == "Arguments" and any(text.count("'") % 2 for text in texts)
        ):
            for text in set(texts):
                _TEXT[name](text)
    except ValueError as error:
        raise InputError(f"{name} is malformed: {error}") from None
    if name == "Iwd" and not all(text.startswith("/") for text in texts):
        raise InputError("Iwd must be an absolute path")
