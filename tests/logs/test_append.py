"""The writer of user logs, and files that are odd, shared, locked or full."""

import errno
import fcntl
import os
import resource
import socket
import stat
import sys
import time

import pytest
from harness.appending import (
    append,
    entries,
    fill,
    locked,
    seqs_in,
    survives,
    text_of,
    write,
    writer,
)

from jobyard.clerk.userlogs import Failure
from jobyard.logs.render import LOG_FORMS
from jobyard.runner.userlog import check_log

NOBODY = 65534


def test_entries_sent_again_in_any_batches_are_written_once(tmp_path):
    a, b = tmp_path / "a", tmp_path / os.fsdecode(b"b\n\xff")
    with writer(tmp_path) as clerk:
        for batch in (entries(a, [1, 3]), entries(a, [1]) + entries(b, [2]), [], entries(a, [3, 4])):
            assert clerk.write(batch, 0, []) == {}
    assert write(tmp_path, entries(b, [2, 5]) + entries(a, [1, 3, 4, 6])) == {}
    assert a.read_bytes() == text_of(entries(a, [1, 3, 4, 6]))
    assert b.read_bytes() == text_of(entries(b, [2, 5]))


def test_journal_of_another_yard_is_ignored(tmp_path):
    log = tmp_path / "log"
    for yard_id in ("old", "new", "new"):
        with writer(tmp_path, yard_id=yard_id) as clerk:
            assert clerk.write(entries(log, [1]), 0, []) == {}
    assert seqs_in(log) == [1, 1]


def test_journal_of_another_yard_does_not_come_back(tmp_path):
    log = tmp_path / "log"
    for seq in (1, 2, 3):
        write(tmp_path, entries(log, [seq]))
    for seqs in ([1], [1, 2], [1, 2, 3]):
        with writer(tmp_path, yard_id="new") as clerk:
            assert clerk.write(entries(log, seqs), 0, []) == {}
    assert seqs_in(log) == [1, 2, 3, 1, 2, 3]


def test_many_logs_need_few_descriptors_and_leave_the_journal_small(tmp_path):
    stuck = entries(tmp_path / "stuck", [1])

    def work():
        resource.setrlimit(resource.RLIMIT_NOFILE, (256, 256))
        with writer(tmp_path) as clerk:
            clerk.write(stuck, 0, [])
            for seqs in (range(2, 2002), range(2002, 2102), range(2102, 2302)):
                batch = [entries(tmp_path / f"{seq}.log", [seq])[0] for seq in seqs]
                assert clerk.write(batch, seqs[0] - 1, [stuck[0].path]) == {}
            for first in range(2302, 4000, 500):
                clerk.write(entries(tmp_path / "last", range(first, first + 500)), first - 1, [stuck[0].path])

    assert survives(work)
    assert seqs_in(*(tmp_path / f"{seq}.log" for seq in range(2, 2302))) == list(range(2, 2302))
    for name in ("journal", "journal.2"):
        assert (tmp_path / name).stat().st_size < 200_000
        assert b'.log"' not in (tmp_path / name).read_bytes().partition(b"\n")[0]
    assert write(tmp_path, stuck) == {}
    assert seqs_in(tmp_path / "stuck") == [1]


def test_a_batch_for_one_log_costs_two_syncs(tmp_path):
    log, syncs = tmp_path / "log", []
    with writer(tmp_path) as clerk:
        clerk.write(entries(log, [0]), 0, [])
        sys.setprofile(lambda _, kind, f: kind == "c_call" and "sync" in f.__name__ and syncs.append(f))
        try:
            for first in range(1, 2001, 100):
                clerk.write(entries(log, range(first, first + 100)), first - 1, [])
        finally:
            sys.setprofile(None)
    assert len(syncs) == 2 * 20


def test_paths_to_one_file_keep_one_order(tmp_path):
    for name in "ab":
        (tmp_path / name).mkdir()
    (tmp_path / "link").symlink_to("log")
    paths = [f"{tmp_path}/{name}" for name in ("link", "a/../log", "b/../log")]
    batch = [entries(paths[seq % 3], [seq], LOG_FORMS[seq % 3])[0] for seq in range(9)]
    assert write(tmp_path, batch[:7]) == write(tmp_path, batch) == {}
    assert seqs_in(tmp_path / "log") == list(range(9))


