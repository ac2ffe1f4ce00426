"""Has a user's committed events copied to the files that their jobs name with `log`."""

from __future__ import annotations

import json
import logging
import time
from typing import NamedTuple

from jobyard.clerk.hiring import Clerk
from jobyard.model import lifecycle
from jobyard.model.ids import cluster_of, proc_of
from jobyard.model.job import HoldCode, Job, State
from jobyard.model.policy import Hold
from jobyard.store.backlogs import LogEntry
from jobyard.store.reader import Reader
from jobyard.store.turn import Turn
from jobyard.units import plural

from .chores import Chore
from .storeaccess import StoreAccess

log = logging.getLogger(__name__)

_BATCH = 2000
# Each batch costs three syncs, so a stream of events is gathered for a while.
_STREAM, _GATHER_SECONDS = 32, 0.1
_RETRY_SECONDS = 2.0
_LOCKED_RETRY_SECONDS = 0.1
_LOCK_PATIENCE_SECONDS = 60.0
_YOUNG_SECONDS = 60.0
_GIVE_UP_SECONDS = 7 * 86400


class _Failure(NamedTuple):
    message: str
    errno: int
    is_locked: bool
    is_the_yards: bool
    since: float

    def is_passing(self, now: float) -> bool:
        return self.is_locked and now < self.since + _LOCK_PATIENCE_SECONDS


class UserLogs(Chore):
    def __init__(
        self, clerk: Clerk, access: StoreAccess, uid: int | None, journal: str, yard_id: str
    ) -> None:
        super().__init__("writing user logs" + (f" of uid {uid}" if uid else ""), clerk)
        self.tried_up_to = 0
        """Every event up to this one is in its file, unless that file cannot be written."""
        self._access = access
        self._uid = uid
        self._journal = journal, yard_id
        self._cursor = 0
        self._stuck: dict[str, _Failure] = {}
        """Until these are tried again from their first event, their later ones must wait."""
        self._earlier: dict[str, _Failure] = {}
        self._retry_at = self._soonest_retry = 0.0

    def work(self) -> float | None:
        began = time.monotonic()
        is_retry = bool(self._stuck) and began >= self._retry_at
        if is_retry:
            self._cursor, self._earlier, self._stuck = 0, self._stuck, {}
        known = set(self._stuck)
        while entries := self._access.read_blocking(self._next_entries):
            self._write(entries)
            self._deal_with(
                [entry for entry in entries if entry.path in self._stuck and entry.path not in known]
            )
            # A job is held only on a fresh failure: its log may have been mended since the last try.
            if any(entry.path in known for entry in entries):
                self._retry_at = self._soonest_retry
            self._cursor = entries[-1].seq
            self.tried_up_to = max(self.tried_up_to, self._cursor)
            if known and time.monotonic() >= self._retry_at:
                return 0.0
            if _STREAM <= len(entries) < _BATCH:
                time.sleep(_GATHER_SECONDS)
        now = time.monotonic()
        if self._stuck and not known:
            are_locked = all(failure.is_passing(now) for failure in self._stuck.values())
            cost = now - began if is_retry else 0.0
            self._soonest_retry = now + 10 * cost
            self._retry_at = now + max(_LOCKED_RETRY_SECONDS if are_locked else _RETRY_SECONDS, 50 * cost)
        if not self._stuck:
            self._earlier = {}
        return max(0.0, self._retry_at - now) if self._stuck else None

    def _next_entries(self, store: Reader) -> list[LogEntry]:
        def umask_of(key: int) -> int:
            cluster = store.cluster(cluster_of(key))
            umask = cluster.ad.get("JobUmask") if cluster else None
            return umask if type(umask) is int else 0o022

        return store.backlogs.to_log(self._uid, self._cursor, _BATCH, umask_of)

    def _write(self, entries: list[LogEntry]) -> None:
        entries = [entry for entry in entries if entry.path not in self._stuck]
        if not entries:
            return
        if not self.clerk.is_at_work:
            self.clerk.call("open_journal", *self._journal)
        rows = [
            (seq, path, umask, form, cluster_of(job), proc_of(job), kind, moment, json.loads(attrs))
            for seq, path, umask, form, job, kind, moment, attrs in entries
        ]
        failures = self.clerk.call("write_logs", rows, self._cursor, list(self._stuck))
        if written := [entry.seq for entry in entries if entry.path not in failures]:
            self._access.write_blocking(lambda turn: turn.ledger.backlogs.clear("log_backlog", written))
        for path in {entry.path for entry in entries if entry.path in failures}:
            message, number, is_locked, is_the_yards = failures[path]
            if path not in self._earlier:
                log.warning("cannot write %r for now: %r", path, message)
            since = self._earlier[path].since if path in self._earlier else time.monotonic()
            self._stuck[path] = _Failure(
                str(message)[:1000], int(number) % 4096, bool(is_locked), bool(is_the_yards), since
            )

    def _deal_with(self, unwritten: list[LogEntry]) -> None:
        now = time.monotonic()
        failures = {path: f for path, f in self._stuck.items() if not (f.is_the_yards or f.is_passing(now))}
        paths = {entry.job: entry.path for entry in unwritten if entry.path in failures}
        if not paths:
            return
        keys = self._access.read_blocking(
            lambda store: [k for k in paths if _must_wait(store.job(k), paths[k])]
        )
        too_old = time.time() - _GIVE_UP_SECONDS
        # A log that only now fails to take its old events gets at least another try.
        stale = [entry for entry in unwritten if entry.time < too_old and entry.path in self._earlier]

        def change(turn: Turn) -> None:
            for job in map(turn.job, keys):
                if _must_wait(job, path := paths[job.key]):
                    reason = f"cannot write the log file {path}: {failures[path].message}"
                    why = Hold(reason, HoldCode.CANNOT_WRITE_LOG, failures[path].errno)
                    turn.change(job, lifecycle.hold(job, why, turn.now))
            turn.ledger.backlogs.clear("log_backlog", (entry.seq for entry in stale))
            for path in {entry.path for entry in stale}:
                count = plural(sum(entry.path == path for entry in stale), "event")
                notice = f"{count} will be missing from {path}, which could not be written for a week"
                turn.ledger.add_notice(notice, turn.now, self._uid)

        if keys or stale:
            self._access.write_blocking(change)


def _must_wait(job: Job | None, path: str) -> bool:
    """A job must not run unrecorded, but one that is well under way is not stopped: its events can wait."""
    if job is None or job.log_path() != path:
        return False
    if job.state is State.RUNNING:
        return bool(job.get("JobCurrentStartDate") > time.time() - _YOUNG_SECONDS)
    # One that runs after others may be waiting for the very job that makes the log's directory.
    return job.state is State.IDLE and not job.is_gated and not job.is_deferred
