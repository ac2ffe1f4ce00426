import resource

import psutil
import pytest
from harness import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, is_alive, lines_of, until

FAMILY = """
sleep 600 & echo $! >> pids
setsid sleep 600 & echo $! >> pids
(env -i setsid sh -c 'echo $$ >> pids; exec sleep 600' &)
sh -c 'trap "" TERM; echo $$ >> pids; while :; do sleep 0.1; done' &
bash -c 'ulimit -S -x unlimited; echo $$ >> pids; exec env -i sleep 600' &
echo partial; wait
"""


def family(yard):
    until(lambda: len(lines_of(yard.work / "pids")) == 5)
    return [int(pid) for pid in lines_of(yard.work / "pids")]


def test_rm_leaves_nothing_behind_before_the_slot_is_reused(yard):
    yard.configure("kill_grace = 2", cpus=1)
    yard.sh(FAMILY)
    pids = family(yard)
    yard.sh("for pid in $(cat pids); do ! kill -0 $pid || exit 1; done")
    yard("rm", 1)
    yard("wait", 2)
    assert not any(map(is_alive, pids))
    assert [ad["JobStatus"] for ad in yard.json("history", 1)] == [REMOVED]
    assert yard("logs", 1).stdout == "partial\n"
    assert yard.events("1.0") == ["submit", "execute", "abort"]


def test_job_gets_sigterm_first_and_its_exit_then_is_no_success(yard):
    yard.sh("trap 'echo saved; exit 0' TERM; touch up; while :; do sleep 0.02; done")
    until((yard.work / "up").exists)
    yard("hold", 1, "--reason", "not now")
    assert "not now" in yard("wait", 1, code=1).stderr
    assert yard("logs", 1).stdout == "saved\n"
    assert (yard.ad(1)["JobStatus"], yard.ad(1)["HoldReasonCode"]) == (HELD, 1)


def test_release_before_the_old_attempt_is_gone_never_runs_two(yard):
    yard.configure("kill_grace = 2")
    yard.sh("exec 9> lock; flock -n 9 || exit 9; [ -e up ] && exit; trap '' TERM; touch up; sleep 600")
    until((yard.work / "up").exists)
    yard("hold", 1)
    yard("release", 1)
    yard("wait", 1)
    assert yard.events("1.0") == ["submit", "execute", "evict", "hold", "release", "execute", "terminate"]
    assert "HoldReason" not in yard.ad(1)


def test_vacate(yard):
    yard.gated("g")
    until(lambda: yard.starts("g"))
    yard("vacate", 1)
    until(lambda: len(yard.starts("g")) == 2)
    yard.open("g")
    yard("wait", 1)
    assert yard.events("1.0") == ["submit", "execute", "evict", "execute", "terminate"]


def test_suspend_stops_the_whole_tree_and_keeps_its_cpus(yard):
    yard.configure("kill_grace = 0")
    yard.sh(FAMILY, "--cpus", 2)
    processes = [psutil.Process(pid) for pid in family(yard)]
    yard.sh("true")
    yard("suspend", 1)
    until(lambda: all(p.status() == psutil.STATUS_STOPPED for p in processes))
    assert (yard.ad(1)["JobStatus"], yard.ad(2)["JobStatus"]) == (SUSPENDED, IDLE)
    yard("continue", 1)
    until(lambda: all(p.status() != psutil.STATUS_STOPPED for p in processes))
    yard("suspend", "--all")
    yard("rm", 1)
    yard("wait", 2)
    assert not any(is_alive(p.pid) for p in processes)


def test_retry_runs_only_what_failed(yard):
    yard.sh("echo $JOBYARD_PROC >> ran; [ $JOBYARD_PROC != 1 ] || [ -e mended ]", "--count", 3)
    yard("wait", 1, code=1)
    (yard.work / "mended").touch()
    assert yard("retry", 1).stdout == "1 job queued again\n"
    yard("wait", 1)
    assert sorted(lines_of(yard.work / "ran")) == ["0", "1", "1", "2"]
    assert "only failed or removed" in yard("retry", 1, code=1).stderr


def test_retry_all_leaves_removed_jobs_removed(yard):
    yard("rm", yard.sh("true", "--hold"))
    yard("wait", yard.sh("false"), code=1)
    assert yard.json("retry", "--all")["changed"] == 1
    assert yard.ad(1)["JobStatus"] == REMOVED
    yard("retry", 1)
    yard("wait", 1)


def test_where_and_all(yard):
    yard.sh("true", "--hold", "--count", 12)
    assert yard("rm", "--where", "ProcId % 2 == 1").stdout == "6 jobs removed\n"
    assert yard("rm", 1, "--where", "ProcId >= 10").stdout == "1 job removed\n"
    assert yard("rm", "--where", "Absent > 1").stdout == "0 jobs removed\n"
    assert yard("release", "--all").stdout == "5 jobs released\n"
    yard("wait", 1, code=1)
    assert len(yard.json("history", "--where", "ExitCode == 0")) == 5


