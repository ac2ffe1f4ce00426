"""Each way to take a checkpoint, but for CRIU's."""

import pytest
from harness import HELD, RUNNING, is_alive, kill, lines_of, until


@pytest.mark.parametrize("way", ["exit", "command", "python"])
def test_a_job_checkpoints_itself_and_resumes(job, place, way):
    rows = job(way=way, stays={1: 8}).submit(place)
    rows.staying(1)
    until(lambda: rows.saved() == [1, 2])
    assert rows.ad["CheckpointNumber"] == 2 and rows.ad["NumJobStarts"] == 1
    assert list(rows.kept()) == [2, 1] and all(path.is_dir() for path in rows.kept().values())
    rows("vacate")
    rows.ends_exactly()
    assert rows.starts() == ([0, 3, 6, 6] if way == "exit" else [0, 6])
    assert [line[:3] for line in lines_of(rows.home / "job.log")].count("003") == 2


def test_a_save_needs_no_manager(job, yard):
    rows = job(way="command", stays={1: 2}, saves=[3]).run()
    rows.staying(1)
    kill(yard.manager_pid())
    rows.go(1)
    until(lambda: len(lines_of(rows.home / "out.txt")) == 9)
    rows.ends_exactly()
    assert rows.saved() == [1]


def test_a_save_outside_a_checkpointing_job_is_refused(yard):
    assert "job" in yard("checkpoint", "save", code=2).stderr


@pytest.mark.parametrize("way", ["exit", "command"])
def test_a_request_is_answered(job, yard, way):
    rows = job(way=way, saves=[], stays={1: 4}, catches=["SIGUSR1"])
    rows.run().staying(1)
    yard.reaches(rows.id, RUNNING)
    rows("checkpoint", "request")
    until(rows.saved)
    rows.go(1)
    rows.ends_exactly()
    assert (rows.requests(), rows.saved()) == (["SIGUSR1"], [1])
    assert rows.starts() == ([0, 4] if way == "exit" else [0])


def test_a_request_does_not_kill_a_job_that_has_not_opted_in(job, yard):
    rows = job(saves=[], stays={1: 4}).run()
    program = rows.staying(1)
    yard.reaches(rows.id, RUNNING)
    rows("checkpoint", "request")
    assert "SIGUSR1" in " ".join(until(lambda: rows.notes("failed")).values())
    assert is_alive(program)
    rows.go(1)
    rows.ends_exactly()
    assert rows.starts() == [0]


def test_a_request_reaches_a_program_under_a_shell(job, yard):
    rows = job(way="python", saves=[], stays={1: 4}, catches=["SIGUSR2"])
    rows.command = ["sh", "-c", '"$@"; exit $?', "sh", *rows.command]
    rows.run("--checkpoint-signal", "USR2").staying(1)
    yard.reaches(rows.id, RUNNING)
    rows("checkpoint", "request")
    until(rows.saved)
    rows.go(1)
    rows.ends_exactly()
    assert (rows.requests(), rows.starts()) == (["SIGUSR2"], [0])


def test_a_timer_asks_again_and_again(job, place):
    rows = job(way="python", saves=[], stays={1: 4}, catches=["SIGUSR1"])
    program = rows.submit(place, "checkpoint_every = 1\nmax_retries = 1").staying(1)
    until(lambda: len(rows.saved()) >= 2)
    kill(program)
    rows.ends_exactly()
    assert rows.starts() == [0, 4]


@pytest.mark.parametrize(("way", "action"), [("exit", "vacate"), ("command", "vacate"), ("python", "hold")])
def test_a_job_is_asked_before_an_eviction(job, place, way, action):
    rows = job(way=way, saves=[3], stays={1: 5}, catches=["SIGUSR2"])
    rows.submit(place, "checkpoint_signal = SIGUSR2\ncheckpoint_grace = 1h")
    if action == "hold":
        rows.park(1)
        rows("release")
    else:
        rows.staying(1)
        rows("vacate")
    rows.ends_exactly()
    assert (rows.requests(), rows.starts()[-1], rows.ad["NumJobStarts"]) == (["SIGUSR2"], 5, 2)


def test_a_job_that_does_not_answer_is_evicted_after_the_grace_period(job):
    rows = job(saves=[3], stays={1: 5}, catches=["SIGUSR1"], answers=False)
    rows.run("--checkpoint-signal", "SIGUSR1", "--checkpoint-grace", "1s").staying(1)
    rows("vacate")
    rows.ends_exactly()
    assert (rows.requests(), rows.starts(), rows.saved()) == (["SIGUSR1"], [0, 3, 3], [1])


def test_a_job_is_asked_when_its_time_is_up(job, yard):
    rows = job(saves=[], stays={1: 5}, catches=["SIGUSR1"]).run("--checkpoint-signal", "USR1", "--time", "2s")
    assert yard.reaches(rows.id, HELD)["HoldReasonCode"] == 47
    rows("release")
    rows.ends_exactly()
    assert rows.starts() == [0, 5]


def test_a_job_that_exits_with_its_code_when_told_to_stop_is_checkpointed(job, place):
    rows = job(saves=[], stays={1: 5}, catches=["SIGTERM", "SIGUSR1"]).submit(place)
    rows.staying(1)
    rows("vacate")
    rows.ends_exactly()
    assert (rows.requests(), rows.starts(), rows.ad["NumJobStarts"]) == (["SIGTERM"], [0, 5], 2)


@pytest.mark.parametrize("is_being_evicted", [False, True])
def test_rm_neither_asks_nor_waits(job, yard, is_being_evicted):
    rows = job(stays={1: 5}, catches=["SIGUSR1"], answers=False)
    program = rows.run("--checkpoint-signal", "USR1", "--checkpoint-grace", "1h").staying(1)
    if is_being_evicted:
        rows("vacate")
        until(rows.requests)
    rows("rm")
    until(lambda: not is_alive(program))
    rows.leaves_nothing()
    assert len(rows.requests()) == is_being_evicted
