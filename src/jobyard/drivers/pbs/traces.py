"""What the depot shows of tasks, where PBS keeps no record or prints none."""

from __future__ import annotations

import contextlib
import functools
import os
import shlex

from jobyard.runner import protocol
from jobyard.runner.node import layout
from jobyard.runner.protocol import Report

from ..contract import Phase, Verdict
from ..depot import Depot
from .records import Status

_RERUN = ".rerun"
_START_UP_SECONDS = 10  # PBS's clock for a job starts before ours


def noting_a_rerun(folder: str, index: str) -> str:
    """Shell for the batch script. `index` is shell for the task's number."""
    claim = layout.claim_path("", 0).removeprefix("/0")
    stem = f'{shlex.quote(folder)}/"{index}"'
    return f"[ ! -h {stem}{claim} ] || true >{stem}{_RERUN}"


class Traces:
    """The folders as they are at the first question about each."""

    def __init__(self, depot: Depot) -> None:
        self._depot = depot
        self._listings: dict[str, set[str]] = {}

    def look(self, token: str) -> set[str]:
        if token not in self._listings:
            self._listings[token] = set()
            with contextlib.suppress(OSError):
                self._listings[token] = set(os.listdir(self._depot.folder(token)))
        return self._listings[token]

    def is_claimed(self, token: str, index: int) -> bool:
        return os.path.basename(layout.claim_path("", index)) in self.look(token)

    def ending(self, token: str, index: int, seconds: int | None) -> Status | None:
        """Of a task that has left PBS with no record. None if its node left no sign of why."""
        if f"{index}{_RERUN}" in self.look(token):
            return Status(Phase.OVER, "requeued", Verdict.EVICTED)
        if not self.is_claimed(token, index):
            has_failed = layout.LOG in self.look(token) and self._depot.last_words(token)
            return Status(Phase.OVER, "", Verdict.FAILED) if has_failed else None
        if (receipt := self._interrupted.get(int(token.rpartition("-")[2]) + index)) is None:
            return None
        with contextlib.suppress(KeyError, TypeError):
            ran = receipt["time"] - receipt["started"]["time"]
            if seconds and ran >= seconds - min(_START_UP_SECONDS, seconds / 2):
                return Status(Phase.OVER, "at its walltime", Verdict.OUT_OF_TIME)
        # Had it been requeued, PBS would still have it, or it would have left the mark above.
        return Status(Phase.OVER, "by qdel or for a limit; PBS has no record of which", Verdict.CANCELLED)

    @functools.cached_property
    def _interrupted(self) -> dict[int, Report]:
        """By attempt, the receipts of nodes that were told to end by someone other than jobyard."""
        return {
            int(name.partition(".")[0]): report
            for name, report in self._depot.collect(set()).items()
            if report and report.get("cause") == protocol.LOST
        }
