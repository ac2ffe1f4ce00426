import contextlib
import os
import time
from unittest import mock

import pytest
from harness import until

from jobyard import InputError, UnknownJobError
from jobyard.config.retention import HistoryLimits
from jobyard.manager import forgetting
from jobyard.manager.pages import Page, Query
from jobyard.manager.selection import known_ids
from jobyard.model.machine import Machine
from jobyard.store.database import open_for_writing
from jobyard.store.integrity import find_damage
from jobyard.store.ledger import Ledger
from jobyard.store.turn import Turn

DAY = 86400
TABLES = "jobs clusters tallies submissions dependents workflows nodes joins descriptions dropping".split()  # noqa: SIM905


def clusters(yard):
    return sorted({ad["ClusterId"] for ad in yard.client.jobs(attrs=["ClusterId"])})


def done(yard, *command, **options):
    cluster = yard.client.run(command or ["true"], cwd=yard.work, **options)
    yard.client.wait(cluster)
    return cluster


@contextlib.contextmanager
def stopped(yard):
    yard.client.daemon_stop()
    with contextlib.closing(Ledger(open_for_writing(f"{yard.home}/store.db"), "/output")) as ledger:
        yield ledger


def forget(yard, days_later):
    """What the manager does so many days from now, when it keeps jobs for an hour."""
    with stopped(yard) as ledger, mock.patch.object(forgetting, "_SLICE_SECONDS", 60):
        for _ in range(2):
            turn = Turn(ledger, Machine(0, 0), time.time() + days_later * DAY)
            forgetting.Forgetter().tend(turn, HistoryLimits(seconds=3600))
    assert find_damage(f"{yard.home}/store.db", 0) is None
    return [cluster for (cluster,) in yard.query("SELECT id FROM clusters")]


def test_the_oldest_clusters_go_with_their_captured_output_and_their_ids_stay_used(yard):
    done(yard, "echo", "one", count=3)
    done(yard, "echo", "two", output="mine.txt")
    held, last = yard.client.run(["true"], hold=True), done(yard, "echo", "four", count=2)
    assert clusters(yard) == [1, 2, held, last]
    yard.configure("gpus = []\n[history]\nmax_jobs = 1")
    until(lambda: clusters(yard) == [held, last])
    until(lambda: sorted(os.listdir(yard.home / "output")) == ["4.0.err", "4.0.out", "4.1.err", "4.1.out"])
    assert (yard.work / "mine.txt").read_text() == "two\n"
    assert "job 1.0 is no longer kept in history" in yard("show", "1.0", code=1).stderr
    with pytest.raises(UnknownJobError, match="no longer kept"):
        yard.client.run(["true"], after=2)
    with pytest.raises(InputError, match="not an unused, reserved id"):
        yard.client._send([{"id": 2, "ad": {"Cmd": "/bin/true", "Iwd": "/"}}], [], None, [])
    assert done(yard) == last + 1
    until(lambda: clusters(yard) == [held, last + 1])

    # The events and the replies that still tell of dropped jobs must not bring them back as lost ones.
    yard.client.daemon_stop()
    yard.alter_store("UPDATE tallies SET succeeded = 0")
    losses = yard.client.salvage()["losses"]
    assert (losses["saved_jobs"], losses["lost_jobs"], losses["untraced_clusters"]) == (2, [], [])
    assert [ad["ClusterId"] for ad in yard.client.history(where="CompletionDate > 0")] == [last + 1]
    assert "no longer kept" in yard("show", "4", code=1).stderr


def test_age_counts_from_the_end_of_a_job(yard):
    yard.configure('gpus = []\n[history]\nkeep_for = "1s"')
    running = yard.gated("long")
    yard.client.run(["true"])
    until(lambda: clusters(yard) == [running])
    yard.open("long")
    until(
        lambda: (
            not any(yard.query(f"SELECT 1 FROM {table}") for table in (*TABLES, "periods WHERE is_finished"))
        )
    )


