"""Runs the program in a container. Every value is a word of its own, and no shell sees any."""

from __future__ import annotations

import contextlib
import errno
import functools
import os
import re
from typing import Any, NamedTuple

from .. import system
from ..spawn import Launch
from . import names, program
from .plan import CONTAINER, SCRATCH_VARIABLES, Container, ProblemError, reason_of
from .runtimes import APPTAINERS, PULLED_SCHEMES
from .spool import Workspace, remove_container

_OUTSIDE_PROGRAM = "/.jobyard"
_FOR_THE_RUNTIME = re.compile(
    r"PATH|HOME|USER|TMPDIR|XDG_.*|SSL_CERT_.*|(APPTAINER|SINGULARITY|DOCKER|CONTAINERS?)_.*|(?i:.*_proxy)"
)
# A runtime that fails exits with a code that a job could use too, so its words must confirm it.
_APPTAINER_FAILURES = {255: r"^FATAL: {3}(.*)", 1: r"^\x1b\[91mERROR  : (.*)"}
_ENGINE_FAILURES = {
    125: r"^(?:docker|Error): (.*)",
    **dict.fromkeys((126, 127), r"^(?:docker|Error): (.*(?:OCI runtime|docker daemon|Docker daemon).*)"),
}
_TAIL_BYTES = 4096


class _Contents(NamedTuple):
    """What runs inside, whatever the runtime."""

    image: str
    command: list[str]
    directory: str
    mounts: list[str]
    variables: dict[str, str]
    gpus: str


def run_contained(
    runtime: str,
    container: Container,
    launch: Launch,
    environment: dict[str, str],
    workspace: Workspace,
    companion: program.Companion,
) -> dict[str, Any]:
    contents = _contents(container, launch, environment)
    # The runtime's complaint is needed even if the job's stderr is not.
    stderr = f"{workspace.path}/stderr" if launch["stderr"] == os.devnull else launch["stderr"]
    if os.path.basename(runtime) in APPTAINERS:
        argv, outside = _apptainer(runtime, contents, container["uses_entry_point"], workspace)
        failures, force = _APPTAINER_FAILURES, None
    else:
        name = f"jobyard-{launch['sandbox']['job']}-{os.urandom(6).hex()}"
        argv, outside = _engine(runtime, name, contents, launch["megabytes"])
        failures, force = _ENGINE_FAILURES, functools.partial(_force, runtime, name)
        try:
            workspace.record(container=[runtime, name])
        except OSError as error:
            message = f"cannot write to {workspace.path}: {reason_of(error)}"
            raise ProblemError(CONTAINER, error.errno, message) from None
    outside[system.TAG_VARIABLE] = environment[system.TAG_VARIABLE]
    outcome = program.run(
        {**launch, "program": runtime, "argv": argv, "stderr": stderr}, outside, companion, force
    )
    pattern = failures.get(outcome.get("code", 0))
    if (
        pattern
        and companion.stop.since is None
        and (complaints := re.findall(pattern, _tail(stderr), re.MULTILINE))
    ):
        message = f"{os.path.basename(runtime)} cannot run the job in {contents.image}: {complaints[-1]}"
        if "shared library" in message:  # said too of a script whose interpreter is missing
            message += (
                "; the executable is this machine's, and needs its libraries or its #! program in the image;"
                " for the image's own, set transfer_executable = false"
            )
        raise ProblemError(CONTAINER, 0, message.strip())
    return outcome


def _force(runtime: str, name: str) -> None:
    with contextlib.suppress(OSError):  # it is tried again when the workspace is cleared
        remove_container(runtime, name)


def _contents(container: Container, launch: Launch, environment: dict[str, str]) -> _Contents:
    outside = os.path.normpath(launch["directory"])
    inside = container["target"] or outside
    mounts = [_mount(outside, inside)]
    command = launch["argv"][1:]
    if named := launch["sandbox"]["command"]:
        path = os.path.normpath(launch["program"])
        if path.startswith(outside + "/") and os.path.isfile(path):
            named = inside + path[len(outside) :]
        elif container["mounts_program"]:
            named = f"{_OUTSIDE_PROGRAM}/{os.path.basename(path)}"
            mounts.append(_mount(path, named) + ",readonly")
        command.insert(0, named)
    variables = {
        name: inside if name in SCRATCH_VARIABLES and value == launch["directory"] else value
        for name, value in environment.items()
        if name != "PATH" or container["has_own_path"]
    }
    gpus = environment.get("CUDA_VISIBLE_DEVICES", "")
    return _Contents(_image(container["image"], launch), command, inside, mounts, variables, gpus)


