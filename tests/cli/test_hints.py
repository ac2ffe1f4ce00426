"""A newcomer's slips each get a next step."""

import pytest
from harness import HELD, RUNNING

import jobyard


def test_edit_knows_the_words_of_run_and_notices_a_slip_in_one(yard):
    job = yard.sh("true", "--hold")
    assert "did you mean time?" in yard("edit", job, "tiem=3600").stderr
    assert "did you mean" not in yard("edit", job, "+tiem=3600", "partition=gpu", "seed=7").stderr
    assert yard.ad(job)["BatchQueue"] == "gpu"


def test_a_command_that_is_not_found_and_a_sweep_that_failed(yard):
    job = yard.submit("shell = no-such-command\nqueue 2\n")
    said = yard("wait", job, code=1).stderr
    assert "getenv = PATH" in said and f"jobyard retry {job}, for all" in yard.why(job)


def test_a_script_is_no_submit_file(yard):
    (yard.work / "job.sh").write_text("#!/bin/sh\n#SBATCH --time=5\npython train.py\n")
    assert "job.sh:3" in (said := yard("submit", "job.sh", code=2).stderr) and "jobyard run --" in said


def test_a_value_that_looks_like_an_option(yard):
    assert "--engine-option=-x" in yard("run", "--engine-option", "--qos=long", "--", "true", code=2).stderr


def test_a_number_in_a_command(yard):
    with pytest.raises(jobyard.InputError, match="neither text nor a path"):
        yard.client.run(["echo", 0.1])


def test_a_misspelt_checkpoint_output_is_told_to_whoever_waits(yard):
    script = "[ -e state ] || { touch state; exit 85; }"
    options = ("--checkpoint-exit-code=85", "--checkpoint-file=state", "--checkpoint-output=rwos")
    assert "nothing matches rwos" in yard("run", "--wait", *options, "--", "sh", "-c", script).stderr


def test_jobs_that_were_killed_with_the_manager_are_not_said_to_run(yard):
    yard.reaches(job := yard.gated("gate", "--no-rerun"), RUNNING)
    assert "unfinished jobs" in yard("daemon", "stop", "--kill-jobs").stderr
    assert yard.json("show", job)["JobStatus"] == HELD
