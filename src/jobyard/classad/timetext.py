"""Absolute and relative times, to and from text."""

import math
import re
import time

from jobyard.classad.values import AbsTime, RelTime

DAY = 86400
_LAST_SECOND = 1 << 55  # the C library cannot name years much past this

_ZONE = re.compile(r"(?:[zZ]|([-+])(\d\d):?(\d\d))\s*\Z", re.ASCII)
_DATE = re.compile(r"\D*+(\d{4})" + r"(?:\D*+(\d\d))?" * 5 + r"\D*+", re.ASCII)
_DURATION = re.compile(
    r"""\s*+(-?)\s*+
    (?:(\d*+)\s*+[+dD]\s*+)?
    (?:(\d*+)\s*+(?:[hH]|:(?=.*[:mM]))\s*+)?
    (?:(\d*+)\s*+[:mM]\s*+)?
    (\d*+\.?\d*+)\s*+[sS]?\s*+""",
    re.ASCII | re.VERBOSE,
)


def calendar_fields(moment: AbsTime) -> time.struct_time:
    """What a wall clock at the time's own offset shows."""
    return time.gmtime(_clamp(moment.seconds + moment.offset))


def local_time(seconds: int) -> AbsTime:
    return AbsTime(seconds, time.localtime(_clamp(seconds)).tm_gmtoff)


def _clamp(seconds: int) -> int:
    return max(-_LAST_SECOND, min(seconds, _LAST_SECOND))


def epoch_seconds(year: int, month: int, day: int, hours: int, minutes: int, seconds: int) -> int:
    """The UTC instant of a date. A field beyond its range carries into the next."""
    years, months_since_march = divmod(year * 12 + month - 3, 12)
    days = years * 365 + years // 4 - years // 100 + years // 400 + (153 * months_since_march + 2) // 5 + day
    days_before_1970 = 719469
    return (days - days_before_1970) * DAY + hours * 3600 + minutes * 60 + seconds


def parse_abs_time(text: str) -> AbsTime | None:
    zone = _ZONE.search(text)
    date = _DATE.fullmatch(text[: zone.start()] if zone else text)
    if date is None:
        return None
    wall_clock = epoch_seconds(*(int(field or 0) for field in date.groups()))
    if zone is None:
        offset = local_time(wall_clock - local_time(wall_clock).offset).offset
    elif zone[1]:
        offset = int(zone[1] + "1") * (int(zone[2]) * 3600 + int(zone[3]) * 60)
    else:
        offset = 0
    return AbsTime(wall_clock - offset, offset)


def parse_rel_time(text: str) -> RelTime | None:
    match = _DURATION.fullmatch(text)
    if match is None:
        return None
    days, hours, minutes, seconds = (float("0" + (field or "")) for field in match.groups()[1:])
    total = days * DAY + hours * 3600 + minutes * 60 + seconds
    return RelTime(-total if match[1] else total)


def format_abs_time(moment: AbsTime) -> str:
    fields = calendar_fields(moment)
    hours, minutes = divmod(abs(moment.offset) // 60, 60)
    sign = "+" if moment.offset > 0 else "-"
    return f"{time.strftime('%Y-%m-%dT%H:%M:%S', fields)}{sign}{hours:02}:{minutes:02}"


def split_duration(seconds: float) -> tuple[int, int, int, float]:
    """The days, hours, minutes and seconds in a duration's magnitude."""
    minutes, rest = divmod(abs(seconds) if math.isfinite(seconds) else 0.0, 60)
    hours, minutes = divmod(int(minutes), 60)
    return (*divmod(hours, 24), minutes, rest)


def format_rel_time(duration: RelTime, *, fraction: bool) -> str:
    days, hours, minutes, seconds = split_duration(duration.seconds)
    text = f"{seconds if fraction else int(seconds):02g}"
    if days or hours or minutes:
        text = f"{minutes:02}:{text}"
    if days or hours:
        text = f"{hours:02}:{text}"
    if days:
        text = f"{days}+{text}"
    return "-" + text if duration.seconds < 0 else text
