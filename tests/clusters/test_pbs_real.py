"""PBS's own traps, on the real one that JOBYARD_TEST_PBS promises. pbs_mom should poll every few seconds."""

import os
import signal

import psutil
import pytest
from harness import HELD, IDLE, RUNNING, lines_of, until
from harness.counting import finish_counter, start_counter

__test__ = bool(os.environ.get("JOBYARD_TEST_PBS"))
pytestmark = pytest.mark.clusters


@pytest.fixture
def pbs(running_site):
    return running_site("pbs")


@pytest.fixture
def yard(pbs, make_yard, tmp_path):
    yard = pbs.yard(make_yard, tmp_path / 'it\'s <a> & "b", $c é')
    yield yard
    yard("rm", "--all", code=None)
    until(lambda: not pbs.unfinished(), 60)


def test_the_engine_is_the_only_change(pbs, yard):
    yard.configure()
    script = "qstat -f $PBS_JOBID | grep -a -e Resource_List -e Account"  # the rest need not be UTF-8
    options = ("--cpus", 2, "--memory", "200MB", "--time", "90s", "--queue", "workq", "--account", "lab42")
    done = yard("run", "--engine", "pbs", "--wait", *options, "--", "sh", "-c", script)
    for line in ("select = 1:ncpus=2:mem=200mb", "walltime = 00:01:30", "Account_Name = lab42"):
        assert line in done.stdout


def test_a_wall_time_kill_is_no_success(pbs, yard):
    with pbs.setting("resources_default.walltime", 4, "queue workq"):
        job = yard.sh("trap 'exit 0' TERM; while :; do sleep 0.1; done")
        yard.reaches(job, RUNNING)
    assert "stopped at the wall-time limit" in yard.reaches(job, HELD)["HoldReason"]


def test_a_job_that_checkpoints_carries_on_past_the_queues_limit(pbs, yard):
    with pbs.setting("resources_max.walltime", 6, "queue workq"):
        assert "the limit there is 6s" in yard.reaches(yard.sh("true", "--time", "1h"), HELD)["HoldReason"]
        job = start_counter(yard, "--time", "1h")
        finish_counter(yard, job)
    assert "wall-time limit of campus" in yard.ad(job)["VacateReason"]


def test_the_limits_on_arrays_and_queued_jobs_are_found(pbs, yard):
    with pbs.setting("max_array_size", 5), pbs.setting("max_queued", "[u:PBS_GENERIC=7]", "queue workq"):
        yard("wait", yard.sh("echo $JOBYARD_PROC >> runs", "--count", 20))
    assert sorted(map(int, lines_of(yard.work / "runs"))) == list(range(20))


def test_one_query_follows_a_large_array_and_single_jobs(pbs, yard):
    pbs.wrap(yard, "qstat", 'echo "$@" >> "$work/queries"; exec "$real" "$@"')
    pbs.configure(yard, "max_queued = 2000\nmax_array = 2000")
    with pbs.closed():
        yard("run", "--count", 1200, "--", "true")
        yard.submit("executable = /bin/true\nrequest_memory = $(ProcId) + 1\nqueue 60")
        until(lambda: sum(line.count(" ") > 61 for line in lines_of(yard.work / "queries")) >= 3)
        assert {ad["JobStatus"] for ad in yard.json("q")} == {IDLE}
        assert (len(pbs.unfinished()), yard.events("1.1199")) == (1260, ["submit"])
        yard("rm", *(f"1.{proc}" for proc in range(300)))
        until(lambda: len(pbs.unfinished()) == 960)
        yard("rm", "--all")
        until(lambda: not pbs.unfinished())


def test_a_requeued_subjob_is_evicted_while_it_waits(pbs, yard):
    yard.gated("g", "--count", 2)
    job_id = yard.reaches("1.0", RUNNING)["EngineJobId"]
    with pbs.closed():
        pbs.preempt(job_id)
        until(lambda: "evict" in yard.events("1.0"))
        until(lambda: job_id not in pbs.unfinished())
    yard.open("g")
    yard("wait", 1)
    assert len(yard.starts("g")) == 3


def test_a_job_that_pbs_has_suspended_says_so_and_can_be_held(pbs, yard):
    job = yard.gated("g")
    pbs("qsig", "-s", "suspend", yard.reaches(job, RUNNING)["EngineJobId"])
    until(lambda: "suspended by PBS" in yard.why(job))
    yard("hold", job)
    yard.reaches(job, HELD)
    until(lambda: not pbs.unfinished())


def test_a_job_with_no_receipt_is_lost(pbs, yard):
    job = yard.sh("echo $$ > pid; sleep 100", "--no-rerun")
    yard.reaches(job, RUNNING)
    shell = psutil.Process(int(until(lambda: lines_of(yard.work / "pid"))[0]))
    doomed = [shell.parent(), *until(shell.children)]
    doomed[0].send_signal(signal.SIGSTOP)
    for process in reversed(doomed):
        process.kill()
    assert "outcome is unknown" in yard.reaches(job, HELD)["HoldReason"]


def test_what_pbs_refuses_or_cannot_start_is_held(pbs, yard):
    pbs.configure(yard, 'python = "/no/such/python"')
    assert "Unknown queue" in yard.reaches(yard.sh("true", "--queue", "nosuch"), HELD)["HoldReason"]
    assert "/no/such/python" in yard.reaches(yard.sh("true"), HELD)["HoldReason"]


def test_setup_runs_in_a_login_shell(pbs, yard):
    pbs.configure(yard, f"setup = 'shopt -q login_shell && touch {yard.work}/set-up'")
    yard("run", "--wait", "--", "test", "-e", "set-up")
