"""`jobyard --snapshot` and `jobyard.Snapshot`, on PBS's recordings and on archives of format 1."""

import gc
import json
import os
import shutil
import tarfile
import tempfile
import threading
from collections import Counter
from pathlib import Path

import pytest
from harness import Yard, until
from snapshot.support import SITE, PbsSite

import jobyard

KEPT = Path(__file__).parents[1] / "data" / "snapshots"
SCHEDD = KEPT.parent / "schedd"
PBS_QUEUE = {"7.0": 2, "11.0": 2, "12.0": 2, "13.0": 5, "15.0": 1, "16.0": 1, "17.0": 5}
PBS_QUEUE |= {"18.2": 2, "18.3": 2, "18.4": 1, "19.0": 5, "20.0": 5}


def by_id(ads, name="JobStatus"):
    return {f"{ad['ClusterId']}.{ad['ProcId']}": ad.get(name) for ad in ads}


def unpacked(name, into):
    with tarfile.open(KEPT / name) as archive:
        for member in filter(tarfile.TarInfo.isfile, archive):
            path = into / member.name.partition("/")[2]
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(archive.extractfile(member).read())
    return into


def edit_json(path, **changes):
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


@pytest.fixture
def theirs(tmp_path):
    """As pbs_snapshot leaves it."""
    return PbsSite(tmp_path / "site").as_pbs_snapshot()


@pytest.fixture
def elsewhere(tmp_path):
    """Runs commands where there is no yard, and checks that they make none and leave nothing."""
    (tmp_path / "tmp").mkdir()
    yard = Yard(tmp_path / "no yard", tmp_path)
    yard.env["TMPDIR"] = str(tmp_path / "tmp")
    yield yard
    assert not yard.home.exists() and os.listdir(tmp_path / "tmp") == []


def test_pbs_jobs_are_ads_with_their_own_attributes_too(theirs):
    with jobyard.Snapshot(theirs) as snapshot:
        assert snapshot.manifest is None and snapshot.systems == ["pbs"]
        assert by_id(snapshot.q()) == PBS_QUEUE
        codes = by_id(snapshot.history(state="failed"), "ExitCode")
        assert codes == {"2.0": 3, "3.0": 139, "4.0": -29, "5.2": 1, "8.0": None, "21.0": 1, "23.0": 7}
        assert set(by_id(snapshot.history(state="removed"))) == {
            "9.0",
            "10.0",
            "18.5",
            "22.0",
            "28.0",
            "30.0",
        }
        assert by_id(snapshot.q(where='queue == "nightjarq" && Resource_List_quasarlic == 1')) == {"11.0": 2}
        ad = snapshot.show("1.kestrelhead")
        assert (ad["Owner"], ad["JobBatchName"], ad["QDate"]) == ("zephyrine", "fold_axolotl", 1798175518)
        assert snapshot.show("18[2].kestrelhead") == snapshot.show("18.2")
        assert snapshot.show(20)["JobBatchName"] == "12345"
        assert "Insufficient amount of resource: ncpus" in snapshot.why(15)[0]["reason"]
        assert "afterok:13" in snapshot.why(17)[0]["reason"]
        assert "exceeded its walltime" in snapshot.why(4)[0]["reason"]
        assert [each["type"] for each in snapshot.events(11)] == ["submit", "execute", "evict", "execute"]
        assert [each["type"] for each in snapshot.events(14)] == [
            "submit",
            "hold",
            "release",
            "execute",
            "terminate",
        ]
        with pytest.raises(jobyard.UnknownJobError):
            snapshot.show(999)


@pytest.mark.parametrize("form", ["dsv", "json"])
def test_any_one_of_qstats_forms_will_do(theirs, form):
    for file in (theirs / "job").iterdir():
        if file.name != f"qstat_f_F_{form}.out":
            file.unlink()
    shutil.rmtree(theirs / "server_priv")
    listing = theirs / "job" / f"qstat_f_F_{form}.out"
    listing.write_bytes(listing.read_bytes().replace(b'"Priority":\t0', b'"Priority":\t00 no "JSON'))
    with jobyard.Snapshot(theirs, on_warning=print) as snapshot:
        queue = by_id(snapshot.q(), "JobBatchName")
    assert queue.keys() == PBS_QUEUE.keys() - {"18.2", "18.3"} and queue["13.0"] == "held_manatee"


