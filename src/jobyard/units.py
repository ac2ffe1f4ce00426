"""Sizes and durations as people type and read them."""

import re

MEGABYTE = 1024**2
END_OF_9999 = 253402300799
"""The last time that has a date, in seconds since 1970."""

_NUMBER = r"([0-9]{1,18}(?:\.[0-9]*)?|\.[0-9]+)"
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_TIME_UNIT = r"(s(?:ec(?:ond)?s?)?|m(?:in(?:ute)?s?)?|h(?:(?:ou)?rs?)?|d(?:ays?)?|w(?:eeks?)?)"


def parse_size(text: str, default_unit: int) -> int:
    """Bytes, rounded up. A bare number counts in `default_unit` bytes; every prefix is a power of 1024."""
    match = re.fullmatch(_NUMBER + r"\s*(?:([kmgtp])i?b?|(b))?", text.strip().lower())
    if not match:
        raise ValueError(f"{text!r} is not a size; write it like 512MB or 4GB")
    number, prefix, plain_bytes = match.groups()
    unit: int = 1024 ** ("kmgtp".index(prefix) + 1) if prefix else 1 if plain_bytes else default_unit
    return _times(number, unit)


def parse_megabytes(text: str) -> int:
    return -(-parse_size(text, MEGABYTE) // MEGABYTE)


def parse_duration(text: str) -> int:
    """Seconds, rounded up, from `90`, `1h30m`, `2 days` or `[D-]H:MM:SS`."""
    typed = text.strip().lower()
    if re.fullmatch(_NUMBER, typed):
        return _times(typed, 1)
    if clock := re.fullmatch(r"(?:([0-9]{1,9})[-+])?([0-9]{1,9}):([0-5]?[0-9]):([0-5]?[0-9])", typed):
        days, hours, minutes, seconds = (int(part or 0) for part in clock.groups())
        return ((days * 24 + hours) * 60 + minutes) * 60 + seconds
    term = rf"{_NUMBER}\s*{_TIME_UNIT}\s*"
    if not re.fullmatch(f"(?:{term})+", typed):
        raise ValueError(f"{text!r} is not a duration; write it like 90s, 15m, 1h30m, 2d or 1:30:00")
    return sum(_times(number, _SECONDS[unit[0]]) for number, unit in re.findall(term, typed))


def _times(decimal: str, unit: int) -> int:
    # Whole numbers throughout: in floating point, 1.1 hours would round up to 3,961 seconds.
    whole, _, fraction = decimal.partition(".")
    fraction = fraction[:18]
    scale: int = 10 ** len(fraction)
    return -(-int(whole + fraction) * unit // scale)


def format_megabytes(megabytes: float) -> str:
    if megabytes < 1024:
        return f"{megabytes:.0f} MB"
    return f"{megabytes / 1024:.1f}".removesuffix(".0") + " GB"


def format_duration(seconds: float) -> str:
    """The two largest units, such as `3m 05s`."""
    minutes, second = divmod(max(0, int(seconds)), 60)
    hours, minute = divmod(minutes, 60)
    days, hour = divmod(hours, 24)
    if days:
        return f"{days}d {hour:02}h"
    if hours:
        return f"{hour}h {minute:02}m"
    return f"{minute}m {second:02}s" if minutes else f"{second}s"


def plural(count: float, noun: str) -> str:
    number = f"{count:,}" if isinstance(count, int) else f"{count:g}"
    return f"{number} {noun}" if count == 1 else f"{number} {noun}s"
