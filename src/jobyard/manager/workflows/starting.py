"""Starts the nodes and scripts that are ready, as far as the limits allow."""

from __future__ import annotations

import os
import time

from jobyard.errors import InputError
from jobyard.manager import admission
from jobyard.model import dag
from jobyard.model.ids import JobId
from jobyard.model.job import State
from jobyard.model.quoting import join_environment
from jobyard.model.submission import ClusterSpec
from jobyard.model.workflow import MAX_IDLE, MAX_JOBS, MAX_POST, MAX_PRE, Stage, Step
from jobyard.submit.dag import script_command
from jobyard.words import join_words

from . import outcomes
from .run import Run

ROOM_POLL_SECONDS = 1.0

_AT_ONCE = 50
_LOCAL_UNIVERSE = 12
# A job's own stdout and stderr are emptied at its start, and a script's DEBUG file must be added to.
_APPENDING = (
    f"trap 'kill -{outcomes.WRAPPER_GAVE_UP:d} $$' EXIT; "
    'out=$1 err=$2; shift 2; [ -z "$out" ] || exec >>"$out"; [ -z "$err" ] || exec 2>>"$err"; '
    '[ -x "$1" ] || exit; exec "$@"'
)


def start_ready(run: Run, deadline: float) -> None:
    """What is left at the deadline, by the monotonic clock, is due in the next turn."""
    _end_deferrals(run)
    run.standing.lacks_room = False
    while sum((_start_scripts(run, Stage.POST), _start_scripts(run, Stage.PRE), _claim_nodes(run))):
        if time.monotonic() > deadline:
            run.wake_by(run.turn.now)
            return


def _end_deferrals(run: Run) -> None:
    standing, now = run.standing, run.turn.now
    if standing.deferred_until is not None and standing.deferred_until <= now:
        later = []
        for step in run.nodes.in_stage(Stage.DEFERRED):
            if (moment := step.attempt.deferred_until or now) > now:
                later.append(moment)
            else:
                run.move(step, step.attempt.undeferred(step.stage))
        standing.deferred_until = min(later, default=None)
    if standing.deferred_until is not None:
        run.wake_by(standing.deferred_until)


def _next(run: Run, stage: Stage, room: float) -> list[Step]:
    if room < 1 or not run.standing.stages[stage]:
        return []
    allowed = admission.room_in_queue(run.turn, run.owner) - run.standing.stages[Stage.READING]
    if allowed < 1 or (stage is Stage.READY and run.turn.now < run.standing.resting_until):
        run.standing.lacks_room = True
        run.wake_by(run.turn.now + ROOM_POLL_SECONDS)  # the room may come from any of its owner's jobs
        return []
    return run.nodes.in_stage(stage, int(min(room, allowed, _AT_ONCE)))


def _claim_nodes(run: Run) -> int:
    """Gives each a cluster id, with which a clerk can read its file."""
    standing = run.standing
    idle, _, held = standing.jobs
    room = min(
        _AT_ONCE, run.limit(MAX_JOBS) - standing.stages[Stage.QUEUED], run.limit(MAX_IDLE) - idle - held
    )
    stopped_as = standing.stopped_as
    steps = _next(run, Stage.READY, room - standing.stages[Stage.READING])
    for step in steps:
        if standing.stopped_as != stopped_as:
            return 0
        if step.node.noop:
            outcomes.after_job(run, step, 0)
        elif step.category and run.nodes.count_in_category(step.category) >= step.category.limit:
            run.move(step, Stage.PARKED)
        else:
            if step.attempt.reserved is None:
                step.attempt.reserved = run.turn.reserve_cluster(run.flow.uid)
            run.move(step, Stage.READING)
            run.turn.workflow_files.add(("read", run.flow.uid))
    return len(steps)


def _start_scripts(run: Run, stage: Stage) -> int:
    ready, limit = (Stage.PRE_READY, MAX_PRE) if stage is Stage.PRE else (Stage.POST_READY, MAX_POST)
    stopped_as = run.standing.stopped_as
    steps = _next(run, ready, run.limit(limit) - run.standing.stages[stage])
    for step in steps:
        if run.standing.stopped_as != stopped_as:
            return 0
        try:
            step.cluster = run.queue(step, admission.check([_script_job(run, step, stage)])[0])
        except InputError as error:
            outcomes.script_cannot_run(run, step, str(error))
        else:
            run.move(step, stage, [1, 0, 0])
    return len(steps)


def _script_job(run: Run, step: Step, stage: Stage) -> ClusterSpec:
    node, origin = step.node, run.flow.origin
    script, result = (node.pre, None) if stage is Stage.PRE else (node.post, _result(run, step))
    assert script is not None
    directory = os.path.join(origin.cwd, node.directory) if node.directory else origin.cwd
    program, *arguments = script_command(
        script, node, run.standing.facts(run.flow.id, step.attempt.retry), result
    )
    program = os.path.join(directory, program)
    if script.output or script.error:
        files = (script.output or "", script.error or "")
        program, arguments = "/bin/sh", ["-c", _APPENDING, "sh", *files, program, *arguments]
    ad = {
        "Cmd": program,
        "Arguments": join_words(arguments),
        "Environment": join_environment(origin.environ),
        "ExactEnvironment": True,
        "Iwd": directory,
        "JobUniverse": _LOCAL_UNIVERSE,
        "JobPrio": run.job.get("JobPrio") + node.priority + 1,  # so that it waits behind none of its peers
        "DAGScript": stage.name,
        "DAGScriptNode": node.name,
    }
    return ClusterSpec(1, ad)


def _result(run: Run, step: Step) -> dag.NodeResult:
    ledger, attempt = run.turn.ledger, step.attempt
    assert attempt.returned is not None
    if attempt.job is None:
        return dag.NodeResult(attempt.returned, pre_returned=attempt.pre_returned)
    counts, endings = ledger.counts(JobId(attempt.job)), tuple(ledger.workflows.endings(attempt.job))
    return dag.NodeResult(
        attempt.returned, attempt.job, sum(counts), endings, counts[State.REMOVED], attempt.pre_returned
    )
