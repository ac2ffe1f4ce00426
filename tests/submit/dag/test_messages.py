"""What is wrong with a DAG is said by file and line."""

import graphlib
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from jobyard.errors import InputError
from jobyard.model.dag import Dag, Join
from jobyard.submit.dag import check_dag, graph, keywords, part, read_dag, reading

TWO = "JOB a x\nJOB b x\n"


@pytest.mark.parametrize(
    ("line", "words"),
    [
        ("JOB a y", "duplicate name `a`: it is already declared at flow.dag:1"),
        ("SPLICE b empty.dag", "duplicate name `b`"),
        ("PARENT a CHILD c d", "unknown nodes `c`, `d`"),
        ("PARENT A CHILD b", "did you mean `a`?"),
        ("PARENT a,b CHILD b", "spaces only"),
        ("PARENT ALL_NODES CHILD b", "without ALL_NODES"),
        ("PARENT a b", "CHILD is missing"),
        ("PARENT a CHILD", "the children are missing"),
        ("PARENT CHILD a", "the parents are missing"),
        ("PARENT a CHILD a", "cycle: a -> a"),
        ("PARENT a CHILD z\nFINAL z x", "FINAL node `z` cannot have"),
        ("PARENT a CHILD s\nSPLICE s empty.dag", "has no node"),
        ("PARENT a CHILD s\nSERVICE s x", "no parents or children"),
        ("RETRY s 1\nSPLICE s empty.dag", "is a splice"),
        ("RETRY z 1\nFINAL z x", "cannot name the FINAL"),
        ("RETRY c 1", "unknown node `c`"),
        ("RETRY a -1", "`-1` is not a number of retries"),
        ("RETRY a 1 UNLESS 2", "`UNLESS` does not belong"),
        ("RETRY a 1 UNLESS-EXIT", "ends too soon"),
        ("RETRY a " + "9" * 5000, "is not a number"),
        ("PRIORITY a 1.5", "is not a priority"),
        ("PRE_SKIP a 256", "from 0 to 255"),
        ("ABORT-DAG-ON a 1 RETURN 256", "from 0 to 255"),
        ("MAXJOBS big 0", "lets a node run"),
        ("DONE ALL_NODES", "cannot take ALL_NODES"),
        ("JOB c", "ends too soon"),
        ("JOB c x DIR", "ends too soon"),
        ("JOB c x # why", "comment after"),
        ("JOB c \u201cmy file\u201d", "typographic quotes"),
        ('JOB c "my file', "not closed"),
        ("JOB Child x", "is a keyword"),
        ("JOB \x1b[31mc x", "`\\x1b[31mc` holds an invisible"),
        ("JOB c\u200b x", "invisible"),
        ("JOB c {\nexecutable = x", "never closed"),
        ("JOB c { executable = x }", "starts on the line after"),
        ("SUBDAG c inner.dag", "EXTERNAL is missing"),
        ("SUBDAG EXTERNAL c {\n}", "cannot be written inline"),
        ("SPLICE s none.dag", "cannot read `none.dag`"),
        ("SPLICE s final.dag", "cannot have a FINAL node, as at final.dag:1"),
        ("SPLICE s flow.dag", "in a loop"),
        ("INCLUDE ./flow.dag", "in a loop"),
        ("INCLUDE none.dag\nPARENT a CHILD c", "cannot read `none.dag`"),
        ("INCLUDE .", "Is a directory"),
        ("VARS a", "ends too soon"),
        ("VARS a x=", "has no value"),
        ("VARS a x=1 2", '`2` is not name="value"'),
        ('VARS a x="1', "do not pair up"),
        ('VARS a x="1", y="2"', "follows the closing quote"),
        ('VARS a x="say "hi""', 'write \\" for a quote'),
        ("VARS a x=\u201c1\u201d", "typographic quotes"),
        ('VARS a queue_name="x"', "starts with `queue`"),
        ("SCRIPT a x.sh y", "`a` does not belong"),
        ("SCRIPT PRE a", "ends too soon"),
        ("SCRIPT DEFER x 1 PRE a y", "not an exit code"),
        ("SCRIPT DEBUG f BOTH PRE a y", "`BOTH` does not belong"),
        ("NODE_STATUS_FILE f often", "`often` does not belong"),
        ("DOT f INCLUDE none.txt", "cannot read"),
        ("REJECT", "must not run"),
        ("PARNET a CHILD b", "did you mean PARENT?"),
        ("RETRIES a 2", "did you mean RETRY?"),
        ("POST a x.sh", "did you mean SCRIPT POST?"),
        ("CHILD b", "to continue it"),
        ("a b", "to continue it"),
        ("executable = x", "submit commands go in"),
        ("ABORT\u2013DAG\u2013ON a 1", "retype it"),
    ],
    ids=lambda value: ascii(value[:30]),
)
def test_error(flows, line, words):
    flows.write("empty.dag")
    flows.write("final.dag", "FINAL z x")
    cause, advice = flows.error(TWO + line).split("\n")
    assert cause.startswith("flow.dag:3: ")
    assert words in cause + advice


