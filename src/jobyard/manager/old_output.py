"""Removes the captured output of jobs that were dropped from history."""

from __future__ import annotations

from jobyard.clerk.hiring import Clerk

from .chores import Chore
from .storeaccess import StoreAccess

_RUNS_AT_ONCE = 100


class OldOutput(Chore):
    def __init__(self, clerk: Clerk, access: StoreAccess, uid: int | None, directory: str) -> None:
        super().__init__(f"removing old output from {directory}", clerk)
        self._access = access
        self._uid = uid
        self._directory = directory

    def work(self) -> float | None:
        runs = self._access.read_blocking(
            lambda store: store.history.output_to_remove(self._uid, _RUNS_AT_ONCE)
        )
        if not runs:
            return None
        self.clerk.call("remove_output", self._directory, runs)
        self._access.write_blocking(lambda turn: turn.ledger.history.forget_output(runs))
        return 0.0
