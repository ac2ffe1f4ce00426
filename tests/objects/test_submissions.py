import json

import pytest
from harness import HELD, RUNNING, until
from pools.spools import Spool, cluster, record

from jobyard import InputError, UnknownJobError


def some(counts):
    return {state: count for state, count in counts.items() if count}


def job_ids(ads):
    return [f"{ad['ClusterId']}.{ad['ProcId']}" for ad in ads]


def selected(yard, submission):
    return job_ids(yard.client.jobs(*submission["ids"], where=submission["where"]))


def test_jobs_are_grouped_by_workflow_batch_or_cluster(yard):
    name = 'a "b" \\ \udcff<'
    yard.client.run(["true"], name=name, count=2, hold=True)
    yard.client.wait(yard.sh("exit 3"))
    (yard.work / "a.sub").write_text("executable = /bin/true\nbatch_name = own\nqueue 2\n")
    (yard.work / "inner.dag").write_text("JOB c a.sub\n")
    (yard.work / "flow.dag").write_text("JOB a a.sub\nSUBDAG EXTERNAL b inner.dag\nPARENT a CHILD b\n")
    yard("submit", "flow.dag", "--wait")
    last = yard.client.run(["true"], name=name, hold=True)

    found = yard.json("list", "submissions", "--jobs", 10)
    assert found == list(yard.client.submissions(jobs=10))
    assert [(each["id"], each["kind"], some(each["counts"]), each["problem"]) for each in found] == [
        ("1", "batch", {"held": 3}, "3 jobs held"),
        ("3", "workflow", {"succeeded": 6}, None),
        ("2", "cluster", {"failed": 1}, "1 job failed"),
    ]
    assert (found[0]["name"], found[0]["clusters"], some(found[1]["nodes"])) == (
        name,
        [1, last],
        {"succeeded": 2},
    )
    assert found[2]["jobs"][0]["ExitCode"] == 3
    for each in found:
        assert selected(yard, each) == job_ids(each["jobs"])
        assert yard.client.submission(each["clusters"][-1]) == each
    for options, expected in (
        ({"scope": "queue"}, ["1"]),
        ({"scope": "history"}, ["3", "2"]),
        ({"name": name}, ["1"]),
        ({"owner": "nobody"}, []),
        ({"owner": found[0]["owner"], "limit": 2}, ["1", "3"]),
    ):
        assert [each["id"] for each in yard.client.submissions(**options)] == expected
    assert "\\xff" in yard("list", "submissions").stdout and "exit 3" in yard("list", "submissions", 2).stdout
    for text, error in (
        ("99", UnknownJobError),
        ("1-5", UnknownJobError),
        ("1.7", UnknownJobError),
        ("x", InputError),
    ):
        with pytest.raises(error):
            yard.client.submission(text)
    assert "does not apply" in yard("list", "engines", "--limit", 1, code=2).stderr


def test_a_renamed_job_moves_and_pages_give_each_submission_once(yard):
    yard.submit('executable = /bin/true\nhold = true\n+JobBatchName = "n$(Process)"\nqueue 5\n')
    yard.client.run(["true"], count=2, hold=True)
    yard.client.edit("1.1", "2.0", values={"JobBatchName": "n0"})
    seen, page = [], ""
    while page is not None:
        rows, headers = yard.client._transport.request("GET", f"/submissions?limit=2&jobs=9&page={page}")
        seen, page = seen + rows, headers.get("next-page")
    assert {each["name"]: job_ids(each["jobs"]) for each in seen} == {
        None: ["2.1"],
        "n0": ["1.0", "1.1", "2.0"],
        **{f"n{proc}": [f"1.{proc}"] for proc in (2, 3, 4)},
    }
    assert len(seen) == 5 and yard.client.submission("1.3")["name"] == "n3"
    for each in seen:
        assert selected(yard, each) == job_ids(each["jobs"]) and yard.client.submission(each["id"]) == each


def test_a_batch_of_many_clusters_is_picked_out_by_a_constraint(yard):
    ad = {"Cmd": "/bin/true", "Iwd": "/", "JobStatus": HELD}
    clusters = [{"ad": {**ad, "JobBatchName": name}} for name in ["SWEEP", *["sweep"] * 120]]
    yard.client._transport.post("/submissions", {"clusters": clusters})
    sweep = yard.client.submission(2)
    assert (sweep["cluster_count"], sweep["clusters"]) == (120, list(range(22, 122)))
    assert len(selected(yard, sweep)) == 120