@pytest.mark.parametrize("first", LOG_FORMS)
def test_a_log_keeps_the_form_of_its_first_event(tmp_path, first):
    log = tmp_path / "log"
    mixed = [entries(log, [seq], form)[0] for seq, form in enumerate([first, *LOG_FORMS, *LOG_FORMS])]
    assert write(tmp_path, mixed[:4]) == write(tmp_path, mixed[4:]) == {}
    assert log.read_bytes() == text_of(entries(log, range(7), first))
    assert seqs_in(log) == list(range(7))


@pytest.mark.parametrize("form", LOG_FORMS)
def test_torn_event_of_another_writer_swallows_nothing(tmp_path, form):
    whole, torn = (text_of(entries("", [seq], form, cluster=2)) for seq in (1, 2))
    with writer(tmp_path) as clerk:
        for seq in range(1, len(torn)):
            log = tmp_path / f"{seq}.log"
            before = whole if seq % 2 else b""
            log.write_bytes(before + torn[:seq] + bytes(seq % 3))
            assert clerk.write(entries(log, [seq], form), seq - 1, []) == {}
            kept = torn if seq == len(torn) - 1 else b""
            assert log.read_bytes() == before + kept + text_of(entries(log, [seq], form))


@pytest.mark.parametrize(
    "before, between",
    [
        (b"my notes", b"\n"),
        (b"123 (apples)\n\tand pears\n", b"...\n"),
        (b"028 (002.000.000) 01/02 03:04:05 Job ad information event triggered.\nA = 1", b"\n...\n"),
        (b"011 (002.000.000) 01/02 03:04:05 Job was unsuspended.\r\n...\r\n", b""),
    ],
)
def test_what_is_not_surely_a_torn_event_is_kept(tmp_path, before, between):
    log = tmp_path / "log"
    log.write_bytes(before)
    assert write(tmp_path, entries(log, [1])) == {}
    assert log.read_bytes() == before + between + text_of(entries(log, [1]))


@pytest.mark.parametrize("own", [0, 0o077])
@pytest.mark.parametrize("umask, mode", [(0o022, 0o644), (0o002, 0o664), (0, 0o664), (0o777, 0o600)])
def test_log_is_made_again_with_the_jobs_umask(tmp_path, own, umask, mode):
    log = tmp_path / "log"

    def work():
        os.umask(own)
        with writer(tmp_path) as clerk:
            for seq, remove in enumerate([log.unlink, lambda: log.rename(tmp_path / "old"), lambda: None]):
                assert clerk.write(entries(log, [seq], umask=umask), 0, []) == {}
                assert stat.S_IMODE(log.stat().st_mode) == mode
                remove()

    assert survives(work)
    assert (seqs_in(tmp_path / "old"), seqs_in(log)) == ([1], [2])


def test_rename_between_open_and_lock(tmp_path, monkeypatch):
    log, old, real = tmp_path / "log", tmp_path / "old", fcntl.lockf
    monkeypatch.setattr(fcntl, "lockf", lambda *words: (old.exists() or log.rename(old), real(*words)))
    assert write(tmp_path, entries(log, [1])) == {}
    assert (old.read_bytes(), seqs_in(log)) == (b"", [1])


def test_locked_log_is_waited_for_once_and_stops_no_other(tmp_path, monkeypatch):
    log, other = tmp_path / "log", tmp_path / "other"
    with writer(tmp_path) as clerk:
        with locked(log):
            failures = clerk.write(entries(log, [1]) + entries(other, [2]), 0, [])
            assert failures == {str(log): Failure("another program keeps it locked", errno.EAGAIN, True)}
            with monkeypatch.context() as patch:
                patch.setattr(time, "sleep", lambda _: pytest.fail("it waited again"))
                assert clerk.write(entries(log, [1]) + entries(other, [3]), 2, [str(log)]) == failures
            assert (seqs_in(log), seqs_in(other)) == ([], [2, 3])
        assert clerk.write(entries(log, [1]), 3, [str(log)]) == {}
    assert seqs_in(log) == [1]


