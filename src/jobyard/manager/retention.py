"""Drops the oldest events, a few at a time, by age and by size."""

from __future__ import annotations

import math

from jobyard.config.retention import Retention
from jobyard.store.turn import Turn

_EVENTS_BETWEEN_LOOKS = 64
_MOST_AT_ONCE = 5000
_SECONDS_BETWEEN_LOOKS = 60


class Pruner:
    def __init__(self) -> None:
        self.due: float | None = 0.0
        """When to look again. None while there are no events."""
        self._due_at_seq = 0
        self._limits: Retention | None = None

    def tend(self, turn: Turn, limits: Retention) -> None:
        ledger, events = turn.ledger, turn.ledger.events
        head = ledger.latest_seq()
        is_due = head > events.floor() if self.due is None else turn.now >= self.due
        if not (is_due or head >= self._due_at_seq or limits != self._limits):
            return
        ledger.flush()
        size, needed = events.size(), events.first_needed() or math.inf
        last: tuple[int, float] | None = None
        self.due, self._due_at_seq, self._limits = None, head + _EVENTS_BETWEEN_LOOKS, limits
        for seq, stored, event_size in events.oldest(_MOST_AT_ONCE):
            expires = stored + limits.seconds
            may_go = seq < needed and (expires <= turn.now or size > limits.size)
            if not (may_go or size > limits.unread_size):
                # If it is kept only because it is needed, it can go as soon as it has been read.
                soon = turn.now + min(_SECONDS_BETWEEN_LOOKS, limits.seconds)
                self.due = soon if size > limits.size else max(expires, soon)
                break
            last, size, self.due = (seq, stored), size - event_size, turn.now
        if last:
            for uid in {uid for _, uid in ledger.backlogs.waiting(last[0])}:
                notice = "events that had yet to be logged or mailed were dropped, at max_unread_size"
                ledger.add_notice(notice, turn.now, uid)
            events.drop_through(*last, size)
