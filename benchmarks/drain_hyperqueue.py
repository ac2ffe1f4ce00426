"""Run by contenders.py, with HyperQueue's own Python. Prints seconds, and how many tasks succeeded."""

from __future__ import annotations

import contextlib
import os
import sys
import time
from typing import Any

from hyperqueue import Job, LocalCluster
from hyperqueue.cluster import WorkerConfig


class _StillRunningError(Exception):
    pass


def _job_of(tasks: int) -> Job:
    job = Job()
    for _ in range(tasks):
        job.program(["/bin/true"], stdout=None, stderr=None)
    return job


def _drain(client: Any, job: Job) -> int:
    job_id = client.submit(job).id
    progress: dict[str, int] = {}

    def look(jobs: dict[int, dict[str, int]]) -> None:
        progress.update(jobs[job_id])
        if not progress["completed"]:
            raise _StillRunningError  # or it would sleep for a second before its next look

    while True:
        with contextlib.suppress(_StillRunningError):
            client.connection.wait_for_jobs([job_id], look)
            return progress["finished"]
        time.sleep(0.02)


if __name__ == "__main__":
    with LocalCluster(os.getcwd(), WorkerConfig(cores=2)) as cluster:
        client = cluster.client()
        _drain(client, _job_of(1))  # the worker has connected
        time.sleep(1)  # its scheduler pauses between rounds
        job = _job_of(int(sys.argv[1]))
        began = time.perf_counter()
        succeeded = _drain(client, job)
        print(time.perf_counter() - began, succeeded, flush=True)
