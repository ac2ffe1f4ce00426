"""Prints a sum, and the id of the job that worked it out."""

import os

from dask_jobqueue import HTCondorCluster
from distributed import Client

if __name__ == "__main__":
    with (
        HTCondorCluster(
            cores=1,
            memory="1GB",
            disk="100MB",
            log_directory="logs",
            scheduler_options={"host": "127.0.0.1", "dashboard": False, "dashboard_address": "127.0.0.1:0"},
            worker_extra_args=["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"],
        ) as cluster,
        Client(cluster) as client,
    ):
        cluster.scale(jobs=1)
        total = client.submit(sum, client.map(lambda n: n * n, range(10)))
        print(total.result(timeout=80), client.submit(os.getenv, "JOBYARD_JOB_ID").result())
