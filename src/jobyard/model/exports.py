"""Reports as text for other programs: CSV for spreadsheets, and Prometheus's format."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

PROMETHEUS_TYPE = "text/plain; version=0.0.4; charset=utf-8"

GROUPS = ("owner", "batch")
PERIODS = ("all", "hour", "day", "week", "month", "year")
FIGURES = (
    *("jobs", "succeeded", "failed", "removed", "started", "wall_hours", "cpu_hours", "cpu_hours_used"),
    *("gpu_hours", "wait_hours", "mean_wait_seconds", "memory_requested", "memory_used"),
)

# After a semicolon too, since that separates cells in many locales. The last four are full-width forms.
_FORMULA = re.compile('(^|;)(?=[\\s"]*[=+@\uff1d\uff0b\uff20\uff0d-])')


def usage_columns(by: Sequence[str], period: str) -> list[str]:
    return [*(() if period == "all" else ("period",)), *(name for name in GROUPS if name in by), *FIGURES]


def _printable(text: str) -> str:
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in text)


def _cell(value: Any) -> str:
    if isinstance(value, str):
        return '"' + _FORMULA.sub(r"\1'", _printable(value)).replace('"', '""') + '"'
    if isinstance(value, float):
        return f"{value:f}".rstrip("0").rstrip(".")
    return "" if value is None else str(value)


def as_csv(columns: Sequence[str], rows: Iterable[Mapping[str, Any]]) -> str:
    """Text that a spreadsheet would take for a formula gets an apostrophe in front."""
    lines = (",".join(_cell(row[name]) for name in columns) for row in rows)
    return "".join(f"{line}\r\n" for line in (",".join(columns), *lines))


def _label(name: str, value: str) -> str:
    escaped = _printable(value).replace("\\", "\\\\").replace('"', '\\"')
    return f'{name}="{escaped}"'


def as_prometheus(metrics: Iterable[Mapping[str, Any]]) -> str:
    lines: list[str] = []
    for metric in metrics:
        name = metric["name"]
        lines += (f"# HELP {name} {metric['help']}", f"# TYPE {name} {metric['type']}")
        for sample in metric["samples"]:
            labels = ",".join(_label(*pair) for pair in sample["labels"].items())
            lines.append(f"{name}{{{labels}}} {sample['value']}" if labels else f"{name} {sample['value']}")
    return "".join(f"{line}\n" for line in lines)
