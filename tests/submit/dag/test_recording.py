"""tests/data/dag/flow.dag, against what DAGMan 25.14.1 made of it."""

import json
import os
import re
import shutil
import time
from pathlib import Path

import pytest

from jobyard.model import dag as model
from jobyard.model.dag import NodeResult, NodeRun, NodeStatus
from jobyard.submit.dag import apply_rescue, dot_text, script_command, status_text

DATA = Path(__file__).parents[2] / "data" / "dag"
RECORDED = DATA / "dagman-25.14.1"
JOIN = "_condor_join_node0"


@pytest.fixture
def dag(flows):
    shutil.copytree(DATA, flows.cwd, dirs_exist_ok=True)
    return flows.read((DATA / "flow.dag").read_bytes())


@pytest.fixture
def utc(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "UTC")
        time.tzset()
        yield
    time.tzset()


def test_jobs(flows, dag):
    ours = []
    for node in dag.nodes:
        tries = 0 if node.noop or node.name == "never" else node.retries + 1
        for retry in range(tries):
            for ad in flows.jobs(dag, node, NodeRun(7, retry)).ads():
                ad["Iwd"] = ad["Iwd"].replace(os.path.realpath(flows.cwd), ".")
                job = {name: ad[name] for name in ("DAGNodeName", "Iwd", "JobPrio", "ProcId", "Seen")}
                ours.append(job | ({"Sum": f"/Expr({ad['Sum']['expr']})/"} if "Sum" in ad else {}))
    recorded = (RECORDED / "jobs.jsonl").read_text().splitlines()
    assert sorted(ours, key=lambda job: job["DAGNodeName"]) == list(map(json.loads, recorded))


def test_scripts(dag):
    nodes = {node.name: node for node in dag.nodes}
    before, after = nodes["escapes"], nodes["forgiven"]
    commands = [
        script_command(before.pre, before, NodeRun(7)),
        script_command(after.post, after, NodeRun(7), NodeResult(4, 8, 1, ((4, 1),))),
    ]
    said = ["".join(f"[{word}]" for word in command[1:]) for command in commands]
    assert said == (RECORDED / "scripts.txt").read_text().splitlines()


def test_rescue_file(dag):
    warnings = list(dag.warnings)
    apply_rescue(dag, "flow.dag.rescue001", cwd=str(RECORDED))
    assert [node.name for node in dag.nodes if not node.done] == ["failing", "never", "last"]
    assert dag.warnings == warnings


def test_status_file(utc):
    text = (RECORDED / "flow.status").read_text()
    fields = r'Node = "(.*)";\n  NodeStatus = (\d).*\n  StatusDetails = "(.*)";\n  RetryCount = (\d)'
    nodes = [NodeStatus(name, int(state), why, int(n)) for name, state, why, n in re.findall(fields, text)]
    now = int(re.search(r"Timestamp = (\d+)", text)[1])
    assert status_text("flow.dag", nodes, status=model.DONE, now=now) == text


def test_picture(dag):
    states = {"failing": model.ERROR, "never": model.FUTILE}
    nodes = [NodeStatus(node.name, states.get(node.name, model.DONE)) for node in dag.nodes]
    recorded = (RECORDED / "flow.dot").read_text()
    parents, children = (
        re.findall(rf'(".*") -> "{JOIN}"', recorded),
        re.findall(rf'"{JOIN}" -> (".*")', recorded),
    )
    expected = [line for line in recorded.splitlines()[2:] if JOIN not in line]
    expected += (f"    {parent} -> {child};" for parent in parents for child in children)
    assert sorted(dot_text(nodes, dag.joins, now=0).splitlines()[2:]) == sorted(expected)
