"""Slurm's own traps, on a real one."""

import itertools
import os
import signal
import time

import psutil
import pytest
from harness import HELD, IDLE, RUNNING, is_alive, kill, lines_of, until
from harness.counting import finish_counter, start_counter
from harness.sites.slurm import Slurm

pytestmark = pytest.mark.clusters


def node_of(pid):
    """The process on the node that reports on the job which has this pid."""
    return next(each for each in psutil.Process(pid).parents() if "runner.node" in " ".join(each.cmdline()))


def started(yard, *options):
    job = yard.sh("echo $$ >> pids; until [ -e open ]; do sleep 0.02; done", *options)
    yard.reaches(job, RUNNING)
    return job, int(until(lambda: lines_of(yard.work / "pids"))[0])


def test_the_engine_is_the_only_change(slurm, yard):
    yard.configure()
    script = "echo $SLURM_CPUS_PER_TASK $SLURM_MEM_PER_NODE $(squeue -h -j $SLURM_JOB_ID -o '%l %P %k')"
    options = ("--cpus", 2, "--memory", "200MB", "--time", "90s", "--partition", "main", "--name", "my sweep")
    done = yard("run", "--engine", "slurm", "--wait", *options, "--", "sh", "-c", script)
    assert done.stdout == "2 200 2:00 main my_sweep\n"
    assert yard.ad(1)["RemoteHost"] in ("n1", "n2")


def test_the_submitters_cluster_is_used_whatever_the_manager_started_with(slurm, yard):
    yard("daemon", "start", env={name: value for name, value in yard.env.items() if name != "SLURM_CONF"})
    yard("run", "--wait", "--", "true")


def test_a_sweep_spreads_over_both_nodes_as_one_array(slurm, yard):
    yard.gated("g", "--count", 4)
    until(lambda: len(yard.starts("g")) == 4)
    yard.open("g")
    yard("wait", 1)
    ads = yard.json("history")
    assert {ad["RemoteHost"] for ad in ads} == {"n1", "n2"}
    assert len({ad["EngineJobId"].partition("_")[0] for ad in ads}) == 1


def test_one_query_an_interval_however_many_jobs_and_viewers(slurm, yard):
    slurm.wrap(yard, "squeue", 'date +%s.%N >> "$work/queries"; exec "$real" "$@"')
    slurm.wrap(yard, "sacct", 'touch "$work/sacct"; exit 1')
    with slurm.closed():
        yard("run", "--count", 500, "--", "true")
        for _ in range(5):
            yard.spawn("q", "--watch")
        until(lambda: yard.why("1.499") and len(lines_of(yard.work / "queries")) >= 8)
        assert "PartitionDown" in yard.why("1.499")
        yard("rm", 1)
    times = [float(line) for line in lines_of(yard.work / "queries")[:8]]
    gaps = [later - earlier for earlier, later in itertools.pairwise(times)]
    assert min(gaps) >= 0.3
    assert gaps[-1] >= 0.4  # nothing changes, so it asks less often
    assert not (yard.work / "sacct").exists()


def test_what_slurm_refuses_is_held_with_its_words(slurm, yard):
    assert "nosuch" in yard.reaches(yard.sh("true", "--partition", "nosuch"), HELD)["HoldReason"]
    yard("edit", 1, 'BatchQueue="main"')
    yard("release", 1)
    yard("wait", 1)


def test_the_sites_limits_on_arrays_and_queued_jobs_are_found(slurm, yard):
    slurm.wrap(yard, "scontrol", "echo 'MaxArraySize            = 5'")
    refusal = "echo 'sbatch: error: QOSMaxSubmitJobPerUserLimit' >&2; exit 1"
    script = f"""
        for word; do case $word in --array=0-*) more=${{word#*0-}};; esac; done
        echo $((more + 1)) >> "$work/sizes"
        [ $(($(squeue -h -r | wc -l) + more)) -lt 7 ] || {{ {refusal}; }}
        exec "$real" "$@"
    """
    slurm.wrap(yard, "sbatch", script)
    yard("wait", yard.sh("echo $JOBYARD_PROC >> runs", "--count", 20))
    assert sorted(map(int, lines_of(yard.work / "runs"))) == list(range(20))
    assert max(map(int, lines_of(yard.work / "sizes"))) == 5


def test_a_job_with_no_receipt_is_lost_and_the_rest_go_on(slurm, yard):
    job, pid = started(yard, "--no-rerun")
    other = yard.gated("g")
    for process in (node_of(pid).pid, pid):
        kill(process)
    assert "outcome is unknown" in yard.reaches(job, HELD)["HoldReason"]
    yard.open("g")
    yard("wait", other)


def test_a_receipt_is_enough_when_slurm_has_forgotten_the_job(slurm, yard):
    slurm.wrap(yard, "squeue", 'exec "$real" "$@" --states=pending,running,completing')
    job, _ = started(yard)
    yard("daemon", "stop")
    (yard.work / "open").touch()
    until(lambda: not slurm.unfinished())
    yard("wait", job)


@pytest.mark.parametrize("is_remembered", [True, False])
def test_without_its_receipt_only_slurms_own_record_makes_a_success(slurm, yard, is_remembered):
    if not is_remembered:
        slurm.wrap(yard, "squeue", 'exec "$real" "$@" --states=pending,running,completing')
    job, _ = started(yard, "--no-rerun")
    yard("daemon", "stop")
    (yard.work / "open").touch()
    until(lambda: not slurm.unfinished())
    for report in yard.home.glob("spool/engine-*/news/*"):
        report.unlink()
    yard("wait", job, code=0 if is_remembered else 1)
    assert is_remembered or "is no longer known to campus" in yard.why(job)


