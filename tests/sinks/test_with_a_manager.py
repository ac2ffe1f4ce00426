import json
import socket

import pytest
from harness import is_alive, kill, lines_of, until
from sinks.receivers import Syslog, Webhook

HANG = "sleep 600 & echo $! $$ >pids.new; mv pids.new pids; wait"


def configure(yard, **sinks):
    sections = [
        f"[sinks.{name}]\n" + "".join(f"{key} = {json.dumps(value)}\n" for key, value in settings.items())
        for name, settings in sinks.items()
    ]
    yard.configure("gpus = []\n" + "".join(sections))


def hook(server, **more):
    return {"kind": "webhook", "url": f"{server.url}/s3cr", **more}


def run(yard, script="true", *options):
    """Runs jobs to their end, and gives all the yard's events."""
    yard("wait", yard.sh(script, *options), code=None)
    return [json.loads(line) for line in yard("events", "--json").stdout.splitlines()]


def health(yard, name):
    return next((each for each in yard.json("list", "consumers") if each["name"] == f"sink:{name}"), {})


def hung_pids(yard):
    return list(map(int, until(lambda: lines_of(yard.home / "pids"))[0].split()))


def test_each_kind_gets_every_event(closing, webhook, tmp_path_factory, yard):
    syslog = closing(Syslog(tmp_path_factory.mktemp("s") / "log", socket.SOCK_DGRAM))
    configure(
        yard,
        log={"kind": "syslog", "address": syslog.address},
        hook=hook(webhook),
        file={"kind": "command", "command": ["tee", "-a", "got"], "batch": 4},
    )
    stored = run(yard, "true", "--count", 5)
    assert [each["type"] for each in stored].count("terminate") == 5
    until(lambda: min(map(len, (syslog.lines, webhook.accepted, lines_of(yard.home / "got")))) >= len(stored))
    assert syslog.events() == webhook.events() == list(map(json.loads, lines_of(yard.home / "got"))) == stored


@pytest.mark.tools
def test_a_broker_gets_every_event(rabbit, yard):
    with rabbit.channel() as channel:
        channel.queue_declare("yard")
    configure(yard, bus={"kind": "amqp", "url": rabbit.url, "queue": "yard"})
    stored, got = run(yard, "true", "--count", 5), []
    until(lambda: got.extend(rabbit.events("yard")) or len(got) >= len(stored))
    assert got == stored


def test_where_and_from_choose_the_events(closing, yard):
    old, new, failures = (closing(Webhook()) for _ in range(3))
    before = run(yard, "exit 1")
    configure(
        yard,
        old=hook(old, **{"from": "oldest"}),
        new=hook(new),
        failures=hook(failures, where="ReturnValue > 0", **{"from": "oldest"}),
    )
    run(yard)
    stored = run(yard, "exit 2")
    until(lambda: all(stored[-1] in server.events() for server in (old, new, failures)))
    assert (old.events(), new.events()) == (stored, stored[len(before) :])
    assert [(each["job"], each["type"]) for each in failures.events()] == [
        ("1.0", "terminate"),
        ("3.0", "terminate"),
    ]


def test_a_sink_can_take_an_attached_source(closing, yard):
    theirs, both = closing(Webhook()), closing(Webhook())
    configure(yard, theirs=hook(theirs, source="pool"), both=hook(both, source="all"))
    (yard.work / "pool.log").write_text(
        "009 (042.000.000) 2026-01-02 03:04:05 Job was aborted.\n\tno need\n...\n"
    )
    yard("attach", "pool", "--logs", "pool.log")
    until(theirs.events)
    last = run(yard)[-1]
    until(lambda: last in both.events())
    assert [(each["source"], each["job"], each["type"]) for each in theirs.events()] == [
        ("pool", "42.0", "abort")
    ]
    assert [each["source"] for each in both.events()] == ["pool", "yard", "yard", "yard"]


