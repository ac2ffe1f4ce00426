"""The record of which generations are alive. One that it has dropped is never used, even if it comes back."""

from __future__ import annotations

import contextlib
import os
from typing import Any, TypedDict, cast

from . import records
from .manifest import folder_of, numbers_in, read_manifest
from .plan import Checkpointing
from .removal import DESTINATION_FILE

FILE = "ledger.json"


class Ledger(TypedDict):
    format: int
    attempt: int
    """The last that has changed it."""
    serial: int
    """Counts its changes."""
    next: int
    """The number of the next generation."""
    kept: list[dict[str, Any]]
    start: dict[str, Any] | None
    """The starting state's manifest, if that is small and needs no copies."""
    opened: dict[str, str]
    """The first of the files that a transparent job has opened."""
    contents: str
    """A digest of the last save, to tell progress by."""
    restarts: int
    """Since the last progress."""
    resumed: int
    """The furthest generation that a resume has started from."""
    setbacks: int
    """Resumes since then."""


def new_ledger() -> Ledger:
    return Ledger(
        format=records.FORMAT,
        attempt=0,
        serial=0,
        next=1,
        kept=[],
        start=None,
        opened={},
        contents="",
        restarts=0,
        resumed=0,
        setbacks=0,
    )


def home_of(plan: Checkpointing) -> str:
    return plan["destination"] or plan["directory"]


def read_ledger(plan: Checkpointing) -> Ledger | None:
    """The newer of the directory's and the manager's. None if the job has not begun."""
    directory, ledgers = plan["directory"], [cast("Ledger", plan["ledger"])] if plan["ledger"] else []
    if ledgers and ledgers[0]["format"] > records.FORMAT:
        raise records.NewerError("the job's CheckpointLedger")
    try:
        ledgers.append(records.read(f"{directory}/{FILE}"))
    except records.DamagedError:
        traces = (f"{directory}/{name}" for name in (FILE, DESTINATION_FILE))
        if not ledgers and (any(map(os.path.lexists, traces)) or numbers_in(directory)):
            return new_ledger()  # it takes in all generations, which are verified, outputs and all
    except OSError:
        if not ledgers:
            raise
    return max(ledgers, key=lambda ledger: (ledger["attempt"], ledger["serial"]), default=None)


def with_unrecorded(ledger: Ledger, home: str) -> Ledger:
    """Adds what was published just before a crash, unless a later attempt has started without it."""
    ledger = ledger.copy()
    for number in numbers_in(home):
        if number >= ledger["next"]:
            ledger["next"] = number + 1
            with contextlib.suppress(records.DamagedError, OSError):
                manifest = read_manifest(folder_of(home, number))
                if manifest.number == number and manifest.attempt >= ledger["attempt"]:
                    ledger["kept"] = [*ledger["kept"], manifest.generation(home)._asdict()]
    return ledger


def make_directory(plan: Checkpointing) -> None:
    if not os.path.isdir(plan["directory"]):
        records.make_folder(os.path.dirname(plan["directory"]))
        records.make_folder(plan["directory"])


def write_ledger(plan: Checkpointing, ledger: Ledger) -> None:
    make_directory(plan)
    records.write(f"{plan['directory']}/{FILE}", ledger)
