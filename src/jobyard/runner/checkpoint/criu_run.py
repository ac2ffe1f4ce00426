"""One run of CRIU, held at the moment when the job's processes are whole and frozen."""

from __future__ import annotations

import contextlib
import errno
import os
import re
import select
import signal

from .. import system
from .namespace import LAST_PID, Namespace

# Stopping the processes by signal instead would be seen by their parents, and be undone by any SIGCONT.
_HOOK = f"""#!/bin/sh
case $CRTOOLS_SCRIPT_ACTION in post-dump | pre-resume)
    echo $$ >/proc/1/fd/4 && read -r pid </proc/1/fd/5 && echo "$pid" >{LAST_PID}
esac
"""
_OPTIONS = ("--no-default-config", "--file-locks", "--manage-cgroups=ignore", "--action-script=/proc/1/fd/3")
_NEEDED_SIGNALS = {signal.SIGKILL, signal.SIGSTOP, signal.SIGCHLD, signal.SIGALRM}
_RECHECK_SECONDS = 0.02
_SECONDS_TO_LET_GO = 60.0
_LOG_BYTES_READ = 1 << 16
_MOST_LINES_TOLD = 3
_LONGEST_LINE = 200
_HARMLESS = "Can't setup RLIMIT_NOFILE for self"
_HINTS = {
    r"link remap for /dev/shm/sem": "a job with a named semaphore cannot be saved; have multiprocessing fork",
    r"sk-inet|sk-tcp|sk-unix|sockets\.c": "a job with a connection to another process cannot be saved",
    r"nvidia|/dev/dri|/dev/kfd|\(chr 19[45]": "a job that uses a GPU cannot be saved",
    r"vdso": "this CRIU may be too old for the kernel",
}


class Hook:
    """The script that CRIU calls, and the pipes over which it says that it waits and is told to go on."""

    def __init__(self) -> None:
        script = system.nameless_file()
        os.write(script, _HOOK.encode())
        self.arrivals, arrive = os.pipe()
        self._orders, self.order = os.pipe()
        self.held = (script, arrive, self._orders)

    def clear(self) -> None:
        """Of what a killed run left."""
        for pipe in select.select([self.arrivals, self._orders], [], [], 0)[0]:
            os.read(pipe, 4096)


class CriuRun:
    def __init__(self, namespace: Namespace, hook: Hook, command: list[str], search_path: str) -> None:
        self._hook = hook
        self._code: int | None = None
        hook.clear()
        self._log = system.nameless_file()
        environment = {"PATH": search_path, "LC_ALL": "C"}
        try:
            self.pid = namespace.run([*command, *_OPTIONS], environment, [self._log] * 3, _ignore_signals)
        except BaseException:
            os.close(self._log)
            raise

    def reach_hook(self, seconds: float) -> int:
        """Returns the namespace's last pid. Raises OSError: EIO if it is CRIU that gave up."""
        if self._wait(seconds, [self._hook.arrivals]):
            return int(os.read(self._hook.arrivals, 64))
        raise self._failure(seconds)

    def finish(self, last_pid: int) -> None:
        os.write(self._hook.order, b"%d\n" % last_pid)
        self._wait(_SECONDS_TO_LET_GO, [])
        if self._code != 0:
            raise self._failure(_SECONDS_TO_LET_GO)

    def close(self) -> None:
        """The kernel thaws whatever a killed CRIU held."""
        if not self._has_exited():
            os.killpg(self.pid, signal.SIGKILL)
            os.waitpid(self.pid, 0)
        os.close(self._log)

    def _wait(self, seconds: float, pipes: list[int]) -> bool:
        # Turns are counted, and not the clock, which goes on while the job is suspended.
        for _ in range(int(seconds / _RECHECK_SECONDS)):
            if select.select(pipes, [], [], _RECHECK_SECONDS)[0]:
                return True
            if self._has_exited():
                break
        return False

    def _has_exited(self) -> bool:
        if self._code is None:
            try:
                pid, status = os.waitpid(self.pid, os.WNOHANG)
                self._code = os.waitstatus_to_exitcode(status) if pid else None
            except ChildProcessError:  # the runner reaped it
                self._code = 1
        return self._code is not None

    def _failure(self, seconds: float) -> OSError:
        if self._code is None:
            return OSError(errno.ETIMEDOUT, f"CRIU did not finish in {seconds:.0f} s")
        if self._code < 0:
            return OSError(errno.EINTR, f"CRIU was killed by signal {-self._code}")
        start = max(0, os.fstat(self._log).st_size - _LOG_BYTES_READ)
        log = os.pread(self._log, _LOG_BYTES_READ, start).decode(errors="replace")
        return OSError(errno.EIO, f"CRIU failed: {_telling_lines(log) or f'exit code {self._code}'}")


def _ignore_signals() -> None:
    """The order to stop goes to all a job's processes. It must not cut a dump short, or end it early."""
    for number in signal.valid_signals() - _NEEDED_SIGNALS:
        with contextlib.suppress(OSError):
            signal.signal(number, signal.SIG_IGN)
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, ())


def _telling_lines(log: str) -> str:
    """The first errors give the cause; the rest only pass it up."""
    errors = [error for error in re.findall(r"Error \((\S+)\): (.+)", log) if _HARMLESS not in error[1]]
    del errors[_MOST_LINES_TOLD:]
    lines = [text for _, text in errors] or log.strip().splitlines()[:_MOST_LINES_TOLD]
    told = "; ".join(line.strip()[:_LONGEST_LINE] for line in lines)
    hints = [hint for sign, hint in _HINTS.items() if re.search(sign, str(errors), re.IGNORECASE)]
    return f"{told} ({hints[0]})" if hints else told
