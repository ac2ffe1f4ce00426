"""What can happen to a job. An event's attributes have the names that HTCondor's own reader gives."""

from typing import Any, NamedTuple

TYPE_NUMBERS = {
    "submit": 0,
    "execute": 1,
    "evict": 4,
    "terminate": 5,
    "abort": 9,
    "suspend": 10,
    "continue": 11,
    "hold": 12,
    "release": 13,
    "edit": 33,
}


class Event(NamedTuple):
    type: str
    time: float
    attrs: dict[str, Any]


def usage_text(user_seconds: float, system_seconds: float) -> str:
    return f"Usr {_clock(int(user_seconds))}, Sys {_clock(int(system_seconds))}"


def _clock(seconds: int) -> str:
    if not seconds:
        return "0 00:00:00"
    return f"{seconds // 86400} {seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
