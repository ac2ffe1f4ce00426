"""`jobyard daemon`."""

from __future__ import annotations

import argparse
import os
import sys

from jobyard.client.results import DaemonStatus
from jobyard.errors import InputError
from jobyard.yard import Yard

from .parsing import Command, Parser, client
from .terminal import note, print_json, safe

ACTIONS = ("start", "stop", "restart", "status", "run")
_OPTION_GOES_WITH = {
    "kill_jobs": ("stop", "restart"),
    "take_over": ("start",),
    "json": ("status", "start", "restart"),
}


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("action", choices=ACTIONS, help="`run` stays in the foreground, for a service manager")
    add(
        "--kill-jobs",
        action="store_true",
        help="with stop: leave no process; the jobs run again at the next start",
    )
    add(
        "--take-over",
        action="store_true",
        help="with start: claim the yard from a host that is gone for good",
    )
    add("--json", action="store_true", help="print the status as JSON")


def _daemon(arguments: argparse.Namespace) -> int:
    action = arguments.action
    for option, actions in _OPTION_GOES_WITH.items():
        if getattr(arguments, option) and action not in actions:
            raise InputError(f"--{option.replace('_', '-')} goes with `jobyard daemon {actions[0]}`")
    if action == "run":
        return _run_in_foreground()
    yard = client()
    if action in ("stop", "restart"):
        yard.daemon_stop(kill_jobs=arguments.kill_jobs)
    if action in ("start", "restart"):
        yard.daemon_start(take_over=arguments.take_over)
    status = yard.daemon_status()
    if arguments.json:
        print_json(status)
    elif action == "status":
        print(_describe(status))
    else:
        note(_describe(status).partition("\n")[0])
    return 0


def _describe(status: DaemonStatus) -> str:
    if status["running"]:
        first = f"The manager is running, as pid {status['pid']}."
    elif status["keepers"]:
        first = "The manager is stopped. Running jobs go on; waiting ones start when it does."
    else:
        first = "The manager is not running on this host; the next command that needs it starts it."
    facts = {
        "yard": status["home"],
        "host": status["host"],
        "version": status["version"],
        "socket": status["running"] and status["socket"],
        "keeper": " ".join(map(str, status["keepers"])),
    }
    return "\n".join([first, *(safe(f"  {name + ':':<9}{value}") for name, value in facts.items() if value)])


def _run_in_foreground() -> int:
    if sys.getfilesystemencoding() != "utf-8":  # the manager takes the paths in ads for UTF-8
        os.execv(sys.executable, [sys.executable, "-X", "utf8", "-m", "jobyard", "daemon", "run"])
    import logging

    from jobyard.daemon import log_to, serve

    log_to(logging.StreamHandler())
    serve(Yard(), lambda: None)
    return 0


COMMANDS = {
    "daemon": Command(
        "start|stop|restart|status|run [OPTIONS]",
        "Starts or stops the manager. You seldom need to: the first command starts it.\n"
        "Stopping or restarting it disturbs no running job.",
        [
            "jobyard daemon status",
            "jobyard daemon restart    # after an upgrade",
            "jobyard daemon stop --kill-jobs",
        ],
        _add_arguments,
        _daemon,
    )
}
