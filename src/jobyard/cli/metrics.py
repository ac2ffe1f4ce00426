"""`jobyard metrics`."""

from __future__ import annotations

import argparse
import contextlib
import re
import signal
import sys

from jobyard.errors import InputError

from .parsing import Command, Parser, client, whole_number
from .terminal import note

_LAST_PORT = 65535
_LONGEST_TOKEN = 1000


def _add_arguments(parser: Parser) -> None:
    parser.add_argument(
        "--port", type=whole_number, metavar="N", help="serve them on loopback; 0 picks a port"
    )
    parser.add_argument("--token-file", metavar="FILE", help="serve only those who send this bearer token")


def _token_in(path: str) -> bytes:
    try:
        with open(path, "rb") as file:
            token = file.read(2 * _LONGEST_TOKEN).strip()
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from None
    if not re.fullmatch(b"[!-~]{1,%d}" % _LONGEST_TOKEN, token):
        raise InputError(
            f"{path} has no token\n  it must be one word of up to {_LONGEST_TOKEN} ASCII characters"
        )
    return token


def _metrics(arguments: argparse.Namespace) -> int:
    if arguments.port is None:
        if arguments.token_file is not None:
            raise InputError("--token-file goes with --port")
        sys.stdout.buffer.write(client().metrics().encode())
        return 0
    if arguments.port > _LAST_PORT:
        raise InputError(f"--port must be from 0 to {_LAST_PORT}")
    from jobyard.client.exporter import ADDRESS, Exporter

    token = None if arguments.token_file is None else _token_in(arguments.token_file)
    with Exporter(arguments.port, client().metrics, token) as server, contextlib.suppress(KeyboardInterrupt):
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        print(f"http://{ADDRESS}:{server.server_address[1]}/metrics", flush=True)
        if token is None:
            note("Every user of this machine can read them; --token-file prevents that.")
        server.serve_forever(poll_interval=3600)
    return 0


COMMANDS = {
    "metrics": Command(
        "[--port N [--token-file FILE]]",
        "Prints metrics in Prometheus's format, or serves them. It never starts the manager.",
        ["jobyard metrics", "jobyard metrics --port 9810 --token-file ~/.metrics-token"],
        _add_arguments,
        _metrics,
    )
}
