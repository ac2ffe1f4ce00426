"""Gets a command's odd text to HTCondor where the runner cannot be used, by spelling it out for a shell."""

from __future__ import annotations

import os
import re
import shlex

from jobyard.config.engines import EngineConfig
from jobyard.words import join_words

from ..contract import RefusedError, Task
from .native import environment_of
from .routes import brings_program, is_command, need_for_runner

_READ_OUT = 'eval "$(printf "$0")"'
_NOT_PLAIN = re.compile(rb"[^\w ./:=,'-]")
_ODD = re.compile(r"[\r\n$]")


def without_runner(config: EngineConfig, task: Task, account: str) -> Task:
    """For a job that runs as an account to which the yard is closed. Raises RefusedError."""
    task = spelt_out(config, task)
    if need := need_for_runner(task.ad):
        raise RefusedError(
            f"it needs the runner, since {need}, and HTCondor would start that as {account}, "
            f"to whom root's yard is closed; run jobyard as {account}"
        )
    return task


def spelt_out(config: EngineConfig, task: Task) -> Task:
    """The task itself, if that is not needed or not possible."""
    if not (is_command(task.ad) and need_for_runner(task.ad)):
        return task
    must_be_sent = brings_program(task.ad) and config.shared_filesystem is False
    if must_be_sent or "=" in task.ad["Cmd"]:  # which env would take for a variable
        return task
    plain: list[str] = []
    odd: list[str] = []
    for name, value in environment_of(task.ad, task.launch).items():
        (plain if name.isidentifier() and not _ODD.search(value) else odd).append(f"{name}={value}")
    script = shlex.join(["exec", "/usr/bin/env", "--", *odd, task.ad["Cmd"], *task.launch["argv"][1:]])
    spelt = _NOT_PLAIN.sub(lambda found: b"\\%03o" % found[0][0], os.fsencode(script)).decode()
    ad = task.ad | {"Cmd": "/bin/sh", "Argv0": "sh", "Arguments": "", "Environment": join_words(plain)}
    return task._replace(ad=ad, launch=task.launch | {"argv": ["sh", "-c", _READ_OUT, spelt]})
