"""A clerk: a short-lived process that touches a user's files for the manager, as that user.

Its stdin is a socket. Each line on it is `[verb, arguments]`, and is answered by `{"result": ...}` or
`{"error": text}`. It exits when the socket closes.
"""

from __future__ import annotations

import json
import os
import socket
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from jobyard.drivers.envoy import Envoy
    from jobyard.logs.follow import Follower
    from jobyard.logs.schedd import ScheddFollower

    from .userlogs import LogWriter


class _Desk:
    """The verbs. Each imports what it needs, since one clerk uses few of them."""

    _log_writer: LogWriter
    _follower: Follower
    _schedd: ScheddFollower
    _envoy: Envoy

    def __init__(self, channel: socket.socket) -> None:
        self._channel = channel

    def open_journal(self, path: str, yard_id: str) -> None:
        from .userlogs import LogWriter

        self._log_writer = LogWriter(path, yard_id)

    def write_logs(self, entries: list[list[Any]], settled: int, stuck: list[str]) -> object:
        from .userlogs import Entry

        return self._log_writer.write([Entry(*entry) for entry in entries], settled, stuck)

    def send_mail(self, address: str, items: list[dict[str, Any]]) -> tuple[str, bool] | None:
        from .mail import MailError, send

        try:
            send(address, items)
        except MailError as error:
            return str(error), error.permanent
        return None

    def follow(self, patterns: list[str], markers: dict[str, Any]) -> None:
        from jobyard.logs.follow import Follower

        self._follower = Follower(patterns, markers)

    def next_batch(self, wait: bool) -> object:
        if wait:
            self._follower.wait(None, [self._channel.fileno()])
        return self._follower.poll()

    def survey_schedd(self, spool: str, history: str | None) -> str | None:
        from jobyard.logs.schedd import survey

        return survey(spool, history)

    def follow_schedd(self, *arguments: Any) -> None:
        from jobyard.logs.schedd import ScheddFollower

        self._schedd = ScheddFollower(*arguments)

    def next_jobs(self) -> object:
        return self._schedd.next_batch(self._channel.fileno())

    def list_spool(self, spool: str) -> list[str]:
        from .sweep import names_in

        return names_in(spool)

    def sweep(self, spool: str, names: list[str]) -> dict[str, str]:
        from .sweep import remove

        return remove(spool, names)

    def remove_output(self, directory: str, runs: list[list[int]]) -> None:
        from .old_output import remove_output

        remove_output(directory, runs)

    def read_file(self, path: str, offset: int, count: int) -> tuple[str, int] | None:
        from base64 import b64encode

        from .output import read_part

        part = read_part(path, offset, count)
        return part and (b64encode(part[0]).decode(), part[1])

    def read_nodes(self, site: list[Any], orders: list[dict[str, Any]]) -> object:
        from .workflows import read_nodes

        return read_nodes(site, orders)

    def write_reports(self, order: dict[str, Any]) -> list[str]:
        from .workflow_reports import write_reports

        return write_reports(order)

    def envoy(self, verb: str, *arguments: Any) -> object:
        """A cluster's commands and files; `drivers/envoy.py` has the verbs."""
        from jobyard.drivers.envoy import Envoy

        if verb == "open":
            self._envoy = Envoy.open(*arguments)
            return None
        return getattr(self._envoy, verb)(*arguments)

    def ask_collector(self, words: list[str], variables: dict[str, str], seconds: float) -> object:
        from .collector import ask_collector

        return ask_collector(words, variables, seconds)

    def reach_keeper(self, directory: str, yard_id: str, open_files: int) -> socket.socket:
        from .keepers import reach_keeper

        return reach_keeper(directory, yard_id, open_files, f"{directory}/keeper.log")


def _answer(desk: _Desk, verb: str, arguments: list[Any]) -> tuple[dict[str, Any], socket.socket | None]:
    try:
        result = getattr(desk, verb)(*arguments)
    except OSError as error:
        return {
            "error": ": ".join(str(part) for part in (error.filename, error.strerror or error) if part)
        }, None
    except Exception as error:
        return {"error": repr(error)}, None
    return ({"result": None}, result) if isinstance(result, socket.socket) else ({"result": result}, None)


def main() -> None:
    channel = socket.socket(fileno=os.dup(0))
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    desk = _Desk(channel)
    try:
        for line in channel.makefile("rb"):
            reply, enclosed = _answer(desk, *json.loads(line))
            if enclosed:
                socket.send_fds(channel, [b" "], [enclosed.fileno()])
            channel.sendall(json.dumps(reply).encode() + b"\n")
    except (OSError, ValueError):  # the manager died in the middle of a line
        return
