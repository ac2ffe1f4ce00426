"""The follower, one fault at a time."""

import gzip
import os
import shutil
import time

import pytest
from harness import until
from logs.following import append, event, rotate, write
from logs.samples import RECORDINGS

from jobyard.errors import InputError, UnavailableError
from jobyard.logs.follow import Follower, catalog, check_pattern, inotify
from jobyard.logs.parse import parse

either_way = pytest.mark.parametrize("is_down", [False, True], ids=["running", "down"])


def resumed(source, is_down):
    if is_down:
        source.restart()
    return source.catch_up()


@pytest.mark.parametrize("name", ["default.log", "iso-utc.log", "legacy.log", "json.log", "xml.log"])
def test_a_log_that_arrives_byte_by_byte_gives_each_event_once(follow, log, name):
    whole = (RECORDINGS / name).read_bytes()
    items = parse(whole, 0, time.time())[0][:2]
    source = follow(log)
    for at in range(items[-1].end):
        append(log, whole[at : at + 1])
        if at % 7 == 0:
            source.restart()
        source.catch_up()
        assert len(source.events) == sum(item.end <= at + 1 for item in items)
    assert [one[:5] for one in source.events] == [item[:5] for item in items]
    assert source.told() == []


def test_a_restart_reads_only_a_fingerprint_and_the_new_bytes(follow, log, monkeypatch):
    write(log, *range(5000))
    source = follow(log)
    assert source.catch_up() == list(range(5000))
    write(log, 5000)
    reads, pread = [], os.pread
    monkeypatch.setattr(os, "pread", lambda *arguments: reads.append(pread(*arguments)) or reads[-1])
    assert resumed(source, True) == [5000]
    assert sum(map(len, reads)) < 8192
    assert source.poll() == ([], [], {}, True, 1)


def test_batches_are_bounded_and_fair(follow, tmp_path):
    for cluster in (1, 2, 3):
        write(tmp_path / f"{cluster}.log", *range(8000), cluster=cluster)
    source = follow(tmp_path / "*.log")
    batches = [source.poll() for _ in range(2)]
    assert all(len(batch.events) < 4000 and not batch.caught_up for batch in batches)
    assert {one.cluster for one in source.events} == {1, 2, 3}
    source.catch_up()
    assert len(source.events) == 24000


@either_way
@pytest.mark.parametrize("pattern", ["job.log", "job*"])
@pytest.mark.parametrize("rotated", ["job.log.old", "job.log.1", "job.log-20261225", "job.1.log", "saved"])
def test_a_renamed_log_is_finished_first(follow, log, is_down, pattern, rotated):
    write(log, 0)
    source = follow(log.with_name(pattern))
    source.catch_up()
    write(log, 1)
    log.rename(log.with_name(rotated))
    write(log, 2)
    assert resumed(source, is_down) == [1, 2]
    write(log.with_name(rotated), 3)  # a writer that still has it open
    assert resumed(source, is_down) == [3]
    assert source.told() == []


@pytest.mark.parametrize("names", ["job.log.{}", "job.{}.log"])
def test_rotations_that_were_missed_are_read_and_earlier_ones_are_not(follow, log, names):
    def turn():
        for count in range(5, 0, -1):
            if (older := log.with_name(names.format(count))).exists():
                older.rename(log.with_name(names.format(count + 1)))
        log.rename(log.with_name(names.format(1)))

    write(log.with_name(names.format(1)), 0)
    os.utime(log.with_name(names.format(1)), (1, 1))
    write(log, 1)
    source = follow(log)
    assert source.catch_up() == [1]
    for number in (2, 3, 4):
        write(log, number)
        turn()
    write(log, 5)
    assert resumed(source, True) == [2, 3, 4, 5]
    assert source.told() == []


def test_a_log_that_was_made_and_rotated_unseen_is_read(follow, log):
    source = follow(log.with_name("*.log"))
    source.catch_up()
    write(log, 0)
    rotate(log)
    write(log, 1)
    assert resumed(source, True) == [0, 1]


