"""What each keyword makes of a DAG."""

import json
from pathlib import Path

import pytest
from submit.test_saved_files import WAYS

from jobyard.model.dag import Dag, Description, DotFile, Node, Script, StatusFile, Variable
from jobyard.submit.dag import is_dag_file

EVERYTHING = """\
JOB café a.sub DIR "my data" NOOP DONE
SUBDAG EXTERNAL b inner.dag DIR there
FINAL z {
executable = job.sh
} DIR end
PARENT café \\
  CHILD b
VARS café APPEND x="1 2"
SCRIPT DEFER 4 30 DEBUG said.txt STDERR PRE b pre.sh $JOB
SCRIPT POST b post.sh $RETURN
PRE_SKIP b 9
RETRY b 3 UNLESS-EXIT -9
ABORT-DAG-ON b 5 RETURN 0
PRIORITY b -2
CATEGORY b big
MAXJOBS big 4
NODE_STATUS_FILE now.txt 5 ALWAYS-UPDATE
DOT flow.dot UPDATE DONT-OVERWRITE INCLUDE head.txt
"""
EXPECTED = Dag(
    "flow.dag",
    [
        Node(
            "café", "flow.dag", 1, "job", "a.sub", None, "my data", True, True, (Variable("x", "1 2", True),)
        ),
        Node(
            *("b", "flow.dag", 2, "subdag", "inner.dag"),
            directory="there",
            pre=Script(("pre.sh", "$JOB"), 4, 30, None, "said.txt"),
            post=Script(("post.sh", "$RETURN")),
            pre_skip=9,
            retries=3,
            unless_exit=-9,
            abort_on=5,
            abort_return=0,
            priority=-2,
            category="big",
        ),
        Node("z", "flow.dag", 3, "final", inline=0, directory="end"),
    ],
    [([0], [1])],
    [Description("flow.dag", 4, "executable = job.sh")],
    {"big": 4},
    StatusFile("now.txt", 5, True),
    DotFile("flow.dot", True, False, "rankdir=LR;"),
)
TWO = "JOB a x\nJOB b x\n"


@pytest.mark.parametrize("case", [str.upper, str.lower, str.title])
def test_every_keyword_in_any_case(flows, case):
    flows.write("head.txt", "rankdir=LR;")
    lines = (line.split(" ") for line in EVERYTHING.split("\n"))
    text = "\n".join(" ".join(case(w) if w.isupper() and w[0] != "$" else w for w in line) for line in lines)
    assert flows.read(text) == EXPECTED


@pytest.mark.parametrize("way", WAYS)
def test_however_it_was_saved(flows, way):
    flows.write("head.txt", "rankdir=LR;")
    dag = flows.read(WAYS[way](EVERYTHING))
    assert dag.descriptions[0].text.split() == ["executable", "=", "job.sh"]
    dag.descriptions = EXPECTED.descriptions
    assert dag == EXPECTED


def test_survives_json():
    assert Dag.from_json(json.loads(json.dumps(EXPECTED.to_json()))) == EXPECTED
    with pytest.raises(ValueError, match="format"):
        Dag.from_json(EXPECTED.to_json() | {"format": 2})


def test_names_keep_their_case_and_their_bytes(flows):
    nodes = flows.nodes(b"JOB a x\nNODE A x\nJOB caf\xe9 x\nJOB it's x\nJOB 'a b' x")
    assert list(nodes) == ["a", "A", "caf\udce9", "it's", "a b"]


def test_a_join_is_not_expanded(flows):
    parents, children = ([f"{side}{number}" for number in range(1000)] for side in "pc")
    jobs = "".join(f"JOB {name} x\n" for name in parents + children)
    (join,) = flows.read(f"{jobs}PARENT {' '.join(parents)} p0 CHILD {' '.join(children)}").joins
    assert join == (list(range(1000)), list(range(1000, 2000)))


def test_the_last_setting_counts_and_all_nodes_spares_final_and_splices(flows):
    flows.write("inner.dag", "JOB s x")
    flows.write("more.dag", "JOB i x")
    text = f"RETRY a 1\nSPLICE in inner.dag\nRETRY all_nodes 2\n{TWO}RETRY b 3\nFINAL z x\nINCLUDE more.dag"
    retries = {name: node.retries for name, node in flows.nodes(text).items()}
    assert retries == {"in+s": 0, "a": 2, "b": 3, "z": 0, "i": 2}


