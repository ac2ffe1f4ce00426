"""What a job is given, and what comes back."""

import os
import pty
import signal
import stat
import sys

import pytest
from harness import COMPLETED, HELD, JOBYARD, RUNNING, is_alive, lines_of, until

AWKWARD = [
    b"",
    b" ",
    b"a\nb",
    b"'",
    b"''",
    b'"',
    b"\\",
    b"\xff\xfe",
    b"$(Process)",
    b"$$(Arch)",
    b"--",
    b"\t\r",
    "é".encode(),
]


def test_first_command_needs_no_set_up(make_yard, tmp_path):
    yard = make_yard(tmp_path / "state" / "jobyard")
    del yard.env["JOBYARD_HOME"]
    yard.env["XDG_STATE_HOME"] = str(tmp_path / "state")
    done = yard("run", "--wait", "--", "sh", "-c", "echo out; echo err >&2; exit 7", code=7)
    assert (done.stdout, done.stderr) == ("out\n", "err\n")
    assert stat.S_IMODE(yard.home.stat().st_mode) == 0o700
    assert yard.ad(1)["ExitCode"] == 7


def test_arguments_arrive_byte_for_byte(yard):
    done = yard("run", "--wait", "--", "cat", "/proc/self/cmdline", "--", *AWKWARD, text=False, code=1)
    assert done.stdout.split(b"\0")[:-1] == [b"cat", b"/proc/self/cmdline", b"--", *AWKWARD]


@pytest.mark.parametrize("locale", [{}, {b"LC_ALL": b"C"}, {b"LANG": b"C.UTF-8"}, {b"LC_CTYPE": b"POSIX"}])
def test_environment_arrives_byte_for_byte(yard, locale):
    given = {b"V%d" % number: value for number, value in enumerate(AWKWARD)} | locale
    given |= {b"BASH_FUNC_module%%": b"() {  eval `x 'y', \"z\"`\n}", b"odd name\xe9": b"a=b"}
    given |= {b"PATH": b"/usr/bin:/bin", b"JOBYARD_HOME": bytes(yard.home)}
    done = yard("run", "--wait", "--", "cat", "/proc/self/environ", text=False, env=given)
    seen = dict(entry.split(b"=", 1) for entry in done.stdout.split(b"\0")[:-1])
    ours = {
        b"JOBYARD_JOB_ID": b"1.0",
        b"JOBYARD_CLUSTER": b"1",
        b"JOBYARD_PROC": b"0",
        b"JOBYARD_ATTEMPT": b"1",
    }
    del seen[b"JOBYARD_TAG"]
    assert seen == given | ours | {b"CUDA_VISIBLE_DEVICES": b""}


def test_directory_and_output_names_may_be_any_bytes(yard):
    folder = bytes(yard.work) + b"/caf\xe9 \n"
    os.mkdir(folder)
    done = yard(
        "run", "--wait", "--name", b"\xff", "--output", b"o\xff{x}", "--", "pwd", cwd=folder, text=False
    )
    assert done.stdout == folder + b"\n"
    assert os.listdir(folder) == [b"o\xff{x}"]


def test_job_starts_clean_whatever_the_first_command_inherited(yard):
    def spoil():
        os.umask(0o027)
        signal.signal(signal.SIGQUIT, signal.SIG_IGN)
        signal.signal(signal.SIGHUP, signal.SIG_IGN)
        signal.pthread_sigmask(signal.SIG_BLOCK, {signal.SIGUSR1})

    status = yard("run", "--wait", "--", "cat", "/proc/self/status", preexec_fn=spoil).stdout
    fields = dict(line.split(":\t", 1) for line in status.splitlines() if ":\t" in line)
    assert fields["Umask"] == "0027"
    assert int(fields["SigBlk"], 16) == int(fields["SigIgn"], 16) & 0x7FFFFFFF == 0
    assert yard("run", "--wait", "--", "ls", "/proc/self/fd").stdout.split() == ["0", "1", "2", "3"]


def test_death_by_signal(yard):
    done = yard("run", "--wait", "--", "sh", "-c", "kill -TERM $$", code=128 + 15)
    assert "SIGTERM" in done.stderr
    ad = yard.ad(1)
    assert (ad["JobStatus"], ad["ExitBySignal"], ad["ExitSignal"]) == (COMPLETED, True, 15)
    assert "ExitCode" not in ad


def test_count_and_file_macros(yard):
    cluster = yard.sh("echo $JOBYARD_PROC", "--count", 12, "--output", "o.$(Cluster).$(Process)")
    yard("wait", cluster)
    assert lines_of(yard.work / "o.1.10") == ["10"]
    assert yard("logs", cluster).stdout.split() == [str(proc) for proc in range(12)]
    assert yard("logs", "1.10").stdout == "10\n"
    assert "overwrite" in yard("run", "--count", 2, "--output", "same", "--", "true").stderr


