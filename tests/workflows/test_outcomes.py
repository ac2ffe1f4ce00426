"""Scripts, retries, aborts, FINAL nodes and sub-DAGs, by DAGMan's rules."""

import shutil
from pathlib import Path

import pytest
from harness import COMPLETED, REMOVED, is_alive, kill, until

SCRIPTS = "SCRIPT PRE A step.sh pre\nSCRIPT POST A step.sh post $RETURN $PRE_SCRIPT_RETURN\n"


@pytest.mark.parametrize(
    ("codes", "more", "ran", "exit_code"),
    [
        ({}, "", ["pre", "A", "post 0 0", "B"], 0),
        ({"pre": [2]}, "", ["pre"], 1),
        ({"A": [3]}, "", ["pre", "A", "post 3 0", "B"], 0),
        ({"post": [4]}, "", ["pre", "A", "post 0 0"], 1),
        ({"pre": [2]}, "PRE_SKIP A 2", ["pre", "B"], 0),
        ({"pre": [1]}, "PRE_SKIP A 2", ["pre"], 1),
        ({"pre": [1], "post": [1]}, "RETRY A 2", ["pre", *["pre", "A", "post 0 0"] * 2, "B"], 0),
        ({"pre": [1, 9]}, "RETRY A 5 UNLESS-EXIT 9", ["pre", "pre"], 1),
        ({"pre": [7]}, "RETRY A 5\nABORT-DAG-ON A 7", ["pre"], 7),
        ({"A": [7]}, "ABORT-DAG-ON A 7", ["pre", "A", "post 7 0", "B"], 0),
        ({"post": [7]}, "ABORT-DAG-ON A 7 RETURN 3", ["pre", "A", "post 0 0"], 3),
        ({"post": [7]}, "ABORT-DAG-ON A 7 RETURN 0", ["pre", "A", "post 0 0"], 0),
    ],
)
def test_the_last_part_of_a_node_to_run_decides(yard, flow, codes, more, ran, exit_code):
    flow.chain("A B", SCRIPTS + more)
    for label, its_codes in codes.items():
        flow.fails(label, *its_codes)
    flow.run(code=int(exit_code != 0))
    assert flow.ran == ran
    assert yard.ad(1)["ExitCode"] == exit_code


def test_a_post_script_can_follow_a_failed_pre_script(yard, flow, monkeypatch):
    flow.chain("A B", SCRIPTS)
    flow.fails("pre", 2)
    monkeypatch.chdir(flow.work)
    assert yard.client.wait(yard.client.submit_dag("flow.dag", always_run_post=True))["succeeded"]
    assert flow.ran == ["pre", "post -1004 2", "B"]


def test_a_post_script_hears_of_signals_removals_and_refusals(yard, flow):
    flow.dag("K R", "JOB S absent.sub\nSCRIPT POST ALL_NODES step.sh post $JOB $RETURN")
    flow.close("K", "R")
    flow.submit()
    kill(flow.pid("K"))
    flow.pid("R")
    yard("rm", 1, "--where", 'DAGNodeName == "R"')
    yard("wait", 1)
    assert sorted(flow.ran) == ["K", "R", "post K -9", "post R -1002", "post S -1001"]


def test_each_retry_is_one_more_run_with_its_number(flow):
    flow.dag("A", 'RETRY A 2\nVARS A APPEND arguments="A $(RETRY)"')
    flow.fails("A", 1, 1, 1, 1)
    assert "after 3 tries" in flow.run(code=1).stderr
    assert flow.ran == ["A 0", "A 1", "A 2"]


def test_a_script_that_cannot_start_fails_its_node(yard, flow):
    flow.dag("A", "SCRIPT PRE A absent.sh")
    complaint = flow.run(code=1).stderr
    assert "its PRE script (job 2.0) could not run" in complaint and "absent.sh" in complaint
    assert (yard.json("q"), flow.ran) == ([], [])


def test_a_script_can_ask_to_run_later_and_keep_its_output(yard, flow):
    flow.dag("A", "SCRIPT DEFER 4 2 DEBUG said STDERR PRE A step.sh pre $RETRY")
    flow.write("said", "before\n")
    flow.fails("pre", 4)
    flow.submit()
    until(
        lambda: (
            "asked to run again" in yard.client.why(1)[0]["details"][0]
            if yard.client.why(1)[0]["details"]
            else None
        )
    )
    kill(yard.manager_pid())
    yard("wait", 1)
    assert flow.ran == ["pre 0", "pre 0", "A"]
    assert (flow.work / "said").read_text() == "before\npre fails\n"
    first, second = yard.client.history(1, where="DAGScript =!= undefined")
    assert second["QDate"] - first["CompletionDate"] >= 2


