"""q, why, wait, hold, rm, retry and the rest, on a workflow's id."""

import json

import pytest
from harness import HELD, REMOVED, RUNNING, SUSPENDED, is_alive, lines_of, until

import jobyard


def test_q_shows_a_workflow_as_one_batch_of_nodes(yard, flow):
    flow.dag("A B C D E", "PARENT A B CHILD C\nPARENT C CHILD D\nPARENT E CHILD D")
    flow.close("C")
    flow.fails("E", 1)
    flow.submit()
    flow.reaches(1, NodesDone=2, NodesFailed=1, JobsRunning=1, JobsIdle=0)
    heading, row = (line.split() for line in yard("q").stdout.splitlines()[:2])
    assert heading[2:] == ["IDLE", "RUNNING", "HELD", "SUCCEEDED", "FAILED", "FUTILE", "TOTAL", "BATCH"]
    assert [row[0], *row[3:]] == ["1", "-", "1", "-", "2", "1", "1", "5", "flow.dag+1"]
    assert "(2/5 done, 1 failed)" in yard("q", 1).stdout
    assert [ad.get("DAGNodeName") for ad in yard.json("q", 1)] == [None, "C"]
    assert len(yard.json("q", "1.0")) == 1
    assert [ad["DAGNodeName"] for ad in yard.json("history", 1)] == ["A", "B", "E"]
    watcher = yard.spawn("q", "--watch")
    assert "1 running" in watcher.stdout.readline()
    flow.open("C")
    assert "3 succeeded, 1 failed" in watcher.communicate()[0]


def test_why_leads_to_the_node_that_failed(yard, flow):
    flow.chain("A B C")
    flow.fails("B", 4)
    flow.run(code=1)
    assert yard.why(1).splitlines() == [
        "workflow 1 (flow.dag) failed: 1 of 3 nodes done, 1 failed, 1 cannot run because of that",
        "  node B failed: its job 3.0 exited with code 4",
        "  next: jobyard retry 1, which runs only what failed or never ran"
        "; if you change flow.dag, submit it again instead",
        *yard.why(3).splitlines()[:-1],
    ]
    assert "job 3.0 (node B) failed" in yard.why(3) and "B fails" in yard.why(3)


def test_wait_returns_when_a_held_job_is_all_that_is_left_even_in_a_subdag(yard, flow):
    flow.chain("x y", 'VARS y hold="true"', name="inner.dag")
    flow.dag("Z", "SUBDAG EXTERNAL S inner.dag\nPARENT S CHILD Z")
    assert "(node y) is held" in flow.run(code=1).stderr
    assert yard("release", 1).stdout == "1 job released\n"
    yard("wait", 1)
    assert flow.ran == ["x", "y", "Z"]


def test_other_jobs_can_run_after_a_workflow(yard, flow):
    flow.chain("A B")
    flow.close("A")
    flow.fails("B", 1)
    after = yard.sh("echo after >> ran", "--after", flow.submit())
    flow.open("A")
    yard("wait", after, code=1)
    yard("retry", 1)
    yard("wait", after)
    assert flow.ran == ["A", "B", "B", "after"]


def test_hold_stops_a_workflow_and_its_jobs_until_release(yard, flow):
    flow.dag("x", name="inner.dag")
    flow.chain("A B", "SUBDAG EXTERNAL S inner.dag")
    flow.close("A", "x")
    flow.submit()
    pids = flow.pid("A"), flow.pid("x")
    flow.reaches(1, JobsRunning=2)
    assert yard("hold", 1).stdout == "4 jobs held\n"
    assert "jobyard release 1" in yard("wait", 1, code=1).stderr
    until(lambda: not any(map(is_alive, pids)))
    assert {ad["JobStatus"] for ad in yard.json("q")} == {HELD}
    flow.open("A", "x")
    yard("release", "--where", 'DAGNodeName == "A"')
    flow.reaches(1, NodesDone=1, NodesReady=1)
    assert flow.jobs("B") == []
    assert "it is held" in yard("submit", "flow.dag").stderr
    yard("release", 1)
    yard("wait", 1)
    assert sorted(flow.ran) == ["A", "A", "B", "x", "x"]


def test_suspend_and_vacate_reach_the_nodes(yard, flow):
    flow.dag("A")
    flow.close("A")
    flow.submit()
    yard.reaches(flow.reaches(1, JobsRunning=1) and 2, RUNNING)
    yard("suspend", 1)
    assert [ad["JobStatus"] for ad in yard.json("q")] == [SUSPENDED] * 2
    yard("continue", 1)
    flow.pid("A")
    assert yard("vacate", 1).stdout == "1 job vacated\n"
    until(lambda: flow.ran == ["A", "A"])
    flow.open("A")
    yard("wait", 1)
    assert yard.events("1.0") == ["submit", "execute", "suspend", "continue", "terminate"]


