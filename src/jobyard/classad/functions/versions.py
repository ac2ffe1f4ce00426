"""Comparing version strings, in which runs of digits count as numbers."""

import operator
import re
from collections.abc import Callable
from itertools import zip_longest

from jobyard.classad.functions.conversions import to_string
from jobyard.classad.functions.registry import builtin
from jobyard.classad.text import to_bytes
from jobyard.classad.values import ERROR, UNDEFINED, AdValue, Special, Value, wrap

_NUMBER = re.compile(rb"((?>(?:0(?=\d))*))(\d+)")


def _natural_order(left: bytes, right: bytes) -> int:
    """Negative, zero or positive. The magnitude is HTCondor's: a difference of lengths or of characters."""
    if left == right:
        return 0
    pairs = enumerate(zip_longest(left, right, fillvalue=0))
    position, (ours, theirs) = next((index, pair) for index, pair in pairs if pair[0] != pair[1])
    start = len(left[:position].rstrip(b"0123456789"))
    first, second = _NUMBER.match(left, start), _NUMBER.match(right, start)
    if first and second:
        if first[1] != second[1]:  # more leading zeros come first
            return len(second[1]) - len(first[1])
        if not first[1] and len(first[2]) != len(second[2]):
            return len(first[2]) - len(second[2])
    return wrap(ours, 8) - wrap(theirs, 8)


@builtin("versioncmp")
def _compare(scope: AdValue, left: Value, right: Value) -> int | Special:
    if left is UNDEFINED or right is UNDEFINED:
        return UNDEFINED
    first, second = to_string(scope, left), to_string(scope, right)
    if isinstance(first, Special) or isinstance(second, Special):
        return ERROR
    return _natural_order(to_bytes(first), to_bytes(second))


def _define_test(name: str, test: Callable[[int, int], bool]) -> None:
    @builtin(name)
    def holds(scope: AdValue, left: Value, right: Value) -> Value:
        order = _compare(scope, left, right)
        return order if isinstance(order, Special) else test(order, 0)


for _suffix in ("lt", "le", "gt", "ge", "eq"):
    _define_test("version" + _suffix, getattr(operator, _suffix))


@builtin("version_in_range")
def _in_range(scope: AdValue, version: Value, lowest: Value, highest: Value) -> Value:
    if lowest is UNDEFINED or highest is UNDEFINED:
        return UNDEFINED
    above, below = _compare(scope, lowest, version), _compare(scope, version, highest)
    if isinstance(above, Special) or isinstance(below, Special):
        return ERROR
    return above <= 0 and below <= 0
