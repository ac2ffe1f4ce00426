"""Works out, after any change to a job, which line it waits in and when its policy is next due."""

from __future__ import annotations

from jobyard.classad import ClassAd, next_change, references

from . import policy
from .job import ASSUMED_BY_POLICY, Cluster, Job, State
from .machine import Machine, Shape
from .matching import MATCHED, Mismatch, match, request_names

_READ_DIRECTLY = (*MATCHED, *policy.PERIODIC, "JobPrio", "NextStartDate", "IgnoreAfterJobs", "HoldReasonCode")
_PER_JOB = frozenset({"procid", "globaljobid", "out", "err", "*", "random()"})
_PRIORITY_BOUND = 2**62

_Placement = tuple[int, str | None, float | None, Mismatch | None]


class Placer:
    """Good for one moment. Jobs that differ in nothing which placement reads share one computation."""

    def __init__(self, machine: Machine, now: float) -> None:
        self._machine = machine
        self._now = now
        self._inputs: dict[int, frozenset[str]] = {}
        self._known: dict[tuple[object, ...], _Placement] = {}

    def place(self, job: Job) -> Mismatch | None:
        """Returns what keeps the job from ever running here, if it is idle."""
        if job.state is not State.IDLE or job.attempt is not None:
            job.shape = None
            job.due = None if job.finished is not None else policy.next_check(job, self._now)
            return None
        inputs = self.inputs(job.cluster)
        own = [(name, value) for name, value in job.attrs.items() if _matters(name, inputs)]
        if inputs & _PER_JOB or any(type(value) in (dict, list) for _, value in own):
            placement = self._compute(job)
        else:
            key = (job.cluster.id, job.cluster.gate, job.is_deferred, *own)
            placement = self._known.get(key) or self._known.setdefault(key, self._compute(job))
        job.priority, job.shape, job.due, mismatch = placement
        return mismatch

    def is_uniform(self, cluster: Cluster, varying: list[str]) -> bool:
        """Whether jobs that differ only in these attributes are all placed alike."""
        inputs = self.inputs(cluster)
        return not inputs & _PER_JOB and not any(_matters(name, inputs) for name in varying)

    def inputs(self, cluster: Cluster) -> frozenset[str]:
        if cluster.id not in self._inputs:
            ad = ClassAd(cluster.ad, ASSUMED_BY_POLICY)
            names = {*_READ_DIRECTLY, *request_names(Job(0, cluster, State.IDLE))}
            expressions = [ad.lookup(name) for name in names if type(cluster.ad.get(name)) is dict]
            read = [references(expression, ad) for expression in expressions if expression]
            self._inputs[cluster.id] = frozenset(map(str.lower, names)).union(*read)
        return self._inputs[cluster.id]

    def _compute(self, job: Job) -> _Placement:
        now = self._now
        priority = int(
            max(-_PRIORITY_BOUND, min(_PRIORITY_BOUND, policy.number_of(job, "JobPrio", now) or 0))
        )
        checks = [policy.next_check(job, now)]
        paused_until = job.get("NextStartDate", 0)
        result = match(job, self._machine, now)
        if type(job.get("Requirements")) is dict and (
            requirements := (ad := job.policy_ad()).lookup("Requirements")
        ):
            checks.append(next_change(requirements, ad, now, ClassAd(self._machine.ad)))
        if paused_until > now:
            checks.append(paused_until)
        due = min((check for check in checks if check is not None), default=None)
        if not isinstance(result, Shape):
            return priority, None, due, result
        waits = job.is_gated or job.is_deferred or paused_until > now or (due is not None and due <= now)
        return priority, None if waits else result.encode(), due, None


def _matters(name: str, inputs: frozenset[str]) -> bool:
    lower = name.lower()
    return lower in inputs or lower.startswith("request")
