"""Damage at random places in a real yard's files. JOBYARD_SWEEP sets how many places each test tries."""

import contextlib
import json
import os
import random
import shutil
from collections import Counter

import apsw
import pytest
from doctor.damage import PAGE, crash, store_files, zero
from harness import Yard

from jobyard.doctor.salvage import salvage
from jobyard.model.ids import parse_id
from jobyard.model.job import State
from jobyard.yard import Yard as Directory

PLACES = int(os.environ.get("JOBYARD_SWEEP", "12"))


@pytest.fixture(scope="module")
def originals(tmp_path_factory):
    """Copies of one yard: after a crash, and after the next clean stop."""
    base = tmp_path_factory.mktemp("originals")
    yard = Yard(base / "yard", base)
    yard.configure("gpus = []")
    client = yard.client

    def run(count, script="true", **options):
        return client.run(["sh", "-c", script], count=count, env={"PAD": "x" * 6000}, cwd=base, **options)

    def copy(name):
        shutil.copytree(yard.home, base / name, ignore=shutil.ignore_patterns("*.sock", "output", "reserve"))

    try:
        client.wait(run(150, "exit $((JOBYARD_PROC % 3))", name="é"))
        blocker, late = run(40, hold=True), run(80, hold=True)
        run(300, after=blocker)
        client.daemon_stop()
        client.release(late)
        client.wait(late, *(run(8, name=f"batch {number}") for number in range(6)))
        crash(yard)
        copy("crashed")
        client.daemon_start()
        client.daemon_stop()
        copy("stopped")
    finally:
        yard.close()
    return base


def contents(home):
    with contextlib.closing(apsw.Connection(f"{home}/store.db")) as store:
        rows = store.execute("SELECT key, state, attrs FROM jobs")
        return {
            "jobs": {key: (state, json.loads(attrs)) for key, state, attrs in rows},
            "clusters": dict(store.execute("SELECT id, ad FROM clusters")),
            "events": {row[0]: row for row in store.execute("SELECT * FROM events")},
            "meta": dict(store.execute("SELECT * FROM meta UNION SELECT * FROM sqlite_sequence")),
        }


def keys_in(spans):
    ends = [(parse_id(span.split("-")[0]).keys[0], parse_id(span.split("-")[-1]).keys[1]) for span in spans]
    return lambda key: any(first <= key <= last for first, last in ends)


def compare(before, after, losses):
    is_lost, is_held = (
        keys_in(losses["lost_jobs"]),
        keys_in(losses["held_jobs"]),
    )
    has_no_command = keys_in(losses["lost_commands"] + losses["untraced_clusters"])
    for key, (state, attrs) in before["jobs"].items():
        new_state, new_attrs = after["jobs"].get(key, (None, {}))
        if key not in after["jobs"]:
            assert keys_in(losses["untraced_clusters"] + losses["uncounted_clusters"])(key)
        elif is_lost(key):
            assert new_state == State.REMOVED
        elif is_held(key) or new_attrs.get("HoldReasonCode") == 4001:
            assert new_state == State.HELD
        else:
            assert (new_state, new_attrs.get("ExitCode")) == (state, attrs.get("ExitCode"))
    assert all(
        after["clusters"].get(c) == ad or has_no_command(c << 32) for c, ad in before["clusters"].items()
    )
    saved = [seq for seq in before["events"] if seq in after["events"]]
    assert all(before["events"][seq] == after["events"][seq] for seq in saved)
    assert losses["saved_events"] == len(saved)
    unreported = len(before["events"]) - len(saved) - losses["lost_events"]
    assert unreported >= 0 if losses["more_events_may_be_lost"] else unreported == 0
    assert after["meta"]["yard_id"] == before["meta"]["yard_id"]
    assert all(after["meta"][n] >= before["meta"][n] for n in ("last_cluster", "last_attempt", "events"))


@pytest.mark.parametrize(
    ("original", "file", "harm"),
    [
        ("stopped", "store.db", zero),
        ("stopped", "store.db", os.truncate),
        ("crashed", "store.db", zero),
        ("crashed", "store.db", os.truncate),
        ("crashed", "store.db-wal", zero),
        ("crashed", "store.db-wal", os.truncate),
    ],
)
def test_all_that_differs_after_a_salvage_is_in_its_report(originals, tmp_path, original, file, harm):
    before = contents(shutil.copytree(originals / original, tmp_path / "whole"))
    size = (originals / original / file).stat().st_size
    chance, totals = random.Random(3), Counter()
    places = [chance.randrange(size) // unit * unit for unit in chance.choices((1, PAGE), k=PLACES)]
    for offset in [0, *places]:
        home = shutil.copytree(originals / original, tmp_path / "damaged")
        harm(home / file, offset)
        files = store_files(home)
        report = salvage(Directory(home))
        if losses := report["losses"]:
            assert store_files(home / report["kept_in"]) == files, offset
            assert salvage(Directory(home))["damage"] is None, offset
            compare(before, contents(home), losses)
            totals.update(salvaged=1, lost=losses["lost_job_count"], held=losses["held_job_count"])
            totals.update(lost_no_job=not losses["lost_jobs"] and not losses["untraced_clusters"])
        else:
            assert contents(home) == before, offset
            totals.update(harmless=1)
        shutil.rmtree(home)
    print(f"{original} {file} {harm.__name__}: {size} bytes, {len(before['jobs'])} jobs, {dict(totals)}")
    assert totals["salvaged"]
