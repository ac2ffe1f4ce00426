"""All that the follower must remember across a restart, and the markers that store it."""

import os
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from jobyard.errors import UnavailableError
from jobyard.logs.follow.position import Position

VERSION = 1

# A log that vanished may only be on a disk that is not mounted. It must not be read again when it is back.
_REMEMBERED_SECONDS = 7 * 86400
_MOST_REMEMBERED = 50_000


class Notice(NamedTuple):
    file: str
    uid: int
    message: str


@dataclass(eq=False, slots=True, weakref_slot=True)
class Log:
    """One file. A series is all the files that were written under one name, which rotation has parted."""

    number: int
    series: str
    path: str
    rank: int = 0  # its place in the series, oldest first
    inode: int = 0  # only a hint: inodes are reused, and devices are renumbered
    uid: int = 0
    position: Position = Position()  # noqa: RUF009
    modified: int = 0  # nanoseconds, when it was last seen under the name of the series
    is_rotated: bool = False
    is_finished: bool = False  # rotated, read to its end and quiet, so that its deletion loses nothing
    is_tainted: bool = False  # what lies beyond the position may be forged
    gone_since: int = 0

    def marker(self) -> dict[str, Any]:
        return {"version": VERSION, **{name: getattr(self, name) for name in _STORED}} | {
            "position": list(self.position)
        }


_STORED = tuple(Log.__dataclass_fields__)


class Catalog:
    def __init__(self, markers: dict[str, Any], is_followed: Callable[[str], bool]) -> None:
        self.series: dict[str, set[Log]] = {}
        self.by_inode: dict[int, set[Log]] = {}
        self.at: dict[str, Log] = {}
        self.problems: dict[str, str] = {}
        self.passed_over: dict[str, list[int]] = {}  # by series: digests of rotated files not to be read
        self.has_begun = False  # whether every file that was there at first has been seen
        self.notices: list[Notice] = []
        self._gone: dict[Log, None] = {}
        self._changed: dict[str, Log | dict[str, Any] | None] = {}
        self._count = 0
        for key, marker in markers.items():
            self._load(key, marker, is_followed)
        self._gone = dict.fromkeys(sorted(self._gone, key=lambda log: log.gone_since))

    def _load(self, key: str, marker: dict[str, Any], is_followed: Callable[[str], bool]) -> None:
        if marker.get("version") != VERSION:
            raise UnavailableError(
                f"a log's restart marker has version {marker.get('version')}, but only {VERSION} is known"
                "\n  upgrade jobyard, or detach the source and attach it again"
            )
        kind = key.partition(":")[0]
        if kind == "begun":
            self.has_begun = True
        elif kind == "problem":
            self.problems[marker["path"]] = marker["problem"]
        elif kind == "passed":
            self.passed_over[marker["path"]] = marker["digests"]
        else:
            log = Log(**{name: marker[name] for name in _STORED})
            log.position = Position(*log.position)
            self._count = max(self._count, log.number, log.rank)
            if is_followed(log.series):
                self._index(log)

    def _index(self, log: Log) -> None:
        self.series.setdefault(log.series, set()).add(log)
        self.by_inode.setdefault(log.inode, set()).add(log)
        if log.gone_since:
            self._gone[log] = None
        else:
            self.at[log.path] = log

    def _unindex(self, log: Log) -> None:
        _discard(self.series, log.series, log)
        _discard(self.by_inode, log.inode, log)
        self._gone.pop(log, None)
        self.unplace(log)

    def next_number(self) -> int:
        self._count += 1
        return self._count

    def is_placed(self, log: Log) -> bool:
        return self.at.get(log.path) is log

    def place(self, log: Log, series: str, path: str, inode: int) -> None:
        if (log.series, log.path, log.inode, log.gone_since) != (series, path, inode, 0):
            self.touch(log)
        self._unindex(log)
        log.series, log.path, log.inode, log.gone_since = series, path, inode, 0
        self._index(log)

    def unplace(self, log: Log) -> None:
        if self.is_placed(log):
            del self.at[log.path]

    def bury(self, log: Log) -> None:
        if not log.gone_since:
            self.unplace(log)
            log.gone_since = int(time.time())
            self._gone[log] = None
            self.touch(log)

    def forget(self, log: Log) -> None:
        self._unindex(log)
        self._changed[f"log:{log.number}"] = None

    def expire(self) -> None:
        while self._gone:
            oldest = next(iter(self._gone))
            if len(self._gone) <= _MOST_REMEMBERED and time.time() - oldest.gone_since < _REMEMBERED_SECONDS:
                break
            self.forget(oldest)

    def touch(self, log: Log) -> None:
        self._changed[f"log:{log.number}"] = log

    def begin(self) -> None:
        if not self.has_begun:
            self.has_begun = True
            self._changed["begun"] = {"version": VERSION}

    def pass_over(self, series: str, digests: list[int]) -> None:
        if digests != self.passed_over.get(series, []):
            self._keep("passed", self.passed_over, series, "digests", digests)

    def tell(self, path: str, uid: int, rest_of_sentence: str) -> None:
        self.notices.append(Notice(path, uid, f"{path} {rest_of_sentence}"))

    def report(self, path: str, problem: str | None, uid: int | None = None) -> None:
        """A problem is told once, however long it lasts. None ends it."""
        if problem != self.problems.get(path):
            self._keep("problem", self.problems, path, "problem", problem)
            if problem:
                self.tell(path, os.geteuid() if uid is None else uid, problem)

    def _keep(self, kind: str, table: dict[str, Any], path: str, field: str, value: object) -> None:
        key = f"{kind}:{path!a}"  # a path need not be valid UTF-8
        if value:
            table[path] = value
            self._changed[key] = {"version": VERSION, "path": path, field: value}
        else:
            del table[path]
            self._changed[key] = None

    def take_markers(self) -> dict[str, Any]:
        changed, self._changed = self._changed, {}
        return {key: value.marker() if isinstance(value, Log) else value for key, value in changed.items()}

    def take_notices(self) -> list[Notice]:
        notices, self.notices = self.notices, []
        return notices


def _discard(index: dict[Any, set[Log]], key: object, log: Log) -> None:
    index.get(key, set()).discard(log)
    if not index.get(key, True):
        del index[key]
