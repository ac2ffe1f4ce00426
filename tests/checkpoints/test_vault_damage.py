"""Generations that are damaged, missing or out of reach, and disks that are full."""

import json
import os
import shutil

import pytest
from harness.vaults import Job, append, picture

from jobyard.runner.sandbox.plan import ProblemError


def two_generations(folder, is_sandbox=False, seconds=1, **settings):
    """Returns the job, which has run on since, and its files as each generation has them."""
    job = Job(folder, is_sandbox, files=["state"], outputs=["rows"], **settings)
    job.start()
    job.stdout.touch()
    pictures = [(picture(job.root), b"")]
    for step in "123":
        job.write({"state": f"step {step}"})
        append(job.root / "rows", f"row {step}\n".encode())
        append(job.stdout, f"said {step}\n".encode())
        if step != "3":
            job.newest = job.save(seconds)
            pictures.append(files_of(job))
    return job, pictures


def files_of(job):
    return picture(job.root), job.stdout.read_bytes()


def overwrite(path, offset, data=b"#"):
    with open(path, "r+b") as file:
        file.seek(offset, os.SEEK_END if offset < 0 else os.SEEK_SET)
        file.write(data)


def replace(path, make):
    path.unlink()
    make(path)


def put_out_of_reach(path):
    """A link to itself gives root an error too."""
    path.rename(f"{path}.away")
    path.symlink_to(path.name)
    return lambda: (path.unlink(), os.rename(f"{path}.away", path))


_HARMS = {
    "flipped": lambda path: overwrite(path, 3),
    "cut": lambda path: os.truncate(path, 4),
    "emptied": lambda path: os.truncate(path, 0),
    "zeroed": lambda path: path.write_bytes(bytes(path.stat().st_size)),
    "deleted": lambda path: path.unlink(),
    "a pipe": lambda path: replace(path, os.mkfifo),
    "a directory": lambda path: replace(path, os.mkdir),
    "other JSON": lambda path: path.write_text("[1]"),
    "out of reach": put_out_of_reach,
}


@pytest.mark.parametrize("harm", _HARMS)
@pytest.mark.parametrize("name", ["manifest.json", "files/state", "files/rows"])
def test_a_damaged_generation_gives_way_to_the_one_before(tmp_path, name, harm):
    job, pictures = two_generations(tmp_path, is_sandbox=name == "files/rows")
    _HARMS[harm](job.newest / name)
    assert job.start() == 1
    assert files_of(job) == pictures[1]
    assert name in job.given_up()[2]
    assert not job.newest.exists() and not job.pauses
    assert job.save().name == "generation-3"


def test_a_manifest_that_is_altered_or_anothers_is_not_believed(tmp_path):
    job, _ = two_generations(tmp_path)
    older, newer = (job.directory / f"generation-{number}" / "manifest.json" for number in (1, 2))
    shutil.copy(older, newer)
    older.write_text(older.read_text().replace('"work": 1.0', '"work": 2.0'))
    assert job.start() == 0
    assert "another checkpoint" in job.given_up()[2] and "damaged" in job.given_up()[1]


@pytest.mark.parametrize(
    ("harm", "number", "reason"),
    [
        (lambda path: overwrite(path, 8), 1, "have changed"),
        (lambda path: overwrite(path, 0), 0, "have changed"),
        (lambda path: os.truncate(path, 7), 1, "has 7 bytes, and had 12"),
        (lambda path: path.unlink(), 0, "is missing"),
    ],
)
def test_an_output_that_no_longer_matches_costs_its_generations(tmp_path, harm, number, reason):
    job, pictures = two_generations(tmp_path)
    harm(job.root / "rows")
    assert job.start() == number
    assert files_of(job) == pictures[number]
    assert reason in job.given_up()[2]


@pytest.mark.parametrize("what", ["destination", "directory"])
def test_what_was_given_up_stays_so_when_it_comes_back(tmp_path, what):
    destination = str(tmp_path / "saves" / "jobyard-1") if what == "destination" else None
    job, pictures = two_generations(tmp_path, destination=destination)
    moved, rows = tmp_path / "saves" if destination else job.directory, (job.root / "rows").read_text()
    moved.rename(tmp_path / "away")
    assert job.start() == 0
    assert list(job.given_up()) == [2, 1]
    job.write({"rows": rows, "out": pictures[2][1].decode()})  # so only the ledger speaks against them
    shutil.rmtree(moved, ignore_errors=True)
    (tmp_path / "away").rename(moved)
    assert job.start() == 0
    assert files_of(job) == pictures[0]


