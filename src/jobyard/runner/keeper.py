"""The keeper: a small detached process that is the parent of a user's local jobs, and outlives the manager.

All its imports happen at start, so that upgrading the package cannot disturb it.
"""

from __future__ import annotations

import contextlib
import fcntl
import functools
import json
import os
import resource
import select
import signal
import socket
import sys
import time
from collections.abc import Callable

from . import protocol, signals, system
from .attempt import NEVER
from .journal import Journal
from .supervisor import Supervisor

# While lanes feed themselves, reports are gathered this long, so that one commit covers many jobs.
_GATHER_SECONDS = 0.02
# This many in that time are a flood, in which each commit takes CPU from the jobs. It is gathered for longer.
_FLOOD, _FLOOD_SECONDS = 24, 0.1
# A result that the manager has not committed after this long is made durable here instead.
_SYNC_SECONDS = 0.5
_FIRST_CONTACT_SECONDS = 30.0
_LINGER_SECONDS = 1.0
_LONGEST_SLEEP = 3600.0


class Keeper:
    def __init__(self, directory: str, yard_id: str) -> None:
        self._wake_reader, self._wake_writer = os.pipe()
        os.set_blocking(self._wake_writer, False)
        self._journal = Journal(os.path.join(directory, protocol.JOURNAL))
        self._tags = protocol.Tags(directory, yard_id)
        self._jobs = Supervisor(self._tags, self._journal, self._wake)
        self._listener = socket.socket(socket.AF_UNIX)
        self._manager: socket.socket | None = None
        self._greeted = False
        self._received = bytearray()
        self._unsent = bytearray()
        self._gathering_since = self._send_at = NEVER
        self._sync_at = NEVER
        self._leave_at = time.monotonic() + _FIRST_CONTACT_SECONDS
        self._is_asked_to_shut_down = False
        self._shutting_down = False
        self._orders: dict[str, Callable[..., None]] = {
            "hello": self._hello,
            "offer": self._jobs.offer,
            "open": self._jobs.open,
            "revoke": self._jobs.revoke,
            "stop": self._jobs.stop,
            "evict": self._jobs.evict,
            "checkpoint": self._jobs.request_checkpoint,
            "noted": self._jobs.forget_notes,
            "suspend": functools.partial(self._jobs.set_suspended, suspended=True),
            "continue": functools.partial(self._jobs.set_suspended, suspended=False),
            "limit": self._jobs.limit,
            "forget": self._forget,
            "quit": self._quit,
        }

    def serve(self) -> None:
        """Expects to be in the keeper's directory, whose whole path may be too long for a socket address."""
        signal.set_wakeup_fd(self._wake_writer, warn_on_full_buffer=False)
        signals.on_termination(self._tags.is_ours, self._ask_to_shut_down)
        self._jobs.recover()
        with contextlib.suppress(FileNotFoundError):
            os.unlink(protocol.SOCKET)
        self._listener.bind(protocol.SOCKET)
        self._listener.listen()
        os.chdir("/")
        while (wake_at := self._do_what_is_due()) is not None:
            self._wait(wake_at)

    def _do_what_is_due(self) -> float | None:
        """Returns when to wake at the latest, or None when it is time to exit."""
        now = time.monotonic()
        wake_at = self._jobs.advance(now)
        self._report(now)
        if now >= self._sync_at:
            self._sync_at = NEVER
            self._make_durable()
        if not self._jobs.is_running_jobs and (self._manager is None or self._shutting_down):
            if now >= self._leave_at:
                if self._make_durable() or self._shutting_down:
                    return None
                self._leave_at = now + _LINGER_SECONDS
            wake_at = min(wake_at, self._leave_at)
        return min(wake_at, self._send_at, self._sync_at)

    def _wait(self, wake_at: float) -> None:
        poller = select.poll()
        poller.register(self._wake_reader, select.POLLIN)
        poller.register(self._listener, select.POLLIN)
        poller.register(self._jobs.inbox, select.POLLIN)
        if self._manager:
            poller.register(self._manager, select.POLLIN | (select.POLLOUT if self._unsent else 0))
        ready = dict(poller.poll(1000 * min(max(0.0, wake_at - time.monotonic()), _LONGEST_SLEEP)))
        from_manager = ready.get(self._manager.fileno(), 0) if self._manager else 0
        if self._wake_reader in ready:
            os.read(self._wake_reader, 4096)
        # Exits are noted before orders, so that a job which has finished is not taken for stopped. Lanes move
        # on after orders, so that a revoked offer is not started.
        exited = self._jobs.reap()
        if self._jobs.inbox.fileno() in ready or any(attempt.has_runner for attempt in exited):
            self._jobs.take_notes()
        if from_manager & ~select.POLLOUT:
            self._receive()
        if self._is_asked_to_shut_down and not self._shutting_down:
            self._shut_down()
        self._jobs.follow_exits(exited)
        if from_manager & select.POLLOUT:
            self._send()
        if self._listener.fileno() in ready:
            self._hang_up()
            self._manager = self._listener.accept()[0]
            self._manager.setblocking(False)

    def _wake(self) -> None:
        with contextlib.suppress(BlockingIOError):
            os.write(self._wake_writer, b"\0")

    def _ask_to_shut_down(self) -> None:
        self._is_asked_to_shut_down = True
        self._wake()

    def _make_durable(self) -> bool:
        if not self._jobs.has_uncommitted_ends:
            return True
        if not self._journal.is_whole:
            self._jobs.rewrite_journal()
        self._journal.sync()
        return self._journal.is_whole

    def _report(self, now: float) -> None:
        jobs = self._jobs
        if not jobs.outbox:
            jobs.outbox_is_urgent = False
            return
        self._gathering_since = min(self._gathering_since, now)
        patience = _FLOOD_SECONDS if len(jobs.outbox) >= _FLOOD else _GATHER_SECONDS
        self._send_at = self._gathering_since + patience
        if jobs.outbox_is_urgent or now >= self._send_at:
            if self._greeted:
                self._unsent += protocol.encode_line(jobs.outbox)
                self._send()
            if jobs.has_uncommitted_ends:
                self._sync_at = min(self._sync_at, now + _SYNC_SECONDS if self._greeted else now)
            jobs.outbox, jobs.outbox_is_urgent = [], False
            self._gathering_since = self._send_at = NEVER

    def _send(self) -> None:
        try:
            if self._manager:
                del self._unsent[: self._manager.send(self._unsent)]
        except BlockingIOError:
            pass
        except OSError:
            self._hang_up()

    def _receive(self) -> None:
        try:
            chunk = self._manager.recv(1 << 18) if self._manager else b""
        except OSError:
            chunk = b""
        if not chunk:
            self._hang_up()
            return
        self._received += chunk
        if b"\n" in chunk:
            *lines, self._received = self._received.split(b"\n")
            for line in lines:
                for verb, *arguments in json.loads(line):
                    if not (self._shutting_down and verb in ("offer", "open")):
                        self._orders[verb](*arguments)

    def _hang_up(self) -> None:
        if self._manager:
            self._manager.close()
            self._sync_at = time.monotonic()
            if not self._shutting_down:
                self._leave_at = self._sync_at + _LINGER_SECONDS
        self._manager, self._greeted = None, False
        self._received.clear()
        self._unsent.clear()

    def _hello(self, settings: dict[str, object]) -> None:
        self._greeted = True
        self._jobs.hello(settings)

    def _forget(self, attempts: list[int]) -> None:
        self._jobs.forget(attempts)
        self._sync_at = time.monotonic() + _SYNC_SECONDS if self._jobs.has_uncommitted_ends else NEVER
        if not self._journal.is_whole:
            self._jobs.rewrite_journal()

    def _quit(self) -> None:
        if not self._jobs.is_running_jobs:
            self._shut_down()

    def _shut_down(self) -> None:
        self._shutting_down = True
        self._leave_at = 0.0
        self._jobs.shut_down()


def main() -> None:
    directory, yard_id, open_files = sys.argv[-3:]
    resource.setrlimit(
        resource.RLIMIT_NOFILE, (int(open_files), resource.getrlimit(resource.RLIMIT_NOFILE)[1])
    )
    if os.fork():
        return  # so that the keeper is no child of the manager
    os.chdir(directory)
    lock = os.open(protocol.LOCK, os.O_RDWR | os.O_CREAT, 0o600)
    try:
        fcntl.lockf(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except (BlockingIOError, PermissionError):
        return
    signals.disarm()
    system.adopt_orphans()
    Keeper(directory, yard_id).serve()
