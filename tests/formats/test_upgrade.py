"""The package is replaced while jobs run."""

import sys
from functools import partial

from harness import lines_of, until
from harness.installing import Installation

_BOXED = """
executable = /bin/sh
transfer_executable = false
should_transfer_files = YES
arguments = "-c 'echo $(Cluster).0 >> {work}/gate.starts; \
until [ -e {work}/gate.open ]; do sleep 0.05; done; echo made > result'"
transfer_output_files = result
queue
"""


def test_no_job_is_lost_or_run_twice(yard, tmp_path):
    installation = Installation(sys.executable, tmp_path / "installation")
    jobyard = partial(yard, executable=installation.command)
    jobyard("daemon", "start")
    plain, boxed = yard.gated("gate", then="exit 7"), yard.submit(_BOXED.format(work=yard.work))
    waiting = yard.sh("echo once >> waited", "--count=3", "--log=user.log")
    until(lambda: len(yard.starts("gate")) == 2)

    installation.uninstall()
    yard.open("gate")  # they end, and others start, with no package at all
    until(lambda: len(lines_of(yard.work / "waited")) == 3)
    later = yard.gated("later", then="exit 5")
    until(lambda: yard.starts("later"))
    installation.install()
    installation.append("__init__.py", '__version__ = "99.0"')
    jobyard("daemon", "restart")
    assert yard.client.daemon_status()["version"] == "99.0"
    yard.open("later")

    jobyard("wait", plain, boxed, waiting, later, code=1)
    assert [yard.ad(job)["ExitCode"] for job in (plain, boxed, f"{waiting}.2", later)] == [7, 0, 0, 5]
    assert {ad["NumJobStarts"] for ad in yard.client.history()} == {1}
    assert lines_of(yard.work / "result") == ["made"]
    assert (yard.work / "user.log").read_text().count("Job terminated") == 3