def test_what_is_awaited_stays(yard):
    first, slow = done(yard), yard.client.run(["true"], hold=True)
    waiting = yard.client.run(["true"], after=[f"{first}.0", slow])
    failed = done(yard, "false")
    yard.client.rm(yard.sh("true", "--after", failed))
    assert forget(yard, 0) == [1, 2, 3, 4, 5]
    assert forget(yard, 1) == [first, slow, waiting]
    yard.client.release(slow)
    assert yard.client.wait(waiting)["succeeded"]
    assert forget(yard, 1) == []


def test_a_job_stays_while_a_consumer_has_yet_to_read_of_it(yard):
    done(yard)
    yard("events", "--consumer", "slow")
    unread = done(yard, name="wanted")
    assert forget(yard, 1) == [unread]
    assert "terminate" in yard("events", "--consumer", "slow", "--where", 'JobBatchName == "wanted"').stdout
    assert forget(yard, 1) == []


def test_a_failed_job_stays_as_long_as_its_checkpoints(yard):
    script = "[ -e state ] && exit 1; echo 1 > state; exit 85"
    cluster = done(yard, "sh", "-c", script, checkpoint_exit_code=85, checkpoint_files="state")
    (kept,) = yard.client.checkpoints(cluster)
    assert forget(yard, 6) == [cluster]
    assert forget(yard, 8) == []
    assert clusters(yard) == []
    until(lambda: not os.path.exists(kept["path"]))


def test_a_workflow_goes_whole_and_only_once_it_has_finished(yard):
    (yard.work / "a.sub").write_text("executable = /bin/true\nqueue 2\n")
    (yard.work / "b.sub").write_text("executable = /bin/true\nhold = true\nqueue\n")
    (yard.work / "inner.dag").write_text("JOB A a.sub\n")
    (yard.work / "flow.dag").write_text("SUBDAG EXTERNAL A inner.dag\nJOB B b.sub\nPARENT A CHILD B\n")
    flow = int(yard("submit", "flow.dag").stdout)
    (held,) = until(lambda: yard.client.q(where='JobStatus == 5 && DAGNodeName == "B"'))
    assert forget(yard, 1) == [1, 2, 3, 4]
    yard.client.release(held["ClusterId"])
    assert yard.client.wait(flow)["succeeded"]
    assert forget(yard, 1) == []
    assert [table for table in TABLES if yard.query(f"SELECT 1 FROM {table}")] == []
    assert int(yard("submit", "flow.dag").stdout) == 5


def test_a_cluster_that_is_half_deleted_is_gone_and_a_restart_finishes_it(yard):
    cluster = yard.client.run(["true"], count=1200, hold=True)
    yard.client.rm(cluster)
    with stopped(yard) as ledger, ledger.transaction():
        ledger.history.begin_dropping(cluster, time.time())
        forgetting._delete_some(Turn(ledger, Machine(0, 0), time.time()), cluster)
        assert sum(next(ledger.tallies(cluster)).counts) == 700
        with pytest.raises(UnknownJobError, match="no longer kept"):
            known_ids(ledger, [f"{cluster}.1100"])
        page = Page(Query())
        assert page.fill(ledger, mock.Mock())
        assert page.json == "[]"
    assert find_damage(f"{yard.home}/store.db", 0) is None
    assert yard.client.retry(where="true")["changed"] == 0
    until(lambda: not any(yard.query(f"SELECT 1 FROM {table}") for table in (*TABLES, "output_backlog")))


@pytest.mark.parametrize(
    ("line", "said"), [("keep_for = 30", "needs quotes and a unit"), ("max_jobs = 0", "1 or more")]
)
def test_a_limit_that_could_be_a_slip_is_refused(yard, line, said):
    yard.configure(f"[history]\n{line}")
    refusal = yard("run", "--", "true", code=None).stderr
    assert "config.toml:5" in refusal
    assert said in refusal
