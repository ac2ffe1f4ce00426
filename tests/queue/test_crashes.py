"""Promises 1 to 3: real kills of the manager, the keeper and everything at once."""

import contextlib
import json
import os
import random
import signal
import socket
import threading
import time

import psutil
import pytest
from harness import COMPLETED, HELD, JOBYARD, REMOVED, RUNNING, SUSPENDED, is_alive, kill, lines_of, until

# Fails if another attempt of the job is alive, by way of a lock that all its processes hold.
EXCLUSIVE = (
    "exec 9> lock; flock -n 9 || { touch overlap; exit 9; }; "
    "[ $JOBYARD_ATTEMPT = 1 ] || exit 0; "
    "(env -i setsid sh -c 'trap \"\" TERM; echo $$ > stray; exec sleep 600' &); exec sleep 600"
)


def stray_pid(yard):
    return int(until(lambda: lines_of(yard.work / "stray"))[0])


def pretend_reboot(yard):
    """The journal's unsynced tail is gone, and the boot id is another."""
    journal = yard.home / "keeper" / "keeper.journal"
    header = json.loads(lines_of(journal)[0])
    journal.write_text(json.dumps({**header, "boot": "an earlier boot"}) + "\n")


def test_manager_killed_with_jobs_running_waiting_and_ending(yard):
    yard.configure(cpus=3)
    for number in range(6):
        yard.gated(f"g{number}", then=f"exit {number}")
    pids = [yard.reaches(job, RUNNING)["JobPid"] for job in (1, 2, 3)]
    kill(yard.manager_pid())
    yard.open("g1")
    until(lambda: not is_alive(pids[1]))
    assert is_alive(pids[0]) and is_alive(pids[2])
    assert yard.manager_pid() is None
    for number in range(6):
        yard.open(f"g{number}")
    yard("wait", *range(1, 7), code=1)
    for number in range(6):
        assert yard.starts(f"g{number}") == [f"{number + 1}.0"]
        assert yard.ad(number + 1)["ExitCode"] == number
        assert yard.events(f"{number + 1}.0") == ["submit", "execute", "terminate"]


def test_exit_code_outlives_both_manager_and_keeper(yard):
    yard.gated("g", then="exit 3")
    yard.reaches(1, RUNNING)
    keeper = yard.keeper_pid()
    kill(yard.manager_pid())
    yard.open("g")
    until(lambda: not is_alive(keeper))
    assert yard.reaches(1, COMPLETED)["ExitCode"] == 3
    assert yard.starts("g") == ["1.0"]


def test_acknowledged_jobs_survive_and_ids_are_not_reused(yard):
    given = []
    for _ in range(3):
        given += [yard.client.run(["true"], hold=True) for _ in range(5)]
        kill(yard.manager_pid())
    assert given == list(range(1, 16)) == [ad["ClusterId"] for ad in yard.client.q()]


@pytest.mark.parametrize("how", ["kill", "restart"])
def test_wait_and_watch_ride_through(yard, how):
    yard.gated("g")
    yard.reaches(1, RUNNING)
    waiter, watcher = yard.spawn("wait", 1), yard.spawn("q", "--watch")
    assert "1 running" in watcher.stdout.readline()
    manager = yard.manager_pid()
    if how == "kill":
        kill(manager)
        until(lambda: yard.manager_pid() not in (None, manager))
    else:
        yard("daemon", "restart")
    assert waiter.poll() is watcher.poll() is None
    yard.open("g")
    assert "1 succeeded" in watcher.communicate()[0]
    assert waiter.wait() == watcher.returncode == 0


def test_wait_does_not_undo_a_deliberate_stop(yard):
    yard.gated("g")
    yard.reaches(1, RUNNING)
    watcher = yard.spawn("q", "--watch")
    watcher.stdout.readline()
    yard("daemon", "stop")
    assert "has been stopped" in watcher.stderr.readline()
    assert yard.manager_pid() is None
    yard.open("g")
    yard("daemon", "start")
    assert watcher.wait() == 0


@pytest.mark.parametrize("number", [signal.SIGKILL, signal.SIGTERM])
def test_keeper_killed(yard, number):
    yard.configure("kill_grace = 1")
    yard.sh(EXCLUSIVE)
    stray = stray_pid(yard)
    kill(yard.keeper_pid(), number)
    yard("wait", 1)
    assert not is_alive(stray)
    assert yard.events("1.0") == ["submit", "execute", "evict", "execute", "terminate"]


