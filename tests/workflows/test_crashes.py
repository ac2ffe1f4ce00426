"""A workflow outlives every process, and the same command carries it on."""

import contextlib
import os
import random
import signal

import psutil
import pytest
from doctor.damage import zero_page
from harness import HELD, REMOVED, is_alive, kill, until
from workflows.support import Flow


@pytest.mark.parametrize("job_dies_first", [False, True])
def test_the_same_command_carries_on_after_everything_was_killed(yard, flow, job_dies_first):
    flow.chain("A B C", "SCRIPT POST A step.sh post")
    flow.close("B")
    flow.submit()
    job, keeper = flow.pid("B"), yard.keeper_pid()
    kill(yard.manager_pid())
    if job_dies_first:  # so that it has failed, though no manager has heard of that
        kill(job)
        until(lambda: not is_alive(keeper))
    else:
        kill(keeper)
        kill(job)
    flow.open("B")
    flow.run()
    assert flow.ran == ["A", "post", "B", "B", "C"]


def test_so_does_a_subdag_whose_post_script_has_yet_to_judge_the_killed_job(yard, flow):
    flow.chain("x y", "SCRIPT POST y /usr/bin/test $RETURN = 0", name="inner.dag")
    flow.dag("", "SUBDAG EXTERNAL S inner.dag")
    flow.close("y")
    flow.submit()
    job, keeper = flow.pid("y"), yard.keeper_pid()
    kill(yard.manager_pid())
    kill(job)
    until(lambda: not is_alive(keeper))
    flow.open("y")
    flow.run()
    assert flow.ran == ["x", "y", "y"]


def test_a_workflow_that_ends_as_the_manager_returns_is_not_run_again(yard, flow):
    flow.chain("A B")
    flow.close("B")
    flow.submit()
    job = flow.pid("B")
    kill(yard.manager_pid())
    flow.open("B")
    until(lambda: not is_alive(job))
    assert flow.run().stdout == "1\n"
    assert flow.ran == ["A", "B"]


def test_the_same_command_starts_no_second_copy(yard, flow):
    flow.chain("A B")
    flow.close("A")
    (flow.work / "link.dag").symlink_to("flow.dag")
    rivals = [yard.spawn("submit", name) for name in ("flow.dag", "./flow.dag", "link.dag")]
    (workflow,) = {rival.communicate()[0] for rival in rivals}
    assert "have changed" not in yard("submit", "flow.dag").stderr
    assert f"first `jobyard rm {workflow.strip()}`" in yard("submit", "--force", "flow.dag", code=2).stderr
    flow.chain("A B C")
    assert "have changed" in yard("submit", "flow.dag").stderr
    flow.open("A")
    yard("wait", workflow)
    assert flow.ran == ["A", "B"]
    assert yard.query("SELECT count(*) FROM nodes") == [(2,)]


def test_after_a_failure_the_edited_file_runs_all_but_the_finished_nodes(flow):
    flow.chain("A B")
    flow.fails("B", 1, 1)
    flow.run(code=1)
    flow.run("--force", code=1)
    flow.chain("new B A")
    assert "1 of 3 nodes already done" in flow.run().stderr
    flow.run()
    assert flow.ran == ["A", "B", "A", "B", "new", "B", "new", "B", "A"]


def test_dagmans_rescue_file_is_followed_until_force_retires_it(flow):
    flow.chain("A B")
    flow.write("flow.dag.rescue001", "# Rescue DAG version: 2.1.0\nDONE A\n")
    assert "by flow.dag.rescue001, 1 of 2 nodes are done" in flow.run().stderr
    flow.run("--force")
    flow.run()
    assert flow.ran == ["B", "A", "B", "A", "B"]
    assert (flow.work / "flow.dag.rescue001.old").exists()


