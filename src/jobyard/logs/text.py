"""Writes events in the text format of HTCondor's user logs."""

import time
from collections.abc import Callable
from typing import Any

from jobyard.model.events import TYPE_NUMBERS, Event, usage_text

END_OF_EVENT = b"\n...\n"

_NO_USAGE = usage_text(0, 0)
_LONGEST_TEXT = 4000
# A line end in a user's text could otherwise forge an event.
_ONE_LINE = dict.fromkeys([*range(32), 127], " ")

Attrs = dict[str, Any]


def render(cluster: int, proc: int, event: Event) -> bytes:
    moment = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(event.time))
    head = f"{TYPE_NUMBERS[event.type]:03} ({cluster:03}.{proc:03}.000) {moment} "
    return (head + "\n".join(_BODIES.get(event.type, lambda _: [event.type])(event.attrs))).encode(
        "utf-8", "replace"
    ) + END_OF_EVENT


def _text(attrs: Attrs, name: str) -> str:
    return str(attrs.get(name, ""))[:_LONGEST_TEXT].translate(_ONE_LINE)


def _submit(attrs: Attrs) -> list[str]:
    notes = ["    " + _text(attrs, "LogNotes")] if "LogNotes" in attrs else []
    return [f"Job submitted from host: {_text(attrs, 'SubmitHost')}", *notes]


def _outcome(attrs: Attrs) -> list[str]:
    if attrs["TerminatedNormally"]:
        return [f"\t(1) Normal termination (return value {attrs['ReturnValue']})"]
    return [f"\t(0) Abnormal termination (signal {attrs['TerminatedBySignal']})", "\t(0) No core file"]


def _cpu_times(attrs: Attrs, span: str) -> list[str]:
    remote = attrs.get(f"{span}RemoteUsage", _NO_USAGE)
    return [f"\t\t{remote}  -  {span} Remote Usage", f"\t\t{_NO_USAGE}  -  {span} Local Usage"]


def _bytes_moved(span: str) -> list[str]:
    return [f"\t0  -  {span} Bytes Sent By Job", f"\t0  -  {span} Bytes Received By Job"]


def _terminate(attrs: Attrs) -> list[str]:
    usage = (
        _cpu_times(attrs, "Run") + _cpu_times(attrs, "Total") + _bytes_moved("Run") + _bytes_moved("Total")
    )
    return ["Job terminated.", *_outcome(attrs), *usage, *_resources(attrs)]


def _resources(attrs: Attrs) -> list[str]:
    lines = ["\tPartitionable Resources :    Usage  Request Allocated "]
    for label, name in (("Cpus", "Cpus"), ("Memory (MB)", "Memory")):
        used, asked, given = (attrs.get(key, "") for key in (f"{name}Usage", f"Request{name}", name))
        if used or asked:
            lines.append(f"\t   {label:<21}: {used:>8} {asked:>8} {given:>9} ")
    return lines if len(lines) > 1 else []


def _evict(attrs: Attrs) -> list[str]:
    usage = _cpu_times(attrs, "Run") + _bytes_moved("Run")
    reason = _text(attrs, "Reason")
    if attrs.get("TerminatedAndRequeued"):
        return [
            "Job was evicted.",
            "\t(0) Job terminated and was requeued",
            *usage,
            *_outcome(attrs),
            f"\t{reason}",
        ]
    return ["Job was evicted.", "\t(0) CPU times", *usage, f"\tReason: {reason}"]


def _hold(attrs: Attrs) -> list[str]:
    codes = f"\tCode {attrs['HoldReasonCode']} Subcode {attrs['HoldReasonSubCode']}"
    return ["Job was held.", "\t" + _text(attrs, "HoldReason"), codes]


_BODIES: dict[str, Callable[[Attrs], list[str]]] = {
    "submit": _submit,
    "execute": lambda attrs: [f"Job executing on host: {_text(attrs, 'ExecuteHost')}"],
    "evict": _evict,
    "terminate": _terminate,
    "abort": lambda attrs: ["Job was aborted.", "\t" + _text(attrs, "Reason")],
    "suspend": lambda attrs: ["Job was suspended.", "\tNumber of processes actually suspended: 1"],
    "continue": lambda attrs: ["Job was unsuspended."],
    "hold": _hold,
    "release": lambda attrs: ["Job was released.", "\t" + _text(attrs, "Reason")],
}
