"""Follows one schedd's files. It never writes, locks or talks to the schedd."""

from __future__ import annotations

import os
import select
import time
from typing import Any

from jobyard.logs.follow.inotify import Inotify

from .batch import Batch, Jobs
from .files import open_plain
from .history import History, parts_of
from .queue_log import QueueLog

QUEUE_LOG = "job_queue.log"

_POLL_SECONDS = 1.0  # for file systems that tell of no change
_SHORTEST_REST, _LONGEST_REST = 0.02, 1.0
_MOST_WARNINGS = 20


def _described(error: OSError) -> str:
    problem = f"{os.fsdecode(error.filename or '')} cannot be read: {error.strerror}"
    if isinstance(error, PermissionError):
        return f"{problem}\n  attach the pool as root, or as the account that runs its schedd"
    return problem


def _queue_log(spool: str) -> str:
    return spool if os.path.isfile(spool) else os.path.join(spool, QUEUE_LOG)


def _history(spool: str, history: str | None) -> str:
    return history or os.path.join(os.path.dirname(_queue_log(spool)), "history")


def survey(spool: str, history: str | None) -> str | None:
    """Why these are not a schedd's files, or None."""
    advice = "\n  `condor_config_val SPOOL HISTORY` prints the right paths"
    try:
        os.stat(spool)
        if history and os.path.isdir(history):
            return f"{history} is a directory, and --history takes the file{advice}"
        if os.path.isfile(spool):
            with open_plain(spool) as file:
                if not file.read(4).startswith(b"10"):
                    return f"{spool} is neither a spool directory nor a queue log{advice}"
        paths = parts_of(_history(spool, history))
    except OSError as error:
        return _described(error) + ("" if isinstance(error, PermissionError) else advice)
    paths += [_queue_log(spool)] * os.path.lexists(_queue_log(spool))
    problem = f"{spool} has no {QUEUE_LOG} and no history{advice}"
    for path in paths:
        try:
            open_plain(path).close()
        except OSError as error:
            problem = _described(error)
        else:
            return None
    return problem


class ScheddFollower:
    def __init__(
        self, spool: str, history: str | None, markers: dict[str, Any], queued: list[list[int]]
    ) -> None:
        """`markers` and `queued`, the jobs in the queue, are as earlier batches left them."""
        self._warnings: list[str] = []
        shown = {(cluster, proc) for cluster, proc in queued}
        self._queue = QueueLog(_queue_log(spool), shown, self._warnings.append)
        self._history = History(_history(spool, history), markers, self._warnings.append)
        self._is_history_named = history is not None
        self._inotify = Inotify(True)
        self._queue_problem: OSError | None = None
        self._standing: tuple[int, str | None] | None = None
        self._is_caught_up = False
        self._woke = time.monotonic()

    def close(self) -> None:
        self._queue.close()
        self._inotify.close()

    def next_batch(self, interrupt: int) -> Batch:
        """Once it has caught up, it waits for news, or for the descriptor to be readable."""
        while True:
            was_caught_up, standing = self._is_caught_up, self._standing
            is_interrupted = was_caught_up and self._wait(interrupt)
            batch = self.poll()
            has_news = any(jobs.entries for jobs in (batch.left, batch.queued, batch.recorded))
            has_news |= bool(batch.markers or batch.warnings) or standing != self._standing
            if has_news or is_interrupted or not (was_caught_up and batch.caught_up):
                return batch

    def _wait(self, interrupt: int) -> bool:
        # A busy schedd's changes are gathered, so that following it takes at most half the time.
        rest = min(max(time.monotonic() - self._woke, _SHORTEST_REST), _LONGEST_REST)
        select.select([interrupt], [], [], rest)
        watched = [each for each in (interrupt, self._inotify.descriptor) if each >= 0]
        ready = select.select(watched, [], [], _POLL_SECONDS)[0]
        self._woke = time.monotonic()
        return interrupt in ready

    def poll(self) -> Batch:
        queue, history = self._queue, self._history
        for path in (queue.path, history.path):
            self._inotify.watch(os.path.dirname(path))
        while list(self._inotify.changes()):
            pass
        # The schedd writes a job's history before it logs that the job is gone, so the log is read first.
        if not queue.has_changes:
            try:
                queue.read()
                self._queue_problem = None
            except OSError as error:
                self._queue_problem = error
        left, renewed, queued = queue.take()
        is_whole = not queue.has_changes
        recorded, markers, self._is_caught_up = history.read() if is_whole else (Jobs([], []), {}, False)
        self._standing = files, problem = history.files + (not self._queue_problem), self._problem()
        warnings, self._warnings[:] = self._warnings[:_MOST_WARNINGS], []
        return Batch(
            left, renewed, queued, recorded, markers, is_whole, self._is_caught_up, files, problem, warnings
        )

    def _problem(self) -> str | None:
        if error := self._history.problem or self._queue_problem:
            return _described(error)
        if self._is_history_named and not self._history.files and self._is_caught_up:
            return f"there is no file {self._history.path} yet"
        return None
