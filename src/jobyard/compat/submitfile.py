"""Reads a submit file together with what `condor_submit`'s flags add to it."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Callable

from jobyard.client.command import as_text
from jobyard.client.submitting import read_file
from jobyard.errors import InputError
from jobyard.submit import Submission
from jobyard.submit.limits import MAX_FILE_BYTES
from jobyard.submit.messages import MistakeError, Place
from jobyard.submit.sources import split_lines
from jobyard.yard import Yard

from .flags import Arguments

_ASSIGNMENT = re.compile(r"\s*(\+?[\w.]+)\s*=(.*)", re.ASCII)
_QUEUE = re.compile(r"\s*queue(?![\w.])(?!\s*=)", re.IGNORECASE)


def read_submission(arguments: Arguments, new_cluster_id: Callable[[], int]) -> Submission:
    assignments = [word for word in arguments.operands if _is_assignment(word)]
    files = [word for word in arguments.operands if not _is_assignment(word)] + arguments.values("file")
    if len(files) > 1:
        raise InputError(f"{files[0]!r:.80} and {files[1]!r:.80} cannot both be the submit file\n  give one")
    appended = arguments.values("append")
    queues = [line for line in appended if _QUEUE.match(line)]
    queues += (" ".join(["queue", *given.values]) for given in arguments.given if given.name == "queue")
    inserted = [line for line in appended if not _QUEUE.match(line)]
    # As assignments they keep the file's line numbers true, and messages trace them to the command line.
    if all(map(_stands_alone, inserted)):
        assignments, inserted = assignments + inserted, []
    assignments += (f"batch_name={name}" for name in arguments.values("batch-name"))
    path = files[0] if files else os.devnull if "queue" in arguments else "-"
    if not (inserted or queues):
        return read_file(Yard(), path, assignments, new_cluster_id)
    name = "<stdin>" if path == "-" else path
    lines = _amended(name, _lines(path, name), inserted, queues)
    text = "\n".join(lines).encode("utf-8", "surrogateescape")
    return read_file(Yard(), path, assignments, new_cluster_id, text)


def _is_assignment(word: str) -> bool:
    return bool(_ASSIGNMENT.match(word)) and not os.path.isfile(word)


def _stands_alone(line: str) -> bool:
    """Whether the line is an assignment that does not build on the file's value for the same name."""
    found = _ASSIGNMENT.fullmatch(line)
    return found is not None and found[1].lower().removeprefix("+").removeprefix("my.") not in _macros_in(
        found[2]
    )


def _macros_in(text: str) -> list[str]:
    return re.findall(r"\$\w*\((?:my\.)?([\w.]+)", text.lower())


def _lines(path: str, name: str) -> list[str]:
    try:
        if path == "-":
            return split_lines(sys.stdin.buffer.read(MAX_FILE_BYTES + 1), name)
        with open(path, "rb") as file:
            return split_lines(file.read(MAX_FILE_BYTES + 1), name)
    except MistakeError as mistake:
        raise Place(name).error(mistake.cause, mistake.advice) from None


def _amended(name: str, lines: list[str], inserted: list[str], queues: list[str]) -> list[str]:
    first_queue = next((index for index, line in enumerate(lines) if _QUEUE.match(line)), len(lines))
    if queues and first_queue < len(lines):
        cause = "the file has a queue statement, and so has the command line"
        raise Place(name, first_queue + 1).error(cause, "remove one of the two")
    return [*lines[:first_queue], *map(as_text, inserted), *lines[first_queue:], *map(as_text, queues)]
