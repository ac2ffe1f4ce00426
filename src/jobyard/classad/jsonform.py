"""The JSON form of an attribute's value: plain data, or {"expr": "text"}."""

import math
from collections.abc import Mapping
from typing import Any

from jobyard.classad.limits import MAX_DEPTH
from jobyard.classad.nodes import AdExpr, Expr, ListExpr, Literal, Unary, measure
from jobyard.classad.parser import parse
from jobyard.classad.printer import unparse
from jobyard.classad.values import INT_MAX, INT_MIN, UNDEFINED
from jobyard.errors import InputError

_TOO_DEEP = f"a value nests more than {MAX_DEPTH} levels deep; flatten it"


def to_json(expr: Expr) -> Any:
    """Constants, and lists and ads that hold only constants, are plain data. The rest is {"expr": ...}."""
    try:
        return _plain(expr)
    except _NotPlainError:
        return {"expr": unparse(expr, old=True)}


class _NotPlainError(Exception):
    pass


def _plain(expr: Expr) -> Any:
    match expr:
        case Literal(value) if value is UNDEFINED:
            return None
        case Literal(int() | str() as value):
            return value
        case Literal(float(number)) if math.isfinite(number):
            return number
        case Unary("-", Literal(value) as operand) if type(value) in (int, float) and value != INT_MIN:
            return -_plain(operand)
        case ListExpr(items):
            return [_plain(item) for item in items]
        # An ad whose one attribute is named expr would be read back as an expression.
        case AdExpr(entries) if [name for name, _ in entries] != ["expr"]:
            return {name: _plain(item) for name, item in entries}
    raise _NotPlainError


def from_json(value: Any) -> Expr:
    """The expression for a value in JSON form. Raises InputError for anything else."""
    expr = _convert(value, MAX_DEPTH)
    if isinstance(expr, (ListExpr, AdExpr)) and measure(expr)[0] > MAX_DEPTH:
        raise InputError(_TOO_DEEP)
    return expr


def _convert(value: Any, levels_left: int) -> Expr:
    if levels_left == 0:
        raise InputError(_TOO_DEEP)
    match value:
        case None:
            return Literal(UNDEFINED)
        case int() if not INT_MIN <= value <= INT_MAX:
            raise InputError("an integer does not fit in 64 bits; write it as a real or a string")
        case int() | float():
            return Literal(value)
        case str():
            return Literal(_checked_text(value))
        case Expr():
            return value
        case list() | tuple():
            return ListExpr(tuple([_convert(item, levels_left - 1) for item in value]))
        case {"expr": text} if len(value) == 1:
            if not isinstance(text, str):
                raise InputError('"expr" must hold the text of an expression, as in {"expr": "1 + 2"}')
            return parse(text)
        case Mapping():
            entries = {
                _checked_text(name).lower(): (name, _convert(item, levels_left - 1))
                for name, item in value.items()
            }
            return AdExpr(tuple(entries.values()))
    raise InputError(f'a {type(value).__name__} is not a ClassAd value; use JSON data or {{"expr": "..."}}')


def _checked_text(text: object) -> str:
    if not isinstance(text, str):
        raise InputError(f"the attribute name {text!r} is not a string; quote it")
    if "\0" in text:
        raise InputError("a string holds a zero byte; remove it")
    try:
        text.encode("utf-8", "surrogateescape")
    except UnicodeEncodeError:
        raise InputError("a string holds half of a UTF-16 pair; remove it") from None
    return text
