"""Snapshots of a shared yard."""

import pytest
from snapshot.support import contents, entries

import jobyard

pytestmark = pytest.mark.root


def test_a_user_gets_what_the_api_shows_them_and_root_gets_all(server):
    alice, bob = server.alice, server.bob
    alice.finishes(alice.queue("echo s3cret", name="s3cret"))
    bob.finishes(bob.queue("true", name="mine"))
    held = bob.queue("true", hold=True)
    gated = bob.queue("true", after=[held])
    for user in (bob, server.superuser):
        user("snapshot", "--system", "jobyard", "-o", "taken.tgz")

    files = contents(bob.work / "taken.tgz")
    assert [name for name in files if name.startswith("jobyard/") and b"s3cret" in files[name]] == []
    assert "only root" in entries(files)["jobyard/config.toml"]["reason"]
    with jobyard.Snapshot(bob.work / "taken.tgz") as snapshot:
        figures = ["ClusterId", "JobStatus", "Owner", "Cmd", "ExitCode", "JobBatchName", "Redacted"]
        assert list(snapshot.jobs(attrs=figures)) == list(bob.client.jobs(attrs=figures))
        assert list(snapshot.events()) == list(bob.client.events()) != []
        assert snapshot.why(gated) == bob.client.why(gated)
        assert "another user" in snapshot.why(1)[0]["reason"]

    with jobyard.Snapshot(server.superuser.work / "taken.tgz") as snapshot:
        assert [ad["JobBatchName"] for ad in snapshot.history()] == ["mine", "s3cret"]
    jobyard.clean_snapshot(server.superuser.work / "taken.tgz", server.root / "clean.tgz")
    everything = b"".join(contents(server.root / "clean.tgz").values())
    assert [
        name for name in (alice.name, bob.name, server.accounts.admins) if name.encode() in everything
    ] == []
