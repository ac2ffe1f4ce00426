"""A workflow under way: what it was given, how far it has come, and each node's part in that."""

from __future__ import annotations

import enum
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from . import dag
from .job import Cluster

FORMAT = 1
"""Of the JSON in a stored workflow and its nodes."""

FILE = "DAG_File"
"""Only a workflow's own job has this attribute."""
MEMBER_OF, MEMBER_NODE = "DAGMemberOf", "DAGMemberNode"
"""The workflow's id and the node's index, in each cluster that a workflow queues."""

# Attributes of the workflow's own job, which can be edited, with their defaults. 0 is no limit.
MAX_JOBS, MAX_IDLE = "DAGMan_MaxJobs", "DAGMan_MaxIdle"
MAX_PRE, MAX_POST = "DAGMan_MaxPreScripts", "DAGMan_MaxPostScripts"
LIMITS = {MAX_JOBS: 0, MAX_IDLE: 1000, MAX_PRE: 20, MAX_POST: 20}

MOST_NESTED = 20
_MOST_WARNINGS = 5


def is_workflow(cluster: Cluster) -> bool:
    return FILE in cluster.ad


class Stage(enum.IntEnum):
    """Where a node is. The numbers are stored."""

    WAITING = 0  # for its parents
    PRE_READY = 1
    PRE = 2
    READY = 3
    PARKED = 4  # ready, but its category is full
    READING = 5  # it has a cluster id, and a clerk reads its file
    QUEUED = 6
    POST_READY = 7
    POST = 8
    DEFERRED = 9  # a script has asked to be run again later
    DONE = 10
    FAILED = 11
    FUTILE = 12  # an ancestor failed


IN_QUEUE = (Stage.PRE, Stage.QUEUED, Stage.POST)
"""The node has unfinished jobs."""
PENDING = (Stage.PRE_READY, Stage.READY, Stage.PARKED, Stage.READING, Stage.POST_READY, Stage.DEFERRED)
"""The node waits for nothing but its workflow."""

_DAGMAN_STATUS = {
    Stage.WAITING: dag.NOT_READY,
    **dict.fromkeys((Stage.PRE_READY, Stage.PRE, Stage.DEFERRED), dag.PRE_RUNNING),
    **dict.fromkeys((Stage.READY, Stage.PARKED, Stage.READING), dag.READY),
    Stage.QUEUED: dag.SUBMITTED,
    **dict.fromkeys((Stage.POST_READY, Stage.POST), dag.POST_RUNNING),
    Stage.DONE: dag.DONE,
    Stage.FAILED: dag.ERROR,
    Stage.FUTILE: dag.FUTILE,
}
_COUNT_NAMES = ("Unready", "Ready", "Prerun", "Queued", "Postrun", "Done", "Failed", "Futile")


def dagman_status(stage: Stage) -> int:
    return _DAGMAN_STATUS[stage]


class Phase(enum.IntEnum):
    """The numbers are stored."""

    LOADING = 0  # its nodes are being stored, and it has no job yet
    OPEN = 1
    FINISHED = 2


@dataclass
class Origin:
    """What a workflow takes from its submission, and hands on to its sub-DAGs."""

    cwd: str
    environ: dict[str, str]
    umask: int
    assignments: list[str] = field(default_factory=list)
    """NAME=VALUE words for every node's submit file."""
    always_run_post: bool = False
    batch_name: str | None = None
    engine: dict[str, Any] = field(default_factory=dict)
    """The attributes that send its nodes' jobs to an engine."""
    lineage: list[str] = field(default_factory=list)
    """The digests of the DAGs that it is nested in."""


@dataclass
class Outline:
    """What a DAG file says of the whole."""

    path: str
    digest: str
    nodes: int
    joins: int
    descriptions: int
    final: int | None
    status_file: dag.StatusFile | None
    dot_file: dag.DotFile | None

    @property
    def has_reports(self) -> bool:
        return bool(self.status_file or self.dot_file)


