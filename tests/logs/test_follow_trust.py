"""A followed file speaks only for its owner."""

import os
import pwd
import shutil
import tempfile
from pathlib import Path

import pytest
from logs.following import rotate, write

from jobyard.host import user_name

ALICE, MALLORY = "daemon", "nobody"


def give(path, user):
    os.chown(path, pwd.getpwnam(user).pw_uid, -1, follow_symlinks=False)


def owned(path, user, *numbers):
    write(path, *numbers)
    give(path, user)
    return path


def test_what_was_written_while_anyone_could_is_never_read(follow, log):
    write(log, 0)
    source = follow(log)
    source.catch_up()
    log.chmod(0o666)
    write(log, 1)
    assert source.catch_up() == []
    [message] = source.told()
    assert message.startswith(f"{log} is not read: it is world-writable")
    source.restart()
    assert source.catch_up() == source.told() == []
    write(log, 2)
    log.chmod(0o644)
    source.restart()
    assert source.catch_up() == [] and "were skipped" in source.told()[0]
    write(log, 3)
    assert source.catch_up() == [3]


@pytest.mark.parametrize("hide", [rotate, lambda path: os.truncate(path, 0)])
def test_rewriting_or_rotating_a_refused_log_does_not_clear_it(follow, log, hide):
    write(log, 0)
    source = follow(log)
    source.catch_up()
    log.chmod(0o666)
    source.catch_up()
    with open(log, "ab") as forger:
        hide(log)
        os.fchmod(forger.fileno(), 0o644)
        write(f"/proc/self/fd/{forger.fileno()}", 1, 2)
    assert source.catch_up() == []
    write(log, 3)
    assert source.catch_up() == [3]


def test_a_refused_log_can_be_replaced_by_a_sound_one(follow, log):
    write(log, 0)
    log.chmod(0o666)
    source = follow(log)
    assert source.catch_up() == []
    log.unlink()
    write(log, 1)
    assert source.catch_up() == [1]


@pytest.mark.parametrize("layout", ["jobs_{user}.log", "{user}/job.log"])
def test_a_name_must_claim_the_owner(follow, tmp_path, layout):
    mine, other = (tmp_path / layout.format(user=user) for user in (user_name(), "somebody"))
    for number, path in enumerate((mine, other)):
        path.parent.mkdir(exist_ok=True)
        write(path, number)
    source = follow(tmp_path / layout)
    assert source.catch_up() == [0]
    assert source.events[0][5:] == (str(mine), user_name(), os.getuid())
    assert source.told() == [
        f"{other} is not read: its name claims another user than its owner, {user_name()}"
    ]
    assert sorted(follow(tmp_path / layout.format(user="*")).catch_up()) == [0, 1]


def test_a_rotated_log_answers_for_the_name_it_had(follow, tmp_path):
    live = tmp_path / f"jobs_{user_name()}.log"
    write(live, 0)
    source = follow(tmp_path / "jobs_{user}.log")
    source.catch_up()
    write(live, 1)
    live.rename(tmp_path / f"jobs_{user_name()}-20261225.log")
    write(live, 2)
    assert source.catch_up() == [1, 2] and source.told() == []


@pytest.mark.root
def test_links_cannot_speak_for_another_owner(follow, tmp_path):
    shared, home = tmp_path / "shared", tmp_path / "home"
    for directory in (shared, home):
        directory.mkdir()
    shared.chmod(0o1777)
    echoed = owned(home / "job.log", ALICE, 0)  # say, the output of her job, which Mallory has a hand in
    (shared / f"soft_{ALICE}.log").symlink_to(echoed)
    (shared / ALICE).symlink_to(home)
    for name in (f"soft_{ALICE}.log", ALICE):
        give(shared / name, MALLORY)
    os.link(echoed, shared / f"hard_{ALICE}.log")
    source = follow(shared / "*_{user}.log", shared / "*" / "job.log")
    assert source.catch_up() == [] and len(source.told()) == 3
    (shared / f"own_{ALICE}.log").symlink_to(owned(home / "own", ALICE, 1))
    give(shared / f"own_{ALICE}.log", ALICE)
    assert source.catch_up() == [1] and source.events[0].owner == ALICE


@pytest.mark.root
def test_another_user_cannot_plant_a_rotated_log_or_hide_the_rest(follow, log):
    owned(log, ALICE, 0)
    owned(log.with_name("*.log"), MALLORY)
    source = follow(log.with_name("*.log"))
    assert source.catch_up() == [0]
    rotate(log)
    owned(log.with_name("job.log.old"), MALLORY, 1)
    owned(log, ALICE, 2)
    assert source.catch_up() == [2]


@pytest.mark.root
def test_a_change_of_owner(follow, tmp_path):
    path = owned(tmp_path / f"jobs_{ALICE}.log", "root", 0)
    claimed, plain = follow(tmp_path / "jobs_{user}.log"), follow(path)
    assert (claimed.catch_up(), plain.catch_up()) == ([], [0])
    give(path, ALICE)  # as logrotate does with a file that it has just made
    assert claimed.catch_up() == [0]
    owned(path, MALLORY, 1)
    assert (claimed.catch_up(), plain.catch_up()) == ([], [1])
    assert plain.events[-1].owner == MALLORY and "new owner" in plain.told()[0]
    give(path, ALICE)
    assert claimed.catch_up() == []
    write(path, 2)
    assert claimed.catch_up() == [2]


@pytest.fixture
def unprivileged():
    """A directory of the user that the test acts as."""
    directory = Path(tempfile.mkdtemp())
    if is_root := os.geteuid() == 0:
        give(directory, MALLORY)
        os.seteuid(pwd.getpwnam(MALLORY).pw_uid)
    yield directory
    if is_root:
        os.seteuid(0)
    shutil.rmtree(directory)


@pytest.mark.parametrize("closed", ["logs", "logs/job.log"])
def test_what_cannot_be_read_is_told_once_and_taken_up_again(follow, unprivileged, closed):
    (unprivileged / "logs").mkdir()
    write(unprivileged / "logs" / "job.log", 0)
    source = follow(unprivileged / "logs" / "*.log")
    source.catch_up()
    write(unprivileged / "logs" / "job.log", 1)
    (unprivileged / closed).chmod(0)
    for _ in range(2):
        assert source.catch_up() == []
        source.restart()
    source.catch_up()
    (unprivileged / closed).chmod(0o700)
    assert source.reaches(2) == [0, 1]
    assert {message.rpartition(": ")[2] for message in source.told()} == {"Permission denied"}
