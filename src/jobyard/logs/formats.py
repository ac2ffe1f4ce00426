"""The forms in which subscribers get events."""

import json
import time
from collections.abc import Callable
from functools import lru_cache
from typing import Any

from jobyard.model.events import Event, seconds_of

FORMS = ("text", "json", "condor", "seg")

_PENDING, _ACTIVE, _FAILED, _DONE = 1, 2, 4, 8
# An attempt that is retried is an eviction, so a job's first 4 or 8 is its end.
_SEG_STATES = {"submit": _PENDING, "evict": _PENDING, "execute": _ACTIVE, "abort": _FAILED}


def format_event(event: dict[str, Any], form: str) -> str:
    """With its final newline; empty when the form has nothing for this event."""
    return _FORMATTERS[form](event)


def _text(event: dict[str, Any]) -> str:
    attrs = event["attrs"]
    gist = attrs.get("Reason") or attrs.get("HoldReason") or ""
    line = f"{_local_time(event['time'][:19])}  {event['job']:<9} {event['type']:<10} {gist}".rstrip()
    return (line if line.isprintable() else repr(line)[1:-1]) + "\n"


@lru_cache(maxsize=64)
def _local_time(second: str) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds_of(second + "Z")))


def _condor(event: dict[str, Any]) -> str:
    from .render import render

    cluster, proc = map(int, event["job"].split("."))
    return render(
        cluster, proc, Event(event["type"], seconds_of(event["time"]), event["attrs"]), "text"
    ).decode()


def _seg(event: dict[str, Any]) -> str:
    state, code = _SEG_STATES.get(event["type"]), 0
    if event["type"] == "terminate":
        attrs = event["attrs"]
        is_done = attrs.get("TerminatedNormally") is True and type(attrs.get("ReturnValue")) is int
        state, code = (_DONE, attrs["ReturnValue"]) if is_done else (_FAILED, 0)
    return f"001;{int(seconds_of(event['time']))};{event['job']};{state};{code}\n" if state else ""


_FORMATTERS: dict[str, Callable[[dict[str, Any]], str]] = {
    "text": _text,
    "json": lambda event: json.dumps(event) + "\n",
    "condor": _condor,
    "seg": _seg,
}
