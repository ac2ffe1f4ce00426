"""Counts system calls with strace, across the command line, the manager, the keeper and the jobs."""

import os
import re
import shutil
import subprocess
from collections import Counter
from pathlib import Path

import pytest
from harness import JOBYARD, until

pytestmark = pytest.mark.tools

JOBS = 100
SYNCS = ("fsync", "fdatasync", "sync", "syncfs", "sync_file_range", "msync")
_CALL = re.compile(r'\d+ +(\w+)\((?:\w+<([^>]*)>(?:, )?)?(?:"([^"]*)")?')
_COSTLY = re.compile(r"mkdir|rmdir|chown|chmod|stat|access|readlink|unlink|rename")


class Trace:
    """Runs the yard's manager and commands under strace."""

    def __init__(self, yard, directory):
        assert shutil.which("strace"), "install strace"
        self._yard, self._directory = yard, directory
        self._lines_taken = {}
        self._manager = self._start("daemon", "run")
        until(lambda: yard.client.daemon_status()["running"])

    def _start(self, *words):
        file = self._directory / f"trace-{len(self._lines_taken)}"
        self._lines_taken[file] = 0
        calls = "trace=%file,fstat,fchown,fchmod," + ",".join(SYNCS)
        command = ["strace", "-f", "--seccomp-bpf", "-qq", "-y", "-e", calls, "-o", file, JOBYARD, *words]
        return subprocess.Popen(command, env=self._yard.env, cwd=self._yard.work, stdout=subprocess.DEVNULL)

    def __call__(self, *words):
        assert self._start(*words).wait(100) == 0

    def submit(self, commands, count):
        (self._yard.work / "job.sub").write_text(f"{commands}\nqueue {count}\n")
        self("submit", "job.sub")

    def take(self):
        """The calls since the last time, each with the first path that it names."""
        calls = []
        for file, taken in self._lines_taken.items():
            lines = file.read_text(errors="replace").splitlines()
            self._lines_taken[file] = len(lines)
            for call in filter(None, map(_CALL.match, lines[taken:])):
                name, directory, path = call.groups("")
                if not directory.startswith(("socket:", "pipe:")):
                    calls.append((name, os.path.normpath(self._yard.work / directory / path)))
        return calls

    def close(self):
        self._yard.client.daemon_stop(kill_jobs=True)
        self._manager.wait(30)


@pytest.fixture
def trace(yard, tmp_path):
    trace = Trace(yard, tmp_path)
    # The first job pays for what is made once, and proves that the keeper is connected.
    trace("run", "--wait", "--", "/bin/true")
    trace.take()
    yield trace
    trace.close()


def per_job(calls, yard):
    """Counts the calls that make, remove, change or examine a path of the yard's or the user's.

    Only the few paths that all jobs share are let off, so a new layout cannot slip by.
    """
    shared = {
        yard.home,
        yard.work,
        yard.work / "job.sub",
        yard.work / "all.log",
        yard.home / "store.db-journal",
        yard.home / "shared.json",
    }
    shared |= {*yard.home.iterdir(), *yard.home.glob("keeper/*")} - {yard.home / "spool"}
    return Counter(
        name
        for name, path in calls
        if _COSTLY.search(name) and path.startswith((f"{yard.home}/", f"{yard.work}/"))
        if Path(path) not in shared
    )


def syncs(calls):
    return sum(name in SYNCS for name, _ in calls)


def report(calls, yard):
    """`pytest -rP` shows these figures."""
    print(f"calls on per-job paths: {dict(per_job(calls, yard))}; syncs: {syncs(calls)}")


PLAIN = "executable = /bin/true\noutput = $(Process).out\nerror = $(Process).err\n"


def test_plain_jobs_touch_no_path_of_their_own_from_submit_to_completion(yard, trace):
    trace.submit(PLAIN + "log = all.log", JOBS)
    trace("wait", "2")
    trace("run", "--count", str(JOBS), "--", "/bin/true")
    trace("wait", "3")
    calls = trace.take()
    report(calls, yard)
    assert calls.count(("execve", "/bin/true")) == 2 * JOBS
    assert per_job(calls, yard) == {}
    assert not any(re.match("mkdir|rmdir", name) for name, path in calls if "__pycache__" not in path)
    assert not (yard.home / "spool").exists()


@pytest.mark.parametrize("commands", ["hold = true", "executable = /bin/sleep\narguments = 300"])
def test_submitting_and_removing_them_takes_few_syncs(yard, trace, commands):
    trace.submit(PLAIN + commands, JOBS)
    until(lambda: yard.ad("2.1")["JobStatus"] != 1)
    trace("rm", "2")
    until(lambda: yard.json("q") == [])
    calls = trace.take()
    report(calls, yard)
    assert per_job(calls, yard) == {}
    assert 2 <= syncs(calls) <= 10


def test_the_same_check_fails_for_sandboxed_jobs(yard, trace):
    trace.submit("shell = echo > result$(Process)\nshould_transfer_files = YES", 10)
    trace("wait", "2")
    calls = trace.take()
    found = per_job(calls, yard)
    report(calls, yard)
    assert found["mkdir"] + found["mkdirat"] >= 10 and found["newfstatat"] + found["statx"] >= 10
    assert syncs(calls) > 10


def test_an_output_is_synced_before_its_name_appears_and_its_directory_after(yard, trace):
    trace.submit("shell = echo > result\nshould_transfer_files = YES", 1)
    trace("wait", "2")
    steps = [
        "rename" if name.startswith("rename") else "file" if ".jobyard-" in path else "directory"
        for name, path in trace.take()
        if str(yard.work) in path and (name in SYNCS or name.startswith("rename"))
    ]
    assert steps == ["file", "rename", "directory"]
