"""Reads attributes for a launch. A value that will not do raises ValueError, which holds the job."""

from __future__ import annotations

import os
import signal

from jobyard.model.job import Job


def search_path() -> str:
    return os.environ.get("PATH", os.defpath)


def text_of(job: Job, name: str) -> str:
    value = job.get(name, "")
    if not isinstance(value, str) or "\0" in value:
        raise ValueError(f"its {name} must be a string with no NUL byte")
    return value


def names_in(job: Job, attribute: str) -> list[str]:
    return list(filter(None, map(str.strip, text_of(job, attribute).split(","))))


def signal_number(job: Job, attribute: str) -> int | None:
    if (name := job.get(attribute)) is None:
        return None
    text = str(name).upper().removeprefix("SIG")
    number = int(text) if text.isdecimal() else signal.Signals.__members__.get("SIG" + text)
    if number not in signal.valid_signals():
        raise ValueError(f"its {attribute}, {name}, is not a signal")
    return int(number)
