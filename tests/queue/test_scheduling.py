import os
import sys

import pytest
from harness import HELD, IDLE, RUNNING, is_alive, lines_of, until

TRACED = "echo + >> trace; sleep 0.01; echo - >> trace"


def most_at_once(yard):
    running = most = 0
    for mark in lines_of(yard.work / "trace"):
        running += 1 if mark == "+" else -1
        most = max(most, running)
    return most


def hog(megabytes, then="time.sleep(600)"):
    return f"import os, time; held = b'x' * ({megabytes} << 20); {then}"


@pytest.mark.parametrize("request_", [("--cpus", 2), ("--memory", "2GB")])
def test_never_overbooked(yard, request_):
    yard.configure(cpus=4, memory="5GB")
    yard("wait", yard.sh(TRACED, "--count", 100, *request_))
    assert most_at_once(yard) == 2


def test_priority_then_order_of_arrival(yard):
    yard.configure(cpus=1)
    yard.gated("g")
    jobs = {
        "c": [],
        "e": ["--priority", -5],
        "a": ["--priority", 9],
        "d": ["--memory", 64],
        "b": ["--priority", 1],
    }
    for name, options in jobs.items():
        yard.sh(f"echo {name} >> order", *options)
    yard.open("g")
    yard("wait", *range(1, 7))
    assert lines_of(yard.work / "order") == list("abcde")


@pytest.mark.parametrize("options", [[], ["--cpus", 2]])
def test_urgent_job_overtakes_a_stream_of_short_ones(yard, options):
    yard.sh("echo >> ran", "--count", 20000)
    until(lambda: len(lines_of(yard.work / "ran")) > 200)
    yard("wait", yard.sh("true", "--priority", 1, *options))
    assert yard.client.summary(1)["counts"]["idle"] > 0


def test_small_jobs_fill_gaps_without_starving_a_large_one(yard):
    yard.gated("first")
    yard.reaches(1, RUNNING)
    large = yard.gated("large", "--cpus", 2)
    yard.gated("filler")
    yard.reaches(3, RUNNING)
    later = yard.sh("true")
    yard.open("first")
    yard("wait", 1)
    assert f"kept for {large}.0" in yard.why(later)
    assert "needs 2 CPUs, and 1 of 2 are free" in yard.why(large)
    yard.open("filler")
    yard.reaches(large, RUNNING)
    assert yard.ad(later)["JobStatus"] == IDLE


def test_large_job_is_not_starved_by_short_ones_behind_it(yard):
    yard.gated("first")
    yard.reaches(1, RUNNING)
    large = yard.sh("true", "--cpus", 2)
    stream = yard.sh("echo >> ran", "--count", 20000)
    until(lambda: len(lines_of(yard.work / "ran")) > 200)
    yard.open("first")
    yard("wait", large)
    assert yard.client.summary(stream)["counts"]["idle"] > 0


@pytest.mark.parametrize(
    ("options", "words"),
    [
        (["--cpus", 3], "3 CPUs, and this machine has 2"),
        (["--memory", "1TB"], "has 4 GB"),
        (["--gpus", 0.5], "has none"),
    ],
)
def test_impossible_request_is_refused(yard, options, words):
    assert words in yard("run", *options, "--", "true", code=2).stderr
    assert yard.json("q") == []
    assert words in yard("run", "--hold", *options, "--", "true").stderr
    assert words in yard("release", 1).stderr
    assert words in yard.why(1)


def test_configuration_is_taken_up_without_a_restart(yard):
    yard.gated("g", "--cpus", 2)
    yard.sh("true", "--cpus", 2)
    yard.configure(cpus=1)
    assert "can never run" in yard.why(2)
    yard.configure(cpus=4)
    yard("wait", 2)
    yard.configure(cpus='"many"')
    assert "config.toml:2: cpus" in yard("run", "--", "true", code=2).stderr
    assert yard.ad(1)["JobStatus"] == RUNNING


def test_visible_cpus_are_detected_at_each_start(make_yard, tmp_path):
    yard = make_yard(tmp_path / "bare")
    allowed = os.sched_getaffinity(0)
    assert len(allowed) > 1, "this test needs two CPUs"
    yard("daemon", "start", preexec_fn=lambda: os.sched_setaffinity(0, {min(allowed)}))
    yard("run", "--cpus", 2, "--", "true", code=2)
    yard.gated("g")  # so that the keeper stays
    yard.reaches(1, RUNNING)
    yard("daemon", "restart")
    assert yard("run", "--wait", "--", "nproc").stdout == f"{len(allowed)}\n"


def test_time_limit_ends_the_whole_tree(yard):
    done = yard("run", "--wait", "--time", "1s", "--", "sh", "-c", "setsid sleep 600 & echo $!; wait", code=1)
    assert "time limit of 1s" in done.stderr
    assert not is_alive(int(done.stdout))
    assert (yard.ad(1)["JobStatus"], yard.ad(1)["HoldReasonCode"]) == (HELD, 47)


def test_limits_hold_while_the_manager_is_down(yard):
    yard.gated("g", "--time", 2)
    pid = yard.reaches(1, RUNNING)["JobPid"]
    yard("daemon", "stop")
    until(lambda: not is_alive(pid))
    assert yard.reaches(1, HELD)["HoldReasonCode"] == 47


def test_memory_is_summed_over_the_tree(yard):
    one = f'(setsid {sys.executable} -c "{hog(60)}" &)'
    yard.sh(f"{one}; {one}; {one}; sleep 600", "--memory", "150MB")
    ad = yard.reaches(1, HELD)
    assert ad["HoldReasonCode"] == 34
    assert 150 <= ad["MemoryUsage"] < 250
    assert f"peak {ad['MemoryUsage']} MB" in ad["HoldReason"]
    assert "jobyard edit 1.0 RequestMemory=" in yard.why(1)


def test_pages_shared_by_forks_count_once(yard):
    forks = hog(80, "os.fork(); os.fork(); time.sleep(600)")
    yard("run", "--memory", "150MB", "--", sys.executable, "-c", forks)
    yard("run", "--memory", "50MB", "--", sys.executable, "-c", forks)
    yard.reaches(2, HELD)
    until(lambda: yard.ad(1).get("MemoryUsage", 0) >= 80)
    assert yard.ad(1)["JobStatus"] == RUNNING


def test_unstated_memory_is_measured_but_not_limited(yard):
    yard("run", "--wait", "--", sys.executable, "-c", hog(300, "pass"))
    assert 300 <= yard.ad(1)["MemoryUsage"] < 400


def test_short_jobs_give_up_cpus_that_the_configuration_takes_away(yard):
    yard.sh("echo >> ran", "--count", 20000)
    until(lambda: len(lines_of(yard.work / "ran")) > 200)
    yard.configure(cpus=1)
    yard("q")
    started = len(lines_of(yard.work / "ran"))
    until(lambda: len(lines_of(yard.work / "ran")) > started + 500)
    assert max(yard.client.summary()["counts"]["running"] for _ in range(20)) == 1
