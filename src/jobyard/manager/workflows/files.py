"""Starts the chores that read and write each user's workflow files, when a commit calls for them."""

from __future__ import annotations

from collections.abc import Callable

from jobyard.clerk.hiring import Clerk, Clerks
from jobyard.config import Config
from jobyard.manager.chores import PerUser
from jobyard.manager.storeaccess import StoreAccess
from jobyard.store.turn import Turn

from .reading import Readers
from .reports import Reporter

_READING_PATIENCE = 120.0  # a clerk gives up on a file sooner, if it can
_WRITING_PATIENCE = 60.0


class WorkflowFiles:
    def __init__(self, access: StoreAccess, clerks: Clerks, config: Callable[[], Config]) -> None:
        self._readers: dict[int | None, Readers] = {}
        self._new_readers: Callable[[int | None], Readers] = lambda uid: Readers(
            lambda: Clerk(clerks, uid, _READING_PATIENCE), access, uid, config
        )
        self._reporters = PerUser(lambda uid: Reporter(Clerk(clerks, uid, _WRITING_PATIENCE), access, uid))

    def notice(self, turn: Turn) -> None:
        for work, uid in turn.workflow_files:
            if work == "report":
                self._reporters.notice(uid)
                continue
            if uid not in self._readers:
                self._readers[uid] = self._new_readers(uid)
            self._readers[uid].notice()

    def finish(self) -> None:
        for readers in self._readers.values():
            readers.finish()
        self._reporters.finish()
