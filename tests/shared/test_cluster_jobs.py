"""A shared yard sends each user's jobs to a cluster as that user."""

import pytest
from harness import RUNNING, until
from harness.sites import QUICK
from harness.sites.slurm import Slurm

pytestmark = [pytest.mark.root, pytest.mark.clusters]


@pytest.fixture
def slurm():
    with Slurm().running() as site:
        yield site


def test_each_users_jobs_are_their_own_there(slurm, server):
    server.configure(f'[engines.campus]\nkind = "slurm"\n{QUICK}')
    for user in (server.alice, server.bob):
        user.env |= slurm.env
        job = user.sh("id -un; until [ -e open ]; do sleep 0.05; done", "--engine", "campus")
        user.reaches(job, RUNNING)
    assert sorted(slurm("squeue", "-h", "-o", "%u").split()) == [server.alice.name, server.bob.name]
    assert "EngineJobId" not in server.bob.ad(1)
    server.bob("rm", 1, code=1)
    server.bob("rm", 2)
    (server.alice.work / "open").touch()
    server.alice.finishes(1)
    assert server.alice("logs", 1).stdout == f"{server.alice.name}\n"
    until(lambda: not slurm.unfinished())
    assert "sbatch" in server.alice("run", "--dry-run", "--engine", "campus", "--", "true").stdout
