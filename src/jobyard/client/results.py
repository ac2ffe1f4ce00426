"""What `Client` returns: plain dictionaries, the same as the JSON. They may gain keys.

A time is seconds since 1970, except an event's.
"""

from typing import Any, Literal, NotRequired, TypedDict

Ad = dict[str, Any]
"""A job's attributes, with HTCondor's names. An expression is `{"expr": text}`."""


class Counts(TypedDict):
    idle: int
    running: int
    suspended: int
    held: int
    removing: int
    succeeded: int
    failed: int
    removed: int
    futile: NotRequired[int]
    """Only among `nodes`: those that cannot run, since an ancestor has failed."""


class Batch(TypedDict):
    name: str | None
    owner: str | None
    command: list[str]
    submitted: float | None
    clusters: list[int]
    counts: Counts
    nodes: NotRequired[Counts]
    """Of a workflow, which is the first of `clusters`. A removal or abort makes nodes `removed`."""


class Summary(TypedDict):
    batches: list[Batch]
    batch_count: int
    counts: Counts
    nodes: NotRequired[Counts]
    """If there are workflows: `counts`, with their nodes in place of their jobs."""
    left_in_queue: int
    """In the whole yard, the finished jobs that `leave_in_queue` keeps listed."""
    cursor: str
    """The events after it tell all that has changed since."""


class Listing(TypedDict):
    cursor: str
    jobs: list[Ad]


class Event(TypedDict):
    cursor: str
    time: str
    """In UTC, like 2026-12-25T05:31:17.120Z."""
    source: str
    job: str
    type: str
    owner: str
    file: NotRequired[str]
    """The log that it was read from."""
    attrs: dict[str, Any]


class Consumer(TypedDict):
    name: str
    health: Literal["ok", "warning", "error"]
    kind: Literal["consumer", "sink"]
    owner: str | None
    cursor: str
    behind: int
    """How many events the yard has stored since, whether or not they are for it."""
    acknowledged: float
    """When it last moved."""
    problem: str | None


class Source(TypedDict):
    name: str
    health: Literal["ok", "warning", "error"]
    kind: str
    owner: str
    patterns: list[str]
    files: int
    caught_up: bool
    problem: str | None
    warnings: list[str]
    """The latest notices since the manager started, such as of files that were refused."""
    spool: NotRequired[str]
    """This and the rest are for the kind "schedd"."""
    history: NotRequired[str | None]
    condor_config: NotRequired[str | None]
    jobs: NotRequired[dict[str, int]]
    """How many are `queued` and `finished`."""
    updated: NotRequired[float | None]


class Progress(TypedDict):
    counts: Counts
    nodes: NotRequired[Counts]
    """If there are workflows: `counts`, with their nodes in place of their jobs."""
    settled: bool
    """None of the jobs can go further."""
    obstacle: str | None
    """Why a job will wait until it or the configuration is changed."""
    succeeded: bool
    unsuccessful: list[str]
    """Once settled, the ids that cover a job which did not succeed."""


class Explanation(TypedDict):
    job: str
    state: str
    count: int
    """How many of the jobs asked about are in this state."""
    reason: str
    note: str | None
    """What else went wrong as a consequence, such as outputs that were not made."""
    next_steps: list[str]
    workflow: NotRequired[str]
    """The name of its file, if the job is a workflow's own. Those of the nodes to blame come next."""
    details: NotRequired[list[str]]
    """Of a workflow: the nodes that failed, what holds others up, and warnings."""
    node: NotRequired[str]
    script: NotRequired[Literal["PRE", "POST"]]


class Checkpoint(TypedDict):
    job: str
    generation: int
    path: str
    """Its folder."""
    time: float
    work: float
    """The seconds of running that it holds."""
    size: int
    """The bytes of state."""


class Unaffected(TypedDict):
    id: str
    states: list[str]


class ActionResult(TypedDict):
    changed: int
    nodes: NotRequired[int]
    """After a retry, how many of those changed are nodes of workflows."""
    unaffected: list[Unaffected]
    """Ids that cover no job to which the action applies."""
    warnings: list[str]


class DaemonStatus(TypedDict):
    running: bool
    pid: int | None
    keepers: list[int]
    socket: str
    home: str
    host: str | None
    version: str | None
    shared: bool


class Finding(TypedDict):
    check: str
    level: Literal["ok", "warning", "error"]
    message: str
    remedy: str | None
