"""Compares what the machine has with what config.toml says."""

from __future__ import annotations

import os
import shutil
import subprocess
from collections.abc import Iterator
from typing import Any

from jobyard.client.results import Finding
from jobyard.config import Config, load_config
from jobyard.engines.local.detect import detect_cpus, detect_machine, detect_megabytes
from jobyard.engines.local.gpus import choose_cards
from jobyard.errors import JobyardError
from jobyard.units import format_megabytes
from jobyard.yard import Yard

from .findings import ok, warning

_NVIDIA_SMI_SECONDS = 15


def check_machine(config: Config) -> Iterator[Finding]:
    amounts = (
        ("cpus", config.cpus, detect_cpus(), str, "jobs will compete for them"),
        (
            "memory",
            config.megabytes,
            detect_megabytes(),
            format_megabytes,
            "jobs may be killed for lack of it",
        ),
    )
    for name, configured, detected, show, danger in amounts:
        if configured is None:
            yield ok(name, f"{show(detected)} detected")
        elif configured <= detected:
            yield ok(name, f"{show(configured)} configured, of {show(detected)} detected")
        else:
            message = f"{show(configured)} configured, but only {show(detected)} detected, so {danger}"
            yield warning(
                name, message, f"lower `{name}` under [engines.local] in config.toml, or leave it out"
            )
    yield _check_gpus(config)


def check_managers_view(yard: Yard, used: dict[str, Any]) -> Iterator[Finding]:
    """The manager detects once, under the affinity and environment of whichever command started it."""
    try:
        here = detect_machine(load_config(yard.config), yard.home)
    except JobyardError:
        return  # the check of the configuration reports it
    amounts = (
        ("CPUs", used["cpus"], here.cpus),
        ("MB of memory", used["memory"], here.megabytes),
        ("GPUs", len(used["gpus"]), len(here.gpus)),
    )
    for unit, in_use, seen in amounts:
        if in_use != seen:
            message = f"it hands out {in_use} {unit}, but would find {seen} if started from here"
            yield warning("manager", message, "run `jobyard daemon restart`, which disturbs no running job")


def _check_gpus(config: Config) -> Finding:
    if config.gpus == ():
        return ok("gpus", "none, as configured")
    if failure := _nvidia_smi_failure():
        remedy = (
            "run `nvidia-smi` and mend the driver, or set `gpus = []` under [engines.local] in config.toml"
        )
        return warning("gpus", f"nvidia-smi fails, so no GPU can be detected: {failure}", remedy)
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    cards = choose_cards(config.gpus, visible)
    configured = choose_cards(config.gpus, None) if config.gpus and visible is not None else cards
    unseen = [name for name, card in configured.items() if "DeviceUuid" not in card and name[:4] != "MIG-"]
    if config.gpus and unseen:
        remedy = "set `gpus` under [engines.local] in config.toml to ids that `nvidia-smi -L` lists"
        return warning("gpus", f"configured, but not detected: {', '.join(unseen)}", remedy)
    names = ", ".join(f"{name} ({card.get('DeviceName', 'unnamed')})" for name, card in cards.items())
    limit = "" if visible is None else f", with CUDA_VISIBLE_DEVICES={visible}"
    return ok("gpus", (names or "none detected") + limit)


def _nvidia_smi_failure() -> str | None:
    if (program := shutil.which("nvidia-smi")) is None:
        return None
    command = [program, "--query-gpu=index,uuid", "--format=csv,noheader,nounits"]
    try:
        done = subprocess.run(command, capture_output=True, errors="replace", timeout=_NVIDIA_SMI_SECONDS)
    except subprocess.TimeoutExpired:
        return f"it gave no answer in {_NVIDIA_SMI_SECONDS} seconds"
    except OSError as problem:
        return str(problem.strerror)
    said = (done.stdout + done.stderr).strip().partition("\n")[0]
    return (said or f"it exited with {done.returncode}") if done.returncode else None
