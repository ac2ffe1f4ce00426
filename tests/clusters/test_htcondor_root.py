"""A yard of root's, with HTCondor's commands that switch to the pool's account."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from harness import HELD, Yard, kill, until

from jobyard.drivers.htcondor.relay import _move

pytestmark = [pytest.mark.clusters, pytest.mark.skipif(os.geteuid() != 0, reason="it is about root")]


@pytest.fixture
def htcondor(running_site):
    return running_site("htcondor")


@pytest.fixture
def yard(htcondor, tmp_path):
    work = htcondor.homes / os.urandom(4).hex()
    work.mkdir()
    os.chown(work, htcondor.directory.stat().st_uid, -1)
    yard = Yard(tmp_path / "yard", work)
    yard.env |= htcondor.env
    htcondor.configure(yard)
    try:
        yield yard
        until(lambda: not htcondor.unfinished())
    finally:
        yard.close()


def test_output_is_lent_while_the_job_runs_and_the_yard_stays_closed(htcondor, yard):
    job = yard.sh("id -u; until [ -e go ]; do sleep 0.02; done; echo over >&2")
    uid = htcondor.directory.stat().st_uid
    until(lambda: yard("logs", job).stdout == f"{uid}\n")
    own = yard.home / "output/1.0.out"
    lent = own.readlink()
    assert {path.stat().st_uid for path in (yard.home, *yard.home.rglob("*")) if not path.is_symlink()} == {0}
    assert yard.home.stat().st_mode & 0o77 == 0
    for user, words in ((uid, ["rm", "-f", lent]), (uid + 1, ["cat", lent])):
        assert subprocess.run(words, user=user, capture_output=True).returncode == 1
    kill(yard.manager_pid())
    (yard.work / "go").touch()
    yard("wait", job)
    until(lambda: not lent.parents[1].exists())
    assert (own.is_symlink(), own.stat().st_uid, own.read_text()) == (False, 0, f"{uid}\n")
    assert own.with_suffix(".err").read_text() == "over\n"


def test_a_sandbox_with_a_retry_and_a_user_log(yard):
    (yard.work / "in").write_text("text\n")
    text = (
        "shell = cp in made; echo $JOBYARD_ATTEMPT; test $JOBYARD_ATTEMPT = 2\nshould_transfer_files = YES\n"
        "transfer_input_files = in\nmax_retries = 1\noutput = out\nlog = log\nqueue"
    )
    yard("wait", yard.submit(text))
    assert [(yard.work / name).read_text() for name in ("made", "out")] == ["text\n", "2\n"]
    assert "Job terminated" in (yard.work / "log").read_text()


def test_output_comes_back_where_nothing_is_shared(htcondor, yard):
    htcondor.configure(yard, "shared_filesystem = false")
    assert yard("run", "--wait", "--", "echo", "back").stdout == "back\n"


def test_unlike_commands_with_odd_text_are_released_together(yard):
    yard.sh("echo first\n", "--hold", "--output", "/dev/null")
    yard.sh("echo second\n", "--hold")
    yard("release", "--all")
    yard("wait", 1, 2)
    assert yard("logs", 2).stdout == "second\n"


def test_any_text_of_a_command_arrives(yard):
    texts = ["two\nlines\n", "", "$$(Cpus) $(DOLLAR) %s \\n '\" `x` é \udcff\udc81", "\r"]
    variables = {"BASH_FUNC_module%%": "() {  echo a,b\n}", **{f"V{n}": text for n, text in enumerate(texts)}}
    yard.env |= variables
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ), os.umask(0)]))"
    yard(
        "run", "--wait", "--output", "out", "--", "/usr/bin/python3", "-Xutf8", "-c", show, *texts, umask=0o77
    )
    arguments, environment, umask = json.loads((yard.work / "out").read_text())
    assert (arguments, {name: environment[name] for name in variables}, umask) == (texts, variables, 0o77)


def test_what_the_account_cannot_do_is_held_with_the_cause(htcondor, yard, tmp_path):
    account = htcondor.directory.owner()
    checkpointing = yard.sh("true", "--checkpoint-exit-code", 85)
    assert f"run jobyard as {account}" in yard.reaches(checkpointing, HELD)["HoldReason"]
    out_of_reach = int(yard("run", "--", "true", cwd=tmp_path).stdout)
    assert f"runs as {account}" in yard.reaches(out_of_reach, HELD)["HoldReason"]


def test_output_moves_between_file_systems(tmp_path):
    source = Path(f"/dev/shm/jobyard-test-{os.urandom(4).hex()}")
    source.write_text("text")
    try:
        _move(str(source), str(tmp_path / "moved"))
        assert (source.exists(), (tmp_path / "moved").read_text()) == (False, "text")
    finally:
        source.unlink(missing_ok=True)
