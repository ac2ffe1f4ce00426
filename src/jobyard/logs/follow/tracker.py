"""Keeps the catalog true to the directories, and knows which logs may have something new."""

import os
import time
from itertools import islice

from jobyard.logs.follow.catalog import Catalog, Log
from jobyard.logs.follow.directory import Directory
from jobyard.logs.follow.held import Held
from jobyard.logs.follow.lookout import RETRY_SECONDS, Lookout, signature_at
from jobyard.logs.follow.patterns import Patterns
from jobyard.logs.follow.position import Position
from jobyard.logs.follow.survey import Finding, Survey
from jobyard.logs.follow.view import View, status_at

_MOST_SURVEYED = 1000  # series in one turn
_LARGE_DIRECTORY = 1000
_PAUSE_FOR_EACH_ENTRY = 25e-6  # between surveys of a large directory, where one is costly
_SETTLING_SECONDS = 1.0
_GONE_KEPT = 2  # in a series that goes on


class Tracker:
    def __init__(self, patterns: Patterns, catalog: Catalog, lookout: Lookout, patience: float) -> None:
        self.patterns, self.catalog, self.lookout = patterns, catalog, lookout
        self.held = Held()
        self.due: dict[str, set[Log]] = {}  # by series, in the order of their turns
        self.is_behind = False
        self._patience = patience
        self._directories: dict[str, Directory] = {}
        self._doubts: dict[str, dict[str, None]] = {path: {} for path in sorted(patterns.bases)}
        self._unsettled: dict[str, float] = {}  # by series, since when files have moved during each survey
        self._missing: dict[Log, None] = {}
        self._cut_back: dict[str, float] = {}  # by series, when to stop waiting for the file to regrow
        self._watched: dict[str, set[str]] = {}  # by series
        for series in (*catalog.series, *catalog.passed_over):
            self.doubt(series)
        self._old_problems = set(catalog.problems)

    def doubt(self, series: str) -> None:
        """Stops the reading of the series until its files have been identified again."""
        self._doubts.setdefault(os.path.dirname(series), {})[series] = None

    def is_doubted(self, series: str) -> bool:
        return series in self._doubts.get(os.path.dirname(series), ())

    def make_due(self, log: Log) -> None:
        self.due.setdefault(log.series, set()).add(log)

    def paths(self) -> set[str]:
        """All that are read, refused, or passed over as a copy or a second name."""
        return set().union(*self._watched.values())

    def seconds_to_survey(self) -> float | None:
        times = (self._directory(path).next_survey for path in self._doubts)
        soonest = min(times, default=None)
        return None if soonest is None else max(0, soonest - time.monotonic())

    def look(self) -> None:
        for path in self.lookout.changes():
            self._note(path)
        for log in self.held.orphans:
            self.make_due(log)
        allowance, surveyed = _MOST_SURVEYED, set[str]()
        while allowance > 0 and (ready := self._ready(surveyed)):
            for directory in ready:
                if allowance > 0:
                    surveyed.add(directory.path)
                    allowance -= 1 + self._survey(directory, allowance)
        self.is_behind = allowance <= 0
        if not self.is_behind:  # every directory that a file could have moved to has been seen
            self._give_up_missing()
        if not self.is_behind and not self._unsettled:
            self.catalog.begin()
            for path in self._old_problems:
                if not os.path.lexists(path):
                    self.catalog.report(path, None)
            self._old_problems.clear()
        self.catalog.expire()
        self.held.expire()

    def _directory(self, path: str) -> Directory:
        if path not in self._directories:
            self._directories[path] = Directory(path, self.patterns)
        return self._directories[path]

    def _ready(self, surveyed: set[str]) -> list[Directory]:
        now = time.monotonic()
        directories = (self._directory(path) for path in self._doubts if path not in surveyed)
        return list(islice((one for one in directories if one.next_survey <= now), _MOST_SURVEYED))

    def _note(self, path: str) -> None:
        log = self.catalog.at.get(path)
        if path in self._directories:
            self._doubts.setdefault(path, {})
        if log and log.position.offset:
            self.make_due(log)
        elif log:
            self.doubt(log.series)
        elif directory := self._directories.get(os.path.dirname(path)):
            self._doubt_series_of(path, directory)

    def _doubt_series_of(self, path: str, directory: Directory) -> None:
        if log := self.catalog.at.get(path):
            self.doubt(log.series)
        if series := directory.series_of(path, self.catalog.series):
            self.doubt(series)
        elif not directory.has(path):
            self.catalog.report(path, None)
            self.lookout.unwatch(path)

    def _list(self, directory: Directory) -> bool:
        self.lookout.watch_directory(directory.path)
        try:
            paths, children = directory.refresh()
        except OSError as error:
            self.catalog.report(directory.path, f"cannot be listed: {error.strerror}")
            self.lookout.remind(directory.path, RETRY_SECONDS)
            return False
        if self.catalog.problems.get(directory.path, "").startswith("cannot be listed"):
            self.catalog.report(directory.path, None)
        for path in sorted(paths):
            self._doubt_series_of(path, directory)
        for path in sorted(children):
            self._doubts.setdefault(path, {})
        return True

    def _survey(self, directory: Directory, allowance: int) -> int:
        signature = signature_at(directory.path)
        if not self._list(directory):
            # Nothing is known of its files, so none is given up. The next listing brings them back.
            for series in self._doubts.pop(directory.path):
                self.due.pop(series, None)
                self._unsettled.pop(series, None)
                self.lookout.remind(series, RETRY_SECONDS)
            directory.forget()
            return 0
        doubted = self._doubts[directory.path]
        batch = list(islice(doubted, allowance))
        is_all = len(batch) == len(doubted)
        survey = Survey(self.catalog, self.patterns, directory, self.held)
        findings = survey.run(batch, self._may_regrow)
        for series in findings:
            doubted.pop(series, None)
        is_listed = bool(batch) and self._list(directory)
        unsettled = {
            name for name in findings if not (is_listed and survey.still_holds(name, findings[name]))
        }
        unsettled |= self._worth_retrying(
            findings, bool(unsettled), signature != signature_at(directory.path)
        )
        for series, finding in findings.items():
            if series in unsettled:
                self.doubt(series)
                self._unsettled.setdefault(series, time.monotonic())
            else:
                self._unsettled.pop(series, None)
                self._apply(series, finding)
        if not doubted:
            del self._doubts[directory.path]
            if not directory.exists and directory.path not in self.patterns.bases:
                del self._directories[directory.path]
                self.lookout.unwatch_directory(directory.path)
        if is_all and self._patience and len(directory.names) > _LARGE_DIRECTORY:
            directory.next_survey = time.monotonic() + len(directory.names) * _PAUSE_FOR_EACH_ENTRY
        return len(findings)

    def _worth_retrying(self, findings: dict[str, Finding], any_moved: bool, is_busy: bool) -> set[str]:
        """Files that swap names must be settled together, and one that was being renamed may only seem lost.
        The time is limited, so that one restless file cannot hold up its whole directory."""
        now = time.monotonic()
        retried = {name for name in findings if now - self._unsettled.get(name, now) < _SETTLING_SECONDS}
        any_moved |= is_busy and any(findings[series].lost for series in retried)
        return retried if any_moved and any(finding.has_moves for finding in findings.values()) else set()

    def _may_regrow(self, series: str) -> bool:
        """A log that is shorter than it was may be stale in a cache, or be delivered again from its start."""
        left = self._cut_back.setdefault(series, time.monotonic() + self._patience) - time.monotonic()
        if left > 0:
            self.lookout.remind(series, left)
        return left > 0

    def _apply(self, series: str, finding: Finding) -> None:
        catalog = self.catalog
        for log in finding.lost:
            catalog.unplace(log)
            self._lose(log, finding)
        has_changed = bool(finding.lost)
        for log, view in finding.found.items():
            has_changed |= log.path != view.path
            self._place(log, view, series)
            if log in finding.short:
                catalog.tell(
                    log.series, log.uid, "grew while it was copied and truncated; events may be lost"
                )
                log.position, log.is_finished = finding.short[log], True
        if finding.repeated:
            message = "was changed in place, and is read again from its start; events may repeat"
            catalog.tell(series, finding.repeated.status.st_uid, message)
        unread = []
        for seen, known in finding.unread:
            if seen:
                has_changed |= catalog.at.get(seen.path) is not known or not known
                unread.append(self._adopt(seen, known))
            elif known in self.held.orphans:
                unread.append(known)
        if has_changed:
            self._put_in_order(series, unread)
        if not finding.is_cut_back:
            self._cut_back.pop(series, None)
        if finding.views:
            catalog.pass_over(series, sorted(finding.passed_over))
        elif series not in catalog.series:
            catalog.pass_over(series, [])
        self._watch(series, finding)

    def _watch(self, series: str, finding: Finding) -> None:
        catalog = self.catalog
        refused = {view.path: view for view in finding.refused}
        views = {view.path: view for view in (*finding.views, *finding.found.values())}
        watched = {
            path for path in views if path in catalog.at or path in refused or self.patterns.match(path)
        }
        watched |= {path for path in finding.family[:1] if path == series}  # perhaps a link to nothing yet
        for path in watched:
            self.lookout.watch(path, views[path].signature if path in views else None)
            if path in refused:
                catalog.report(path, refused[path].problem, refused[path].status.st_uid)
                if refused[path].is_error:
                    self.lookout.remind(path, RETRY_SECONDS)
            elif path not in catalog.at:
                catalog.report(path, None)
        for path in self._watched.pop(series, set()) - watched:
            if path not in catalog.at:
                catalog.report(path, None)
                self.lookout.unwatch(path)
        if watched:
            self._watched[series] = watched

    def _place(self, log: Log, view: View, surveyed: str) -> None:
        catalog = self.catalog
        if (displaced := catalog.at.get(view.path, log)) is not log and displaced.series != surveyed:
            self.doubt(displaced.series)
        is_near = os.path.dirname(view.path) == os.path.dirname(log.series)
        if log.path != view.path:
            log.is_rotated = view.path != view.series
            if not is_near:
                self.doubt(log.series)  # another file may have taken the name that it left
        was_seen = catalog.is_placed(log) and (log.path, log.inode) == (view.path, view.status.st_ino)
        self.due.get(log.series, set()).discard(log)
        # A file renamed to another log's name stays in its series until it is read, to keep events in order.
        catalog.place(log, log.series if is_near else view.series, view.path, view.status.st_ino)
        self._missing.pop(log, None)
        self.held.orphans.pop(log, None)
        if not (was_seen and log.is_finished and view.status.st_size == log.position.offset):
            self.make_due(log)

    def _adopt(self, view: View, known: Log | None) -> Log:
        log = known or Log(self.catalog.next_number(), view.series, view.path, uid=view.status.st_uid)
        if not known:
            log.is_rotated = view.path != view.series
            log.modified = view.status.st_mtime_ns
            # A forger may have rewritten the file that was refused from its first byte.
            log.is_tainted = any(
                other.is_tainted
                and other.path == view.path
                and (not other.gone_since or view.path in self._cut_back)
                for other in self.catalog.by_inode.get(view.status.st_ino, ())
            )
        if not known or log.position != Position.before(view.head):
            log.position = Position.before(view.head)
            self.catalog.touch(log)
        self._place(log, view, view.series)
        return log

    def _put_in_order(self, series: str, unread: list[Log]) -> None:
        catalog = self.catalog
        live = catalog.at.get(series)
        live = live if live and live.series == series else None
        for log in (*unread, *([live] if live else [])):
            log.rank = catalog.next_number()
            catalog.touch(log)
        if live:
            gone = (log for log in catalog.series[series] if log.gone_since and log not in self.held.orphans)
            for log in sorted(gone, key=lambda log: -log.rank)[_GONE_KEPT:]:
                catalog.forget(log)

    def _lose(self, log: Log, finding: Finding) -> None:
        if not log.position.offset and any(
            view.status.st_ino == log.inode and log.position.has_head(view.head) and not view.problem
            for view in finding.views
        ):
            self._missing.pop(log, None)
            self.held.release(log)
            self.catalog.forget(log)  # it turned out to be a copy of a log that is known
        elif self.held.is_intact(log) and not status_at(log.path, log.inode):
            self.held.orphans.setdefault(log, time.monotonic())
            self.make_due(log)
        else:
            self.held.release(log)
            self._missing[log] = None

    def _give_up_missing(self) -> None:
        missing, self._missing = self._missing, {}
        for log in missing:
            self.give_up(log)

    def give_up(self, log: Log) -> None:
        self.held.release(log)
        if not log.is_finished and not log.gone_since:
            self.catalog.tell(
                log.path,
                log.uid,
                f"was deleted, truncated or moved away, and no copy was found; any events after its first "
                f"{log.position.offset} bytes are lost",
            )
        self.catalog.bury(log)

    def rehome(self, log: Log) -> None:
        """Moves a log that has been read to its end into the series that its name belongs to."""
        directory = self._directories.get(os.path.dirname(log.path))
        series = directory and directory.series_of(log.path, self.catalog.series)
        if series and series != log.series:
            self.catalog.place(log, series, log.path, log.inode)
            self.doubt(series)
