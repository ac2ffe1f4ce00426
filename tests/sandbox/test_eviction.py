import os
import signal

from harness import COMPLETED, RUNNING, kill, until
from sandbox.jobs import FOR_EVER, files_under, home, printed, spooled, start, write

KEEP = "when_to_transfer_output = ON_EXIT_OR_EVICT\n"


def counting(last):
    """Notes each attempt in `state`, and runs until evicted, except for the last attempt."""
    return (
        "mkdir -p d; trap 'printf s >> state; exit 0' TERM\n"
        "printf $JOBYARD_ATTEMPT | tee -a state >> d/state\n"
        f"[ $JOBYARD_ATTEMPT = {last} ] && exit; echo running $JOBYARD_ATTEMPT; {FOR_EVER}"
    )


def await_attempt(yard, number):
    until(lambda: printed(yard) == [f"running {number}"])


def vacate(yard, job, attempt):
    await_attempt(yard, attempt)
    yard("vacate", job)


def test_on_exit_starts_afresh_after_an_eviction(yard):
    job = start(yard, counting(2))
    vacate(yard, job, 1)
    yard("wait", job)
    assert files_under(home(yard)) == {"state": "2"}
    assert "SpoolIsKept" not in yard.ad(job)


def test_kept_files_replace_inputs_and_survive_a_killed_attempt(yard):
    write(home(yard), {"state": "0"})
    job = start(yard, counting(4), KEEP + "transfer_input_files = state")
    vacate(yard, job, 1)
    await_attempt(yard, 2)
    assert files_under(home(yard)) == {"state": "0"}
    kill(yard.ad(job)["JobPid"])
    vacate(yard, job, 3)
    yard("wait", job)
    assert files_under(home(yard)) == {"state": "01s3s4"}
    until(lambda: spooled(yard) == [])


def test_listed_outputs_are_kept_under_their_paths(yard):
    job = start(yard, counting(2), KEEP + "transfer_output_files = d/state")
    vacate(yard, job, 1)
    yard("wait", job)
    assert files_under(home(yard)) == {"state": "12"}


def test_kept_files_outlast_a_sweep_and_go_with_the_job_whatever_its_settings_become(yard):
    job = start(yard, counting(9), KEEP)
    await_attempt(yard, 1)
    yard("hold", job)
    until(lambda: yard.ad(job).get("SpoolIsKept"))
    (yard.home / "spool/attempt-999").mkdir()
    yard("daemon", "restart")
    until(lambda: spooled(yard) == [f"job-{job}"])
    yard("edit", job, 'ShouldTransferFiles="NO"', 'WhenToTransferOutput="ON_EXIT"')
    yard("rm", job)
    until(lambda: spooled(yard) == [])


def test_a_signal_to_the_runner_alone_is_an_eviction_and_never_a_success(yard):
    yard.configure('gpus = []\nkill_grace = "1s"')
    job = start(yard, counting(2))
    await_attempt(yard, 1)
    os.kill(until(lambda: yard.ad(job).get("JobPid")), signal.SIGTERM)
    assert yard.reaches(job, COMPLETED)["NumJobStarts"] == 2
    assert files_under(home(yard)) == {"state": "2"}


def test_the_job_gets_its_own_kill_signal_once_after_a_suspension(yard):
    script = f"trap 'echo got it; exit' USR1; echo running 1; {FOR_EVER}"
    job = start(yard, script, "kill_sig = SIGUSR1")
    await_attempt(yard, 1)
    yard.reaches(job, RUNNING)
    yard("suspend", job)
    yard("rm", job)
    until(lambda: yard.events(job)[-1] == "abort")
    assert printed(yard) == ["running 1", "got it"]
    assert spooled(yard) == []


def test_a_sandboxed_job_outlives_the_manager(yard):
    gate = yard.work / "gate"
    job = start(yard, f"echo running 1; until [ -e {gate} ]; do sleep 0.02; done; printf r > result")
    await_attempt(yard, 1)
    kill(yard.manager_pid())
    (yard.home / "spool/attempt-999").mkdir()
    yard("daemon", "start")
    until(lambda: "attempt-999" not in spooled(yard))
    gate.touch()
    assert yard.reaches(job, COMPLETED)["NumJobStarts"] == 1
    assert files_under(home(yard)) == {"result": "r"}


def test_the_scratch_directory_of_a_dead_keeper_is_swept(yard):
    job = start(yard, counting(2))
    await_attempt(yard, 1)
    kill(yard.keeper_pid())
    yard.reaches(job, COMPLETED)
    until(lambda: spooled(yard) == [])
    assert files_under(home(yard)) == {"state": "2"}
