"""`jobyard doctor`."""

import os
import signal
import subprocess

import pytest
from doctor.damage import PAGE, crash, execute, finding, zero
from harness import COMPLETED, until

import jobyard
from jobyard.doctor.directory import file_system_of
from jobyard.store.database import DamagedStoreError
from jobyard.store.integrity import refuse_damaged_log
from jobyard.yard import Yard as Directory


def everything_in(home):
    return {path: path.is_file() and path.read_bytes() for path in home.rglob("*")}


def test_a_yard_that_does_not_exist_is_not_made(make_yard, tmp_path):
    yard = make_yard(tmp_path / "not" / "yet")
    assert "does not exist yet" in yard("doctor").stdout
    assert not (tmp_path / "not").exists()


@pytest.mark.parametrize("end", [crash, lambda yard: yard("daemon", "stop")], ids=["crashed", "stopped"])
@pytest.mark.parametrize("absent", [(), ("-shm",)])
def test_it_starts_nothing_and_changes_nothing(make_yard, tmp_path, end, absent):
    yard = make_yard(tmp_path / "odd ?#% name")
    yard("run", "--wait", "--", "true")
    assert "answering" in finding(yard, "manager")["message"]
    assert str(yard.keeper_pid()) in finding(yard, "keeper")["message"]
    end(yard)
    until(lambda: not yard.client.daemon_status()["keepers"])
    for suffix in absent:
        os.unlink(f"{yard.home}/store.db{suffix}")
    before = everything_in(yard.home)
    assert "is sound" in finding(yard, "store")["message"]
    assert everything_in(yard.home) == before
    assert yard.manager_pid() is None


def test_a_busy_store_is_never_taken_for_damaged(yard):
    cluster = yard.sh("true", "--count", 1500)
    levels = set()
    while yard.client.q(cluster, limit=1):
        levels |= {(f["level"], f["message"]) for f in yard.client.doctor() if f["check"] == "store"}
    assert levels == {("ok", f"{yard.home}/store.db is sound")}


@pytest.mark.parametrize(("name", "symptom"), [("manager", "does not answer"), ("keeper", "is frozen")])
def test_a_frozen_process(yard, name, symptom):
    yard("run", "--wait", "--", "true")
    pid = getattr(yard, f"{name}_pid")()
    os.kill(pid, signal.SIGSTOP)
    try:
        assert symptom in finding(yard, name, code=3)["message"]
    finally:
        os.kill(pid, signal.SIGCONT)


def test_processes_from_before_an_upgrade(yard, monkeypatch, tmp_path):
    yard("run", "--wait", "--", "true")
    installed = tmp_path / "__init__.py"
    installed.touch()
    os.utime(installed, (2**33, 2**33))
    monkeypatch.setattr(jobyard, "__version__", "99.0")
    monkeypatch.setattr(jobyard, "__file__", str(installed))
    remedies = {each["check"]: each["remedy"] for each in yard.client.doctor()}
    assert "daemon restart" in remedies["manager"]
    assert "daemon restart" in remedies["keeper"]


def test_a_manager_that_cannot_start(yard):
    (yard.home / "output").touch()
    yard("q", code=3)
    assert f"{yard.home}/output" in finding(yard, "manager")["message"]


@pytest.mark.parametrize(
    ("config", "check", "level", "words"),
    [
        ("[engines.local]\nmemory = 8GB", "config", "error", "config.toml:2"),
        ("[engines.local]\ncpu = 1", "config", "warning", "cpu is not a setting"),
        ("[engines.local]\ncpus = 99999", "cpus", "warning", "99999 configured"),
        ('[engines.local]\nmemory = "900TB"', "memory", "warning", "but only"),
        ('[engines.local]\ngpus = ["77"]', "gpus", "warning", "not detected: 77"),
        ('[engines.campus]\nkind = "pbs"', "engines", "warning", "needs PBS's qsub"),
        ('default_engine = "pbs"', "engines", "error", "needs PBS's qsub"),
    ],
)
def test_the_configuration(yard, config, check, level, words):
    (yard.home / "config.toml").write_text(config)
    found = finding(yard, check, code=3 if level == "error" else 0)
    assert found["level"] == level
    assert words in found["message"]


