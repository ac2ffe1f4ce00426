"""A workflow as read from a DAG file: flat, with splices, includes and ALL_NODES resolved."""

from __future__ import annotations

import contextlib
import gc
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

FORMAT = 1
MAX_NODES = 1_000_000

JOB, SUBDAG, FINAL = "job", "subdag", "final"

# DAGMan's numbers for the state of a node. The whole workflow's, in a status file, are the same.
NOT_READY, READY, PRE_RUNNING, SUBMITTED, POST_RUNNING, DONE, ERROR, FUTILE = range(8)
# DAGMan's DAG_Status.
DAG_OK, DAG_ERROR, DAG_NODE_FAILED, DAG_ABORTED, DAG_REMOVED, DAG_CYCLE, DAG_HALTED = range(7)
# What a POST script gets as $RETURN when the job has no exit code. A signal is its negated number.
NOT_SUBMITTED, JOB_REMOVED, PRE_FAILED = -1001, -1002, -1004


@contextlib.contextmanager
def collector_paused() -> Iterator[None]:
    """A large DAG is millions of small objects, none of them garbage. Looking them over doubles the time."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


class Variable(NamedTuple):
    name: str
    value: str
    append: bool = False
    """Set after the submit file is read, so that it outranks the file."""


class Script(NamedTuple):
    command: tuple[str, ...]
    """The program, relative to the node's directory, and its arguments with their macros still in them."""
    defer_status: int | None = None
    """This exit code means: run it again after `defer_seconds`."""
    defer_seconds: int = 0
    output: str | None = None
    """A file that its stdout is added to, relative to the node's directory."""
    error: str | None = None


class Description(NamedTuple):
    """A submit description that is written in the DAG file. Its text starts on `line`."""

    file: str
    line: int
    text: str


@dataclass(slots=True)
class Node:
    name: str
    source: str
    line: int
    """With `source`, where it is declared."""
    kind: str = JOB
    file: str = ""
    """The submit file, or a sub-DAG's file, relative to `directory`. Empty when `inline` is set."""
    inline: int | None = None
    """An index into the DAG's `descriptions`."""
    directory: str = ""
    """Absolute, or relative to where the workflow was submitted."""
    noop: bool = False
    done: bool = False
    vars: tuple[Variable, ...] = ()
    pre: Script | None = None
    post: Script | None = None
    pre_skip: int | None = None
    retries: int = 0
    unless_exit: int | None = None
    abort_on: int | None = None
    abort_return: int | None = None
    """The workflow's exit code after an abort. None means the node's own."""
    priority: int = 0
    category: str | None = None

    def to_json(self) -> dict[str, Any]:
        """Only what differs from the defaults."""
        return {name: value for name, default in _DEFAULTS if (value := getattr(self, name)) != default}

    @classmethod
    def from_json(cls, data: dict[str, Any]) -> Node:
        node = cls(**data)
        if node.vars:
            node.vars = tuple(Variable(*variable) for variable in node.vars)
        node.pre, node.post = _script(node.pre), _script(node.post)
        return node


_DEFAULTS = [(name, about.default) for name, about in Node.__dataclass_fields__.items()]


def _script(data: Any) -> Script | None:
    return None if data is None else Script(tuple(data[0]), *data[1:])


class Join(NamedTuple):
    """Every child waits for every parent. Neither list is empty or names a node twice."""

    parents: list[int]
    children: list[int]


class StatusFile(NamedTuple):
    path: str
    seconds: int = 60
    """The least time between two updates, except for the last."""
    always_update: bool = False


class DotFile(NamedTuple):
    path: str
    update: bool = False
    overwrite: bool = True
    """Otherwise each picture goes to a new file, PATH.0, PATH.1 and so on."""
    header: str = ""
    """The text of the file that INCLUDE names."""


@dataclass
class Dag:
    """Its paths are absolute, or relative to where the workflow was submitted."""

    path: str
    nodes: list[Node] = field(default_factory=list)
    """At most one is FINAL, and that one is in no join."""
    joins: list[Join] = field(default_factory=list)
    descriptions: list[Description] = field(default_factory=list)
    max_jobs: dict[str, int] = field(default_factory=dict)
    """For each category that has a limit, how many of its nodes may have jobs in the queue. Above 0."""
    status_file: StatusFile | None = None
    dot_file: DotFile | None = None
    rescue_file: str | None = None
    """The rescue file that was applied."""
    warnings: list[str] = field(default_factory=list)

    @collector_paused()
    def to_json(self) -> dict[str, Any]:
        return {**vars(self), "format": FORMAT, "nodes": [node.to_json() for node in self.nodes]}

    @classmethod
    @collector_paused()
    def from_json(cls, data: dict[str, Any]) -> Dag:
        """Raises KeyError, TypeError or ValueError for another shape. The values' types are not checked."""
        if data["format"] != FORMAT:
            raise ValueError(f"a workflow of format {data['format']!r} is not one of format {FORMAT}")
        return cls(
            data["path"],
            [Node.from_json(node) for node in data["nodes"]],
            [Join(*join) for join in data["joins"]],
            [Description(*description) for description in data["descriptions"]],
            data["max_jobs"],
            StatusFile(*data["status_file"]) if data["status_file"] else None,
            DotFile(*data["dot_file"]) if data["dot_file"] else None,
            data["rescue_file"],
            data["warnings"],
        )


class NodeRun(NamedTuple):
    """What a node's submit file and scripts can learn about the try that they belong to."""

    workflow: int
    """The workflow's cluster id."""
    retry: int = 0
    dag_status: int = DAG_OK
    parents: tuple[str, ...] = ()
    """The parents' names. Leave it empty when there are very many, as DAGMan does."""
    total_nodes: int = 0
    queued_nodes: int = 0
    done_nodes: int = 0
    failed_nodes: int = 0
    futile_nodes: int = 0


class NodeResult(NamedTuple):
    """What a POST script can learn besides."""

    returned: int
    """The exit code of the first job that failed, or else 0."""
    cluster: int | None = None
    """None when no job was queued."""
    jobs: int = 0
    exit_codes: tuple[tuple[int, int], ...] = ()
    """Each exit code, with the number of jobs that ended on it."""
    removed_jobs: int = 0
    pre_returned: int | None = None


class NodeStatus(NamedTuple):
    """A node, as the status file and the picture show it."""

    name: str
    status: int = NOT_READY
    details: str = ""
    retries: int = 0
    queued_jobs: int = 0
    held_jobs: int = 0
    idle_jobs: int = 0
