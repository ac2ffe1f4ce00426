"""The planner, driven by a simulation of a machine."""

import random

import pytest

from jobyard.model.machine import WHOLE_GPU, Claim, Machine, Shape, decode_shape
from jobyard.model.planner import Contender, Head, Planner

MACHINE = Machine(cpus=8, megabytes=1000, gpus={"0": {}, "1": {}})
LONGEST_RUN = 10


def random_shape(chance):
    share = chance.choice([0, 0, 0, 250, 500, 1000, 2000])
    claims = chance.choice([(), (), (Claim("db", 1, 2),)])
    return Shape(
        chance.choice([1, 1, 1, 2, 5]),
        chance.choice([0, 100, 600]),
        share,
        ("0", "1") if share else (),
        claims,
    )


class Simulation:
    def __init__(self, seed):
        self.chance = random.Random(seed)
        self.lines, self.heads, self.running, self.started = {}, {}, [], {}
        self.keys = iter(range(10**6))

    def queue(self, shape):
        rank = (0, next(self.keys))
        self.lines.setdefault(shape.encode(), []).append(rank)
        return rank

    def tick(self, now):
        self.running = [(ends, lane) for ends, lane in self.running if ends > now]
        self.heads = {
            line: old
            if (old := self.heads.get(line)) and old.rank == ranks[0]
            else Head(ranks[0], now, line, decode_shape(line))
            for line, ranks in self.lines.items()
            if ranks
        }
        planner = Planner(MACHINE, [lane for _, lane in self.running])
        plan = planner.plan(
            [Contender(sorted(self.heads.values()))],
            lambda line, n: next(iter(self.lines[line][n:]), None),
            now,
        )
        for lane in plan.opened:
            assert self.lines[lane.line].pop(0) == lane.rank
            self.started[lane.rank] = now
            self.running.append((now + self.chance.randint(1, LONGEST_RUN), lane))
        self.check_not_overbooked()

    def check_not_overbooked(self):
        booked = [(decode_shape(lane.line), lane.gpus) for _, lane in self.running]
        assert sum(shape.cpus for shape, _ in booked) <= MACHINE.cpus
        assert sum(shape.megabytes for shape, _ in booked) <= MACHINE.megabytes
        assert sum(len(shape.claims) for shape, _ in booked) <= 2
        assert all(len(set(cards)) == -(-shape.gpu_share // WHOLE_GPU) for shape, cards in booked)
        for card in MACHINE.gpus:
            assert (
                sum(min(shape.gpu_share, WHOLE_GPU) for shape, cards in booked if card in cards) <= WHOLE_GPU
            )


@pytest.mark.parametrize("seed", range(20))
def test_job_that_needs_everything_waits_at_most_two_runs(seed):
    simulation = Simulation(seed)
    for _ in range(8):
        simulation.queue(Shape(1))
    simulation.tick(0)
    large = simulation.queue(Shape(8, 1000, 2000, ("0", "1"), (Claim("db", 1, 2),)))
    for now in range(1, 300):
        for _ in range(3 if now < 40 else 0):
            simulation.queue(random_shape(simulation.chance))
        simulation.tick(now)
    assert simulation.started[large] <= 2 * LONGEST_RUN
    assert (
        min(start for rank, start in simulation.started.items() if rank > large) < simulation.started[large]
    )


@pytest.mark.parametrize("seed", range(5))
def test_every_job_starts(seed):
    simulation = Simulation(seed)
    ranks = [simulation.queue(random_shape(simulation.chance)) for _ in range(100)]
    for now in range(100 * LONGEST_RUN):
        simulation.tick(now)
    assert sorted(simulation.started) == ranks


def test_small_job_is_found_behind_any_number_of_blocked_lines():
    simulation = Simulation(0)
    for megabytes in range(501, 1000):
        simulation.queue(Shape(1, megabytes))
    small = simulation.queue(Shape(1, 100))
    simulation.tick(0)
    assert list(simulation.started) == [(0, 0), small]
