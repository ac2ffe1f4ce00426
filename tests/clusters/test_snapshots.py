"""Snapshots of real pools: what they hold, what cleaning leaves, and reading them again."""

import os
import re
import subprocess

import pytest
from harness import until
from snapshot.support import contents, entries, left_in

import jobyard

_POOLS = ("slurm", "htcondor")
PLANTED = """
    wombat_sweep quetzal okapi tuatara pangolin kakapo dugong echidna gharial hoopoe jerboa manatee
""".split()  # noqa: SIM905
_SUBMIT_FILE = """
executable = /bin/sh
transfer_executable = false
arguments = "-c 'exec sleep 600' kakapo"
batch_name = wombat_sweep
accounting_group = quetzal
notify_user = okapi@tuatara.example
environment = "SAMPLE=pangolin"
output = dugong.out
log = echidna.log
+GharialSample = "hoopoe"
concurrency_limits = jerboa
queue 2
"""
_SBATCH = """
    --job-name=wombat_sweep --account=quetzal --mail-user=okapi@tuatara.example --export=SAMPLE=pangolin
    --output=dugong.out --comment=gharial,hoopoe --error=echidna/../jerboa.err --array=0-1 --parsable
    --mail-type=TIME_LIMIT_50
""".split()  # noqa: SIM905


@pytest.fixture
def take(cluster, tmp_path, monkeypatch):
    for name, value in (cluster.env | {"JOBYARD_HOME": os.fspath(tmp_path / "none")}).items():
        monkeypatch.setenv(name, value)
    return lambda **options: jobyard.take_snapshot(tmp_path, **{"systems": [cluster.kind], **options})


@pytest.fixture
def planted(cluster, yard):
    """A job that runs and one that is held, which the pool's own commands have queued."""
    if cluster.kind not in _POOLS:
        pytest.skip("PBS's names are planted in its recordings")
    (yard.work / "echidna").mkdir()
    if cluster.kind == "slurm":
        job = cluster("sbatch", *_SBATCH, f"--chdir={yard.work}", "--wrap=exec sleep 600 # kakapo").strip()
        until(lambda: cluster("squeue", "-h", "-j", job, "-o%T").split() == ["RUNNING"] * 2, 60)
        cluster("scontrol", "requeuehold", f"{job}_1")
        cluster("scontrol", "update", f"JobId={job}_1", "Comment=ask manatee")
        yield
        cluster("scancel", job)
    else:
        (yard.work / "job.sub").write_text(_SUBMIT_FILE)
        as_its_user = {"env": yard.env, "cwd": yard.work, "text": True, **getattr(yard, "identity", {})}
        job = subprocess.check_output(["condor_submit", "-terse", "job.sub"], **as_its_user).partition(".")[0]
        until(lambda: cluster("condor_q", job, "-af", "JobStatus").split() == ["2", "2"], 60)
        cluster("condor_hold", f"{job}.1", "-reason", "ask manatee")
        yield
        cluster("condor_rm", job)


def keys_of(cluster):
    """Its key files' contents, and the secret end of each claim."""
    if cluster.kind == "slurm":
        return [file.read_bytes() for file in cluster.directory.rglob("munge.key")]
    log = cluster("condor_config_val", "JOB_QUEUE_LOG").strip()
    with open(log, "rb") as file:
        return re.findall(rb"ClaimId \".*\]([\da-f]{16,})", file.read())


@pytest.mark.usefixtures("planted")
def test_a_pool_is_collected_without_its_keys_and_cleaned_of_its_names(cluster, take, tmp_path):
    report = take()
    plain = contents(report["path"])
    assert [gap for gap in report["missing"] if gap["system"] == cluster.kind] == []
    assert report["job_counts"][cluster.kind]["running"] == 1
    assert any(path.startswith(f"{cluster.kind}/log/") for path in plain)
    assert any(path.startswith(f"{cluster.kind}/config/") for path in plain)
    assert keys_of(cluster) and not any(key in b"".join(plain.values()) for key in keys_of(cluster))
    assert set(PLANTED) - set(left_in(plain, PLANTED)) <= {"pangolin", "kakapo"}

    cleaned = contents(jobyard.clean_snapshot(report["path"], tmp_path / "clean.tgz")["path"])
    assert left_in(cleaned, PLANTED) == {}
    for path in (path for path in plain if path.startswith(cluster.kind) and path in cleaned):
        assert cleaned[path].count(b"\n") >= 0.9 * plain[path].count(b"\n"), path


@pytest.mark.usefixtures("planted")
def test_a_frozen_pool_gives_its_files_and_no_names(cluster, take):
    with cluster.frozen():
        report = take(timeout=3, obfuscate=True)
    files = contents(report["path"])
    assert any("is stopped by a signal" in problem["text"] for problem in report["problems"])
    assert "timed-out" in {entry["status"] for entry in entries(files).values()}
    assert any(path.startswith(f"{cluster.kind}/log/") for path in files)
    assert left_in(files, PLANTED) == {}


def test_a_pools_jobs_are_browsed_plain_and_cleaned(cluster, yard, take, tmp_path):
    yard("wait", yard.sh("exit 3"), code=1)
    running = yard.gated("long")
    theirs = until(lambda: yard.starts("long") and yard.ad(running).get("EngineJobId"))
    cluster_id = int(re.match(r"\d+", theirs)[0])
    plain, clean = tmp_path / "plain.tgz", tmp_path / "clean.tgz"

    def taken():
        os.replace(take(days=0)["path"], plain)
        with jobyard.Snapshot(plain) as snapshot:
            return snapshot.show(theirs)["JobStatus"] == 2 and snapshot.history()

    until(taken, 90)
    jobyard.clean_snapshot(plain, clean)
    with jobyard.Snapshot(plain) as before, jobyard.Snapshot(clean) as after:
        figures = ["ClusterId", "ProcId", "JobStatus", "ExitCode", "QDate"]
        assert list(after.jobs(attrs=figures)) == list(before.jobs(attrs=figures))
        assert cluster_id in [ad["ClusterId"] for ad in after.q()]
        assert after.why(theirs)[0]["reason"].startswith("is running")
        assert {"submit", "execute"} <= {each["type"] for each in after.events(theirs)}
    yard.open("long")
