import getpass
import json
import os
import pty
import subprocess
from xml.etree import ElementTree

import pytest
from harness import COMPLETED, RUNNING

ATTRIBUTES = 'hold = true\n+X = "file"\n+R = 1.5\n+E = R * 2'

# What HTCondor 25.14.1 prints for the same job.
FIELDS = {
    "-af R L E 1e20 1.0/3": '1.5 { 1,"a" } 3.0 1E+20 0.3333333333333333\n',
    "-af RequestMemory ImageSize nope": "128 1 undefined\n",
    "-af:r L E R+1 Nope x": '{ 1,"a" } R * 2 R + 1 undefined "file"\n',
    "-af:n ClusterId X": "1\n file\n",
    "-af:jg ClusterId X": "\n1.01file\n",
    "-af:jl ClusterId X": "ID = 1.0 ClusterId = 1 X = file\n",
    "--autoformat:j, ClusterId X": "1.0, 1, file\n",
    "-af:jlrng ClusterId X": '\nID = 1.0\nClusterId = 1\nX = "file"\n',
    "-af:ht ClusterId X": "ClusterId\tX   \n1        \tfile\n",
    "-af:T ClusterId X": "  0+00:00:01 \n",
    r"-af X -format '%s\n' X": "file file\n\n",
    "-f '%d|' R -f '%5.2f|' ClusterId -f 'a%sb|' Nope -f '%v|' Nope -f 'lit|' Nope": "1| 1.00|undefined|lit|",
    r"-f '%d|' X -f '%-6s|' X -f '%V|' X -f '%r|' E -f '%x%%\t|' 255": 'file  |"file"|R * 2|ff%\t|',
    "-l -attributes X,R": 'R = 1.5\nX = "file"\n\n',
    "-json -at L,E": '[\n{\n  "E": "\\/Expr(R * 2)\\/",\n  "L": [\n    1,\n    "a"\n  ]\n}\n]\n',
}


def test_fields_are_printed_as_htcondor_does(condor, yard):
    yard.client.edit(condor.submit(ATTRIBUTES), values={"L": [1, "a"]})
    assert {flags: condor.out(f"condor_q {flags}") for flags in FIELDS} == FIELDS
    document = ElementTree.fromstring(condor.out("condor_q -xml"))
    assert document.findtext("c/a[@n='E']/e") == "R * 2"
    assert json.loads(condor.out("condor_q -jsonl"))["X"] == "file"


def test_choosing_jobs(condor, yard):
    condor.submit("hold = true", "queue 11")
    condor.submit("hold = true\nrequest_memory = 2 * Base\n+Base = 100")
    choices = {
        "2 999 1.10 1.1 1.1 1.99": "1.1 1.10 2.0",
        "1 2 -const 'ProcId == 0' -const 'ClusterId > 1'": "2.0",
        "2 no_such_user": "2.0",
        f"-sub {getpass.getuser()} -limit 2": "1.0 1.1",
        "-name localhost -allusers -constraint 'RequestMemory == 128 && ProcId > 9'": "1.10",
        "-constraint 'MY.RequestMemory > 128'": "2.0",
        f"'{yard.ad('1.3')['GlobalJobId']}' 'elsewhere#1.4#1'": "1.3",
        "$(seq 2 1200)": "2.0",
    }
    for words, expected in choices.items():
        assert condor.out(f"condor_q {words} -af:j JobStatus").split()[::2] == expected.split(), words
    assert condor.out("condor_q -af RequestMemory").split() == ["128"] * 11 + ["200"]


def test_batches_count_finished_jobs_and_join_clusters(condor, yard):
    condor.submit("hold = true\nbatch_name = sweep", "queue 3")
    condor.submit("hold = true\nbatch_name = sweep", "queue 2")
    condor("condor_rm 1.0")
    row = condor.out("condor_q").splitlines()[4].split()
    assert [row[1], *row[4:]] == ["sweep", "1", "_", "_", "4", "5", "1.1", "...", "2.1"]


