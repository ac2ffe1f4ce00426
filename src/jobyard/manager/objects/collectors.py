"""Asks HTCondor pools for their slots and daemons: through a clerk, with a deadline, and seldom."""

from __future__ import annotations

import asyncio
import json
from typing import Any, NamedTuple

from jobyard.clerk.hiring import Clerk, ClerkError, Clerks
from jobyard.threads import in_own_thread

_SECONDS = 10.0
_CLERK_SECONDS = _SECONDS + 5
_FRESH_SECONDS = 5.0
_MOST_ADS = 50_000


class Pool(NamedTuple):
    name: str
    """Of the source or the engine."""
    uid: int | None
    environment: dict[str, str]


class Question(NamedTuple):
    words: tuple[str, ...]
    attributes: tuple[str, ...]
    """No others leave the collector, so no secret can."""


class Answer(NamedTuple):
    ads: list[dict[str, Any]]
    problem: str | None


class Collectors:
    def __init__(self, clerks: Clerks) -> None:
        self._clerks = clerks
        self._answers: dict[str, asyncio.Task[Answer]] = {}

    async def ask(self, pool: Pool, question: Question) -> Answer:
        """Those who ask meanwhile, or soon after, get the same answer."""
        key = json.dumps([pool[1:], question], sort_keys=True)
        if key not in self._answers:
            task = self._answers[key] = asyncio.create_task(in_own_thread(lambda: self._ask(pool, question)))
            task.add_done_callback(
                lambda _: task.get_loop().call_later(_FRESH_SECONDS, self._answers.pop, key)
            )
        return await asyncio.shield(self._answers[key])

    def _ask(self, pool: Pool, question: Question) -> Answer:
        words = [*question.words, "-limit", str(_MOST_ADS), "-attributes", ",".join(question.attributes)]
        clerk = Clerk(self._clerks, pool.uid, _CLERK_SECONDS)
        try:
            reply = clerk.call_once("ask_collector", words, pool.environment, _SECONDS)
        except ClerkError as error:
            reply = str(error)
        if not isinstance(reply, list):
            return Answer([], f"the collector cannot be asked: {str(reply)[:1000]}")
        ads = [ad for ad in reply[:_MOST_ADS] if isinstance(ad, dict)]
        return Answer(ads, f"only the first {_MOST_ADS:,} are listed" if len(reply) >= _MOST_ADS else None)
