"""Turns a job's ad into what the keeper needs to start it."""

from __future__ import annotations

import functools
import os
import pwd
import shutil
import signal
import sys

from jobyard.model import lifecycle, policy
from jobyard.model.ids import proc_of
from jobyard.model.job import HoldCode, Job
from jobyard.model.machine import Shape
from jobyard.model.quoting import split_environment
from jobyard.runner.checkpoint.plan import SOCKET_VARIABLE
from jobyard.runner.spawn import Launch
from jobyard.store.turn import Turn

from .sandbox import inputs_in_place, sandbox_of
from .settings import search_path, signal_number

_COMMANDS = os.path.dirname(
    shutil.which("jobyard", path=f"{os.path.dirname(sys.executable)}:{search_path()}") or sys.executable
)
_THREAD_COUNTS = ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMEXPR_NUM_THREADS")


def launch_of(job: Job, shape: Shape, default_grace: float, spool: str, yard_id: str, now: float) -> Launch:
    directory = job.get("Iwd")
    command = job.get("Cmd")
    grace = policy.number_of(job, "JobMaxVacateTime", now)
    sandbox = sandbox_of(job, spool, yard_id)
    may_save = bool(sandbox and sandbox["checkpointing"] and not sandbox["container"])
    return {
        "program": os.path.join(directory, command),
        "argv": [job.get("Argv0", command), *job.arguments()],
        "environment": _environment(
            job.get("Environment", ""), bool(job.get("ExactEnvironment")), shape, may_save
        ),
        "variables": {
            "JOBYARD_JOB_ID": job.id,
            "JOBYARD_CLUSTER": str(job.cluster.id),
            "JOBYARD_PROC": str(proc_of(job.key)),
            "JOBYARD_ATTEMPT": str(job.get("NumJobStarts") + 1),
        },
        "directory": directory,
        "stdin": job.get("In") or os.devnull,
        "stdout": job.output_path("Out"),
        "stderr": job.output_path("Err"),
        "log": job.log_path(),
        "sandbox": sandbox,
        "inputs": [] if sandbox and sandbox["transfer"] else inputs_in_place(job),
        "umask": int(policy.number_of(job, "JobUmask", now) or 0) & 0o777,
        "megabytes": shape.megabytes or None,
        "seconds": seconds_allowed(job, now),
        "stop_signal": signal_number(job, "KillSig") or int(signal.SIGTERM),
        "grace": default_grace if grace is None else grace,
    }


def hold_unstartable(turn: Turn, job: Job, error: Exception) -> None:
    """For a job of which no launch could be made. A ValueError says what is wrong with its ad."""
    if isinstance(error, ValueError):
        why = policy.Hold(str(error), HoldCode.CANNOT_START)
        turn.guarded(job, lambda job: turn.change(job, lifecycle.hold(job, why, turn.now)))
    else:
        turn.set_aside(job, error)


def seconds_allowed(job: Job, now: float) -> float | None:
    limit = policy.time_limit(job, now)
    return limit[0] if limit else None


@functools.lru_cache(maxsize=64)
def _environment(text: str, is_exact: bool, shape: Shape, may_save: bool) -> dict[str, str]:
    given = split_environment(text)
    given.pop(SOCKET_VARIABLE, None)  # that of the job which submitted this one
    if shape.gpu_share:
        # CUDA numbers the cards fastest first unless told to number them as nvidia-smi does.
        given["CUDA_DEVICE_ORDER"] = "PCI_BUS_ID"
    if is_exact:
        return given
    defaults = _account(shape.uid)
    if may_save:  # last, so that only `jobyard checkpoint save` is found there
        defaults = {**defaults, "PATH": f"{defaults['PATH']}:{_COMMANDS}"}
    return {**defaults, **dict.fromkeys(_THREAD_COUNTS, str(shape.cpus)), **given}


@functools.cache
def _account(uid: int | None) -> dict[str, str]:
    variables = {"PATH": "/usr/local/bin:/usr/bin:/bin"}
    try:
        user = pwd.getpwuid(os.getuid() if uid is None else uid)
    except KeyError:  # containers often run under an id that has no name
        return variables
    return {**variables, "HOME": user.pw_dir, "USER": user.pw_name, "LOGNAME": user.pw_name}
