"""Decides which waiting jobs start now.

Jobs go in order of rank. One that does not fit is passed by smaller ones for as long as it could not start
anyway, because of jobs that were there before it. Once only those that passed it stand in its way, what it
needs is reserved. So gaps are filled, and a large job is delayed by at most the run time of one small one.

In a shared yard, ranks order only each user's own jobs. The next to be looked at is the user with the lowest
standing, which rises with each job that they are given. Nothing is reserved against users who stand lower.
"""

from __future__ import annotations

import heapq
import itertools
import math
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from .fairshare import portion
from .machine import WHOLE_GPU, Machine, Shape, decode_shape

Rank = tuple[int, int]
"""Minus the priority, then the job's key. Lower goes first."""

# Blocked lines beyond these reserve nothing until they move up, which bounds the cost of a plan.
_RESERVING_LINES = 32
_BEFORE_ALL: Rank = (-(2**63), 0)
_ROUNDING = 1e-9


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
    line: str
    shape: Shape


class Contender(NamedTuple):
    """One user's lines."""

    heads: list[Head]
    """In order of rank."""
    standing: float = 0.0
    share: float = 1.0


@dataclass
class Plan:
    opened: list[Lane] = field(default_factory=list)
    blocked: list[Head] = field(default_factory=list)
    """The first of the jobs that must go on waiting, one a line, in order."""
    reserved_for: list[Head] = field(default_factory=list)
    is_overbooked: bool = False
    """The machine has shrunk under the jobs that run, so their lanes must not be used again."""
    contenders: dict[int | None, Contender] = field(default_factory=dict)
    """By uid, with the standing that the opened lanes have brought them to."""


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
        if any(
            self.claimed.get(name, 0) + amount > total + _ROUNDING for name, amount, total in shape.claims
        ):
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
        self, contenders: Sequence[Contender], nth_in_line: Callable[[str, int], Rank | None], now: float
    ) -> Plan:
        plan = Plan(contenders={c.heads[0].shape.uid: c for c in contenders if c.heads})
        free = Pool(self.machine, self.lanes, self.foreign_gpus)
        plan.is_overbooked = free.cpus < 0 or free.megabytes < 0
        turns = [self._turns(contender.heads, nth_in_line, plan, free, now) for contender in contenders]
        order = sorted((c.standing, c.heads[0].since, index) for index, c in enumerate(contenders) if c.heads)
        while order:
            standing, since, index = heapq.heappop(order)
            if (given := next(turns[index], None)) is not None:
                standing += portion([given], self.machine) / contenders[index].share
                heapq.heappush(order, (standing, since, index))
        return plan

    def _turns(
        self,
        heads: list[Head],
        nth_in_line: Callable[[str, int], Rank | None],
        plan: Plan,
        free: Pool,
        now: float,
    ) -> Iterator[Shape]:
        """Goes through one user's jobs in order, and pauses after each that is given or kept room."""
        blocked: list[Head] = []
        later_heads = self._worth_a_look(heads, blocked, free)
        waiting = [(head, 0) for head in itertools.islice(later_heads, 1)]
        while waiting and (free.cpus > 0 or len(blocked) < _RESERVING_LINES):
            head, position = heapq.heappop(waiting)
            if (cards := free.fit(head.shape)) is not None:
                free.take(head.shape, cards)
                if self.may_assign_gpus or not cards:
                    plan.opened.append(Lane(head.line, cards, head.rank, now))
                    self.lanes.append(plan.opened[-1])
                    owner = plan.contenders[head.shape.uid]
                    standing = owner.standing + portion([head.shape], self.machine) / owner.share
                    plan.contenders[head.shape.uid] = owner._replace(standing=standing)
                if rank := nth_in_line(head.line, position + 1):
                    heapq.heappush(waiting, (head._replace(rank=rank, since=now), position + 1))
                yield head.shape
            elif len(blocked) < _RESERVING_LINES:
                blocked.append(head)
                plan.blocked.append(head)
                if free.cpus > 0 and (cards := self._fit_unhindered(head, plan)) is not None:
                    free.take(head.shape, cards)
                    plan.reserved_for.append(head)
                    yield head.shape
            if position == 0 and (following := next(later_heads, None)):
                heapq.heappush(waiting, (following, 0))

    @staticmethod
    def _worth_a_look(heads: list[Head], blocked: list[Head], free: Pool) -> Iterator[Head]:
        """Skips quickly over lines that can neither start nor reserve, of which there may be very many."""
        remaining = iter(heads)
        while len(blocked) < _RESERVING_LINES and (head := next(remaining, None)):
            yield head
        while free.cpus > 0:
            cpus, megabytes = free.cpus, max(0, free.megabytes)
            head = next(
                (h for h in remaining if h.shape.megabytes <= megabytes and h.shape.cpus <= cpus), None
            )
            if head is None:
                return
            yield head

    def _fit_unhindered(self, head: Head, plan: Plan, also_without: str | None = None) -> list[str] | None:
        """How it would fit if the jobs that passed it were gone."""
        won_back = set(map(id, self._won_back_before(head.shape.uid, plan)))

        def is_elder(lane: Lane) -> bool:
            return (
                lane.since < head.since
                or id(lane) in won_back
                or (lane.rank < head.rank and decode_shape(lane.line).uid == head.shape.uid)
            )

        elders = (lane for lane in self.lanes if lane.line != also_without and is_elder(lane))
        return Pool(self.machine, elders, self.foreign_gpus).fit(head.shape)

    def _won_back_before(self, uid: int | None, plan: Plan) -> Iterator[Lane]:
        """Lanes that other users would fill again ahead of this one. To wait for those is to wait in vain."""
        if len(plan.contenders) == 1:
            return
        lanes_of: dict[int | None, list[Lane]] = {}
        for lane in sorted(self.lanes, key=lambda lane: lane.since):
            lanes_of.setdefault(decode_shape(lane.line).uid, []).append(lane)
        for other in (lanes_of.keys() & plan.contenders.keys()) - {uid}:
            _, standing, share = plan.contenders[other]
            shapes = [decode_shape(lane.line) for lane in lanes_of[other]]
            standing -= portion(shapes, self.machine) / share
            for lane, shape in zip(lanes_of[other], shapes, strict=True):
                if standing + _ROUNDING >= plan.contenders[uid].standing:
                    break
                standing += portion([shape], self.machine) / share
                yield lane

    def first_rival(self, line: str, plan: Plan) -> Rank | None:
        """The first job of another line that could use what this line's lanes hold.

        Jobs ranked before it may follow one another in those lanes without a new plan.
        """
        shape = decode_shape(line)
        uid, owner = shape.uid, plan.contenders.get(shape.uid)
        # A lane that closed would come straight back, unless another user stands lower than this.
        standing = owner.standing - portion([shape], self.machine) / owner.share if owner else math.inf

        def is_rival(head: Head) -> bool:
            return head.line != line and self._fit_unhindered(head, plan, also_without=line) is not None

        others = (head for head in plan.blocked if head.shape.uid != uid)
        if any(plan.contenders[head.shape.uid].standing <= standing and is_rival(head) for head in others):
            return _BEFORE_ALL
        own = [head for head in plan.blocked if head.shape.uid == uid]
        last_resort = own[-1].rank if len(own) == _RESERVING_LINES else None
        return next((head.rank for head in own if is_rival(head)), last_resort)
