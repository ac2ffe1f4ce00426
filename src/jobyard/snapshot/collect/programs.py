"""Runs other systems' programs, so that none outlasts its time or the snapshot."""

from __future__ import annotations

import os
import selectors
import shutil
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass

MOST_OUTPUT = 1 << 30
_MOST_STDERR = 8000
# Each line lists the process groups that run. Its input ends when this process does, by SIGKILL too.
_WATCHDOG = 'while read -r line; do last=$line; done; [ -z "$last" ] || kill -s KILL -- $last'
# Python may hold its global lock until a child's exec returns, which on a hung file system is never.
# The shell waits for a line, which comes once the watchdog knows of it.
_THROUGH_A_SHELL = ("/bin/sh", "-c", 'read -r go && exec "$@" </dev/null', "sh")


@dataclass(frozen=True)
class Outcome:
    """`exit_code` is None if the program was ended, and negative if a signal from elsewhere ended it."""

    exit_code: int | None
    stderr: bytes
    has_overflowed: bool = False


class Programs:
    def __init__(self) -> None:
        quiet = subprocess.DEVNULL
        self._watchdog = subprocess.Popen(
            ["/bin/sh", "-c", _WATCHDOG],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=quiet,
            stderr=quiet,
            cwd="/",
            start_new_session=True,
        )
        self._groups: set[int] = set()
        self._lock = threading.Lock()

    def close(self) -> None:
        """Kills what still runs."""
        with self._lock:
            self._watchdog.communicate()

    def run(
        self,
        argv: Sequence[str],
        env: Mapping[str, str],
        take: Callable[[bytes], object],
        has_time: Callable[[], bool],
        most: int = MOST_OUTPUT,
    ) -> Outcome:
        """Gives stdout to `take`. Raises FileNotFoundError or PermissionError if there is nothing to run."""
        environment = {**os.environ, "LC_ALL": "C", **env}
        program = shutil.which(argv[0], path=environment.get("PATH"))
        if program is None:
            if os.path.isabs(argv[0]) and os.path.isfile(argv[0]):
                raise PermissionError(f"this user may not run {argv[0]}")
            raise FileNotFoundError(f"{argv[0]} is not installed")
        with self._lock:
            if self._watchdog.returncode is not None:
                return Outcome(None, b"")
            process = subprocess.Popen(
                [*_THROUGH_A_SHELL, os.path.abspath(program), *argv[1:]],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
                cwd="/",
                env=environment,
                start_new_session=True,
            )
            self._groups.add(process.pid)
            self._tell_watchdog()
        try:
            assert process.stdin
            with suppress(BrokenPipeError), process.stdin:
                process.stdin.write(b"\n")
            has_exited, stderr, size = _listen(process, take, has_time, most)
        finally:
            self._end(process)
        if len(stderr) > _MOST_STDERR:  # cut at a line's end, since half a name could not be cleaned
            stderr = stderr[: stderr.rfind(b"\n", 0, _MOST_STDERR) + 1] + b"...\n"
        return Outcome(process.returncode if has_exited else None, stderr, size > most)

    def _tell_watchdog(self) -> None:
        assert self._watchdog.stdin
        with suppress(OSError, ValueError):
            self._watchdog.stdin.write("".join(f" -{group}" for group in self._groups).encode() + b"\n")

    def _end(self, process: subprocess.Popen[bytes]) -> None:
        """It is reaped last, since until then no other group can have its number."""
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGTERM)  # a debugger lets go of its process
        until = time.monotonic() + 0.3
        while not _has_exited(process) and time.monotonic() < until:
            time.sleep(0.01)
        with suppress(OSError):
            os.killpg(process.pid, signal.SIGKILL)
        with self._lock:
            self._groups.discard(process.pid)
            self._tell_watchdog()
        for pipe in filter(None, (process.stdout, process.stderr)):
            pipe.close()
        with suppress(subprocess.TimeoutExpired):  # it may be stuck in the kernel
            process.wait(0.5)


def _has_exited(process: subprocess.Popen[bytes]) -> bool:
    try:
        return os.waitid(os.P_PID, process.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT) is not None
    except ChildProcessError:  # whoever started us ignores SIGCHLD
        return True


def _listen(
    process: subprocess.Popen[bytes], take: Callable[[bytes], object], has_time: Callable[[], bool], most: int
) -> tuple[bool, bytes, int]:
    """Ends with the program, even if a child that it left behind holds the pipes open."""
    stderr, size, pause = b"", 0, 0.001
    with selectors.PollSelector() as selector:
        for pipe in filter(None, (process.stdout, process.stderr)):
            selector.register(pipe, selectors.EVENT_READ)
        while size <= most:
            has_exited = _has_exited(process)
            ready = selector.select(0 if has_exited else 0.1 if selector.get_map() else pause)
            if not selector.get_map():
                pause = min(0.1, 2 * pause)
            if has_exited and not ready:
                return True, stderr, size
            for key, _ in ready:
                if not (data := os.read(key.fd, 1 << 20)):
                    selector.unregister(key.fileobj)
                elif key.fileobj is process.stdout:
                    size += len(data)
                    take(data)
                elif len(stderr) <= _MOST_STDERR:
                    stderr += data
            if not has_time():
                break
    return False, stderr, size
