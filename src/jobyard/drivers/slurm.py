"""Slurm, through sbatch, squeue and scancel. It needs no accounting database."""

from __future__ import annotations

import os
import re
import shlex
from collections import defaultdict
from collections.abc import Collection
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.runner.node.layout import BELL

from . import objections
from .commands import CommandError
from .contract import BusyError, Driver, Handle, Limits, Phase, RefusedError, Shipment, Sighting, Verdict
from .depot import TOKEN
from .script import batch_script, orders_of

# The name comes last, since another job's may hold anything, bars too.
_FIELDS = "ArrayJobID:|,ArrayTaskID:|,State:|,exit_code:|,RestartCnt:|,TimeLimit:|,Reason:|,Name:"
_ROW = re.compile(rf"(\d+)\|([^|]*)\|(\w+)\|(\d+)\|(\d+)\|([^|]*)\|(.*)\|[\w-]+\.({TOKEN.pattern})\s*")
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
    r"unable to contact|time[d ]*out|zero bytes|connection|communicat|munge|authenticat|standby|"
    r"unexpected message|I/O error|configuration source|transport endpoint|socket",
    re.I,
)
_GONE = re.compile(r"invalid job id|already (completing|finished)|job is pending|not running", re.I)
# These would take away the name, the numbering or the answer by which jobs are followed.
_RESERVED = re.compile(r"-[JaMW].*|--(job-name|array|clusters?|wait|wrap|test-only)(=.*)?", re.S)
_IDS_A_COMMAND = 500


class Slurm(Driver):
    title = "Slurm"
    programs = ("sbatch", "squeue", "scancel")
    variables = ("SLURM_CONF", "SLURM_CONF_SERVER", "SBATCH_ACCOUNT", "SBATCH_PARTITION", "SBATCH_QOS")

    @classmethod
    def objections(cls, config: EngineConfig, ad: dict[str, Any]) -> list[str]:
        objections.refuse_options(config, ad, _RESERVED)
        warnings = objections.of_batch_systems(config.name, ad)
        if ad.get("RequestDisk") and "disk" not in config.translate:
            warnings.append(objections.of_disk(config, "--tmp={}"))
        return warnings

    def limits(self, partition: str) -> Limits:
        """A site may hide either; sbatch then has the last word."""
        array = seconds = None
        if self.commands.has("scontrol"):
            found = re.search(r"^MaxArraySize\s*=\s*(\d+)", self._ask("scontrol", "show", "config"), re.M)
            array = found and max(1, int(found[1]))
        partition = partition or self.commands.environment.get("SBATCH_PARTITION", "")
        if self.commands.has("sinfo") and not self.config.options:  # which may name a QOS with other limits
            rows = [line.split("|") for line in self._ask("sinfo", "--noheader", "--format=%P|%l").split()]
            named = [
                row for row in rows if row[0].rstrip("*") == partition or (not partition and "*" in row[0])
            ]
            seconds = _seconds(named[0][-1]) if named else None
        return Limits(array, seconds)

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
            *self.config.options,
            *request.options,
            f"--job-name={_name(shipment.token)}",
            f"--comment={shipment.label}",
            *([f"--array=0-{last}"] if last else []),
        ]

    def _script(self, shipment: Shipment) -> str:
        index = "$SLURM_ARRAY_TASK_ID" if shipment.tasks[1:] else "0"
        return batch_script(self.config, self.depot, shipment.token, index)

    def describe(self, shipment: Shipment) -> str:
        return f"{shlex.join(self._command(shipment))} <<'END'\n{self._script(shipment)}END\n"

    def submit(self, shipment: Shipment) -> list[str]:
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
        words = ["squeue", "--noheader", "--all", "--array", "--states=all", f"--user={os.getuid()}"]
        return parse_queue(self.commands.run([*words, f"--Format={_FIELDS}"]).checked().text)

    def cancel(self, handles: list[Handle]) -> None:
        self._scancel([], handles)

    def ring(self, handles: list[Handle]) -> None:
        self._scancel(["--batch", f"--signal={BELL}"], handles)

    def _scancel(self, options: list[str], handles: list[Handle]) -> None:
        ids = defaultdict(list)
        for handle in handles:
            ids[handle.token].append(handle.id)
        for token, listed in ids.items():
            for start in range(0, len(listed), _IDS_A_COMMAND):
                # The name keeps it from a job that has been given the same id since.
                words = [
                    "scancel",
                    f"--name={_name(token)}",
                    *options,
                    *listed[start : start + _IDS_A_COMMAND],
                ]
                answer = self.commands.run(words)
                if answer.code and not all(map(_GONE.search, answer.errors.splitlines())):
                    raise CommandError(answer.complaint)


def _name(token: str) -> str:
    return f"jobyard.{token}"


def parse_queue(text: str) -> list[Sighting]:
    sightings = []
    for line in text.split("\n"):
        if row := _ROW.fullmatch(line):
            sightings.append(_sighting(*row.groups()))
        elif re.search(rf"\|jobyard\.{TOKEN.pattern}\s*$", line):
            raise CommandError(f"squeue printed a line that cannot be read: {line[:200]!r}")
    return sightings


def _sighting(
    job: str, task: str, state: str, code: str, restarts: str, limit: str, why: str, token: str
) -> Sighting:
    verdict = _VERDICTS.get(state)
    phase = Phase.WAITING if state in _WAITING else Phase.OVER if verdict else Phase.ACTIVE
    reason = why if why != "None" else ""
    if int(restarts) and phase is not Phase.ACTIVE:  # whatever it says now is of a run that was not ours
        verdict, reason = Verdict.EVICTED, "requeued" + (f", {reason}" if "held" in reason.lower() else "")
    elif phase is Phase.OVER:
        verdict = Verdict.FAILED if verdict is Verdict.SUCCEEDED and int(code) else verdict
        reason = state + (f", {reason}" if state == "FAILED" and reason else "")
    index, job_id = (int(task), f"{job}_{task}") if task.isdigit() else (0, job)
    return Sighting(token, index, job_id, phase, reason, verdict, _seconds(limit))


def _seconds(text: str) -> int | None:
    if not (found := _DURATION.fullmatch(text)):
        return None
    days, hours, minutes, seconds = map(int, found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
