"""`jobyard daemon`."""

from __future__ import annotations

import argparse
import os
import sys

from jobyard.client.client import Client
from jobyard.client.results import DaemonStatus
from jobyard.errors import InputError
from jobyard.yard import SHARED_HOME, Yard

from .parsing import Command, Parser
from .terminal import note, print_json, safe, warn

ACTIONS = ("start", "stop", "restart", "status", "run", "unit")
_OPTION_GOES_WITH = {
    "kill_jobs": ("stop", "restart"),
    "take_over": ("start",),
    "json": ("status", "start", "restart"),
}


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add(
        "action",
        choices=ACTIONS,
        help="`run` stays in the foreground, for a service manager; `unit` prints one for systemd",
    )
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
    add(
        "--shared",
        action="store_true",
        help=f"the yard for all users, which root runs (default: {SHARED_HOME})",
    )
    add("--json", action="store_true", help="print the status as JSON")


def _daemon(arguments: argparse.Namespace) -> int:
    action = arguments.action
    for option, actions in _OPTION_GOES_WITH.items():
        if getattr(arguments, option) and action not in actions:
            raise InputError(f"--{option.replace('_', '-')} goes with `jobyard daemon {actions[0]}`")
    place = Yard(SHARED_HOME if arguments.shared and not os.environ.get("JOBYARD_HOME") else None)
    is_shared = arguments.shared or place.is_shared
    if action == "unit":
        from .unit import unit_text

        print(unit_text(place.home, is_shared), end="")
        return 0
    if action == "run":
        return _run_shared(place) if is_shared else _run_in_foreground()
    if is_shared and not place.is_shared and action != "start" and os.path.exists(place.store):
        raise InputError(f"{place.home} is a private yard\n  leave out --shared, or set JOBYARD_HOME")
    yard = Client(place.home, on_warning=warn)
    if action in ("stop", "restart"):
        yard.daemon_stop(kill_jobs=arguments.kill_jobs)
    if action in ("start", "restart"):
        yard.daemon_start(take_over=arguments.take_over, shared=is_shared)
    status = yard.daemon_status()
    if arguments.json:
        print_json(status)
    elif action == "status":
        print(_describe(status))
    elif action == "stop" and not (status["running"] or status["keepers"] or is_shared):
        jobs = ", and any unfinished jobs" if arguments.kill_jobs else ""
        note(f"The manager is stopped. The next command that needs it starts it again{jobs}.")
    else:
        note(_describe(status).partition("\n")[0])
        if is_shared and action == "start" and os.geteuid() == 0:
            note(f"Users reach it with JOBYARD_HOME={place.home}")
    return 0


def _describe(status: DaemonStatus) -> str:
    if status["running"]:
        first = f"The manager is running, as pid {status['pid']}."
    elif status["keepers"]:
        first = "The manager is stopped. Running jobs go on; waiting ones start when it does."
    elif status["shared"]:
        first = "The manager is not running; root starts it with `jobyard daemon start --shared`."
    else:
        first = "The manager is not running on this host; the next command that needs it starts it."
    facts = {
        "yard": status["home"] + (" (shared)" if status["shared"] else ""),
        "host": status["host"],
        "version": status["version"],
        "socket": status["running"] and status["socket"],
        "keeper": " ".join(map(str, status["keepers"])),
    }
    return "\n".join([first, *(safe(f"  {name + ':':<9}{value}") for name, value in facts.items() if value)])


def _run_shared(yard: Yard) -> int:
    from jobyard.client.launcher import foreground_launcher

    command = foreground_launcher(yard, warn)
    os.execv(command[0], command)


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
        "start|stop|restart|status|run|unit [OPTIONS]",
        "Starts or stops the manager. You seldom need to: the first command starts it.\n"
        "Stopping or restarting it disturbs no running job.",
        [
            "jobyard daemon status",
            "jobyard daemon restart    # after an upgrade",
            "jobyard daemon stop --kill-jobs",
            "sudo jobyard daemon start --shared",
        ],
        _add_arguments,
        _daemon,
    )
}
