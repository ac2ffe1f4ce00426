"""The writer of user logs is killed, or loses power, and the same events are sent again."""

import gzip
import itertools
import os
import random
import resource
import shutil
import sys
import time

import pytest
from harness import until
from harness.appending import (
    append,
    die,
    entries,
    has_succeeded,
    process,
    read_log,
    seqs_in,
    survives,
    text_of,
    write,
    writer,
)

from jobyard.clerk import disk, intents
from jobyard.logs.render import LOG_FORMS

SYNCS = (os.fdatasync, os.fsync)
STEPS = (os.write, os.pwrite, os.ftruncate, os.fchmod, *SYNCS)


def die_at_step(number):
    """Kills this process just before it changes or syncs a file for that time."""
    steps = itertools.count()
    sys.setprofile(lambda _, kind, f: kind == "c_call" and f in STEPS and next(steps) == number and die())


def write_until_step(directory, batch, step):
    return survives(lambda: (die_at_step(step), write(directory, batch)))


def write_until_byte(directory, batch, count, before=lambda: None):
    def tear(descriptor, data, real=os.write):
        before()
        real(descriptor, data[:count])
        die()

    assert not survives(lambda: (setattr(os, "write", tear), write(directory, batch)))


def rename(log):
    log.rename(log.with_name("anything"))


def copy_and_truncate(log):
    shutil.copy(log, log.with_name("job.log.1"))
    os.truncate(log, 0)


def compress(log):
    log.with_name("job-1.log.gz").write_bytes(gzip.compress(log.read_bytes()))
    log.unlink()


def generations(log):
    if (packed := log.with_name("job-1.log.gz")).exists():
        log.with_name("job.log.1").write_bytes(gzip.decompress(packed.read_bytes()))
    return log.with_name("anything"), log.with_name("job.log.1"), log


@pytest.mark.parametrize("rotate", [lambda log: None, rename, copy_and_truncate, compress])
@pytest.mark.parametrize("form, earlier", [("text", 0), ("text", 2), ("xml", 0), ("json", 2)])
def test_kill_at_each_step_with_rotation_and_another_writer(tmp_path, form, rotate, earlier):
    for step in itertools.count():
        (directory := tmp_path / str(step)).mkdir()
        log = directory / "job.log"
        write(directory, entries(log, range(1, earlier + 1), form))
        has_ended = write_until_step(directory, entries(log, range(1, 6), form), step)
        append(log, text_of(entries(log, [1], form, cluster=2)))
        rotate(log)
        append(log, text_of(entries(log, range(2, 9), form, cluster=2)))
        for seqs in ([1], range(1, 5), range(3, 8)):
            assert write(directory, entries(log, seqs, form)) == {}
        assert seqs_in(*generations(log)) == list(range(1, 8)), step
        assert seqs_in(*generations(log), cluster=2) == list(range(1, 9)), step
        if has_ended:
            break
    assert step > 4


@pytest.mark.parametrize("form", LOG_FORMS)
def test_write_torn_at_any_byte_is_finished_exactly(tmp_path, form):
    log = tmp_path / "log"
    one = len(text_of(entries(log, [100], form)))
    for turn, count in enumerate([*range(50), *range(50, one - 8, 13), *range(one - 8, one + 3), 2 * one]):
        batch = entries(log, [100 + 2 * turn, 101 + 2 * turn], form)
        before = log.read_bytes() if turn else b""
        write_until_byte(tmp_path, batch, count)
        assert write(tmp_path, batch) == {}
        assert log.read_bytes() == before + text_of(batch), count


@pytest.mark.parametrize("other", ["htcondor", "clerk"])
@pytest.mark.parametrize("form", LOG_FORMS)
def test_torn_write_that_another_writer_followed(tmp_path, form, other):
    one = len(text_of(entries("", [1], form)))
    for count in (1, 2, 5, 20, 42, 43, 44, 70, *range(one - 6, one + 2), one + 60):
        (directory := tmp_path / str(count)).mkdir()
        log = directory / "log"
        theirs = entries(log, [1, 2], form, cluster=2)
        write_until_byte(directory, entries(log, [1, 2], form), count)
        if other == "clerk":
            with writer(directory, "other") as clerk:
                assert clerk.write(theirs, 0, []) == {}
        else:
            append(log, text_of(theirs))
        assert write(directory, entries(log, [1, 2, 3], form)) == {}
        if (form, other) == ("text", "htcondor") and 0 < count % one < 43:
            # Only a blank line fits. A reader pauses there, and goes on at its next call.
            blank = b"\n".rjust(count % one)
            log.write_bytes((b"\n" + log.read_bytes()).replace(b"\n" + blank, b"\n", 1)[1:])
        assert (seqs_in(log), seqs_in(log, cluster=2)) == ([1, 2, 3], [1, 2]), count