def test_stdout_and_stderr_can_share_a_file(yard):
    done = yard(
        "run", "--wait", "--output", "both", "--error", "both", "--", "sh", "-c", "echo 1; echo 2 >&2; echo 3"
    )
    assert done.stdout == (yard.work / "both").read_text() == "1\n2\n3\n"


def test_follow_shows_output_as_it_comes_and_never_an_older_runs(yard):
    (yard.work / "out").write_text("stale\n")
    yard.gated("blocker", "--cpus", 2)
    job = yard.sh("echo one; until [ -e go ]; do sleep 0.02; done; echo two", "--output", "out")
    follower = yard.spawn("logs", job, "--follow")
    yard.open("blocker")
    assert follower.stdout.readline() == "one\n"
    (yard.work / "go").touch()
    assert follower.communicate()[0] == "two\n"


def test_retries(yard):
    job = yard.sh("echo $JOBYARD_ATTEMPT; [ $JOBYARD_ATTEMPT = 3 ]", "--retries", 5)
    yard("wait", job)
    assert yard("logs", job).stdout == "3\n"
    assert yard.events("1.0") == ["submit", "execute", "evict", "execute", "evict", "execute", "terminate"]
    yard("wait", yard.sh("exit 4", "--retries", 1), code=1)
    assert (yard.ad(2)["NumJobStarts"], yard.ad(2)["ExitCode"]) == (2, 4)


@pytest.mark.parametrize(
    ("script", "options", "code", "words"),
    [
        (b"#!/no/such\n", [], 6, "its interpreter /no/such is missing"),
        (b"#!/bin/sh\r\ntrue\r\n", [], 6, "Windows line end"),
        (b"\x7fELF\0\0\0", [], 6, "Exec format error"),
        (b"#!/bin/sh\n", ["--output", "absent/out"], 7, "absent/out: No such file"),
        (b"#!/bin/sh\n", ["--output", "pipe"], 7, "pipe"),
        (b"#!/bin/sh\n", ["--log", "absent/log"], 22, "absent/log: No such file"),
    ],
)
def test_job_that_cannot_start_is_held_with_the_cause(yard, script, options, code, words):
    os.mkfifo(yard.work / "pipe")
    (yard.work / "prog").write_bytes(script)
    (yard.work / "prog").chmod(0o755)
    assert words in yard("run", "--wait", *options, "--", "./prog", code=1).stderr
    ad = yard.ad(1)
    assert (ad["JobStatus"], ad["HoldReasonCode"], ad["NumJobStarts"]) == (HELD, code, 0)


def test_script_without_interpreter_line_runs_as_in_a_shell(yard):
    (yard.work / "prog").write_text('echo "$1"\n')
    (yard.work / "prog").chmod(0o755)
    assert yard("run", "--wait", "--", "./prog", "a b").stdout == "a b\n"


def test_what_a_job_leaves_running_ends_with_it(yard):
    job = yard.sh("env -i setsid sleep 600 & echo $! > stray")
    yard("wait", job)
    assert not is_alive(int((yard.work / "stray").read_text()))


def test_job_survives_the_terminal_closing(yard):
    script = "until [ -e go ]; do sleep 0.02; done; exit 5"
    pid, terminal = pty.fork()
    if pid == 0:
        os.chdir(yard.work)
        os.execve(JOBYARD, [JOBYARD, "run", "--wait", "--", "sh", "-c", script], yard.env)
    until(lambda: yard.manager_pid() and yard.client.q(where="JobStatus == 2"))
    manager = yard.manager_pid()
    os.close(terminal)
    assert os.WTERMSIG(os.waitpid(pid, 0)[1]) == signal.SIGHUP
    assert yard.ad(1)["JobStatus"] == RUNNING
    (yard.work / "go").touch()
    assert yard.reaches(1, COMPLETED)["ExitCode"] == 5
    assert yard.manager_pid() == manager


def test_interrupting_a_wait_leaves_the_job_running(yard):
    waiter = yard.spawn(
        "run", "--wait", "--", sys.executable, "-uc", "print('up'); import time; time.sleep(600)"
    )
    assert waiter.stdout.readline() == "up\n"
    waiter.send_signal(signal.SIGINT)
    assert "jobyard rm 1" in waiter.communicate()[1]
    assert (waiter.returncode, yard.ad(1)["JobStatus"]) == (-signal.SIGINT, RUNNING)  # so a script stops too


def test_plain_jobs_make_no_directory(yard):
    def directories():
        return {folder for root in (yard.home, yard.work) for folder, _, _ in os.walk(root)}

    yard("q")
    before = directories()
    yard.gated("running")
    yard("wait", yard.sh("true", "--count", 20))
    assert directories() == before