def test_no_rerun_holds_the_job_instead(yard):
    yard.sh(EXCLUSIVE, "--no-rerun")
    stray = stray_pid(yard)
    kill(yard.keeper_pid())
    assert "outcome is unknown" in yard("wait", 1, code=1).stderr
    ad = yard.ad(1)
    assert (ad["JobStatus"], ad["NumJobStarts"], "ExitCode" in ad) == (HELD, 1, False)
    assert not is_alive(stray)
    assert yard.events("1.0") == ["submit", "execute", "evict", "hold"]
    yard("release", 1)
    yard("wait", 1)


def test_machine_restart(yard):
    yard.gated("a")
    yard.gated("b", "--no-rerun")
    yard.gated("c")
    pids = [yard.reaches(job, RUNNING)["JobPid"] for job in (1, 2)]
    until(lambda: yard.starts("a") and yard.starts("b"))
    for pid in (yard.manager_pid(), yard.keeper_pid(), *pids):
        kill(pid)
    pretend_reboot(yard)
    for gate in "abc":
        yard.open(gate)
    yard("wait", 1, 3)
    assert [len(yard.starts(gate)) for gate in "abc"] == [2, 1, 1]
    assert yard.ad(2)["JobStatus"] == HELD


def test_signals_of_a_shutdown_are_not_the_jobs_outcome(yard):
    yard.gated("g")
    job, keeper = yard.reaches(1, RUNNING)["JobPid"], yard.keeper_pid()
    for pid in (yard.manager_pid(), job, keeper):
        os.kill(pid, signal.SIGTERM)
    until(lambda: not is_alive(keeper))
    yard.open("g")
    yard("wait", 1)
    assert yard.ad(1)["NumJobStarts"] == 2


def test_orders_given_while_the_keeper_is_frozen_survive_the_manager(yard):
    yard.gated("a")
    yard.gated("b")
    pids = [yard.reaches(job, RUNNING)["JobPid"] for job in (1, 2)]
    keeper = yard.keeper_pid()
    os.kill(keeper, signal.SIGSTOP)
    yard("rm", 1)
    yard("suspend", 2)
    kill(yard.manager_pid())
    yard("daemon", "start")
    os.kill(keeper, signal.SIGCONT)
    yard("wait", 1, code=1)
    assert (yard.ad(1)["JobStatus"], yard.ad(2)["JobStatus"]) == (REMOVED, SUSPENDED)
    assert not is_alive(pids[0])
    until(lambda: psutil.Process(pids[1]).status() == psutil.STATUS_STOPPED)


@pytest.mark.parametrize("victim", ["manager", "keeper"])
def test_short_jobs_under_repeated_kills(yard, victim):
    """Short jobs are handed to the keeper in advance, which is where a crash could lose or double one."""
    count, chance = 1500, random.Random(7)
    yard.sh("echo $JOBYARD_PROC >> ran; exit $((JOBYARD_PROC % 3))", "--count", count, "--log", "log")
    for goal in sorted(chance.sample(range(50, count - 200), 5)):
        yard("daemon", "start")
        until(lambda goal=goal: len(lines_of(yard.work / "ran")) >= goal)
        kill(yard.manager_pid() if victim == "manager" else yard.keeper_pid())
    yard("wait", 1, code=1)
    ads = yard.client.history(1, attrs=["ProcId", "ExitCode", "NumJobStarts"])
    assert [ad["ExitCode"] for ad in ads] == [proc % 3 for proc in range(count)]
    ran = lines_of(yard.work / "ran")
    assert all(1 <= ran.count(str(ad["ProcId"])) <= ad["NumJobStarts"] for ad in ads)
    # Only what ran at the moment that a keeper died may run again.
    starts = sum(ad["NumJobStarts"] for ad in ads)
    assert starts - count <= (0 if victim == "manager" else 5 * 2)
    codes = [line[:3] for line in lines_of(yard.work / "log")]
    assert (codes.count("000"), codes.count("001"), codes.count("005")) == (count, starts, count)


def test_twenty_first_commands_start_one_manager(make_yard, tmp_path):
    yard = make_yard(tmp_path / "new")
    commands = [yard.spawn("run", "--hold", "--", "true") for _ in range(20)]
    results = [command.communicate() for command in commands]
    assert sorted(int(out) for out, _ in results) == list(range(1, 21))
    assert (yard.home / "manager.log").read_text().count("started as pid") == 1


