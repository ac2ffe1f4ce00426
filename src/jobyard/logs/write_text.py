"""Writes what follows the time in a text event, from attributes that `render` has tidied."""

import re
from collections.abc import Callable
from functools import partial
from typing import Any

from .kinds import (
    BYTE_COUNTS,
    COMPLETIONS,
    HEAD_ATTRIBUTES,
    LONGEST_FIRST_LINE,
    LONGEST_TEXT,
    NO_USAGE,
    TEMPLATES,
    TRANSFER_STEPS,
    USAGES,
    WHOLE_NUMBERS,
    Attrs,
    cut,
    is_name,
)
from .values import value_text

_MOST_ROWS = 50
# A line end in a user's text could otherwise forge an event.
_ONE_LINE = dict.fromkeys([*range(32), *range(127, 160), 0x2028, 0x2029], " ")
_LIKE_A_HEAD = re.compile(r"\((?<=[0-9]{3} \()(?=-?[0-9]+\.-?[0-9]+\.-?[0-9]+\) [0-9])")
_USAGE = re.compile(r"Usr [0-9]{1,5} \d\d:\d\d:\d\d, Sys [0-9]{1,5} \d\d:\d\d:\d\d", re.ASCII)
_UNITS = {
    "Disk": " (KB)",
    "Memory": " (MB)",
    "GpusMemory": " (MB)",
    "TimeExecute": " (s)",
    "TimeSlotBusy": " (s)",
}
_EXECUTABLE_ERRORS = {0: "Job file not executable.", 1: "Job not properly linked for Condor."}


def body_text(kind: str, attrs: Attrs) -> str:
    first, *others = _WRITERS.get(kind, _unknown)(attrs)
    # HTCondor takes these dots for the event's end even in the first line.
    first = (" " + first if first.startswith("...") else first).replace("host: ...", "host:  ...", 1)
    body = "\n".join([cut(first, LONGEST_FIRST_LINE), *(cut(line, LONGEST_TEXT) for line in others)])
    # A second space keeps readers that look for a head in mid-line, after a torn event, from finding one.
    return _LIKE_A_HEAD.sub(" (", body)


def _plain(text: str) -> str:
    return text if text.isprintable() else text.translate(_ONE_LINE)


def _text(attrs: Attrs, name: str) -> str:
    value = attrs.get(name)
    text = "" if value is None else _plain(value if isinstance(value, str) else value_text(value))
    return "" if text.isspace() else text


def _whole(attrs: Attrs, name: str, default: int = 0) -> int:
    value = attrs.get(name)
    return int(value) if isinstance(value, (int, float)) and abs(value) < 2**63 else default


def _optional(attrs: Attrs, name: str, before: str = "\t") -> list[str]:
    text = _text(attrs, name)
    return [before + text] if text else []


