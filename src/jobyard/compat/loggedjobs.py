"""Jobs as a user log tells of them, for `condor_q -userlog`."""

from __future__ import annotations

import re

from jobyard import host
from jobyard.client.results import Ad

from . import userlog
from .view import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, is_active

_STATUS_AFTER = {
    userlog.SUBMIT: IDLE,
    userlog.EXECUTE: RUNNING,
    userlog.EVICT: IDLE,
    userlog.TERMINATE: COMPLETED,
    userlog.ABORT: REMOVED,
    userlog.SUSPEND: SUSPENDED,
    userlog.CONTINUE: RUNNING,
    userlog.HOLD: HELD,
    userlog.RELEASE: IDLE,
}
_DETAILS = {
    userlog.EXECUTE: r"on host: (?P<RemoteHost>.*)",
    userlog.TERMINATE: r"\(return value (?P<ExitCode>\d+)\)|\(signal (?P<ExitSignal>\d+)\)",
    userlog.HOLD: r"\t(?P<HoldReason>.*)\n\tCode (?P<HoldReasonCode>\d+) Subcode (?P<HoldReasonSubCode>\d+)",
}
_TEXTS = ("RemoteHost", "HoldReason")


def jobs_in_log(path: str) -> list[Ad]:
    # A log names neither the owner nor the program.
    unknown = {"Owner": host.user_name(), "Cmd": "???", "JobPrio": 0, "RemoteWallClockTime": 0.0}
    jobs: dict[tuple[int, int], Ad] = {}
    for event in userlog.LogReader(path).new_events():
        if event.type in _STATUS_AFTER:
            first = {"ClusterId": event.cluster, "ProcId": event.proc, "QDate": event.time, "JobStatus": IDLE}
            _apply(event, jobs.setdefault((event.cluster, event.proc), unknown | first))
    return [jobs[key] for key in sorted(jobs)]


def _apply(event: userlog.Event, ad: Ad) -> None:
    was_active, now = is_active(ad), event.time
    ad.update(JobStatus=_STATUS_AFTER[event.type], EnteredCurrentStatus=now)
    if is_active(ad) and not was_active:
        ad["JobCurrentStartDate"] = now
    elif was_active and not is_active(ad):
        ad["RemoteWallClockTime"] += now - ad["JobCurrentStartDate"]
    if found := re.search(_DETAILS.get(event.type, ""), event.text):
        details = found.groupdict().items()
        ad.update((name, text if name in _TEXTS else int(text)) for name, text in details if text is not None)
