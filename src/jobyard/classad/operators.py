"""The operators that need all their operands' values."""

import math
import operator
from collections.abc import Callable
from typing import Any

from jobyard.classad.text import folded
from jobyard.classad.values import (
    ERROR,
    INT_MAX,
    INT_MIN,
    UNDEFINED,
    AbsTime,
    AdValue,
    ListValue,
    RelTime,
    Value,
    truncate,
    truth,
    wrap,
)

Operator = Callable[[Value, Value], Value]
_NUMBERS = (int, float)


def mismatch(left: Value, right: Value) -> Value:
    """The result for operands that an operator cannot use: error wins, then undefined."""
    if left is ERROR or right is ERROR:
        return ERROR
    return UNDEFINED if left is UNDEFINED or right is UNDEFINED else ERROR


def _comparison(test: Callable[[Any, Any], bool]) -> Operator:
    def compare(left: Value, right: Value) -> Value:
        if isinstance(left, int) and isinstance(right, int):
            return test(left, right)
        if isinstance(left, str) and isinstance(right, str):
            if left.isascii() and right.isascii():
                return test(left.lower(), right.lower())
            return test(folded(left), folded(right))
        if isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS):
            return test(float(left), float(right))
        if isinstance(left, (AbsTime, RelTime)) and type(right) is type(left):
            return test(left.seconds, right.seconds)
        return mismatch(left, right)

    return compare


def _identical(left: Value, right: Value) -> Value:
    if type(left) is not type(right):
        return False
    return ERROR if isinstance(left, (ListValue, AdValue)) else left == right


def _not_identical(left: Value, right: Value) -> Value:
    return _logical_not(_identical(left, right))


def _arithmetic(
    on_integers: Callable[[int, int], int | None],
    on_reals: Callable[[float, float], float],
    on_times: Operator,
) -> Operator:
    def calculate(left: Value, right: Value) -> Value:
        if isinstance(left, int) and isinstance(right, int):
            whole = on_integers(left, right)
            if whole is None:
                return ERROR
            return whole if INT_MIN <= whole <= INT_MAX else wrap(whole)
        if isinstance(left, _NUMBERS) and isinstance(right, _NUMBERS):
            real = on_reals(float(left), float(right))
            return ERROR if real == math.inf else real  # HTCondor lets -inf and NaN through
        return on_times(left, right)

    return calculate


def _divide_integers(left: int, right: int) -> int | None:
    if right == 0:
        return None
    quotient = abs(left) // abs(right)
    return min(quotient, INT_MAX) if (left < 0) == (right < 0) else -quotient


def divide_reals(left: float, right: float) -> float:
    """IEEE division, where Python would raise."""
    return left / right if right else left * math.copysign(math.inf, right)


def _remainder(left: Value, right: Value) -> Value:
    if not (isinstance(left, int) and isinstance(right, int) and right):
        return mismatch(left, right)
    rest = abs(left) % abs(right)
    return -rest if left < 0 else rest


def _add_times(left: Value, right: Value) -> Value:
    match left, right:
        case (AbsTime(seconds, offset), RelTime(span)) | (RelTime(span), AbsTime(seconds, offset)):
            return AbsTime(wrap(seconds + truncate(span)), offset)
        case RelTime(first), RelTime(second):
            return RelTime(first + second)
    return mismatch(left, right)


def _subtract_times(left: Value, right: Value) -> Value:
    match left, right:
        case AbsTime(seconds, offset), RelTime(span):
            return AbsTime(wrap(seconds - truncate(span)), offset)
        case (AbsTime(first), AbsTime(second)) | (RelTime(first), RelTime(second)):
            return RelTime(float(first - second))
    return mismatch(left, right)


def _multiply_times(left: Value, right: Value) -> Value:
    match left, right:
        case (RelTime(span), int() | float() as factor) | (int() | float() as factor, RelTime(span)):
            return ERROR if isinstance(factor, bool) else RelTime(span * factor)
    return mismatch(left, right)


def _divide_times(left: Value, right: Value) -> Value:
    if isinstance(left, RelTime) and isinstance(right, _NUMBERS) and not isinstance(right, bool):
        return RelTime(divide_reals(left.seconds, right))
    return mismatch(left, right)


def _bitwise(combine: Callable[[int, int], int]) -> Operator:
    def apply(left: Value, right: Value) -> Value:
        if type(left) is int and type(right) is int:
            return wrap(combine(left, right))
        return mismatch(left, right)

    return apply


# Shift counts outside 0..63 give what HTCondor gives on x86-64.
def _shift_right(number: int, count: int) -> int:
    return number >> (count & 63 if number >= 0 else max(0, min(count, 63)))


def _shift_right_unsigned(number: int, count: int) -> int:
    if number >= 0:
        return number >> (count & 63)
    return ((number >> 1) & INT_MAX) >> ((count - 1) & 63)


BINARY: dict[str, Operator] = {
    "==": _comparison(operator.eq),
    "!=": _comparison(operator.ne),
    "<": _comparison(operator.lt),
    "<=": _comparison(operator.le),
    ">": _comparison(operator.gt),
    ">=": _comparison(operator.ge),
    "=?=": _identical,
    "=!=": _not_identical,
    "+": _arithmetic(operator.add, operator.add, _add_times),
    "-": _arithmetic(operator.sub, operator.sub, _subtract_times),
    "*": _arithmetic(operator.mul, operator.mul, _multiply_times),
    "/": _arithmetic(_divide_integers, divide_reals, _divide_times),
    "%": _remainder,
    "&": _bitwise(operator.and_),
    "|": _bitwise(operator.or_),
    "^": _bitwise(operator.xor),
    "<<": _bitwise(lambda number, count: number << (count & 63)),
    ">>": _bitwise(_shift_right),
    ">>>": _bitwise(_shift_right_unsigned),
}


def unusable(operand: Value) -> Value:
    """The result for one operand of the wrong type."""
    return UNDEFINED if operand is UNDEFINED else ERROR


def _logical_not(operand: Value) -> Value:
    condition = truth(operand)
    return unusable(operand) if condition is None else not condition


def _negate(operand: Value) -> Value:
    if type(operand) is int:
        return wrap(-operand)
    if isinstance(operand, float):
        return -operand
    return RelTime(-operand.seconds) if isinstance(operand, RelTime) else unusable(operand)


UNARY: dict[str, Callable[[Value], Value]] = {
    "!": _logical_not,
    "-": _negate,
    "+": lambda operand: operand if type(operand) in (int, float, RelTime) else unusable(operand),
    "~": lambda operand: ~operand if type(operand) is int else unusable(operand),
}
