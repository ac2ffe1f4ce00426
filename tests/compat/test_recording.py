"""Replays what was typed at a real HTCondor, and compares each exit code and each stream."""

import getpass
import json
import re
from pathlib import Path

from harness import RUNNING, until

RECORDING = Path(__file__).parents[1] / "data/compat/commands.jsonl"
JOB = "#!/bin/sh\ncase $1 in exit) exit $2 ;; sleep) exec sleep 600 ;; esac\n"

# What depends on the moment, the machine or the account.
VARYING = [
    (r"To monitor your job\(s\).*\n", ""),
    (r"-- Schedd: .*?(?= @ |$)", "-- Schedd:"),
    (r"[ \d]\d/\d[ \d](/\d\d)? \d\d:\d\d(:\d\d)?", lambda found: "#" * len(found[0])),
    (r"0\+00:00:\d\d", "0+00:00:##"),
    (r"(?<= [IRHC]  0  ) *\d+\.\d ", " size "),
    (r"slot1(_\d)?@\S+", "slot"),
    (r"(?<=executing on host ).*", "host"),
    (r" +$(?=\n\n\Z)", ""),
]


def steady(text, user):
    text = re.sub(rf"OWNER +(?=BATCH)|\b{user} +(?!\))", "who ", text).replace(user, "who")
    for pattern, replacement in VARYING:
        text = re.sub(pattern, replacement, text, flags=re.MULTILINE)
    return text


def same_text(recorded, done):
    for stream in ("stdout", "stderr"):
        assert steady(getattr(done, stream), getpass.getuser()) == steady(recorded[stream], "alice")


def same_but_for_warnings(recorded, done):
    done.stderr = re.sub(r"condor_\w+: warning: .*\n(  .*\n)*", "", done.stderr)
    same_text(recorded, done)


def same_but_for_subcode(recorded, done):
    same_text({**recorded, "stdout": recorded["stdout"].replace("1/7", "1/0")}, done)


def same_lines_in_any_order(recorded, done):
    ours, theirs = steady(done.stdout, getpass.getuser()), steady(recorded["stdout"], "alice")
    assert sorted(ours.splitlines()) == sorted(theirs.splitlines())


def same_layout(recorded, done):
    """For the machine's own figures: the same headings and blank lines, and as many fields a row."""

    def layout(text):
        return [
            line.split() if not re.search(r"\d", line) else len(line.split()) for line in text.splitlines()
        ]

    assert layout(done.stdout) == layout(recorded["stdout"])


def same_json_layout(recorded, done):
    def masked(text):
        return re.sub(r'("(Requirements|Memory|Name)": ).*', r"\1", text)

    assert masked(done.stdout) == masked(recorded["stdout"])


def same_attributes(recorded, done):
    names = """
        ClusterId ProcId JobStatus JobUniverse JobPrio JobBatchName Args In ExitCode ExitStatus ExitBySignal
        RequestCpus RequestMemory RequestDisk CurrentHosts LeaveJobInQueue HoldReason HoldReasonCode
        MyType Rank NumJobCompletions JobRunCount NumRestarts Environment
        """.split()  # noqa: SIM905

    def lines(text):
        found = (line.rstrip(",") for line in text.splitlines())
        return [line for line in found if re.match(rf'(  ")?({"|".join(names)})\b|[][{{}}]?$', line)]

    assert len(lines(done.stdout)) > 20
    assert lines(done.stdout) == lines(recorded["stdout"])


def says(*phrases):
    """Where the words are jobyard's own."""

    def check(recorded, done):
        assert all(phrase in done.stdout + done.stderr for phrase in phrases), done
        assert bool(done.stdout) == bool(recorded["stdout"])

    return check


CHECKS = {
    "condor_version": says("$CondorVersion: 25.14.1 ", "$CondorPlatform: "),
    "condor_q -json -attributes": same_json_layout,
    "condor_q -json 1.0": same_attributes,
    "condor_q -l": same_attributes,
    "condor_history 4.1 -json": same_attributes,
    "condor_q -better-analyze 2.0": says(
        "The Requirements expression for job 2.000 is", "Nowhere is undefined"
    ),
    "condor_q -analyze": says("003.000:  Job is held.\n\nHold reason: submitted on hold at user's request\n"),
    "condor_q -constraint 'JobStatus =='": says("JobStatus =="),
    "condor_q -nosuchflag": says("unrecognized argument -nosuchflag"),
    "condor_q -hold": same_but_for_subcode,
    "condor_hold -reason": same_but_for_warnings,
    "condor_release 2": same_but_for_warnings,
    "condor_status -json": same_json_layout,
    "condor_status": same_layout,
    "condor_wait -status": same_lines_in_any_order,
    "condor_submit missing.sub": says("missing.sub", "No such file or directory"),
    "condor_submit -terse done.sub": lambda recorded, done: same_text({**recorded, "stderr": ""}, done),
    "condor_history -constraint": says("x =="),
    # Jobs that are removed together leave in no fixed order.
    "condor_history -limit": same_layout,
    "condor_history -forwards": same_lines_in_any_order,
    "condor_history -since": same_lines_in_any_order,
}
EXACT_CHECKS = {"condor_rm": says("You did not specify any jobs"), "condor_history": same_lines_in_any_order}


def check_for(command):
    prefixed = (check for prefix, check in CHECKS.items() if command.startswith(prefix))
    return EXACT_CHECKS.get(command) or next(prefixed, same_text)


def test_the_recorded_session(condor, yard):
    yard.configure("gpus = []", cpus=8, memory="2TB")
    condor.write("job.sh", JOB)
    # idle.sub's jobs must wait although they fit this yard, and done.sub's must end in order.
    extra_lines = {"idle.sub": "requirements = TARGET.Nowhere\n", "done.sub": "max_materialize = 1\n"}
    failures = []
    for recorded in map(json.loads, RECORDING.read_text().splitlines()):
        command = recorded["command"]
        if command.startswith("cat "):
            condor.write(command[4:], extra_lines.get(command[4:], "") + recorded["stdout"])
            continue
        if command.startswith("condor_submit -terse done.sub"):
            command += " requirements=false"  # they have not yet started when they are listed
        done = condor(
            command.replace("nobody", "no_such_user").replace("alice", getpass.getuser()),
            code=recorded["exit"],
        )
        try:
            check_for(command)(recorded, done)
        except AssertionError as error:
            failures.append(f"$ {command}\n{error}\n{done.stdout}{done.stderr}")
        if command == "condor_submit run.sub":
            yard.reaches("1.0", RUNNING)
            yard.reaches("1.1", RUNNING)
        if command.startswith("condor_rm"):
            until(lambda: not yard.client.q(where="JobStatus == 3"))
    assert not failures, "\n".join(failures)
