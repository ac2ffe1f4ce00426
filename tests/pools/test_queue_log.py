"""Following job_queue.log."""

import shutil

import pytest
from pools.spools import FLEETING, NOT_LOGGED, RECORDED, ads_of, cluster, exactly, ids, record

from jobyard.model.ids import JobId


def test_a_compacted_log_gives_what_condor_q_printed(spool, copy):
    shutil.copy(RECORDED / "after/job_queue.log", spool.path)
    expected = ads_of((RECORDED / "after/condor_q.json").read_text())
    assert exactly(copy.queue(), FLEETING) == exactly(expected, FLEETING)
    assert copy.warnings == []


def test_a_log_read_as_it_grows_gives_what_it_gives_at_once_and_then_follows_its_compaction(spool, copy):
    data = (RECORDED / "before/job_queue.log").read_bytes()
    spool.queue_log.write_bytes(b"")
    for start in range(0, len(data), 211):
        spool.append(spool.queue_log, data[start : start + 211])
        assert all({"Cmd", "JobStatus", "GlobalJobId"} <= ad.keys() for ad in copy.queue())
    expected = ads_of((RECORDED / "before/condor_q.json").read_text())
    assert ids(copy.queue()) == ids(expected)
    # The schedd had not yet flushed how the attempts of cluster 1 ended.
    assert exactly(copy.queue()[2:], NOT_LOGGED) == exactly(expected[2:], NOT_LOGGED)
    assert {job: ad["JobStatus"] for ad in copy.history() for job in ids([ad])} == {
        "2.0": 3,
        "4.0": 4,
        "4.1": 4,
    }
    grown = copy.queue()
    copy.restart()
    assert exactly(copy.queue()) == exactly(grown)
    shutil.copy(RECORDED / "after/job_queue.log", spool.path / "new")
    (spool.path / "new").rename(spool.queue_log)
    assert exactly(copy.queue(), FLEETING) == exactly(expected, FLEETING)


def test_an_unfinished_transaction_or_line_is_invisible(spool, copy):
    *opening, commit = cluster(1)
    spool.log(*opening)
    assert copy.queue() == []
    spool.append(spool.queue_log, f"{commit}\n103 1.0 JobPrio 1")
    assert "JobPrio" not in copy.queue()[0]
    spool.log("2", "105 ", "102 1.0", "105 ", "103 1.0 Seen true", "106 #a comment")
    assert [(ad["JobPrio"], ad["Seen"]) for ad in copy.queue()] == [(12, True)]


def test_a_transaction_that_died_with_its_schedd_stays_invisible(spool, copy):
    spool.log(*cluster(1), *cluster(2)[:-1])
    copy.catch_up()
    spool.compact(*cluster(1)[1:-1], "106 ")
    assert ids(copy.queue()) == ["1.0"] and copy.history() == []


def test_jobs_inherit_from_their_cluster_whenever_it_comes_or_changes(spool, copy):
    spool.log("101 7.0 Job Machine", "101 7.10 Job Machine", "103 7.10 requestmemory 64")
    assert ids(copy.queue()) == ["7.0", "7.10"]
    spool.log("101 07.-1 Job Machine", "103 07.-1 RequestMemory 32", '103 07.-1 JobBatchName "a"')
    assert [(ad["RequestMemory"], ad["MyType"]) for ad in copy.queue()] == [(32, "Job"), (64, "Job")]
    spool.record(record("7.3"))
    copy.catch_up()
    spool.log("104 7.10 RequestMemory", "103 07.-1 RequestMemory 8", "104 07.-1 JobBatchName")
    assert [(ad["RequestMemory"], ad.get("JobBatchName")) for ad in copy.queue()] == [(8, None), (8, None)]
    assert "RequestMemory" not in copy.history()[0]
    assert [(tally.batch, sum(tally.counts)) for tally in copy.mirror.tallies(7)] == [("", 3)]


def test_what_is_no_job_is_passed_over(spool, copy):
    for key in ("0.0", "0.2", "1.-2", "1.-100", "02.-1", "x", "99999999999.0"):
        spool.log(f"101 {key} Job Machine", f"103 {key} JobStatus 1")
    spool.log("103 5.0 JobStatus 1", "102 6.0")
    assert copy.queue() == copy.history() == copy.warnings == []


def test_a_malformed_record_is_left_out_with_its_line_but_not_its_text(spool, copy):
    spool.log(*cluster(1), "103 1.0 A hunter2 +", "999 1.0", "103 1.0 B " + "9" * (9 << 20), "103 1.0 C 3")
    (ad,) = copy.queue()
    assert ad["C"] == 3 and not {"A", "B"} & ad.keys()
    line = 2 + len(cluster(1)) + 1
    assert copy.warnings == [
        f"{spool.queue_log}:{line}: a malformed or overlong record is left out, and so are 2 more"
    ]


@pytest.mark.parametrize("how", ["renamed", "in place", "unseen"])
def test_a_compaction_is_followed(spool, copy, how):
    spool.log(*cluster(1, 3), *cluster(2))
    copy.catch_up()
    spool.record(record("1.0"))
    lines = [line for line in cluster(1, 3)[1:-1] if " 1.0 " not in line] + cluster(3, 9)[1:-1]
    if how == "in place":
        spool.queue_log.write_text("\n".join(["107 2 CreationTimestamp 1000", *lines, ""]))
    else:
        spool.compact(*lines)
    if how == "unseen":
        copy.restart()
    assert ids(copy.queue()) == ["1.1", "1.2", *(f"3.{proc}" for proc in range(9))]
    lost, ended = copy.history()
    assert ids([lost, ended]) == ["2.0", "1.0"] and "no record of its end" in lost["RemoveReason"]
    assert copy.mirror.totals() == {"queued": 11, "finished": 2}


def test_a_compaction_costs_only_what_it_changed(spool, copy):
    spool.log(*cluster(1, 50))
    copy.catch_up()
    spool.compact(*reversed([line for line in cluster(1, 50) if line.startswith("101")]), *cluster(1, 50))
    spool.log("103 1.7 JobStatus 5")
    assert copy.catch_up() == 1


def test_a_large_change_comes_in_parts(spool, copy):
    spool.log(*cluster(1, 300), *(f'103 1.{proc} Note "{"x" * 20_000}"' for proc in range(300)))
    assert len(copy.queue()) == 300 == sum(copy.mirror.counts(JobId(1)))


def test_a_missing_log_is_a_problem_until_it_is_back(spool, copy):
    spool.log(*cluster(1))
    copy.catch_up()
    spool.queue_log.unlink()
    assert ids(copy.queue()) == ["1.0"] and "job_queue.log cannot be read" in copy.problem
    spool.compact(*cluster(1), *cluster(2))
    assert ids(copy.queue()) == ["1.0", "2.0"] and copy.problem is None
