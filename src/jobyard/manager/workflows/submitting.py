"""`jobyard submit flow.dag`. The same command again carries on, and never starts a second copy."""

from __future__ import annotations

import contextlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from jobyard.errors import InputError, JobyardError
from jobyard.manager.storeaccess import StoreAccess
from jobyard.model import attributes
from jobyard.model.access import Caller
from jobyard.model.dag import Dag, collector_paused
from jobyard.model.ids import job_key
from jobyard.model.job import UNFINISHED, State
from jobyard.model.quoting import join_environment
from jobyard.model.workflow import Origin, Phase, Workflow
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn
from jobyard.submit.dag import Rescue, rescue_notes
from jobyard.threads import in_own_thread
from jobyard.units import plural

from . import rerun
from .identity import identity_of
from .layout import digest_of, inheritance_from, lay_out
from .loading import dag_from, open_workflow, store_graph
from .run import Run
from .steering import checked_attributes

Reply = dict[str, Any]


@dataclass
class Request:
    caller: Caller
    dag: str
    origin: Origin
    files: list[str]
    """With links followed."""
    attributes: dict[str, Any]
    force: bool
    began: float
    """When the command did, which may be before the manager started."""
    token: str | None


class _OvertakenError(JobyardError):
    """Another command has changed the earlier run meanwhile."""


async def submit(access: StoreAccess, request: Request, reserve: Callable[[Turn], int]) -> Reply:
    _check_origin(request.origin)
    request.attributes = checked_attributes(request.attributes)
    dag, rescue, digest = await in_own_thread(lambda: _parsed(request.dag))
    identity = identity_of(request.caller.uid, request.origin.cwd, request.files, request.origin.assignments)

    def begin(turn: Turn) -> Reply | tuple[int, Workflow | None]:
        reply: Reply | None = turn.ledger.reply_to(request.token) if request.token else None
        earlier = turn.ledger.workflows.latest(identity)
        if reply is None and earlier and (reply := _join(turn, earlier, request, digest)) and request.token:
            turn.ledger.remember_reply(request.token, reply, turn.now)
        return reply or (reserve(turn), earlier)

    async def start(cluster_id: int, earlier: Workflow | None) -> Reply:
        source = earlier.id if earlier and not request.force else None
        inheritance = await access.read(
            lambda store: inheritance_from(store, source, identity, rescue, request.force)
        )
        layout = await in_own_thread(lambda: lay_out(dag, digest, inheritance))
        flow = Workflow(
            cluster_id,
            request.caller.uid,
            Phase.LOADING,
            identity,
            layout.standing,
            layout.outline,
            request.origin,
        )

        def finish(turn: Turn) -> Reply:
            if turn.ledger.workflows.latest(identity) != earlier:
                raise _OvertakenError
            open_workflow(turn, flow, request.caller, request.attributes)
            note = (
                f"it carries on from workflow {source}, with {layout.inherited:,} of "
                f"{plural(len(dag.nodes), 'node')} already done\n  to run them all, add --force"
            )
            stale = f"{dag.rescue_file} is older than workflow {source}, so its DONE lines do not count"
            warnings = [stale] if inheritance.overruled else rescue_notes(dag)
            return {"id": cluster_id, "is_new": True, "warnings": warnings + [note] * bool(layout.inherited)}

        try:
            await in_own_thread(lambda: store_graph(access, flow, layout, None))
            return await access.write(finish, request.token)
        finally:
            if flow.phase is Phase.LOADING:
                with contextlib.suppress(JobyardError):
                    await access.write(lambda turn: turn.ledger.workflows.discard(cluster_id))

    while isinstance(begun := await access.write(begin), tuple):
        with contextlib.suppress(_OvertakenError):
            return await start(*begun)
    return begun


@collector_paused()
def _parsed(text: str) -> tuple[Dag, Rescue | None, str]:
    dag, rescue = dag_from(text)
    return dag, rescue, digest_of(dag)


def _check_origin(origin: Origin) -> None:
    if any(not name or "=" in name for name in origin.environ):
        raise InputError("the name of an environment variable cannot be empty or contain =")
    attributes.check_values("Environment", [join_environment(origin.environ)])
    attributes.check_values("JobBatchName", [origin.batch_name])
    attributes.check_values("Iwd", [origin.cwd])


def _is_current(store: Reader, flow: Workflow, request: Request) -> bool:
    """Also if it succeeded only once this very command had started the manager."""
    job = store.job(job_key(flow.id, 0))
    if job is None or job.state in UNFINISHED:
        return job is not None and flow.phase is Phase.OPEN
    return job.state is State.SUCCEEDED and not request.force and (job.finished or 0) >= request.began


def _join(turn: Turn, flow: Workflow, request: Request, digest: str) -> Reply | None:
    """None if a new workflow is to start."""
    if not _is_current(turn.ledger, flow, request):
        return None
    run, name = Run(turn, flow.id), os.path.basename(flow.outline.path)
    state = run.job.state
    if state is State.REMOVING and (request.force or flow.standing.exit_code is None):
        raise InputError(
            f"{name} is still being removed, as workflow {flow.id}\n"
            f"  submit it again after `jobyard wait {flow.id}`"
        )
    if flow.standing.is_damaged:
        raise InputError(
            f"{name} is held as workflow {flow.id}, since the store was damaged\n"
            f"  `jobyard rm {flow.id}` and submit it again, which keeps the nodes known to be done"
        )
    if request.force:
        raise InputError(
            f"{name} is still under way as workflow {flow.id}, so nothing was queued\n"
            f"  to start afresh, first `jobyard rm {flow.id}`"
        )
    note = f"{name} is already under way as workflow {flow.id}, which carries on"
    if state is State.SUCCEEDED:
        note = f"{name} was under way as workflow {flow.id}, which has just succeeded"
    else:
        rerun.note_resubmission(turn, flow.id)
        if not rerun.is_ending(run) and (count := rerun.retry_failed(turn, flow.id)):
            note += f" with {plural(count, 'node')} to run again"
    if state is State.HELD:
        note += f"\n  it is held; `jobyard release {flow.id}` lets it go on"
    warnings = [note]
    was, now = flow.origin, request.origin
    options = ("engine", "always_run_post", "batch_name")
    if (
        digest != flow.outline.digest
        or any(getattr(was, option) != getattr(now, option) for option in options)
        or any(run.job.get(attribute) != value for attribute, value in request.attributes.items())
    ):
        warnings.append(
            "the file or the options have changed since, and it keeps to the old ones\n"
            f"  for the new ones, `jobyard rm {flow.id}` and submit it again; finished nodes stay done"
        )
    return {"id": flow.id, "is_new": False, "warnings": warnings}
