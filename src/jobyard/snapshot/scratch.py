"""Temporary places that vanish however the process ends, since they hold what a site may not reveal."""

from __future__ import annotations

import os
import shutil
import signal
import subprocess
import tempfile
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

# It acts only if its input ends with no line, which is when we were killed.
_SWEEPER = 'read line || { sleep 0.1; rm -rf -- "$1"; }'


class _Signalled(BaseException):
    pass


@contextmanager
def _unwinding_on_signals() -> Iterator[None]:
    """SIGTERM and SIGHUP run the clean-up, and then end the process as they would have."""
    if threading.current_thread() is not threading.main_thread():
        yield
        return
    taken = [n for n in (signal.SIGTERM, signal.SIGHUP) if signal.getsignal(n) == signal.SIG_DFL]
    owner, received = os.getpid(), []

    def unwind(number: int, frame: object) -> None:
        if os.getpid() != owner:  # a forked worker
            os._exit(128 + number)
        received.append(number)
        if len(received) == 1:
            raise _Signalled

    for number in taken:
        signal.signal(number, unwind)
    try:
        yield
    finally:
        for number in taken:
            if signal.getsignal(number) is unwind:
                signal.signal(number, signal.SIG_DFL)
        if received:
            signal.raise_signal(received[0])


@contextmanager
def removed_afterwards(path: Path) -> Iterator[Path]:
    quiet = subprocess.DEVNULL
    command = ["/bin/sh", "-c", _SWEEPER, "sh", str(path)]
    sweeper = subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=quiet, stderr=quiet, cwd="/", start_new_session=True
    )
    try:
        yield path
    finally:
        if path.is_dir():
            shutil.rmtree(path, ignore_errors=True)
        with suppress(OSError):
            path.unlink()
        sweeper.communicate(b"\n")


@contextmanager
def work_folder() -> Iterator[Path]:
    """Private, and under TMPDIR."""
    with (
        _unwinding_on_signals(),
        removed_afterwards(Path(tempfile.mkdtemp(prefix="jobyard-")).absolute()) as folder,
    ):
        yield folder