def test_writer_and_keeper_refuse_the_same_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    os.mkfifo("fifo")
    os.symlink("loop", "loop")
    os.symlink(os.devnull, "null")
    with socket.socket(socket.AF_UNIX) as unix:
        unix.bind("socket")
    refused = {
        ".": errno.EISDIR,
        "fifo": errno.EINVAL,
        "socket": errno.EINVAL,
        "/dev/zero": errno.EINVAL,
        "/dev/stderr": errno.EBADF,
        "loop": errno.ELOOP,
        "absent/log": errno.ENOENT,
        "fifo/log": errno.ENOTDIR,
        "x" * 300: errno.ENAMETOOLONG,
    }
    accepted = ["null", os.devnull, "log"]
    failures = write(tmp_path, [entries(path, [seq])[0] for seq, path in enumerate([*refused, *accepted])])
    assert {path: failure.errno for path, failure in failures.items()} == refused
    assert seqs_in(tmp_path / "log") == [11]
    for path, failure in failures.items():
        with pytest.raises(OSError) as caught:
            check_log(path, 0o022)
        assert Failure(caught.value.strerror, caught.value.errno, False) == failure
    for path in accepted:
        check_log(path, 0o022)


def test_no_permission_until_it_is_mended(tmp_path):
    def work():
        os.chdir(tmp_path)
        if not os.geteuid():
            os.chown(".", NOBODY, NOBODY)
            os.setuid(NOBODY)
        here = type(tmp_path)()
        os.close(os.open("log", os.O_CREAT, 0o444))
        assert write(here, entries("log", [1])) == {"log": Failure("Permission denied", errno.EACCES, False)}
        with pytest.raises(PermissionError):
            check_log("log", 0o022)
        os.chmod("log", 0o644)
        assert write(here, entries("log", [1, 2])) == {}

    assert survives(work)
    assert seqs_in(tmp_path / "log") == [1, 2]


def test_event_that_cannot_be_rendered_fails_only_its_log(tmp_path):
    damaged = entries(tmp_path / "a", [1])[0]._replace(time=1e300)
    failures = write(tmp_path, [damaged, *entries("nul\0", [2]), *entries(tmp_path / "b", [3])])
    assert failures.keys() == {damaged.path, "nul\0"}
    assert failures[damaged.path].message == "the hold event of job 1.1 is damaged"
    assert seqs_in(tmp_path / "b") == [3]


def test_journal_that_cannot_be_made_stops_writes_until_it_can(tmp_path):
    log = tmp_path / "log"
    with writer(tmp_path / "later") as clerk:
        assert "the yard cannot record" in clerk.write(entries(log, [1]), 0, [])[str(log)].message
        (tmp_path / "later").mkdir()
        assert clerk.write(entries(log, [1]), 0, []) == {}
    assert seqs_in(log) == [1]


@pytest.mark.root
@pytest.mark.parametrize("form", LOG_FORMS)
def test_full_disk_leaves_whole_events_and_the_rest_follows(small_disk, tmp_path, form):
    log, other = small_disk / "log", tmp_path / "other"
    batch = entries(log, range(1, 101), form)
    append(log, text_of(entries(log, [1], form, cluster=2)))
    fill(small_disk)
    for _ in range(2):
        failures = write(tmp_path, batch + entries(other, [101]))
        assert failures == {str(log): Failure("No space left on device", errno.ENOSPC, False)}
        count = len(seqs_in(log))
        assert 0 < count < 100 and log.read_bytes().endswith(text_of(batch[:count]))
    with pytest.raises(OSError, match="No space"):
        check_log(str(log), 0o022)
    (small_disk / "filler").unlink()
    check_log(str(log), 0o022)
    assert write(tmp_path, batch, settled=101, stuck=[str(log)]) == {}
    assert (seqs_in(log), seqs_in(other)) == (list(range(1, 101)), [101])


@pytest.mark.root
def test_logs_are_written_once_while_the_journals_disk_is_full(small_disk, tmp_path):
    log = tmp_path / "log"
    write(small_disk, [])
    fill(small_disk)
    for last in (2000, 2000, 2010):
        assert write(small_disk, entries(log, range(1, last + 1), "xml")) == {}
    assert seqs_in(log) == list(range(1, 2011))


@pytest.mark.root
def test_nothing_is_written_that_the_journal_has_no_room_for(small_disk, tmp_path):
    log = tmp_path / "log"
    fill(small_disk)
    with writer(small_disk) as clerk:
        assert clerk.write(entries(log, [1, 2]), 0, [])[str(log)].errno == errno.ENOSPC
        assert seqs_in(log) == []
        (small_disk / "filler").unlink()
        assert clerk.write(entries(log, [1, 2]), 0, []) == {}
    assert seqs_in(log) == [1, 2]
