"""The runner, on rows that hang, flood, fail or lie."""

import os
import threading
from contextlib import closing
from types import SimpleNamespace

import pytest
from harness import is_alive, until

from jobyard.snapshot.collect import files, tasks
from jobyard.snapshot.collect.runner import Owner, Runner
from jobyard.snapshot.collect.table import Command, File, Later, Made, Tree
from jobyard.snapshot.secrets import Secrets


@pytest.fixture
def run(tmp_path):
    folder, staging = tmp_path / "snapshot", tmp_path / "staging"
    folder.mkdir()
    staging.mkdir()

    def run(*rows, seconds=45):
        with closing(Runner(folder, staging, seconds, Secrets())) as running:
            running.add(Owner("pbs"), rows)
            running.tasks.finish(lambda done, total: None)
        assert len({entry.path for entry in running.entries}) == len(running.entries)
        return {entry.path: entry for entry in running.entries}

    run.folder = folder
    return run


def shell(path, script, *words, **options):
    return Command(path, ["sh", "-c", script, "sh", *map(str, words)], **options)


def test_rows_run_at_the_same_time(run, tmp_path):
    os.mkfifo(tmp_path / "pipe")
    found = run(
        shell("reader", 'cat "$1"', tmp_path / "pipe"), shell("writer", 'echo met > "$1"', tmp_path / "pipe")
    )
    assert found["writer"].status == "ok" and (run.folder / "reader").read_text() == "met\n"


def test_each_failure_has_its_reason_and_stops_no_other_row(run, tmp_path):
    found = run(
        shell("exits", "echo some; echo why >&2; exit 7"),
        shell("crashes", "kill -KILL $$"),
        shell("chatters", "yes complaint | head -n 100000 >&2"),
        Command("needed", ["no-such-program"]),
        Command("optional", ["no-such-program"], optional=True),
        File("gone", tmp_path / "gone"),
        Made("raises", lambda target: 1 / 0),
        Made("../escapes", lambda target: target.write_text("x")),
        Later("later", lambda: [shell("fine", "echo $LC_ALL; cat"), shell("fine", "echo again")]),
    )
    assert {path: entry.status for path, entry in found.items()} == {
        **dict.fromkeys(("exits", "crashes", "raises", "../escapes"), "failed"),
        "needed": "skipped",
        "optional": "absent",
        "gone": "skipped",
        "fine": "ok",
        "chatters": "ok",
    }
    assert (found["exits"].exit_code, found["exits"].stderr, found["exits"].size) == (7, "why\n", 5)
    assert "signal 9" in found["crashes"].reason and "ZeroDivisionError" in found["raises"].reason
    assert found["chatters"].stderr.endswith("complaint\n...\n") and len(found["chatters"].stderr) < 9000
    assert (run.folder / "fine").read_text() == "C\n" and not (tmp_path / "escapes").exists()


def test_a_program_that_never_stops_printing_ends_at_the_deadline_on_a_whole_line(run):
    found = run(shell("drips", "while :; do printf 'line\\nhalf'; sleep 0.05; done"), seconds=1)
    assert found["drips"].status == "timed-out"
    assert found["drips"].size is None or (run.folder / "drips").read_text().endswith("line\n")


def test_a_child_left_behind_neither_holds_up_nor_outlives_its_program(run):
    assert run(shell("forks", "sleep 600 & echo $!"))["forks"].status == "ok"
    until(lambda: not is_alive(int((run.folder / "forks").read_text())))


def test_work_that_hangs_is_given_up_and_cannot_write_later(run, monkeypatch):
    monkeypatch.setattr(tasks, "_BRIEF_SECONDS", 0.2)
    thawed, threads = threading.Event(), []

    def hang(target=None):
        threads.append(threading.current_thread())
        thawed.wait()
        return target.write_text("late") if target else [Made("later", lambda target: target.touch())]

    found = run(Made("made", hang), Later("listing", hang), seconds=0.5)
    assert [entry.status for entry in found.values()] == ["timed-out"] * 2
    thawed.set()
    for thread in threads:
        thread.join()
    assert list(run.folder.iterdir()) == []


def test_a_hung_directory_costs_one_wait_and_not_one_for_each_file(run, tmp_path, monkeypatch):
    (tmp_path / "hung").mkdir()
    for number in range(2000):
        (tmp_path / "hung" / str(number)).touch()
    thawed, tried = threading.Event(), []
    monkeypatch.setattr(files, "copy", lambda row, *rest: (tried.append(row), thawed.wait()))
    monkeypatch.setattr(tasks, "_BRIEF_SECONDS", 2)
    found = run(Tree("hung", tmp_path / "hung"), seconds=0.1)
    thawed.set()
    assert {entry.status for entry in found.values()} == {"timed-out"} and len(tried) <= 8


def test_odd_files_are_listed_and_not_followed(run, tmp_path):
    top = tmp_path / "priv"
    top.mkdir()
    (tmp_path / "outside").write_text("private")
    (top / os.fsdecode(b"caf\xe9\n")).write_text("kept")
    (top / "plain").write_text("kept")
    (top / "inside").symlink_to("plain")
    (top / "outside").symlink_to(tmp_path / "outside")
    (top / "loop").symlink_to("loop")
    (top / "itself").symlink_to(".")
    os.mkfifo(top / "pipe")
    found = run(Tree("priv", top))
    assert {path: entry.status for path, entry in found.items()} == {
        **dict.fromkeys(("priv/plain", "priv/inside", "priv/caf\udce9\n"), "ok"),
        **dict.fromkeys(("priv/outside", "priv/pipe", "priv/itself"), "withheld"),
        "priv/loop": "failed",
    }
    assert [file.read_text() for file in (run.folder / "priv").iterdir()] == ["kept"] * 3


def test_of_a_file_too_large_the_last_whole_lines_are_kept(run, tmp_path, monkeypatch):
    (tmp_path / "log").write_text("".join(f"line {number}\n" for number in range(1000)))
    (tmp_path / "binary").write_bytes(bytes(1000))
    monkeypatch.setattr(files.shutil, "disk_usage", lambda folder: SimpleNamespace(free=4000))
    found = run(
        File("log", tmp_path / "log", 20),
        File("binary", tmp_path / "binary", 20),
        File("all", tmp_path / "log"),
    )
    assert (run.folder / "log").read_text() == "line 998\nline 999\n"
    assert [found[path].status for path in ("log", "binary", "all")] == ["truncated", "skipped", "truncated"]
    assert "TMPDIR" in found["all"].reason
