"""One round of changes, all made at one moment and committed together."""

from __future__ import annotations

from typing import Literal

from jobyard.model import lifecycle
from jobyard.model.checkpoints import may_have_checkpoints
from jobyard.model.events import Event
from jobyard.model.ids import format_key
from jobyard.model.job import UNFINISHED, Gate, HoldCode, Job, State
from jobyard.model.machine import Machine
from jobyard.model.matching import Mismatch
from jobyard.model.placement import Placer
from jobyard.model.policy import Hold
from jobyard.model.workflow import MEMBER_NODE, MEMBER_OF, is_workflow

from .ledger import Ledger


class Turn:
    def __init__(self, ledger: Ledger, machine: Machine, now: float) -> None:
        self.ledger = ledger
        self.now = now
        self.machine = machine
        self.placer = Placer(machine, now)
        self.changed_lines: set[str] = set()
        self.attempts_to_steer: set[int] = set()
        """Keys of jobs whose attempt may need an order."""
        self.outcomes: dict[int, list[int]] = {}
        """By cluster, the keys of jobs that finished or were queued again."""
        self.clusters_with_intake: set[int] = set()
        """Clusters that may have room for jobs which `max_idle` or `max_materialize` keeps back."""
        self.spools_to_sweep: set[int | None] = set()
        """The users in whose spool something may have been left."""
        self.workflow_news: dict[int, set[int]] = {}
        """The workflows that must be looked at, each with the nodes whose jobs changed state."""
        self.workflow_files: set[tuple[Literal["read", "report"], int | None]] = set()
        """The users whose workflows have files to read or to write."""
        self.reserved: dict[int, int | None] = {}
        """The cluster ids that were set aside, each with the uid of whom for."""

    def use_machine(self, machine: Machine) -> None:
        self.machine, self.placer = machine, Placer(machine, self.now)

    def reserve_cluster(self, uid: int | None) -> int:
        cluster_id = self.ledger.next_numbers("last_cluster")[0]
        self.reserved[cluster_id] = uid
        return cluster_id

    def job(self, key: int) -> Job:
        job = self.ledger.job(key)
        if job is None:
            raise LookupError(f"job {format_key(key)} has left the store")
        return job

    def change(self, job: Job, events: list[Event]) -> Mismatch | None:
        """Saves a change that the keeper did not report, and so may have to be told of."""
        if job.attempt is not None:
            self.attempts_to_steer.add(job.key)
        return self.record(job, events)

    def record(self, job: Job, events: list[Event]) -> Mismatch | None:
        """Returns what keeps the job from ever running here, if it is idle."""
        if job.state is State.IDLE and job.cluster.gate is Gate.FAILED and job.is_gated:
            reason = f"it was to run after {job.get('AfterJobs')}, which did not all succeed"
            events = events + lifecycle.hold(job, Hold(reason, HoldCode.PREREQUISITE_FAILED), self.now)
        if job.shape is not None:
            self.changed_lines.add(job.shape)
        mismatch = None
        if is_workflow(job.cluster):  # its job only stands for it, and joins no line
            self.workflow_news.setdefault(job.cluster.id, set())
        else:
            mismatch = self.placer.place(job)
        if (workflow := job.cluster.ad.get(MEMBER_OF)) and job.tallied != (job.batch, job.state):
            self.workflow_news.setdefault(workflow, set()).add(job.cluster.ad[MEMBER_NODE])
        if job.shape is not None:
            self.changed_lines.add(job.shape)
        if job.state not in UNFINISHED or (job.tallied and job.tallied[1] not in UNFINISHED):
            self.outcomes.setdefault(job.cluster.id, []).append(job.key)
            if "SpoolIsKept" in job.attrs or (
                job.get("NumJobStarts") and (may_have_checkpoints(job) or "CheckpointRun" in job.attrs)
            ):
                self.spools_to_sweep.add(job.cluster.uid)
        if job.cluster.admitted is not None:
            self.clusters_with_intake.add(job.cluster.id)
        self.ledger.save(job, events)
        return mismatch
