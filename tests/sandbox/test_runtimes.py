"""The command lines given to each runtime, seen by a stand-in. No real one is on these yards' PATH."""

import json
import os
import sys
from pathlib import Path

import pytest
from harness import kill, lines_of, until
from sandbox.jobs import held, settled, spooled, start, succeed


class StandIn:
    def __init__(self, directory):
        self.directory = directory

    def install(self, *names):
        source = Path(__file__).with_name("stand_in_runtime.py").read_text()
        for name in names:
            (self.directory / name).write_text(f"#!{sys.executable} -S\n{source}")
            (self.directory / name).chmod(0o755)

    def first_call(self):
        call = json.loads(lines_of(self.directory / "calls")[0])
        return call["words"], call["environment"]

    def containers(self):
        return list(self.directory.glob("jobyard-*"))


@pytest.fixture
def runtime(yard, tmp_path):
    (tmp_path / "bin").mkdir()
    yard.env["PATH"] = str(tmp_path / "bin")
    yard.configure('gpus = ["2", "3"]\nskip_busy_gpus = false\nkill_grace = "1s"')
    return StandIn(tmp_path / "bin")


def after(option, words):
    return [words[index + 1] for index, word in enumerate(words) if word == option]


JOB = """
docker_image = site/tool:1
arguments = "'$HOME; x' --rm"
environment = "TOKEN='se cret' DOCKER_HOST=job"
request_gpus = 2
request_memory = 100MB
"""


def test_docker_gets_the_sandbox_the_cards_and_no_secret_on_its_command_line(yard, runtime):
    runtime.install("docker")
    succeed(yard, "", JOB)
    words, environment = runtime.first_call()
    (scratch,) = after("--workdir", words)
    assert scratch.startswith(f"{yard.home}/spool/")
    assert words[words.index("--") + 1 :] == ["site/tool:1", f"{scratch}/job.sh", "$HOME; x", "--rm"]
    assert after("--mount", words) == [f'type=bind,"source={scratch}","destination={scratch}"']
    assert after("--user", words) == [f"{os.getuid()}:{os.getgid()}"]
    assert after("--gpus", words) + after("--memory", words) == ['"device=2,3"', "100m"]
    assert {"--env=TOKEN", "--env=DOCKER_HOST=job", "--env=CUDA_VISIBLE_DEVICES"} <= set(words)
    assert (environment["TOKEN"], environment["CUDA_VISIBLE_DEVICES"]) == ("se cret", "0,1")
    assert environment.get("DOCKER_HOST") != "job"
    assert not any(word.startswith("--env=PATH") for word in words)


def test_podman_comes_before_docker(yard, runtime):
    runtime.install("docker", "podman")
    succeed(yard, "", JOB)
    assert after("--device", runtime.first_call()[0]) == ["nvidia.com/gpu=2", "nvidia.com/gpu=3"]


def test_singularity_comes_before_both_and_runs_a_docker_images_entry_point(yard, runtime):
    runtime.install("docker", "podman", "singularity")
    succeed(yard, "", JOB)
    words, environment = runtime.first_call()
    assert {"run", "--nv", "--no-eval", "docker://site/tool:1"} <= set(words)
    assert environment["SINGULARITYENV_CUDA_VISIBLE_DEVICES"] == "2,3"


def test_without_a_runtime_the_hold_says_so_and_release_finds_a_new_one(yard, runtime):
    code, reason = held(yard, "", "docker_image = tool")
    assert code == 45 and "needs apptainer, singularity, podman or docker, and none is on" in reason
    runtime.install("docker")
    assert "needs apptainer or singularity" in held(yard, "", "container_image = a.sif")[1]
    yard("release", "1")
    yard("wait", "1")


def test_the_engines_failure_holds_the_job_and_the_jobs_own_does_not(yard, runtime):
    runtime.install("docker")
    code, reason = held(yard, "", "docker_image = absent")
    assert code == 45 and reason.endswith("no such image")
    assert settled(yard, start(yard, "", "docker_image = failing"))["ExitCode"] == 125
    runtime.install("apptainer")
    assert held(yard, "", "docker_image = unstartable")[1].endswith("Failed to create user namespace")


@pytest.mark.parametrize("runner_is_killed", [False, True])
def test_a_container_that_ignores_signals_is_removed(yard, runtime, runner_is_killed):
    runtime.install("docker")
    job = start(yard, "", "docker_image = stubborn\nperiodic_hold = NumJobStarts > 0 && JobStatus == 1")
    until(runtime.containers)
    if runner_is_killed:
        kill(until(lambda: yard.ad(job).get("JobPid")))
    else:
        yard("rm", job)
    until(lambda: runtime.containers() == [] and spooled(yard) == [])
    assert yard.ad(job)["NumJobStarts"] == 1
