"""`jobyard list`."""

from __future__ import annotations

import argparse
import time
from collections.abc import Callable
from typing import Any

from jobyard import clock
from jobyard.errors import InputError
from jobyard.units import format_duration, format_megabytes

from .parsing import Command, Parser, client, whole_number
from .rows import job_table, shell_words
from .terminal import note, print_json, print_json_array, table

_Cell = Callable[[Any], str]

_SHOWN = 50
_RIGHT = (
    "JOBS IDLE RUNNING HELD SUCCEEDED FAILED REMOVED CPUS GPUS MEMORY LOAD WAITING ACTIVE PID UP BEHIND FILES"
)


def _text(key: str) -> _Cell:
    return lambda row: "-" if row.get(key) is None else str(row[key])


def _count(*states: str) -> _Cell:
    return lambda row: f"{sum(row.get('nodes', row['counts']).get(state, 0) for state in states):,}"


def _amount(key: str, amounts: dict[str, Any]) -> str:
    if amounts.get(key) is None:
        return "-"
    return format_megabytes(amounts[key]) if key == "memory" else f"{amounts[key]:,g}"


def _share(key: str) -> _Cell:
    def cell(row: Any) -> str:
        is_divided = row["type"] == "partitionable" and row["total"][key]
        return _amount(key, row) + (f" of {_amount(key, row['total'])}" if is_divided else "")

    return cell


def _health(row: Any, otherwise: str = "ok") -> str:
    return str(row["problem"] or otherwise).replace("\n  ", "; ")


def _when(seconds: float | None) -> str:
    return time.strftime("%Y-%m-%d %H:%M", time.localtime(seconds)) if seconds and 0 < seconds < 1e11 else "-"


def _source_jobs(row: Any) -> str:
    return f"{sum(row['jobs'].values()):,}" if row.get("jobs") else "-"


_COUNTS = {
    "IDLE": _count("idle"),
    "RUNNING": _count("running", "suspended"),
    "HELD": _count("held"),
    "SUCCEEDED": _count("succeeded"),
    "FAILED": _count("failed"),
    "REMOVED": _count("removing", "removed"),
}
_COLUMNS: dict[str, dict[str, _Cell]] = {
    "submissions": {
        "ID": _text("id"),
        "OWNER": _text("owner"),
        "SUBMITTED": lambda row: _when(row["submitted"]),
        **_COUNTS,
        "FUTILE": _count("futile"),
        "NAME": lambda row: row["name"] or shell_words(row["command"]),
    },
    "submitters": {
        "NAME": _text("name"),
        **_COUNTS,
        "CPUS": lambda row: _amount("cpus", row["using"]),
        "GPUS": lambda row: _amount("gpus", row["using"]),
        "LAST SUBMITTED": lambda row: _when(row["last_submitted"]),
        "HEALTH": _health,
    },
    "slots": {
        "NAME": _text("name"),
        "SOURCE": _text("source"),
        "STATE": lambda row: "/".join(filter(None, (row["state"], row["activity"]))) or "-",
        **{key.upper(): _share(key) for key in ("cpus", "gpus", "memory")},
        "JOB": _text("job"),
        "OWNER": _text("owner"),
        "HEALTH": _health,
    },
    "engines": {
        "NAME": lambda row: row["name"] + " (default)" * row["default"],
        "KIND": _text("kind"),
        "WAITING": lambda row: f"{row['waiting']:,}",
        "ACTIVE": lambda row: f"{row['active']:,}",
        "HEALTH": _health,
    },
    "sources": {
        "NAME": _text("name"),
        "KIND": _text("kind"),
        "OWNER": _text("owner"),
        "FILES": lambda row: f"{row['files']:,}",
        "JOBS": _source_jobs,
        "STATE": lambda row: _health(row, "caught up" if row["caught_up"] else "reading"),
        "FOLLOWS": lambda row: row.get("spool") or " ".join(row["patterns"]),
    },
    "consumers": {
        "NAME": _text("name"),
        "OWNER": _text("owner"),
        "CURSOR": _text("cursor"),
        "BEHIND": lambda row: f"{row['behind']:,}",
        "STATE": _health,
    },
    "daemons": {
        "NAME": _text("name"),
        "SOURCE": _text("source"),
        "TYPE": _text("type"),
        "PID": _text("pid"),
        "VERSION": _text("version"),
        "UP": lambda row: format_duration(max(0, clock.now() - row["started"])) if row["started"] else "-",
        "MEMORY": lambda row: _amount("memory", row["statistics"]),
        "HEALTH": _health,
    },
}
_OF_SUBMISSIONS = ("scope", "owner", "name", "limit", "jobs")
_OPTIONS = {"submissions": ("source", *_OF_SUBMISSIONS)} | dict.fromkeys(
    ("submitters", "slots", "daemons"), ("source",)
)


