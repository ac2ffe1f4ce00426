"""`condor_status`."""

from __future__ import annotations

import time
from collections import Counter
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING

from jobyard.client.results import Ad

from . import slots
from .connection import Connection
from .flags import Arguments, Flag
from .output import OUTPUT_FLAGS, Output
from .selection import CONSTRAINT_FLAG, constraints_of
from .tables import WIDE_FLAG, Column, attribute_column, duration, line_width, print_lines, table
from .terms import Term
from .tool import SCHEDULER_FLAGS, Tool

if TYPE_CHECKING:
    from .tool import Warn

Tables = tuple[list[str], list[str]]
"""The lines of the listing, and those of its totals."""

_STATES = ("Owner", "Claimed", "Unclaimed", "Matched", "Preempting", "Drain", "Backfill", "BkIdle")
_STATE_FLAGS = {"available": "Unclaimed", "claimed": "Claimed"}
_JOB_COUNTS = ("RunningJobs", "IdleJobs", "HeldJobs")
_SLOT_COLUMNS = [
    attribute_column("Name", -34, "Name"),
    attribute_column("OpSys", -10, "OpSys"),
    attribute_column("Arch", -8, "Arch"),
    attribute_column("State", -9, "State"),
    attribute_column("Activity", -8, "Activity"),
    Column("LoadAv", 6, lambda ad: f"{ad['LoadAvg']:.3f}"),
    attribute_column("Mem   ", 6, "Memory"),
    Column("ActvtyTime", 11, lambda ad: duration(time.time() - ad["EnteredCurrentActivity"])[1:]),
]


def _spaced(columns: Sequence[Column], rows: list[Ad]) -> list[str]:
    heading, *lines = table(columns, rows)
    return [heading, "", *lines]


def _with_total(label_width: int, counted: dict[str, int], rows: list[Ad]) -> list[str]:
    """`counted` gives the width of each column of numbers."""
    total = {"label": "Total"} | {name: sum(row[name] for row in rows) for name in counted}
    columns = [attribute_column("", label_width, "label")]
    columns += (attribute_column(name, width, name) for name, width in counted.items())
    *lines, last = _spaced(columns, [*rows, total])
    return [*lines, "", last]


def _state_totals(platform: str, ads: list[Ad]) -> list[str]:
    states = Counter(ad["State"] for ad in ads)
    row = {"label": platform, "Total": len(ads)} | {state: states[state] for state in _STATES}
    return _with_total(14, dict.fromkeys(["Total", *_STATES], 5) | {"Drain": 6}, [row])


def _slot_tables(ads: list[Ad]) -> Tables:
    return _spaced(_SLOT_COLUMNS, ads), _state_totals(f"{ads[0].get('Arch')}/{ads[0].get('OpSys')}", ads)


def _compact_tables(ads: list[Ad]) -> Tables:
    machine = ads[0]
    claimed = [ad for ad in ads if ad["State"] == "Claimed"]
    unclaimed = [ad for ad in ads if ad["State"] == "Unclaimed"]
    architecture = "x64" if machine.get("Arch") == "X86_64" else machine.get("Arch")
    platform = f"{architecture}/{machine.get('OpSysAndVer', machine.get('OpSys'))}"
    cells = {
        ("Machine", -12): machine["Machine"],
        ("Platform", -12): platform,
        ("Slots", 5): len(claimed),
        ("Cpus", 4): machine["TotalCpus"],
        ("Gpus", 4): machine["TotalGPUs"] or "",
        ("TotalGb", 8): f"{machine['TotalMemory'] / 1024:.2f}",
        ("FreCpu", 6): sum(ad["Cpus"] for ad in unclaimed),
        ("FreeGb ", 8): f"{sum(ad['Memory'] for ad in unclaimed) / 1024:.2f} ",
        ("CpuLoad", 7): f"{machine['LoadAvg'] / machine['TotalCpus']:.2f}",
        ("ST", -2): "**" if claimed and unclaimed else "Cb" if claimed else "Ui",
        ("Jobs/Min", 8): f"{sum(time.time() - ad['EnteredCurrentActivity'] < 60 for ad in claimed):.2f}",
        ("MaxSlotGb", 9): f"{max((ad['Memory'] for ad in claimed), default=0) / 1024:.2f}",
    }
    columns = [attribute_column(heading, width, heading) for heading, width in cells]
    row = {heading: cell for (heading, _), cell in cells.items()}
    return _spaced(columns, [row]), _state_totals(platform, ads)


