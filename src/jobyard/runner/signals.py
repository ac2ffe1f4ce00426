"""The keeper is each job's parent, and programs signal their parents. That must not cost any job its work."""

from __future__ import annotations

import os
import signal
import threading
from collections.abc import Callable

from . import system
from .spawn import IGNORED_BY_PYTHON

_CANNOT_BE_SURVIVED = {
    signal.SIGKILL,
    signal.SIGSTOP,
    signal.SIGSEGV,
    signal.SIGBUS,
    signal.SIGFPE,
    signal.SIGILL,
}


def disarm() -> None:
    """To be called before any thread starts.

    Handlers, unlike ignoring, are not inherited, so this also undoes what the first command's shell ignored.
    """
    for number in signal.valid_signals() - _CANNOT_BE_SURVIVED - set(IGNORED_BY_PYTHON):
        signal.signal(number, lambda *_: None)
    signal.pthread_sigmask(signal.SIG_SETMASK, {signal.SIGTERM})


def on_termination(is_ours: Callable[[int], bool], shut_down: Callable[[], None]) -> None:
    """Calls `shut_down`, in another thread, at the first SIGTERM that cannot have come from a job."""

    def may_be_a_job(pid: int) -> bool:
        if is_ours(system.tag_of(pid) or 0):
            return True
        try:
            os.kill(pid, 0)
        except OSError as error:  # a sender that is already gone, such as /bin/kill, could be anyone's
            return isinstance(error, ProcessLookupError)
        return False

    def listen() -> None:
        while (sender := system.next_sender(signal.SIGTERM)) and may_be_a_job(sender):
            pass
        shut_down()

    threading.Thread(target=listen, daemon=True).start()