def _add_arguments(parser: Parser) -> None:
    parser.add_argument("kind", choices=list(_COLUMNS), metavar="CLASS", help=", ".join(_COLUMNS))
    parser.add_argument("submission", nargs="?", metavar="SUBMISSION", help="show this one, with its jobs")
    parser.add_argument("--source", metavar="NAME", help="only `yard`, or an attached pool")
    parser.add_argument("--json", action="store_true", help="print an array; for one submission, an object")
    group = parser.add_argument_group("submissions")
    group.add_argument(
        "--scope", choices=("queue", "history", "all"), help="whether they have unfinished jobs"
    )
    group.add_argument("--owner", metavar="USER", help="only this user's")
    group.add_argument("--name", metavar="BATCH", help="only batches of this name")
    group.add_argument("--limit", type=whole_number, metavar="N", help=f"the newest N (in a table, {_SHOWN})")
    group.add_argument("--jobs", type=whole_number, metavar="N", help="also sum up the first N jobs of each")


def _table(kind: str, rows: list[Any]) -> str:
    columns = dict(_COLUMNS[kind])
    if not any(row.get("nodes", {}).get("futile") for row in rows):
        columns.pop("FUTILE", None)
    cells = ([cell(row) for cell in columns.values()] for row in rows)
    return "\n".join(table(list(columns), cells, right=[*_RIGHT.split(), "FUTILE"]))


def _print_jobs(submission: Any) -> None:
    jobs, total = submission["jobs"], sum(submission["counts"].values())
    is_finished = all(ad.get("JobStatus") in (3, 4) for ad in jobs)
    print(f"\nJobs of {submission['id']}:", *job_table(jobs, is_finished), sep="\n")
    if total > len(jobs):
        note(f"These are the first {len(jobs):,} of {total:,}; --jobs N shows more.")


def _list(arguments: argparse.Namespace) -> int:
    kind, one = arguments.kind, arguments.submission
    options = {
        name: value for name in _OPTIONS["submissions"] if (value := getattr(arguments, name)) is not None
    }
    if one is not None and kind != "submissions":
        raise InputError(f"only submissions are listed by id\n  leave out {one!r:.80}")
    if unfit := [
        name
        for name in options
        if name not in (_OPTIONS.get(kind, ()) if one is None else ("source", "jobs"))
    ]:
        raise InputError(f"--{unfit[0]} does not apply to {kind if one is None else 'one submission'}")
    is_cut = kind == "submissions" and one is None and not arguments.json and "limit" not in options
    if one is None:
        found = getattr(client(), kind)(**options, **({"limit": _SHOWN + 1} if is_cut else {}))
    else:
        found = [client().submission(one, **options)]
    if arguments.json:
        print_json_array(found) if one is None else print_json(found[0])
    elif rows := list(found):
        shown = rows[:_SHOWN] if is_cut else rows
        print(_table(kind, shown))
        for row in shown:
            if kind == "submissions" and row.get("jobs"):
                _print_jobs(row)
            for warning in row.get("warnings", ()):
                note(f"{row['name']}: {warning}")
        if len(shown) < len(rows):
            note(f"These are the newest {_SHOWN}; --limit N shows more.")
    else:
        note(f"No {kind}.")
    return 0


COMMANDS = {
    "list": Command(
        "CLASS [SUBMISSION] [OPTIONS]",
        "Lists objects of one class, each with its health and statistics.",
        [
            "jobyard list submissions --scope queue",
            "jobyard list submissions 7",
            "jobyard list slots --source pool",
            "jobyard list daemons --json",
        ],
        _add_arguments,
        _list,
    )
}
