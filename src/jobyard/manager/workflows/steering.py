"""What hold, release, rm, retry and edit do to a workflow and to its nodes' jobs."""

from __future__ import annotations

import shlex
from collections.abc import Callable
from functools import partial
from typing import Any

from jobyard.errors import InputError
from jobyard.model import attributes, lifecycle
from jobyard.model.checkpoints import is_declared
from jobyard.model.events import Event
from jobyard.model.ids import JobId
from jobyard.model.job import UNFINISHED, Job, State
from jobyard.model.workflow import IN_QUEUE, LIMITS, MEMBER_NODE, MEMBER_OF, Stage, is_workflow
from jobyard.store.database import UnreadableRowError
from jobyard.store.turn import Turn
from jobyard.units import plural

from . import rerun, tries
from .conductor import abandon
from .run import Run

Change = Callable[[Job], "list[Event] | None"]

_PAUSING = ("hold", "release", "suspend", "continue")
_SETTABLE = frozenset({"JobBatchName", "JobNotification", "NotifyUser", "UserLog", "UserLogUseXML"})
_NUMBERS = {**dict.fromkeys(LIMITS, 0), "JobPrio": -(10**9)}
_NUMBER_SPELLINGS = {name.lower(): name for name in _NUMBERS}


def checked_attributes(values: dict[str, Any]) -> dict[str, Any]:
    """For a workflow's own job, which runs no program and so has no use for most."""
    checked = {}
    for given, value in values.items():
        name = _NUMBER_SPELLINGS.get(given.lower()) or attributes.spelling_of(given)
        if name in _NUMBERS:
            if type(value) is not int or not _NUMBERS[name] <= value <= 10**9:
                raise InputError(
                    f"a workflow's {name} is a whole number from {_NUMBERS[name]:,} to {10**9:,}"
                )
        elif name.lower().startswith("dag_") or (name in attributes.KNOWN and name not in _SETTABLE):
            raise InputError(
                f"{name} cannot be set for a workflow, which runs no program itself\n"
                "  edit its nodes' jobs, with --where 'DAGManJobId == ID', or their submit files"
            )
        attributes.check_values(name, [value])
        checked[name] = value
    return checked


class Steering:
    """One command's work on workflows. `change` is what it does to any other job."""

    def __init__(self, turn: Turn, action: str, reason: str, change: Change) -> None:
        self.others_changed = 0
        """Jobs, or for a retry nodes, beyond those that `apply` said it changed."""
        self._turn = turn
        self._action = action
        self._reason = reason
        self._change = change
        self._reached: set[int] = set()
        """Keys of jobs that were reached through their workflow, and which the command may name too."""

    def apply(self, job: Job) -> list[Event] | None:
        if job.key in self._reached:
            return None
        if not is_workflow(job.cluster):
            return self._change(job)
        if job.state not in UNFINISHED:
            return None
        if self._action == "rm":
            return self._remove(job)
        run = Run(self._turn, job.cluster.id, job)
        if self._action == "release" and run.standing.is_damaged:
            raise InputError(
                f"workflow {job.cluster.id} was in a damaged part of the store, so it cannot go on\n"
                f"  `jobyard rm {job.cluster.id}` and submit it again, which keeps the nodes known to be done"
            )
        members = self._apply_to_members(run)
        events = self._change(job) if self._action in _PAUSING else None
        if events is None and members:
            members, events = members - 1, []
        self.others_changed += members
        return events

    def _remove(self, job: Job) -> list[Event] | None:
        try:
            run, is_second = Run(self._turn, job.cluster.id, job), job.state is State.REMOVING
            count = run.stop_final_nodes(self._reason) if is_second else 1 + run.remove(self._reason)
        except UnreadableRowError:
            self._turn.record(job, lifecycle.begin_removal(job, self._reason, self._turn.now))
            abandon(self._turn, job)
            return []
        self.others_changed += max(0, count - 1)
        return [] if count else None

    def _apply_to_members(self, run: Run) -> int:
        ledger, changed = self._turn.ledger, 0
        ledger.flush()
        for cluster_id in run.nodes.clusters_in(IN_QUEUE):
            for key in ledger.keys_in_states(UNFINISHED, *JobId(cluster_id).keys, in_queue=True):
                job = self._turn.job(key)
                is_unfit = self._action == "checkpoint" and not (is_declared(job) or is_workflow(job.cluster))
                if not is_unfit and (events := self.apply(job)) is not None:
                    self._turn.change(job, events)
                    changed += 1
                self._reached.add(key)
        return changed


