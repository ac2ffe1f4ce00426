"""Has a clerk read the files of the nodes that are starting, and queues what comes of them.

A node keeps its cluster id from before the reading, and leaves its stage in the commit that stores its jobs.
So a crash at any point only makes its file be read again.
"""

from __future__ import annotations

import functools
import os
import threading
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from jobyard.clerk.hiring import Clerk, ClerkError
from jobyard.config import Config
from jobyard.engines.remote import choice
from jobyard.errors import InputError
from jobyard.manager import admission
from jobyard.manager.chores import Chore
from jobyard.manager.storeaccess import StoreAccess
from jobyard.model.dag import SUBDAG
from jobyard.model.ids import job_key
from jobyard.model.submission import ClusterSpec
from jobyard.model.workflow import MOST_NESTED, Phase, Stage, Step, Workflow
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn

from . import outcomes
from .conductor import guarded
from .identity import identity_of
from .layout import digest_of, inheritance_from, lay_out
from .loading import dag_from, open_workflow, store_graph
from .run import Run
from .starting import ROOM_POLL_SECONDS

_MOST_PARENTS_NAMED = 200
_MOST_CLERKS_LOST = 5  # on one node, before it is the node's fault
_LONGEST_MESSAGE = 2000
_MOST_READERS = 4


@dataclass
class _Errand:
    step: Step
    order: dict[str, Any]
    """For the clerk."""
    priority: int
    jobs: admission.Checked | None = None
    subdag: Workflow | None = None
    problem: str = ""
    warnings: list[str] = field(default_factory=list)


class Readers:
    """One user's. Each takes one workflow at a time, so that a slow file holds up no other workflow."""

    def __init__(
        self, hire: Callable[[], Clerk], access: StoreAccess, uid: int | None, config: Callable[[], Config]
    ) -> None:
        self.clerks_lost: dict[int, int] = {}
        """By workflow, in a row."""
        self._make: Callable[[], _NodeReader] = lambda: _NodeReader(hire(), access, self, config)
        self._access = access
        self._uid = uid
        self._staff: list[_NodeReader] = []
        self._staff_lock = threading.Lock()
        self._is_finished = False
        self._taken: set[int] = set()
        self._last_taken = 0
        # Held from before a look at the store, which must not be older than the last giving back.
        self._taking_lock = threading.Lock()

    def notice(self) -> None:
        """Those at work look again afterwards, since no other may take their workflows."""
        with self._staff_lock:
            told = [reader for reader in self._staff if reader.is_busy]
            if free := next((reader for reader in self._staff if reader not in told), None):
                told.append(free)
            elif len(self._staff) < _MOST_READERS and not self._is_finished:
                told.append(new := self._make())
                self._staff.append(new)
                new.start()
            for reader in told:
                reader.notice()

    def finish(self) -> None:
        with self._staff_lock:
            self._is_finished = True
            for reader in self._staff:
                reader.finish()

    def take(self) -> tuple[Workflow, list[_Errand]] | None:
        def find(store: Reader) -> tuple[Workflow, list[_Errand]] | None:
            flows = [f for f in store.workflows.with_files_to_read(self._uid) if f.id not in self._taken]
            if len(flows) > 1:
                self.notice()
            flow = min(flows, key=lambda each: (each.id <= self._last_taken, each.id), default=None)
            return (flow, _errands(store, flow)) if flow else None

        with self._taking_lock:
            if found := self._access.read_blocking(find):
                self._last_taken = found[0].id
                self._taken.add(found[0].id)
            return found

    def give_back(self, workflow: int) -> None:
        with self._taking_lock:
            self._taken.remove(workflow)


