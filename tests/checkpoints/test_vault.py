"""What a generation protects, and what it leaves alone."""

import os
import shutil
from pathlib import Path

import pytest
from harness.vaults import Job, append, picture

from jobyard.runner.checkpoint.plan import Note, OpenFiles
from jobyard.runner.checkpoint.removal import remove_checkpoints
from jobyard.runner.sandbox.plan import ProblemError


def test_a_resume_restores_state_cuts_outputs_and_removes_what_is_newer(tmp_path):
    job = Job(tmp_path, files=["*.state"], outputs=["*.csv"])
    assert job.start() == 0
    assert job.notes == [Note("resumed", 0, "first")]
    job.write({"a.state": "100", "gone.state": "x", "rows.csv": "1\n", "out": "hello\n", "err": ""})
    (job.root / "a.state").chmod(0o751)
    os.utime(job.root / "a.state", ns=(5, 1_234_567_891))
    folder, then = job.save(), picture(job.root)
    assert (folder / "files" / "a.state").read_text() == "100"
    job.write({"a.state": "130", "b.state": "", "more.csv": "x", "err": "oops", "rows.csv": "1\n2\n"})
    append(job.stdout, b"again\n")
    (job.root / "gone.state").unlink()
    (job.root / "a.state").chmod(0o400)
    assert job.start() == 1
    assert picture(job.root) == then
    assert (job.root / "a.state").stat().st_mtime_ns == 1_234_567_891
    assert job.notes == [Note("resumed", 1)]


def test_the_starting_state_brings_back_what_the_job_overwrote(tmp_path):
    job = Job(tmp_path, files=["seed"], outputs=["*.csv"])
    job.write({"seed": "42", "old.csv": "header\n", "kept.csv": "a\n", "out": "an earlier job's"})
    job.start()
    then = picture(job.root)
    assert job.stdout.read_text() == ""
    job.write({"seed": "43", "old.csv": "", "kept.csv": "a\nb\n", "new.csv": "1", "out": "text"})
    assert job.start() == 0
    assert picture(job.root) == then


@pytest.mark.parametrize(
    ("pattern", "protected"),
    [
        ("*.s", {"a.s", "[x].s"}),
        ("[x].s", {"[x].s"}),
        (".*", {".h.s"}),
        ("**/*.s", {"a.s", "[x].s", "d/b.s", "d/e/c.s"}),
        ("d/**", {"d/b.s", "d/e/c.s", "d/e/.f"}),
        ("./d/", {"d/b.s", "d/e/c.s", "d/e/.f"}),
        ("?/e/../b.s", {"d/b.s"}),
        ("ROOT/d/e/*", {"d/e/c.s"}),
        (".", {"a.s", "[x].s", ".h.s", "d/b.s", "d/e/c.s", "d/e/.f", "other"}),
    ],
)
def test_only_what_a_pattern_matches_is_touched(tmp_path, pattern, protected):
    job = Job(tmp_path)
    job.root = tmp_path / "odd [name]*"
    job.plan["files"] = [pattern.replace("ROOT", str(tmp_path / "alias"))]
    (tmp_path / "alias").symlink_to(job.root)
    names = ["a.s", "[x].s", ".h.s", "d/b.s", "d/e/c.s", "d/e/.f", "other"]
    job.write(dict.fromkeys(names, "old"))
    (job.root / "d" / "loop").symlink_to("loop")
    job.start()
    job.save()
    job.write(dict.fromkeys(names, "new"))
    job.start()
    assert {name for name in names if (job.root / name).read_text() == "old"} == protected


def test_the_log_the_yard_and_other_checkpoints_are_never_touched(tmp_path):
    job = Job(tmp_path, files=["."], destination=str(tmp_path / "saves" / "jobyard-mine"))
    job.root = tmp_path
    job.start()
    job.write({"state": "1", "work/log": "1"})
    job.save()
    others = {"work/log": "2", "yard/queue.db": "2", "saves/jobyard-theirs/generation-1/x": "2"}
    job.write({**others, "state": "2"})
    assert job.start() == 1
    assert {name: (tmp_path / name).read_text() for name in others} == others
    assert (tmp_path / "state").read_text() == "1"


