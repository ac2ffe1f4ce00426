"""Which runs count as the same, and what `retry` and `submit` take up from an earlier one."""

import os
import time

import pytest
from harness import until

LABELLED = 'VARS ALL_NODES APPEND arguments="$(JOB) {}"'


def test_retry_of_all_leaves_failures_that_their_workflow_has_put_behind_it(yard, flow):
    flow.dag("x", name="inner.dag")
    excused = "SUBDAG EXTERNAL S inner.dag\nSCRIPT POST S /bin/true\nPARENT S CHILD Z"
    for label, nodes, text in [("A", "A", "ABORT-DAG-ON A 3 RETURN 0"), ("B", "B", "FINAL F node.sub")]:
        flow.fails(label, 3)
        flow.dag(nodes, text, name=f"{label}.dag")
        yard("submit", "--wait", f"{label}.dag")
    flow.dag("Z", excused)
    flow.fails("x", 3)
    flow.close("Z")
    workflow = flow.submit()
    flow.pid("Z")
    assert yard("retry", "--all").stdout == "0 jobs queued again\n"
    flow.open("Z")
    yard("wait", workflow)
    assert yard("retry", "--where", "ExitCode == 3").stdout == "0 jobs queued again\n"
    assert flow.ran == ["A", "B", "F", "x", "Z"]


def test_other_assignments_are_another_run(yard, flow):
    flow.chain("A B", LABELLED.format("$(sample)"))
    flow.fails("B", 1)
    flow.run("sample=1", "unused=0", code=1)
    flow.run("sample=2", "unused=0")
    flow.run("unused=0", "Sample = 1")
    assert flow.ran == ["A 1", "B 1", "A 2", "B 2", "B 1"]
    flow.close("A")
    both = {flow.submit("sample=3"), flow.submit("sample=4")}
    flow.open("A")
    yard("wait", *both)
    assert sorted(flow.ran[5:]) == ["A 3", "A 4", "B 3", "B 4"]


@pytest.mark.parametrize("other", ["new.dag", "../old.dag DIR in"])
def test_a_subdag_takes_nothing_from_another_file_or_directory(flow, other):
    flow.write("in/node.sub", (flow.work / "node.sub").read_text())
    for name in ("old.dag", "new.dag"):
        flow.chain("x y", name=name)
    flow.fails("y", 1)
    flow.dag("", "SUBDAG EXTERNAL S old.dag")
    flow.run(code=1)
    flow.dag("", f"SUBDAG EXTERNAL S {other}")
    flow.run()
    assert flow.ran == ["x", "y", "x", "y"]


def test_a_try_that_its_node_has_left_behind_is_not_retried(yard, flow):
    flow.dag("A", 'RETRY A 1\nVARS A APPEND arguments="try$(RETRY)"')
    flow.fails("try0", 1)
    flow.close("try1")
    flow.submit()
    flow.pid("try1")
    assert "next: jobyard why 1, since node A has moved on" in yard.why(2) and "retry 2" not in yard.why(2)
    assert "`jobyard retry 1 --node A`" in yard("retry", "2.0", code=2).stderr
    flow.open("try1")
    yard("wait", 1)
    yard("retry", 2, code=2)
    assert flow.ran == ["try0", "try1"]


def test_why_advises_no_retry_of_a_workflow_that_was_submitted_again(yard, flow):
    flow.dag("A")
    flow.fails("A", 1)
    flow.run(code=1)
    assert "next: jobyard retry 2.0" in yard.why(2)
    flow.run()
    for old in (1, 2):
        assert "has since run as workflow 3" in yard.why(old) and "jobyard retry" not in yard.why(old)


def test_the_store_outranks_an_older_rescue_file_but_not_a_newer_one(yard, flow):
    flow.chain("A B")
    flow.write("flow.dag.rescue001", "DONE A\n")
    flow.run()
    flow.fails("A", 1, 1)
    yard("retry", 1, "--node", "A")
    yard("wait", 1, code=1)
    complaint = flow.run(code=1).stderr
    assert "flow.dag.rescue001 is older than workflow 1" in complaint and "nodes are done" not in complaint
    assert flow.ran == ["B", "A", "A"]
    flow.write("flow.dag.rescue002", "DONE A\n")
    assert "by flow.dag.rescue002, 1 of 2" in flow.run().stderr
    assert flow.ran[3:] == ["B"]