def test_the_global_log_is_known_after_its_header_is_rewritten(follow, log):
    def header(clock, size, sequence):
        text = f"008 (-01.-01.-01) 12/25 {clock} Global JobLog: ctime=1 id=9.{sequence}"
        text += f" sequence={sequence} size={size}"
        return f"{text:256}\n...\n".encode()

    append(log, header("05:00:00", 0, 1) + event(0))
    source = follow(log)
    source.catch_up()
    write(log, 1)
    with open(log, "r+b") as file:
        file.write(header("05:31:22", log.stat().st_size, 1))
    rotate(log)
    append(log, header("05:31:22", 0, 2) + event(2))
    assert resumed(source, True) == [1, -1, 2]
    assert source.told() == []


@either_way
@pytest.mark.parametrize("copy", ["job.log.1", "saved"])
@pytest.mark.parametrize("regrown", [0, 1, 9])
def test_a_truncated_log_is_finished_from_its_copy(follow, log, is_down, copy, regrown):
    write(log, 0, 1)
    source = follow(log)
    source.catch_up()
    write(log, 2)
    shutil.copy(log, log.with_name(copy))
    os.truncate(log, 0)
    write(log, *range(3, 3 + regrown))
    assert resumed(source, is_down) == list(range(2, 3 + regrown))
    assert source.told() == []


def test_a_copy_that_matches_is_not_read_twice(follow, log):
    write(log, 0)
    source = follow(f"{log}*")
    source.catch_up()
    shutil.copy(log, f"{log}.1")
    assert source.catch_up() == []
    write(log, 1)
    assert source.catch_up() == [1]
    os.truncate(log, 0)
    write(log, 2)
    assert source.catch_up() == [2]
    assert source.told() == [f"{log} grew while it was copied and truncated; events may be lost"]


def test_logs_with_the_same_contents_are_each_read(follow, tmp_path):
    for name in "ab":
        write(tmp_path / f"{name}.log", 0)
    assert follow(tmp_path / "*.log").catch_up() == [0, 0]


@pytest.mark.parametrize("destroy", [os.unlink, lambda path: os.truncate(path, 0)])
def test_a_loss_is_told_once(follow, log, destroy):
    write(log, 0)
    source = follow(log)
    source.catch_up()
    source.restart()
    write(log, 1)
    destroy(log)
    write(log, 2, 3, 4)
    assert source.catch_up() == [2, 3, 4]
    [message] = source.told()
    assert message.startswith(str(log)) and f"after its first {len(event(0))} bytes are lost" in message
    assert resumed(source, True) == source.told() == []


@either_way
def test_another_log_on_the_same_inode_is_read_from_its_start(follow, log, is_down):
    write(log, *range(30))
    source = follow(log)
    source.catch_up()
    other = [*range(29), 77, 78]
    log.write_bytes(b"".join(map(event, other)))
    assert resumed(source, is_down) == other
    assert any("events may repeat" in message for message in source.told())


def test_a_deleted_log_is_read_to_its_end(follow, log):
    write(log, 0)
    source = follow(log)
    source.catch_up()
    with open(log, "ab", buffering=0) as writer:
        writer.write(event(1))
        log.unlink()
        write(log, 2)
        assert source.catch_up() == [1, 2]
        writer.write(event(3))
        assert source.catch_up() == [3]
    assert resumed(source, True) == source.told() == []


def test_a_rotated_log_that_was_finished_can_be_deleted_quietly(follow, log, monkeypatch):
    monkeypatch.setattr("jobyard.logs.follow.follower.PATIENCE", 0)
    append(log, event(0) + event(1)[:20])
    source = follow(log)
    source.catch_up()
    rotate(log)
    source.catch_up()
    assert source.told() == [f"{log}.1 ends in an event that is cut off, at byte {len(event(0))}"]
    os.unlink(f"{log}.1")
    assert resumed(source, True) == source.told() == []


