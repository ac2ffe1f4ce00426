"""Makes a long report give way to scheduling and to quick queries."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Iterable, Iterator
from typing import TypeVar

from jobyard.errors import UnavailableError

from ..pace import Lanes, OutOfTimeError, Pace

T = TypeVar("T")

_SECONDS = 30
_STRIDE = 256


class Effort:
    def __init__(self, pace: Pace) -> None:
        self._pace = pace
        self._steps = 0

    def paced(self, items: Iterable[T]) -> Iterator[T]:
        """Only many items can end a try: one slow statement holds nobody up, and is not worth repeating."""
        for item in items:
            self._steps += 1
            if not self._steps % _STRIDE and not self._pace.goes_on(_SECONDS):
                raise OutOfTimeError
            yield item


async def in_lanes(lanes: Lanes, work: Callable[[Effort], Awaitable[T]]) -> T:
    results: list[T] = []

    async def attempt(pace: Pace) -> bool:
        try:
            results.append(await work(Effort(pace)))
        except OutOfTimeError:
            return False
        return True

    async def is_abandoned() -> bool:
        return False

    await lanes.run(attempt, is_abandoned)
    if not results:
        raise UnavailableError(
            f"the report was not done in {_SECONDS} seconds\n  ask for less, or when the yard is less busy"
        )
    return results[0]
