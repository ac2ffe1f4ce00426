"""One round of changes, all made at one moment and committed together."""

from __future__ import annotations

import logging
from collections.abc import Callable, Iterable, Iterator
from typing import Literal

from jobyard.model import lifecycle
from jobyard.model.checkpoints import may_have_checkpoints
from jobyard.model.events import Event
from jobyard.model.ids import JobId, format_key
from jobyard.model.job import UNFINISHED, Gate, HoldCode, Job, State
from jobyard.model.machine import Machine
from jobyard.model.matching import Mismatch
from jobyard.model.placement import Placer
from jobyard.model.policy import Hold
from jobyard.model.workflow import MEMBER_NODE, MEMBER_OF, is_workflow

from .database import is_beyond_one_row
from .ledger import Ledger

log = logging.getLogger(__name__)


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
        self._has_logged_fault = False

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

    def readable(self, key: int) -> Job | None:
        """None if its row makes no sense. It then waits in no line, and its policy is never due."""
        try:
            return self.job(key)
        except Exception as error:
            self._note_fault(key, error)
            self.ledger.take_out_of_line(key)
            return None

    def jobs(self, keys: Iterable[int]) -> Iterator[Job]:
        """Those that are readable."""
        return filter(None, map(self.readable, keys))

    def guarded(self, job: Job, work: Callable[[Job], object]) -> bool:
        """Returns whether the work was done. Whatever is wrong with one job holds that one and no other."""
        state, finished = job.state, job.finished
        try:
            work(job)
        except Exception as error:
            job.state, job.finished = state, finished
            self.set_aside(job, error)
            return False
        return True

    def guarded_cluster(self, cluster_id: int, work: Callable[[Turn, int], object]) -> None:
        """The same for work on a whole cluster, whose idle jobs would otherwise wait for it in vain."""
        try:
            work(self, cluster_id)
        except Exception as error:
            first, last = JobId(cluster_id).keys
            self._note_fault(first, error)
            self.ledger.flush()
            for job in self.jobs(self.ledger.keys_in_states([State.IDLE], first, last, in_queue=True)):
                self.set_aside(job, error)

    def set_aside(self, job: Job, error: Exception, events: Iterable[Event] = ()) -> None:
        self._note_fault(job.key, error)
        if job.shape is not None:
            self.changed_lines.add(job.shape)
        try:
            reason = f"the manager met an internal error over it: {error!r:.300}"
            if holding := lifecycle.set_aside(job, reason, self.now):
                self.attempts_to_steer.add(job.key)
            self._note_news(job)
            self.ledger.save(job, [*events, *holding])
        except Exception as further:
            self._note_fault(job.key, further)
            self.ledger.take_out_of_line(job.key)

    def _note_fault(self, key: int, error: Exception) -> None:
        if is_beyond_one_row(error):
            raise error
        if not self._has_logged_fault:  # a sweep may have the same fault in every job
            self._has_logged_fault = True
            log.error("cannot handle job %s", format_key(key), exc_info=error)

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
            try:
                mismatch = self.placer.place(job)
            except Exception as error:
                self.set_aside(job, error, events)
                return None
        self._note_news(job)
        self.ledger.save(job, events)
        return mismatch

    def _note_news(self, job: Job) -> None:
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
