"""Decides whether a job needs a runner, and turns its ad into that runner's plan."""

from __future__ import annotations

import os
import re
import time
from typing import Any

from jobyard.model import policy
from jobyard.model.checkpoints import is_declared
from jobyard.model.destination import ON_THE_ACCESS_POINT
from jobyard.model.job import Job
from jobyard.model.quoting import split_environment
from jobyard.model.remaps import remap_pairs
from jobyard.runner.sandbox import names
from jobyard.runner.sandbox.plan import Container, Plan, Transfer
from jobyard.runner.sandbox.runtimes import APPTAINERS, ENGINES, find_runtime

from .checkpoints import checkpointing_of
from .settings import names_in, search_path, text_of

_PATIENCE_SECONDS = 60.0
_LONGEST_PATIENCE = 86400.0


def sandbox_of(job: Job, spool: str, yard_id: str = "") -> dict[str, Any] | None:
    """None if the job needs no runner. Raises ValueError if it must be held. Never touches the disk."""
    mode = text_of(job, "ShouldTransferFiles").upper()
    image = _image_of(job)
    transfers = mode == "YES" or (mode == "IF_NEEDED" and _needs_transfer(job))
    if job.get("JobUniverse") in ON_THE_ACCESS_POINT:
        transfers, image = False, ""
    may_checkpoint = transfers or is_declared(job)
    if not (may_checkpoint or image):
        return None
    is_downloaded = names.scheme_of(image) in ("http", "https")
    if is_downloaded and not transfers:
        raise ValueError(f"its image {image} must be downloaded, which needs should_transfer_files = YES")
    plan = Plan(
        spool=spool,
        job=job.id,
        command=job.get("Cmd", ""),
        transfer=_transfer(job, [image] if is_downloaded else []) if transfers else None,
        container=_container(job, image, transfers) if image else None,
        checkpointing=checkpointing_of(job, spool, yard_id) if may_checkpoint else None,
    )
    return dict(plan)


def inputs_in_place(job: Job) -> list[str]:
    """For a job with no transfer: the inputs that it lists and will read where they lie."""
    return (
        _inputs(job) if job.get("TransferInput") and job.get("JobUniverse") not in ON_THE_ACCESS_POINT else []
    )


def scratch_note(job: Job) -> str | None:
    """For a job that failed, since a file that it did not declare is the commonest cause."""
    try:
        plan = sandbox_of(job, "")
    except ValueError:
        return None
    if not (plan and plan["transfer"]):
        return None
    note = "it ran in a scratch directory that had only its transfer_input_files"
    if plan["transfer"]["also_by_path"]:
        return f"{note}; `should_transfer_files = NO` runs it in {job.get('Iwd')}"
    return note if plan["transfer"]["keeps_paths"] else f"{note}, by their base names"


def runtime_attributes() -> dict[str, Any]:
    """What the machine ad says of transfers and containers."""
    has_apptainer = find_runtime(APPTAINERS, search_path()) is not None
    has_any = has_apptainer or find_runtime(ENGINES, search_path()) is not None
    return {
        "HasFileTransfer": True,
        "HasFileTransferPluginMethods": ",".join(names.FETCHED_SCHEMES),
        # Any of the runtimes runs a Docker image, which is what jobs that ask for HasDocker want to know.
        **dict.fromkeys(("HasContainer", "HasDocker", "HasDockerURL"), has_any),
        **dict.fromkeys(("HasSingularity", "HAS_SINGULARITY", "HasSIF", "HasSandboxImage"), has_apptainer),
    }


def _image_of(job: Job) -> str:
    if docker := text_of(job, "DockerImage"):
        return "docker://" + docker.removeprefix("docker://")
    image, origin = text_of(job, "ContainerImage"), text_of(job, "ContainerImageFullPath")
    # Submit leaves only the base name in ContainerImage. If that differs, it has been edited since.
    return origin if image and origin.rstrip("/").rpartition("/")[2] == image else image


