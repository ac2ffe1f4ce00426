"""Reads a job's output files, while they grow if asked to."""

from __future__ import annotations

import contextlib
import os
from binascii import a2b_base64
from collections.abc import Callable, Iterable, Iterator
from functools import partial

from jobyard.clerk.output import read_part
from jobyard.errors import JobyardError
from jobyard.host import as_native

from .results import Ad
from .transport import Transport, with_query
from .waiting import Poller

_LAST_BYTES = 2000
_CHUNK = 1 << 20
_ANCHOR_BYTES = 256
_SHORTEST_PAUSE = 0.05
_LONGEST_PAUSE = 0.5
_RUNNING, _COMPLETED = 2, 4


class Output:
    """A job's `Out` or `Err`. Another user's is asked of the manager, which has it read as that user."""

    def __init__(self, transport: Transport, ad: Ad, stream: str) -> None:
        self.path = as_native(os.path.join(ad.get("Iwd", "/"), ad.get(stream) or os.devnull))
        self._transport = transport
        self._stream = stream
        self._route = f"/jobs/{ad['ClusterId']}.{ad['ProcId']}/output"
        self._is_own = ad.get("OwnerUid", os.geteuid()) == os.geteuid()
        self._position = 0
        self._anchor = b""
        self._cut_to = 0

    def read(self, offset: int, count: int) -> tuple[bytes, int] | None:
        """Also returns the file's size. None if there is no regular file."""
        if self._is_own:
            try:
                return read_part(self.path, offset, count)
            except OSError as error:
                raise JobyardError(f"cannot read {self.path}: {error.strerror}") from None
        query = {"stream": f"std{self._stream.lower()}", "offset": offset, "limit": count}
        part = self._transport.get(with_query(self._route, query))
        return None if part["size"] is None else (a2b_base64(part["data"]), part["size"])

    def last_lines(self, count: int) -> list[str]:
        """Empty if the file cannot be read."""
        with contextlib.suppress(JobyardError):
            if (whole := self.read(0, 0)) and (end := self.read(max(0, whole[1] - _LAST_BYTES), _LAST_BYTES)):
                return end[0].decode("utf-8", "surrogateescape").rstrip().splitlines()[-count:]
        return []

    def read_new(self, will_regrow: Callable[[], bool]) -> Iterator[bytes]:
        """Goes back if a new attempt has written something else over what was read."""
        end = None
        while (end is None or self._position < end) and (
            part := self.read(self._position - len(self._anchor), _CHUNK)
        ):
            if not part[0].startswith(self._anchor):
                # Cut back to a checkpoint, it will most likely grow again into what has been shown.
                if part[1] < self._position and will_regrow():
                    self._cut_to = self._cut_to or part[1]
                    return
                self._position, self._anchor, self._cut_to = min(self._cut_to, part[1]), b"", 0
                continue
            if not (chunk := part[0][len(self._anchor) :]):
                return
            end, self._cut_to = end or part[1], 0
            self._position += len(chunk)
            self._anchor = part[0][-_ANCHOR_BYTES:]
            yield chunk


def read_output(
    transport: Transport,
    ads: Iterable[Ad],
    streams: list[str],
    poller: Poller | None,
    warn: Callable[[str], None],
) -> Iterator[tuple[str, bytes]]:
    """Pieces of each job's `Out` or `Err`, with which it is. A poller follows each job to its end."""
    # Read in full first: a later page, asked for hours on, would restart a manager that was stopped.
    for ad in list(ads):
        job_id = f"{ad['ClusterId']}.{ad['ProcId']}"
        outputs = [(stream, Output(transport, ad, stream)) for stream in streams]
        tails = outputs[:1] if outputs[0][1].path == outputs[-1][1].path else outputs
        if "Iwd" not in ad:  # it is another user's: the manager says whose
            tails[0][1].read(0, 0)
        has_started, is_over = ad["NumJobStarts"] > 0, poller is None or ad["JobStatus"] == _COMPLETED
        if len(streams) == 1 and ad["ProcId"] == 0:
            _warn_if_nothing_to_show(
                job_id, tails[0][1], has_started, is_over, ad["JobStatus"] == _RUNNING, warn
            )
        pause = _SHORTEST_PAUSE
        while True:
            # Before the start, a file of that name is some other run's.
            for stream, tail in tails if has_started else ():
                for chunk in tail.read_new(partial(_checkpoints, None if is_over else poller, job_id)):
                    pause = _SHORTEST_PAUSE
                    yield stream, chunk
            if is_over or poller is None:
                break
            progress = poller.poll([job_id], pause)
            pause = min(_LONGEST_PAUSE, pause * 1.5)
            is_over = progress is not None and progress["settled"]
            if progress and not has_started and (is_over or not progress["counts"]["idle"]):
                has_started = poller.get(f"/jobs/{job_id}")["NumJobStarts"] > 0


def _checkpoints(poller: Poller | None, job_id: str) -> bool:
    return poller is not None and "CheckpointLedger" in poller.get(f"/jobs/{job_id}")


def _warn_if_nothing_to_show(
    job_id: str,
    output: Output,
    has_started: bool,
    is_over: bool,
    is_running: bool,
    warn: Callable[[str], None],
) -> None:
    path = output.path
    if path == os.devnull:
        warn(f"job {job_id} sends this output to {os.devnull}")
    elif is_over and not has_started:
        warn(f"job {job_id} has not started, so it has no output\n  `jobyard why {job_id}` says why")
    elif is_over and output.read(0, 0) is None and not os.path.exists(path):
        warn(f"the output of job {job_id}, {path}, is {'not there yet' if is_running else 'no longer there'}")
