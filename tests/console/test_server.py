"""The console's server, without a browser."""

import os
import re
import signal
import socket
import stat
from pathlib import Path

import psutil
from console.serving import Console, next_news
from harness import HELD, kill, until


def test_nothing_is_shown_or_done_without_the_token(yard, console):
    yard.sh("true", "--hold", "--name", "private-name")
    opened = console.ask(f"/?token={console.token}", Authorization=None)
    cookie = opened.headers["Set-Cookie"].partition(";")[0]
    assert opened.status == 200 and console.token not in cookie
    assert console.ask("/", Authorization=None, Cookie=cookie).status == 200
    for page in ("/", "/?token=wrong", "/?token=%ff", "/?token="):
        assert console.ask(page, Authorization=None).status == 401

    requests = [
        ("/v1/jobs", None),
        ("/live", None),
        ("/tail/1.0/Out", None),
        ("/v1/actions/rm", {"all": True}),
    ]
    wrong = [None, "Bearer", "Bearer wrong", f"Bearer {console.token[:-1]}", "Bearer é", console.token]
    for path, body in requests:
        for authorization in wrong:
            # Other ports' servers get the cookie too, so it must not stand in for the token.
            answer = console.ask(path, body, Authorization=authorization, Cookie=cookie)
            assert (answer.status, answer.json()["error"]) == (401, "locked")
    assert yard.ad(1)["JobStatus"] == HELD
    assert b"private-name" in console.ask("/v1/jobs").body


def test_other_hosts_and_origins_are_refused_even_with_the_token(yard, console):
    yard.sh("true", "--hold")
    for host in ("rebound.invalid", f"localhost.invalid:{console.port}", "127.0.0.1@x.invalid", ""):
        for path in ("/v1/jobs", f"/?token={console.token}", "/static/main.js"):
            assert console.ask(path, Host=host).status == 403
    for origin in ("http://other.invalid", "null", "http://127.0.0.1:1", f"https://127.0.0.1:{console.port}"):
        assert console.ask("/v1/actions/rm", {"all": True}, Origin=origin).status == 403
        preflight = console.ask("/v1/actions/rm", method="OPTIONS", Origin=origin)
        assert preflight.status == 403 and "Access-Control-Allow-Origin" not in preflight.headers
    assert yard.ad(1)["JobStatus"] == HELD
    forwarded = {"Host": "localhost:8000", "Origin": "http://localhost:8000"}
    assert console.ask("/v1/actions/rm", {"all": True}, **forwarded).json()["changed"] == 1


def test_it_listens_on_loopback_and_passes_on_only_what_its_pages_use(yard, console):
    sockets = psutil.Process(console.process.pid).net_connections("inet")
    assert [each.laddr.ip for each in sockets if each.status == psutil.CONN_LISTEN] == ["127.0.0.1"]
    submission = {"clusters": [{"ad": {"Cmd": "/bin/true", "Iwd": "/"}}]}
    for path in ("submissions", "actions/edit", "actions/hold/../../submissions", "sources/attach"):
        assert console.ask(f"/v1/{path}", submission).status == 404
    for path in ("/static/../app.py", "/static/..%2Fapp.py", "/static/index.html", "/v1/jobs/1%0D%0AX:%20y"):
        assert console.ask(path).status in (400, 404)
    assert console.ask("/v1/actions/hold", {"reason": "x" * (1 << 20)}).status == 413
    assert console.ask("/v1/jobs/9.0").json()["error"] == "unknown-job"
    assert console.ask("/v1/jobs").json() == []
    assert b"caught-up" in console.ask("/v1/events?follow=true").body


def test_every_file_is_served_under_the_policy_and_names_no_other_site(console):
    found, seen = ["/"], set()
    while found:
        seen.add(path := found.pop())
        answer = console.ask(path)
        assert answer.status == 200, path
        assert answer.headers["Content-Security-Policy"].startswith("default-src 'none'; script-src 'self';")
        text = answer.body.decode().replace("http://www.w3.org/2000/svg", "")
        assert not re.search(r"https?://", text), path
        found += {f"/static/{name}" for name in re.findall(r'"(?:\.|/static)/([\w.]+)"', text)} - seen
    folder = Path(__file__).parents[2] / "src/jobyard/console/static"
    assert seen - {"/"} == {f"/static/{name}" for name in os.listdir(folder) if name != "index.html"}


def test_the_tail_of_a_large_output(yard, console):
    yard("run", "--wait", "--output", b"\xff.out", "--", "seq", 100_000)
    answer = console.ask("/tail/1.0/Out")
    whole = (yard.work / os.fsdecode(b"\xff.out")).read_bytes()
    assert (answer.body, answer.headers["Output-Size"]) == (whole[-128 * 1024 :], str(len(whole)))
    assert console.ask("/tail/1.0/Cmd").status == 400
    assert console.ask("/tail/2.0/Out").status == 404


def test_a_manager_that_died_is_started_and_one_that_was_stopped_is_not(yard, console):
    with console.connect("/live") as stream:
        next_news(stream, lambda away: away is None)
        yard("daemon", "stop")
        for _ in range(3):
            next_news(stream, lambda away: away and "has been stopped" in away)
        assert console.ask("/v1/actions/hold", {"all": True}).json()["error"] == "away"
        assert yard.manager_pid() is None
        yard("daemon", "start")
        next_news(stream, lambda away: away is None)

        kill(first := yard.manager_pid())
        next_news(stream, lambda away: away and "died" in away)
        next_news(stream, lambda away: away is None)
        assert yard.manager_pid() not in (None, first)


def test_it_stops_on_ctrl_c_with_a_page_open_and_the_manager_frozen(yard, console):
    manager = yard.manager_pid()
    with console.connect("/live") as stream, socket.create_connection(("127.0.0.1", console.port)) as waiting:
        next_news(stream, lambda away: away is None)
        os.kill(manager, signal.SIGSTOP)
        try:
            head = (
                f"GET /v1/jobs HTTP/1.1\r\nHost: localhost\r\nAuthorization: Bearer {console.token}\r\n\r\n"
            )
            waiting.sendall(head.encode())
            assert console.ask("/").status == 200
            console.process.send_signal(signal.SIGINT)
            assert console.process.wait(20) == 0
        finally:
            os.kill(manager, signal.SIGCONT)


def test_a_port_in_use_is_an_error(yard, console):
    refusal = yard("console", "--port", console.port, code=2)
    assert f"cannot listen on port {console.port}" in refusal.stderr and refusal.stdout == ""


def test_the_browser_gets_the_token_in_a_private_file(yard):
    opener = yard.work / "opener"
    opener.write_text('#!/bin/sh\necho "$1" > opened.part && mv opened.part opened\n')
    opener.chmod(0o755)
    console = Console(yard, "--port", 0, env={**yard.env, "BROWSER": str(opener)})
    until((yard.work / "opened").exists)
    file = Path((yard.work / "opened").read_text().strip().removeprefix("file://"))
    assert console.token not in str(file) and console.address in file.read_text()
    assert stat.S_IMODE(file.stat().st_mode) == 0o600
    console.stop()
    assert not file.exists()
