"""Slurm, through sbatch, squeue and scancel. It needs no accounting database."""

from __future__ import annotations

import math
import os
import re
import shlex
import time
from collections import defaultdict
from collections.abc import Collection
from typing import Any, NamedTuple

from jobyard.config.engines import EngineConfig
from jobyard.runner.node.layout import BELL

from . import objections
from .commands import CommandError
from .contract import BusyError, Driver, Handle, Limits, Phase, RefusedError, Shipment, Sighting, Verdict
from .depot import TOKEN
from .script import batch_script, orders_of

# The name comes last, since another job's may hold anything, bars too.
_FIELDS = (
    "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,RestartCnt:|,TimeLimit:|,PreemptTime:|,Reason:|,Name:"
)
_ROW = re.compile(
    rf"(\d+)\|([^|]*)\|(\w+)\|(\d+)\|(\d+)\|([^|]*)\|([^|]*)\|(.*)\|[\w-]+\.({TOKEN.pattern})\s*"
)
_DURATION = re.compile(r"(?:(\d+)-)?(?:(\d+):)?(\d+):(\d+)")
_WAITING = frozenset({"PENDING", "REQUEUED", "REQUEUE_HOLD", "REQUEUE_FED", "RESV_DEL_HOLD", "SPECIAL_EXIT"})
_VERDICTS = {
    "COMPLETED": Verdict.SUCCEEDED,
    "FAILED": Verdict.FAILED,
    "CANCELLED": Verdict.CANCELLED,
    "DEADLINE": Verdict.CANCELLED,
    "TIMEOUT": Verdict.OUT_OF_TIME,
    "OUT_OF_MEMORY": Verdict.OUT_OF_MEMORY,
    "PREEMPTED": Verdict.EVICTED,
    "NODE_FAIL": Verdict.EVICTED,
    "BOOT_FAIL": Verdict.EVICTED,
}
_FULL = re.compile(
    r"MaxSubmit|GrpSubmit|temporarily unable|temporarily unavailable|job record|queue full", re.I
)
_NO_ANSWER = re.compile(
    r"unable to contact|timed out|zero bytes were|connection (failure|refused|reset)|munge \w+code|"
    r"authentication error|authentication credential|standby mode|unexpected message|I/O error writing|"
    r"configuration source|transport endpoint",
    re.I,
)
_GONE = re.compile(r"invalid job id|already (completing|finished)|job is pending|not running", re.I)
# These would take away the name, the numbering or the answer by which jobs are followed.
_RESERVED = re.compile(
    r"-[JaMWVh].*|--(j[\w-]*|ar\w*|cl\w*|wait|wr\w*|te[\w-]*|vers\w*|he(lp?)?|usa\w*)(=.*)?", re.S
)
_RING_SECONDS = 5.0  # scancel does not return while the job is suspended
_SETTINGS_SECONDS = 600.0
_IDS_A_COMMAND = 1000
_LONGEST_WORD = 100_000


