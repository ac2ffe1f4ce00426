import os
import subprocess

import pytest
from harness import until
from sandbox.jobs import files_under, start, succeed, write

from jobyard.clerk.hiring import Clerk, Clerks
from jobyard.errors import UnavailableError
from jobyard.manager.sweep import Sweeper
from jobyard.runner.sandbox.spool import Workspace


@pytest.fixture
def spool(tmp_path):
    (tmp_path / "spool").mkdir()
    return tmp_path / "spool"


def sweep(spool, live=(), unfinished=()):
    sweeper_of(spool, lambda: live, lambda job: job in unfinished).work()


def sweeper_of(spool, live_attempts, is_unfinished=bool):
    return Sweeper(Clerk(Clerks(), None), str(spool), live_attempts, is_unfinished)


def test_only_orphans_go(spool):
    write(spool, dict.fromkeys(["attempt-1/f", "attempt-2/f", "job-7.1/1/f", "job-7.10/2/f", "notes/f"], ""))
    sweep(spool, live=[2], unfinished=["7.1"])
    assert sorted(os.listdir(spool)) == ["attempt-2", "job-7.1", "notes"]


def test_a_directory_made_after_the_question_stays(spool):
    def live_attempts():
        (spool / "attempt-2").mkdir()
        return []

    (spool / "attempt-1").mkdir()
    sweeper_of(spool, live_attempts).work()
    assert os.listdir(spool) == ["attempt-2"]


def test_no_link_is_followed(spool, tmp_path):
    precious = tmp_path / "precious"
    write(precious, {"f": "", "attempt-1/f": "", ".jobyard-1": ""})
    (precious / "leftovers").write_text(f'{{"format": 1, "temporaries": ["{precious}/.jobyard-1"]}}\n')
    before = files_under(precious)
    (spool / "attempt-2").mkdir()
    for link in ("attempt-1", "job-1.0", "attempt-2/scratch"):
        (spool / link).symlink_to(precious)
    (spool / "attempt-2/leftovers").symlink_to(precious / "leftovers")
    (tmp_path / "linked-spool").symlink_to(precious)
    sweep(spool)
    sweep(tmp_path / "linked-spool")
    assert os.listdir(spool) == []
    assert files_under(precious) == before


def test_recorded_temporaries_go_and_nothing_else_does(spool, tmp_path):
    user = tmp_path / "user"
    write(user, {".jobyard-a-0/f": "", ".jobyard-b-0": "", "result": ""})
    workspace = Workspace(str(spool), 1)
    workspace.make()
    workspace.record(temporaries=[f"{user}/{name}" for name in (".jobyard-a-0", ".jobyard-a-1", "result")])
    with open(f"{workspace.path}/leftovers", "a") as record:
        record.write('{"format": 1, "temporar')
    sweep(spool)
    assert sorted(os.listdir(user)) == [".jobyard-b-0", "result"]
    assert os.listdir(spool) == []


def test_a_tree_deeper_than_any_path_goes(spool):
    directory = os.open(spool, os.O_RDONLY)
    for name in ["attempt-1", *["deeper"] * 3000]:
        os.mkdir(name, dir_fd=directory)
        directory, parent = os.open(name, os.O_RDONLY, dir_fd=directory), directory
        os.close(parent)
    os.close(directory)
    sweep(spool)
    assert os.listdir(spool) == []


def test_it_tries_again_when_the_store_cannot_answer(spool):
    answers = [UnavailableError("busy"), []]

    def live_attempts():
        if isinstance(answer := answers.pop(0), Exception):
            assert os.listdir(spool) == ["attempt-1"]
            raise answer
        return answer

    (spool / "attempt-1").mkdir()
    sweeper = sweeper_of(spool, live_attempts)
    sweeper.start()
    sweeper.notice()
    until(lambda: os.listdir(spool) == [])
    assert answers == []
    sweeper.finish()


def test_a_missing_spool_is_not_made(tmp_path):
    sweep(tmp_path / "spool")
    assert os.listdir(tmp_path) == []


@pytest.mark.root
def test_a_mounted_file_system_is_not_entered(spool):
    mount = spool / "attempt-1/scratch/mount"
    mount.mkdir(parents=True)
    subprocess.run(["mount", "-t", "tmpfs", "tmpfs", mount], check=True)
    try:
        write(spool, {"attempt-1/scratch/mount/f": "", "attempt-2/f": ""})
        with pytest.raises(UnavailableError, match="cannot remove attempt-1"):
            sweep(spool)
        assert list(files_under(spool)) == ["attempt-1/scratch/mount/f"]
    finally:
        subprocess.run(["umount", mount], check=True)


@pytest.mark.tools
def test_closed_directories_go_for_an_account_that_permissions_bind(unprivileged_yard):
    yard = unprivileged_yard
    close = "mkdir -p a/b; touch a/b/f; chmod 0 a/b; chmod 500 a ."
    assert succeed(yard, f"id -u; {close}") == [str(yard.account.pw_uid)]
    yard("wait", start(yard, f"[ $JOBYARD_ATTEMPT = 2 ] && exit; {close}; kill -9 $PPID"))
    until(lambda: os.listdir(yard.home / "spool") == [])
