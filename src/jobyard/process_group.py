"""Runs a program with a deadline, in a process group that does not outlive us."""

from __future__ import annotations

import contextlib
import os
import signal
import subprocess
from collections.abc import Iterator

# Leads the group, and kills it if we die: nobody else would keep the deadline.
_GUARD = ("/bin/sh", "-c", "read line; kill -s KILL 0")


@contextlib.contextmanager
def guarded_group() -> Iterator[int]:
    """Gives its id. Members outlast the block, since a sendmail may leave a child to do the delivery."""
    with subprocess.Popen(_GUARD, stdin=subprocess.PIPE, stdout=subprocess.DEVNULL, process_group=0) as guard:
        try:
            yield guard.pid
        finally:
            guard.kill()


def kill_group(group: int) -> None:
    with contextlib.suppress(OSError):
        os.killpg(group, signal.SIGKILL)


def wait_or_kill(process: subprocess.Popen[bytes], group: int, seconds: float) -> int | None:
    """Its exit code, or None if it had to be killed."""
    try:
        return process.wait(max(0, seconds))
    except subprocess.TimeoutExpired:
        kill_group(group)
        with contextlib.suppress(OSError, subprocess.TimeoutExpired):  # it may be stuck in the kernel
            process.kill()  # it may have left the group
            process.wait(1)
        return None
