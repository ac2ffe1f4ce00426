"""Jobs that need the runner, on a node from which the yard and the job's directory are hidden."""

import contextlib
import os
import shutil
import subprocess
from pathlib import Path

import psutil
import pytest
from harness import HELD, RUNNING, until
from sandbox.test_apptainer import image  # noqa: F401

pytestmark = pytest.mark.clusters

# It checkpoints at 5, and its first attempt writes on to 8 and waits there.
COUNTER = """#!/usr/bin/python3
import os, signal, subprocess, sys, time
assert not os.path.exists(sys.argv[1]), "the access point's directory can be seen"
first = int(open("state").read()) if os.path.exists("state") else 0
print("from", first, file=sys.stderr)
for number in range(first, 10):
    if number == 5 and not first:
        with open("state", "w") as file:
            file.write("5")
        os.makedirs("deep/er")
        open(b"deep/er/line\\nbreak \\xff", "w").write("kept")
        subprocess.run(["jobyard", "checkpoint", "save"], check=True)
    if number == 8 and os.environ["JOBYARD_ATTEMPT"] == "1":
        time.sleep(100)
    with open("counts", "a") as file:
        print(number, open("data/word").read() * 50000, file=file)
    print(number, flush=True)
assert open(b"deep/er/line\\nbreak \\xff").read() == "kept"
"""
COUNTED = "".join(f"{number}\n" for number in range(10))


@pytest.fixture
def htcondor(running_site):
    return running_site("htcondor")


def submit(yard, program, text):
    (yard.work / "job").write_text(program)
    (yard.work / "job").chmod(0o755)
    streams = "output = o ut\nerror = err\n"
    return yard.submit(
        f"executable = job\nshould_transfer_files = YES\n+Hidden = true\n{streams}{text}\nqueue"
    )


def start_counter(yard, text=""):
    (yard.work / "data").mkdir()
    (yard.work / "data/word").write_text("eleven long")
    files = "transfer_input_files = data\ncheckpoint_files = state\ncheckpoint_outputs = counts"
    job = submit(yard, COUNTER, f"arguments = {yard.work}\n{files}\n{text}")
    until(lambda: yard("logs", job).stdout.endswith("7\n") or yard.ad(job)["JobStatus"] > RUNNING)
    assert yard.ad(job)["JobStatus"] == RUNNING, yard.why(job)
    return job


def finish_counter(yard, job):
    yard("wait", job)
    assert (yard.work / "o ut").read_text() == COUNTED
    assert (yard.work / "err").read_text() == "from 0\nfrom 5\n"
    assert (yard.work / "counts").read_text() == "".join(f"{n} {'eleven long' * 50000}\n" for n in range(10))
    assert yard.ad(job)["NumJobStarts"] == 2


@pytest.mark.parametrize("how", ["preempt", "kill the job", "kill the starter"])
def test_output_is_exact_after_an_interruption(htcondor, yard, how):
    job = start_counter(yard)
    (kept,) = until(lambda: yard.json("checkpoint", "list", job))
    assert (Path(kept["path"]) / "files/state").read_text() == "5"
    if how == "preempt":
        htcondor.preempt(yard.ad(job)["EngineJobId"])
    else:
        (starter,) = htcondor.daemons("condor_starter")
        processes = starter.children(recursive=True)
        for process in [starter, *processes] if how == "kill the starter" else processes:
            with contextlib.suppress(psutil.NoSuchProcess):
                process.kill()
    finish_counter(yard, job)
    until(lambda: not Path(kept["path"]).exists())


def test_output_is_exact_after_a_vacate_with_checkpoints_at_their_destination(htcondor, yard):
    job = start_counter(yard, "checkpoint_destination = vault")
    (kept,) = until(lambda: yard.json("checkpoint", "list", job))
    assert Path(kept["path"]).parents[1] == yard.work / "vault"
    yard("vacate", job)
    finish_counter(yard, job)
    until(lambda: not any((yard.work / "vault").iterdir()))


def test_a_damaged_checkpoint_is_given_up(htcondor, yard):
    job = start_counter(yard)
    (kept,) = until(lambda: yard.json("checkpoint", "list", job))
    (Path(kept["path"]) / "files/state").write_text("7")
    yard("vacate", job)
    yard("wait", job)
    assert ((yard.work / "o ut").read_text(), (yard.work / "err").read_text()) == (COUNTED, "from 0\n")
    assert "gave up checkpoint 1" in yard("events", job).stdout


def test_it_is_asked_for_a_checkpoint_when_it_is_preempted(htcondor, yard):
    program = (
        "#!/bin/sh\ntest -e state && exec cat state\n"
        "trap 'echo saved > state; exit 85' USR1\necho ready\nwhile :; do sleep 0.05; done\n"
    )
    job = submit(yard, program, "checkpoint_exit_code = 85\ncheckpoint_signal = USR1")
    until(lambda: yard("logs", job).stdout)
    htcondor.preempt(yard.reaches(job, RUNNING)["EngineJobId"])
    yard("wait", job)
    assert (yard.work / "o ut").read_text() == "ready\nsaved\n"
    assert [kind for kind in yard.events("1.0") if kind != "generic"][2:5] == [
        "checkpoint",
        "evict",
        "execute",
    ]


def test_a_growing_output_is_shared_between_generations(htcondor, yard):
    program = (
        '#!/bin/sh\ntest "$JOBYARD_ATTEMPT" = 1 || exit 0\n'
        "for part in 1 2 3; do yes $part | head -c 1500000 >> big; jobyard checkpoint save; done\n"
        "echo lost >> big; echo ready; sleep 100\n"
    )
    job = submit(yard, program, "checkpoint_outputs = big")
    until(lambda: yard.ad(job).get("CheckpointNumber") == 3)
    newest, older = (Path(each["path"]) for each in yard.json("checkpoint", "list", job))
    assert (newest / "files/big").samefile(older / "files/big")
    assert not (newest.parent / "generation-1").exists()
    yard("vacate", job)
    yard("wait", job)
    assert (yard.work / "big").read_text() == "".join(f"{part}\n" * 750000 for part in "123")


