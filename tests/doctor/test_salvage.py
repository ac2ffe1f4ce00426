"""`jobyard doctor --salvage` on real yards."""

import os
import resource
import subprocess
import sys

import pytest
from doctor.damage import FRAME, PAGE, crash, execute, finding, store_files, zero, zero_page
from harness import COMPLETED, HELD, IDLE, REMOVED, RUNNING, is_alive, lines_of, until

from jobyard.store.indexing import COLUMNS
from jobyard.store.salvage_rows import COLUMN_COUNTS


def salvage(yard):
    return yard.json("doctor", "--salvage")["losses"]


def finished_jobs(yard, count=200):
    cluster = yard.sh("true", "--count", count)
    yard("wait", cluster)
    return cluster


def assert_usable(yard, next_cluster):
    assert yard.sh("true") == next_cluster
    yard("wait", next_cluster)
    yard("q")
    yard("history")
    assert finding(yard, "store")["level"] == "ok"


def test_a_sound_store_is_left_alone(yard):
    assert "nothing to do" in yard("doctor", "--salvage").stdout
    assert os.listdir(yard.home) == ["config.toml"]
    finished_jobs(yard, 1)
    manager = yard.manager_pid()
    assert yard.json("doctor", "--salvage")["damage"] is None
    assert yard.manager_pid() == manager


def test_salvage_knows_every_table(yard):
    yard("daemon", "start")
    tables = dict(yard.query("SELECT name, ncol FROM pragma_table_list WHERE name NOT LIKE '%schema'"))
    del tables["dependents"]  # made afresh
    del tables["intakes"]  # dropped: all the jobs of such a cluster enter the queue
    for name in ("periods", "submissions", "submission_parts", "submitters", "usage", "timeline", "arrivals"):
        del tables[name]  # worked out from the jobs
    del tables["dropping"], tables["output_backlog"]  # the rest of a dropped cluster is deleted at once
    tables["jobs"] -= len(COLUMNS)
    assert tables == COLUMN_COUNTS


HARMLESS = {
    "header": lambda yard: zero(yard.home / "store.db", 0),
    "root": lambda yard: zero_page(yard, "jobs", "internal"),
    "index": lambda yard: zero_page(yard, "jobs_in_history", "leaf"),
    "tallies": lambda yard: execute(yard, "UPDATE tallies SET succeeded = 7"),
}


@pytest.mark.parametrize("harm", HARMLESS.values(), ids=HARMLESS)
def test_no_job_is_lost_with_a_page_that_has_none(yard, harm):
    finished_jobs(yard)
    history = yard.json("history")
    yard("daemon", "stop")
    harm(yard)
    files = store_files(yard.home)
    assert f"{yard.home}/store.db is damaged" in finding(yard, "store", code=3)["message"]
    assert (
        "Saved 200 jobs and 600 events.\nLost no job.\nLost 0 events." in yard("doctor", "--salvage").stdout
    )
    (kept,) = yard.home.glob("damaged-*")
    assert store_files(kept) == files
    assert yard.json("history") == history
    assert_usable(yard, 2)


def test_lost_jobs_are_named_and_do_not_count_as_successes(yard):
    blocker = yard.sh("true", "--hold")
    cluster = finished_jobs(yard)
    dependent = yard.sh("true", "--after", cluster, "--after", blocker)
    yard("daemon", "stop")
    zero_page(yard, "jobs", "leaf", 2)
    losses = salvage(yard)
    lost = [ad for ad in yard.json("history") if ad["JobStatus"] == REMOVED]
    procs = sorted(ad["ProcId"] for ad in lost)
    assert losses["lost_jobs"] == [f"2.{procs[0]}-2.{procs[-1]}"]
    assert losses["lost_job_count"] == len(lost) == 202 - losses["saved_jobs"]
    assert "outcome is unknown" in yard.why(f"2.{procs[0]}")
    yard("wait", cluster, code=1)
    assert yard.ad(dependent)["JobStatus"] == HELD
    assert "never run" in yard("retry", f"2.{procs[0]}").stderr
    assert_usable(yard, 4)


def test_waiting_jobs_still_follow_their_prerequisites(yard):
    first = yard.sh("true", "--hold")
    second = yard.sh("true", "--after", first)
    yard("daemon", "stop")
    zero_page(yard, "dependents", "leaf")
    assert salvage(yard)["held_jobs"] == []
    assert yard.ad(second)["JobStatus"] == IDLE
    yard("release", first)
    yard("wait", second)


