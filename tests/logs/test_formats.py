import json
import subprocess
import sys

import pytest
from logs.samples import BODIES, entry, events_in, htcondor_reads, recorded, zone  # noqa: F401

from jobyard import host
from jobyard.logs.formats import FORMS, format_event
from jobyard.model.events import iso_time

EXIT_3 = {"TerminatedNormally": True, "ReturnValue": 3}
SIGNAL_9 = {"TerminatedNormally": False, "TerminatedBySignal": 9}


def event(kind, attrs, **more):
    head = {"cursor": "c", "time": "2026-12-25T05:31:17.920Z", "source": "yard", "job": "7.0"}
    return {**head, "type": kind, "owner": host.user_name(), "attrs": attrs, **more}


def followed(data):
    return [
        event(e.type, e.attrs, job=f"{e.cluster}.{e.proc}", time=iso_time(e.time)) for e in events_in(data)
    ]


@pytest.mark.parametrize(
    ("given", "line"),
    [
        (event("submit", {}), "7.0       submit"),
        (event("execute", {"ExecuteHost": "<10.0.0.1:9618?a=b>"}), "7.0       execute    on 10.0.0.1:9618"),
        (event("terminate", EXIT_3), "7.0       terminate  exit code 3"),
        (
            event("evict", {"TerminatedAndRequeued": True, "Reason": "retry", **SIGNAL_9}),
            "7.0       evict      signal 9; retry",
        ),
        (
            event("hold", {"HoldReason": "why"}, owner="not-me", source="osg"),
            "7.0       hold       [not-me in osg] why",
        ),
        (
            event("abort", {"Reason": "a\n\x1b[2J\udcff\u202e"}),
            r"7.0       abort      a\n\x1b[2J\udcff\u202e",
        ),
    ],
)
def test_text(given, line):
    assert format_event(given, "text") == f"2026-12-25 05:31:17  {line}\n"


def test_text_has_local_time(zone):  # noqa: F811
    zone("EST5")
    assert format_event(event("submit", {}, time="2026-01-01T01:02:03.000Z"), "text").startswith(
        "2025-12-31 20:02:03"
    )


def test_json_is_one_line_of_ascii():
    given = event("hold", {"HoldReason": "zoë\n\u2028\udcff"})
    (line,) = format_event(given, "json").splitlines()
    assert line.isascii() and json.loads(line) == given


def test_htcondor_reads_the_condor_form(tmp_path):
    events = followed(recorded("default.log") + recorded("EventLog.2"))
    data = "".join(format_event(given, "condor") for given in events).encode()
    assert htcondor_reads(data, tmp_path) == [given["attrs"] for given in events]


@pytest.mark.parametrize(
    ("kind", "attrs", "tail"),
    [
        ("submit", {}, "1;0"),
        ("execute", {}, "2;0"),
        ("evict", {"TerminatedAndRequeued": True, **EXIT_3}, "1;0"),
        ("terminate", EXIT_3, "8;3"),
        ("terminate", SIGNAL_9, "4;0"),
        ("terminate", {"TerminatedNormally": True}, "4;0"),
        ("abort", {}, "4;0"),
        ("hold", {}, None),
        ("post_script", EXIT_3, None),
    ],
)
def test_seg(kind, attrs, tail):
    assert format_event(event(kind, attrs), "seg") == (f"001;1798176677;7.0;{tail}\n" if tail else "")


@pytest.mark.parametrize("form", FORMS)
def test_any_event_can_be_formatted(form):
    for given in followed(b"".join(entry(*sample) for sample in BODIES)):
        for attrs in (given["attrs"], {}, {name: ["\x1b"] for name in given["attrs"]}):
            text = format_event(given | {"attrs": attrs}, form)
            assert (text.endswith("\n") or (form, text) == ("seg", "")) and "\x1b" not in text


def test_formatting_loads_no_parser_or_writer():
    script = "import sys, jobyard.logs.formats; print(*sys.modules)"
    loaded = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert not {"jobyard.classad", "jobyard.logs.parse", "jobyard.logs.render"} & set(loaded.split())
