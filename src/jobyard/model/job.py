"""A job: its state, and the ad that users see."""

from __future__ import annotations

import enum
import os
from dataclasses import dataclass, field
from typing import Any

from jobyard.classad import ClassAd

from .destination import Destination, destination_of
from .ids import format_key, proc_of
from .quoting import arguments_of


class State(enum.IntEnum):
    """The numbers are stored."""

    IDLE = 0
    RUNNING = 1
    SUSPENDED = 2
    HELD = 3
    REMOVING = 4  # removed, but its processes are not yet gone
    SUCCEEDED = 5
    FAILED = 6
    REMOVED = 7


ACTIVE = frozenset({State.RUNNING, State.SUSPENDED})
UNFINISHED = frozenset({State.IDLE, State.RUNNING, State.SUSPENDED, State.HELD, State.REMOVING})

JOB_STATUS = (1, 2, 7, 5, 3, 4, 4, 3)  # HTCondor's code for each state


# Every HTCondor job has these, so expressions written for it rely on them. They book and limit nothing.
ASSUMED_BY_POLICY: dict[str, Any] = {
    "RequestMemory": 128,
    "RequestDisk": 1024,
    "DiskUsage": 1,
    "ImageSize": {"expr": "ResidentSetSize ?: 1"},
    "ExitStatus": 0,
    "ServerTime": {"expr": "time()"},
    "NumHoldsByReason": {},
    "NumRestarts": 0,
    "NumSystemHolds": {"expr": "NumHolds"},
    "NumShadowStarts": {"expr": "NumJobStarts"},
    "JobRunCount": {"expr": "NumJobStarts"},
    "JobCurrentStartExecutingDate": {"expr": "JobCurrentStartDate"},
    "ShadowBday": {"expr": "JobCurrentStartDate"},
    "FileSystemDomain": {"expr": "SubmitHost"},
}


class HoldCode(enum.IntEnum):
    """HTCondor's codes, and from 4000 our own."""

    USER_REQUEST = 1
    JOB_POLICY = 3
    CANNOT_START = 6
    CANNOT_OPEN_OUTPUT = 7
    CANNOT_OPEN_INPUT = 8
    TRANSFER_OUTPUT = 12
    TRANSFER_INPUT = 13
    BAD_DIRECTORY = 14
    SUBMITTED_ON_HOLD = 15
    CANNOT_WRITE_LOG = 22
    OUT_OF_MEMORY = 34
    CONTAINER = 45
    JOB_DURATION = 46
    EXECUTE_DURATION = 47
    NO_RERUN = 4000
    PREREQUISITE_FAILED = 4001
    CHECKPOINT = 4002
    ENGINE = 4003
    INTERNAL = 4004


# The names under which NumHoldsByReason counts them.
HOLD_NAMES = {
    HoldCode.USER_REQUEST: "UserRequest",
    HoldCode.JOB_POLICY: "JobPolicy",
    HoldCode.CANNOT_START: "FailedToCreateProcess",
    HoldCode.CANNOT_OPEN_OUTPUT: "UnableToOpenOutput",
    HoldCode.CANNOT_OPEN_INPUT: "UnableToOpenInput",
    HoldCode.TRANSFER_OUTPUT: "TransferOutputError",
    HoldCode.TRANSFER_INPUT: "TransferInputError",
    HoldCode.BAD_DIRECTORY: "IwdError",
    HoldCode.SUBMITTED_ON_HOLD: "SubmittedOnHold",
    HoldCode.CANNOT_WRITE_LOG: "UnableToInitUserLog",
    HoldCode.OUT_OF_MEMORY: "JobOutOfResources",
    HoldCode.CONTAINER: "SingularityTestFailed",
    HoldCode.JOB_DURATION: "JobDurationExceeded",
    HoldCode.EXECUTE_DURATION: "JobExecuteExceeded",
    HoldCode.NO_RERUN: "OutcomeUnknown",
    HoldCode.PREREQUISITE_FAILED: "PrerequisiteFailed",
    HoldCode.CHECKPOINT: "CheckpointError",
    HoldCode.ENGINE: "EngineError",
    HoldCode.INTERNAL: "InternalError",
}


class Gate(enum.IntEnum):
    """How things stand with the jobs in a cluster's `AfterJobs`. The numbers are stored."""

    OPEN = 0
    WAITING = 1
    FAILED = 2


