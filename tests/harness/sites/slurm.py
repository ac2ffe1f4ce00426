"""A real Slurm with two nodes of two CPUs, and no accounting."""

import contextlib
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from . import PEERS, Site


class Slurm(Site):
    kind, submitter = "slurm", "sbatch"

    def start(self):
        self.directory = Path(tempfile.mkdtemp(prefix="slurm-", dir="/tmp"))  # it needs a short path
        self.directory.chmod(0o755)
        self.env = {"SLURM_CONF": f"{self.directory}/slurm.conf"}
        self.revive()

    def reconfigure(self, more):
        """Restarts it with more lines in slurm.conf."""
        subprocess.run([PEERS / "slurm-cluster", "stop", self.directory], check=True)
        with open(self.directory / "slurm.conf", "a") as file:
            file.write(more)
        self.revive()

    def revive(self):
        """Starts the daemons that are not running."""
        env = {**os.environ, "SLURM_CLUSTER_CPUS": "2"}
        subprocess.run([PEERS / "slurm-cluster", "start", self.directory, "2"], env=env, check=True)

    def stop(self):
        subprocess.run([PEERS / "slurm-cluster", "stop", self.directory], check=True)
        shutil.rmtree(self.directory)

    def unfinished(self):
        return self("squeue", "--noheader", "--array", "--format=%i").split()

    def preempt(self, job_id):
        self("scontrol", "requeue", job_id)

    def cancel(self, job_id):
        self("scancel", job_id)

    @contextlib.contextmanager
    def partition(self, setting, usual):
        self("scontrol", "update", "PartitionName=main", setting)
        try:
            yield
        finally:
            self("scontrol", "update", "PartitionName=main", usual)

    def closed(self):
        return self.partition("State=DOWN", "State=UP")

    def controller(self):
        return int((self.directory / "run" / "slurmctld.pid").read_text())
