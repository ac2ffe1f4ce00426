"""What is said at submit of a job that is for HTCondor."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.errors import InputError

from . import routes
from .attributes import can_be_sent, own_attributes
from .description import options_of
from .routes import Route
from .submit_file import fits_a_line


def objections_to(config: EngineConfig, ad: dict[str, Any]) -> list[str]:
    name, route = config.name, routes.route_of(config, ad)
    try:
        options_of([*config.options, *shlex.split(ad.get("BatchExtraSubmitArgs", ""))])
        attributes = own_attributes(ad)
    except ValueError as error:
        advice = f"an option for {name} is a line of a submit file, such as '+WantFlocking = true'"
        raise InputError(f"{error}\n  {advice}") from None
    if route is Route.TRAVELLING:
        _check_travelling(config, ad)
    warnings = [
        f"HTCondor cannot be given the attribute {attribute}, so {name} does not see it\n"
        "  use no line break in its value, and no dot in its name"
        for attribute, text in attributes.items()
        if not can_be_sent(attribute, text)
    ]
    return warnings + list(_warnings(config, ad, route))


def _warnings(config: EngineConfig, ad: dict[str, Any], route: Route) -> Iterator[str]:
    name = config.name
    if ad.get("BatchQueue") and "partition" not in config.translate:
        yield (
            f"HTCondor has no partitions, so {ad['BatchQueue']!r} has no effect on {name}\n"
            f"  to send it, set partition = '+JobFlavour = \"{{}}\"' under [engines.{name}.translate]"
        )
    if type(share := ad.get("RequestGPUs")) is float and share != int(share):
        yield f"{name} gives out whole GPUs, so {share:g} is rounded up"
    if route is not Route.NATIVE and routes.has_match_macros(ad):
        yield f"$$(...) is not filled in, since {routes.need_for_runner(ad)}"
    if route is Route.NATIVE and (ad.get("StreamOut") is True or ad.get("StreamErr") is True):
        yield (
            "HTCondor can lose the last 64 KB of an output that it streams\n"
            "  to get all of it, leave out stream_output and stream_error"
        )
    if config.shared_filesystem is not False:
        return
    if routes.is_command(ad):
        yield (
            f"{name} shares no file system, so the command starts in an empty directory, and only new files "
            "at its top come back\n  to send files along, use a submit file with transfer_input_files"
        )
    elif ad.get("ShouldTransferFiles", "").upper() == "NO":
        yield f"{name} shares no file system, so it goes with should_transfer_files = YES"


def _check_travelling(config: EngineConfig, ad: dict[str, Any]) -> None:
    advice = f"if {config.name} does share one, set shared_filesystem = true for it in config.toml"
    if ad.get("CheckpointTransparent"):
        raise InputError(
            "CRIU needs the same paths at each attempt, so a transparent job needs a shared file system\n"
            f"  have the program save its own state; or, {advice}"
        )
    for attribute in ("TransferCheckpoint", "CheckpointOutputs"):
        for pattern in map(str.strip, ad.get(attribute, "").split(",")):
            if os.path.normpath(pattern).split("/")[0] in ("", ".."):
                raise InputError(
                    f"{pattern} lies outside the job's directory, and it runs with no shared file system\n"
                    f"  give a relative name; or, {advice}"
                )
    for attribute in routes.PATHS:
        if not fits_a_line(path := ad.get(attribute, ""), is_bare=attribute == "Iwd"):
            raise InputError(f"HTCondor cannot transfer to or from {path!r}\n  rename it; or, {advice}")