def test_an_abort_stops_the_other_nodes_and_runs_the_final_one(yard, flow):
    flow.dag(
        "bad slow after",
        """\
        PARENT slow CHILD after
        ABORT-DAG-ON bad 9
        RETRY ALL_NODES 3
        SCRIPT POST slow step.sh never
        FINAL last node.sub
        VARS last APPEND arguments="last $(DAG_STATUS)"
        """,
    )
    flow.close("bad", "slow")
    flow.fails("bad", 9)
    flow.fails("last", 1)
    flow.submit()
    slow = flow.pid("slow")
    flow.open("bad")
    assert "aborted by node bad" in yard("wait", 1, code=1).stderr
    assert not is_alive(slow)
    assert sorted(flow.ran) == ["bad", "last 3", "slow"]
    flow.open("slow")
    yard("retry", 1)
    yard("wait", 1)
    assert sorted(flow.ran[3:]) == ["after", "bad", "last 0", "never", "slow"] and flow.ran[-1] == "last 0"


@pytest.mark.parametrize(("broken", "code"), [("A", 0), ("last", 1)])
def test_the_final_node_runs_last_and_decides(yard, flow, broken, code):
    flow.chain("A B", "FINAL last node.sub\nSCRIPT PRE last step.sh pre $DAG_STATUS $FAILED_COUNT")
    flow.fails(broken, 1)
    flow.run(code=code)
    assert flow.ran == (["A", "pre 2 1", "last"] if broken == "A" else ["A", "B", "pre 0 0", "last"])


def test_removal_runs_the_final_node_and_a_second_one_stops_that(yard, flow):
    flow.chain("A B", "FINAL last node.sub")
    flow.close("A", "last")
    flow.submit()
    flow.pid("A")
    yard("rm", 1)
    last = flow.pid("last")
    assert "runs its FINAL node" in yard.why(1)
    assert "still being removed" in yard("submit", "flow.dag", code=2).stderr
    assert "coming to its end" in yard("retry", 1, code=2).stderr
    yard("rm", 1)
    yard("wait", 1, code=1)
    assert (yard.ad(1)["JobStatus"], is_alive(last), flow.ran) == (REMOVED, False, ["A", "last"])


def test_the_recorded_diamond_goes_as_it_did_under_dagman(yard, flow):
    recorded = Path(__file__).parent / "diamond"
    shutil.copytree(recorded, flow.work, dirs_exist_ok=True)
    yard("submit", "--wait", "diamond.dag", code=1)
    ad = yard.ad(1)
    assert [ad[f"DAG_Nodes{name}"] for name in ("Done", "Failed", "Futile")] == [2, 1, 1]
    assert (ad["DAG_Status"], ad["ExitCode"], (flow.work / "B.out").read_text()) == (2, 1, "flaky 1\n")
    (flow.work / "fixed").touch()
    yard("submit", "--wait", "diamond.dag")
    ids = [f"{ad['ClusterId']}.0" for ad in flow.jobs("C")]
    assert (flow.work / "scripts.txt").read_text().splitlines() == [
        "pre A",
        f"post C 7 0 {ids[0]}",
        f"post C 7 1 {ids[1]}",
        f"post C 0 0 {ids[2]}",
    ]


def test_a_subdag_is_read_when_its_node_starts_in_its_own_directory(yard, flow):
    flow.write("plan", "JOB x ../node.sub\nJOB y ../node.sub\nPARENT x CHILD y\n")
    flow.dag(
        "Z",
        """\
        JOB make {
            shell = mkdir in; cp plan in/inner.dag
        }
        SUBDAG EXTERNAL S inner.dag DIR in
        PARENT make CHILD S
        PARENT S CHILD Z
        """,
    )
    flow.run()
    assert flow.ran == ["x", "y", "Z"]
    (inner,), (x,) = flow.jobs("S"), flow.jobs("x")
    assert (inner["JobStatus"], inner["DAGManJobId"], inner["DAG_NodesDone"]) == (COMPLETED, 1, 2)
    assert (x["DAGManJobId"], x["Iwd"], x["JobBatchName"]) == (
        inner["ClusterId"],
        f"{flow.work}/in",
        "flow.dag+1",
    )


