"""Writes an event's ad as XML or JSON, laid out as HTCondor does."""

import json
from typing import Any

from .kinds import Attrs
from .values import expression_text, is_expression
from .xml_ads import XmlWriter

_MARKUP = {"&": "&amp;", "<": "&lt;", ">": "&gt;"}
# HTCondor's XML has a ClassAd's escapes inside the markup, and knows no other entities.
_XML_STRING = str.maketrans(
    {**{chr(code): f"\\{code:03o}" for code in (*range(32), 127)}, "\\": "\\\\", **_MARKUP}
)
_XML_EXPRESSION = str.maketrans({**{chr(code): " " for code in (*range(32), 127)}, **_MARKUP})

xml_text = XmlWriter(
    lambda text: text.translate(_XML_STRING),
    lambda value: expression_text(value).translate(_XML_EXPRESSION),
    repr,
    dict.items,
).ad


def json_text(ad: Attrs) -> str:
    return "{\n" + ",\n".join(f'  "{name}": {_json_value(value)}' for name, value in ad.items()) + "\n}\n"


def _json_value(value: Any) -> str:
    if is_expression(value):
        # The escaped slashes are how HTCondor's reader tells an expression from a string.
        return f'"\\/Expr({_json_value(expression_text(value))[1:-1]})\\/"'
    if isinstance(value, dict):
        return "{ " + ", ".join(f'"{name}": {_json_value(item)}' for name, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_json_value, value))}]"
    return json.dumps(value, ensure_ascii=False)  # that reader garbles a \u escape beyond ASCII
