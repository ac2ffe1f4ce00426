"""Hands bytes to another program, such as sendmail, with a deadline."""

from __future__ import annotations

import os
import selectors
import signal
import subprocess
import threading
import time
from collections.abc import Mapping, Sequence

from jobyard.printable import blanked
from jobyard.process_group import guarded_group, kill_group, wait_or_kill
from jobyard.runner.system import nameless_file
from jobyard.units import format_duration

_TAIL_BYTES = 500
_POLL_SECONDS = 0.05


class ProgramError(Exception):
    def __init__(self, message: str, exit_code: int | None = None) -> None:
        super().__init__(message)
        self.exit_code = exit_code


class Program:
    def __init__(
        self, words: Sequence[str], directory: str = "/", environment: Mapping[str, str] | None = None
    ) -> None:
        self._words, self._directory, self._environment = words, directory, environment
        self._lock = threading.Lock()
        self._group: int | None = None
        self._is_killed = False

    def feed(self, content: bytes, seconds: float) -> None:
        """Runs it with `content` as its input. Raises ProgramError unless it exits with 0 in time."""
        name = self._words[0]  # its arguments may be secret
        try:
            code, errors = self._run(content, time.monotonic() + seconds)
        except OSError as error:
            raise ProgramError(f"cannot run {name}: {error.strerror}") from None
        if code == 0:
            return
        if code is None:
            outcome = f"was killed after {format_duration(seconds)}"
        else:
            outcome = f"exited with code {code}" if code > 0 else f"was killed by signal {-code}"
        tail = blanked(errors.decode(errors="replace")).strip()
        raise ProgramError(f"{name} {outcome}" + (f": {tail}" if tail else ""), code)

    def kill(self) -> None:
        """Ends this run and any later one. It may be called from another thread."""
        with self._lock:
            self._is_killed = True
            if self._group is not None:
                kill_group(self._group)

    def _run(self, content: bytes, deadline: float) -> tuple[int | None, bytes]:
        # A file, not a pipe, so that our death cannot hand it half a line.
        with open(nameless_file(), "w+b") as source, guarded_group() as group:
            source.write(content)
            source.seek(0)
            try:
                with self._lock:
                    if self._is_killed:
                        return -signal.SIGKILL, b""
                    self._group = group
                    process = subprocess.Popen(
                        self._words,
                        stdin=source,
                        stdout=subprocess.DEVNULL,
                        stderr=subprocess.PIPE,
                        cwd=self._directory,
                        env=self._environment,
                        process_group=group,
                    )
                tail = _last_errors(process, deadline)
                return wait_or_kill(process, group, deadline - time.monotonic()), tail
            finally:
                with self._lock:
                    self._group = None


def _last_errors(process: subprocess.Popen[bytes], deadline: float) -> bytes:
    assert process.stderr
    tail = b""
    with process.stderr as errors, selectors.PollSelector() as selector:
        selector.register(errors, selectors.EVENT_READ)
        while time.monotonic() < deadline:
            # A child may hold the pipe open long after the exit.
            has_exited = process.poll() is not None
            if selector.select(0 if has_exited else _POLL_SECONDS):
                if not (chunk := os.read(errors.fileno(), 1 << 16)):
                    break
                tail = (tail + chunk)[-_TAIL_BYTES:]
            if has_exited:
                break
    return tail
