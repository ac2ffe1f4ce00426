"""What runs, in which order, and with what."""

import json
import os
import random

import pytest
from harness import HELD, until


def test_a_diamond_runs_in_order_and_its_jobs_name_their_nodes(yard, flow):
    flow.dag("A B C D", "parent A child B C\nParent B C Child D")
    assert flow.run().stdout == "1\n"
    assert (flow.ran[0], sorted(flow.ran[1:3]), flow.ran[3:]) == ("A", ["B", "C"], ["D"])
    own, *nodes = yard.json("history", 1)
    assert (own["JobUniverse"], own["ExitCode"], own["DAG_NodesDone"], own["DAG_NodesTotal"]) == (7, 0, 4, 4)
    assert [(ad["DAGManJobId"], ad["DAGNodeName"]) for ad in nodes] == [(1, name) for name in "ABCD"]
    assert {ad["JobBatchName"] for ad in (own, *nodes)} == {"flow.dag+1"}
    assert nodes[-1]["DAGParentNodeNames"] == "B,C"
    assert yard.events("1.0") == ["submit", "execute", "terminate"]


@pytest.mark.parametrize("seed", range(3))
def test_a_random_graph_runs_exactly_the_nodes_whose_ancestors_succeed(yard, flow, seed):
    chance, names = random.Random(seed), [f"n{number}" for number in range(40)]
    parents, lines = {name: set() for name in names}, []
    for _ in range(30):
        cut = chance.randrange(3, len(names) - 3)
        above, below = chance.sample(names[:cut], chance.randint(1, 3)), chance.sample(names[cut:], 2)
        lines += [f"PARENT {' '.join(above)} CHILD {' '.join(below)}"] * chance.randint(1, 2)
        for child in below:
            parents[child].update(above)
    lines += [f"CATEGORY {name} c{chance.randrange(3)}" for name in names] + ["MAXJOBS c0 1", "MAXJOBS c1 2"]
    flow.dag(" ".join(names), "\n".join(lines))
    broken = set(chance.sample(names[:20], 3))
    for name in broken:
        flow.fails(name, 1)

    def below(tops):
        found = set()
        for name in names:
            found |= {name} if parents[name] & (found | tops) else set()
        return found

    flow.run(code=1)
    assert sorted(flow.ran) == sorted(set(names) - below(broken))
    assert yard.ad(1)["DAG_NodesFutile"] == len(below(broken))
    while yard.client.retry(1)["changed"]:
        yard.client.wait(1)
    last = {name: place for place, name in enumerate(flow.ran)}
    assert sorted(flow.ran) == sorted([*names, *broken])
    assert all(last[parent] < flow.ran.index(name) for name in names for parent in parents[name])
    before = len(flow.ran)
    yard("retry", 1, "--node", "n1", "--node", "n7")
    yard("wait", 1)
    assert sorted(flow.ran[before:]) == sorted({"n1", "n7"} | below({"n1", "n7"}))


def test_a_file_is_read_when_its_node_starts_with_the_submitters_environment(yard, flow):
    yard("daemon", "start")
    flow.write("late.txt", "executable = /bin/sh\narguments = \"-c 'echo $ENV(WORD) $WORD; umask'\"\n")
    flow.dag(
        "",
        """\
        JOB write {
            shell = mkdir sub; cp late.txt sub/late.sub
        }
        JOB late late.sub DIR sub
        VARS late getenv="WORD" output="out.$(Cluster)"
        PARENT write CHILD late
        """,
    )
    yard("submit", "--wait", "flow.dag", env={**yard.env, "WORD": "kept"}, umask=0o027)
    (ad,) = flow.jobs("late")
    assert (flow.work / "sub" / f"out.{ad['ClusterId']}").read_text() == "kept kept\n0027\n"