@dataclass
class Standing:
    stages: list[int] = field(default_factory=lambda: [0] * len(Stage))
    """How many nodes are in each."""
    jobs: list[int] = field(default_factory=lambda: [0, 0, 0])
    """The nodes' jobs that are idle, running and held."""
    looks: list[int] = field(default_factory=lambda: [0, 0, 0])
    """Likewise, the nodes that have a job or a script in the queue."""
    stopped_as: int | None = None
    """The DAG_Status, once it is aborted or removed."""
    abort_code: int | None = None
    culprit: int | None = None
    """The node that aborted it."""
    final_is_due: bool = True
    exit_code: int | None = None
    """Set when nothing is left to run. Its job ends once its reports say so too."""
    is_reported: bool = False
    pictures: int = 0
    """How many DOT files were written."""
    version: int = 0
    """Grows with every change."""
    due: float | None = None
    """When it has something to do, news or no news."""
    deferred_until: float | None = None
    lacks_room: bool = False
    """Its owner has as many unfinished jobs as a shared yard allows."""
    resting_until: float = 0.0
    resubmitted: float = 0.0
    """A node that failed before then runs again, even if the manager hears of the failure later."""
    is_damaged: bool = False
    """A salvage could not vouch for all of it."""
    warnings: list[str] = field(default_factory=list)

    def count(self, *stages: Stage) -> int:
        return sum(self.stages[stage] for stage in stages)

    def warn(self, warnings: list[str]) -> None:
        self.warnings = list(dict.fromkeys((*self.warnings, *warnings)))[:_MOST_WARNINGS]

    @property
    def dag_status(self) -> int:
        if self.stopped_as is not None:
            return self.stopped_as
        return dag.DAG_NODE_FAILED if self.stages[Stage.FAILED] else dag.DAG_OK

    def attributes(self) -> dict[str, Any]:
        """As DAGMan puts them in its own job."""
        counts = [0] * len(_COUNT_NAMES)
        for stage, status in _DAGMAN_STATUS.items():
            counts[status] += self.stages[stage]
        return {
            "DAG_NodesTotal": sum(counts),
            **{f"DAG_Nodes{name}": count for name, count in zip(_COUNT_NAMES, counts, strict=True)},
            **dict(zip(("DAG_JobsIdle", "DAG_JobsRunning", "DAG_JobsHeld"), self.jobs, strict=True)),
            "DAG_Status": self.dag_status,
            "DAG_Warnings": self.warnings or None,
        }

    def facts(self, workflow: int, retry: int, parents: tuple[str, ...] = ()) -> dag.NodeRun:
        counted = (Stage.QUEUED, Stage.DONE, Stage.FAILED, Stage.FUTILE)
        return dag.NodeRun(
            workflow, retry, self.dag_status, parents, sum(self.stages), *map(self.count, counted)
        )


@dataclass
class Workflow:
    id: int
    uid: int | None
    phase: Phase
    identity: str | None
    """The same for each run of one file from one directory, with the same assignments."""
    standing: Standing
    outline: Outline
    origin: Origin


@dataclass
class Try:
    """What is known of a node's latest try."""

    retry: int = 0
    job: int | None = None
    """The cluster of its job or sub-DAG."""
    pre_returned: int | None = None
    returned: int | None = None
    """Set once the job has had its turn."""
    details: str = ""
    """How it failed."""
    failed_at: float | None = None
    """When the first of its jobs or scripts did."""
    live: list[int] | None = None
    """How many of its cluster's jobs are idle, running and held."""
    reserved: int | None = None
    deferred_until: float | None = None
    is_stopped: bool = False
    """Its jobs were removed because the workflow is ending."""
    is_void: bool = False
    """It is to run again, whatever comes of the jobs that are being removed."""
    earlier_subdag: int | None = None
    """The workflow whose finished nodes this sub-DAG need not run."""
    ignores_rescue: bool = False

    def undeferred(self, stage: Stage) -> Stage:
        """For a node whose script has asked to run again later, the stage that it goes back to."""
        if stage is not Stage.DEFERRED:
            return stage
        return Stage.PRE_READY if self.returned is None else Stage.POST_READY

    def following(self, node: dag.Node, retry: int) -> Try:
        if node.kind != dag.SUBDAG:
            return Try(retry)
        return Try(retry, earlier_subdag=self.job or self.earlier_subdag, ignores_rescue=self.ignores_rescue)


class Category(NamedTuple):
    number: int
    limit: int


@dataclass
class Step:
    """A node of a stored workflow."""

    index: int
    node: dag.Node
    stage: Stage
    waiting: int
    """How many of its joins still have a parent to wait for."""
    category: Category | None
    cluster: int | None
    """The one that it last queued: a script's, or its job's."""
    attempt: Try

    @property
    def first_stage(self) -> Stage:
        return Stage.PRE_READY if self.node.pre else Stage.READY
