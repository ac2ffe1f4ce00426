"""Listings and the limits on history, in a shared yard."""

import os

import pytest
from harness import until

pytestmark = pytest.mark.root


def test_indexes_tell_nothing_private_and_old_output_goes_as_its_owner(server):
    alice, bob = server.alice, server.bob
    job = alice.queue("echo hello", name="secret")
    alice.finishes(job)
    for where in ('JobBatchName == "secret"', "ExitCode == 0"):
        assert [len(user.client.history(where=where)) for user in (alice, bob, server.admin)] == [1, 0, 1]
    assert len(bob.client.history(where=f'Owner == "{alice.name}" && ExitCode is undefined')) == 1

    output = alice.ad(job)["Out"]
    assert os.path.exists(output)
    server.configure("[history]\nmax_jobs = 1")
    bob.finishes(bob.queue("true"))
    until(lambda: not os.path.exists(output))
    assert [ad["Owner"] for ad in server.admin.client.history()] == [bob.name]
