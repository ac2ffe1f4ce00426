"""Any order of requests and reports keeps to the table of states in docs/architecture.md."""

import random
import re
from pathlib import Path

from jobyard.manager.actions import ACTIONS
from jobyard.model import attributes, lifecycle
from jobyard.model.job import ACTIVE, UNFINISHED, Cluster, Gate, HoldCode, Job, State
from jobyard.model.lifecycle import Cause, Ending
from jobyard.model.machine import Machine
from jobyard.model.policy import Hold

MACHINE = Machine(2, 1000)


def documented_moves():
    text = (Path(__file__).parents[2] / "docs" / "architecture.md").read_text()
    rows = re.findall(r"^\| `(\w+)` \| \d \|.*\| ([`\w, ]*) \|$", text, re.M)
    return {
        (State[state.upper()], State[to.upper()]) for state, moves in rows for to in re.findall(r"\w+", moves)
    }


def possible_steps(job, now, chance):
    steps = [
        lambda a=action: a.apply(job, "asked", now)
        for name, action in ACTIONS.items()
        if job.state in action.applies_to and name != "checkpoint"  # which changes no state
    ]

    def ends(cause, **facts):
        steps.append(lambda: lifecycle.ended(job, Ending(cause, now, **facts), MACHINE))

    if job.attempt is None and job.state is State.IDLE:
        steps += [lambda: lifecycle.offered(job, 1, 100) or []] * 3
    elif job.attempt is not None and not job.attempt_started:
        steps += [lambda: lifecycle.started(job, now, "host", 1, [])] * 3 + [
            lambda: lifecycle.withdrawn(job, now)
        ]
        ends(Cause.FAULT, fault=Hold("cannot start", HoldCode.CANNOT_START))
        ends(Cause.LOST)
    elif job.attempt is not None:
        ends(Cause.EXITED, code=chance.choice([0, 1]))
        ends(chance.choice([Cause.LOST, Cause.OVER_MEMORY, Cause.OVER_TIME]))
        if job.stop_reason:
            ends(Cause.STOPPED, code=0)
    return steps


def test_random_lives_make_exactly_the_documented_moves():
    moves = set()
    for seed in range(3000):
        chance = random.Random(seed)
        ad = {
            **attributes.INITIAL,
            "JobMaxRetries": chance.choice([0, 2]),
            "Rerunnable": chance.random() < 0.8,
        }
        job, last_event = Job(1 << 32, Cluster(1, ad, Gate.OPEN, "/"), State.IDLE), "submit"
        for now in range(30):
            before = job.state
            if steps := possible_steps(job, now, chance):
                last_event = [last_event, *(event.type for event in chance.choice(steps)())][-1]
            moves.add((before, job.state))
            assert (job.finished is None) == (job.state in UNFINISHED)
            assert job.attempt_started or job.state not in ACTIVE
            assert job.attempt is None or job.state in UNFINISHED
            assert job.state is State.REMOVING or last_event in LAST_EVENTS[job.state]
            assert (job.get("ExitCode") == 0) >= (job.state is State.SUCCEEDED)
    assert {move for move in moves if move[0] != move[1]} == documented_moves()


# A reader of the events alone must come to the same state.
LAST_EVENTS = {
    State.IDLE: {"submit", "evict", "release"},
    State.RUNNING: {"execute", "continue"},
    State.SUSPENDED: {"suspend"},
    State.HELD: {"hold"},
    State.SUCCEEDED: {"terminate"},
    State.FAILED: {"terminate"},
    State.REMOVED: {"abort"},
}
