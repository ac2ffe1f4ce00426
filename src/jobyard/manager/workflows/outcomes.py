"""What follows for a node when its script or its jobs end. The rules are DAGMan's."""

from __future__ import annotations

import signal

from jobyard.model import dag
from jobyard.model.ids import JobId, job_key
from jobyard.model.job import UNFINISHED, HoldCode, Job, State
from jobyard.model.workflow import IN_QUEUE, Stage, Step, Try, is_workflow

from .run import Run, look_of

WRAPPER_GAVE_UP = signal.SIGVTALRM
"""What the shell that opens a script's DEBUG file dies of, when it cannot start the script."""

_CANNOT_RUN = dag.NOT_SUBMITTED  # no exit code, so that no PRE_SKIP or DEFER takes it for the script's word
_AWAIT_THE_USER = (HoldCode.USER_REQUEST, HoldCode.NO_RERUN)
_SHORTEST_DEFERRAL = 1


def observe(run: Run, step: Step) -> None:
    """Brings a node into line with its cluster. Doing so twice does no harm."""
    if step.stage not in IN_QUEUE or step.cluster is None:
        return
    ledger, attempt = run.turn.ledger, step.attempt
    ledger.flush()
    counts = ledger.counts(JobId(step.cluster))
    if _cut_short(run, step, counts):
        ledger.flush()
        counts = ledger.counts(JobId(step.cluster))
    if not any(counts):  # a salvage found no trace of them
        _fail(run, step, "its jobs were lost when the store was damaged")
        return
    if any(counts[state] for state in UNFINISHED):
        running = counts[State.RUNNING] + counts[State.SUSPENDED] + counts[State.REMOVING]
        live = [counts[State.IDLE], running, counts[State.HELD]]
        if (
            step.node.kind == dag.SUBDAG
            and counts[State.RUNNING]
            and (inner := ledger.workflows.get(step.cluster))
        ):
            live = look_of(inner.standing)
        if live != attempt.live:
            run.move(step, step.stage, live)
        return
    if attempt.is_void:
        _start_over(run, step, Try(ignores_rescue=True))
    elif attempt.is_stopped:
        _stopped(run, step, counts[State.SUCCEEDED] == sum(counts))
    elif step.stage is Stage.QUEUED:
        after_job(run, step, attempt.returned or 0)
    else:
        script = run.turn.job(job_key(step.cluster, 0))
        code, how = _ending(script)
        after_script(run, step, code, f"(job {script.id}) {how}", script.finished)


def _cut_short(run: Run, step: Step, counts: list[int]) -> bool:
    """Removes the jobs that can no longer make the node succeed, and returns whether there may be any."""
    assert step.cluster is not None
    attempt = step.attempt
    if step.stage is not Stage.QUEUED:
        if not counts[State.HELD]:
            return False
        script = run.turn.job(job_key(step.cluster, 0))
        if script.get("HoldReasonCode") in _AWAIT_THE_USER:
            return False
        return bool(run.remove_jobs(step, script.get("HoldReason")))
    if attempt.returned is not None or not (counts[State.FAILED] or counts[State.REMOVED]):
        return False
    job = run.turn.job(run.turn.ledger.workflows.first_to_fail(step.cluster))
    (attempt.returned, how), attempt.failed_at = _ending(job), job.finished
    attempt.details = (
        f"its {f'sub-DAG {job.cluster.id}' if is_workflow(job.cluster) else f'job {job.id}'} {how}"
    )
    run.nodes.save(step)
    return bool(run.remove_jobs(step, f"job {job.id} of the same node {how}"))


def _ending(job: Job) -> tuple[int, str]:
    """What DAGMan would say that it returned, and the same in words."""
    if job.state is State.SUCCEEDED:
        return 0, "succeeded"
    if job.state is State.REMOVED:
        reason = job.get("RemoveReason")
        if job.get("DAGScript") and job.get("HoldReasonCode") not in (None, *_AWAIT_THE_USER):
            return _CANNOT_RUN, f"could not run: {reason}"
        return dag.JOB_REMOVED, f"was removed: {reason}"
    if job.get("ExitBySignal"):
        return -job.get("ExitSignal"), f"was killed by signal {job.get('ExitSignal')}"
    # Under success_exit_code, 0 can be a failure.
    return job.get("ExitCode") or 1, f"exited with code {job.get('ExitCode')}"


