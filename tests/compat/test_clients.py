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


def test_pycondor(condor, yard):
    fails_once = '[ "$1" != right ] || [ -e tried ] || { : > tried; exit 1; }'
    condor.write("step.sh", f'#!/bin/sh\n{fails_once}\necho "$@" >> steps\n')
    printed = run_program(condor, "with_pycondor.py")
    assert "1 job(s) submitted to cluster 1." in printed
    assert condor.out(f"condor_wait {printed.split()[-1]}.dagman.log") == "All jobs done.\n"
    assert condor.out("condor_history 1 -af ExitCode DAG_NodesDone") == "0 4\n"
    steps = (yard.work / "steps").read_text().splitlines()
    assert (sorted(steps[:2]), steps[2:]) == (["left 3", "right 4"], ["middle 5", "last 6"])
