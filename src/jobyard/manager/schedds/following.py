"""Keeps the copy of one schedd's jobs up to date, in a thread of its own."""

from __future__ import annotations

import contextlib
import functools
import logging
import os
import pwd
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from jobyard.clerk.hiring import Clerk
from jobyard.store.database import DamagedStoreError
from jobyard.store.mirror import Mirror, remove_mirror
from jobyard.store.mirror_reader import MirrorPool
from jobyard.store.sources import Schedd, Source

from ..chores import Chore
from .merging import MARKERS, Merger
from .vetting import News, vetted

log = logging.getLogger(__name__)

_WARNINGS_SHOWN = 20
_SECONDS_A_COMMIT = 0.5


@functools.lru_cache(maxsize=4096)
def _uid_of_name(name: str) -> int | None:
    with contextlib.suppress(KeyError, ValueError):
        return pwd.getpwnam(name).pw_uid
    return None


class Following(Chore):
    def __init__(
        self, clerk: Clerk, source: Source, schedd: Schedd, path: str, check_room: Callable[[], None]
    ) -> None:
        super().__init__(f"following {source.name}", clerk)
        self.source = source
        self.pool: MirrorPool | None = None
        self.files = 0
        self.totals = {"queued": 0, "finished": 0}
        self.is_caught_up = self.has_caught_up_once = False
        self.updated: float | None = None
        self.problem_with_files: str | None = None
        self.notices: list[str] = []
        self._schedd = schedd
        self._path = path
        self._check_room = check_room
        self._mirror: Mirror | None = None
        self._ahead: Future[News] | None = None
        self._damaged: MirrorPool | None = None
        self._is_discarded = False

    def discard(self) -> None:
        self._is_discarded = True
        self.finish()
        remove_mirror(self._path)

    def rebuild(self, damaged: MirrorPool) -> None:
        """For a reader that found damage. The thread may be waiting for the clerk."""
        self._damaged = damaged
        self.clerk.dismiss()
        self.notice()

    def run(self) -> None:
        try:
            super().run()
        finally:
            self._close()
            if self._is_discarded:
                remove_mirror(self._path)

    def _close(self) -> None:
        pool, mirror, self.pool, self._mirror = self.pool, self._mirror, None, None
        if pool:
            pool.close()
        if mirror:
            mirror.close()

    def _uid_of_owner(self, owner: Any) -> int | None:
        if not self.source.is_trusted or self.source.uid is None:
            return self.source.uid
        return _uid_of_name(owner) if type(owner) is str else None

    def work(self) -> float:
        try:
            if self.pool and self.pool is self._damaged:
                raise DamagedStoreError(self._path, "a reader says so")
            self._take_in_a_change()
        except DamagedStoreError:
            self._close()
            remove_mirror(self._path)
            self.has_caught_up_once = self.is_caught_up = False
            self._note(["the yard's copy of its jobs was damaged, so the schedd's files are read again"])
            self._wait_for_clerk_to_go()
        except BaseException:
            self.is_caught_up = False
            self._wait_for_clerk_to_go()
            raise
        return 0.0

    def _wait_for_clerk_to_go(self) -> None:
        self.clerk.dismiss()
        if self._ahead:
            self._ahead.exception()
            self._ahead = None
            self.clerk.dismiss()

    def _take_in_a_change(self) -> None:
        if (mirror := self._mirror) is None:
            os.makedirs(os.path.dirname(self._path), 0o700, exist_ok=True)
            mirror = self._mirror = Mirror(self._path, self._uid_of_owner)
            self.totals, self.pool = mirror.totals(), MirrorPool(self._path)
        if not self.clerk.is_at_work:
            state = mirror.sources.markers(MARKERS), mirror.queued_ids()
            self.clerk.call("follow_schedd", self._schedd.spool, self._schedd.history, *state)
        news, merger = self._next(), Merger(mirror)
        deadline = time.monotonic() + _SECONDS_A_COMMIT
        with mirror.transaction():
            merger.take_in(news)
            # Each commit writes a page of every index for each owner and batch, so an import makes few.
            while not news.is_whole or (not news.caught_up and time.monotonic() < deadline):
                merger.take_in(news := self._next())
        self.totals, self.files, self.problem_with_files = mirror.totals(), news.files, news.problem
        self.is_caught_up, self.updated = news.caught_up, time.time()
        self.has_caught_up_once |= news.caught_up

    def _next(self) -> News:
        ahead, self._ahead = self._ahead, None
        news = ahead.result() if ahead else vetted(self.clerk.call("next_jobs"))
        self._check_room()
        self._note(news.warnings)
        if not news.caught_up:  # the clerk reads on while this is stored
            self._ahead = Future()
            threading.Thread(target=self._ask, args=(self._ahead,), daemon=True).start()
        return news

    def _ask(self, answer: Future[News]) -> None:
        try:
            answer.set_result(vetted(self.clerk.call("next_jobs")))
        except Exception as error:
            answer.set_exception(error)

    def _note(self, warnings: list[str]) -> None:
        fresh = [warning for warning in warnings if warning not in self.notices][:_WARNINGS_SHOWN]
        for warning in fresh:
            log.warning("%s: %r", self.name, warning)
        self.notices = [*self.notices, *fresh][-_WARNINGS_SHOWN:]
