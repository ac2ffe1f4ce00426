"""What one user can see of another's jobs, and do to them."""

import json
import subprocess

import pytest
from harness import COMPLETED, HELD, REMOVED, RUNNING, lines_of, until

from jobyard.api.app import ROUTES
from jobyard.errors import ForbiddenError, InputError, JobyardError
from jobyard.manager.actions import ACTIONS

pytestmark = pytest.mark.root

SECRET = "s3cret"


def secret_jobs(alice):
    """A failed, a running and a held job, with the secret wherever their owner can put it."""
    alice.shell(f"mkdir {SECRET}")
    alice.write(
        f"{SECRET}.sh", f'#!/bin/sh\necho {SECRET}; echo {SECRET} >&2\n[ "$2" ] && sleep 100\n', 0o755
    )
    alice.submit(
        f"executable = {SECRET}.sh\ninitialdir = {SECRET}\nenvironment = KEY={SECRET}\n"
        f"batch_name = {SECRET}\n"
        f'log = {SECRET}.log\nerror = {SECRET}.$(Process)\n+Custom = "{SECRET}"\n+{SECRET} = 1\n'
        f'requirements = Machine != "{SECRET}"\nrequest_memory = 100\nconcurrency_limits = {SECRET}\n'
        f"arguments = {SECRET}\nqueue\narguments = {SECRET} long\nqueue 2\n"
    )
    alice.reaches("1.0", COMPLETED)
    alice.reaches("1.1", RUNNING)
    alice.client.hold("1.2", reason=SECRET)
    alice("events", "--consumer", SECRET)
    alice.client.attach("mine", logs=f"{alice.work}/{SECRET}/*.log")


def states(user):
    return [(ad["JobStatus"], ad["JobPrio"], ad["NumJobStarts"]) for ad in user.client.jobs(1)]


def test_commands_show_that_others_jobs_exist_and_no_more(server):
    alice, bob = server.alice, server.bob
    secret_jobs(alice)
    server.superuser("compat", "install", server.root / "bin")
    ad = bob.json("show", "1.1")
    assert (ad["Owner"], ad["JobStatus"], ad["RequestCpus"], ad["MemoryProvisioned"]) == (
        alice.name,
        2,
        1,
        100,
    )
    listings = (
        *("q", "q 1", "q --json", "history", "history --json", "show 1.2"),
        *(
            "condor_q -allusers",
            "condor_q -allusers -nobatch",
            "condor_q 1 -long",
            "condor_q -allusers -hold",
        ),
        *("condor_q 1 -better-analyze", "condor_q -allusers -run", "condor_history", "condor_history -json"),
        *("condor_status -long", "condor_status -submitters"),
    )
    for line in listings:
        done = bob.shell(line if line.startswith("condor") else f"{server.command} {line}")
        assert alice.name[:14] in done.stdout and SECRET not in done.stdout + done.stderr, line
    assert alice.name[:14] not in bob.shell("condor_q -nobatch").stdout.partition("OWNER")[2]
    for line in ("why 1", "logs 1.0", "logs 1.1 --stderr --follow", "events 1"):
        done = bob(*line.split(), code=1)
        assert f"belongs to {alice.name}" in done.stderr and SECRET not in done.stdout + done.stderr
    for line in ("events", "events --source all", "list consumers", "list sources", "wait 1.0", "doctor"):
        done = bob(*line.split(), code=None)
        assert SECRET not in done.stdout + done.stderr, line
        assert done.stdout == "" or line == "doctor"
    assert "no source named" in bob("events", "--source", "mine", code=2).stderr

    assert bob.shell(f"grep -rls {SECRET} {server.home}", code=None).stdout == ""
    own = [each.info["cmdline"] for each in server.processes() if "from jobyard" in str(each.info["cmdline"])]
    assert len(own) >= 4 and SECRET not in str(own)
    assert SECRET in server.admin("show", "1.1").stdout
    assert server.admin("logs", "1.0", "--stderr").stdout == f"{SECRET}\n"
    assert {event["owner"] for event in server.admin.stream()} == {alice.name}


def test_routes_give_nothing_away_and_change_nothing(server):
    alice, bob = server.alice, server.bob
    secret_jobs(alice)
    before = states(alice)
    for route in ROUTES:
        for job in (
            ("1", "1.0", "1.2") if route.method == "GET" and route.returns in ("object", "array") else ()
        ):
            try:
                answer = bob.transport.get(route.path.removeprefix("/v1").replace("{id}", job))
            except ForbiddenError as error:
                answer = error
            assert SECRET not in str(answer), route.path
    assert list(bob.client.events(source="all")) == []
    for guess in (f'Custom == "{SECRET}"', f"{SECRET} == 1", "HoldReason isnt undefined", "ExitCode == 1"):
        assert list(alice.client.jobs(where=guess)) and list(alice.client.events(where=guess))
        assert not list(bob.client.jobs(where=guess)) and not list(bob.client.events(where=guess))

    for action in (*ACTIONS, "edit"):
        values = {"values": {"JobPrio": 5}} if action == "edit" else {}
        for targets in ({"ids": ["1"]}, {"ids": ["1.1"], "where": "true"}):
            with pytest.raises(ForbiddenError):
                bob.transport.post(f"/actions/{action}", targets | values)
        for targets in ({"all": True}, {"where": f'Owner == "{alice.name}"'}):
            assert bob.transport.post(f"/actions/{action}", targets | values)["changed"] == 0
    server.superuser("compat", "install", server.root / "bin")
    for line in ("condor_rm 1", "condor_rm -all", f"condor_hold {alice.name}", "condor_release 1.2"):
        assert bob.shell(line, code=1).stdout == ""
    for deed in (lambda: bob.client.detach("mine"), lambda: bob.client.forget_consumer(SECRET)):
        with pytest.raises(JobyardError):
            deed()
    assert states(alice) == before
    assert [each["name"] for each in alice.client.consumers() + alice.client.sources()] == [SECRET, "mine"]

    server.admin("edit", "1.2", "JobPrio=5")
    server.admin("release", "1.2")
    server.superuser("rm", "1.1")
    assert "by user root" in alice.reaches("1.1", REMOVED)["RemoveReason"]
    assert alice.reaches("1.2", RUNNING)["JobPrio"] == 5


