"""What holds on every cluster, when its admins, its scheduler or its commands misbehave."""

from harness import HELD, IDLE, REMOVED, RUNNING, SUSPENDED, kill, lines_of, until
from harness.counting import finish_counter, start_counter


def remote_id(yard, job):
    return until(lambda: yard.ad(job).get("EngineJobId"))


def test_preemption_resumes_from_the_checkpoint(cluster, yard):
    job = start_counter(yard)
    cluster.preempt(remote_id(yard, job))
    finish_counter(yard, job)
    assert yard.events("1.0").count("evict") == 1


def test_a_preempted_job_that_exits_with_0_has_not_succeeded(cluster, yard):
    job = yard.sh("trap 'exit 0' TERM; echo run >> runs; until [ -e open ]; do sleep 0.02; done; touch done")
    until((yard.work / "runs").exists)
    yard.reaches(job, RUNNING)
    cluster.preempt(remote_id(yard, job))
    until(lambda: len(lines_of(yard.work / "runs")) == 2)
    (yard.work / "open").touch()
    yard("wait", job)
    assert yard.events("1.0") == ["submit", "execute", "evict", "execute", "terminate"]


def test_no_rerun_holds_a_preempted_job(cluster, yard):
    job = yard.gated("g", "--no-rerun")
    until(lambda: yard.starts("g"))
    yard.reaches(job, RUNNING)
    cluster.preempt(remote_id(yard, job))
    assert yard.reaches(job, HELD)["HoldReasonCode"] == 4000
    until(lambda: not cluster.unfinished())
    assert len(yard.starts("g")) == 1


def test_a_job_cancelled_from_outside_is_held_and_the_rest_go_on(cluster, yard):
    yard.gated("g", "--count", 2)
    for job in ("1.0", "1.1"):
        yard.reaches(job, RUNNING)
    cluster.cancel(remote_id(yard, "1.0"))
    assert "outside jobyard" in yard.reaches("1.0", HELD)["HoldReason"]
    yard.open("g")
    yard("wait", "1.1")
    yard("release", "1.0")
    yard("wait", 1)


def test_waiting_jobs_can_be_explained_edited_and_removed(cluster, yard):
    with cluster.closed():
        yard("run", "--count", 3, "--", "echo", "old")
        first, last = remote_id(yard, "1.1"), remote_id(yard, "1.2")
        assert f"in the queue of campus, as job {first}" in yard.why("1.1")
        yard("rm", "1.0")
        yard("edit", "1.1", 'Arguments="new"')
        until(lambda: yard.ad("1.1").get("EngineJobId", first) != first)
        yard.reaches("1.0", REMOVED)
        until(lambda: len(cluster.unfinished()) == 2)
    yard("wait", "1.1", "1.2")
    assert [yard("logs", job).stdout for job in ("1.1", "1.2")] == ["new\n", "old\n"]
    assert yard.ad("1.0")["NumJobStarts"] == 0
    assert yard.ad("1.2")["EngineJobId"] == last


def test_a_sweep_is_one_submission_and_is_kept_under_the_cap(cluster, yard):
    cluster.wrap(yard, cluster.submitter, 'echo >> "$work/submits"; exec "$real" "$@"')
    cluster.configure(yard, "max_queued = 8")
    with cluster.closed():
        yard("run", "--count", 20, "--", "true")
        remote_id(yard, "1.7")
        assert "max_queued" in yard.why("1.19")
        assert (len(cluster.unfinished()), len(lines_of(yard.work / "submits"))) == (8, 1)
    yard("wait", 1)
    assert len(lines_of(yard.work / "submits")) <= 7


def test_a_submit_that_times_out_is_found_by_its_token(cluster, yard):
    cluster.wrap(yard, cluster.submitter, 'echo >> "$work/submits"; "$real" "$@" > /dev/null; exec sleep 100')
    cluster.configure(yard, 'timeout = "4s"')
    with cluster.closed():
        yard.sh("echo $JOBYARD_PROC >> runs", "--count", 3)
        remote_id(yard, "1.2")
    yard("wait", 1)
    assert sorted(lines_of(yard.work / "runs")) == ["0", "1", "2"]
    assert len(lines_of(yard.work / "submits")) == 1


def test_a_submit_that_timed_out_and_was_not_taken_is_made_again(cluster, yard):
    cluster.wrap(yard, cluster.submitter, 'mkdir "$work/first" && exec sleep 100; exec "$real" "$@"')
    cluster.configure(yard, 'timeout = "4s"')
    yard("wait", yard.sh("echo run >> runs", "--no-rerun"))
    assert lines_of(yard.work / "runs") == ["run"]
    assert yard.events("1.0") == ["submit", "execute", "terminate"]


def test_a_manager_killed_in_the_middle_of_a_submit(cluster, yard):
    wait = 'until [ -e "$work/go" ]; do sleep 0.02; done'
    cluster.wrap(yard, cluster.submitter, f'echo >> "$work/submits"; {wait}; exec "$real" "$@"')
    yard.sh("echo $JOBYARD_PROC >> runs", "--count", 3)
    until((yard.work / "submits").exists)
    kill(yard.manager_pid())
    yard("daemon", "start")
    (yard.work / "go").touch()
    yard("wait", 1)
    assert sorted(lines_of(yard.work / "runs")) == ["0", "1", "2"]
    assert len(lines_of(yard.work / "submits")) == 1


def test_a_frozen_controller_fails_no_job(cluster, yard):
    cluster.configure(yard, 'timeout = "2s"')
    running = yard.gated("g", then="touch finished")
    yard.reaches(running, RUNNING)
    with cluster.frozen():
        waiting = yard.sh("echo run >> runs")
        until(lambda: "campus does not answer" in yard.why(waiting))
        yard.open("g")
        until((yard.work / "finished").exists)
        assert yard.ad(waiting)["JobStatus"] == IDLE
    yard("wait", running, waiting)
    assert lines_of(yard.work / "runs") == ["run"]
    assert [yard.events(job) for job in ("1.0", "2.0")] == [["submit", "execute", "terminate"]] * 2


def test_doctor_runs_a_real_job(cluster, yard):
    findings = yard.json("doctor", "--engine", "campus")
    assert any("ran a job" in finding["message"] for finding in findings if finding["level"] == "ok")


def test_stopping_with_kill_jobs_takes_them_back(cluster, yard):
    job = yard.gated("g")
    until(lambda: yard.starts("g"))
    yard.reaches(job, RUNNING)
    with cluster.closed():
        remote_id(yard, yard.sh("true"))
        yard("daemon", "stop", "--kill-jobs")
        until(lambda: not cluster.unfinished())
    yard.open("g")
    yard("wait", 1, 2)
    assert len(yard.starts("g")) == 2


def test_an_order_reaches_only_its_own_job_of_a_sweep(cluster, yard):
    yard.gated("g", "--count", 2)
    until(lambda: [ad["JobStatus"] for ad in yard.json("q")] == [RUNNING] * 2)
    for action, job, status in (
        ("suspend", "1.0", SUSPENDED),
        ("rm", "1.1", REMOVED),
        ("continue", "1.0", RUNNING),
    ):
        yard(action, job)
        yard.reaches(job, status)
    yard.open("g")
    yard("wait", "1.0")
    assert yard.events("1.0") == ["submit", "execute", "suspend", "continue", "terminate"]
