"""Pages of ads: by constraint, in an order, and from where the last page ended."""

from __future__ import annotations

import base64
import functools
import json
import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

from jobyard import clock
from jobyard.classad import ClassAd, evaluate, references, truth
from jobyard.errors import InputError
from jobyard.model.constraint import constraint_tree
from jobyard.model.ids import parse_id
from jobyard.model.job import Job, State
from jobyard.store.database import encode
from jobyard.store.reader import ALL_KEYS, Reader
from jobyard.store.search import BY_FINISH, BY_ID, INDEXED_ORDERS, Place, Search, Searcher

from .pace import SORT_SECONDS, OutOfTimeError, Pace
from .selection import known_ids
from .workflows.views import with_members

SCOPES = ("queue", "history", "all")
STATES = tuple(state.name.lower() for state in State)
LARGEST_PAGE = 10_000

_PAGE_BYTES = 8 << 20
_TOKEN_FORMAT = 1
_ORDER = re.compile(r"(-?)([A-Za-z_][A-Za-z0-9_.]{0,255})")


@dataclass
class Query:
    ids: list[str] = field(default_factory=list)
    scope: str = "all"
    where: str | None = None
    state: list[str] = field(default_factory=list)
    attrs: list[str] = field(default_factory=list)
    order: str | None = None
    limit: int = 1000
    page: str | None = None


class Page:
    """It may be filled in several reads, and may end short of its limit, even empty."""

    def __init__(self, query: Query) -> None:
        self.token = query.page
        """Of what follows. None, once it has been filled, if nothing does."""
        self._query = query
        self._order, self._descending = _order_of(query)
        self._ads: list[str] = []
        self._size = 0

    @property
    def json(self) -> str:
        return "[" + ",".join(self._ads) + "]"

    @property
    def _is_full(self) -> bool:
        return len(self._ads) >= self._query.limit or self._size > _PAGE_BYTES

    def fill(self, store: Reader, pace: Pace) -> bool:
        """False if it stopped for lack of time."""
        query, now = self._query, clock.now()
        where = None if query.where is None else constraint_tree(query.where)
        ids = with_members(store, known_ids(store, query.ids), only_queued=query.scope == "queue")
        spans = sorted(span for job_id in ids for span in store.ranges_of(job_id)) or [ALL_KEYS]
        states = [State[name.upper()] for name in query.state]
        after = None if self.token is None else self._place_of(self.token)
        search = Search(query.scope, where, now, states, spans, self._order, self._descending, after)
        searcher, matches = Searcher(store, search), _matcher(store, search, query.ids)
        if (found := searcher.candidates()) is not None:
            return self._take(found, matches, pace.goes_on)
        try:
            best = searcher.best(query.limit + 1, matches, pace.sorts_on)
        except OutOfTimeError:
            if not pace.is_last_try:
                return False
            raise InputError(
                f"ordering these jobs by {self._order} takes more than {SORT_SECONDS:g} seconds\n"
                f"  pick fewer jobs, or order by one of {', '.join(INDEXED_ORDERS)}"
            ) from None
        return self._take(iter(best), lambda job: True, lambda: True)

    def _take(
        self, found: Iterator[tuple[Place, Job]], matches: Callable[[Job], bool], goes_on: Callable[[], bool]
    ) -> bool:
        for place, job in found:
            if matches(job):
                self._ads.append(encode(chosen(job.ad(), self._query.attrs)))
                self._size += len(self._ads[-1])
            if self._is_full or not goes_on():
                self.token = None if next(found, None) is None else self._token_of(place)
                return self._is_full or self.token is None
        self.token = None
        return True

    def _token_of(self, place: Place) -> str:
        value = place.value.hex() if isinstance(place.value, bytes) else place.value
        text = encode([_TOKEN_FORMAT, self._order.lower(), self._descending, value, place.key])
        return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")

    def _place_of(self, token: str) -> Place:
        try:
            *heading, value, key = json.loads(base64.urlsafe_b64decode(token + "=="))
            value = bytes.fromhex(value) if type(value) is str else value
            is_number = (type(value) is int and -(2**63) <= value < 2**63) or (
                type(value) is float and not math.isnan(value)
            )
            if (
                heading == [_TOKEN_FORMAT, self._order.lower(), self._descending]
                and (is_number or value is None or type(value) is bytes)
                and type(key) is int
                and 0 <= key < ALL_KEYS[1]
            ):
                return Place(value, key)
        except (ValueError, TypeError, RecursionError):
            pass
        raise InputError(
            f"{token[:80]!r} is not a page token of this listing\n"
            "  pass the one from the last page unchanged, with the same order"
        )


def _order_of(query: Query) -> tuple[str, bool]:
    if query.order is None:
        return (BY_FINISH, True) if query.scope == "history" and not query.ids else (BY_ID, False)
    if not (found := _ORDER.fullmatch(query.order)):
        raise InputError(
            f"{query.order[:80]!r} is not an order\n"
            "  name one attribute, as in QDate, with - in front for the greatest first"
        )
    return found[2], bool(found[1])


def _matcher(store: Reader, search: Search, ids: list[str]) -> Callable[[Job], bool]:
    where, states, now = search.where, search.states, search.now
    is_dropping = store.history.being_dropped() is not None
    is_dropped = functools.lru_cache(256)(store.history.is_dropped)
    named = {job_id.keys[0] for job_id in map(parse_id, ids) if job_id.proc is not None}
    # The SQL takes it for the clock, so no job may give it another meaning.
    current = {"CurrentTime": int(now)} if where and "currenttime" in references(where) else None

    def matches(job: Job) -> bool:
        if (states and job.state not in states) or (is_dropping and is_dropped(job.cluster.id)):
            return False
        if job.is_deferred and job.state is State.IDLE and job.key not in named:
            return False
        if where is None:
            return True
        ad = ClassAd(current, *job.classad().layers) if current else job.classad()
        return truth(evaluate(where, ad, now=now)) is True

    return matches


def chosen(ad: dict[str, Any], names: list[str]) -> dict[str, Any]:
    if not names:
        return ad
    if all(name in ad for name in names):
        return {name: ad[name] for name in names}
    spellings = {name.lower(): name for name in ad}
    return {spellings[n.lower()]: ad[spellings[n.lower()]] for n in names if n.lower() in spellings}
