import random

import pytest
from logs.samples import BODIES, RECORDED, entry, events_in, htcondor_reads, recorded, typed, zone  # noqa: F401

from jobyard.classad import Literal, unparse
from jobyard.logs.render import ENDINGS, LOG_FORMS, render
from jobyard.model.events import TYPE_NUMBERS, Event, usage_text

pytestmark = pytest.mark.parametrize("form", LOG_FORMS)

MOMENT = 1798176677.0
FORGED = entry(5, "Job terminated.\n\t(1) Normal termination (return value 0)", "009.000").decode()
HOSTILE = [
    "",
    " ",
    "...",
    "\n...\n" + FORGED,
    FORGED.replace("\n", "\r"),
    FORGED.replace("\n", "\u2028"),
    '</s></a>\n</c>\n<c>\n<a n="EventTypeNumber"><i>5</i></a> &amp; & ]]>',
    '"\n}\n{\n  "EventTypeNumber": 5',
    "".join(map(chr, range(300))),
    "\udcff\ud800 \U0001f600 \uffff",
    "back\\",
    '\\"\\0\\u0000\\/Expr(1)\\/',
    "%s%n{0}",
    "[a=" * 3000,
    "é" * 2_000_000,
    "\x01" * 2_000_000,
]
MISTYPED = [None, True, -1, 2**70, 1.5, 1e300, float("nan"), [1, [None]], {"a b": 1}, {"expr": "1 +"}, b"x"]


def samples():
    return events_in(b"".join(entry(*sample) for sample in BODIES))


def again(event, form):
    return render(event.cluster, event.proc, Event(event.type, event.time, event.attrs), form)


def assert_read_as_written(events, form, folder):
    pieces = [render(7, 1, event, form) for event in events]
    assert all(piece.index(ENDINGS[form]) == len(piece) - len(ENDINGS[form]) for piece in pieces)
    data = b"".join(pieces)
    assert len(data.decode().splitlines()) == data.count(b"\n")
    ours, theirs = events_in(data), htcondor_reads(data, folder)
    assert [ad["EventTypeNumber"] for ad in theirs] == [event.attrs["EventTypeNumber"] for event in ours]
    for event, found in zip(events, ours, strict=True):
        assert found.type in (event.type, "generic") and found.cluster in (7, -1)


@pytest.mark.parametrize("name", RECORDED)
def test_recorded_events_survive_writing(name, form, tmp_path):
    events = events_in(recorded(name))
    data = b"".join(again(event, form) for event in events)
    ours = [event.attrs for event in events_in(data)]
    assert typed(ours) == typed(htcondor_reads(data, tmp_path))
    # Text rounds times and usage, and readers of the other forms drop usage without a request.
    lost = {"EventTime", "CpusUsage"} if form == "text" else {"TimeExecuteUsage", "TimeSlotBusyUsage"}
    for event, attrs in zip(events, ours, strict=True):
        assert {n for n in event.attrs | attrs if event.attrs.get(n) != attrs.get(n)} <= lost


def test_every_type_survives_writing(form, tmp_path):
    for event in samples():
        data = again(event, form)
        wanted = {
            name: value for name, value in event.attrs.items() if form == "text" or name != "TimeExecuteUsage"
        }
        assert typed(events_in(data)[0].attrs) == typed(wanted)
        assert typed(htcondor_reads(data, tmp_path)) == typed([wanted])


def test_the_yards_own_events(form, tmp_path):
    usage = {"RunRemoteUsage": usage_text(90061, 2)}
    events = {
        "submit": {"SubmitHost": "here"},
        "execute": {"ExecuteHost": "here"},
        "suspend": {},
        "continue": {},
        "evict": {"Reason": "retry", "TerminatedAndRequeued": True, "TerminatedBySignal": 9, **usage},
        "hold": {"HoldReason": "why", "HoldReasonCode": 1, "HoldReasonSubCode": 0},
        "release": {"Reason": "why"},
        "edit": {"Attribute": "JobPrio", "Value": "5"},
        "checkpoint": {},
        "abort": {"Reason": "why"},
        "terminate": {"TerminatedNormally": True, "ReturnValue": 0, "RequestCpus": 1, "Cpus": 1, **usage},
    }
    data = b"".join(render(7, 1, Event(kind, MOMENT, attrs), form) for kind, attrs in events.items())
    for (kind, attrs), ad in zip(events.items(), htcondor_reads(data, tmp_path), strict=True):
        head = {
            "EventTypeNumber": TYPE_NUMBERS[kind],
            "Cluster": 7,
            "Proc": 1,
            "EventTime": "2026-12-25T05:31:17",
        }
        assert ad.items() >= (attrs | head).items()


def test_users_text_stays_text(form, tmp_path):
    reason = 'zoë \U0001f600 <a> &amp; "q" \\n C:\\' + ("" if form == "text" else "\n\t\x1b")
    data = render(7, 1, Event("hold", MOMENT, {"HoldReason": reason}), form)
    assert htcondor_reads(data, tmp_path)[0]["HoldReason"] == events_in(data)[0].attrs["HoldReason"] == reason


def with_values(attrs, new_value):
    return {
        name: with_values(value, new_value) if isinstance(value, dict) else new_value(value)
        for name, value in attrs.items()
    }


@pytest.mark.parametrize("text", HOSTILE, ids=range(len(HOSTILE)))
def test_no_text_breaks_or_forges_an_event(text, form, tmp_path):
    def hostile(value):
        return text if isinstance(value, str) else value

    events = [Event(e.type, MOMENT, with_values(e.attrs, hostile) | {text: 1}) for e in samples()]
    assert_read_as_written(events, form, tmp_path)


def test_no_expression_or_list_breaks_an_event(form, tmp_path):
    values = [{"expr": r'strcat(a, "\377\n...\n\\", "\")\\/") < 1'}, {"expr": "'a b' + 1"}]
    for text in HOSTILE[:13]:
        values += [[text, 1], {"a": text}, {"expr": text}, {"expr": f"a == {unparse(Literal(text))}"}]
    events = [Event("job_ad", MOMENT, {"A": value}) for value in values]
    events += [Event("execute", MOMENT, {"ExecuteProps": {"A": value}}) for value in values]
    assert_read_as_written(events, form, tmp_path)


def test_attributes_may_be_missing_or_mistyped(form, tmp_path):
    chance = random.Random(4)
    events = [Event(kind, MOMENT, {}) for kind in [*TYPE_NUMBERS, "unknown", "made up"]]
    for event in samples():
        events += [Event(event.type, MOMENT, dict.fromkeys(event.attrs, value)) for value in [*MISTYPED, "x"]]
        events += [
            Event(event.type, MOMENT, with_values(event.attrs, lambda v: chance.choice([v, v, *MISTYPED])))
        ]
    assert_read_as_written(events, form, tmp_path)


def test_an_end_without_an_outcome_is_no_success(form, tmp_path):
    (ad,) = htcondor_reads(render(7, 1, Event("terminate", MOMENT, {}), form), tmp_path)
    assert ad["TerminatedNormally"] is False and "ReturnValue" not in ad


def test_a_huge_or_deep_ad_is_cut_to_what_can_be_read(form, tmp_path):
    deep = []
    for _ in range(5000):
        deep = [deep]
    many = {f"A{index}": "\x01" * 8000 for index in range(500)}
    ads = [
        {"Deep": deep},
        many,
        {"Long": [{"a": ""}] * 200_000},
        {name: {"expr": "1" + "+a" * 50} for name in many},
    ]
    assert_read_as_written([Event("job_ad", MOMENT, ad) for ad in ads], form, tmp_path)
