import csv
import io
import time

import pytest
from harness import RUNNING, until
from hypothesis import given, settings
from hypothesis import strategies as st
from pools.spools import Spool, cluster, record

from jobyard import InputError
from jobyard.model import timeline
from jobyard.model.exports import as_csv
from jobyard.model.job import State
from jobyard.model.usage import Record

HOUR = 3600
NEW_YEAR = 1767225600  # 2026-01-01 in UTC


def ran(job, start, hours, waited=0, **more):
    end = start + int(hours * HOUR)
    times = {"QDate": start - waited, "JobStartDate": start, "JobCurrentStartDate": start}
    return record(job, time=end, **{**times, "RemoteWallClockTime": float(end - start), **more})


def figures(rows, *names):
    return [tuple(row[name] for name in names) for row in rows]


def test_usage_by_user_batch_and_period(yard, tmp_path):
    spool = Spool(tmp_path / "spool")
    memory = {"RequestMemory": "2 * 500", "ResidentSetSize": 250 * 1024}
    twice = {"JobCurrentStartDate": NEW_YEAR + 30 * HOUR, "LastRemoteWallClockTime": 1.0 * HOUR}
    spool.record(
        ran("1.0", NEW_YEAR - HOUR, 4, 600, RequestCpus=2, RequestGPUs=1, RemoteUserCpu=4.0 * HOUR, **memory),
        ran("2.0", NEW_YEAR, 0.5, 1200, JobBatchName='"=1+1"', ExitCode=1),
        ran("3.0", NEW_YEAR, 3, owner="bob", CompletionDate=NEW_YEAR + 31 * HOUR, **twice),
    )
    yard("attach", "pool", "--schedd", spool.path)

    def usage(**options):
        return yard.client.usage(**{"source": "pool", "timezone": "UTC", **options})

    assert yard.json("usage", "--source", "pool") == usage()
    assert usage()[0] == {
        "owner": "alice",
        "jobs": 2,
        "succeeded": 1,
        "failed": 1,
        "removed": 0,
        "started": 2,
        "wall_hours": 4.5,
        "cpu_hours": 8.5,
        "cpu_hours_used": 4,
        "gpu_hours": 4,
        "wait_hours": 0.5,
        "mean_wait_seconds": 900,
        "memory_requested": 1000,
        "memory_used": 250,
    }
    assert figures(usage(period="day"), "period", "owner", "cpu_hours", "jobs") == [
        ("2025-12-31", "alice", 2, 0),
        ("2026-01-01", "alice", 6.5, 2),
        ("2026-01-01", "bob", 2, 0),
        ("2026-01-02", "bob", 1, 1),
    ]
    for options, expected in (
        ({"period": "week"}, [("2026-W01", 11.5)]),
        ({"period": "month"}, [("2025-12", 2), ("2026-01", 9.5)]),
        ({"period": "year", "timezone": "Europe/Paris"}, [("2026", 11.5)]),
        ({"period": "day", "timezone": "Asia/Kolkata", "since": "2026-01-02"}, [("2026-01-02", 1)]),
        ({"period": "day", "since": "2026-01-01", "until": "20260102"}, [("2026-01-01", 8.5)]),
        ({"period": "hour", "batch": "=1+1"}, [("2026-01-01T00:00+00:00", 0.5)]),
        ({"period": "year", "owner": "bob"}, [("2026", 3)]),
    ):
        assert figures(usage(by=(), **options), "period", "cpu_hours") == expected
    text = yard("usage", "--source", "pool", "--by", "batch", "--csv", text=False).stdout.decode()
    assert figures(csv.DictReader(io.StringIO(text)), "batch", "cpu_hours") == [("", "11"), ("'=1+1", "0.5")]
    for options in ({"by": "colour"}, {"timezone": "Mars"}, {"since": "1h", "until": "2h"}, {"owner": ""}):
        with pytest.raises(InputError):
            usage(**options)

    line = yard.client.timeline(source="pool", since=NEW_YEAR - 2 * HOUR, until=NEW_YEAR + 2 * HOUR)
    assert (line["step"], line["cpus"], line["gpus"]) == (HOUR, [0, 2, 3.5, 3], [0, 1, 1, 1])
    assert (line["waiting"], line["failed"]) == ([0.167, 0.333, 0, 0], [0, 0, 1, 0])


