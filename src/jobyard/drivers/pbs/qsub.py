"""Turns a request into qsub's options."""

from __future__ import annotations

import getopt
import re
import shlex
from collections.abc import Sequence
from typing import Any

from jobyard.config.engines import EngineConfig
from jobyard.errors import InputError

from .. import objections
from ..contract import Driver, Request

_OPTIONS = "a:A:c:C:e:fGhIj:J:k:l:m:M:N:o:p:P:q:r:R:S:u:v:VW:Xz"
# These would take away the name, the numbering or the answer by which jobs are followed.
_RESERVED_FLAGS = frozenset({"-N", "-J", "-I", "-X", "-G", "-z"})
_RESERVED_ATTRIBUTE = re.compile(r"(^|,)\s*(block|interactive|Job_Name)\s*=")
# PBS takes one `select`, and none of these beside it.
_OWN_CHUNKS = re.compile(r"(^|,)\s*(select|nodes|ncpus|mem|ngpus)\s*=")


def _pairs(words: Sequence[str]) -> list[tuple[str, str]]:
    """Raises ValueError for what qsub would not take as options."""
    try:
        pairs, rest = getopt.getopt([*words, "--", "end"], _OPTIONS)
    except getopt.GetoptError as error:
        raise ValueError(f"qsub has no such option: {error.msg}") from None
    if rest != ["end"] or any(value == "--" for _, value in pairs):
        raise ValueError("each word must be an option of qsub or its value, and each value must be there")
    return pairs


def names_a_queue(words: Sequence[str]) -> bool:
    return any(word.startswith("-q") for word in words)


def _has_own_chunks(words: Sequence[str]) -> bool:
    return any(flag == "-l" and _OWN_CHUNKS.search(value) for flag, value in _pairs(words))


def check_options(name: str, words: Sequence[str]) -> None:
    try:
        pairs = _pairs(words)
    except ValueError as error:
        example = "write them as for qsub, such as -l place=excl"
        raise InputError(f"{shlex.join(words)} cannot be passed to {name}: {error}\n  {example}") from None
    for flag, value in pairs:
        if flag in _RESERVED_FLAGS or (flag == "-W" and _RESERVED_ATTRIBUTE.search(value)):
            raise InputError(
                f"{flag} {value}".rstrip()
                + f" cannot be passed to {name}, since jobyard could then not follow the job\n  leave it out"
            )


def objections_to(config: EngineConfig, ad: dict[str, Any]) -> list[str]:
    words = [*config.options, *shlex.split(ad.get("BatchExtraSubmitArgs", ""))]
    check_options(config.name, words)
    warnings = objections.of_batch_systems(config.name, ad)
    if ad.get("RequestDisk") and "disk" not in config.translate:
        warnings.append(objections.of_disk(config, "scratch={}mb"))
    asks = ad.get("RequestCpus", 1) != 1 or any(ad.get(f"Request{w}") for w in ("Memory", "GPUs", "Disk"))
    if asks and _has_own_chunks(words):
        warnings.append(
            f"its options for {config.name} choose its resources, so its own requests are not sent\n"
            "  put all that it needs in one -l select=..."
        )
    return warnings


def options_for(driver: Driver, request: Request) -> list[str]:
    """Raises InputError, since config.toml may have changed after the job was checked."""
    extras = [*driver.config.options, *request.options]
    check_options(driver.config.name, extras)
    minutes, seconds = divmod(request.seconds, 60)
    clock = f"{minutes // 60:02}:{minutes % 60:02}:{seconds:02}" if request.seconds else ""
    return [
        *([] if _has_own_chunks(extras) else _chunk(driver, request)),
        *driver.translated("time", clock, ["-l", f"walltime={clock}"]),
        *driver.translated("partition", request.partition, ["-q", request.partition]),
        *driver.translated("account", request.account, ["-A", request.account]),
        *extras,
    ]


def _chunk(driver: Driver, request: Request) -> list[str]:
    """A translation is a part of the one chunk, unless it starts with an option."""
    translations = [
        driver.translated("cpus", request.cpus, [f"ncpus={request.cpus}"]),
        driver.translated("memory", request.megabytes, [f"mem={request.megabytes}mb"]),
        driver.translated("gpus", request.gpus, [f"ngpus={request.gpus}"]),
        driver.translated("disk", request.disk_megabytes, []),
    ]
    parts: list[str] = []
    options: list[str] = []
    for words in filter(None, translations):
        (options if words[0].startswith("-") else parts).extend(words)
    return ["-l", f"select=1:{':'.join(parts)}", *options] if parts else options
