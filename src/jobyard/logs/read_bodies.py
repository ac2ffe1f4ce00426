"""Reads what follows the time in a text event.

A reader adds to `attrs`, or raises ValueError. Like HTCondor's, it does without lines that old versions did
not write, and passes over those that newer ones add.
"""

import re
from collections.abc import Callable
from functools import cache, lru_cache, partial

from .kinds import BYTE_COUNTS, COMPLETIONS, TEMPLATES, TRANSFER_STEPS, USAGES, WHOLE_NUMBERS, Attrs
from .values import read_expression, read_value

_INT = "-?[0-9]{1,19}"
_CLOCK = "[0-9]{1,10} [0-9]{2}:[0-9]{2}:[0-9]{2}"
_OUTCOME = (
    rf"\n[ \t]+\((?:1\) Normal termination \(return value (?P<ReturnValue>{_INT})\) *"
    rf"|0\) Abnormal termination \(signal (?P<TerminatedBySignal>{_INT})\) *"
    r"(?:\n[ \t]+\((?:1\) Corefile in: (?P<CoreFile>.*)|0\) No core file *))?)"
)
_TIMES = [rf"\n[ \t]+(?P<{name}>Usr {_CLOCK}, Sys {_CLOCK}) +- +{label} *" for name, label in USAGES.items()]
_RUN_TIMES = f"(?:{''.join(_TIMES[:2])})?"
_BYTES = [
    rf"(?:\n[ \t]+(?P<{name}>{_INT}) +- +{label} By (?:Job|Node) *)?" for name, label in BYTE_COUNTS.items()
]
_ENDING = rf"{_OUTCOME}(?:{''.join(_TIMES + _BYTES)})?(?![^\n])"
_TRANSFER_TYPES = {words: number for number, words in TRANSFER_STEPS.items()}
_MEMORY_SIZES = ("MemoryUsage", "ResidentSetSize", "ProportionalSetSize")
_MANGLED = "an event is cut short or mangled"


@cache
def _compiled(pattern: str) -> re.Pattern[str]:
    """On first use, since a log has few of the types."""
    return re.compile(pattern)


def _match(pattern: str, body: str) -> re.Match[str]:
    found = _compiled(pattern).match(body)
    if not found:
        raise ValueError(_MANGLED)
    return found


def _lines_after(opening: str, body: str) -> list[str]:
    """The first is the rest of the opening's line."""
    if not body.startswith(opening):
        raise ValueError(_MANGLED)
    return body[len(opening) :].split("\n")


def _assignments(lines: list[str], into: Attrs) -> list[str]:
    """Returns the lines that are not `Name = value`."""
    others = []
    for line in lines:
        name, _, text = line.partition("=")
        name = name.strip()
        try:
            if not name.isidentifier():
                raise ValueError
            into.setdefault(name, read_value(text.strip()))
        except ValueError:
            others.append(line)
    return others


def _submit(body: str, attrs: Attrs, opening: str = "Job submitted from host: ") -> None:
    host, *lines = _lines_after(opening, body)
    if host:
        attrs["SubmitHost"] = host
    for index, line in enumerate(map(str.strip, lines)):
        if line.startswith("["):
            if "StructuredNotes" not in attrs:
                attrs["LogNotes"] = line
                _structured_notes(line, attrs)
        elif line.startswith("DAG Node: "):
            attrs["LogNotes"] = line
            attrs.setdefault("StructuredNotes", {})["DAGNodeName"] = line[10:].strip()
        elif line.startswith("WARNING: "):
            attrs["Warnings"] = line
        elif line and index < 2:
            attrs["UserNotes" if index else "LogNotes"] = line


def _structured_notes(line: str, attrs: Attrs) -> None:
    # DAGMan writes these for every node, so the usual kind goes without the full parser.
    if _compiled(r'\[ (?>(?:\w+ = "[^"\\]*";? )*)\]').fullmatch(line):
        notes = dict(_compiled(r' (\w+) = "([^"]*)"').findall(line))
    else:
        try:
            notes = read_expression(line)
        except ValueError:
            return
    if notes:
        attrs["StructuredNotes"] = notes


