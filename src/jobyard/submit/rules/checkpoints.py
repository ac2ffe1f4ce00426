"""Checkpoint commands that depend on others."""

import re
from functools import partial
from typing import Any

from jobyard.model import checkpoint_values
from jobyard.runner.sandbox.names import scheme_of
from jobyard.submit.batch import Batch
from jobyard.submit.columns import each, listed, sample
from jobyard.submit.messages import MistakeError, shown
from jobyard.submit.rules.paths import absolute, mapped
from jobyard.submit.shell_habits import shell_advice
from jobyard.submit.values import checkpoint_setting


def set_checkpointing(batch: Batch) -> None:
    column = batch.attributes.get
    for name in ("transfer_checkpoint_files", "checkpoint_outputs", "checkpoint_destination"):
        _review_names(batch, name)
    if batch.has("checkpoint_exit_code"):
        batch.derive(_exit_code, column("SuccessCheckpointExitCode"), column("JobSuccessExitCode"))
    if batch.has("checkpoint_outputs"):
        batch.derive(_apart, column("TransferCheckpoint"), column("CheckpointOutputs"))
    if batch.has("checkpoint_destination"):
        batch.derive(_destination, mapped(batch, batch.value("checkpoint_destination")), column("Iwd"))
    if batch.has("checkpoint_transparent"):
        images = each(lambda *names: any(names), column("ContainerImage"), column("DockerImage"))
        gpus = column("RequestGPUs")
        wants_gpus = list(map(bool, gpus)) if isinstance(gpus, list) else bool(gpus)
        batch.derive(_transparent, column("CheckpointTransparent"), images, wants_gpus)
        if batch.has("checkpoint_signal") and all(listed(column("CheckpointTransparent"))):
            cause = "checkpoint_signal has no effect: a transparent job is saved without being signalled"
            batch.warn("checkpoint_signal", cause, "remove it")


def _review_names(batch: Batch, name: str) -> None:
    """A glob that matches nothing is no error, so a slip in one would leave a file unprotected unnoticed."""
    is_list = name != "checkpoint_destination"
    for (text,) in sample(batch.value(name)):
        for path in checkpoint_values.globs(text) if is_list else filter(None, [text]):
            advice = shell_advice(path)
            if is_list and not advice and re.search(r"[\s;\"']", path) and "#" not in path:
                advice = (
                    "part several names with commas and no quotes; within one, write ? for a blank or quote"
                )
            if advice:
                batch.warn(name, f"{batch.written(name)}: {shown(path)} is taken as it is written", advice)
                return


def _exit_code(code: int | None, success_code: int | None) -> dict[str, Any]:
    if code and code == success_code:
        cause = f"{code} is also the success_exit_code, so the job could never finish"
        raise MistakeError(cause, "choose another, such as 85", "checkpoint_exit_code")
    return {"WantFTOnCheckpoint": code and True}


def _apart(files: str | None, outputs: str | None) -> dict[str, Any]:
    checkpoint_setting(partial(checkpoint_values.refuse_overlap, files), "checkpoint_outputs")(outputs or "")
    return {}


def _destination(place: str | None, iwd: str) -> dict[str, Any]:
    if place:
        checkpoint_setting(checkpoint_values.destination, "checkpoint_destination")(place)
    return {
        "CheckpointDestination": absolute(iwd, place) if place and not scheme_of(place) else place or None
    }


def _transparent(is_transparent: bool | None, has_image: bool, wants_gpus: bool) -> dict[str, Any]:
    if is_transparent and (has_image or wants_gpus):
        cause = f"CRIU cannot save a job that {'runs in a container' if has_image else 'uses GPUs'}"
        advice = "have the program save its own state, and name that in checkpoint_files"
        raise MistakeError(cause, advice, "checkpoint_transparent")
    return {}
