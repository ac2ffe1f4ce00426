"""Which PBS job each token became, so that qstat is asked about those jobs and no others."""

from __future__ import annotations

import contextlib
import json
import os
from typing import NamedTuple

from jobyard.runner.formats import refuse_newer

from .records import JobId

_FORMAT = 1


class Entry(NamedTuple):
    job: JobId
    tasks: int
    seconds: int | None


def read_roster(path: str) -> dict[str, Entry]:
    """Empty if it is missing or damaged. The jobs are then found again by their names."""
    found = None
    with contextlib.suppress(OSError, ValueError, TypeError, KeyError), open(path, "rb") as file:
        content = json.load(file)
        if (found := content["format"]) == _FORMAT:
            return {
                token: Entry(job, int(tasks), seconds and int(seconds))
                for token, text, tasks, seconds in content["jobs"]
                if (job := JobId.parse(str(text)))
            }
    refuse_newer(path, found, _FORMAT)
    return {}


def write_roster(path: str, roster: dict[str, Entry]) -> None:
    jobs = [[token, job.whole(), tasks, seconds] for token, (job, tasks, seconds) in roster.items()]
    with contextlib.suppress(OSError):  # a full disk must not make a submission look refused
        with open(os.open(f"{path}.new", os.O_WRONLY | os.O_CREAT | os.O_TRUNC, 0o600), "w") as file:
            json.dump({"format": _FORMAT, "jobs": jobs}, file)
        os.rename(f"{path}.new", path)
