"""Backtraces of real cores and of live processes."""

import os
import shutil
import subprocess
import time

import pytest
from harness import is_alive
from snapshot.support import PbsSite, contents, entries, left_in

import jobyard

pytestmark = pytest.mark.tools

_DAEMON = r"""
#include <stdio.h>
#include <unistd.h>
void serve_request(const char *owner, int sock) {
    char note[] = "a note on the wolverine data";
    puts("ready");
    fflush(stdout);
    pause();
}
int main(int count, char **words) { serve_request(words[1], 7); }
"""
VALUES = ["wolverine", "capybara"]


@pytest.fixture
def site(tmp_path, monkeypatch):
    site = PbsSite(tmp_path / "site", "down")
    monkeypatch.setenv("PBS_CONF_FILE", str(site.conf))
    return site


@pytest.fixture
def daemon(site):
    program = site.exec / "sbin/pbs_comm"
    subprocess.run(["cc", "-g", "-O0", "-xc", "-o", program, "-"], input=_DAEMON, text=True, check=True)
    with subprocess.Popen([program, "capybara"], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"ready\n"
        yield process
        process.kill()


def test_a_core_gives_a_backtrace_under_its_own_programs_name_and_is_not_packed(site, daemon, tmp_path):
    core = site.home / "server_priv/core.4711"
    dumping = ["gdb", "-nx", "-batch", f"--pid={daemon.pid}", "-ex", f"generate-core-file {core}"]
    subprocess.run(dumping, check=True, capture_output=True)
    long_ago = time.time() - 40 * 86_400
    os.utime(core, (long_ago, long_ago))
    day = time.strftime("%Y%m%d", time.localtime(long_ago))
    shutil.copy(site.home / "comm_logs" / site.today, site.home / "comm_logs" / day)
    site.write("mom_priv/core", core.read_bytes()[:100])

    report = jobyard.take_snapshot(tmp_path / "plain.tgz", systems=["pbs"])
    plain = contents(report["path"])
    backtrace = "core_file_bt/pbs_comm/core.4711.out"
    assert b"in serve_request (" in plain[backtrace] and set(left_in(plain, VALUES)) == set(VALUES)
    assert f"core_file_bt/pbs_comm/log/{day}" in plain
    assert not any(content.startswith(b"\x7fELF") for content in plain.values())
    assert entries(plain)["server_priv/core.4711"]["status"] == "withheld"
    assert backtrace in report["summary"] and "it is cut short or damaged" in report["summary"]

    cleaned = contents(jobyard.clean_snapshot(report["path"], tmp_path / "clean.tgz")["path"])
    assert b"in serve_request (owner=REMOVED, sock=REMOVED)" in cleaned[backtrace]
    assert left_in(cleaned, VALUES) == {}


def test_a_live_process_is_examined_and_goes_on(site, daemon, tmp_path):
    files = contents(
        jobyard.take_snapshot(tmp_path, systems=["pbs"], pids=[daemon.pid], obfuscate=True)["path"]
    )
    assert b"in serve_request (" in files[f"core_file_bt/pid_{daemon.pid}/backtrace.out"]
    assert b"VmRSS" in files[f"core_file_bt/pid_{daemon.pid}/process"]
    assert left_in(files, VALUES) == {} and is_alive(daemon.pid)


def test_a_pid_that_does_not_exist_is_refused(yard):
    assert "no such process" in yard("snapshot", "--pid", 2**31 - 1, code=2).stderr
