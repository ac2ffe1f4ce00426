"""The first process of a transparent job's namespace. When it exits, the kernel kills all the others."""

from __future__ import annotations

import contextlib
import os
import select
import signal

ANCHOR_PID = 2

_RECHECK_SECONDS = 0.1


def main() -> None:
    """Standard input brings a byte once there is an anchor, and ends when the runner does."""
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    if not os.read(0, 1):
        return
    while os.path.exists(f"/proc/{ANCHOR_PID}"):
        if select.select([0], [], [], _RECHECK_SECONDS)[0]:
            return
    with contextlib.suppress(ChildProcessError):
        os.wait()  # with SIGCHLD ignored, for all that the program left running
