"""A yard as the first release stored it, which every later release must open whole."""

import json

import pytest
from formats.portable import unpack
from harness import Yard, lines_of, until
from harness.subscribers import events_of

ROWS = [f"row {number}" for number in range(1, 10)]


@pytest.fixture
def old(tmp_path):
    """`told` is what its commands printed when it was made."""
    unpack(tmp_path)
    yard = Yard(tmp_path / "yard", tmp_path / "work")
    yard.told = json.loads((tmp_path / "told.json").read_text())
    yard("daemon", "start", "--take-over")
    yield yard
    yard.close()


def within(earlier, later):
    """A later release may add attributes."""
    return {name: later.get(name) for name in earlier} == earlier


def test_its_jobs_and_events_are_as_they_were(old):
    for ad in old.told["ads"]:
        assert within(ad, old.ad(f"{ad['ClusterId']}.{ad['ProcId']}"))
    for told, found in (
        (old.told["events"], events_of(old, "--source=all")[: len(old.told["events"])]),
        (old.told["pool"], [*old.json("q", "--source=pool"), *old.json("history", "--source=pool")]),
    ):
        assert all(within(earlier, later) for earlier, later in zip(told, found, strict=True))
    assert old("logs", "1.1").stdout == "out 1\n"
    assert old.sh("true") == 9


def test_a_result_that_only_the_keeper_had_is_recorded(old):
    old("wait", 5, code=1)
    assert old.ad(5)["ExitCode"] == 7 and old.starts("last") == ["5.0"]


def test_its_cursors_go_on_where_they_were(old):
    old("wait", 5, code=1)
    events = events_of(old)
    unseen = events[[event["cursor"] for event in events].index(old.told["cursor"]) + 1 :]
    assert events_of(old, f"--after={old.told['cursor']}") == events_of(old, "--consumer=portal") == unseen
    assert unseen[0]["job"] == "2.0"
    old("rm", 2)
    old("wait", 2, code=1)
    added = events_of(old, "--log=user.log", f"--after={old.told['log_cursor']}")
    assert [(event["job"], event["type"]) for event in added] == [("2.0", "abort")]
    until(lambda: events_of(old, "--source=logs")[-1]["type"] == "abort")
    assert len(events_of(old, "--source=logs")) == len(events_of(old, "--log=user.log"))


def test_its_jobs_resume_from_their_checkpoints_and_its_workflow_goes_on(old):
    for job, generations in old.told["checkpoints"].items():
        assert all(map(within, generations, old.json("checkpoint", "list", job)))
    (old.work / "gate").touch()
    old("release", 2, 3, 8)
    old("wait", 2, 3, 4, 6)
    assert sorted(lines_of(old.work / "gate.starts")[8:]) == [
        *("2.0 from 6", "2.0 waits", "3.0 from 6", "3.0 waits")
    ]
    for name in ("count.out", "count.rows", "boxed.out", "boxed.rows"):
        assert lines_of(old.work / name) == ROWS, name
    assert lines_of(old.work / "flow.ran") == ["A", "B", "C"]
