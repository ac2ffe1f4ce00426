"""Finds the systems on this host, collects from all of them at once, and notes what looks wrong."""

from __future__ import annotations

import importlib
import os
import socket
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from jobyard import __version__
from jobyard.errors import UnavailableError
from jobyard.units import format_megabytes

from ..manifest import HOST, SYSTEMS, Entry, Manifest
from ..secrets import Redact, Secrets
from . import cores
from .runner import Owner, Runner
from .table import Answer, Gathered, Plan

_MODULES = {"jobyard": "yard", "pbs": "pbs", "htcondor": "htcondor", "slurm": "slurm", HOST: "host"}
_HOW_FOUND = {
    "jobyard": "set JOBYARD_HOME to the yard's directory",
    "pbs": "set PBS_CONF_FILE if its configuration is not /etc/pbs.conf",
    "htcondor": "put its commands on PATH, or set CONDOR_CONFIG",
    "slurm": "put its commands on PATH, or set SLURM_CONF",
}
_CHECK_SECONDS = 10.0
_FULL_SHARE = 0.02
_ROOMY_BYTES = 20 << 30


@dataclass(frozen=True)
class Wanted:
    """No `systems` means all that are found."""

    systems: Sequence[str]
    days: int
    pids: Sequence[int]
    seconds: float


class _Context:
    def __init__(self, runner: Runner, system: str, days: int) -> None:
        self._runner, self._system = runner, system
        self.days = days
        year, month, day = time.localtime()[:3]
        self.since = time.mktime((year, month, day - days, 0, 0, 0, 0, 0, -1))

    def ask(self, argv: Sequence[str], seconds: float = 5, env: Mapping[str, str] | None = None) -> Answer:
        return self._runner.ask(argv, seconds, env)

    def report(self, problem: str) -> None:
        self._runner.report(self._system, problem)


def gather(
    wanted: Wanted, folder: Path, staging: Path, secrets: Secrets, progress: Callable[[int, int], None]
) -> tuple[Manifest, Mapping[str, Redact]]:
    """Fills `folder`. The secrets are still in it: the second result says how to redact each file."""
    cores.check_pids(wanted.pids)
    manifest = Manifest(
        time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
        __version__,
        [],
        utc_offset=time.localtime().tm_gmtoff,
        days=wanted.days,
        as_root=os.geteuid() == 0,
    )
    with closing(Runner(folder, staging, wanted.seconds, secrets)) as runner:
        gathering = _Gathering(runner, wanted, secrets)
        runner.tasks.finish(progress)
    plans = gathering.plans
    for system in wanted.systems:
        if plans[system] is None:
            raise UnavailableError(f"found no {system} on this host\n  {_HOW_FOUND[system]}")
    manifest.systems = [system for system in SYSTEMS if plans.get(system)]
    manifest.entries = sorted(runner.entries, key=lambda entry: entry.path)
    for system, plan in plans.items():
        own = {entry.path: entry for entry in manifest.entries if entry.system == system}
        try:
            review = plan.review(Gathered(folder, own)) if plan else None
        except Exception as error:  # odd output is no reason to lose it
            runner.report(system, f"what was collected could not be summed up: {error!r}")
            continue
        if review and review.job_counts is not None:
            manifest.job_counts[system] = dict(review.job_counts)
        for text in review.problems if review else ():
            runner.report(system, text)
    order = list(_MODULES)
    manifest.problems = sorted(
        dict.fromkeys(runner.problems), key=lambda problem: order.index(problem.system)
    )
    return manifest, runner.redactions


class _Gathering:
    """A system's rows start as soon as its plan is known, so that one which hangs holds up no other."""

    def __init__(self, runner: Runner, wanted: Wanted, secrets: Secrets) -> None:
        self.plans: dict[str, Plan | None] = {}
        self._runner, self._wanted, self._secrets = runner, wanted, secrets
        self._systems = list(dict.fromkeys([*(wanted.systems or SYSTEMS), HOST]))
        self._checked: set[object] = set()
        for system in self._systems:
            module = importlib.import_module(f".{_MODULES[system]}", __package__)
            runner.call(partial(self._plan, system, module.plan), partial(self._go_without, system))

    def _plan(self, system: str, make: Callable[[_Context], Plan | None]) -> None:
        plan = make(_Context(self._runner, system, self._wanted.days))
        self._follow(system, plan)

    def _go_without(self, system: str, reason: str) -> None:
        self._runner.report(
            system, f"nothing was collected, since its configuration could not be read: {reason}"
        )
        self._runner.entries.append(Entry(system, system, "failed", reason))
        self._follow(system, Plan(()))

    def _follow(self, system: str, plan: Plan | None) -> None:
        runner = self._runner
        with runner.tasks.lock:
            if system in self.plans:
                return
            self.plans[system] = plan
            if plan:
                runner.add(Owner(system, plan.redact), plan.rows)
                self._check(system, plan)
            if len(self.plans) == len(self._systems):
                context = _Context(runner, HOST, self._wanted.days)
                crashes = cores.plan(
                    context, [plan for plan in self.plans.values() if plan], self._wanted.pids
                )
                runner.add(Owner(HOST, crashes.redact), crashes.rows)

    def _check(self, system: str, plan: Plan) -> None:
        report = partial(self._runner.report, system)

        def call(work: Callable[[], object], subject: str) -> None:
            self._runner.call(work, lambda reason: report(f"{subject}: {reason}"), _CHECK_SECONDS)

        for place in plan.secrets:
            self._runner.call(partial(self._secrets.learn_from, place), lambda reason: None)
        for disk in plan.disks:
            call(partial(self._check_disk, disk, report), f"the disk of {disk} could not be examined")
        for host in set(plan.hosts) - self._checked:
            self._checked.add(host)
            call(partial(_check_name, host, report), f"the host name {host} does not resolve")

    def _check_disk(self, place: Path, report: Callable[[str], None]) -> None:
        try:
            disk, device = os.statvfs(place), place.stat().st_dev
        except (FileNotFoundError, PermissionError):
            return
        with self._runner.tasks.lock:
            if (report, device) in self._checked:
                return
            self._checked.add((report, device))
        free = disk.f_bavail * disk.f_frsize
        if disk.f_bavail < _FULL_SHARE * disk.f_blocks and free < _ROOMY_BYTES:
            report(f"the disk of {place} is full: {format_megabytes(free >> 20)} is free")
        elif disk.f_favail < min(_FULL_SHARE * disk.f_files, 10_000):
            report(f"the disk of {place} is full: {disk.f_favail:,} inodes are free")


def _check_name(host: str, report: Callable[[str], None]) -> None:
    try:
        socket.getaddrinfo(host, None)
    except (socket.gaierror, ValueError):
        report(f"the host name {host} does not resolve")