def test_submit_sent_again_after_a_broken_connection_is_queued_once(yard):
    """A go-between passes requests on, and drops the first two replies."""
    yard("daemon", "start")
    real = yard.home / "real.sock"
    (yard.home / "manager.sock").rename(real)
    relay = socket.create_server(str(yard.home / "manager.sock"), family=socket.AF_UNIX)

    def pass_on():
        for number in range(3):
            with relay.accept()[0] as client, socket.socket(socket.AF_UNIX) as manager:
                manager.connect(str(real))
                manager.sendall(client.recv(1 << 20))
                reply = manager.makefile("rb").read()
                client.sendall([b"", reply[:-5], reply][number])

    with relay:
        thread = threading.Thread(target=pass_on)
        thread.start()
        cluster = yard.client.run(["/bin/true"], hold=True, env={})
        thread.join()
    real.rename(yard.home / "manager.sock")
    assert [ad["ClusterId"] for ad in yard.client.q()] == [cluster] == [1]


def test_stop_leaves_jobs_and_kill_jobs_leaves_nothing(yard):
    yard.configure("kill_grace = 1")
    yard.sh(EXCLUSIVE)
    stray, keeper = stray_pid(yard), yard.keeper_pid()
    yard("daemon", "stop")
    status = yard.json("daemon", "status")
    assert (status["running"], status["pid"], status["keepers"]) == (False, None, [keeper])
    assert is_alive(stray)
    yard("daemon", "stop", "--kill-jobs")
    assert not is_alive(stray) and not is_alive(keeper)
    yard("wait", 1)


def test_kill_jobs_finds_what_a_dead_keeper_left(yard):
    yard.sh(EXCLUSIVE)
    stray = stray_pid(yard)
    kill(yard.manager_pid())
    kill(yard.keeper_pid())
    yard("daemon", "stop", "--kill-jobs")
    assert not is_alive(stray)


def test_one_yard_never_ends_anothers_jobs(yard, make_yard, tmp_path):
    other = make_yard(tmp_path / "other")
    other.gated("theirs")
    theirs = other.reaches(1, RUNNING)["JobPid"]
    yard.gated("ours")
    yard.reaches(1, RUNNING)
    kill(yard.keeper_pid())
    until(lambda: yard.ad(1)["NumJobStarts"] == 2)
    yard("daemon", "stop", "--kill-jobs")
    assert is_alive(theirs)


def test_manager_started_by_a_job_outlives_that_job(yard):
    yard.gated("g", then=f"{JOBYARD} run --hold -- true")
    yard.reaches(1, RUNNING)
    kill(yard.manager_pid())
    yard.open("g")
    manager = until(yard.manager_pid)
    yard("wait", 1)
    assert yard.manager_pid() == manager
    assert yard.ad(2)["JobStatus"] == HELD


def test_job_that_signals_its_parent_harms_no_job(yard):
    yard.gated("g")
    yard.reaches(1, RUNNING)
    keeper = yard.keeper_pid()
    yard(
        "wait",
        yard.sh(
            "for name in USR1 TERM INT QUIT HUP TSTP ALRM; do kill -$name $PPID; done; "
            "/bin/kill $PPID; sleep 0.5"
        ),
    )
    assert (yard.keeper_pid(), yard.ad(1)["JobStatus"], yard.ad(1)["NumJobStarts"]) == (keeper, RUNNING, 1)


def test_job_that_keeps_killing_its_keeper_is_held(yard):
    assert "killing it" in yard("wait", yard.sh("kill -KILL $PPID; sleep 600"), code=1).stderr


def test_job_that_finished_before_the_order_to_stop_it_keeps_its_result(yard):
    yard.gated("g", then="exit 3")
    pid, keeper = yard.reaches(1, RUNNING)["JobPid"], yard.keeper_pid()
    os.kill(keeper, signal.SIGSTOP)
    yard.open("g")
    until(lambda: not is_alive(pid))
    yard("hold", 1)
    os.kill(keeper, signal.SIGCONT)
    assert yard.reaches(1, COMPLETED)["ExitCode"] == 3


def test_more_signals_while_the_manager_stops_change_nothing(yard):
    yard("daemon", "start")
    manager = psutil.Process(yard.manager_pid())
    with contextlib.suppress(psutil.NoSuchProcess):
        while is_alive(manager.pid):
            manager.terminate()
            time.sleep(0.0002)  # a pace, not a wait
    assert (yard.home / "manager.log").read_text().splitlines()[-1].endswith("stopped")
