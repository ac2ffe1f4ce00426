"""What the keeper's processes and journal can tell of attempts that a damaged store has forgotten."""

from __future__ import annotations

import contextlib
import os
from dataclasses import dataclass, field

import psutil

from jobyard.errors import InputError
from jobyard.model.ids import parse_id
from jobyard.runner import protocol, system
from jobyard.runner.journal import Journal
from jobyard.yard import Yard, of_user


@dataclass
class Attempts:
    running: set[int] = field(default_factory=set)
    of_running_jobs: dict[int, int] = field(default_factory=dict)
    """The attempt by the job's key, where a process still names its job."""
    reports: dict[int, dict[str, protocol.Report]] = field(default_factory=dict)
    """Each attempt's `started` and `ended`."""
    newest: int = 0


def find_attempts(yard: Yard, yard_id: str | None) -> Attempts:
    """The keeper is not asked: it talks to one manager, and would take the caller for that."""
    attempts = Attempts()
    for directory in (of_user(yard.keeper, uid) for uid in yard.users()):
        if yard_id and os.path.isdir(directory):
            tags = protocol.Tags(directory, yard_id)
            for tag, processes in system.find_tagged(tags.is_ours, {}).items():
                attempt = tag - tags.of(0)
                attempts.running.add(attempt)
                if key := next(filter(None, (_job_of(process.pid) for process in processes)), None):
                    attempts.of_running_jobs[key] = attempt
    if yard.is_shared:  # a user can put anything in their journal, and name anyone's job in an environment
        return Attempts(attempts.running)
    # Read second, so that an attempt which ends meanwhile is in one or the other.
    for report in Journal(os.path.join(yard.keeper, protocol.JOURNAL)).recover():
        attempts.reports.setdefault(report["attempt"], {})[report["is"]] = report
    attempts.newest = max([0, *attempts.running, *attempts.reports])
    return attempts


def _job_of(pid: int) -> int | None:
    with contextlib.suppress(psutil.Error, KeyError, InputError):
        return parse_id(psutil.Process(pid).environ()["JOBYARD_JOB_ID"]).keys[0]
    return None
