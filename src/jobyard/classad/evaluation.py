"""The state of one evaluation: its clock and what is left of its limits."""

import time
from typing import Any

from jobyard.classad.attributes import Attributes, to_expression
from jobyard.classad.limits import CHARACTERS_PER_STEP, MAX_WORK, LimitExceededError
from jobyard.classad.nodes import Expr
from jobyard.classad.values import AdValue

_EMPTY = Attributes()


class Evaluation:
    __slots__ = ("_converted", "depth", "in_progress", "now", "pattern_seconds", "varying_reads", "work")

    def __init__(self, now: float | None) -> None:
        self.now = now
        self.varying_reads = 0  # of the clock and of random numbers
        self.work = 0
        self.depth = 0
        self.pattern_seconds = 0.0
        self.in_progress: set[tuple[int, int]] = set()
        self._converted: dict[int, tuple[Any, Expr]] = {}

    def match(self, my: Attributes | None, target: Attributes | None) -> AdValue:
        """The scope of `my`, facing `target` if there is one."""
        scope = AdValue(my or _EMPTY, self)
        if target is not None:
            scope.other = AdValue(target, self)
            scope.other.other = scope
        return scope

    def clock(self) -> int:
        """The time in whole seconds. It stands still during an evaluation."""
        self.varying_reads += 1
        if self.now is None:
            self.now = time.time()
        return int(self.now)

    def spend(self, steps: int) -> None:
        self.work += steps
        if self.work > MAX_WORK:
            raise LimitExceededError

    def spend_on(self, text: str, times: int = 1) -> None:
        self.spend(len(text) // CHARACTERS_PER_STEP * times)

    def expression(self, stored: Any) -> Expr:
        """The tree for a stored value. It is the same object each time, which is how cycles are seen."""
        if id(stored) not in self._converted:
            self._converted[id(stored)] = (stored, to_expression(stored))  # holding `stored` pins its id
        return self._converted[id(stored)][1]
