"""Reads a job's output files, while they grow if asked to."""

from __future__ import annotations

import contextlib
import os
import stat
from collections.abc import Callable, Iterable, Iterator

from jobyard.errors import JobyardError

from .command import as_native
from .results import Ad
from .waiting import Poller

_LAST_BYTES = 2000
_CHUNK = 1 << 20
_ANCHOR_BYTES = 256
_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 0.5
_COMPLETED = 4


def output_path(ad: Ad, attribute: str) -> str:
    return as_native(os.path.join(ad["Iwd"], ad.get(attribute) or os.devnull))


def last_lines(path: str, count: int) -> list[str]:
    """Empty if the file cannot be read."""
    with contextlib.suppress(OSError):
        if os.path.isfile(path):
            with open(path, "rb") as file:
                file.seek(max(0, os.path.getsize(path) - _LAST_BYTES))
                return (
                    file.read(_LAST_BYTES).decode("utf-8", "surrogateescape").rstrip().splitlines()[-count:]
                )
    return []


class Tail:
    def __init__(self, path: str) -> None:
        self._path = path
        self._position = 0
        self._anchor = b""

    def read_new(self) -> Iterator[bytes]:
        """Starts again from the top if a new attempt has written something else over what was read."""
        try:
            if not stat.S_ISREG(os.stat(self._path).st_mode):
                return
            with open(self._path, "rb") as file:
                file.seek(self._position - len(self._anchor))
                if file.read(len(self._anchor)) != self._anchor:
                    self._position, self._anchor = file.seek(0), b""
                end = os.fstat(file.fileno()).st_size
                while self._position < end and (chunk := file.read(_CHUNK)):
                    self._position += len(chunk)
                    self._anchor = (self._anchor + chunk)[-_ANCHOR_BYTES:]
                    yield chunk
        except FileNotFoundError:
            return
        except OSError as error:
            raise JobyardError(f"cannot read {self._path}: {error.strerror}") from None


def read_output(
    ads: Iterable[Ad], streams: list[str], poller: Poller | None, warn: Callable[[str], None]
) -> Iterator[tuple[str, bytes]]:
    """Pieces of each job's `Out` or `Err`, with which it is. A poller follows each job to its end."""
    # Read in full first: a later page, asked for hours on, would restart a manager that was stopped.
    for ad in list(ads):
        job_id = f"{ad['ClusterId']}.{ad['ProcId']}"
        paths = {output_path(ad, stream): stream for stream in reversed(streams)}
        tails = [(stream, Tail(path)) for path, stream in reversed(paths.items())]
        has_started, is_over = ad["NumJobStarts"] > 0, poller is None or ad["JobStatus"] == _COMPLETED
        if len(streams) == 1 and ad["ProcId"] == 0:
            _warn_if_nothing_to_show(job_id, next(iter(paths)), has_started, is_over, warn)
        pause = _SHORTEST_PAUSE
        while True:
            # Before the start, a file of that name is some other run's.
            for stream, tail in tails if has_started else ():
                for chunk in tail.read_new():
                    pause = _SHORTEST_PAUSE
                    yield stream, chunk
            if is_over or poller is None:
                break
            progress = poller.poll([job_id], pause)
            pause = min(_LONGEST_PAUSE, pause * 1.5)
            is_over = progress is not None and progress["settled"]
            if progress and not has_started and (is_over or not progress["counts"]["idle"]):
                has_started = poller.get(f"/jobs/{job_id}")["NumJobStarts"] > 0


def _warn_if_nothing_to_show(
    job_id: str, path: str, has_started: bool, is_over: bool, warn: Callable[[str], None]
) -> None:
    if path == os.devnull:
        warn(f"job {job_id} sends this output to {os.devnull}")
    elif is_over and not has_started:
        warn(f"job {job_id} has not started, so it has no output\n  `jobyard why {job_id}` says why")
    elif is_over and not os.path.exists(path):
        warn(f"the output of job {job_id}, {path}, is no longer there")
