"""Looking at a job's checkpoints, and stopping its runner in the middle of its work on them."""

import contextlib
import fcntl
import os
import signal
import time
from pathlib import Path

import psutil

_ANY_USE = fcntl.DN_ACCESS | fcntl.DN_MODIFY | fcntl.DN_CREATE | fcntl.DN_DELETE | fcntl.DN_RENAME


def notes(yard, job, kind):
    """The attributes of the job's events that tell of a checkpoint "failed", "resumed" or "given-up"."""
    return [event["attrs"] for event in yard.client.events(job) if event["attrs"].get("Checkpoint") == kind]


def files_in(folder):
    return sorted(path for path in Path(folder).rglob("*") if path.is_file())


def advance(process, roots, is_over):
    """Lets a stopped process run until it next uses a file under `roots`. False if `is_over()` came first.

    The kernel sends the SIGSTOP from within that system call, so the load on the machine makes no difference.
    """
    folders = [folder for root in roots for folder, _, _ in os.walk(root)]
    with contextlib.ExitStack() as traps:
        for folder in folders:
            with contextlib.suppress(FileNotFoundError):
                trap = os.open(folder, os.O_RDONLY | os.O_DIRECTORY)
                traps.callback(os.close, trap)
                fcntl.fcntl(trap, fcntl.F_SETOWN, process.pid)
                fcntl.fcntl(trap, fcntl.F_SETSIG, signal.SIGSTOP)
                fcntl.fcntl(trap, fcntl.F_NOTIFY, _ANY_USE)
        process.resume()
        _await_stop(process, is_over)
    return not is_over()


def freeze(process):
    process.suspend()
    _await_stop(process, lambda: False)


def _await_stop(process, is_over):
    deadline, pause = time.monotonic() + 30, 0.0002
    while (status := process.status()) != psutil.STATUS_STOPPED and not is_over():
        if status == psutil.STATUS_ZOMBIE:
            raise psutil.NoSuchProcess(process.pid)
        assert time.monotonic() < deadline, "the process never stopped"
        time.sleep(pause := min(pause * 1.5, 0.01))