def _cluster_submit(body: str, attrs: Attrs) -> None:
    _submit(body, attrs, "Cluster submitted from host: ")
    for name in ("LogNotes", "UserNotes", "Warnings"):
        attrs.pop(name, None)


def _execute(body: str, attrs: Attrs, opening: str = "Job executing on host: ") -> None:
    host, *lines = _lines_after(opening, body)
    if host:
        attrs["ExecuteHost"] = host
    if lines:
        if lines[0].startswith("\tSlotName:") and (slot := lines.pop(0)[10:].strip().strip('"')):
            attrs["SlotName"] = slot
        properties: Attrs = {}
        _assignments(lines, properties)
        if properties:
            attrs["ExecuteProps"] = properties


def _node_execute(body: str, attrs: Attrs) -> None:
    found = _match(rf"Node ({_INT}) executing on host: ", body)
    attrs["Node"] = int(found[1])
    _execute(body, attrs, found[0])


def _executable_error(body: str, attrs: Attrs) -> None:
    if (code := int(_match(rf"\(({_INT})\)", body)[1])) >= 0:
        attrs["ExecuteErrorType"] = code


def _take_fields(found: re.Match[str], attrs: Attrs) -> None:
    """From a match of `_OUTCOME`, `_TIMES` and `_BYTES`."""
    for name, text in found.groupdict().items():
        if not text:
            continue
        if name in BYTE_COUNTS:
            attrs[name] = float(text)
        elif name in ("ReturnValue", "TerminatedBySignal"):
            attrs["TerminatedNormally"] = name == "ReturnValue"
            if text[0] != "-":
                attrs[name] = int(text)
        else:
            attrs[name] = text


def _terminate(body: str, attrs: Attrs, pattern: str = r"Job terminated\. *" + _ENDING) -> None:
    found = _match(pattern, body)
    _take_fields(found, attrs)
    lines = body[found.end() + 1 :].split("\n")
    if lines[0].lstrip().startswith(("Partitionable Resources", "Resources")):
        _resources(lines, attrs)
    elif lines[0] and not (found["TotalLocalUsage"] and lines[0][0] in " \t"):
        raise ValueError(_MANGLED)


def _node_terminate(body: str, attrs: Attrs) -> None:
    _terminate(body, attrs, rf"Node (?P<Node>{_INT}) terminated\. *" + _ENDING)
    attrs["Node"] = int(attrs["Node"])


def _resources(lines: list[str], attrs: Attrs) -> None:
    columns = _columns(lines[0])
    for line in lines[1:]:
        label, colon, cells = line.partition(":")
        name = label.lstrip().partition(" ")[0]
        if not colon or line.startswith("\tJob terminated"):
            return
        for before, after, span in columns:
            if text := cells[span].strip():
                try:
                    attrs.setdefault(before + name + after, read_value(text))
                except ValueError:
                    continue


@lru_cache(maxsize=32)
def _columns(heading: str) -> list[tuple[str, str, slice]]:
    """Each column's naming and place. A cell can be empty, so only its place tells which it is."""
    cells = heading.partition(":")[2]
    used, requested = cells.find("Usage") + 6, cells.find("Request") + 8
    columns = [("", "Usage", slice(used)), ("Request", "", slice(used, requested))]
    if "Allocated" in cells:
        columns.append(("", "", slice(requested, cells.find("Allocated") + 9)))
    if "Assigned" in cells:
        columns.append(("Assigned", "", slice(cells.find("Assigned"), None)))
    return columns


_EVICT = (
    rf"Job was evicted\.(?: Code ({_INT}) Subcode ({_INT}))?.*\n[ \t]+\(([01])\) (.*)"
    + "".join([_RUN_TIMES, *_BYTES[:2]])
    + rf"(?:{_OUTCOME})?(?![^\n])"
)


