"""Prints a sum, and the id of the job that worked it out."""

import shlex
import sysconfig

import parsl
from parsl.executors import HighThroughputExecutor
from parsl.providers import CondorProvider


@parsl.python_app
def sum_of_squares(count):
    import os

    return sum(n * n for n in range(count)), os.environ["JOBYARD_JOB_ID"]


if __name__ == "__main__":
    path = shlex.quote(sysconfig.get_path("scripts"))
    provider = CondorProvider(cores_per_slot=1, mem_per_slot=1.5, worker_init=f"export PATH={path}:$PATH")
    executor = HighThroughputExecutor(address="127.0.0.1", max_workers_per_node=1, provider=provider)
    with parsl.load(parsl.Config(executors=[executor], usage_tracking=0, strategy_period=0.5)):
        print(*sum_of_squares(10).result(timeout=80))
