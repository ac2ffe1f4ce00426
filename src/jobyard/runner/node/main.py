"""Claims a task, starts it, and reports its end. All that a short job does not need is imported late."""

from __future__ import annotations

import _signal  # type: ignore[import-not-found]  # `signal` is slow to import
import os
import resource
import sys
import time

from ..spawn import CannotStartError, spawn
from . import layout
from .layout import DEVICE_LISTS, SYSTEMS_OWN

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

    from ..spawn import Launch

HEARD = (_signal.SIGCHLD, _signal.SIGCONT, _signal.SIGTERM, _signal.SIGHUP, _signal.SIGINT)
NOT_RUN = 97

_SHORT_SECONDS = 0.1
_RLIMIT_LOCKS = 10  # carries the tag; see system.py
_MOST_PIDS_PROBED = 2000
_PATIENCE_SECONDS = 120


def main() -> None:
    folder, index = sys.argv[-2], int(sys.argv[-1])
    _signal.pthread_sigmask(_signal.SIG_BLOCK, HEARD)
    try:
        os.symlink(os.uname().nodename, layout.claim_path(folder, index))
    except FileExistsError:  # it has been run once, or called off
        os._exit(NOT_RUN)
    attempt, launch = layout.read_orders(folder, index)
    post = layout.Post(folder, index, attempt)
    ended = run(attempt, launch, post)
    give_up_at = time.monotonic() + _PATIENCE_SECONDS
    while not post.send(ended) and os.path.isdir(folder) and time.monotonic() < give_up_at:
        time.sleep(2)
    os._exit(exit_code(ended))


def exit_code(ended: dict[str, Any]) -> int:
    """0 only for the job's own 0, so that the system's record can stand in for a report that is lost."""
    return int(ended.get("code", 128 + ended.get("signal", 0))) if ended["cause"] == "exited" else 1


def run(attempt: int, launch: Launch, post: layout.Post) -> dict[str, Any]:
    """Expects HEARD to be blocked. Returns the `ended` report, which has the `started` one inside."""
    tag = 1 << 60 | int.from_bytes(os.urandom(7), "big")
    environment = _environment(launch, tag)
    host = os.environ.get("SLURMD_NODENAME") or os.uname().nodename
    gpus = [card for card in environment.get("CUDA_VISIBLE_DEVICES", "").split(",") if card]
    started = {"is": "started", "time": time.time(), "host": host, "gpus": gpus}
    pid = None
    try:
        if not launch["sandbox"]:
            is_tagged = _tag_children(tag)
            pid = spawn(launch, environment)
            _tag_children(resource.RLIM_INFINITY)
            if is_tagged and (ended := _short_run(pid, tag)):
                return {**ended, "started": started}
        from .watch import Watch

        return {
            **Watch(attempt, launch, tag, post).see_through(pid, environment, started),
            "started": started,
        }
    except CannotStartError as error:
        return {"is": "ended", "time": time.time(), "cause": "unstartable", "problem": error.problem}


def _environment(launch: Launch, tag: int) -> dict[str, str]:
    given = {name: value for name, value in launch["environment"].items() if name not in DEVICE_LISTS}
    if not launch["wants_gpus"]:
        given["CUDA_VISIBLE_DEVICES"] = ""
    systems = {n: value for n, value in os.environ.items() if n.startswith(SYSTEMS_OWN + DEVICE_LISTS)}
    if systems.get("TMPDIR") == "/tmp":  # Slurm's default, and no directory of the job's own
        del systems["TMPDIR"]
    return {**given, **systems, **launch["variables"], "JOBYARD_TAG": str(tag)}


def _tag_children(tag: int) -> bool:
    try:
        resource.setrlimit(_RLIMIT_LOCKS, (tag, resource.RLIM_INFINITY))
    except (OSError, ValueError):
        return False
    return True


def _short_run(pid: int, tag: int) -> dict[str, Any] | None:
    """The end of a job that exits at once, by itself, and leaves nothing. Any other is left unreaped."""
    _signal.sigtimedwait([_signal.SIGCHLD], _SHORT_SECONDS)
    status = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
    if not status or status.si_code != os.CLD_EXITED or status.si_status > 128:
        return None
    if _signal.sigpending() or _may_have_left_processes(pid, tag):
        return None
    usage = os.wait4(pid, 0)[2]
    times = {"time": time.time(), "user_cpu": usage.ru_utime, "system_cpu": usage.ru_stime}
    return {"is": "ended", "cause": "exited", "code": status.si_status, **times}


def _may_have_left_processes(pid: int, tag: int) -> bool:
    """Only pids given out since its own can be its descendants'. Looking at all would take far longer."""
    for _ in range(3):  # one may fork and exit between two looks
        with open("/proc/loadavg", "rb") as file:
            newest = int(file.read().split()[-1])
        if newest == pid:
            return False
        if not 0 < newest - pid < _MOST_PIDS_PROBED:
            break
        if any(_tag_of(other) == tag for other in range(pid + 1, newest + 1)):
            break
        pid = newest
    return True


def _tag_of(pid: int) -> int | None:
    try:
        return resource.prlimit(pid, _RLIMIT_LOCKS)[0]
    except OSError:
        return None
