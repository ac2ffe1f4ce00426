"""Checkpoints in a shared yard are their owner's alone."""

from pathlib import Path

import pytest
from harness import lines_of, until
from harness.resuming import files_in

pytestmark = pytest.mark.root

SCRIPT = """
[ -e state ] || { echo first | tee -a rows; echo s3cret > state; $0 checkpoint save || exit; }
echo "attempt $JOBYARD_ATTEMPT" | tee -a rows
[ $JOBYARD_ATTEMPT = 2 ] || exec sleep 100
"""


def test_a_job_resumes_exactly_and_only_its_owner_reaches_its_checkpoints(server):
    alice, bob = server.alice, server.bob
    options = "--checkpoint-file", "state", "--checkpoint-output", "rows"
    job = int(alice("run", *options, "--", "sh", "-c", SCRIPT, server.command).stdout)
    until(lambda: lines_of(alice.work / "rows") == ["first", "attempt 1"])
    (kept,) = until(lambda: alice.json("checkpoint", "list", job))
    folder = Path(kept["path"])
    assert {path.stat().st_uid for path in (folder, *files_in(folder))} == {alice.uid}
    assert "s3cret" in alice.shell(f"grep -rh s3cret {folder}").stdout
    assert bob.shell(f"grep -rh s3cret {server.home}", code=None).stdout == ""
    assert bob("checkpoint", "request", job, code=None).returncode != 0
    for words in (("checkpoint", "list"), ("show",), ("events",)):
        assert str(folder) not in bob(*words, job, "--json", code=None).stdout
    alice("vacate", job)
    alice.finishes(job)
    assert alice("logs", job).stdout == (alice.work / "rows").read_text() == "first\nattempt 2\n"
    until(lambda: not list(server.home.glob("spool/*/checkpoint-*")))
