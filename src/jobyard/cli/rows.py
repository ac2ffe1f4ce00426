"""Jobs and batches as rows of a table."""

from __future__ import annotations

import os
import time

from jobyard import clock
from jobyard.host import user_name
from jobyard.units import format_duration, plural

from .terminal import shortened, table

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Callable, Iterable

    from jobyard.client.results import Ad, Batch, Counts, Progress, Summary

ROW_ATTRIBUTES = """
    ClusterId ProcId JobStatus JobBatchName Cmd Argv0 Args Arguments QDate EnteredCurrentStatus
    RemoteWallClockTime JobCurrentStartDate ExitCode ExitBySignal ExitSignal AssignedGPUs MemoryUsage
    Owner OwnerUid Redacted DAGNodeName DAGScript DAGScriptNode DAG_NodesDone DAG_NodesFailed DAG_NodesTotal
    """.split()  # noqa: SIM905

_STATUS_WORDS: dict[float | None, str] = {
    1: "idle",
    2: "running",
    3: "removed",
    5: "held",
    6: "running",
    7: "suspended",
}
_NEEDS_NO_QUOTES = frozenset("abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789@%+=:,./_-")
_LONGEST_CELL = 200
_LATEST = 10**11


def shell_words(words: Iterable[str]) -> str:
    return " ".join(
        w if w and _NEEDS_NO_QUOTES.issuperset(w) else "'" + w.replace("'", "'\\''") + "'" for w in words
    )


def _number(value: object) -> float | None:
    """In an attached pool's ad, any attribute may be missing or of any type."""
    return value if isinstance(value, (int, float)) and abs(value) < _LATEST else None


def _text(value: object, otherwise: str = "-") -> str:
    return value if isinstance(value, str) else otherwise


def _moment(value: object) -> str:
    seconds = _number(value)
    return "-" if seconds is None else time.strftime("%m-%d %H:%M", time.localtime(seconds))


def _state(ad: Ad) -> str:
    status = _number(ad.get("JobStatus"))
    if status != 4:
        return _STATUS_WORDS.get(status, "unknown")
    word, name = ("signal", "ExitSignal") if ad.get("ExitBySignal") is True else ("exit", "ExitCode")
    return "completed" if _number(ad.get(name)) is None else f"{word} {ad[name]}"


def _run_time(ad: Ad) -> str:
    if (started := _number(ad.get("JobCurrentStartDate"))) is None:
        return "-"
    current = clock.now() - started if ad.get("JobStatus") in (2, 6, 7) else 0
    return format_duration(max(0, (_number(ad.get("RemoteWallClockTime")) or 0) + current))


def _command(ad: Ad) -> str:
    from jobyard.model.quoting import arguments_as_shown

    program = _text(ad.get("Argv0"), "") or os.path.basename(_text(ad.get("Cmd")))
    return shortened(shell_words([program, *arguments_as_shown(ad)]), _LONGEST_CELL)


def _node(ad: Ad) -> str:
    words = [
        shortened(str(ad[name]), 40) for name in ("DAGNodeName", "DAGScriptNode", "DAGScript") if name in ad
    ]
    if "DAG_NodesTotal" in ad:
        failed = f", {ad['DAG_NodesFailed']} failed" if ad.get("DAG_NodesFailed") else ""
        words.append(f"({ad.get('DAG_NodesDone')}/{ad['DAG_NodesTotal']} done{failed})")
    return " ".join(words) or "-"


def job_table(ads: list[Ad], finished: bool, shows_owner: bool = False) -> list[str]:
    cells: dict[str, Callable[[Ad], str]] = {
        "ID": lambda ad: f"{ad.get('ClusterId', '?')}.{ad.get('ProcId', '?')}",
        "OWNER": lambda ad: _text(ad.get("Owner")),
        "STATE": _state,
        "FINISHED" if finished else "SUBMITTED": lambda ad: _moment(
            ad.get("EnteredCurrentStatus" if finished else "QDate")
        ),
        "RUN TIME": _run_time,
        "MEMORY": lambda ad: f"{ad['MemoryUsage']} MB" if isinstance(ad.get("MemoryUsage"), int) else "-",
        "GPUS": lambda ad: (
            _text(ad.get("AssignedGPUs")) if finished or ad.get("JobStatus") in (2, 7) else "-"
        ),
        "NAME": lambda ad: shortened(_text(ad.get("JobBatchName")), 20),
        "NODE": _node,
        "COMMAND": _command,
    }
    optional = {"OWNER": "OwnerUid", "MEMORY": "MemoryUsage", "GPUS": "AssignedGPUs", "NAME": "JobBatchName"}
    optional |= {"OWNER": "Owner"} if shows_owner else {}
    for heading, attribute in optional.items():
        if not any(attribute in ad for ad in ads):
            del cells[heading]
    if all(_node(ad) == "-" for ad in ads):
        del cells["NODE"]
    return table(
        list(cells), ([cell(ad) for cell in cells.values()] for ad in ads), right=("RUN TIME", "MEMORY")
    )


def total_of(counts: Counts) -> int:
    return sum(as_dict(counts).values())


def finished_of(counts: Counts) -> int:
    return counts["succeeded"] + counts["failed"] + counts["removed"] + counts.get("futile", 0)


def as_dict(counts: Counts) -> dict[str, int]:
    return {state: count for state, count in counts.items() if isinstance(count, int)}


def shown_counts(whole: Batch | Progress | Summary) -> Counts:
    """A workflow's progress is that of its nodes."""
    return whole.get("nodes", whole["counts"])


def describe_counts(whole: Progress | Summary) -> str:
    counts = shown_counts(whole)
    parts = ", ".join(f"{count:,} {state}" for state, count in as_dict(counts).items() if count)
    total = f"{total_of(counts):,} in all" if "nodes" in whole else plural(total_of(counts), "job")
    return f"{total}: {parts}"


def _clusters(batch: Batch) -> str:
    clusters = batch["clusters"][: 1 if "nodes" in batch else None]
    return ",".join(map(str, clusters)) if len(clusters) <= 3 else f"{clusters[0]}..{clusters[-1]}"


def summary_table(summary: Summary) -> list[str]:
    if not summary["batch_count"]:
        return ["No unfinished jobs."]
    totals = as_dict(shown_counts(summary))
    states = [
        state for state, count in totals.items() if count or state in ("idle", "running", "held", "succeeded")
    ]
    numeric = [*(state.upper() for state in states), "TOTAL"]
    has_others = any(batch["owner"] != user_name() for batch in summary["batches"])
    rows = (
        [
            _clusters(batch),
            *([_text(batch["owner"])] if has_others else []),
            _moment(batch["submitted"]),
            *(
                f"{count:,}" if (count := as_dict(shown_counts(batch)).get(state)) else "-"
                for state in states
            ),
            f"{total_of(shown_counts(batch)):,}",
            shortened(batch["name"] or shell_words(batch["command"]), _LONGEST_CELL),
        ]
        for batch in summary["batches"]
    )
    lines = table(
        ["ID", *(["OWNER"] if has_others else []), "SUBMITTED", *numeric, "BATCH"], rows, right=numeric
    )
    if unlisted := summary["batch_count"] - len(summary["batches"]):
        lines.append(f"... and {unlisted:,} more batches; `jobyard q ID` lists any of them")
    return [*lines, "", describe_counts(summary)]
