"""`log = FILE`, as HTCondor's own reader sees it."""

import json
import stat
import sys

import htcondor2
import pytest
from harness import RUNNING, SUSPENDED, kill, lines_of, until


def read_log(path):
    return [dict(event) for event in htcondor2.JobEventLog(str(path)).events(stop_after=0)]


def numbers(events):
    return [event["EventTypeNumber"] for event in events]


def test_submit_execute_terminate(yard):
    yard(
        "wait",
        yard.submit("shell = [ $(Process) = 0 ] && exit 3; kill -9 $$\nlog = job.log\nqueue 2"),
        code=1,
    )
    events = read_log(yard.work / "job.log")
    first, second = ([event for event in events if event["Proc"] == proc] for proc in (0, 1))
    assert numbers(first) == numbers(second) == [0, 1, 5]
    assert (first[2]["Cluster"], first[2]["TerminatedNormally"], first[2]["ReturnValue"]) == (1, True, 3)
    assert (second[2]["TerminatedNormally"], second[2]["TerminatedBySignal"]) == (False, 9)
    assert stat.S_IMODE((yard.work / "job.log").stat().st_mode) == 0o666 & ~yard.ad(1)["JobUmask"]


def test_every_kind_of_event_is_read_and_none_can_be_forged(yard):
    forgery = "x\n...\n005 (001.000.000) 2026-01-01 00:00:00 Job terminated.\n..."
    yard.gated("g", "--log", "log", "--retries", 1, then="[ $JOBYARD_ATTEMPT != 1 ] || exit 4; sleep 600")
    yard.open("g")
    until(lambda: yard.ad(1)["NumJobStarts"] == 2)
    yard("suspend", 1)
    yard.reaches(1, SUSPENDED)
    yard("continue", 1)
    yard("hold", 1, "--reason", forgery)
    yard("edit", 1, "A=1")
    yard("release", 1)
    yard.reaches(1, RUNNING)
    yard("rm", 1)
    yard("wait", 1, code=1)
    events = read_log(yard.work / "log")
    assert numbers(events) == [0, 1, 4, 1, 10, 11, 4, 12, 13, 1, 9]
    assert (events[2]["TerminatedAndRequeued"], events[2]["ReturnValue"]) == (True, 4)
    assert (events[7]["HoldReason"], events[7]["HoldReasonCode"]) == (forgery.replace("\n", " "), 1)


def test_events_wait_for_a_directory_that_comes_later(yard):
    job = yard.sh("true", "--hold", "--log", "later/log")
    (yard.work / "later").mkdir()
    yard("release", job)
    until(lambda: lines_of(yard.work / "later/log").count("...") == 4)
    assert numbers(read_log(yard.work / "later/log")) == [0, 13, 1, 5]


@pytest.mark.parametrize("written", [0, 30, 100, 10_000])
def test_write_cut_off_by_a_crash_is_finished_exactly(yard, written):
    """Sets up what a crash leaves: events still in the backlog, a note of intent, and part of the text."""
    yard.sh("true", "--hold", "--count", 3, "--log", "log")
    log = yard.work / "log"
    until(lambda: not yard.query("SELECT * FROM log_backlog"))
    whole = log.read_bytes()
    kill(yard.manager_pid())
    yard.alter_store("INSERT INTO log_backlog SELECT seq, ? FROM events", json.dumps(str(log)))
    (yard.home / "log-intents").write_text(json.dumps([1, str(log), 3, 0]) + "\n")
    log.write_bytes(whole[:written])
    yard("q")
    until(lambda: not yard.query("SELECT * FROM log_backlog"))
    assert log.read_bytes() == whole


def test_terminate_event_sets_usage_against_request(yard):
    yard("run", "--wait", "--log", "log", "--memory", 200, "--", sys.executable, "-c", "b'x' * (50 << 20)")
    event = read_log(yard.work / "log")[-1]
    assert (event["RequestCpus"], event["RequestMemory"], event["Memory"]) == (1, 200, 200)
    assert event["MemoryUsage"] == yard.ad(1)["MemoryUsage"] >= 50
