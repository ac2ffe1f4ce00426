"""Reads `qstat -f`. Its JSON is never asked for: that can be invalid, retyped, partial or falsely empty."""

from __future__ import annotations

import re
from typing import NamedTuple

from jobyard.printable import blanked
from jobyard.runner.node.main import NOT_RUN

from ..commands import CommandError
from ..contract import Limits, Phase, Verdict

Record = dict[str, str]
Listed = dict[int | None, Record]
"""One job, by position in its array. None stands for the job or the array itself."""

_HEADING = re.compile(r"(?:Job Id|Server|Queue): (\S+)\s*")
_ATTRIBUTE = re.compile(r"    ([\w.-]+) = (.*)", re.S)
_JOB_ID = re.compile(r"([0-9]{1,18})(?:\[([0-9]{0,9})\])?(\.[\w.@:-]+)?", re.ASCII)
_DURATION = re.compile(r"(?:(?:([0-9]{1,12}):)?([0-9]{1,12}):)?([0-9]{1,12})(?:\.[0-9]*)?")
_DELETED, _MOVED = "91", "94"  # substates
_ENDED_BY_PBS = {
    -29: Verdict.OUT_OF_TIME,
    **dict.fromkeys((-26, -27), Verdict.OUT_OF_MEMORY),
    # For too many CPUs or too much CPU time, or by a hook. Another attempt would fare no better.
    **dict.fromkeys((-17, -19, -24, -25, -28), Verdict.CANCELLED),
    # Its node failed or restarted, or it was to be rerun.
    **dict.fromkeys((-4, -5, -6, -11, -12, -14, -15, -18, -20), Verdict.EVICTED),
}
_LONGEST_REASON = 300


class JobId(NamedTuple):
    """Only the number tells jobs apart: commands differ in how much of the host they print."""

    number: int
    is_array: bool
    position: int | None
    host: str

    @classmethod
    def parse(cls, text: str) -> JobId | None:
        if not (found := _JOB_ID.fullmatch(text.strip())):
            return None
        return cls(int(found[1]), found[2] is not None, int(found[2]) if found[2] else None, found[3] or "")

    def whole(self) -> str:
        return f"{self.number}{'[]' if self.is_array else ''}{self.host}"

    def task(self, index: int) -> str:
        return f"{self.number}[{index}]{self.host}" if self.is_array else self.whole()


class Status(NamedTuple):
    phase: Phase
    reason: str = ""
    verdict: Verdict | None = None


def parse_records(output: bytes) -> dict[str, Record]:
    """By the id or name in each heading. Raises CommandError if the last is cut short."""
    records: dict[str, Record] = {}
    record: Record | None = None
    # Long lines are wrapped, even in the middle of a character.
    for line in output.replace(b"\n\t", b"").decode("utf-8", "replace").split("\n")[:-1]:
        if not line:
            record = None
        elif record is None and (heading := _HEADING.fullmatch(line)):
            record = records.setdefault(heading[1], {})
        elif record is not None and (attribute := _ATTRIBUTE.fullmatch(line)):
            record.setdefault(attribute[1], attribute[2])
    if record is not None or output.rpartition(b"\n")[2]:
        raise CommandError("the answer of qstat is cut short")
    return records


def parse_jobs(output: bytes) -> dict[int, Listed]:
    """By number."""
    jobs: dict[int, Listed] = {}
    for name, record in parse_records(output).items():
        if (job := JobId.parse(name)) is None or "job_state" not in record:
            raise CommandError(f"qstat printed a job that cannot be read: {name[:200]!r}")
        jobs.setdefault(job.number, {})[job.position] = record
    return jobs


def is_named(record: Record, name: str) -> bool:
    """A hook or qalter can change a job's name, but not what it was submitted with."""
    return record.get("Job_Name") == name or name in record.get("Submit_arguments", "").split()


def is_suspended(record: Record) -> bool:
    return record.get("job_state") in ("S", "U")


def _has_own_run(record: Record) -> bool:
    """A subjob that has none, or whose history is not kept, shows its array's Exit_status, often 0."""
    return "run_count" in record or "exec_host" in record


def status_of(record: Record) -> Status:
    state, substate = record["job_state"], record.get("substate")
    comment = blanked(record.get("comment", ""))[:_LONGEST_REASON]
    comment = "" if comment.startswith(("Job Array Began", "Subjob ")) else comment
    if state == "H":
        return Status(Phase.WAITING, "held by PBS" + (f", {comment}" if comment else ""))
    if state in ("Q", "W", "T") or (state, substate) == ("M", _MOVED):
        return Status(Phase.WAITING, comment)
    if is_suspended(record):
        return Status(Phase.ACTIVE, "suspended by PBS")
    if state not in ("F", "X", "M"):
        return Status(Phase.ACTIVE)
    if state == "M":  # it ended on another server
        return Status(Phase.OVER, comment)
    if substate == _DELETED:
        return Status(Phase.OVER, "".join(re.findall(r"terminated by \S+", comment)[:1]), Verdict.CANCELLED)
    if not _has_own_run(record) or not re.fullmatch(r"-?[0-9]{1,9}", record.get("Exit_status", "")):
        return Status(Phase.OVER)
    code = int(record["Exit_status"])
    if code == NOT_RUN and record.get("run_count", "1") != "1":  # this run found its claim taken
        return Status(Phase.OVER, "requeued", Verdict.EVICTED)
    reason = ", ".join([f"Exit_status {code}", *re.findall(r"exceeded resource \w+", comment)[:1]])
    # Even 0 is no success: PBS also records it for a job that was killed while pbs_mom was restarted.
    return Status(Phase.OVER, reason, _ENDED_BY_PBS.get(code, Verdict.FAILED))


def seconds_of(text: str) -> int | None:
    if not (found := _DURATION.fullmatch(text)):
        return None
    hours, minutes, seconds = map(int, found.groups("0"))
    return (hours * 60 + minutes) * 60 + seconds


def limits_of(server: Record, queues: dict[str, Record], name: str) -> Limits:
    name = name or server.get("default_queue", "")
    sizes = [each.get("max_array_size", "") for each in (server, queues.get(name, {}))]
    array = min((int(size) for size in sizes if size.isdecimal()), default=None)
    return Limits(array, _longest_run(server, queues, name))


def _longest_run(server: Record, queues: dict[str, Record], name: str) -> int | None:
    """A queue's limit stands in place of the server's. A routing queue finds one that allows enough."""
    if name not in queues:
        return None
    own = seconds_of(queues[name].get("resources_max.walltime", ""))
    if not (routes := queues[name].get("route_destinations")):
        return own or seconds_of(server.get("resources_max.walltime", ""))
    others = {other: queue for other, queue in queues.items() if other != name}  # routes can form a loop
    onward = [_longest_run(server, others, route.strip()) for route in routes.split(",")]
    longest = max(filter(None, onward)) if all(onward) else None
    return min(filter(None, (own, longest)), default=None)
