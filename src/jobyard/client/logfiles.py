"""Events straight from HTCondor's log files, with no manager."""

import contextlib
import glob
import heapq
import os
import stat
import time
from collections.abc import Callable, Iterator, Sequence
from itertools import islice
from typing import Any

from jobyard.errors import InputError, JobyardError
from jobyard.logs.follow import Follower, check_pattern
from jobyard.logs.follow.cursor import FROM_A_PIPE, Cursors, markers_of
from jobyard.logs.follow.follower import PATIENCE
from jobyard.logs.follow.patterns import Patterns, is_literal, tidy
from jobyard.logs.follow.reading import Reading, cut_message, damage_messages, is_cut_event
from jobyard.logs.follow.trust import RefusedError, check_mode, owner_name, problem_of
from jobyard.logs.parse import Logged, parse
from jobyard.model.events import iso_time

_BATCH = 1000
_MERGED_BYTES = 4 << 20  # read ahead from all the logs together

Events = list[dict[str, Any]]
Warn = Callable[[str], None]


class UnreadLogError(JobyardError):
    """Comes after the events of all the other logs. A warning has given each reason."""


def read_logs(
    patterns: Sequence[str], *, follow: bool, after: str | None, on_warning: Warn
) -> Iterator[Events]:
    """Pipes come first. The files' events are merged by time, and each file's stay in their order."""
    paths = list(dict.fromkeys(map(absolute, patterns)))
    pipes = [path for path in paths if _is_pipe(path)]
    files = [path for path in paths if path not in pipes]
    for pattern in files:
        check_pattern(pattern)
    markers = {} if after is None else markers_of(after)
    if after is not None and pipes:
        raise InputError(f"{pipes[0]} is a pipe, which cannot be resumed from a cursor\n  save it to a file")
    follower = Follower(files, markers, notify=follow, patience=PATIENCE if follow else 0)
    with contextlib.closing(follower):
        if after is not None and not follower.catalog.series:
            raise InputError(
                "that cursor is of other log files\n  name the same files as when it was printed"
            )
        _look(follower)
        for missing in _missing(files, follower.paths()):
            if not follow:
                raise InputError(f"{missing}\n  check the path, or wait for it with --follow")
            on_warning(f"{missing} yet")
        unread = []
        for path in pipes:
            try:
                yield from _read_pipe(path, on_warning)
            except (OSError, RefusedError) as error:
                on_warning(f"{path} {problem_of(error)}")
                unread.append(path)
        yield from _read_files(follower, follow and bool(files), on_warning)
        unread += follower.catalog.problems
    if unread:
        more = f" and {len(unread) - 1} more" if unread[1:] else ""
        raise UnreadLogError(f"events are missing: {unread[0]}{more} could not be read")


def absolute(pattern: str) -> str:
    if not pattern:
        raise InputError("a log's path cannot be empty")
    if pattern.startswith("~") and not os.path.lexists(pattern):  # quoting kept the shell from doing it
        pattern = os.path.expanduser(pattern)
    if pattern.startswith("/"):
        return pattern
    try:
        here = os.getcwd()
    except OSError as error:
        raise InputError(f"{pattern}: the working directory cannot be used: {error.strerror}") from None
    path = os.path.join(here, pattern)
    return path if is_literal(path) else os.path.join(glob.escape(here), pattern)


def _missing(patterns: list[str], found: set[str]) -> Iterator[str]:
    """`found` includes the directories that cannot be listed."""
    for pattern in patterns:
        if is_literal(pattern):
            is_broken_link = os.path.islink(pattern) and not os.path.exists(pattern)
            if is_broken_link or found.isdisjoint({tidy(pattern), os.path.dirname(tidy(pattern))}):
                yield f"{pattern} does not exist"
        else:
            alone = Patterns([pattern])
            if not any(alone.match(path) or (alone.search(path) and os.path.isdir(path)) for path in found):
                yield f"{pattern} matches no file"


def _is_pipe(path: str) -> bool:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return False
    # A shell may give a here-document as a file that has no name.
    return stat.S_ISFIFO(status.st_mode) or (stat.S_ISREG(status.st_mode) and not status.st_nlink)


def _as_dict(event: Logged, cursor: str, file: str, owner: str) -> dict[str, Any]:
    return {
        "cursor": cursor,
        "time": iso_time(event.time),
        "source": "log",
        "job": f"{event.cluster}.{event.proc}",
        "type": event.type,
        "owner": owner,
        "file": file,
        "attrs": event.attrs,
    }


def _read_pipe(path: str, warn: Warn) -> Iterator[Events]:
    descriptor = os.open(path, os.O_RDONLY | os.O_NONBLOCK)  # a FIFO may have no writer to wait for
    try:
        status = os.fstat(descriptor)
        check_mode(status)
        os.set_blocking(descriptor, True)
        offset, data, owner, path = 0, b"", owner_name(status.st_uid), tidy(path)
        while more := os.read(descriptor, 1 << 18):
            data += more
            items, consumed = parse(data, offset, time.time())
            offset, data = offset + consumed, data[consumed:]
            for message in damage_messages(items):
                warn(f"{path} {message}")
            if events := [
                _as_dict(one, FROM_A_PIPE, path, owner) for one in items if isinstance(one, Logged)
            ]:
                yield events
        if is_cut_event(data):
            warn(f"{path} {cut_message(offset)}")
        elif not offset:
            warn(f"{path} is a pipe that nothing was written to")
    finally:
        os.close(descriptor)


def _look(follower: Follower) -> list[str]:
    waiting = follower.look()
    while follower.is_surveying():  # so that the merge has every file
        waiting = follower.look()
    return waiting


def _read_files(follower: Follower, follow: bool, warn: Warn) -> Iterator[Events]:
    while True:
        if waiting := _look(follower):
            yield from _merged(follower, waiting, warn)
        follower.catalog.take_markers()
        _pass_on_notices(follower, warn)
        if follow:
            follower.wait(None)
        elif follower.is_caught_up():
            follower.tell_of_cuts()
            return _pass_on_notices(follower, warn)


def _pass_on_notices(follower: Follower, warn: Warn) -> None:
    for notice in follower.catalog.take_notices():
        warn(notice.message)


def _merged(follower: Follower, waiting: list[str], warn: Warn) -> Iterator[Events]:
    def entries(series: str) -> Iterator[tuple[Logged, Reading, str, str]]:
        for reading in follower.read(series, size):
            file, owner = follower.name_of(reading.log), owner_name(reading.log.uid)
            for event in reading.events:
                yield event, reading, file, owner

    cursors, size = Cursors(follower.catalog), follower.share(_MERGED_BYTES, len(waiting))
    merged = heapq.merge(*map(entries, sorted(waiting)), key=lambda entry: entry[0].time)
    while events := [
        _as_dict(event, cursors.after(reading.log, reading.position_after(event)), file, owner)
        for event, reading, file, owner in islice(merged, _BATCH)
    ]:
        _pass_on_notices(follower, warn)
        yield events
