"""The console in a shared yard has the rights of whoever started it."""

import pytest
from console.serving import Console, next_news
from harness import HELD

pytestmark = pytest.mark.root


def test_it_acts_as_its_user(server):
    job = server.alice.queue("echo secret-of-alice")
    server.alice.finishes(job)
    held = server.alice.queue("echo secret-of-alice", hold=True)
    bobs, admins = Console(server.bob), Console(server.admin)

    assert b"secret-of-alice" not in bobs.ask("/v1/jobs").body
    for path in (f"/tail/{job}.0/Out", f"/v1/jobs/{job}/why", f"/v1/events?ids={job}"):
        assert bobs.ask(path).status == 403
    assert bobs.ask("/v1/actions/rm", {"ids": [str(held)]}).status == 403
    assert server.alice.ad(held)["JobStatus"] == HELD

    assert admins.ask(f"/tail/{job}.0/Out").body == b"secret-of-alice\n"
    assert admins.ask("/v1/actions/rm", {"ids": [str(held)]}).json()["changed"] == 1
    assert server.admin.name in server.alice.ad(held)["RemoveReason"]

    server.superuser("daemon", "stop")
    with bobs.connect("/live") as stream:
        assert "have root run" in next_news(stream, bool)
    bobs.stop()
    admins.stop()
