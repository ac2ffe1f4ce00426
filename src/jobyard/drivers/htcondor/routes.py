"""Decides in which of three ways a job goes to HTCondor."""

from __future__ import annotations

import enum
import re
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.model.checkpoints import SETTINGS
from jobyard.model.quoting import split_environment

from .submit_file import fits_a_line

HTCONDORS_UMASK = 0o022
PATHS = ("Cmd", "Iwd", "In", "Out", "Err")

_WORDS = ("Arguments", "Args", "Environment")
_MATCH_MACRO = re.compile(r"\$\$[(\[]")


class Route(enum.Enum):
    """The values are stored, in HTCondor's event log."""

    NATIVE = "native"  # HTCondor starts the program
    SHARED = "shared"  # it starts the runner, which sees the yard's directory
    TRAVELLING = "travelling"  # it brings the runner along, which reaches the yard through HTCondor


def route_of(config: EngineConfig, ad: dict[str, Any]) -> Route:
    if not need_for_runner(ad):
        return Route.NATIVE
    is_shared = config.shared_filesystem
    if is_shared is None:
        is_shared = ad.get("ShouldTransferFiles", "").upper() != "YES"
    return Route.SHARED if is_shared else Route.TRAVELLING


def need_for_runner(ad: dict[str, Any]) -> str:
    """Why HTCondor cannot start it by itself. Empty if it can."""
    if checkpoints(ad):
        return "it checkpoints"
    if str(ad.get("WhenToTransferOutput", "")).upper() == "ON_EXIT_OR_EVICT":
        return "it keeps files on eviction"  # HTCondor would keep them for a job that is then removed
    for name in (*_WORDS, *PATHS):
        text = ad.get(name, "")
        if not fits_a_line(text, name in PATHS) or (is_command(ad) and _MATCH_MACRO.search(text)):
            return f"HTCondor cannot carry the text of its {name}"
    if has_own_umask(ad) and not all(map(str.isidentifier, split_environment(ad.get("Environment", "")))):
        return "HTCondor cannot set its umask"  # the shell that would do so drops such variables
    return ""


def checkpoints(ad: dict[str, Any]) -> bool:
    return any(ad.get(name, False) is not False for name in SETTINGS)


def is_command(ad: dict[str, Any]) -> bool:
    """From `run`, and not from a submit file."""
    return bool(ad.get("ExactEnvironment"))


def has_own_umask(ad: dict[str, Any]) -> bool:
    return is_command(ad) and ad.get("JobUmask", HTCONDORS_UMASK) != HTCONDORS_UMASK


def has_match_macros(ad: dict[str, Any]) -> bool:
    return not is_command(ad) and any(_MATCH_MACRO.search(ad.get(name, "")) for name in (*_WORDS, *PATHS))


def brings_program(ad: dict[str, Any]) -> bool:
    """A command's program goes along if it was named by a path, and lies in the job's directory."""
    if is_command(ad):
        return "/" in ad.get("Argv0", "") and str(ad["Cmd"]).startswith(ad["Iwd"].rstrip("/") + "/")
    return bool(ad.get("Cmd")) and ad.get("TransferExecutable") is not False
