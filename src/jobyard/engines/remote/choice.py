"""At submit: which site an engine's name means for this user, and what it cannot honour."""

from __future__ import annotations

import json
import os
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.drivers import driver_class
from jobyard.drivers.commands import find_program
from jobyard.errors import InputError, UnavailableError
from jobyard.model.checkpoints import SETTINGS
from jobyard.model.destination import Destination, stays_here
from jobyard.model.submission import ClusterSpec
from jobyard.units import format_duration

_FOR_CLUSTERS = {"BatchQueue": "a partition", "BatchProject": "an account", "BatchExtraSubmitArgs": "options"}


def destination_for(
    config: EngineConfig, environment: dict[str, str], is_shared: bool = False
) -> Destination:
    """Of PATH it keeps only where the commands are, so that activating a virtualenv makes no new site."""
    driver, environment = driver_class(config.kind), environment or dict(os.environ)
    context = {name: environment[name] for name in driver.variables if environment.get(name)}
    if "\0" in "".join(environment.values()):
        raise InputError("a variable of the environment contains a NUL byte")
    if "PATH" not in config.environment:
        folders = environment.get("PATH", os.defpath).split(":") + driver.usual_folders(
            environment | config.environment
        )
        found = {name: find_program(name, folders) for name in driver.programs}
        # The manager of a shared yard cannot look everywhere that its users can.
        if (missing := [name for name in found if not found[name]]) and not is_shared:
            raise UnavailableError(
                f"the engine {config.name} needs {driver.title}'s {missing[0]}, which is not found on PATH\n"
                f"  submit where {driver.title}'s commands work, or use --engine local"
            )
        used = {os.path.dirname(path) for path in found.values() if path}
        context["PATH"] = ":".join(f for f in dict.fromkeys(folders) if missing or f.rstrip("/") in used)
    return Destination(config.name, config.kind, json.dumps(context, sort_keys=True))


def objections(config: EngineConfig | None, specs: list[ClusterSpec]) -> list[str]:
    """Raises InputError for jobs that could never run there."""
    warnings: list[str] = []
    for spec in specs:
        examples = {name: next(filter(None, values), None) for name, values in spec.varying.items()}
        ad = spec.ad | {name: value for name, value in examples.items() if value is not None}
        if config is None:
            warnings += (
                f"it names {what} for a cluster, which means nothing here\n  choose one with --engine"
                for name, what in _FOR_CLUSTERS.items()
                if name in ad
            )
        elif stays_here(ad):
            warnings.append(f"jobs of the local and scheduler universes run here, and not on {config.name}")
        else:
            _check_time(config, ad)
            warnings += driver_class(config.kind).objections(config, ad)
    return list(dict.fromkeys(warnings))


def _check_time(config: EngineConfig, ad: dict[str, Any]) -> None:
    limits = (ad.get(name) for name in ("AllowedExecuteDuration", "AllowedJobDuration"))
    seconds = min((limit for limit in limits if isinstance(limit, int | float)), default=0)
    if config.max_time and seconds > config.max_time and ad.keys().isdisjoint(SETTINGS):
        raise InputError(
            f"nothing was queued: it asks for {format_duration(seconds)}, and the max_time of {config.name} "
            f"is {format_duration(config.max_time)}\n  ask for less, or let it checkpoint"
        )
