"""Whether a finished job still has a say in its workflow."""

from __future__ import annotations

from typing import NamedTuple

from jobyard.model.ids import job_key
from jobyard.model.job import Job, State
from jobyard.model.workflow import IN_QUEUE, MEMBER_NODE, MEMBER_OF, Stage, Step
from jobyard.store.reader import Reader


class Sequel(NamedTuple):
    what: str
    workflow: int
    """The one to look at now."""


def step_of(store: Reader, job: Job) -> Step | None:
    workflow = job.get(MEMBER_OF)
    return None if workflow is None else store.workflows.nodes(workflow).at(job.get(MEMBER_NODE))


def is_latest(step: Step, cluster_id: int) -> bool:
    """Between two tries, a node still has the cluster of the first."""
    is_its_own = step.stage in (*IN_QUEUE, Stage.DONE, Stage.FAILED)
    return cluster_id == step.attempt.job or (is_its_own and cluster_id == step.cluster)


def sequel_to(store: Reader, job: Job) -> Sequel | None:
    """What has made the failure of a node's job, or of a workflow's own, a thing of the past."""
    if step := step_of(store, job):
        workflow = job.get(MEMBER_OF)
        if not is_latest(step, job.cluster.id):
            return Sequel(f"node {step.node.name} has moved on to another try", workflow)
        if step.stage is Stage.DONE:
            return Sequel(f"node {step.node.name} succeeded all the same", workflow)
        if step.stage in (Stage.POST_READY, Stage.POST, Stage.DEFERRED):
            return Sequel(f"node {step.node.name} has moved on to its POST script", workflow)
        own_job = store.job(job_key(workflow, 0))
        return sequel_to(store, own_job) if own_job else None
    flow = store.workflows.get(job.cluster.id)
    latest = flow and flow.identity and store.workflows.latest(flow.identity)
    if latest and latest.id != job.cluster.id:
        return Sequel(f"its DAG has since run as workflow {latest.id}", latest.id)
    return None


def with_true_advice(store: Reader, job: Job, steps: list[str]) -> list[str]:
    """A retry of what the workflow has left behind would be refused, or would undo later work."""
    others = [step for step in steps if "jobyard retry" not in step]
    if others == steps or not (sequel := sequel_to(store, job)):
        return steps
    return [*others, f"jobyard why {sequel.workflow}, since {sequel.what}"]


def is_settled(store: Reader, workflow: int) -> bool:
    """Its failed nodes no longer matter: it succeeded or was removed, or so did what it is nested in."""
    job, flow = store.job(job_key(workflow, 0)), store.workflows.get(workflow)
    if not (job and flow) or flow.standing.exit_code == 0 or job.state in (State.REMOVING, State.REMOVED):
        return True
    step = step_of(store, job)
    return step is not None and (step.stage is Stage.DONE or is_settled(store, job.get(MEMBER_OF)))
