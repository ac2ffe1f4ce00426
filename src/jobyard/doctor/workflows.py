"""After a salvage, a workflow carries on only if all of it was saved."""

from __future__ import annotations

from jobyard.manager.workflows.run import Run
from jobyard.model import lifecycle
from jobyard.model.ids import job_key
from jobyard.model.job import UNFINISHED, HoldCode, State
from jobyard.model.policy import Hold
from jobyard.model.workflow import IN_QUEUE, Phase, is_workflow
from jobyard.store.salvage import Draft
from jobyard.store.turn import Turn

_LOST = "the record of its nodes was lost when the store was damaged; submitted again, it runs them all"
_DAMAGED = "the store was damaged, and some of its nodes may have run without that being known"


def settle_workflows(turn: Turn, draft: Draft, harmed_clusters: set[int]) -> list[int]:
    """Returns the keys of the jobs that it holds."""
    ledger, saved = turn.ledger, draft.workflows()
    ledger.flush()
    for cluster_id in {tally.cluster for tally in ledger.unfinished_tallies()}.difference(saved):
        job = turn.job(job_key(cluster_id, 0))
        if is_workflow(job.cluster):
            turn.record(job, lifecycle.remove(job, _LOST, turn.now))
    held = []
    for workflow in saved:
        if ledger.job(job_key(workflow, 0)) is None:
            continue
        run = Run(turn, workflow)
        job, outline = run.job, run.flow.outline
        is_open = job.state in UNFINISHED and is_workflow(job.cluster)
        is_whole = (
            run.nodes.sizes() == [outline.nodes, outline.joins, outline.descriptions]
            and workflow not in draft.doubtful_workflows
            and harmed_clusters.isdisjoint((workflow, *run.nodes.clusters_in(IN_QUEUE)))
            and is_open == (run.flow.phase is Phase.OPEN)
        )
        if is_whole:
            continue
        run.flow.phase, run.standing.is_damaged = Phase.OPEN if is_open else Phase.FINISHED, True
        run.recount()
        if is_open and job.state is not State.REMOVING:
            turn.record(job, lifecycle.hold(job, Hold(_DAMAGED, HoldCode.NO_RERUN), turn.now))
            held.append(job.key)
        run.save()
    return held
