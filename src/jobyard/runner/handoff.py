"""Starts the runner for an attempt that needs one, and reads its receipt.

The runner gets its orders on descriptor 3 and writes the receipt to descriptor 4. Both carry a format number,
because after an upgrade an old keeper starts a new runner. It tells of checkpoints in datagrams on
descriptor 5, and the keeper asks for them with signals.
"""

from __future__ import annotations

import _socket  # `socket` is slow to import
import contextlib
import errno
import fcntl
import json
import os
import resource
import select
import signal
import sys
import time
from collections.abc import Callable, Iterator
from typing import Any

from . import system
from .bootstrap import STANDARD_LIBRARY_ONLY, python_command
from .protocol import encode_line
from .spawn import IGNORED_BY_PYTHON, CannotStartError, Launch, grouping

FORMAT = 1
ORDERS, RECEIPT, NOTES = 3, 4, 5
# Blocked until the runner is ready for them, and harmless if it never is.
REQUEST_SIGNAL, EVICTION_SIGNAL = signal.SIGURG, signal.SIGWINCH

_HIGHEST_PARKING = 4096
_LARGEST_RECEIPT = 1 << 20
_LONGEST_LEDGER = 60_000
_LONGEST_REASON = 2000
_LARGEST_NOTE = 1 << 18
_TELLING_SECONDS = 5.0


def orders_of(attempt: int, launch: Launch, environment: dict[str, str]) -> bytes:
    return encode_line({"format": FORMAT, "attempt": attempt, "launch": launch, "environment": environment})


def start_runner(attempt: int, launch: Launch, environment: dict[str, str], notes: int) -> tuple[int, int]:
    """Returns its pid, and the descriptor for `read_receipt`."""
    own_environment = {**os.environ, system.TAG_VARIABLE: environment[system.TAG_VARIABLE]}
    files: list[int] = []
    try:
        files += (_nameless_file() for _ in range(2))
        os.pwrite(files[0], orders_of(attempt, launch, environment), 0)
        return _spawn("main", own_environment, [*files, notes], grouping(launch)), _parked(files[1])
    except OSError as error:
        message = f"cannot start the runner with {sys.executable}: {error.strerror}"
        raise CannotStartError("program", error.errno or errno.EIO, message) from None
    finally:
        for descriptor in files:
            os.close(descriptor)


def start_template(requests: int, notes: int) -> int:
    high = fcntl.fcntl(requests, fcntl.F_DUPFD_CLOEXEC, NOTES + 1)
    try:
        # The receipt's place is kept filled, so that no other file lands there.
        return _spawn("template", dict(os.environ), [high, notes, notes], {"setsid": True})
    finally:
        os.close(high)


def _spawn(module: str, environment: dict[str, str], files: list[int], options: dict[str, Any]) -> int:
    return os.posix_spawn(
        sys.executable,
        python_command(STANDARD_LIBRARY_ONLY, f"runner.sandbox.{module}", "runner"),
        environment,
        file_actions=[(os.POSIX_SPAWN_DUP2, *pair) for pair in zip(files, (ORDERS, RECEIPT, NOTES))],
        **options,
        setsigmask=(REQUEST_SIGNAL, EVICTION_SIGNAL),
        setsigdef=IGNORED_BY_PYTHON,
    )


def new_receipt() -> int:
    low = system.nameless_file()
    try:
        return _parked(low)
    finally:
        os.close(low)


def _nameless_file() -> int:
    low = system.nameless_file()
    try:
        return fcntl.fcntl(low, fcntl.F_DUPFD_CLOEXEC, NOTES + 1)
    finally:
        os.close(low)


def _parked(descriptor: int) -> int:
    """A copy above the soft limit on open files. Jobs inherit that limit, so it cannot simply be raised."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    try:
        resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
        return fcntl.fcntl(descriptor, fcntl.F_DUPFD_CLOEXEC, min(soft, _HIGHEST_PARKING))
    except (OSError, ValueError):
        return os.dup(descriptor)
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))


def read_receipt(descriptor: int) -> dict[str, Any] | None:
    """Closes the descriptor. None if the runner did not get as far as a whole receipt."""
    try:
        receipt = json.loads(os.pread(descriptor, _LARGEST_RECEIPT, 0))
    except (OSError, ValueError):
        return None
    finally:
        os.close(descriptor)
    return receipt if isinstance(receipt, dict) and receipt.get("format") == FORMAT else None


class Inbox:
    """The keeper's end of the notes, which all its runners share."""

    def __init__(self) -> None:
        self._reader, writer = _socket.socketpair(_socket.AF_UNIX, _socket.SOCK_DGRAM)
        self._reader.setblocking(False)
        self.for_runners = fcntl.fcntl(writer, fcntl.F_DUPFD_CLOEXEC, NOTES + 1)
        writer.close()

    def fileno(self) -> int:
        return self._reader.fileno()

    def notes(self) -> Iterator[dict[str, Any]]:
        with contextlib.suppress(BlockingIOError):
            while True:
                yield json.loads(self._reader.recv(_LARGEST_NOTE))


class Teller:
    """The runner's end. The disk has the truth, so a note that no keeper takes is dropped."""

    def __init__(self, attempt: int) -> None:
        self._attempt = attempt
        self._serial = 0

    def tell(self, kind: str, generation: int, reason: str, ledger: dict[str, Any]) -> None:
        self._serial += 1
        note = {"is": "checkpoint", "attempt": self._attempt, "serial": self._serial, "time": time.time()}
        note.update(kind=kind, generation=generation, reason=reason[:_LONGEST_REASON])
        if len(text := json.dumps(ledger, separators=(",", ":"))) <= _LONGEST_LEDGER:
            note["ledger"] = text
        with contextlib.suppress(OSError):
            if select.select([], [NOTES], [], _TELLING_SECONDS)[1]:
                os.write(NOTES, encode_line(note))


def listen_to_keeper(number: int, handle: Callable[[], None]) -> None:
    signal.signal(number, lambda *_: handle())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [number])
