"""Jobs as a user log tells of them, for `condor_q -userlog`."""

from __future__ import annotations

from jobyard import host
from jobyard.client.results import Ad

from . import userlog
from .view import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, is_active

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jobyard.logs.parse import Logged

_STATUS_AFTER = {
    "submit": IDLE,
    "execute": RUNNING,
    "evict": IDLE,
    "terminate": COMPLETED,
    "abort": REMOVED,
    "suspend": SUSPENDED,
    "continue": RUNNING,
    "hold": HELD,
    "release": IDLE,
}
# An event's attributes, and their names in a job.
_DETAILS = {
    "execute": {"ExecuteHost": "RemoteHost"},
    "terminate": {"ReturnValue": "ExitCode", "TerminatedBySignal": "ExitSignal"},
    "hold": {name: name for name in ("HoldReason", "HoldReasonCode", "HoldReasonSubCode")},
}


def jobs_in_log(path: str) -> list[Ad]:
    # A log names neither the owner nor the program.
    unknown = {"Owner": host.user_name(), "Cmd": "???", "JobPrio": 0, "RemoteWallClockTime": 0.0}
    jobs: dict[tuple[int, int], Ad] = {}
    for event in userlog.LogReader(path).new_events():
        if event.type in _STATUS_AFTER:
            first = {
                "ClusterId": event.cluster,
                "ProcId": event.proc,
                "QDate": int(event.time),
                "JobStatus": IDLE,
            }
            _apply(event, jobs.setdefault((event.cluster, event.proc), unknown | first))
    return [jobs[key] for key in sorted(jobs)]


def _apply(event: Logged, ad: Ad) -> None:
    was_active, now = is_active(ad), int(event.time)
    ad.update(JobStatus=_STATUS_AFTER[event.type], EnteredCurrentStatus=now)
    if is_active(ad) and not was_active:
        ad["JobCurrentStartDate"] = now
    elif was_active and not is_active(ad):
        ad["RemoteWallClockTime"] += now - ad["JobCurrentStartDate"]
    details = _DETAILS.get(event.type, {}).items()
    ad.update((name, event.attrs[logged_name]) for logged_name, name in details if logged_name in event.attrs)
