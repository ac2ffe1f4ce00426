"""`jobyard snapshot`."""

from __future__ import annotations

import argparse
import contextlib
import sys
import time
from collections.abc import Callable, Iterator

from jobyard.errors import InputError
from jobyard.units import format_megabytes

from .parsing import Command, Parser, whole_number
from .terminal import is_lively, note, print_json, safe, warn

_OF_COLLECTING = {"systems": "--system", "days": "--days", "pids": "--pid", "timeout": "--timeout"}
_MOST_REPLY = 64 << 20


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("-o", "--output", metavar="FILE", help="the archive, or a directory for it (default: this one)")
    add(
        "--system",
        dest="systems",
        action="append",
        choices=("jobyard", "htcondor", "slurm", "pbs"),
        metavar="NAME",
        help="jobyard, htcondor, slurm or pbs; may be repeated (default: all that are found)",
    )
    add("--days", type=whole_number, metavar="N", help="logs of today and of N days before (default: 5)")
    add(
        "--pid",
        dest="pids",
        action="append",
        type=whole_number,
        metavar="N",
        help="add a backtrace of this live process, which pauses it; may be repeated",
    )
    add("--timeout", type=whole_number, metavar="SECONDS", help="how long to wait for answers (default: 45)")
    add("--obfuscate", action="store_true", help="replace names with aliases, and remove users' free text")
    add("--map", metavar="FILE", help="the aliases, reused if it exists (default: beside the archive)")
    add("--from", dest="source", metavar="DIR_OR_ARCHIVE", help="obfuscate this snapshot, or pbs_snapshot's")
    add(
        "--reveal",
        nargs="?",
        const="-",
        metavar="FILE",
        help="print this text, or stdin, with the real names",
    )
    add("--json", action="store_true", help="print what was written as JSON")


def _snapshot(arguments: argparse.Namespace) -> int:
    from jobyard.snapshot.taking import clean_snapshot, take_snapshot

    if arguments.reveal is not None:
        return _reveal(arguments)
    for flag, name in (("-o", arguments.output), ("--map", arguments.map), ("--from", arguments.source)):
        if name in ("", "-"):
            raise InputError(f"{flag} needs the name of a file, not {name!r}")
    given = {name: value for name in _OF_COLLECTING if (value := getattr(arguments, name)) is not None}
    if arguments.source:
        for name in given:
            warn(f"{_OF_COLLECTING[name]} has no effect with --from, which cleans the whole snapshot")
    with _progress_bar() as show:
        common = {"map_file": arguments.map, "on_progress": show}
        if arguments.source:
            report = clean_snapshot(arguments.source, arguments.output, **common)
        else:
            report = take_snapshot(arguments.output, obfuscate=arguments.obfuscate, **given, **common)
    if arguments.json:
        print_json(report)
        return 0
    for line in report["summary"].splitlines():
        note(line)
    size = (
        format_megabytes(report["size"] / (1 << 20)) if report["size"] >> 20 else f"{report['size'] >> 10} kB"
    )
    note("")
    note(f"Send this one file ({size}).")
    if report["map"]:
        note(f"Keep {report['map']} to yourself: it has the real names.")
    else:
        note("It has names, scripts and jobs' environments; --obfuscate removes them.")
    print(safe(report["path"]))
    return 0


def _reveal(arguments: argparse.Namespace) -> int:
    from jobyard.snapshot.taking import reveal_names

    others = (*_OF_COLLECTING, "output", "source")
    if arguments.obfuscate or arguments.json or any(getattr(arguments, name) is not None for name in others):
        raise InputError("--reveal takes no snapshot, and goes only with --map")
    if not arguments.map:
        raise InputError("--reveal needs the map that was written with the archive\n  add --map FILE")
    try:
        with open(0 if arguments.reveal == "-" else arguments.reveal, "rb") as file:
            reply = file.read(_MOST_REPLY + 1)
    except OSError as error:
        raise InputError(f"{arguments.reveal}: {error.strerror}") from None
    if len(reply) > _MOST_REPLY:
        raise InputError(f"{arguments.reveal} is over {_MOST_REPLY >> 20} MB\n  give it in parts")
    text = reveal_names(reply.decode("utf-8", "surrogateescape"), arguments.map)
    if sys.stdout.isatty():
        text = "".join(safe(line.expandtabs()) + "\n" for line in text.splitlines())
    sys.stdout.buffer.write(text.encode("utf-8", "surrogateescape"))
    return 0


@contextlib.contextmanager
def _progress_bar() -> Iterator[Callable[[str, int, int], None] | None]:
    if not is_lively(sys.stderr):
        yield None
        return
    from rich.console import Console
    from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

    columns = TextColumn("{task.description:<16}"), BarColumn(30), TaskProgressColumn(), TimeElapsedColumn()
    with Progress(*columns, console=Console(stderr=True), transient=True, auto_refresh=False) as bar:
        task, shown = None, ("", 0.0)

        def show(stage: str, done: int, total: int) -> None:
            nonlocal task, shown
            if task is None or stage != shown[0]:
                if task is not None:
                    bar.remove_task(task)
                task = bar.add_task(stage, total=total or None)
            elif time.monotonic() - shown[1] < 0.1:
                return
            shown = stage, time.monotonic()
            bar.update(task, completed=done, total=total or None, refresh=True)

        yield show


COMMANDS = {
    "snapshot": Command(
        "[-o FILE.tgz] [--obfuscate] [OPTIONS]\n       jobyard snapshot --reveal [FILE] --map FILE",
        "Writes one archive with all that support needs of jobyard, HTCondor, Slurm or PBS.\n"
        "It works with daemons down or frozen, and says what is missing. Root gets the most.\n"
        "If --obfuscate finds a name left, nothing is written and it exits with 1.",
        [
            "jobyard snapshot",
            "jobyard snapshot --system pbs --days 2 --obfuscate -o case.tgz",
            "jobyard snapshot --from snapshot_20261225_05_31_17.tgz -o case.tgz",
            "jobyard snapshot --reveal reply.txt --map case.map.json",
        ],
        _add_arguments,
        _snapshot,
    )
}
