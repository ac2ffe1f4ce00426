import subprocess

import pytest
from harness import RUNNING

from jobyard.compat.userlog import LogReader
from jobyard.logs.render import render
from jobyard.model.events import Event


def event(number, job, body):
    cluster, proc = job.split(".")
    return f"{number:03} ({cluster:0>3}.{proc:0>3}.000) 2026-01-02 03:04:05 {body}\n...\n"


def submitted(job):
    return event(0, job, "Job submitted from host: here")


def terminated(job):
    return event(5, job, "Job terminated.\n\t(1) Normal termination (return value 0)")


def held(job, reason="a reason"):
    return event(12, job, f"Job was held.\n\t{reason}\n\tCode 1 Subcode 0")


def test_waits_for_a_real_job(condor, yard):
    condor.write("job.sh", "#!/bin/sh\nuntil [ -e gate.open ]; do sleep 0.02; done\nexit 3\n")
    yard.reaches(condor.submit("executable = job.sh\nlog = job.log"), RUNNING)
    command = ["condor_wait", "-status", "-wait", "60", "job.log"]
    with subprocess.Popen(
        command, env=condor.env, cwd=yard.work, stdout=subprocess.PIPE, text=True
    ) as waiting:
        assert waiting.stdout.readline() == "1.0.0 submitted\n"
        assert waiting.stdout.readline().startswith("1.0.0 executing on host ")
        assert waiting.poll() is None
        yard.open("gate")
        assert waiting.stdout.read() == "1.0.0 completed\nAll jobs done.\n"
    assert waiting.returncode == 0
    assert condor.out("condor_q -userlog job.log -af:j JobStatus ExitCode") == "1.0 4 3\n"


@pytest.mark.parametrize(
    ("log", "words", "code"),
    [
        (submitted("7.1") + terminated("7.1")[:-1], "", 1),
        (submitted("7.1") + held("7.1"), "", 1),
        (submitted("7.1") + terminated("7.1") + submitted("8.0"), "", 1),
        (submitted("7.1") + terminated("7.1") + submitted("7.1"), "7", 1),
        (submitted("7.1") + submitted("7.10") + terminated("7.1"), "7.1", 0),
        (submitted("7.1") + submitted("7.10") + terminated("7.1"), "7.10", 1),
        (submitted("7.1") + submitted("7.2") + terminated("7.1") * 2, "-num 2", 1),
        (submitted("7.1") + event(9, "7.1", "Job was aborted.\n\tgone"), "-num 1", 0),
        (event(35, "7.-01", "Cluster submitted from host: h") + submitted("7.0") + terminated("7.0"), "", 1),
        ((submitted("7.1") + terminated("7.1")).replace("2026-01-02", "01/02"), "-num 1", 0),
        ((submitted("7.1") + terminated("7.1")).replace("\n", "\r\n"), "-num 1", 0),
    ],
    ids=lambda value: f"{len(value)} bytes" if "\n" in str(value) else None,
)
def test_what_counts_as_done(condor, log, words, code):
    condor.write("job.log", log)
    assert ("Time expired" in condor(f"condor_wait -wait 0 job.log {words}", code=code).stdout) == bool(code)


def test_an_event_counts_only_with_its_last_byte(tmp_path):
    text, log = terminated("1.0"), tmp_path / "job.log"
    reader, seen = LogReader(str(log)), []
    for length in range(len(text) + 1):
        log.write_text(text[:length])
        seen += [(length, found.type) for found in reader.new_events()]
    assert seen == [(len(text), "terminate")]


def test_a_torn_event_does_not_borrow_the_next_ones_end(tmp_path):
    text, log = terminated("1.0"), tmp_path / "job.log"
    for length in range(len(text)):
        log.write_text(text[:length] + held("2.0"))
        assert [(e.type, e.cluster) for e in LogReader(str(log)).new_events()] == [("hold", 2)], length


def test_a_reason_cannot_pose_as_an_event(tmp_path):
    log = tmp_path / "job.log"
    log.write_text(held("1.0", event(9, "1.0", "Job was aborted.").splitlines()[0]))
    assert [found.type for found in LogReader(str(log)).new_events()] == ["hold"]


def test_a_log_that_is_replaced_is_read_from_its_start(tmp_path):
    log, other = tmp_path / "job.log", tmp_path / "other.log"
    log.write_text(submitted("1.0"))
    reader = LogReader(str(log))
    assert len(list(reader.new_events())) == 1
    other.write_text(terminated("1.0"))
    other.replace(log)
    assert [found.type for found in reader.new_events()] == ["terminate"]


def test_another_kind_of_file_is_not_taken_for_done(condor):
    condor.write("job.log", "executable = job.sh\n")
    assert "not a user log" in condor.refusal("condor_wait job.log")


@pytest.mark.parametrize(
    "text",
    [
        "<c>\n</c>\n",
        '{"MyType": "SubmitEvent"}\n',
        submitted("7.0")[:20] + held("7.0"),
        submitted("7.0") + event(5, "7.0", "Job terminated."),
    ],
)
def test_damage_is_reported_and_not_taken_for_done(condor, text):
    condor.write("job.log", text)
    result = condor("condor_wait -wait 0 job.log", code=1)
    assert "Time expired" in result.stdout and "job.log: skipped bytes" in result.stderr


@pytest.mark.parametrize("form", ["xml", "json"])
def test_other_forms_of_log(condor, form):
    ending = Event("terminate", 1e9, {"TerminatedNormally": True, "ReturnValue": 3})
    begun = render(7, 0, Event("submit", 1e9, {}), form).decode()
    condor.write("job.log", begun)
    assert "Time expired" in condor("condor_wait -wait 0 job.log", code=1).stdout
    condor.write("job.log", begun + render(7, 0, ending, form).decode())
    assert condor.out("condor_wait -wait 0 job.log") == "All jobs done.\n"
    assert condor.out("condor_q -userlog job.log -af:j JobStatus ExitCode") == "7.0 4 3\n"
