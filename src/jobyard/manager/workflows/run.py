"""One workflow during one turn: moves its nodes, and keeps its counts true."""

from __future__ import annotations

from typing import Any

from jobyard.errors import InputError
from jobyard.manager import admission
from jobyard.model import dag, lifecycle
from jobyard.model.access import Caller
from jobyard.model.ids import JobId, job_key
from jobyard.model.job import UNFINISHED, Job, State
from jobyard.model.workflow import (
    IN_QUEUE,
    LIMITS,
    MEMBER_NODE,
    MEMBER_OF,
    PENDING,
    Stage,
    Standing,
    Step,
    is_workflow,
)
from jobyard.store.turn import Turn

_HOLDS_A_PLACE = (Stage.READING, Stage.QUEUED)  # in its category
_IDLE, _RUNNING, _HELD = range(3)


def look_of(standing: Standing) -> list[int]:
    """A running sub-DAG, as one job that is idle, running or held: whichever its own nodes are."""
    idle, running, held = standing.looks
    return [0, 1, 0] if running or not (idle or held) else [0, 0, 1] if held else [1, 0, 0]


class Run:
    """There must be no second one for the same workflow until this one is saved."""

    def __init__(self, turn: Turn, workflow: int, job: Job | None = None) -> None:
        flow = turn.ledger.workflows.get(workflow)
        if flow is None:
            raise InputError(
                f"the nodes of workflow {workflow} were lost when the store was damaged\n"
                "  submit its file again"
            )
        self.turn = turn
        self.flow = flow
        self.standing = flow.standing
        self.nodes = turn.ledger.workflows.nodes(workflow)
        self.job = job or turn.job(job_key(workflow, 0))
        self.has_changed = False
        self._look = look_of(self.standing)

    @property
    def owner(self) -> Caller:
        return Caller(self.job.get("Owner"), self.flow.uid)

    @property
    def is_paused(self) -> bool:
        return self.job.state in (State.HELD, State.SUSPENDED)

    def limit(self, name: str) -> float:
        return self.job.get(name, LIMITS[name]) or float("inf")

    def wake_by(self, moment: float) -> None:
        self.standing.due = min(self.standing.due or moment, moment)

    def save(self) -> None:
        standing = self.standing
        if self.has_changed:
            standing.version += 1
            if self.flow.outline.has_reports:
                self.turn.workflow_files.add(("report", self.flow.uid))
            self.job.attrs.update(standing.attributes())
            self.turn.ledger.save(self.job, [])
            if (parent := self.job.get(MEMBER_OF)) and look_of(standing) != self._look:
                self._look = look_of(standing)
                self.turn.workflow_news.setdefault(parent, set()).add(self.job.get(MEMBER_NODE))
        self.turn.ledger.workflows.save(self.flow)
        self.has_changed = False

    # Nodes

    def move(self, step: Step, stage: Stage, live: list[int] | None = None) -> None:
        """`live` counts its jobs that are idle, running and held."""
        earlier = step.stage
        self._tally(step, -1)
        step.stage, step.attempt.live = stage, live
        self._tally(step, 1)
        self.nodes.save(step)
        self.has_changed = True
        frees_a_place = earlier in _HOLDS_A_PLACE and stage not in _HOLDS_A_PLACE
        if frees_a_place and step.category and (parked := self.nodes.first_parked(step.category)):
            self.move(parked, Stage.READY)

    def _tally(self, step: Step, sign: int) -> None:
        standing, live = self.standing, step.attempt.live
        standing.stages[step.stage] += sign
        if live:
            standing.looks[_RUNNING if live[_RUNNING] else _HELD if live[_HELD] else _IDLE] += sign
        if live and step.stage is Stage.QUEUED:
            standing.jobs = [total + sign * count for total, count in zip(standing.jobs, live, strict=True)]

    def shift(self, count: int, earlier: Stage, stage: Stage) -> None:
        """Notes that the store has moved nodes which have no job."""
        self.standing.stages[earlier] -= count
        self.standing.stages[stage] += count

    def recount(self) -> None:
        standing = self.standing
        standing.stages, standing.jobs, standing.looks = [0] * len(Stage), [0, 0, 0], [0, 0, 0]
        for step in self.steps_in_queue():
            self._tally(step, 1)
        standing.stages = self.nodes.count_stages()
        self.has_changed = True

    def steps_in_queue(self) -> list[Step]:
        return [step for stage in IN_QUEUE for step in self.nodes.in_stage(stage)]

    def shelve_pending(self) -> None:
        if self.standing.count(*PENDING):
            self.nodes.move_all(PENDING, Stage.WAITING)
            for stage in PENDING:
                self.shift(self.standing.stages[stage], stage, Stage.WAITING)
            self.standing.deferred_until, self.has_changed = None, True

    # Jobs

    def membership(self, step: Step) -> dict[str, Any]:
        return {MEMBER_OF: self.flow.id, MEMBER_NODE: step.index}

    def queue(self, step: Step, checked: admission.Checked) -> int:
        """Returns the cluster id. An InputError leaves nothing behind."""
        ad = checked.spec.ad
        ad.update(self.membership(step))
        ad.setdefault("JobBatchName", self.job.batch)
        ad.setdefault("JobUmask", self.flow.origin.umask)
        try:
            with self.turn.ledger.transaction():
                reply = admission.admit(self.turn, [checked], [], self.owner, self.flow.origin.engine)
        except InputError:
            self.turn.use_machine(self.turn.machine)  # forgets what was worked out for that id
            raise
        self.standing.warn([f"node {step.node.name}: {warning}" for warning in reply["warnings"]])
        cluster_id: int = reply["clusters"][0]["id"]
        self.turn.reserved[cluster_id] = self.flow.uid
        return cluster_id

    def remove_jobs(self, step: Step, reason: str) -> int:
        """Returns how many."""
        assert step.cluster is not None
        ledger, removed = self.turn.ledger, 0
        ledger.flush()
        states = UNFINISHED - {State.REMOVING}
        for key in ledger.keys_in_states(states, *JobId(step.cluster).keys, in_queue=True):
            job = self.turn.job(key)
            if is_workflow(job.cluster):
                removed += Run(self.turn, step.cluster, job).remove(reason)
            else:
                self.turn.change(job, lifecycle.remove(job, reason, self.turn.now))
            removed += 1
        return removed

    def stop(self, status: int, reason: str) -> int:
        """Nothing more starts, but the FINAL node. Returns how many jobs it removes."""
        self.standing.stopped_as, self.has_changed = status, True
        self.shelve_pending()
        removed = 0
        for step in self.steps_in_queue():
            step.attempt.is_stopped = True
            self.nodes.save(step)
            removed += self.remove_jobs(step, reason)
            self.turn.workflow_news.setdefault(self.flow.id, set()).add(step.index)
        return removed

    def remove(self, reason: str) -> int:
        """Its own job is `removing` until those of its nodes are gone. Returns how many they are."""
        removed = self.stop(dag.DAG_REMOVED, f"its workflow {self.flow.id} was removed: {reason}")
        self.turn.record(self.job, lifecycle.begin_removal(self.job, reason, self.turn.now))
        self.save()
        return removed

    def stop_final_nodes(self, reason: str) -> int:
        """Of one that is being removed: its own, or its sub-DAGs'. Counts their jobs and their workflows."""
        if self.standing.exit_code is not None:
            return 0
        if not self.standing.final_is_due:
            return 1 + self.remove(reason)
        steps = self.nodes.in_stage(Stage.QUEUED)
        inner = (step.cluster for step in steps if step.node.kind == dag.SUBDAG and step.cluster)
        return sum(Run(self.turn, workflow).stop_final_nodes(reason) for workflow in inner)
