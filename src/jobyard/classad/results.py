"""Values for output."""

import math
from typing import Any

from jobyard.classad.evaluator import as_expression
from jobyard.classad.nodes import AdExpr, Expr, ListExpr, Literal
from jobyard.classad.printer import unparse
from jobyard.classad.timetext import format_abs_time
from jobyard.classad.values import AbsTime, RelTime, Special, Value

_TYPE_NAMES = {bool: "boolean", int: "integer", str: "string"}


def format_value(value: Value) -> str:
    """The value as it would be written in an expression."""
    return unparse(as_expression(value), old=True)


def describe(value: Value) -> dict[str, Any]:
    """The value's "type" and "value", for JSON. What a list or ad holds is described, not evaluated."""
    return _describe(as_expression(value))


def _describe(expr: Expr) -> dict[str, Any]:
    match expr:
        case Literal(Special() as special):
            return {"type": special.value}
        case Literal(float(number) | RelTime(number)):
            return {"type": "real", "value": number if math.isfinite(number) else str(number)}
        case Literal(AbsTime() as moment):
            return {"type": "abstime", "value": format_abs_time(moment)}
        case Literal(value):
            return {"type": _TYPE_NAMES[type(value)], "value": value}
        case ListExpr(items):
            return {"type": "list", "value": list(map(_describe, items))}
        case AdExpr(entries):
            ordered = sorted(entries, key=lambda entry: entry[0])
            return {"type": "classad", "value": {name: _describe(item) for name, item in ordered}}
    return {"type": "expression", "value": unparse(expr)}
