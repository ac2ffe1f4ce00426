"""Following the history files, and the passage of a job into them."""

import json
import os
import shutil
import tempfile
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pools.conftest import Copy
from pools.spools import RECORDED, Spool, ads_of, cluster, exactly, ids, record

from jobyard.clerk.hiring import ClerkError
from jobyard.logs.schedd.batch import BATCH_BYTES
from jobyard.manager.schedds.vetting import vetted
from jobyard.model.ids import JobId
from jobyard.model.job import State

CLAIM = '"<127.0.0.1:9618>#1798176652#1#[Integrity=\\"YES\\";]5ec2e75ec2e75ec2e75ec2e7"'


def test_it_gives_what_condor_history_printed_in_that_order(spool, copy):
    for path in (RECORDED / "history").glob("history*"):
        shutil.copy(path, spool.path)
    assert exactly(copy.history()) == exactly(ads_of((RECORDED / "history/condor_history.json").read_text()))
    assert copy.warnings == []


def test_a_record_counts_once_its_banner_is_whole(spool, copy):
    text = record("1.0") + record("1.1")
    for end in range(1, len(text) + 1):
        spool.append(spool.history, text[end - 1])
        assert len(copy.history()) == end // len(record("1.0"))


def test_rotations_and_restarts_lose_nothing_and_read_nothing_twice(spool, copy):
    spool.record(record("1.0"))
    assert copy.catch_up() == 1
    for proc in (1, 2, 3):
        spool.record(record(f"1.{proc}"))
        spool.rotate()
    spool.record(record("1.4"))
    (spool.path / "history.1.0").write_text(record("9.0"))
    assert copy.catch_up() == 4
    spool.rotate()
    min(spool.path.glob("history.2*")).unlink()
    spool.record(record("1.5"))
    copy.restart()
    assert copy.catch_up() == 1
    assert ids(copy.history()) == [f"1.{proc}" for proc in reversed(range(6))]


def test_a_file_that_is_written_afresh_is_read_again(spool, copy):
    spool.record(record("1.0"), record("1.1"))
    copy.catch_up()
    spool.history.write_text(record("1.0") + record("1.2") + record("1.3"))
    assert sorted(ids(copy.history())) == ["1.0", "1.1", "1.2", "1.3"]
    assert copy.mirror.counts(JobId(1))[State.SUCCEEDED] == 4


def test_damage_costs_only_its_own_line_or_record(spool, copy):
    huge = record("1.3", Big=f'"{"x" * 5 * BATCH_BYTES}"')
    spool.record(record("1.0"), "\0\0junk\n", record("1.1", Bad="1 +", ProcId=None), "A = 1\n*** nothing\n")
    spool.record(record("1.0", ExitCode=9).partition("***")[0], record("1.2"), huge, record("1.4"))
    assert [(ad["ProcId"], ad["ExitCode"]) for ad in copy.history()] == [(4, 0), (2, 0), (1, 0), (0, 0)]
    assert len(copy.warnings) == 3 and all(str(spool.history) in warning for warning in copy.warnings)


def test_a_pipe_in_place_of_a_file_holds_up_nothing(spool, copy):
    os.mkfifo(spool.history)
    spool.log(*cluster(1))
    assert ids(copy.queue()) == ["1.0"] and "not a plain file" in copy.problem


VALUES = {
    "1": 1,
    "1.0": 1.0,
    "true": True,
    "-5": -5,
    "1E+30": 1e30,
    "undefined": None,
    '""': "",
    '"a = b"': "a = b",
    '"a\\b \\"q\\" é\udcff"': 'a\\b "q" é\udcff',
    '"ends\\"': "ends\\",
    '"*** x"': "*** x",
    '[ a = 1; b = "c; d" ]': {"a": 1, "b": "c; d"},
    '[ expr = "x" ]': {"expr": '[ expr = "x" ]'},
    "[  ]": {},
    "{ 1,2 }": [1, 2],
    "A + 1": {"expr": "A + 1"},
}
ADS = st.dictionaries(st.sampled_from(["A", "B", "Note", "_c1"]), st.sampled_from(list(VALUES)))


@settings(max_examples=40, deadline=None)
@given(st.lists(st.tuples(ADS, st.booleans()), min_size=2, max_size=6), ADS)
def test_each_job_has_its_own_ad_whatever_the_others_of_its_cluster_have(jobs, shared):
    with tempfile.TemporaryDirectory() as folder:
        spool = Spool(Path(folder, "spool"))
        spool.log(*cluster(1, len(jobs), **shared))
        copy = Copy(spool, Path(folder, "copy.db"))
        for proc, (ad, restarts) in enumerate(jobs):
            spool.record(record(f"1.{proc}", **ad))
            if restarts:
                copy.catch_up()
                copy.restart()
        found = exactly(reversed(copy.history()))
        copy.close()
    usual = {"ClusterId": 1, "Owner": "alice", "QDate": 1001, "Cmd": "/bin/work", "JobStatus": 4}
    usual |= {"ExitCode": 0, "CompletionDate": 2000}
    own = [{name: VALUES[text] for name, text in ad.items()} for ad, _ in jobs]
    assert found == exactly(usual | {"ProcId": proc} | ad for proc, ad in enumerate(own))