class Slurm(Driver):
    title = "Slurm"
    programs = ("sbatch", "squeue", "scancel")
    variables = ("SLURM_CONF", "SLURM_CONF_SERVER", "SBATCH_ACCOUNT", "SBATCH_PARTITION", "SBATCH_QOS")

    _settings_text, _settings_at = "", -math.inf

    @classmethod
    def objections(cls, config: EngineConfig, ad: dict[str, Any]) -> list[str]:
        objections.refuse_options(config, ad, _RESERVED)
        warnings = objections.of_batch_systems(config.name, ad)
        if ad.get("RequestDisk") and "disk" not in config.translate:
            warnings.append(objections.of_disk(config, "--tmp={}"))
        return warnings

    def limits(self, partition: str) -> Limits:
        """A site may hide either; sbatch then has the last word."""
        found = re.search(r"^MaxArraySize\s*=\s*(\d+)", self._settings(), re.M)
        array, seconds = found and max(1, int(found[1])), None
        partition = partition or self.commands.environment.get("SBATCH_PARTITION", "")
        if self.commands.has("sinfo") and not self.config.options:  # which may name a QOS with other limits
            rows = [line.split("|") for line in self._ask("sinfo", "--noheader", "--format=%P|%l").split()]
            named = [
                row for row in rows if row[0].rstrip("*") == partition or (not partition and "*" in row[0])
            ]
            seconds = _seconds(named[0][-1]) if named else None
        return Limits(array, seconds)

    def _settings(self) -> str:
        if time.monotonic() > self._settings_at + _SETTINGS_SECONDS and self.commands.has("scontrol"):
            self._settings_text, self._settings_at = self._ask("scontrol", "show", "config"), time.monotonic()
            # In a grace time it signals only the steps, and a script goes on as if they had finished.
            self.preempts_quietly = bool(
                re.search(r"^PreemptType\s*=\s*preempt/(?!none)", self._settings_text, re.M)
            )
        return self._settings_text

    def _ask(self, *words: str) -> str:
        answer = self.commands.run(words)
        if answer.code and _NO_ANSWER.search(answer.errors):
            raise CommandError(answer.complaint)
        return "" if answer.code else answer.text

    def _command(self, shipment: Shipment) -> list[str]:
        request, last = shipment.request, len(shipment.tasks) - 1
        minutes = -(-request.seconds // 60)
        return [
            *("sbatch", "--parsable", "--output=/dev/null", "--chdir=/"),
            *self.translated("cpus", request.cpus, ["--ntasks=1", f"--cpus-per-task={request.cpus}"]),
            *self.translated("memory", request.megabytes, [f"--mem={request.megabytes}M"]),
            *self.translated("gpus", request.gpus, [f"--gres=gpu:{request.gpus}"]),
            *self.translated("disk", request.disk_megabytes, []),
            *self.translated("time", minutes, [f"--time={minutes}"]),
            *self.translated("partition", request.partition, [f"--partition={request.partition}"]),
            *self.translated("account", request.account, [f"--account={request.account}"]),
            f"--job-name={_name(shipment.token)}",
            f"--comment={shipment.label}",
            *([f"--array=0-{last}"] if last else []),
            *self.config.options,  # last, so that one which lacks its value cannot take ours for it
            *request.options,
        ]

    def _script(self, shipment: Shipment) -> str:
        index = "$SLURM_ARRAY_TASK_ID" if shipment.tasks[1:] else "0"
        return batch_script(self.config, self.depot, shipment.token, index)

    def describe(self, shipment: Shipment) -> str:
        return f"{shlex.join(self._command(shipment))} <<'END'\n{self._script(shipment)}END\n"

    def submit(self, shipment: Shipment) -> list[str]:
        if word := next(filter(_RESERVED.fullmatch, shipment.request.options), None):
            raise RefusedError(f"with {word}, jobyard could not follow the job")
        self.depot.stock(shipment.token, orders_of(shipment))
        script = self._script(shipment).encode("utf-8", "surrogateescape")
        answer = self.commands.run(self._command(shipment), script)
        if found := re.search(r"^(?:Submitted batch job )?(\d+)(?:;\S+)?\s*$", answer.text, re.M):
            count = len(shipment.tasks)
            return [f"{found[1]}_{index}" for index in range(count)] if count > 1 else [found[1]]
        if not answer.code or _NO_ANSWER.search(answer.errors):
            raise CommandError(answer.complaint)
        if _FULL.search(answer.errors) or "job array specification" in answer.errors:
            raise BusyError(answer.complaint)
        raise RefusedError(answer.complaint)

    def poll(self, tokens: Collection[str], in_doubt: bool) -> list[Sighting]:
        self._settings()
        words = ["squeue", "--noheader", "--all", "--array", "--states=all", f"--user={os.getuid()}"]
        return parse_queue(self.commands.run([*words, f"--Format={_FIELDS}"]).checked().text)

    def cancel(self, handles: list[Handle]) -> None:
        # An id may have been given out again. `scancel --name` would check that, but given one task of a
        # waiting array it cancels them all.
        names = ",".join(sorted({_name(handle.token) for handle in handles}))
        words = ["squeue", "--noheader", "--all", "--array", f"--user={os.getuid()}", "--format=%i %j"]
        listed = self.commands.run([*words, f"--name={names}"] if len(names) < _LONGEST_WORD else words)
        ours = set(listed.checked().text.splitlines())
        self._scancel([], [each.id for each in handles if f"{each.id} {_name(each.token)}" in ours], math.inf)

    def ring(self, handles: list[Handle]) -> None:
        self._scancel(["--batch", f"--signal={BELL}"], [each.id for each in handles], _RING_SECONDS)

    def _scancel(self, options: list[str], ids: list[str], seconds: float) -> None:
        for start in range(0, len(ids), _IDS_A_COMMAND):
            tasks = defaultdict(list)
            for job, _, task in (each.partition("_") for each in ids[start : start + _IDS_A_COMMAND]):
                tasks[job].append(task)
            words = [f"{job}_[{','.join(some)}]" if all(some) else job for job, some in tasks.items()]
            answer = self.commands.run(["scancel", *options, *words], seconds=seconds)
            if answer.code and not all(map(_GONE.search, answer.errors.splitlines())):
                raise CommandError(answer.complaint)


def _name(token: str) -> str:
    return f"jobyard.{token}"


def parse_queue(text: str) -> list[Sighting]:
    sightings = []
    for line in text.split("\n"):
        if row := _ROW.fullmatch(line):
            sightings.append(_sighting(_Row(*row.groups())))
        elif re.search(rf"\|jobyard\.{TOKEN.pattern}\s*$", line):
            raise CommandError(f"squeue printed a line that cannot be read: {line[:200]!r}")
    return sightings


class _Row(NamedTuple):
    job: str
    task: str
    state: str
    code: str
    restarts: str
    limit: str
    preempted: str
    why: str
    token: str


def _sighting(row: _Row) -> Sighting:
    verdict = _VERDICTS.get(row.state)
    phase = Phase.WAITING if row.state in _WAITING else Phase.OVER if verdict else Phase.ACTIVE
    reason = row.why if row.why != "None" else ""
    if phase is Phase.ACTIVE:
        reason = row.state
    elif int(row.restarts) and re.match("JobHeld|job.requeued.in.held", reason):
        verdict, reason = Verdict.CANCELLED, "requeued and held"
    elif int(row.restarts):  # whatever it says now is of a run that was not ours
        verdict, reason = Verdict.EVICTED, "requeued" + (f", {reason}" if "held" in reason else "")
    elif phase is Phase.OVER and row.preempted[:1].isdigit():
        verdict, reason = Verdict.EVICTED, "PREEMPTED"
    elif phase is Phase.OVER:
        verdict = Verdict.FAILED if verdict is Verdict.SUCCEEDED and int(row.code) else verdict
        reason = row.state + (f", {reason}" if row.state == "FAILED" and reason else "")
    index, job_id = (int(row.task), f"{row.job}_{row.task}") if row.task.isdigit() else (0, row.job)
    is_suspended = row.state in ("SUSPENDED", "STOPPED")
    return Sighting(row.token, index, job_id, phase, reason, verdict, _seconds(row.limit), [], is_suspended)


def _seconds(text: str) -> int | None:
    if not (found := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = map(int, found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
