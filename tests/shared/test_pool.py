"""One pool for all users: never booked twice, shared fairly, and within each user's limits."""

import os
import pwd
import signal
import subprocess

import pytest
from harness import IDLE, REMOVED, RUNNING, kill, until
from shared.server import User

from jobyard.errors import InputError

pytestmark = pytest.mark.root

NVIDIA_SMI = """case $1 in
--query-gpu=index,uuid) echo '0, GPU-aaaa' ;;
--query-compute-apps=*) for pid in $(cat APPS/*); do [ ! -e /proc/$pid ] || echo "GPU-aaaa, $pid"; done ;;
esac"""


def running(user, job):
    return user.client.summary(job)["counts"]["running"]


def lets_nothing_start(user, job):
    """Waits until a plan has passed the job over."""
    until(lambda: "waits for resources" in user.reason(job))
    return user.ad(job)["NumJobStarts"] == 0


def test_cpus_and_gpu_are_not_booked_twice_whatever_dies(unstarted):
    apps = unstarted.public_folder("apps")
    unstarted.install("nvidia-smi", NVIDIA_SMI.replace("APPS", str(apps)))
    unstarted.configure(gpus=["0"])
    server = unstarted.start()
    alice, bob, root = server.alice, server.bob, server.superuser
    on_card = alice.gated("card", gpus=1)
    alice.reaches(on_card, RUNNING)
    wants_card = bob.queue("echo $CUDA_VISIBLE_DEVICES > card", gpus=1)
    until(lambda: "GPU 0 is in use by the queue" in bob.reason(wants_card))
    on_cpu = alice.gated("cpu")
    alice.reaches(on_cpu, RUNNING)
    wants_cpu = bob.queue("true")
    assert bob.ad(on_card)["AssignedGPUs"] == "0"

    def all_is_as_it_was():
        assert lets_nothing_start(bob, wants_cpu) and lets_nothing_start(bob, wants_card)
        assert (alice.starts("card"), alice.starts("cpu")) == ([f"{on_card}.0"], [f"{on_cpu}.0"])

    until(lambda: alice.starts("cpu"))
    keeper = server.keeper_of(alice)
    os.kill(keeper, signal.SIGSTOP)
    try:
        assert f"no job starts or is seen to end for {alice.name}" in root("doctor", code=3).stdout
        kill(server.manager().pid)  # the launcher starts another
        all_is_as_it_was()
        manager = server.manager()
        kill(manager.ppid())
        until(lambda: not root.client.daemon_status()["running"])
        server.start()
        all_is_as_it_was()
    finally:
        os.kill(keeper, signal.SIGCONT)
    root("daemon", "restart")
    all_is_as_it_was()

    # The card is free only once the dead keeper's job is gone.
    marker = f"{apps}/{alice.name}"
    first = next(
        each
        for each in server.processes()
        if "card.starts" in str(each.info["cmdline"]) and each.ppid() == keeper
    )
    bob.client.edit(
        wants_card, values={"Arguments": f"-c '! grep -qs ^State:.[^Z] /proc/{first.pid}/status'"}
    )
    alice.shell(f"echo {first.pid} > {marker}")
    kill(keeper)
    bob.finishes(wants_card)
    alice.open("card")
    alice.open("cpu")
    for user, job in ((alice, on_card), (alice, on_cpu), (bob, wants_cpu)):
        user.finishes(job)


def test_offers_to_a_frozen_keeper_stay_booked_and_others_go_on(server):
    alice, bob = server.alice, server.bob
    alice.finishes(alice.queue("true"))
    keeper = server.keeper_of(alice)
    os.kill(keeper, signal.SIGSTOP)
    try:
        offered = alice.gated("g")
        kill(server.manager().pid)
        many = bob.gated("g", count=2)
        until(lambda: bob.starts("g"))
        assert lets_nothing_start(bob, f"{many}.1")
    finally:
        os.kill(keeper, signal.SIGCONT)
    alice.reaches(offered, RUNNING)
    assert running(bob, many) == 1


def test_late_user_is_not_stuck_behind_a_flood(server):
    alice, bob = server.alice, server.bob
    flood = alice.queue("until [ -e $JOBYARD_PROC.open ]; do sleep 0.05; done", count=50, priority=100)
    until(lambda: running(alice, flood) == 2)
    late = bob.gated("g", count=50)
    assert lets_nothing_start(bob, late)
    alice.open(0)
    until(lambda: running(bob, late) == 1)
    alice.open(1)
    alice.reaches(f"{flood}.2", RUNNING)
    assert (running(alice, flood), running(bob, late)) == (1, 1)
    server.superuser.client.rm(all=True)

    flood = alice.client.run(
        ["true"], count=30_000, cwd="/", env=alice.env, output=os.devnull, error=os.devnull
    )
    until(lambda: alice.client.summary(flood)["counts"]["succeeded"] > 100)
    bob.finishes(bob.queue("true", count=5))
    bob.finishes(bob.queue("true", cpus=2))
    assert alice.client.summary(flood)["counts"]["idle"] > 0


def test_shares_weigh_users(unstarted):
    unstarted.configure(f"[shared.users.{unstarted.accounts.bob}]\nshare = 3", cpus=8)
    server = unstarted.start()
    alice, bob, root = server.alice, server.bob, server.superuser
    root.reaches(root.gated("all", cpus=8), RUNNING)
    jobs = [(user, user.gated("g", count=8)) for user in (alice, bob)]
    assert all(lets_nothing_start(user, job) for user, job in jobs)
    root.open("all")
    until(lambda: sum(running(user, job) for user, job in jobs) == 8)
    assert [running(user, job) for user, job in jobs] == [2, 6]


