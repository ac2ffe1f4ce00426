"""What a job can ask that Slurm and PBS have no words for."""

from __future__ import annotations

import re
import shlex
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.errors import InputError
from jobyard.model.matching import STANDARD_REQUESTS

_ELSEWHERE = "pass what it needs with --engine-option, or under `options` in config.toml"


def of_batch_systems(name: str, ad: dict[str, Any]) -> list[str]:
    warnings = [
        f"{name} matches no ClassAds, so {attribute} has no effect there\n  {_ELSEWHERE}"
        for attribute in ("Requirements", "RequireGPUs")
        if ad.get(attribute, True) is not True
    ]
    warnings += (
        f"{attribute} has no translation for {name}, and no effect there\n  {_ELSEWHERE}"
        for attribute, value in ad.items()
        if attribute[:7].lower() == "request" and attribute.lower() not in STANDARD_REQUESTS
        if type(value) in (int, float) and value
    )
    if ad.get("ConcurrencyLimits"):
        warnings.append(f"concurrency limits are not kept on {name}\n  use max_materialize or max_queued")
    if type(share := ad.get("RequestGPUs")) is float and share != int(share):
        warnings.append(f"{name} gives out whole GPUs, so {share:g} is rounded up")
    return warnings


def of_disk(config: EngineConfig, example: str) -> str:
    return (
        f"sites differ in how disk space is asked for, so RequestDisk is not sent to {config.name}\n"
        f'  to send it, set disk = "{example}" under [engines.{config.name}.translate] in config.toml'
    )


def refuse_options(config: EngineConfig, ad: dict[str, Any], reserved: re.Pattern[str]) -> None:
    for word in (*config.options, *shlex.split(ad.get("BatchExtraSubmitArgs", ""))):
        if reserved.fullmatch(word):
            raise InputError(
                f"{word} cannot be passed to {config.name}, since jobyard could then not follow the job\n"
                "  leave it out"
            )
