import os

import pytest
from sinks.receivers import AWKWARD, event

from jobyard.clerk import mail
from jobyard.model.events import Event
from jobyard.model.job import Cluster, Gate, Job, State
from jobyard.model.notification import recipient
from jobyard.submit import read_submit_file

HAPPENINGS = {
    "start": ("execute", {}, {"NumJobStarts": 1}),
    "restart": ("execute", {}, {"NumJobStarts": 2}),
    "evict": ("evict", {}, {"ExitCode": 1}),
    "success": ("terminate", {}, {"ExitCode": 3, "JobSuccessExitCode": 3}),
    "failure": ("terminate", {}, {"ExitCode": 1}),
    "signal": ("terminate", {}, {"ExitSignal": 9}),
    "fault": ("hold", {"HoldReasonCode": 34}, {}),
    "hold": ("hold", {"HoldReasonCode": 1}, {}),
    "submitted-on-hold": ("hold", {"HoldReasonCode": 15}, {}),
    "remove": ("abort", {}, {}),
}


def item(number, kind="terminate", command="train --seed 1", batch="sweep", **attrs):
    return event(number, kind, **attrs) | {"command": command, "batch": batch}


@pytest.fixture
def read(tmp_path):
    def read_lines(lines):
        (tmp_path / "job.sub").write_text(f"executable = /bin/true\n{lines}\nqueue\n")
        return read_submit_file("job.sub", cwd=str(tmp_path), environ=os.environ, new_cluster_id=lambda: 1)

    return read_lines


@pytest.fixture
def no_sendmail(tmp_path, monkeypatch):
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.setattr("jobyard.config.sendmail.USUAL_DIRECTORIES", ())


@pytest.mark.parametrize(
    ("lines", "address", "mailed"),
    [
        ("", None, ""),
        ("notification = Never\nnotify_user = bo", None, ""),
        ("notification = Complete", "ada", "success failure signal"),
        ('notification = ERROR\nnotify_user = "bo@example.org"', "bo@example.org", "failure signal fault"),
        ("notification = always", "ada", "success failure signal fault hold remove"),
        ("notification = start", "ada", "start"),
    ],
)
def test_what_is_mailed_and_to_whom(sendmail, read, lines, address, mailed):
    result = read(lines)
    cluster = Cluster(1, {**next(iter(result.ads())), "Owner": "ada"}, Gate.OPEN, "")
    got = {
        name: recipient(Job(1 << 32, cluster, State.IDLE, job_attrs), Event(kind, 0, attrs))
        for name, (kind, attrs, job_attrs) in HAPPENINGS.items()
    }
    assert got == {name: address if name in mailed.split() else None for name in HAPPENINGS}
    assert result.warnings == []


def test_one_event(sendmail):
    mail.send("ada, bo@example.org", [item(0, "hold", HoldReason="out of memory")])
    (message,) = sendmail.messages()
    assert sendmail.arguments() == [["-i", "ada", "bo@example.org"]]
    assert message["Subject"] == "[jobyard] Job 7.0 (sweep) was held"
    assert "train --seed 1" in message.get_content() and "out of memory" in message.get_content()


def test_a_sweep_is_one_short_message_that_shows_the_failure(sendmail):
    mail.send("ada", [item(number, ReturnValue=int(number == 9999)) for number in range(10_000)])
    (message,) = sendmail.messages()
    assert (
        message["Subject"] == "[jobyard] 10,000 jobs (sweep): 9,999 exited with code 0, 1 exited with code 1"
    )
    assert "Job 7.9999 exited with code 1" in message.get_content()
    assert "9,900 more" in message.get_content() and len(sendmail.texts()[0]) < 20_000


@pytest.mark.parametrize(
    "text", ["x\nBcc: eve\n\n.\n", "=?utf-8?q?=0ABcc:_eve?=", AWKWARD, "\U0001f600" * 9999]
)
def test_users_text_stays_text(sendmail, text):
    mail.send("ada", [item(0, "hold", command=text, batch=text, HoldReason=text)])
    (message,) = sendmail.messages()
    assert len(message.keys()) == 7 and message["Subject"].isprintable()
    assert message["Subject"].startswith(f"[jobyard] Job 7.0 ({text[0]}")
    assert all(len(line) <= 998 and line.decode().isprintable() for line in sendmail.texts()[0].split(b"\n"))
    assert len(message.get_content().splitlines()) == 7


@pytest.mark.parametrize(
    "address", ["-oQ/tmp", "ada -t", "|id", "/tmp/x", "a@b\nBcc: c", "a@", ",", "Ada <a@b>"]
)
def test_an_unusable_address_is_refused_and_warned_of(sendmail, read, address):
    with pytest.raises(mail.MailError, match="not a mail address") as caught:
        mail.send(address, [item(0)])
    assert caught.value.permanent and not sendmail.arguments()
    (warning,) = read(f"notification = error\nnotify_user = {address.replace(chr(10), ' ')}").warnings
    assert warning.startswith("job.sub:3: no mail is sent")


def test_a_machine_without_sendmail(no_sendmail, read):
    with pytest.raises(mail.MailError, match="no sendmail") as caught:
        mail.send("ada", [item(0)])
    assert caught.value.permanent
    (warning,) = read("notification = error").warnings
    assert warning.startswith("job.sub:2: no mail is sent: there is no sendmail")


@pytest.mark.parametrize(
    ("script", "cause", "permanent"),
    [
        ("echo busy >&2; exit 75", "75: busy", False),
        ("exit 67", "67", True),
        ("sleep 600", "after 1s", False),
    ],
)
def test_which_failures_are_worth_a_retry(sendmail, monkeypatch, script, cause, permanent):
    monkeypatch.setattr(mail, "DEADLINE_SECONDS", 1 if "sleep" in script else 60)
    sendmail.first(script)
    with pytest.raises(mail.MailError, match=cause) as caught:
        mail.send("ada", [item(0)])
    assert caught.value.permanent is permanent