def test_with_the_server_down_its_logs_tell(theirs):
    shutil.rmtree(theirs / "job")
    said = []
    with jobyard.Snapshot(theirs, on_warning=said.append) as snapshot:
        queue = by_id(snapshot.q())
        assert snapshot.show(2)["ExitCode"] == 3
    assert {job: queue[job] for job in ("11.0", "13.0", "15.0", "18.2")} == {
        job: PBS_QUEUE[job] for job in ("11.0", "13.0", "15.0", "18.2")
    }
    assert len(said) == 1 and "qstat did not answer" in said[0]


def test_the_sites_time_zone_is_found_from_the_accounting(theirs):
    (log,) = (theirs / "server_priv" / "accounting").iterdir()
    log.write_bytes(log.read_bytes().replace(b"2026 05:", b"2026 07:"))
    listing = theirs / "job" / "qstat_xf.out"
    listing.write_bytes(listing.read_bytes().replace(b"Dec 25 05:", b"Dec 25 07:"))
    with jobyard.Snapshot(theirs) as snapshot:
        assert snapshot.show(1)["QDate"] == 1798175518
        assert next(snapshot.events(1))["time"] == "2026-12-25T05:11:58.000Z"


def test_an_array_beyond_the_limit_is_refused(theirs):
    listing = theirs / "job" / "qstat_tf.out"
    listing.write_bytes(listing.read_bytes().replace(b"remaining = 4", b"remaining = 6-999999999"))
    with jobyard.Snapshot(theirs) as snapshot, pytest.raises(jobyard.InputError, match="over 2,000,000 jobs"):
        snapshot.q()


def test_a_schedds_own_files_serve_when_it_did_not_answer(tmp_path):
    shutil.copytree(SCHEDD / "history", tmp_path / "htcondor" / "spool")
    shutil.copy(SCHEDD / "after" / "job_queue.log", tmp_path / "htcondor" / "spool")
    jobyard.Manifest("2026-12-25T06:00:00Z", "0.1.0", ["htcondor"]).write(tmp_path)
    recorded = json.loads((SCHEDD / "history" / "condor_history.json").read_text())
    said = []
    with jobyard.Snapshot(tmp_path, on_warning=said.append) as snapshot:
        assert by_id(snapshot.history(), "ExitCode") == by_id(recorded, "ExitCode")
        assert snapshot.q() and {each["job"] for each in snapshot.events()} == by_id(snapshot.jobs()).keys()
    assert "condor_q did not answer" in said[0]


def test_the_commands_take_their_usual_options(theirs, elsewhere, tmp_path):
    archive = shutil.make_archive(tmp_path / "theirs", "gztar", theirs.parent, theirs.name)
    held = elsewhere.json("--snapshot", archive, "q", "--where", "JobStatus == 5", "--attrs", "ClusterId")
    assert held == [{"ClusterId": number} for number in (13, 17, 19, 20)]
    assert "17m 58s" in elsewhere(f"--snapshot={archive}", "q", "12").stdout  # as of then
    lines = elsewhere(
        "--snapshot", archive, "events", "--json", "--where", 'Type == "evict"'
    ).stdout.splitlines()
    (eviction,) = map(json.loads, lines)
    rest = elsewhere(
        "--snapshot", archive, "events", "11", "--after", eviction["cursor"], "--since", "1h"
    ).stdout
    assert rest.split()[2:4] == ["11.0", "execute"] and rest.count("\n") == 1


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["rm", "1"], "`rm` needs a live yard"),
        (["run", "--", "true"], "`run` needs a live yard"),
        (["logs", "1"], "holds no output"),
        (["events", "--follow"], "--follow has no meaning"),
        (["q", "--source", "slurm"], "it has pbs"),
        ([], "a file and then a command"),
    ],
)
def test_what_a_snapshot_cannot_do_is_refused(theirs, elsewhere, words, said):
    assert said in elsewhere("--snapshot", theirs, *words, code=2).stderr


def test_what_is_no_snapshot_is_refused(elsewhere, tmp_path):
    (tmp_path / "cut.tgz").write_bytes((KEPT / "format-1-jobyard.tgz").read_bytes()[:3000])
    assert "damaged" in elsewhere("--snapshot", "cut.tgz", "q", code=2).stderr
    with pytest.raises(jobyard.InputError, match="is not a snapshot"):
        jobyard.Snapshot(SITE / "commands")
    with pytest.raises(jobyard.InputError, match="No such file"):
        jobyard.Snapshot(tmp_path / "none.tgz")


