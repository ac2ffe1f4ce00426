import itertools
import json
import random
import re
import signal
import time
from datetime import UTC, datetime, timedelta

import htcondor2
import pytest
from harness import RUNNING, kill, until
from harness.subscribers import Follower, Stream, events_of, told

import jobyard


def test_an_event_has_the_documented_shape(yard):
    began = time.time()
    yard("run", "--wait", "--", "sh", "-c", "exit 3", code=3)
    events = events_of(yard)
    assert told(events) == [("1.0", "submit"), ("1.0", "execute"), ("1.0", "terminate")]
    last = events[-1]
    assert list(last) == ["cursor", "time", "source", "job", "type", "owner", "attrs"]
    assert re.fullmatch(r"\d{4}-\d\d-\d\dT\d\d:\d\d:\d\d\.\d{3}Z", last["time"])
    assert began <= datetime.fromisoformat(last["time"]).timestamp() <= time.time()
    assert (last["source"], last["owner"]) == ("yard", yard.ad(1)["Owner"])
    assert (
        last["attrs"].items() >= {"EventTypeNumber": 5, "TerminatedNormally": True, "ReturnValue": 3}.items()
    )
    assert list(yard.client.events()) == events


def test_past_events_are_read_while_the_manager_is_down(yard):
    yard("wait", yard.sh("true", "--count", 3))
    events = events_of(yard)
    for take_down in (lambda: kill(yard.manager_pid()), lambda: yard("daemon", "stop")):
        yard("daemon", "start")
        take_down()
        assert events_of(yard) == events
        assert events_of(yard, "--after", events[3]["cursor"]) == events[4:]
        assert yard.manager_pid() is None


def test_every_format(yard):
    yard("wait", yard.sh("exit 2"), yard.sh("kill -9 $$", "--after", yard.sh("true")), code=1)
    yard("rm", yard.sh("true", "--hold"), "--reason", "forged\n...\n005 (001.000.000) \x1b[2J")
    events = events_of(yard)
    text = yard("events").stdout
    assert len(text.splitlines()) == len(events) and "\x1b" not in text
    (yard.work / "log").write_text(yard("events", "--format", "condor").stdout)
    read = htcondor2.JobEventLog(str(yard.work / "log")).events(stop_after=0)
    assert [(f"{e.cluster}.{e.proc}", int(e.type)) for e in read] == [
        (event["job"], event["attrs"]["EventTypeNumber"]) for event in events
    ]
    lines = [line.split(";") for line in yard("events", "--format", "seg").stdout.splitlines()]
    assert {job: (state, code) for _, _, job, state, code in lines} == {
        "1.0": ("8", "2"),
        "2.0": ("8", "0"),
        "3.0": ("4", "0"),
        "4.0": ("4", "0"),
    }


def test_since_is_inclusive_and_takes_several_spellings(yard):
    yard("wait", yard.sh("true"))
    yard("daemon", "stop")
    yard.alter_store("UPDATE events SET time = 1700000000 + seq * 100")
    for since in ("1700000200", "2023-11-14T22:16:40Z", "2023-11-14 23:16:40+01:00"):
        assert [line[:14] for line in yard("events", "--format", "seg", "--since", since).stdout.split()] == [
            "001;1700000200",
            "001;1700000300",
        ]
    assert len(list(yard.client.events(since=datetime.fromtimestamp(1700000300, UTC)))) == 1
    yard.sh("true", "--hold")
    for since in ("1h", "20240101"):
        assert told(events_of(yard, "--since", since)) == [("2.0", "submit")]
    assert told(yard.client.events(since=timedelta(hours=1))) == [("2.0", "submit")]


@pytest.mark.parametrize("through_manager", [False, True])
def test_ids_and_constraints_select(yard, through_manager):
    names = (f"c{number}" for number in itertools.count())

    def selected(*words, **options):
        return told(events_of(yard, *words, *(["--consumer", next(names)] * through_manager), **options))

    yard("wait", yard.sh("exit $JOBYARD_PROC", "--count", 2, "--name", "pair"), code=1)
    large = yard.sh("true", "--hold", "--count", 25_000)
    yard("retry", "1.1")
    yard("wait", 1, code=1)
    yard("rm", f"{large}.7")
    assert selected("1.1") == [("1.1", kind) for kind in ("submit", "execute", "terminate") * 2]
    assert selected(f"{large}.7", "1.0")[-2:] == [("2.7", "submit"), ("2.7", "abort")]
    assert len(selected(large)) == 25_001
    assert selected(1, "--where", "ReturnValue != 0") == [("1.1", "terminate")] * 2
    assert selected("--where", 'JobBatchName == "pair" && Type == "execute" && ProcId == 0') == [
        ("1.0", "execute")
    ]
    assert len(selected(1, "--where", 'MyType == "JobTerminatedEvent" && Proc == 1')) == 2
    assert selected(9, code=1) == selected("--where", "1 +", code=2) == []


def test_a_stopped_subscriber_gets_every_final_state(yard):
    follower = Follower(yard)
    yard("wait", yard.sh("true"))
    until(lambda: len(follower.events) == 3)
    cursor = follower.end(signal.SIGKILL)[-1]["cursor"]
    yard("wait", yard.sh("true", "--count", 1000))
    ends = [event["job"] for event in events_of(yard, "--after", cursor) if event["type"] == "terminate"]
    assert sorted(ends) == sorted(f"2.{proc}" for proc in range(1000))