@pytest.mark.parametrize(
    ("line", "words"),
    [
        *((f"{keyword.lower()} c y", f"{keyword} is not supported") for keyword in keywords.UNSUPPORTED),
        ("SERVICE s {\nexecutable = x\n}\nVARS s x=1", "SERVICE is not supported"),
        ("SCRIPT HOLD a x.sh", "SCRIPT HOLD is not supported"),
        ("WEAK PARENT a CHILD b", "WEAK is not supported"),
        ("FROBNICATE a", "`FROBNICATE` is not a DAG keyword"),
        ("FINAL z x DONE", "no effect on the FINAL"),
        ("PRE_SKIP a 0", "whenever its script succeeds"),
        ("VARS a my-name=1", "no submit file can use"),
        ("MAXJOBS big 2", "limits nothing"),
        ('VARS a x="C:\\data"', "`\\d` in `x` is read as `d`"),
        ("VARS a x=1 x=2", "given twice"),
        ("VARS s x=1\nSUBDAG EXTERNAL s y", "no effect on a sub-DAG"),
        ("SCRIPT PRE a x.sh $RETURN", "only in a POST script"),
        ("SCRIPT PRE a x.sh $JOB.out", "as a word of its own"),
        ('SCRIPT PRE a x.sh "one two"', "group nothing"),
        ("SCRIPT PRE a x.sh > log", "no shell"),
        ("JOB c x DONE\nPARENT a CHILD c", "`c` is done"),
    ],
)
def test_warning(flows, line, words):
    warning = flows.warning(TWO + line)
    assert warning.startswith("flow.dag:3: ")
    assert words in warning


def test_a_dag_without_nodes(flows):
    assert "has no nodes" in flows.warning("# nothing to do today")
    assert "not a DAG keyword" in flows.error("Dear diary")


def test_several_mistakes_at_once_and_none_that_follows_from_another(flows):
    flows.write("more.dag", "\nJOB a y")
    error = flows.error(f"{TWO}RETRY d 1\nJOB c\nPARENT c CHILD a\nINCLUDE more.dag\nRETRY c 1")
    assert re.findall(r"^  (\S+)", error, re.MULTILINE) == ["flow.dag:3:", "flow.dag:4:", "more.dag:2:"]
    assert flows.error("RETRY a 1\n" * 100).endswith("stopped after 20 errors")


def test_a_cycle_through_a_splice_names_only_its_own_nodes(flows):
    flows.write("in.dag", "JOB x x\nJOB y x\nPARENT x CHILD y")
    text = f"{TWO}JOB c x\nSPLICE s in.dag\nPARENT b CHILD c\nPARENT a CHILD b s\nPARENT s CHILD a"
    assert flows.error(text) == (
        "flow.dag:7: these nodes form a cycle: a -> s+x -> s+y -> a\n"
        "  remove one of its dependencies, at flow.dag:6, in.dag:3, flow.dag:7"
    )