class Retrying:
    """A node's job is never queued again by itself: its node runs again, and reads its submit file again."""

    def __init__(self, turn: Turn, are_named: bool, takes_finished_nodes: bool, names: list[str]) -> None:
        self.nodes = 0
        """How many are to run."""
        self.retried: set[int] = set()
        """The clusters that were asked for, to some effect."""
        self.warnings: list[str] = []
        self._turn = turn
        self._are_named = are_named
        self._takes_finished_nodes = are_named or takes_finished_nodes
        self._names = names
        self._whole: list[int] = []
        self._chosen: dict[int, dict[int, int]] = {}
        """By workflow and cluster, the node."""

    def check_is_workflow(self, cluster_id: int) -> None:
        cluster = self._turn.ledger.cluster(cluster_id)
        if cluster and not is_workflow(cluster):
            hint = (
                f"its workflow is {cluster.ad[MEMBER_OF]}" if MEMBER_OF in cluster.ad else "leave out --node"
            )
            raise InputError(f"{cluster_id} is not a workflow, so it has no nodes\n  {hint}")

    def takes(self, job: Job) -> bool:
        """Notes the job, if it is a workflow's or a node's."""
        workflow = job.get(MEMBER_OF)
        if is_workflow(job.cluster) and (self._are_named or workflow is None):
            if self._are_named or job.state is not State.SUCCEEDED:
                self._whole.append(job.cluster.id)
            return True
        if workflow is None:
            return False
        if job.state not in UNFINISHED:
            if self._are_named and job.cluster.id not in self._chosen.get(workflow, ()):
                self._check_is_latest(job)
            self._chosen.setdefault(workflow, {})[job.cluster.id] = job.get(MEMBER_NODE)
        return True

    def _check_is_latest(self, job: Job) -> None:
        step = tries.step_of(self._turn.ledger, job)
        if step and not tries.is_latest(step, job.cluster.id):
            command = f"jobyard retry {job.get(MEMBER_OF)} --node {shlex.quote(step.node.name)}"
            raise InputError(
                f"node {step.node.name} has moved on since job {job.id}\n"
                f"  to run it and its descendants again all the same, use `{command}`"
            )

    def carry_out(self) -> None:
        for workflow in self._whole:
            self._attempt([workflow], partial(self._retry_whole, workflow))
        for workflow, nodes in self._chosen.items():
            if wanted := {c: index for c, index in nodes.items() if self._is_wanted(workflow, c, index)}:
                chosen = sorted(set(wanted.values()))
                self._attempt(list(wanted), partial(self._rerun, workflow, chosen))

    def _retry_whole(self, workflow: int) -> int:
        if self._names:
            return self._rerun(workflow, rerun.indexes_named(self._turn, workflow, self._names))
        return rerun.retry_failed(self._turn, workflow)

    def _rerun(self, workflow: int, chosen: list[int]) -> int:
        asked, others = rerun.rerun_nodes(self._turn, workflow, chosen)
        if others:
            self.warnings.append(
                f"workflow {workflow} had been stopped, and also goes on with {plural(others, 'node')} "
                "that had yet to run"
            )
        return asked + others

    def _is_wanted(self, workflow: int, cluster_id: int, index: int) -> bool:
        """A failure that its workflow has put behind it comes back only when it is named."""
        ledger = self._turn.ledger
        step = ledger.workflows.nodes(workflow).at(index)
        if step is None or self._are_named:
            return step is not None
        if not tries.is_latest(step, cluster_id):
            return False
        if self._takes_finished_nodes:
            return step.stage in (Stage.DONE, Stage.FAILED)
        return step.stage is Stage.FAILED and not tries.is_settled(ledger, workflow)

    def _attempt(self, clusters: list[int], work: Callable[[], int]) -> None:
        """Of those that a constraint or --all found, one that cannot run again is passed over."""
        try:
            with self._turn.ledger.transaction():
                count = work()
        except InputError:
            if self._are_named:
                raise
            return
        self.nodes += count
        self.retried.update(clusters if count else ())
