"""Finds the command that was asked for, and imports only that."""

from __future__ import annotations

import sys

from jobyard import __version__
from jobyard.errors import InputError

from .program import run_program

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .parsing import Command

# Each command's module and summary, under the headings of the help.
GROUPS = {
    "Queue work": {
        "run": ("run", "queue a command"),
        "submit": ("submit", "queue an HTCondor submit file or a DAG"),
    },
    "See what happens": {
        "q": ("listing", "list unfinished jobs"),
        "history": ("listing", "list finished jobs"),
        "show": ("one_job", "show all the attributes of a job"),
        "why": ("one_job", "say why a job waits, is held or failed"),
        "logs": ("one_job", "show a job's output"),
        "wait": ("wait", "wait for jobs to finish"),
        "console": ("console", "serve the web console"),
        "events": ("events", "show or follow what happens to jobs"),
    },
    "Change jobs": {
        "hold": ("actions", "keep jobs from running"),
        "release": ("actions", "let held jobs run"),
        "rm": ("actions", "remove jobs and end their processes"),
        "vacate": ("actions", "stop running jobs and queue them again"),
        "suspend": ("actions", "pause running jobs"),
        "continue": ("actions", "let suspended jobs go on"),
        "retry": ("actions", "queue failed jobs again"),
        "edit": ("edit", "change attributes of unfinished jobs"),
        "checkpoint": ("checkpoint", "save, request or list checkpoints"),
    },
    "Lists and reports": {
        "list": ("objects", "list submissions, submitters, slots, engines, daemons and more"),
        "graph": ("reports", "list a workflow's nodes and their states"),
        "usage": ("reports", "report CPU and GPU hours, waiting and memory"),
        "timeline": ("reports", "show the queue's length and load over time"),
        "metrics": ("metrics", "print or serve metrics for Prometheus"),
    },
    "The yard and tools": {
        "attach": ("sources", "follow an HTCondor pool's logs or jobs"),
        "detach": ("sources", "stop following them"),
        "daemon": ("daemon", "start, stop or ask after the manager"),
        "doctor": ("doctor", "check the yard and the host"),
        "snapshot": ("snapshot", "write one archive for support, with or without names"),
        "eval": ("evaluate", "evaluate ClassAd expressions"),
        "compat": ("compat", "write condor_submit, condor_q and other look-alikes"),
        "completion": ("completion", "print a script for tab completion"),
    },
}
COMMANDS = {name: entry for group in GROUPS.values() for name, entry in group.items()}

_ELSEWHERE = {
    "ls": "q",
    "status": "q",
    "queue": "q",
    "ps": "q",
    "kill": "rm",
    "cancel": "rm",
    "remove": "rm",
    "resume": "continue",
}


def load(name: str) -> Command:
    module = __import__(f"jobyard.cli.{COMMANDS[name][0]}", fromlist=["COMMANDS"])
    command: Command = module.COMMANDS[name]
    return command


def _overview() -> str:
    lines = [
        "usage: jobyard COMMAND [OPTIONS]",
        "       jobyard --snapshot FILE COMMAND [OPTIONS]",
        "",
        "A durable job queue that needs no root and no configuration.",
    ]
    for heading, group in GROUPS.items():
        lines += ["", f"{heading}:", *(f"  {name:<12}{summary}" for name, (_, summary) in group.items())]
    lines += [
        "",
        "Examples:",
        "  jobyard run --wait -- python train.py",
        "  jobyard submit sweep.sub && jobyard q --watch",
        "",
        "`jobyard COMMAND --help` has each command's options and examples.",
        "JOBYARD_HOME names the yard's directory (default: ~/.local/state/jobyard).",
    ]
    return "\n".join(lines)


def unknown_command(name: str) -> InputError:
    import difflib

    close = [_ELSEWHERE[name]] if name in _ELSEWHERE else difflib.get_close_matches(name.lower(), COMMANDS, 1)
    hint = f"did you mean `jobyard {close[0]}`?" if close else "`jobyard --help` lists the commands"
    return InputError(f"{name!r} is not a command\n  {hint}")


def _dispatch(words: list[str]) -> int:
    if words[:1] == ["help"] and words[1:]:
        words = [words[1], "--help"]
    if not words or words[0] in ("help", "--help", "-h"):
        print(_overview(), file=sys.stdout if words else sys.stderr)
        return 0 if words else InputError.exit_code
    if words[0] in ("--version", "-V"):
        print(f"jobyard {__version__}")
        return 0
    if words == ["checkpoint", "save"]:  # the job stands still meanwhile, so no parser is loaded
        from jobyard.client.saving import save

        save()
        return 0
    if words[0].partition("=")[0] == "--snapshot":
        from .browsing import browse

        return browse(words)
    if words[0] not in COMMANDS:
        raise unknown_command(words[0])
    return load(words[0]).invoke(words[0], words[1:])


def main() -> int:
    if hasattr(sys.stdout, "reconfigure"):
        sys.stdout.reconfigure(errors="backslashreplace")
    return run_program("jobyard", lambda: _dispatch(sys.argv[1:]))
