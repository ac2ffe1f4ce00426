"""Reads past events from the store itself, whether or not the manager runs."""

from __future__ import annotations

import contextlib
import threading
from collections.abc import Callable, Iterator
from typing import TypeVar

from jobyard.host import user_name
from jobyard.manager.cursors import position_of
from jobyard.manager.feed import Feed
from jobyard.model.access import Caller
from jobyard.model.subscription import Selection
from jobyard.runner.system import lock_holder
from jobyard.store.integrity import refuse_damaged_log
from jobyard.store.pool import ReadPool
from jobyard.store.reader import Reader
from jobyard.yard import Yard

T = TypeVar("T")

# Checking the write-ahead log drops any locks that this process has on the store, so it must have none then.
_one_at_a_time = threading.Lock()


def replay(yard: Yard, selection: Selection, after: str | None) -> Iterator[tuple[list[str], str]] | None:
    """Lines, with the cursor after them. None if a manager must first bring the store up to date."""

    def read(question: Callable[[Reader], T]) -> T:
        with _one_at_a_time, contextlib.closing(ReadPool(yard.store, yard.output)) as pool:
            return pool.read(question)

    def open_feed(store: Reader) -> Feed:
        return Feed(store, Caller(user_name()), selection, position_of(store, after) if after else None)

    def batches(feed: Feed) -> Iterator[tuple[list[str], str]]:
        yield feed.greeting, feed.cursor
        # Each read is short, so a reader who dawdles keeps no old version of the store alive.
        while feed.position < feed.opened_at:
            yield read(lambda store: feed.read(store, feed.opened_at)), feed.cursor

    with _one_at_a_time:
        if lock_holder(yard.lock) is None:
            refuse_damaged_log(yard.store)
    return batches(read(open_feed)) if read(Reader.has_current_format) else None
