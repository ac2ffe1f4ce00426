"""Writes an event as HTCondor's user logs have it, such that HTCondor's reader takes it whatever it holds."""

import math
import re
from typing import Any

from jobyard.model.events import TYPE_NAMES, TYPE_NUMBERS, UNKNOWN, Event

from .kinds import (
    DEEPEST,
    HEAD_ATTRIBUTES,
    LONGEST_FIRST_LINE,
    LONGEST_TEXT,
    SLOT_EVENTS,
    TEMPLATES,
    TRANSFER_STEPS,
    WHOLE_NUMBERS,
    Attrs,
    base_attrs,
    cut,
    is_name,
)
from .times import local_time
from .write_ads import json_text, xml_text
from .write_text import body_text

LOG_FORMS = ("text", "xml", "json")
ENDINGS = {"text": b"\n...\n", "xml": b"\n</c>\n", "json": b"\n}\n"}
"""The last bytes of an event in each form. They occur nowhere else in it."""

# In characters. Escapes and markup multiply it, and the event must stay within what `parse` takes.
_ROOM = 120_000
_COST_OF_A_VALUE = 10
_UNWRITABLE = {
    **dict.fromkeys([0, *range(128, 160), 0x2028, 0x2029], " "),
    **dict.fromkeys([*range(0xD800, 0xE000), 0xFFFE, 0xFFFF], "\ufffd"),
}
_HEAD_NAMES = {name.lower() for name in HEAD_ATTRIBUTES}


def render(cluster: int, proc: int, event: Event, form: str) -> bytes:
    """`form` is one of LOG_FORMS."""
    attrs = _Tidier().ad(event.attrs, DEEPEST - 1)
    number = TYPE_NUMBERS.get(event.type, attrs.get("EventTypeNumber"))
    if type(number) is not int or not _can_be_said(number, attrs):
        number, attrs = TYPE_NUMBERS["generic"], {"Info": _Tidier().value(f"{event.type} event", 0)}
    kind, subproc = TYPE_NAMES.get(number, UNKNOWN), _id_part(attrs, "Subproc")
    if number in SLOT_EVENTS:
        cluster, proc = _id_part(attrs, "SlotId"), _id_part(attrs, "DSlotId")
    if cluster < 0:
        subproc = -1
    moment = local_time(event.time)
    ad = base_attrs(number, cluster, proc, subproc, moment)
    for name, value in attrs.items():
        if name.lower() not in _HEAD_NAMES and _fits(name, value, ad):
            ad[name] = value
    if kind in TEMPLATES:
        _fill_in(TEMPLATES[kind], ad)
    if kind == "generic":
        ad["Info"] = cut(ad["Info"], LONGEST_FIRST_LINE)
    if form == "text":
        head = f"{number:03} ({cluster:03}.{proc:03}.{subproc:03}) {moment[:10]} {moment[11:19]} "
        return (head + body_text(kind, ad)).encode() + ENDINGS[form]
    return {"xml": xml_text, "json": json_text}[form](ad).encode()


def _can_be_said(number: int, attrs: Attrs) -> bool:
    if number == TYPE_NUMBERS["transfer"]:
        return type(attrs.get("Type")) is int and attrs["Type"] in TRANSFER_STEPS
    return 0 <= number <= 999


def _id_part(attrs: Attrs, name: str) -> int:
    part = attrs.get(name)
    return part if type(part) is int and 0 <= part < 2**31 else 0


def _fits(name: str, value: Any, base: Attrs) -> bool:
    """A reader relies on the types of an outcome, and of the attributes that are always there."""
    if name in base:
        return type(value) is type(base[name]) or (type(value), type(base[name])) == (int, float)
    return type(value) is int or name not in ("ReturnValue", "TerminatedBySignal")


def _fill_in(template: str, ad: Attrs) -> None:
    """HTCondor's reader refuses some of these events if a text is empty."""
    for name in re.findall(r"\{(\w+)\}", template):
        if name not in WHOLE_NUMBERS and not (
            isinstance(ad.get(name), str) and re.search(r"[!-~]|\w", ad[name])
        ):
            ad[name] = "unknown"


class _Tidier:
    """Makes plain data of bounded size and depth, with text that UTF-8 and C strings can hold."""

    def __init__(self) -> None:
        self._room = _ROOM

    def ad(self, ad: dict[Any, Any], levels_left: int) -> Attrs:
        tidy = {}
        for name, value in ad.items():
            if self._room > 0 and isinstance(name, str) and is_name(name):
                self._room -= len(name)
                tidy[name] = self.value(value, levels_left)
        return tidy

    def value(self, value: Any, levels_left: int) -> Any:
        self._room -= _COST_OF_A_VALUE
        if isinstance(value, str):
            text = value[:LONGEST_TEXT]
            self._room -= len(text)
            return cut(text if text.isprintable() else text.translate(_UNWRITABLE), LONGEST_TEXT)
        if isinstance(value, int):
            return (value if isinstance(value, bool) else int(value)) if abs(value) < 2**63 else None
        if isinstance(value, float):
            return value if math.isfinite(value) else None
        if isinstance(value, dict) and levels_left:
            return self.ad(value, levels_left - 1)
        if isinstance(value, (list, tuple)) and levels_left:
            return [self.value(item, levels_left - 1) for item in value if self._room > 0]
        return None
