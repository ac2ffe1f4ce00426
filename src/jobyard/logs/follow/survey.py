"""Works out which known log each file in a directory is.

It changes nothing, so that a finding can be thrown away if the files moved meanwhile. Logs that have given
events are sought first: by inode and fingerprint, then by fingerprint alone. One that has given none has no
fingerprint to rely on, and is judged last, with the new files.
"""

import contextlib
import math
import os
import stat
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property, partial
from itertools import islice
from typing import NamedTuple, TypeVar

from jobyard.logs.follow.catalog import Catalog, Log
from jobyard.logs.follow.directory import Directory
from jobyard.logs.follow.held import Held
from jobyard.logs.follow.patterns import Patterns
from jobyard.logs.follow.position import SPAN, Position, digest
from jobyard.logs.follow.rotation import oldest_first, scheme
from jobyard.logs.follow.trust import RefusedError, open_log
from jobyard.logs.follow.view import View, look, status_at
from jobyard.logs.parse import Logged, parse

_MOST_STRANGERS = 64  # files of unrelated names that are examined for a copy
_MOST_ENTANGLED = 1000

_T = TypeVar("_T")


class Unread(NamedTuple):
    """A file that has given no event."""

    view: View | None  # None if only a held descriptor leads to it
    log: Log | None  # None if it is new


@dataclass
class Finding:
    """What became of one series."""

    family: list[str]
    views: list[View] = field(default_factory=list)
    found: dict[Log, View] = field(default_factory=dict)
    short: dict[Log, Position] = field(default_factory=dict)  # those found in a copy that ends too early
    unread: list[Unread] = field(default_factory=list)  # oldest first
    lost: list[Log] = field(default_factory=list)
    refused: list[View] = field(default_factory=list)
    passed_over: set[int] = field(default_factory=set)
    is_cut_back: bool = False  # the live file begins like one that was read, but is shorter
    repeated: View | None = None

    @property
    def has_moves(self) -> bool:
        pairs = (*self.found.items(), *((log, view) for view, log in self.unread))
        return bool(self.lost) or any(log and view and log.path != view.path for log, view in pairs)


