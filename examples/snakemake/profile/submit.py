#!/usr/bin/env python3
"""Queues a Snakemake job script with the resources of its rule, and prints the job's id."""

import json
import os
import sys

PROPERTIES = "# properties = "
# Each option of `jobyard run`, the resources that set it, and their unit.
RESOURCES = [
    ("--memory", ("mem_mb", "mem_mib"), "MB"),
    ("--gpus", ("gpu", "gpus", "nvidia_gpu"), ""),
    ("--time", ("runtime",), "m"),
]


def main(script):
    with open(script, encoding="utf-8") as file:
        job = next(json.loads(line[len(PROPERTIES) :]) for line in file if line.startswith(PROPERTIES))
    options = [f"--name={job.get('rule') or job['groupid']}", f"--cpus={max(1, job['threads'])}"]
    for option, names, unit in RESOURCES:
        if amount := next(filter(None, map(job["resources"].get, names)), None):
            options.append(f"{option}={amount}{unit}")
    os.execvp("jobyard", ["jobyard", "run", *options, "--", script])


if __name__ == "__main__":
    main(sys.argv[-1])
