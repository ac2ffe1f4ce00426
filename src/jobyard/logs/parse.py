"""Finds the events in a stretch of an HTCondor log."""

import re
import time
from typing import Any, NamedTuple

from jobyard.model.events import TYPE_NAMES, UNKNOWN, seconds_of

LARGEST_EVENT = 1 << 20

_HEAD = re.compile(rb"^(\d{3}) \((-?\d+)\.(-?\d+)\.-?\d+\) (\d{4}-)?(\d\d)[-/](\d\d) (\S+) ", re.MULTILINE)
_END = re.compile(rb"\n\.\.\.\r?\n")


class Logged(NamedTuple):
    cluster: int
    proc: int
    type: str
    time: float
    attrs: dict[str, Any]
    end: int


class Damage(NamedTuple):
    start: int
    end: int
    problem: str


def parse(data: bytes, offset: int, reference_time: float) -> tuple[list[Logged | Damage], int]:
    found: list[Logged | Damage] = []
    at = 0
    for end in _END.finditer(data):
        heads = list(_HEAD.finditer(data, at, end.end()))
        begins = heads[-1].start() if heads else end.end()
        if begins > at:
            found.append(Damage(offset + at, offset + begins, "this is not a whole event"))
        at = end.end()
        if heads:
            number, cluster, proc, year, month, day, clock = (part.decode() for part in heads[-1].groups(b""))
            when = seconds_of(f"{year[:4] or time.localtime(reference_time).tm_year}-{month}-{day}T{clock}")
            attrs = {"EventTypeNumber": int(number)}
            if code := re.search(rb"return value (\d+)", data[begins:at]):
                attrs.update(TerminatedNormally=True, ReturnValue=int(code[1]))
            kind = TYPE_NAMES.get(int(number), UNKNOWN)
            found.append(Logged(int(cluster), int(proc), kind, when, attrs, offset + at))
    return found, at