def test_precious_work_is_tried_for_and_then_holds_the_job(tmp_path):
    job, pictures = two_generations(tmp_path, seconds=2000, destination=str(tmp_path / "saves" / "jobyard-1"))
    (tmp_path / "saves").rename(tmp_path / "away")
    before = files_of(job)
    with pytest.raises(ProblemError, match=r"out of reach .*saves"):
        job.start()
    assert (sum(job.pauses), files_of(job), job.notes) == (60, before, [])
    job.pause = lambda _: (tmp_path / "away").rename(tmp_path / "saves")
    assert job.start() == 2
    assert files_of(job) == pictures[2]


def test_only_the_work_that_falling_back_loses_is_precious(tmp_path):
    job, _ = two_generations(tmp_path, seconds=2000)
    put_out_of_reach(job.newest / "manifest.json")
    assert (job.start(), job.pauses) == (1, [])


def test_a_destination_that_has_gone_is_not_made_again(tmp_path):
    job, _ = two_generations(tmp_path, destination=str(tmp_path / "saves" / "jobyard-1"))
    (tmp_path / "saves").rename(tmp_path / "away")
    with pytest.raises(FileNotFoundError):
        job.save()
    (tmp_path / "away").rename(tmp_path / "saves")
    assert job.start() == 2


def test_a_damaged_starting_state_holds_the_job_with_nothing_changed(tmp_path):
    job = Job(tmp_path, files=["seed"])
    job.write({"seed": "42"})
    job.start()
    job.write({"seed": "43", "out": "text"})
    job.save()
    job.directory.rename(tmp_path / "away")
    with pytest.raises(ProblemError, match=r"its starting state: .* is missing"):
        job.start()
    assert job.stdout.read_text() == "text"
    (tmp_path / "away").rename(job.directory)
    assert job.start() == 1


@pytest.mark.parametrize("name", ["generation-2/manifest.json", "ledger.json"])
def test_a_newer_format_holds_the_job(tmp_path, name):
    job, _ = two_generations(tmp_path)
    text = (job.directory / name).read_text()
    (job.directory / name).write_text(json.dumps({**json.loads(text), "format": 2}))
    with pytest.raises(ProblemError, match="newer jobyard"):
        job.start()
    (job.directory / name).write_text(text)
    assert job.start() == 2


@pytest.mark.parametrize("harm", _HARMS)
@pytest.mark.parametrize("manager_knows", [True, False])
def test_a_damaged_ledger_loses_no_generation(tmp_path, harm, manager_knows):
    job, pictures = two_generations(tmp_path)
    _HARMS[harm](job.directory / "ledger.json")
    job.plan["ledger"] = job.plan["ledger"] if manager_knows else None
    if harm == "out of reach" and not manager_knows:
        with pytest.raises(ProblemError, match=r"ledger\.json"):
            job.start()
    else:
        assert job.start() == 2
        assert files_of(job) == pictures[2]


@pytest.mark.parametrize("is_overtaken", [False, True])
def test_a_generation_published_just_before_a_crash_counts_until_it_is_overtaken(tmp_path, is_overtaken):
    job, _ = two_generations(tmp_path)
    ledgers = (job.directory / "ledger.json").read_text(), job.plan["ledger"]
    job.write({"state": "later"})
    for name in ("rows", "out"):
        os.truncate(job.root / name, 14 if name == "out" else 12)
    third = job.save()
    (job.directory / "ledger.json").write_text(ledgers[0])
    job.plan["ledger"] = ledgers[1]
    if is_overtaken:
        third.rename(tmp_path / "away")
        job.start()
        (tmp_path / "away").rename(third)
    assert job.start() == (2 if is_overtaken else 3)
    assert third.exists() != is_overtaken


def fill(disk, leaving):
    with pytest.raises(OSError), open(disk / "filler", "ab", buffering=0) as file:
        while True:
            file.write(bytes(1 << 16))
    os.truncate(disk / "filler", (disk / "filler").stat().st_size - leaving)


@pytest.mark.root
@pytest.mark.parametrize("is_sandbox", [False, True])
def test_a_full_disk_loses_nothing(small_disk, is_sandbox):
    job, pictures = two_generations(small_disk, is_sandbox)
    last, failures = 2, 0
    for pages in range(12):
        job.write({"state": f"{pages:9}" * 1000})
        append(job.root / "rows", b"more\n")
        fill(small_disk, pages * 4096)
        try:
            last = job.vault.save(1).number
            pictures.append(files_of(job))
        except OSError:
            failures += 1
        fill(small_disk, pages * 4096)
        try:
            assert job.start() == last
        except ProblemError as error:
            assert "No space left" in str(error)
        (small_disk / "filler").unlink()
        assert (job.start(), files_of(job)) == (last, pictures[-1])
    assert failures > 2 and last > 2
