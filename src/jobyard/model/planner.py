"""Decides which waiting jobs start now.

Jobs go in order of rank. One that does not fit is passed by smaller ones for as long as it could not start
anyway, because of jobs that were there before it. Once only those that passed it stand in its way, what it
needs is reserved. So gaps are filled, and a large job is delayed by at most the run time of one small one.
"""

from __future__ import annotations

import heapq
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from .machine import WHOLE_GPU, Machine, Shape, decode_shape

Rank = tuple[int, int]
"""Minus the priority, then the job's key. Lower goes first."""

# Blocked lines beyond these reserve nothing until they move up, which bounds the cost of a plan.
_RESERVING_LINES = 32


@dataclass(slots=True)
class Lane:
    """A booked share of the machine, and the job that is in it."""

    line: str
    gpus: list[str]
    rank: Rank
    since: float


class Head(NamedTuple):
    """The first job of a line, and since when it has been first."""

    rank: Rank
    since: float


@dataclass
class Plan:
    opened: list[Lane] = field(default_factory=list)
    blocked: dict[str, Head] = field(default_factory=dict)
    """The first job of each line that must go on waiting."""
    reserved_for: list[Rank] = field(default_factory=list)
    is_overbooked: bool = False
    """The machine has shrunk under the jobs that run, so their lanes must not be used again."""


class Pool:
    """What is free. A reservation can take an amount below zero."""

    def __init__(self, machine: Machine, lanes: Iterable[Lane], foreign_gpus: Collection[str]) -> None:
        self.cpus = machine.cpus
        self.megabytes = machine.megabytes
        self.gpus = {card: 0 if card in foreign_gpus else WHOLE_GPU for card in machine.gpus}
        self.claimed: dict[str, float] = {}
        for lane in lanes:
            self.take(decode_shape(lane.line), lane.gpus)

    def take(self, shape: Shape, gpus: list[str]) -> None:
        self.cpus -= shape.cpus
        self.megabytes -= shape.megabytes
        for card in gpus:
            self.gpus[card] = self.gpus.get(card, 0) - min(shape.gpu_share, WHOLE_GPU)
        for claim in shape.claims:
            self.claimed[claim.name] = self.claimed.get(claim.name, 0) + claim.amount

    def fit(self, shape: Shape) -> list[str] | None:
        """The cards that it would get, or None if it does not fit."""
        if shape.cpus > self.cpus or shape.megabytes > max(0, self.megabytes):
            return None
        if any(self.claimed.get(name, 0) + amount > total for name, amount, total in shape.claims):
            return None
        return self.choose_cards(shape)

    def choose_cards(self, shape: Shape) -> list[str] | None:
        if not shape.gpu_share:
            return []
        count = max(1, shape.gpu_share // WHOLE_GPU)
        roomy = [card for card in shape.cards if self.gpus.get(card, 0) >= min(shape.gpu_share, WHOLE_GPU)]
        # Shares go to the fullest card with room, which keeps whole cards free.
        return sorted(roomy, key=self.gpus.__getitem__)[:count] if len(roomy) >= count else None


@dataclass
class Planner:
    machine: Machine
    lanes: list[Lane]
    foreign_gpus: Collection[str] = ()
    may_assign_gpus: bool = True
    """False while it is not known which cards are busy: GPU jobs keep their place but do not start."""

    def plan(
        self, heads: Mapping[str, Head], nth_in_line: Callable[[str, int], Rank | None], now: float
    ) -> Plan:
        plan = Plan()
        free = Pool(self.machine, self.lanes, self.foreign_gpus)
        plan.is_overbooked = free.cpus < 0 or free.megabytes < 0
        waiting = [(head, line, 0) for line, head in heads.items()]
        heapq.heapify(waiting)
        while waiting and free.cpus > 0:
            head, line, position = heapq.heappop(waiting)
            shape = decode_shape(line)
            cards = free.fit(shape)
            if cards is None:
                plan.blocked[line] = head
                if (
                    len(plan.blocked) <= _RESERVING_LINES
                    and (cards := self._fit_unhindered(line, head)) is not None
                ):
                    free.take(shape, cards)
                    plan.reserved_for.append(head.rank)
                continue
            free.take(shape, cards)
            if self.may_assign_gpus or not cards:
                plan.opened.append(Lane(line, cards, head.rank, now))
                self.lanes.append(plan.opened[-1])
            if rank := nth_in_line(line, position + 1):
                heapq.heappush(waiting, (Head(rank, now), line, position + 1))
        plan.blocked.update((line, head) for head, line, _ in waiting)
        return plan

    def _fit_unhindered(self, line: str, head: Head, also_without: str | None = None) -> list[str] | None:
        """How it would fit if the jobs that passed it were gone."""
        elders = (
            lane
            for lane in self.lanes
            if lane.line != also_without and (lane.rank < head.rank or lane.since < head.since)
        )
        return Pool(self.machine, elders, self.foreign_gpus).fit(decode_shape(line))

    def first_rival(self, line: str, plan: Plan) -> Rank | None:
        """The first job of another line that could use what this line's lanes hold.

        Jobs ranked before it may follow one another in those lanes without a new plan.
        """
        others = heapq.nsmallest(
            _RESERVING_LINES, ((h, other) for other, h in plan.blocked.items() if other != line)
        )
        for head, other in others:
            if self._fit_unhindered(other, head, also_without=line) is not None:
                return head.rank
        return others[-1][0].rank if len(others) == _RESERVING_LINES else None
