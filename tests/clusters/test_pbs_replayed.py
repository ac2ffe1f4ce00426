"""A real yard and real jobs, with PBS's commands replayed from recordings."""

import contextlib
import os
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psutil
import pytest
from harness import COMPLETED, HELD, IDLE, REMOVED, RUNNING, kill, lines_of, until
from harness.counting import finish_counter, start_counter
from harness.replayed_pbs import ReplayedPbs

from jobyard.drivers.commands import CommandError, Commands
from jobyard.drivers.pbs.server import Server

_SETTINGS = 'kind = "pbs"\npoll_interval = 0.1\nlost_after = 0.5\n'


@pytest.fixture
def pbs(tmp_path):
    return ReplayedPbs(tmp_path / "pbs").install()


def configure(yard, text=""):
    (yard.home / "config.toml").write_text(
        f'default_engine = "campus"\n[engines.campus]\n{_SETTINGS}{text}\n'
    )


@pytest.fixture
def yard(pbs, make_yard, tmp_path):
    yard = make_yard(tmp_path / "yard")
    yard.env = {name: value for name, value in yard.env.items() if not name.startswith("PBS_")}
    yard.env["PATH"] = f"{pbs.bin}:{yard.env['PATH']}"
    yard.configure()
    configure(yard)
    yield yard
    pbs.set(down=False, frozen=False)
    yard("daemon", "stop")


@pytest.fixture
def start(pbs, yard):
    """Starts a PBS job once it has been submitted, and returns its node's process."""
    nodes = []

    def start(job):
        until(lambda: int(job.partition("[")[0]) in pbs.submissions())
        pbs.show(job, "18[2]" if "[" in job else "12")
        nodes.append(pbs.run(job))
        return nodes[-1]

    yield start
    for node in nodes:
        end(node, signal.SIGKILL)


def end(node, number=signal.SIGTERM):
    """As PBS does: the signal goes to the whole session."""
    if node.poll() is None:
        for process in (psutil.Process(node.pid), *psutil.Process(node.pid).children(recursive=True)):
            with contextlib.suppress(psutil.NoSuchProcess):
                process.send_signal(number)
    node.wait()


def running(yard, start, *options, pbs_job="100"):
    job = yard.gated("g", *options)
    node = start(pbs_job)
    yard.reaches(job, RUNNING)
    return node


def polls(pbs, count=3):
    """Waits for so many more status queries."""
    wanted = len(pbs.calls("qstat")) + count
    until(lambda: len(pbs.calls("qstat")) >= wanted)


def remote_id(yard, job):
    return until(lambda: yard.ad(job).get("EngineJobId"))


def test_a_job_is_translated_explained_and_run(pbs, yard, start):
    configure(yard, 'account = "lab42"\noptions = ["-l", "place=excl"]')
    options = ("--cpus", 2, "--memory", "1GB", "--gpus", 1, "--time", "25h", "--queue", "nightjarq")
    yard.sh("echo $PBS_JOBID; exit 3", *options, "--name", "$(touch hacked)\n#PBS -q x")
    until(lambda: "Insufficient amount of resource: ncpus" in yard.why(1))
    [words] = pbs.calls("qsub")
    sent = " ".join(words)
    assert (
        "-l select=1:ncpus=2:mem=1024mb:ngpus=1 -l walltime=25:00:00 -q nightjarq -A lab42 -l place" in sent
    )
    assert "hacked" not in sent + Path(words[-1]).read_text()
    start("100")
    yard("wait", 1, code=1)
    assert (yard("logs", 1).stdout, yard.ad(1)["ExitCode"]) == ("100\n", 3)


def dry_run(yard, lines):
    (yard.work / "job.sub").write_text(f"executable = /bin/true\n{lines}\nqueue\n")
    return yard("submit", "--dry-run", "job.sub")


def test_a_dry_run_shows_the_sites_translations(pbs, yard):
    table = 'cpus = "ncpus={} mpiprocs={}"\nmemory = ""\ndisk = "scratch={}mb"\ngpus = "-l gpus={}"'
    configure(yard, f'[engines.campus.translate]\n{table}\naccount = "-P {{}}"')
    requests = "request_cpus = 4\nrequest_memory = 1GB\nrequest_disk = 2GB\nrequest_gpus = 2"
    done = dry_run(yard, f"{requests}\nbatch_project = a b")
    assert "-l select=1:ncpus=4:mpiprocs=4:scratch=2048mb -l gpus=2 -P 'a b' -N jobyard." in done.stdout
    assert (done.stderr, pbs.calls("qsub")) == ("", [])


