"""Snapshots of real pools, read again."""

import os
import re

import pytest
from harness import until

import jobyard


def test_a_pools_jobs_are_browsed_plain_and_cleaned(cluster, yard, tmp_path):
    yard("wait", yard.sh("exit 3"), code=1)
    running = yard.gated("long")
    theirs = until(lambda: yard.starts("long") and yard.ad(running).get("EngineJobId"))
    cluster_id = int(re.match(r"\d+", theirs)[0])
    plain, clean = tmp_path / "plain.tgz", tmp_path / "clean.tgz"

    def taken():
        with pytest.MonkeyPatch.context() as patch:
            for name, value in (cluster.env | {"JOBYARD_HOME": os.fspath(tmp_path / "none")}).items():
                patch.setenv(name, value)
            jobyard.take_snapshot(plain, systems=[cluster.kind], days=0)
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