def test_what_runs_shows_in_every_list(yard):
    yard.configure(
        'gpus = ["0"]\nskip_busy_gpus = false\n[engines.campus]\nkind = "pbs"\noptions = ["s3cret"]'
    )
    yard.reaches(yard.gated("gate", "--gpus", 0.5, "--memory", "1GB"), RUNNING)
    yard.sh("true", "--cpus", 2, "--count", 3)
    using = {"cpus": 1, "gpus": 0.5, "memory": 1024}

    [submitter] = yard.json("list", "submitters")
    assert (some(submitter["counts"]), submitter["using"]) == ({"idle": 3, "running": 1}, using)
    whole, part = yard.json("list", "slots")
    assert [whole[name] for name in using] == [1, 0.5, 3072]
    assert whole["total"] == {"cpus": 2, "gpus": 1, "memory": 4096}
    assert (part["job"], part["total"], part["owner"]) == ("1.0", using, submitter["name"])
    local, campus = engines = yard.json("list", "engines")
    assert (local["waiting"], local["active"], local["default"], local["health"]) == (3, 1, True, "ok")
    assert campus["kind"] == "pbs" and "s3cret" not in json.dumps(engines)
    manager, keeper = yard.json("list", "daemons")
    assert (manager["pid"], keeper["pid"]) == (yard.manager_pid(), yard.keeper_pid())
    assert (manager["statistics"]["queued_jobs"], keeper["statistics"]["attempts"]) == (4, 1)
    for kind in ("submitters", "slots", "engines", "daemons"):
        assert yard("list", kind).stdout.splitlines()[1].endswith(" ok")

    (yard.home / "config.toml").write_text("nonsense")
    until(lambda: "config.toml" in (yard.client.daemons()[0]["problem"] or ""))


def test_an_attached_pools_jobs(yard, tmp_path):
    spool = Spool(tmp_path / "spool")
    spool.record(
        record("1.0", JobBatchName='"sweep"'),
        record("2.0", JobBatchName='"sweep"', owner="bob", ExitCode=1),
        record("3.0", Owner=None, Cmd=7, QDate='"soon"', JobStartDate="{1}", RequestCpus='"x"'),
    )
    spool.log(*cluster(4, 2, JobBatchName='"sweep"'))
    yard("attach", "pool", "--schedd", spool.path)
    found = yard.json("list", "submissions", "--source", "pool")
    assert [(each["owner"], each["clusters"], some(each["counts"])) for each in found] == [
        ("alice", [1, 4], {"idle": 2, "succeeded": 1}),
        (None, [3], {"succeeded": 1}),
        ("bob", [2], {"failed": 1}),
    ]
    assert {each["name"] for each in yard.client.submitters(source="pool")} == {"alice", "bob", None}
    for words in (
        ["list", "submissions"],
        ["list", "submissions", 3],
        ["list", "submitters"],
        ["usage"],
        ["timeline"],
    ):
        assert yard(*words, "--source", "pool").stdout
    assert yard.json("list", "submissions") == [] and str(spool.path) in yard("list", "sources").stdout


def test_a_workflows_graph(yard):
    (yard.work / "ok.sub").write_text("executable = /bin/true\nqueue\n")
    (yard.work / "bad.sub").write_text("executable = /bin/false\nqueue\n")
    (yard.work / "held.sub").write_text("executable = /bin/true\nhold = true\nqueue\n")
    nodes = {"a": "ok", "b": "bad", "c": "held", "d": "ok", "e": "ok"}
    lines = "PARENT a CHILD b c\nPARENT b c CHILD d\nPARENT c CHILD e\nRETRY b 1\n"
    (yard.work / "flow.dag").write_text("".join(f"JOB {n} {f}.sub\n" for n, f in nodes.items()) + lines)
    yard("submit", "flow.dag", "--wait", code=1)
    yard.client.edit("1.0", values={"JobBatchName": "renamed"})
    assert [each["name"] for each in yard.client.submissions()] == ["renamed"]
    nodes = {"succeeded": 1, "failed": 1, "held": 1, "futile": 1, "idle": 1}
    assert some(yard.client.submission(1)["nodes"]) == some(yard.client.summary()["nodes"]) == nodes
    headings, row = (line.split() for line in yard("list", "submissions").stdout.splitlines())
    assert (headings[-3:], row[-3:]) == (["REMOVED", "FUTILE", "NAME"], ["0", "1", "renamed"])
    yard.sh("true", "--hold")
    assert "6 in all: 1 idle, 2 held, 1 succeeded, 1 failed, 1 futile" in yard("q").stdout
    graph = yard.json("graph", 1)
    states = ["succeeded", "failed", "held", "futile", "waiting"]
    assert [node["state"] for node in graph["nodes"]] == states
    assert some(graph["counts"]) == dict.fromkeys(states, 1) and not graph["truncated"]
    assert [(join["parents"], join["children"]) for join in graph["joins"]] == [
        ([0], [1, 2]),
        ([1, 2], [3]),
        ([2], [4]),
    ]
    failed = graph["nodes"][1]
    assert (failed["retries"], yard.ad(failed["cluster"])["DAGNodeName"]) == (1, "b")
    part = yard.client.graph(1, limit=2)
    assert (part["truncated"], part["joins"], part["counts"]) == (
        True,
        [{"parents": [0], "children": [1]}],
        graph["counts"],
    )
    assert yard("graph", 1).stdout.splitlines()[4].endswith("b c")
    assert "part of workflow 1" in yard("graph", 2, code=2).stderr
