"""What the lists and reports of `Client` return. Times are seconds since 1970, and memory is in megabytes."""

from typing import Any, Literal, NotRequired, TypedDict

from .results import Ad, Counts


class _Checked(TypedDict):
    health: Literal["ok", "warning", "error"]
    problem: str | None


class Resources(TypedDict):
    cpus: float | None
    gpus: float | None
    memory: float | None


class Submission(_Checked):
    id: str
    kind: Literal["workflow", "batch", "cluster"]
    name: str | None
    owner: str | None
    command: list[str]
    submitted: float | None
    counts: Counts
    nodes: NotRequired[Counts]
    clusters: list[int]
    """The newest 100."""
    cluster_count: int
    ids: list[str]
    where: str | None
    """With `ids`, it picks out exactly its jobs."""
    jobs: NotRequired[list[Ad]]


class Submitter(_Checked):
    name: str | None
    counts: Counts
    using: Resources
    limits: dict[str, float]
    last_submitted: float | None
    last_day: dict[str, float]
    """Its `jobs`, `cpu_hours` and `gpu_hours`."""


class Slot(_Checked, Resources):
    """A partitionable one has what is still free. One with no name tells why its source has no others."""

    name: str | None
    source: str
    machine: str | None
    type: str | None
    state: str | None
    activity: str | None
    total: Resources
    load: float | None
    job: str | None
    owner: str | None
    since: float | None


class Engine(_Checked):
    name: str
    kind: str
    default: bool
    waiting: int
    active: int
    """The jobs that run there, or that a cluster has in its own queue."""
    settings: dict[str, Any]


class Daemon(_Checked):
    """One with no name tells why its source has no others."""

    name: str | None
    source: str
    type: str | None
    machine: str | None
    pid: int | None
    version: str | None
    started: float | None
    statistics: dict[str, float]


class Usage(TypedDict):
    period: NotRequired[str]
    owner: NotRequired[str | None]
    batch: NotRequired[str | None]
    jobs: int
    """Those that finished."""
    succeeded: int
    failed: int
    removed: int
    started: int
    wall_hours: float
    cpu_hours: float
    """As requested, whether or not they were used."""
    cpu_hours_used: float
    gpu_hours: float
    wait_hours: float
    """From submission to the first start, of the jobs that `started`."""
    mean_wait_seconds: float | None
    memory_requested: float | None
    memory_used: float | None
    """Both are means over the finished jobs that made a request and were measured."""


class Timeline(TypedDict):
    since: int
    until: int
    step: int
    counts: Counts
    using: Resources
    capacity: Resources | None
    times: list[int]
    """The start of each step. The next four lists have means over it."""
    waiting: list[float]
    running: list[float]
    cpus: list[float]
    gpus: list[float]
    finished: list[int]
    failed: list[int]


class Node(TypedDict):
    name: str
    kind: str
    state: str
    cluster: int | None
    retries: int
    details: str | None


class Join(TypedDict):
    """Every child waits for every parent. Both are indexes into the graph's nodes."""

    parents: list[int]
    children: list[int]


class Graph(TypedDict):
    id: int
    name: str | None
    state: str
    node_count: int
    counts: dict[str, int]
    truncated: bool
    nodes: list[Node]
    joins: list[Join]