@pytest.mark.parametrize("system", ["jobyard", "pbs", "htcondor", "slurm"])
def test_archives_of_format_1_can_still_be_read(system):
    """These archives are never made again: they are what users have kept."""
    expected = json.loads((KEPT / "format-1.json").read_text())[system]
    with jobyard.Snapshot(KEPT / f"format-1-{system}.tgz") as snapshot:
        assert snapshot.systems == [system] and snapshot.manifest.obfuscated
        assert {entry.path for entry in snapshot.manifest.entries if entry.sha256} < set(snapshot.files())
        assert by_id(snapshot.q()) == expected["queue"]
        assert by_id(snapshot.history(), "ExitCode") == expected["history"]
        assert Counter(each["type"] for each in snapshot.events()) == expected["events"]
        job, reason = expected["why"]
        assert reason in snapshot.why(job)[0]["reason"]


@pytest.mark.parametrize("file", ["manifest.json", "jobyard/state/about.json"])
def test_a_newer_format_is_refused(tmp_path, elsewhere, file):
    edit_json(unpacked("format-1-jobyard.tgz", tmp_path / "newer") / file, format=2)
    said = elsewhere("--snapshot", "newer", "q", code=2).stderr
    assert "has format 2, and this jobyard reads up to 1" in said


def test_one_snapshot_may_have_several_systems(tmp_path, elsewhere):
    for system in ("slurm", "htcondor", "jobyard"):
        top = unpacked(f"format-1-{system}.tgz", tmp_path / "all")
    expected = json.loads((KEPT / "format-1.json").read_text())
    done = elsewhere("--snapshot", top, "q", "--json")
    assert by_id(json.loads(done.stdout)) == expected["jobyard"]["queue"]
    assert "--source htcondor or slurm" in done.stderr
    assert by_id(elsewhere.json("--snapshot", top, "q", "--source", "slurm")) == expected["slurm"]["queue"]
    events = elsewhere("--snapshot", top, "events", "--source", "all", "--json").stdout.splitlines()
    assert {json.loads(line)["source"] for line in events} == {"yard", "htcondor", "slurm"}


def test_no_file_that_a_job_names_is_read(tmp_path, elsewhere):
    top = unpacked("format-1-jobyard.tgz", tmp_path / "pointing")
    (tmp_path / "mine").write_text("my own words\n")
    jobs = top / "jobyard" / "state" / "jobs.jsonl"
    jobs.write_text(jobs.read_text().replace('"ExitCode":7', f'"ExitCode":7,"Err":"{tmp_path}/mine"'))
    said = elsewhere("--snapshot", top, "why", "3").stdout
    assert "exited with code 7" in said and "my own words" not in said


@pytest.mark.parametrize("line", ["[]", '{"cluster":1,"proc":5,"state":"odd","attrs":{}}', '{"cluster":1}'])
def test_rows_that_do_not_fit_give_a_clear_error(tmp_path, line):
    top = unpacked("format-1-jobyard.tgz", tmp_path)
    with open(top / "jobyard" / "state" / "jobs.jsonl", "a") as jobs:
        jobs.write(f"not JSON\n{line}\n")
    said = []
    with jobyard.Snapshot(top, on_warning=said.append) as snapshot:
        with pytest.raises(jobyard.InputError, match=r"the jobyard part of .* is damaged"):
            snapshot.q()
        assert snapshot.read("SUMMARY.txt")
    assert "this line is damaged" in said[0]


def test_files_are_read_only_inside_it_and_while_it_is_open(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    with jobyard.Snapshot(KEPT / "format-1-pbs.tgz") as snapshot:
        assert snapshot.files("job/*_ns.out") == ["job/qstat_ns.out"]
        assert snapshot.read("job/qstat_f.out").startswith(b"Job Id: 7.")
        for name in ("job", "../manager.sock", "/etc/passwd", "none"):
            with pytest.raises(jobyard.InputError, match="has no file"):
                snapshot.open(name)
    for use in (snapshot.q, snapshot.files, lambda: list(snapshot.events())):
        with pytest.raises(jobyard.InputError, match="is closed"):
            use()
    assert jobyard.Snapshot(KEPT / "format-1-slurm.tgz").q()  # and is forgotten
    gc.collect()
    assert os.listdir(tmp_path) == []
    until(lambda: "snapshot" not in [thread.name for thread in threading.enumerate()])