def test_what_cannot_be_honoured_is_said(yard):
    done = dry_run(yard, "request_disk = 1GB\nbatch_extra_submit_args = -lselect=2:ncpus=8")
    assert "RequestDisk is not sent" in done.stderr
    assert "its own requests are not sent" in done.stderr
    assert done.stdout.count("select=1") == 0


def test_options_that_would_lose_the_job_are_refused(yard):
    for words in ("-N x", "-hz", "-J1-3", "-W umask=22,block=true", "x.sh", "-l", "--", "-Y"):
        options = [f"--engine-option={word}" for word in words.split()]
        assert "cannot be passed to campus" in yard("run", *options, "--", "true", code=2).stderr
    assert yard.json("q") == []


def test_the_commands_are_found_through_pbs_conf(pbs, yard):
    yard.env["PATH"] = os.defpath
    yard.env["PBS_CONF_FILE"] = str(conf := yard.work / "pbs.conf")
    os.mkfifo(conf)
    assert "qsub, which is not found" in yard("run", "--", "true", code=None).stderr
    conf.unlink()
    conf.write_text(f"PBS_SERVER=kestrelhead\n#PBS_EXEC=/old\nPBS_EXEC={pbs.folder}/\n")
    conf.chmod(0o644)
    assert remote_id(yard, yard.sh("true")) == "100.kestrelhead"


@pytest.mark.parametrize("history", [True, False])
def test_subjobs_that_show_exit_status_0_have_not_succeeded(pbs, yard, start, history):
    pbs.set(history=history, host="kestrelhead.vantablue.example")
    yard.sh("echo $JOBYARD_PROC >> runs", "--count", 4)
    assert remote_id(yard, "1.3") == "100[3].kestrelhead.vantablue.example"
    pbs.show("100[0]", "18[5]")
    pbs.show("100[3]", None)  # left out of the listing, while its array is there
    start("100[1]")
    yard("wait", "1.1")
    assert "outside jobyard" in yard.reaches("1.0", HELD)["HoldReason"]
    polls(pbs)
    assert [yard.ad(f"1.{proc}")["JobStatus"] for proc in range(4)] == [HELD, COMPLETED, IDLE, IDLE]
    assert (lines_of(yard.work / "runs"), len(pbs.calls("qsub"))) == (["1"], 1)


@pytest.mark.parametrize("history", [True, False])
def test_one_query_follows_all_and_an_unknown_id_is_lost(pbs, yard, start, history):
    pbs.set(history=history)
    node = running(yard, start, "--no-rerun")
    running(yard, start, "--cpus", 2, pbs_job="101")
    polls(pbs)
    assert pbs.calls("qstat")[-1][-2:] == ["100.kestrelhead", "101.kestrelhead"]
    assert sum("-x" in words for words in pbs.calls("qstat")) == 1 or history
    end(node, signal.SIGKILL)
    pbs.show("100", None)
    assert "is no longer known to campus" in yard.reaches(1, HELD)["HoldReason"]
    yard.open("g")
    yard("wait", 2)
    assert yard.events("2.0") == ["submit", "execute", "terminate"]


def test_history_that_is_turned_on_later_is_used(pbs, yard, start):
    pbs.set(history=False)
    node = running(yard, start)
    polls(pbs)
    end(node, signal.SIGKILL)
    pbs.set(history=True)
    pbs.show("100", "4")
    assert "wall-time limit" in yard.reaches(1, HELD)["HoldReason"]


@pytest.mark.parametrize(
    ("like", "changes", "number", "words"),
    [
        ("4", {}, signal.SIGTERM, "stopped at the wall-time limit"),
        ("9", {}, signal.SIGTERM, "outside jobyard (terminated by okonkwo.b@"),
        ("92", {}, signal.SIGKILL, "no receipt (Exit_status 0), so its outcome is unknown"),
        ("4", {"Exit_status": -27}, signal.SIGKILL, "memory"),
        (
            "2",
            {"Exit_status": 97, "run_count": 2},
            signal.SIGKILL,
            "(requeued); it is marked not to be rerun",
        ),
    ],
)
def test_what_pbs_did_is_read_from_its_record(pbs, yard, start, like, changes, number, words):
    end(running(yard, start, "--no-rerun"), number)
    pbs.show("100", like, **changes)
    assert words in yard.reaches(1, HELD)["HoldReason"]


