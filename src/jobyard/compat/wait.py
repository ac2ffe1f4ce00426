"""`condor_wait`."""

from __future__ import annotations

import re
import sys
import time

from jobyard.cli.terminal import safe
from jobyard.errors import InputError

from . import userlog
from .flags import Arguments, Flag
from .tool import Tool

TYPE_CHECKING = False
if TYPE_CHECKING:
    from .tool import Warn

_BEGINNINGS = (userlog.SUBMIT, userlog.CLUSTER_SUBMIT)
_ENDS = (userlog.TERMINATE, userlog.ABORT, userlog.CLUSTER_REMOVE)
_STATUS_WORDS = {userlog.SUBMIT: "submitted", userlog.TERMINATE: "completed", userlog.ABORT: "aborted"}
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


class _Watch:
    def __init__(self, arguments: Arguments, wanted: tuple[int, ...]) -> None:
        self._wanted = wanted
        self._number = arguments.number("num")
        self._shows_status, self._echoes = "status" in arguments, "echo" in arguments
        self._unfinished: set[tuple[int, ...]] = set()
        self._ended: set[tuple[int, ...]] = set()

    def take(self, event: userlog.Event) -> None:
        job = event.cluster, event.proc, event.subproc
        if job[: len(self._wanted)] != self._wanted:
            return
        if event.type in _BEGINNINGS:
            self._unfinished.add(job)
            self._ended.discard(job)
        elif event.type in _ENDS:
            self._unfinished.discard(job)
            if event.type != userlog.CLUSTER_REMOVE:
                self._ended.add(job)
        if self._echoes:
            print("\n".join("\t".join(map(safe, line.split("\t"))) for line in event.text.splitlines()))
        if self._shows_status and (words := _status_words(event)):
            print(".".join(map(str, job)), words)

    def verdict(self) -> str | None:
        if self._number is None:
            return None if self._unfinished else "All jobs done."
        # The spelling is HTCondor's.
        return f"Specifed number of jobs ({self._number}) done." if len(self._ended) >= self._number else None


def _status_words(event: userlog.Event) -> str | None:
    if event.type == userlog.EXECUTE:
        return "executing on host " + safe(event.text.splitlines()[0].partition("host: ")[2])
    return _STATUS_WORDS.get(event.type)


def _job_number(text: str) -> tuple[int, ...]:
    if not re.fullmatch(r"[0-9]{1,10}(\.[0-9]{1,10}){0,2}", text):
        raise InputError(f"{text!r:.80} is not a job id\n  write 7 for a whole cluster, or 7.0 for one job")
    return tuple(map(int, text.split(".")))


def _wait(arguments: Arguments, warn: Warn) -> int:
    if len(arguments.operands) not in (1, 2):
        raise InputError("name one user log, and at most one job id")
    path, *job = arguments.operands
    watch, reader = _Watch(arguments, _job_number(job[0]) if job else ()), userlog.LogReader(path)
    seconds = arguments.number("wait")
    deadline = time.monotonic() + (float("inf") if seconds is None else seconds)
    pause = _SHORTEST_PAUSE
    while True:
        try:
            # All that is there comes before the verdict: a log that is used again has old ends at its start.
            for event in reader.new_events():
                watch.take(event)
                pause = _SHORTEST_PAUSE
        except OSError as error:
            if error.filename is None:
                raise
            print(safe(f"Couldn't open {path}: {error.strerror}"), file=sys.stderr)
            return 1
        verdict, left = watch.verdict(), deadline - time.monotonic()
        if verdict or left <= 0:
            print(verdict or "Time expired.")
            return 0 if verdict else 1
        sys.stdout.flush()
        time.sleep(min(pause, left))
        pause = min(pause * 1.5, _LONGEST_PAUSE)


TOOLS = {
    "condor_wait": Tool(
        "[FLAGS] LOG [CLUSTER | CLUSTER.PROC]",
        "Waits until the jobs in a user log have completed or been removed, whatever their exit codes.",
        [
            Flag("-w[ait] SECONDS", "give up after this long, and exit with 1"),
            Flag("-n[um] N", "wait for only N jobs to end"),
            Flag("-s[tatus]", "print each submission, start and end"),
            Flag("-e[cho]", "print each event"),
        ],
        _wait,
    )
}
