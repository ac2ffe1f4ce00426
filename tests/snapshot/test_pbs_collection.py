"""What a snapshot holds of a replayed PBS site, and what its summary says."""

import gzip
import hashlib
import json
import os
import shlex
import stat
import subprocess
import tarfile
import time
from pathlib import Path

import pytest
from harness import Yard, is_alive, lines_of, until
from snapshot.support import SITE, PbsSite, contents, entries, layout_of_pbs_snapshot

import jobyard
from jobyard.snapshot.collect import pbs, pbs_review
from jobyard.snapshot.collect.table import Gathered
from jobyard.snapshot.manifest import Entry

ASKED_FOR = [
    *(f"qstat {flags}".strip() for flags in ("", "-f", "-t", "-tf", "-x", "-xf", "-ns", "-Bf", "-Qf")),
    *(f"qstat {flags} -F {form}" for flags in ("-f", "-fx") for form in ("dsv", "json")),
    *(f"pbsnodes -{flags}" for flags in ("a", "av", "aS", "avS", "aSj", "avSj", "aFdsv", "avFdsv")),
    *(f"qmgr -c 'print {what}'" for what in ("server", "node @default", "sched")),
    *(f"qmgr -c '{what}'" for what in ("p q @default", "p h @default", "p r", "list pbshook")),
    *("pbs_rstat", "pbs_rstat -f", "pbs_probe -v", "pbs_hostn -v kestrelhead"),
]


def day(ago):
    year, month, today = time.localtime()[:3]
    return time.strftime(
        "%Y%m%d", time.localtime(time.mktime((year, month, today - ago, 12, 0, 0, 0, 0, -1)))
    )


@pytest.fixture(scope="module")
def taken(tmp_path_factory):
    folder = tmp_path_factory.mktemp("up")
    site = PbsSite(folder / "site")
    site.write("mom_priv/config.d/gpus", "$configversion 2\n")
    site.write("sched_priv_night/sched_config", "strict_ordering: true\n")
    site.write(f"sched_logs_night/{site.today}", "night\n")
    site.write("datastore/pg_log/pbs_dataservice_log.Mon", "older PostgreSQL\n")
    for name in ("server_logs", "server_priv/accounting"):
        site.write(f"{name}/{day(1)}.gz", gzip.compress(b"yesterday\n"))
        site.write(f"{name}/{day(9)}", "long ago\n")
    os.utime(site.write("datastore/log/pbs_dataservice_log.Tue", "long ago\n"), (1, 1))
    (folder / "work").mkdir()
    yard = Yard(folder / "yard", folder / "work")
    yard.env |= site.env
    done = yard("snapshot", "--system", "pbs", "--days", "3", umask=0)
    archive = yard.work / done.stdout.strip()
    return site, yard, archive, contents(archive), done


@pytest.fixture
def take(tmp_path, monkeypatch):
    def take(site, **options):
        monkeypatch.setenv("PBS_CONF_FILE", str(site.conf))
        report = jobyard.take_snapshot(tmp_path / "out.tgz", systems=["pbs"], **options)
        return report, contents(report["path"])

    return take


def test_one_private_file_is_all_that_appears(taken):
    _, yard, archive, files, done = taken
    assert list(yard.work.iterdir()) == [archive] and not yard.home.exists()
    assert stat.S_IMODE(archive.stat().st_mode) == 0o600
    assert list(files)[:2] == ["SUMMARY.txt", "manifest.json"]
    assert done.stderr.startswith(files["SUMMARY.txt"].decode())
    with tarfile.open(archive) as tar:
        assert {(member.uname, member.gname, member.uid) for member in tar} == {("", "", 0)}
    assert subprocess.run(["tar", "tzf", archive], capture_output=True).stderr == b""


def test_every_command_is_stored_as_it_printed(taken):
    files = taken[3]
    stored = {}
    for path, entry in entries(files).items():
        if entry["command"] and entry["system"] == "pbs":
            program, *arguments = shlex.split(entry["command"])
            assert (entry["status"], entry["exit_code"], entry["stderr"]) == ("ok", 0, "")
            stored[shlex.join([Path(program).name, *arguments])] = files[path]
    index = json.loads((SITE / "index.json").read_text())
    recorded = {
        shlex.join(e["argv"]): (SITE / e["stdout"]).read_bytes() for e in index if e["phase"] == "state"
    }
    assert set(ASKED_FOR) <= set(stored)
    assert stored == {command: recorded[command] for command in stored}


def test_the_layout_is_pbs_snapshots(taken):
    site, _, _, files, _ = taken
    listed = entries(files)
    for name in layout_of_pbs_snapshot():
        name = name.replace("20261225", site.today)
        is_made = name.partition("/")[0] in ("job", "node", "hook", "server", "scheduler", "reservation")
        if is_made or name in ("ctime", "pbs.conf") or name.startswith("system/pbs_"):
            assert name in files
        elif name.startswith("system/"):  # this host may lack the tool
            assert name in listed
        elif (site.home / name).exists() and name != "server_priv/db_password":
            assert files[name] == (site.home / name).read_bytes()
    assert {
        "mom_priv/config.d/gpus",
        "sched_priv_night/sched_config",
        f"sched_logs_night/{site.today}",
        "datastore/pg_log/pbs_dataservice_log.Mon",
        "datastore/log/pbs_dataservice_log.Fri",
    } <= set(files)


