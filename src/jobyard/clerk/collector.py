"""Runs condor_status."""

from __future__ import annotations

import json
import os
from typing import Any

from jobyard.drivers.commands import CommandError, Commands

_OF_A_POOL = ("CONDOR_CONFIG", "_CONDOR_", "_condor_")


def ask_collector(words: list[str], variables: dict[str, str], seconds: float) -> list[Any] | str:
    """The ads, or what went wrong."""
    # Variables that lead to one pool must not be mixed with those that lead to another.
    is_named = "CONDOR_CONFIG" in variables
    environment = {
        name: value for name, value in os.environ.items() if not (is_named and name.startswith(_OF_A_POOL))
    }
    path = ":".join(filter(None, (variables.get("PATH"), environment.get("PATH"), os.defpath)))
    try:
        commands = Commands({**environment, **variables, "PATH": path}, seconds)
        ads = json.loads(
            commands.run(["condor_status", "-json", *words]).checked().text.strip() or "[]", strict=False
        )
    except CommandError as error:
        return str(error)
    except (ValueError, RecursionError):
        ads = None
    return ads if isinstance(ads, list) else "condor_status printed something other than a list of ads"
