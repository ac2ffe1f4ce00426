"""Removes from the spool what belongs to no attempt and no unfinished job, in a thread of its own."""

from __future__ import annotations

import logging
import os
import re
import threading
from collections.abc import Callable, Collection

from jobyard.errors import JobyardError
from jobyard.runner.sandbox import trees
from jobyard.runner.sandbox.spool import ATTEMPT_PREFIX, JOB_PREFIX, clear

log = logging.getLogger(__name__)

_ATTEMPT = re.compile(ATTEMPT_PREFIX + r"([0-9]{1,18})")
_JOB = re.compile(JOB_PREFIX + r"([0-9]{1,9}\.[0-9]{1,9})")
_FIRST_RETRY_SECONDS = 1.0
_LONGEST_RETRY_SECONDS = 3600.0


class Sweeper(threading.Thread):
    def __init__(
        self, spool: str, live_attempts: Callable[[], Collection[int]], is_unfinished: Callable[[str], bool]
    ) -> None:
        super().__init__(name="sweeper", daemon=True)
        self._spool = spool
        self._live_attempts = live_attempts
        self._is_unfinished = is_unfinished
        self._complained_of: set[str] = set()
        self._news = threading.Event()

    def notice(self) -> None:
        """To be called when the spool may hold an orphan. Without it the disk is left alone."""
        self._news.set()

    def run(self) -> None:
        pause: float | None = None
        while True:
            self._news.wait(pause)
            self._news.clear()
            if self.sweep():
                pause = None
            else:
                pause = min(_LONGEST_RETRY_SECONDS, 2 * pause) if pause else _FIRST_RETRY_SECONDS

    def sweep(self) -> bool:
        """Returns whether nothing is left to try again."""
        try:
            spool = os.open(self._spool, trees.OPEN_DIRECTORY)
        except FileNotFoundError:
            return True
        except OSError as error:
            is_link = os.path.islink(self._spool)
            self._complain(self._spool, "it is a symbolic link" if is_link else error)
            return is_link
        try:
            # Listed before asking: an attempt is in the store before its directory is made, so whatever is
            # in the list and not in the answer is over for good.
            orphans = self._orphans(os.listdir(spool))
            return all([self._remove(name, spool) for name in orphans])  # noqa: C419  (each must be tried)
        except (JobyardError, OSError) as error:
            self._complain(self._spool, error)
            return False
        finally:
            os.close(spool)

    def _orphans(self, names: list[str]) -> list[str]:
        attempts = {name: int(match[1]) for name in names if (match := _ATTEMPT.fullmatch(name))}
        jobs = {name: match[1] for name in names if (match := _JOB.fullmatch(name))}
        live = set(self._live_attempts()) if attempts else set()
        return [name for name in attempts if attempts[name] not in live] + [
            name for name in jobs if not self._is_unfinished(jobs[name])
        ]

    def _remove(self, name: str, spool: int) -> bool:
        try:
            if name.startswith(JOB_PREFIX):
                # If the job is retried meanwhile, its attempt must find all its files or none.
                aside = f"{ATTEMPT_PREFIX}0"  # no attempt has this number
                trees.remove(aside, spool)
                os.rename(name, aside, src_dir_fd=spool, dst_dir_fd=spool)
                trees.remove(aside, spool)
            else:
                clear(name, spool)
        except OSError as error:
            self._complain(f"{self._spool}/{name}", error)
            return False
        return True

    def _complain(self, path: str, reason: object) -> None:
        if path not in self._complained_of:
            self._complained_of.add(path)
            log.warning("cannot sweep %s: %s", path, reason)
