"""What a resume makes of leftovers, damage and absence, and when checkpoints go."""

import os
import shutil

import psutil
import pytest
from harness import COMPLETED, HELD, REMOVED, kill, lines_of, until
from harness.appending import fill
from harness.resuming import advance, files_in, freeze

CHECKPOINT_PROBLEM = 4002


@pytest.fixture
def store(tmp_path):
    (tmp_path / "store").mkdir()
    return tmp_path / "store"


@pytest.mark.parametrize("seeks", [False, True])
def test_leftover_bytes_go_even_if_the_second_run_writes_less(job, place, seeks):
    rows = job(saves=[3], stays={1: 8}, long_after=3, seeks=seeks).submit(place)
    rows.staying(1)
    rows("vacate")
    rows.ends_exactly()
    assert rows.starts() == [0, 3, 3]
    assert 1 in rows.notes("resumed")


@pytest.mark.parametrize("missing", ["generation", "parent", "destination"])
def test_a_checkpoint_that_comes_back_leaves_no_hole(job, place, store, tmp_path, missing):
    rows = job(saves=[6], stays={1: 7, 2: 2}, careless=[2], seeks=True)
    rows.submit(place, f"checkpoint_destination = {store}" if missing == "destination" else "")
    rows.park(1)
    generation = rows.kept()[1]
    folder = {"generation": generation, "parent": generation.parent, "destination": store}[missing]
    folder.rename(tmp_path / "away")
    rows("release")
    rows.park(2)
    shutil.rmtree(folder, ignore_errors=True)  # as when a disk is mounted over what was written meanwhile
    (tmp_path / "away").rename(folder)
    assert rows.kept() == {}
    rows("release")
    rows.ends_exactly()
    assert rows.starts() == [0, 6, 0, 0, 6]
    assert rows.saved() == [1, 2]


def test_a_checkpoint_stays_given_up_though_the_outputs_match_it_again(job, yard, tmp_path):
    rows = job(saves=[3], stays={1: 4, 2: 5}, careless=[2]).submit("directory")
    rows.park(1)
    folder = rows.kept()[1]
    folder.rename(tmp_path / "away")
    rows("release")
    rows.staying(2)
    (tmp_path / "away").rename(folder)
    keeper = yard.keeper_pid()
    kill(yard.manager_pid())
    kill(keeper)
    rows.ends_exactly()
    assert rows.starts() == [0, 3, 0, 0, 3]


@pytest.mark.parametrize("victim", ["program", "runner", "keeper"])
def test_checkpoint_at_row_100_and_kill_at_130(job, yard, victim):
    rows = job(rows=200, saves=[100], stays={1: 130}, way="command").run("--retries", 1)
    program = rows.staying(1)
    kill({"program": program, "runner": psutil.Process(program).ppid(), "keeper": yard.keeper_pid()}[victim])
    rows.ends_exactly()
    assert rows.starts() == [0, 100]


def test_a_kill_while_a_checkpoint_is_written_leaves_the_one_before(job, place):
    rows = job(stays={1: 6}, way="python").submit(place)
    runner = psutil.Process(rows.staying(1)).parent()
    freeze(runner)
    rows.go(1)

    def has_copied_state():
        stored = (path for path in files_in(rows.spool) if "scratch" not in path.parts)
        return any(path.read_bytes().startswith(b"row 6 offset") for path in stored)

    while not has_copied_state():
        advance(runner, [rows.spool], lambda: False)
    runner.kill()
    rows.ends_exactly()
    assert rows.starts() == [0, 3]


def test_a_kill_while_the_program_writes_its_state_loses_nothing(job):
    rows = job(stays={1: 5}).submit("directory", "max_retries = 1")
    program = rows.staying(1)
    (rows.home / "state").write_text("ro")
    kill(program)
    rows.ends_exactly()
    assert rows.starts() == [0, 3, 3, 6]


