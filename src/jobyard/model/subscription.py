"""What a reader of events can ask for, whether they come from a yard or straight from log files."""

from __future__ import annotations

import contextlib
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from jobyard import clock
from jobyard.errors import InputError
from jobyard.units import parse_duration

from .events import iso_time, seconds_of
from .ids import parse_id

_NAME = re.compile(r"(?a)\w[\w.-]{0,63}")
_FAR_FUTURE = 1e11
_CURSOR_START = len('{"cursor":"')


@dataclass(frozen=True)
class Selection:
    ids: Sequence[str] = ()
    where: str | None = None
    source: str = "yard"
    since: float | None = None


def cursor_in(line: str) -> str:
    """Of an event as the manager writes it in JSON, which is not worth decoding for this."""
    return line[_CURSOR_START : line.index('"', _CURSOR_START)]


def is_notice(line: str) -> bool:
    return line[line.index('"job":') + 6] == "n"


def check_name(name: str, of_what: str) -> None:
    if not _NAME.fullmatch(name):
        raise InputError(
            f"{name[:80]!r} cannot name a {of_what}\n"
            "  use up to 64 letters, digits, _ . and -, with neither of the last two first"
        )


def event_facts(event: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """What a constraint sees of an event. The first outranks the second, whose text a log's writer chose."""
    cluster, proc = map(int, event["job"].split("."))
    facts = {
        "ClusterId": cluster,
        "ProcId": proc,
        "Cluster": cluster,
        "Proc": proc,
        "Type": event["type"],
        "Source": event["source"],
    }
    return {**facts, "Owner": event["owner"]}, event["attrs"]


def event_filter(selection: Selection) -> Callable[[dict[str, Any]], bool]:
    """For events that are in no store."""
    ids = {str(parse_id(text)) for text in selection.ids}
    since = iso_time(selection.since or 0)

    def is_wanted(event: dict[str, Any]) -> bool:
        is_named = not ids or event["job"] in ids or event["job"].partition(".")[0] in ids
        return is_named and event["time"] >= since

    if selection.where is None:
        return is_wanted
    from jobyard.classad import ClassAd  # costly to import

    from .constraint import parse_constraint

    matches = parse_constraint(selection.where)
    return lambda event: is_wanted(event) and matches(ClassAd(*event_facts(event)))


def parse_since(text: str) -> float:
    """Seconds since 1970, from such a number, an ISO 8601 time, or how long ago."""
    typed = text.strip()
    if re.fullmatch(r"[0-9]+(\.[0-9]*)?", typed) and not re.fullmatch(r"20[0-9]{6}", typed):  # unless a date
        if float(typed) < _FAR_FUTURE:
            return float(typed)
        raise InputError(
            f"{typed[:80]} seconds since 1970 is too far ahead\n  if it is milliseconds, divide by 1000"
        )
    with contextlib.suppress(ValueError, OverflowError, OSError):
        return max(0.0, seconds_of(typed))
    with contextlib.suppress(ValueError):
        if ":" not in typed and not typed.isdigit():  # which could be a time of day as well as a duration
            return max(0.0, clock.now() - parse_duration(typed.removesuffix("ago")))
    raise InputError(
        f"{text[:80]!r} is not a time\n"
        "  write seconds since 1970, 2026-12-25T09:00, or how long ago, such as 2h"
    )