def test_a_receiver_that_was_down_misses_nothing(closing, yard):
    server = closing(Webhook(is_up=False))
    configure(yard, hook=hook(server))
    stored = run(yard, "true", "--count", 3)
    until(lambda: "Connection refused" in str(health(yard, "hook")))
    server.come_up()
    until(lambda: len(server.accepted) >= len(stored))
    assert server.events() == stored
    until(lambda: "refused" not in str(health(yard, "hook")))
    assert "s3cr" not in (yard.home / "manager.log").read_text()


def test_a_killed_manager_loses_nothing(webhook, yard):
    webhook.answers = [200] * 12 + [webhook.hang]
    configure(yard, hook=hook(webhook, batch=5, timeout="1h"))
    stored = run(yard, "true", "--count", 10)
    until(lambda: len(webhook.requests) == 13)
    kill(yard.manager_pid())
    yard("daemon", "start")
    until(lambda: stored[-1] in webhook.events())
    assert list({each["cursor"]: each for each in webhook.events()}.values()) == stored
    assert len(webhook.accepted) < len(stored) + 5  # only the batch in flight may come again


@pytest.mark.parametrize("ending", ["SIGKILL", "stop", "removal"])
def test_a_hung_sink_holds_up_nothing_and_leaves_no_process(webhook, yard, ending):
    configure(
        yard, hung={"kind": "command", "command": ["sh", "-c", HANG], "timeout": "1h"}, hook=hook(webhook)
    )
    run(yard)
    pids = hung_pids(yard)
    stored = run(yard, "true", "--count", 20)
    until(lambda: webhook.events() == stored)
    assert all(map(is_alive, pids))
    if ending == "SIGKILL":
        kill(yard.manager_pid())
    elif ending == "stop":
        yard("daemon", "stop")
    else:
        configure(yard, hook=hook(webhook))
        run(yard)
    until(lambda: not any(map(is_alive, pids)))


def test_a_mended_sink_goes_on_from_where_it_was(closing, webhook, yard):
    configure(yard, hook=hook(closing(Webhook(is_up=False))))
    run(yard)
    configure(yard, hook=hook(webhook))
    stored = run(yard)
    until(lambda: webhook.events() == stored)


def test_mail_tells_only_of_what_was_asked(sendmail, yard):
    lines = "executable = /bin/sh\narguments = \"-c 'exit $(code)'\"\nnotification = error\n"
    yard.submit(lines + "notify_user = ada@example.org\nbatch_name = fit\nqueue code in (0 3 0)")
    (message,) = until(sendmail.messages)
    assert message["Subject"] == "[jobyard] Job 1.1 (fit) exited with code 3"
    assert "exit 3" in message.get_content()
    assert sendmail.arguments() == [["-i", "ada@example.org"]]


def test_a_sweep_is_no_mail_storm(sendmail, yard):
    yard("wait", yard.submit("executable = /bin/true\nnotification = complete\nqueue 300"))

    def jobs_told():
        words = [message["Subject"].split()[1] for message in sendmail.messages()]
        return sum(1 if word == "Job" else int(word) for word in words)

    until(lambda: jobs_told() == 300, 60)
    assert len(sendmail.messages()) <= 5


def test_mail_outlasts_a_busy_sendmail_and_a_killed_manager(sendmail, yard):
    sendmail.first("touch tried; exit 75")
    yard.submit("executable = /bin/true\nnotification = complete\nqueue")
    until((sendmail.directory / "tried").exists)
    kill(yard.manager_pid())
    sendmail.first("")
    yard("daemon", "start")
    (message,) = until(sendmail.messages, 60)
    assert message["Subject"] == "[jobyard] Job 1.0 exited with code 0"


def test_mail_that_is_refused_leaves_a_notice(sendmail, yard):
    sendmail.first("echo no such user >&2; exit 67")
    yard.submit("executable = /bin/true\nnotification = complete\nnotify_user = bo\nqueue")
    until(lambda: "mailed to bo" in (told := yard("events").stderr) and "no such user" in told)
