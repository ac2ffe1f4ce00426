"""`condor_submit_dag`, and the other look-alikes on a workflow."""

import json
import re
import shutil
from pathlib import Path

import pytest
from harness import HELD, REMOVED, RUNNING, lines_of, until

STEP = """\
#!/bin/sh
echo "$1$EXTRA" >> steps
while [ -e "$1.slow" ]; do sleep 0.02; done
[ ! -e "$1.bad" ]
"""
CHAIN = "JOB a step.sub\nJOB b step.sub\nJOB c step.sub\nPARENT a CHILD b\nPARENT b CHILD c\n"


@pytest.fixture(autouse=True)
def files(condor):
    condor.write("step.sh", STEP)
    condor.write("step.sub", "executable = step.sh\narguments = $(JOB)\ngetenv = true\nqueue")
    condor.write("flow.dag", CHAIN)


def steps(condor):
    return lines_of(condor.yard.work / "steps")


def run(condor, flags="", file="flow.dag"):
    """Returns the workflow's exit code."""
    cluster = condor(f"condor_submit_dag -terse {flags} {file} && condor_wait {file.split()[0]}.dagman.log")
    return condor.yard.ad(cluster.stdout.split()[0])["ExitCode"]


def rows(text):
    return [line.split() for line in text.splitlines() if line and not line.startswith(("--", "Total"))][1:]


def test_submit_and_wait(condor):
    printed = condor.out("condor_submit_dag flow.dag && condor_wait flow.dag.dagman.log").splitlines()
    assert printed[:2] == ["Submitting job(s).", "1 job(s) submitted to cluster 1."]
    assert "Log of the life of condor_dagman itself            : flow.dag.dagman.log" in printed
    assert steps(condor) == ["a", "b", "c"]
    assert condor.out("condor_history 1 -af JobUniverse ExitCode DAG_NodesDone") == "7 0 3\n"
    assert condor.out("condor_history -const 'DAGManJobId == 1' -af DAGNodeName | sort") == "a\nb\nc\n"


def test_the_same_command_goes_on_and_force_starts_afresh(condor, yard):
    bad = condor.write("b.bad", "")
    assert run(condor) == 1
    assert run(condor) == 1
    assert steps(condor) == ["a", "b", "b"]
    bad.unlink()
    assert run(condor, "-F") == 0
    assert steps(condor)[3:] == ["a", "b", "c"]


def test_no_second_copy(condor):
    slow = condor.write("a.slow", "")
    assert (
        condor.out("condor_submit_dag -terse flow.dag; condor_submit_dag -terse flow.dag")
        == "1.0 - 1.0\n" * 2
    )
    slow.unlink()
    condor("condor_wait flow.dag.dagman.log")
    assert steps(condor) == ["a", "b", "c"]


@pytest.mark.parametrize(("flags", "ran"), [("", "c"), ("-DoRescueFrom 1", "bc"), ("-AutoRescue 0", "abc")])
def test_rescue_files(condor, flags, ran):
    condor.write("flow.dag.rescue001", "DONE a\n")
    condor.write("flow.dag.rescue002", "DONE a\nDONE b\n")
    assert run(condor, flags) == 0
    assert steps(condor) == list(ran)


def test_flags_reach_the_workflow(condor, yard):
    flags = "-MaxJobs 2 -maxidle 3 -maxpre 4 -maxpost 5 -Priority -6 -batch-name 'my $(flow)'"
    assert run(condor, f"{flags} -a '+Site = \"x\"' -notification never -insert_env 'B=1;EXTRA=!'") == 0
    limits = "DAGMan_MaxJobs DAGMan_MaxIdle DAGMan_MaxPreScripts DAGMan_MaxPostScripts"
    assert condor.out(f"condor_history 1 -af {limits} Site") == "2 3 4 5 x\n"
    assert condor.out("condor_history -af JobPrio JobBatchName") == "-6 my $(flow)\n" * 4
    assert steps(condor) == ["a!", "b!", "c!"]


def test_always_run_post(condor):
    condor.write("flow.dag", "JOB a step.sub\nSCRIPT PRE a /bin/false\nSCRIPT POST a step.sh $RETURN")
    assert (run(condor), steps(condor)) == (1, [])
    assert (run(condor, "-AlwaysRunPost -f"), steps(condor)) == (0, ["-1004"])


def test_several_files_in_their_own_directories(condor, yard):
    for name in "pq":
        condor.write(f"{name}/flow.dag", "JOB a {\nexecutable = ../step.sh\narguments = $(JOB)\n}")
    assert run(condor, "-UseDagDir", "p/flow.dag q/flow.dag") == 0
    assert [lines_of(yard.work / name / "steps") for name in "pq"] == [["0.a"], ["1.a"]]


