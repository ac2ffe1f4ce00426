"""`attach --schedd`, and the commands that then read the pool's jobs."""

import os
import threading

import pytest
from harness import kill, until
from pools.spools import FLEETING, RECORDED, ads_of, cluster, exactly, ids, record

import jobyard


def listed(yard, command, *words):
    return yard.json(command, "--source", "pool", *words)


def totals(yard):
    (source,) = yard.client.sources()
    return source["jobs"]


def test_the_commands_give_what_htcondors_gave(yard):
    done = yard("attach", "pool", "--schedd", RECORDED / "after", "--history", RECORDED / "history/history")
    assert "5 jobs in its queue and 19 in its history" in done.stderr
    queue = ads_of((RECORDED / "after/condor_q.json").read_text())
    history = ads_of((RECORDED / "history/condor_history.json").read_text())
    assert exactly(listed(yard, "q"), FLEETING) == exactly(queue, FLEETING)
    assert exactly(listed(yard, "history")) == exactly(history)
    assert listed(yard, "history", "--where", "ExitCode == 3") == [
        a for a in history if a.get("ExitCode") == 3
    ]
    for words in ("exit 0", "sleep"):
        found = listed(yard, "history", "--where", f'Args == "{words}" && JobUniverse == 5')
        assert found and found == [ad for ad in history if ad["Args"] == words]
    assert listed(yard, "history", "2.1") == [ad for ad in history if ids([ad]) == ["2.1"]]
    assert listed(yard, "show", history[0]["GlobalJobId"]) == history[0]
    (late,) = [ad for ad in history if not ad["GlobalJobId"].endswith(f"#{ad['QDate']}")]
    assert listed(yard, "show", late["GlobalJobId"]) == late
    assert listed(yard, "history", late["GlobalJobId"]) == [late]
    assert "condor_release 1.0" in yard("why", "1.0", "--source", "pool").stdout
    assert "exited with code 3" in yard("why", "4.1", "--source", "pool").stdout
    assert "history --source pool" in yard("show", "99.0", "--source", "pool", code=1).stderr
    assert "sleepers" in yard("q", "--source", "pool").stdout
    assert yard.json("q") == yard.json("history") == []


def test_ads_may_lack_anything_and_hold_anything(yard, spool):
    odd = dict.fromkeys(("Cmd", "Owner", "QDate", "Args", "JobBatchName", "EnteredCurrentStatus"), "{ 1 }")
    odd |= dict.fromkeys(
        ("RequestCpus", "ExitCode", "RemoteWallClockTime", "JobCurrentStartDate"), '"\x1b[2J"'
    )
    spool.log("101 1.0 Job Machine", *cluster(2, 2, **odd), "103 2.1 JobStatus 6")
    spool.record("A = 1\n*** ClusterId = 3 ProcId = 0\n", record("4.0", **odd), record("4.1", QDate=10**17))
    yard.client.attach("pool", schedd=spool.path)
    assert ids(listed(yard, "q", "--where", "JobStatus == 6")) == ["2.1"]
    commands = [["q"], ["q", "1", "2"], ["history"], ["show", "2.1"], ["show", "3.0"]]
    for words in commands + [["why", job] for job in "1234"]:
        printed = yard(*words, "--source", "pool").stdout
        assert printed and "\x1b" not in printed


def test_what_a_listing_shows_can_be_fetched_while_jobs_pass_into_history(yard, spool):
    count = 60
    spool.log(*cluster(1, count))
    yard.client.attach("pool", schedd=spool.path)
    for proc in range(count):
        steps = (spool.record, record(f"1.{proc}")), (spool.log, f"102 1.{proc}")
        for write, text in steps if proc % 2 else reversed(steps):
            write(text)
            assert yard.client.show(f"1.{proc}", source="pool")["ProcId"] == proc
            assert len(list(yard.client.jobs(source="pool", attrs=["ProcId"]))) == count
        if proc % 20 == 0:
            spool.rotate()
    until(lambda: [ad["JobStatus"] for ad in listed(yard, "history")] == [4] * count)


