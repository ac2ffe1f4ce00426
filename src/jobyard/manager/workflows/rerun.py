"""`jobyard retry` of a workflow: what failed or never ran, or chosen nodes and their descendants."""

from __future__ import annotations

import difflib
import shlex
from collections.abc import Iterable

from jobyard.errors import InputError
from jobyard.model import lifecycle
from jobyard.model.dag import SUBDAG
from jobyard.model.job import UNFINISHED, State
from jobyard.model.workflow import IN_QUEUE, MEMBER_NODE, MEMBER_OF, PENDING, Phase, Stage, Try
from jobyard.store.turn import Turn

from .identity import check_runs_alone
from .run import Run

_REASON = "via jobyard retry"


def is_ending(run: Run) -> bool:
    """Its jobs are being removed, or its FINAL node is running."""
    standing = run.standing
    return standing.exit_code is None and (standing.stopped_as is not None or not standing.final_is_due)


def indexes_named(turn: Turn, workflow: int, names: list[str]) -> list[int]:
    known = turn.ledger.workflows.nodes(workflow).names()
    for name in names:
        if name not in known:
            hint = _way_to(turn, workflow, name, known)
            raise InputError(f"workflow {workflow} has no node {name[:200]!r}\n  {hint}")
    return [known[name] for name in names]


def _way_to(turn: Turn, workflow: int, name: str, known: dict[str, int]) -> str:
    if spliced := next((each for each in known if f"+{name}+" in f"+{each}"), None):
        return f"that is a splice; name its nodes, as in --node {shlex.quote(spliced)}"
    if inner := _subdag_with(turn, workflow, name):
        return f"a sub-DAG has one: use `jobyard retry {inner} --node {shlex.quote(name)}`"
    alike = [each for each in known if each.lower() == name.lower() or each.endswith("+" + name)]
    close = alike or (difflib.get_close_matches(name[:200], known, 1) if len(known) < 5000 else [])
    return f"did you mean {close[0]}?" if close else f"`jobyard history {workflow}` lists those that ran"


def _subdag_with(turn: Turn, workflow: int, name: str) -> int | None:
    nodes_of = turn.ledger.workflows.nodes
    for inner in filter(None, (step.attempt.job for step in nodes_of(workflow).subdags())):
        if found := inner if name in nodes_of(inner).names() else _subdag_with(turn, inner, name):
            return found
    return None


def note_resubmission(turn: Turn, workflow: int) -> None:
    run = Run(turn, workflow)
    run.standing.resubmitted = turn.now
    run.save()
    for step in run.nodes.in_stage(Stage.QUEUED):
        if step.node.kind == SUBDAG and step.cluster:
            note_resubmission(turn, step.cluster)


def retry_failed(turn: Turn, workflow: int) -> int:
    """Returns how many nodes are to run."""
    run = Run(turn, workflow)
    count = 0
    for step in run.nodes.in_stage(Stage.QUEUED):
        if step.node.kind == SUBDAG and step.cluster and not is_ending(Run(turn, step.cluster)):
            count += retry_failed(turn, step.cluster)
    standing = run.standing
    was_cut_short = standing.stopped_as is not None and run.job.state is not State.SUCCEEDED
    if not (standing.stages[Stage.FAILED] or was_cut_short):
        return count
    _check(run)
    before = standing.count(*IN_QUEUE) + standing.stages[Stage.DONE]
    is_over = standing.exit_code is not None
    again = run.nodes.indexes_in([Stage.FAILED, Stage.FUTILE])
    run.nodes.start_over(again, afresh=False)
    _carry_on(run)
    return count + (max(1, run.flow.outline.nodes - before) if is_over else len(again))


def rerun_nodes(turn: Turn, workflow: int, chosen: list[int]) -> tuple[int, int]:
    """With their descendants. Returns how many nodes that is, and how many others go on with them."""
    run = Run(turn, workflow)
    _check(run)
    steps = [step for index in chosen if (step := run.nodes.at(index))]
    indexes = run.nodes.with_descendants(chosen)
    # A failed sub-DAG keeps its finished nodes, unless something before it may now come out otherwise.
    _start_over(run, indexes, afresh=any(step.stage is not Stage.FAILED for step in steps))
    others = _carry_on(run, indexes)
    for step in steps:
        if (now := run.nodes.at(step.index)) and now.stage is Stage.FUTILE:
            raise InputError(
                f"node {step.node.name} cannot run, because a node before it has failed\n"
                f"  `jobyard retry {workflow}` runs both; `jobyard why {workflow}` names it"
            )
    return len(indexes), others


