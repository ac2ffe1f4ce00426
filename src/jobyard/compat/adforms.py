"""Whole ads in HTCondor's long, JSON and XML forms."""

from __future__ import annotations

import json

from jobyard.cli.terminal import safe
from jobyard.logs.xml_ads import XmlWriter

from .terms import as_written, is_expression

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Iterator
    from typing import Any

    from jobyard.client.results import Ad

_XML_HEAD = '<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
_XML_ESCAPES = str.maketrans({"&": "&amp;", "<": "&lt;", ">": "&gt;", '"': "&quot;"})


def _in_order(ad: Ad) -> list[tuple[str, Any]]:
    return sorted(ad.items(), key=lambda entry: entry[0].lower())


def long_form(ad: Ad, equals: str = " = ") -> str:
    return "".join(safe(f"{name}{equals}{as_written(value)}") + "\n" for name, value in _in_order(ad))


def json_form(value: Any, indent: str | None = "") -> str:
    """Without `indent`, on one line."""
    if is_expression(value):
        # The escaped slashes are how HTCondor's reader tells an expression from a string.
        return f'"\\/Expr({json.dumps(value["expr"])[1:-1]})\\/"'
    inner = None if indent is None else indent + "  "
    if isinstance(value, dict):
        brackets, items = "{}", [f"{json.dumps(n)}: {json_form(v, inner)}" for n, v in _in_order(value)]
    elif isinstance(value, list):
        brackets, items = "[]", [json_form(item, inner) for item in value]
    else:
        return json.dumps(value)
    if inner is None:
        return brackets[0] + ",".join(items) + brackets[1]
    return brackets[0] + ",".join(f"\n{inner}{item}" for item in items) + f"\n{indent}{brackets[1]}"


def json_array(ads: Iterable[Ad], when_empty: str) -> Iterator[str]:
    opening = "[\n"
    for ad in ads:
        yield f"{opening}{json_form(ad)}\n"
        opening = ",\n"
    yield when_empty if opening == "[\n" else "]\n"


def xml_document(ads: Iterable[Ad]) -> Iterator[str]:
    writer = XmlWriter(_xml_text, lambda value: _xml_text(value["expr"]), "{:.15E}".format, _in_order)
    yield _XML_HEAD
    yield from map(writer.ad, ads)
    yield "</classads>\n"


def _xml_text(text: str) -> str:
    return safe(text).translate(_XML_ESCAPES)
