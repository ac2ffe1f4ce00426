"""Real Apptainer, run by an unprivileged account."""

import os
import shutil
import subprocess

import psutil
import pytest
from harness import is_alive, until
from sandbox.jobs import (
    FOR_EVER,
    errors,
    files_under,
    held,
    home,
    printed,
    settled,
    spooled,
    start,
    succeed,
    write,
)
from sandbox.unprivileged import public_directory

pytestmark = pytest.mark.tools

AWKWARD = "a b $(touch made) `touch made` \"c\" 'd' \\n ; * $HOME,x=y"


@pytest.fixture(scope="module")
def image():
    busybox = shutil.which("busybox")
    assert busybox and shutil.which("apptainer"), "run .ci/install-apptainer DIR, and put DIR/bin on PATH"
    root = public_directory()
    for name in ("bin", "dev", "etc", "proc", "sys", "tmp", "var/tmp"):
        (root / "image" / name).mkdir(parents=True)
    shutil.copy(busybox, root / "image/bin/busybox")
    for name in set(subprocess.check_output([busybox, "--list"], text=True).split()) - {"busybox"}:
        (root / "image/bin" / name).symlink_to("busybox")
    write(
        root / "image", {"etc/marker": "inside\n", ".singularity.d/runscript": '#!/bin/sh\necho own "$@"\n'}
    )
    (root / "image/.singularity.d/runscript").chmod(0o755)
    subprocess.run(["chmod", "-R", "a+rX", root], check=True)
    yield root / "image"
    shutil.rmtree(root)


@pytest.fixture
def yard(unprivileged_yard):
    return unprivileged_yard


def test_a_job_runs_in_the_image_as_its_owner_with_its_files_transferred(yard, image):
    write(home(yard), {"sub/in": "data", "sub/stdin": "typed\n", "undeclared": ""})
    script = f"cat /etc/marker -; id -u; cp in result; echo > /tmp/t; [ ! -e {home(yard)}/undeclared ]"
    commands = f"container_image = {image}\ntransfer_input_files = sub/in\ninput = sub/stdin"
    assert succeed(yard, script, commands) == ["inside", "typed", str(yard.account.pw_uid)]
    assert yard.account.pw_uid != 0
    assert (home(yard) / "result").read_text() == "data"
    assert errors(yard) == []


@pytest.mark.root
def test_roots_own_job_runs_without_capabilities(make_yard, tmp_path, image):
    lines = succeed(make_yard(tmp_path / "yard"), "grep CapEff /proc/$$/status", f"container_image = {image}")
    assert lines == ["CapEff:\t" + "0" * 16]


def test_arguments_and_variables_arrive_byte_for_byte(yard, image):
    variables = {"PLAIN": AWKWARD + "\nnext", "BASH_FUNC_module%%": "() { :; }", "EMPTY": ""}
    yard.env.update(variables)
    quoted = AWKWARD.replace("$(", "$(DOLLAR)(").replace('"', '""').replace("'", "''")
    commands = f"container_image = {image}\ngetenv = PLAIN, BASH_FUNC*, EMPTY\narguments = \"'{quoted}'\""
    succeed(yard, 'printf %s "$1" > argument; cat /proc/$$/environ > environment', commands)
    made = files_under(home(yard))
    assert made.keys() == {"argument", "environment"} and made["argument"] == AWKWARD
    expected = {f"{name}={value}" for name, value in variables.items()} | {"JOBYARD_JOB_ID=1.0"}
    assert expected <= set(made["environment"].split("\0"))


def test_without_transfer_the_jobs_own_directory_is_mounted(yard, image):
    directory = yard.work / 'odd:,"name'
    write(directory, {"undeclared": "seen"})
    commands = f"container_image = {image}\ninitialdir = {directory}\ncontainer_target_dir = /srv/job"
    assert succeed(yard, "pwd; cp undeclared copy", commands, transfer="IF_NEEDED") == ["/srv/job"]
    assert (directory / "copy").read_text() == "seen"


def test_the_program_may_be_the_images_own(yard, image):
    common = f"container_image = {image}\narguments = /etc/marker\n"
    assert succeed(yard, "", common + "executable = cat\ntransfer_executable = false") == ["inside"]
    assert succeed(yard, "", common + "executable =") == ["own /etc/marker"]


def test_a_sif_file_runs_from_a_url(web, yard, image, tmp_path):
    helpers = os.path.dirname(os.path.realpath(shutil.which("apptainer")))
    environment = {"PATH": f"{helpers}:{os.environ['PATH']}", "HOME": str(tmp_path)}
    subprocess.run(["apptainer", "-s", "build", tmp_path / "a.sif", image], check=True, env=environment)
    web.routes["/a.sif"] = (tmp_path / "a.sif").read_bytes()
    assert succeed(yard, "cat /etc/marker", f"container_image = {web.url}/a.sif") == ["inside"]
    assert files_under(home(yard)) == {}


def test_the_runtimes_failure_holds_the_job_and_the_jobs_own_does_not(yard, image):
    assert settled(yard, start(yard, "exit 255", f"container_image = {image}"))["ExitCode"] == 255
    assert held(yard, "", "container_image = gone.sif") == (
        45,
        f"the image {home(yard)}/gone.sif does not exist",
    )
    write(home(yard), {"bad.sif": "not an image"})
    code, reason = held(yard, "", "container_image = bad.sif\nerror = /dev/null")
    assert code == 45 and "image format not recognized" in reason
    code, reason = held(
        yard, "", f"container_image = {image}\nexecutable = absent\ntransfer_executable = false"
    )
    assert code == 45 and '"absent": executable file not found' in reason


def test_a_gpu_job_runs_with_its_card_named(yard, image):
    yard.configure('gpus = ["3"]\nskip_busy_gpus = false')
    assert succeed(yard, "echo $CUDA_VISIBLE_DEVICES", f"container_image = {image}\nrequest_gpus = 1") == [
        "3"
    ]


def test_removal_ends_the_container(yard, image):
    yard.configure('gpus = []\nkill_grace = "1s"')
    job = start(
        yard, f"trap '' TERM; setsid sleep 300 & echo running; {FOR_EVER}", f"container_image = {image}"
    )
    until(lambda: printed(yard))
    processes = psutil.Process(until(lambda: yard.ad(job).get("JobPid"))).children(recursive=True)
    assert len(processes) >= 3
    yard("rm", job)
    until(lambda: yard.json("q") == [] and spooled(yard) == [])
    assert not any(is_alive(process.pid) for process in processes)