@pytest.mark.parametrize("seed", range(2))
def test_each_node_and_script_runs_once_however_the_manager_and_clerks_are_killed(yard, flow, seed):
    chance, names = random.Random(seed), [f"n{number}" for number in range(60)]
    flow.chain("x y", name="inner.dag")
    edges = "".join(f"PARENT {a} CHILD {b}\n" for a, b in zip(names, names[2:], strict=False))
    scripts = "".join(
        f"SCRIPT {kind} {name} step.sh {kind} $JOB\n" for name in names[::4] for kind in ("PRE", "POST")
    )
    flow.dag(
        " ".join(names),
        f"{edges}{scripts}SUBDAG EXTERNAL S inner.dag\nPARENT n20 CHILD S\nNODE_STATUS_FILE s",
    )
    flow.close(names[-1])
    flow.submit()
    kills = 0
    while len(flow.ran) < 75:
        goal = len(flow.ran) + chance.randint(5, 15)
        until(lambda goal=goal: len(flow.ran) >= goal)
        manager = psutil.Process(yard.manager_pid())
        if kills % 3 == 2:
            for child in manager.children():
                if is_alive(child.pid) and "clerk" in child.cmdline():
                    child.kill()
        else:
            kill(manager.pid)
            yard("daemon", "start")
        kills += 1
    flow.open(names[-1])
    yard("wait", 1)
    assert kills >= 3
    assert sorted(flow.ran) == sorted(
        [*names, "x", "y", *(f"{k} {n}" for n in names[::4] for k in ("PRE", "POST"))]
    )
    assert len(yard.json("history", 1)) == len(flow.ran) + 2


def test_a_node_whose_file_is_being_read_survives_a_crash_and_heeds_a_hold(yard, flow):
    flow.write(
        "slow.sub",
        "executable = step.sh\narguments = A\ninclude command : ./step.sh reading\nqueue\n".replace(
            "./", f"{flow.work}/"
        ),
    )
    flow.dag("", "JOB A slow.sub")
    flow.close("reading")
    flow.submit()
    flow.pid("reading")
    assert "node A is having its file read" in yard.why(1)
    yard("run", "--wait", "--", "true")
    kill(yard.manager_pid())
    yard("daemon", "start")
    until(lambda: flow.ran == ["reading"] * 2)
    yard("hold", 1)
    flow.open("reading")
    until(lambda: not yard.client.why(1)[0]["details"] and yard.query("SELECT stage FROM nodes") == [(3,)])
    assert flow.jobs("A") == []
    yard("release", 1)
    yard("wait", 1)
    assert ([ad["ClusterId"] for ad in flow.jobs("A")], flow.ran.count("A")) == ([2], 1)


def test_a_file_that_kills_each_clerk_fails_only_its_own_node(yard, flow):
    flow.write("fatal.sh", "#!/bin/sh\nkill -9 $PPID\n").chmod(0o755)
    flow.write("fatal.sub", f"executable = /bin/true\ninclude command : {flow.work}/fatal.sh\nqueue\n")
    flow.dag("A", "JOB B fatal.sub\nJOB C node.sub")
    assert "node B failed: nothing could be queued: its file could not be read" in flow.run(code=1).stderr
    assert sorted(flow.ran) == ["A", "C"]


def test_a_workflow_that_was_half_loaded_leaves_nothing_and_is_loaded_again(yard, flow):
    count = 30_000
    flow.dag("A", "".join(f"JOB n{i} node.sub DONE\n" for i in range(count)))
    yard("daemon", "start")
    manager, command = yard.manager_pid(), yard.spawn("submit", "--wait", "flow.dag")
    while not yard.query("SELECT 1 FROM workflows"):
        assert command.poll() is None
    os.kill(manager, signal.SIGKILL)
    assert command.wait() == 0
    assert flow.ran == ["A"]
    assert yard.query("SELECT count(*) FROM nodes") == [(count + 1,)]


def test_a_workflow_that_makes_no_sense_is_held_and_stops_no_other(yard, flow):
    flow.chain("A B")
    flow.close("A")
    flow.submit()
    flow.pid("A")
    yard("daemon", "stop")
    yard.alter_store("""UPDATE joins SET children = '[[]]'""")
    flow.open("A")
    assert "cannot carry it on" in yard("wait", 1, code=1).stderr
    flow.dag("other", name="other.dag")
    yard("submit", "--wait", "other.dag")
    yard("rm", 1)
    assert yard.json("q") == []


