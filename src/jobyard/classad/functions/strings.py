"""String functions. Lengths and positions count bytes."""

import re
from collections.abc import Iterable
from itertools import dropwhile, pairwise

from jobyard.classad.evaluator import list_of, members
from jobyard.classad.functions.conversions import checked_length, to_string
from jobyard.classad.functions.registry import builtin
from jobyard.classad.operators import unusable
from jobyard.classad.text import WHITESPACE, from_bytes, rejoin, to_bytes
from jobyard.classad.values import ERROR, UNDEFINED, AdValue, ListValue, Special, Value, wrap


def _joined(separator: str, parts: list[str]) -> str:
    checked_length(sum(map(len, parts)) + len(separator) * (len(parts) - 1))
    return rejoin(separator.join(parts))


@builtin("strcat")
def _concatenate(scope: AdValue, *values: Value) -> Value:
    parts = []
    for value in values:
        text = to_string(scope, value)
        if isinstance(text, Special):
            return text
        parts.append(text)
    return _joined("", parts)


@builtin("join")
def _join(scope: AdValue, *args: Value) -> Value:
    """Leaves out undefined items and, as HTCondor does, empty ones at the start."""
    separator: Value
    items: Iterable[Value]
    match args:
        case (ListValue() as values,):
            separator, items = "", members(values, scope)
        case (separator, ListValue() as values):
            items = members(values, scope)
        case ():
            return ""
        case _:
            separator, items = args[0], args[1:]
    glue = to_string(scope, separator)
    texts = [to_string(scope, item) for item in items]
    if glue is ERROR or ERROR in texts:
        return ERROR
    parts = [text for text in texts if isinstance(text, str)]
    if not parts and (texts or glue is UNDEFINED):
        return UNDEFINED
    return _joined(glue if isinstance(glue, str) else "", list(dropwhile(lambda part: not part, parts)))


@builtin("size")
def _size(scope: AdValue, value: Value) -> Value:
    if isinstance(value, str):
        return len(to_bytes(value))
    if isinstance(value, ListValue):
        return len(value.items)
    if isinstance(value, AdValue):
        count = len({name.lower() for layer in value.attributes.layers for name in layer})
        scope.evaluation.spend(count)
        return count
    return unusable(value)


@builtin("toUpper")
def _upper(scope: AdValue, value: Value) -> Value:
    text = to_string(scope, value)
    return from_bytes(to_bytes(text).upper()) if isinstance(text, str) else text


@builtin("toLower")
def _lower(scope: AdValue, value: Value) -> Value:
    text = to_string(scope, value)
    return from_bytes(to_bytes(text).lower()) if isinstance(text, str) else text


@builtin("strcmp")
def _compare(scope: AdValue, left: Value, right: Value) -> Value:
    if left is UNDEFINED or right is UNDEFINED:
        return UNDEFINED
    first, second = to_string(scope, left), to_string(scope, right)
    if isinstance(first, Special) or isinstance(second, Special):
        return ERROR
    return (to_bytes(first) > to_bytes(second)) - (to_bytes(first) < to_bytes(second))


@builtin("stricmp")
def _compare_without_case(scope: AdValue, left: Value, right: Value) -> Value:
    return _compare(scope, _lower(scope, left), _lower(scope, right))


@builtin("substr")
def _substring(scope: AdValue, text: Value, offset: Value, length: Value | None = None) -> Value:
    if UNDEFINED in (text, offset, length):
        return UNDEFINED
    if not isinstance(text, str) or type(offset) is not int:
        return ERROR
    rest = to_bytes(text)[wrap(offset, 32) :]
    if length is None:
        return from_bytes(rest)
    return from_bytes(rest[: wrap(length, 32)]) if type(length) is int else ERROR


@builtin("split")
def _split(scope: AdValue, text: Value, delimiters: Value = ", \t") -> Value:
    """Runs of delimiters part the items. Each repeat of one that is not a space adds an empty item."""
    if not isinstance(text, str) or not isinstance(delimiters, str):
        return ERROR
    scope.evaluation.spend(len(text) // 4)
    data = to_bytes(text)
    pieces = re.split(b"([%s]+)" % re.escape(to_bytes(delimiters)), data) if delimiters else [data]
    items = []
    for position, piece in enumerate(pieces):
        if position % 2:
            marks = piece.translate(None, WHITESPACE.encode())
            items += ["" for before, after in pairwise(marks) if before == after]
        elif piece:
            items.append(from_bytes(piece))
    return list_of(items, scope)


@builtin("splitUserName")
def _split_user_name(scope: AdValue, text: Value) -> Value:
    return list_of(text.partition("@")[::2], scope) if isinstance(text, str) else ERROR


@builtin("splitSlotName")
def _split_slot_name(scope: AdValue, text: Value) -> Value:
    return _split_user_name(scope, "@" + text if isinstance(text, str) and "@" not in text else text)