def test_a_log_that_is_delivered_again_goes_on_where_it_was(follow, log):
    write(log, 0, 1)
    source = follow(log)
    source.catch_up()
    write(log.with_name(".partial"), 0, 1, 2)
    log.with_name(".partial").rename(log)  # as rsync does
    assert source.catch_up() == [2]
    assert source.told() == []
    os.truncate(log, 0)  # as cp does
    for number in range(3):
        assert source.catch_up() == []
        write(log, number)
    write(log, 3)
    assert source.catch_up() == [3]


def test_a_log_that_stays_shorter_is_read_again_with_a_notice(follow, log):
    write(log, 0, 1, 2)
    source = follow(log, patience=0.05)
    source.catch_up()
    os.truncate(log, len(event(0)))
    write(log, 7)
    assert source.reaches(5) == [0, 1, 2, 0, 7]
    assert sum("events may repeat" in message for message in source.told()) == 1


def test_zeros_are_given_time_to_be_filled_in(follow, log):
    append(log, event(0) + bytes(len(event(1))) + event(2))
    source, hasty = follow(log), follow(log, patience=0.05)
    assert source.catch_up() == [0]
    assert hasty.reaches(2) == [0, 2] and "is damaged" in hasty.told()[0]
    with open(log, "r+b") as file:
        file.write(event(0) + event(1))
    assert source.catch_up() == [1, 2]
    assert source.told() == []


def test_damage_is_told_once_and_skipped(follow, log):
    append(log, event(0) + b"x" * (3 << 20) + b"\n...\n" + event(1))
    source = follow(log)
    assert source.catch_up() == [0, 1]
    assert {"is damaged" in message for message in source.told()} == {True}
    assert resumed(source, True) == source.told() == []


@either_way
def test_a_directory_can_appear_go_and_come_back(follow, tmp_path, is_down):
    source = follow(tmp_path / "mount" / "*" / "job.log")
    source.catch_up()
    (tmp_path / "mount" / "a").mkdir(parents=True)
    write(tmp_path / "mount" / "a" / "job.log", 0)
    assert source.reaches(1) == [0]
    (tmp_path / "mount").rename(tmp_path / "away")
    assert resumed(source, is_down) == [] and len(source.told()) == 1
    shutil.copytree(tmp_path / "away", tmp_path / "mount")
    write(tmp_path / "mount" / "a" / "job.log", 1)
    assert source.reaches(2) == [0, 1]
    (tmp_path / "mount" / "a").rename(tmp_path / "mount" / "b")
    write(tmp_path / "mount" / "b" / "job.log", 2)
    assert resumed(source, is_down) == [2] and source.told() == []


def test_the_markers_of_deleted_logs_expire(follow, log, monkeypatch):
    write(log, 0)
    source = follow(log)
    source.catch_up()
    log.unlink()
    resumed(source, True)
    monkeypatch.setattr(catalog, "_REMEMBERED_SECONDS", -1)
    source.catch_up()
    assert list(source.markers) == ["begun"]


def test_a_marker_of_another_version_is_refused(log):
    with pytest.raises(UnavailableError, match="version 2"):
        Follower([str(log)], {"log:1": {"version": 2}})


@pytest.mark.parametrize("fault", ["none", "absent", "silent", "no watches"])
def test_waiting_ends_when_there_is_news(follow, log, monkeypatch, fault):
    if fault == "silent":
        monkeypatch.setattr(inotify, "_WATCHED", inotify._DELETE_SELF)
    monkeypatch.setattr(inotify, "_most_watches", lambda: 0 if fault == "no watches" else 10)
    source = follow(log.with_name("*.log"), notify=fault != "absent")
    source.catch_up()
    for number in (0, 1):
        write(log, number)
        source.follower.wait(None)
        assert source.catch_up() == [number]


def test_waiting_ends_for_a_descriptor_or_a_timeout(follow, log, monkeypatch):
    source = follow(log)
    source.catch_up()
    began = time.monotonic()
    source.follower.wait(0.05)
    assert time.monotonic() - began >= 0.05
    with open(os.devnull) as ready:
        source.follower.wait(None, [ready.fileno()])


