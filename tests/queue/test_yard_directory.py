import json
import os
import shutil
import socket
import stat

from harness import RUNNING, is_alive, kill, until


def move_to_another_host(yard):
    owner = yard.home / "owner.json"
    owner.write_text(json.dumps({**json.loads(owner.read_text()), "host": "login7", "host_id": "another"}))


def test_status_starts_nothing(make_yard, tmp_path):
    yard = make_yard(tmp_path / "absent")
    status = yard.json("daemon", "status")
    assert (status["running"], status["pid"], status["keepers"]) == (False, None, [])
    yard("daemon", "stop", "--kill-jobs")
    assert not yard.home.exists()


def test_stop_with_no_jobs_leaves_no_process(yard):
    yard("run", "--wait", "--", "true")
    pids = [yard.manager_pid(), yard.keeper_pid()]
    yard("daemon", "stop")
    assert not any(map(is_alive, pids))


def test_long_path(make_yard, tmp_path):
    yard = make_yard(tmp_path / ("é" * 100) / ("y" * 200))
    assert yard("run", "--wait", "--", "echo", "hi").stdout == "hi\n"
    with socket.socket(socket.AF_UNIX) as other_program:
        other_program.connect(yard.json("daemon", "status")["socket"])


def test_open_directory_is_closed_unless_it_has_other_uses(make_yard, tmp_path):
    yard = make_yard(tmp_path / "open")
    yard.configure()
    yard.home.chmod(0o755)
    (yard.home / "thesis.tex").touch()
    assert "other files" in yard("q", code=3).stderr
    assert sorted(os.listdir(yard.home)) == ["config.toml", "thesis.tex"]
    (yard.home / "thesis.tex").unlink()
    yard("q")
    for path in (yard.home, yard.home / "store.db", yard.home / "manager.sock"):
        assert stat.S_IMODE(path.stat().st_mode) & 0o077 == 0


def test_home_that_is_a_file(yard):
    (yard.work / "file").touch()
    assert "not a directory" in yard("q", env={**yard.env, "JOBYARD_HOME": "file"}, code=3).stderr


def test_yard_in_use_on_another_host(yard):
    yard.sh("true", "--hold")
    kill(yard.manager_pid())
    move_to_another_host(yard)
    for words in (["q"], ["daemon", "stop"], ["daemon", "run"]):
        assert "in use on the host login7" in yard(*words, code=3).stderr
    yard("daemon", "start", "--take-over")
    assert len(yard.json("q")) == 1


def test_stopped_yard_moves_freely_unless_jobs_run_on(yard):
    yard("q")
    yard("daemon", "stop")
    move_to_another_host(yard)
    yard.gated("g")
    yard.reaches(1, RUNNING)
    yard("daemon", "stop")
    move_to_another_host(yard)
    yard("q", code=3)
    yard("daemon", "start", "--take-over")


def test_newer_store_is_refused(yard):
    yard("q")
    yard("daemon", "stop")
    yard.alter_store("PRAGMA user_version = 999")
    assert "upgrade jobyard" in yard("q", code=3).stderr


def test_foreground_manager(yard):
    manager = yard.spawn("daemon", "run")
    assert "started as pid" in manager.stderr.readline()
    assert "already running" in yard("daemon", "run", code=3).stderr
    yard("run", "--wait", "--", "true")
    assert yard.manager_pid() == manager.pid
    manager.terminate()
    assert manager.wait() == 0


def test_manager_leaves_when_its_yard_is_deleted(yard):
    yard("run", "--wait", "--", "true")
    pids = [yard.manager_pid(), yard.keeper_pid()]
    shutil.rmtree(yard.home)
    until(lambda: not any(map(is_alive, pids)))


def test_renamed_host_keeps_its_yard(yard):
    yard.sh("true", "--hold")
    owner = yard.home / "owner.json"
    owner.write_text(json.dumps({**json.loads(owner.read_text()), "host": "its-old-name"}))
    assert len(yard.json("q")) == 1
