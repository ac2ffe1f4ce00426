"""PBS's jobs as ads. With the server down, its accounting and its log tell what became of them."""

from __future__ import annotations

import functools
import itertools
import re
from collections.abc import Iterator

from jobyard.drivers.pbs.records import JobId, Record, seconds_of
from jobyard.model.job import State
from jobyard.model.mirrored import MirroredJob
from jobyard.store.mirror import Mirror

from . import pbs_records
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
    ending,
    indexes_in,
    local_seconds,
    megabytes,
    store_ads,
    whole_number,
    with_own_attributes,
)
from .pbs_records import STAMP, Accounted

_STATUSES = {"H": HELD, **dict.fromkeys("RBE", RUNNING), **dict.fromkeys("SU", SUSPENDED)}
_OVER = ("F", "X", "M")
_DELETED = "91"  # a substate
_SIGNALLED = 256
_TEXTS = frozenset({"Job_Name", "Account_Name", "project", "queue", "euser", "egroup", "comment"})
_OF_AN_ARRAY = ("Job_Name", "Job_Owner", "euser", "egroup", "queue", "project", "Account_Name", "ctime")
_OF_A_RUN = ("Exit_status", "stime", "substate", "comment")
_HOLDERS = {"u": "its user", "o": "an operator", "s": "the system", "p": "a bad password"}
_TYPED_ID = re.compile(r"[0-9]+(?:\[[0-9]*\](?:\..+)?|\.(?![0-9]+$).+)|[0-9]{10,}")
_HOLDS = re.compile(r"Holds (\w+) (set|released) at request of (\S*)|enqueuing into \S+ state H\b")
_ENDINGS = {
    -1: "its start failed",
    -2: "its start failed after its files were staged in",
    -3: "its start failed, and it was to be tried again",
    -4: "pbs_mom was restarted",
    -10: "its user or group is not valid on the node",
    -11: "it was rerun",
    -14: "pbs_mom could not reach another of its nodes",
    -17: "a hook deleted it",
    -18: "a hook had it rerun",
    -24: "it exceeded its ncpus in a burst",
    -25: "it exceeded its ncpus",
    -26: "it exceeded its vmem",
    -27: "it exceeded its mem",
    -28: "it exceeded its cput",
    -29: "it exceeded its walltime",
}


def _place(job: JobId) -> Place:
    return job.number % ID_MODULUS, job.position or 0


def _is_array(job: JobId) -> bool:
    return job.is_array and job.position is None


def _first_host(record: Record) -> str | None:
    return record.get("exec_host", "").partition("/")[0] or None


def _outcome(record: Record) -> Ad:
    if (code := whole_number(record.get("Exit_status"))) is None:
        return {}
    if code > _SIGNALLED:
        return {"ExitBySignal": True, "ExitSignal": code - _SIGNALLED}
    return {"ExitBySignal": False, "ExitCode": code}


def _hold_reason(record: Record) -> str:
    holders = [_HOLDERS[letter] for letter in record.get("Hold_Types", "") if letter in _HOLDERS]
    needs = [each for each in record.get("depend", "").split(",") if each.startswith("after")]
    causes = [holders and f"held by {' and '.join(holders)}", needs and f"it depends on {', '.join(needs)}"]
    return "; ".join(str(each) for each in (*causes, record.get("comment")) if each) or "PBS gives no reason"


