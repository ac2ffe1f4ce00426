"""`--transparent`, with the real CRIU."""

import os
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from harness import COMPLETED, HELD, is_alive, kill, until
from harness.resuming import notes

from jobyard.runner import system
from jobyard.runner.checkpoint.criu import why_unusable

pytestmark = [pytest.mark.root, pytest.mark.tools]

_PROGRAM = Path(__file__).with_name("unaware.py")
_FILES = "appended", "written", "rewritten", "mapped", "late", "stdout", "stderr"
_INPUT = "".join(map(str, range(100)))
_WAIT = "mkdir waiting; until [ -e go ]; do sleep 0.02; done"
# clone3 with set_tid. The child lasts until its input ends.
_TAKE_PID = """
import ctypes, os, signal, sys
pid = ctypes.c_int(int(sys.argv[1]))
arguments = (ctypes.c_uint64 * 10)(0, 0, 0, 0, signal.SIGCHLD, 0, 0, 0, ctypes.addressof(pid), 1)
os.wait() if ctypes.CDLL(None).syscall(435, arguments, 80) else os.read(0, 1)
"""


@pytest.fixture(autouse=True)
def criu():
    assert why_unusable(os.environ["PATH"]) is None


@pytest.fixture(scope="module")
def uninterrupted(tmp_path_factory):
    home = tmp_path_factory.mktemp("uninterrupted")
    for stage in (1, 2, 3, 4):
        (home / f"go-{stage}").touch()
    (home / "stdin").write_text(_INPUT)
    command = 'exec "$@" <stdin >stdout 2>stderr'
    subprocess.run(["sh", "-c", command, "sh", sys.executable, _PROGRAM, home], cwd=home, check=True)
    return {name: (home / name).read_bytes() for name in _FILES}


class Job:
    def __init__(self, yard, cluster):
        self.yard, self.id = yard, f"{cluster}.0"

    def __call__(self, action):
        getattr(self.yard.client, action)(self.id)

    @property
    def ad(self):
        return self.yard.ad(self.id)

    def comes_to(self, condition):
        def check():
            assert self.ad["JobStatus"] not in (HELD, COMPLETED), self.yard.why(self.id)
            return condition()

        return until(check)

    def notes(self, kind):
        return [(note["Generation"], note.get("Reason")) for note in notes(self.yard, self.id, kind)]

    def checkpoint(self):
        before = self.ad.get("CheckpointNumber", 0)
        self("request_checkpoint")
        self.comes_to(lambda: self.ad.get("CheckpointNumber", 0) > before or self.notes("failed"))
        assert not self.notes("failed")

    def evict(self, how="vacate"):
        """Returns once it runs again."""
        starts, old = self.ad["NumJobStarts"], self.processes()
        self("vacate") if how == "vacate" else kill(self.yard.keeper_pid())
        self.comes_to(lambda: self.ad["NumJobStarts"] > starts and self.is_running())
        assert not any(is_alive(process.pid) for process in old)

    def processes(self):
        try:
            return psutil.Process(self.ad["JobPid"]).children(recursive=True)
        except (KeyError, psutil.NoSuchProcess):
            return []

    def is_running(self):
        """Whether the runner's children are init and the anchor, without CRIU."""
        try:
            children = psutil.Process(self.ad["JobPid"]).children()
            return [child.cmdline()[-1:] for child in children] == [["init"], ["anchor"]]
        except (KeyError, psutil.NoSuchProcess):
            return False

    def ends(self):
        processes = self.processes()
        (self.yard.work / "go").touch()
        ad = self.yard.reaches(self.id, COMPLETED)
        assert not any(is_alive(process.pid) for process in processes)
        return ad


class Unaware(Job):
    """A run of unaware.py."""

    def __init__(self, yard, commands=""):
        self.control = yard.work.parent / "control"
        self.control.mkdir()
        (yard.work / "stdin").write_text(_INPUT)
        cluster = yard.submit(
            f"executable = {sys.executable}\ntransfer_executable = false\n"
            f"arguments = {_PROGRAM} {self.control}\ninput = stdin\noutput = stdout\nerror = stderr\n"
            f"should_transfer_files = NO\ncheckpoint_transparent = true\n{commands}\nqueue\n"
        )
        super().__init__(yard, cluster)
        self.at(1)

    def marks(self, name):
        return len(list(self.control.glob(f"{name}.*")))

    def at(self, stage, times=1):
        for earlier in range(1, stage):
            (self.control / f"go-{earlier}").touch()
        self.comes_to(lambda: self.marks(f"at-{stage}") >= times)

    def finish(self):
        for stage in (1, 2, 3, 4):
            (self.control / f"go-{stage}").touch()
        assert self.yard.client.wait(self.id, timeout=40)["succeeded"], self.yard.why(self.id)
        return {name: (self.yard.work / name).read_bytes() for name in _FILES}