def _evict(body: str, attrs: Attrs) -> None:
    found = _match(_EVICT, body)
    _take_fields(found, attrs)
    attrs["Checkpointed"] = found[3] == "1"
    attrs["TerminatedAndRequeued"] = found[4].startswith("Job terminated and was requeued")
    for name, code in (("ReasonCode", found[1]), ("ReasonSubCode", found[2])):
        if code and int(code):
            attrs[name] = int(code)
    line = body[found.end() + 1 :].partition("\n")[0]
    if line and not found["RunLocalUsage"]:
        raise ValueError(_MANGLED)
    reason = line[9:] if line.startswith("\tReason: ") else line.strip()
    if reason and not line.startswith("\tPartitionable Resources"):
        attrs["Reason"] = reason


def _checkpoint(body: str, attrs: Attrs) -> None:
    _take_fields(_match(r"Job was checkpointed\." + _RUN_TIMES + _BYTES[0], body), attrs)


def _shadow_exception(body: str, attrs: Attrs) -> None:
    _take_fields(_match(r"Shadow exception!(?:\n(?P<Message>.*))?" + "".join(_BYTES[:2]), body), attrs)
    attrs["Message"] = attrs["Message"].strip()


def _post_script(body: str, attrs: Attrs) -> None:
    _take_fields(
        _match(rf"POST Script terminated\.{_OUTCOME}(?:\n[ \t]+DAG Node: (?P<DAGNodeName>.*))?", body), attrs
    )


def _image_size(body: str, attrs: Attrs) -> None:
    size, *lines = _lines_after("Image size of job updated: ", body)
    attrs["Size"] = _whole(size)
    for line in lines:
        words = line.split(None, 3)
        if len(words) > 2 and words[2] in _MEMORY_SIZES:
            attrs[words[2]] = _whole(words[0])


def _whole(text: str) -> int:
    try:
        return int(text)
    except ValueError:
        raise ValueError(_MANGLED) from None


def _with_reason(opening: str, body: str, attrs: Attrs, name: str = "Reason") -> list[str]:
    """Returns the lines after the reason."""
    lines = _lines_after(opening, body)
    if len(lines) > 1 and (reason := lines[1].strip()):
        attrs[name] = reason
    return lines[2:]


def _abort(body: str, attrs: Attrs) -> None:
    _match(r"Job was aborted(?: by the user)?\. *(?>(?:\n[ \t].*|\n)*)\Z", body)
    _with_reason("", body, attrs)


def _hold(body: str, attrs: Attrs) -> None:
    lines = _with_reason("Job was held.", body, attrs, "HoldReason")
    if attrs.get("HoldReason") == "Reason unspecified":
        del attrs["HoldReason"]
    if lines:
        _hold_codes(lines[0], attrs)


def _hold_codes(line: str, attrs: Attrs) -> bool:
    if found := _compiled(rf"\s*Code ({_INT}) Subcode ({_INT})").match(line):
        attrs["HoldReasonCode"], attrs["HoldReasonSubCode"] = int(found[1]), int(found[2])
    return bool(found)


def _remote_error(body: str, attrs: Attrs) -> None:
    first, *lines = body.split("\n")
    severity, has_source, source = first.partition(" from ")
    if not has_source:
        raise ValueError(_MANGLED)
    daemon, _, host = source.partition(" on ")
    message = []
    for line in lines:
        if _hold_codes(line, attrs):
            break
        message.append(line.removeprefix("\t"))
    texts = {"Daemon": daemon, "ExecuteHost": host.removesuffix(":"), "ErrorMsg": "\n".join(message)}
    attrs.update((name, text) for name, text in texts.items() if text)
    if severity != "Error":
        attrs["CriticalError"] = 0


def _job_ad(body: str, attrs: Attrs) -> None:
    _assignments(_lines_after("Job ad information event triggered.", body)[1:], attrs)