def test_a_long_cycle_is_abridged(flows):
    error = flows.error("".join(f"JOB n{n} x\nPARENT n{n} CHILD n{(n + 1) % 5000}\n" for n in range(5000)))
    assert error.startswith("flow.dag:10000: these nodes form a cycle: n0 -> n1")
    assert len(error) < 500


SIDE = st.lists(st.integers(0, 7), min_size=1, max_size=3, unique=True)


@given(st.lists(st.builds(Join, SIDE, SIDE), max_size=6))
def test_cycles_are_those_that_graphlib_finds(joins):
    sorter = graphlib.TopologicalSorter()
    for parents, children in joins:
        for child in children:
            sorter.add(child, *parents)
    cycle = graph.find_cycle(8, joins)
    if not cycle:
        sorter.prepare()
    for (node, join), (following, _) in zip(cycle, cycle[1:] + cycle[:1], strict=True):
        assert node in joins[join].parents and following in joins[join].children


OTHER_WORDS = "a b a b 1 0 CHILD EXTERNAL DIR PRE DEFER ALL_NODES { } @=x @x \\ \" ' x=1 # é"
WORDS = st.sampled_from([*sorted(keywords.KNOWN), *OTHER_WORDS.split()])


@settings(max_examples=300, deadline=None)
@given(st.lists(st.lists(WORDS, max_size=5).map(" ".join), max_size=4))
def test_any_text_is_read_or_refused(tmp_path_factory, lines):
    try:
        dag = read_dag("f", cwd=str(tmp_path_factory.getbasetemp()), text=(TWO + "\n".join(lines)).encode())
    except InputError as error:
        assert re.match(r"(this DAG has several mistakes\n  )?f:\d+: .*\n  +\S", str(error))
    else:
        check_dag(dag)


def test_nesting_is_limited(flows):
    for level in range(30):
        flows.write(f"{level}.dag", f"INCLUDE {level + 1}.dag")
    assert flows.error("INCLUDE 0.dag").startswith("19.dag:1: includes and splices nest more than 20 deep")


@pytest.mark.parametrize(
    ("line", "limit", "words"),
    [
        ("SPLICE {name} {next}", (part, "MAX_NODES", 1000), "more than 1,000 nodes"),
        ("SPLICE {name} {next}", (reading, "MAX_BYTES", 1 << 20), "over 1 MB"),
        ("INCLUDE {next}", (reading, "MAX_FILES", 100), "more than 100 times"),
        ("INCLUDE {next}", (reading, "MAX_LINES", 100), "more than 100 lines"),
    ],
)
def test_files_that_multiply_are_limited(flows, monkeypatch, line, limit, words):
    monkeypatch.setattr(*limit)
    for level in range(18):
        flows.write(f"{level}.dag", "\n".join(line.format(name=n, next=f"{level + 1}.dag") for n in "abc"))
    flows.write("18.dag", "JOB a x" if "SPLICE" in line else "")
    assert words in flows.error("INCLUDE 0.dag")


def test_all_nodes_is_limited(flows):
    jobs = "".join(f"JOB n{number} x\n" for number in range(1000))
    assert flows.error(f'{jobs}VARS ALL_NODES x="{"y" * 500_000}"').startswith("flow.dag:1001: with its")


@pytest.mark.parametrize(
    "change",
    [
        {"joins": [[[0], [1]], [[1], [0]]]},
        {"joins": [[[0], [2]]]},
        {"joins": [[[-1], [0]]]},
        {"joins": [[[], [0]]]},
        {"joins": [[[0, 0], [1]]]},
        {"joins": [[[[0]], [1]]]},
        {"max_jobs": {"big": 0}},
        {"status_file": [5]},
        {"name": "b"},
        {"name": "\ud800"},
        {"kind": "service"},
        {"inline": 0},
        {"retries": 2**70},
        {"vars": [["x", 1]]},
        {"pre": [[]]},
    ],
    ids=ascii,
)
def test_a_workflow_from_elsewhere_is_checked(flows, change):
    data = flows.read(TWO).to_json()
    (data if change.keys() <= data.keys() else data["nodes"][0]).update(change)
    with pytest.raises(InputError, match="malformed"):
        check_dag(Dag.from_json(data))
