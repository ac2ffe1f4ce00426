import os
import subprocess
import sys

import pytest
from sandbox.jobs import home, succeed, write

from jobyard.engines.local.sandbox import runtime_attributes, sandbox_of
from jobyard.model.job import Cluster, Gate, Job, State


def plan_of(**ad):
    ad = {"Iwd": "/work", "Cmd": "/work/job", "ShouldTransferFiles": "IF_NEEDED", **ad}
    return sandbox_of(Job(1 << 32, Cluster(1, ad, Gate.OPEN, "/output"), State.IDLE), "/spool")


@pytest.mark.parametrize(
    "ad",
    [
        {},
        {"ShouldTransferFiles": None},
        {"ShouldTransferFiles": "NO"},
        {"ShouldTransferFiles": "YES", "JobUniverse": 12},
        {"TransferInput": "a,./b,/work/c,directory", "TransferOutput": "d"},
        {"TransferInput": "data/a,data/b/", "PreserveRelativePaths": True},
        {"TransferInput": "data/a,/far/b,../c/", "Arguments": "--in=./data/a /far/b ../c/d"},
    ],
)
def test_jobs_that_find_everything_in_place_need_no_runner(ad):
    assert plan_of(**ad) is None


@pytest.mark.parametrize(
    "ad",
    [
        {"ShouldTransferFiles": "YES"},
        {"TransferInput": "a,https://host.invalid/b"},
        {"TransferInput": "/far/a", "Arguments": "a"},
        {"TransferInput": "../a", "PreserveRelativePaths": True},
        {"TransferInput": "data/a", "Arguments": "other/data/a data/a.out"},
        {"TransferInput": "data/"},
        {"TransferOutputRemaps": "a=b"},
        {"In": "file:///a"},
        {"ContainerImage": "https://host.invalid/a.sif"},
    ],
)
def test_jobs_that_name_what_only_a_transfer_gives_get_one(ad):
    assert plan_of(**ad)["transfer"]


def test_an_image_is_used_where_it_lies_and_an_edit_of_it_counts():
    image = {"ContainerImage": "a.sif", "ContainerImageFullPath": "../a.sif", "TransferInput": "../a.sif"}
    plan = plan_of(**image)
    assert (plan["transfer"], plan["container"]["image"]) == (None, "/work/../a.sif")
    assert plan_of(**image, ShouldTransferFiles="YES")["transfer"]["inputs"] == []
    assert plan_of(**{**image, "ContainerImage": "/b.sif"})["container"]["image"] == "/b.sif"


@pytest.mark.parametrize(
    "ad",
    [
        {"TransferInput": {"expr": "Other"}},
        {"TransferInput": "a\0b"},
        {"TransferOutputRemaps": "a=b; c"},
        {"TransferTimeout": -1},
        {"ContainerTargetDir": "relative", "DockerImage": "a"},
    ],
)
def test_a_malformed_setting_is_a_reason_to_hold(ad):
    with pytest.raises(ValueError, match=r"^(in )?its "):
        plan_of(ShouldTransferFiles="YES", **ad)


def test_if_needed_runs_in_place_unless_an_input_is_elsewhere(yard):
    write(home(yard), {"here": "", "sub/there": "found"})
    assert succeed(yard, "pwd", "transfer_input_files = here", transfer="IF_NEEDED") == [str(home(yard))]
    assert not (yard.home / "spool").exists()
    assert succeed(yard, "cat there", "transfer_input_files = sub/there", transfer="IF_NEEDED") == ["found"]


@pytest.mark.parametrize(
    ("runtime", "expected"),
    [("other", [False, False]), ("podman", [True, False]), ("apptainer", [True, True])],
)
def test_the_machine_ad_tells_what_is_on_the_path(tmp_path, monkeypatch, runtime, expected):
    (tmp_path / runtime).touch(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    ad = runtime_attributes()
    assert [ad["HasContainer"], ad["HasSingularity"]] == expected
    assert ad["HasFileTransfer"] and "https" in ad["HasFileTransferPluginMethods"]


def test_the_runner_imports_only_what_every_job_needs():
    import jobyard

    code = "import sys; sys.path.append(sys.argv[1]); import jobyard.runner.sandbox.main; print(*sys.modules)"
    command = [sys.executable, "-I", "-S", "-c", code, os.path.dirname(jobyard.__path__[0])]
    modules = set(subprocess.run(command, check=True, capture_output=True, text=True).stdout.split())
    assert not modules & {"urllib", "ssl", "http", "subprocess", "shutil"}
    assert {name.split(".")[1] for name in modules if name.startswith("jobyard.")} == {"runner"}
