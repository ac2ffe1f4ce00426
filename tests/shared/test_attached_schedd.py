"""An attached schedd in a shared yard."""

import pytest
from pools.spools import Spool, cluster, ids, record

pytestmark = pytest.mark.root


def test_each_user_reads_their_own_jobs_and_only_with_the_rights_of_who_attached_it(server):
    alice, bob, root = server.alice, server.bob, server.superuser
    spool = Spool(server.root / "spool")
    spool.log(*cluster(1, owner=alice.name, Args='"s3cret"', JobBatchName='"s3cret"', OwnerUid=bob.uid))
    spool.record(record("2.0", bob.name), record("2.1", alice.name, Args='"s3cret"'), record("3.0", bob.name))
    spool.path.chmod(0o755)
    spool.queue_log.chmod(0o600)
    spool.history.chmod(0o600)
    assert "Permission denied" in bob("attach", "mine", "--schedd", spool.path, code=2).stderr

    root("attach", "pool", "--schedd", spool.path)
    assert alice.json("show", "1.0", "--source", "pool")["Args"] == "s3cret"
    assert bob.json("show", "3.0", "--source", "pool")["Cmd"] == "/bin/work"
    (ad,) = bob.json("q", "--source", "pool")
    assert (ids([ad]), ad["JobStatus"], ad["Redacted"]) == (["1.0"], 1, True)
    for words in (["q"], ["q", "--json"], ["history", "--json"], ["why", "1"], ["show", "2.1"]):
        done = bob(*words, "--source", "pool", code=None)
        assert "s3cret" not in done.stdout + done.stderr
    assert bob.json("q", "--source", "pool", "--where", 'JobBatchName == "s3cret"') == []

    spool.history.chmod(0o644)
    assert "job_queue.log cannot be read" in bob("attach", "mine", "--schedd", spool.path).stderr
    assert len(bob.json("history", "--source", "mine")) == 3 and bob.json("q", "--source", "mine") == []
    assert "no source named" in alice("history", "--source", "mine", code=2).stderr