def test_links_are_put_back_and_their_targets_protected(tmp_path):
    job = Job(tmp_path, files=["*.link"], outputs=["rows"])
    far = tmp_path / "far"
    far.mkdir()
    for name in ("one", "two", "theirs"):
        (far / name).write_text(name)
    (job.root / "latest.link").symlink_to(far / "one")
    (job.root / "rows").symlink_to(far / "rows")
    job.start()
    then = picture(job.root), picture(far)
    job.write({"latest.link": "changed", "rows": "made through the link"})
    (job.root / "latest.link").unlink()
    (job.root / "latest.link").symlink_to(far / "two")
    (job.root / "new.link").symlink_to(far / "theirs")
    job.start()
    assert (picture(job.root), picture(far)) == then


def test_restoring_does_not_write_through_a_hard_link(tmp_path):
    job = Job(tmp_path, files=["latest"])
    job.start()
    job.write({"latest": "1", "step-2": "12"})
    job.save()
    (job.root / "latest").unlink()
    os.link(job.root / "step-2", job.root / "latest")
    job.start()
    assert [(job.root / name).read_text() for name in ("latest", "step-2")] == ["1", "12"]


def test_a_file_in_both_lists_is_state(tmp_path):
    job = Job(tmp_path, files=["both"], outputs=["*"])
    job.start()
    job.write({"both": "first"})
    job.save()
    job.write({"both": "2"})
    assert job.start() == 1
    assert (job.root / "both").read_text() == "first"


def test_a_pattern_added_later_removes_nothing(tmp_path):
    job = Job(tmp_path, files=["state"])
    job.write({"data": "the user's"})
    job.start()
    job.plan["files"] = ["*"]
    job.start()
    assert (job.root / "data").read_text() == "the user's"


def test_streams_that_are_no_files_are_left_alone(tmp_path):
    job = Job(tmp_path, files=["*"])
    os.mkfifo(job.stdout)
    job.stderr = Path(os.devnull)
    job.start()
    job.save()
    assert job.start() == 1
    assert job.stdout.is_fifo()


def sandbox_with_inputs(tmp_path, **settings):
    job = Job(tmp_path, is_sandbox=True, **settings)
    for name in ("same", "edited", "deleted", "tree/a", "tree/b", "was-tree/a", "was-file"):
        (job.inputs / name).parent.mkdir(exist_ok=True)
        (job.inputs / name).write_text(name)
        os.utime(job.inputs / name, (1, 1))
    return job


def change_everything(job):
    (job.root / "deleted").unlink()
    (job.root / "was-file").unlink()
    shutil.rmtree(job.root / "was-tree")
    (job.root / "was-tree").symlink_to("tree")
    job.write({"edited": "EDITED", "deep/er/.new": "1", "was-file/x": "2", "tree/c": "3", "odd\udcff\n": "4"})
    (job.root / "empty").mkdir(0o750)
    (job.root / "dangling").symlink_to("nowhere")
    os.link(job.root / "edited", job.root / "twin")
    os.mkfifo(job.root / "pipe")
    (job.root / "deep").chmod(0o500)


def test_a_sandbox_is_protected_whole(tmp_path):
    job = sandbox_with_inputs(tmp_path)
    job.start()
    change_everything(job)
    folder, then = job.save(), picture(job.root)
    assert not (folder / "files" / "same").exists()
    for number in (1, 2):  # what was restored is saved again
        assert job.start() == number
        assert picture(job.root) == then
        assert (job.root / "twin").samefile(job.root / "edited")
        job.save()


def test_giving_up_after_a_resume_brings_the_inputs_back(tmp_path):
    job = sandbox_with_inputs(tmp_path)
    job.start()
    fresh = picture(job.root)
    job.write({"first": "1"})
    first, then = job.vault.save(1), picture(job.root)
    change_everything(job)
    second = job.vault.save(1)
    job.start()
    job.vault.give_up(second, "CRIU failed")
    assert (job.vault.resume(), picture(job.root)) == (first, then)
    job.vault.give_up(first, "again")
    assert (job.vault.resume(), picture(job.root)) == (None, fresh)
    assert job.given_up() == {2: "CRIU failed", 1: "again"}