@pytest.mark.parametrize(
    ("words", "code"),
    [
        (["1", "9"], 1),
        (["1", "1.x"], 2),
        ([], 2),
        (["--where", "a = 1"], 2),
        (["--where", "7.0"], 2),
        (["--where", "!isError(nosuch(1))"], 2),
    ],
)
def test_a_bad_target_changes_nothing(yard, words, code):
    yard.sh("true", "--hold")
    yard("rm", *words, code=code)
    assert yard.ad(1)["JobStatus"] == HELD


def test_hold_stops_a_stream_of_short_jobs(yard):
    yard.sh("echo $JOBYARD_PROC >> ran", "--count", 3000)
    until(lambda: len(lines_of(yard.work / "ran")) > 100)
    yard("hold", 1)
    counts = yard.client.wait(1)["counts"]
    assert counts["held"] > 0 and counts["held"] + counts["succeeded"] == 3000
    yard("release", 1)
    yard("wait", 1)
    assert len(set(lines_of(yard.work / "ran"))) == 3000


def test_edit(yard):
    yard("run", "--hold", "--count", 2, "--", "echo", "old")
    yard(
        "edit",
        "1.1",
        "Arguments=new 'two words'",
        "requestmemory=1GiB",
        "name=renamed",
        'Tag="a"',
        "Twice=RequestCpus*2",
    )
    yard("edit", "1.1", "tag=undefined", "priority=-3")
    ad = yard.ad("1.1")
    assert (ad["RequestMemory"], ad["JobPrio"], ad["Twice"], "Tag" in ad) == (
        1024,
        -3,
        {"expr": "RequestCpus * 2"},
        False,
    )
    assert [batch["name"] for batch in yard.client.summary()["batches"]] == [None, "renamed"]
    yard("release", 1)
    yard("wait", 1)
    assert yard("logs", 1).stdout == "old\nnew two words\n"
    assert "only unfinished" in yard("edit", 1, "A=1", code=1).stderr


@pytest.mark.parametrize(
    "assignment",
    [
        "Owner=1",
        "jobstatus=4",
        'RequestCpus="two"',
        "A=1 +",
        "a b=1",
        "Arguments='",
        "Iwd=relative",
        "Cmd=undefined",
        "time=abc",
        "time=1:30",
        "time=0",
        "priority=high",
        "after=1",
        "output=o.$(Process)",
    ],
)
def test_bad_edit_changes_nothing(yard, assignment):
    yard.sh("true", "--hold")
    before = yard.ad(1)
    yard("edit", 1, "Fine=1", assignment, code=2)
    assert yard.ad(1) == before


def test_edit_of_a_running_job_says_when_it_counts(yard):
    yard.gated("g")
    yard.reaches(1, RUNNING)
    assert "until it is vacated" in yard("edit", 1, "cpus=2").stderr
    yard("edit", 1, "time=1")
    assert yard.reaches(1, HELD)["HoldReasonCode"] == 47


def test_after(yard):
    first = yard.gated("g", "--count", 2, then="touch made.$JOBYARD_PROC")
    yard.configure(cpus=4)
    second = yard.sh("test -e made.0 -a -e made.1", "--after", first)
    assert "waits for 1 to succeed" in yard.why(second)
    yard.open("g")
    yard("wait", second)
    yard("wait", yard.sh("true", "--after", "1.0", "--after", second))
    yard("run", "--after", 99, "--", "true", code=1)


def test_failure_holds_what_comes_after_until_it_is_retried(yard):
    yard.gated("g", then="test -e mended")
    yard.sh("true", "--after", 1)
    yard.sh("true", "--after", 2)
    yard.open("g")
    yard("wait", 3, code=1)
    assert (yard.ad(2)["JobStatus"], yard.ad(3)["JobStatus"]) == (HELD, IDLE)
    assert "jobyard retry 1" in yard.why(2)
    (yard.work / "mended").touch()
    yard("retry", 1)
    yard("wait", 3)


def test_release_runs_a_job_despite_its_failed_prerequisite(yard):
    yard("wait", yard.sh("false"), code=1)
    assert "already failed" in yard("run", "--after", 1, "--", "true").stderr
    yard("release", 2)
    assert yard.reaches(2, COMPLETED)["ExitCode"] == 0


def test_rm_where_the_limit_that_carries_tags_is_locked_down(yard):
    yard.configure("kill_grace = 0")
    yard("daemon", "start", preexec_fn=lambda: resource.setrlimit(10, (100, 100)))
    yard.sh("(setsid sleep 600 & echo $! > stray); sleep 600")
    stray = int(until(lambda: lines_of(yard.work / "stray"))[0])
    yard("rm", 1)
    yard("wait", 1, code=1)
    assert not is_alive(stray)


def test_edit_warns_of_what_will_not_do_as_meant(yard):
    yard.sh("true", "--hold")
    assert "did you mean RequestMemory" in yard("edit", 1, "RequestMemroy=8").stderr
    assert "can never run" in yard("edit", 1, "Cpus=99", "+Priority=3").stderr
    assert (yard.ad(1)["RequestCpus"], yard.ad(1)["Priority"], yard.ad(1)["JobPrio"]) == (99, 3, 0)


def test_run_wait_behind_a_held_job_says_that_its_own_stays(yard):
    held = yard.sh("true", "--hold")
    assert "job 2 stays in the queue" in yard("run", "--wait", "--after", held, "--", "true", code=1).stderr