def test_restarts_without_progress_are_bounded(yard):
    options = "--checkpoint-exit-code", 85, "--checkpoint-file", "state", "--checkpoint-max-restarts", 4
    stuck = yard.sh("echo >> starts; echo same > state; [ -e mended ] || exit 85", *options)
    ad = yard.reaches(stuck, HELD)
    assert ad["HoldReasonCode"] == CHECKPOINT_PROBLEM and "progress" in ad["HoldReason"]
    assert 4 <= len(lines_of(yard.work / "starts")) <= 6
    (yard.work / "mended").touch()
    yard("release", stuck)
    yard("wait", stuck)


def test_restarts_with_progress_are_not(job):
    rows = job(saves=list(range(1, 9))).run("--checkpoint-max-restarts", 2)
    rows.ends_exactly()
    assert rows.starts() == list(range(9))


def test_a_program_that_cannot_read_its_checkpoint_fails_when_its_retries_are_spent(yard):
    script = "echo >> starts; [ -e state ] && exit 7; echo nonsense > state; exit 85"
    broken = yard.sh(script, "--checkpoint-exit-code", 85, "--checkpoint-file", "state", "--retries", 2)
    assert yard.reaches(broken, COMPLETED)["ExitCode"] == 7
    assert len(lines_of(yard.work / "starts")) == 4


def rewrite(path, old, new):
    """Keeps the file's size and time, so that only its content tells."""
    before = path.stat()
    path.write_bytes(path.read_bytes().replace(old, new))
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


def manifest(rows):
    (path,) = rows.kept()[2].glob("manifest*")
    return path


DAMAGE = {  # what is done, a word of the reason, and the row that the job goes back to
    "state altered": (lambda rows: rewrite(rows.copy_of(2, b"row 6"), b"w 6", b"w 7"), "state", 3),
    "state deleted": (lambda rows: rows.copy_of(2, b"row 6").unlink(), "state", 3),
    "manifest cut": (lambda rows: os.truncate(manifest(rows), 40), "manifest", 3),
    "output cut": (lambda rows: os.truncate(rows.home / "out.txt", 20), "out.txt", 3),
    "output altered": (lambda rows: rewrite(rows.home / "out.txt", b"5", b"X"), "out.txt", 3),
    "output deleted": (lambda rows: (rows.home / "out.txt").unlink(), "out.txt", 0),
    "stdout altered": (lambda rows: rewrite(rows.home / "stdout.txt", b"1", b"X"), "stdout", 0),
    "stderr cut": (lambda rows: os.truncate(rows.home / "stderr.txt", 20), "stderr", 3),
}


@pytest.mark.parametrize("name", DAMAGE)
def test_a_damaged_generation_is_given_up_with_the_reason_however_precious(job, name):
    damage, word, row = DAMAGE[name]
    precious = "" if "deleted" in name else "checkpoint_precious = 0"
    rows = job(stays={1: 8}).submit("directory", precious)
    rows.park(1)
    damage(rows)
    rows("release")
    rows.ends_exactly()
    assert rows.starts()[3] == row
    given_up = rows.notes("given-up")
    assert sorted(given_up) == ([2] if row else [1, 2])
    assert word in given_up[2]
    assert word in rows("events").stdout


def test_precious_work_out_of_reach_holds_the_job_and_is_resumed_after_a_release(job, place, store, tmp_path):
    commands = f"checkpoint_destination = {store}\ncheckpoint_precious = 0\ncheckpoint_patience = 1"
    rows = job(stays={1: 8}).submit(place, commands)
    rows.park(1)
    before = (rows.home / "stdout.txt").read_text()
    store.rename(tmp_path / "away")
    rows("release")
    ad = rows.yard.reaches(rows.id, HELD)
    assert ad["HoldReasonCode"] == CHECKPOINT_PROBLEM and str(store) in ad["HoldReason"]
    assert (rows.home / "stdout.txt").read_text() == before
    (tmp_path / "away").rename(store)
    rows("release")
    rows.ends_exactly()
    assert (rows.starts(), rows.notes("given-up")) == ([0, 3, 6, 6], {})
    until(lambda: not any(store.iterdir()))


