"""The sections of config.toml that describe clusters."""

from __future__ import annotations

import re
import shlex
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

from jobyard.units import parse_duration

from .table import Table, megabytes, of_type

KINDS = ("htcondor", "slurm", "pbs")
TRANSLATED = ("cpus", "memory", "gpus", "disk", "time", "partition", "account")

_NAME = re.compile(r"[A-Za-z0-9][\w.-]{0,63}", re.ASCII)


@dataclass(frozen=True)
class EngineConfig:
    name: str
    kind: str
    partition: str = ""
    account: str = ""
    options: list[str] = field(default_factory=list)
    """Words for sbatch or qsub; lines for an HTCondor submit file."""
    translate: dict[str, str] = field(default_factory=dict)
    """What to send in place of the usual translation of a request, with {} for its value."""
    default_time: int | None = None
    default_memory: int | None = None
    max_time: int | None = None
    max_queued: int = 1000
    max_array: int = 1000
    poll_interval: float = 10.0
    timeout: float = 60.0
    lost_after: float = 30.0
    python: str = ""
    setup: str = ""
    """Lines of shell that run on the node, before Python."""
    environment: dict[str, str] = field(default_factory=dict)
    """For the system's own commands."""
    shared_filesystem: bool | None = None
    """For HTCondor. Left unset, each job's own settings decide."""


def read_engines(engines: Table) -> tuple[dict[str, EngineConfig], list[str]]:
    """Also returns warnings. A section that is no cluster is most likely a misspelt `local`."""
    configs, warnings = {}, []
    for name, values in engines.values.items():
        if name in KINDS or (name != "local" and isinstance(values, dict) and "kind" in values):
            section = engines.table(name)
            configs[name] = _read_engine(name, section)
            warnings += section.unknown() + section.table("translate").unknown_beside(TRANSLATED)
    return configs, warnings + engines.unknown()


def _read_engine(name: str, section: Table) -> EngineConfig:
    def kind_of(value: Any) -> str:
        if not _NAME.fullmatch(name):
            raise ValueError("an engine's name has up to 64 letters, digits, dots, - and _")
        if value not in KINDS:
            raise ValueError(f"must be one of {', '.join(KINDS)}")
        return str(value)

    kind, usual = section.take("kind", kind_of, name), EngineConfig(name, name)
    is_htcondor = kind == "htcondor"
    return EngineConfig(
        name,
        kind,
        partition="" if is_htcondor else section.take("partition", _line, section.take("queue", _line, "")),
        account=section.take("account", _line, ""),
        options=section.take("options", _lines, []),
        translate=section.table("translate").each(_template),
        default_time=section.take("default_time", _whole_seconds, None),
        default_memory=section.take("default_memory", megabytes, None),
        max_time=section.take("max_time", _whole_seconds, None),
        max_queued=section.take("max_queued", _count(100_000), usual.max_queued),
        max_array=section.take("max_array", _count(10_000), usual.max_array),
        poll_interval=section.take("poll_interval", _seconds, usual.poll_interval),
        timeout=section.take("timeout", _seconds, usual.timeout),
        lost_after=section.take("lost_after", _seconds, usual.lost_after),
        python=section.take("python", _line, ""),
        setup=section.take("setup", _text, ""),
        environment=section.table("environment").each(_text),
        shared_filesystem=(
            section.take("shared_filesystem", of_type(bool, "true or false"), None) if is_htcondor else None
        ),
    )


def _text(value: Any) -> str:
    if not isinstance(value, str) or "\0" in value:
        raise ValueError("must be text in quotes")
    return value


def _line(value: Any) -> str:
    if re.search(r"[\r\n]", _text(value)):
        raise ValueError("must be one line")
    return str(value)


def _template(value: Any) -> str:
    shlex.split(_line(value))
    return str(value)


def _lines(value: Any) -> list[str]:
    if not isinstance(value, list):
        raise ValueError('must be a list, such as ["--qos=long"]')
    return [_line(item) for item in value]


def _count(most: int) -> Callable[[Any], int]:
    def check(value: Any) -> int:
        if type(value) is not int or not 1 <= value <= most:
            raise ValueError(f"must be a whole number from 1 to {most}, with no quotes")
        return value

    return check


def _seconds(value: Any) -> float:
    seconds = value if type(value) is float else parse_duration(str(value))
    if not 0.1 <= seconds <= 1e9:
        raise ValueError("must be at least 0.1 seconds")
    return float(seconds)


def _whole_seconds(value: Any) -> int:
    return max(1, round(_seconds(value)))