def test_a_job_left_in_the_queue_stays_until_it_is_removed(condor, yard):
    job = condor.submit("executable = /bin/false\nleave_in_queue = true")
    yard.reaches(job, COMPLETED)
    assert condor.out("condor_q -af:jr JobStatus ExitCode") == "1.0 4 1\n"
    assert "all users: 1 jobs; 1 completed" in condor.out("condor_q 999")
    assert condor.out("condor_history -af ClusterId") == ""
    condor("condor_rm 1")
    assert condor.out("condor_q -af ClusterId") == ""
    assert condor.out("condor_history 1.0 -af ExitCode") == "1\n"


def test_history_is_narrowed_and_ordered(condor):
    condor.submit("hold = true", "queue 4")
    condor("for proc in 2 0 3 1; do condor_rm 1.$proc; done")
    orders = {
        "": "1 3 0 2",
        "-match 2": "1 3",
        "-forwards -limit 3": "2 0 3",
        "-since 'ProcId == 0' 1.3 1.2": "3",
        "-scanlimit 3 -constraint 'ProcId != 3'": "1 0",
        "-completedsince 1": "",
    }
    for words, expected in orders.items():
        assert condor.out(f"condor_history {words} -af ProcId").split() == expected.split(), words


def test_slots_follow_what_runs(condor, yard):
    yard.reaches(condor.submit("request_cpus = 1 + 1\nrequest_memory = 1GB"), RUNNING)
    assert condor.out("condor_status -af State Cpus Memory JobId") == (
        "Unclaimed 0 3072 undefined\nClaimed 2 1024 1.0\n"
    )
    assert condor.out("condor_status -avail") == ""
    for clock in ("-currentrun", "-cputime"):
        assert condor.out(f"condor_q -run {clock}").split()[-2].startswith("0+00:0")
    assert condor.out(f"condor_status -claimed {os.uname().nodename} -af JobId") == "1.0\n"


def on_terminal(condor, command):
    ours, theirs = pty.openpty()
    with (
        subprocess.Popen(["bash", "-c", command], env=condor.env, stdout=theirs),
        open(ours, "rb", 0) as screen,
    ):
        os.close(theirs)
        shown = b""
        try:
            while chunk := screen.read(65536):
                shown += chunk
        except OSError:  # how Linux reports that the other side has closed
            pass
    return shown


def test_a_users_text_stays_text(condor, yard):
    text = "a\x1b[2J\n   9.0   forged"
    cluster = yard.client.run(["echo", text], name=text, hold=True)
    yard.client.edit(cluster, values={"Note": text, "Bytes": "\udcff"})
    for flags in ("", "-nobatch", "-l", "-json", "-xml", "-af Note", "-af:h Note", "-format %s Note"):
        shown = on_terminal(condor, f"condor_q {flags}")
        assert b"forged" in shown
        assert b"\x1b" not in shown
        assert b"\n   9.0" not in shown
    assert "\n   9.0" not in condor.out("condor_q -nobatch")
    assert condor.out("condor_q -af Note Bytes") == f"{text} \udcff\n"


def test_a_reader_that_stops_early_gets_no_complaint(condor):
    condor.submit("hold = true", "queue 500")
    assert condor.out("condor_q -l | head -1").count("\n") == 1


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("condor_q 1.x", "is not a job id"),
        ("condor_q ''", "empty word"),
        ("condor_q -af", "-af needs"),
        ("condor_q -af:z Owner", "no modifier 'z'"),
        ("condor_q -af 'Owner +'", "Owner +"),
        ("condor_q -format '%d %d' ProcId", "one conversion"),
        ("condor_q -attributes Owner", "needs -long"),
        ("condor_q -long:yaml", "no form 'yaml'"),
        ("condor_q -nobatch:x", "unrecognized argument"),
        ("condor_q -userlog missing.log", "missing.log: No such file"),
        ("condor_history -limit few", "whole number"),
        ("condor_history -constraint ''", "is empty"),
        ("condor_status -pool elsewhere.invalid", "is not this host"),
    ],
)
def test_mistakes_are_named(condor, command, cause):
    assert cause in condor.refusal(command)