def test_a_node_that_cannot_start_the_runner_holds_the_job_with_the_cause(slurm, yard):
    slurm.configure(yard, 'python = "/no/such/python"')
    assert "/no/such/python" in yard.reaches(yard.sh("true"), HELD)["HoldReason"]
    assert "/no/such/python" in yard("doctor", "--engine", "campus", code=3).stdout


def test_memory_is_limited_as_it_is_locally(slurm, yard):
    program = "import time; kept = b'x' * (200 << 20); time.sleep(100)"
    yard("run", "--memory", "50MB", "--", "/usr/bin/python3", "-c", program)
    assert yard.reaches(1, HELD)["HoldReasonCode"] == 34


@pytest.mark.parametrize("then", ["true", "sleep 0.5"])
def test_a_process_that_a_job_leaves_behind_is_ended(slurm, yard, then):
    yard("wait", yard.sh(f"setsid sleep 100 & echo $! > pid; {then}"))
    assert not is_alive(int((yard.work / "pid").read_text()))


def test_a_job_that_checkpoints_carries_on_past_the_wall_time_limit(slurm, yard):
    slurm.configure(yard, 'max_time = "6s"')
    job = start_counter(yard)
    finish_counter(yard, job)
    assert "wall-time limit of campus" in yard.ad(job)["VacateReason"]


def test_its_own_time_limit_counts_across_those_attempts(slurm, yard):
    slurm.configure(yard, 'max_time = "3s"')
    job = yard.sh("sleep 100", "--time", "5s", "--checkpoint-exit-code", 85, "--checkpoint-file", "state")
    ad = yard.reaches(job, HELD)
    assert (ad["HoldReasonCode"], ad["NumJobStarts"]) == (47, 2)


def test_the_partitions_limit_is_found(slurm, yard):
    with slurm.partition("MaxTime=5", "MaxTime=INFINITE"):
        assert "the limit there is 5m" in yard.reaches(yard.sh("true", "--time", "1h"), HELD)["HoldReason"]
        checkpoints = ("--checkpoint-exit-code", 85, "--checkpoint-file", "state")
        job = yard.sh("squeue -h -j $SLURM_JOB_ID -o %l", "--time", "1h", *checkpoints)
        yard("wait", job)
    assert yard("logs", job).stdout == "5:00\n"


def test_a_timeout_is_no_success(slurm, yard):
    """Slurm records ExitCode=0:0 for it, and looks at time limits only twice a minute."""
    plain = yard.sh("trap 'exit 0' TERM; while :; do sleep 0.1; done")
    counter = start_counter(yard)
    yard.reaches(plain, RUNNING)
    for job in (plain, counter):
        end = time.strftime("%Y-%m-%dT%H:%M:%S", time.localtime(time.time() + 2))
        slurm("scontrol", "update", f"JobId={yard.ad(job)['EngineJobId']}", f"EndTime={end}")
    until(lambda: yard.ad(plain)["JobStatus"] != RUNNING, 70)
    assert "stopped at the wall-time limit" in yard.ad(plain)["HoldReason"]
    finish_counter(yard, counter, 70)


def test_an_id_that_slurm_gave_out_again_is_not_our_job(make_yard, tmp_path):
    with Slurm().running() as site:
        yard = site.yard(make_yard, tmp_path)
        with site.closed():
            yard.sh("echo run >> runs")
            lost = until(lambda: yard.ad(1).get("EngineJobId"))
            removed = yard.sh("true")
            until(lambda: yard.ad(removed).get("EngineJobId"))
            yard("daemon", "stop")
            # A controller that is killed forgets its last jobs, and their ids. Here it forgets them all.
            os.kill(site.controller(), signal.SIGKILL)
            for state in (site.directory / "state").glob("job_state*"):
                state.unlink()
            site.revive()
        held = ("sbatch", "--parsable", "--hold", "--output=/dev/null", "--wrap=true")
        strangers = [site(*held).strip() for _ in range(2)]
        assert lost in strangers
        yard("rm", removed)
        yard("wait", 1)
        assert lines_of(yard.work / "runs") == ["run"]
        until(lambda: sorted(site.unfinished()) == strangers)
        assert "is no longer known" in yard.ad(1)["VacateReason"]


def test_jobs_outlast_a_controller_that_is_down(make_yard, tmp_path):
    with Slurm().running() as site:
        yard = site.yard(make_yard, tmp_path)
        site.configure(yard, 'timeout = "2s"')
        running, _ = started(yard)
        kill(site.controller(), signal.SIGTERM)
        waiting = yard.sh("true")
        until(lambda: "does not answer" in yard.why(waiting))
        (yard.work / "open").touch()
        yard("wait", running)
        assert yard.ad(waiting)["JobStatus"] == IDLE
        site.revive()
        yard("wait", waiting)


def test_waiting_tasks_that_are_cancelled_from_outside_do_not_come_back(slurm, yard):
    with slurm.closed():
        yard("run", "--count", 4, "--", "true")
        slurm.cancel(until(lambda: yard.ad("1.2").get("EngineJobId")))
        assert "outside jobyard" in yard.reaches("1.2", HELD)["HoldReason"]
        slurm("scancel", "--me")
        yard("wait", 1, code=1)
    assert [ad["HoldReasonCode"] for ad in yard.json("q")] == [4003] * 4
