"""What can happen to a job. An event's attributes have the names that HTCondor's own reader gives."""

import time
from datetime import datetime
from functools import lru_cache
from typing import Any, NamedTuple

TYPE_NUMBERS = {
    "submit": 0,
    "execute": 1,
    "executable_error": 2,
    "checkpoint": 3,
    "evict": 4,
    "terminate": 5,
    "image_size": 6,
    "shadow_exception": 7,
    "generic": 8,
    "abort": 9,
    "suspend": 10,
    "continue": 11,
    "hold": 12,
    "release": 13,
    "node_execute": 14,
    "node_terminate": 15,
    "post_script": 16,
    "globus_submit": 17,
    "globus_submit_failed": 18,
    "globus_up": 19,
    "globus_down": 20,
    "remote_error": 21,
    "disconnect": 22,
    "reconnect": 23,
    "reconnect_failed": 24,
    "grid_up": 25,
    "grid_down": 26,
    "grid_submit": 27,
    "job_ad": 28,
    "status_unknown": 29,
    "status_known": 30,
    "stage_in": 31,
    "stage_out": 32,
    "edit": 33,
    "pre_skip": 34,
    "cluster_submit": 35,
    "cluster_remove": 36,
    "factory_pause": 37,
    "factory_resume": 38,
    "none": 39,
    "transfer": 40,
    "reserve_space": 41,
    "release_space": 42,
    "file_complete": 43,
    "file_used": 44,
    "file_removed": 45,
    "dataflow_skip": 46,
    "common_files": 47,
    "ep_startup": 100,
    "ep_ready": 101,
    "ep_reconfig": 102,
    "ep_shutdown": 103,
    "ep_request_claim": 104,
    "ep_release_claim": 105,
    "ep_activate_claim": 106,
    "ep_deactivate_claim": 107,
    "ep_vacate_claim": 108,
    "ep_drain": 109,
    "ep_resource_break": 110,
    "ep_resource_mend": 111,
}
TYPE_NAMES = {number: name for name, number in TYPE_NUMBERS.items()}
UNKNOWN = "unknown"
"""The type of an event with any other number, which is then in its `EventTypeNumber`."""

_MILLISECONDS = [f"{count:03}Z" for count in range(1000)]


class Event(NamedTuple):
    type: str
    time: float
    attrs: dict[str, Any]


def iso_time(seconds: float) -> str:
    """Like 2026-12-25T05:31:17.120Z."""
    # The half microsecond makes up for .120 being stored as .11999...
    whole, milliseconds = divmod(int(seconds * 1000 + 0.0005), 1000)
    return _iso_second(whole) + _MILLISECONDS[milliseconds]


@lru_cache(maxsize=64)
def _iso_second(whole: int) -> str:
    return f"{_iso_minute(whole // 60)}{whole % 60:02}."


@lru_cache(maxsize=64)
def _iso_minute(minutes: int) -> str:
    return time.strftime("%Y-%m-%dT%H:%M:", time.gmtime(minutes * 60))


def seconds_of(text: str) -> float:
    """Reads any ISO 8601 time; one without a zone is local. Raises ValueError."""
    return datetime.fromisoformat(text).timestamp()


def usage_text(user_seconds: float, system_seconds: float) -> str:
    return f"Usr {_clock(int(user_seconds))}, Sys {_clock(int(system_seconds))}"


def _clock(seconds: int) -> str:
    if not seconds:
        return "0 00:00:00"
    return f"{seconds // 86400} {seconds // 3600 % 24:02}:{seconds // 60 % 60:02}:{seconds % 60:02}"
