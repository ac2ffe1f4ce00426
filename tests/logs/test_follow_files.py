"""Reading logs with no manager, and resuming from a cursor."""

import os
import re

import pytest
from logs.following import append, copy_and_truncate, event, rotate, write

import jobyard
from jobyard.client.logfiles import UnreadLogError, read_logs
from jobyard.errors import InputError
from jobyard.host import user_name


def batches(*patterns, follow=False, after=None, warnings=None):
    warn = pytest.fail if warnings is None else warnings.append
    return read_logs([str(pattern) for pattern in patterns], follow=follow, after=after, on_warning=warn)


def read(*patterns, **options):
    return [one for batch in batches(*patterns, **options) for one in batch]


def numbers(events):
    return [int(one["job"].partition(".")[2]) for one in events]


def test_an_event_names_its_file_and_owner(tmp_path, monkeypatch):
    (tmp_path / "run[1]").mkdir()
    monkeypatch.chdir(tmp_path / "run[1]")
    write("job.log", 7)
    [one] = read("./*.log", "job.log")
    assert re.fullmatch(r"\w[\w.-]{,250}", one.pop("cursor"))
    assert one.pop("attrs")["ExecuteHost"] == "<127.0.0.1:9618>"
    assert one == {
        "time": "2026-12-23T04:26:47.000Z",
        "source": "log",
        "job": "1.7",
        "type": "execute",
        "owner": user_name(),
        "file": f"{tmp_path}/run[1]/job.log",
    }


def test_files_are_merged_by_time_and_every_cursor_resumes(tmp_path):
    write(tmp_path / "a.log.1", 0, 3)
    write(tmp_path / "a.log", 6, 9)
    write(tmp_path / "b.log", 1, 2, 7)
    write(tmp_path / "c.log", 4, 5, 8)
    write(tmp_path / "empty.log")
    events = read(tmp_path / "*")
    assert numbers(events) == list(range(10))
    for done, one in enumerate(events, 1):
        assert numbers(read(tmp_path / "*", after=one["cursor"])) == list(range(done, 10))


def test_a_cursor_outlasts_rotations_and_finds_new_files(tmp_path):
    write(tmp_path / "a.log.1", 99)
    write(tmp_path / "a.log", 0, 1)
    write(tmp_path / "b.log", 2)
    cursor = read(tmp_path / "*.log")[0]["cursor"]
    for number in (3, 5):
        rotate(tmp_path / "a.log")
        write(tmp_path / "a.log", number)
        copy_and_truncate(tmp_path / "b.log")
        write(tmp_path / "b.log", number + 1)
    write(tmp_path / "c.log", 7)
    for number in range(1, 8):
        first = read(tmp_path / "*.log", after=cursor)[0]
        assert numbers([first]) == [number]
        cursor = first["cursor"]
    assert read(tmp_path / "*.log", after=cursor) == []


def test_following_waits_for_a_file_and_for_the_end_of_an_event(log):
    warnings = []
    write(log.with_name("first"), 0)
    stream = batches(log, log.with_name("first"), follow=True, warnings=warnings)
    assert numbers(next(stream)) == [0]
    append(log, event(1) + event(2)[:30])
    assert numbers(next(stream)) == [1]
    append(log, event(2)[30:])
    [last] = next(stream)
    stream.close()
    assert warnings == [f"{log} does not exist yet"]
    write(log, 3)
    assert numbers(read(log, log.with_name("first"), after=last["cursor"])) == [3]


def test_a_cut_event_and_a_loss_are_warned_of(log):
    warnings = []
    append(log, event(0) + event(1)[:30])
    [one] = read(log, warnings=warnings)
    assert warnings.pop() == f"{log} ends in an event that is cut off, at byte {len(event(0))}"
    log.unlink()
    assert read(log, after=one["cursor"], warnings=warnings) == []
    assert "are lost" in warnings.pop() and warnings == []


def test_a_refusal_comes_after_the_other_files_events(tmp_path):
    write(tmp_path / "a.log", 0)
    write(tmp_path / "b.log", 1)
    (tmp_path / "a.log").chmod(0o666)
    cursor = None
    for expected in ([1], []):
        warnings, events = [], []
        with pytest.raises(UnreadLogError, match=r"a\.log"):
            for batch in batches(tmp_path / "*.log", after=cursor, warnings=warnings):
                events += batch
                cursor = batch[-1]["cursor"]
        assert numbers(events) == expected and "a.log is not read" in warnings[0]


@pytest.mark.parametrize("name", ["absent.log", "absent/job.log", "*.absent", "broken", "."])
def test_a_missing_file_is_an_error_before_any_event(log, name):
    write(log, 0)
    log.with_name("broken").symlink_to("absent")
    with pytest.raises(InputError):
        next(batches(log, log.parent / name))


def test_a_wrong_cursor_is_an_error(log):
    write(log, 0)
    write(log.with_name("other"), 0)
    cursor = read(log)[0]["cursor"]
    for wrong in ("", "17", "log1.a.b", "lag1" + cursor[4:], *(cursor[:at] for at in range(len(cursor)))):
        with pytest.raises(InputError, match="is not a cursor"):
            read(log, after=wrong)
    with pytest.raises(InputError, match="other log files"):
        read(log.with_name("other"), after=cursor)


def test_very_many_files_are_read_but_give_no_cursor(tmp_path):
    for number in range(1100):
        write(tmp_path / f"{number}.log", number)
    events = read(tmp_path / "*.log")
    assert numbers(events) == list(range(1100))
    with pytest.raises(InputError, match="jobyard attach"):
        read(tmp_path / "*.log", after=events[0]["cursor"])


def test_a_pipe_is_read_once(log):
    write(log, 0)
    reader, writer = os.pipe()
    os.write(writer, event(1) + event(2))
    os.close(writer)
    events = read(log, f"/dev/fd/{reader}")
    os.close(reader)
    assert numbers(events) == [1, 2, 0]
    with pytest.raises(InputError, match="pipe"):
        read(log, after=events[0]["cursor"])


def test_a_fifo_with_no_writer_does_not_block(log):
    warnings = []
    os.mkfifo(log, 0o600)
    assert read(log, warnings=warnings) == []
    assert warnings == [f"{log} is a pipe that nothing was written to"]


def test_the_client_reads_logs_with_no_manager(log, tmp_path):
    write(log, 0)
    write(log, 1)
    client = jobyard.Client(tmp_path / "no yard")
    first, second = client.log_events(log)
    assert list(client.log_events(log, after=first["cursor"])) == [second] == read(log)[1:]
    assert not (tmp_path / "no yard").exists()
