"""Attribute values as text logs spell them, in the old ClassAd syntax.

The ClassAd package takes long to import, so it is called only for what is not a plain number or string.
"""

import re
from typing import Any

from jobyard.errors import InputError

_REAL = re.compile(r"-?[0-9]{1,18}\.[0-9]{1,20}(?:[eE][-+]?[0-9]{1,2})?")
_ESCAPE = re.compile(r"\\(?:([23][0-7][0-7])|.)")
_WORDS = {"true": True, "false": False, "undefined": None}
# In the old syntax a backslash escapes only a quote, and not the one that ends the line.
_PLAIN_BACKSLASH = re.compile(r'\\(?!".)')


def read_value(text: str) -> Any:
    """Raises ValueError."""
    if text.isdigit() and len(text) < 19:
        return int(text)
    if text[:1] == '"' and text.find('"', 1) == len(text) - 1:
        return text[1:-1]
    if _REAL.fullmatch(text):
        return float(text)
    if text in _WORDS:
        return _WORDS[text]
    return read_expression(_PLAIN_BACKSLASH.sub(r"\\\\", text))


def read_expression(text: str) -> Any:
    """From the new syntax. Raises ValueError."""
    from jobyard.classad import parse, to_json

    try:
        return to_json(parse(text))
    except InputError:
        raise ValueError(f"{text!r:.40} is not a ClassAd value") from None


def value_text(value: Any) -> str:
    if isinstance(value, str):
        return '"' + value.replace('"', '\\"') + '"'
    if type(value) is int:
        return str(value)
    return _ESCAPE.sub(_in_old_syntax, expression_text(value))


def _in_old_syntax(escape: re.Match[str]) -> str:
    if escape[0] != "\\\\":
        return escape[0]
    # That syntax has no way to end an inner string with a backslash.
    return "\\ " if escape.string.startswith('"', escape.end()) else "\\"


def expression_text(value: Any) -> str:
    """In the new syntax. What is no ClassAd value becomes `error`."""
    from jobyard.classad import from_json, unparse

    try:
        text = unparse(from_json(value), old=True)
    except InputError:
        return "error"
    # HTCondor's reader fails on a byte that is not UTF-8.
    return _ESCAPE.sub(lambda escape: "\ufffd" if escape[1] else escape[0], text)


def is_expression(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("expr"), str)