def test_no_submit_only_checks(condor, yard):
    done = condor("condor_submit_dag -no_submit -config my.conf -append 'getenv = true' flow.dag")
    assert "not submitting" in done.stdout
    assert "-config has no effect" in done.stderr and "-append getenv has no effect" in done.stderr
    assert not yard.client.daemon_status()["running"]


@pytest.mark.parametrize(
    ("words", "complaint"),
    [
        ("", "no DAG file"),
        ("none.dag", "cannot read `none.dag`"),
        ("cycle.dag", "cycle.dag:6: these nodes form a cycle"),
        ("-no_submit cycle.dag", "cycle.dag:6:"),
        ("step.sub", "step.sub:1:"),
        ("-maxjobs many flow.dag", "whole number"),
        ("-priority high flow.dag", "priority"),
        ("-autorescue 2 flow.dag", "0 or 1"),
        ("-dorescuefrom 2 flow.dag", "no such rescue file"),
        ("-insert_env A flow.dag", "NAME=VALUE"),
        ("-remote elsewhere flow.dag", "not this host"),
        ("-load_save x flow.dag", "unrecognized"),
    ],
)
def test_refusals(condor, yard, words, complaint):
    condor.write("cycle.dag", CHAIN + "PARENT c CHILD a")
    assert complaint in condor.refusal(f"condor_submit_dag {words}")
    assert not list(yard.work.glob("*.log"))
    assert not yard.client.daemon_status()["running"]


def test_listings(condor, yard):
    condor.write("x.slow", "")
    condor.write("inner.dag", "JOB x step.sub")
    condor.write("flow.dag", "JOB a step.sub\nSUBDAG EXTERNAL b inner.dag\nJOB c step.sub\n" + CHAIN[45:])
    condor("condor_submit_dag flow.dag")
    until(lambda: steps(condor) == ["a", "x"])
    inner, node = (ad["ClusterId"] for ad in yard.client.q()[1:])
    yard.reaches(f"{node}.0", RUNNING)
    for command in ("condor_q", "condor_q 1"):
        (row,) = rows(condor.out(command))
        assert [row[1], *row[4:]] == ["flow.dag+1", "1", "1", "_", "4", f"{node}.0"]
    assert condor.out("condor_q 1 -af JobStatus") == "2\n"
    assert condor.out("condor_q 1 -dag -af ClusterId") == f"1\n{inner}\n{node}\n"
    tree = condor.out("condor_q -dag -nobatch")
    assert f"{inner}.0    |-b " in tree and f"{node}.0     |-x " in tree


def test_hold_release_and_remove(condor, yard):
    condor.write("a.slow", "")
    condor("condor_submit_dag flow.dag")
    until(lambda: steps(condor))
    assert condor.out("condor_hold 1") == "All jobs in cluster 1 have been held\n"
    yard.reaches("1.0", HELD)
    assert "HOLD" in condor.out("condor_q")
    assert condor.out("condor_release 1") == "All jobs in cluster 1 have been released\n"
    yard.reaches("1.0", RUNNING)
    assert condor.out("condor_rm 1") == "All jobs in cluster 1 have been marked for removal\n"
    condor("condor_wait flow.dag.dagman.log")
    assert yard.ad("1.0")["JobStatus"] == REMOVED
    assert condor.out("condor_q -af ClusterId") == ""
    assert set(steps(condor)) == {"a"}


def test_names_beyond_ascii_in_an_ascii_locale(condor, yard):
    condor.write("é/é.sub", "executable = ../step.sh\narguments = $(JOB)\nqueue")
    condor.write("é/in.dag", "JOB à é.sub\nJOB ü é.sub")
    condor.write("é.dag", "SPLICE s in.dag DIR é")
    condor.write("é.dag.rescue001", "DONE s+à")
    condor.env |= {"LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    assert run(condor, file="é.dag") == 0
    assert lines_of(yard.work / "é" / "steps") == ["s+ü"]


def test_the_recorded_dag_runs_as_under_dagman(condor, yard):
    data = Path(__file__).parent.parent / "data" / "dag"
    shutil.copytree(data, yard.work, dirs_exist_ok=True)
    assert run(condor) == 0
    recorded = data / "dagman-25.14.1"
    assert lines_of(yard.work / "scripts.txt") == lines_of(recorded / "scripts.txt")
    ran = condor.out("condor_history -const 'DAGManJobId == 1' -af Seen").splitlines()
    assert sorted(ran) == sorted(json.loads(line)["Seen"] for line in lines_of(recorded / "jobs.jsonl"))
    ours, theirs = (
        set(
            re.findall(
                r'Node = "([^_].*)";\n.* = (\d);.*\n.*\n.* = (\d)', (folder / "flow.status").read_text()
            )
        )
        for folder in (yard.work, recorded)
    )
    assert ours == theirs and len(ours) == 15
