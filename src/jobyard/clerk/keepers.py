"""Connects to a user's keeper, and starts one if there is none."""

from __future__ import annotations

import contextlib
import errno
import os
import socket
import subprocess
import time

from jobyard.runner import protocol, system
from jobyard.runner.bootstrap import STANDARD_LIBRARY_ONLY, python_command
from jobyard.runner.journal import Journal
from jobyard.yard import at_socket

_PATIENCE_SECONDS = 3.0


def reach_keeper(directory: str, yard_id: str, open_files: int, log: str) -> socket.socket:
    deadline, has_started = time.monotonic() + _PATIENCE_SECONDS, False
    while time.monotonic() < deadline:
        channel = socket.socket(socket.AF_UNIX)
        channel.setblocking(False)
        with contextlib.suppress(OSError):
            at_socket(os.path.join(directory, protocol.SOCKET), channel.connect)
            return channel
        channel.close()
        if not has_started and system.lock_holder(os.path.join(directory, protocol.LOCK)) is None:
            _start(directory, yard_id, open_files, log)
            has_started = True
        time.sleep(0.005)
    raise OSError(errno.ETIMEDOUT, f"it does not answer; see {log}")


def _start(directory: str, yard_id: str, open_files: int, log: str) -> None:
    # The keeper would refuse one of a newer format too, but only in its log.
    Journal(os.path.join(directory, protocol.JOURNAL)).recover()
    command = python_command(
        STANDARD_LIBRARY_ONLY, "runner.keeper", "keeper", directory, yard_id, str(open_files)
    )
    with open(log, "ab") as output:
        subprocess.run(
            command, stdin=subprocess.DEVNULL, stdout=output, stderr=output, start_new_session=True
        )