class _NodeReader(Chore):
    def __init__(
        self, clerk: Clerk, access: StoreAccess, team: Readers, config: Callable[[], Config]
    ) -> None:
        super().__init__("reading the files of workflows", clerk)
        self._access = access
        self._team = team
        self._config = config

    def work(self) -> float | None:
        if not (found := self._team.take()):
            return None
        flow, errands = found
        try:
            answered = errands[: self._read(flow, errands)]
            self._access.write_blocking(functools.partial(_queue_all, flow.id, answered))
        finally:
            self._team.give_back(flow.id)
        return 0.0 if len(answered) < len(errands) else None

    def _read(self, flow: Workflow, errands: list[_Errand]) -> int:
        """Returns how many, from the first, it has an answer for."""
        origin, lost = flow.origin, self._team.clerks_lost.pop(flow.id, 0)
        kind = origin.engine.get("EngineKind", "local")
        site = [origin.cwd, origin.environ, origin.assignments, self._config().locations, kind]
        orders = [errand.order for errand in errands[: 1 if lost else None]]
        try:
            answers = self.clerk.call("read_nodes", site, orders)
            if not isinstance(answers, list) or not 0 < len(answers) <= len(orders):
                raise ClerkError("the process that does this for the user made no sense")
        except ClerkError as error:
            if lost < _MOST_CLERKS_LOST:
                self._team.clerks_lost[flow.id] = lost + 1
                raise
            answers = [{"problem": f"its file could not be read: {error}"}]
        for errand, answer in zip(errands, answers, strict=False):
            try:
                self._take(flow, errand, answer)
            except InputError as error:
                errand.problem = str(error)[:_LONGEST_MESSAGE]
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                errand.problem = f"the process that read its file made no sense: {error!r:.200}"
        return len(answers)

    def _take(self, flow: Workflow, errand: _Errand, answer: dict[str, Any]) -> None:
        if "problem" in answer:
            raise InputError(str(answer["problem"]))
        errand.warnings = [str(warning)[:_LONGEST_MESSAGE] for warning in answer["warnings"]]
        if errand.step.node.kind == SUBDAG:
            errand.subdag = self._store_subdag(flow, errand.step, answer)
        elif jobs := answer["jobs"]:
            spec = ClusterSpec(int(jobs["count"]), jobs["ad"], jobs["varying"], errand.step.attempt.reserved)
            (errand.jobs,) = admission.check([spec])
            engine = self._config().engine(flow.origin.engine.get("EngineName", "local"))
            objections = choice.objections(engine, [errand.jobs.spec])
            errand.warnings += (f"node {errand.step.node.name}: {objection}" for objection in objections)

    def _store_subdag(self, parent: Workflow, step: Step, answer: dict[str, Any]) -> Workflow:
        (dag, rescue), node, attempt = dag_from(answer["dag"]), step.node, step.attempt
        identity = identity_of(parent.uid, answer["directory"], [answer["file"]], parent.origin.assignments)
        cwd = os.path.normpath(os.path.join(parent.origin.cwd, node.directory))
        lineage = [*parent.origin.lineage, f"{parent.outline.digest} {parent.origin.cwd}"]
        digest = digest_of(dag)
        if f"{digest} {cwd}" in lineage and not node.pre:
            raise InputError(
                f"{node.file} is a sub-DAG of itself\n  name another file in {node.source}:{node.line}"
            )
        if len(lineage) > MOST_NESTED:
            raise InputError(f"sub-DAGs may be nested {MOST_NESTED} deep\n  to repeat a sub-DAG, use RETRY")
        inheritance = self._access.read_blocking(
            lambda store: inheritance_from(
                store, attempt.earlier_subdag, identity, rescue, attempt.ignores_rescue
            )
        )
        layout = lay_out(dag, digest, inheritance)
        origin = replace(parent.origin, cwd=cwd, lineage=lineage)
        assert attempt.reserved is not None
        flow = Workflow(
            attempt.reserved, parent.uid, Phase.LOADING, identity, layout.standing, layout.outline, origin
        )
        store_graph(self._access, flow, layout, parent.id)
        return flow


def _errands(store: Reader, flow: Workflow) -> list[_Errand]:
    nodes, own_job = store.workflows.nodes(flow.id), store.job(job_key(flow.id, 0))
    errands = []
    for step in nodes.in_stage(Stage.READING):
        node, attempt = step.node, step.attempt
        priority = node.priority + (own_job.get("JobPrio") if own_job else 0)
        order = {
            "node": {**node.to_json(), "priority": priority},
            "run": flow.standing.facts(
                flow.id, attempt.retry, nodes.parent_names(step.index, _MOST_PARENTS_NAMED)
            ),
            "description": None if node.inline is None else nodes.description(node.inline),
            "cluster": attempt.reserved,
            "ignores_rescue": attempt.ignores_rescue,
        }
        errands.append(_Errand(step, order, priority))
    return errands


def _queue_all(workflow: int, errands: list[_Errand], turn: Turn) -> None:
    with guarded(turn, workflow):
        run = Run(turn, workflow)
        for errand in errands:
            step = run.nodes.at(errand.step.index)
            # A command may have moved the node while its file was read.
            if step and step.stage is Stage.READING and step.attempt == errand.step.attempt:
                _queue(run, step, errand)
        run.save()
        turn.workflow_news.setdefault(workflow, set())
    for errand in errands:
        if errand.subdag:
            turn.ledger.workflows.discard(errand.subdag.id)


def _queue(run: Run, step: Step, errand: _Errand) -> None:
    turn, attempt = run.turn, step.attempt
    assert attempt.reserved is not None
    count = errand.jobs.spec.count if errand.jobs else 1
    if turn.ledger.cluster(attempt.reserved):  # a client guessed the id, and used it
        attempt.reserved = None
    if run.is_paused or run.standing.is_damaged or attempt.reserved is None:
        run.move(step, Stage.READY)
        return
    if admission.room_in_queue(turn, run.owner) < count < admission.most_in_queue(turn, run.owner):
        run.standing.resting_until = turn.now + ROOM_POLL_SECONDS
        run.move(step, Stage.READY)
        return
    run.standing.warn(errand.warnings)
    try:
        if errand.problem:
            raise InputError(errand.problem)
        if errand.subdag:
            ad = {"DAGManJobId": run.flow.id, "DAGNodeName": step.node.name, **run.membership(step)}
            ad |= {"JobPrio": errand.priority, "JobBatchName": run.job.batch}
            open_workflow(turn, errand.subdag, run.owner, ad)
        elif errand.jobs:
            run.queue(step, errand.jobs)
        else:  # `queue 0`
            outcomes.after_job(run, step, 0)
            return
    except InputError as error:
        outcomes.not_submitted(run, step, str(error).removeprefix("nothing was queued, as "))
        return
    step.cluster = attempt.job = attempt.reserved
    attempt.reserved = None
    run.move(step, Stage.QUEUED)
    outcomes.observe(run, step)