@pytest.mark.parametrize("then", ["it comes back", "rm"])
def test_precious_work_is_waited_for(job, store, tmp_path, then):
    options = "--checkpoint-destination", store, "--checkpoint-precious", 0, "--checkpoint-patience", "1h"
    rows = job(stays={1: 8}).run(*options)
    rows.park(1)
    store.rename(tmp_path / "away")
    rows("release")
    runner = psutil.Process(until(lambda: rows.ad.get("JobPid")))
    until(lambda: all(runner.status() == psutil.STATUS_SLEEPING for _ in range(500)))
    if then == "rm":
        rows("rm")
        until(lambda: rows.yard.events(rows.id)[-1] == "abort", seconds=8)
        assert rows.starts() == [0, 3, 6]
    else:
        (tmp_path / "away").rename(store)
        rows.ends_exactly()
        assert rows.starts() == [0, 3, 6, 6] and "hold" not in rows.yard.events(rows.id)[-4:]


@pytest.mark.parametrize(("options", "kept"), [((), [5, 4]), (("--checkpoint-keep", 3), [5, 4, 3])])
def test_the_last_few_are_kept(job, options, kept):
    rows = job(saves=[1, 2, 3, 4, 5], stays={1: 6}).run(*options)
    rows.park(1)
    assert list(rows.kept()) == kept
    states = [path.read_bytes() for path in files_in(rows.spool)]
    assert sorted(int(state.split()[1]) for state in states if state.startswith(b"row ")) == kept[::-1]
    for generation in kept[:-1]:
        shutil.rmtree(rows.kept()[generation])
    rows("release")
    rows.ends_exactly()
    assert rows.starts()[6] == kept[-1]


@pytest.mark.parametrize("saves", [[3], []])
def test_files_made_since_are_removed(job, place, saves):
    commands = {
        "directory": "checkpoint_outputs = out.txt, parts/*.part",
        "sandbox": "transfer_output_files = out.txt, parts",
    }
    rows = job(saves=saves, stays={1: 7}, parts=True).submit(place, commands[place])
    rows.staying(1)
    rows("vacate")
    rows.ends_exactly()
    assert [path.read_text() for path in files_in(rows.home / "parts")] == [
        f"row {n + 1}\n" for n in range(9)
    ]


def test_the_starting_state_has_the_files_that_were_there_before(job):
    rows = job(saves=[6], stays={1: 8})
    (rows.home / "state").write_text("row 2 offset 12")
    (rows.home / "out.txt").write_text("row 1\nrow 2\n")
    rows.submit("directory").park(1)
    shutil.rmtree(rows.kept()[1])
    rows("release")
    rows.succeeds()
    assert lines_of(rows.home / "out.txt") == [f"row {n + 1}" for n in range(9)]
    assert rows.starts() == [2, 6, 2, 6]


@pytest.mark.parametrize("to_the_start", [False, True])
def test_another_jobs_files_are_never_touched(job, yard, to_the_start):
    rows = job(saves=[3], stays={1: 5})
    (rows.home / "theirs.txt").write_text("before\n")
    rows.submit("directory").park(1)
    script = "echo since | tee -a theirs.txt state.theirs > out.txt.theirs; mkdir empty"
    yard("run", "--wait", "--", "sh", "-c", script, cwd=rows.home)
    theirs = [rows.home / name for name in ("theirs.txt", "state.theirs", "out.txt.theirs", "empty")]
    before = [(path.stat().st_ino, path.stat().st_ctime_ns) for path in theirs]
    if to_the_start:
        shutil.rmtree(rows.kept()[1])
    rows("release")
    rows.ends_exactly()
    assert [(path.stat().st_ino, path.stat().st_ctime_ns) for path in theirs] == before
    assert lines_of(theirs[0]) == ["before", "since"]


