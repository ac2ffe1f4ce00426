"""What the fuzzers found, and large inputs that they cannot reach."""

import json
import tracemalloc
from itertools import islice

import pytest
from fuzz import targets

from jobyard import InputError
from jobyard.classad import ERROR, ClassAd, evaluate, parse
from jobyard.logs.schedd.history import History
from jobyard.logs.schedd.queue_log import QueueLog
from jobyard.submit import limits, read_submit_file

QUEUE_LOG = "107 1 CreationTimestamp 1\n101 01.-1 Job Machine\n101 1.0 Job Machine\n"
LONG = "a" * 100_000
MEGABYTE_MACRO = "a = x\n" + "a = $(a)$(a)\n" * 19

FINDINGS = [
    ("dag", b"JOB %s node.sub\nSCRIPT PRE ALL_NODES x" % (b"n" * 1000) + b" $JOB" * 2000, "arguments grow"),
    ("dag", b"SPLICE s " + b"a/" * 400_000, "File name too long"),
    ("submit", b"include : " + b"a/" * 400_000, "File name too long"),
    ("ad", b'{"a\\u001b\x97": {"expr": "1 +"}}', "attribute a\\x1b"),
    ("expression", b'1 "a\x1bb"', 'unexpected `"a b"`'),
    ("submit", b"executable = job.sh\nqueue matching " + b"*/" * 1500, None),
    ("submit", b"executable = job.sh\nqueue matching " + b"[" * 5000, "a pattern has more than"),
    ("submit", b"executable = job.sh\ngetenv = " + b"[" * 5000, "a pattern has more than"),
]


@pytest.mark.parametrize(("target", "data", "cause"), FINDINGS, ids=range(len(FINDINGS)))
def test_finding(target, data, cause, scratch):
    error = targets.attempt(target, data, scratch)
    assert error is None if cause is None else cause in error


def matches(pattern, text="a", options=""):
    return evaluate(parse("regexp(p, t, o)"), ClassAd({"p": pattern, "t": text, "o": options}))


@pytest.mark.parametrize(
    ("pattern", "options"),
    [
        ("(" * 16 + "a" + ")+" * 16, ""),
        ("(" * 10 + "a" + "){2}" * 10, ""),
        ("(a{300}) {300}", "x"),
        ("(?x)(a{300}) #(\n {300}", ""),
        ("(a{300})(?#(){300}", ""),
        (r"(a{300})\E{300}", ""),
        ("(a{300})(?i){300}", ""),
        ("(a{300}[[:^alpha:](]){300}", ""),
        ("(a{300}){0000000000300}", ""),
        ("[" * 30_000, ""),
    ],
    ids=lambda text: text[:30],
)
def test_a_pattern_cannot_hide_its_size(pattern, options):
    assert matches(pattern, options=options) is ERROR


def test_usual_patterns_with_counts_still_match():
    uuid = "[0-9a-f]{8} (-[0-9a-f]{4}){3} -[0-9a-f]{12}  # as [RFC 9562] has it"
    assert matches(uuid, "123e4567-e89b-12d3-a456-426614174000", "x") is True
    assert matches(r"(?i)^(\w+\.)+[[:alpha:]]{2,}[{1]\{$", "node1.Example.org{{") is True
    assert matches("#[\n(a{3 0 0}){3 0 0}]", "a{300}{300}]", "x") is True


@pytest.mark.parametrize(
    "text",
    [
        f'member("{LONG}", {{{"1," * 300}1}})',
        f'anyCompare("is", {{{"1," * 300}1}}, "{LONG}")',
        f"{{{'[],' * 300}[]}}.{LONG}",
        f"[a = {LONG}; b = {'a + ' * 300}a].b",
        "[a = " * 15 + f"{LONG[:640]} + " * 1600 + "u" + "].a" * 15,
    ],
    ids=lambda text: text[:12],
)
def test_work_on_long_texts_and_in_deep_ads_is_counted(text):
    assert evaluate(parse(text)) is ERROR


def submitted(scratch, text):
    options = {"cwd": str(scratch), "environ": {}, "new_cluster_id": lambda: 7}
    return read_submit_file("input", text=f"executable = job.sh\n{text}\n".encode(), **options)


