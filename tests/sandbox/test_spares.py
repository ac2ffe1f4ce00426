"""In a run of sandboxed jobs, the runners are forked ahead of need."""

import contextlib
import os
import signal

import psutil
import pytest
from harness import COMPLETED, is_alive, kill, lines_of, until
from sandbox.jobs import FOR_EVER, home, spooled, start

_TEMPLATE = "sandbox.template"


@pytest.fixture
def yard(yard):
    yard.configure("gpus = []", cpus=1)
    return yard


def in_a_spare(yard, script, commands=""):
    """Queues short jobs until one finds that its runner was forked. That one runs the script."""
    chosen = yard.work / "chosen"
    choice = f"grep -q {_TEMPLATE} /proc/$PPID/cmdline && [ ! -e {chosen} ] || exit 0"

    def is_chosen():
        first = start(
            yard, f"{choice}\necho $JOBYARD_JOB_ID > {chosen}\n{script}", commands, queue="queue 12"
        )
        last = first.replace(".0", ".11")
        until(lambda: lines_of(chosen) or yard.ad(last)["JobStatus"] == COMPLETED, 60)
        return lines_of(chosen)

    return until(is_chosen, 90)[0]


def idle_helpers(yard):
    """With no job running, the template and its spares are all the keeper's children."""
    return [child.pid for child in psutil.Process(yard.keeper_pid()).children()]


def drained(yard):
    until(lambda: yard.json("q") == [], 60)


def noted_pid(yard):
    return int(until(lambda: lines_of(yard.work / "pid"))[0])


def test_a_forked_runner_gives_its_job_what_any_other_does(yard):
    script = "ls /proc/self/fd > open; jobyard checkpoint save; exit 7"
    job = in_a_spare(yard, script, "getenv = true\ncheckpoint_files = open")
    ad = yard.reaches(job, COMPLETED)
    assert (ad["ExitCode"], ad["NumJobStarts"]) == (7, 1)
    assert lines_of(home(yard) / "open") == ["0", "1", "2", "3"]  # the last is the listing's own
    assert "checkpoint" in yard.events(job)


def test_its_job_is_ended_by_the_successor_of_a_killed_keeper(yard):
    in_a_spare(yard, f"(env -i setsid sleep 300 & echo $! > {yard.work}/pid); {FOR_EVER}")
    daemon, keeper = noted_pid(yard), psutil.Process(yard.keeper_pid())
    family = [daemon, *(process.pid for process in keeper.children(recursive=True))]
    kill(keeper.pid)
    until(lambda: not any(map(is_alive, family)))
    drained(yard)
    until(lambda: spooled(yard) == [])


def test_spares_hide_no_process_that_a_plain_job_leaves(yard):
    in_a_spare(yard, "")
    yard("wait", yard.sh("setsid sleep 300 & echo $! > pid"))
    assert not is_alive(noted_pid(yard))


def test_no_job_suffers_when_they_are_killed(yard):
    in_a_spare(yard, "")
    drained(yard)
    for pid in (helpers := idle_helpers(yard)):
        with contextlib.suppress(ProcessLookupError):  # the rest leave once the keeper sees one go
            os.kill(pid, signal.SIGKILL)
    until(lambda: not any(map(is_alive, helpers)))
    (yard.work / "chosen").unlink()
    in_a_spare(yard, "")
    drained(yard)
    assert yard.query("SELECT count(*) FROM events WHERE type = 'evict'") == [(0,)]


def test_orders_too_long_for_a_spare_are_carried_out_once(yard):
    in_a_spare(yard, "")
    words = " ".join(["x" * 1000] * 500)
    text = f"executable = /bin/sh\narguments = \"-c 'echo $# >> {yard.work}/count' sh {words}\"\n"
    yard("wait", yard.submit(f"{text}should_transfer_files = YES\nqueue\n"))
    assert lines_of(yard.work / "count") == ["500"]


def test_they_leave_after_a_pause(yard):
    in_a_spare(yard, "")
    drained(yard)
    until(lambda: idle_helpers(yard) == [])
