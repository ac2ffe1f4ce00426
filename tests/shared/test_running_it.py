"""Setting a shared yard up, stopping it, and mending it."""

import json
import os
import signal
import stat

import pytest
from doctor.damage import zero
from harness import COMPLETED, RUNNING, until

pytestmark = pytest.mark.root


def test_what_cannot_be_shared_is_refused_with_the_cause(unstarted):
    server, root, alice = unstarted, unstarted.superuser, unstarted.alice
    start = ("daemon", "start", "--shared")
    assert "only root can start" in alice(*start, code=3).stderr
    for text, cause in (
        ('account = "no-such-account"', "there is no account named"),
        ('account = "root"', "does not run as root"),
        ('group = "no-such-group"', "there is no group named"),
        ("[shared.limits]\nshare = 0", "config.toml:9"),
    ):
        server.configure(text)
        assert cause in root(*start, code=2).stderr
    server.configure()
    (server.home / "config.toml").chmod(0o666)
    assert "users other than root can change" in root(*start, code=3).stderr
    server.configure()
    server.root.chmod(0o700)
    assert "other users cannot reach" in root(*start, code=3).stderr
    server.root.chmod(0o755)
    assert not (server.home / "shared.json").exists()

    root("daemon", "start")
    for action in ("start", "stop"):
        assert "private yard" in root("daemon", action, "--shared", code=None).stderr
    assert root.json("daemon", "status")["shared"] is False


def test_account_group_and_closed_config(unstarted):
    names, config = unstarted.accounts, unstarted.home / "config.toml"
    unstarted.configure(f'account = "{names.service}"\ngroup = "{names.team}"')
    config.chmod(0o600)
    server = unstarted.start()
    alice, bob = server.alice, server.bob
    assert server.manager().username() == names.service
    assert [path for path in server.home.rglob("*") if path.lstat().st_mode & stat.S_IWOTH] == []
    job = alice.submit("executable = /bin/true\nqueue")
    alice("wait", job)
    assert "Permission denied" in alice.shell(f"cat {config}", code=1).stderr
    assert "only for the members of a group" in bob("q", code=3).stderr

    config.write_text('[sinks.hook]\nkind = "s3cret"')
    refusal = alice("run", "--", "true", code=3).stderr
    assert "config.toml is faulty" in refusal and "s3cret" not in refusal
    server.configure()
    config.chmod(0o600)
    assert "the manager cannot read" in server.superuser("doctor", code=3).stdout
    server.superuser("daemon", "restart")
    assert server.manager().username() != names.service
    assert bob.json("show", job)["JobStatus"] == COMPLETED


def test_stopped_yard_runs_jobs_on_and_tells_users_whom_to_ask(server):
    alice, root = server.alice, server.superuser
    job = alice.gated("g")
    alice.reaches(job, RUNNING)
    assert "is running" in alice("daemon", "start").stderr
    assert "only root can stop" in server.admin("daemon", "stop", code=3).stderr
    assert "only root can salvage" in alice("doctor", "--salvage", code=3).stderr
    alice("doctor")
    waiter, follower = alice.spawn("wait", job), alice.spawn("events", "--follow")
    assert "submit" in follower.stdout.readline() and "execute" in follower.stdout.readline()
    root("daemon", "stop", "--shared")
    for line in ("q", "run -- true", "events", "daemon start"):
        assert "is not running\n  have root run" in alice(*line.split(), code=3).stderr, line
    assert "have root run" in alice("doctor", code=3).stdout
    assert [(event["type"], event["owner"]) for event in root.stream()] == [
        ("submit", alice.name),
        ("execute", alice.name),
    ]
    assert root.json("daemon", "status")["running"] is False
    alice.open("g")
    server.start()
    assert waiter.wait(30) == 0 and "terminate" in follower.stdout.readline()
    assert len(alice.starts("g")) == 1


def test_foreground_and_kill_jobs_leave_no_process(unstarted):
    server, root = unstarted, unstarted.superuser
    launcher = root.spawn("daemon", "run", "--shared")
    until(lambda: (server.home / "manager.sock").exists())
    assert "already running" in root("daemon", "run", "--shared", code=3).stderr
    for user in (server.alice, server.bob):
        user.queue("trap '' TERM; setsid sleep 100 & touch started; sleep 100", log="job.log")
    until(lambda: all((user.work / "started").exists() for user in (server.alice, server.bob)))
    os.kill(server.keeper_of(server.bob), signal.SIGSTOP)
    launcher.terminate()
    assert launcher.wait(30) == 0 and "stopped" in launcher.stderr.read()
    root("daemon", "stop", "--kill-jobs")
    assert server.processes() == []


def test_salvage_keeps_owners_and_running_jobs(server):
    alice, bob, root = server.alice, server.bob, server.superuser
    bob.queue("true", count=2000, hold=True, name="x" * 100)
    job = alice.gated("g", cpus=2)
    alice.reaches(job, RUNNING)
    root("daemon", "stop")
    store = server.home / "manager/store.db"
    root.home = store.parent
    (page,) = root.query(
        "SELECT pageno FROM dbstat WHERE name = 'events' AND pagetype = 'leaf' ORDER BY path"
    )[2]
    zero(store, (page - 1) * 4096, 4096)
    assert "is damaged" in root("doctor", code=3).stdout
    assert json.loads(root("doctor", "--salvage", "--json").stdout)["losses"]["lost_events"] > 0
    server.start()
    root("doctor")
    assert bob.shell(f"grep -rls g.starts {server.home}", code=None).stdout == ""
    assert bob.ad(job)["Redacted"] and {event["owner"] for event in alice.client.events()} == {alice.name}
    waiting = bob.queue("true")
    until(lambda: "waits for resources" in bob.reason(waiting))
    alice.open("g")
    alice.finishes(job)
    bob.finishes(waiting)
    assert len(alice.starts("g")) == 1
