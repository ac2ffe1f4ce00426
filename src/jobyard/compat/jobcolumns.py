"""The columns of `condor_q` and `condor_history`. Programs split these rows, so the layout is fixed."""

from __future__ import annotations

import os
import time

from .tables import Column, attribute_column, date, duration
from .terms import Term, plain
from .view import id_of, is_active

TYPE_CHECKING = False
if TYPE_CHECKING:
    from jobyard.client.results import Ad

_STATUS_LETTERS = "UIRXCH>S"
_UNIVERSES = {5: "Vanilla", 7: "Scheduler", 9: "Grid", 10: "Java", 11: "Parallel", 12: "Local", 13: "VM"}
_LONGEST_COMMAND = 1000


def _evaluated(heading: str, width: int, name: str) -> Column:
    term = Term(name)
    return Column(heading, width, lambda ad: plain(term.value(ad)), name)


def _current_run(ad: Ad) -> float:
    return time.time() - ad["JobCurrentStartDate"] if is_active(ad) else 0


def _run_time(ad: Ad) -> str:
    return duration(ad["RemoteWallClockTime"] + _current_run(ad))


def _command(ad: Ad) -> str:
    words = ad.get("Argv0") or os.path.basename(ad["Cmd"]), ad.get("Arguments") or ad.get("Args", "")
    return " ".join(words)[:_LONGEST_COMMAND]


def _universe(ad: Ad) -> str:
    number = ad.get("JobUniverse", 5)
    return _UNIVERSES.get(number if isinstance(number, int) else 0, "Unknown")


def _size(ad: Ad) -> str:
    used = ad.get("MemoryUsage", 0)
    # The evaluator is slow to import, and only a submit file's starting value can need it.
    return f"{used if type(used) in (int, float) else Term('MemoryUsage').number(ad):.1f}"


def _hold_codes(ad: Ad) -> str:
    subcode = ad.get("HoldReasonSubCode")
    return f"{ad.get('HoldReasonCode', '')!s:>4}" + ("" if subcode is None else f"/{subcode}")


_ID = Column(" ID", -8, lambda ad: f"{ad['ClusterId']:4}.{ad['ProcId']}")
# A space in an account's name would shift the later fields.
_OWNER = Column("OWNER", -14, lambda ad: ad["Owner"].replace(" ", "_"))
_SUBMITTED = Column("SUBMITTED", 11, lambda ad: date(ad["QDate"]), "QDate")
_STATUS = Column("ST", -2, lambda ad: _STATUS_LETTERS[ad["JobStatus"]])
_COMMAND = Column("CMD", 0, _command, "Argv0 Cmd Arguments Args")
_SIZE = Column("SIZE", 4, _size, "MemoryUsage")

RUN_TIME = Column("RUN_TIME", 12, _run_time, "RemoteWallClockTime JobCurrentStartDate")
CURRENT_RUN = Column("RUN_TIME", 12, lambda ad: duration(_current_run(ad)), "JobCurrentStartDate")
CPU_TIME = Column("CPU_TIME", 12, lambda ad: duration(ad.get("RemoteUserCpu", 0)), "RemoteUserCpu")


def queue_columns(clock: Column) -> list[Column]:
    return [_ID, _OWNER, _SUBMITTED, clock, _STATUS, _evaluated("PRI", -3, "JobPrio"), _SIZE, _COMMAND]


def running_columns(clock: Column) -> list[Column]:
    return [_ID, _OWNER, _SUBMITTED, clock, attribute_column("HOST(S)", 0, "RemoteHost")]


IDLE_COLUMNS = [
    _ID,
    _OWNER,
    Column("UNIVERSE", -9, _universe, "JobUniverse"),
    _evaluated("CPUS", 4, "RequestCpus"),
    _evaluated("MEMORY", 6, "RequestMemory"),
    attribute_column("STARTS", 6, "NumJobStarts"),
    _evaluated("LAST_HOST", 0, "LastRemoteHost"),
]
HELD_COLUMNS = [
    _ID,
    _OWNER,
    Column("HELD_SINCE", -11, lambda ad: date(ad["EnteredCurrentStatus"])),
    Column("CODE/SUB", -8, _hold_codes, "HoldReasonCode HoldReasonSubCode"),
    attribute_column("HOLD_REASON", 0, "HoldReason"),
]
HISTORY_COLUMNS = [
    Column(" ID", -12, id_of),
    _OWNER,
    _SUBMITTED,
    Column("RUN_TIME  ", 12, _run_time, "RemoteWallClockTime JobCurrentStartDate"),
    _STATUS,
    Column(
        "COMPLETED",
        11,
        lambda ad: date(ad["CompletionDate"]) if "CompletionDate" in ad else "",
        "CompletionDate",
    ),
    _COMMAND,
]
