"""Removes from a user's spool what belongs to no attempt and no unfinished job."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Collection

from jobyard.clerk.hiring import Clerk, ClerkError
from jobyard.runner.checkpoint.plan import SPOOL_PREFIX
from jobyard.runner.sandbox.spool import ATTEMPT_PREFIX, JOB_PREFIX

from .chores import Chore

_ATTEMPT = re.compile(ATTEMPT_PREFIX + r"([0-9]{1,18})")
_JOB = re.compile(JOB_PREFIX + r"([0-9]{1,9}\.[0-9]{1,9})")
_CHECKPOINTS = re.compile(SPOOL_PREFIX + r"([0-9]{1,9}\.[0-9]{1,9}-[0-9]{1,9})")


def may_hold_anything(spool: str) -> bool:
    """Spares most starts of the manager a clerk."""
    try:
        return bool(os.listdir(spool))
    except PermissionError:
        return os.stat(spool).st_nlink != 2  # each subdirectory adds a link
    except OSError:
        return False


class Sweeper(Chore):
    """To be given notice when the spool may hold an orphan. Without that the disk is left alone."""

    def __init__(
        self,
        clerk: Clerk,
        spool: str,
        live_attempts: Callable[[], Collection[int]],
        is_unfinished: Callable[[str], bool],
    ) -> None:
        """`is_unfinished` is asked of a job's id, or of the name of its checkpoints' folder."""
        super().__init__(f"sweeping {spool}", clerk)
        self._spool = spool
        self._live_attempts = live_attempts
        self._is_unfinished = is_unfinished

    def work(self) -> None:
        # Listed before asking: an attempt is in the store before its directory is made, so whatever is in
        # the list and not in the answer is over for good.
        orphans = self._orphans(self.clerk.call("list_spool", self._spool))
        failures = self.clerk.call("sweep", self._spool, orphans) if orphans else {}
        self.clerk.dismiss()
        if failures:
            raise ClerkError(f"cannot remove {min(failures)}: {failures[min(failures)]}")

    def _orphans(self, names: list[str]) -> list[str]:
        attempts = {name: int(match[1]) for name in names if (match := _ATTEMPT.fullmatch(name))}
        jobs = {
            name: match[1]
            for name in names
            if (match := _JOB.fullmatch(name) or _CHECKPOINTS.fullmatch(name))
        }
        live = set(self._live_attempts()) if attempts else set()
        return [name for name in attempts if attempts[name] not in live] + [
            name for name in jobs if not self._is_unfinished(jobs[name])
        ]