def test_each_limit_binds_one_user_and_says_so(server):
    alice, bob = server.alice, server.bob
    for setting, request, too_much, words in (
        ("cpus = 2", {"cpus": 2}, {"cpus": 3}, "CPUs"),
        ('memory = "1GB"', {"memory": 600}, {"memory": 1025}, "MB of memory"),
        ("gpus = 1", {"gpus": 1}, {"gpus": 2}, "GPUs"),
        ("running = 1", {}, None, "running jobs"),
    ):
        generous = "cpus = 8\nmemory = 4096\ngpus = 4\nrunning = 8"
        text = f"[shared.limits]\n{setting}\n[shared.users.{bob.name}]\n{generous}"
        server.configure(text, cpus=8, gpus=["0", "1", "2", "3"])
        limited, free = alice.gated("g", count=2, **request), bob.gated("g", count=2, **request)
        until(lambda: running(bob, free) == 2 and running(alice, limited))  # noqa: B023
        assert f"of the {words} that {alice.name} may have at once" in alice.reason(f"{limited}.1")
        assert alice.ad(f"{limited}.1")["JobStatus"] == IDLE
        if too_much:
            with pytest.raises(InputError, match=f"{alice.name} may have"):
                alice.queue("true", **too_much)
        server.admin.client.rm(all=True)

    server.configure("[shared.limits]\nqueued = 3")
    alice.queue("true", count=2, hold=True)
    assert (
        "may have 3 unfinished jobs, and would have 4"
        in alice("run", "--count", 2, "--", "true", code=2).stderr
    )
    assert "would have 4" in alice("retry", limited, code=2).stderr
    assert alice.ad(limited)["JobStatus"] == REMOVED
    bob.queue("true", count=3, hold=True)


STAND_IN = """
import socket, sys
listener = socket.socket(socket.AF_UNIX)
listener.bind("keeper.sock")
listener.listen()
print(flush=True)
for line in sys.stdin:
    with listener.accept()[0] as manager:
        manager.sendall(line.replace("|", "\\n").encode())
        print(flush=True)
        sys.stdin.readline()
"""


def stand_in_for(server, user):
    directory = server.home / f"keeper/{user.uid}"
    directory.mkdir(exist_ok=True)
    os.chown(directory, user.uid, -1)
    (directory / "keeper.sock").unlink(missing_ok=True)
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    process = subprocess.Popen(["/usr/bin/python3", "-c", STAND_IN], cwd=directory, **pipes, **user.identity)
    user._background.append(process)
    process.stdout.readline()
    return process


def say(stand_in, text):
    """Returns once it is sent on the manager's next connection, which an empty line then ends."""
    print(text, file=stand_in.stdin, flush=True)
    stand_in.stdout.readline()


def test_stand_in_for_a_keeper_harms_nobody_else(server):
    alice, bob = server.alice, server.bob
    victim = alice.gated("g")
    alice.reaches(victim, RUNNING)
    stand_in = stand_in_for(server, bob)
    bob.queue("true", cpus=2)
    # It claims the whole machine, and that Alice's job has failed.
    lanes = f'[[1, "[2,4096,0,[],[],{bob.uid}]", []]]'
    hello = f'{{"is": "hello", "version": 1, "epoch": "e", "pid": 1, "lanes": {lanes}}}'
    of_alice = '{"is": "ended", "attempt": 1, "time": 1, "cause": "exited", "code": 9}'
    for said in (
        f"[{hello}, {of_alice}]|[{of_alice}]",
        f'[{hello}]|[{{"is": "closed"}}]|[{{"is": 5}}]',
        "[[[|",
    ):
        say(stand_in, said)
        alice.finishes(alice.queue("true"))
        print(file=stand_in.stdin, flush=True)
    assert alice.ad(victim)["JobStatus"] == RUNNING
    assert [event["type"] for event in alice.client.events(victim)] == ["submit", "execute"]


def test_keeper_holds_no_more_than_it_was_given(server):
    alice, bob = server.alice, server.bob
    bob.reaches(bob.gated("g"), RUNNING)
    keeper = server.keeper_of(bob)
    stand_in = stand_in_for(server, bob)
    kill(keeper)
    whole_machine = f'"[2,4096,0,[],[],{bob.uid}]"'
    lanes = f"[[1, {whole_machine}, []], [2, {whole_machine}, []]]"
    started = '{"is": "started", "attempt": 1, "lane": 1, "gpus": [], "time": 1}'
    say(stand_in, f'[{{"is": "hello", "version": 1, "epoch": "e", "pid": 1, "lanes": {lanes}}}, {started}]')
    pair = alice.gated("g", count=2)
    until(lambda: alice.starts("g"))
    assert lets_nothing_start(alice, f"{pair}.1")


def test_jobs_of_a_deleted_account_can_be_removed(server):
    name = f"jy-gone-{os.urandom(3).hex()}"
    # Far from the ids that useradd gives out, so that no other test's account inherits it.
    uid = next(n for n in range(200_000 + os.getpid(), 2**31) if n not in {u.pw_uid for u in pwd.getpwall()})
    subprocess.run(
        ["useradd", "--no-create-home", "--no-log-init", "--uid", str(uid), name],
        check=True,
        stderr=subprocess.DEVNULL,
    )
    try:
        gone = User(server, name)
        job = gone.gated("g", cpus=2)
        gone.reaches(job, RUNNING)
    finally:
        server.superuser("daemon", "stop", "--kill-jobs")
        subprocess.run(["userdel", name], check=True)
    bob, root = server.start().bob, server.superuser
    bob.finishes(bob.queue("true"))
    root("rm", job)
    until(lambda: root.client.summary(job)["counts"]["removed"])
