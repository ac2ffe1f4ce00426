import resource

import pytest
from harness import COMPLETED, RUNNING, is_alive, kill, until
from harness.appending import fill


@pytest.fixture
def yard(small_disk, make_yard):
    yard = make_yard(small_disk / "yard")
    yard.configure()
    return yard


@pytest.mark.root
@pytest.mark.parametrize("restart", [None, "kill", "stop"])
def test_full_disk_refuses_new_work_loses_nothing_and_recovers(small_disk, yard, restart):
    yard.gated("g", "--cpus", 2, then="exit 3")
    waiting = yard.sh("echo ran", "--count", 5)
    yard.reaches(1, RUNNING)
    if restart == "kill":
        kill(yard.manager_pid())
    elif restart == "stop":
        yard("daemon", "stop")
    fill(small_disk)
    assert "is full" in yard("run", "--", "true", code=3).stderr
    fill(small_disk)  # a runaway program takes the reserve as well
    assert "is full" in yard.why(waiting)
    assert len(yard.json("q")) == 6
    pid = yard.ad(1)["JobPid"]
    yard.open("g")
    until(lambda: not is_alive(pid))
    (small_disk / "filler").unlink()
    yard("wait", waiting)
    assert yard("logs", waiting).stdout == "ran\n" * 5
    assert (yard.ad(1)["ExitCode"], yard.starts("g")) == (3, ["1.0"])
    assert yard.sh("true") == 3


@pytest.mark.root
def test_results_and_removals_are_recorded_while_the_disk_is_full(small_disk, yard):
    yard.gated("a", then="exit 3")
    yard.gated("b")
    yard.reaches(2, RUNNING)
    fill(small_disk)
    yard.open("a")
    assert yard.reaches(1, COMPLETED)["ExitCode"] == 3
    yard("rm", 2)
    assert yard.client.wait(2)["counts"]["removed"] == 1


@pytest.mark.root
def test_submission_too_large_for_the_disk_leaves_the_yard_usable(small_disk, yard):
    yard.gated("g")
    assert "is full" in yard("run", "--count", 500000, "--hold", "--", "true", code=3).stderr
    assert len(yard.json("q")) == 1
    yard.open("g")
    yard("wait", 1, yard.sh("true"))
    assert yard.starts("g") == ["1.0"]


@pytest.mark.root
def test_first_command_on_a_full_disk(small_disk, yard):
    fill(small_disk)
    done = yard("run", "--", "true", code=3)
    assert "full" in done.stderr or "No space" in done.stderr
    (small_disk / "filler").unlink()
    yard("run", "--wait", "--", "true")


def test_writes_that_fail_as_under_a_quota(make_yard, tmp_path):
    yard = make_yard(tmp_path / "yard")
    yard.gated("g", then="exit 3")
    pid = yard.reaches(1, RUNNING)["JobPid"]
    daemons = (yard.manager_pid(), yard.keeper_pid())
    for daemon in daemons:
        resource.prlimit(daemon, resource.RLIMIT_FSIZE, (1, resource.RLIM_INFINITY))
    assert "over quota" in yard("run", "--", "true", code=3).stderr
    yard.open("g")
    until(lambda: not is_alive(pid))
    assert len(yard.json("q")) == 1
    for daemon in daemons:
        resource.prlimit(daemon, resource.RLIMIT_FSIZE, (resource.RLIM_INFINITY,) * 2)
    assert yard.reaches(1, COMPLETED)["ExitCode"] == 3
    yard("run", "--wait", "--", "true")