@pytest.mark.parametrize("damage", ["node = '{'", """attempt = '{"unheard_of": 1}'"""])
def test_a_node_that_cannot_be_read_is_explained_and_stops_no_other_workflow(yard, flow, damage):
    flow.chain("A B")
    flow.close("A")
    flow.submit()
    flow.pid("A")
    yard("daemon", "stop")
    yard.alter_store(f"UPDATE nodes SET {damage}")
    flow.dag("other", name="other.dag")
    yard("submit", "--wait", "other.dag")
    assert "is held, and the store is damaged: the record of node 0" in yard.why(1)
    yard("rm", 1)
    until(lambda: yard.json("q") == [])


def stop_midway(yard, flow):
    flow.chain("A B C", "".join(f"JOB later{i} node.sub NOOP\nPARENT C CHILD later{i}\n" for i in range(300)))
    flow.close("B")
    flow.submit()
    flow.pid("B")
    flow.reaches(1, JobsRunning=1)
    yard("daemon", "stop")


def test_a_workflow_that_a_salvage_saves_whole_carries_on(yard, flow):
    stop_midway(yard, flow)
    zero_page(yard, "nodes_by_stage", "leaf")
    assert yard.json("doctor", "--salvage")["losses"]["held_jobs"] == []
    flow.open("B")
    yard("wait", 1)
    assert flow.ran == ["A", "B", "C"]


def test_one_that_lost_nodes_is_held_and_keeps_those_known_to_be_done(yard, flow):
    stop_midway(yard, flow)
    zero_page(yard, "nodes", "leaf", -1)
    assert yard.json("doctor", "--salvage")["losses"]["held_jobs"] == ["1.0"]
    flow.open("B")
    assert flow.reaches(1, NodesDone=2)["JobStatus"] == HELD
    assert "jobyard rm 1" in yard("release", 1, code=2).stderr
    yard("rm", 1)
    flow.run()
    assert flow.ran == ["A", "B", "C"]


@pytest.mark.root
def test_a_workflow_waits_out_a_full_disk(small_disk, make_yard):
    yard = make_yard(small_disk / "yard")
    yard.configure()
    flow = Flow(yard)
    flow.chain("A B", "SCRIPT POST A step.sh post")
    flow.close("A")
    flow.submit()
    flow.pid("A")
    with pytest.raises(OSError, match="No space"), open(small_disk / "filler", "wb", buffering=0) as filler:
        while True:
            filler.write(bytes(4096))
    flow.open("A")
    flow.reaches(1, NodesPostrun=1)
    assert flow.ran == ["A"]
    (small_disk / "filler").unlink()
    yard("wait", 1)
    assert flow.ran == ["A", "post", "B"]


def test_a_workflow_that_is_given_up_while_it_is_removed_leaves_no_job(yard, flow):
    flow.dag("x", "FINAL last node.sub", name="inner.dag")
    flow.dag("", "SUBDAG EXTERNAL S inner.dag")
    flow.close("x", "last")
    flow.submit()
    flow.pid("x")
    yard("rm", 1)
    last = flow.pid("last")
    yard("daemon", "stop")
    yard.alter_store("""UPDATE nodes SET attempt = '{"senseless": 1}' WHERE workflow = 1""")
    yard.reaches(1, REMOVED)
    until(lambda: not is_alive(last) and yard.json("q") == [])


def test_nothing_needs_deleting_after_the_command_and_all_else_is_killed_at_once(yard, flow):
    flow.chain("A B C", 'NODE_STATUS_FILE status\nDOT picture\nVARS ALL_NODES log="nodes.log"')
    flow.close("B")
    command = yard.spawn("submit", "--wait", "flow.dag")
    job, manager = flow.pid("B"), psutil.Process(yard.manager_pid())
    everything = {command.pid, manager.pid, yard.keeper_pid(), job}
    everything.update(child.pid for child in manager.children(recursive=True))
    for number in (signal.SIGSTOP, signal.SIGKILL):  # so that none sees another die
        for pid in everything:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, number)
    until(lambda: not any(map(is_alive, everything)))
    flow.open("B")
    assert flow.run().stdout == "1\n"
    assert flow.ran == ["A", "B", "B", "C"]
