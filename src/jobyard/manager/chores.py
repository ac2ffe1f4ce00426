"""Work on one user's files, done through a clerk by a thread of its own, so that a hang harms nobody else."""

from __future__ import annotations

import logging
import threading
import time
from collections.abc import Callable
from typing import Generic, TypeVar

from jobyard.clerk.hiring import Clerk
from jobyard.errors import JobyardError

log = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS = 0.1
_LONGEST_RETRY_SECONDS = 60.0
_CLERK_IDLE_SECONDS = 30.0


class Chore(threading.Thread):
    def __init__(self, name: str, clerk: Clerk) -> None:
        super().__init__(name=name, daemon=True)
        self.clerk = clerk
        self.problem: str | None = None
        self._news = threading.Event()
        self._is_finished = self._is_working = False

    def work(self) -> float | None:
        """Returns after how many seconds it must be done again, news or no news."""
        raise NotImplementedError

    @property
    def is_busy(self) -> bool:
        return self._is_working or self._news.is_set()

    def notice(self) -> None:
        self._news.set()

    def finish(self) -> None:
        self._is_finished = True
        self._news.set()
        self.clerk.dismiss()

    def run(self) -> None:
        pause: float | None = None
        retry = _FIRST_RETRY_SECONDS
        while True:
            if not self._news.wait(_CLERK_IDLE_SECONDS if pause is None else pause) and pause is None:
                self.clerk.dismiss()
                self._news.wait()
            self._is_working = True
            self._news.clear()
            if self._is_finished:
                self.clerk.dismiss()
                return
            try:
                pause, retry, self.problem = self.work(), _FIRST_RETRY_SECONDS, None
            except Exception as error:
                if str(error) != self.problem and not self._is_finished:
                    log.warning("%s: %r", self.name, str(error), exc_info=not isinstance(error, JobyardError))
                self.problem = str(error)
                self.clerk.dismiss()
                time.sleep(_FIRST_RETRY_SECONDS)
                pause, retry = retry, min(_LONGEST_RETRY_SECONDS, 2 * retry)
            self._is_working = False


C = TypeVar("C", bound=Chore)


class PerUser(Generic[C]):
    """A user's chore starts with its first news."""

    def __init__(self, make: Callable[[int | None], C]) -> None:
        self.chores: dict[int | None, C] = {}
        self._make = make

    def notice(self, uid: int | None) -> None:
        if uid not in self.chores:
            self.chores[uid] = self._make(uid)
            self.chores[uid].start()
        self.chores[uid].notice()

    def finish(self) -> None:
        for chore in self.chores.values():
            chore.finish()
