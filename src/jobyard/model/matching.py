"""Turns a job's requests and requirements into a shape, or says why this machine can never run it."""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

from jobyard.classad import (
    UNDEFINED,
    ClassAd,
    attribute_nodes,
    conjuncts,
    evaluate,
    format_value,
    truth,
    unparse,
)
from jobyard.units import format_megabytes, plural

from .job import Job
from .machine import WHOLE_GPU, Claim, Machine, Shape, line_to
from .policy import number_of, value_of

STANDARD_REQUESTS = frozenset({"requestcpus", "requestmemory", "requestgpus", "requestdisk"})
_CHARGED_TO = ("BatchQueue", "BatchProject", "AcctGroup", "BatchExtraSubmitArgs")
MATCHED = ("Requirements", "RequireGPUs", "ConcurrencyLimits", "JobMaterializeLimit", *_CHARGED_TO)


class Mismatch(NamedTuple):
    reason: str
    remedy: str
    is_request: bool = True
    """A matter of quantities, as opposed to a `Requirements` expression."""


class _NoMatchError(Exception):
    def __init__(self, reason: str, remedy: str, is_request: bool = True) -> None:
        self.mismatch = Mismatch(reason, remedy, is_request)


def request_names(job: Job) -> list[str]:
    return [name for name in {**job.cluster.ad, **job.attrs} if name[:7].lower() == "request" and name[7:]]


def match(job: Job, machine: Machine, now: float) -> Shape | Mismatch:
    if job.cluster.destination:  # that system does the matching
        return remote_line(job)
    target = ClassAd(machine.ad)
    try:
        cpus = max(1, math.ceil(_amount(job, "RequestCpus", now, target)))
        if cpus > machine.cpus:
            reason = f"it asks for {plural(cpus, 'CPU')}, and this machine has {machine.cpus}"
            raise _NoMatchError(reason, _remedy("RequestCpus"))
        megabytes = math.ceil(_amount(job, "RequestMemory", now, target))
        if megabytes > machine.megabytes:
            has = format_megabytes(machine.megabytes)
            reason = f"it asks for {format_megabytes(megabytes)} of memory, and this machine has {has}"
            raise _NoMatchError(reason, _remedy("RequestMemory"))
        _check_disk(job, machine, now, target)
        share, cards = _gpus(job, machine, now, target)
        claims = (*_limit_claims(job, machine, now), *_resource_claims(job, now, target))
        if job.cluster.uid is not None:
            claims += tuple(_user_claims(job.get("Owner"), machine, Shape(cpus, megabytes, share)))
        _check_requirements(job, now, target)
    except _NoMatchError as error:
        return error.mismatch
    return Shape(cpus, megabytes, share, cards, claims, job.cluster.uid)


def remote_line(job: Job) -> Shape:
    assert job.cluster.destination
    return line_to(job.cluster.destination, [job.get(name) for name in _CHARGED_TO])


def _remedy(request: str) -> str:
    option = request.removeprefix("Request").lower()
    return f"lower {request} (--{option}); if this machine should have more, see `jobyard doctor`"


def _amount(job: Job, name: str, now: float, target: ClassAd) -> float:
    if job.get(name) is None:
        return 0
    amount = number_of(job, name, now, target)
    if amount is None or amount < 0:
        value = format_value(value_of(job, name, now, target))
        raise _NoMatchError(f"its {name} comes to {value}, which is no amount", f"set {name} to a number")
    return amount


def _check_disk(job: Job, machine: Machine, now: float, target: ClassAd) -> None:
    """Disk space is not booked, since the queue is not its only user."""
    wanted, size = number_of(job, "RequestDisk", now, target), machine.ad.get("TotalDisk")
    if wanted and isinstance(size, int) and wanted > size > 0:
        asked, has = format_megabytes(wanted / 1024), format_megabytes(size / 1024)
        raise _NoMatchError(
            f"it asks for {asked} of disk, and the yard's disk holds {has}", "lower RequestDisk"
        )