def test_a_failed_subdag_keeps_its_finished_nodes_however_it_is_run_again(yard, flow):
    flow.chain("x y", name="inner.dag")
    flow.dag("Z", "SUBDAG EXTERNAL S inner.dag\nRETRY S 1\nPARENT S CHILD Z")
    flow.fails("y", *[6] * 6)
    complaint = flow.run(code=1).stderr
    assert "node y failed" in complaint and "y fails" in complaint
    yard("retry", 1)
    yard("wait", 1, code=1)
    second = int(flow.run(code=1).stdout)
    yard("retry", flow.jobs("y")[-1]["ClusterId"])
    yard("wait", second)
    assert flow.ran == ["x", *["y"] * 7, "Z"]
    yard("retry", second, "--node", "S")
    yard("wait", second)
    assert flow.ran[9:] == ["x", "y", "Z"]


def test_a_subdag_that_succeeded_is_repeated_in_full_by_its_post_script(flow):
    flow.dag("x", name="inner.dag")
    flow.dag("", "SUBDAG EXTERNAL S inner.dag\nSCRIPT POST S step.sh again\nRETRY S 5")
    flow.fails("again", 1, 1)
    flow.run()
    assert flow.ran == ["x", "again"] * 3


def test_a_subdag_cannot_nest_for_ever(flow):
    flow.dag("", "SUBDAG EXTERNAL S flow.dag\nSUBDAG EXTERNAL T flow.dag")
    assert "a sub-DAG of itself" in flow.run(code=1).stderr
    flow.dag("", "SUBDAG EXTERNAL S flow.dag\nSCRIPT PRE S /bin/true")
    assert "nested 20 deep" in flow.run(code=1).stderr


@pytest.mark.parametrize(
    "lines",
    [
        "SCRIPT PRE A absent.sh\nPRE_SKIP A 1",
        "SCRIPT DEFER 1 1 PRE A absent.sh",
        "SCRIPT DEFER 1 1 POST A absent.sh",
        "SCRIPT PRE A absent.sh\nABORT-DAG-ON A 1 RETURN 0",
        "SCRIPT DEBUG said ALL PRE A absent.sh\nPRE_SKIP A 127",
        "SCRIPT DEBUG absent/said ALL PRE A step.sh pre\nPRE_SKIP A 2",
    ],
)
def test_a_script_that_cannot_start_has_no_exit_code_to_match(flow, lines):
    flow.chain("A B", lines)
    assert "could not run" in flow.run(code=1).stderr
    assert "B" not in flow.ran


def test_a_deferred_script_is_shown_as_the_kind_that_it_is(yard, flow):
    scripts = "SCRIPT DEFER 1 9999 PRE A /bin/false\nSCRIPT DEFER 1 9999 POST B /bin/false"
    flow.dag("A B", f"{scripts}\nNODE_STATUS_FILE status 1")
    flow.submit()
    until(lambda: len(yard.client.history(1, state="failed")) == 2)
    graph = yard.client.graph(1)
    assert [node["state"] for node in graph["nodes"]] == ["pre", "post"]
    assert (graph["counts"]["pre"], graph["counts"]["post"]) == (1, 1)
    status = flow.work / "status"
    until(lambda: status.exists() and "STATUS_POSTRUN" in status.read_text())


def test_a_second_removal_stops_the_final_node_of_a_subdag(yard, flow):
    flow.dag("x", "FINAL last node.sub", name="inner.dag")
    flow.dag("", "SUBDAG EXTERNAL S inner.dag")
    flow.close("x", "last")
    flow.submit()
    flow.pid("x")
    yard("rm", 1)
    last = flow.pid("last")
    assert "(node last) is running" in yard.why(1)
    yard("rm", 1)
    yard("wait", 1, code=1)
    assert (yard.json("q"), is_alive(last)) == ([], False)


def test_included_lines_and_unless_exit_decide_the_tries(yard, flow):
    flow.write("more/rules.dag", "job B node.sub\nretry ALL_NODES 5 unless-exit 9\nparent A child B\n")
    flow.dag("A", "include more/rules.dag")
    flow.fails("A", 1)
    flow.fails("B", 1, 9, 1)
    assert "exited with code 9, after 2 tries" in flow.run(code=1).stderr
    assert flow.ran == ["A", "A", "B", "B"]
