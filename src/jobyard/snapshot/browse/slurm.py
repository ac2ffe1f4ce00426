"""Slurm's jobs as ads, from `scontrol show job`, `sacct` and the completion log."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator

from jobyard.model.job import State
from jobyard.model.mirrored import MirroredJob
from jobyard.store.mirror import Mirror

from .contents import MOST_JOBS
from .foreign import (
    COMPLETED,
    HELD,
    ID_MODULUS,
    IDLE,
    REMOVED,
    RUNNING,
    SUSPENDED,
    Ad,
    Foreign,
    Happening,
    Place,
    check_count,
    indexes_in,
    local_seconds,
    megabytes,
    store_ads,
    whole_number,
    with_own_attributes,
)

Record = dict[str, str]

_JOBS, _NODES = "slurm/scontrol_show_job.out", "slurm/scontrol_show_node.out"
_SACCT, _COMPLETIONS = "slurm/sacct.out", "slurm/jobcomp.txt"
_NAME = re.compile(r"(?:^|\s)([A-Z][\w:/]*)=")
# Users' text, which may look like other fields.
_FREE_TEXT = re.compile(r"(?m)^ +(Command|WorkDir|Std(?:Err|In|Out)|\w*Comment|SubmitLine|Reason)=(.*)")
_SHOWN_NAME = re.compile(r"(?s) JobName=(.{0,4096}?)(?=\n   UserId=)")
_COMPLETED_NAME = re.compile(r" Name=(.*)(?= JobState=\w+ Partition=)")
_NOTHING = ("", "(null)", "None", "N/A", "Unknown", "None assigned")
_AS_IN_SCONTROL = {
    "JobIDRaw": "JobId",
    "User": "UserId",
    "Group": "GroupId",
    "State": "JobState",
    "NNodes": "NumNodes",
    "Submit": "SubmitTime",
    "Start": "StartTime",
    "End": "EndTime",
    "ReqCPUS": "NumCPUs",
    "ProcCnt": "NumCPUs",
    "NodeCnt": "NumNodes",
    "Tres": "TRES",
}
_STATUSES = {
    **dict.fromkeys(("RUNNING", "COMPLETING", "CONFIGURING", "SIGNALING", "STAGE_OUT", "RESIZING"), RUNNING),
    **dict.fromkeys(("SUSPENDED", "STOPPED"), SUSPENDED),
    **dict.fromkeys(("REQUEUE_HOLD", "SPECIAL_EXIT", "RESV_DEL_HOLD"), HELD),
    **dict.fromkeys(("PENDING", "REQUEUED", "REQUEUE_FED"), IDLE),
    **dict.fromkeys(("CANCELLED", "REVOKED"), REMOVED),
}
_ENDINGS = {
    "TIMEOUT": "it reached its time limit",
    "OUT_OF_MEMORY": "it ran out of memory",
    "NODE_FAIL": "one of its nodes failed",
    "BOOT_FAIL": "a node did not boot",
    "PREEMPTED": "it was preempted",
    "DEADLINE": "it missed its deadline",
}
_WAITS = {
    "Resources": "too little is free",
    "Priority": "jobs with a higher priority are ahead of it",
    "Dependency": "the jobs that it depends on have not ended",
    "DependencyNeverSatisfied": "a job that it depends on failed, so it will never start",
    "BeginTime": "its start time has not come",
    "JobArrayTaskLimit": "its array may run no more at once",
    "PartitionNodeLimit": "its partition has too few nodes",
    "PartitionTimeLimit": "its partition does not allow so much time",
    "PartitionDown": "its partition is down",
}
_TEXTS = frozenset({"JobName", "Account", "Partition", "QOS", "UserId", "GroupId", "Comment", "ArrayTaskId"})
_TASK = re.compile(r"([0-9]{1,10})[_+](?:([0-9]{1,9})|\[([^\]]*)\]?)")
_DURATION = re.compile(r"(?:([0-9]{1,6})-)?(?:([0-9]{1,6}):)?([0-9]{1,2}):([0-9]{2})(?:\.[0-9]+)?")


def _fields(text: str) -> Record:
    _, *parts = _NAME.split(text)
    pairs = list(zip(parts[::2], parts[1::2], strict=True))  # the first of a name is Slurm's own
    return {name: value.partition("\n")[0].strip() for name, value in reversed(pairs)}


def _shown(block: str) -> Record:
    name = {"JobName": found[1]} if (found := _SHOWN_NAME.search(block, 0, 8192)) else {}
    block = _SHOWN_NAME.sub("", block, 1) if name else block
    free = dict(reversed(_FREE_TEXT.findall(block))) | name
    return _fields(_FREE_TEXT.sub("", block)) | free


def _duration(text: str | None) -> int | None:
    if not (found := _DURATION.fullmatch(text or "")):
        return None
    days, hours, minutes, seconds = map(int, found.groups("0"))
    return ((days * 24 + hours) * 60 + minutes) * 60 + seconds


def _places(record: Record) -> Iterator[Place]:
    """One record stands for all the tasks of an array that wait."""
    for first, index in (("ArrayJobId", "ArrayTaskId"), ("HetJobId", "HetJobOffset")):
        if (number := whole_number(record.get(first))) and index in record:
            return ((number % ID_MODULUS, each) for each in indexes_in(record[index].partition("%")[0]))
    number = whole_number(record.get("JobId"))
    return iter([(number % ID_MODULUS, 0)] if number else [])


def _state(record: Record) -> str:
    return record.get("JobState", "").partition(" ")[0]


def _is_over(state: str) -> bool:
    return _STATUSES.get(state, COMPLETED) in (COMPLETED, REMOVED)


def _outcome(record: Record) -> Ad:
    code, _, signal = record.get("ExitCode", "").partition(":")
    if whole_number(signal) and _state(record) != "OUT_OF_MEMORY":  # whose "signal" is 125
        return {"ExitBySignal": True, "ExitSignal": int(signal)}
    if not whole_number(code) and _state(record) != "COMPLETED":
        return {"ExitBySignal": True}  # Slurm ended it, and 0 would pass for a success
    return {"ExitBySignal": False, "ExitCode": whole_number(code)}


class Slurm(Foreign):
    name = source = "slurm"

    def is_present(self) -> bool:
        return self.contents.has("slurm")

    def job_id(self, typed: str) -> str:
        if (task := _TASK.fullmatch(typed.strip())) and task[2]:
            return f"{int(task[1]) % ID_MODULUS}.{task[2]}"
        return self._own_numbers.get(typed.strip(), typed)

    @functools.cached_property
    def _own_numbers(self) -> dict[str, str]:
        """Each task of an array has a JobId of its own too. It is filled with the mirror."""
        return {}

    def _seconds(self, text: str | None) -> int | None:
        return _local(text, self.contents.utc_offset or 0)

    def _fill(self, mirror: Mirror) -> None:
        has_queue, records = self.contents.is_whole(_JOBS), dict[Place, Record]()
        for is_shown, record in itertools.chain(
            zip(itertools.repeat(False), itertools.chain(self._completions(), self._accounted())),
            zip(itertools.repeat(True), self._blocks(_JOBS, "JobId=")),
        ):
            record = {
                name: text for name, text in record.items() if text not in _NOTHING or name == "JobName"
            }
            if "JobState" in record and (is_shown or not has_queue or _is_over(_state(record))):
                for place in itertools.islice(_places(record), MOST_JOBS + 1):
                    earlier = records.get(place, {})
                    is_same_run = earlier and earlier.get("StartTime") == record.get("StartTime")
                    records[place] = earlier | record if is_same_run else record
                check_count(len(records))
        if not has_queue:
            rest = "as its accounting had it" if self.contents.is_whole(_SACCT) else "missing"
            self.contents.warn(
                f"scontrol did not answer when the snapshot was taken, so Slurm's queue is {rest}"
            )
        for (cluster, proc), record in records.items():
            if record.get("JobId", str(cluster)) != str(cluster):
                self._own_numbers[record["JobId"]] = f"{cluster}.{proc}"
        ads = (self._ad(place, record) for place, record in sorted(records.items()))
        store_ads(mirror, ads, lambda ad: ad["JobStatus"] in (COMPLETED, REMOVED))

    def _blocks(self, name: str, start: str) -> Iterator[Record]:
        for piece in self.contents.pieces(name, b"\n\n"):
            for block in ("\n\n" + piece.decode("utf-8", "surrogateescape")).split(f"\n\n{start}")[1:]:
                yield _shown(start + block)

    def _completions(self) -> Iterator[Record]:
        for line in self.contents.lines(_COMPLETIONS):
            name = {"JobName": found[1]} if (found := _COMPLETED_NAME.search(line)) else {}
            fields = _fields(_COMPLETED_NAME.sub("", line, 1))
            yield {_AS_IN_SCONTROL.get(key, key): text for key, text in fields.items()} | name

    def _accounted(self) -> Iterator[Record]:
        lines, jobs = self.contents.lines(_SACCT), dict[str, Record]()
        titles = [_AS_IN_SCONTROL.get(title, title) for title in next(lines, "").split("|")]
        for line in lines:
            record = dict(zip(titles, line.split("|", len(titles) - 1), strict=False))
            job, is_step, _ = record.pop("JobID", "").partition(".")
            if not is_step:
                jobs[job] = record
                if task := _TASK.fullmatch(job):
                    names = ("HetJobId", "HetJobOffset") if "+" in job else ("ArrayJobId", "ArrayTaskId")
                    record.update(zip(names, (task[1], task[2] or task[3]), strict=True))
            elif job in jobs:  # only steps have their memory measured
                sizes = (record.get("MaxRSS", ""), jobs[job].get("MaxRSS", ""))
                jobs[job]["MaxRSS"] = max(sizes, key=lambda size: megabytes(size) or 0)
        return iter(jobs.values())

    def _ad(self, place: Place, record: Record) -> Ad:
        get, state = record.get, _state(record)
        status = _STATUSES.get(state, COMPLETED)
        if status == IDLE and re.search("held", get("Reason", ""), re.IGNORECASE):
            status = HELD
        is_over, submitted = _is_over(state), self._seconds(get("SubmitTime"))
        # A job that waits has a StartTime too, which is a forecast.
        started = self._seconds(get("StartTime")) if status not in (IDLE, HELD) and get("NodeList") else None
        ended = self._seconds(get("EndTime")) if is_over else None
        wall = _duration(get("RunTime")) if "RunTime" in record else whole_number(get("ElapsedRaw"))
        wall = ended - started if wall is None and started and ended else wall
        resources = get("ReqTRES") or get("TRES") or ""
        asked = {name: text for name, _, text in (each.partition("=") for each in resources.split(","))}
        program, _, arguments = get("Command", "").partition(" ")
        ad = {
            "ClusterId": place[0],
            "ProcId": place[1],
            "JobStatus": status,
            "Owner": get("UserId", "").partition("(")[0] or None,
            "JobBatchName": get("JobName"),
            "Cmd": program or get("JobName"),
            "Args": arguments or None,
            "Iwd": get("WorkDir"),
            "Out": get("StdOut"),
            "Err": get("StdErr"),
            "QDate": submitted,
            "EnteredCurrentStatus": ended or self._seconds(get("SuspendTime")) or started or submitted,
            "JobCurrentStartDate": started,
            "CompletionDate": ended if status == COMPLETED else None,
            "RemoteWallClockTime": wall if is_over else None,
            "LastRemoteWallClockTime": wall if is_over else None,
            "RemoteUserCpu": _duration(get("TotalCPU")),
            "NumJobStarts": (whole_number(get("Restarts")) or 0) + bool(started),
            "RequestCpus": whole_number(get("NumCPUs", "").partition("-")[0]),
            "RequestGPUs": whole_number(asked.get("gres/gpu")),
            "RequestMemory": megabytes(asked.get("mem") or get("ReqMem"), "m"),
            "MemoryUsage": megabytes(get("MaxRSS")),
            "LastRemoteHost" if is_over else "RemoteHost": get("NodeList"),
            "BatchQueue": get("Partition"),
            "HoldReason": get("Reason", state) if status == HELD else None,
            "RemoveReason": get("JobState", "").lower() if status == REMOVED else None,
            "ExitCode": None,
            **(_outcome(record) if status == COMPLETED else {}),
        }
        return with_own_attributes(ad, record, _TEXTS, "Slurm")

    def _logged(self) -> Iterator[Happening]:
        """The completion log has a line for each run that was requeued, too."""
        for record in self._completions():
            ended = self._seconds(record.get("EndTime"))
            if ended and _STATUSES.get(_state(record)) in (IDLE, HELD):
                for place in itertools.islice(_places(record), 1):
                    yield Happening(ended, place, "evict", {"Reason": "it was requeued"})

    def _answer(self, job: MirroredJob, now: float) -> list[str]:
        name = f"{job.cluster.id}_{job.get('ProcId')}" if job.get("ArrayJobId") else job.get("JobId")
        look, state, cause = f"scontrol show job {name}", job.text("JobState"), job.text("Reason")
        if job.state is State.IDLE:
            because = f": {_WAITS[cause]} ({cause})" if cause in _WAITS else f": {cause}" if cause else ""
            needs = f"; it depends on {job.text('Dependency')}" if job.text("Dependency") else ""
            return [f"waits in Slurm's partition {job.text('Partition')}{because}{needs}", look]
        if job.state is State.HELD:
            return [f"is held: {job.text('HoldReason')}", f"scontrol release {name}"]
        reason, *steps = super()._answer(job, now)
        if job.state is State.FAILED and state in _ENDINGS:
            reason = f"failed: {_ENDINGS[state]} ({state})"
        if job.state is State.SUSPENDED:
            return [reason, f"scontrol resume {name}"]
        return [reason, look] if job.state is State.RUNNING else [reason, *steps]

    def _slot_ads(self) -> Iterator[Ad]:
        for record in self._blocks(_NODES, "NodeName="):
            ad: Ad = {"Name": record.get("NodeName"), "Machine": record.get("NodeHostName")}
            state = ad["State"] = record.get("State", "")
            for whole, used, attribute in (
                ("CPUTot", "CPUAlloc", "Cpus"),
                ("RealMemory", "AllocMem", "Memory"),
            ):
                if (total := whole_number(record.get(whole))) is not None:
                    ad |= {
                        f"TotalSlot{attribute}": total,
                        attribute: total - (whole_number(record.get(used)) or 0),
                    }
            is_down = re.search(r"DOWN|FAIL|DRAIN|NOT_RESPONDING|\*", state.replace("POWERED_DOWN", ""))
            broken = record.get("Reason", "it is down") if is_down else None
            yield ad | {"SlotType": "Partitionable", "SlotBrokenReason": broken}


@functools.lru_cache(4096)
def _local(text: str | None, utc_offset: int) -> int | None:
    return local_seconds(text, "%Y-%m-%dT%H:%M:%S", utc_offset)
