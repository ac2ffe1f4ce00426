"""What `q`, `wait`, `events` and the like show of a workflow."""

from __future__ import annotations

from jobyard.model.ids import NO_JOB, JobId, cluster_of, without_overlaps
from jobyard.model.job import UNFINISHED, State
from jobyard.model.workflow import IN_QUEUE, PENDING, Stage, Workflow, is_workflow
from jobyard.store.events import YARD, Row, Sieve
from jobyard.store.reader import Reader


def workflow_at(store: Reader, cluster_id: int) -> Workflow | None:
    """None too if it is another user's, whose ad the store redacts."""
    cluster = store.cluster(cluster_id)
    return store.workflows.get(cluster_id) if cluster and is_workflow(cluster) else None


def workflows_among(store: Reader, ids: list[JobId]) -> list[int]:
    """An id with a proc means the workflow's own job and no more."""
    clusters = (store.cluster(job_id.cluster) for job_id in ids if job_id.proc is None)
    return [cluster.id for cluster in clusters if cluster and is_workflow(cluster)]


def with_members(store: Reader, ids: list[JobId], only_queued: bool) -> list[JobId]:
    find = store.workflows.queued_members if only_queued else store.workflows.members
    members = [JobId(member) for workflow in workflows_among(store, ids) for member in find(workflow)]
    return without_overlaps([*ids, *members]) if members else ids


def node_counts(flow: Workflow, own_state: State) -> list[int]:
    """Indexed by state, as if each node were a job. The futile ones, whose ancestor failed, come last."""
    standing, counts = flow.standing, [0] * len(State)
    counts[State.IDLE], counts[State.RUNNING], counts[State.HELD] = standing.looks
    counts[State.SUCCEEDED], counts[State.FAILED] = standing.stages[Stage.DONE], standing.stages[Stage.FAILED]
    rest = State.HELD if own_state is State.HELD else State.IDLE if own_state in UNFINISHED else State.REMOVED
    counts[rest] += standing.count(Stage.WAITING, *PENDING)
    return [*counts, standing.stages[Stage.FUTILE]]


def moves_by_itself(flow: Workflow, own_state: State) -> bool:
    """Of an unfinished workflow. If not, it can move only as far as its nodes' jobs can."""
    standing = flow.standing
    if own_state is State.HELD:
        return False
    return bool(
        own_state is State.SUSPENDED
        or standing.due is not None
        or standing.stages[Stage.READING]
        or not standing.count(*IN_QUEUE)
    )


class Following:
    """The events of some ids, among them workflows, whose clusters are not all known in advance."""

    def __init__(self, store: Reader, sieve: Sieve, workflows: list[int]) -> None:
        self._family = set(workflows)
        self._known_until = store.events.head()
        self._sieve = sieve
        members = [member for workflow in workflows for member in store.workflows.members(workflow)]
        self._family.update(members)
        self._so_far = sieve._replace(
            keys=_merged([*sieve.keys, *(JobId(member).keys for member in members)])
        )

    @classmethod
    def of(cls, store: Reader, sieve: Sieve) -> Following | None:
        whole = [JobId(cluster_of(first)) for first, last in sieve.keys if first != last]
        workflows = workflows_among(store, whole) if sieve.source == YARD else []
        return cls(store, sieve, workflows) if workflows else None

    def page(self, store: Reader, after: int, until: int) -> tuple[list[Row], int]:
        if after < self._known_until:
            return store.events.page(after, min(until, self._known_until), self._so_far)
        rows, end = store.events.page(after, until, self._sieve._replace(keys=()))
        clusters = {cluster_of(row[2]) for row in rows if row[2] != NO_JOB} - self._family
        ours = {cluster_id for cluster_id in clusters if self._belongs(store, cluster_id)}
        self._family |= ours
        return [row for row in rows if cluster_of(row[2]) in self._family or self._sieve.passes(row)], end

    def _belongs(self, store: Reader, cluster_id: int) -> bool:
        owner = store.workflows.owner_of(cluster_id)
        return owner is not None and (owner in self._family or self._belongs(store, owner))


def _merged(spans: list[tuple[int, int]]) -> tuple[tuple[int, int], ...]:
    merged: list[tuple[int, int]] = []
    for first, last in sorted(spans):
        if merged and first <= merged[-1][1] + 1:
            merged[-1] = merged[-1][0], max(last, merged[-1][1])
        else:
            merged.append((first, last))
    return tuple(merged)