def _edit(body: str, attrs: Attrs) -> None:
    # A string can hold " to ", so an old value that is one is passed over whole.
    old = r'(?: from (?:"(?>(?:\\"|[^"\n])*)"|.*?))?'
    found = _match(rf"(?:Changing|Setting) job attribute ([^ \n]+){old} to (.*)", body)
    attrs["Attribute"], attrs["Value"] = found.groups()


def _cluster_remove(body: str, attrs: Attrs) -> None:
    counts = rf"(?:Materialized ({_INT}) jobs from ({_INT}) items\.)?"
    found = _match(rf"Cluster removed(?:\s*{counts}\s*(\w*) ?({_INT})?.*(?:\n(.*))?)?", body)
    attrs["NextProcId"], attrs["NextRow"] = int(found[1] or 0), int(found[2] or 0)
    if found[3] == "Error":
        attrs["Completion"] = min(int(found[4] or 0), -1)
    attrs.update(("Completion", code) for code, word in COMPLETIONS.items() if word == found[3])
    if notes := (found[5] or "").strip():
        attrs["Notes"] = notes


def _factory_pause(body: str, attrs: Attrs) -> None:
    lines = _with_reason("Job Materialization Paused", body, attrs)
    for name, code in _compiled(rf"(PauseCode|HoldCode) ({_INT})").findall("\n".join(lines)):
        attrs[name] = int(code)


def _transfer(body: str, attrs: Attrs) -> None:
    step, *lines = body.split("\n")
    if step not in _TRANSFER_TYPES:
        raise ValueError(_MANGLED)
    attrs["Type"] = _TRANSFER_TYPES[step]
    for line in lines:
        label, _, text = line.lstrip().partition(": ")
        if label == "Transferring to host":
            attrs["Host"] = text
        elif label == "Seconds spent in queue":
            attrs["QueueingDelay"] = _whole(text)


@cache
def _pattern_of(template: str) -> str:
    parts = re.split(r"\{(\w+)\}", template)
    # HTCondor starts some of these on a line of their own.
    pattern = r"(?:\n\t)?" + re.escape(parts[0])
    for name, after in zip(parts[1::2], parts[2::2], strict=True):
        field = _INT if name in WHOLE_NUMBERS else rf"[^\n{re.escape(after[:1])}]*"
        pattern += f"(?P<{name}>{field}){re.escape(after)}"
    return pattern


def _templated(template: str, body: str, attrs: Attrs) -> None:
    for name, text in _match(_pattern_of(template), body).groupdict().items():
        if text:
            attrs[name] = int(text) if name in WHOLE_NUMBERS else text


def read_unknown(body: str, attrs: Attrs) -> None:
    attrs["EventHead"], *lines = body.split("\n")
    if others := _assignments(lines, attrs):
        attrs["EventPayloadLines"] = "\n".join(others)


READERS: dict[str, Callable[[str, Attrs], object]] = {
    **{name: partial(_templated, template) for name, template in TEMPLATES.items()},
    "submit": _submit,
    "execute": _execute,
    "executable_error": _executable_error,
    "checkpoint": _checkpoint,
    "evict": _evict,
    "terminate": _terminate,
    "image_size": _image_size,
    "shadow_exception": _shadow_exception,
    "abort": _abort,
    "hold": _hold,
    "release": partial(_with_reason, "Job was released."),
    "node_execute": _node_execute,
    "node_terminate": _node_terminate,
    "post_script": _post_script,
    "remote_error": _remote_error,
    "job_ad": _job_ad,
    "edit": _edit,
    "cluster_submit": _cluster_submit,
    "cluster_remove": _cluster_remove,
    "factory_pause": _factory_pause,
    "factory_resume": partial(_with_reason, "Job Materialization Resumed"),
    "transfer": _transfer,
    "dataflow_skip": partial(_with_reason, "Dataflow job was skipped."),
}
