import concurrent.futures
import json

import pytest
from clusters.conftest import running_site  # noqa: F401
from harness import RUNNING, lines_of, until
from pools.spools import Spool


def with_collector(yard, script):
    path = yard.work / "condor_status"
    path.write_text(f'#!/bin/sh\necho "$CONDOR_CONFIG" >> {yard.work}/asked\n{script}\n')
    path.chmod(0o755)
    yard.env |= {"PATH": f"{yard.work}:{yard.env['PATH']}", "CONDOR_CONFIG": f"{yard.work}/config"}
    yard("attach", "pool", "--schedd", Spool(yard.work / "spool").path)


def test_odd_ads_are_listed_and_many_callers_cost_one_question(yard):
    ads = [
        {"Name": "a", "Cpus": "/Expr(x)/", "State": "Drained", "ClaimId": "s3cret"},
        7,
        {"Name": [], "PID": "x"},
    ]
    with_collector(yard, f"echo '{json.dumps(ads)}'")
    with concurrent.futures.ThreadPoolExecutor() as threads:
        answers = list(threads.map(lambda _: yard.client.slots(source="pool"), range(5)))
    assert [(row["name"], row["cpus"], row["health"]) for row in answers[0]] == [
        (None, None, "ok"),
        ("a", None, "warning"),
    ]
    assert lines_of(yard.work / "asked") == [f"{yard.work}/config"] and "s3cret" not in str(answers)
    for kind in ("slots", "daemons"):
        assert (
            " pool " in yard("list", kind).stdout
            and " pool " not in yard("list", kind, "--source", "yard").stdout
        )
    assert "no attached pool" in yard("list", "slots", "--source", "other", code=2).stderr


@pytest.mark.parametrize(
    ("script", "cause"), [("echo down >&2; exit 1", "down"), ("echo '[{'", "other than")]
)
def test_a_collector_that_fails_is_a_row(yard, script, cause):
    with_collector(yard, script)
    own, pools = yard.json("list", "slots")
    assert (own["health"], pools["health"], pools["source"]) == ("ok", "error", "pool") and cause in pools[
        "problem"
    ]


@pytest.mark.clusters
def test_a_real_pools_slots_and_daemons(running_site, make_yard, tmp_path):  # noqa: F811
    site = running_site("htcondor")
    yard = site.yard(make_yard, tmp_path)
    yard.reaches(yard.sh("sleep 100"), RUNNING)
    try:
        [job] = site.unfinished()
        until(lambda: job in site("condor_status", "-af", "JobId"))
        slots = yard.json("list", "slots", "--source", "campus")
        assert [slot["name"] for slot in slots] == sorted(site("condor_status", "-af", "Name").split())
        assert {(slot["type"], slot["job"], slot["total"]["cpus"]) for slot in slots} == {
            ("partitionable", None, 4),
            ("dynamic", job, 1),
        }
        assert [(row["active"], row["health"]) for row in yard.json("list", "engines")] == [
            (0, "ok"),
            (1, "ok"),
        ]
        yard("attach", "pool", "--schedd", site("condor_config_val", "SPOOL").strip())
        until(lambda: "DaemonMaster" in site("condor_status", "-any", "-af", "MyType"), 60)
        daemons = yard.json("list", "daemons")
        types = [daemon["type"] for daemon in daemons if daemon["source"] == "pool"]
        assert {"master", "schedd", "collector"} <= set(types) and len(types) == len(daemons) - 2
        assert all(daemon["version"] and daemon["statistics"] for daemon in daemons[2:]), daemons
    finally:
        yard("rm", "--all")
        until(lambda: not site.unfinished(), 60)