@pytest.mark.parametrize(
    ("walltime", "is_rerun", "words"),
    [("01:00:00", False, "outside jobyard"), ("2", False, "wall-time limit"), ("2", True, "(requeued)")],
)
def test_with_no_history_it_is_read_from_what_the_node_left(pbs, yard, start, walltime, is_rerun, words):
    pbs.set(history=False)
    yard.sh("sleep 1; touch ready; sleep 100", "--no-rerun")
    node = start("100")
    pbs.show("100", "12", **{"Resource_List.walltime": walltime})
    until((yard.work / "ready").exists)
    polls(pbs)
    yard("daemon", "stop")
    end(node)
    if is_rerun:
        start("100").wait()
    pbs.show("100", None)
    yard("daemon", "start")
    assert words in yard.reaches(1, HELD)["HoldReason"]


@pytest.mark.parametrize("history", [True, False])
def test_a_node_that_cannot_start_the_runner_holds_the_job(pbs, yard, start, history):
    pbs.set(history=history)
    configure(yard, 'python = "/no/such/python"')
    yard.sh("true")
    start("100").wait()
    pbs.show("100", "2" if history else None)
    assert "/no/such/python" in yard.reaches(1, HELD)["HoldReason"]


def test_a_requeued_subjob_is_evicted_though_it_looks_as_if_it_never_ran(pbs, yard, start):
    yard.gated("g", "--count", 2)
    node = start("100[0]")
    yard.reaches("1.0", RUNNING)
    end(node)
    pbs.show("100[0]", "18[4]")
    assert until(lambda: pbs.calls("qdel"))[0] == ["100[0].kestrelhead"]
    yard.open("g")
    start("101")
    yard("wait", "1.0")
    assert yard.events("1.0") == ["submit", "execute", "evict", "execute", "terminate"]


def test_a_job_that_pbs_has_suspended_says_so_and_is_deleted_to_hold_it(pbs, yard, start):
    running(yard, start)
    pbs.show("100", "12", job_state="S", substate=43)
    until(lambda: "suspended by PBS" in yard.why(1))
    yard("hold", 1)
    assert until(lambda: pbs.calls("qdel"))[0] == ["100.kestrelhead"]


def test_a_wall_time_kill_resumes_from_the_checkpoint(pbs, yard, start):
    with ThreadPoolExecutor() as pool:
        node = pool.submit(start, "100")
        job = start_counter(yard)
    end(node.result())
    pbs.show("100", "4")
    start("101")
    finish_counter(yard, job)
    assert "wall-time limit of campus" in yard.ad(job)["VacateReason"]


@pytest.mark.parametrize(("fault", "cure"), [("down", False), ("frozen", False), ("cut_at", None)])
def test_a_server_that_gives_no_full_answer_fails_no_job(pbs, yard, start, fault, cure):
    configure(yard, 'timeout = "2s"' if fault == "frozen" else "")
    running(yard, start)
    remote_id(yard, yard.sh("true"))
    pbs.set(**{fault: 300})
    until(lambda: "campus does not answer" in yard.why(2))
    polls(pbs, 1)
    pbs.set(**{fault: cure})
    until(lambda: "does not answer" not in yard.why(2))
    yard.open("g")
    start("101")
    yard("wait", 1, 2)
    assert [yard.events(job) for job in ("1.0", "2.0")] == [["submit", "execute", "terminate"]] * 2


def test_an_empty_answer_with_exit_0_is_no_answer(pbs, yard):
    remote_id(yard, yard.sh("true"))
    pbs.set(cut_at=0)
    until(lambda: "qstat gave no full answer" in yard.why(1))
    assert yard.events("1.0") == ["submit"]


def test_a_submit_while_the_server_is_down_waits_for_it(pbs, yard, start):
    pbs.set(down=True)
    yard.sh("true", "--no-rerun")
    until(lambda: "cannot connect to server" in yard.why(1))
    pbs.set(down=False)
    start("100")
    yard("wait", 1)


@pytest.mark.parametrize("history", [True, False])
def test_a_submit_that_timed_out_is_found_by_its_name(pbs, yard, history):
    configure(yard, 'timeout = "2s"')
    pbs.set(slow_qsub=True, history=history)
    yard.sh("true", "--count", 3)
    assert remote_id(yard, "1.2") == "100[2].kestrelhead"
    assert len(pbs.calls("qsub")) == 1