def test_so_it_does_for_a_subdag(yard, flow):
    flow.chain("x y", name="inner.dag")
    flow.write("inner.dag.rescue001", "DONE x\n")
    flow.dag("", "SUBDAG EXTERNAL S inner.dag")
    flow.run()
    flow.fails("x", 1)
    yard("retry", 2, "--node", "x")
    yard("wait", 1, code=1)
    flow.run()
    assert flow.ran == ["y", "x", "x", "y"]


def test_retry_of_one_node_counts_and_tells_the_others_that_a_removal_had_left(yard, flow):
    flow.dag("A B C D")
    flow.close("B")
    flow.submit("--max-jobs", 1)
    flow.pid("B")
    yard("rm", 1)
    yard("wait", 1, code=1)
    done = yard("retry", 1, "--node", "A")
    assert done.stdout == "3 nodes queued again\n" and "also goes on with 2 nodes" in done.stderr
    yard("wait", 1, code=1)
    assert flow.ran == ["A", "B", "A", "C", "D"]


@pytest.mark.parametrize("target", [1, 2])
def test_retry_warns_that_it_keeps_to_the_file_as_it_was(yard, flow, target):
    flow.dag("A")
    flow.fails("A", 1, 1)
    flow.run(code=1)
    os.utime(flow.work / "flow.dag", (time.time() + 5,) * 2)
    assert "flow.dag has changed, and workflow 1 keeps" in yard("retry", target).stderr
    yard("wait", 1, code=1)
    os.utime(flow.work / "flow.dag", (0, 0))
    assert yard("retry", 1).stderr == ""


def test_a_dag_that_starts_from_its_own_directory_is_the_one_submitted_there(yard, flow, monkeypatch):
    flow.dag("A", "NODE_STATUS_FILE status")
    flow.close("A")
    (flow.work / "away").mkdir()
    monkeypatch.chdir(flow.work / "away")
    workflow = yard.client.submit_dag("../flow.dag", use_dag_dir=True)
    again = yard("submit", "flow.dag")
    assert int(again.stdout) == workflow and "have changed" not in again.stderr
    flow.open("A")
    yard("wait", workflow)
    assert flow.ran == ["A"] and (flow.work / "away" / "status").exists()


def test_a_dag_never_runs_beside_itself_as_a_subdag(yard, flow):
    flow.dag("x", name="inner.dag")
    flow.dag("", "SUBDAG EXTERNAL S inner.dag")
    flow.fails("x", 1)
    yard("submit", "--wait", "inner.dag", code=1)
    flow.close("x")
    outer = flow.submit()
    flow.pid("x")
    for words in (("submit", "inner.dag"), ("retry", 1)):
        assert f"as sub-DAG {outer + 1} of workflow {outer}" in yard(*words, code=2).stderr
    yard("rm", outer)
    yard("wait", outer, code=1)
    yard("retry", 1)
    until(lambda: len(flow.ran) == 3)
    assert "inner.dag is already under way in that directory, as workflow 1" in flow.run(code=1).stderr
    flow.open("x")
    yard("wait", 1)
    flow.run()
    assert flow.ran == ["x"] * 4


def test_retry_points_the_way_to_a_node_in_a_subdag_or_splice(yard, flow):
    flow.dag("x", name="inner.dag")
    flow.dag("y", name="part.dag")
    flow.dag("", "SUBDAG EXTERNAL S inner.dag\nSPLICE lab part.dag")
    flow.run()
    inner = flow.jobs("S")[0]["ClusterId"]
    assert f"`jobyard retry {inner} --node x`" in yard("retry", 1, "--node", "x", code=2).stderr
    assert "--node lab+y" in yard("retry", 1, "--node", "lab", code=2).stderr
