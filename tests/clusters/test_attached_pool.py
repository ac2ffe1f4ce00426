"""An attached schedd, beside the commands of its live pool."""

import os

import pytest
from harness import kill, until
from pools.spools import NOT_LOGGED, ads_of, exactly, ids

pytestmark = pytest.mark.clusters

JOBS = r"""
executable = /bin/sh
arguments = "-c '[ $(Process) -lt 2 ] || sleep 100; exit $(Process)'"
hold = $(Process) > 2
+Project = "attached"
+Odd = "a\b \"q\" é"
+Scaled = x * 2.5 =?= strcat("a\b")
+Mixed = { 1, 2.50, [ a = x + 1 ] }
queue 5
"""


@pytest.fixture
def htcondor(running_site):
    return running_site("htcondor")


def test_it_equals_condor_q_and_condor_history_through_a_rotation_and_a_crash(yard, htcondor):
    spool, where = htcondor.directory / "spool", 'Project == "attached"'

    def theirs(command):
        return ads_of(htcondor(command, "-json", "-constraint", where))

    def ours(command):
        return yard.json(command, "--source", "pool", "--where", where)

    def agree():
        htcondor("condor_qedit", "-constraint", where, "Later", "1+2", check=False)  # it flushes the log
        queue = sorted(theirs("condor_q"), key=lambda ad: ad["ProcId"])
        mine = exactly(ours("q"), NOT_LOGGED) + exactly(ours("history"))
        expected = exactly(queue, NOT_LOGGED) + exactly(theirs("condor_history"))
        print([one.items() ^ other.items() for one, other in zip(mine, expected, strict=False)])
        return mine == expected

    yard("attach", "pool", "--schedd", spool)
    (yard.work / "job.sub").write_text(f"initialdir = {yard.work}\n{JOBS}")
    number = htcondor("condor_submit", "-terse", yard.work / "job.sub").partition(".")[0]
    try:
        until(lambda: [ad["JobStatus"] for ad in ours("q")] == [2, 5, 5] and len(ours("history")) == 2)
        until(agree)
        claims = [line for line in (spool / "job_queue.log").read_text().splitlines() if " ClaimId " in line]
        stored = b"".join(path.read_bytes() for path in (yard.home / "sources").iterdir())
        assert claims and not any(os.fsencode(claim[-20:-1]) in stored for claim in claims)

        rotated = len(list(spool.glob("history.*")))
        with htcondor.configured("MAX_HISTORY_LOG = 1000\nMAX_HISTORY_ROTATIONS = 100"):
            htcondor("condor_rm", f"{number}.3")  # a second rotation in one second would replace the first
            until(lambda: len(theirs("condor_history")) == 3)
        htcondor("condor_rm", f"{number}.2")
        until(lambda: ids(ours("q")) == [f"{number}.4"])
        assert len(list(spool.glob("history.*"))) > rotated
        until(agree)

        inode = (spool / "job_queue.log").stat().st_ino
        kill(htcondor.controller())
        assert len(ours("q")) == 1
        until(lambda: (spool / "job_queue.log").stat().st_ino != inode)
        until(lambda: htcondor("condor_qedit", number, "Restarted", "4", check=False))
        until(lambda: ours("q")[0].get("Restarted") == 4 and agree())
    finally:
        htcondor("condor_rm", number, check=False)
    until(lambda: len(ours("history")) == 5 and agree())
    assert yard.json("list", "sources")[0]["warnings"] == []
