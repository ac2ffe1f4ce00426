"""Rounding, powers and random numbers."""

import math
import random
from collections.abc import Callable

from jobyard.classad.evaluator import members
from jobyard.classad.functions.conversions import to_real
from jobyard.classad.functions.registry import builtin
from jobyard.classad.values import ERROR, AdValue, ListValue, Special, Value, truncate, wrap

_NEGLIGIBLE_STEP = 1e-8


def _rounded(real: float, rounding: Callable[[float], int]) -> float:
    return math.copysign(rounding(real), real) if math.isfinite(real) else real


def _define_rounding(rounding: Callable[[float], int], *names: str) -> None:
    @builtin(*names)
    def to_whole(scope: AdValue, value: Value) -> Value:
        if type(value) is int:
            return value
        real = to_real(scope, value)
        return ERROR if isinstance(real, Special) else truncate(_rounded(real, rounding))


_define_rounding(math.floor, "floor")
_define_rounding(math.ceil, "ceiling", "ceil")
_define_rounding(round, "round")


@builtin("pow")
def _power(scope: AdValue, base: Value, exponent: Value) -> Value:
    real_base, real_exponent = to_real(scope, base), to_real(scope, exponent)
    if isinstance(real_base, Special) or isinstance(real_exponent, Special):
        return ERROR
    power = _ieee_power(real_base, real_exponent)
    if type(base) is int and type(exponent) is int and exponent >= 0:
        return truncate(power + 0.5)  # HTCondor's rounding, by which pow(-2, 3) is -7
    return power


def _ieee_power(base: float, exponent: float) -> float:
    try:
        return math.pow(base, exponent)
    except (OverflowError, ValueError):
        if base < 0 and not exponent.is_integer():
            return math.nan
        return math.copysign(math.inf, base) if exponent % 2 == 1 else math.inf


@builtin("quantize")
def _quantize(scope: AdValue, value: Value, steps: Value) -> Value:
    """The first of a list's steps that is large enough, or else the next multiple of the last step."""
    real = to_real(scope, value)
    if isinstance(real, Special):
        return ERROR
    step: Value = 0
    real_step = 0.0
    for step in members(steps, scope) if isinstance(steps, ListValue) else (steps,):
        converted = to_real(scope, step)
        if isinstance(converted, Special):
            return ERROR
        real_step = converted
        if isinstance(steps, ListValue) and real_step >= real:
            return step
    if abs(real_step) <= _NEGLIGIBLE_STEP:
        return value
    if type(step) is int and type(value) is int:
        padded = wrap(value + step - 1)
        multiples = abs(padded) // abs(step)
        return wrap(multiples * step if (padded < 0) == (step < 0) else -multiples * step)
    return _rounded(real / real_step, math.ceil) * real_step


@builtin("random")
def _random(scope: AdValue, bound: Value = 1.0) -> Value:
    scope.evaluation.varying_reads += 1
    if type(bound) is int and bound > 0:
        return random.randrange(bound)
    return random.random() * bound if isinstance(bound, float) and bound > 0 else ERROR
