"""Against a stand-in for nvidia-smi, which answers from two files."""

import os

import pytest
from harness import IDLE, RUNNING, lines_of, until

NVIDIA_SMI = r"""#!/bin/sh
cd "$(dirname "$0")"
case $1 in
--query-gpu=index,uuid) printf '0, GPU-aaaa\n1, GPU-bbbb\n2, GPU-cccc\n' ;;
--query-gpu=index,name,memory.total) printf '0, Small, 8192\n1, Large, 81920\n2, Odd, [N/A]\n' ;;
--query-compute-apps=gpu_uuid,pid) cat apps ;;
"") echo '| NVIDIA-SMI 550.54    Driver Version: 550.54    CUDA Version: 12.4 |' ;;
*) exit 2 ;;
esac
"""
SHOW = 'echo "$CUDA_VISIBLE_DEVICES"'


@pytest.fixture
def apps(yard, tmp_path):
    """The file that lists the processes on the cards."""
    folder = tmp_path / "bin"
    folder.mkdir()
    (folder / "nvidia-smi").write_text(NVIDIA_SMI)
    (folder / "nvidia-smi").chmod(0o755)
    (folder / "apps").touch()
    yard.env["PATH"] = f"{folder}:{yard.env['PATH']}"
    yard.configure(cpus=8)
    return folder / "apps"


def seen_by(yard, *options):
    return yard("run", "--wait", *options, "--", "sh", "-c", SHOW).stdout.strip()


def test_job_sees_only_what_it_asked_for(yard, apps):
    assert seen_by(yard) == ""
    assert seen_by(yard, "--gpus", 2) == "0,1"
    assert "4 GPUs, and this machine has 3" in yard("run", "--gpus", 4, "--", "true", code=2).stderr


@pytest.mark.parametrize(
    ("configured", "inherited", "expected"),
    [
        ('gpus = ["2", "0"]', None, "2,0"),
        ("", "2,1", "2,1"),
        ("", "GPU-bb,7,0", "GPU-bb"),
        ("gpus = [2, 1, 0]", "GPU-aaaa,1", "1,0"),
    ],
)
def test_allow_list_and_inherited_devices(yard, apps, configured, inherited, expected):
    yard.configure(configured)
    if inherited:
        yard.env["CUDA_VISIBLE_DEVICES"] = inherited
    count = expected.count(",") + 1
    assert seen_by(yard, "--gpus", count) == expected
    yard("run", "--gpus", count + 1, "--", "true", code=2)


def test_empty_inherited_list_means_no_gpu(yard, apps):
    yard.env["CUDA_VISIBLE_DEVICES"] = ""
    yard("run", "--gpus", 1, "--", "true", code=2)


def test_shares_fill_one_card_and_never_exceed_it(yard, apps):
    yard.configure('gpus = ["0", "1"]', cpus=8)
    yard.gated("g", "--gpus", 0.33, "--count", 3)
    until(lambda: len(yard.starts("g")) == 3)
    yard.gated("whole", "--gpus", 1)
    assert yard.reaches(2, RUNNING)["AssignedGPUs"] == "1"
    assert {ad["AssignedGPUs"] for ad in yard.client.q(1)} == {"0"}
    fourth = yard.sh(SHOW, "--gpus", 0.33)
    assert "GPU 0 has only 0.01 unbooked" in yard.why(fourth)
    assert seen_by(yard) == ""  # a job that needs no GPU passes it
    yard("daemon", "restart")
    assert seen_by(yard) == ""
    assert yard.ad(fourth)["JobStatus"] == IDLE
    assert "GPUS" in yard("q", 2).stdout
    yard.open("whole")
    yard("wait", fourth)
    assert yard("logs", fourth).stdout == "1\n"


def test_card_in_outside_use_is_passed_over(yard, apps):
    apps.write_text(f"GPU-aaaa, {os.getpid()}\n")
    assert seen_by(yard, "--gpus", 1) == "1"
    job = yard.sh(SHOW, "--gpus", 3)
    assert "GPU 0 is busy with a process from outside" in yard.why(job)
    apps.write_text("")
    yard("wait", job)


def test_own_job_on_a_card_is_no_outside_use(yard, apps):
    yard.configure('gpus = ["0"]')
    yard.sh(f"echo GPU-aaaa, $$ > {apps}; exec sleep 600", "--gpus", 0.5)
    until(lambda: lines_of(apps))
    yard("daemon", "restart")
    assert seen_by(yard, "--gpus", 0.5) == "0"


def test_submit_file_chooses_cards_by_property(yard, apps):
    text = "shell = echo $CUDA_VISIBLE_DEVICES\noutput = out\nrequest_gpus = 1\ngpus_minimum_runtime = 12.0\n"
    yard.submit(text + "gpus_minimum_memory = 40GB\nqueue", "--wait")
    assert lines_of(yard.work / "out") == ["1"]


def test_submitters_own_list_narrows_the_cards(yard, apps):
    yard("q")
    for listed, expected in (("2", "2"), ("GPU-bb,2", "1")):
        yard.env["CUDA_VISIBLE_DEVICES"] = listed
        assert seen_by(yard, "--gpus", 1) == expected


def test_doctor_notices_cards_that_the_manager_was_not_shown(yard, apps):
    yard("q", env={**yard.env, "CUDA_VISIBLE_DEVICES": ""})
    assert "jobyard doctor" in yard("run", "--gpus", 1, "--", "true", code=2).stderr
    assert "hands out 0 GPUs, but would find 3" in yard("doctor").stdout
