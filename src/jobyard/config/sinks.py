"""The [sinks.NAME] sections."""

from __future__ import annotations

from dataclasses import dataclass

from .table import Table


@dataclass(frozen=True)
class SinkConfig:
    name: str
    where: str | None = None
    source: str = "yard"
    from_oldest: bool = False
    batch: int = 100


def read_sinks(sections: Table) -> tuple[tuple[SinkConfig, ...], list[str]]:
    """Also returns warnings."""
    return (), sections.unknown()