def test_a_node_overrides_all_nodes_without_a_warning(flows):
    nodes = flows.nodes(
        f'{TWO}VARS ALL_NODES x="1" y="2"\nVARS b x="3"\nSCRIPT PRE ALL_NODES p\nSCRIPT PRE b q'
    )
    assert nodes["a"].vars == (("x", "1", False), ("y", "2", False))
    assert nodes["b"].vars == (("y", "2", False), ("x", "3", False))
    assert (nodes["a"].pre.command, nodes["b"].pre.command) == (("p",), ("q",))


def test_a_variable_may_be_called_append(flows):
    assert flows.nodes('JOB a x\nVARS a append = "1" empty=""')["a"].vars == (
        ("append", "1", False),
        ("empty", "", False),
    )


def test_one_file_spliced_twice(flows):
    flows.write("v.dag", "JOB l x\nJOB r x\nJOB end x\nPARENT l r CHILD end")
    text = "SPLICE s v.dag\nSPLICE t v.dag\nPARENT s CHILD t\nRETRY s+l 4"
    inside = {(f"{splice}+{side}", f"{splice}+end") for splice in "st" for side in "lr"}
    assert flows.edges(text) == inside | {("s+end", "t+l"), ("s+end", "t+r")}
    assert [name for name, node in flows.nodes(text).items() if node.retries] == ["s+l"]


def test_categories_in_splices(flows):
    flows.write("in.dag", "JOB a x\nJOB b x\nCATEGORY a own\nCATEGORY b +all\nMAXJOBS own 5\nMAXJOBS +all 1")
    dag = flows.read("MAXJOBS s+own 9\nSPLICE s in.dag\nSPLICE t in.dag\nMAXJOBS +all 2")
    assert [node.category for node in dag.nodes] == ["s+own", "+all", "t+own", "+all"]
    assert dag.max_jobs == {"s+own": 9, "t+own": 5, "+all": 2}


def test_a_splice_keeps_an_absolute_directory(flows):
    flows.write("sub/in.dag", "JOB a x DIR /data\nJOB b x DIR d\nJOB c x")
    nodes = flows.nodes("SPLICE s in.dag DIR sub").values()
    assert [(node.directory, node.source) for node in nodes] == [
        (directory, "sub/in.dag") for directory in ("/data", "sub/d", "sub")
    ]


def test_several_files_each_in_its_own_directory(flows):
    flows.write("p/one.dag", "JOB a x\nINCLUDE more.dag\nPARENT a CHILD b\nFINAL z x")
    flows.write("p/more.dag", "JOB b x")
    dag = flows.read("JOB a x", others=["p/one.dag"], use_dag_dir=True)
    assert [(node.name, node.directory) for node in dag.nodes] == [
        ("0.a", ""),
        *((name, "p") for name in ("1.a", "1.b", "1.z")),
    ]
    assert dag.joins == [([1], [2])]
    assert "already a FINAL" in flows.error("FINAL y x", others=["p/one.dag"], use_dag_dir=True)


@pytest.mark.parametrize(
    ("name", "text", "verdict"),
    [
        ("flow.DAG", "", True),
        ("flow.submit", "# made by a program\n\nJob a a.submit", True),
        ("flow.txt", "INCLUDE more.dag", True),
        ("flow.txt", "PRIORITY a 5", True),
        ("job.sub", "priority = 5", False),
        ("job.sub", "priority 5", False),
        ("job.sub", "job=5", False),
        ("job.sub", "script @=end", False),
        ("job.sub", "include ifexist : more.sub", False),
        ("job.sub", "executable = x", False),
        ("job.sub", "\0", False),
        ("job.sub", "", False),
    ],
)
def test_a_dag_is_known_by_its_name_or_its_text(flows, name, text, verdict):
    flows.write(name, text)
    assert is_dag_file(name, flows.cwd) is verdict


def test_the_manuals_examples(flows):
    page = (Path(__file__).parents[3] / "docs/reference/dag-files.md").read_text()
    flow, variables = (block.removeprefix("text") for block in page.split("```")[1::2])
    assert flows.nodes(flow)["report"].retries == 2
    assert flows.nodes(f"JOB a x{variables}")["a"].vars[1].value == 'say "hi"'
