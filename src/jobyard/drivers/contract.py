"""What each system's driver does. `envoy.py` decides when, and what the answers mean."""

from __future__ import annotations

import abc
import contextlib
import enum
import shlex
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any, ClassVar, NamedTuple

from jobyard.config.engines import EngineConfig
from jobyard.runner.node.layout import split_common
from jobyard.runner.protocol import Report
from jobyard.runner.spawn import Launch

from .commands import CommandError, Commands
from .depot import Depot


class RefusedError(Exception):
    """The system will not take these jobs as they are. They are held."""


class BusyError(Exception):
    """It took none of them, and may take fewer, or take them later."""


class Request(NamedTuple):
    """What a job asks of the system, with the engine's defaults filled in. 0 and "" ask for nothing."""

    cpus: int = 1
    megabytes: int = 0
    gpus: int = 0
    disk_megabytes: int = 0
    seconds: int = 0
    partition: str = ""
    account: str = ""
    options: tuple[str, ...] = ()
    """The job's own, which follow the engine's."""
    checkpoints: bool = False
    make: str = ""
    """Jobs that differ in it cannot share a submission."""


class Task(NamedTuple):
    attempt: int
    launch: Launch
    """What the keeper would be given."""
    ad: dict[str, Any]
    """The job's, for a driver that has `needs_ads`."""


@dataclass
class Shipment:
    """Attempts with one request, which go in one submission. Task `index` is the one at that position."""

    token: str
    """Letters, digits and -. It was committed before the driver saw it, and is submitted once at most."""
    label: str
    """For people who read the system's queue: letters, digits, - and _, with a letter first."""
    request: Request
    tasks: list[Task]


def pack_shipment(shipment: Shipment) -> dict[str, Any]:
    """For JSON, with what its tasks share given once."""
    attempts, launches, ads = map(list, zip(*shipment.tasks, strict=True))
    return {**vars(shipment), "tasks": [attempts, split_common(launches), split_common(ads)]}


def unpack_shipment(packed: dict[str, Any]) -> Shipment:
    attempts, *parts = packed["tasks"]
    launches, ads = ([common | each for each in own] for common, own in parts)
    request = Request(*packed["request"])
    request = request._replace(options=tuple(request.options))
    return Shipment(packed["token"], packed["label"], request, list(map(Task, attempts, launches, ads)))


class Limits(NamedTuple):
    """The site's, where it tells them."""

    array: int | None = None
    seconds: int | None = None


class Phase(enum.Enum):
    WAITING = enum.auto()
    ACTIVE = enum.auto()  # it has, or may still have, processes
    OVER = enum.auto()


class Verdict(enum.Enum):
    """The system's own record of why a run ended."""

    SUCCEEDED = enum.auto()  # what we submitted exited with 0, by itself
    FAILED = enum.auto()
    CANCELLED = enum.auto()
    OUT_OF_TIME = enum.auto()
    OUT_OF_MEMORY = enum.auto()
    EVICTED = enum.auto()  # preempted or requeued, or its node failed


@dataclass
class Sighting:
    """One task, as the system has it. It is known by token and index, since ids are reused."""

    token: str
    index: int
    id: str
    phase: Phase
    reason: str = ""
    """In the system's words: why it waits, or how it ended."""
    verdict: Verdict | None = None
    """Also for one that waits, if it has run and was put back."""
    seconds: int | None = None
    """The wall time that it is given."""
    reports: list[Report] = field(default_factory=list)
    """For a task that does not report through the depot: its `started` and then its `ended`, with no
    `attempt`. They are believed at once, and may be repeated."""
    is_suspended: bool = False

    @property
    def is_unwanted(self) -> bool:
        """Whether it must be cancelled once its attempt is over. A node that finds its claim taken leaves."""
        return self.phase is Phase.WAITING or (self.phase is Phase.ACTIVE and bool(self.reports))


class Handle(NamedTuple):
    token: str
    position: int
    id: str


class Wish(NamedTuple):
    """What the manager wants of a running attempt."""

    stop: str = ""
    """`evict`, which allows a checkpoint first, or `cancel`."""
    suspended: bool = False
    seconds: float | None = None
    """Its own time limit."""
    checkpoint: str = ""
    """Each new value asks for one."""
    wall_seconds: int | None = None
    """The system's limit, for a job that checkpoints."""


class Driver(abc.ABC):
    """A method that runs a command raises CommandError if the system cannot be asked."""

    title: ClassVar[str]
    programs: ClassVar[tuple[str, ...]]
    """The commands that it needs."""
    variables: ClassVar[tuple[str, ...]]
    """Those of the submitter's environment that choose a site, or steer these commands."""
    needs_ads: ClassVar[bool] = False
    polls_a_file: ClassVar[bool] = False
    """Whether `poll` costs the system nothing, and so can be done at each look."""

    preempts_quietly = False
    """Whether the system may end parts of a job, unknown to its node. A receipt then waits for the record."""

    def __init__(self, config: EngineConfig, commands: Commands, depot: Depot) -> None:
        """Touches nothing, since a dry run makes one too."""
        self.config = config
        self.commands = commands
        self.depot = depot

    @classmethod
    @abc.abstractmethod
    def objections(cls, config: EngineConfig, ad: dict[str, Any]) -> list[str]:
        """Warnings of what it cannot honour. Raises InputError for a job that could not run. No I/O."""

    @classmethod
    def make_of(cls, config: EngineConfig, task: Task) -> str:
        """Raises ValueError if the job must be held. No I/O."""
        return ""

    @classmethod
    def usual_folders(cls, environment: Mapping[str, str]) -> list[str]:
        """Where its commands may be, when they are not on PATH."""
        return []

    def limits(self, partition: str) -> Limits:
        return Limits()

    @abc.abstractmethod
    def describe(self, shipment: Shipment) -> str:
        """What `submit` would send. No I/O."""

    @abc.abstractmethod
    def submit(self, shipment: Shipment) -> list[str]:
        """Returns each task's id. After a CommandError, the system may or may not have taken them."""

    @abc.abstractmethod
    def poll(self, tokens: Collection[str], in_doubt: bool) -> list[Sighting]:
        """All that the system has of these tokens, and any others of jobyard's, from one query.

        A task that is left out is taken to be gone, so an answer that may be incomplete is a CommandError.
        `in_doubt` says that a submission is being looked for, and that only the system itself will do.
        """

    @abc.abstractmethod
    def cancel(self, handles: list[Handle]) -> None:
        """One that is already gone is no error, and another job with the same id is left alone."""

    @abc.abstractmethod
    def ring(self, handles: list[Handle]) -> None:
        """Makes the nodes read their wishes, by sending `layout.BELL`."""

    def steer(self, wishes: dict[Handle, Wish]) -> None:
        """For tasks that have started. A wish to cancel goes to `cancel` instead."""
        for handle, wish in wishes.items():
            self.depot.leave_wish(handle.token, handle.position, wish._asdict())
        with contextlib.suppress(CommandError):  # the nodes also look by themselves, only less promptly
            self.ring(list(wishes))

    def fence(self, token: str, index: int) -> bool:
        """True if the task has not started, and now never can."""
        return self.depot.fence(token, index)

    def forget(self, token: str) -> None:
        """The end of each of its tasks is committed."""
        self.depot.discard(token)

    def translated(self, what: str, value: object, usual: list[str]) -> list[str]:
        """The words that ask for one of `config.engines.TRANSLATED`."""
        if not value:
            return []
        if (template := self.config.translate.get(what)) is None:
            return usual
        return [word.replace("{}", str(value)) for word in shlex.split(template)]