@dataclass(slots=True)
class Cluster:
    id: int
    ad: dict[str, Any]
    gate: Gate
    capture_directory: str
    """Where the yard keeps the output of jobs that name no file for it. Empty if that is private."""
    admitted: int | None = None
    """Under `max_idle` or `max_materialize`, the first proc id that has yet to enter the queue."""

    @property
    def uid(self) -> int | None:
        """Its owner in a shared yard."""
        return self.ad.get("OwnerUid")

    @property
    def destination(self) -> Destination | None:
        """None if its jobs run on this machine."""
        return destination_of(self.ad)


@dataclass(slots=True)
class Job:
    key: int
    cluster: Cluster
    state: State
    attrs: dict[str, Any] = field(default_factory=dict)
    """What differs from the cluster's ad. None hides the cluster's value."""
    priority: int = 0
    shape: str | None = None
    """What it asks of the machine, while nothing but the machine keeps it waiting."""
    due: float | None = None
    """When its policy must next be looked at."""
    attempt: int | None = None
    """The attempt that is offered to the keeper or running. There is never more than one."""
    attempt_started: bool = False
    stop_reason: str | None = None
    """Set when the attempt must end."""
    finished: float | None = None
    """When it passed from the queue into history."""
    tallied: tuple[str, State] | None = None
    """The batch and state under which the store counts it."""

    @property
    def id(self) -> str:
        return format_key(self.key)

    @property
    def batch(self) -> str:
        name = self.get("JobBatchName")
        return name if isinstance(name, str) else ""

    @property
    def is_gated(self) -> bool:
        return self.cluster.gate is not Gate.OPEN and not self.get("IgnoreAfterJobs")

    @property
    def is_deferred(self) -> bool:
        return self.cluster.admitted is not None and proc_of(self.key) >= self.cluster.admitted

    def get(self, name: str, default: Any = None) -> Any:
        """The stored value of an attribute, by its exact spelling."""
        value = self.attrs[name] if name in self.attrs else self.cluster.ad.get(name)
        return default if value is None else value

    def add(self, name: str, amount: float) -> None:
        self.attrs[name] = self.get(name, 0) + amount

    def drop(self, *names: str) -> None:
        for name in names:
            if name in self.cluster.ad:
                self.attrs[name] = None
            else:
                self.attrs.pop(name, None)

    def output_path(self, attribute: str) -> str:
        """Where `Out` or `Err` goes."""
        named = self.get(attribute)
        if named is None:
            return f"{self.cluster.capture_directory}/{self.id}.{attribute.lower()}"
        return os.path.join(self.get("Iwd"), named or os.devnull)

    def arguments(self) -> list[str]:
        return arguments_of({name: self.get(name, "") for name in ("Arguments", "Args")})

    def command_line(self) -> list[str]:
        return [self.get("Argv0") or os.path.basename(self.get("Cmd")), *self.arguments()]

    def log_path(self) -> str | None:
        name = self.get("UserLog")
        if not (name and isinstance(name, str)) or name == os.devnull:
            return None
        return os.path.join(str(self.get("Iwd")), name)

    def log_form(self) -> str:
        flag = self.get("UserLogUseXML")
        return "xml" if flag == 1 else "json" if flag == 2 else "text"

    def _derived(self) -> dict[str, Any]:
        derived = {
            "ClusterId": self.cluster.id,
            "ProcId": proc_of(self.key),
            "JobStatus": JOB_STATUS[self.state],
            "GlobalJobId": f"{self.get('SubmitHost')}#{self.id}#{self.get('QDate')}",
        }
        for stream in ("Out", "Err") if self.cluster.capture_directory else ():
            if self.get(stream) is None:
                derived[stream] = self.output_path(stream)
        return derived

    def classad(self) -> ClassAd:
        return ClassAd(self._derived(), self.attrs, self.cluster.ad)

    def policy_ad(self, **overrides: Any) -> ClassAd:
        """What the job's own expressions see."""
        return ClassAd(overrides, self._derived(), self.attrs, self.cluster.ad, ASSUMED_BY_POLICY)

    def ad(self) -> dict[str, Any]:
        merged = {**self.cluster.ad, **self.attrs, **self._derived()}
        return {name: value for name, value in merged.items() if value is not None}
