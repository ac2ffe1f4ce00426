import json
import time

import pytest
from logs.samples import (
    BODIES,
    EXITED,
    RECORDED,
    TIMES,
    entry,
    events_in,
    htcondor_reads,
    recorded,
    typed,
    zone,  # noqa: F401
)

from jobyard.logs.parse import parse
from jobyard.model.events import TYPE_NUMBERS, iso_time, seconds_of


def without_offsets(events):
    return [event[:5] for event in events]


@pytest.mark.parametrize("name", RECORDED)
def test_recordings_give_what_htcondor_read(name):
    expected = [json.loads(line) for line in recorded(name + ".events.jsonl").splitlines()]
    for event, wanted in zip(events_in(recorded(name)), expected, strict=True):
        head = {"cluster": event.cluster, "proc": event.proc, "timestamp": int(event.time)}
        assert typed({**head, "type": TYPE_NUMBERS[event.type], "ad": event.attrs}) == typed(wanted)


@pytest.mark.parametrize(("number", "body"), BODIES, ids=[str(number) for number, _ in BODIES])
def test_every_type_gives_what_htcondor_reads(number, body, tmp_path):
    (event,) = events_in(entry(number, body))
    assert typed([event.attrs]) == typed(htcondor_reads(entry(number, body), tmp_path))


def test_every_type_of_htcondors_has_a_name():
    import htcondor2

    assert sorted(TYPE_NUMBERS.values()) == sorted(map(int, htcondor2.JobEventType))


def test_an_unknown_type_is_passed_on_with_all_its_lines():
    (event,) = events_in(entry(999, "News\n\tCount = 3\n    Contact: somewhere"))
    assert (event.type, event.attrs["EventTypeNumber"], event.attrs["Count"]) == ("unknown", 999, 3)
    assert (event.attrs["EventHead"], event.attrs["EventPayloadLines"]) == ("News", "    Contact: somewhere")


@pytest.mark.parametrize(
    ("number", "body", "wanted"),
    [
        (33, "Setting job attribute Note to 1 + 2", {"Attribute": "Note", "Value": "1 + 2"}),
        (33, 'Changing job attribute Note from "up to me" to "up to you"', {"Value": '"up to you"'}),
        (42, "\n\tReservation UUID: u", {"UUID": "u"}),
        (5, f"Job terminated.\n{EXITED}", {"ReturnValue": 3}),
        (
            5,
            f"Job terminated.\n{EXITED}\n{TIMES}\n\t123456789  -  Run Bytes Sent By Job",
            {"SentBytes": 123456789},
        ),
        (28, "Job ad information event triggered.\nRank = Memory*2", {"Rank": {"expr": "Memory * 2"}}),
    ],
)
def test_what_htcondors_reader_loses_is_kept(number, body, wanted):
    assert events_in(entry(number, body))[0].attrs.items() >= wanted.items()


@pytest.mark.parametrize("name", ["default.log", "legacy.log", "xml.log", "json.log"])
def test_crlf_and_a_bom_change_nothing(name):
    data = recorded(name)
    saved = b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n")
    assert without_offsets(events_in(saved)) == without_offsets(events_in(data))


def test_forms_may_be_mixed_and_have_preambles():
    xml_head = b'<?xml version="1.0"?>\n<!DOCTYPE classads SYSTEM "classads.dtd">\n<classads>\n'
    text, xml, as_json = map(recorded, ("default.log", "xml.log", "json.log"))
    mixed = xml_head + xml + b"</classads>\n\n" + as_json + b"\n\xef\xbb\xbf" + text
    assert without_offsets(events_in(mixed)) == without_offsets(events_in(xml + as_json + text))
    assert len(events_in(mixed)) == sum(len(events_in(part)) for part in (text, xml, as_json))


def test_ads_on_one_line():
    as_json = b'{"EventTypeNumber": 9, "Cluster": 1, "Proc": 0, "EventTime": "2026-01-02T03:04:05Z"}\n'
    xml = b'<c><a n="EventTypeNumber"><i>9</i></a><a n="EventTime"><s>2026-01-02T03:04:05</s></a></c>\n'
    assert [event.type for event in events_in(b"\xef\xbb\xbf" + as_json + xml + as_json)] == ["abort"] * 3


def test_bytes_that_are_not_utf8_are_kept_and_offsets_stay_true():
    first = entry(9, "Job was aborted.\n\tzoë X").replace(b"X", b"\xff")
    found, _ = parse(first + first, 100, 0)
    assert [event.end for event in found] == [100 + len(first), 100 + 2 * len(first)]
    assert json.loads(json.dumps(found[0].attrs))["Reason"] == "zoë \udcff"


@pytest.mark.parametrize(
    ("moment", "written", "wanted"),
    [
        ("12/31 23:59:59", "2027-01-01T00:00:10Z", "2026-12-31T23:59:59.000Z"),
        ("01/01 00:30:00", "2026-12-31T23:50:00Z", "2027-01-01T00:30:00.000Z"),
        ("06/01 12:00:00.250", "2019-07-01T00:00:00Z", "2019-06-01T12:00:00.250Z"),
        ("02/29 12:00:00", "2027-01-01T00:00:00Z", "2024-02-29T12:00:00.000Z"),
        ("06/01 12:00:00", "1970-01-01T00:00:00Z", "1970-06-01T12:00:00.000Z"),
    ],
)
def test_a_date_without_a_year_is_not_after_the_last_write(moment, written, wanted):
    (event,) = events_in(entry(11, "Job was unsuspended.", moment=moment), seconds_of(written))
    assert iso_time(event.time) == wanted


@pytest.mark.parametrize(
    ("moment", "wanted"),
    [
        ("2026-07-01 12:00:00", "2026-07-01T17:00:00.000Z"),
        ("2026-01-01 12:00:00.120", "2026-01-01T18:00:00.120Z"),
        ("2026-07-01 12:00:00.999Z", "2026-07-01T12:00:00.999Z"),
    ],
)
def test_times_are_local_unless_they_end_in_z(moment, wanted, zone, tmp_path):  # noqa: F811
    zone("CST6CDT,M3.2.0,M11.1.0")
    data = entry(11, "Job was unsuspended.", moment=moment)
    (event,) = events_in(data)
    assert iso_time(event.time) == wanted
    assert [event.attrs] == htcondor_reads(data, tmp_path)


def test_iso_time_is_exact_to_the_millisecond():
    for count in range(0, 200_000, 37):
        seconds = 1798176677 + count / 1000
        wanted = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(seconds)) + f".{count % 1000:03}Z"
        assert iso_time(seconds) == wanted == iso_time(seconds_of(wanted))