def test_a_sandbox_with_no_settings_costs_nothing_until_it_saves(tmp_path):
    job = Job(tmp_path, is_sandbox=True, is_declared=False)
    job.root = tmp_path / "first"
    job.stdout.write_text("old")
    assert job.start() == job.start() == 0
    assert (job.stdout.read_text(), job.notes, os.listdir(tmp_path / "yard")) == ("", [], [])
    job.write({"state": "1"})
    (job.root / "link").symlink_to(job.root / "state")
    job.save()
    shutil.rmtree(job.root)
    job.root = tmp_path / "second"
    assert job.start() == 1
    assert (job.root / "link").read_text() == "1"


def test_the_last_few_are_kept_and_work_adds_up(tmp_path):
    job = Job(tmp_path, files=["state"], keep=3)
    job.start()
    for step in range(5):
        job.write({"state": "x" * step})
        job.save(10)
        job.start()
    kept = [(one["number"], one["work"], one["size"]) for one in job.vault.ledger["kept"]]
    assert kept == [(3, 30, 2), (4, 40, 3), (5, 50, 4)]
    assert sorted(path.name[-1] for path in job.directory.glob("generation-*")) == ["3", "4", "5"]


def test_checkpoints_go_from_the_destination_too(tmp_path):
    job = Job(tmp_path, destination=str(tmp_path / "saves" / "jobyard-1.0"))
    job.start()
    assert job.save().parent == tmp_path / "saves" / "jobyard-1.0"
    for _ in range(2):
        remove_checkpoints(str(job.directory))
    assert os.listdir(tmp_path / "saves") == os.listdir(job.directory.parent) == []


def test_a_folder_that_is_not_named_as_ours_is_not_removed(tmp_path):
    job = Job(tmp_path, destination=str(tmp_path / "thesis"))
    job.start()
    folder = job.save()
    remove_checkpoints(str(job.directory))
    assert folder.exists()


def test_restarts_without_progress_are_bounded(tmp_path):
    job = Job(tmp_path, files=["state"], most_restarts=3)
    job.start()
    for step in range(10):
        job.write({"state": str(step // 2)})
        job.save()
        job.vault.count_restart()
    for _ in range(5):
        job.save(61)
        job.vault.count_restart()
    for _ in range(3):
        job.save()
        job.vault.count_restart()
    job.save()
    with pytest.raises(ProblemError, match="3 times in a row"):
        job.vault.count_restart()
    for _ in range(4):  # the start after the release, and three more
        job.start()
    with pytest.raises(ProblemError, match="no progress"):
        job.start()


def test_checkpoints_that_always_turn_out_bad_are_no_progress(tmp_path):
    job = Job(tmp_path, files=["state"], most_restarts=3)
    job.start()
    with pytest.raises(ProblemError, match="no progress"):
        for step in range(5):
            job.write({"state": str(step)})
            shutil.rmtree(job.save())
            job.start()


def dump(files):
    def fill(folder):
        Path(folder, "pages.img").write_text("memory")
        return files

    return fill


def test_a_transparent_jobs_open_files_are_protected(tmp_path):
    job = Job(tmp_path, transparent=True)
    job.write({"journal": "old\n", "late-journal": "old\n", "theirs": "1"})
    (tmp_path / "far-old").write_text("the user's")
    job.start()
    fresh = picture(job.root)
    job.write({"rows": "1\n", "table": "a", "journal": "old\n1\n"})
    rows, journal, table = (str(job.root / name) for name in ("rows", "journal", "table"))
    first = job.vault.save(1, dump(OpenFiles([rows, journal], [table])))
    then = picture(job.root)
    job.write({"rows": "1\n2\n", "table": "b", "late": "x", "late-journal": "old\nnew\n"})
    later = [job.root / "late", job.root / "late-journal", tmp_path / "far-old"]
    job.vault.discover(OpenFiles(list(map(str, later)), []))
    assert job.start() == 1
    assert picture(job.root) == then
    assert str(tmp_path / "far-old") in job.notes[-1].reason
    Path(first.path, "images", "pages.img").write_text("MEMORY")
    assert job.start() == 0
    assert "pages.img is damaged" in job.given_up()[1]
    assert picture(job.root) == fresh
    assert (tmp_path / "far-old").read_text() == "the user's"
