"""What a save reads and writes, and that its short cuts miss no change."""

import mmap
import os
import random
import subprocess
import sys
from pathlib import Path

import pytest
from harness import until
from harness.vaults import Job, append, picture

MB = 1 << 20


def noise(size):
    return random.Random(size).randbytes(size)


def traffic(work):
    """The bytes that this process reads and writes for it."""

    def counters():
        return [int(line.split()[1]) for line in Path("/proc/self/io").read_text().splitlines()[:2]]

    before = counters()
    work()
    return sum(counters()) - sum(before)


@pytest.mark.parametrize("is_sandbox", [False, True])
def test_a_save_costs_what_changed(tmp_path, is_sandbox):
    job = Job(tmp_path, is_sandbox, files=["model"], outputs=["rows"])
    job.start()
    append(job.root / "rows", noise(6 * MB))
    append(job.root / "model", noise(17 * MB + 1))
    assert traffic(job.save) > 23 * MB
    for _ in range(2):
        for _ in range(3):
            append(job.root / "rows", noise(1000))
            assert traffic(job.save) < MB
        then = picture(job.root)
        append(job.root / "rows", b"left over")
        job.start()
        assert picture(job.root) == then
        assert traffic(job.save) < 18 * MB  # it reads the model once, to be sure of it


def rewrite_header(path):
    with open(path, "r+b") as file:
        file.write(b"HEAD")
    append(path, b"more")


def rewrite_middle(path):
    with open(path, "r+b") as file:
        file.seek(5000)
        file.write(b"middle")


def swap(path):
    Path(f"{path}.new").write_bytes(path.read_bytes()[:5000] + b"x" + path.read_bytes()[5001:] + b"more")
    os.replace(f"{path}.new", path)


@pytest.mark.parametrize("is_sandbox", [False, True])
@pytest.mark.parametrize("change", [rewrite_header, rewrite_middle, swap, lambda path: os.truncate(path, 9)])
def test_an_output_that_did_not_just_grow_is_measured_afresh(tmp_path, is_sandbox, change):
    job = Job(tmp_path, is_sandbox, outputs=["rows"])
    job.start()
    append(job.root / "rows", noise(2 * MB))
    job.save()
    change(job.root / "rows")
    job.save()
    then = picture(job.root)
    assert job.start() == 2
    assert picture(job.root) == then


def test_a_shared_copy_serves_the_generation_before_one_that_was_given_up(tmp_path):
    job = Job(tmp_path, is_sandbox=True, outputs=["rows"])
    job.start()
    append(job.root / "rows", noise(2 * MB))
    job.save()
    append(job.root / "rows", b"x" * MB)
    (job.save() / "manifest.json").unlink()
    assert job.start() == 1
    append(job.root / "rows", bytes(MB // 2))
    job.save()
    assert job.start() == 3
    assert (job.root / "rows").read_bytes() == noise(2 * MB) + bytes(MB // 2)


def test_a_damaged_copy_is_not_handed_on(tmp_path):
    job = Job(tmp_path, is_sandbox=True, outputs=["rows"])
    job.start()
    for name in ("rows", "model"):
        append(job.root / name, noise(2 * MB))
        os.utime(job.root / name, (1, 1))
    folder = job.save()
    for name in ("rows", "model"):
        os.utime(folder / "files" / name, (1, 1))
        rewrite_middle(folder / "files" / name)
    job.save()
    assert job.start() == 2


def test_changes_that_leave_the_time_alone_are_seen(tmp_path):
    job = Job(tmp_path, is_sandbox=True)
    job.start()
    for name in ("mapped", "backdated"):
        append(job.root / name, noise(2 * MB))
    os.utime(job.root / "backdated", (1, 1))
    with open(job.root / "mapped", "r+b") as file, mmap.mmap(file.fileno(), 0) as memory:
        memory[0] = 1
        job.save()
        memory[0] = 2
    rewrite_middle(job.root / "backdated")
    os.utime(job.root / "backdated", (1, 1))
    job.save()
    then = picture(job.root)
    assert job.start() == 2
    assert picture(job.root) == then


def test_holes_and_many_files_come_back(tmp_path):
    job = Job(tmp_path, is_sandbox=True)
    job.start()
    job.write({f"{index % 7}/{index}": str(index) for index in range(300)} | {"sparse": "start"})
    os.truncate(job.root / "sparse", 20 * MB)
    folder, then = job.save(), picture(job.root)
    assert (folder / "files" / "sparse").stat().st_blocks * 512 < 5 * MB
    job.start()
    assert picture(job.root) == then


def test_large_generations_are_pruned_too(tmp_path):
    job = Job(tmp_path, files=["state"], keep=1)
    job.start()
    for step in range(3):
        job.write({"state": str(step)})
        os.truncate(job.root / "state", 33 * MB)
        folder = job.save()
    until(lambda: list(job.directory.glob("generation-*")) == [folder])
    assert job.start() == 3


_REWRITER = """
import itertools, os, sys
file = os.open(sys.argv[1], os.O_WRONLY)
for turn in itertools.count(1):
    for offset in (0, 4 << 20):
        os.pwrite(file, turn.to_bytes(8, "big"), offset)
"""


def test_a_file_that_is_being_written_is_never_saved_torn(tmp_path):
    job = Job(tmp_path, files=["state"])
    job.start()
    state = job.root / "state"
    state.write_bytes(bytes(5 * MB))
    job.save()
    with subprocess.Popen([sys.executable, "-c", _REWRITER, state]) as writer:
        try:
            until(lambda: any(state.read_bytes()[:8]))
            for _ in range(3):
                try:
                    copy = (job.save() / "files" / "state").read_bytes()
                except OSError as error:
                    assert "keeps changing" in error.strerror and error.filename == str(state)
                else:  # the writer was not scheduled meanwhile
                    assert int.from_bytes(copy[:8]) - int.from_bytes(copy[4 * MB :][:8]) in (0, 1)
        finally:
            writer.kill()
    assert len(list(job.directory.glob("generation-*"))) == len(job.vault.ledger["kept"])
