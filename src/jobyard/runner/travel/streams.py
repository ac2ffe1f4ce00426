"""Keeps the access point's stdout and stderr files up with the node's."""

from __future__ import annotations

import contextlib
import fcntl
import os
from collections.abc import Iterator

from .chirp import Chirp

_TAIL = 4096
_SENT_AFRESH = 1 << 20  # a checkpoint may put back other contents in a stream this small


class Stream:
    """The runner and its parent both use it. Beside the file is a mark: how much is sent, and its tail."""

    def __init__(self, local: str, remote: str, mode: int) -> None:
        self.local = local
        self.remote = remote
        self._mode = mode
        self._mark = f"{os.path.dirname(local)}.sent"

    def fetch(self, chirp: Chirp) -> None:
        with contextlib.suppress(FileNotFoundError):
            chirp.fetch(self.remote, self.local)

    def begin(self, chirp: Chirp) -> None:
        """Once the file is as the job is to find it, which is empty or a part of what was fetched."""
        with self._locked(os.O_CREAT) as (mark, source):
            size = os.fstat(source).st_size
            self._send(
                chirp, mark, source, size if size > _SENT_AFRESH else 0, must_cut=True, is_durable=False
            )

    def send(self, chirp: Chirp, is_durable: bool = False) -> None:
        """Does nothing before `begin`."""
        if not os.path.exists(self._mark):
            return
        with self._locked(0) as (mark, source):
            if not (noted := os.pread(mark, 8 + _TAIL, 0)):
                return
            sent, tail = int.from_bytes(noted[:8], "big"), noted[8:]
            is_rewritten = os.pread(source, len(tail), sent - len(tail)) != tail
            if is_rewritten or is_durable or os.fstat(source).st_size > sent:
                self._send(chirp, mark, source, 0 if is_rewritten else sent, is_rewritten, is_durable)

    def _send(
        self, chirp: Chirp, mark: int, source: int, start: int, must_cut: bool, is_durable: bool
    ) -> None:
        with chirp.opened(self.remote, "wc", self._mode) as target:
            end = chirp.copy(source, target, start, os.fstat(source).st_size)
            if must_cut:
                chirp.call("ftruncate", target, end)
            if is_durable:
                chirp.call("fsync", target)
        noted = end.to_bytes(8, "big") + os.pread(source, min(end, _TAIL), max(0, end - _TAIL))
        os.pwrite(mark, noted, 0)
        os.ftruncate(mark, len(noted))

    @contextlib.contextmanager
    def _locked(self, flags: int) -> Iterator[tuple[int, int]]:
        with (
            open(os.open(self._mark, os.O_RDWR | flags, 0o600), "r+b") as mark,
            open(self.local, "rb") as source,
        ):
            fcntl.flock(mark, fcntl.LOCK_EX)
            yield mark.fileno(), source.fileno()
