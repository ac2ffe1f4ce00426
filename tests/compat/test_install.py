import os
import subprocess
import sys
import sysconfig
import venv

import pytest

from jobyard.cli.compat import NAMES


def test_writes_ten_commands_that_answer_without_a_manager(yard, condor):
    done = yard("compat", "install", "new/bin")
    directory = yard.work / "new/bin"
    assert sorted(done.stdout.split()) == sorted(map(str, directory.iterdir()))
    assert len(done.stdout.split()) == 10
    assert "export PATH=" in done.stderr
    for name in NAMES:
        assert condor.out(f"new/bin/{name} -help").startswith(f"Usage: {name} ")
    assert not yard.client.daemon_status()["running"]


def test_replaces_its_own_files(yard):
    yard("compat", "install", "bin")
    launcher = yard.work / "bin/condor_q"
    fresh = launcher.read_text()
    launcher.write_text(fresh.replace(sys.executable, "/gone/python"))
    yard("compat", "install", "bin")
    assert launcher.read_text() == fresh


@pytest.mark.parametrize(
    "make",
    [
        lambda path: path.write_text("#!/bin/sh\n"),
        lambda path: path.symlink_to("nowhere"),
        os.mkdir,
        os.mkfifo,
    ],
    ids=["file", "dangling link", "directory", "pipe"],
)
def test_one_foreign_file_stops_everything(yard, make):
    make(yard.work / "condor_wait")
    before = (yard.work / "condor_wait").lstat()
    assert "condor_wait" in yard("compat", "install", ".", code=2).stderr
    assert os.listdir(yard.work) == ["condor_wait"]
    assert (yard.work / "condor_wait").lstat() == before


def test_a_write_that_fails_leaves_nothing(yard, condor):
    done = condor("trap '' XFSZ; ulimit -f 0; jobyard compat install bin", code=2)
    assert "cannot write to" in done.stderr
    assert os.listdir(yard.work / "bin") == []


def test_a_python_with_an_awkward_path(yard, condor):
    home = yard.work / ('it\'s a "$HOME" of ünïcode ' + "x" * 200)
    venv.create(home, symlinks=True)
    packages = next(home.glob("lib/*/site-packages"))
    (packages / "outer.pth").write_text(f"import site; site.addsitedir({sysconfig.get_path('purelib')!r})\n")
    command = [home / "bin/python", "-m", "jobyard", "compat", "install", yard.work / "my bin"]
    subprocess.run(command, check=True, capture_output=True)
    assert "x" * 200 in (yard.work / "my bin/condor_q").read_text()
    assert "0 jobs" in condor.out("'my bin/condor_q'")


def test_the_launcher_neither_runs_nor_loses_what_is_around_it(yard, condor):
    condor.write("json.py", "raise SystemExit('the working directory was imported from')\n")
    condor.write("noisy.sh", "echo noise\n")
    condor.write("job.sub", "executable = /bin/true\ngetenv = true\nhold = true\nqueue\n")
    command = "module() { true; }; export -f module; BASH_ENV=noisy.sh condor_submit -terse job.sub"
    assert condor.out(command) == "1.0 - 1.0\n"
    assert "BASH_FUNC_module%%=" in yard.ad("1.0")["Environment"]


@pytest.mark.parametrize("command", ["condor_q 1.0 -af:jr JobStatus", "condor_q -nobatch", "condor_version"])
def test_polling_imports_nothing_slow(condor, command):
    condor.submit("hold = true")
    imported = {
        line.split()[-1] for line in condor(f"PYTHONPROFILEIMPORTTIME=1 {command}").stderr.splitlines()
    }
    assert "jobyard.compat.main" in imported
    assert not imported & {"jobyard.classad", "jobyard.submit", "argparse", "dataclasses", "subprocess"}