def shell(yard, script, *options):
    """The script must come to `_WAIT`."""
    job = Job(yard, yard.sh(script, "--transparent", "--output", "out", *options))
    job.comes_to((yard.work / "waiting").exists)
    return job


def wrap_criu(yard, script):
    """Puts a `criu` first on PATH that runs the script, and then the real one."""
    wrapper = yard.work.parent / "bin" / "criu"
    wrapper.parent.mkdir()
    real = shutil.which("criu", path=os.environ["PATH"] + ":/usr/sbin:/sbin")
    wrapper.write_text(f'#!/bin/sh\ncd {yard.work}\n{script}\nexec {real} "$@"\n')
    wrapper.chmod(0o755)
    yard.env["PATH"] = f"{wrapper.parent}:{yard.env['PATH']}"


@pytest.mark.parametrize("sandbox", ["NO", "YES"])
def test_an_unmodified_program_is_exact_after_a_vacate_and_a_lost_keeper(yard, uninterrupted, sandbox):
    job = Unaware(yard, f"should_transfer_files = {sandbox}")
    job.evict()
    job.at(2)
    job.checkpoint()
    job.at(3)
    job.evict("keeper")
    job.at(3, times=2)
    assert job.finish() == uninterrupted
    assert job.marks("start") == job.marks("at-2") == 1
    assert [generation for generation, _ in job.notes("resumed")] == [1, 2]


@pytest.mark.parametrize("sandbox", ["NO", "YES"])
def test_a_damaged_image_falls_back_to_before_a_file_was_made(yard, uninterrupted, sandbox):
    job = Unaware(yard, f"should_transfer_files = {sandbox}")
    job.checkpoint()
    job.at(2)
    job.checkpoint()
    job.at(3)
    newest = Path(yard.json("checkpoint", "list", job.id)[0]["path"])
    with open(max(newest.glob("images/pages-*"), key=os.path.getsize), "r+b") as pages:
        pages.write(b"damage")
    job.evict("keeper")
    assert job.finish() == uninterrupted
    assert [generation for generation, _ in job.notes("given-up")] == [2]
    assert (job.marks("start"), job.marks("at-2")) == (1, 2)


def test_the_timer_takes_checkpoints(yard, uninterrupted):
    job = Unaware(yard, "checkpoint_every = 1")
    job.at(2)
    job.comes_to(lambda: job.ad.get("CheckpointNumber"))
    job.at(3)
    job.evict("keeper")
    assert job.finish() == uninterrupted and job.marks("start") == 1


def test_it_resumes_while_its_pid_is_in_use_and_takes_the_new_attempts_tag(yard):
    job = shell(yard, f"echo $$; {_WAIT}; echo $$")
    pid = int((yard.work / "out").read_text())
    job("hold")
    until(lambda: not is_alive(pid) and "JobPid" not in job.ad)
    command = [sys.executable, "-c", _TAKE_PID, str(pid)]
    with subprocess.Popen(command, stdin=subprocess.PIPE):
        until(lambda: is_alive(pid))
        job("release")
        job.comes_to(job.is_running)
        assert is_alive(pid)
    tags = {system.tag_of(process.pid) for process in job.processes()} - {None}
    assert tags == {system.tag_of(job.ad["JobPid"])}
    assert job.ends()["ExitCode"] == 0 and (yard.work / "out").read_text() == f"{pid}\n" * 2


def test_pipelines_and_orphans_outlast_several_restores(yard):
    later = "until [ -e go ]; do sleep 0.02; done; echo"
    job = shell(
        yard,
        f"( ({later} orphan >orphan) & ); (setsid sh -c '{later} leader >leader' &); "
        f"(echo one; {_WAIT}; echo two) | sort -r; until [ -s orphan -a -s leader ]; do sleep 0.02; done; "
        "(sleep 0.05; echo leftover) & sleep 600 & exit 7",
    )
    job.evict()
    job.evict()
    assert job.ends()["ExitCode"] == 7
    assert (yard.work / "out").read_text() == "two\none\nleftover\n" and not job.notes("failed")


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGPIPE])
def test_a_restored_program_dies_by_its_own_signal(yard, number):
    job = shell(yard, f"{_WAIT}; kill -{number.value} $$")
    job.evict()
    assert job.ends()["ExitSignal"] == number


def test_rm_lets_a_restored_program_handle_its_signal(yard):
    job = shell(yard, f"trap 'sleep 0.3; echo stopped; exit' TERM; {_WAIT}")
    job.evict()
    processes = job.processes()
    job("rm")
    until(lambda: not any(is_alive(process.pid) for process in processes))
    assert (yard.work / "out").read_text() == "stopped\n"


