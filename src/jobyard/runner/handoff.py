"""Starts the runner for an attempt that needs one, and reads its receipt.

The runner gets its orders on descriptor 3 and writes the receipt to descriptor 4. Both carry a format number,
because after an upgrade an old keeper starts a new runner.
"""

from __future__ import annotations

import errno
import fcntl
import json
import os
import resource
import sys
from typing import Any

from . import system
from .bootstrap import STANDARD_LIBRARY_ONLY, python_command
from .protocol import encode_line
from .spawn import IGNORED_BY_PYTHON, CannotStartError, Launch

FORMAT = 1

_HIGHEST_PARKING = 4096
_LARGEST_RECEIPT = 1 << 20


def start_runner(attempt: int, launch: Launch, environment: dict[str, str]) -> tuple[int, int]:
    """Returns its pid, and the descriptor for `read_receipt`."""
    orders = {"format": FORMAT, "attempt": attempt, "launch": launch, "environment": environment}
    command = python_command(STANDARD_LIBRARY_ONLY, "runner.sandbox.main", "runner")
    own_environment = {**os.environ, system.TAG_VARIABLE: environment[system.TAG_VARIABLE]}
    files: list[int] = []
    try:
        files += (_nameless_file() for _ in range(2))
        os.pwrite(files[0], encode_line(orders), 0)
        actions = [(os.POSIX_SPAWN_DUP2, files[0], 3), (os.POSIX_SPAWN_DUP2, files[1], 4)]
        pid = os.posix_spawn(
            sys.executable,
            command,
            own_environment,
            file_actions=actions,
            setsid=True,
            setsigmask=(),
            setsigdef=IGNORED_BY_PYTHON,
        )
        return pid, _parked(files[1])
    except OSError as error:
        message = f"cannot start the runner with {sys.executable}: {error.strerror}"
        raise CannotStartError("program", error.errno or errno.EIO, message) from None
    finally:
        for descriptor in files:
            os.close(descriptor)


def _nameless_file() -> int:
    low = system.nameless_file()
    try:
        return fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, 5)  # clear of 3 and 4
    finally:
        os.close(low)


def _parked(descriptor: int) -> int:
    """A copy above the soft limit on open files. Jobs inherit that limit, so it cannot simply be raised."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, min(soft, _HIGHEST_PARKING))
    except (OSError, ValueError):
        return os.dup(descriptor)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def read_receipt(descriptor: int) -> dict[str, Any] | None:
    """Closes the descriptor. None if the runner did not get as far as a whole receipt."""
    try:
        receipt = json.loads(os.pread(descriptor, _LARGEST_RECEIPT, 0))
    except (OSError, ValueError):
        return None
    finally:
        os.close(descriptor)
    return receipt if isinstance(receipt, dict) and receipt.get("format") == FORMAT else None
