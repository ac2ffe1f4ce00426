"""Takes turns among the logs that have news, and hands their events over together with the markers."""

import os
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from jobyard.logs.follow.catalog import Catalog, Log, Notice
from jobyard.logs.follow.lookout import RETRY_SECONDS, TICK, Lookout, signature_of
from jobyard.logs.follow.patterns import Patterns
from jobyard.logs.follow.reading import Followed, Reading, StrayedError, cut_message, read, skip_tainted
from jobyard.logs.follow.tracker import Tracker
from jobyard.logs.follow.trust import ABSENT, RefusedError, check_mode, open_log, problem_of

PATIENCE = 3.0
_MOST_EVENTS = 2000
_MOST_BYTES = 2 << 20
_LEAST_CHARGE = 2 << 10  # against those bytes, for a read that finds little
_SMALLEST_READ, _LARGEST_READ = 4 << 10, 128 << 10
_ORPHAN_SECONDS = 60


class Batch(NamedTuple):
    events: list[Followed]
    notices: list[Notice]
    markers: dict[str, Any | None]
    caught_up: bool
    files: int


class Follower:
    """Store all of a batch in one commit. If that fails, make a new follower from the markers stored before.

    `patience` is the seconds allowed to a writer that is late, or to a file that looks stale."""

    def __init__(
        self, patterns: list[str], markers: dict[str, Any], *, notify: bool = True, patience: float = PATIENCE
    ) -> None:
        self._patterns = Patterns(patterns)
        self._patience = patience
        # Until when zeros may yet be filled in, and the size of the file when they were found.
        self._zeros = WeakKeyDictionary[Log, tuple[float, int]]()
        self._cut = WeakKeyDictionary[Log, None]()  # those that end within an event
        self.catalog = Catalog(markers, self._patterns.match)
        self._lookout = Lookout(notify)
        self._tracker = Tracker(self._patterns, self.catalog, self._lookout, patience)

    def poll(self) -> Batch:
        events: list[Followed] = []
        waiting, allowance = self.look(), _MOST_BYTES
        size = self.share(_LARGEST_READ * 2, len(waiting))
        while waiting:
            for series in waiting:
                for reading in self.read(series, size):
                    events += reading.followed(self.name_of(reading.log))
                    allowance -= max(_LEAST_CHARGE, len(reading.data))
                    if not reading.is_last or len(events) >= _MOST_EVENTS or allowance <= 0:
                        break
                if len(events) >= _MOST_EVENTS or allowance <= 0:
                    return self._batch(events)
            waiting = self._waiting()
        return self._batch(events)

    def _batch(self, events: list[Followed]) -> Batch:
        catalog = self.catalog
        return Batch(
            events, catalog.take_notices(), catalog.take_markers(), self.is_caught_up(), len(catalog.at)
        )

    @staticmethod
    def share(total: int, among: int) -> int:
        return max(_SMALLEST_READ, min(_LARGEST_READ, total // max(1, among)))

    def is_surveying(self) -> bool:
        """Whether the last look had more files before it than one turn allows."""
        return self._tracker.is_behind

    def paths(self) -> set[str]:
        """Those that have been found, and those that are remembered."""
        return {*self._tracker.paths(), *self.catalog.series, *self.catalog.problems}

    def is_caught_up(self) -> bool:
        """A survey that is put off, in a large directory, does not count."""
        return self._tracker.seconds_to_survey() != 0 and not self._waiting() and not self._lookout.is_behind

    def tell_of_cuts(self) -> None:
        for log in list(self._cut):
            self._tell_of_cut(log)

    def wait(self, timeout: float | None, wake: Sequence[int] = ()) -> None:
        tracker = self._tracker
        limits = [
            timeout,
            tracker.seconds_to_survey(),
            0 if self._waiting() else None,
            TICK if tracker.held.orphans else None,
        ]
        self._lookout.wait(min((limit for limit in limits if limit is not None), default=None), wake)

    def close(self) -> None:
        self._lookout.close()
        self._tracker.held.close()

    def look(self) -> list[str]:
        """The series that may have new events."""
        self._tracker.look()
        return self._waiting()

    def _waiting(self) -> list[str]:
        return [series for series in self._tracker.due if not self._tracker.is_doubted(series)]

    def name_of(self, log: Log) -> str:
        return log.path if log.path == log.series or self._patterns.match(log.path) else log.series

    def read(self, series: str, size: int) -> Iterator[Reading]:
        """Its files from the oldest, `size` bytes at a time. The caller may stop after any reading."""
        tracker = self._tracker
        due = tracker.due[series] = tracker.due.pop(series, set())  # to the back of the line
        for log in sorted(due, key=lambda log: log.rank):
            while log in due and not tracker.is_doubted(series):
                reading = self._read(log, size)
                if not tracker.is_doubted(series) and (not reading or reading.is_last):
                    due.discard(log)
                    if not due:
                        del tracker.due[series]
                if reading:
                    yield reading
        if not due:
            tracker.due.pop(series, None)

    def _read(self, log: Log, size: int) -> Reading | None:
        tracker, catalog = self._tracker, self.catalog
        if log in tracker.held.orphans:
            return self._read_orphan(log, size)
        if not catalog.is_placed(log):
            return None
        try:
            with open_log(self._patterns, log.path, log.series) as (descriptor, status, _):
                if status.st_ino != log.inode:
                    raise StrayedError
                self._lookout.watch(log.path, signature_of(status))
                tracker.held.hold(log, descriptor)
                reading = self._read_open(log, descriptor, status, size)
        except (StrayedError, *ABSENT):
            tracker.doubt(log.series)
            return None
        except (OSError, RefusedError) as error:
            self._refuse(log, error)
            return None
        catalog.report(log.path, None)
        if log.path == log.series:
            log.modified = status.st_mtime_ns
        elif reading.is_last:
            self._finish(log, status)
            tracker.rehome(log)
        return reading

    def _refuse(self, log: Log, error: OSError | RefusedError) -> None:
        if isinstance(error, OSError):
            self._lookout.remind(log.path, RETRY_SECONDS)
            self.catalog.report(log.path, problem_of(error), log.uid)
        elif error.status.st_ino != log.inode or not stat.S_ISREG(error.status.st_mode):
            self._tracker.doubt(log.series)
        else:
            self.catalog.report(log.path, problem_of(error), error.status.st_uid)
            if not log.is_tainted and (error.status.st_mode & stat.S_IWOTH or error.status.st_uid != log.uid):
                log.is_tainted = True
                self.catalog.touch(log)

    def _read_open(self, log: Log, descriptor: int, status: os.stat_result, size: int) -> Reading:
        catalog = self.catalog
        if status.st_mode & stat.S_IWOTH and not log.position.is_in(descriptor):
            raise StrayedError  # it is another file that is to be refused
        check_mode(status)
        if log.is_tainted:
            skip_tainted(catalog, log, descriptor, status.st_size)
        until, known = self._zeros.get(log, (0.0, 0))
        zeros_from = (known if until < time.monotonic() else 0) if self._patience else sys.maxsize
        reading = read(catalog, log, descriptor, size, status.st_mtime, zeros_from)
        self._cut.pop(log, None)
        if reading.is_cut:
            self._cut[log] = None
        if reading.has_zeros:
            if until < time.monotonic():
                self._zeros[log] = time.monotonic() + self._patience, status.st_size
            self._lookout.remind(log.path, 0)  # the data arrives with no change to the file's times
        elif log.position.offset >= known:
            self._zeros.pop(log, None)
        if status.st_uid != log.uid:
            if reading.data_start:
                catalog.tell(log.path, status.st_uid, "has a new owner, whom its events now carry")
            log.uid = status.st_uid
            catalog.touch(log)
        return reading

    def _finish(self, log: Log, status: os.stat_result) -> None:
        if log.is_rotated and not log.is_finished:
            left = status.st_ctime + PATIENCE - time.time()
            if 0 < left <= PATIENCE:
                return self._lookout.remind(log.path, left)
            self._tell_of_cut(log)
            log.is_finished = True
            self.catalog.touch(log)
        return None

    def _tell_of_cut(self, log: Log) -> None:
        if log in self._cut:
            del self._cut[log]
            self.catalog.tell(log.path, log.uid, cut_message(log.position.offset))

    def _read_orphan(self, log: Log, size: int) -> Reading | None:
        tracker = self._tracker
        descriptor = tracker.held.get(log)
        try:
            status = os.fstat(descriptor)
            reading = self._read_open(log, descriptor, status, size)
        except (StrayedError, OSError, RefusedError):
            tracker.give_up(log)
            return None
        if reading.is_last:
            if not log.gone_since:
                self._tell_of_cut(log)
                if status.st_nlink and not log.is_finished:
                    self.catalog.tell(
                        log.path, log.uid, "was moved out of its directory, and is not followed"
                    )
                self.catalog.bury(log)
            if time.monotonic() - tracker.held.orphans[log] > _ORPHAN_SECONDS:
                tracker.held.release(log)
        return reading
