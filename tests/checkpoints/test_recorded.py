"""The set-ups recorded with HTCondor, of which it gets four right."""

import json
import shutil
from pathlib import Path

import pytest
from harness import until

CASES = json.loads((Path(__file__).parents[1] / "data/checkpoint/results.json").read_text())
# Each row names the start of the program that wrote it, so a leftover row cannot pass for a new one.
RESUMED = "".join(f"step {row} run {1 if row <= 3 else 3}\n" for row in range(1, 7))
BEGUN_AGAIN = "".join(f"step {row} run {3 if row <= 3 else 4}\n" for row in range(1, 7))


def test_what_is_expected_is_what_htcondor_gives_when_it_is_right():
    right = [
        case for case in CASES.values() if case["out.txt"] == case["stdout.txt"] in (RESUMED, BEGUN_AGAIN)
    ]
    assert (len(CASES), len(right)) == (13, 4)


@pytest.mark.parametrize("name", CASES)
def test_recorded_case_is_exact(job, tmp_path, name):
    store, damage = tmp_path / "store", CASES[name]["damage"]
    store.mkdir()
    commands = CASES[name]["submit"].replace("/home/alice/run/store", str(store))
    rows = job(rows=6, saves=[3], stays={1: 5}, format="step {row} run {run}\n")
    rows.submit("directory" if name == "shared-fs" else None, commands)
    if damage:
        rows.park(1)
        assert (store in rows.kept()[1].parents) == name.startswith("destination")
        if damage == "alter":
            rows.copy_of(1, b"row 3").write_text("row 5 offset 39")
        elif damage == "delete":
            rows.copy_of(1, b"row 3").unlink()
        elif damage == "truncate":
            rows.copy_of(1, b"step 1").write_text("ste")
        else:
            shutil.rmtree(rows.spool)
        rows("release")
    else:
        rows.staying(1)
        rows("vacate")
    rows.succeeds()
    assert rows.written() == [BEGUN_AGAIN if damage else RESUMED] * 3
    assert list(rows.notes("given-up")) == ([1] if damage else [])
    rows.leaves_nothing()
    until(lambda: not any(store.iterdir()))
