import itertools
import signal

import pytest
from harness import kill, until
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


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_a_reader_that_is_killed_in_the_middle_loses_nothing(yard, number):
    yard.sh("true", "--hold", "--count", 20_000)
    reader = yard.spawn("events", "--json", "--consumer", "a")
    printed = [reader.stdout.readline() for _ in range(5000)]
    reader.send_signal(number)
    assert reader.wait() == -number
    printed += reader.stdout.readlines()
    everything, rest = (yard("events", "--json", *words).stdout for words in ([], ["--consumer", "a"]))
    assert everything.startswith("".join(printed)) and printed[-1].endswith("\n")
    assert everything.endswith(rest)
    repeated = len(printed) + rest.count("\n") - 20_000
    assert 0 <= repeated <= (30 if number == signal.SIGTERM else len(printed))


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
