"""What is made from a DAG while it runs: jobs, scripts' arguments, reports. And rescue files."""

import classad2
import pytest

from jobyard.errors import InputError
from jobyard.model import dag as model
from jobyard.model.dag import Join, NodeResult, NodeRun, NodeStatus
from jobyard.submit.dag import apply_rescue, dot_text, find_rescue, script_command, status_text


def jobs(flows, text, run=None):
    dag = flows.read(text)
    return flows.jobs(dag, dag.nodes[0], run)


def test_macros_and_attributes_of_the_workflow(flows):
    macros = "$(JOB) $(NODE_NAME) $(RETRY) $(DAG_STATUS) $(FAILED_COUNT) $(DAG_PARENT_NAMES)"
    flows.write("a.sub", f"executable = job.sh\narguments = {macros} $(DAGManJobId)\n+dagmanjobid = 1\nqueue")
    submission = jobs(flows, "JOB $(x) a.sub\nRETRY $(x) 5", NodeRun(7, 1, 2, ("p", "q"), failed_nodes=3))
    (ad,) = submission.ads()
    assert ad["Args"] == "$(x) $(x) 1 2 3 p,q 7"
    assert "JobMaxRetries" not in ad
    assert {name: value for name, value in ad.items() if name.lower().startswith("dag")} == {
        "DAGManJobId": 7,
        "DAGNodeName": "$(x)",
        "DAGParentNodeNames": "p,q",
        "DAGManNodeRetry": 1,
    }


def test_conditions_see_only_prepended_variables(flows):
    lines = "if defined early\narguments = early\nendif\nif defined late\narguments = late\nendif"
    submission = jobs(
        flows, f"JOB a {{\nexecutable = job.sh\n{lines}\n}}\nVARS a early=1\nVARS a APPEND late=1"
    )
    assert [ad["Args"] for ad in submission.ads()] == ["early"]


def test_each_queue_statement_gets_appended_variables_once(flows):
    flows.write("a.sub", "executable = job.sh\narguments = 1\nqueue\nqueue\narguments = 2\nqueue")
    submission = jobs(flows, 'JOB a a.sub\nVARS a APPEND arguments="$(arguments) x"')
    assert [ad["Args"] for ad in submission.ads()] == ["1 x", "1 x", "2 x"]
    assert submission.warnings == []


@pytest.mark.parametrize(
    ("text", "start"),
    [
        ("\nJOB a {\nexecutable = job.sh\n\nrequest_cpus 2\n}", "flow.dag:5: "),
        ("\nJOB a {\nexecutable = job.sh\n\nrequest_memory = 2 wagons\n}", "flow.dag:5: "),
        ("\nJOB a {\ninclude : sub/bad.sub\n}", "sub/bad.sub:2: "),
        ("\nJOB a bad.sub DIR sub", "sub/bad.sub:2: "),
        ("\nJOB a none.sub", "flow.dag:2: cannot read `none.sub`"),
        ("\nJOB a {\n}", "flow.dag:2: "),
    ],
)
def test_mistakes_in_a_description_have_their_own_line(flows, text, start):
    flows.write("sub/bad.sub", "\nnonsense")
    with pytest.raises(InputError) as caught:
        jobs(flows, text)
    assert str(caught.value).startswith(start)


@pytest.mark.parametrize(
    ("result", "words"),
    [
        (NodeResult(3, 8, 3, ((3, 2), (0, 1)), 1, 0), "8.2 8 3 False 0,3 0:1,3:2 0,3,3 0 1"),
        (NodeResult(model.PRE_FAILED, pre_returned=1), "-1.-1 -1 -1004 False    1 0"),
    ],
)
def test_script_macros(flows, result, words):
    post = (
        "$JOBID $CLUSTERID $RETURN $SUCCESS $EXIT_CODES $EXIT_CODE_COUNTS $EXIT_CODE_LIST $PRE_SCRIPT_RETURN"
    )
    counts = "$NODE_COUNT $QUEUED_COUNT $DONE_COUNT $FAILED_COUNT $FUTILE_COUNT"
    node = flows.nodes(f"JOB a x\nSCRIPT POST a $JOB $DAGID $DAG_STATUS {counts} {post} $JOB_ABORT_COUNT")[
        "a"
    ]
    command = script_command(node.post, node, NodeRun(7, 0, 2, (), 10, 11, 12, 13, 14), result)
    assert " ".join(command) == f"$JOB 7 2 10 11 12 13 14 {words}"


def test_any_text_reads_back_from_the_status_file():
    odd = 'a "b" \\ é\n]['
    nodes = [NodeStatus(odd, model.SUBMITTED, odd, 1, 5, 2, 1), NodeStatus("b")]
    text = status_text(odd, nodes, status=model.SUBMITTED, note="*/", now=100, next_update=160)
    head, first, _, end = classad2.parseAds(text, classad2.ParserType.New)
    assert (head["DagFiles"][0], first["Node"], first["StatusDetails"]) == (odd, odd, odd)
    assert (head["NodesQueued"], head["NodesUnready"], head["JobProcsIdle"], end["NextUpdate"]) == (
        1,
        1,
        3,
        160,
    )


def test_a_wide_join_is_drawn_through_a_point():
    nodes = [NodeStatus(f'n"{number}\\') for number in range(2000)]
    text = dot_text(nodes, [Join(list(range(1000)), list(range(1000, 2000)))], header="rankdir=LR;", now=0)
    assert text.count(" -> ") == 2000
    assert '\nrankdir=LR;\n\n    "n\\"0\\\\" [' in text


def test_the_newest_rescue_file_is_found(flows):
    assert find_rescue("d/[f].dag", cwd=flows.cwd) is None
    for ending in (".rescue001", ".rescue003", ".rescue004.old", ".rescue9999", "_multi.rescue002"):
        flows.write(f"d/[f].dag{ending}")
    assert find_rescue("d/[f].dag", cwd=flows.cwd) == "d/[f].dag.rescue003"
    assert find_rescue("d/[f].dag", cwd=flows.cwd, number=1) == "d/[f].dag.rescue001"
    assert find_rescue("d/[f].dag", cwd=flows.cwd, multiple=True) == "d/[f].dag_multi.rescue002"
    with pytest.raises(InputError, match="rescue002: there is no such"):
        find_rescue("d/[f].dag", cwd=flows.cwd, number=2)


def test_a_rescue_file_for_a_dag_that_has_changed(flows):
    dag = flows.read('JOB "a 1" x\nJOB b x\nRETRY b 5 UNLESS-EXIT 2\nFINAL z x')
    flows.write("r", "# note\r\ndone a 1\r\nDONE gone\r\nRETRY b 1\r\nDONE z\r\n")
    apply_rescue(dag, "r", cwd=flows.cwd)
    assert [(node.done, node.retries, node.unless_exit) for node in dag.nodes] == [
        (True, 0, None),
        (False, 1, 2),
        (False, 0, None),
    ]
    (warning,) = dag.warnings
    assert warning.startswith("r:3: `gone` is not a node of flow.dag")


@pytest.mark.parametrize("text", ["\nDON", "\nDONE", "\nDONE a\0\0\0", "\nJOB a x DONE"])
def test_a_damaged_rescue_file(flows, text):
    flows.write("r", text)
    with pytest.raises(InputError, match=r"^r:2: "):
        apply_rescue(flows.read("JOB a x"), "r", cwd=flows.cwd)
