"""What shell scripts commonly do."""

import sys

import pytest
from harness import COMPLETED, kill, lines_of, until

DECLARED = ("--checkpoint-file", "state", "--checkpoint-output", "out")
STEPS = [str(step) for step in range(1, 7)]
# It saves after steps 2 and 4, and stalls once, after step 5.
COUNT = """
    for n in $(seq $(($(cat state 2>/dev/null || echo 0) + 1)) 6); do
        echo $n >> out; echo "step $n" {to}
        case $n in 2|4) echo $n > state; jobyard checkpoint save;; esac
        [ $n = 5 -a ! -e pid ] && {{ echo $$ > pid; exec sleep 600; }}
    done; true"""


def stalled(yard, *options, to=""):
    job = yard.sh(COUNT.format(to=to), *options)
    return job, int(until(lambda: lines_of(yard.work / "pid"))[0])


def test_a_job_that_was_killed_resumes_when_it_is_retried(yard):
    job, pid = stalled(yard, *DECLARED)
    kill(pid)
    yard("wait", job, code=1)
    yard("daemon", "restart")
    assert len(yard.json("checkpoint", "list", job)) == 2
    assert "warning" not in yard("retry", job).stderr
    yard("wait", job)
    assert lines_of(yard.work / "out") == STEPS
    assert yard("logs", job).stdout.split()[1::2] == STEPS


@pytest.mark.parametrize("fails", [False, True])
def test_a_retry_without_checkpoints_warns_of_the_files(yard, fails):
    job, pid = stalled(yard, *DECLARED)
    if fails:
        kill(pid)
        yard("wait", job, code=1)
        yard("daemon", "stop")
        yard.alter_store("UPDATE jobs SET attrs = json_set(attrs, '$.CompletionDate', 1)")
    else:
        yard("rm", job)
    yard("wait", job, code=1)
    until(lambda: not list((yard.home / "spool").iterdir()))
    assert "starts from state, out" in yard("retry", job).stderr


def test_a_step_is_not_cut_short_and_then_saved_as_done(yard):
    script = """
        trap 'stop=1' TERM
        for n in $(seq $(($(cat state 2>/dev/null || echo 0) + 1)) 3); do
            sh -c "echo begin $n; [ $n = 2 ] && until [ -e go ]; do sleep 0.02; done; echo end $n" >> out
            echo $n > state; [ -z "$stop" ] || exit 85
        done"""
    job = int(yard("run", "--checkpoint-exit-code", 85, *DECLARED, "--", "bash", "-c", script).stdout)
    until(lambda: "begin 2" in lines_of(yard.work / "out"))
    yard("vacate", job)
    (yard.work / "go").touch()
    yard("wait", job)
    assert lines_of(yard.work / "out") == [f"{word} {n}" for n in (1, 2, 3) for word in ("begin", "end")]
    assert (yard.ad(job)["NumJobStarts"], yard.ad(job)["CheckpointNumber"]) == (2, 1)


def test_a_wrapper_with_an_exit_trap_is_not_killed_by_a_request(yard):
    (yard.work / "inner.py").write_text(
        "import jobyard, signal, time\n"
        "asked = []\n"
        "signal.signal(signal.SIGUSR1, lambda *_: asked.append(1))\n"
        "open('state', 'w').close()\n"
        "while not asked: time.sleep(0.02)\n"
        "jobyard.checkpoint()\n"
    )
    script = f"trap 'echo bye' EXIT; {sys.executable} inner.py; echo done"
    job = int(yard("run", "--checkpoint-file", "state", "--", "bash", "-c", script).stdout)
    until((yard.work / "state").exists)
    yard("checkpoint", "request", job)
    yard("wait", job)
    assert (yard("logs", job).stdout, yard.ad(job)["CheckpointNumber"]) == ("done\nbye\n", 1)


def test_emptying_stderr_costs_no_later_checkpoint(yard):
    job, _ = stalled(yard, *DECLARED, to="> /dev/stderr")
    yard("vacate", job)
    yard("wait", job)
    assert "resumed from checkpoint 2" in yard("events", job).stdout
    assert (lines_of(yard.work / "out"), yard("logs", job, "--stderr").stdout) == (STEPS, "step 6\n")


def test_a_misspelt_declaration_is_told_of(yard):
    job, _ = stalled(yard, "--checkpoint-file", "state", "--checkpoint-output", "uot")
    assert yard("events", job).stdout.count("nothing matches") == 1
    assert "nothing matches uot" in yard("events", job).stdout and "nothing matches uot" in yard.why(job)


def test_printing_is_no_progress(yard):
    limit = ("--checkpoint-exit-code", 85, "--checkpoint-max-restarts", 3, "--checkpoint-file", "state")
    job = yard.sh("echo starting; echo 1 > state; exit 85", *limit)
    yard("wait", job, code=1)
    assert yard.ad(job)["HoldReasonCode"] == 4002


def test_save_is_found_without_getenv_and_is_not_inherited(yard):
    (yard.work / "job.sh").write_text(
        "#!/bin/sh\njobyard checkpoint save || exit\njobyard run -- jobyard checkpoint save\n"
    )
    (yard.work / "job.sh").chmod(0o755)
    environment = f"environment = JOBYARD_HOME={yard.home}"
    job = yard.submit(f"executable = job.sh\ncheckpoint_files = state\n{environment}\nqueue")
    yard("wait", job)
    assert (yard.ad(job)["CheckpointNumber"], yard.reaches(job + 1, COMPLETED)["ExitCode"]) == (1, 2)
