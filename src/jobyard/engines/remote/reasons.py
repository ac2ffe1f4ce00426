"""What `why` says of a job that is sent to a cluster."""

from __future__ import annotations

from jobyard.model.job import Job
from jobyard.units import plural


def whereabouts(job: Job, problem: str | None) -> str:
    if not job.cluster.destination:
        return ""
    name = job.get("EngineName")
    place = f", as job {job.get('EngineJobId')} of {name}" if job.get("EngineJobId") else f", on {name}"
    place += f", which has it as {job.get('EngineStatus')}" if job.get("EngineStatus") else ""
    return place + (f" (as far as is known, since {problem})" if problem else "")


def why_waiting(job: Job, ahead: int, problem: str | None) -> tuple[str, tuple[str, ...]]:
    name = job.get("EngineName")
    if problem:
        reason, steps = f"waits because {problem}", [f"jobyard doctor --engine {name}"]
    elif job.attempt is None:
        cause = job.get("EngineStatus", "it is given no more than its max_queued and its own limits allow")
        reason, steps = f"waits to be sent to {name}: {cause}", []
        reason += f"; {plural(ahead, 'job')} {'is' if ahead == 1 else 'are'} ahead of it" if ahead else ""
    elif job.get("EngineJobId") is None:
        reason, steps = f"is being sent to {name}", []
    else:
        reason, steps = f"waits in the queue of {name}, as job {job.get('EngineJobId')}", []
        reason += f": {job.get('EngineStatus')}" if job.get("EngineStatus") else ""
    if job.get("VacateReason"):
        reason += f"; its last attempt ended: {job.get('VacateReason')}"
    return reason, tuple(steps)
