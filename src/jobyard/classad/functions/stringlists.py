"""Lists that are written as one string, such as "a, b, c"."""

from collections.abc import Callable

from jobyard.classad.functions.conversions import leading_number
from jobyard.classad.functions.patterns import matches
from jobyard.classad.functions.registry import builtin
from jobyard.classad.text import from_bytes, to_bytes
from jobyard.classad.values import ERROR, UNDEFINED, AdValue, Value, truncate

_DELIMITERS = ", "


def _items(scope: AdValue, text: str, delimiters: str) -> list[bytes]:
    marks = to_bytes(delimiters)
    pieces = to_bytes(text).translate(bytes.maketrans(marks, bytes(len(marks)))).split(b"\0")
    scope.evaluation.spend(len(pieces))
    return [item for piece in pieces if (item := piece.strip())]


@builtin("stringListSize")
def _size(scope: AdValue, text: Value, delimiters: Value = _DELIMITERS) -> Value:
    if not isinstance(text, str) or not isinstance(delimiters, str):
        return ERROR
    return len(_items(scope, text, delimiters))


def _define_summary(name: str, summarise: Callable[[list[float]], float], when_empty: Value) -> None:
    @builtin(name)
    def summary(scope: AdValue, text: Value, delimiters: Value = _DELIMITERS) -> Value:
        if not isinstance(text, str) or not isinstance(delimiters, str):
            return ERROR
        items = _items(scope, text, delimiters)
        if not items:
            return when_empty
        numbers = [number for item in items if (number := leading_number(from_bytes(item))) is not None]
        if len(numbers) < len(items):
            return ERROR
        result = summarise(numbers)
        return result if any(item.strip(b"+-0123456789") for item in items) else truncate(result)


def _plain_sum(numbers: list[float]) -> float:
    """Python's sum() corrects rounding from 3.12 on, and HTCondor's does not."""
    total = 0.0
    for number in numbers:
        total += number
    return total


_SINGLE_MAX, _SINGLE_MIN = 3.4028234663852886e38, 1.1754943508222875e-38
_define_summary("stringListSum", _plain_sum, 0.0)
_define_summary("stringListAvg", lambda numbers: _plain_sum(numbers) / len(numbers), 0.0)
# HTCondor starts these from the limits of a C float, so the maximum of negative numbers is about 0.
_define_summary("stringListMin", lambda numbers: min(_SINGLE_MAX, *numbers), UNDEFINED)
_define_summary("stringListMax", lambda numbers: max(_SINGLE_MIN, *numbers), UNDEFINED)


def _define_membership(name: str, *, subset: bool, ignore_case: bool) -> None:
    @builtin(name)
    def contains(scope: AdValue, wanted: Value, text: Value, delimiters: Value = UNDEFINED) -> Value:
        if not all(isinstance(arg, str) or arg is UNDEFINED for arg in (wanted, text, delimiters)):
            return ERROR
        if wanted is UNDEFINED and text is UNDEFINED:
            return UNDEFINED
        marks = delimiters if isinstance(delimiters, str) else _DELIMITERS + "\t\r\n"
        needle, haystack = (arg if isinstance(arg, str) else "" for arg in (wanted, text))
        needed = _items(scope, needle, marks) if subset else [to_bytes(needle)]
        if needle and not needed:
            return False
        present = _items(scope, haystack, marks)
        if ignore_case:
            return set(map(bytes.lower, needed)) <= set(map(bytes.lower, present))
        return set(needed) <= set(present)


_define_membership("stringListMember", subset=False, ignore_case=False)
_define_membership("stringListIMember", subset=False, ignore_case=True)
_define_membership("stringListSubsetMatch", subset=True, ignore_case=False)
_define_membership("stringListISubsetMatch", subset=True, ignore_case=True)


@builtin("stringListsIntersect")
def _intersect(scope: AdValue, left: Value, right: Value, delimiters: Value = _DELIMITERS) -> Value:
    if isinstance(left, str) and isinstance(right, str) and isinstance(delimiters, str):
        marks = delimiters or _DELIMITERS
        return not set(_items(scope, left, marks)).isdisjoint(_items(scope, right, marks))
    if ERROR in (left, right, delimiters):
        return ERROR
    return UNDEFINED if UNDEFINED in (left, right, delimiters) else ERROR


@builtin("stringList_regexpMember")
def _any_matches(
    scope: AdValue, pattern: Value, text: Value, delimiters: Value = _DELIMITERS, options: Value = ""
) -> Value:
    if not (isinstance(text, str) and isinstance(delimiters, str)):
        return ERROR
    if not (isinstance(pattern, str) and isinstance(options, str)):
        return ERROR
    if matches(scope, pattern, "", options) is ERROR:
        return ERROR
    options = options.lower()
    for item in (items := _items(scope, text, delimiters)):
        if (outcome := matches(scope, pattern, from_bytes(item), options)) is not False:
            return outcome
    return False if items else UNDEFINED
