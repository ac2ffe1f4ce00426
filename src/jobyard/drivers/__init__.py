"""Speaks to HTCondor, Slurm and PBS through their own commands. It runs in a clerk, as the user."""

from __future__ import annotations

import importlib

from .contract import Driver

_CLASSES = {"htcondor": "HTCondor", "slurm": "Slurm", "pbs": "Pbs"}


def driver_class(kind: str) -> type[Driver]:
    found: type[Driver] = getattr(importlib.import_module(f"{__name__}.{kind}"), _CLASSES[kind])
    return found
