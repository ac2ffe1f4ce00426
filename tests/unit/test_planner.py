"""The planner, driven by a simulation of a machine."""

import random

import pytest

from jobyard.model.fairshare import Usage, portion
from jobyard.model.machine import WHOLE_GPU, Claim, Machine, Shape, decode_shape
from jobyard.model.planner import Contender, Head, Planner

MACHINE = Machine(cpus=8, megabytes=1000, gpus={"0": {}, "1": {}})
LONGEST_RUN = 10
TICK_SECONDS = 600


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
    def __init__(self, seed, shares=None):
        self.shares, self.usage = shares or {}, Usage()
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
            self.contenders(now),
            lambda line, n: next(iter(self.lines[line][n:]), None),
            now,
        )
        for lane in plan.opened:
            assert self.lines[lane.line].pop(0) == lane.rank
            self.started[lane.rank] = now
            self.running.append((now + self.chance.randint(1, LONGEST_RUN), lane))
        self.usage = self.usage.changed_to(
            {uid: self.held_by(uid) for uid in self.shares}, now * TICK_SECONDS
        )
        self.check_not_overbooked()
        return planner, plan

    def held_by(self, uid):
        shapes = (decode_shape(lane.line) for _, lane in self.running)
        return portion((shape for shape in shapes if shape.uid == uid), MACHINE)

    def contenders(self, now):
        return [
            Contender(
                sorted(head for head in self.heads.values() if head.shape.uid == uid),
                (self.held_by(uid) + self.usage.average(uid, now * TICK_SECONDS)) / share,
                share,
            )
            for uid, share in (self.shares or {None: 1}).items()
        ]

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


@pytest.mark.parametrize("seed", range(10))
@pytest.mark.parametrize(
    ("shape", "shares"),
    [(Shape(1), {1: 1, 2: 1, 3: 1}), (Shape(1), {1: 1, 2: 3}), (Shape(1, 0, 2000, ("0", "1")), {1: 1, 2: 2})],
)
def test_users_who_always_have_work_get_their_shares(seed, shape, shares):
    simulation = Simulation(seed, shares)
    for uid in shares:
        for _ in range(700):
            simulation.queue(shape._replace(uid=uid))
    used = dict.fromkeys(shares, 0.0)
    for now in range(500):
        simulation.tick(now)
        used = {uid: used[uid] + simulation.held_by(uid) / 500 for uid in shares}
    assert used == pytest.approx({uid: shares[uid] / sum(shares.values()) for uid in shares}, abs=0.04)


@pytest.mark.parametrize("seed", range(20))
@pytest.mark.parametrize("shape", [Shape(1), Shape(8, 1000, 2000, ("0", "1"))])
def test_late_user_waits_at_most_two_runs_behind_any_flood(seed, shape):
    simulation = Simulation(seed, {1: 1, 2: 1, 3: 1})
    for _ in range(300):
        simulation.queue(random_shape(simulation.chance)._replace(uid=simulation.chance.choice([1, 2])))
    for now in range(30 + 2 * LONGEST_RUN + 1):
        if now == 30:
            late = simulation.queue(shape._replace(uid=3))
        simulation.tick(now)
    assert late in simulation.started


@pytest.mark.parametrize("seed", range(10))
def test_heavy_users_large_job_neither_starves_nor_keeps_the_machine_idle(seed):
    simulation = Simulation(seed, {1: 1, 2: 1})
    simulation.usage = Usage(lately={1: 1.0})
    for _ in range(1000):
        simulation.queue(Shape(1, uid=2))
    large = simulation.queue(Shape(8, uid=1))
    for now in range(86400 // TICK_SECONDS + 2 * LONGEST_RUN):
        simulation.tick(now)
        assert simulation.held_by(2) == 1 or now >= 86400 // TICK_SECONDS
    assert large in simulation.started


@pytest.mark.parametrize("seed", range(5))
@pytest.mark.parametrize("cpus", [5, 8])
def test_users_of_large_and_of_small_jobs_each_get_a_fair_part(seed, cpus):
    simulation = Simulation(seed, {1: 1, 2: 1})
    for _ in range(1000):
        simulation.queue(Shape(cpus, uid=1))
        simulation.queue(Shape(1, uid=2))
    used = [0, 0]
    for now in range(1000):
        simulation.tick(now)
        used = [used[0] + simulation.held_by(1) / 1000, used[1] + simulation.held_by(2) / 1000]
    assert min(used) > 1 / 3 and sum(used) > 0.7, used


@pytest.mark.parametrize(("lanes_of_first", "may_keep_them"), [(4, True), (7, False)])
def test_short_jobs_follow_one_another_only_within_their_users_share(lanes_of_first, may_keep_them):
    simulation, first, second = Simulation(0, {1: 1, 2: 1}), Shape(1, uid=1), Shape(1, uid=2)
    for shape, count in ((first, lanes_of_first), (second, 8 - lanes_of_first)):
        for _ in range(count):
            simulation.queue(shape)
    simulation.tick(0)
    simulation.queue(first)
    simulation.queue(second)
    planner, plan = simulation.tick(0.5)
    assert (planner.first_rival(first.encode(), plan) is None) == may_keep_them