@pytest.mark.parametrize("count", [30, 10_000])
def test_writer_without_a_lock_gets_in_between_intent_and_write(tmp_path, count):
    log = tmp_path / "log"
    theirs, ours = text_of(entries(log, [1, 2], cluster=2)), entries(log, [1, 2])
    write_until_byte(tmp_path, ours, count, before=lambda: append(log, theirs))
    assert write(tmp_path, ours) == {}
    assert log.read_bytes() == theirs + text_of(ours)


@pytest.mark.parametrize("rotate", [rename, copy_and_truncate])
def test_torn_event_is_finished_where_it_was_rotated_to(tmp_path, rotate):
    log = tmp_path / "job.log"
    batch = entries(log, [1, 2, 3])
    write_until_byte(tmp_path, batch, len(text_of(batch[:1])) + 30)
    rotate(log)
    assert write(tmp_path, batch) == {}
    assert (seqs_in(*generations(log)), seqs_in(log)) == ([1, 2, 3], [3])


def test_torn_write_to_a_deleted_log_is_made_again_whole(tmp_path):
    log = tmp_path / "log"
    write_until_byte(tmp_path, entries(log, [1, 2]), 30)
    log.unlink()
    assert write(tmp_path, entries(log, [1, 2])) == {}
    assert log.read_bytes() == text_of(entries(log, [1, 2]))


def test_log_moved_out_of_sight_during_its_sync_gets_nothing_twice(tmp_path):
    (tmp_path / "elsewhere").mkdir()
    log, moved = tmp_path / "log", tmp_path / "elsewhere/log"

    def die_once_written(_, kind, function):
        if kind == "c_call" and function in SYNCS and log.exists() and log.stat().st_size:
            die()

    assert not survives(lambda: (sys.setprofile(die_once_written), write(tmp_path, entries(log, [1, 2]))))
    log.rename(moved)
    assert write(tmp_path, entries(log, [1, 2, 3])) == {}
    assert (seqs_in(moved), seqs_in(log)) == ([1, 2], [3])


def test_same_event_from_another_yard_is_not_taken_for_one_never_begun(tmp_path):
    log = tmp_path / "log"

    def die_once_planned(_, kind, function):
        if kind == "c_call" and function in SYNCS and log.exists():
            die()

    assert not survives(lambda: (sys.setprofile(die_once_planned), write(tmp_path, entries(log, [1]))))
    append(log, text_of(entries(log, [1])))
    assert write(tmp_path, entries(log, [1])) == {}
    assert seqs_in(log) == [1, 1]


def test_rendering_that_changed_across_the_restart(tmp_path):
    log = tmp_path / "log"
    batch = entries(log, [1, 2, 3])
    write_until_byte(tmp_path, batch, len(text_of(batch[:1])) + 35)

    def restart():
        os.environ["TZ"] = "XYZ-5:30"
        time.tzset()
        assert write(tmp_path, [e._replace(attrs={**e.attrs, "HoldReason": "new"}) for e in batch]) == {}

    assert survives(restart)
    assert log.read_bytes().startswith(text_of(batch[:2]))
    assert [event["HoldReason"] == "new" for event in read_log(log)] == [False, False, True]


def test_torn_event_is_finished_by_an_empty_batch_and_by_a_recovery_that_is_killed_too(tmp_path):
    log = tmp_path / "log"
    write_until_byte(tmp_path, entries(log, [1]), 30)
    write_until_byte(tmp_path, [], 30)
    assert log.stat().st_size == 60
    assert write(tmp_path, []) == {}
    assert log.read_bytes() == text_of(entries(log, [1]))