def test_a_failing_nvidia_smi_is_quoted_safely(yard, tmp_path):
    yard.configure()
    program = tmp_path / "nvidia-smi"
    program.write_text("#!/bin/sh\nprintf 'Driver/library \\033[2Jmismatch'; exit 18\n")
    program.chmod(0o755)
    yard.env["PATH"] = f"{tmp_path}:{yard.env['PATH']}"
    assert "Driver/library \\x1b[2Jmismatch" in yard("doctor").stdout


def test_a_directory_that_is_open_or_no_directory(yard):
    yard.home.chmod(0o755)
    assert "chmod 700" in finding(yard, "directory")["remedy"]
    (yard.home / "thesis.tex").touch()
    assert finding(yard, "directory", code=3)["level"] == "error"
    env = {**yard.env, "JOBYARD_HOME": f"{yard.home}/thesis.tex"}
    assert "not a directory" in finding(yard, "directory", code=3, env=env)["message"]


@pytest.mark.root
def test_a_directory_of_another_user(yard):
    os.chown(yard.home, 12345, 12345)
    assert "another user" in finding(yard, "directory", code=3)["message"]


def test_the_innermost_mount_gives_the_file_system(tmp_path):
    mounts = tmp_path / "mounts"
    mounts.write_text("/dev/a / ext4 rw 0 0\nfiler:/x /our\\040homes nfs4 rw 0 0\n")
    assert file_system_of("/our homes/ann/yard", mounts) == "nfs4"
    assert file_system_of("/our homestead", mounts) == "ext4"


def test_a_yard_of_another_host(yard):
    Directory(yard.home).write_owner(host="login2", boot="other", in_use=True)
    assert "--take-over" in finding(yard, "host", code=3)["remedy"]
    assert "login2" in yard("doctor", "--salvage", code=3).stderr


@pytest.mark.root
def test_a_full_disk(small_disk, make_yard):
    yard = make_yard(small_disk / "yard")
    yard("run", "--wait", "--", "true")
    assert finding(yard, "space")["level"] == "warning"
    yard("daemon", "stop")
    subprocess.run(["cp", "/dev/zero", small_disk / "filler"], capture_output=True)
    assert "is full" in finding(yard, "space", code=3)["message"]
    assert finding(yard, "store", code=3)["level"] == "ok"
    zero(yard.home / "store.db", 0)
    assert "make room" in yard("doctor", "--salvage", code=3).stderr
    (small_disk / "filler").unlink()
    assert "Saved 1 job " in yard("doctor", "--salvage").stdout


DAMAGE = {
    "header is destroyed": lambda yard: zero(yard.home / "store.db", 0),
    "tail is cut off": lambda yard: os.truncate(yard.home / "store.db", 5 * PAGE),
    "missing or empty": lambda yard: os.truncate(yard.home / "store.db", 0),
    "table of jobs cannot be read": lambda yard: execute(yard, "UPDATE jobs SET attrs = '{\"a'"),
    "have no cluster": lambda yard: execute(yard, "DELETE FROM clusters"),
}


@pytest.mark.parametrize("symptom", DAMAGE)
def test_damage_is_named_and_other_commands_point_to_doctor(yard, symptom):
    yard("run", "--wait", "--", "true")
    yard("daemon", "stop")
    DAMAGE[symptom](yard)
    message = finding(yard, "store", code=3)["message"]
    assert f"{yard.home}/store.db" in message
    assert symptom in message
    assert "jobyard doctor" in yard("history", code=3).stderr


def test_only_a_log_that_lost_commits_is_refused(yard):
    store = f"{yard.home}/store.db"
    cluster = yard.sh("true", "--count", 5000)
    for job in (100, 400, 900):
        yard.reaches(f"{cluster}.{job}", COMPLETED)
        crash(yard)
        refuse_damaged_log(store)
    # Under load the log may just have been copied to the store, and have nothing to lose.
    yard("rm", cluster)
    yard("daemon", "stop", "--kill-jobs")
    yard.sh("true", "--hold")
    crash(yard)
    zero(f"{store}-wal", 0)
    with pytest.raises(DamagedStoreError, match="lost commits"):
        refuse_damaged_log(store)
