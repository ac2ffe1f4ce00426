import base64
import hashlib
import hmac
import json
import ssl
import subprocess
from concurrent.futures import ThreadPoolExecutor

import pytest
from harness import until
from sinks.receivers import AWKWARD, Webhook, event, events, failure


@pytest.fixture
def hook(webhook, make_sink):
    return lambda *lines: make_sink("webhook", f'url = "{webhook.url}/s3cr?key=s3cr"', *lines)


def test_each_event_is_one_signed_request(webhook, hook, tmp_path):
    (tmp_path / "key").write_bytes(b"\xef\xbb\xbfs3cret\r\n")
    sent = [event(0), event(1, "hold", HoldReason=AWKWARD)]
    hook('secret_file = "key"', 'token = "s3cr"', 'headers = { X-Team = "gpu", user-agent = "u" }').deliver(
        sent
    )
    assert webhook.events() == sent
    for path, headers, body in webhook.requests:
        assert path == "/s3cr?key=s3cr"
        assert (
            headers["X-Jobyard-Signature"]
            == "sha256=" + hmac.new(b"s3cret", body, hashlib.sha256).hexdigest()
        )
        assert (headers["Authorization"], headers["X-Team"]) == ("Bearer s3cr", "gpu")
        assert (headers["Content-Type"], headers.get_all("User-Agent")) == ("application/json", ["u"])


def test_a_batch_can_be_one_array(webhook, hook):
    hook('body = "array"').deliver(events(3))
    assert webhook.events() == [events(3)]


def test_a_url_file_is_read_at_each_delivery_and_may_hold_a_login(webhook, make_sink, tmp_path):
    sink = make_sink("webhook", 'url_file = "url"')
    assert "No such file" in failure(sink, events(1))
    for text, cause in (("s3cr", "must begin https://"), ("s3cr\ns3cr", "one line"), ("", "one line")):
        (tmp_path / "url").write_text(text)
        assert cause in failure(sink, events(1))
    (tmp_path / "url").write_text(webhook.url.replace("//", "//ada:s3cr%2F@") + "\n")
    webhook.answers = [401]
    assert failure(sink, events(1)) == f"{webhook.url} answered 401 Unauthorized"
    assert webhook.requests[0].headers["Authorization"] == "Basic " + base64.b64encode(b"ada:s3cr/").decode()


@pytest.mark.parametrize(
    ("answer", "cause"),
    [
        (503, "answered 503 Service Unavailable"),
        (307, "redirects are not followed"),
        (lambda handler: handler.wfile.write(b"s3cr\r\n\r\n"), "not HTTP"),
    ],
)
def test_a_retry_goes_on_from_the_failure(webhook, hook, answer, cause):
    sink = hook()
    webhook.answers = [200, 204, answer]
    assert cause in failure(sink, events(4))
    sink.deliver(events(5))
    assert webhook.events() == events(5)
    assert {request.path for request in webhook.requests} == {"/s3cr?key=s3cr"}


@pytest.mark.parametrize("rest", [b"Content-Length: 0\r\n\r\n", b"\r\nok", b"Content-Length: 9\r\n\r\ncut"])
def test_a_server_may_hang_up_after_each_reply(webhook, hook, rest):
    webhook.usual_answer = lambda handler: handler.wfile.write(b"HTTP/1.1 200 OK\r\n" + rest)
    hook().deliver(events(4))
    assert [json.loads(request.body) for request in webhook.requests] == events(4)


@pytest.mark.parametrize("start", [b"", b"HTTP/1.1 500 "])
def test_a_reply_that_trickles_meets_the_deadline(webhook, hook, start):
    def trickle(handler):
        handler.wfile.write(start)
        while not webhook.is_closing.wait(0.1):
            handler.wfile.write(b"x")

    webhook.answers = [trickle]
    sink = hook("timeout = 1")
    assert ("answered 500" if start else "did not answer within 1s") in failure(sink, events(1))
    sink.deliver(events(1))
    assert webhook.events() == events(1)


def test_close_ends_a_delivery(webhook, hook):
    webhook.usual_answer = webhook.hang
    sink = hook('timeout = "1h"')
    with ThreadPoolExecutor() as pool:
        delivery = pool.submit(failure, sink, events(1))
        until(lambda: webhook.requests)
        sink.close()
        assert delivery.result(10)
    assert failure(sink, events(1)) == "the sink is closed"


@pytest.mark.tools
def test_https_trusts_only_known_certificates(make_sink, closing, tmp_path):
    make = "openssl req -x509 -newkey ed25519 -nodes -keyout key.pem -out ca.pem -subj /CN=test -addext"
    subprocess.run(
        [*make.split(), "subjectAltName=IP:127.0.0.1"], cwd=tmp_path, check=True, capture_output=True
    )
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(tmp_path / "ca.pem", tmp_path / "key.pem")
    server = closing(Webhook(tls))
    url = f'url = "{server.url}"'
    assert "certificate verify failed" in failure(make_sink("webhook", url), events(1))
    assert "no certificate" in failure(make_sink("webhook", url, 'ca_file = "key.pem"'), events(1))
    make_sink("webhook", url, 'ca_file = "ca.pem"').deliver(events(3))
    assert server.events() == events(3)
