"""The spool's layout, and the removal of an attempt's directory with all that it records.

attempt-12/scratch/    the job's working directory
attempt-12/leftovers   what the attempt may have made outside this directory, one JSON object a line
job-7.0/12/            the files that attempt 12 kept for the job's next attempt
checkpoint-7.0-0/      a job's checkpoints, and the scratch directory that all its attempts use
"""

from __future__ import annotations

import contextlib
import json
import os
from typing import Any

from ..formats import refuse_newer
from . import trees

ATTEMPT_PREFIX = "attempt-"
JOB_PREFIX = "job-"
TEMPORARY_PREFIX = ".jobyard-"

_LEFTOVERS = "leftovers"
_FORMAT = 1
_RUNTIME_SECONDS = 30


class Workspace:
    """The directory of one attempt."""

    def __init__(self, spool: str, attempt: int, scratch: str | None = None) -> None:
        """A `scratch` that is given lies elsewhere, and is emptied."""
        self.attempt = attempt
        self.path = f"{spool}/{ATTEMPT_PREFIX}{attempt}"
        self.scratch = scratch or f"{self.path}/scratch"
        self._is_elsewhere = scratch is not None

    def make(self) -> None:
        try:
            os.mkdir(self.path, 0o700)
        except FileNotFoundError:
            with contextlib.suppress(FileExistsError):
                os.mkdir(os.path.dirname(self.path), 0o700)
            os.mkdir(self.path, 0o700)
        except FileExistsError:  # a store that was restored from a backup gives out old numbers again
            clear(self.path)
            os.mkdir(self.path, 0o700)
        if self._is_elsewhere:
            with contextlib.suppress(FileExistsError):
                os.mkdir(os.path.dirname(self.scratch), 0o700)
            trees.remove(self.scratch)
        os.mkdir(self.scratch, 0o700)

    def clear(self) -> None:
        clear(self.path)
        if self._is_elsewhere:
            trees.remove(self.scratch)

    def record(self, **leftovers: Any) -> None:
        """Notes `temporaries` (paths) or a `container` (runtime and name), before they are made."""
        with open(f"{self.path}/{_LEFTOVERS}", "a") as file:
            file.write(json.dumps({"format": _FORMAT, **leftovers}) + "\n")
            file.flush()
            os.fsync(file.fileno())


def clear(path: str, parent: int | None = None) -> None:
    """Removes an attempt's directory, after what it records. If that fails, the record stays."""
    for record in _records(path, parent):
        if "container" in record:
            remove_container(*record["container"])
        for temporary in record.get("temporaries", ()):
            if os.path.basename(temporary).startswith(TEMPORARY_PREFIX) and os.path.lexists(temporary):
                trees.remove(temporary)
    trees.remove(path, parent)


def _records(path: str, parent: int | None) -> list[dict[str, Any]]:
    records = []
    # A line that a crash tore is the last, and nothing that it names was made.
    with contextlib.suppress(OSError, ValueError), contextlib.ExitStack() as stack:
        directory = os.open(path, trees.OPEN_DIRECTORY, dir_fd=parent)
        stack.callback(os.close, directory)
        flags = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
        with open(os.open(_LEFTOVERS, flags, dir_fd=directory), "rb") as file:
            for line in file:
                records.append(json.loads(line))
    records = [record for record in records if isinstance(record, dict)]
    for record in records:
        refuse_newer(f"{path}/{_LEFTOVERS}", record.get("format"), _FORMAT)
    return [record for record in records if record.get("format") == _FORMAT]


def remove_container(runtime: str, name: str) -> None:
    """A container of Docker's is no process of ours, so no signal of ours is sure to end it."""
    import subprocess

    quiet = subprocess.DEVNULL
    try:
        command = [runtime, "rm", "--force", name]
        subprocess.run(command, stdin=quiet, stdout=quiet, stderr=quiet, timeout=_RUNTIME_SECONDS)
    except FileNotFoundError:  # the runtime has been uninstalled
        pass
    except subprocess.TimeoutExpired:
        raise TimeoutError(f"{runtime} does not answer") from None