def test_a_file_that_cannot_be_read_fails_its_node_by_line_and_no_other(yard, flow):
    flow.write("bad.sub", "executable = /bin/true\nrequest_memory = lots of\nqueue\n")
    flow.write("huge.sub", "executable = /bin/true\nrequest_cpus = 99\nqueue\n")
    flow.write("two.sub", "executable = /bin/true\nqueue\nexecutable = /bin/false\nqueue\n")
    os.mkfifo(flow.work / "pipe.sub")
    for name, complaint in {
        "bad": "bad.sub:2:",
        "absent": "flow.dag:2: cannot read",
        "huge": "99 CPUs",
        "two": "a node is one cluster",
        "pipe": "is a pipe",
    }.items():
        flow.dag("A", f"JOB B {name}.sub\nRETRY B 2\nSCRIPT PRE B step.sh pre")
        assert complaint in flow.run("--force", code=1).stderr
    assert sorted(flow.ran) == ["A"] * 5 + ["pre"] * 5


def test_mistakes_in_the_dag_are_told_before_anything_runs(yard, flow):
    flow.chain("A B", "PARENT B CHILD A")
    assert "flow.dag:4:" in flow.run(code=2).stderr
    flow.dag("A")
    assert "NAME=VALUE" in flow.run("other.dag", code=2).stderr
    assert "is for a DAG" in yard("submit", "--force", "node.sub", code=2).stderr
    assert "no engine named" in flow.run("--engine", "nowhere", code=2).stderr
    assert yard.json("q") == yard.json("history") == []


def test_noop_and_done_nodes_run_no_job(yard, flow):
    lines = "JOB N absent.sub NOOP\nJOB D absent.sub DONE\nPARENT D CHILD N\nPARENT N CHILD A\n"
    flow.dag("A", lines + "SCRIPT POST N step.sh post $RETURN\nSCRIPT PRE D step.sh never")
    flow.run()
    assert flow.ran == ["post 0", "A"]
    flow.dag("")
    flow.run()


def test_a_chain_of_noops_too_long_for_one_turn_is_carried_through(yard, flow):
    count = 3000
    edges = "".join(f"PARENT n{i} CHILD n{i + 1}\n" for i in range(count - 1))
    flow.dag("", "".join(f"JOB n{i} x NOOP\n" for i in range(count)) + edges)
    flow.run()
    assert yard.ad(1)["DAG_NodesDone"] == count


def test_the_first_job_of_a_node_to_fail_removes_the_rest(yard, flow):
    flow.write("many.sub", "executable = step.sh\narguments = p$(Process)\nqueue 4\n")
    flow.dag("", "JOB M many.sub\nSCRIPT POST M step.sh post $RETURN $JOB_COUNT $JOB_ABORT_COUNT $EXIT_CODES")
    flow.close("p0", "p1", "p2", "p3")
    flow.fails("p1", 5)
    flow.submit()
    flow.pid("p0")
    flow.open("p1")
    yard("wait", 1)
    assert flow.ran[-1] == "post 5 4 3 5"
    assert "job 2.1 of the same node exited with code 5" in yard.ad("2.0")["RemoveReason"]


def test_priority_orders_the_nodes_that_are_ready(yard, flow):
    flow.dag("A B C", "PRIORITY B 5\nPRIORITY C 2")
    flow.run("--max-jobs", 1, "--priority", 10)
    assert flow.ran == ["B", "C", "A"]
    assert flow.jobs("C")[0]["JobPrio"] == 12


def test_a_category_limits_only_its_own_nodes(yard, flow):
    yard.configure(cpus=8)
    flow.dag("A B C free", "CATEGORY A one\nCATEGORY B one\nCATEGORY C one\nMAXJOBS one 1\nPRIORITY C 1")
    flow.close("A", "B", "C", "free")
    flow.submit()
    flow.reaches(1, JobsRunning=2, JobsIdle=0, NodesReady=2)
    assert [ad.get("DAGNodeName") for ad in yard.json("q", 1)] == [None, "C", "free"]
    assert "node A waits for a place under MAXJOBS one 1" in yard.why(1)
    flow.open("C")
    flow.pid("A")
    assert flow.jobs("B") == []
    flow.open("A", "B", "free")
    yard("wait", 1)


