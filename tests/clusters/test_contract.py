"""What holds on every engine."""

import json

import htcondor2
from harness import COMPLETED, HELD, IDLE, REMOVED, RUNNING, SUSPENDED, is_alive, kill, lines_of, until
from harness.counting import finish_counter, start_counter


def test_output_and_exit_code(site, yard):
    done = yard("run", "--wait", "--", "sh", "-c", "echo out; echo err >&2; exit 3", code=3)
    assert (done.stdout, done.stderr) == ("out\n", "err\n")
    ad = yard.ad("1.0")
    assert (ad["JobStatus"], ad["ExitCode"], ad["ExitBySignal"], ad["NumJobStarts"]) == (4, 3, False, 1)
    assert ad["RemoteHost"]
    assert yard("logs", 1, "--stderr").stdout == "err\n"
    assert yard.events("1.0") == ["submit", "execute", "terminate"]
    assert "exited with code 3" in yard.why(1)


def test_a_signal_is_told_from_an_exit_code(site, yard):
    jobs = [yard.sh(script) for script in ("kill -KILL $$", "exit 137", "kill -SEGV $$", "exit 143")]
    yard("wait", *jobs, code=1)
    outcomes = [(ad.get("ExitSignal"), ad.get("ExitCode"), ad["NumJobStarts"]) for ad in map(yard.ad, jobs)]
    assert outcomes == [(9, None, 1), (None, 137, 1), (11, None, 1), (None, 143, 1)]


def test_each_job_of_a_sweep_runs_once_as_itself(site, yard):
    sweep = yard.sh("echo $JOBYARD_JOB_ID $JOBYARD_ATTEMPT; exit $((JOBYARD_PROC == 5))", "--count", 12)
    yard("wait", sweep, code=1)
    assert yard("logs", sweep).stdout.splitlines() == [f"1.{proc} 1" for proc in range(12)]
    assert [ad["ExitCode"] for ad in yard.json("history", sweep)] == [int(proc == 5) for proc in range(12)]


def test_arguments_and_environment_arrive_byte_for_byte(site, yard):
    variables = {
        "LINES_OF_TEXT": "one\ntwo, 'three' \"four\" $(five) $$(six) `seven` \\",
        "BASH_FUNC_module%%": "() {  eval $(echo hello)\n}",
        "NOT_UTF8": "caf\udce9",
        "EMPTY": "",
    }
    words = ["", "a b", "it's", '"', "$(HOME)", "$$(Cpus)", "line\nbreak", "%j", "\\", "-n", "é"]
    yard.env |= variables
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ), os.getcwd()]))"
    done = yard("run", "--wait", "--", "/usr/bin/python3", "-X", "utf8", "-c", show, *words)
    arguments, environment, directory = json.loads(done.stdout)
    assert arguments == words
    assert {name: environment.get(name) for name in variables} == variables
    assert directory == str(yard.work)


def test_odd_names_stay_text(site, yard):
    name, output = "a|b c=$(touch hacked);%j\n#SBATCH -p x", "o %j $x 'q'.txt"
    yard("run", "--wait", "--name", name, "--output", output, "--", "echo", "hello")
    assert (yard.work / output).read_text() == "hello\n"
    assert yard.ad(1)["JobBatchName"] == name
    assert not (yard.work / "hacked").exists()


def test_retries_and_the_user_log(site, yard):
    job = yard.sh("test $JOBYARD_ATTEMPT = 3", "--retries", 2, "--log", "job.log")
    yard("wait", job)
    logged = [int(event.type) for event in htcondor2.JobEventLog(str(yard.work / "job.log")).events(0)]
    assert logged == [0, 1, 4, 1, 4, 1, 5]
    assert yard.ad(job)["NumJobStarts"] == 3


def test_a_sandbox_has_only_its_inputs_and_returns_its_outputs(site, yard):
    for name in ("listed", "unlisted"):
        (yard.work / name).write_text(f"{name}\n")
    script = yard.work / "job.sh"
    script.write_text("#!/bin/sh\ntest ! -e unlisted && tr a-z A-Z < listed > result && echo done\n")
    script.chmod(0o755)
    text = "executable = job.sh\nshould_transfer_files = YES\ntransfer_input_files = listed\noutput = out\n"
    yard("wait", yard.submit(text + "queue"))
    assert [(yard.work / name).read_text() for name in ("result", "out")] == ["LISTED\n", "done\n"]


