"""`jobyard --snapshot FILE COMMAND`: the usual reading commands, with a snapshot in place of the yard."""

from __future__ import annotations

import argparse
from pathlib import Path

from jobyard import clock
from jobyard.errors import InputError

from . import parsing
from .main import COMMANDS, load, unknown_command
from .terminal import note, safe

READING = ("q", "history", "show", "why", "events", "console", "list", "graph", "usage", "timeline")

_USAGE = f"""usage: jobyard --snapshot FILE COMMAND [OPTIONS]

Runs a reading command on a snapshot of jobyard, PBS, HTCondor or Slurm, as of the moment
when that was taken. FILE is what `jobyard snapshot` or pbs_snapshot wrote, packed or not.

commands: {", ".join(READING)}
  --source NAME picks a system; by default, it is the first that has jobs.

examples:
  jobyard --snapshot site.tgz q
  jobyard --snapshot site.tgz history --source slurm --where 'ExitCode != 0' --json
  jobyard --snapshot site.tgz why '18[2].server'"""
_LIVE_OPTIONS = ("watch", "follow", "consumer", "forget", "log")
_FOR_EVERY_SYSTEM = ("slots", "daemons", "engines", "sources", "consumers")


def _parse(words: list[str]) -> argparse.Namespace:
    name = words[0]
    if name not in COMMANDS:
        raise unknown_command(name)
    if name not in READING:
        cause = "holds no output of jobs" if name == "logs" else "is only read"
        raise InputError(
            f"a snapshot {cause}, so `{name}` needs a live yard\n  on a snapshot, use {', '.join(READING)}"
        )
    arguments = load(name).parse(name, words[1:])
    for option in _LIVE_OPTIONS:
        if getattr(arguments, option, None) not in (None, False):
            raise InputError(
                f"--{option} has no meaning for a snapshot, which does not change\n  leave it out"
            )
    return arguments


def browse(words: list[str]) -> int:
    """`words` begin with the option."""
    _, has_value, value = words[0].partition("=")
    file, *command = [value, *words[1:]] if has_value else words[1:] or [""]
    if file in ("--help", "-h") or command[:1] in (["--help"], ["-h"], ["help"]):
        print(_USAGE)
        return 0
    if not file or not command:
        raise InputError(
            "--snapshot takes a file and then a command\n  as in `jobyard --snapshot site.tgz q`"
        )
    arguments = _parse(command)

    from jobyard.snapshot.browse.opening import Opened
    from jobyard.snapshot.scratch import work_folder

    with work_folder() as folder:
        opened = Opened(Path(file), folder, whole=False)
        usual, sources = opened.systems.usual, [getattr(arguments, "source", None)]
        if (
            sources == [None]
            and "source" in arguments
            and getattr(arguments, "kind", None) not in _FOR_EVERY_SYSTEM
        ):
            sources = [usual.source]
            if others := [system.name for system in opened.systems.present if system is not usual]:
                note(safe(f"This is {usual.name}'s part; --source {' or '.join(others)} has more."))
        elif sources == ["jobyard"]:
            sources = ["yard"]
        elif sources == ["all"] and arguments.verb == "events":
            sources = ["all" if each.source == "yard" else each.source for each in opened.systems.present]
        clock.stopped_at.set(opened.contents.taken_at)
        parsing.snapshot = opened
        with opened.served():
            runs = (argparse.Namespace(**vars(arguments) | {"source": source}) for source in sources)
            return max(load(arguments.verb).execute(run) for run in runs)
