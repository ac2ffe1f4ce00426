"""How every listed object tells of its health."""

from __future__ import annotations

from typing import Any

Row = dict[str, Any]


def health(error: str | None = None, warning: str | None = None) -> Row:
    return {
        "health": "error" if error else "warning" if warning else "ok",
        "problem": error or warning or None,
    }


def with_health(rows: list[Row]) -> list[Row]:
    """For those that have a `problem`, and perhaps `warnings`."""
    return [
        {**row, "health": health(row["problem"], "".join(row.get("warnings", ())))["health"]} for row in rows
    ]


def text_or_none(value: Any) -> str | None:
    """Another system's ad may have any type anywhere."""
    return value if type(value) is str else None


def number_or_none(value: Any) -> float | None:
    return value if type(value) in (int, float) and abs(value) < 1e18 else None
