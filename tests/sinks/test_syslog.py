import re
import socket

import pytest
from harness import until
from sinks.receivers import AWKWARD, Syslog, event, events, failure, free_port


@pytest.fixture(params=["path datagram", "path stream", "port datagram", "port stream"])
def listen(request, tmp_path_factory, closing):
    """Starts a syslog, at the same place each time."""
    place = free_port() if "port" in request.param else tmp_path_factory.mktemp("s") / "log"
    return lambda: closing(
        Syslog(place, socket.SOCK_STREAM if "stream" in request.param else socket.SOCK_DGRAM)
    )


def test_one_line_an_event_whatever_users_wrote(listen, make_sink):
    syslog = listen()
    sent = [event(0), event(1, ReturnValue=3), event(2, "hold", HoldReason=AWKWARD)]
    sent.append(event(3, "notice", Message="lost") | {"job": None})
    make_sink("syslog", f'address = "{syslog.address}"', 'facility = "local3"', 'tag = "gpu"').deliver(sent)
    until(lambda: len(syslog.lines) >= 4)
    assert syslog.events() == sent
    local, remote = (
        rb"\w{3} [ \d]\d \d\d:\d\d:\d\d gpu\[\d+\]: ",
        rb"1 2026-12-25T05:31:17.120Z \S+ gpu - - - ",
    )
    form = rb"<(\d+)>" + (local if syslog.address.startswith("/") else remote) + rb"\{[ -~]+\}"
    assert [int(re.fullmatch(form, line)[1]) for line in syslog.lines] == [158, 156, 156, 156]


def test_a_huge_event_is_shortened_and_stays_json(listen, make_sink):
    syslog = listen()
    huge = event(0, "hold", HoldReason="é" * 100_000, Code=3, Big=list(range(9999)))
    make_sink("syslog", f'address = "{syslog.address}"').deliver([huge])
    (got,) = until(syslog.events)
    assert got == huge | {"attrs": {"HoldReason": "é" * 200, "Code": 3}, "truncated": True}
    assert len(syslog.lines[0]) <= 2048


def test_a_restart_loses_nothing(listen, make_sink):
    first = listen()
    sink = make_sink("syslog", f'address = "{first.address}"')
    sink.deliver(events(2))
    until(lambda: first.events() == events(2))
    first.close()
    second = listen()
    sink.deliver(events(2, 2))
    until(lambda: second.events() == events(2, 2))
    second.close()
    assert failure(sink, events(1, 4)) == f"cannot send to {first.address}: Connection refused"
    third = listen()
    sink.deliver(events(1, 4))
    until(lambda: third.events() == events(1, 4))


def test_a_stuck_syslog_meets_the_deadline_and_gets_no_repeats(make_sink, closing, tmp_path_factory):
    path = tmp_path_factory.mktemp("s") / "log"
    stuck = closing(socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM))
    stuck.bind(str(path))
    sink = make_sink("syslog", f'address = "{path}"', "timeout = 1")
    assert "did not answer within 1s" in failure(sink, events(5000))
    stuck.setblocking(False)
    taken = 0
    with pytest.raises(BlockingIOError):
        while stuck.recv(9999):
            taken += 1
    syslog = closing(Syslog(path, socket.SOCK_DGRAM))
    sink.deliver(events(5000))
    until(lambda: len(syslog.lines) >= 5000 - taken)
    assert taken and syslog.events() == events(5000)[taken:]
