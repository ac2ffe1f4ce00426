"""`jobyard console`."""

from __future__ import annotations

import argparse

from jobyard.yard import Yard

from . import parsing
from .parsing import Command, Parser, client, whole_number
from .terminal import note, warn

_HIGHEST_PORT = 65535


def _port(text: str) -> int:
    if (port := whole_number(text)) > _HIGHEST_PORT:
        raise argparse.ArgumentTypeError(f"a port is at most {_HIGHEST_PORT}")
    return port


def _add_arguments(parser: Parser) -> None:
    add = parser.add_argument
    add("--port", type=_port, metavar="N", help="0 for any that is free (default: 9627, or else any)")
    add("--no-browser", action="store_true", help="only print the address")


def _console(arguments: argparse.Namespace) -> int:
    from jobyard.console import server
    from jobyard.console.upstream import Upstream

    with server.listen(arguments.port) as listener:
        if not (snapshot := parsing.snapshot):
            client().daemon_start()
        has_browser, port = server.has_browser(), listener.getsockname()[1]

        def announce(address: str) -> None:
            print(address, flush=True)
            rights = "see the snapshot's jobs" if snapshot else "see and change your jobs"
            note(f"Whoever has this address can {rights}. Ctrl-C stops the console.")
            if not has_browser:
                note(f"From another machine, first run: ssh -N -L {port}:127.0.0.1:{port} THIS_HOST")

        upstream = Upstream(snapshot.yard if snapshot else Yard(), warn, is_live=not snapshot)
        server.serve(upstream, listener, has_browser and not arguments.no_browser, announce, warn)
    return 0


COMMANDS = {
    "console": Command(
        "[--port N] [--no-browser]",
        "Serves the web console on 127.0.0.1 until it is interrupted, and prints its address.\n"
        "The address holds a token, without which the console shows nothing. It acts with\n"
        "your rights.",
        ["jobyard console", "jobyard console --port 8000 --no-browser"],
        _add_arguments,
        _console,
    )
}
