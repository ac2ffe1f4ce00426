"""Describes the checkpoint options of `run` as attributes, and refuses what CRIU cannot do."""

from __future__ import annotations

import os
from collections.abc import Callable, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from jobyard.errors import InputError
from jobyard.model import checkpoint_values as values
from jobyard.runner.sandbox.names import scheme_of
from jobyard.yard import Yard

from .command import as_text

if TYPE_CHECKING:
    from .command import Text

_OWN_STATE = "have the program save its own state, and declare that as a checkpoint file"
_SETTINGS: dict[str, tuple[str, Callable[[str], Any]]] = {
    "exit code": ("SuccessCheckpointExitCode", values.exit_code),
    "every": ("CheckpointEvery", values.interval),
    "signal": ("CheckpointSig", values.signal_name),
    "grace": ("CheckpointGrace", values.seconds),
    "keep": ("CheckpointKeep", values.keep),
    "precious": ("CheckpointPrecious", values.seconds),
    "patience": ("CheckpointPatience", values.seconds),
    "max restarts": ("CheckpointMaxRestarts", values.restarts),
}


def add_checkpointing(ad: dict[str, Any], given: Mapping[str, Any], yard: Yard) -> list[str]:
    """`given` has only the options that are set. Returns warnings."""
    for option, value in given.items():
        try:
            if option in _SETTINGS:
                attribute, read = _SETTINGS[option]
                ad[attribute] = read(str(value))
            elif option == "destination":
                ad["CheckpointDestination"] = _destination(as_text(value), ad["Iwd"], yard)
            elif option != "transparent":
                ad["TransferCheckpoint" if option == "file" else "CheckpointOutputs"] = _glob_list(value)
                values.refuse_overlap(ad.get("TransferCheckpoint"), ad.get("CheckpointOutputs"))
        except ValueError as error:
            raise InputError(f"checkpoint {option}: {error}") from None
    if "transparent" not in given:
        return []
    if "RequestGPUs" in ad:
        raise InputError(f"CRIU cannot save a job that uses GPUs\n  {_OWN_STATE}")
    ad["CheckpointTransparent"] = True
    unused = "the checkpoint signal has no effect: a transparent job is saved without being signalled"
    return [f"{unused}\n  leave it out"] if "signal" in given else []


def _destination(given: str, directory: str, yard: Yard) -> str:
    from .submitting import config_for_submitting

    place = values.destination(config_for_submitting(yard).map_location(given))
    return place if scheme_of(place) else os.path.join(directory, place)


def _glob_list(given: Text | Sequence[Text]) -> str:
    globs = [as_text(glob) for glob in ([given] if isinstance(given, str | bytes | os.PathLike) else given)]
    for glob in globs:
        if "," in glob:
            advice = "give each glob by itself, and write ? for a comma in a name"
            raise ValueError(f"{glob!r:.200} has a comma\n  {advice}")
        if not glob or glob != glob.strip():
            cause = "begins or ends with a blank\n  write ? for it" if glob else "is empty\n  name a file"
            raise ValueError(f"{glob!r:.200} {cause}")
    return ",".join(globs)


def refuse_unusable_criu() -> None:
    from jobyard.runner.checkpoint.criu import why_unusable

    if reason := why_unusable(os.environ.get("PATH", os.defpath)):
        advice = "" if "\n" in reason else f"\n  {_OWN_STATE}"
        raise InputError(f"nothing was queued, as transparent checkpoints cannot be taken: {reason}{advice}")
