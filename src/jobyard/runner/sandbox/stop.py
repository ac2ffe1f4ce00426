"""The order to stop, which comes as a signal at any moment."""

from __future__ import annotations

import contextlib
import os
import select
import signal
import time
from collections.abc import Iterator

from ..handoff import EVICTION_SIGNAL, listen_to_keeper


class Interrupted(BaseException):
    """Not an Exception, so that no handler of errors in a library swallows it."""


class Stop:
    def __init__(self, stop_signal: int) -> None:
        self.since: float | None = None
        """When it was asked for, on the monotonic clock."""
        self.is_to_be_evicted = self.was_signalled = False
        """An eviction is left to the runner. A signal has reached all the job's processes too."""
        self._interrupts = False
        self._wakeups, writer = os.pipe()
        os.set_blocking(writer, False)
        signal.set_wakeup_fd(writer, warn_on_full_buffer=False)
        signal.signal(signal.SIGCHLD, lambda *_: None)
        numbers = {stop_signal, signal.SIGTERM, signal.SIGHUP, signal.SIGINT}
        for number in numbers - {signal.SIGKILL, signal.SIGSTOP, signal.SIGCONT, signal.SIGCHLD}:
            signal.signal(number, self._on_signal)
        listen_to_keeper(EVICTION_SIGNAL, self._on_eviction)

    def _on_eviction(self) -> None:
        self.is_to_be_evicted = True
        if self._interrupts:
            self._begin()

    def _on_signal(self, *_: object) -> None:
        self.was_signalled = True
        self._begin()

    def _begin(self) -> None:
        if self.since is None:
            self.since = time.monotonic()
            if self._interrupts:
                raise Interrupted

    @contextlib.contextmanager
    def interrupting(self) -> Iterator[None]:
        """For slow work that may be dropped at any point."""
        self._interrupts = True
        try:
            if self.since is not None or self.is_to_be_evicted:
                raise Interrupted
            yield
        finally:
            self._interrupts = False

    def pause(self, seconds: float | None, *also: int) -> None:
        """Returns early if a child has exited or a stop was asked for since the last call, or for `also`."""
        if self._wakeups in select.select([self._wakeups, *also], [], [], seconds)[0]:
            os.read(self._wakeups, 4096)
