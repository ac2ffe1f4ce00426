"""Asks a PBS server, and tells an answer from the want of one. Exit codes alone do not."""

from __future__ import annotations

import contextlib
import math
import os
import pwd
import re
import time
from collections.abc import Iterator

from ..commands import Answer, CommandError, Commands
from .records import JobId, Listed, Record, parse_jobs, parse_records

_NO_ANSWER = re.compile(
    r"(cannot|could ?n.t) connect to (server|cluster)|connection (refused|reset|timed|table)|auth: |"
    r"communication fail|protocol (error|fail)|end of file|premature end|no free connections|no permission\.|"
    r"shutting down|system error|internal error|pbs_iff|error \(?[0-9]{5}\b",
    re.I,
)
_GONE = re.compile(r"unknown job id|job has finished", re.I)
# A node that cannot be reached is no reason to stop asking the server. A wish to stop is repeated.
_NOTHING_TO_DO = re.compile(rf"{_GONE.pattern}|invalid for (state|finished)|connect to MOM", re.I)
_NO_HISTORY = "not configured to maintain job history"
_UNKNOWN, _FINISHED = 153, 35  # exit codes
_HISTORY_SECONDS = 300.0
_IDS_A_QUERY, _IDS_A_COMMAND = 5000, 200


class Server:
    def __init__(self, commands: Commands) -> None:
        self._commands = commands
        self._had_no_history_at = -math.inf

    @property
    def has_history(self) -> bool:
        """An admin may turn it on, so a refusal is believed only for a while."""
        return time.monotonic() > self._had_no_history_at + _HISTORY_SECONDS

    def _ask(self, program: str, *words: str) -> Answer:
        """With history if there is any. If there is none, -x lists nothing at all, and exits with 0."""
        if self.has_history:
            answer = self._commands.run([program, "-x", *words])
            if _NO_HISTORY not in answer.errors:
                return heard(answer)
            self._had_no_history_at = time.monotonic()
        answer = self._commands.run([program, *words])
        if answer.code == _FINISHED:
            self._had_no_history_at = -math.inf
            answer = self._commands.run([program, "-x", *words])
        if _NO_HISTORY in answer.errors:
            raise CommandError(answer.complaint)
        return heard(answer)

    def listing(self, option: str) -> dict[str, Record]:
        """Of the server or its queues. Empty where they are hidden."""
        answer = heard(self._commands.run(["qstat", option, "-f"]))
        return {} if answer.code else parse_records(answer.output)

    def find(self, name: str) -> JobId | None:
        owner = []
        with contextlib.suppress(KeyError):
            owner = ["-u", pwd.getpwuid(os.getuid()).pw_name]
        return next(iter(ids_in(self._ask("qselect", *owner, "-N", name).checked())), None)

    def jobs(self, asked: list[JobId]) -> dict[int, Listed]:
        """Those that it still has, by number."""
        jobs: dict[int, Listed] = {}
        for host in {job.host for job in asked}:  # -E muddles ids that name their host differently
            for ids in _batches(sorted({job.whole() for job in asked if job.host == host}), _IDS_A_QUERY):
                # -E makes it one request. -w keeps a line break in a value from starting a line.
                answer = self._ask("qstat", "-f", "-w", "-t", "-E", *ids)
                found = parse_jobs(answer.output)
                some_are_gone = answer.code in (0, _UNKNOWN) and _GONE.search(answer.errors)
                if not (some_are_gone or (found and not answer.code)):
                    raise CommandError(answer.complaint if answer.errors else "qstat gave no full answer")
                jobs |= found
        return jobs

    def tell(self, command: list[str], ids: list[str], seconds: float = math.inf) -> None:
        for batch in _batches(ids, _IDS_A_COMMAND):
            answer = self._commands.run([*command, *batch], seconds=seconds)
            lines = list(filter(str.strip, answer.errors.splitlines()))
            if answer.code and not (lines and all(map(_NOTHING_TO_DO.search, lines))):
                raise CommandError(answer.complaint)


def heard(answer: Answer) -> Answer:
    if _NO_ANSWER.search(answer.errors):
        raise CommandError(answer.complaint)
    return answer


def ids_in(answer: Answer) -> list[JobId]:
    return list(filter(None, map(JobId.parse, answer.text.splitlines())))


def _batches(ids: list[str], size: int) -> Iterator[list[str]]:
    return (ids[start : start + size] for start in range(0, len(ids), size))
