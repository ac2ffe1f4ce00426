import socket
import sys
from concurrent.futures import ThreadPoolExecutor

import psutil
import pytest
from sinks.rabbit import PASSWORD
from sinks.receivers import AWKWARD, event, events, failure


@pytest.fixture
def amqp(rabbit, make_sink):
    return lambda *lines: make_sink("amqp", f'url = "{rabbit.url}"', *lines)


@pytest.mark.tools
def test_events_arrive_in_order_as_persistent_messages(rabbit, amqp):
    sent = [*events(300), event(300, "hold", HoldReason=AWKWARD)]
    sink = amqp('queue = "ordered"')
    sink.deliver(sent[:100])
    sink.deliver(sent[100:])
    taken = rabbit.take("ordered")
    assert [body for _, _, body in taken] == sent
    last = taken[-1][1]
    assert (last.delivery_mode, last.message_id, last.type) == (2, "c300", "hold")
    sockets = [each for process in rabbit.processes() for each in process.net_connections()]
    assert {each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN} <= {"127.0.0.1", "::1"}


@pytest.mark.tools
def test_an_unroutable_event_is_kept_and_the_others_are_not_repeated(rabbit, amqp):
    sink, sent = amqp('exchange = "amq.topic"'), [event(0), event(1, "hold"), event(2)]
    with rabbit.channel() as channel:
        channel.queue_declare("routed")
        channel.queue_bind("routed", "amq.topic", "yard.terminate")
        assert "no queue for the routing key yard.hold" in failure(sink, sent)
        channel.queue_bind("routed", "amq.topic", "*.hold")
        sink.deliver(sent)
    assert [body["cursor"] for body in rabbit.events("routed")] == ["c0", "c2", "c1"]


@pytest.mark.tools
def test_a_queue_is_bound_to_the_exchange(rabbit, amqp):
    amqp('exchange = "amq.direct"', 'routing_key = "k"', 'queue = "bound"').deliver(events(2))
    assert [(key, body) for key, _, body in rabbit.take("bound")] == [("k", each) for each in events(2)]


@pytest.mark.tools
@pytest.mark.parametrize("kind", ["direct", "topic", "fanout"])
def test_a_queue_with_no_routing_key_gets_each_event_once(rabbit, amqp, kind):
    sent = [event(0), event(1, "hold")]
    amqp(f'exchange = "amq.{kind}"', f'queue = "all-{kind}"').deliver(sent)
    assert rabbit.events(f"all-{kind}") == sent
    with rabbit.channel() as channel:
        channel.queue_delete(f"all-{kind}")


@pytest.mark.tools
def test_a_full_queue_refuses_and_loses_nothing(rabbit, amqp):
    with rabbit.channel() as channel:
        channel.queue_declare("small", arguments={"x-max-length": 3, "x-overflow": "reject-publish"})
    sink = amqp('queue = "small"')
    assert "may be full" in failure(sink, events(5))
    first = rabbit.events("small")
    sink.deliver(events(5))
    assert first + rabbit.events("small") == events(5)


@pytest.mark.tools
def test_a_deleted_queue_is_made_again(rabbit, amqp):
    sink = amqp('queue = "deleted"')
    sink.deliver(events(1))
    with rabbit.channel() as channel:
        channel.queue_delete("deleted")
    assert "no queue" in failure(sink, events(1, 1))
    sink.deliver(events(1, 1))
    assert rabbit.events("deleted") == events(1, 1)


@pytest.mark.tools
def test_refusals_give_the_brokers_reason(rabbit, amqp, make_sink, tmp_path):
    assert "no exchange 'absent'" in failure(amqp('exchange = "absent"'), events(1))
    assert "vhost other" in failure(
        make_sink("amqp", f'url = "{rabbit.url}/other"', 'queue = "q"'), events(1)
    )
    (tmp_path / "password").write_text("s3cr-wrong\n")
    sink = amqp('password_file = "password"', 'queue = "login"')
    assert "ACCESS_REFUSED" in failure(sink, events(1))
    (tmp_path / "password").write_text(PASSWORD + "\n")
    sink.deliver(events(1))
    assert rabbit.events("login") == events(1)


@pytest.mark.tools
def test_a_frozen_broker_meets_the_deadline(rabbit, amqp):
    sink = amqp('queue = "frozen"', "timeout = 1")
    sink.deliver(events(1))
    with rabbit.frozen():
        assert "did not answer within 1s" in failure(sink, events(1, 1))
    sink.deliver(events(1, 1))
    assert {body["cursor"] for body in rabbit.events("frozen")} == {"c0", "c1"}


@pytest.mark.tools
def test_what_was_confirmed_survives_a_killed_broker(rabbit, amqp):
    busy, idle = amqp('queue = "durable"'), amqp('queue = "durable"')
    busy.deliver(events(5))
    idle.deliver(events(5, 5))
    rabbit.kill()
    try:
        assert "Connection refused" in failure(busy, events(5, 10))
    finally:
        rabbit.start()
    busy.deliver(events(5, 10))
    idle.deliver(events(5, 15))  # its connection died unseen, and that costs no failure
    assert rabbit.events("durable") == events(20)


def test_a_silent_port_meets_the_deadline_or_a_close(make_sink, closing):
    listener = closing(socket.create_server(("127.0.0.1", 0)))
    lines = f'url = "amqp://127.0.0.1:{listener.getsockname()[1]}"', 'queue = "q"'
    sink = make_sink("amqp", *lines, 'timeout = "1h"')
    with ThreadPoolExecutor() as pool:
        delivery = pool.submit(failure, sink, events(1))
        with listener.accept()[0] as connection:
            assert connection.recv(4) == b"AMQP"
            sink.close()
            assert "closed" in delivery.result(10)
            connection.settimeout(10)
            connection.makefile("rb").read()  # returns only if the sink has let go
    assert "did not answer within 1s" in failure(make_sink("amqp", *lines, "timeout = 1"), events(1))


@pytest.mark.parametrize("scheme", ["amqp", "amqps"])
def test_a_port_that_speaks_something_else(make_sink, closing, scheme):
    listener = closing(socket.create_server(("127.0.0.1", 0)))
    url = f"{scheme}://127.0.0.1:{listener.getsockname()[1]}"
    with ThreadPoolExecutor() as pool:
        delivery = pool.submit(failure, make_sink("amqp", f'url = "{url}"', 'queue = "q"'), events(1))
        with listener.accept()[0] as connection:
            connection.recv(9999)
            connection.sendall(b"HTTP/1.1 400 Bad Request\r\n\r\n")
        assert delivery.result(10).startswith(f"cannot send to {url}: ")


def test_without_pika_it_says_what_to_install(make_sink, closing, monkeypatch):
    port = closing(socket.create_server(("127.0.0.1", 0))).getsockname()[1]
    monkeypatch.setitem(sys.modules, "pika", None)
    monkeypatch.delitem(sys.modules, "jobyard.sinks.broker", raising=False)
    sink = make_sink("amqp", f'url = "amqp://127.0.0.1:{port}"', 'queue = "q"')
    assert "pip install 'pika<2'" in failure(sink, events(1))