def test_running_jobs_survive_and_keep_their_exit_codes(yard):
    ends_later, ends_meanwhile = yard.gated("a", then="exit 7"), yard.gated("b", then="exit 9")
    waiting = yard.gated("c")
    yard.reaches(ends_later, RUNNING)
    pid = yard.reaches(ends_meanwhile, RUNNING)["JobPid"]
    yard("daemon", "stop")
    zero(yard.home / "store.db", 0)
    yard.open("b")
    until(lambda: not is_alive(pid))
    assert salvage(yard)["held_jobs"] == []
    assert yard.reaches(ends_meanwhile, COMPLETED)["ExitCode"] == 9
    yard.open("a")
    yard.open("c")
    assert yard.reaches(ends_later, COMPLETED)["ExitCode"] == 7
    yard("wait", waiting)
    assert [yard.starts(gate) for gate in "abc"] == [["1.0"], ["2.0"], ["3.0"]]


def test_a_running_manager_is_replaced(yard):
    finished_jobs(yard)
    job = yard.gated("a", then="exit 7")
    yard.reaches(job, RUNNING)
    yard("daemon", "restart")
    manager = yard.manager_pid()
    zero_page(yard, "events", "leaf", 1)
    losses = salvage(yard)
    assert losses["lost_events"] == 602 - losses["saved_events"] > 0
    assert yard.manager_pid() not in (None, manager)
    yard.open("a")
    assert yard.reaches(job, COMPLETED)["ExitCode"] == 7


def test_jobs_whose_command_is_lost_keep_their_outcomes_and_never_start(yard):
    yard.env["PAD"] = "x" * 3 * PAGE
    yard.gated("a", "--count", 3, then="exit 7")
    yard.reaches("1.1", RUNNING)
    yard("daemon", "stop")
    zero_page(yard, "clusters", "overflow")
    losses = salvage(yard)
    assert (losses["lost_commands"], losses["held_jobs"]) == (["1"], ["1.2"])
    assert "submitted again" in yard.why("1.2")
    yard.open("a")
    assert yard.reaches("1.1", COMPLETED)["ExitCode"] == 7
    assert "never run" in yard("release", "1.2").stderr
    assert_usable(yard, 2)


@pytest.mark.parametrize("harm", [os.unlink, lambda path: os.truncate(path, 0)], ids=["missing", "empty"])
def test_with_no_store_at_all_ids_are_not_reused_and_running_jobs_go_on(yard, harm):
    finished_jobs(yard, 3)
    job = yard.gated("a", then="exit 7")
    yard.reaches(job, RUNNING)
    yard("daemon", "stop")
    ((last_seq,),) = yard.query("SELECT max(seq) FROM events")
    harm(yard.home / "store.db")
    assert "jobyard doctor" in yard("q", code=3).stderr
    losses = salvage(yard)
    assert (losses["untraced_clusters"], losses["lost_jobs"]) == (["1"], ["2.0"])
    assert losses["more_events_may_be_lost"]
    yard.reaches(job, RUNNING)
    yard.open("a")
    assert yard.reaches(job, COMPLETED)["ExitCode"] == 7
    assert_usable(yard, 3)
    assert yard.query("SELECT min(seq) FROM events")[0][0] > last_seq


