"""The workflows' part of the writer's turn."""

from __future__ import annotations

import contextlib
import logging
import os
import time
from collections.abc import Iterator

from jobyard.model import lifecycle
from jobyard.model.ids import JobId, job_key
from jobyard.model.job import UNFINISHED, HoldCode, Job, State
from jobyard.model.policy import Hold
from jobyard.model.workflow import IN_QUEUE, PENDING, Phase, Stage, is_workflow
from jobyard.store.database import is_beyond_one_row
from jobyard.store.turn import Turn

from .outcomes import observe
from .run import Run
from .starting import start_ready

log = logging.getLogger(__name__)

_SECONDS_A_TURN = 0.02  # for starting nodes; then other work has its turn
_STANDSTILL_SECONDS = 1.0


class Conductor:
    """All that it remembers can be found again in the store, which `reset` has it do."""

    def __init__(self) -> None:
        self._due: dict[int, float] = {}
        self._late_news: dict[int, set[int]] = {}
        self._is_stale = True

    def reset(self) -> None:
        self._due, self._late_news, self._is_stale = {}, {}, True

    def advance(self, turn: Turn, may_start: bool) -> None:
        news = turn.workflow_news
        if self._is_stale:
            self._look_at_everything(turn)
            self._is_stale = False
        for workflow, indexes in self._late_news.items():
            news.setdefault(workflow, set()).update(indexes)
        for workflow in [workflow for workflow, moment in self._due.items() if moment <= turn.now]:
            news.setdefault(workflow, set())
        self._late_news = {}
        deadline = time.monotonic() + _SECONDS_A_TURN
        while news:
            # A sub-DAG has a higher id than its parent, which then hears of its end in the same pass.
            workflow = max(news)
            self._advance_one(turn, workflow, may_start, deadline)

    def wake_at(self, turn: Turn) -> float | None:
        """To be called last in a turn: the engines may have changed jobs since `advance`."""
        self._late_news = turn.workflow_news
        return turn.now if self._late_news else min(self._due.values(), default=None)

    def _look_at_everything(self, turn: Turn) -> None:
        workflows = turn.ledger.workflows
        for workflow, uid in workflows.unfinished().items():
            indexes = workflows.nodes(workflow).indexes_in(IN_QUEUE)
            turn.workflow_news.setdefault(workflow, set()).update(indexes)
            turn.workflow_files.update((("read", uid), ("report", uid)))

    def _advance_one(self, turn: Turn, workflow: int, may_start: bool, deadline: float) -> None:
        self._due.pop(workflow, None)
        with guarded(turn, workflow):
            if (due := _advance(turn, workflow, may_start, deadline)) is not None:
                self._due[workflow] = due


@contextlib.contextmanager
def guarded(turn: Turn, workflow: int) -> Iterator[None]:
    """Whatever is wrong with one workflow holds that one, and does not undo the turn for everyone."""
    try:
        with turn.ledger.transaction():
            yield
    except Exception as error:
        if is_beyond_one_row(error) or not turn.ledger.in_transaction:
            raise
        log.error("workflow %d cannot go on: %r", workflow, error)
        turn.use_machine(turn.machine)
        _give_up(turn, workflow, error)
        turn.workflow_news.pop(workflow, None)


def _give_up(turn: Turn, workflow: int, error: Exception) -> None:
    job = turn.readable(job_key(workflow, 0))
    if job is None or job.state not in UNFINISHED or job.state is State.HELD:
        return
    if job.state is State.REMOVING:
        abandon(turn, job)
    else:
        why = Hold(f"the manager cannot carry it on: {error!r:.500}", HoldCode.NO_RERUN)
        turn.guarded(job, lambda job: turn.record(job, lifecycle.hold(job, why, turn.now)))


def abandon(turn: Turn, own_job: Job) -> None:
    """Removes it with all its jobs, found without its nodes, since no command could reach them later."""
    ledger, reason = turn.ledger, f"its workflow {own_job.cluster.id} was removed, and cannot go on"
    ledger.flush()
    for cluster_id in (*ledger.workflows.members(own_job.cluster.id), own_job.cluster.id):
        for job in turn.jobs(ledger.keys_in_states(UNFINISHED, *JobId(cluster_id).keys, in_queue=True)):
            job = own_job if job.key == own_job.key else job  # the caller may save it again
            if is_workflow(job.cluster):
                ledger.workflows.close(cluster_id)
                if job.state is not State.REMOVING:
                    lifecycle.begin_removal(job, reason, turn.now)
                ending = lifecycle.Ending(lifecycle.Cause.STOPPED, turn.now)
                turn.record(job, lifecycle.ended(job, ending, turn.machine))
            elif job.state is not State.REMOVING:
                turn.change(job, lifecycle.remove(job, reason, turn.now))


def _advance(turn: Turn, workflow: int, may_start: bool, deadline: float) -> float | None:
    """Returns when it is next due."""
    run = Run(turn, workflow)
    if run.flow.phase is not Phase.OPEN or run.job.state not in UNFINISHED:
        del turn.workflow_news[workflow]
        return None
    if run.job.state is State.IDLE:  # it is new, released or retried
        turn.record(run.job, lifecycle.started(run.job, turn.now, os.uname().nodename, None, []))
        turn.workflow_news[workflow].update(run.nodes.indexes_in(IN_QUEUE))
    run.standing.due = None
    for index in sorted(turn.workflow_news.pop(workflow)):
        if step := run.nodes.at(index):
            observe(run, step)
    if not run.is_paused and run.standing.exit_code is None:
        _go_on(run, may_start, deadline)
    is_reported = run.standing.is_reported or not run.flow.outline.has_reports
    if run.standing.exit_code is not None and is_reported and not run.is_paused:
        _finish(run)
    run.save()
    return run.standing.due


def _go_on(run: Run, may_start: bool, deadline: float) -> None:
    standing, final = run.standing, run.flow.outline.final
    while True:
        if standing.stopped_as is not None and standing.final_is_due:
            run.shelve_pending()
        if may_start and not standing.is_damaged:
            start_ready(run, deadline)
        elif not standing.is_damaged:
            run.wake_by(run.turn.now + _STANDSTILL_SECONDS)
        if standing.count(*IN_QUEUE, *PENDING):
            return
        last = None if final is None or standing.is_damaged else run.nodes.at(final)
        if not (last and last.stage is Stage.WAITING and standing.final_is_due):
            break
        standing.final_is_due = False
        run.move(last, last.first_stage)
    if last and not standing.final_is_due:  # a FINAL node has the last word
        standing.exit_code = int(last.stage is not Stage.DONE)
    elif standing.abort_code is not None:
        standing.exit_code = standing.abort_code
    else:
        standing.exit_code = int(standing.stages[Stage.DONE] < run.flow.outline.nodes)
    standing.is_reported, run.has_changed = False, True


def _finish(run: Run) -> None:
    turn, job = run.turn, run.job
    if job.state is State.REMOVING:
        ending = lifecycle.Ending(lifecycle.Cause.STOPPED, turn.now)
    else:
        ending = lifecycle.Ending(lifecycle.Cause.EXITED, turn.now, run.standing.exit_code)
    run.flow.phase, run.standing.due = Phase.FINISHED, None
    turn.record(job, lifecycle.ended(job, ending, turn.machine))
