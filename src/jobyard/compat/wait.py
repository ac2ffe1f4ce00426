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
    from jobyard.logs.parse import Logged

    from .tool import Warn

_BEGINNINGS = ("submit", "cluster_submit")
_ENDS = ("terminate", "abort", "cluster_remove")
_SIGNS_OF_LIFE = ("execute", "evict", "hold", "release")
_STATUS_WORDS = {"submit": "submitted", "terminate": "completed", "abort": "aborted"}
_SHORTEST_PAUSE, _LONGEST_PAUSE = 0.02, 0.5


class _Watch:
    def __init__(self, arguments: Arguments, wanted: tuple[int, ...]) -> None:
        self._wanted = wanted
        self._number = arguments.number("num")
        self._shows_status, self._echoes = "status" in arguments, "echo" in arguments
        self._unfinished: set[tuple[int, ...]] = set()
        self._ended: set[tuple[int, ...]] = set()

    def take(self, event: Logged, text: bytes) -> None:
        job = event.cluster, event.proc, event.attrs.get("Subproc", -1)
        if job[: len(self._wanted)] != self._wanted:
            return
        if event.type in _BEGINNINGS:
            self._unfinished.add(job)
            self._ended.discard(job)
        elif event.type in _ENDS:
            self._unfinished.discard(job)
            if event.type != "cluster_remove":
                self._ended.add(job)
        elif event.type in _SIGNS_OF_LIFE and job not in self._ended:  # its submission may be lost
            self._unfinished.add(job)
        if self._echoes:
            lines = (line.decode("utf-8", "surrogateescape") for line in text.splitlines())
            print("\n".join("\t".join(map(safe, line.split("\t"))) for line in lines))
        if self._shows_status and (words := _status_words(event)):
            print(".".join(map(str, job)), words)

    def verdict(self, is_damaged: bool) -> str | None:
        if self._number is None:
            # Damage may hide a job, so that there is no job is then no proof.
            return None if self._unfinished or (is_damaged and not self._ended) else "All jobs done."
        # The spelling is HTCondor's.
        return f"Specifed number of jobs ({self._number}) done." if len(self._ended) >= self._number else None


def _status_words(event: Logged) -> str | None:
    if event.type == "execute":
        return "executing on host " + safe(str(event.attrs.get("ExecuteHost", "")))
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
    pause, reported = _SHORTEST_PAUSE, 0
    while True:
        try:
            # All that is there comes before the verdict: a log that is used again has old ends at its start.
            for event, text in reader.new_events_with_text():
                watch.take(event, text)
                pause = _SHORTEST_PAUSE
        except OSError as error:
            if error.filename is None:
                raise
            print(safe(f"Couldn't open {path}: {error.strerror}"), file=sys.stderr)
            return 1
        for damage in reader.damage[reported:]:
            warn(f"{path}: skipped bytes {damage.start} to {damage.end}: {damage.problem}")
        reported = len(reader.damage)
        verdict, left = watch.verdict(reported > 0), deadline - time.monotonic()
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
