"""The parent of a transparent job's program, and of its orphans, so that CRIU finds them all in one tree.

It is saved and restored with them, and so keeps nothing open. It ends as the program does.
"""

from __future__ import annotations

import contextlib
import json
import os
import resource
import signal

from ..spawn import CannotStartError, spawn
from .namespace import set_last_pid


def main() -> None:
    """Takes its orders on standard input. Writes the problem, or null, on standard output."""
    with open(0, "rb", closefd=False) as file:
        orders = json.load(file)
    set_last_pid(orders["pid"] - 1)
    try:
        # CRIU gives an orphan back to this process only if they share a session.
        program, problem = spawn(orders["launch"], orders["environment"], in_session=True), None
    except CannotStartError as error:
        program, problem = 0, error.problem
    with open(1, "w", closefd=False) as answer:
        json.dump(problem, answer)
    with open(os.devnull, "r+b") as null:
        for descriptor in (0, 2, 1):
            os.dup2(null.fileno(), descriptor)
    while program:
        pid, status = os.wait()
        if pid == program:
            _end_with(os.waitstatus_to_exitcode(status))


def _end_with(code: int) -> None:
    if code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError, ValueError):  # SIGKILL has no handler to reset
            signal.signal(-code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, {-code})
        os.kill(os.getpid(), -code)
    os._exit(code)