@pytest.mark.parametrize("ending", ["failure", "rm", "rm while held"])
def test_checkpoints_go_when_the_job_ends_and_a_retry_starts_afresh(job, store, ending):
    rows = job(stays={1: 8}, codes={1: 3}).submit("sandbox", f"checkpoint_destination = file://{store}")
    (store / "theirs").touch()
    rows.staying(1)
    until(rows.kept)
    if ending == "failure":
        rows.go(1)
        assert rows.yard.reaches(rows.id, COMPLETED)["ExitCode"] == 3
        assert rows.kept()
        rows("rm")
    else:
        if ending == "rm while held":
            rows.park(1)
        rows("rm")
        rows.yard.reaches(rows.id, REMOVED)
    rows.leaves_nothing()
    until(lambda: os.listdir(store) == ["theirs"])
    assert rows.kept() == {}
    rows("retry")
    rows.ends_exactly()
    assert rows.starts() == [0, 3, 6] * 2


def test_a_held_jobs_checkpoints_outlast_a_sweep(job, yard):
    rows = job(stays={1: 8}).submit("sandbox")
    rows.park(1)
    stray = yard.home / "spool/checkpoint-99.0-0"
    stray.mkdir()
    yard("daemon", "restart")
    until(lambda: not stray.exists())
    rows("release")
    rows.ends_exactly()
    assert rows.starts() == [0, 3, 6, 6]


def test_output_that_names_no_file_is_cut_back_too(job, yard):
    rows = job(stays={1: 8})
    options = "--checkpoint-exit-code", 85, "--checkpoint-file", "state"
    rows.id = f"{int(yard('run', *options, '--', *rows.command, cwd=rows.home).stdout)}.0"
    rows.staying(1)
    rows("vacate")
    rows.succeeds()
    assert (
        rows("logs").stdout == rows("logs", "--stderr").stdout == "".join(f"row {n + 1}\n" for n in range(9))
    )


@pytest.mark.parametrize("listed", ["out.txt, parts", "./"])
def test_a_retry_gets_the_inputs_that_the_failed_attempts_outputs_replaced(job, listed):
    rows = job(saves=[], stays={1: 5}, parts=True)
    (rows.home / "parts").mkdir()
    (rows.home / "out.txt").write_text("heading\n")
    files = f"transfer_input_files = {listed}\ntransfer_output_files = out.txt, parts"
    kill(rows.submit("sandbox", f"{files}\nmax_retries = 1").staying(1))
    rows.succeeds()
    assert lines_of(rows.home / "out.txt") == ["heading", *(f"row {n + 1}" for n in range(9))]


def test_a_program_killed_during_its_save_keeps_the_only_checkpoint(job):
    rows = job(stays={1: 6}, way="python").run("--checkpoint-keep", 1, "--retries", 1)
    program = psutil.Process(rows.staying(1))
    runner = program.parent()
    freeze(runner)
    rows.go(1)
    advance(runner, [rows.spool], lambda: False)
    kill(program.pid)
    runner.resume()
    rows.ends_exactly()
    assert rows.starts() == [0, 3]


@pytest.mark.root
def test_a_save_on_a_full_disk_is_told_of_and_leaves_the_one_before(small_disk, make_yard, job):
    rows = job(stays={1: 5}, saves=[3, 6], codes={1: 1})
    rows.yard = make_yard(small_disk / "yard")
    rows.run("--retries", 1).staying(1)
    until(rows.saved)
    rows.yard("daemon", "stop")
    fill(small_disk)
    rows.go(1)
    until(lambda: rows.starts() == [0, 3, 6])
    (small_disk / "filler").unlink()
    rows.ends_exactly()
    assert rows.starts() == [0, 3, 6, 3, 6]
    assert "No space left" in rows.notes("failed")[0]
