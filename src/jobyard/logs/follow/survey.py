"""Works out which known log each file in a directory is. It changes nothing, so that a conclusion can be
thrown away if the files moved meanwhile."""

import math
import os
import stat
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from jobyard.logs.follow.catalog import Catalog, Log
from jobyard.logs.follow.directory import Directory
from jobyard.logs.follow.lookout import Signature, signature_at, signature_of
from jobyard.logs.follow.patterns import Patterns
from jobyard.logs.follow.position import SPAN, Position, digest
from jobyard.logs.follow.rotation import oldest_first, scheme
from jobyard.logs.follow.trust import ABSENT, RefusedError, open_log, problem_of
from jobyard.logs.parse import Logged, parse

_COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd")
_MOST_STRANGERS = 64  # files of other names that are examined for a copy


class View(NamedTuple):
    """A file as it was seen."""

    path: str
    series: str
    status: os.stat_result
    head: bytes = b""
    problem: str | None = None
    is_linked: bool = False
    is_error: bool = False  # the problem may pass with no change to the file

    @property
    def signature(self) -> Signature:
        return signature_of(self.status) if self.status.st_ino else None

    @property
    def identity(self) -> tuple[int, int]:
        return self.status.st_dev, self.status.st_ino


@dataclass
class Finding:
    """What became of one series."""

    family: list[str]
    views: list[View] = field(default_factory=list)
    found: dict[Log, View] = field(default_factory=dict)
    short: dict[Log, Position] = field(default_factory=dict)  # those found in a copy that ends too early
    unread: list[tuple[View, Log | None]] = field(default_factory=list)  # oldest first
    lost: list[Log] = field(default_factory=list)
    refused: list[View] = field(default_factory=list)
    passed_over: set[int] = field(default_factory=set)
    is_cut_back: bool = False  # the live file begins like one that was read, but is shorter
    is_repeated: bool = False