def test_a_program_that_cannot_start_is_held_as_any_other(yard):
    (yard.work / "program").write_text("#!/no/such/interpreter\n")
    (yard.work / "program").chmod(0o755)
    ad = yard.reaches(int(yard("run", "--transparent", "./program").stdout), HELD)
    assert "its interpreter /no/such/interpreter is missing" in ad["HoldReason"]


def test_a_failed_dump_says_why_and_leaves_the_job_running(yard):
    (yard.work / "connect.py").write_text(
        "import os, socket, sys\nserver = socket.create_server(('127.0.0.1', 0))\n"
        "ends = socket.create_connection(server.getsockname()), server.accept()\n"
        "sys.exit(os.system(sys.argv[1]))"
    )
    job = shell(yard, f"{sys.executable} connect.py '{_WAIT}'")
    job("request_checkpoint")
    ((_, reason),) = job.comes_to(lambda: job.notes("failed"))
    assert "Connected TCP socket" in reason and "a job with a connection" in reason
    assert job.ends()["ExitCode"] == 0


def test_a_restored_daemon_is_not_left_out_of_a_checkpoint(yard):
    job = shell(yard, f"setsid sh -c 'sleep 600 &'; {_WAIT}")
    job.evict()
    job("request_checkpoint")
    assert "daemon" in job.comes_to(lambda: job.notes("failed"))[0][1]
    assert job.ends()["ExitCode"] == 0


def test_a_checkpoint_that_criu_refuses_is_given_up(yard):
    (yard.work / "input").write_text("short\n")
    job = shell(yard, f"exec <input; echo started; {_WAIT}; cat")
    job.checkpoint()
    (yard.work / "input").write_text("much longer\n")
    job.evict("keeper")
    assert job.ends()["ExitCode"] == 0 and (yard.work / "out").read_text() == "started\nmuch longer\n"
    assert "bad size" in job.notes("given-up")[0][1]


def test_a_killed_restore_holds_the_job_and_keeps_its_checkpoint(yard):
    wrap_criu(yard, '[ "$1" = restore ] && mkdir once && kill -9 $$')
    job = shell(yard, f"echo $$; {_WAIT}; echo $$")
    job("vacate")
    assert "killed by signal 9" in yard.reaches(job.id, HELD)["HoldReason"]
    job("release")
    assert job.ends()["ExitCode"] == 0 and not job.notes("given-up")
    first, second = (yard.work / "out").read_text().split()
    assert first == second


@pytest.mark.parametrize("action", ["post-dump", "post-restore"])
def test_a_runner_killed_while_criu_holds_the_job_leaves_no_process(yard, action):
    stall = yard.work / "stall"
    stall.write_text(
        f"#!/bin/sh\n! [ $CRTOOLS_SCRIPT_ACTION = {action} ] || ! mkdir {yard.work}/stalled || sleep 600"
    )
    stall.chmod(0o755)
    wrap_criu(yard, f'set -- "$@" --action-script {stall}')
    job = shell(yard, f"echo one; {_WAIT}; echo two")
    job("vacate")
    job.comes_to((yard.work / "stalled").exists)
    processes = job.comes_to(job.processes)
    kill(job.ad["JobPid"])
    until(lambda: not any(is_alive(process.pid) for process in processes))
    assert job.ends()["ExitCode"] == 0 and (yard.work / "out").read_text() == "one\ntwo\n"


def test_a_dump_that_outlasts_the_grace_is_not_kept(yard):
    wrap_criu(yard, "until [ -e stopped ]; do sleep 0.02; done")
    job = shell(yard, f"trap 'touch stopped' TERM; {_WAIT}", "--checkpoint-grace", "1")
    job("vacate")
    assert "stopped before" in job.comes_to(lambda: job.notes("failed"))[0][1]
    assert "CheckpointNumber" not in job.ad
    (yard.work / "go").touch()


def test_a_suspended_job_resumes_running(yard):
    job = shell(yard, f"echo $$; {_WAIT}; echo $$")
    job("suspend")
    until(lambda: any(process.status() == psutil.STATUS_STOPPED for process in job.processes()))
    job.evict()
    assert job.ends()["ExitCode"] == 0 and len(set((yard.work / "out").read_text().split())) == 1


def test_what_is_missing_is_named(monkeypatch):
    monkeypatch.setattr(os, "geteuid", lambda: 1000)
    assert "needs root" in why_unusable(os.environ["PATH"])
    monkeypatch.setattr(shutil, "which", lambda *_, **__: None)
    assert "not installed" in why_unusable(os.environ["PATH"])
