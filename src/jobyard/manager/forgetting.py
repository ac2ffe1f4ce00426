"""Drops the oldest clusters from history, a little in each turn, by age and by number of jobs."""

from __future__ import annotations

import itertools
import logging
import math
import time
from dataclasses import dataclass

from jobyard.config.retention import HistoryLimits
from jobyard.errors import UnavailableError
from jobyard.model.checkpoints import are_kept
from jobyard.model.ids import JobId
from jobyard.store.turn import Turn

log = logging.getLogger(__name__)

_SLICE_SECONDS = 0.02
_ROWS_AT_ONCE = 500
_MEMBERS_AT_ONCE = 50
_SECONDS_BETWEEN_ROUNDS = (1.0, 60.0)
_REST_PER_WORK = 20


@dataclass
class _Round:
    """One walk through the clusters, in order of id."""

    cutoff: float
    last: int
    at: int = 0
    work: float = 0.0
    has_dropped: bool = False


class Forgetter:
    def __init__(self) -> None:
        self._limits: HistoryLimits | None = None
        self._round: _Round | None = None
        self._due: float | None = 0.0
        self._soonest = 0.0
        self._seq_of_round = 0

    def tend(self, turn: Turn, limits: HistoryLimits) -> float | None:
        """Commits by itself, so that its failure fails nothing else. Returns when to call it again."""
        if limits != self._limits:
            self._limits, self._round, self._due = limits, None, turn.now
        elif self._due is not None and turn.ledger.latest_seq() != self._seq_of_round and limits.jobs:
            self._due = min(self._due, self._soonest)
        if self._due is not None and turn.now >= self._due:
            try:
                with turn.ledger.transaction():
                    self._due = self._work(turn, limits)
            except Exception as error:
                is_a_bug = not isinstance(error, UnavailableError)
                log.warning("cannot drop old jobs for now: %s", error, exc_info=is_a_bug)
                self._round = None
                self._due = self._soonest = turn.now + _SECONDS_BETWEEN_ROUNDS[1]
        return self._due

    def _work(self, turn: Turn, limits: HistoryLimits) -> float | None:
        history, began = turn.ledger.history, time.monotonic()
        while (spent := time.monotonic() - began) < _SLICE_SECONDS:
            if (cluster_id := history.being_dropped()) is not None:
                _delete_some(turn, cluster_id)
            elif limits == HistoryLimits():
                return None
            elif self._round is None:
                self._round = self._begin(turn, limits)
            elif found := history.next_cluster(self._round.at, self._round.last):
                self._round.at, is_member = found
                if not is_member and _may_go(turn, self._round.at, self._round.cutoff):
                    history.begin_dropping(self._round.at, turn.now)
                    self._round.has_dropped = True
            else:
                return self._end(turn, limits, self._round, spent)
        if self._round:
            self._round.work += spent
        self._soonest = time.time() + _SLICE_SECONDS
        return self._soonest

    def _begin(self, turn: Turn, limits: HistoryLimits) -> _Round:
        history = turn.ledger.history
        self._seq_of_round = turn.ledger.latest_seq()
        by_number = history.finish_time(limits.jobs) if limits.jobs else None
        cutoff = max(0.0, by_number or 0.0, turn.now - (limits.seconds or math.inf))
        return _Round(cutoff, history.last_cluster_before(cutoff))

    def _end(self, turn: Turn, limits: HistoryLimits, ended: _Round, spent: float) -> float:
        least, most = _SECONDS_BETWEEN_ROUNDS
        self._round = None
        self._soonest = time.time() + max(least, min(most, _REST_PER_WORK * (ended.work + spent)))
        if ended.has_dropped:  # what only those clusters needed can go next
            turn.ledger.indexes.drop_early_periods()
            return self._soonest
        return max(self._soonest, turn.now + min(most, limits.seconds or most))


def _may_go(turn: Turn, cluster_id: int, cutoff: float) -> bool:
    """A workflow goes with all that it queued, or not at all."""
    ledger = turn.ledger
    first_unread = ledger.events.first_needed()
    if ledger.history.are_needed([cluster_id], cutoff, None):
        return False
    family = [cluster_id, *ledger.workflows.members(cluster_id)]
    if (len(family) > 1 or first_unread) and ledger.history.are_needed(family, cutoff, first_unread):
        return False
    return not any(
        are_kept(turn.job(key), turn.now) for key in ledger.history.failed_with_checkpoints(family)
    )


def _delete_some(turn: Turn, cluster_id: int) -> None:
    ledger, history = turn.ledger, turn.ledger.history
    if members := history.some_members(cluster_id, _MEMBERS_AT_ONCE):
        for member in members:
            history.begin_dropping(member, turn.now)
    elif not history.delete_nodes(cluster_id, _ROWS_AT_ONCE):
        if jobs := list(itertools.islice(ledger.jobs(*JobId(cluster_id).keys), _ROWS_AT_ONCE)):
            history.delete_jobs(jobs)
            turn.spools_to_sweep.add(jobs[0].cluster.uid)
        if len(jobs) < _ROWS_AT_ONCE:
            ledger.delete_cluster(cluster_id)