class Survey:
    """A log that has given no event has no fingerprint to rely on, so it is judged last, like a new file."""

    def __init__(self, catalog: Catalog, patterns: Patterns, directory: Directory) -> None:
        self._catalog, self._patterns, self._directory = catalog, patterns, directory
        self._findings: dict[str, Finding] = {}
        self._views: dict[str, View] = {}
        self._placed: set[Log] = set()
        self._taken: set[tuple[int, int]] = set()

    def series_of(self, path: str) -> str | None:
        catalog, match = self._catalog, self._patterns.match
        original = self._directory.original(path)
        if original and (original in catalog.series or (self._directory.has(original) and match(original))):
            return original
        return path if match(path) else None

    def run(
        self, batch: Iterable[str], is_held: Callable[[Log], bool], may_regrow: Callable[[str], bool]
    ) -> dict[str, Finding]:
        for series in batch:
            finding = self._findings[series] = Finding(self._directory.family(series))
            paths = [log.path for log in self._logs(series) if not log.gone_since]
            # The live file comes first: if it is already truncated, its copy is already whole.
            views = (self._view(path, series) for path in dict.fromkeys(finding.family + paths))
            finding.views = sorted(filter(None, views), key=lambda view: view.is_linked)
        for finding in self._findings.values():
            for view in finding.views:
                self._recognise(view, finding)
        for series, finding in self._findings.items():
            for log in self._logs(series):
                if log.position.offset and log not in self._placed:
                    self._seek(log, finding, is_held)
        for series, finding in sorted(self._findings.items(), key=self._links_last):
            self._judge_the_rest(series, finding, may_regrow)
        for series, finding in self._findings.items():
            finding.lost = [
                log for log in self._logs(series) if log not in self._placed and not log.gone_since
            ]
        return self._findings

    def still_holds(self, series: str, finding: Finding) -> bool:
        """The directory must have been listed again."""
        views = {view.path: view for view in (*finding.views, *finding.found.values())}
        return (
            self._directory.family(series) == finding.family
            and not any(os.path.exists(path) for path in finding.family if path not in views)
            and all(map(self._is_unmoved, views.values()))
        )

    def _is_unmoved(self, view: View) -> bool:
        if signature_at(view.path) == view.signature:
            return True
        now = self._look(view.path, view.series)
        return now is not None and now.identity == view.identity and now.head.startswith(view.head)

    @staticmethod
    def _links_last(item: tuple[str, Finding]) -> bool:
        return any(view.is_linked for view in item[1].views)

    def _logs(self, series: str) -> list[Log]:
        return sorted(self._catalog.series.get(series, ()), key=lambda log: (bool(log.gone_since), log.rank))

    def _view(self, path: str, series: str) -> View | None:
        if path not in self._views and (view := self._look(path, self.series_of(path) or series)):
            self._views[path] = view
        return self._views.get(path)

    def _look(self, path: str, series: str) -> View | None:
        try:
            with open_log(self._patterns, path, series) as (descriptor, status, is_linked):
                head = os.pread(descriptor, SPAN, 0)
                if head.startswith(_COMPRESSED):
                    raise RefusedError(
                        "it is compressed; pipe it to `jobyard events --log /dev/stdin`", status
                    )
                return View(path, series, status, head, None, is_linked)
        except ABSENT:
            return None
        except RefusedError as error:
            return View(path, series, error.status, problem=problem_of(error))
        except OSError as error:
            unknown = os.stat_result((0, 0, 0, 0, os.geteuid(), 0, 0, 0, 0, 0))
            return View(path, series, _status(path) or unknown, problem=problem_of(error), is_error=True)

    def _reopened(self, view: View) -> Iterator[int]:
        """Its descriptor, unless it has moved, which `still_holds` will find."""
        try:
            with open_log(self._patterns, view.path, view.series) as (descriptor, status, _):
                if status.st_ino == view.status.st_ino:
                    yield descriptor
        except (OSError, RefusedError):
            return

    def _holds(self, view: View, log: Log) -> bool:
        return log.position.has_head(view.head) and any(map(log.position.is_in, self._reopened(view)))

    def _is_part_of(self, view: View, log: Log) -> bool:
        return view.status.st_size < log.position.offset and log.position.has_head(view.head)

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
                if is_at_home and not log.gone_since:
                    self._placed.add(log)
                    finding.found[log] = view
            elif not is_at_home and not log.gone_since and (home := _status(log.path, log.inode)):
                if home.st_dev == view.status.st_dev and log.series not in self._findings:
                    self._taken.add(view.identity)  # a second name for it
            elif log.position.offset and self._is_free(view) and self._holds(view, log):
                self._place(log, view, finding)

    def _seek(self, log: Log, finding: Finding, is_held: Callable[[Log], bool]) -> None:
        if not log.gone_since:
            for view in self._renamed(log):
                if self._holds(view, log):
                    return self._place(log, view, finding)
        views = [view for view in finding.views if self._is_free(view) and view.status.st_uid == log.uid]
        if is_held(log):  # which is as good as any copy, unless the copy takes its place
            views = [view for view in views if view.path == log.path]
        elif not log.gone_since:
            views += self._strangers(log)
        views.sort(key=lambda view: (view.path != log.path, -view.status.st_size))
        for view in views:
            if self._holds(view, log):
                return self._place(log, view, finding)
        for view in views:
            if not log.gone_since and view.path not in (log.path, log.series) and self._is_part_of(view, log):
                for descriptor in self._reopened(view):
                    finding.short[log] = log.position.moved_to(view.status.st_size, descriptor)
                return self._place(log, view, finding)
        return None

    @cached_property
    def _loose(self) -> dict[int, tuple[str, os.stat_result]]:
        """By inode, the directory's files that are not where a known log was. The newest come first."""
        loose = []
        for path in (self._directory.prefix + name for name in self._directory.names):
            status, known = _status(path, follow=False), self._catalog.at.get(path)
            if status and stat.S_ISREG(status.st_mode) and not (known and known.inode == status.st_ino):
                loose.append((path, status))
        loose.sort(key=lambda entry: -entry[1].st_ctime_ns)
        return {status.st_ino: (path, status) for path, status in loose}

    def _free_views(self, paths: Iterable[str], series: str) -> list[View]:
        return [view for path in paths if (view := self._view(path, series)) and self._is_free(view)]

    def _renamed(self, log: Log) -> list[View]:
        return self._free_views([self._loose[log.inode][0]] if log.inode in self._loose else [], log.series)

    @cached_property
    def _newest_loose(self) -> list[tuple[str, os.stat_result]]:
        return list(self._loose.values())[:_MOST_STRANGERS]

    def _strangers(self, log: Log) -> list[View]:
        paths = (
            path
            for path, status in self._newest_loose
            if status.st_uid == log.uid and status.st_mtime_ns >= log.modified and not self.series_of(path)
        )
        return self._free_views(paths, log.series)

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
            if view.problem:
                is_wanted = is_matched or (expects_more and view.status.st_uid in owners)
                if self._patterns.names(view.path) or (is_wanted and not stat.S_ISDIR(view.status.st_mode)):
                    finding.refused.append(view)
            elif view.identity in self._taken or view.series != series:
                continue
            elif view is live:
                alike = [log for log in begun if log not in self._placed and log.position.has_head(view.head)]
                finding.is_cut_back = any(self._is_part_of(view, log) for log in alike)
                if not finding.is_cut_back or not may_regrow(series):
                    finding.is_repeated = bool(alike)
                    self._adopt(view, logs, finding)
            elif any(self._is_part_of(view, log) or self._holds(view, log) for log in begun):
                finding.passed_over.add(digest(view.head))
            elif live and live.head.startswith(view.head) and _has_event(view.head):
                continue  # a copy, made before a truncation that has not come yet
            elif self._unread_log(view, ()):
                self._adopt(view, logs, finding)
            elif digest(view.head) in passed_over or not (is_matched or expects_more):
                finding.passed_over |= {digest(view.head)} if view.head else set()
            elif is_matched or view.status.st_uid in owners:
                self._adopt(view, logs, finding)
        for log in logs:
            if log not in self._placed and not log.position.offset and log.position.head_size:
                for view in self._renamed(log):
                    if log.position.has_head(view.head):
                        self._adopt(view, logs, finding)
        if len(finding.unread) > 1:
            finding.unread.sort(key=lambda entry: self._age(entry[0]))

    def _named_alike(self, series: str, finding: Finding) -> list[View]:
        """Where a log has turned up under a name of no known kind, later ones are named in the same way."""
        for log, view in finding.found.items():
            if log.path == series and view.path not in finding.family and not self._patterns.match(view.path):
                is_alike = scheme(series, view.path).fullmatch
                loose = self._loose.values()
                paths = [
                    path for path, status in loose if is_alike(path) and status.st_mtime_ns >= log.modified
                ]
                return self._free_views(paths, series)
        return []

    def _unread_log(self, view: View, originals: Iterable[Log]) -> Log | None:
        """The log with no event yet that this file is: by its inode, or as a copy of one of `originals`."""
        unread = [
            log
            for log in (*self._catalog.by_inode.get(view.status.st_ino, ()), *originals)
            if not log.position.offset and log not in self._placed and log.position.has_head(view.head)
        ]
        for log in unread:
            if log.inode != view.status.st_ino:
                home = self._views.get(log.path)
                is_at_home = home and home.status.st_ino == log.inode and log.position.has_head(home.head)
                if log.position.head_size and log.uid == view.status.st_uid and not is_at_home:
                    return log
            elif log.series == view.series or (log.position.head_size and not _status(log.path, log.inode)):
                return log
        return None

    def _adopt(self, view: View, logs: list[Log], finding: Finding) -> None:
        log = self._unread_log(view, logs)
        finding.unread.append((view, log))
        self._taken.add(view.identity)
        if log:
            self._placed.add(log)

    def _age(self, view: View) -> tuple[float, tuple[int, str]]:
        """Not the time of modification, which a writer that is late or a copy would upset."""
        if view.path == view.series:
            return math.inf, (1, "")
        start = b"".join(os.pread(descriptor, 8 * SPAN, 0) for descriptor in self._reopened(view))
        events = [item for item in parse(start, 0, view.status.st_mtime)[0] if isinstance(item, Logged)]
        return events[0].time if events else view.status.st_mtime, oldest_first(view.path)


def _has_event(head: bytes) -> bool:
    return len(head) == SPAN or parse(head, 0, 0)[1] > 0


def _status(path: str, inode: int | None = None, follow: bool = True) -> os.stat_result | None:
    try:
        status = os.stat(path, follow_symlinks=follow)
    except OSError:
        return None
    return status if inode in (None, status.st_ino) else None
