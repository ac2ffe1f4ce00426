import json
import shutil
import signal
import subprocess
from pathlib import Path

import pytest
from harness import REMOVED, RUNNING, until

EXAMPLE = Path(__file__).parents[2] / "examples/snakemake"


@pytest.fixture
def project(condor, yard):
    shutil.copytree(EXAMPLE, yard.work, dirs_exist_ok=True)
    condor.env["XDG_CACHE_HOME"] = str(yard.work / "cache")
    return condor


@pytest.mark.clients
def test_the_example(project, yard):
    project("exec snakemake --profile profile")
    assert (yard.work / "total.txt").read_text() == "25\n"
    jobs = sorted((ad["JobBatchName"], ad.get("RequestMemory", 0)) for ad in yard.client.history())
    assert jobs == [("square", 1000), ("square", 1000), ("total", 0)]


@pytest.mark.clients
def test_a_failing_rule_with_every_resource(project, yard):
    yard.configure('gpus = ["0"]')
    project.write(
        "Snakefile",
        """
rule broken:
    output: "never.txt"
    threads: 2
    resources: mem="2GB", gpu=1, runtime="1h"
    shell: "echo $CUDA_VISIBLE_DEVICES > card.txt; exit 7"
""",
    )
    assert "Error in rule broken" in project("exec snakemake --profile profile", code=1).stderr
    (ad,) = yard.client.history()
    assert (ad["RequestCpus"], ad["RequestGPUs"], ad["AllowedExecuteDuration"]) == (2, 1, 3600)
    assert 1900 <= ad["RequestMemory"] <= 2048
    assert (yard.work / "card.txt").read_text() == "0\n"


@pytest.mark.clients
def test_an_interrupt_removes_the_job(project, yard):
    project.write("Snakefile", 'rule slow:\n    output: "never.txt"\n    shell: "touch started; sleep 600"\n')
    command = ["snakemake", "--profile", "profile"]
    with subprocess.Popen(command, env=project.env, cwd=yard.work, stderr=subprocess.PIPE, text=True) as run:
        try:
            until((yard.work / "started").exists, 80)
            run.send_signal(signal.SIGINT)
            messages = run.communicate(timeout=30)[1]
        finally:
            run.kill()
    assert "calls to --cluster-cancel failed" not in messages
    assert yard.reaches("1.0", REMOVED)


def queue_script(project, body, **resources):
    properties = json.dumps({"groupid": "group", "threads": 1, "resources": resources})
    script = project.write("script.sh", f"#!/bin/sh\n# properties = {properties}\n{body}\n")
    return project.out(f"profile/submit.py {script}").strip()


def test_cancel_answers_in_time_for_a_job_that_resists(project, yard):
    ended = queue_script(project, "true")
    yard("wait", ended)
    assert project.out(f"profile/status.sh {ended}") == "success\n"
    stubborn = queue_script(project, "trap '' TERM; touch started; sleep 600")
    until((yard.work / "started").exists)
    assert project.out(f"profile/status.sh {stubborn}") == "running\n"
    project(f"exec profile/cancel.sh {ended} {stubborn}", timeout=2)
    assert yard.ad(stubborn)["JobStatus"] == REMOVED


def test_a_held_job_has_failed_for_good(project, yard):
    job = queue_script(project, "sleep 600")
    yard.reaches(job, RUNNING)
    yard("daemon", "stop")
    assert project.out(f"profile/status.sh {job}") == "running\n"
    yard.client.hold(job, reason="over its limit")
    done = until(lambda: (answer := project(f"profile/status.sh {job}")).stdout == "failed\n" and answer)
    assert "over its limit" in done.stderr
    assert yard.reaches(job, REMOVED)
