"""Seeded mixtures of every fault, checked against what was written. Faults strike between the follower's
system calls too. JOBYARD_TEST_SEEDS=N runs more."""

import contextlib
import os
import random
import shutil
from collections import Counter

import pytest
from logs.following import Source, append, event, shift

from jobyard.logs.follow import tracker

SEEDS = range(int(os.environ.get("JOBYARD_TEST_SEEDS", 40)))


class Writer:
    """Writes and rotates one log. Each step of `steps` is one system call."""

    def __init__(self, path, cluster, chance, destroys):
        self.path, self.cluster, self.chance = path, cluster, chance
        self.written, self.late, self.destroyed = [], set(), []
        self._current = []
        self.style = chance.choice(["count", "date", "infix"])
        self._faults = [self._write] * 6 + [self._rename] * 2
        self._faults += [self._copy_and_truncate] * (self.style != "infix")
        self._faults += [self._delete, self._truncate] * destroys
        self._rotations = 0
        self._under_way = iter(())
        path.touch(0o644)

    def step(self):
        if next(self._under_way, "done") == "done":
            self._under_way = self.chance.choice(self._faults)()

    def finish(self):
        list(self._under_way)

    def _event(self):
        self.written.append(len(self.written))
        self._current.append(self.written[-1])
        return event(self.written[-1], self.cluster)

    def _write(self):
        data = b"".join(self._event() for _ in range(self.chance.choice([1, 1, 2, 20])))
        cut = self.chance.randrange(2 * len(data))
        append(self.path, data[:cut])
        yield
        append(self.path, data[cut:])

    def _make_room(self):
        self._rotations += 1
        if self.style == "date":
            return f"{self.path}-{20260000 + self._rotations}"
        if self.style == "infix":  # such names match the pattern, and are taken for logs in their own right
            for number in range(self._rotations, 1, -1):
                os.rename(
                    self.path.with_suffix(f".{number - 1}.log"), self.path.with_suffix(f".{number}.log")
                )
                yield
            return self.path.with_suffix(".1.log")
        yield from shift(self.path)
        return f"{self.path}.1"

    def _rename(self):
        rotated = yield from self._make_room()
        os.rename(self.path, rotated)
        yield
        if self._current and self.chance.random() < 0.3:
            self.path.touch(0o644)
            yield
            append(rotated, self._event())
            self.late.add(self.written[-1])
            yield
        self._current = []
        self.path.touch(0o644)

    def _copy_and_truncate(self):
        rotated = yield from self._make_room()
        data = self.path.read_bytes()
        cut = self.chance.randrange(len(data) + 1)
        for part in (b"", data[:cut], data[cut:]):
            append(rotated, part)
            yield
        os.truncate(self.path, 0)
        self._current = []

    def _delete(self):
        self.path.unlink()
        self.destroyed.append(self._current)
        self._current = []
        yield
        self.path.touch(0o644)

    def _truncate(self):
        os.truncate(self.path, 0)
        self.destroyed.append(self._current)
        self._current = []
        yield


@contextlib.contextmanager
def interleaved(disturb):
    def wrap(call):
        def disturbed(*arguments, **options):
            nonlocal is_inside
            if not is_inside:
                is_inside = True
                disturb()
                is_inside = False
            return call(*arguments, **options)

        return disturbed

    is_inside = False
    with pytest.MonkeyPatch.context() as patch:
        for name in ("pread", "listdir", "stat", "lstat", "fstat", "open"):
            patch.setattr(os, name, wrap(getattr(os, name)))
        yield


def renumber(directory):
    """The same files on other inodes, as after a restore or another mount."""
    shutil.copytree(directory, f"{directory}.new")
    shutil.rmtree(directory)
    os.rename(f"{directory}.new", directory)


def campaign(directory, seed, destroys):
    chance = random.Random(seed)
    directory.mkdir()
    writers = [Writer(directory / f"{name}.log", at + 1, chance, destroys) for at, name in enumerate("ab")]
    pattern = directory / chance.choice(["*.log", "*.log*"])
    source = Source(pattern, notify=chance.random() < 0.5)
    source.catch_up()
    haste = chance.choice([0, 0.01, 0.05])

    def disturb():
        if strikes and chance.random() < haste:
            strikes.pop()
            for _ in range(chance.choice([1, 1, 6])):
                chance.choice(writers).step()

    for _ in range(20):
        for _ in range(chance.choice([1, 2, 5, 25])):
            chance.choice(writers).step()
        strikes = [None] * 3
        with interleaved(disturb):
            if chance.random() < 0.15:
                source.follower.poll()  # and it dies before the commit
                source.restart()
            source.poll()
        if chance.random() < 0.2:
            if chance.random() < 0.1:
                renumber(directory)
            source.restart()
    for writer in writers:
        writer.finish()
    source.restart()
    source.catch_up()
    source.follower.close()
    return writers, source


@pytest.mark.parametrize("destroys", [False, True])
def test_each_event_comes_once_and_in_order_or_its_loss_is_told(tmp_path, monkeypatch, destroys):
    monkeypatch.setattr(tracker, "_SETTLING_SECONDS", 60)  # however slow this machine is
    for seed in SEEDS:
        writers, source = campaign(tmp_path / str(seed), seed, destroys)
        for writer in writers:
            numbers = [event.proc for event in source.events if event.cluster == writer.cluster]
            told = [
                notice.message for notice in source.notices if notice.file.startswith(str(writer.path)[:-3])
            ]
            assert [number for number, times in Counter(numbers).items() if times > 1] == [], seed
            lost = set(writer.written) - set(numbers)
            assert lost <= {number for file in writer.destroyed for number in file}, seed
            timely = [number for number in numbers if number not in writer.late]
            assert timely == sorted(timely) or writer.style == "infix", seed
            cut_short = [
                file for file in writer.destroyed if file and file[0] not in lost and file[-1] in lost
            ]
            assert len(told) >= len(cut_short), seed
            # An empty file that turns up on another inode may be another file.
            assert destroys or [text for text in told if "first 0 bytes" not in text] == [], seed
        shutil.rmtree(tmp_path / str(seed))
