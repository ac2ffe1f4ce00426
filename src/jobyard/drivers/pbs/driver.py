"""Submits, follows and ends jobs. One qstat asks about all of them, by their ids."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import shlex
import stat
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.errors import InputError
from jobyard.runner.node.layout import BELL

from ..commands import CommandError, Commands
from ..contract import BusyError, Driver, Handle, Limits, Phase, RefusedError, Shipment, Sighting, Verdict
from ..depot import Depot
from ..script import batch_script, orders_of
from . import qsub, records
from .records import JobId, Listed, Record, Status
from .roster import Entry, read_roster, write_roster
from .server import Server, heard, ids_in
from .traces import Traces, noting_a_rerun

_FULL = re.compile(
    r"would exceed .*limit|maximum number of jobs|array job exceeds .* size limit|resource temporarily", re.I
)
_CONF_BYTES = 65536
_WISH_SECONDS = 1.0
_RING_SECONDS = 5.0
_NEVER_STARTED = Status(Phase.OVER, "or it could not start; PBS has no record of which", Verdict.CANCELLED)


class Pbs(Driver):
    title = "PBS"
    programs = ("qsub", "qstat", "qselect", "qdel", "qsig")
    variables = (
        *("PBS_CONF_FILE", "PBS_EXEC", "PBS_HOME", "PBS_SERVER", "PBS_DEFAULT", "PBS_SERVER_HOST_NAME"),
        *("PBS_PRIMARY", "PBS_SECONDARY", "PBS_BATCH_SERVICE_PORT", "PBS_AUTH_METHOD", "PBS_ENCRYPT_METHOD"),
    )

    def __init__(self, config: EngineConfig, commands: Commands, depot: Depot) -> None:
        super().__init__(config, commands, depot)
        self._server = Server(commands)
        # pbs_mom cannot see root's processes, so it takes any signal to such a job as the job's end.
        self._can_ring = os.getuid() != 0

    @classmethod
    def objections(cls, config: EngineConfig, ad: dict[str, Any]) -> list[str]:
        return qsub.objections_to(config, ad)

    @classmethod
    def usual_folders(cls, environment: Mapping[str, str]) -> list[str]:
        conf = environment.get("PBS_CONF_FILE") or "/etc/pbs.conf"
        prefix = environment.get("PBS_EXEC") or _prefix_in(conf)
        return [f"{prefix.rstrip('/')}/bin"] if prefix else []

    def limits(self, partition: str) -> Limits:
        """A site may hide them; qsub then has the last word."""
        server = next(iter(self._server.listing("-B").values()), {})
        is_known = "partition" not in self.config.translate and not qsub.names_a_queue(self.config.options)
        return records.limits_of(server, self._server.listing("-Q") if is_known else {}, partition)

    def _script_path(self, shipment: Shipment) -> str:
        return f"{self.depot.folder(shipment.token)}/script"

    def _script(self, shipment: Shipment) -> str:
        index = "$PBS_ARRAY_INDEX" if shipment.tasks[1:] else "0"
        first, rest = batch_script(self.config, self.depot, shipment.token, index).split("\n", 1)
        return f"{first}\n{noting_a_rerun(self.depot.folder(shipment.token), index)}\n{rest}"

    def _command(self, shipment: Shipment) -> list[str]:
        last = len(shipment.tasks) - 1
        shell = self._script(shipment).partition("\n")[0].removeprefix("#!").split()
        return [
            # Without -f, qsub leaves a daemon that could submit after we have given up on it.
            *("qsub", "-f", "-m", "n", "-o", "/dev/null", "-e", "/dev/null"),
            *qsub.options_for(self, shipment.request),
            *("-N", _name(shipment.token)),
            *(("-J", f"0-{last}") if last else ()),  # PBS refuses an array of one
            # A script given to qsub would run under a login shell, whose exit PBS takes for the job's.
            *("--", *shell, self._script_path(shipment)),
        ]

    def describe(self, shipment: Shipment) -> str:
        path, script = shlex.quote(self._script_path(shipment)), self._script(shipment)
        return f"cat >{path} <<'END'\n{script}END\n{shlex.join(self._command(shipment))}\n"

    def submit(self, shipment: Shipment) -> list[str]:
        try:
            command = self._command(shipment)
        except InputError as error:
            raise RefusedError(str(error).partition("\n")[0]) from None
        if not self._can_ring:
            for task in shipment.tasks:
                task.launch["wish_seconds"] = _WISH_SECONDS
        self.depot.stock(shipment.token, orders_of(shipment))
        with open(self._script_path(shipment), "wb") as file:
            file.write(self._script(shipment).encode("utf-8", "surrogateescape"))
        answer = self.commands.run(command)
        count = len(shipment.tasks)
        if jobs := [job for job in ids_in(answer) if job.is_array == (count > 1)]:
            self._roster[shipment.token] = Entry(jobs[-1], count, shipment.request.seconds or None)
            self._save_roster()
            return [jobs[-1].task(index) for index in range(count)]
        if not heard(answer).code:
            raise CommandError(f"qsub printed no job id: {answer.complaint}")
        complaint = answer._replace(errors=answer.errors.partition("usage:")[0]).complaint
        raise (BusyError if _FULL.search(complaint) else RefusedError)(complaint)

    @functools.cached_property
    def _roster(self) -> dict[str, Entry]:
        """A job stays in it until it has left the queue, even after its token is forgotten."""
        return read_roster(f"{self.depot.path}/pbs-jobs.json")

    def _save_roster(self) -> None:
        write_roster(f"{self.depot.path}/pbs-jobs.json", self._roster)

    def poll(self, tokens: Collection[str], in_doubt: bool) -> list[Sighting]:
        roster, before = self._roster, Traces(self.depot)
        saved = dict(roster)
        for token in tokens:
            if token not in roster and (job := self._server.find(_name(token))):
                roster[token] = Entry(job, 1, None)
            before.look(token)
        if not tokens and not roster:  # the question is only whether the server is back
            self.commands.run(["qstat", "-B"]).checked()
        jobs = self._server.jobs([entry.job for entry in roster.values()])
        sightings, after = [], Traces(self.depot)
        for token, entry in list(roster.items()):
            listed = _own(jobs, entry.job, token)
            if not listed and token not in tokens:
                del roster[token]
                continue
            if listed:
                entry = roster[token] = _updated(entry, listed[None])
            seen = list(self._sight(token, entry, listed, before, after))
            if token in tokens or any(each.phase is not Phase.OVER for each in seen):
                sightings += seen
            else:
                del roster[token]
        if roster != saved:
            self._save_roster()
        return sightings

    def _sight(
        self, token: str, entry: Entry, listed: Listed, before: Traces, after: Traces
    ) -> Iterator[Sighting]:
        for index in range(entry.tasks):
            record = listed.get(index if entry.job.is_array else None, {})
            status = records.status_of(record) if record else None
            if not record and listed and records.status_of(listed[None]).phase is not Phase.OVER:
                status = Status(Phase.WAITING)  # a subjob is not gone while its array is there
            elif status and status.phase is Phase.WAITING and before.is_claimed(token, index):
                status = Status(Phase.WAITING, "requeued", Verdict.EVICTED)  # a subjob shows no sign of it
            elif not status or (status.phase is Phase.OVER and not status.verdict):
                ending = after.ending(token, index, entry.seconds)
                if not status or after.is_claimed(token, index):
                    status = ending or status
                elif self._server.has_history:
                    status = status._replace(verdict=Verdict.CANCELLED)  # a run would have left a record
                else:
                    status = ending or _NEVER_STARTED
            if status:
                seconds = records.seconds_of(record.get("Resource_List.walltime", "")) or None
                job_id, is_suspended = entry.job.task(index), records.is_suspended(record)
                yield Sighting(token, index, job_id, *status, seconds, is_suspended=is_suspended)

    def cancel(self, handles: list[Handle]) -> None:
        """qdel cannot be told a name, so each id is first seen to be still ours."""
        doomed: dict[tuple[str, JobId], set[int | None]] = defaultdict(set)
        for handle in handles:
            if job := JobId.parse(handle.id):
                doomed[handle.token, job._replace(position=None)].add(job.position)
        jobs, ids = self._server.jobs([job for _, job in doomed]), []
        for (token, job), positions in doomed.items():
            listed = _own(jobs, job, token)
            live = {n for n, record in listed.items() if records.status_of(record).phase is not Phase.OVER}
            is_complete = len(listed) > _updated(Entry(job, 1, None), listed.get(None, {})).tasks
            if live and (not job.is_array or (is_complete and live <= {None, *positions})):
                ids.append(job.whole())
            elif live:
                ids += (job.task(n) for n in positions if n is not None and (n in live or n not in listed))
        self._server.tell(["qdel"], ids)

    def ring(self, handles: list[Handle]) -> None:
        if self._can_ring:
            ids = [handle.id for handle in handles if JobId.parse(handle.id)]
            self._server.tell(["qsig", "-s", str(BELL)], ids, _RING_SECONDS)


def _name(token: str) -> str:
    return f"jobyard.{token}"


def _own(jobs: dict[int, Listed], job: JobId, token: str) -> Listed:
    """Nothing if its number has been given to another job since."""
    listed = jobs.get(job.number, {})
    return listed if records.is_named(listed.get(None, {}), _name(token)) else {}


def _updated(entry: Entry, record: Record) -> Entry:
    last = re.fullmatch(r"0-([0-9]{1,5})(%[0-9]+)?", record.get("array_indices_submitted", ""))
    seconds = records.seconds_of(record.get("Resource_List.walltime", ""))
    return Entry(entry.job, int(last[1]) + 1 if last else entry.tasks, seconds or entry.seconds)


def _prefix_in(path: str) -> str:
    """A manager that is root reads for its users only what they could read themselves."""
    with contextlib.suppress(OSError):
        mode = os.stat(path).st_mode
        if stat.S_ISREG(mode) and (mode & stat.S_IROTH or os.geteuid()):
            with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
                values = re.findall(rb"^[ \t]*PBS_EXEC=([^\0\n:]*)$", file.read(_CONF_BYTES) or b"", re.M)
            return os.fsdecode(values[-1].strip()) if values else ""
    return ""
