"""Other projects, unmodified, each in a process of its own."""

import shlex
import sys
from pathlib import Path

import pytest
from harness import COMPLETED, REMOVED, until

pytestmark = pytest.mark.clients


def run_program(condor, name):
    return condor(shlex.join(["exec", sys.executable, str(Path(__file__).parent / "programs" / name)])).stdout


def test_dask_jobqueue(condor, yard):
    assert run_program(condor, "with_dask.py") == "285 1.0\n"
    until(lambda: not yard.client.q())
    assert yard.ad("1.0")["MemoryProvisioned"] == 10**9 // 2**20
    assert "Registered to" in (yard.work / "logs/worker-1.0.err").read_text()


def test_parsl(condor, yard):
    assert run_program(condor, "with_parsl.py") == "285 1.0\n"
    until(lambda: not yard.client.q())
    ad = yard.ad("1.0")
    assert (ad["MemoryProvisioned"], ad["ShouldTransferFiles"]) == (1536, "YES")
    assert ad["JobStatus"] in (REMOVED, COMPLETED)