def _gpus(job: Job, machine: Machine, now: float, target: ClassAd) -> tuple[int, tuple[str, ...]]:
    amount = _amount(job, "RequestGPUs", now, target)
    if not amount:
        return 0, ()
    if amount > 1 and amount != int(amount):
        raise _NoMatchError(f"it asks for {amount:g} GPUs", "ask for a whole number, or a share of one card")
    if math.ceil(amount) > len(machine.gpus):
        reason = f"it asks for {plural(amount, 'GPU')}, and this machine has {len(machine.gpus) or 'none'}"
        raise _NoMatchError(reason, _remedy("RequestGPUs"))
    cards = tuple(machine.gpus)
    if (wanted := job.policy_ad().lookup("RequireGPUs")) and job.get("RequireGPUs") is not None:
        ad = job.ad()
        cards = tuple(c for c in cards if truth(evaluate(wanted, ClassAd(machine.gpus[c], ad), target, now)))
        if len(cards) < amount:
            reason = f"it asks for {plural(amount, 'GPU')} with {unparse(wanted, old=True)}"
            raise _NoMatchError(
                f"{reason}, and this machine has {len(cards) or 'none'}",
                "relax RequireGPUs, which `run` takes from CUDA_VISIBLE_DEVICES",
            )
    return max(1, int(amount * WHOLE_GPU + 1e-6)), cards


def limits_named(job: Job) -> Iterator[tuple[str, float]]:
    """The names and amounts in `ConcurrencyLimits`."""
    for word in job.get("ConcurrencyLimits", "").lower().replace(",", " ").split():
        name, _, amount = word.partition(":")
        yield name, float(amount) if amount.replace(".", "", 1).isdecimal() else 1


def limit_size(name: str, machine: Machine) -> float | None:
    """As in HTCondor, `group.name` falls back on the size set for `group`, and then on `default`."""
    sizes = machine.limits
    return next((sizes[n] for n in (name, name.partition(".")[0], "default") if n in sizes), None)


def _limit_claims(job: Job, machine: Machine, now: float) -> Iterator[Claim]:
    for name, amount in dict(limits_named(job)).items():
        size = limit_size(name, machine)
        if size is not None and amount > size:
            reason = f"it takes {amount:g} of the concurrency limit {name}, whose size is {size:g}"
            raise _NoMatchError(reason, f"raise {name} under [limits] in config.toml")
        if size is not None:
            yield Claim(f"the concurrency limit {name}", amount, size)
    # Admitting a few at a time does not cover jobs that are retried.
    if most := number_of(job, "JobMaterializeLimit", now):
        yield Claim(f"the max_materialize of cluster {job.cluster.id}", 1, max(1, most))


def _user_claims(owner: str, machine: Machine, shape: Shape) -> Iterator[Claim]:
    limits = machine.limits_of(owner)
    for setting, what, amount in (
        ("cpus", "CPUs", shape.cpus),
        ("memory", "MB of memory", shape.megabytes),
        ("gpus", "GPUs", shape.gpu_share / WHOLE_GPU),
        ("running", "running jobs", 1),
    ):
        if amount and setting in limits:
            if amount > limits[setting]:
                reason = f"{owner} may have {limits[setting]:g} {what} at once, and it takes {amount:g}"
                raise _NoMatchError(
                    reason, f"ask for less, or ask an admin to raise `{setting}` under [shared]"
                )
            yield Claim(f"the {what} that {owner} may have at once", amount, limits[setting])


def _resource_claims(job: Job, now: float, target: ClassAd) -> Iterator[Claim]:
    for name in request_names(job):
        # A custom attribute such as RequestedChroot is no request, and is told apart by not being a number.
        amount = None if name.lower() in STANDARD_REQUESTS else number_of(job, name, now, target)
        if amount and amount > 0:
            resource = name[7:].lower()
            has = target.evaluate(resource)
            total = has if isinstance(has, int | float) else 0
            if amount > total:
                reason = f"it asks for {amount:g} of {resource}, and this machine has {total or 'none'}"
                remedy = f"set {resource} under [engines.local.attributes] in config.toml"
                raise _NoMatchError(reason, remedy, is_request=False)
            yield Claim(f"the resource {resource}", amount, total)


def _check_requirements(job: Job, now: float, target: ClassAd) -> None:
    if job.get("Requirements") is None:
        return
    ad = job.policy_ad()
    requirements = ad.lookup("Requirements")
    if requirements is None or truth(evaluate(requirements, ad, target, now)):
        return
    failures = []
    remedy = "change its Requirements"
    for clause in conjuncts(requirements):
        result = evaluate(clause, ad, target, now)
        if truth(result):
            continue
        text = unparse(clause, old=True)
        values = {unparse(node): evaluate(node, ad, target, now) for node in attribute_nodes(clause)}
        shown = ", ".join(
            f"{name} is {format_value(value)}" for name, value in values.items() if name != text
        )
        failures.append(f"{text} is {format_value(result)}" + (f" ({shown})" if shown else ""))
        if any(value is UNDEFINED for value in values.values()):
            remedy = (
                "quote it if it is text, or set the attribute under [engines.local.attributes] in config.toml"
            )
    raise _NoMatchError(
        "this machine fails its requirements: " + "; ".join(failures), remedy, is_request=False
    )