def test_many_logs_take_few_descriptors_and_outlast_an_overflow(follow, tmp_path):
    paths = [tmp_path / f"{number}.log" for number in range(1500)]
    for path in paths:
        write(path, 0)
    before = len(os.listdir("/proc/self/fd"))
    source = follow(tmp_path / "*.log")
    assert len(source.catch_up()) == source.poll().files == 1500
    assert len(os.listdir("/proc/self/fd")) - before < 40
    with open("/proc/sys/fs/inotify/max_queued_events") as limit:
        for count in range(int(limit.read()) + 1):
            (tmp_path / f"noise{count % 2}").touch()
    for path in paths:
        write(path, 1)
    assert source.reaches(3000)[1500:] == [1] * 1500


def test_what_is_not_a_log_never_blocks_and_is_told_once(follow, tmp_path):
    os.mkfifo(tmp_path / "fifo.log")
    (tmp_path / "device.log").symlink_to("/dev/zero")
    (tmp_path / "loop.log").symlink_to("loop.log")
    (tmp_path / "packed.log").write_bytes(gzip.compress(event(9)))
    (tmp_path / "directory.log").mkdir()
    (tmp_path / "late.log").symlink_to("target")
    source = follow(tmp_path / "*.log")
    assert source.catch_up() == []
    told = sorted(os.path.basename(notice.file) for notice in source.notices)
    assert told == ["device.log", "fifo.log", "loop.log", "packed.log"]
    source.told()
    assert resumed(source, True) == source.told() == []
    write(tmp_path / "target", 0)
    for name in told:
        (tmp_path / name).unlink()
    assert source.reaches(1) == [0]
    until(lambda: source.poll() and not any(key.startswith("problem") for key in source.markers))


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_log_with_two_names_is_read_once(follow, tmp_path, link):
    (tmp_path / "sub").mkdir()
    write(tmp_path / "job.log", 0)
    for alias in ("a.log", "sub/b.log"):
        link(tmp_path / "job.log", tmp_path / alias)
    source = follow(tmp_path / "**" / "*.log", tmp_path / "job.log")
    assert source.catch_up() == [0]
    write(tmp_path / "job.log", 1)
    assert source.catch_up() == [1]
    (tmp_path / "a.log").unlink()
    write(tmp_path / "job.log", 2)
    assert resumed(source, True) == [2] and source.told() == []


@pytest.mark.parametrize(
    ("pattern", "matched"),
    [
        ("*.log", ["a1.log", "a[1].log", "\udcff\n.log"]),
        ("a[1].log", ["a[1].log"]),
        ("a[0-9].l?g", ["a1.log"]),
        (".*", [".hidden.log"]),
        ("*/*.log", ["d/b.log", "x[y]/c.log"]),
        ("x[y]/*.log", ["x[y]/c.log"]),
        ("d/**/*.log", ["d/b.log", "d/e/f/c.log"]),
        ("d/**", ["d/b.log", "d/e/f/c.log"]),
    ],
)
def test_patterns(follow, tmp_path, pattern, matched):
    for name in ("a1.log", "a[1].log", "\udcff\n.log", ".hidden.log", "d/b.log", "d/e/f/c.log", "x[y]/c.log"):
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        write(tmp_path / name, 0)
    (tmp_path / "d" / "e" / "circle").symlink_to("..")
    check_pattern(str(tmp_path / pattern))
    source = follow(tmp_path / pattern)
    source.catch_up()
    assert sorted(os.path.relpath(one.file, tmp_path) for one in source.events) == matched
    assert resumed(source, True) == source.told() == []


@pytest.mark.parametrize(
    "pattern", ["", "a.log", "/tmp", "/a/*/", "/a/{usr}.log", "/a/*/../b", "/a\0", "/a" * 3000]
)
def test_bad_patterns(pattern):
    with pytest.raises(InputError):
        check_pattern(pattern)