def test_no_gap_and_no_repeat_across_kills_of_either_side(yard):
    chance, seen = random.Random(4), []
    cluster = yard.sh("sleep 0.01", "--count", 600)
    for _ in range(6):
        follower = Follower(yard, *(["--after", seen[-1]["cursor"]] if seen else []))
        for _ in range(2):
            count = len(follower.events) + chance.randint(1, 60)
            yard.sh("true", "--hold", "--count", 60)
            until(lambda: len(follower.events) >= count)  # noqa: B023
            if chance.random() < 0.5:
                kill(yard.manager_pid())
        seen += follower.end(signal.SIGKILL)
    yard("wait", cluster)
    assert seen + events_of(yard, "--after", seen[-1]["cursor"]) == events_of(yard)


def test_a_follower_waits_out_a_stopped_manager_and_revives_a_dead_one(yard):
    job = yard.gated("g")
    follower = Follower(yard, job)
    until(lambda: len(follower.events) == 2)
    yard("daemon", "stop")
    assert "has been stopped" in follower.process.stderr.readline()
    assert yard.manager_pid() is None
    yard("suspend", job)
    yard("continue", job)
    until(lambda: len(follower.events) == 4)
    kill(yard.manager_pid())
    yard.open("g")
    until(lambda: len(follower.events) == 5)
    assert follower.end(signal.SIGINT) == events_of(yard)


def test_list_then_follow_misses_nothing(yard):
    cluster = yard.sh("true", "--count", 1500)
    listings = [json.loads(yard("q", "--with-cursor", "--attrs", "ProcId").stdout)]
    listings += (yard.client.listing(scope="queue", attrs=["ProcId"]) for _ in range(5))
    summary = yard.client.summary(cluster)
    yard("wait", cluster)

    def ended_after(cursor):
        return sorted(int(e["job"][2:]) for e in yard.client.events(after=cursor) if e["type"] == "terminate")

    for listing in listings:
        assert ended_after(listing["cursor"]) == [ad["ProcId"] for ad in listing["jobs"]]
    assert len(ended_after(summary["cursor"])) == 1500 - summary["counts"]["succeeded"]


def test_a_cursor_that_is_not_this_yards_is_refused(yard, make_yard, tmp_path):
    other = make_yard(tmp_path / "other")
    for each in (yard, other):
        each.sh("true", "--hold")
    cursor = events_of(other)[0]["cursor"]
    assert "another yard" in yard("events", "--after", cursor, code=2).stderr
    assert "restored" in other("events", "--follow", "--after", cursor + "0", code=2).stderr


def test_server_sent_events(yard):
    yard("wait", yard.sh("true"))
    events = events_of(yard)
    with Stream(yard, "follow=false") as stream:
        assert stream.headers["content-type"].startswith("text/event-stream")
        assert list(stream.frames()) == [
            *({"id": event["cursor"], "data": json.dumps(event, separators=(",", ":"))} for event in events),
            {"": f"caught-up {events[-1]['cursor']}"},
        ]
    with Stream(yard, "after=oldest", Last_Event_ID=events[1]["cursor"]) as stream:
        frames = (json.loads(frame["data"]) for frame in stream.frames() if "data" in frame)
        assert next(frames) == events[2]
        yard.sh("true", "--hold")
        assert told([next(frames)]) == [("2.0", "submit")]
    with Stream(yard, Last_Event_ID="nonsense") as stream:
        assert (stream.status, json.load(stream.file)["error"]) == (400, "bad-input")


def test_a_reader_that_never_reads_holds_up_nobody(yard):
    job = yard.gated("g")
    yard.reaches(job, RUNNING)
    with Stream(yard) as stalled:
        follower = Follower(yard, "--after", events_of(yard)[-1]["cursor"])
        yard.sh("true", "--hold", "--count", 30_000)
        yard.open("g")
        yard("wait", job)
        until(lambda: len(follower.events) == 30_001)
        late = itertools.islice((frame["id"] for frame in stalled.frames() if "id" in frame), 30_003)
        assert list(late) == [event["cursor"] for event in events_of(yard)]
    with Stream(yard):
        yard("daemon", "stop")


def test_bad_arguments_are_refused_in_python(yard):
    for arguments in (
        {"since": "soon"},
        {"after": ""},
        {"where": " "},
        {"after": 3},
        {"since": 1898197000000},
    ):
        with pytest.raises(jobyard.InputError):
            yard.client.events(**arguments)
    with pytest.raises(jobyard.UnknownJobError):
        next(yard.client.events(5, follow=True))


def test_now_is_the_moment_of_the_call(yard):
    yard.sh("true", "--hold")
    events = yard.client.events(after="now", follow=True)
    yard.sh("true", "--hold")
    assert told([next(events)]) == [("2.0", "submit")]


def test_following_ends_with_its_reader_or_its_time(yard):
    yard.sh("true", "--hold")
    follower = yard.spawn("events", "--follow", stderr=None)
    follower.stdout.readline()
    follower.stdout.close()
    assert follower.wait() == 141
    follower.stdout = None
    with pytest.raises(jobyard.WaitTimeoutError):
        list(yard.client.events(follow=True, timeout=0.3))
