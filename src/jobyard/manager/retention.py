"""Drops the oldest events, a few at a time, by age and by size."""

from __future__ import annotations

import logging
import math

from jobyard.config.retention import Retention
from jobyard.errors import UnavailableError
from jobyard.store.ledger import Ledger

log = logging.getLogger(__name__)

_EVENTS_BETWEEN_LOOKS = 64
_MOST_AT_ONCE = 5000
_SECONDS_BETWEEN_LOOKS = 60


class Pruner:
    def __init__(self) -> None:
        self._due: float | None = 0.0
        self._due_at_seq = 0
        self._limits: Retention | None = None

    def tend(self, ledger: Ledger, limits: Retention, now: float) -> float | None:
        """Commits by itself, so that its failure fails nothing else. Returns when to call it again."""
        head = ledger.latest_seq()
        is_due = self._due is not None and now >= self._due
        if is_due or head >= self._due_at_seq or limits != self._limits:
            try:
                with ledger.transaction():
                    self._due = _prune(ledger, limits, now)
            except Exception as error:
                is_a_bug = not isinstance(error, UnavailableError)
                log.warning("cannot drop old events for now: %s", error, exc_info=is_a_bug)
                self._due = now + _SECONDS_BETWEEN_LOOKS
            self._due_at_seq = head + (1 if self._due is None else _EVENTS_BETWEEN_LOOKS)
            self._limits = limits
        return self._due


def _prune(ledger: Ledger, limits: Retention, now: float) -> float | None:
    """Returns when to look again. None if there are no events."""
    events = ledger.events
    size, needed = events.size(), events.first_needed() or math.inf
    last: tuple[int, float] | None = None
    due: float | None = None
    for seq, stored, event_size in events.oldest(_MOST_AT_ONCE):
        expires = stored + limits.seconds
        may_go = seq < needed and (expires <= now or size > limits.size)
        if not (may_go or size > limits.unread_size):
            # If it is kept only because it is needed, it can go as soon as it has been read.
            soon = now + min(_SECONDS_BETWEEN_LOOKS, limits.seconds)
            due = soon if size > limits.size else max(expires, soon)
            break
        last, size, due = (seq, stored), size - event_size, now
    if last:
        for uid in {uid for _, uid in ledger.backlogs.waiting(last[0])}:
            ledger.add_notice(
                "events that had yet to be logged or mailed were dropped, at max_unread_size", now, uid
            )
        events.drop_through(*last, size)
    return due