class Pbs(Foreign):
    name = source = "pbs"

    def is_present(self) -> bool:
        is_named = bool(self.contents.manifest and "pbs" in self.contents.manifest.systems)
        return is_named or any(map(self.contents.has, ("pbs.conf", "job", "server_priv", "ctime")))

    def job_id(self, typed: str) -> str:
        if not _TYPED_ID.fullmatch(typed.strip()) or not (job := JobId.parse(typed)):
            return typed
        cluster, proc = _place(job)
        return str(cluster) if job.position is None else f"{cluster}.{proc}"

    @functools.cached_property
    def _utc_offset(self) -> int:
        """pbs_snapshot does not record it, but the accounting has one moment in both forms."""
        if self.contents.utc_offset is not None:
            return self.contents.utc_offset
        for line in pbs_records.accounted(self.contents):
            moment = whole_number(line.record.get("stime")) if line.letter == "S" else None
            if moment and (written := local_seconds(line.stamp[:19], STAMP, 0)):
                return round((written - moment) / 900) * 900
        return 0

    @functools.cached_property
    def _seconds(self) -> functools._lru_cache_wrapper[int | None]:
        @functools.lru_cache(4096)
        def seconds(text: str | None) -> int | None:
            if not text or text.isdigit():
                return whole_number(text)
            is_stamp = text[0].isdigit()
            form = STAMP if is_stamp else "%a %b %d %H:%M:%S %Y"
            return local_seconds(text[:19] if is_stamp else text, form, self._utc_offset)

        return seconds

    def _fill(self, mirror: Mirror) -> None:
        has_queue = pbs_records.has_queue(self.contents)
        records: dict[tuple[int, int | None], tuple[JobId, Record]] = {}
        for name, record in pbs_records.listed(self.contents):
            if (job := JobId.parse(name)) and "job_state" in record:
                records.setdefault((job.number, job.position), (job, record))
        for job, record in self._accounted_jobs(with_holds=not has_queue):
            key, is_over = (job.number, job.position), record["job_state"] == "F"
            array = records.get((job.number, None), (job, {}))[1] if job.position is not None else {}
            if key not in records:
                if is_over or array or not has_queue:
                    records[key] = job, {name: array[name] for name in _OF_AN_ARRAY if name in array} | record
            elif is_over and (listed := records[key][1])["job_state"] in _OVER:
                # A subjob that never ran, or whose history is not kept, shows its array's attributes.
                is_a_shell = listed["job_state"] == "X" and "exec_host" not in listed
                own = {name: text for name, text in listed.items() if not (is_a_shell and name in _OF_A_RUN)}
                records[key] = job, record | own
        if not has_queue and (
            self.contents.manifest or any(r["job_state"] != "F" for _, r in records.values())
        ):
            self.contents.warn(
                "qstat did not answer when the snapshot was taken, so PBS's jobs are from its logs"
            )
        ads = {_place(job): self._ad(job, record) for job, record in _without_arrays(records)}
        store_ads(mirror, ads.values(), lambda ad: ad["job_state"] in _OVER)

    def _accounted_jobs(self, with_holds: bool) -> Iterator[tuple[JobId, Record]]:
        jobs: dict[tuple[int, int | None], tuple[JobId, Record]] = {}
        for line in pbs_records.accounted(self.contents):
            if line.letter in ("Q", "S", "R", "E", "D", "A") and (job := JobId.parse(line.job)):
                _follow(jobs.setdefault((job.number, job.position), (job, {"job_state": "Q"}))[1], line)
        for stamp, job, holds in self._holds() if with_holds else ():
            _, record = jobs.get((job.number, job.position), (job, {}))
            if record.get("job_state") in ("Q", "H"):
                record |= {"job_state": "H" if holds else "Q", "Hold_Types": holds, "mtime": stamp}
        return iter(jobs.values())

    def _holds(self) -> Iterator[tuple[str, JobId, str]]:
        """Each hold with its type, and each release with none."""
        for stamp, name, message in pbs_records.said_of_jobs(self.contents):
            if (found := _HOLDS.match(message)) and (job := JobId.parse(name)):
                yield stamp, job, "" if found[2] == "released" else found[1] or "?"

    def _ad(self, job: JobId, record: Record) -> Ad:
        get, state = record.get, record["job_state"]
        started, outcome = self._seconds(get("stime")), _outcome(record)
        status = _STATUSES.get(state, IDLE)
        if state in _OVER:
            never_ran = not outcome and not started and state != "X"
            status = REMOVED if get("substate") == _DELETED or never_ran or state == "M" else COMPLETED
        times = ("obittime", "history_timestamp", "mtime") if state in _OVER else ("mtime", "qtime")
        entered = started if status == RUNNING else None
        entered = entered or next(filter(None, (self._seconds(get(name)) for name in times)), None)
        wall = seconds_of(get("resources_used.walltime", "")) if state in _OVER else None
        ad = {
            "ClusterId": _place(job)[0],
            "ProcId": _place(job)[1],
            "Job_Id": job.whole() if job.position is None else job.task(job.position),
            "JobStatus": status,
            "Owner": get("Job_Owner", "").partition("@")[0] or get("euser"),
            "JobBatchName": get("Job_Name"),
            "Cmd": re.sub(r"</?jsdl[^>]*>", "", get("executable", "")) or get("Job_Name"),
            "QDate": self._seconds(get("ctime") or get("qtime")),
            "EnteredCurrentStatus": entered,
            "JobCurrentStartDate": started if status not in (IDLE, HELD) else None,
            "CompletionDate": entered if status == COMPLETED else None,
            "RemoteWallClockTime": wall,
            "LastRemoteWallClockTime": wall,
            "RemoteUserCpu": seconds_of(get("resources_used.cput", "")),
            "NumJobStarts": whole_number(get("run_count")) or int(bool(started and _first_host(record))),
            "RequestCpus": whole_number(get("Resource_List.ncpus")),
            "RequestGPUs": whole_number(get("Resource_List.ngpus")),
            "RequestMemory": megabytes(get("Resource_List.mem")),
            "MemoryUsage": megabytes(get("resources_used.mem")),
            "LastRemoteHost" if state in _OVER else "RemoteHost": _first_host(record),
            "BatchQueue": get("queue"),
            "HoldReason": _hold_reason(record) if status == HELD else None,
            "RemoveReason": get("comment") if status == REMOVED else None,
            **(outcome if status == COMPLETED else {}),
        }
        return with_own_attributes(ad, record, _TEXTS, "Pbs")

    def _logged(self) -> Iterator[Happening]:
        # Within a second, a hold comes after the submission and before whatever else.
        accounted = [each for line in pbs_records.accounted(self.contents) if (each := self._happening(line))]
        submitted: set[Place] = set()
        for each in accounted:
            if each.type == "submit" and each.place not in submitted:  # it is queued again by each move
                submitted.add(each.place)
                yield each
        last: dict[Place, tuple[int, str]] = {}
        for stamp, job, holds in self._holds():
            moment, place = self._seconds(stamp), _place(job)
            if moment and not _is_array(job) and last.get(place) != (moment, holds):  # PBS may log one twice
                last[place] = moment, holds
                reason = {"HoldReason": _hold_reason({"Hold_Types": holds})} if holds.isalpha() else {}
                yield Happening(moment, place, "hold" if holds else "release", reason)
        yield from (each for each in accounted if each.type != "submit")

    def _happening(self, line: Accounted) -> Happening | None:
        job, moment = JobId.parse(line.job), self._seconds(line.stamp)
        if not (job and moment) or _is_array(job):
            return None
        match line.letter:
            case "Q":
                return Happening(moment, _place(job), "submit", {})
            case "S":
                return Happening(moment, _place(job), "execute", {"ExecuteHost": _first_host(line.record)})
            case "R":
                return Happening(moment, _place(job), "evict", {"Reason": "it was rerun"})
            case "E":
                return Happening(moment, _place(job), "terminate", ending(_outcome(line.record)))
            case "D" | "A":
                return Happening(moment, _place(job), "abort", {"Reason": _deletion(line)})
        return None

    def _answer(self, job: MirroredJob, now: float) -> list[str]:
        name, comment = job.text("Job_Id"), job.text("comment")
        trace, said = f"tracejob '{name}'", f": {comment}" if comment else ""
        match job.state, job.text("job_state"):
            case State.IDLE, "W":
                return [
                    f"waits for its start time, {job.text('Execution_Time') or 'or for files'}{said}",
                    trace,
                ]
            case State.IDLE, _:
                return [f"waits in PBS's queue {job.text('queue') or ''}".rstrip() + said, trace]
            case State.HELD, _:
                return [
                    f"is held: {job.text('HoldReason')}",
                    f"qrls -h {job.text('Hold_Types') or 'u'} '{name}'",
                ]
            case State.RUNNING, "E":
                return ["has ended, and PBS is still copying its output or cleaning up after it", trace]
        reason = super()._answer(job, now)[0]
        if job.state is State.FAILED and (cause := _ENDINGS.get(int(job.number("ExitCode") or 0))):
            reason = f"failed: PBS ended it with Exit_status {job.number('ExitCode')}, since {cause}"
        return [reason] if job.state is State.SUCCEEDED else [reason, trace]

    def _slot_ads(self) -> Iterator[Ad]:
        for name, record in pbs_records.nodes(self.contents):
            ad: Ad = {"Name": name, "Machine": record.get("Mom"), "SlotType": "Partitionable"}
            state = ad["State"] = record.get("state", "")
            for resource, attribute in (("ncpus", "Cpus"), ("ngpus", "GPUs"), ("mem", "Memory")):
                read = megabytes if resource == "mem" else whole_number
                if (total := read(record.get(f"resources_available.{resource}"))) is not None:
                    used = read(record.get(f"resources_assigned.{resource}")) or 0
                    ad |= {f"TotalSlot{attribute}": total, attribute: total - used}
            is_down = re.search("down|unknown|unresolvable|stale", state)
            broken = record.get("comment", "it is down") if is_down else None
            yield ad | {"Offline": "offline" in state, "SlotBrokenReason": broken}


