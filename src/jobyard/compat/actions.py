"""`condor_rm`, `condor_hold` and `condor_release`."""

from __future__ import annotations

import sys

from jobyard import host
from jobyard.cli.terminal import safe
from jobyard.errors import InputError

from .connection import Connection
from .flags import Arguments, Flag, ignored
from .selection import CONSTRAINT_FLAG, Selection, constraints_of, ids_and_owners
from .tool import SCHEDULER_FLAGS, Tool
from .view import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, id_of

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Sequence

    from jobyard.client.results import ActionResult
    from jobyard.model.ids import JobId

    from .connection import Scope
    from .tool import Warn


class _Verb:
    """An action, the statuses that it applies to, and HTCondor's words for it."""

    def __init__(
        self,
        action: str,
        infinitive: str,
        done: str,
        statuses: set[int],
        refusals: dict[int, str],
        refusal: str,
    ) -> None:
        self.action, self.infinitive, self.done, self.statuses = action, infinitive, done, statuses
        self._refusals, self._refusal = refusals, refusal

    def refusal(self, status: int) -> str:
        return self._refusals.get(status, self._refusal)


_UNHELD = {IDLE, RUNNING, SUSPENDED}
_VERBS = {
    "condor_rm": _Verb(
        "rm",
        "remove",
        "marked for removal",
        {*_UNHELD, HELD, COMPLETED},
        {REMOVED: "already marked for removal"},
        "not held",
    ),
    "condor_hold": _Verb(
        "hold", "hold", "held", _UNHELD, {HELD: "already held"}, "has ended and cannot be held"
    ),
    "condor_release": _Verb("release", "release", "released", {HELD}, {}, "not held to be released"),
}
# A removed job leaves the queue by itself once its processes are gone, so forcing only has to confirm.
_FORCE = _Verb(
    "",
    "remove",
    "removed locally (remote state unknown)",
    {REMOVED},
    {},
    "not in `X' state to be forcibly removed",
)


