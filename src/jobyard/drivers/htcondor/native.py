"""The commands for a job that HTCondor starts by itself, with no Python on the node."""

from __future__ import annotations

import contextlib
import os
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.model.quoting import split_environment
from jobyard.runner.node.layout import DEVICE_LISTS
from jobyard.runner.spawn import Launch

from ..contract import Task
from .attributes import expression
from .routes import brings_program, has_own_umask, is_command
from .submit_file import Settings, quoted_words

OVER_MEMORY_SUBCODE = 102

# These speak of the machine that the job was submitted on.
_NOT_CARRIED = (
    *DEVICE_LISTS,
    *("JOBYARD_TAG", "_CONDOR_SCRATCH_DIR", "_CONDOR_CHIRP_CONFIG", "_CONDOR_JOB_AD", "_CONDOR_MACHINE_AD"),
)
_TRANSFER_FLAGS = {
    "PreserveRelativePaths": "preserve_relative_paths",
    "TransferContainer": "transfer_container",
}


def native_settings(config: EngineConfig, ad: dict[str, Any], launch: Launch) -> Settings:
    settings = {
        "initialdir": launch["directory"],
        "executable": ad["Cmd"],
        "transfer_executable": str(brings_program(ad) and _transfer_mode(config, ad) != "NO").lower(),
        "arguments": quoted_words(launch["argv"][1:]),
        "environment": quoted_words(f"{name}={value}" for name, value in environment_of(ad, launch).items()),
        **_streams(ad, launch),
        **_transfers(config, ad),
        **_container(ad),
        "kill_sig": str(launch["stop_signal"]),
        "job_max_vacate_time": str(round(launch["grace"])),
    }
    if not ad["Cmd"]:  # the image's own entry point runs
        del settings["executable"], settings["transfer_executable"]
    if ad.get("ContainerTargetDir"):
        settings["container_target_dir"] = str(ad["ContainerTargetDir"])
    if has_own_umask(ad):
        settings |= through_shell(ad, launch, settings["should_transfer_files"])
    if launch["megabytes"]:  # a pool without cgroups would let it grow
        settings["periodic_hold"] = "JobStatus == 2 && MemoryUsage > RequestMemory"
        settings["periodic_hold_subcode"] = str(OVER_MEMORY_SUBCODE)
    return settings


def environment_of(ad: dict[str, Any], launch: Launch) -> dict[str, str]:
    """HOME and the counts of threads are left to HTCondor, and PATH to an image."""
    given = split_environment(ad.get("Environment", ""))
    has_image = ad.get("ContainerImage") or ad.get("DockerImage")
    defaults = ("USER", "LOGNAME") if has_image else ("USER", "LOGNAME", "PATH")
    kept = {
        name: value
        for name, value in launch["environment"].items()
        if (name in given or name in defaults) and name not in _NOT_CARRIED
    }
    own: dict[str, str] = launch["variables"]
    return {name: value for name, value in kept.items() if name not in own} | own


def _transfer_mode(config: EngineConfig, ad: dict[str, Any]) -> str:
    if config.shared_filesystem is False:
        return "YES"
    return str(ad.get("ShouldTransferFiles") or ("NO" if config.shared_filesystem else "IF_NEEDED")).upper()


def _streams(ad: dict[str, Any], launch: Launch) -> Settings:
    """Output is streamed only on request: HTCondor drops what is still in the pipe when the job exits."""
    settings = {}
    if launch["stdin"] != os.devnull:
        settings["input"] = launch["stdin"]
        if ad.get("StreamIn") is True:
            settings["stream_input"] = "true"
        if ad.get("TransferIn") is False:
            settings["transfer_input"] = "false"
    for command, attribute, path in (("output", "Out", launch["stdout"]), ("error", "Err", launch["stderr"])):
        if path == os.devnull:
            continue
        settings[command] = path if is_command(ad) else ad.get(attribute, path)
        if ad.get(f"Transfer{attribute}") is False:
            settings[f"transfer_{command}"] = "false"
        elif ad.get(f"Stream{attribute}") is True:
            settings[f"stream_{command}"] = "true"
    return settings


def _transfers(config: EngineConfig, ad: dict[str, Any]) -> Settings:
    settings = {"should_transfer_files": _transfer_mode(config, ad)}
    if settings["should_transfer_files"] == "NO":
        return settings
    image = ad.get("ContainerImageFullPath")  # condor_submit adds it again
    if inputs := [name for name in ad.get("TransferInput", "").split(",") if name.strip() and name != image]:
        settings["transfer_input_files"] = ",".join(inputs)
    if ad.get("WhenToTransferOutput", "").upper() == "ON_SUCCESS":
        settings["when_to_transfer_output"] = "ON_SUCCESS"
    if "JobSuccessExitCode" in ad or "when_to_transfer_output" in settings:
        # As a command, it would make HTCondor retry the job.
        settings["MY.JobSuccessExitCode"] = expression(ad.get("JobSuccessExitCode", 0))
    if "TransferOutput" in ad:
        settings["transfer_output_files"] = ad["TransferOutput"] or '""'
    settings |= {command: expression(ad[name]) for name, command in _TRANSFER_FLAGS.items() if name in ad}
    return settings | remaps(ad)


def remaps(ad: dict[str, Any]) -> Settings:
    text = ad.get("TransferOutputRemaps")
    return {"transfer_output_remaps": expression(text)} if text else {}


def _container(ad: dict[str, Any]) -> Settings:
    if ad.get("DockerImage"):
        return {
            "universe": "docker" if ad.get("WantDocker") else "container",
            "docker_image": ad["DockerImage"],
        }
    if not (image := ad.get("ContainerImage")):
        return {}
    origin = ad.get("ContainerImageFullPath", "")
    return {"container_image": origin if origin.rstrip("/").rpartition("/")[2] == image else image}


def is_bare_script(path: str) -> bool:
    """Text with no #! line, which only a shell can start."""
    with contextlib.suppress(OSError), open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb") as file:
        start = file.read(256) or b""
        return not start.startswith((b"#!", b"\x7fELF")) and b"\0" not in start.partition(b"\n")[0]
    return False


def through_shell(ad: dict[str, Any], launch: Launch, mode: str) -> Settings:
    """For a command. HTCondor starts every job with a umask of 022, and starts no bare script."""
    program, settings = ad["Cmd"], {"executable": "/bin/sh", "transfer_executable": "false"}
    if brings_program(ad) and mode != "NO":
        relative = os.path.relpath(program, ad["Iwd"])
        program = f"./{relative}"
        settings |= {"transfer_input_files": relative, "preserve_relative_paths": "true"}
    script = f'umask {launch["umask"]:03o} && exec "$@"'
    return settings | {"arguments": quoted_words(["-c", script, "sh", program, *launch["argv"][1:]])}


def make_streams(tasks: list[Task], owner: tuple[int, int]) -> None:
    """HTCondor would make them with its own umask. It tells of one that cannot be made."""
    for task in tasks:
        for name in ("stdout", "stderr") if has_own_umask(task.ad) else ():
            with contextlib.suppress(OSError):
                descriptor = os.open(task.launch[name], os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600)
                os.fchmod(descriptor, 0o666 & ~task.launch["umask"])
                os.fchown(descriptor, *owner)
                os.close(descriptor)