def test_limits_hold_nodes_back_until_they_are_edited(yard, flow):
    flow.dag("A B C D E")
    flow.submit("hold=true", "--max-idle", 2, "--name", "mine")
    yard("wait", 1, code=1)
    assert [(ad["JobStatus"], ad["JobBatchName"]) for ad in yard.json("q", 1)[1:]] == [(HELD, "mine")] * 2
    assert "3 nodes could start, but for DAGMan_MaxIdle = 2" in yard.why(1)
    yard("edit", 1, "dagman_maxidle=0")
    flow.reaches(1, JobsHeld=5)
    assert "runs no program" in yard("edit", 1, "RequestMemory=5", code=2).stderr
    assert yard("edit", "--all", "RequestMemory=50").stdout == "5 jobs edited\n"
    yard("release", 1)
    yard("wait", 1)


def test_a_dry_run_shows_each_node_and_needs_no_manager(yard, flow):
    flow.dag("inner", name="inner.dag")
    flow.dag("A", "JOB later unwritten.sub\nSUBDAG EXTERNAL S inner.dag\nPARENT A CHILD later")
    done = yard("submit", "--dry-run", "--json", "flow.dag", "request_memory=7")
    ads = json.loads(done.stdout)
    assert [(ad["ClusterId"], ad.get("DAGNodeName"), ad.get("DAGManJobId")) for ad in ads] == [
        (1, None, None),
        (2, "A", 1),
        (3, "S", 1),
        (4, "inner", 3),
    ]
    assert ads[1]["RequestMemory"] == 7
    assert "node later would fail if it started now: flow.dag:2" in done.stderr
    assert f"2.0  A: {flow.work}/step.sh A\n" in yard("submit", "--dry-run", "flow.dag").stdout
    assert os.listdir(yard.home) == ["config.toml"]


def test_names_stay_text(yard, flow):
    name = b"caf\xe9;$(x)`y`'"
    (flow.work / os.fsdecode(b"d\xff.dag")).write_bytes(
        b"JOB %s node.sub NOOP\nSCRIPT PRE %s step.sh pre $JOB\nNODE_STATUS_FILE s\xff\n" % (name, name)
    )
    flow.fails("pre", 1)
    assert "node caf\\xe9;" in yard("submit", "--wait", b"d\xff.dag", code=1).stderr
    yard("retry", 1, "--node", name)
    yard("wait", 1)
    assert (flow.work / "ran").read_bytes() == b"pre %s\n" % name * 2
    assert name in (flow.work / os.fsdecode(b"s\xff")).read_bytes()


def test_a_warning_about_a_nodes_file_reaches_the_user(yard, flow):
    flow.write("typo.sub", "executable = /bin/true\noutptu = x\nqueue\n")
    flow.dag("", "JOB A typo.sub\nJOB B typo.sub")
    assert flow.run().stderr.count("typo.sub:2: outptu") == 1
    assert "outptu" in yard.why(1)


def test_the_status_file_and_the_picture_follow_the_run(yard, flow):
    flow.chain("A B C", "NODE_STATUS_FILE status 1\nDOT picture.dot")
    flow.close("B")
    flow.fails("B", 3)
    flow.submit()
    status = flow.work / "status"
    until(
        lambda: (
            status.exists() and "NodesDone = 1;\n  NodesPre = 0;\n  NodesQueued = 1;" in status.read_text()
        )
    )
    assert '"A" -> "B"' in until(
        lambda: (flow.work / "picture.dot").exists() and (flow.work / "picture.dot").read_text()
    )
    flow.open("B")
    yard("wait", 1, code=1)
    for part in ("DagStatus = 6;", "NodesFutile = 1;", "exited with code 3", "NextUpdate = 0;"):
        assert part in status.read_text()
    yard("retry", 1)
    yard("wait", 1)
    assert "DagStatus = 5;" in status.read_text()


def test_a_status_file_that_cannot_be_written_is_a_warning(flow):
    flow.dag("A", "NODE_STATUS_FILE absent/status\nDOT pipe UPDATE")
    os.mkfifo(flow.work / "pipe")
    assert "absent/status: No such file" in flow.run().stderr
    assert (flow.work / "pipe").is_fifo()
