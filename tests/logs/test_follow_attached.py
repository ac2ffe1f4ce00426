"""`events --log`, `attach` and `detach`, as users run them."""

import json
import random
import shutil
import threading

import pytest
from harness import kill, until
from logs.following import append, copy_and_truncate, event, rotate, write
from logs.samples import RECORDED, RECORDINGS

from jobyard.host import user_name


def events(yard, *words, **options):
    return [json.loads(line) for line in yard("events", "--json", *words, **options).stdout.splitlines()]


def jobs(found):
    return [one["job"] for one in found]


def attached(yard, count):
    return until(lambda: len(found := events(yard, "--source", "pool")) >= count and found)


def test_the_recordings_give_the_same_events_either_way(yard):
    for name in RECORDED:
        shutil.copyfile(RECORDINGS / name, yard.work / name)
    direct = events(yard, "--log", *RECORDED)
    assert not yard.json("daemon", "status")["running"]
    yard("attach", "pool", "--logs", "*")
    stored = attached(yard, len(direct))
    for name in RECORDED:
        recorded = map(json.loads, (RECORDINGS / f"{name}.events.jsonl").read_text().splitlines())
        one, other = (
            [
                (one["job"], one["type"], one["time"], one["attrs"])
                for one in found
                if one["file"] == str(yard.work / name)
            ]
            for found in (direct, stored)
        )
        assert one == other and len(one) == len(list(recorded))


def test_a_reader_of_files_resumes_after_a_kill(yard):
    log = yard.work / "job.log"
    write(log, 0)
    reader = yard.spawn("events", "--json", "--follow", "--log", "*.log")
    assert json.loads(reader.stdout.readline())["job"] == "1.0"
    write(yard.work / "new.log", 1)
    cursor = json.loads(reader.stdout.readline())["cursor"]
    kill(reader.pid)
    write(log, 2)
    rotate(log)
    write(log, 3)
    assert jobs(events(yard, "--log", "*.log", "--after", cursor)) == ["1.2", "1.3"]


def test_a_pipe_and_a_missing_file(yard):
    assert jobs(events(yard, "--log", "/dev/stdin", input=event(4).decode())) == ["1.4"]
    assert "absent.log does not exist" in yard("events", "--log", "absent.log", code=2).stderr


def test_refused_files_are_named_and_the_rest_are_read(yard):
    for number, user in enumerate((user_name(), "somebody")):
        write(yard.work / f"jobs_{user}.log", number)
    write(yard.work / "open\x1b[2J.log", 2)
    (yard.work / "open\x1b[2J.log").chmod(0o666)
    patterns = ["jobs_{user}.log", "open*"]
    direct = yard("events", "--json", "--log", *patterns, code=1)
    assert [json.loads(line)["job"] for line in direct.stdout.splitlines()] == ["1.0"]
    for told in (direct.stderr, yard("attach", "pool", "--logs", *patterns).stderr):
        assert "jobs_somebody.log is not read" in told and "world-writable" in told and "\x1b" not in told
    yard("daemon", "restart")
    write(yard.work / f"jobs_{user_name()}.log", 3)
    assert jobs(attached(yard, 2)) == ["1.0", "1.3"]
    assert yard("events", "--source", "pool").stderr.count("is not read") == 2


def test_a_detached_source_is_forgotten(yard):
    write(yard.work / "job.log", 0)
    yard("attach", "pool", "--logs", "*.log")
    [source] = yard.json("list", "sources")
    assert (source["name"], source["patterns"], source["files"]) == ("pool", [f"{yard.work}/*.log"], 1)
    assert events(yard) == []
    yard("detach", "pool")
    assert yard.json("list", "sources") == []
    write(yard.work / "job.log", 1)
    yard("attach", "pool", "--logs", "*.log")
    assert jobs(attached(yard, 2)) == ["1.0", "1.1"]


@pytest.mark.parametrize("pattern", ["*.log", "*.log*"])
def test_killing_the_manager_loses_and_repeats_nothing(yard, pattern):
    logs = {cluster: yard.work / f"{cluster}.log" for cluster in (1, 2, 3)}
    written, is_done = dict.fromkeys(logs, 0), threading.Event()

    def keep_writing(chance):
        while not is_done.wait(0.003):
            cluster = chance.choice(list(logs))
            data, cut = event(written[cluster], cluster), chance.randrange(80)
            written[cluster] += 1
            append(logs[cluster], data[:cut])
            is_done.wait(0.001)
            append(logs[cluster], data[cut:])
            if chance.random() < 0.03:
                chance.choice([rotate, copy_and_truncate])(logs[cluster])
                write(logs[cluster])

    yard("attach", "pool", "--logs", pattern)
    writer, chance = threading.Thread(target=keep_writing, args=[random.Random(1)]), random.Random(2)
    writer.start()
    try:
        for _ in range(6):
            pid, due = yard.manager_pid(), sum(written.values()) + chance.randrange(10, 100)
            until(lambda due=due: sum(written.values()) >= due)
            kill(pid)
            yard("daemon", "start")
    finally:
        is_done.set()
        writer.join()
    found = attached(yard, sum(written.values()))
    assert yard("events", "--source", "pool").stderr == ""
    for cluster, count in written.items():
        expected = [f"{cluster}.{number}" for number in range(count)]
        assert [job for job in jobs(found) if job.startswith(f"{cluster}.")] == expected