def test_owner_keys_and_reserved_ids_cannot_be_borrowed(server):
    alice, bob = server.alice, server.bob
    ad = {"Cmd": "/bin/true", "Iwd": "/", "JobStatus": HELD}
    job = bob.queue("true", hold=True)
    for name, value in (("Owner", alice.name), ("oWNER", "root"), ("OwnerUid", 0), ("OWNERUID", None)):
        for cluster in ({"ad": ad | {name: value}}, {"ad": ad, "varying": {name: [value]}}):
            with pytest.raises(InputError, match="recorded by jobyard"):
                bob.transport.post("/submissions", {"clusters": [cluster]})
        for user in (bob, server.superuser):
            with pytest.raises(InputError, match="recorded by jobyard"):
                user.transport.post("/actions/edit", {"ids": [str(job)], "values": {name: value}})
    for line in ('+Owner = "root"', "MY.owneruid = 0"):
        bob.write("job.sub", f"executable = /bin/true\n{line}\nqueue")
        bob("submit", "job.sub", code=None)
    bob("edit", job, "MY.Owner=root", code=None)
    assert {(ad["Owner"], ad["OwnerUid"]) for ad in bob.client.jobs()} == {(bob.name, bob.uid)}
    assert not list(bob.client.jobs(where=f'Owner != "{bob.name}" || MY.Owner != "{bob.name}"'))

    of_root = server.superuser.queue("true", hold=True)
    assert "only root can edit" in server.admin("edit", of_root, "Cmd=/bin/sh", code=1).stderr

    reserved = alice.transport.post("/clusters", {})["id"]
    with pytest.raises(InputError, match="reserved for another user"):
        bob.transport.post("/submissions", {"clusters": [{"ad": ad, "id": reserved}]})
    body = json.dumps({"clusters": [{"ad": ad}]})
    head = f"POST /v1/submissions HTTP/1.0\r\nIdempotency-Key: k\r\nContent-Length: {len(body)}\r\n\r\n"
    first, again, other = (
        user.transport.exchange((head + body).encode(), 30)[0] for user in (alice, alice, bob)
    )
    assert first == again != other


def test_odd_values_in_one_users_job_spoil_nobodys_listing(server):
    server.superuser("compat", "install", server.root / "bin")
    odd = {"MemoryUsage": "much", "JobUniverse": [1], "HoldReasonCode": [2], "JobPrio": {"expr": "Private"}}
    ad = {"Cmd": "/bin/true", "Iwd": "/", "RequestCpus": {"expr": "Private"}, "Private": 1, **odd}
    clusters = [{"ad": ad | {"JobStatus": HELD}}, {"ad": ad | {"Requirements": False}}]
    server.alice.transport.post("/submissions", {"clusters": clusters})
    for user in (server.bob, server.admin):
        user("q", 1, 2)
        for flag in ("-nobatch", "-idle", "-hold"):
            assert server.alice.name[:14] in user.shell(f"condor_q -allusers {flag}").stdout


def test_sinks_and_sources_show_events_to_the_right_people(unstarted):
    sunk, logs = unstarted.public_folder("sunk") / "events", unstarted.public_folder("logs")
    unstarted.configure(f'[sinks.all]\nkind = "command"\ncommand = ["sh", "-c", "cat >> {sunk}"]')
    server = unstarted.start()
    alice, bob, admin, root = server.alice, server.bob, server.admin, server.superuser
    follower = bob.spawn("events", "--follow", "--json")
    for user in (alice, bob):
        user.finishes(user.queue("true", log=logs / f"jobs_{user.name}.log"))
    assert json.loads(follower.stdout.readline())["job"] == "2.0"
    until(lambda: len(lines_of(sunk)) == 6)
    assert {json.loads(line)["owner"] for line in lines_of(sunk)} == {alice.name, bob.name}
    assert sunk.stat().st_uid == server.manager().uids().real
    assert [each["name"] for each in admin.client.consumers()] == ["sink:all"]
    assert bob.client.consumers() == []

    def seen(user, source):
        return {(event["job"], event["owner"]) for event in user.client.events(source=source)}

    until(lambda: all("Job terminated" in log.read_text() for log in logs.iterdir()))
    root("attach", "site", "--logs", f"{logs}/jobs_{{user}}.log")
    assert seen(bob, "site") == {("2.0", bob.name)}
    assert seen(admin, "site") == {("1.0", alice.name), ("2.0", bob.name)}

    subprocess.run(["chmod", "600", logs / f"jobs_{alice.name}.log"], check=True)
    assert "Permission denied" in bob("attach", "own", "--logs", f"{logs}/*.log").stderr
    assert seen(bob, "own") == {("2.0", bob.name)}
    assert seen(alice, "all") == {("1.0", alice.name)}
    assert [each["name"] for each in alice.client.sources()] == ["site"]
