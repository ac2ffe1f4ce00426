"""Removes a finished job's checkpoints, wherever they are."""

from __future__ import annotations

import contextlib
import os

from ..sandbox import trees
from . import records
from .plan import DESTINATION_PREFIX

DESTINATION_FILE = "destination.json"


def _recorded(directory: str) -> list[str]:
    with contextlib.suppress(records.DamagedError):
        return list(records.read(f"{directory}/{DESTINATION_FILE}").get("folders", ()))
    return []


def record_destination(directory: str, folder: str) -> None:
    """Before the folder is made. The job may have had another, before it was edited."""
    if folder not in (folders := _recorded(directory)):
        records.write(f"{directory}/{DESTINATION_FILE}", {"folders": [*folders, folder]})


def remove_checkpoints(directory: str) -> None:
    """If a destination cannot be cleared, its record stays, for another try."""
    with contextlib.suppress(records.NewerError):
        for folder in [] if os.path.islink(directory) else _recorded(directory):
            if os.path.isabs(folder) and os.path.basename(folder).startswith(DESTINATION_PREFIX):
                trees.remove(folder)
        trees.remove(directory)