@pytest.mark.parametrize("how", ["vacate", "preempt"])
def test_files_are_kept_on_eviction(htcondor, yard, how):
    program = "#!/bin/sh\ntest -e part && exec cat part\necho first > part; echo ready; exec sleep 100\n"
    job = submit(yard, program, "when_to_transfer_output = ON_EXIT_OR_EVICT")
    until(lambda: yard("logs", job).stdout)
    job_id = yard.reaches(job, RUNNING)["EngineJobId"]
    if how == "vacate":
        yard("vacate", job)
    else:
        htcondor.preempt(job_id)
    yard("wait", job)
    assert (yard.work / "o ut").read_text() == "first\n"
    until(lambda: not list(yard.home.glob("spool/job-*")))


def test_a_job_outlasts_a_crash_of_the_schedd(htcondor, yard):
    gate = htcondor.root / f"gate-{yard.work.parent.name}"
    wait = f"until [ -e {gate} ]; do sleep 0.05; done"
    program = f"#!/bin/sh\necho before; {wait}; echo after\n"
    job = submit(yard, program, "checkpoint_files = state")
    until(lambda: yard("logs", job).stdout)
    # The schedd goes first, or it would end the job of a shadow that has died.
    for process in (*htcondor.daemons("condor_schedd"), *htcondor.daemons("condor_shadow")):
        with contextlib.suppress(psutil.NoSuchProcess):
            process.kill()
    gate.touch()
    yard("wait", job)
    assert ((yard.work / "o ut").read_text(), yard.ad(job)["NumJobStarts"]) == ("before\nafter\n", 1)


def test_transfer_settings_hold(htcondor, yard):
    (yard.work / "a/b").mkdir(parents=True)
    for name in ("a/b/in", "stdin", "unlisted"):
        (yard.work / name).write_text(f"{name}\n")
    program = (
        "#!/bin/sh\ntest ! -e unlisted && mkdir made && cat - a/b/in > made/x && echo y > y && echo z > z\n"
    )
    text = (
        "checkpoint_exit_code = 85\ninput = stdin\ntransfer_input_files = a/b/in\n"
        "preserve_relative_paths = true\n"
        'transfer_output_files = made/x, y\ntransfer_output_remaps = "y = renamed"'
    )
    yard("wait", submit(yard, program, text))
    assert (yard.work / "made/x").read_text() == "stdin\na/b/in\n"
    assert {path.name for path in yard.work.iterdir()} & {"renamed", "y", "z", "jobyard-outputs"} == {
        "renamed"
    }


def test_an_image_goes_along(htcondor, yard, image, tmp_path):  # noqa: F811
    helpers = Path(shutil.which("apptainer")).resolve().parent
    environment = {"PATH": f"{helpers}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    subprocess.run(["apptainer", "-s", "build", yard.work / "a.sif", image], check=True, env=environment)
    htcondor.configure(yard, f'setup = "PATH=$PATH:{Path(shutil.which("apptainer")).parent}"')
    text = "container_image = a.sif\ncheckpoint_exit_code = 85\n+Hidden = false"
    yard("wait", submit(yard, "#!/bin/sh\ntest -e state && exec cat /etc/marker\n: > state; exit 85\n", text))
    assert (yard.work / "o ut").read_text() == "inside\n"


def test_a_failure_comes_before_its_missing_output(htcondor, yard):
    text = "checkpoint_exit_code = 85\ntransfer_output_files = result"
    job = submit(yard, "#!/bin/sh\necho broken >&2; exit 3\n", text)
    yard("wait", job, code=1)
    assert (yard.ad(job)["ExitCode"], (yard.work / "err").read_text()) == (3, "broken\n")


def test_a_command_with_any_text_needs_no_shared_files(htcondor, yard):
    htcondor.configure(yard, 'shared_filesystem = false\noptions = ["+Hidden = true"]')
    yard.env["BASH_FUNC_greet%%"] = "() {  echo hello\n}"
    (yard.work / "job").write_text(f'#!/bin/bash\ntest ! -e {yard.work} && greet && echo "$1" > made\n')
    (yard.work / "job").chmod(0o755)
    done = yard("run", "--wait", "--", "./job", "two\nlines")
    assert (done.stdout, (yard.work / "made").read_text()) == ("hello\n", "two\nlines\n")
    assert "starts in an empty directory" in done.stderr


def test_a_node_without_python_holds_the_job(htcondor, yard):
    htcondor.configure(yard, 'python = "/no/python"')
    job = submit(yard, "#!/bin/sh\n", "checkpoint_exit_code = 85")
    assert "/no/python" in yard.reaches(job, HELD)["HoldReason"]


def test_a_node_that_cannot_see_the_yard_holds_a_job_that_counts_on_it(htcondor, yard):
    options = ("--checkpoint-exit-code", 85, "--engine-option", "+Hidden = true")
    assert "before it could start" in yard.reaches(yard.sh("true", *options), HELD)["HoldReason"]


@pytest.mark.parametrize(
    ("line", "said"),
    [("checkpoint_transparent = true", "CRIU"), ("checkpoint_files = /data/state", "lies outside")],
)
def test_what_cannot_travel_is_refused(htcondor, yard, line, said):
    (yard.work / "job.sub").write_text(f"executable = /bin/true\nshould_transfer_files = YES\n{line}\nqueue")
    assert said in yard("submit", "job.sub", code=2).stderr
