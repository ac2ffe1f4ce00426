"""Each test sends a client's kind of submit file, and reads the answers by that client's rules."""

import re

from harness import COMPLETED, REMOVED, RUNNING

NEXTFLOW_FILE = """\
universe = vanilla
executable = .command.run
log = .command.log
getenv = true
request_cpus = 2
machine_count = 1
request_memory = 1 GB
request_disk = 10 MB
periodic_remove = (RemoteWallClockTime - CumulativeSuspensionTime) > 3600
queue
"""
CROMWELL_FILE = """\
Iwd={directory}
requirements=
leave_in_queue=true
request_memory=512.0
request_disk=256000.0
error={directory}/stderr
output={directory}/stdout
log_xml=true
request_cpus=1
executable={directory}/script
log={directory}/condor.log
queue
"""


def nextflow_states(listing):
    lines = listing.splitlines()
    rows = lines[next(n for n, line in enumerate(lines) if line.startswith(" ID ")) + 1 :]
    return {row.split()[0]: row.split()[5] for row in rows[: rows.index("")]}


def test_nextflow_finds_its_jobs_for_as_long_as_they_live(condor, yard):
    condor.write("task/.command.run", "#!/bin/sh\nuntil [ -e go ]; do sleep 0.02; done\necho 0 > .exitcode\n")
    condor.write("task/.command.condor", NEXTFLOW_FILE)
    outputs = [condor.out("cd task && condor_submit --terse .command.condor 2>&1") for _ in range(3)]
    running, idle, held = (re.split("[ -]", output)[0] for output in outputs)
    yard.reaches(running, RUNNING)
    condor(f"condor_hold {held}")
    assert nextflow_states(condor.out("condor_q -nobatch")) == {"1.0": "R", "2.0": "I", "3.0": "H"}
    condor(f"condor_rm {idle} {held}")
    condor.write("task/go", "")
    yard.reaches(running, COMPLETED)
    assert (yard.work / "task/.exitcode").read_text() == "0\n"
    assert nextflow_states(condor.out("condor_q -nobatch")) == {}


def test_nextflows_fields_hold_for_wide_values(condor, yard):
    condor.submit("hold = true\npriority = -123456\nbatch_name = two words", "queue 1200")
    states = nextflow_states(condor.out("condor_q -nobatch"))
    assert states == {f"1.{proc}": "H" for proc in range(1200)}


def test_cromwell_finds_checks_and_removes_its_job(condor, yard):
    condor.write("call/script", "#!/bin/sh\necho done\necho 0 > rc\n")
    file = condor.write("call/submitFile", CROMWELL_FILE.format(directory=yard.work / "call"))
    cluster = re.fullmatch(r"(?sm).*cluster (\d+)..*", condor(f"condor_submit {file}").stdout)[1]
    yard.reaches(cluster, COMPLETED)
    assert (yard.work / "call/rc").read_text() == "0\n"
    assert (yard.work / "call/stdout").read_text() == "done\n"
    assert "Total for query: 1 jobs; 1 completed" in condor.out(f"condor_q {cluster}")
    assert "marked for removal" in condor.out(f"condor_rm {cluster}")


def test_parsls_second_removal_succeeds_in_every_state(condor, yard):
    ended = condor.submit("executable = /bin/true\nleave_in_queue = TRUE")
    running = condor.submit("leave_in_queue = TRUE")
    yard.reaches(ended, COMPLETED)
    yard.reaches(running, RUNNING)
    assert condor.out(f"condor_q {ended} {running} 99.0 -af:jr JobStatus") == "1.0 4\n2.0 2\n"
    for job in (ended, running):
        condor(f"condor_rm {job}; condor_rm -forcex {job}")
    yard.reaches(running, REMOVED)
    assert yard.client.q() == []
    assert "not found" in condor.refusal("condor_rm -forcex 99.0")


def test_pycondor_finds_a_version(condor):
    assert re.search(r"CondorVersion: \s*([\d.]+)", condor.out("condor_version"))[1] == "25.14.1"
