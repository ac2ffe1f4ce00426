"""Workflows on every engine."""

from harness import kill
from workflows.support import Flow


def test_nodes_go_to_the_engine_and_scripts_stay_here(site, yard):
    flow = Flow(yard)
    flow.write(
        "node.sub",
        "should_transfer_files = NO\n" + (yard.work / "node.sub").read_text(),
    )
    flow.dag("x", name="inner.dag")
    flow.chain("A B", "SUBDAG EXTERNAL S inner.dag\nPARENT B CHILD S\nRETRY B 1\nSCRIPT PRE B step.sh pre")
    flow.fails("B", 3)
    flow.close("A")
    assert "node.sub" not in yard("submit", "--dry-run", "flow.dag").stderr
    workflow = flow.submit()
    flow.pid("A")
    kill(yard.manager_pid())
    flow.open("A")
    assert flow.run().stdout == f"{workflow}\n"
    assert flow.ran == ["A", "pre", "B", "pre", "B", "x"]
    places = {(ad["JobUniverse"], ad.get("EngineKind", "local")) for ad in yard.json("history", workflow)}
    assert places == {(7, "local"), (12, "local"), (5, site.kind)}