class _Request:
    def __init__(self, arguments: Arguments, warn: Warn) -> None:
        self._yard = Connection(on_warning=warn)
        self._verb = _FORCE if "forcex" in arguments else _VERBS[arguments.command]
        self._constraints = constraints_of(arguments)
        self._statuses = self._verb.statuses & {HELD} if "held" in arguments else self._verb.statuses
        self._jobs = "held jobs" if "held" in arguments else "jobs"
        reason = arguments.value("reason") or f"via {arguments.command}"
        self._reason = f"{reason} (by user {host.user_name()})"
        self._complaints: list[str] = []
        self._has_failed = False

    def act_on_ids(self, ids: list[JobId]) -> None:
        """In one request, because each waits a moment for running jobs to stop."""
        jobs = [job_id for job_id in ids if job_id.proc is not None]
        statuses = self._statuses_of(jobs)
        ready = {i for i in jobs if statuses.get(str(i)) in self._statuses}
        ready |= {i for i in ids if i.proc is None and self._any_ready(i)}
        if self._verb is _FORCE:
            ready |= {i for i in ids if self._any(Selection([i], (), self._constraints), "history")}
        elif ready:
            has_conditions = self._constraints or self._statuses != self._verb.statuses
            selection = Selection(
                list(ready), (), self._constraints, self._statuses if has_conditions else (), with_nodes=True
            )
            ended_meanwhile = {entry["id"] for entry in self._act(selection)["unaffected"]}
            ready = {i for i in ready if str(i) not in ended_meanwhile}
        for job_id in ids:
            status = statuses.get(str(job_id))
            if job_id.proc is None:
                self._report(f" in cluster {job_id}{self._matching()}", job_id in ready)
            elif job_id in ready:
                print(f"Job {job_id} {self._verb.done}")
            else:
                is_gone = status is None or status in self._statuses
                self._complaints.append(
                    f"Job {job_id} {'not found' if is_gone else self._verb.refusal(status or 0)}"
                )
        self._has_failed |= bool(jobs) and ready.isdisjoint(jobs)

    def _statuses_of(self, jobs: list[JobId]) -> dict[str, int]:
        ads = Selection(jobs, (), self._constraints).jobs(self._yard, "queue", ()) if jobs else ()
        return {id_of(ad): ad["JobStatus"] for ad in ads}

    def _any_ready(self, cluster: JobId) -> bool:
        return self._any(
            Selection([cluster], (), self._constraints, self._statuses, with_nodes=True), "queue"
        )

    def _any(self, selection: Selection, scope: Scope) -> bool:
        return any(selection.jobs(self._yard, scope, (), limit=1))

    def act_on_all(self, owners: Sequence[str] = ()) -> None:
        selection = Selection((), owners, self._constraints, self._statuses)
        which = "".join(f' of user "{owner}"' for owner in owners)
        which += self._matching()
        is_forced = self._verb is _FORCE
        self._report(
            which, self._any(selection, "queue") if is_forced else self._act(selection)["changed"] > 0
        )

    def _matching(self) -> str:
        terms = " && ".join(f"({term.text})" for term in self._constraints)
        return terms and f" matching constraint {terms}"

    def _act(self, selection: Selection) -> ActionResult:
        ids, where = selection.ids, selection.where
        if selection.needs_view:
            ids, where = [id_of(ad) for ad in selection.jobs(self._yard, "queue", ())], None
            if not ids:
                return {"changed": 0, "unaffected": [], "warnings": []}
        result: ActionResult = getattr(self._yard, self._verb.action)(*ids, where=where, reason=self._reason)
        return result

    def _report(self, which: str, has_succeeded: bool) -> None:
        if has_succeeded:
            print(safe(f"All {self._jobs}{which} have been {self._verb.done}"))
        else:
            self._complaints.append(safe(f"Couldn't find/{self._verb.infinitive} all {self._jobs}{which}"))
            self._has_failed = True

    def finish(self) -> int:
        if self._complaints:
            print("\n" * self._has_failed + "\n".join(self._complaints), file=sys.stderr)
        return int(self._has_failed)


def _act(arguments: Arguments, warn: Warn) -> int:
    ids, owners = ids_and_owners(arguments.operands)
    if "all" in arguments and arguments.operands:
        raise InputError("give ids and owners, or -all, not both")
    if "held" in arguments and "forcex" in arguments:
        raise InputError("-forcex is for removed jobs, and -held for held ones\n  leave one of them out")
    if not (arguments.operands or arguments.last("all", "constraint", "held")):
        raise InputError("You did not specify any jobs\n  give ids, an owner, -constraint EXPR or -all")
    request = _Request(arguments, warn)
    if ids:
        request.act_on_ids(list(dict.fromkeys(ids)))
    for owner in owners:
        request.act_on_all([owner])
    if not arguments.operands:
        request.act_on_all()
    return request.finish()


def _tool(description: str, *own_flags: Flag) -> Tool:
    flags = [
        CONSTRAINT_FLAG,
        Flag("-a[ll]", "every job"),
        Flag("-r[eason] TEXT", "recorded in the job and its log"),
    ]
    usage = "[FLAGS] [CLUSTER | CLUSTER.PROC | OWNER]..."
    return Tool(usage, description, [*flags, *own_flags, *SCHEDULER_FLAGS], _act)


TOOLS = {
    "condor_rm": _tool(
        "Removes jobs and ends their processes.",
        Flag("-held", "only held jobs"),
        Flag("-f[orcex]", "succeed for jobs that are already removed or have left the queue"),
    ),
    "condor_hold": _tool(
        "Keeps jobs from running, and stops those that run.",
        ignored("-s[ubcode] N", "a user's hold always has subcode 0"),
    ),
    "condor_release": _tool("Lets held jobs run."),
}