@pytest.mark.parametrize("seed", range(3))
def test_power_cut_at_each_step(tmp_path, monkeypatch, seed):
    """Of what was not synced, any sector may be lost, and a file may have its old size or its new one."""
    chance, form = random.Random(seed), LOG_FORMS[seed % 3]

    def live(directory, step):
        def sync(descriptor):
            name = os.path.basename(os.readlink(f"/proc/self/fd/{descriptor}"))
            shutil.copy(directory / name, directory / f"synced-{name}")

        disk._sync_data = lambda descriptor: (os.fdatasync(descriptor), sync(descriptor))
        die_at_step(step)
        with writer(directory) as clerk:
            for first in (1, 301, 601):
                assert clerk.write(entries(directory / "log", range(first, first + 300), form), 0, []) == {}
                (directory / "acknowledged").write_text(str(first + 299))

    for step in itertools.count():
        (directory := tmp_path / str(step)).mkdir()
        monkeypatch.setattr(intents, "boot_id", lambda: "before")
        has_ended = survives(lambda: live(directory, step))  # noqa: B023
        for path in filter(os.path.exists, (directory / name for name in ("journal", "journal.2", "log"))):
            synced = path.with_name(f"synced-{path.name}")
            old, new = synced.read_bytes() if synced.exists() else b"", path.read_bytes()
            size, loss = chance.choice([len(old), len(new)]), chance.choice([0, 0.02, 0.5, 1])
            old, new = old.ljust(size, b"\0"), new.ljust(size, b"\0")
            sectors = ((old if chance.random() < loss else new)[at : at + 512] for at in range(0, size, 512))
            path.write_bytes(b"".join(sectors)[:size])
        monkeypatch.setattr(intents, "boot_id", lambda: "after")
        noted = directory / "acknowledged"
        acknowledged = int(noted.read_text()) if noted.exists() else 0
        batch = entries(directory / "log", range(1, 901), form)
        assert write(directory, batch[chance.choice([0, acknowledged]) :]) == {}
        assert (directory / "log").read_bytes() == text_of(batch), step
        if has_ended:
            break


@pytest.mark.parametrize("form", LOG_FORMS)
def test_concurrent_writers_killed_at_random(tmp_path, form):
    """Two clerks and HTCondor share a log. Each clerk has logs of its own too, and a manager that lags."""
    chance, total, shared = random.Random(form), 3000, tmp_path / "shared"

    def clerk(cluster, seed):
        own, committed = random.Random(seed), tmp_path / f"committed-{cluster}"
        done = int(os.readlink(committed)) if committed.is_symlink() else 0
        with writer(tmp_path, f"journal-{cluster}") as logs:
            while done < total:
                seqs = range(done + 1, min(total, done + own.randint(1, 20)) + 1)
                paths = (shared if seq % 5 else tmp_path / f"own-{cluster}-{seq % 3}" for seq in seqs)
                batch = [entries(p, [s], form, cluster=cluster)[0] for p, s in zip(paths, seqs, strict=True)]
                failures = logs.write(batch, own.choice([0, done]), [])
                assert all(failure.is_locked for failure in failures.values())
                if not failures and own.random() < 0.7:
                    done = seqs[-1]
                    os.symlink(str(done), draft := tmp_path / f"draft-{os.getpid()}-{done}")
                    draft.rename(committed)

    for turn in range(30):
        with process(lambda: clerk(1, turn)), process(lambda: clerk(2, -turn)):  # noqa: B023
            time.sleep(chance.uniform(0.005, 0.03))
            append(shared, text_of(entries(shared, [turn], form, cluster=3)))
    with process(lambda: clerk(1, 0)) as first, process(lambda: clerk(2, 0)) as second:
        assert has_succeeded(first) and has_succeeded(second)
    for cluster in (1, 2):
        assert seqs_in(shared, cluster=cluster) == [seq for seq in range(1, total + 1) if seq % 5]
        own = seqs_in(*tmp_path.glob(f"own-{cluster}-*"), cluster=cluster)
        assert sorted(own) == list(range(5, total + 1, 5))
    assert seqs_in(shared, cluster=3) == list(range(30))


def test_successor_waits_for_a_clerk_that_outlived_its_manager(tmp_path):
    log, go = tmp_path / "log", tmp_path / "go"

    def linger():
        with writer(tmp_path) as clerk:
            clerk.write(entries(log, [1]), 0, [])
            until(go.exists)
            clerk.write(entries(log, [2]), 0, [])

    def is_waiting(pid):
        with open("/proc/locks") as locks:
            return any("->" in line and f" {pid} " in line for line in locks)

    with process(linger):
        until(log.exists)
        with process(lambda: write(tmp_path, entries(log, [1, 2, 3]))) as successor:
            until(lambda: is_waiting(successor))
            go.touch()
            assert has_succeeded(successor)
    assert seqs_in(log) == [1, 2, 3]


def test_torn_event_with_no_room_to_finish_it_is_cut_off(tmp_path):
    log = tmp_path / "log"
    batch = entries(log, range(1, 3001))
    whole = text_of(batch[:-1])
    write(tmp_path, batch[:-1])
    write_until_byte(tmp_path, batch, 30)

    def limited():
        resource.setrlimit(resource.RLIMIT_FSIZE, (len(whole) + 40,) * 2)
        assert write(tmp_path, batch)[str(log)].message == "File too large"

    assert survives(limited)
    assert log.read_bytes() == whole
    assert write(tmp_path, batch) == {}
    assert log.read_bytes() == text_of(batch)
