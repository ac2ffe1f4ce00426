import json
import random

import pytest
from logs.samples import BODIES, BYTES, EXITED, RECORDED_AT, TIMES, entry, events_in, recorded, zone  # noqa: F401

from jobyard.logs.parse import LARGEST_EVENT, Damage, Logged, parse
from jobyard.logs.render import LOG_FORMS, render
from jobyard.model.events import Event

FORMS = ["default.log", "iso-utc.log", "legacy.log", "xml.log", "json.log"]
TERMINATE = entry(5, f"Job terminated.\n{EXITED}\n{TIMES}\n{BYTES}", "001.000")
HOLD = entry(12, "Job was held.\n\ta reason\n\tCode 1 Subcode 0", "002.000")
POSING = "009 (003.000.000) 2026-03-04 05:06:07 Job was aborted."


def fed(data, sizes):
    """As a follower would, when the bytes arrive in pieces of these sizes."""
    found, offset, arrived = [], 0, 0
    while arrived < len(data):
        arrived += next(sizes)
        items, consumed = parse(data[offset:arrived], offset, RECORDED_AT)
        found += items
        offset += consumed
    return found


def whole(data):
    found, consumed = parse(data, 0, RECORDED_AT)
    ends = [0, *(item.end for item in found)]
    assert ends[-1] == consumed and ends == sorted(set(ends))
    assert all(
        item.start == start for item, start in zip(found, ends, strict=False) if isinstance(item, Damage)
    )
    return found


def kinds(found):
    return [item.type if isinstance(item, Logged) else "damage" for item in found]


def logged(found):
    return [item for item in found if isinstance(item, Logged)]


def one_of_each(name):
    data, start, by_type = recorded(name), 0, {}
    for event in events_in(data):
        by_type[event.type], start = data[start : event.end], event.end
    return by_type


@pytest.mark.parametrize("line_end", [b"\n", b"\r\n"])
@pytest.mark.parametrize("name", FORMS)
def test_a_cut_at_any_byte_changes_nothing(name, line_end):
    data = b"\xef\xbb\xbf" + b"".join(one_of_each(name).values()).replace(b"\n", line_end)
    assert fed(data, iter(lambda: 1, None)) == events_in(data)


@pytest.mark.parametrize("name", FORMS)
def test_an_event_torn_at_any_byte_is_damage_and_the_next_is_read(name):
    pieces = one_of_each(name)
    for torn, following in [
        ("terminate", "hold"),
        ("terminate", "continue"),
        ("hold", "abort"),
        ("execute", "terminate"),
    ]:
        (wanted,) = events_in(pieces[following])
        for length in range(1, len(pieces[torn])):
            damage, event = whole(pieces[torn][:length] + pieces[following])
            assert (damage[:2], event[:5]) == ((0, length), wanted[:5])


def test_no_torn_event_hides_an_end():
    for number, body in BODIES:
        torn = entry(number, body)
        if number == 21:  # its lines may all be a user's
            continue
        for length in range(1, len(torn), 3):
            assert kinds(whole(torn[:length] + TERMINATE)) == ["damage", "terminate"], torn[:length]


@pytest.mark.parametrize("first", LOG_FORMS)
@pytest.mark.parametrize("second", LOG_FORMS)
def test_a_torn_event_may_be_followed_by_another_form(first, second):
    torn = render(1, 0, Event("terminate", 1e9, {"TerminatedNormally": True, "ReturnValue": 0}), first)
    following = render(2, 0, Event("hold", 1e9, {}), second)
    for length in range(1, len(torn), 7):
        assert kinds(whole(torn[:length] * 2 + following)) == ["damage", "hold"]


@pytest.mark.parametrize(
    "broken",
    [
        b"\0" * 5000,
        b"Segmentation fault\n",
        b"...\n...\n",
        TERMINATE[:60] + b"\0" * 10 + TERMINATE[70:],
        TERMINATE.replace(b"2026-03", b"2026-13"),
        TERMINATE.replace(b"value 3)", b"value "),
        TERMINATE[:130] + b"\n...\n",
        entry(5, "Job terminated."),
        TERMINATE[: TERMINATE.index(b"Run Local Usage")] + b"Run Local Usage\n...\n",
        entry(5, "Job was held."),
        entry(9, "Job was abo"),
        entry(9, "Job was aborted.\n\twhy\ngarbage"),
        b'{\n  "EventTypeNumber": 5, "Cluster": 1, "Proc": 0, "EventTime": "2026-01-02T03:04:05"\n}\n',
        b'{\n  "EventTypeNumber": 9, "Cluster": "x", "Proc": 0, "EventTime": "2026-01-02T03:04:05"\n}\n',
        b'{\n  "EventTypeNumber": 9, "Cluster": 1, "Proc": 0, "EventTime": "0001-01-01T00:00:00"\n}\n',
        b'{\n  "a": ' + b"[" * 100_000 + b"\n}\n",
        b"<c>\n" + b'<a n="a"><c>' * 10_000 + b"\n</c>\n",
    ],
    ids=range(17),
)
def test_damage_is_skipped_and_is_never_an_end(broken):
    found = whole(HOLD + broken + HOLD)
    assert kinds(found) == ["hold", "damage", "hold"]
    assert found[1].end == len(HOLD + broken)


