"""Finds out which paths have changed, by notification and, whether or not that works, by polling."""

import math
import os
import select
import time
from collections import deque
from collections.abc import Sequence

from jobyard.logs.follow.inotify import Inotify

TICK = 0.25
RETRY_SECONDS = 10
_CHECKS_A_SECOND = 2000
_SHARE_OF_A_CORE = 0.009
_CHECKS_AT_ONCE = 32
_MOST_BUSY = 64
_BUSY_SECONDS = 300
_LONGEST_SWEEP = 0.05  # a network file system can take a millisecond for each check
_PAUSE_AFTER_NOISE = 0.02
_CLOCK_STEP = 2.0  # the coarsest file times; two changes within it can leave a directory's time the same

Signature = tuple[int, int, int, int] | None


def signature_of(status: os.stat_result) -> Signature:
    return status.st_ino, status.st_size, status.st_mtime_ns, status.st_ctime_ns


def signature_at(path: str) -> Signature:
    try:
        return signature_of(os.stat(path))
    except OSError:
        return None


class Lookout:
    def __init__(self, notify: bool) -> None:
        self._inotify = Inotify(notify)
        self._signatures: dict[str, Signature] = {}
        self._directories: dict[str, Signature] = {}  # as of each one's last listing
        self._round: deque[str] = deque()
        self._busy: dict[str, float] = {}  # checked at every turn, until that time
        self._reminders: dict[str, float] = {}
        self._changed: dict[str, None] = {}
        self._swept = self._listed = time.monotonic()
        self._hurried = 0  # how many checks are owed because notifications were dropped

    def watch(self, path: str, signature: Signature) -> None:
        self._signatures[path] = signature

    def watch_directory(self, path: str) -> None:
        """Comes before the listing, so that no change falls between the two."""
        self._inotify.watch(path)
        signature = signature_at(path)
        if signature != self._directories.get(path):
            self._reminders[path] = time.monotonic() + _CLOCK_STEP
        self._signatures[path] = self._directories[path] = signature

    def unwatch(self, path: str) -> None:
        if path not in self._directories:
            self._signatures.pop(path, None)
            self._busy.pop(path, None)

    def unwatch_directory(self, path: str) -> None:
        self._inotify.unwatch(path)
        self._directories.pop(path, None)
        self.unwatch(path)

    def remind(self, path: str, seconds: float) -> None:
        """Reports the path as changed when that time has passed."""
        self._reminders.setdefault(path, time.monotonic() + seconds)

    def changes(self) -> list[str]:
        self._gather()
        changed, self._changed = list(self._changed), {}
        return changed

    def _gather(self) -> None:
        now = time.monotonic()
        self._listen()
        self._sweep(now)
        if self._directories and now > self._listed + RETRY_SECONDS:
            # Some file systems do not keep a directory's times, so each is listed in its turn regardless.
            self._listed, directory = now, next(iter(self._directories))
            self._directories[directory] = self._directories.pop(directory)
            self._changed[directory] = None
        for path in [path for path, when in self._reminders.items() if when <= now]:
            del self._reminders[path]
            self._changed[path] = None

    @property
    def is_behind(self) -> bool:
        return self._hurried > 0

    def _listen(self) -> None:
        for directory, name, is_entry in self._inotify.changes():
            if is_entry:
                self._changed[directory] = None
            if (path := os.path.join(directory, name)) in self._signatures:
                self._note(path)
        if self._inotify.has_overflowed:
            self._inotify.has_overflowed = False
            self._hurried = len(self._round) + len(self._signatures)

    def _sweep(self, now: float) -> None:
        elapsed, self._swept = min(now - self._swept, 1), now
        cpu_limit = math.inf if self._hurried else time.thread_time() + elapsed * _SHARE_OF_A_CORE
        self._busy = {path: until for path, until in self._busy.items() if until > now}
        for path in list(self._busy):
            self._check(path)
        earned = self._hurried or max(_CHECKS_AT_ONCE, int(elapsed * _CHECKS_A_SECOND))
        for count in range(1, 1 + min(earned, len(self._round) + len(self._signatures))):
            if not self._round:
                self._round.extend(self._signatures)
            if self._round:
                self._check(self._round.popleft())
            self._hurried = max(0, self._hurried - 1)
            if count % _CHECKS_AT_ONCE == 0 and (
                time.thread_time() > cpu_limit or time.monotonic() - now > _LONGEST_SWEEP
            ):
                return
        self._hurried = 0

    def _check(self, path: str) -> None:
        if path in self._signatures and (signature := signature_at(path)) != self._signatures[path]:
            self._signatures[path] = signature
            self._note(path)

    def _note(self, path: str) -> None:
        self._changed[path] = None
        self._busy.pop(path, None)
        self._busy[path] = time.monotonic() + _BUSY_SECONDS
        if len(self._busy) > _MOST_BUSY:
            del self._busy[next(iter(self._busy))]

    def wait(self, timeout: float | None, wake: Sequence[int]) -> None:
        deadline = math.inf if timeout is None else time.monotonic() + timeout
        poller = select.poll()
        for descriptor in (*wake, self._inotify.descriptor):
            if descriptor >= 0:
                poller.register(descriptor, select.POLLIN)
        while not self._changed and not self._hurried and (now := time.monotonic()) < deadline:
            left = min(deadline, self._swept + TICK) - now
            ready = [descriptor for descriptor, _ in poller.poll(max(0, left * 1000))]
            if any(descriptor in wake for descriptor in ready):
                return
            if left <= 0:
                self._gather()
            elif ready:
                self._listen()
                if not self._changed:  # jobs write their output beside their logs
                    time.sleep(min(left, _PAUSE_AFTER_NOISE))

    def close(self) -> None:
        self._inotify.close()
