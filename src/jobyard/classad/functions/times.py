"""The clock, dates and durations."""

import re
import time
from collections.abc import Callable

from jobyard.classad.attributes import Attributes
from jobyard.classad.evaluator import own_attribute
from jobyard.classad.functions.conversions import to_integer
from jobyard.classad.functions.registry import builtin
from jobyard.classad.operators import unusable
from jobyard.classad.text import from_bytes, to_bytes
from jobyard.classad.timetext import DAY, calendar_fields, epoch_seconds, local_time, split_duration
from jobyard.classad.values import ERROR, AbsTime, AdValue, RelTime, Special, Value, truncate, wrap

_DATE_FIELDS = ("Year", "Month", "Day", "Hours", "Minutes", "Seconds")
_MAX_FORMATTED = 1024  # HTCondor's buffer: a longer result is empty
_DIRECTIVE = re.compile(r"%[-_0^#]*(\d*)[EO]?[!-~]", re.ASCII)


@builtin("time")
def _time(scope: AdValue) -> Value:
    return scope.evaluation.clock()


@builtin("currentTime")
def _current_time(scope: AdValue) -> AbsTime:
    return local_time(scope.evaluation.clock())


@builtin("timeZoneOffset")
def _zone_offset(scope: AdValue) -> Value:
    return RelTime(float(_current_time(scope).offset))


@builtin("dayTime")
def _time_of_day(scope: AdValue) -> Value:
    now = _current_time(scope)
    return RelTime(float((now.seconds + now.offset) % DAY))


def _whole_seconds(value: Value) -> int | None:
    if type(value) is int:
        return value
    if isinstance(value, RelTime):
        return truncate(value.seconds)
    return truncate(value) if isinstance(value, float) else None


@builtin("absTime")
def _abs_time(scope: AdValue, value: Value | None = None, offset: Value | None = None) -> Value:
    """Only the parser reads dates from strings. HTCondor hands a computed string back unchanged."""
    if value is None:
        return _current_time(scope)
    shift = 0 if offset is None else _whole_seconds(offset)
    if shift is None:
        return ERROR
    if isinstance(value, (Special, str, AbsTime)):
        return value
    seconds = _whole_seconds(value)
    if seconds is None:
        return ERROR
    return local_time(seconds) if offset is None else AbsTime(seconds, wrap(shift, 32))


@builtin("relTime")
def _rel_time(scope: AdValue, value: Value) -> Value:
    match value:
        case bool():
            return ERROR
        case (int() | float() as seconds) | AbsTime(seconds) | RelTime(seconds):
            return RelTime(float(seconds))
        case str():
            return RelTime(0.0)  # as in HTCondor, where only the parser reads durations from strings
    return unusable(value)


def _define_field(name: str, of_date: Callable[[time.struct_time], int] | None, unit: int | None) -> None:
    """`unit` is the field's position in a split duration."""

    @builtin(name)
    def field(scope: AdValue, value: Value) -> Value:
        if isinstance(value, AbsTime) and of_date:
            return of_date(calendar_fields(local_time(value.seconds)))
        if isinstance(value, RelTime) and unit is not None:
            magnitude = int(split_duration(value.seconds)[unit])
            return wrap(-magnitude if value.seconds < 0 else magnitude)
        return ERROR


_define_field("getYear", lambda date: date.tm_year, None)
_define_field("getMonth", lambda date: date.tm_mon, None)
_define_field("getDayOfYear", lambda date: date.tm_yday - 1, None)
_define_field("getDayOfMonth", lambda date: date.tm_mday, None)
_define_field("getDayOfWeek", lambda date: (date.tm_wday + 1) % 7, None)
_define_field("getDays", None, 0)
_define_field("getHours", lambda date: date.tm_hour, 1)
_define_field("getMinutes", lambda date: date.tm_min, 2)
_define_field("getSeconds", lambda date: date.tm_sec, 3)


def _as_moment(value: Value) -> AbsTime | None:
    if isinstance(value, AbsTime):
        return value
    seconds = None if isinstance(value, RelTime) else _whole_seconds(value)
    return None if seconds is None else local_time(seconds)


@builtin("splitTime")
def _split_time(scope: AdValue, value: Value) -> Value:
    fields: dict[str, Value]
    if isinstance(value, RelTime):
        parts = list(split_duration(value.seconds))
        if value.seconds < 0:
            leading = next(position for position, part in enumerate(parts) if part or position == 3)
            parts[leading] = -parts[leading]
        fields = {"Type": "RelativeTime", **dict(zip(("Days", *_DATE_FIELDS[3:]), parts, strict=True))}
    elif moment := _as_moment(value):
        date = dict(zip(_DATE_FIELDS, calendar_fields(moment)[:6], strict=True))
        fields = {"Type": "AbsoluteTime", "Offset": moment.offset, **date}
    else:
        return unusable(value)
    return AdValue(Attributes(fields), scope.evaluation)


@builtin("formatTime")
def _format_time(scope: AdValue, value: Value | None = None, layout: Value = "%c") -> Value:
    moment = _current_time(scope) if value is None else _as_moment(value)
    if isinstance(value, AdValue):
        parts = [own_attribute(value, name) for name in _DATE_FIELDS]
        if len(numbers := [part for part in parts if type(part) is int]) == len(parts):
            moment = AbsTime(epoch_seconds(*numbers), 0)
    if moment is None or not isinstance(layout, str):
        return ERROR
    fields = time.struct_time(calendar_fields(moment)[:9])  # without its zone, %Z names the local one
    if moment == local_time(moment.seconds):
        fields = time.localtime(epoch_seconds(*fields[:6]) - moment.offset)

    def expand(directive: re.Match[str]) -> str:
        too_wide = len(directive[1]) > len(str(_MAX_FORMATTED))
        return " " * _MAX_FORMATTED if too_wide else time.strftime(directive[0], fields)

    if len(layout) >= _MAX_FORMATTED:
        return ""
    text = to_bytes(_DIRECTIVE.sub(expand, layout))
    return from_bytes(text) if len(text) < _MAX_FORMATTED else ""


@builtin("interval")
def _interval(scope: AdValue, value: Value) -> Value:
    whole = to_integer(scope, value)
    if isinstance(whole, Special):
        return ERROR
    total = wrap(whole, 32)
    days, hours, minutes, seconds = map(int, split_duration(total))
    sign = "-" if total < 0 else ""
    if days:
        return f"{sign}{days}+{hours:02}:{minutes:02}:{seconds:02}"
    if hours:
        return f"{sign}{hours}:{minutes:02}:{seconds:02}"
    return f"{sign}{minutes}:{seconds:02}" if minutes else str(total)