def test_jobs_are_found_again_after_a_crash_that_damaged_their_list(pbs, yard):
    remote_id(yard, yard.sh("true"))
    kill(yard.manager_pid())
    [roster] = yard.home.glob("spool/engine-*/pbs-jobs.json")
    roster.write_text('{"format": 1, "jobs": [[')
    pbs.show("100", "13")
    until(lambda: "held by PBS" in yard.why(1))
    assert (len(pbs.calls("qsub")), len(pbs.calls("qselect"))) == (1, 1)


def test_what_pbs_refuses_is_held_with_its_words(pbs, yard):
    refusals = {
        "unknown_queue": "Unknown queue",
        "unknown_resource": "Resource_List.bogus",
        "hook_reject": "budget exhausted",
        "acl_denied": "Unauthorized Request",
        "as_root": "Bad UID",
        "resources_max": "violates queue and/or server resource limits",
        "array_not_rerunnable": "non-rerunable Array Job",
    }
    for error, words in refusals.items():
        pbs.set(qsub=f"qsub_{error}")
        reason = yard.reaches(yard.sh("true"), HELD)["HoldReason"]
        assert words in reason
        assert "usage" not in reason


@pytest.mark.parametrize(("error", "words"), [("max_queued", "per-user limit"), ("array_size", "size limit")])
def test_a_full_queue_is_waited_for(pbs, yard, error, words):
    pbs.set(qsub=f"qsub_{error}")
    yard.sh("true", "--count", 2)
    until(lambda: words in yard.why("1.0"))
    pbs.set(qsub=None)
    remote_id(yard, "1.0")
    assert yard.events("1.0") == ["submit"]


def test_the_sites_limits_are_kept_to(pbs, yard):
    pbs.set(queues=["max_array_size = 3", "resources_max.walltime = 01:00:00"])
    yard.sh("true", "--count", 7)
    remote_id(yard, "1.6")
    arrays = [words[words.index("-J") + 1] if "-J" in words else "" for words in pbs.calls("qsub")]
    assert arrays == ["0-2", "0-2", ""]
    assert "the limit there is 1h" in yard.reaches(yard.sh("true", "--time", "2h"), HELD)["HoldReason"]


@pytest.mark.parametrize("error", [None, "qdel_unknown", "qdel_finished"])
def test_rm_deletes_subjobs_and_then_the_whole_array(pbs, yard, error):
    pbs.set(qdel=error)
    yard.sh("true", "--count", 3)
    remote_id(yard, "1.2")
    yard("rm", "1.1")
    assert until(lambda: pbs.calls("qdel"))[0] == ["100[1].kestrelhead"]
    pbs.show("100[1]", "18[5]")
    polls(pbs)
    assert "does not answer" not in yard.why("1.0")
    yard("rm", 1)
    until(lambda: ["100[].kestrelhead"] in pbs.calls("qdel"))
    yard.reaches("1.2", REMOVED)


def test_an_id_given_out_again_is_left_alone_but_a_renamed_job_is_ours(pbs, yard):
    remote_id(yard, yard.sh("true"))
    pbs.show("100", "13", Job_Name="renamed", Submit_arguments=" ".join(pbs.calls("qsub")[0]))
    until(lambda: "held by PBS" in yard.why(1))
    pbs.show("100", "1", Job_Name="caf\udce9")
    until(lambda: yard.ad(1).get("EngineJobId") == "101.kestrelhead")
    pbs.show("101", "15", Job_Name="another")
    yard("rm", 1)
    remote_id(yard, yard.sh("true"))
    polls(pbs)
    assert not {"100.kestrelhead", "101.kestrelhead"} & {job for ids in pbs.calls("qdel") for job in ids}


def test_a_job_that_has_gone_needs_no_signal_but_other_failures_count(pbs):
    server = Server(Commands({"PATH": str(pbs.bin)}, 30))
    for error in ("qsig_queued", "qsig_finished", "qsig_unknown"):
        pbs.set(qsig=error)
        server.tell(["qsig"], [str(number) for number in range(201)])
    assert list(map(len, pbs.calls("qsig"))) == [200, 1] * 3
    for error, words in (("qdel_other_user", "Unauthorized"), ("qdel_down", "Connection refused")):
        pbs.set(qdel=error)
        with pytest.raises(CommandError, match=words):
            server.tell(["qdel"], ["100"])
