"""What the manager and a keeper say to each other: one JSON array a line, over a Unix socket.

A keeper outlives upgrades, so a newer manager must keep speaking every released version.

A *lane* is a share of the machine that the manager has booked. Attempts are offered to a *group*, and each
lane of that group runs them one after another, so no launch waits for the manager. A lane closes when it
finds its group empty.

Orders, from the manager, are arrays:

    ["hello", {"cpus": [...]}]                    first; all offers that have not started are dropped
    ["offer", group, launch, [[attempt, own]]]    `own` has the fields that differ from `launch`
    ["open", lane, group, gpus]
    ["revoke", [attempt]]                         give these back unless they have started
    ["stop", attempt]                             give it back, or end it
    ["evict", attempt]                            the same, after a checkpoint if it can be asked for one
    ["checkpoint", attempt]                       ask it for one
    ["noted", attempt, serial]                    its `checkpoint` reports up to this one are committed
    ["suspend", attempt], ["continue", attempt]
    ["limit", attempt, seconds]
    ["forget", [attempt]]                         their ends are committed
    ["quit"]                                      exit now if nothing runs

Reports, from the keeper, are objects that say what they are under "is":

    hello      version, epoch, pid, lanes; its line goes on with `started` and `ended` of all unforgotten
               attempts, and then any newer reports
    started    attempt, lane, gpus, time, pid
    usage      attempt, peak_kb, cpu (user and system seconds)
    ended      attempt, time, cause, and what is known of code, signal, peak_kb, user_cpu, system_cpu and
               problem; from a runner also note, kept (files for the next attempt) and left (files to sweep)
    checkpoint attempt, serial, time, kind, generation, reason and ledger, from its runner
    withdrawn  attempt
    closed     lane

Within one *epoch*, an attempt of which the keeper knows nothing has never started.
"""

from __future__ import annotations

import json
import os
import zlib
from typing import Any

VERSION = 1

SOCKET = "keeper.sock"
LOCK = "keeper.lock"
JOURNAL = "keeper.journal"

Order = list[Any]
Report = dict[str, Any]

# The causes of an attempt's end.
EXITED = "exited"  # by itself
STOPPED = "stopped"  # on the manager's order
OVER_MEMORY = "over-memory"
OVER_TIME = "over-time"
LOST = "lost"  # the keeper died or was shut down, so the outcome is unknown
FAULT = "fault"  # the runner could not do its part, such as a transfer
UNSTARTABLE = "unstartable"
EVICTED = "evicted"  # by a cluster
WALL_TIME = "wall-time"  # at a cluster's own time limit

_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def encode_line(message: object) -> bytes:
    return _encode(message).encode() + b"\n"


class Tags:
    """Maps attempts to the tags on their processes. No other yard has the same tags, not even a copy."""

    _ATTEMPT_BITS = 36

    def __init__(self, directory: str, yard_id: str) -> None:
        salt = zlib.crc32(f"{yard_id} {os.stat(directory).st_ino}".encode()) >> 7
        self._prefix = 1 << 25 | salt

    def of(self, attempt: int) -> int:
        return self._prefix << self._ATTEMPT_BITS | attempt

    def is_ours(self, tag: int) -> bool:
        return tag >> self._ATTEMPT_BITS == self._prefix