def _value(value: Any) -> str:
    """Short enough for a line, since it would not be a value if that were cut."""
    text = _plain(value_text(value))
    if len(text.encode()) < LONGEST_TEXT - 300:
        return text
    return value_text(_plain(value[: LONGEST_TEXT // 5])) if isinstance(value, str) else "undefined"


def _assignments(ad: Any, indent: str) -> list[str]:
    entries = ad.items() if isinstance(ad, dict) else ()
    return [f"{indent}{name} = {_value(value)}" for name, value in entries]


def _submit(opening: str, attrs: Attrs) -> list[str]:
    notes = [_text(attrs, "LogNotes") or _text(attrs, "StructuredNotes"), _text(attrs, "UserNotes")]
    while notes and not notes[-1]:
        notes.pop()
    if warnings := _text(attrs, "Warnings"):
        notes.append("WARNING: " + warnings.removeprefix("WARNING: "))
    return [
        f"{opening} submitted from host: {_text(attrs, 'SubmitHost')}",
        *("    " + note for note in notes),
    ]


def _execute(attrs: Attrs, subject: str = "Job") -> list[str]:
    return [
        f"{subject} executing on host: {_text(attrs, 'ExecuteHost')}",
        *_optional(attrs, "SlotName", "\tSlotName: "),
        *_assignments(attrs.get("ExecuteProps"), "\t"),
    ]


def _executable_error(attrs: Attrs) -> list[str]:
    code = _whole(attrs, "ExecuteErrorType", -1)
    return [f"({code}) {_EXECUTABLE_ERRORS.get(code, '[Bad error number.]')}"]


def _outcome(attrs: Attrs) -> list[str]:
    """HTCondor's reader takes -1 for no code."""
    if attrs.get("TerminatedNormally") is True:
        return [f"\t(1) Normal termination (return value {_whole(attrs, 'ReturnValue', -1)})"]
    core = _optional(attrs, "CoreFile", "\t(1) Corefile in: ") or ["\t(0) No core file"]
    return [f"\t(0) Abnormal termination (signal {_whole(attrs, 'TerminatedBySignal', -1)})", *core]


def _cpu_times(attrs: Attrs, count: int, indent: str = "\t\t") -> list[str]:
    usages = [(_text(attrs, name), label) for name, label in USAGES.items()][:count]
    return [
        f"{indent}{usage if _USAGE.fullmatch(usage) else NO_USAGE}  -  {label}" for usage, label in usages
    ]


def _bytes_moved(attrs: Attrs, count: int, subject: str = "Job") -> list[str]:
    return [f"\t{_whole(attrs, name)}  -  {label} By {subject}" for name, label in BYTE_COUNTS.items()][
        :count
    ]


def _terminate(attrs: Attrs, opening: str = "Job", subject: str = "Job") -> list[str]:
    usage = _cpu_times(attrs, 4) + _bytes_moved(attrs, 4, subject)
    return [f"{opening} terminated.", *_outcome(attrs), *usage, *_resources(attrs)]


def _resources(attrs: Attrs) -> list[str]:
    names = {name[7:] for name in attrs if name.startswith("Request")}
    names |= {name[:-5] for name in attrs if name.endswith("Usage") and name not in USAGES}
    rows = [_resource_row(attrs, name) for name in sorted(filter(is_name, names), key=str.lower)[:_MOST_ROWS]]
    if not rows:
        return []
    last = "Assigned" if any(row[4] for row in rows) else ""
    rows.insert(0, ("Partitionable Resources", "   Usage", " Request", "Allocated", last))
    # A reader finds the columns from the heading, so each is as wide as its widest cell.
    _, used, asked, given, _ = (max(map(len, column)) for column in zip(*rows, strict=True))
    return [f"\t{r[0]:<23} : {r[1]:>{used}} {r[2]:>{asked}} {r[3]:>{given}} {r[4]}" for r in rows]


def _resource_row(attrs: Attrs, name: str) -> tuple[str, ...]:
    amounts = (_amount(attrs.get(key)) for key in (name + "Usage", "Request" + name, name))
    assigned = attrs.get("Assigned" + name)
    return f"   {name}{_UNITS.get(name, '')}", *amounts, "" if assigned is None else _value(assigned)


def _amount(value: Any) -> str:
    if isinstance(value, bool) or not isinstance(value, (int, float)) or abs(value) >= 2**63:
        return ""
    return str(int(value)) if value == int(value) else f"{value:.2f}"


def _evict(attrs: Attrs) -> list[str]:
    first = "Job was evicted."
    if code := _whole(attrs, "ReasonCode"):
        first += f" Code {code} Subcode {_whole(attrs, 'ReasonSubCode')}"
    usage = _cpu_times(attrs, 2) + _bytes_moved(attrs, 2)
    if attrs.get("TerminatedAndRequeued") is True:
        return [
            first,
            "\t(0) Job terminated and was requeued",
            *usage,
            *_outcome(attrs),
            *_optional(attrs, "Reason"),
        ]
    state = "\t(1) Job was checkpointed." if attrs.get("Checkpointed") is True else "\t(0) CPU times"
    return [first, state, *usage, *_optional(attrs, "Reason", "\tReason: ")]


def _checkpoint(attrs: Attrs) -> list[str]:
    return [
        "Job was checkpointed.",
        *_cpu_times(attrs, 2, "\t"),
        *_bytes_moved(attrs, 1, "Job For Checkpoint"),
    ]


def _image_size(attrs: Attrs) -> list[str]:
    units = {"MemoryUsage": "MB", "ResidentSetSize": "KB", "ProportionalSetSize": "KB"}
    return [f"Image size of job updated: {_whole(attrs, 'Size')}"] + [
        f"\t{_whole(attrs, name)}  -  {name} of job ({unit})" for name, unit in units.items() if name in attrs
    ]


def _hold_codes(attrs: Attrs) -> str:
    return f"\tCode {_whole(attrs, 'HoldReasonCode')} Subcode {_whole(attrs, 'HoldReasonSubCode')}"


def _hold(attrs: Attrs) -> list[str]:
    return ["Job was held.", "\t" + (_text(attrs, "HoldReason") or "Reason unspecified"), _hold_codes(attrs)]


def _with_reason(opening: str, attrs: Attrs) -> list[str]:
    return [opening, *_optional(attrs, "Reason")]


def _post_script(attrs: Attrs) -> list[str]:
    return ["POST Script terminated.", _outcome(attrs)[0], *_optional(attrs, "DAGNodeName", "    DAG Node: ")]


def _remote_error(attrs: Attrs) -> list[str]:
    severity = "Error" if attrs.get("CriticalError", True) else "Warning"
    message = attrs.get("ErrorMsg")
    lines = ["\t" + _plain(line) for line in message.split("\n")] if isinstance(message, str) else []
    codes = [_hold_codes(attrs)] if _whole(attrs, "HoldReasonCode") else []
    return [f"{severity} from {_text(attrs, 'Daemon')} on {_text(attrs, 'ExecuteHost')}:", *lines, *codes]


def _edit(attrs: Attrs) -> list[str]:
    # HTCondor's reader finds no name or value in its other wording, which is for when there is no old value.
    name = _text(attrs, "Attribute").replace(" ", "_")[:200] or "?"
    return [f"Changing job attribute {name} from ? to {_text(attrs, 'Value') or 'undefined'}"]


def _cluster_remove(attrs: Attrs) -> list[str]:
    code = _whole(attrs, "Completion")
    counts = f"Materialized {_whole(attrs, 'NextProcId')} jobs from {_whole(attrs, 'NextRow')} items."
    return [
        "Cluster removed",
        f"\t{counts}\t{COMPLETIONS.get(code, f'Error {code}')}",
        *_optional(attrs, "Notes"),
    ]


def _factory_pause(attrs: Attrs) -> list[str]:
    codes = [f"\t{name} {code}" for name in ("PauseCode", "HoldCode") if (code := _whole(attrs, name))]
    return ["Job Materialization Paused", "\t" + _text(attrs, "Reason"), *codes]


def _transfer(attrs: Attrs) -> list[str]:
    delay = (
        [f"\tSeconds spent in queue: {_whole(attrs, 'QueueingDelay')}"] if "QueueingDelay" in attrs else []
    )
    return [TRANSFER_STEPS[attrs["Type"]], *delay, *_optional(attrs, "Host", "\tTransferring to host: ")]


def _templated(template: str, attrs: Attrs) -> list[str]:
    def field(found: re.Match[str]) -> str:
        name, after = found.groups()
        if name in WHOLE_NUMBERS:
            return f"{_whole(attrs, name)}{after}"
        if not after:
            return _text(attrs, name)
        # More follows in this line, and the reader takes the first such character for its start.
        return _text(attrs, name)[:200].replace(after, "_") + after

    return re.sub(r"\{(\w+)\}(.?)", field, template).split("\n")


def _job_ad(attrs: Attrs) -> list[str]:
    return ["Job ad information event triggered.", *_assignments(attrs, "")]


def _unknown(attrs: Attrs) -> list[str]:
    ad = {name: value for name, value in attrs.items() if name not in HEAD_ATTRIBUTES and name != "EventHead"}
    payload = ad.pop("EventPayloadLines", None)
    others = [_plain(line.strip()) for line in payload.split("\n")] if isinstance(payload, str) else []
    return [_text(attrs, "EventHead"), *_assignments(ad, "\t"), *("\t" + line for line in others)]


_WRITERS: dict[str, Callable[[Attrs], list[str]]] = {
    **{name: partial(_templated, template) for name, template in TEMPLATES.items()},
    "submit": partial(_submit, "Job"),
    "execute": _execute,
    "executable_error": _executable_error,
    "checkpoint": _checkpoint,
    "evict": _evict,
    "terminate": _terminate,
    "image_size": _image_size,
    "shadow_exception": lambda attrs: [
        "Shadow exception!",
        "\t" + _text(attrs, "Message"),
        *_bytes_moved(attrs, 2),
    ],
    "abort": partial(_with_reason, "Job was aborted."),
    "hold": _hold,
    "release": partial(_with_reason, "Job was released."),
    "node_execute": lambda attrs: _execute(attrs, f"Node {_whole(attrs, 'Node')}"),
    "node_terminate": lambda attrs: _terminate(attrs, f"Node {_whole(attrs, 'Node')}", "Node"),
    "post_script": _post_script,
    "remote_error": _remote_error,
    "job_ad": _job_ad,
    "edit": _edit,
    "cluster_submit": partial(_submit, "Cluster"),
    "cluster_remove": _cluster_remove,
    "factory_pause": _factory_pause,
    "factory_resume": partial(_with_reason, "Job Materialization Resumed"),
    "transfer": _transfer,
    "dataflow_skip": partial(_with_reason, "Dataflow job was skipped."),
}
