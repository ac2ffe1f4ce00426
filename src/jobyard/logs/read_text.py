"""Reads one event in the text form, and tells a whole event from a torn one that ran into the next."""

import re

from jobyard.model.events import TYPE_NAMES, UNKNOWN

from .kinds import SLOT_EVENTS, Attrs, base_attrs
from .read_bodies import READERS, read_unknown
from .times import read_time

_ID = r"-?[0-9]{1,10}"
_TIME = r"(?:[0-9]{4}-[0-9]{2}-|[0-9]{2}/)[0-9]{2}[ T][0-9]{2}:[0-9]{2}:[0-9]{2}"
_FULL_TIME = _TIME + r"(?:\.[0-9]{1,9})?(?:Z|[-+][0-9:]{2,5})?"
_HEAD = re.compile(rf"([0-9]{{3}}) \(({_ID})\.({_ID})\.({_ID})\) ({_FULL_TIME})(?: |$)", re.MULTILINE)
# Begins with a fixed character, which makes a search many times faster.
_ANY_HEAD = re.compile(rf"\((?<=[0-9]{{3}} \(){_ID}\.{_ID}\.{_ID}\) (?={_TIME})")
_NUMBER_WIDTH = len("000 ")

# A user's text can imitate a head, but has no line end. So an event that holds a second head is whole if that
# lies where its type has users' text, and the lines around it are its own. Here a NUL stands for the head.
_OWN = r"[^\n\0]*"
_REASON = rf"{_OWN}\n\t.*"
_CORE_FILE = r"\n\t\(1\) Corefile in: .*"
_ATTRIBUTES = rf'{_OWN}(?>(?:\n(?:{_OWN}(?![^\n])|[ \t]*\w+ = .*["\]}})]))*)'
_WHOLE_SHAPES = {
    **dict.fromkeys(("submit", "cluster_submit"), rf"{_OWN}(?:\n    .*){{1,3}}"),
    **dict.fromkeys(("release", "factory_resume", "dataflow_skip"), _REASON),
    **dict.fromkeys(("terminate", "node_terminate"), rf"{_OWN}\n{_OWN}{_CORE_FILE}\n[^\0]*"),
    **dict.fromkeys(("disconnect", "reconnect_failed"), rf"{_OWN}\n    .*\n    {_OWN}"),
    **dict.fromkeys(("generic", "edit"), ".*"),
    "abort": rf"{_REASON}(?:\n+\tJob terminated by {_OWN})?",
    "hold": rf"{_REASON}\n\tCode {_OWN}",
    "shadow_exception": rf"{_REASON}(?:\n\t[0-9]+  -  Run {_OWN}){{2}}",
    "factory_pause": rf"{_REASON}(?:\n\t(?:Pause|Hold)Code {_OWN}){{0,2}}",
    "cluster_remove": rf"{_OWN}\n{_REASON}",
    "remote_error": rf"{_OWN}(?>(?:\n\t.*)*)",
    "evict": rf"{_OWN}(?:\n{_OWN}){{4}}\n{_OWN}By Job"
    rf"(?:\n\t\({_OWN}\)(?:{_CORE_FILE}|\n\t\(0\) No core file)?)?"
    r"(?:\n\t(?!Partitionable R).*)?(?:\n\tPartitionable [^\0]*)?",
}
_ABORT_WITH_OWN_REASON = r".*\n\t(?!Code -?[0-9]|Partitionable R|[0-9]+  -  Run )"


def read_text(text: str, reference_time: float) -> tuple[int, int, str, float, Attrs]:
    """The cluster, proc, type, time and attributes. `text` lacks its last line. Raises ValueError."""
    head = _HEAD.match(text)
    if not head:
        raise ValueError("this is not an event")
    digits, cluster_digits, proc_digits, subproc_digits, stamp = head.groups()
    number, cluster, proc = int(digits), int(cluster_digits), int(proc_digits)
    kind = TYPE_NAMES.get(number, UNKNOWN)
    if _ANY_HEAD.search(text, _NUMBER_WIDTH + 1) and not _is_whole(kind, text):
        raise ValueError("an event is cut short")
    seconds, local_time = read_time(stamp, reference_time)
    attrs = base_attrs(number, cluster, proc, int(subproc_digits), local_time)
    READERS.get(kind, read_unknown)(text[head.end() :], attrs)
    return (-1, -1, kind, seconds, attrs) if number in SLOT_EVENTS else (cluster, proc, kind, seconds, attrs)


def _is_whole(kind: str, text: str) -> bool:
    pieces, at = [], 0
    for start in text_starts(text, 1, len(text)):
        pieces.append(text[at:start])
        at = start + 1
    marked = "\0".join([*pieces, text[at:]])
    head = _HEAD.match(marked)
    return bool(head and re.fullmatch(_WHOLE_SHAPES.get(kind, _ATTRIBUTES), marked[head.end() :]))


def text_starts(text: str, start: int, stop: int) -> list[int]:
    return [found.start() - _NUMBER_WIDTH for found in _ANY_HEAD.finditer(text, start + _NUMBER_WIDTH, stop)]


def may_be_a_users_abort(text: str) -> bool:
    """Whether an event that begins in mid-line would end a job, and could be one line of a user's text."""
    return text.startswith("009") and not re.match(_ABORT_WITH_OWN_REASON, text)
