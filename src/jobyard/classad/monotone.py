"""Numbers that move one way as time passes, and what operators make of them."""

from bisect import bisect_left
from collections.abc import Callable
from typing import NamedTuple

from jobyard.classad.operators import BINARY
from jobyard.classad.values import Value

HORIZON = 1 << 35
"""A second in the year 3058. What has not happened by then never does."""

_OVERFLOW = 2.0**62
_COMPARISONS = frozenset({"<", "<=", ">", ">=", "==", "!=", "=?=", "=!="})


class Trend(NamedTuple):
    """A value at each second before `until`: fixed, or a number that only rises (1) or only falls (-1).

    `slope` is the change per second where that is known to be a constant integer.
    """

    at: Callable[[int], Value]
    until: int = HORIZON
    direction: int = 0
    slope: int | None = None

    def ending_by(self, until: int) -> "Trend":
        return self._replace(until=min(self.until, until))

    def next_change(self, start: int) -> int:
        return _first_change(self.at, start, self.until) if self.direction else self.until


def steady(value: Value, until: int = HORIZON) -> Trend:
    return Trend(lambda second: value, until, slope=0 if type(value) is int else None)


def through(function: Callable[[Value], Value], trend: Trend) -> Trend:
    """The trend after a function that preserves order."""
    return Trend(lambda second: function(trend.at(second)), trend.until, trend.direction)


def _first_change(observe: Callable[[int], object], start: int, until: int) -> int:
    """Bisects, so `observe` must never come back to its first result."""
    initial = observe(start)
    return start + bisect_left(range(start, until), True, key=lambda second: observe(second) != initial)


def _sign(number: float) -> int:
    return (number > 0) - (number < 0)


def _order(left: Value, right: Value) -> tuple[Value, Value]:
    return BINARY["<"](left, right), BINARY[">"](left, right)


def combine(op: str, left: Trend, right: Trend, start: int) -> Trend | None:
    """The trend of `left op right`, or None if it cannot be followed."""
    until = min(left.until, right.until)
    first, second = left.at(start), right.at(start)
    if not (left.direction or right.direction):
        return steady(BINARY[op](first, second), until)
    if not (isinstance(first, (int, float)) and isinstance(second, (int, float))):
        return steady(BINARY[op](first, second), until)  # the types alone decide the result
    if op in _COMPARISONS:
        change = _order_change(left, right, start, until)
        return None if change is None else steady(BINARY[op](first, second), change)

    slope = _slope(op, left, right, start)
    if slope is not None:
        direction = _sign(slope)
    elif op in ("+", "-"):
        other = right.direction if op == "+" else -right.direction
        if left.direction * other < 0:
            return None
        direction = left.direction or other
    elif op not in ("*", "/", "%") or (left.direction and right.direction):
        return None
    elif op == "%":
        if right.direction or not isinstance(first, int) or not isinstance(second, int):
            return None
        direction = left.direction
        until = _first_change(lambda moment: BINARY["/"](left.at(moment), second), start, until)
    elif op == "/" and right.direction:
        direction = -right.direction * _sign(first)
        until = _first_change(lambda moment: _order(right.at(moment), 0), start, until)
    else:
        direction = left.direction * _sign(second) + right.direction * _sign(first)

    def at(moment: int) -> Value:
        return BINARY[op](left.at(moment), right.at(moment))

    if not isinstance(at(start), (int, float)):  # a division by zero
        return steady(at(start), until) if op in ("/", "%") and second == 0 else None
    if op != "%" and not all(_fits(op, left.at(end), right.at(end)) for end in (start, until - 1)):
        return None
    return Trend(at, until, direction, slope)


def _fits(op: str, left: Value, right: Value) -> bool:
    """Whether the result stays clear of overflow, which would break the trend."""
    real = BINARY[op](BINARY["*"](left, 1.0), right)
    return isinstance(real, float) and abs(real) < _OVERFLOW


def _slope(op: str, left: Trend, right: Trend, start: int) -> int | None:
    if left.slope is None or right.slope is None:
        return None
    if op in ("+", "-") or (op == "*" and 0 in (left.slope, right.slope)):
        first, second = left.at(start), right.at(start)
        if op != "*":
            return left.slope + right.slope if op == "+" else left.slope - right.slope
        if isinstance(first, int) and isinstance(second, int):
            return left.slope * second + right.slope * first
    return None


def _order_change(left: Trend, right: Trend, start: int, until: int) -> int | None:
    """The first second at which the two may stand in another order."""
    if left.direction * right.direction <= 0 or None not in (left.slope, right.slope):
        return _first_change(lambda moment: _order(left.at(moment), right.at(moment)), start, until)
    # Both move the same way. Their order holds at least until one reaches where the other started.
    first, second = left.at(start), right.at(start)
    if _order(first, second) == (False, False):
        return None
    return _first_change(
        lambda moment: (_order(left.at(moment), second), _order(first, right.at(moment))), start, until
    )
