"""Says what HTCondor's record of a job means for its attempt."""

from __future__ import annotations

import contextlib
import json

from jobyard.runner import protocol
from jobyard.runner.node import layout
from jobyard.runner.protocol import Report
from jobyard.runner.travel import receipt_path

from ..contract import Phase, Sighting, Verdict
from ..depot import Depot
from ..tracking import fault
from .records import Record
from .routes import Route


def sighting_of(record: Record, depot: Depot) -> Sighting:
    sighting = Sighting(record.token, record.index, record.id, Phase.ACTIVE)
    if record.route is Route.NATIVE and record.started:
        sighting.reports.append(record.started)
    if record.removal is not None:
        sighting.phase, sighting.verdict, sighting.reason = Phase.OVER, Verdict.CANCELLED, record.removal
    elif record.ended:
        # One that is held or put back is still in the queue, and is removed once its end is committed.
        sighting.phase = Phase.WAITING if record.is_queued else Phase.OVER
        _add_ending(sighting, record, record.ended, depot)
    elif not record.started:
        sighting.phase, sighting.reason = Phase.WAITING, _why_waiting(record)
    elif record.route is not Route.NATIVE and record.is_suspended:  # by the pool, with its runner
        sighting.is_suspended, sighting.reason = True, "suspended"
    elif record.route is Route.NATIVE and record.peak_kb:
        sighting.reports.append({"is": "usage", "peak_kb": record.peak_kb, "cpu": [0, 0]})
    return sighting


def _add_ending(sighting: Sighting, record: Record, ended: Report, depot: Depot) -> None:
    """A runner's exit is never taken for the job's."""
    if record.route is Route.NATIVE or ended["cause"] != protocol.EXITED:
        receipt = record.route is Route.TRAVELLING and _receipt_of(record, depot)
        sighting.reports.append({**ended, "kept": True} if receipt and receipt.get("kept") else ended)
        return
    sighting.reason = f"exit code {ended['code']}" if "code" in ended else f"signal {ended['signal']}"
    if record.route is Route.SHARED:
        sighting.verdict = Verdict.SUCCEEDED if ended.get("code") == 0 else Verdict.FAILED
    elif receipt := _receipt_of(record, depot):  # it counts only now that HTCondor has returned the outputs
        sighting.reports.append(receipt)
    elif "code" in ended and depot.fence(record.token, record.index):
        said = depot.last_words(record.token) or sighting.reason
        message = f"its runner, which needs Python 3.9 and HTCondor's remote I/O, could not start: {said}"
        sighting.reports.append({"is": "ended", **fault(message)})


def _receipt_of(record: Record, depot: Depot) -> Report | None:
    with contextlib.suppress(OSError, ValueError, TypeError):
        receipt = json.loads(json.dumps(layout.read(receipt_path(depot.folder(record.token), record.index))))
        if isinstance(receipt, dict) and receipt.get("is") == "ended":
            return receipt
    return None


def _why_waiting(record: Record) -> str:
    if record.trouble:
        return f"it could not be started: {record.trouble}"
    analysis = f"`condor_q -better-analyze {record.id}`"
    if record.route is Route.SHARED:
        return (
            f"no machine that shares this file system has taken it yet; see {analysis}, and if the pool has "
            "none, set shared_filesystem = false"
        )
    return f"no machine has taken it yet; see {analysis}"
