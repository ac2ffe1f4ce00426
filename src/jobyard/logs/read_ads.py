"""Reads one event in the XML or JSON form, where it is a ClassAd."""

import json
import math
import re
from collections.abc import Iterator
from typing import Any

from jobyard.model.events import TYPE_NAMES, UNKNOWN

from .kinds import DEEPEST, SLOT_EVENTS, Attrs, base_attrs
from .times import read_time
from .values import read_expression

_JSON_EXPRESSION = re.compile(r'(?<!\\)"\\/Expr\(((?>(?:(?!\)\\/")(?:[^"\\]|\\.))*))\)\\/"')
_XML_TOKEN = re.compile(
    r"""\s*(?:<a\ n="(?P<name>[^"<]*)">|<(?P<tag>i|r|s|e|at|rt)>(?P<text>[^<]*)</(?P=tag)>
    |<(?P<mark>/?[cl]|/a|un\ ?/|er\ ?/|s\ ?/|b\ v="[tf]"\ ?/)>)""",
    re.VERBOSE,
)
_XML_CONSTANTS = {"un/": None, "s/": "", 'bv="t"/': True, 'bv="f"/': False}
_ENTITIES = (("&lt;", "<"), ("&gt;", ">"), ("&quot;", '"'), ("&apos;", "'"), ("&amp;", "&"))
_OUTCOME = {"ReturnValue", "TerminatedBySignal", "CoreFile"}
_MANGLED = "an event is cut short or mangled"
_TOO_DEEP = f"an event nests more than {DEEPEST} levels deep"


def read_json(text: str, reference_time: float) -> tuple[int, int, str, float, Attrs]:
    """The cluster, proc, type, time and attributes. Raises ValueError."""
    try:
        ad = json.loads(_JSON_EXPRESSION.sub(r'{"expr": "\1"}', text), strict=False)
    except RecursionError:
        raise ValueError(_TOO_DEEP) from None
    except ValueError:
        raise ValueError(_MANGLED) from None
    return _event(_finite(ad, DEEPEST), reference_time)


def _finite(value: Any, levels_left: int) -> Any:
    if isinstance(value, float):
        return _real(value)
    if not isinstance(value, (dict, list)):
        return value
    if not levels_left:
        raise ValueError(_TOO_DEEP)
    if isinstance(value, list):
        return [_finite(item, levels_left - 1) for item in value]
    return {name: _finite(item, levels_left - 1) for name, item in value.items()}


def _real(number: float) -> Any:
    """JSON has no infinity."""
    return (
        number if math.isfinite(number) else {"expr": f'real("{str(number).upper().replace("NAN", "NaN")}")'}
    )


def read_xml(text: str, reference_time: float) -> tuple[int, int, str, float, Attrs]:
    """The same. HTCondor's XML has bytes that XML forbids and escapes of its own, so no library reads it."""
    tokens = _xml_tokens(text)
    try:
        ad = _xml_value(next(tokens), tokens, DEEPEST)
    except StopIteration:
        raise ValueError(_MANGLED) from None
    if next(tokens, None):
        raise ValueError(_MANGLED)
    return _event(ad, reference_time)


def _xml_tokens(text: str) -> Iterator[re.Match[str]]:
    at = 0
    while at < len(text):
        token = _XML_TOKEN.match(text, at)
        if not token:
            raise ValueError(_MANGLED)
        at = token.end()
        yield token


def _xml_value(token: re.Match[str], tokens: Iterator[re.Match[str]], levels_left: int) -> Any:
    if token["tag"]:
        return _xml_scalar(token["tag"], _without_entities(token["text"]))
    mark = (token["mark"] or "").replace(" ", "")
    if mark in _XML_CONSTANTS:
        return _XML_CONSTANTS[mark]
    if mark == "er/":
        return {"expr": "error"}
    if mark not in ("c", "l"):
        raise ValueError(_MANGLED)
    if not levels_left:
        raise ValueError(_TOO_DEEP)
    items, ad = [], {}
    while (token := next(tokens))["mark"] != "/" + mark:
        if mark == "l":
            items.append(_xml_value(token, tokens, levels_left - 1))
            continue
        value = _xml_value(next(tokens), tokens, levels_left - 1)
        if token["name"] is None or next(tokens)["mark"] != "/a":
            raise ValueError(_MANGLED)
        ad[_without_entities(token["name"])] = value
    return items if mark == "l" else ad


def _without_entities(text: str) -> str:
    if "&" in text:
        for entity, character in _ENTITIES:
            text = text.replace(entity, character)
    return text


def _xml_scalar(tag: str, text: str) -> Any:
    if tag == "s":
        if "\\" not in text:
            return text
        # A ClassAd string, in which only the quotes are not escaped.
        quoted = re.sub(r'\\.|\\|"', lambda part: part[0] if len(part[0]) == 2 else "\\" + part[0], text)
        return read_expression(f'"{quoted}"')
    if tag in ("i", "r"):
        try:
            return int(text) if tag == "i" else _real(float(text))
        except ValueError:
            raise ValueError(_MANGLED) from None
    return {"expr": text if tag == "e" else f'{"abs" if tag == "at" else "rel"}Time("{text}")'}


def _event(ad: Any, reference_time: float) -> tuple[int, int, str, float, Attrs]:
    if not isinstance(ad, dict) or not isinstance(ad.get("EventTime"), str) or "EventTypeNumber" not in ad:
        raise ValueError("this is not an event")
    number = _take_number(ad, "EventTypeNumber")
    is_of_slot = number in SLOT_EVENTS
    cluster, proc = (
        _take_number(ad, n) for n in (("SlotId", "DSlotId") if is_of_slot else ("Cluster", "Proc"))
    )
    seconds, local_time = read_time(ad.pop("EventTime"), reference_time)
    attrs = base_attrs(number, cluster, proc, _take_number(ad, "Subproc"), local_time)
    kind = TYPE_NAMES.get(number, UNKNOWN)
    if number < 0 or (kind == "terminate" and not _has_outcome(ad)):
        raise ValueError(_MANGLED)
    # HTCondor's reader drops an eviction's resources, and an ending's where none was requested.
    if kind == "evict":
        ad = {n: v for n, v in ad.items() if n in attrs or n in _OUTCOME or n.startswith("Reason")}
    elif kind in ("terminate", "node_terminate"):
        ad = {
            n: v for n, v in ad.items() if n in attrs or not n.endswith("Usage") or "Request" + n[:-5] in ad
        }
    ad.pop("MyType", None)
    attrs.update(ad)
    return (-1, -1, kind, seconds, attrs) if is_of_slot else (cluster, proc, kind, seconds, attrs)


def _take_number(ad: Attrs, name: str) -> int:
    number = ad.pop(name, -1)
    if type(number) is not int or abs(number) >= 10**10:
        raise ValueError(f"an event's {name} is not a whole number of up to ten digits")
    return number


def _has_outcome(ad: Attrs) -> bool:
    codes = ad.get("ReturnValue", 0), ad.get("TerminatedBySignal", 0)
    return isinstance(ad.get("TerminatedNormally"), bool) and all(type(code) is int for code in codes)
