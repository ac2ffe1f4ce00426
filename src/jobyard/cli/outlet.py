"""stdout, for a command that writes to it for a long time."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import sys
import threading
from collections.abc import Iterator

_ENDING_SIGNALS = {signal.SIGINT, signal.SIGTERM, signal.SIGHUP}


def write(text: str) -> None:
    sys.stdout.write(text)
    sys.stdout.flush()


def _wait_for(events: int) -> None:
    poller = select.poll()
    poller.register(sys.stdout, events)
    poller.poll()


def leave_with_the_reader() -> None:
    """Or `events --follow | head -1` would last until the next event, which may never come."""

    def watch() -> None:
        signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
        _wait_for(0)  # an error or a hang-up is always reported
        os._exit(128 + signal.SIGPIPE)

    threading.Thread(target=watch, daemon=True).start()


@contextlib.contextmanager
def uninterrupted() -> Iterator[None]:
    """For a short write and what must go with it. Signals work until there is room for that write."""
    _wait_for(select.POLLOUT)
    before = signal.pthread_sigmask(signal.SIG_BLOCK, _ENDING_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)