def test_the_yards_own_jobs_count_once_whatever_happens_to_them(yard):
    def counts():
        return figures(yard.client.usage(by="batch"), "batch", "started", "succeeded", "failed", "removed")

    yard.client.wait(yard.sh("test -e mended", "--name", "old"))
    yard.client.rm(yard.sh("true", "--hold", "--count", 2))
    assert counts() == [(None, 0, 0, 0, 2), ("old", 1, 0, 1, 0)]
    (yard.work / "mended").touch()
    yard.client.edit(yard.sh("true", "--hold"), values={"JobPrio": 1})
    yard.reaches(yard.gated("gate", "--cpus", 2), RUNNING)
    yard.client.retry(1)
    yard.client.edit(1, values={"JobBatchName": "new"})
    assert counts() == [(None, 1, 0, 0, 2), ("new", 1, 0, 0, 0)]
    until(lambda: yard.client.usage(by="batch")[0]["cpu_hours"] > 2 / HOUR)
    line = yard.client.timeline(since="1m")
    assert line["using"]["cpus"] == line["capacity"]["cpus"] == 2 and line["counts"]["removed"] == 2
    assert max(line["cpus"]) > 0 and max(line["waiting"]) > 0 and sum(line["finished"]) == 2
    yard.open("gate")
    yard.client.wait(1, 4)
    before = yard.client.usage(by="batch")
    assert counts() == [(None, 1, 1, 0, 2), ("new", 1, 1, 0, 0)]
    assert before[0]["cpu_hours"] == pytest.approx(2 * yard.ad(4)["RemoteWallClockTime"] / HOUR, abs=1e-6)

    submissions = list(yard.client.submissions())
    yard("daemon", "stop")
    yard.alter_store("DELETE FROM usage; INSERT OR REPLACE INTO meta VALUES ('uncharged', 1)")
    until(lambda: yard.client.usage(by="batch") == before)
    assert figures(yard.client.submissions(), "name", "counts") == figures(submissions, "name", "counts")


def test_a_workflows_own_job_counts_neither_in_usage_nor_in_the_overview(yard):
    (yard.work / "held.sub").write_text("executable = /bin/true\nhold = true\nqueue\n")
    (yard.work / "flow.dag").write_text("JOB a held.sub\n")
    yard("submit", "flow.dag", "--wait", code=1)
    assert {state: n for state, n in yard.client.timeline()["counts"].items() if n} == {"held": 1}
    yard.client.release(2)
    yard.client.wait(1)
    assert {state: n for state, n in yard.client.timeline()["counts"].items() if n} == {"succeeded": 1}
    assert figures(yard.client.usage(), "jobs") == [(1,)]


def test_a_pools_job_counts_once_though_the_queue_has_its_id_too(yard, tmp_path):
    spool, submitted = Spool(tmp_path / "spool"), NEW_YEAR - 60
    spool.log(*cluster(1, QDate=submitted, JobCurrentStartDate=NEW_YEAR), "103 1.0 JobStatus 2")
    spool.log(*cluster(2, QDate=NEW_YEAR + 9 * HOUR))
    spool.record(
        ran("1.0", NEW_YEAR, 1, 60, JobStatus=3, RemoveReason='"via condor_rm"'),  # the log is an older copy
        ran("2.0", NEW_YEAR, 2),  # an earlier job with this id
    )
    yard("attach", "pool", "--schedd", spool.path)

    def usage():
        return figures(yard.client.usage(source="pool"), "started", "succeeded", "removed", "wall_hours")

    assert len(yard.client.q(source="pool")) == 2 and usage() == [(2, 1, 1, 3)]
    spool.log("102 1.0")
    until(lambda: len(yard.client.q(source="pool")) == 1)
    assert usage() == [(2, 1, 1, 3)]


def test_usage_outlasts_history(yard):
    yard.configure('gpus = []\n[history]\nkeep_for = "1s"')
    yard.client.wait(yard.sh("true", "--count", 3))
    until(lambda: not list(yard.client.submissions()))
    assert yard.client.submitters() == [] and figures(yard.client.usage(), "succeeded") == [(3,)]
    assert sum(yard.client.timeline(since=time.time() - 60)["finished"]) == 3


@pytest.mark.parametrize("text", ["=a", "+a", "-1", "@a", " =a", "a;=b", "\uff1da", '"=a'])
def test_no_cell_is_a_formula(text):
    [row] = csv.DictReader(io.StringIO(as_csv(["batch"], [{"batch": text}])))
    assert row["batch"].replace("'", "") == text
    assert row["batch"].split(";")[-1].startswith("'")


def test_a_cell_stays_on_its_line():
    assert (
        as_csv(["a", "b"], [{"a": "\t=x\r\n\udcff", "b": 1e-6}]) == 'a,b\r\n"\\t=x\\r\\n\\udcff",0.000001\r\n'
    )


_JOBS = st.lists(st.tuples(st.integers(0, 200), st.integers(0, 80), st.integers(0, 80), st.integers(1, 4)))


@settings(max_examples=60, deadline=None, database=None)
@given(_JOBS, st.sampled_from([10, 30, 60]))
def test_the_timelines_means_are_those_of_counting_each_second(jobs, step):
    changes = timeline.Changes()
    for submitted, waited, length, cpus in jobs:
        start = submitted + waited
        changes.add(Record("a", None, "", State.FAILED, submitted, start + length, ((start, length),), cpus))
    times = range(60, 240, step)
    found = timeline.series(timeline.regrouped((c for c in changes.items() if c[0] >= 60), step), times, 1000)
    for index, first in enumerate(times):
        seconds = range(first, first + step)
        waiting = sum(q <= second < q + w for second in seconds for q, w, _, _ in jobs)
        cpus = sum(c * (q + w <= second < q + w + n) for second in seconds for q, w, n, c in jobs)
        assert found["waiting"][index] == pytest.approx(waiting / step, abs=1e-3)
        assert found["cpus"][index] == pytest.approx(cpus / step, abs=1e-3)