class Survey:
    def __init__(self, catalog: Catalog, patterns: Patterns, directory: Directory, held: Held) -> None:
        self._catalog, self._patterns, self._directory, self._held = catalog, patterns, directory, held
        self._findings: dict[str, Finding] = {}
        self._views: dict[str, View] = {}
        self._has_strays = False
        self._moved: set[str] = set()
        self._placed: set[Log] = set()
        self._taken: set[tuple[int, int]] = set()

    def run(self, batch: Iterable[str], may_regrow: Callable[[str], bool]) -> dict[str, Finding]:
        """The findings are also of other series, where files have changed places with theirs."""
        findings, ahead = self._findings, deque(batch)
        while ahead:
            if (series := ahead.popleft()) not in findings:
                findings[series] = self._see(series)
                ahead += self._entangled(series, findings[series])
        for finding in findings.values():
            for view in finding.views:
                self._recognise(view, finding)
        for seek in (self._seek_at_home, self._seek):
            for series, finding in findings.items():
                for log in self._logs(series):
                    if log.position.offset and log not in self._placed:
                        seek(log, finding)
        for series in sorted(findings, key=lambda name: any(view.is_linked for view in findings[name].views)):
            self._judge_the_rest(series, findings[series], may_regrow)
        for series, finding in findings.items():
            self._conclude(series, finding)
        return findings

    def _see(self, series: str) -> Finding:
        family = self._directory.family(series)
        paths = [log.path for log in self._logs(series) if not log.gone_since]
        # The live file comes first: if it is already truncated, its copy is already whole.
        views = (self._view(path, series) for path in dict.fromkeys(family + paths))
        return Finding(family, sorted(filter(None, views), key=lambda view: view.is_linked))

    def _entangled(self, series: str, finding: Finding) -> Iterator[str]:
        catalog = self._catalog
        for view in finding.views:
            logs = [*catalog.by_inode.get(view.status.st_ino, ()), catalog.at.get(view.path)]
            yield from (
                log.series for log in logs if log and os.path.dirname(log.path) == self._directory.path
            )
            yield view.series
        inodes = {view.status.st_ino for view in finding.views}
        if not self._has_strays and any(
            log.inode not in inodes for log in self._logs(series) if not log.gone_since
        ):
            self._has_strays = True
            others = filter(None, (self._series_of(path) for path, _ in self._loose.values()))
            yield from islice(others, _MOST_ENTANGLED)

    def still_holds(self, series: str, finding: Finding) -> bool:
        """The directory must have been listed again."""
        views = {view.path: view for view in (*finding.views, *finding.found.values())}
        return (
            self._directory.family(series) == finding.family
            and self._moved.isdisjoint(views)
            and not any(os.path.exists(path) for path in finding.family if path not in views)
            and all(view.is_unmoved(self._patterns) for view in views.values())
        )

    def _logs(self, series: str) -> list[Log]:
        return sorted(self._catalog.series.get(series, ()), key=lambda log: (bool(log.gone_since), log.rank))

    def _series_of(self, path: str) -> str | None:
        return self._directory.series_of(path, self._catalog.series)

    def _view(self, path: str, series: str) -> View | None:
        """A file whose name gives it no series is seen as one of this."""
        series = self._series_of(path) or series
        view = self._views.get(path) or look(self._patterns, path, series)
        if view:
            view = self._views[path] = view if view.series == series else view._replace(series=series)
        return view

    def _examine(self, view: View, examine: Callable[[int], _T]) -> _T | None:
        """Opens the file again. If it has moved, nothing that is found about its series holds."""
        with (
            contextlib.suppress(OSError, RefusedError),
            open_log(self._patterns, view.path, view.series) as (descriptor, status, _),
        ):
            if status.st_ino == view.status.st_ino:
                return examine(descriptor)
        self._moved.add(view.path)
        return None

    def _holds(self, view: View, log: Log) -> bool:
        return log.position.has_head(view.head) and bool(self._examine(view, log.position.is_in))

    def _is_free(self, view: View) -> bool:
        return not view.problem and view.identity not in self._taken

    def _place(self, log: Log, view: View, finding: Finding) -> None:
        finding.found[log] = view
        self._placed.add(log)
        self._taken.add(view.identity)

    def _recognise(self, view: View, finding: Finding) -> None:
        """By inode, from whichever directory."""
        logs = self._catalog.by_inode.get(view.status.st_ino, set()) - self._placed
        for log in sorted(logs, key=lambda log: (bool(log.gone_since), -log.rank)):
            is_at_home = log.path == view.path
            if view.problem:
                # Its contents cannot be checked until the problem has passed.
                if is_at_home and not log.gone_since and stat.S_ISREG(view.status.st_mode) and not view.head:
                    self._place(log, view, finding)
            elif not is_at_home and not log.gone_since and (home := status_at(log.path, log.inode)):
                if home.st_dev == view.status.st_dev and log.series not in self._findings:
                    self._taken.add(view.identity)  # a second name for it
            elif log.position.offset and self._is_free(view) and self._holds(view, log):
                self._place(log, view, self._findings.get(log.series, finding))

    def _seek_at_home(self, log: Log, finding: Finding) -> None:
        """On another inode: it was restored, delivered again, or is on another mount."""
        view = self._views.get(log.path)
        is_possible = view and self._is_free(view) and view.status.st_uid == log.uid
        if view and is_possible and not self._is_renamed(log) and self._holds(view, log):
            self._place(log, view, finding)

    def _is_renamed(self, log: Log) -> bool:
        return not log.gone_since and any(self._holds(view, log) for view in self._renamed(log))

    def _seek(self, log: Log, finding: Finding) -> None:
        """Under a name of any kind, or as a copy."""
        if self._held.is_intact(log):  # which is as good as any copy
            views = []
        else:
            views = finding.views if log.gone_since else finding.views + self._strangers(log)
        views = [view for view in views if self._is_free(view) and view.status.st_uid == log.uid]
        views.sort(key=lambda view: -view.status.st_size)
        for view in views if log.gone_since else self._renamed(log) + views:
            if self._holds(view, log):
                return self._place(log, view, finding)
        for view in views:
            if not log.gone_since and view.path not in (log.path, view.series) and _is_part_of(view, log):
                end = self._examine(view, partial(log.position.moved_to, view.status.st_size))
                finding.short[log] = end or log.position
                return self._place(log, view, finding)
        return None

    @cached_property
    def _loose(self) -> dict[int, tuple[str, os.stat_result]]:
        """By inode, the directory's files that are not where a known log was. The newest come first."""
        loose = []
        for path in (self._directory.prefix + name for name in self._directory.names):
            status, known = status_at(path, follow=False), self._catalog.at.get(path)
            if status and stat.S_ISREG(status.st_mode) and not (known and known.inode == status.st_ino):
                loose.append((path, status))
        loose.sort(key=lambda entry: -entry[1].st_ctime_ns)
        return {status.st_ino: (path, status) for path, status in loose}

    def _free_views(self, paths: Iterable[str], series: str) -> list[View]:
        return [view for path in paths if (view := self._view(path, series)) and self._is_free(view)]

    def _renamed(self, log: Log) -> list[View]:
        return self._free_views([self._loose[log.inode][0]] if log.inode in self._loose else [], log.series)

    def _strangers(self, log: Log) -> list[View]:
        """The files of other names that begin as it did."""
        for path, _ in islice(self._loose.values(), _MOST_STRANGERS):
            if path not in self._views:
                self._view(path, log.series)
        free = filter(self._is_free, self._views.values())
        return self._free_views([view.path for view in free if log.position.has_head(view.head)], log.series)

    def _judge_the_rest(self, series: str, finding: Finding, may_regrow: Callable[[str], bool]) -> None:
        logs, live = self._logs(series), self._views.get(series)
        begun = [log for log in logs if log.position.offset]
        owners = {log.uid for log in logs} | ({live.status.st_uid} if live else set())
        passed_over = self._catalog.passed_over.get(series, ())
        # A rotated file may have been missed, unless the live file is still the one that was being read.
        expects_more = bool(logs or self._catalog.has_begun) and not any(
            log.path == series == view.path and log.position.offset for log, view in finding.found.items()
        )
        if expects_more:
            finding.views += self._named_alike(series, finding)
        for view in finding.views:
            is_matched = self._patterns.match(view.path)
            is_wanted = is_matched or (expects_more and view.status.st_uid in owners)
            if view.problem:
                if self._patterns.names(view.path) or (is_wanted and not stat.S_ISDIR(view.status.st_mode)):
                    finding.refused.append(view)
            elif view.identity in self._taken or view.series != series:
                continue
            elif view.path == series:
                alike = [log for log in begun if log not in self._placed and log.position.has_head(view.head)]
                finding.is_cut_back = any(_is_part_of(view, log) for log in alike)
                if not finding.is_cut_back or not may_regrow(series):
                    finding.repeated = view if alike else None
                    self._adopt(view, logs, finding)
            elif any(_is_part_of(view, log) or self._holds(view, log) for log in begun):
                finding.passed_over.add(digest(view.head))
            elif live and live.head.startswith(view.head) and _has_event(view.head):
                continue  # a copy, made before a truncation that has not come yet
            elif self._unread_log(view, ()) or (is_wanted and digest(view.head) not in passed_over):
                self._adopt(view, logs, finding)
            elif view.head:
                finding.passed_over.add(digest(view.head))
        for log in logs:
            if log not in self._placed and not log.position.offset and not log.gone_since:
                for view in self._renamed(log):
                    if self._unread_log(view, ()) and self._is_distinct(log):
                        finding.views.append(view)
                        self._adopt(view, logs, finding)

    def _named_alike(self, series: str, finding: Finding) -> list[View]:
        """Where a log has turned up under a name of no known kind, later ones are named in the same way."""
        for log, view in finding.found.items():
            if log.path == series and view.path not in finding.family and not self._patterns.match(view.path):
                is_alike = scheme(series, view.path).fullmatch
                newer = (path for path, status in self._loose.values() if status.st_mtime_ns >= log.modified)
                return self._free_views(filter(is_alike, newer), series)
        return []

    def _is_distinct(self, log: Log) -> bool:
        """Whether a file on its inode is unlikely to be another that has reused it."""
        return bool(log.position.head_size) or self._held.is_intact(log)

    def _unread_log(self, view: View, originals: Iterable[Log]) -> Log | None:
        """The log with no event yet that this file is: by its inode, or as a copy of one of `originals`."""
        for log in (*self._catalog.by_inode.get(view.status.st_ino, ()), *originals):
            if log.position.offset or log in self._placed or not log.position.has_head(view.head):
                continue
            if log.inode != view.status.st_ino:
                home = self._views.get(log.path)
                is_at_home = home and home.status.st_ino == log.inode and log.position.has_head(home.head)
                is_elsewhere = not is_at_home and not self._held.is_intact(log) and not log.gone_since
                if log.position.head_size and log.uid == view.status.st_uid and is_elsewhere:
                    return log
            elif log.series == view.series or (self._is_distinct(log) and not status_at(log.path, log.inode)):
                return log
        return None

    def _adopt(self, view: View, logs: list[Log], finding: Finding) -> None:
        log = self._unread_log(view, logs)
        finding.unread.append(Unread(view, log))
        self._taken.add(view.identity)
        if log:
            self._placed.add(log)

    def _conclude(self, series: str, finding: Finding) -> None:
        finding.lost = [log for log in self._logs(series) if log not in self._placed and not log.gone_since]
        finding.unread += [
            Unread(None, log) for log in finding.lost if not log.position.offset and self._held.is_intact(log)
        ]
        if len(finding.unread) > 1:
            finding.unread.sort(key=self._age)

    def _age(self, unread: Unread) -> tuple[float, tuple[int, str]]:
        view, log = unread
        if view:
            is_live = view.path == view.series
            return math.inf if is_live else self._examine(view, _first_time) or 0, oldest_first(view.path)
        assert log
        try:
            return _first_time(self._held.get(log)), oldest_first(log.path)
        except OSError:
            return 0, oldest_first(log.path)


def _first_time(descriptor: int) -> float:
    """Not the time of modification, which a copy or a late writer would upset."""
    modified = os.fstat(descriptor).st_mtime
    items, _ = parse(os.pread(descriptor, 8 * SPAN, 0), 0, modified)
    return next((item.time for item in items if isinstance(item, Logged)), modified)


def _has_event(head: bytes) -> bool:
    return len(head) == SPAN or parse(head, 0, 0)[1] > 0


def _is_part_of(view: View, log: Log) -> bool:
    return view.status.st_size < log.position.offset and log.position.has_head(view.head)
