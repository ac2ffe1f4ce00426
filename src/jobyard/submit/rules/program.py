"""The universe and the executable."""

import os
from typing import Any

from jobyard.runner.sandbox.names import scheme_of
from jobyard.submit.batch import Batch
from jobyard.submit.columns import each, listed
from jobyard.submit.commands import REFUSED_UNIVERSES, UNIVERSES, suggest_command
from jobyard.submit.messages import MistakeError, shown
from jobyard.submit.rules.paths import REGISTRY_SCHEMES, absolute, is_checkable, mapped
from jobyard.submit.shell_habits import shell_advice

_LEASE_SECONDS = 2400


def set_universe(batch: Batch) -> None:
    batch.derive(_universe, batch.value("universe"), batch.attributes.get("KillSig"))
    if batch.attributes["JobUniverse"] == UNIVERSES["vanilla"]:
        batch.default("JobLeaseDuration", _LEASE_SECONDS)


def _universe(name: str | None, kill_signal: str | None) -> dict[str, Any]:
    if name in REFUSED_UNIVERSES:
        cause = f"the {name} universe is not supported: {REFUSED_UNIVERSES[name]}"
        raise MistakeError(cause, "use `universe = vanilla`", "universe")
    attributes: dict[str, Any] = {"JobUniverse": UNIVERSES[name or "vanilla"]}
    if name in ("local", "scheduler"):
        attributes["KillSig"] = kill_signal or "SIGTERM"
    return attributes


def set_executable(batch: Batch) -> None:
    executables = mapped(batch, batch.text("executable"))
    per_job = isinstance(executables, list)
    cwd = batch.context.site.cwd
    if batch.has("shell") and executables is not None:
        batch.warn("executable", "executable has no effect, because shell is set", "remove one of the two")

    def is_missing(path: str) -> bool:
        return is_checkable(path) and bool(batch.disk.missing([path], per_job=per_job))

    def command(
        executable: str | None, shell: bool, transfer: bool | None, contained: bool
    ) -> dict[str, Any]:
        if shell:
            return {"Cmd": "/bin/sh", "TransferExecutable": False}
        if executable is None:
            if not contained:
                raise _no_executable(batch)
            return {"Cmd": "", "TransferExecutable": False}  # the image's own entry point runs
        if scheme_of(executable):
            raise _is_url(executable)
        path = absolute(cwd, executable)
        in_image = contained and transfer is None and executable.startswith("/") and is_missing(path)
        if transfer is False or in_image:
            if not contained and not per_job and executable.startswith("/") and is_missing(path):
                cause = f"the executable {shown(executable)} does not exist on this machine"
                batch.warn("executable", cause, "correct it, unless it will be there when the job starts")
            return {"Cmd": executable, "TransferExecutable": False}
        if is_missing(path):
            raise _not_found(executable, batch)
        return {"Cmd": path}

    shell = each(bool, batch.text("shell"))
    contained = each(
        lambda *images: any(images), *map(batch.attributes.get, ("ContainerImage", "DockerImage"))
    )
    batch.derive(command, executables, shell, batch.value("transfer_executable"), contained)
    if not per_job and "TransferExecutable" not in batch.attributes:
        _check_runnable(str(batch.attributes["Cmd"]), batch)


def _no_executable(batch: Batch) -> MistakeError:
    if "executable" in batch.commands:
        return MistakeError(
            "the value is empty", "name the program, and check the macros in it", "executable"
        )
    for key in batch.keys[:1000]:
        if key not in batch.commands.values() and suggest_command(key) == "executable":
            return MistakeError(
                "this is not a submit command, and no executable is set", "did you mean executable?", key
            )
    return MistakeError(
        "no executable is set", "add `executable = PROGRAM` or `shell = COMMAND` above `queue`"
    )


def _is_url(url: str) -> MistakeError:
    name = url.rpartition("/")[2]
    advice = (
        f"list it in transfer_input_files, and run it with {shown(f'shell = chmod +x {name} && ./{name}')}"
    )
    if scheme_of(url) in REGISTRY_SCHEMES:
        advice = "name an image in container_image, and a program here"
    return MistakeError(f"{shown(url)} is a URL, and the executable must be a file", advice, "executable")


def _not_found(executable: str, batch: Batch) -> MistakeError:
    import shutil

    site = batch.context.site
    advice = "check the name" + ("" if executable.startswith("/") else f", which is relative to {site.cwd}")
    if executable.startswith(("'", '"')):
        advice = "remove the quotes, which are taken as part of the name"
    elif habit := shell_advice(executable):
        advice = habit
    elif "/" not in executable and (found := shutil.which(executable, path=site.environ.get("PATH", ""))):
        advice = f"PATH is not searched; write `executable = {found}`"
    elif " " in executable:
        advice = "name only the program here, and put the rest in `arguments`"
    elif "\\" in executable:
        advice = "part the directories with / in place of \\"
    elif batch.has("initialdir") and not executable.startswith("/"):
        advice += " and not to initialdir"
    return MistakeError(f"{shown(executable)} does not exist", advice, "executable")


def _check_runnable(path: str, batch: Batch) -> None:
    if not is_checkable(path) or not batch.disk.is_new(path):
        return
    if not os.path.isfile(path):
        raise batch.error(
            "executable", MistakeError(f"{shown(path)} is not a file", "name the program itself")
        )
    first_line = _first_line(path)
    if first_line.startswith(b"#!") and first_line.endswith(b"\r\n"):
        mistake = MistakeError(
            f"the script {shown(path)} has Windows line ends, so its #! line names no program",
            "convert it, for example with dos2unix",
        )
        raise batch.error("executable", mistake)
    # The copy in a sandbox is made executable, but the original is run as it is.
    if not os.access(path, os.X_OK) and listed(batch.attributes["ShouldTransferFiles"]) != ["YES"]:
        batch.warn("executable", f"{shown(path)} lacks permission to execute", "run `chmod +x` on it")


def _first_line(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.readline(256)
    except OSError:  # a program may be executable without being readable
        return b""
