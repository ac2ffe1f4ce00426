"""`jobyard usage`, `timeline` and `graph`."""

from __future__ import annotations

import argparse
import sys
import time
from collections.abc import Callable
from typing import Any

from jobyard.model.exports import PERIODS
from jobyard.units import format_duration, format_megabytes

from .parsing import Command, Parser, add_source, client, whole_number
from .terminal import note, print_json, print_json_array, table

_MOST_PARENTS = 8
_WHEN = "a date, or how long ago, such as 30d"


def _hours(value: float) -> str:
    return f"{value:,.2f}"


_USAGE: dict[str, tuple[str, Callable[[Any], str]]] = {
    "period": ("PERIOD", str),
    "owner": ("OWNER", str),
    "batch": ("BATCH", str),
    "jobs": ("JOBS", "{:,}".format),
    "failed": ("FAILED", "{:,}".format),
    "cpu_hours": ("CPU HOURS", _hours),
    "cpu_hours_used": ("USED", _hours),
    "gpu_hours": ("GPU HOURS", _hours),
    "mean_wait_seconds": ("MEAN WAIT", format_duration),
    "memory_requested": ("MEMORY ASKED", format_megabytes),
    "memory_used": ("MEMORY USED", format_megabytes),
}
_SERIES = ("waiting", "running", "cpus", "gpus", "finished", "failed")


def _add_usage(parser: Parser) -> None:
    parser.add_argument(
        "--by", action="append", metavar="WHAT", help="owner (default), batch, owner,batch or none"
    )
    parser.add_argument("--period", choices=PERIODS, default="all", metavar="UNIT", help=", ".join(PERIODS))
    parser.add_argument("--since", metavar="TIME", help=_WHEN)
    parser.add_argument("--until", metavar="TIME", help="likewise; a date means its beginning")
    parser.add_argument("--owner", metavar="USER", help="only this user's jobs")
    parser.add_argument("--batch", metavar="NAME", help="only jobs with this batch name")
    parser.add_argument("--timezone", metavar="ZONE", help="of periods and dates (default: the manager's)")
    add_source(parser)
    formats = parser.add_mutually_exclusive_group()
    formats.add_argument("--json", action="store_true", help="print an array")
    formats.add_argument("--csv", action="store_true", help="print CSV that is safe to open in a spreadsheet")


def _usage(arguments: argparse.Namespace) -> int:
    names = ("period", "since", "until", "owner", "batch", "timezone", "source")
    options = {name: getattr(arguments, name) for name in names}
    options["by"] = ",".join(arguments.by or ["owner"])
    if arguments.csv:
        sys.stdout.buffer.write(client().usage_csv(**options).encode())
        return 0
    rows: list[Any] = client().usage(**options)
    if arguments.json:
        print_json_array(rows)
    elif rows:
        shown = {key: column for key, column in _USAGE.items() if key in rows[0]}
        cells = (
            ["-" if row[key] is None else text(row[key]) for key, (_, text) in shown.items()] for row in rows
        )
        right = [heading for heading, text in shown.values() if text is not str]
        print("\n".join(table([heading for heading, _ in shown.values()], cells, right)))
    else:
        note("Nothing was used.")
    return 0


def _add_timeline(parser: Parser) -> None:
    parser.add_argument("--since", default="1h", metavar="TIME", help=f"{_WHEN} (default: 1h)")
    parser.add_argument("--until", metavar="TIME", help="likewise (default: now)")
    parser.add_argument(
        "--points", type=whole_number, metavar="N", help="the most steps (12; with --json, 120)"
    )
    add_source(parser)
    parser.add_argument("--json", action="store_true", help="print an object, with a list for each column")


def _timeline(arguments: argparse.Namespace) -> int:
    points = (120 if arguments.json else 12) if arguments.points is None else arguments.points
    found: Any = client().timeline(
        since=arguments.since, until=arguments.until, points=points, source=arguments.source
    )
    if arguments.json:
        print_json(found)
        return 0
    form, headings = "%Y-%m-%d %H:%M" + ":%S" * bool(found["step"] % 60), [name.upper() for name in _SERIES]
    cells = (
        [time.strftime(form, time.localtime(start)), *(f"{each:,.1f}".removesuffix(".0") for each in values)]
        for start, *values in zip(*(found[name] for name in ("times", *_SERIES)), strict=True)
    )
    print("\n".join(table(["FROM", *headings], cells, headings)))
    return 0


def _add_graph(parser: Parser) -> None:
    parser.add_argument("id", metavar="ID", help="a workflow")
    parser.add_argument("--limit", type=whole_number, default=2000, metavar="N", help="the most nodes (2000)")
    parser.add_argument("--json", action="store_true", help="print its nodes and joins as an object")


def _graph(arguments: argparse.Namespace) -> int:
    graph = client().graph(arguments.id, limit=arguments.limit)
    if arguments.json:
        print_json(graph)
        return 0
    nodes, parents = graph["nodes"], [dict[int, None]() for _ in graph["nodes"]]
    for join in graph["joins"]:
        for child in join["children"]:
            parents[child] |= dict.fromkeys(join["parents"][: _MOST_PARENTS + 1])
    cells = (
        [
            *(node["name"], node["state"], str(node["cluster"] or "-"), str(node["retries"])),
            " ".join(nodes[each]["name"] for each in list(above)[:_MOST_PARENTS])
            + " ..." * (len(above) > _MOST_PARENTS),
        ]
        for node, above in zip(nodes, parents, strict=True)
    )
    print("\n".join(table(["NODE", "STATE", "CLUSTER", "RETRIES", "AFTER"], cells, ("CLUSTER", "RETRIES"))))
    if graph["truncated"]:
        note(f"This is a part of the graph, with {len(nodes):,} of its {graph['node_count']:,} nodes.")
    return 0


COMMANDS = {
    "usage": Command(
        "[--by WHAT] [--period UNIT] [OPTIONS]",
        "Reports CPU and GPU hours, waiting time, and requested against used memory.",
        [
            "jobyard usage --since 30d",
            "jobyard usage --by owner,batch --period month --csv > usage.csv",
            "jobyard usage --source pool --period week --json",
        ],
        _add_usage,
        _usage,
    ),
    "timeline": Command(
        "[--since TIME] [OPTIONS]",
        "Shows how many jobs waited and ran, and the CPUs and GPUs that they held, as means over time.",
        ["jobyard timeline", "jobyard timeline --since 7d --points 28"],
        _add_timeline,
        _timeline,
    ),
    "graph": Command(
        "ID [--limit N] [--json]",
        "Lists a workflow's nodes, each with its state, its jobs' cluster and the nodes that it waits for.",
        ["jobyard graph 7", "jobyard graph 7 --json"],
        _add_graph,
        _graph,
    ),
}
