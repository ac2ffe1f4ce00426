"""Chooses the generation to resume from. It changes nothing, so a job that is held loses nothing."""

from __future__ import annotations

import contextlib
import errno
import os
from collections.abc import Callable
from typing import NamedTuple

from ..sandbox.plan import ProblemError, reason_of
from .finding import Scope
from .ledger import Ledger
from .manifest import Manifest, folder_of, from_record, read_manifest
from .plan import STEP, Checkpointing, Generation
from .records import DamagedError
from .restoring import verify
from .saving import Base

_FIRST_PAUSE, _LONGEST_PAUSE = 0.25, 5.0


class Choice(NamedTuple):
    manifest: Manifest
    base: Base
    rejected: dict[int, str]
    """Why each later generation cannot be used, newest first."""


def explained(error: Exception) -> str:
    path = getattr(error, "filename", None)
    return f"{path}: {reason_of(error)}" if path else reason_of(error)


def choose(plan: Checkpointing, ledger: Ledger, scope: Scope, pause: Callable[[float], None]) -> Choice:
    kept = [Generation(**generation) for generation in reversed(ledger["kept"])]
    start = Generation(0, folder_of(plan["directory"], 0), 0.0, 0.0, 0)
    faults: dict[int, Exception] = {}
    best: tuple[Manifest, Base] | None = None
    candidates, waited = [*kept, start], 0.0
    while True:
        for generation in candidates:
            try:
                best = _examine(plan, ledger, generation, scope)
                break
            except (DamagedError, OSError) as fault:
                faults[generation.number] = fault
        passed = [one for one in (*kept, start) if not best or one.number > best[0].number]
        rejected = {one.number: explained(faults[one.number]) for one in passed}
        candidates = [one for one in passed if isinstance(faults[one.number], OSError)]
        if best and not any(one.work - best[0].work >= plan["precious"] for one in candidates):
            return Choice(*best, rejected)
        if not candidates or waited >= plan["patience"]:
            raise _hold(rejected, best is not None)
        seconds = min(max(_FIRST_PAUSE, waited), _LONGEST_PAUSE, plan["patience"] - waited)
        pause(seconds)
        waited += seconds


def _examine(plan: Checkpointing, ledger: Ledger, wanted: Generation, scope: Scope) -> tuple[Manifest, Base]:
    if wanted.number == 0 and ledger["start"]:
        manifest = from_record(ledger["start"])
        with contextlib.suppress(DamagedError, OSError):  # a census is too large for the ledger
            manifest = manifest._replace(census=read_manifest(wanted.path).census)
        return manifest, verify(manifest, wanted.path, scope)
    # The job's own folder, since a file system that is not mounted leaves an empty directory.
    destination = os.path.dirname(wanted.path)
    if destination != plan["directory"] and not os.path.isdir(destination):
        raise OSError(errno.ENOENT, "the checkpoint destination is not there", destination)
    manifest = read_manifest(wanted.path)
    if manifest.number != wanted.number or (wanted.number and manifest.time != wanted.time):
        raise DamagedError(f"{wanted.path} holds another checkpoint")
    return manifest, verify(manifest, wanted.path, scope)


def _hold(rejected: dict[int, str], can_fall_back: bool) -> ProblemError:
    names = {number: f"checkpoint {number}" if number else "its starting state" for number in rejected}
    reasons = "; ".join(f"{names[number]}: {reason}" for number, reason in rejected.items())
    if can_fall_back:
        message = (
            f"a checkpoint that holds much work is out of reach ({reasons}); release the job once it is "
            "back, or raise its CheckpointPrecious to let that work go"
        )
    else:
        message = (
            f"it can neither resume nor start again exactly ({reasons}); put that right and release the job, "
            "or check its files and submit it afresh"
        )
    return ProblemError(STEP, errno.EIO, message)
