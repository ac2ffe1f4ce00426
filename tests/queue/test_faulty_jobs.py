"""A job whose row or policy makes the manager raise is held, and stops no other."""

import contextlib

import pytest
from harness import HELD, IDLE, REMOVED, RUNNING, is_alive, until

import jobyard

INTERNAL = 4004


@pytest.fixture
def yard(yard):
    yard.configure("gpus = []\nkill_grace = 1", cpus=8)
    yield yard
    yard("daemon", "stop", "--kill-jobs")
    log = yard.home / "manager.log"
    assert "Traceback" in log.read_text()
    log.unlink()


def spoil(yard, cluster, name, value, more=""):
    sql = f"UPDATE jobs SET attrs = json_set(attrs, '$.{name}', {value}) {more} WHERE key >> 32 = ?"
    yard.alter_store(sql, cluster)


def others_run(yard):
    assert yard("run", "--wait", "--", "echo", "fine").stdout == "fine\n"


def test_waiting_jobs_are_held_and_can_be_removed(yard, monkeypatch):
    monkeypatch.chdir(yard.work)
    yard.configure("gpus = []", cpus=1)
    yard.gated("blocker")
    yard.reaches(1, RUNNING)
    sweep, launch, shapeless, gated = (
        yard.client.run(["true"], count=count, after=after)
        for count, after in ((1500, []), (1, []), (1, []), (1, [1]))
    )
    yard("daemon", "stop")
    spoil(yard, launch, "Cmd", 5)
    spoil(yard, sweep, "NextStartDate", "'soon'", ", due = 0")
    yard.alter_store("UPDATE jobs SET shape = '[1,' WHERE key >> 32 = ?", shapeless)
    yard.alter_store("UPDATE clusters SET ad = json_set(ad, '$.AfterJobs', 5) WHERE id = ?", gated)
    yard.open("blocker")
    others_run(yard)
    yard("wait", shapeless)
    for job in (f"{sweep}.1499", launch, gated):
        until(lambda job=job: yard.ad(job).get("HoldReasonCode") == INTERNAL)
    assert "internal error" in yard.why(launch)
    assert yard.events(f"{launch}.0") == ["submit", "hold"]
    yard("release", f"{sweep}.0")
    assert yard.events(f"{sweep}.0") == ["submit", "hold", "release", "hold"]
    yard("rm", "--all")
    assert yard.json("q") == []


def test_running_jobs_are_stopped_or_keep_their_exit_code(yard):
    exiting, timed, removed = (yard.gated(gate, then="exit 7") for gate in ("exiting", "timed", "removed"))
    pids = [yard.reaches(job, RUNNING)["JobPid"] for job in (exiting, timed, removed)]
    yard("daemon", "stop")
    spoil(yard, exiting, "NumJobCompletions", "'none'")
    spoil(yard, timed, "PeriodicHold", """json('{"expr": "RemoteWallClockTime > 1000"}')""")
    spoil(yard, timed, "RemoteWallClockTime", "'long'", ", due = 0")
    spoil(yard, removed, "JobCurrentStartDate", "'early'")
    yard.open("exiting")
    until(lambda: not is_alive(pids[0]))
    others_run(yard)
    assert yard.reaches(exiting, HELD)["ExitCode"] == 7
    assert "exited with code 7" in yard.why(exiting)
    assert yard.reaches(timed, HELD)["HoldReasonCode"] == INTERNAL
    yard("rm", removed)
    until(lambda: not any(map(is_alive, pids)))
    until(lambda: [ad["JobStatus"] for ad in yard.client.history(removed)] == [REMOVED])


@pytest.mark.parametrize(
    "damage",
    [
        "UPDATE jobs SET attrs = iif(key & 1, '{', '[]') WHERE key >> 32 = 1",
        "UPDATE clusters SET ad = '{' WHERE id = 1",
    ],
)
def test_rows_that_cannot_be_read_are_passed_over(yard, damage):
    yard.configure("gpus = []", cpus=2)
    yard.gated("some", "--count", "4")
    yard.reaches("1.1", RUNNING)
    assert yard.ad("1.2")["JobStatus"] == IDLE
    yard("daemon", "stop")
    yard.alter_store(damage)
    yard.open("some")
    others_run(yard)
    assert "--salvage" in yard("show", "1.1", code=3).stderr


def test_why_tells_of_commits_that_fail_even_between_them(yard):
    yard.configure("gpus = []", cpus=1)
    yard.gated("blocker", "--count", "2")
    yard.reaches("1.0", RUNNING)
    yard("daemon", "stop")
    yard.alter_store(
        """CREATE TRIGGER refusal BEFORE UPDATE ON jobs WHEN new.finished IS NOT NULL
           BEGIN SELECT raise(ABORT, 'no endings today'); END"""
    )
    yard.open("blocker")
    until(lambda: "no endings today" in yard.why("1.1"))

    def is_told_after_a_commit():
        with contextlib.suppress(jobyard.UnavailableError):
            yard.client.run(["true"], hold=True)
            return yard.client.why("1.1")[0]["reason"]

    assert "no endings today" in until(is_told_after_a_commit)
    yard.alter_store("DROP TRIGGER refusal")
    yard("wait", 1)