def test_it_goes_on_after_the_manager_is_killed_in_an_import_and_detach_leaves_nothing(yard, spool):
    count = 6000
    spool.log(*cluster(9))
    yard.client.attach("pool", schedd=spool.path)
    records = [record(f"{1 + n % 7}.{n}", Pad=f'"{"x" * 2000}"') for n in range(count)]
    writer = threading.Thread(target=spool.record, args=records)
    writer.start()
    until(lambda: totals(yard)["finished"])
    kill(yard.manager_pid())
    writer.join()
    spool.compact(*cluster(10))
    until(lambda: totals(yard) == {"queued": 1, "finished": count + 1})
    assert len(listed(yard, "history", "--attrs", "ProcId")) == count + 1
    before = {path: path.stat().st_mtime_ns for path in spool.path.iterdir()}
    yard("detach", "pool")
    until(lambda: not list((yard.home / "sources").iterdir()))
    assert {path: path.stat().st_mtime_ns for path in spool.path.iterdir()} == before
    assert "no source named" in yard("q", "--source", "pool", code=2).stderr


@pytest.mark.parametrize("start", [0, 8192])
def test_a_damaged_copy_is_made_again(yard, spool, start):
    spool.record(record("1.0"))
    yard.client.attach("pool", schedd=spool.path)
    yard.client.daemon_stop()
    for path in (yard.home / "sources").iterdir():
        data = path.read_bytes()
        path.write_bytes(data[:start].ljust(len(data), b"x"))
    until(lambda: yard("show", "1.0", "--source", "pool", code=None).returncode == 0)


def test_paths_need_not_be_text_and_may_name_the_log(yard, spool):
    spool.log(*cluster(1))
    os.rename(spool.path, os.fsencode(yard.work) + b"/sp\xffool*")
    yard("attach", "pool", "--schedd", b"sp\xffool*/job_queue.log")
    assert ids(listed(yard, "q")) == ["1.0"]
    assert "pool" in yard("list", "sources", text=False).stdout.decode(errors="replace")


def test_what_cannot_be_done_is_refused(yard, spool):
    attach = yard.client.attach
    for options, cause in (
        ({"schedd": yard.work / "nowhere"}, "No such file"),
        ({"schedd": yard.work}, "has no job_queue.log"),
        ({"schedd": __file__}, "neither a spool"),
        ({"schedd": ""}, "empty"),
        ({"schedd": spool.path, "history": spool.path}, "is a directory"),
        ({"schedd": spool.path, "history": "/no/where"}, "No such file"),
        ({"schedd": spool.path, "logs": "*.log"}, "either"),
        ({"logs": "*.log", "history": "h"}, "goes with a schedd"),
    ):
        with pytest.raises(jobyard.InputError, match=cause):
            attach("pool", **options)
    assert yard.client.sources() == []
    assert attach("pool", schedd=spool.path)["kind"] == attach("pool", schedd=spool.path)["kind"] == "schedd"
    with pytest.raises(jobyard.InputError, match="already"):
        attach("pool", schedd=spool.path, history=yard.work / "history")
    yard("attach", "logs", "--logs", "*.log")
    assert "events and no jobs" in yard("q", "--source", "logs", code=2).stderr
    assert "jobs and no events" in yard("events", "--source", "pool", code=2).stderr
    assert "read-only" in yard("rm", "1", "--source", "pool", code=2).stderr
    assert "no file" in yard("attach", "more", "--schedd", spool.path, "--history", "later").stderr


def test_a_submissions_command_has_the_words_that_were_quoted(yard, spool):
    spool.record(record("1.0", Arguments="\"-c 'a b'\""), record("2.0", Arguments='"it\'s open"'))
    yard("attach", "pool", "--schedd", spool.path)
    commands = [each["command"] for each in yard.client.submissions(source="pool")]
    assert commands == [["work", "it's", "open"], ["work", "-c", "a b"]]


def test_a_global_id_tells_apart_two_jobs_with_one_id(yard, spool):
    names = {when: f"ap#1.0#{when}" for when in (1000, 2000)}
    for when, name in names.items():
        spool.record(record("1.0", QDate=when, GlobalJobId=f'"{name}"', ExitCode=when // 1000))
    yard("attach", "pool", "--schedd", spool.path)
    assert len(listed(yard, "history")) == 2
    for when, name in names.items():
        assert yard.client.show(name, source="pool")["QDate"] == when
        assert f"code {when // 1000}" in yard.client.why(name, source="pool")[0]["reason"]
    with pytest.raises(jobyard.UnknownJobError, match="another time"):
        yard.client.show("ap#1.0#3000", source="pool")