def _image(image: str, launch: Launch) -> str:
    scheme = names.scheme_of(image)
    if scheme in PULLED_SCHEMES:
        return image
    # Only an image that had to be downloaded is in the scratch directory. Others are used where they lie.
    path = os.path.join(launch["directory"], names.local_path(image) or names.arrival_name(image, False))
    if not os.path.exists(path):
        raise ProblemError(CONTAINER, errno.ENOENT, f"the image {path} does not exist")
    return path


def _mount(source: str, destination: str) -> str:
    """All these runtimes read this as a line of CSV."""
    fields = (f"source={source}", f"destination={destination}")
    return "type=bind," + ",".join('"' + field.replace('"', '""') + '"' for field in fields)


def _runtime_environment(runtime: str) -> dict[str, str]:
    outside = {name: value for name, value in os.environ.items() if _FOR_THE_RUNTIME.fullmatch(name)}
    # A conda environment has the runtime's helpers beside it.
    helpers = os.path.dirname(os.path.realpath(runtime))
    return {**outside, "PATH": helpers + os.pathsep + outside.get("PATH", os.defpath)}


def _apptainer(
    runtime: str, contents: _Contents, uses_entry_point: bool, workspace: Workspace
) -> tuple[list[str], dict[str, str]]:
    variables = dict(contents.variables)
    verb = "run" if uses_entry_point else "exec"
    argv = [runtime, "--silent", verb, "--contain", "--ipc", "--no-eval", "--workdir", workspace.path]
    argv += ["--pwd", contents.directory, *(word for mount in contents.mounts for word in ("--mount", mount))]
    if contents.gpus:
        argv.append("--nv")
    if os.getuid() == 0:  # or it asks for every capability, which root in a container or a VM may lack
        argv.append("--no-privs")
    outside = _runtime_environment(runtime)
    if not os.access("/dev/fuse", os.W_OK):
        outside.setdefault("APPTAINER_UNSQUASH", "1")  # it cannot mount a SIF file, but can unpack it
    variables.pop("HOME", None)  # Apptainer refuses to set it
    prefix = os.path.basename(runtime).upper() + "ENV_"
    for name, value in variables.items():
        # The prefix overrides the image's value, but with an odd name Apptainer drops every variable.
        outside[prefix + name if re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) else name] = value
    return [*argv, contents.image, *contents.command], outside


def _engine(
    runtime: str, name: str, contents: _Contents, megabytes: int | None
) -> tuple[list[str], dict[str, str]]:
    argv = [runtime, "run", "--rm", "--interactive", "--init", "--name", name]
    argv += ["--workdir", contents.directory]
    argv += (word for mount in contents.mounts for word in ("--mount", mount))
    cards = contents.gpus.split(",") if contents.gpus else []
    if os.path.basename(runtime) == "podman":
        argv += ["--security-opt", "label=disable", *(["--userns", "keep-id"] if os.getuid() else [])]
        argv += (word for card in cards for word in ("--device", f"nvidia.com/gpu={card}"))
    else:
        argv += ["--user", f"{os.getuid()}:{os.getgid()}"]
        argv += ["--gpus", f'"device={contents.gpus}"'] if cards else []
        argv += ["--memory", f"{megabytes}m"] if megabytes else []  # the keeper cannot see these processes
    variables = {**contents.variables, "HOME": contents.directory}  # the host's is not there
    if cards:  # only these cards are inside, numbered afresh
        variables["CUDA_VISIBLE_DEVICES"] = ",".join(map(str, range(len(cards))))
    outside = _runtime_environment(runtime)
    for variable, value in variables.items():
        # Anyone can read a command line, so values go by the environment unless they would steer the client.
        if _FOR_THE_RUNTIME.fullmatch(variable) or variable.startswith("LD_") or variable.endswith("*"):
            argv.append(f"--env={variable}={value}")
        else:
            argv.append(f"--env={variable}")
            outside[variable] = value
    return [*argv, "--", contents.image[len("docker://") :], *contents.command], outside


def _tail(path: str) -> str:
    if not os.path.isfile(path):
        return ""
    with contextlib.suppress(OSError), open(path, "rb") as file:
        file.seek(max(0, os.fstat(file.fileno()).st_size - _TAIL_BYTES))
        return file.read().decode(errors="replace")
    return ""
