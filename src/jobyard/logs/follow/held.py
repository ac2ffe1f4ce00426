"""Keeps the logs that were read last open, so that the end of one can be read after it is deleted."""

import os
import time

from jobyard.logs.follow.catalog import Log

_MOST = 32
_SECONDS = 600  # an open file keeps its disk from being unmounted


class Held:
    def __init__(self) -> None:
        self._open: dict[Log, tuple[int, float]] = {}
        self.orphans: dict[Log, float] = {}  # those that no path leads to, and since when

    def get(self, log: Log) -> int:
        return self._open[log][0]

    def is_intact(self, log: Log) -> bool:
        try:
            return log in self._open and log.position.is_in(self.get(log))
        except OSError:  # NFS keeps no file for one host that another has deleted
            return False

    def hold(self, log: Log, descriptor: int) -> None:
        self.release(log)
        self._open[log] = os.dup(descriptor), time.monotonic() + _SECONDS
        if len(self._open) > _MOST:
            self.release(next(log for log in self._open if log not in self.orphans))

    def release(self, log: Log) -> None:
        self.orphans.pop(log, None)
        if log in self._open:
            os.close(self._open.pop(log)[0])

    def expire(self) -> None:
        now = time.monotonic()
        for log, (_, until) in list(self._open.items()):
            if until < now and log not in self.orphans and not log.is_tainted:
                self.release(log)

    def close(self) -> None:
        for log in list(self._open):
            self.release(log)