def _check(run: Run) -> None:
    flow, parent = run.flow, run.job.get(MEMBER_OF)
    latest = run.turn.ledger.workflows.latest(flow.identity) if flow.identity and not parent else flow
    if latest and latest.id != flow.id:
        raise InputError(
            f"the file of workflow {flow.id} has since run as workflow {latest.id}\n  retry that one"
        )
    if run.standing.is_damaged:
        raise InputError(
            f"workflow {flow.id} was in a damaged part of the store\n"
            "  submit its file again, which keeps the nodes known to be done"
        )
    if is_ending(run):
        raise InputError(
            f"workflow {flow.id} is coming to its end\n  retry it after `jobyard wait {flow.id}`"
        )


def _start_over(run: Run, indexes: list[int], afresh: bool) -> None:
    """One that has jobs starts again only once they are gone."""
    resting = set(indexes)
    for step in run.steps_in_queue():
        if step.index in resting:
            resting.remove(step.index)
            step.attempt.is_void = True
            run.nodes.save(step)
            run.remove_jobs(step, f"its node is to run again, {_REASON}")
    run.nodes.start_over(sorted(resting), afresh)
    run.nodes.count_waits_afresh()


def _carry_on(run: Run, asked: Iterable[int] = ()) -> int:
    """Returns how many nodes besides `asked` had been left by a removal or an abort, and now go on."""
    nodes, standing, job, final = run.nodes, run.standing, run.job, run.flow.outline.final
    was_closed = run.flow.phase is not Phase.OPEN
    if final is not None and not standing.final_is_due:
        nodes.start_over([final], afresh=False)
    nodes.move_all([Stage.FUTILE], Stage.WAITING)
    nodes.give_up_descendants(nodes.indexes_in([Stage.FAILED]))
    nodes.move_all([Stage.PARKED], Stage.READY)
    _resume_shelved(run)
    nodes.free_the_waiting(except_for=final)
    run.recount()
    left = nodes.indexes_in([Stage.WAITING, *PENDING]) if standing.stopped_as is not None else []
    others = len(set(left) - {*asked, final})
    standing.stopped_as = standing.abort_code = standing.culprit = standing.exit_code = None
    standing.final_is_due, run.flow.phase = True, Phase.OPEN
    had_ended = job.state not in UNFINISHED
    if job.state is State.REMOVING:  # only its reports were left to write
        ending = lifecycle.Ending(lifecycle.Cause.STOPPED, run.turn.now)
        run.turn.record(job, lifecycle.ended(job, ending, run.turn.machine))
    run.turn.record(job, [] if job.state in UNFINISHED else lifecycle.retry(job, _REASON, run.turn.now))
    run.save()
    if had_ended and job.get(MEMBER_OF):
        others += _rejoin_parent(run)
    if was_closed:
        check_runs_alone(run.turn.ledger, run.flow, job.get(MEMBER_OF))
    return others


def _resume_shelved(run: Run) -> None:
    """A node that was stopped between two of its parts begins with the first."""
    if run.standing.stopped_as is not None:
        run.nodes.start_over(run.nodes.indexes_in([Stage.WAITING]), afresh=False)


def _rejoin_parent(child: Run) -> int:
    """The node of a sub-DAG that runs again waits for it again, and its descendants wait for that node."""
    parent = Run(child.turn, child.job.get(MEMBER_OF))
    step = parent.nodes.at(child.job.get(MEMBER_NODE))
    if step is None or step.attempt.job != child.flow.id or step.stage is Stage.POST:
        raise InputError(
            f"sub-DAG {child.flow.id} is over, and its workflow {parent.flow.id} has moved on\n"
            f"  use `jobyard retry {parent.flow.id}`, with --node if need be"
        )
    _check(parent)
    step.stage, step.cluster = Stage.QUEUED, child.flow.id
    step.attempt = Try(job=child.flow.id, pre_returned=step.attempt.pre_returned, live=[0, 1, 0])
    parent.nodes.save(step)
    below = [index for index in parent.nodes.with_descendants([step.index]) if index != step.index]
    _start_over(parent, below, afresh=True)
    return _carry_on(parent, below)