def script_cannot_run(run: Run, step: Step, reason: str) -> None:
    after_script(run, step, _CANNOT_RUN, f"could not run: {reason}", None)


def after_script(run: Run, step: Step, code: int, how: str, ended: float | None) -> None:
    node, attempt = step.node, step.attempt
    is_pre = attempt.returned is None
    script = node.pre if is_pre else node.post
    assert script is not None
    if code == -WRAPPER_GAVE_UP and (script.output or script.error):
        code, how = _CANNOT_RUN, f"could not run: check {script.command[0]} and its DEBUG file"
    if code not in (0, script.defer_status):
        attempt.failed_at = attempt.failed_at or ended
    if code == script.defer_status:
        moment = attempt.deferred_until = run.turn.now + max(_SHORTEST_DEFERRAL, script.defer_seconds)
        run.standing.deferred_until = min(run.standing.deferred_until or moment, moment)
        run.move(step, Stage.DEFERRED)
    elif not is_pre:
        failure = f"its POST script {how}"
        attempt.details = f"{attempt.details}, and {failure}" if attempt.details else failure
        _decide(run, step, code)
    elif code == node.pre_skip:
        _decide(run, step, 0)
    else:
        attempt.pre_returned, attempt.details = code, f"its PRE script {how}" if code else ""
        if code == node.abort_on:
            _fail(run, step, attempt.details or f"its PRE script {how}")
            _abort(run, step, code)
        elif not code:
            run.move(step, Stage.READY)
        elif node.post and run.flow.origin.always_run_post:
            attempt.returned = dag.PRE_FAILED
            run.move(step, Stage.POST_READY)
        else:
            _decide(run, step, code)


def not_submitted(run: Run, step: Step, reason: str) -> None:
    step.attempt.details, step.attempt.reserved = f"nothing could be queued: {reason}", None
    after_job(run, step, dag.NOT_SUBMITTED)


def after_job(run: Run, step: Step, code: int) -> None:
    step.attempt.returned = code
    if step.node.post:
        run.move(step, Stage.POST_READY)
    else:
        _decide(run, step, code)


def _decide(run: Run, step: Step, code: int) -> None:
    node, attempt = step.node, step.attempt
    is_hopeless = code in (node.abort_on, node.unless_exit) or attempt.returned == dag.NOT_SUBMITTED
    if not code:
        _succeed(run, step)
    elif attempt.failed_at is not None and attempt.failed_at < run.standing.resubmitted:
        _start_over(run, step, attempt.following(node, 0))
        return
    elif attempt.retry < node.retries and not is_hopeless:
        _start_over(run, step, attempt.following(node, attempt.retry + 1))
    else:
        retries = f", after {attempt.retry + 1} tries" if attempt.retry else ""
        _fail(run, step, attempt.details + retries)
    if code == node.abort_on:
        _abort(run, step, code)


def _start_over(run: Run, step: Step, attempt: Try) -> None:
    attempt.live = step.attempt.live  # which the move takes off the counts
    step.attempt = attempt
    run.move(step, Stage.WAITING if step.waiting else step.first_stage)


def _succeed(run: Run, step: Step) -> None:
    step.attempt.details = ""
    run.move(step, Stage.DONE)
    for stage, count in run.nodes.release_children(step.index).items():
        run.shift(count, Stage.WAITING, stage)


def _fail(run: Run, step: Step, details: str) -> None:
    step.attempt.details = details
    run.move(step, Stage.FAILED)
    run.shift(run.nodes.give_up_descendants([step.index]), Stage.WAITING, Stage.FUTILE)


def _stopped(run: Run, step: Step, has_succeeded: bool) -> None:
    """A node that got to its end before the order to stop is not run again."""
    if has_succeeded and step.stage is (Stage.POST if step.node.post else Stage.QUEUED):
        _succeed(run, step)
    else:
        cause = "removed" if run.standing.stopped_as == dag.DAG_REMOVED else "aborted"
        _fail(run, step, f"it was stopped, as the workflow was {cause}")


def _abort(run: Run, step: Step, code: int) -> None:
    standing, returns = run.standing, step.node.abort_return
    if standing.stopped_as is None and step.node.kind != dag.FINAL:
        standing.culprit, standing.abort_code = step.index, code % 256 if returns is None else returns
        reason = f"its workflow {run.flow.id} was aborted, as node {step.node.name} returned {code}"
        run.stop(dag.DAG_OK if returns == 0 else dag.DAG_ABORTED, reason)