def test_a_program_that_cannot_start_holds_the_job(site, yard):
    script = yard.work / "gone.sh"
    script.write_text("#!/bin/sh\n")
    script.chmod(0o755)
    yard("run", "--hold", "--", "./gone.sh")
    script.unlink()
    yard("release", 1)
    assert "gone.sh" in yard.reaches(1, HELD)["HoldReason"]


def test_a_time_limit_holds_the_job(site, yard):
    job = yard.sh("sleep 100", "--time", "1s")
    assert yard.reaches(job, HELD)["HoldReasonCode"] == 47


def test_rm_ends_all_its_processes(site, yard):
    job = yard.sh("sleep 100 & echo $! > pids; echo $$ >> pids; wait")
    until(lambda: len(lines_of(yard.work / "pids")) == 2)
    yard.reaches(job, RUNNING)
    yard("rm", job)
    yard("wait", job, code=1)
    assert yard.ad(job)["JobStatus"] == REMOVED
    assert not any(is_alive(int(pid)) for pid in lines_of(yard.work / "pids"))
    assert yard.events("1.0") == ["submit", "execute", "abort"]


def test_hold_release_and_vacate(site, yard):
    job = yard.gated("g")
    for starts, action in enumerate(("hold", "vacate"), 1):
        until(lambda n=starts: len(yard.starts("g")) == n == yard.ad(job)["NumJobStarts"])
        yard(action, job)
        if action == "hold":
            yard("wait", job, code=1)
            yard("release", job)
    until(lambda: len(yard.starts("g")) == 3)
    yard.open("g")
    yard("wait", job)
    expected = "submit execute evict hold release execute evict execute terminate"
    assert yard.events("1.0") == expected.split()


def test_suspend_and_continue(site, yard):
    job = yard.sh("echo $$ > pid; until [ -e open ]; do sleep 0.02; done")
    pid = int(until(lambda: lines_of(yard.work / "pid"))[0])
    yard.reaches(job, RUNNING)
    yard("suspend", job)
    until(lambda: "(stopped)" in "".join(lines_of(yard.work / f"/proc/{pid}/status")))
    (yard.work / "open").touch()
    assert yard.ad(job)["JobStatus"] == SUSPENDED
    yard("continue", job)
    yard("wait", job)
    assert yard.ad(job)["NumJobStarts"] == 1


def test_a_job_outlives_the_manager(site, yard):
    job = yard.gated("g", then="touch finished; exit 7")
    yard.reaches(job, RUNNING)
    kill(yard.manager_pid())
    yard.open("g")
    until((yard.work / "finished").exists)
    yard("wait", job, code=1)
    assert (yard.ad(job)["ExitCode"], len(yard.starts("g"))) == (7, 1)


def test_output_is_shown_while_it_runs(site, yard):
    job = yard.sh("echo first; until [ -e open ]; do sleep 0.02; done; echo second")
    follower = yard.spawn("logs", job, "--follow")
    assert follower.stdout.readline() == "first\n"
    (yard.work / "open").touch()
    assert follower.communicate()[0] == "second\n"


def test_after_waits_for_another_job(site, yard):
    first = yard.gated("g", "--engine", "local", then="echo first > order")
    second = yard.sh("echo second >> order", "--after", first)
    assert (yard.ad(second)["JobStatus"], "waits for 1" in yard.why(second)) == (IDLE, True)
    yard.open("g")
    yard("wait", second)
    assert lines_of(yard.work / "order") == ["first", "second"]


def test_output_is_exact_after_a_vacate(site, yard):
    job = start_counter(yard)
    yard("vacate", job)
    finish_counter(yard, job)
    assert yard.events("1.0").count("checkpoint") == 1


def test_a_checkpoint_on_request(site, yard):
    program = (
        "import os, signal, sys, time\n"
        "signal.signal(signal.SIGUSR1, lambda *_: (open('state', 'w').close(), sys.exit(85)))\n"
        "open('ready', 'w').close()\n"
        "while not os.path.exists('state'): time.sleep(0.02)\n"
    )
    options = ("--checkpoint-exit-code", 85, "--checkpoint-signal", "USR1", "--checkpoint-file", "state")
    yard("run", *options, "--", "/usr/bin/python3", "-c", program)
    until((yard.work / "ready").exists)
    yard.reaches(1, RUNNING)
    yard("checkpoint", "request", 1)
    yard("wait", 1)
    assert yard.events("1.0") == ["submit", "execute", "checkpoint", "terminate"]
    assert yard.ad(1)["JobStatus"] == COMPLETED