def test_clusters_that_are_alike_share_a_base_and_keep_their_own_ads(spool, copy, tmp_path):
    spool.record(*(record(f"{n}.0", owner="ab"[n % 2], Pad=f'"{"x" * 5000}"', N=n) for n in range(1, 401)))
    assert [(ad["N"], ad["Owner"], len(ad["Pad"])) for ad in copy.history()] == [
        (n, "ab"[n % 2], 5000) for n in range(400, 0, -1)
    ]
    assert sum(path.read_bytes().count(b"x" * 2000) for path in tmp_path.glob("copy.db*")) < 10


def test_a_name_in_other_capitals_is_the_same_attribute(spool, copy):
    spool.record(record("1.0", Project=1), record("1.1", PROJECT=2))
    copy.catch_up()
    assert [job.classad().evaluate("project") for job in copy.mirror.jobs(*JobId(1).keys)] == [1, 2]


def test_secrets_are_never_stored(spool, copy, tmp_path):
    names = (
        "ClaimId",
        "claimids",
        "ClaimIdList",
        "PairedClaimId",
        "Capability",
        "TransferKey",
        "_condor_privX",
    )
    secrets = dict.fromkeys(names, '"5ec2e7"') | {"Copy": CLAIM, "Nested": '[ ClaimId = "5ec2e7"; A = 1 ]'}
    secrets |= {"Deep": '{ [ ClaimId = "5ec2e7" ] }', "Mixed": '[ ClaimId = "5ec2e7"; A = B + 1 ]'}
    kept = {"PublicClaimId": '"<x>#1#2#..."', "CUDACapability": 8.0}
    spool.log(*cluster(1, **secrets, **kept), '103 1.-2 Token "5ec2e7"', f"103 1.0 ClaimId {CLAIM}")
    spool.record(
        *(record(f"2.{proc}", **secrets, **kept) for proc in range(2)), record("2.2", ClaimId='"5ec2e7a"')
    )
    for ad in copy.queue() + copy.history()[1:]:
        assert not ad.keys() & set(names) and kept.keys() <= ad.keys()
        assert (ad["Copy"], ad["Nested"]) == ("<127.0.0.1:9618>#1798176652#1#...", {"A": 1})
    stored = b"".join(path.read_bytes() for path in tmp_path.glob("copy.db*"))
    assert b"CUDACapability" in stored and b"5ec2e7" not in stored


@pytest.mark.parametrize("first", ["record", "log"])
def test_a_job_passes_into_history_whichever_file_tells_first(spool, copy, first):
    spool.log(*cluster(1), "103 1.0 JobStatus 2")
    copy.catch_up()
    steps = [lambda: spool.record(record("1.0", ExitCode=3)), lambda: spool.log("103 1.0 A 1", "102 1.0")]
    for step in steps if first == "record" else reversed(steps):
        step()
        assert (copy.queue(), ids(copy.history())) == ([], ["1.0"])
        copy.restart()
    assert copy.history()[0]["ExitCode"] == 3
    assert copy.mirror.counts(JobId(1)) == [state is State.FAILED for state in State]


def test_an_id_that_is_given_out_again_hides_neither_job(spool, copy):
    spool.record(record("1.0", QDate=5))
    spool.log(*cluster(1, owner="bob"))
    assert [ad["Owner"] for ad in copy.queue() + copy.history()] == ["bob", "alice"]
    spool.record(record("1.0", owner="bob", time=3000))
    assert [ad["Owner"] for ad in copy.queue() + copy.history()] == ["bob", "alice"] and copy.queue() == []


@pytest.mark.parametrize(
    "entry",
    [
        [1, 0, "[]", 0],
        [1, 0, '{"a":NaN}', 0],
        [1, -1, "{}", 0],
        [2, 0, "{}", 0],
        [1, 0, '{"a":' + "[" * 300 + "]" * 300 + "}", 0],
    ],
    ids=["no ad", "no number", "no id", "no cluster", "too deep"],
)
def test_a_clerk_is_not_believed(entry):
    def reply(entry):
        return json.loads(
            json.dumps([[[], []], [], [[], []], [[["{}", [1]]], [entry]], {}, True, True, 1, None, []])
        )

    assert vetted(reply([1, 0, "{}", 0])).recorded.jobs
    with pytest.raises(ClerkError):
        vetted(reply(entry))