@pytest.mark.parametrize(
    "target", [["1"], ["1.0"], ["--all"], ["--where", "DAG_NodesTotal == 3"]], ids=" ".join
)
def test_rm_ends_everything_and_retry_takes_it_up_again(yard, flow, target):
    flow.chain("x y", name="inner.dag")
    flow.dag("A Z", "SUBDAG EXTERNAL S inner.dag\nPARENT A CHILD S\nPARENT S CHILD Z\nRETRY ALL_NODES 2")
    flow.close("y")
    flow.submit()
    pid = flow.pid("y")
    assert yard("rm", *target).stdout == "3 jobs removed\n"
    yard("wait", 1, code=1)
    assert (yard.ad(1)["JobStatus"], yard.json("q"), is_alive(pid)) == (REMOVED, [], False)
    assert yard("retry", "--all").stdout == "0 jobs queued again\n"
    flow.open("y")
    yard("retry", 1)
    yard("wait", 1)
    assert flow.ran == ["A", "x", "y", "y", "Z"]


@pytest.mark.parametrize(
    "target", [["1", "--node", "B"], ["3"], ["--where", 'DAGNodeName == "B"']], ids=" ".join
)
def test_one_command_reruns_a_finished_node_and_its_descendants(yard, flow, target):
    flow.dag("A B C D", "PARENT A CHILD B C\nPARENT B C CHILD D")
    flow.run()
    assert yard("retry", *target).stdout == "2 nodes queued again\n"
    yard("wait", 1)
    assert flow.ran[4:] == ["B", "D"]
    assert yard.events("3.0") == ["submit", "execute", "terminate"]


def test_a_descendant_that_is_running_is_stopped_and_waits_again(yard, flow):
    flow.chain("A B")
    flow.close("B")
    flow.submit()
    first = flow.pid("B")
    yard("retry", 1, "--node", "A")
    until(lambda: flow.ran == ["A", "B", "A", "B"])
    assert not is_alive(first)
    flow.open("B")
    yard("wait", 1)


def test_retry_of_all_takes_only_nodes_that_are_still_failed(yard, flow):
    flow.dag("flaky broken slow", "RETRY flaky 1")
    flow.fails("flaky", 1)
    flow.fails("broken", 1)
    flow.close("slow")
    flow.submit()
    flow.reaches(1, NodesDone=1, NodesFailed=1)
    assert yard("retry", "--all").stdout == "1 node queued again\n"
    flow.open("slow")
    yard("wait", 1)
    assert yard("retry", "--all").stdout == "0 jobs queued again\n"
    assert sorted(flow.ran) == ["broken", "broken", "flaky", "flaky", "slow"]


def test_retry_refuses_what_it_cannot_do_and_changes_nothing(yard, flow):
    flow.chain("align merge")
    flow.fails("align", 1)
    flow.run(code=1)
    assert "did you mean align?" in yard("retry", 1, "--node", "alin", code=2).stderr
    assert "a node before it has failed" in yard("retry", 1, "--node", "merge", code=2).stderr
    assert "its workflow is 1" in yard("retry", 2, "--node", "align", code=2).stderr
    assert "one workflow" in yard("retry", "--all", "--node", "align", code=2).stderr
    assert yard.json("q") == []
    second = int(flow.run().stdout)
    assert f"has since run as workflow {second}" in yard("retry", 1, code=2).stderr
    assert "only failed or removed" in yard("retry", second, code=1).stderr
    assert yard("retry", "--all").stdout == "0 jobs queued again\n"


@pytest.mark.parametrize("attribute", [{"DAG_File": "x"}, {"dagmemberof": 1}], ids=str)
def test_no_job_can_pass_for_a_workflow_or_join_one(yard, attribute):
    cluster = {"ad": {"Cmd": "/bin/true", "Iwd": "/", **attribute}}
    with pytest.raises(jobyard.InputError, match="recorded by jobyard"):
        yard.client._transport.post("/submissions", {"clusters": [cluster]})


