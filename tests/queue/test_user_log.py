"""`log = FILE`, as HTCondor's own reader sees it."""

import contextlib
import os
import random
import stat
import sys

import psutil
import pytest
from harness import COMPLETED, HELD, RUNNING, SUSPENDED, kill, lines_of, until
from harness.appending import fill, locked, read_log

FORM_COMMANDS = {"text": "", "xml": "log_xml = true", "json": "log_format = json"}


def numbers(events):
    return [event["EventTypeNumber"] for event in events]


def settle(yard):
    until(lambda: not yard.query("SELECT * FROM log_backlog"))


def kill_clerks(manager):
    """Returns how many there were."""
    count = 0
    for child in psutil.Process(manager).children():
        with contextlib.suppress(psutil.NoSuchProcess):
            if "clerk" in child.cmdline():
                child.kill()
                count += 1
    return count


@pytest.mark.parametrize("form, start", [("text", "000 ("), ("xml", "<c>"), ("json", "{")])
def test_submit_execute_terminate(yard, form, start):
    program = "shell = [ $(Process) = 0 ] && exit 3; kill -9 $$"
    yard("wait", yard.submit(f"{program}\nlog = job.log\n{FORM_COMMANDS[form]}\nqueue 2"), code=1)
    assert (yard.work / "job.log").read_text().startswith(start)
    events = read_log(yard.work / "job.log")
    first, second = ([event for event in events if event["Proc"] == proc] for proc in (0, 1))
    assert numbers(first) == numbers(second) == [0, 1, 5]
    assert (first[2]["Cluster"], first[2]["TerminatedNormally"], first[2]["ReturnValue"]) == (1, True, 3)
    assert (second[2]["TerminatedNormally"], second[2]["TerminatedBySignal"]) == (False, 9)
    assert stat.S_IMODE((yard.work / "job.log").stat().st_mode) == 0o664 & ~yard.ad(1)["JobUmask"]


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
    assert (events[7]["HoldReason"].split(), events[7]["HoldReasonCode"]) == (forgery.split(), 1)


def test_events_wait_for_a_directory_that_comes_later(yard):
    job = yard.sh("true", "--hold", "--log", "later/log")
    (yard.work / "later").mkdir()
    yard("release", job)
    until(lambda: lines_of(yard.work / "later/log").count("...") == 4)
    assert numbers(read_log(yard.work / "later/log")) == [0, 13, 1, 5]


def test_jobs_that_ask_for_different_forms_share_a_log(yard):
    for form in ("json", "text", "xml"):
        yard("wait", yard.submit(f"shell = true\nlog = log\n{FORM_COMMANDS[form]}\nqueue"))
    assert numbers(read_log(yard.work / "log")) == [0, 1, 5] * 3


@pytest.mark.parametrize("form", FORM_COMMANDS)
def test_manager_and_clerk_are_killed_under_load_while_the_log_is_rotated(yard, form):
    chance, log, rotated, clerks_killed = random.Random(form), yard.work / "log", [], 0
    for victims in (["clerk"], ["manager"], ["clerk", "manager"]):
        job = yard.submit(f"shell = true\nlog = log\n{FORM_COMMANDS[form]}\nqueue 200")
        manager, size = yard.manager_pid(), chance.randrange(30_000, 100_000)
        until(lambda: log.exists() and log.stat().st_size > size)  # noqa: B023
        if "clerk" in victims:
            clerks_killed += kill_clerks(manager)
        if "manager" in victims:
            kill(manager)
        rotated.append(log.rename(yard.work / f"log.{job}"))
    yard("wait", 1, 2, 3)
    settle(yard)
    assert clerks_killed >= 2
    stories = {(cluster, proc): [] for cluster in (1, 2, 3) for proc in range(200)}
    for event in (event for path in filter(os.path.exists, [*rotated, log]) for event in read_log(path)):
        stories[event["Cluster"], event["Proc"]].append(event["EventTypeNumber"])
    assert {job: story for job, story in stories.items() if story != [0, 1, 5]} == {}


@pytest.mark.parametrize("remove", [os.unlink, lambda log: log.rename(log.with_name("old"))])
def test_log_that_is_deleted_or_rotated_is_made_again(yard, remove):
    log = yard.work / "log"
    yard("daemon", "start", umask=0)
    yard("run", "--log", "log", "--", "sh", "-c", "until [ -e g.open ]; do sleep 0.02; done", umask=0o027)
    until(lambda: lines_of(log).count("...") == 2)
    remove(log)
    yard.open("g")
    yard("wait", 1)
    assert numbers(read_log(log)) == [5]
    assert stat.S_IMODE(log.stat().st_mode) == 0o640


@pytest.mark.parametrize(
    "spoil, mend, cause",
    [(os.mkdir, os.rmdir, "Is a directory"), (os.mkfifo, os.unlink, "a log must be a regular file")],
)
def test_unwritable_log_holds_only_its_job_until_it_is_mended(yard, spoil, mend, cause):
    log = yard.work / "log"
    job = yard.sh("echo ran >> ran", "--hold", "--log", "log")
    settle(yard)
    log.unlink()
    spoil(log)
    yard("release", job)
    ad = yard.reaches(job, HELD)
    assert ad["HoldReasonCode"] == 22
    assert str(log) in ad["HoldReason"] and cause in yard.why(job)
    yard("run", "--wait", "--log", "other", "--", "true")
    assert numbers(read_log(yard.work / "other")) == [0, 1, 5]
    assert lines_of(yard.work / "ran") == []
    mend(log)
    yard("release", job)
    yard("wait", job)
    settle(yard)
    assert numbers(read_log(log)) == [13, 12, 13, 1, 5]
    assert lines_of(yard.work / "ran") == ["ran"]


def test_job_that_waits_for_a_cpu_is_held_as_soon_as_its_log_fails(yard):
    yard.reaches(yard.gated("g", "--cpus", 2), RUNNING)
    assert yard.reaches(yard.sh("true", "--log", "absent/log"), HELD)["HoldReasonCode"] == 22
    assert yard.ad(1)["JobStatus"] == RUNNING


def test_locked_log_gets_its_events_later_and_holds_nobody(yard):
    with locked(yard.work / "log"):
        job = yard.sh("true", "--log", "log")
        yard("run", "--wait", "--log", "other", "--", "true")
        assert yard.reaches(job, COMPLETED)["ExitCode"] == 0
        assert (numbers(read_log(yard.work / "other")), lines_of(yard.work / "log")) == ([0, 1, 5], [])
    settle(yard)
    assert numbers(read_log(yard.work / "log")) == [0, 1, 5]


@pytest.mark.root
def test_log_on_a_full_disk_holds_its_job_before_it_runs(small_disk, yard):
    fill(small_disk)
    job = yard.sh("echo ran >> ran", "--log", small_disk / "log")
    ad = yard.reaches(job, HELD)
    assert ad["HoldReasonCode"] == 22 and "No space left" in ad["HoldReason"]
    (small_disk / "filler").unlink()
    yard("release", job)
    yard("wait", job)
    settle(yard)
    assert numbers(read_log(small_disk / "log")) == [0, 12, 13, 1, 5]
    assert lines_of(yard.work / "ran") == ["ran"]


def test_terminate_event_sets_usage_against_request(yard):
    yard("run", "--wait", "--log", "log", "--memory", 200, "--", sys.executable, "-c", "b'x' * (50 << 20)")
    event = read_log(yard.work / "log")[-1]
    assert (event["RequestCpus"], event["RequestMemory"], event["Memory"]) == (1, 200, 200)
    assert event["MemoryUsage"] == yard.ad(1)["MemoryUsage"] >= 50
