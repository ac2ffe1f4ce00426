"""Type tests and conversions."""

import re

from jobyard.classad.evaluator import copy_of
from jobyard.classad.functions.registry import builtin
from jobyard.classad.lexer import hex_real
from jobyard.classad.limits import MAX_TEXT, LimitExceededError
from jobyard.classad.printer import unparse
from jobyard.classad.text import folded
from jobyard.classad.timetext import format_abs_time, format_rel_time
from jobyard.classad.values import (
    ERROR,
    UNDEFINED,
    AbsTime,
    AdValue,
    ListValue,
    RelTime,
    Special,
    Value,
    truncate,
)

_LEADING_NUMBER = re.compile(
    r"""\s*+(?:(?P<hex>[-+]?0x(?:[0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)(?:p[-+]?\d+)?)
    |(?P<decimal>[-+]?(?:(?:\d+\.?\d*|\.\d+)(?:e[-+]?\d+)?|inf|nan)))""",
    re.ASCII | re.IGNORECASE | re.VERBOSE,
)
_TYPES = {
    "isBoolean": bool,
    "isInteger": int,
    "isReal": float,
    "isString": str,
    "isList": ListValue,
    "isClassAd": AdValue,
    "isAbsTime": AbsTime,
    "isRelTime": RelTime,
}


def _define_type_test(name: str, kind: type) -> None:
    builtin(name)(lambda scope, value: type(value) is kind)


for _name, _kind in _TYPES.items():
    _define_type_test(_name, _kind)
builtin("isUndefined")(lambda scope, value: value is UNDEFINED)
builtin("isError")(lambda scope, value: value is ERROR)


def leading_number(text: str) -> float | None:
    """The number at the start of the text, as C's strtod reads it."""
    match = _LEADING_NUMBER.match(text)
    if match is None:
        return None
    return hex_real(match["hex"]) if match["hex"] else float(match["decimal"])


def checked_length(length: int) -> None:
    if length > MAX_TEXT:
        raise LimitExceededError


@builtin("real")
def to_real(scope: AdValue, value: Value) -> float | Special:
    match value:
        case Special():
            return value
        case (int() | float() as number) | AbsTime(number):
            return float(number)
        case RelTime(seconds):
            return float(truncate(seconds))
        case str() if (parsed := leading_number(value)) is not None:
            return parsed
    return ERROR


@builtin("int")
def to_integer(scope: AdValue, value: Value) -> int | Special:
    if isinstance(value, int):
        return int(value)
    if isinstance(value, AbsTime):
        return value.seconds
    real = to_real(scope, value)
    return real if isinstance(real, Special) else truncate(real)


@builtin("string")
def to_string(scope: AdValue, value: Value) -> str | Special:
    match value:
        case str() | Special():
            return value
        case AbsTime():
            return format_abs_time(value)
        case RelTime():
            return format_rel_time(value, fraction=False)
    text = unparse(copy_of(value, scope))
    checked_length(len(text))
    return text


@builtin("bool")
def _to_boolean(scope: AdValue, value: Value) -> Value:
    match value:
        case Special():
            return value
        case (int() | float() as number) | RelTime(number):
            return number != 0
        case str():
            return {b"true": True, b"false": False}.get(folded(value), UNDEFINED)
    return ERROR