def test_events_reach_the_nodes_that_start_later_and_no_other_job(yard, flow):
    flow.dag("x", name="inner.dag")
    flow.dag("A", "SUBDAG EXTERNAL S inner.dag\nPARENT A CHILD S")
    flow.close("A")
    flow.submit()
    flow.pid("A")
    follower = yard.spawn("events", 1, "--follow", "--json")
    followed = [json.loads(follower.stdout.readline())]
    yard("wait", yard.sh("true"))
    flow.open("A")
    while (followed[-1]["job"], followed[-1]["type"]) != ("1.0", "terminate"):
        followed.append(json.loads(follower.stdout.readline()))
    assert [event["job"] for event in followed if event["type"] == "terminate"] == [
        "2.0",
        "5.0",
        "4.0",
        "1.0",
    ]
    assert followed == list(map(json.loads, yard("events", 1, "--json").stdout.splitlines()))
    assert followed[2]["attrs"]["LogNotes"] == "DAG Node: A"


def test_logs_shows_the_output_of_each_job_in_turn(yard, flow):
    flow.chain("A B", "SCRIPT POST B /bin/true")
    flow.fails("A", 0)
    flow.fails("B", 0)
    flow.close("B")
    flow.submit()
    flow.pid("B")
    assert yard("logs", 1, "--stderr").stdout == "A fails\n"
    follower = yard.spawn("logs", 1, "--stderr", "--follow")
    assert follower.stdout.readline() == "A fails\n"
    flow.open("B")
    assert follower.communicate() == ("B fails\n", "")


@pytest.mark.parametrize(
    "change",
    [
        {"joins": [[[0], [5]]]},
        {"joins": [[[0], [0]]]},
        {"nodes": [{"name": 5, "source": "", "line": 1}]},
        {"nodes": "many"},
        {"format": 99},
    ],
    ids=str,
)
def test_a_malformed_workflow_is_refused_by_the_manager(yard, change):
    node = {"name": "A", "source": "x.dag", "line": 1, "noop": True}
    empty = dict.fromkeys(("status_file", "dot_file", "rescue_file"))
    dag = {"format": 1, "path": "x.dag", "nodes": [node], "joins": [], "descriptions": [], "max_jobs": {}}

    def submit(change):
        text = json.dumps({**dag, **empty, "warnings": [], **change})
        return yard.client._transport.post("/workflows", {"dag": text, "files": ["/x.dag"], "cwd": "/"})["id"]

    with pytest.raises(jobyard.InputError):
        submit(change)
    assert yard.client.wait(submit({}))["succeeded"]


def test_each_of_several_mistakes_has_its_own_line(yard, flow):
    flow.dag("A A", "PARENT A CHILD absent", name="bad.dag")
    flow.dag("", "SUBDAG EXTERNAL S bad.dag")
    for done in (yard("submit", "bad.dag", code=2), flow.run(code=1)):
        starts = [line.split()[0] for line in done.stderr.splitlines()]
        assert {"bad.dag:2:", "bad.dag:3:"} <= set(starts) and "\\n" not in done.stderr


def test_a_subdag_counts_as_held_while_its_only_job_is(yard, flow):
    flow.dag("x", 'VARS x hold="true"', name="inner.dag")
    flow.dag("", "SUBDAG EXTERNAL M inner.dag", name="middle.dag")
    flow.dag("", "SUBDAG EXTERNAL S middle.dag")
    flow.close("x")
    flow.run(code=1)
    assert yard.why(1).splitlines()[0].endswith("0 of 1 node done, 1 held")
    assert yard("q").stdout.splitlines()[1].split()[3:6] == ["-", "-", "1"]
    yard("release", 1)
    flow.reaches(1, JobsRunning=1, JobsHeld=0)


def test_a_file_that_is_slow_to_read_holds_up_no_other_workflow(yard, flow):
    flow.write("slow.sub", f"executable = /bin/true\ninclude command : {flow.work}/step.sh reading\nqueue\n")
    flow.dag("", "JOB S slow.sub", name="slow.dag")
    flow.chain("A B")
    flow.close("reading")
    yard("submit", "slow.dag")
    reading = flow.pid("reading")
    flow.run()
    assert is_alive(reading)
    flow.open("reading")
    yard("wait", 1)
    assert flow.ran == ["reading", "A", "B"]


def test_submit_events_name_their_nodes_as_dagmans_do(yard, flow):
    flow.dag("x", 'VARS x log="nodes.log"', name="inner.dag")
    flow.dag("", "SUBDAG EXTERNAL S inner.dag")
    flow.run()
    events = map(json.loads, yard("events", 1, "--json").stdout.splitlines())
    notes = [event["attrs"].get("LogNotes") for event in events if event["type"] == "submit"]
    assert notes == [None, "DAG Node: S", "DAG Node: x"]
    until(lambda: lines_of(flow.work / "nodes.log")[1:2] == ["    DAG Node: x"])
