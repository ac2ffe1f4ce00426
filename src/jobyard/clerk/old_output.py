"""Removes the files in which the yard captured jobs' output."""

from __future__ import annotations

import contextlib
import os

from jobyard.model.ids import format_key


def remove_output(directory: str, runs: list[list[int]]) -> None:
    """Each run has the first and the last key of some jobs."""
    for first, last in runs:
        for key in range(first, last + 1):
            for stream in ("out", "err"):
                with contextlib.suppress(FileNotFoundError, IsADirectoryError):
                    os.unlink(f"{directory}/{format_key(key)}.{stream}")
