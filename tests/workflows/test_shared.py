"""Workflows in a shared yard."""

import pytest
from shared.conftest import accounts, public_jobyard, server, unstarted  # noqa: F401
from workflows.support import Flow

pytestmark = pytest.mark.root


def test_a_workflow_uses_its_owners_rights_and_is_theirs_alone(server):  # noqa: F811
    alice, bob = server.alice, server.bob
    flow, bobs = Flow(alice), Flow(bob)
    flow.chain("s3cret B", "SCRIPT PRE B /usr/bin/touch made\nNODE_STATUS_FILE status")
    flow.close("s3cret")
    flow.submit()
    flow.pid("s3cret")
    for words in (["q"], ["q", 1, "--json"], ["q", "--json"], ["show", 1], ["history", 1], ["events"]):
        shown = bob(*words).stdout
        assert "s3cret" not in shown and "flow.dag" not in shown
    for words in (["why"], ["events"], ["hold"], ["rm"], ["retry"], ["retry", "--node", "x"]):
        assert "belongs to" in bob(*words, 1, code=1).stderr
    assert bob("rm", "--all").stdout == "0 jobs removed\n"
    bobs.dag("", f"JOB theirs {alice.work}/node.sub")
    assert "Permission denied" in bobs.run(code=1).stderr
    flow.open("s3cret")
    bob("wait", 1)
    assert {(alice.work / name).stat().st_uid for name in ("made", "status", "B.err")} == {alice.uid}


def test_nodes_wait_for_room_under_their_owners_limit(unstarted):  # noqa: F811
    unstarted.configure("[shared.limits]\nqueued = 4")
    flow = Flow(unstarted.start().alice)
    flow.write("two.sub", "executable = step.sh\narguments = two\nqueue 2\n")
    flow.dag("A B", "JOB T two.sub\nJOB C node.sub\nSCRIPT POST C step.sh post")
    flow.close("A", "B")
    flow.submit()
    flow.pid("A"), flow.pid("B")
    assert flow.jobs("T") == []
    flow.open("A", "B")
    flow.yard("wait", 1)
    assert sorted(flow.ran) == ["A", "B", "C", "post", "two", "two"]
