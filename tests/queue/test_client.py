import os
import signal
from concurrent.futures import ThreadPoolExecutor

import pytest

import jobyard


def test_a_job_from_start_to_end(yard):
    client = jobyard.Client(yard.home)
    cluster = client.run(
        ["sh", "-c", "echo $A $PWD"], count=2, memory=64, time=60, cwd=yard.work, env={"A": "a"}
    )
    seen = []
    assert client.wait(cluster, on_progress=seen.append)["succeeded"]
    assert seen[-1]["counts"]["succeeded"] == 2
    assert b"".join(client.logs(f"{cluster}.1")) == f"a {yard.work}\n".encode()
    assert client.history(cluster, attrs=["RequestMemory"]) == [{"RequestMemory": 64}] * 2
    assert client.why(cluster)[0]["state"] == "succeeded"


def test_submit_and_dry_run(yard):
    file = yard.work / "job.sub"
    file.write_text("executable = /bin/echo\narguments = $(word)\narguements = x\nqueue 2\n")
    with pytest.warns(jobyard.JobyardWarning, match="did you mean arguments"):
        assert [ad["Args"] for ad in yard.client.dry_run(file, {"word": 5})] == ["5", "5"]
    assert yard.manager_pid() is None
    warnings = []
    assert jobyard.Client(yard.home, on_warning=warnings.append).submit(file, ["word=x"]) == [1]
    assert len(warnings) == 1


def test_errors(yard):
    client = yard.client
    held = client.run(["true"], hold=True)
    for error, call in [
        (jobyard.UnknownJobError, lambda: client.show("9.0")),
        (jobyard.InputError, lambda: client.show(1.10)),
        (jobyard.InputError, lambda: client.q("")),
        (jobyard.InputError, lambda: client.q(where="")),
        (jobyard.InputError, lambda: client.run("ls -l")),
        (jobyard.InputError, lambda: client.run(["echo", "a\0"])),
        (jobyard.InputError, lambda: client.rm()),
        (jobyard.InputError, lambda: client.edit(held, values={"A": object()})),
        (TimeoutError, lambda: client.wait(client.run(["sleep", "600"]), timeout=0)),
    ]:
        with pytest.raises(error):
            call()


def test_timeout_holds_while_the_manager_is_frozen(yard):
    job, manager = yard.gated("g"), yard.manager_pid()
    os.kill(manager, signal.SIGSTOP)
    try:
        yard("wait", job, "--timeout", 0.1, code=124)
    finally:
        os.kill(manager, signal.SIGCONT)


def test_threads_can_share_a_client(yard):
    with ThreadPoolExecutor(8) as pool:
        clusters = list(pool.map(lambda _: yard.client.run(["true"]), range(40)))
    assert sorted(clusters) == list(range(1, 41))
    assert yard.client.wait(*clusters)["succeeded"]


def test_every_public_name_exists():
    assert all(getattr(jobyard, name) for name in jobyard.__all__)


def test_refused_submission_leaves_no_mark_on_those_committed_with_it(yard):
    def submit(number):
        try:
            return yard.client.run(["true"], cpus=999 if number % 2 else 1)
        except jobyard.InputError:
            return None

    with ThreadPoolExecutor(8) as pool:
        clusters = list(pool.map(submit, range(300)))
    assert all(clusters[::2]) and not any(clusters[1::2])
    assert yard.client.wait(*clusters[::2], timeout=60)["succeeded"]