def _inputs(job: Job) -> list[str]:
    """Submit lists the image among them, but a runtime can read it where it lies."""
    image = text_of(job, "ContainerImageFullPath")
    return [location for location in names_in(job, "TransferInput") if location != image]


def _needs_transfer(job: Job) -> bool:
    """Whether the job would miss something in its own directory, where HTCondor would run it."""
    if text_of(job, "TransferOutputRemaps") or names.scheme_of(job.get("In", "")):
        return True
    if names.scheme_of(_image_of(job)) in ("http", "https"):
        return True
    keeps_paths = job.get("PreserveRelativePaths") is True
    for location in _inputs(job):
        if names.scheme_of(location):
            return True
        iwd, arrival = job.get("Iwd"), names.arrival_name(location, keeps_paths)
        is_in_place = os.path.normpath(os.path.join(iwd, location)) == os.path.normpath(f"{iwd}/{arrival}")
        # A container sees nothing outside the job's directory.
        is_hidden = _image_of(job) and os.path.relpath(os.path.join(iwd, location), iwd).split("/")[0] == ".."
        if is_hidden or not (is_in_place or _is_named_by_path(job, location)):
            return True
    return False


def _is_named_by_path(job: Job, location: str) -> bool:
    """A job that is told an input's path does not look for it under its base name."""
    path = re.compile(rf"(?<![\w./-])(\./)?{re.escape(os.path.normpath(location))}(?![\w.-])")
    return any(map(path.search, [job.get("In", ""), *job.arguments()]))


def _transfer(job: Job, images: list[str]) -> Transfer:
    now = time.time()
    when = text_of(job, "WhenToTransferOutput").upper()
    stdin = job.get("In") or os.devnull
    is_read_in_place = stdin == os.devnull or job.get("TransferIn") is False or job.get("StreamIn") is True
    patience = policy.number_of(job, "TransferTimeout", now) or _PATIENCE_SECONDS
    if not 0 < patience <= _LONGEST_PATIENCE:
        raise ValueError(f"its TransferTimeout must be between 0 and {_LONGEST_PATIENCE:.0f} seconds")
    return Transfer(
        inputs=_inputs(job) + images,
        copies_program=_is_program_ours(job),
        stdin=None if is_read_in_place else stdin,
        outputs=None if job.get("TransferOutput") is None else names_in(job, "TransferOutput"),
        remaps=_remaps(text_of(job, "TransferOutputRemaps")),
        keeps_paths=job.get("PreserveRelativePaths") is True,
        also_by_path=text_of(job, "ShouldTransferFiles").upper() == "IF_NEEDED",
        success_code=policy.number_of(job, "JobSuccessExitCode", now) or 0,
        only_on_success=when == "ON_SUCCESS",
        keeps_on_eviction=when == "ON_EXIT_OR_EVICT" and not is_declared(job),  # it would spoil a checkpoint
        has_kept_files=job.get("SpoolIsKept") is True,
        patience=patience,
    )


def _is_program_ours(job: Job) -> bool:
    return bool(job.get("Cmd")) and job.get("TransferExecutable") is not False


def _remaps(text: str) -> dict[str, str]:
    try:
        return {os.path.normpath(name): target for name, target in remap_pairs(text)}
    except ValueError as error:
        raise ValueError(f"in its TransferOutputRemaps, {str(error)!r} is not NAME = NEW_NAME") from None


def _container(job: Job, image: str, transfers: bool) -> Container:
    target = text_of(job, "ContainerTargetDir")
    if target and not target.startswith("/"):
        raise ValueError(f"its container_target_dir, {target}, must be an absolute path")
    return Container(
        image=image if names.scheme_of(image) else os.path.join(job.get("Iwd"), image),
        uses_entry_point=bool(job.get("DockerImage")) or not job.get("Cmd"),
        mounts_program=_is_program_ours(job) and not transfers,
        has_own_path="PATH" in split_environment(job.get("Environment", "")),
        target=os.path.normpath(target) if target else None,
        search_path=search_path(),
    )