@pytest.mark.parametrize(
    ("number", "body"),
    [
        (0, "Job submitted from host: h\n    {0}\n    {0}"),
        (1, 'Job executing on host: h\n\tNote = "{}"\n\tCpus = 1'),
        (
            4,
            "Job was evicted.\n\t(0) CPU times\n"
            + "\n".join(TIMES.split("\n")[:2] + BYTES.split("\n")[:2])
            + "\n\t{}",
        ),
        (5, "Job terminated.\n\t(0) Abnormal termination (signal 6)\n\t(1) Corefile in: {}\n" + TIMES),
        (8, "{}"),
        (12, "Job was held.\n\t{}\n\tCode 1 Subcode 0"),
        (13, "Job was released.\n\t{}"),
        (21, "Error from starter on h:\n\t{}\n\tvia condor_rm"),
        (28, 'Job ad information event triggered.\nNote = "{}"'),
        (33, 'Changing job attribute Note from 1 to "{}"'),
    ],
)
def test_a_users_text_cannot_pose_as_an_event(number, body):
    (event,) = events_in(entry(number, body.format(POSING)))
    assert event.attrs["EventTypeNumber"] == number and POSING in json.dumps(event.attrs)


def test_nor_can_it_end_a_job_when_its_own_event_is_damaged():
    hold = entry(12, f"Job was held.\n\t{POSING}\n\tCode 1 Subcode 0")
    for length in range(1, hold.index(POSING.encode())):
        assert kinds(whole(b"\0" * length + hold[length:])) == ["damage"]
    for length in range(1, len(hold)):
        assert kinds(whole(hold[:length] + HOLD)) == ["damage", "hold"]


@pytest.mark.parametrize(
    "unit",
    [
        b"\0",
        b"\n",
        b"x",
        b"(",
        b"{",
        b"\n{",
        b"\n<c>",
        b'{"',
        b'"\\/Expr(',
        b"<?",
        b"\n}",
        TERMINATE[:38],
        b"\n...\n",
    ],
)
def test_megabytes_without_an_event_are_skipped_in_bounded_memory(unit):
    """Time that grew faster than the size would also run into the test's limit."""
    junk = unit * ((20_000 if unit in (b"\n}", b"\n...\n") else 5 * LARGEST_EVENT // 2) // len(unit))
    assert len(junk) - parse(junk, 0, 0)[1] <= LARGEST_EVENT
    for last in (HOLD, render(2, 0, Event("hold", 1e9, {}), "json")):
        data = junk + b"\n" + last
        for found in (whole(data), fed(data, iter(lambda: LARGEST_EVENT // 2 + 1, None))):
            assert kinds(logged(found)) == ["hold"]


def test_an_event_beyond_the_limit_is_damage():
    large = entry(9, "Job was aborted.\n\t" + "x" * LARGEST_EVENT)
    assert kinds(whole(large + HOLD)) == ["damage", "hold"]
    assert kinds(whole(large.replace(b"x" * 100, b"", 1) + HOLD)) == ["abort", "hold"]


@pytest.mark.parametrize("name", FORMS)
def test_random_damage_costs_only_the_events_that_it_touches(name):
    chance, data = random.Random(name), recorded(name)
    events = events_in(data)
    for _ in range(60):
        start = chance.randrange(len(data))
        stop = min(start + chance.choice([1, 5, 300]), len(data))
        filling = chance.choice(
            [b"\0" * 300, chance.randbytes(300), bytes(chance.choices(b'\n\t"\\{}<>/.09 ', k=300))]
        )
        damaged = data[:start] + filling[: stop - start] + data[stop:]
        found = logged(whole(damaged))
        assert logged(fed(damaged, iter(lambda: chance.randrange(1, 3000), None))) == found
        starts = [0, *(event.end for event in events)]
        assert all(e in found for e, at in zip(events, starts, strict=False) if e.end <= start or at >= stop)
        for event in found:
            json.dumps(event.attrs, allow_nan=False)