@pytest.mark.parametrize(
    "text",
    [
        MEGABYTE_MACRO + "a = $(a).\nqueue 0\n" * 40,
        MEGABYTE_MACRO + "s = $(Process) ? 0 : 999999\narguments = $SUBSTR(a,s)\nqueue 40",
        "queue 0 from other\n" * 200,
        "queue matching " + "*/../" * 30,
    ],
    ids=["definitions", "functions", "items", "wildcards"],
)
def test_all_that_a_submit_file_keeps_in_memory_is_counted(text, scratch, monkeypatch):
    (scratch / "other").write_text(LONG)
    monkeypatch.setattr(limits, "MAX_EXPANSION", (10 << 20) if "\n" in text else 10_000)
    with pytest.raises(InputError, match="settings come to more than"):
        submitted(scratch, text)


@pytest.mark.parametrize(
    "text",
    [
        "b = " + "$(none)" * 10_000 + "\n" + "if defined $(b)\nendif\n" * 1000,
        "arguments = $EVAL(" + "1+" * 5000 + "$(Process))\nqueue 100",
        "+Sum = " + "1+" * 5000 + "$(Process)\nqueue 100",
    ],
    ids=["conditions", "functions", "values"],
)
def test_a_submit_file_has_only_so_much_time(text, scratch, monkeypatch):
    monkeypatch.setattr(limits, "READING_SECONDS", 0.01)
    with pytest.raises(InputError, match=r"input:\d+: .*seconds of CPU"):
        submitted(scratch, text)


def test_macros_in_items_and_names_are_expanded_for_their_own_job_alone(scratch, monkeypatch):
    monkeypatch.setattr(limits, "MAX_EXPANSION", 10 << 20)
    (scratch / "other").write_text("$(Process)x\n" * 2000)
    text = "size1 = big\narguments = $(i) $(size$(Process):no$(Process))\nqueue i from other"
    ads = islice(submitted(scratch, text).ads(), 3)
    assert [ad["Args"] for ad in ads] == ["0x no0", "1x big", "2x no2"]


def queued(scratch, text):
    (scratch / "input").write_text(QUEUE_LOG + text)
    log = QueueLog(str(scratch / "input"), set(), print)
    log.read()
    log.close()
    jobs = log.take()[2]
    return [json.loads(jobs.bases[0][0]) | json.loads(entry.own) for entry in jobs.entries]


def test_a_value_of_many_unfinished_claims(scratch):
    value = ">#1#1#[" * 200_000
    [ad] = queued(scratch, f'103 1.0 A "{value}>#1#1#[a=>]{"f" * 16}"\n')
    assert ad["A"] == value + ">#1#1#..."


def test_jobs_that_outlast_their_cluster_share_what_they_inherit(scratch):
    shared = "".join(f"103 01.-1 A{number} 1\n" for number in range(1000))
    jobs = "".join(f"101 1.{number} Job Machine\n" for number in range(1000))
    (scratch / "input").write_text(f"{QUEUE_LOG}{shared}{jobs}102 01.-1\n103 01.-1 A0 2\n")
    log = QueueLog(str(scratch / "input"), set(), print)
    tracemalloc.start()
    log.read()
    size = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    log.close()
    assert size < 10 << 20 and json.loads(log.take()[2].bases[0][0])["A0"] == 1


@pytest.mark.parametrize("names", [1000, 5000])
def test_short_records_after_a_long_one_come_in_bounded_batches(names, scratch, monkeypatch):
    monkeypatch.setattr("jobyard.logs.schedd.history._RECORDS_AT_ONCE", 20)
    first = "".join(f"A{number} = 1\n" for number in range(names))
    records = (f'ClusterId = 1\nProcId = {proc}\nOwner = "ada"\n***\n' for proc in range(100))
    (scratch / "input").write_text(first + "".join(records))
    history, ads, is_all = History(str(scratch / "input"), {}, print), [], False
    while not is_all:
        jobs, _, is_all = history.read()
        assert sum(len(entry.own) for entry in jobs.entries) < 300_000
        assert all(json.loads(base)["Owner"] == "ada" for base, _ in jobs.bases)
        ads += (json.loads(jobs.bases[0][0]) | json.loads(entry.own) for entry in jobs.entries)
    assert [(ad["ProcId"], ad.get("A7")) for ad in ads] == [(0, 1)] + [(proc, None) for proc in range(1, 100)]
