"""Attributes that the recordings do not show."""

import pytest


@pytest.mark.parametrize(
    ("lines", "expected"),
    [
        ("request_gpus = 0.25", {"RequestGPUs": 0.25, "RequestMemory": None, "Requirements": None}),
        ("RequestMemory = floor(MY.x / 2)", {"RequestMemory": {"expr": "floor(MY.x / 2)"}}),
        ("+requestmemory = 4\nrequest_memory = 2", {"RequestMemory": 4}),
        ('+Path = "C:\\dir\\"', {"Path": "C:\\dir\\"}),
        ("getenv = !PATH, !col*", {"Environment": "SHAPE=round"}),
        ("kill_sig = 9\nallowed_job_duration = 2h", {"KillSig": "SIGKILL", "AllowedJobDuration": 7200}),
        ("max_materialize = 2 * 5", {"JobMaterializeLimit": 10}),
        ("when_to_transfer_output = on_exit_or_evict", {"ShouldTransferFiles": "YES"}),
        ("universe = docker\ndocker_image = d\nexecutable =", {"Cmd": "", "WantDocker": True}),
        ("docker_image = d\nexecutable = /in/image", {"Cmd": "/in/image", "TransferExecutable": False}),
        ("container_image = /cvmfs/x", {"ContainerImageSource": "local", "TransferInput": None}),
        (
            "checkpoint_every = 5m\ncheckpoint_files = a*",
            {"CheckpointEvery": 300, "TransferCheckpoint": "a*"},
        ),
        ("request_memory = 1G, 2G", {"RequestMemory": 1024, "RetryRequestMemory": {"expr": "{ 2048 }"}}),
        (
            "request_memory = 1G\nretry_request_memory = 2G, 3G",
            {"RetryRequestMemory": {"expr": "{ 2048,3072 }"}, "TransformOnEvict": "RequestMemory"},
        ),
        (
            "request_memory = 1G\nretry_request_memory_increase = RequestMemory * 2",
            {"RetryRequestMemory": {"expr": "{ 2048 }"}},
        ),
        (
            "request_memory = 1G\nretry_request_memory_increase = 100\nretry_request_memory_max = 2G",
            {"NextRequestMemory": {"expr": "RequestMemory + 100"}, "MaxRequestMemory": 2048},
        ),
        (
            "request_gpus = 1\nrequire_gpus = a || b\ngpus_minimum_runtime = 12.1",
            {
                "GPUsMinRuntime": 12010,
                "RequireGPUs": {"expr": "(a || b) && MaxSupportedVersion >= GPUsMinRuntime"},
            },
        ),
    ],
)
def test_attributes(folder, lines, expected):
    ad = folder.ad(lines)
    assert {name: ad.get(name) for name in expected} == expected


def test_jobs_of_one_statement_may_differ_in_kind(folder):
    ads = folder.ads('arguments = $(a)\nhold = $(h)\nqueue h,a from (\ntrue x\nfalse "y"\nfalse\n)')
    found = [(ad.get("Args"), ad.get("Arguments"), ad["JobStatus"], ad.get("HoldReasonCode")) for ad in ads]
    assert found == [("x", None, 5, 15), (None, "y", 1, None), (None, "", 1, None)]


def test_every_location_is_mapped_before_it_is_checked(folder):
    here = str(folder.path)
    folder.write("x.sif")
    lines = """
        executable = /site/job.sh
        initialdir = /site/
        input = /site/job.sh
        output = /site/o
        error = /site/e
        log = /site/l
        transfer_input_files = osdf:///site/job.sh
        transfer_output_remaps = "a = osdf:///site/a"
        container_image = /site/x.sif
    """
    submission = folder.read(lines, map_location=lambda p: p.removeprefix("osdf://").replace("/site", here))
    (ad,) = submission.ads()
    assert submission.warnings == []
    assert (ad["TransferInput"], ad["TransferOutputRemaps"]) == (
        f"{here}/job.sh,{here}/x.sif",
        f"a = {here}/a",
    )
    assert all(ad[name].startswith(here) for name in ("Cmd", "Iwd", "In", "Out", "Err", "UserLog"))


@pytest.mark.parametrize(
    ("lines", "value"),
    [
        ("log_xml = true", True),
        ("log_format = XML", True),
        ("log_format = json", 2),
        ("log_format = text", False),
        ("log_format = %d\narguments = $(log_format)", None),
    ],
)
def test_the_format_of_the_log(folder, lines, value):
    result = folder.read(f"log = job.log\n{lines}")
    assert [repr(ad.get("UserLogUseXML")) for ad in result.ads()] == [repr(value)]
    assert result.warnings == []
