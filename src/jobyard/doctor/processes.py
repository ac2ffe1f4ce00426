"""Checks the manager and the keeper, and whether they will outlast the login."""

from __future__ import annotations

import contextlib
import os
import re
from collections.abc import Iterator

import psutil

import jobyard
from jobyard.client import launcher
from jobyard.client.logout import logout_hazard
from jobyard.client.results import Finding
from jobyard.client.transport import BrokenConnectionError, NotListeningError, Transport, encode_request
from jobyard.errors import JobyardError
from jobyard.yard import Yard

from .findings import error, ok, split_advice, warning
from .machine import check_managers_view

_ANSWER_SECONDS = 5.0
_LOG_TAIL_BYTES = 8192
_CLOCK_SLACK_SECONDS = 2  # a process's start is known only to the second
_RESTART = "run `jobyard daemon restart`, which disturbs no running job"


def check_manager(yard: Yard) -> Iterator[Finding]:
    pid = launcher.status(yard)["pid"]
    if pid is None:
        if failure := _last_failure(yard):
            remedy = f"mend any error that is listed here, see {yard.log}, and run `jobyard daemon start`"
            yield warning("manager", f"it is not running, and last failed with: {failure}", remedy)
        elif yard.is_shared:
            yield error("manager", "it is not running", "have root run `jobyard daemon start --shared`")
        else:
            yield ok("manager", "not running; the next command that needs it starts it")
        return
    try:
        request = encode_request("GET", "/status", None)
        status, _ = Transport(yard, lambda message: None).exchange(request, _ANSWER_SECONDS)
    except (NotListeningError, BrokenConnectionError, JobyardError):
        yield error("manager", f"it runs as pid {pid}, but does not answer", _RESTART)
        return
    if status["version"] != jobyard.__version__:
        message = f"it runs version {status['version']}, and {jobyard.__version__} is installed"
        yield warning("manager", message, _RESTART)
    else:
        yield ok("manager", f"running as pid {pid}, version {status['version']}, and answering")
    if os.geteuid() == 0 or not yard.is_shared:
        yield from check_managers_view(yard, status["machine"])
    if status["standstill"]:
        cause, remedy = split_advice(status["standstill"], f"if that lasts, see {yard.log}")
        yield warning("manager", f"it starts no jobs for now: {cause}", remedy)


def _last_failure(yard: Yard) -> str | None:
    """How the log ends, if that is with a failure and nothing has been mended since."""
    with contextlib.suppress(OSError), open(yard.log, "rb") as file:
        status = os.fstat(file.fileno())
        if any(os.path.getctime(p) > status.st_mtime for p in (yard.config, yard.store) if os.path.exists(p)):
            return None
        file.seek(max(0, status.st_size - _LOG_TAIL_BYTES))
        lines = [line for line in file.read().decode(errors="replace").splitlines() if line[:1].strip()]
        if lines and (failure := re.match(r"\S+ \S+ ERROR (.*)|([\w.]+Error\b.*)", lines[-1])):
            return failure[1] or failure[2]
    return None


def check_keeper(yard: Yard) -> Iterator[Finding]:
    """It is only looked at: a keeper takes whoever connects for its manager."""
    keepers = launcher.status(yard)["keepers"]
    if not keepers:
        whose = "yours is " if yard.is_shared and os.geteuid() else ""
        yield ok("keeper", f"{whose}not running; the manager starts it")
    for pid in keepers:
        is_frozen = is_older = False
        whose = ""
        with contextlib.suppress(psutil.Error, ValueError):  # it may be in another container
            process = psutil.Process(pid)
            whose = f" for {process.username()}" if yard.is_shared else ""
            is_frozen = process.status() in (psutil.STATUS_STOPPED, psutil.STATUS_TRACING_STOP)
            is_older = process.create_time() + _CLOCK_SLACK_SECONDS < os.path.getmtime(jobyard.__file__)
        if is_frozen:
            message = f"pid {pid} is frozen, so no job starts or is seen to end{whose}"
            yield error("keeper", message, f"run `kill -CONT {pid}`")
        elif is_older:
            message = f"pid {pid} is from before jobyard was last installed; it still works"
            yield warning("keeper", message, "run `jobyard daemon restart` when no job is running")
        else:
            yield ok("keeper", f"running as pid {pid}{whose}")


def check_logout(yard: Yard) -> Iterator[Finding]:
    status = launcher.status(yard)
    # A manager that is yet to start will be in the session of the command that starts it.
    pids: list[int | str] = [status["pid"] or "self", *status["keepers"]]
    hazards = dict.fromkeys(filter(None, map(logout_hazard, pids)))
    for hazard in hazards:
        yield warning("logout", *hazard)
    if not hazards:
        yield ok("logout", "systemd is not set to end your jobs when you log out")
