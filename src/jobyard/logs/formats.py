"""The forms in which subscribers get events."""

import json
import time
from collections.abc import Callable
from functools import cache, lru_cache
from typing import Any

from jobyard import host
from jobyard.model.events import Event, seconds_of

from .kinds import TRANSFER_STEPS, Attrs

FORMS = ("text", "json", "condor", "seg")

_LONGEST_GIST = 1000
_PENDING, _ACTIVE, _FAILED, _DONE = 1, 2, 4, 8
# An attempt that is retried is an eviction, so only a job's last attempt gives a 4 or an 8.
_SEG_STATES = {"submit": _PENDING, "evict": _PENDING, "execute": _ACTIVE, "abort": _FAILED}

_encode = json.JSONEncoder(check_circular=False).encode
_me = cache(host.user_name)


def format_event(event: dict[str, Any], form: str) -> str:
    """With its final newline; empty when the form has nothing for this event."""
    return _FORMATTERS[form](event)


def _text(event: dict[str, Any]) -> str:
    kind, source, owner = event["type"], event.get("source"), event.get("owner")
    whose = f"{owner} " if owner and owner != _me() else ""
    if source and source != "yard":
        whose += f"in {source} "
    gist = _GISTS.get(kind, _first_text)(event["attrs"])
    if len(gist) > _LONGEST_GIST:
        gist = gist[:_LONGEST_GIST] + "..."
    if whose:
        gist = f"[{whose[:-1]}] {gist}"
    line = f"{_local_time(event['time'][:19])}  {event['job'] or '-':<9} {kind:<10} {gist}".rstrip(" ")
    return (line if line.isprintable() else repr(line)[1:-1]) + "\n"


@lru_cache(maxsize=64)
def _local_time(second: str) -> str:
    return time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(seconds_of(second + "Z")))


def _first_text(attrs: Attrs) -> str:
    for name in (
        "Reason",
        "HoldReason",
        "LogNotes",
        "Message",
        "ErrorMsg",
        "DisconnectReason",
        "Info",
        "EventHead",
    ):
        if text := attrs.get(name):
            return str(text)
    return ""


def _outcome(attrs: Attrs) -> str:
    if attrs.get("TerminatedNormally"):
        return f"exit code {attrs.get('ReturnValue', 'unknown')}"
    return f"signal {attrs.get('TerminatedBySignal', 'unknown')}"


def _eviction(attrs: Attrs) -> str:
    reason = _first_text(attrs)
    return f"{_outcome(attrs)}; {reason}".removesuffix("; ") if attrs.get("TerminatedAndRequeued") else reason


def _place(attrs: Attrs) -> str:
    """Of HTCondor's `<address?parameters>`, only the address."""
    place = attrs.get("SlotName") or str(attrs.get("ExecuteHost", "")).partition("?")[0].strip("<>")
    return f"on {place}" if place else ""


def _transfer(attrs: Attrs) -> str:
    step = attrs.get("Type")
    return TRANSFER_STEPS.get(step, "").lower() if isinstance(step, int) else ""


def _checkpoint(attrs: Attrs) -> str:
    return f"generation {attrs['Generation']} saved" if "Generation" in attrs else _first_text(attrs)


_GISTS: dict[str, Callable[[Attrs], str]] = {
    **dict.fromkeys(("execute", "node_execute"), _place),
    **dict.fromkeys(("terminate", "node_terminate", "post_script"), _outcome),
    "evict": _eviction,
    "checkpoint": _checkpoint,
    "generic": lambda attrs: str(attrs.get("Info") or _first_text(attrs)),
    "transfer": _transfer,
    "image_size": lambda attrs: f"{attrs['MemoryUsage']} MB of memory" if "MemoryUsage" in attrs else "",
    "edit": lambda attrs: f"{attrs.get('Attribute')} = {attrs.get('Value')}",
    "unknown": lambda attrs: f"type {attrs.get('EventTypeNumber')} {_first_text(attrs)}",
}


def _condor(event: dict[str, Any]) -> str:
    from .render import render

    if not event["job"]:
        return ""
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
    "json": lambda event: _encode(event) + "\n",
    "condor": _condor,
    "seg": _seg,
}
