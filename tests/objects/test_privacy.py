import pytest
from harness import RUNNING
from shared.conftest import accounts, public_jobyard, server, unstarted  # noqa: F401

from jobyard import ForbiddenError, UnknownJobError

pytestmark = pytest.mark.root

SECRET = "s3cret"


def test_an_ordinary_user_sees_only_what_others_occupy(server):  # noqa: F811
    alice, bob = server.alice, server.bob
    alice.finishes(alice.queue(f": {SECRET}", name=SECRET))
    bob.finishes(bob.queue("true", name="bobs"))
    alice.reaches(alice.gated(SECRET, name=SECRET, memory=100), RUNNING)
    alice.write("a.sub", "executable = /bin/true\nhold = true\nqueue\n")
    alice.write("flow.dag", f"JOB {SECRET} a.sub\n")
    alice("submit", "flow.dag", "--wait", code=1)
    alice.client.edit(3, values={"JobBatchName": f"{SECRET}2"})
    alice("events", "--consumer", SECRET)

    def everything(client):
        lists = (
            client.submissions(jobs=9),
            client.submitters(),
            client.slots(),
            client.engines(),
            client.daemons(),
        )
        reports = (client.usage(by="owner,batch"), client.timeline(), client.metrics(), client.submission(3))
        return str([*map(list, lists), *reports])

    assert SECRET in everything(alice.client) and SECRET in everything(server.admin.client)
    assert SECRET not in everything(bob.client) and "flow.dag" not in everything(bob.client)
    seen = [(each["id"], each["owner"], each["name"]) for each in bob.client.submissions()]
    assert seen == [
        (str(n), *((bob.name, "bobs") if n == 2 else (alice.name, None))) for n in (5, 4, 3, 2, 1)
    ]
    for options, expected in (({"scope": "queue"}, "543"), ({"scope": "history", "owner": alice.name}, "1")):
        assert "".join(each["id"] for each in bob.client.submissions(**options)) == expected
    rows, headers = bob.transport.request("GET", "/submissions?limit=3")
    rows += bob.transport.get(f"/submissions?page={headers['next-page']}")
    assert [each["id"] for each in rows] == list("54321")
    assert list(bob.client.submissions(name=SECRET)) == bob.client.usage(batch=SECRET) == []
    assert {(row["owner"], row["batch"], row["started"]) for row in bob.client.usage(by="owner,batch")} == {
        (alice.name, None, 2),
        (bob.name, "bobs", 1),
    }
    assert [(slot["job"], slot["memory"]) for slot in bob.client.slots()[1:]] == [("3.0", 100)]
    assert alice.name not in str(bob.client.daemons()) and alice.name in str(server.admin.client.daemons())
    assert [daemon["type"] for daemon in bob.client.daemons()[:2]] == ["manager", "launcher"]
    with pytest.raises(ForbiddenError):
        bob.client.graph(4)
    [renamed] = alice.client.submissions(name=f"{SECRET}2")
    assert renamed["id"] == "3"
    with pytest.raises(UnknownJobError):
        bob.client.submission("3-1")
