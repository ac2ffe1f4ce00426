"""Attribute values as text logs spell them, in the old ClassAd syntax.

The ClassAd package takes long to import, so it is called only for what is not a plain number or string.
"""

import re
from typing import Any

from jobyard.errors import InputError

_REAL = re.compile(r"-?[0-9]{1,18}\.[0-9]{1,20}(?:[eE][-+]?[0-9]{1,2})?")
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
    """What is no ClassAd value becomes `error`."""
    if isinstance(value, str):
        return '"' + value.replace('"', '\\"') + '"'
    if type(value) is int:
        return str(value)
    from jobyard.classad import from_json, unparse

    try:
        return unparse(from_json(value), old=True)
    except InputError:
        return "error"


def is_expression(value: Any) -> bool:
    return isinstance(value, dict) and len(value) == 1 and isinstance(value.get("expr"), str)