def test_commits_after_a_damaged_frame_of_the_log_are_saved(yard):
    for _ in range(4):
        finished_jobs(yard, 2)
    history = yard.json("history")
    crash(yard)
    log = yard.home / "store.db-wal"
    content = log.read_bytes()
    pages = [content[offset : offset + 4] for offset in range(32, len(content), FRAME)]
    # A later frame replaces this one, so all can be saved.
    frame = next(n for n in range(len(pages) // 2, len(pages)) if pages[n] in pages[n + 1 :])
    zero(log, 32 + frame * FRAME + 24, 1000)
    assert "write-ahead log" in finding(yard, "store", code=3)["message"]
    assert salvage(yard)["lost_jobs"] == []
    assert yard.json("history") == history
    assert_usable(yard, 5)


def test_a_job_that_ran_in_lost_commits_does_not_run_again(yard):
    first = yard.gated("a", "--cpus", 2, then="exit 7")
    second, third = yard.sh("echo ran >> second", "--cpus", 2), yard.gated("c", "--cpus", 2, then="exit 9")
    yard.reaches(first, RUNNING)
    log = yard.home / "store.db-wal"
    size = log.stat().st_size
    yard.open("a")
    yard.reaches(third, RUNNING)
    crash(yard)
    os.truncate(log, size + FRAME // 2)
    assert "write-ahead log" in finding(yard, "store", code=3)["message"]
    assert salvage(yard)["held_jobs"] == [f"{second}.0"]
    assert yard.ad(first)["ExitCode"] == 7
    assert "may already have run" in yard.why(second)
    yard.open("c")
    assert yard.reaches(third, COMPLETED)["ExitCode"] == 9
    assert_usable(yard, 4)
    assert (yard.starts("a"), lines_of(yard.work / "second"), yard.starts("c")) == (["1.0"], ["ran"], ["3.0"])


def test_a_log_that_is_gone_without_trace_is_noticed_by_the_ids(yard):
    early = yard.sh("true", "--hold")
    yard("daemon", "restart")
    yard("release", early)
    yard("wait", early, yard.sh("true"))
    crash(yard)
    for suffix in ("-wal", "-shm"):
        os.unlink(f"{yard.home}/store.db{suffix}")
    assert "ids up to 2" in finding(yard, "store", code=3)["message"]
    losses = salvage(yard)
    assert (losses["held_jobs"], losses["untraced_clusters"]) == (["1.0"], ["2"])
    assert_usable(yard, 3)


def test_rows_on_free_pages_do_not_come_back(yard):
    yard.sh("true", "--hold", "--count", 2000)
    yard("daemon", "stop")
    # Writing the rows afresh, and shorter, frees pages that still hold their old versions.
    execute(yard, "UPDATE jobs SET state = 0, attrs = json_object('Pad', hex(zeroblob(100)))")
    execute(
        yard,
        """CREATE TEMP TABLE keys AS SELECT key FROM jobs; DELETE FROM jobs;
           INSERT INTO jobs (key, state, priority, attrs) SELECT key, 3, 0, '{}' FROM keys""",
    )
    assert yard.query("PRAGMA freelist_count") > [(10,)]
    zero_page(yard, "jobs", "internal")
    assert salvage(yard)["held_jobs"] == []
    assert yard.query("SELECT state, attrs, count(*) FROM jobs GROUP BY 1, 2") == [(3, "{}", 2000)]


def test_a_second_salvage_does_not_count_the_first_one_s_losses(yard):
    finished_jobs(yard)
    yard("daemon", "stop")
    zero_page(yard, "sqlite_sequence", "leaf")
    assert salvage(yard)["more_events_may_be_lost"]
    assert_usable(yard, 2)
    yard("daemon", "stop")
    zero_page(yard, "jobs", "internal")
    losses = salvage(yard)
    assert (losses["lost_events"], losses["more_events_may_be_lost"]) == (0, False)
    assert len(list(yard.home.glob("damaged-*"))) == 2


DIE_AT_RENAME = """
import os, sys
from jobyard.doctor.salvage import salvage
from jobyard.yard import Yard
renames = iter(range(int(sys.argv[1])))
sys.addaudithook(lambda event, _: event == "os.rename" and next(renames, None) is None and os._exit(9))
salvage(Yard())
"""


@pytest.mark.parametrize("renames", range(4))
def test_a_salvage_that_is_killed_can_be_run_again(yard, renames):
    finished_jobs(yard, 5)
    history = yard.json("history")
    crash(yard)
    zero(yard.home / "store.db-wal", 0, 32)
    files = store_files(yard.home)
    killed = subprocess.run([sys.executable, "-B", "-c", DIE_AT_RENAME, str(renames)], env=yard.env)
    assert killed.returncode == 9
    assert "--salvage" in finding(yard, "store", code=3)["remedy"]
    if renames:
        assert "jobyard doctor" in yard("q", code=3).stderr
    assert salvage(yard)["saved_jobs"] == 5
    (kept,) = yard.home.glob("damaged-*")
    assert store_files(kept) == files
    assert yard.json("history") == history


def test_with_no_room_for_a_new_store_nothing_changes(yard):
    finished_jobs(yard)
    yard("daemon", "stop")
    zero(yard.home / "store.db", 0)
    files, names = store_files(yard.home), sorted(os.listdir(yard.home))
    limit = (25 * PAGE, 25 * PAGE)
    done = yard(
        "doctor", "--salvage", code=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, limit)
    )
    assert "make room" in done.stderr
    assert (store_files(yard.home), sorted(os.listdir(yard.home))) == (files, names)
    assert salvage(yard)["saved_jobs"] == 200


def test_a_store_of_a_newer_format_is_not_salvaged(yard):
    finished_jobs(yard, 1)
    yard("daemon", "stop")
    execute(yard, "PRAGMA user_version = 999")
    assert finding(yard, "store", code=3)["remedy"] == "upgrade jobyard"
    assert "upgrade jobyard" in yard("doctor", "--salvage", code=3).stderr