def test_logs_are_picked_by_the_day_in_their_name_or_else_by_their_age(taken):
    files = taken[3]
    assert [name for name, content in files.items() if content == b"long ago\n"] == []
    kept = [name for name, content in files.items() if name.endswith(".gz")]
    assert [gzip.decompress(files[name]) for name in kept] == [b"yesterday\n"] * 2


def test_the_manifest_accounts_for_every_file(taken):
    files = taken[3]
    described = {
        path: (e["size"], e["sha256"]) for path, e in entries(files).items() if e["size"] is not None
    }
    assert described == {
        name: (len(content), hashlib.sha256(content).hexdigest())
        for name, content in files.items()
        if name not in ("SUMMARY.txt", "manifest.json")
    }


def test_the_summary_counts_jobs_and_nodes(taken):
    summary = taken[3]["SUMMARY.txt"].decode()
    assert "pbs: 1 queued, 2 running, 4 held, 1 waiting, 1 exiting, 1 begun, 16 finished" in summary
    assert "nodes that are down: 1 of 2" in summary and "pbs_server is down" not in summary


def test_with_the_server_down_its_files_are_still_collected(tmp_path, take):
    site = PbsSite(tmp_path / "site", "down")
    report, files = take(site)
    assert f"server_logs/{site.today}" in files and "system/pbs_probe_v.out" in files
    entry = entries(files)["job/qstat_f.out"]
    assert (entry["status"], entry["exit_code"]) == ("failed", 255) and "Connection refused" in entry[
        "stderr"
    ]
    assert "job/qstat_f.out" not in files and "job/qstat_f.out" in [gap["path"] for gap in report["missing"]]
    assert "pbs_server is down" in report["summary"] and "pbs: unknown" in report["summary"]


def test_a_frozen_server_is_given_up_and_no_client_stays(tmp_path, take, monkeypatch):
    site = PbsSite(tmp_path / "site", "frozen")
    monkeypatch.setattr(pbs, "_QUICK_SECONDS", 1)
    monkeypatch.setattr(pbs, "_SLOW_SECONDS", 1)
    report, files = take(site)
    assert entries(files)["job/qstat_xf.out"]["status"] == "timed-out"
    assert "pbs_server does not answer" in report["summary"] and f"server_logs/{site.today}" in files
    pids = [int(pid) for line in lines_of(site.folder / "frozen.pids") for pid in line.split()]
    until(lambda: not any(map(is_alive, pids)))


def test_commands_are_found_on_the_path_and_a_mom_may_have_its_own_home(tmp_path, take, monkeypatch):
    site = PbsSite(tmp_path / "site")
    moved, mom = site.exec.rename(tmp_path / "moved"), tmp_path / "mom"
    mom.mkdir()
    (site.home / "mom_priv").rename(mom / "mom_priv")
    site.conf.write_text(site.conf.read_text() + f'export PBS_MOM_HOME="{mom}"  # failover\n')
    monkeypatch.setenv("PATH", f"{moved / 'bin'}:{os.environ['PATH']}")
    report, files = take(site)
    assert "job/qstat_f.out" in files and "mom_priv/config" in files
    assert {
        "system": "pbs",
        "path": "system/pbs_probe_v.out",
        "reason": "pbs_probe is not installed",
    } in report["missing"]


def test_a_lock_file_is_checked_against_the_process_that_it_names(tmp_path):
    site = PbsSite(tmp_path / "site")
    program = tmp_path / "pbs_sched"
    program.symlink_to("/bin/sh")

    def problems():
        found = pbs_review.daemon_problems({"PBS_START_SCHED": "1"}, site.home.joinpath)
        return [text for text in found if "sched" in text]

    with subprocess.Popen(
        [program, "-c", "echo; read line"], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as sched:
        try:
            sched.stdout.readline()
            site.write("sched_priv/sched.lock", f"{sched.pid}\n")
            assert problems() == []
            os.kill(sched.pid, 19)
            until(lambda: problems() == [f"pbs_sched (pid {sched.pid}) is stopped by a signal or a debugger"])
        finally:
            sched.kill()
    (problem,) = problems()
    assert f"sched_priv/sched.lock names pid {sched.pid}, which is not running" in problem
    site.write("sched_priv/sched.lock", f"{os.getpid()}\n")
    assert problems()[0].endswith("which is another program")


@pytest.mark.parametrize("has_listing", [True, False])
def test_a_backlog_is_seen_even_when_it_is_too_large_to_list(tmp_path, has_listing):
    status = (
        (SITE / "commands/state/qstat_Bf.out").read_text().replace("total_jobs = 32", "total_jobs = 20012")
    )
    outputs = {"server/qstat_Bf.out": status}
    if has_listing:
        outputs["job/qstat_x.out"] = "1.head  a R b  ann  00:00:00 F workq  \n" * 20_000
    for path, text in outputs.items():
        (tmp_path / path).parent.mkdir()
        (tmp_path / path).write_text(text)
    review = pbs_review.review(Gathered(tmp_path, {path: Entry(path, "pbs") for path in outputs}))
    assert "a backlog of 20,000 finished jobs" in review.problems[0]
    assert review.job_counts.get("running") == (None if has_listing else 4)