def _deletion(line: Accounted) -> str:
    return line.text.replace("requestor=", "deleted by ")


def _follow(record: Record, line: Accounted) -> None:
    """Brings what is known of a job up to one record of the accounting."""
    if line.letter in ("D", "A"):
        record |= {"job_state": "F", "substate": _DELETED, "comment": _deletion(line), "obittime": line.stamp}
        return
    if line.letter == "Q" and record["job_state"] == "F":  # the number is used again
        record.clear()
    is_deleted = record.get("substate") == _DELETED
    record |= line.record | {"job_state": "F" if is_deleted else {"S": "R", "E": "F"}.get(line.letter, "Q")}
    if line.letter == "R":
        for name in ("Exit_status", "obittime", "exec_host"):
            record.pop(name, None)


def _without_arrays(
    records: dict[tuple[int, int | None], tuple[JobId, Record]],
) -> Iterator[tuple[JobId, Record]]:
    """An array gives way to its subjobs. It stands in for those that wait and are not listed."""
    with_subjobs = {number for number, position in records if position is not None}
    count = len(records)
    for job, record in records.values():
        if not _is_array(job):
            yield job, record
            continue
        state = record["job_state"]
        indexes = record.get("array_indices_remaining") or record.get("array_indices_submitted", "")
        unlisted = (index for index in indexes_in(indexes) if (job.number, index) not in records)
        waiting = [] if state in _OVER else list(itertools.islice(unlisted, MOST_JOBS + 1))
        check_count(count := count + len(waiting))
        common = {name: text for name, text in record.items() if name not in _OF_A_RUN}
        common["job_state"] = state if state in ("H", "W") else "Q"
        yield from ((job._replace(position=index), common) for index in waiting)
        if not waiting and job.number not in with_subjobs:
            yield job, record
