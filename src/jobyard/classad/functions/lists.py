"""Searching and summarising lists."""

from collections.abc import Iterable, Iterator

from jobyard.classad.evaluator import members
from jobyard.classad.functions.registry import builtin
from jobyard.classad.operators import BINARY, unusable
from jobyard.classad.values import ERROR, UNDEFINED, AdValue, ListValue, Special, Value

_COMPARISONS = {op: op for op in ("<", "<=", ">", ">=", "==", "!=")} | {"is": "=?=", "isnt": "=!="}


def _contains(scope: AdValue, op: str, wanted: Value, values: Value) -> Value:
    if not isinstance(values, ListValue):
        return unusable(values)
    if isinstance(wanted, (ListValue, AdValue)):
        return ERROR
    return any(outcome is True for outcome in _compared(scope, op, values, wanted))


def _compared(scope: AdValue, op: str, values: ListValue, other: Value) -> Iterator[Value]:
    for member in members(values, scope):
        if isinstance(other, str):
            scope.evaluation.spend_on(other)
        yield BINARY[op](member, other)


@builtin("member")
def _member(scope: AdValue, wanted: Value, values: Value) -> Value:
    if isinstance(wanted, Special) and values is not UNDEFINED:
        return wanted
    return _contains(scope, "==", wanted, values)


@builtin("identicalMember")
def _identical_member(scope: AdValue, wanted: Value, values: Value) -> Value:
    return _contains(scope, "=?=", wanted, values)


def _compare_members(scope: AdValue, op: Value, values: Value, other: Value, *, decisive: bool) -> Value:
    if not isinstance(op, str) or op not in _COMPARISONS:
        return unusable(op)
    if not isinstance(values, ListValue):
        return unusable(values)
    for outcome in _compared(scope, _COMPARISONS[op], values, other):
        if isinstance(outcome, Special):
            return ERROR if outcome is ERROR else False
        if outcome is decisive:
            return decisive
    return not decisive


@builtin("anyCompare")
def _any_compare(scope: AdValue, op: Value, values: Value, other: Value) -> Value:
    return _compare_members(scope, op, values, other, decisive=True)


@builtin("allCompare")
def _all_compare(scope: AdValue, op: Value, values: Value, other: Value) -> Value:
    return _compare_members(scope, op, values, other, decisive=False)


def _numbers(scope: AdValue, values: Value) -> list[int | float] | Special:
    """A list's members without the undefined ones, all of which must be numbers."""
    if not isinstance(values, ListValue):
        return UNDEFINED if values is UNDEFINED else ERROR
    numbers = []
    for member in members(values, scope):
        if isinstance(member, (int, float)):
            numbers.append(member)
        elif member is not UNDEFINED:
            return ERROR
    return numbers


def _total(numbers: Iterable[Value]) -> Value:
    remaining = iter(numbers)
    total = next(remaining, 0)
    for number in remaining:
        total = BINARY["+"](total, number)
    return total


@builtin("sum")
def _sum(scope: AdValue, values: Value) -> Value:
    numbers = _numbers(scope, values)
    return numbers if isinstance(numbers, Special) else _total(numbers)


@builtin("avg")
def _average(scope: AdValue, values: Value) -> Value:
    numbers = _numbers(scope, values)
    if isinstance(numbers, Special):
        return numbers
    return BINARY["/"](_total(numbers), float(len(numbers))) if numbers else 0


def _extreme(scope: AdValue, values: Value, op: str) -> Value:
    numbers = _numbers(scope, values)
    if isinstance(numbers, Special):
        return numbers
    if not numbers:
        return UNDEFINED
    best = numbers[0]
    for number in numbers[1:]:
        common_type = float if float in (type(best), type(number)) else int
        best = common_type(number if BINARY[op](number, best) else best)
    return best


@builtin("min")
def _minimum(scope: AdValue, values: Value) -> Value:
    return _extreme(scope, values, "<")


@builtin("max")
def _maximum(scope: AdValue, values: Value) -> Value:
    return _extreme(scope, values, ">")