def _job_count_listing(ads: list[Ad], prefix: str) -> list[str]:
    columns = [attribute_column("Name", -15, "Name"), attribute_column("Machine", -12, "Machine")]
    return _spaced([*columns, *(attribute_column(name, 10, prefix + name) for name in _JOB_COUNTS)], ads)


def _scheduler_tables(ads: list[Ad]) -> Tables:
    widths = {"TotalRunningJobs": 17, "TotalIdleJobs": 18, "TotalHeldJobs": 18}
    heading, *_, total = _with_total(14, widths, ads)
    return _job_count_listing(ads, "Total"), [heading, "", "", total]


def _submitter_tables(ads: list[Ad]) -> Tables:
    rows = [ad | {"label": ad["Name"]} for ad in ads]
    return _job_count_listing(ads, ""), _with_total(14, dict.fromkeys(_JOB_COUNTS, 10), rows)


_KINDS: dict[str, tuple[Callable[[Connection], list[Ad]], Callable[[list[Ad]], Tables]]] = {
    "startd": (slots.slot_ads, _slot_tables),
    "compact": (slots.slot_ads, _compact_tables),
    "schedd": (slots.scheduler_ads, _scheduler_tables),
    "submitters": (slots.submitter_ads, _submitter_tables),
}


def _is_wanted(ad: Ad, arguments: Arguments, constraints: list[Term]) -> bool:
    names = {name.lower() for name in arguments.operands}
    state = arguments.last(*_STATE_FLAGS)
    return (
        (not names or not names.isdisjoint((ad["Name"].lower(), ad["Machine"].lower())))
        and (not state or (ad.get("State") == _STATE_FLAGS[state.name] and ad["Cpus"] > 0))
        and all(constraint.holds(ad) for constraint in constraints)
    )


def _status(arguments: Arguments, warn: Warn) -> int:
    output, constraints = Output(arguments), constraints_of(arguments)
    kind = arguments.last(*_KINDS)
    fetch, tabulate = _KINDS[kind.name if kind else "startd"]
    ads = [ad for ad in fetch(Connection(on_warning=warn)) if _is_wanted(ad, arguments, constraints)]
    ads = ads[: arguments.number("limit")]
    if not output.is_table:
        if "totals" in arguments:
            warn("-totals has no effect beside -af, -format or whole ads")
        output.print([ad for ad in ads if "compact" not in arguments or "DynamicSlot" not in ad])
    elif ads:
        listing, totals = tabulate(ads)
        # No column here is free text that could be spared, so lines are cut only on request.
        width = line_width(arguments) if "wide" in arguments else None
        print_lines([*([] if "totals" in arguments else listing), "", *totals], width)
    return 0


TOOLS = {
    "condor_status": Tool(
        "[FLAGS] [SLOT | MACHINE]...",
        "Lists this machine as slots: what is free, and one slot for each running job.",
        [
            CONSTRAINT_FLAG,
            Flag("-av[ailable]", "only what is free"),
            Flag("-cl[aimed]", "only the slots of running jobs"),
            Flag("-r[un]", "the same", same_as="claimed"),
            Flag("-lim[it] N", "at most N rows"),
            Flag("-st[artd]", "slots, which is the default"),
            Flag("-com[pact]", "one row for the machine"),
            Flag("-sc[hedd]", "the queue's counts of jobs"),
            Flag("-sub[mitters]", "each owner's counts of jobs"),
            Flag("-t[otals]", "only the totals"),
            WIDE_FLAG,
            *OUTPUT_FLAGS,
            *SCHEDULER_FLAGS,
        ],
        _status,
    )
}
