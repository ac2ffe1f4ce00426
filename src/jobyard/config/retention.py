"""The [events] and [history] sections: how much of the past the store keeps."""

from __future__ import annotations

import re
from dataclasses import dataclass
from typing import Any

from jobyard.errors import InputError
from jobyard.units import MEGABYTE, parse_duration, parse_size

from .table import Table


@dataclass(frozen=True)
class Retention:
    seconds: int = 90 * 86400
    size: int = 1024 * MEGABYTE
    unread_size: int = 4096 * MEGABYTE
    """The limit while a consumer, a user log or a mail still needs the oldest events."""


@dataclass(frozen=True)
class HistoryLimits:
    """With neither, history is kept for ever."""

    seconds: int | None = None
    jobs: int | None = None


def _seconds(value: Any) -> int:
    # A bare 90 is far more likely meant as days than as seconds, and the mistake cannot be undone.
    if not isinstance(value, str) or value.strip().replace(".", "").isdigit():
        raise ValueError('needs quotes and a unit, as in "90d"')
    if re.fullmatch(r"[\d.]+\s*m", value.strip().lower()):
        raise ValueError('"m" could be minutes or months; write it as in "30min" or "180d"')
    if seconds := parse_duration(value):
        return seconds
    raise ValueError("must be more than 0")


def _size(value: Any) -> int:
    if size := parse_size(str(value), MEGABYTE):
        return size
    raise ValueError("must be more than 0")


def read_retention(section: Table) -> Retention:
    size = section.take("max_size", _size, Retention.size)
    unread_size = section.take("max_unread_size", _size, max(size, Retention.unread_size))
    if unread_size < size:
        place = section.place("max_unread_size")
        raise InputError(f"{place}: max_unread_size: must be at least max_size\n  lower max_size as well")
    return Retention(section.take("keep_for", _seconds, Retention.seconds), size, unread_size)


def _jobs(value: Any) -> int:
    if type(value) is not int or not 1 <= value < 2**62:
        raise ValueError("must be a whole number, 1 or more; leave it out to keep every job")
    return value


def read_history_limits(section: Table) -> HistoryLimits:
    return HistoryLimits(section.take("keep_for", _seconds, None), section.take("max_jobs", _jobs, None))
