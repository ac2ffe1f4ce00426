import itertools
import json
import signal
import subprocess
import sys

import pytest
from harness import kill, lines_of, until
from harness.subscribers import Follower, events_of, told


def behind(yard):
    return {row["name"]: row["behind"] for row in yard.json("list", "consumers")}


def test_each_consumer_goes_on_from_where_it_left_off(yard):
    yard.sh("true", "--hold", "--count", 2)
    assert events_of(yard, "--consumer", "a") == events_of(yard)
    kill(yard.manager_pid())
    yard.sh("true", "--hold")
    assert behind(yard) == {"a": 1}
    assert told(events_of(yard, "--consumer", "a")) == [("2.0", "submit")]
    assert events_of(yard, "--consumer", "a") == []
    assert len(events_of(yard, "--consumer", "b")) == 3


def test_after_moves_it_and_forget_drops_it(yard):
    yard.sh("true", "--hold", "--count", 3)
    events = events_of(yard)
    assert events_of(yard, "--consumer", "a", "--after", "now") == events_of(yard, "--consumer", "a") == []
    assert events_of(yard, "--consumer", "a", "--after", events[0]["cursor"]) == events[1:]
    yard("events", "--consumer", "a", "--forget")
    assert yard.json("list", "consumers") == []


def test_a_refused_request_makes_and_moves_no_consumer(yard):
    yard.sh("true", "--hold")
    events_of(yard, "--consumer", "old")
    for name in ("old", "new"):
        yard("events", "--consumer", name, "--after", "oldest", "--where", "1 +", code=2)
    assert behind(yard) == {"old": 0}


def test_what_could_not_be_written_is_not_acknowledged(yard):
    yard.sh("true", "--hold")
    with open("/dev/full", "w") as full:
        assert yard.spawn("events", "--consumer", "a", stdout=full).wait() == 3
    assert len(events_of(yard, "--consumer", "a")) == 1


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_reader_that_is_killed_again_and_again_loses_nothing(yard, number):
    yard.sh("true", "--hold", "--count", 20_000)
    everything, place = yard("events", "--json").stdout.splitlines(keepends=True), 0
    for count in (1, 5000, 300, 7000):
        reader = yard.spawn("events", "--json", "--consumer", "a")
        printed = [reader.stdout.readline() for _ in range(count)]
        reader.send_signal(number)
        assert reader.wait() == -number
        printed += reader.stdout.readlines()
        start = everything.index(printed[0])
        assert printed == everything[start : start + len(printed)]
        assert start <= place and len("".join(everything[start:place])) <= 4096 * (number == signal.SIGKILL)
        place = start + len(printed)


def test_a_follower_acknowledges_as_it_goes_even_what_it_did_not_ask_for(yard):
    follower = Follower(yard, "--consumer", "a", "--where", "ClusterId == 2")
    yard.sh("true", "--hold")
    until(lambda: behind(yard) == {"a": 0})
    kill(yard.manager_pid())
    yard.sh("true", "--hold")
    until(lambda: behind(yard) == {"a": 0})
    assert told(follower.end(signal.SIGKILL)) == [("2.0", "submit")]


def test_in_python_an_event_counts_once_the_next_is_asked_for(yard):
    yard.sh("true", "--hold", "--count", 5)

    def take(count):
        return [event["job"] for event in itertools.islice(yard.client.events(consumer="a"), count)]

    assert take(3) == ["1.0", "1.1", "1.2"]
    assert take(1) == ["1.2"]
    events = events_of(yard)
    yard.client.acknowledge("a", events[3]["cursor"])
    yard.client.acknowledge("a", events[0]["cursor"])
    assert take(9) == ["1.4"]
    assert take(9) == []


def test_a_follower_learns_its_last_place_when_all_goes_quiet(yard):
    Follower(yard, "--consumer", "a", "--where", "false")
    until(lambda: behind(yard))
    yard("wait", yard.sh("sleep 0.05", "--count", 4))
    until(lambda: behind(yard) == {"a": 0})


def test_a_consumer_is_told_that_its_source_was_attached_anew(yard):
    yard("wait", yard.sh("true", "--log", "log"))
    yard("attach", "p", "--logs", "log")
    events_of(yard, "--consumer", "a", "--source", "p", "--after", "now")
    yard("wait", yard.sh("true", "--log", "log"))
    until(lambda: len(events_of(yard, "--source", "p")) == 6)
    yard("detach", "p")
    yard("attach", "p", "--logs", "log")
    assert len(events_of(yard, "--source", "p")) == 6
    done = yard("events", "--consumer", "a", "--source", "p", "--format", "seg")
    assert [line.split(";")[2] for line in done.stdout.split()] == ["2.0"] * 3 + ["1.0"] * 3 + ["2.0"] * 3
    assert "read from their start" in done.stderr


def test_a_python_reader_that_is_killed_gets_only_the_event_in_hand_again(yard):
    yard.sh("true", "--hold", "--count", 3000)
    script = """if True:
        import os, jobyard
        for event in jobyard.Client().events(consumer="a"):
            if event["job"] == "1.2345":
                os.kill(os.getpid(), 9)"""
    assert subprocess.run([sys.executable, "-c", script], env=yard.env).returncode == -9
    assert events_of(yard, "--consumer", "a")[0]["job"] == "1.2345"


def test_a_sink_is_moved_past_an_event_that_its_receiver_refuses(yard):
    script = f"cd {yard.work}; tee new | grep -q 'job.: *.1.0' && exit 1; cat new >> got"
    yard.configure(f'[sinks.s]\nkind = "command"\nbatch = 1\ncommand = ["sh", "-c", "{script}"]')
    yard.sh("true", "--hold", "--count", 2)
    until(lambda: "sink:s" in yard("doctor").stdout)
    yard("events", "--consumer", "sink:s", "--after", events_of(yard)[0]["cursor"])
    until(lambda: behind(yard) == {"sink:s": 0})
    assert told(map(json.loads, lines_of(yard.work / "got"))) == [("1.1", "submit")]
    assert "is in use" in yard("events", "--consumer", "sink:s", "--forget", code=2).stderr
    yard.configure()
    assert "--forget" in yard("list", "consumers").stdout
    yard("events", "--consumer", "sink:s", "--forget")
    assert behind(yard) == {}
