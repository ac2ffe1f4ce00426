"""Logs for the tests of parsing and rendering, and HTCondor's own reading of them."""

import json
import time
from pathlib import Path

import pytest

from jobyard.logs.parse import Damage, parse

RECORDINGS = Path(__file__).parent.parent / "data" / "logs"
RECORDED = sorted(path.name.removesuffix(".events.jsonl") for path in RECORDINGS.glob("*.events.jsonl"))
RECORDED_AT = 1798177000

_TIMES = "\t\tUsr 1 02:03:04, Sys 0 00:00:05  -  Run Remote Usage\n"
_TIMES += "\t\tUsr 0 00:00:06, Sys 0 00:00:07  -  Run Local Usage"
TIMES = _TIMES + "\n" + _TIMES.replace("Run", "Total")
_BYTES = "\t10  -  Run Bytes Sent By Job\n\t20  -  Run Bytes Received By Job"
BYTES = _BYTES + "\n" + _BYTES.replace("Run", "Total")
EXITED = "\t(1) Normal termination (return value 3)"
_KILLED = "\t(0) Abnormal termination (signal 11)"
_TABLE = (
    "\tPartitionable Resources :    Usage  Request Allocated Assigned\n"
    "\t   Cpus                 :     0.25        1         1 \n"
    "\t   Disk (KB)            :       14     1024      2048 \n"
    '\t   Gpus (Average)       :                 1         2 "GPU-1,GPU-2"\n'
    "\t   TimeExecute (s)      :        7                    "
)
_CHECKSUM = "Checksum Value: abc\n\tChecksum Type: sha256"

BODIES = [
    (0, "Job submitted from host: <10.0.0.1:9618>\n    log notes\n    user notes\n    WARNING: odd"),
    (0, "Job submitted from host: <10.0.0.1:9618>\n    DAG Node: A"),
    (0, 'Job submitted from host: h\n    [ DAGNodeName = "a\\"b"; Retry = 2 ]'),
    (0, "Job submitted from host: h\n    [not an ad"),
    (1, "Job executing on host: <10.0.0.2:9618>"),
    (
        1,
        'Job executing on host: h\n\tSlotName: slot1@h\n\tDir = "C:\\temp\\new"\n\tL = { 1,"a" }\n\tR = -1.5',
    ),
    (
        1,
        'Job executing on host: h\n\tGPUs_1 = [ Id = "GPU-1"; ECC = true ]\n'
        '\tQ = "say \\"hi\\" \\n"\n\tU = undefined',
    ),
    (2, "(1) Job not properly linked for Condor."),
    (3, f"Job was checkpointed.\n{_TIMES}\n\t500  -  Run Bytes Sent By Job For Checkpoint"),
    (3, f"Job was checkpointed.\n{_TIMES}"),
    (4, f"Job was evicted.\n\t(0) Job was not checkpointed.\n{_TIMES}"),
    (4, f"Job was evicted.\n\t(1) Job was checkpointed.\n{_TIMES}\n{_BYTES}\n{_TABLE}"),
    (4, f"Job was evicted. Code 3 Subcode 4\n\t(0) CPU times\n{_TIMES}\n{_BYTES}\n\tReason: why\n{_TABLE}"),
    (4, f"Job was evicted.\n\t(0) Job terminated and was requeued\n{_TIMES}\n{_BYTES}\n{EXITED}\n\tretry"),
    (
        4,
        f"Job was evicted.\n\t(0) Job terminated and was requeued\n{_TIMES}\n{_BYTES}\n"
        f"{_KILLED}\n\t(0) No core file",
    ),
    (5, f"Job terminated.\n{EXITED}\n{TIMES}"),
    (5, f"Job terminated.\n{EXITED}\n{TIMES}\n{BYTES}\n{_TABLE}"),
    (5, f"Job terminated.\n{_KILLED}\n\t(1) Corefile in: /tmp/core 1\n{TIMES}\n{BYTES}"),
    (
        5,
        f"Job terminated.\n{EXITED}\n{TIMES}\n{BYTES}\n{_TABLE}\n\n"
        f"\tJob terminated of its own accord at 12:00:00Z.",
    ),
    (5, f"Job terminated.\n{EXITED}\n{TIMES}\n{BYTES}\n\n\tJob terminated of its own accord at 12:00:00Z."),
    (6, "Image size of job updated: 12"),
    (
        6,
        "Image size of job updated: 12\n\t3  -  MemoryUsage of job (MB)\n"
        "\t9  -  ProportionalSetSize of job (KB)",
    ),
    (7, f"Shadow exception!\n\tit broke\n{_BYTES}"),
    (7, "Shadow exception!"),
    (8, "anything at all "),
    (9, "Job was aborted by the user."),
    (9, "Job was aborted.\n\tvia condor_rm (by user zoë)"),
    (10, "Job was suspended.\n\tNumber of processes actually suspended: 4"),
    (11, "Job was unsuspended."),
    (12, "Job was held."),
    (12, "Job was held.\n\tReason unspecified\n\tCode 3 Subcode -1"),
    (12, "Job was held.\n\tan old version"),
    (13, "Job was released."),
    (13, "Job was released.\n\tvia condor_release"),
    (14, "Node 2 executing on host: <10.0.0.2:9618>\n\tSlotName: slot1@h\n\tCpus = 1"),
    (15, f"Node 2 terminated.\n{EXITED}\n{TIMES}\n{BYTES.replace('Job', 'Node')}"),
    (16, f"POST Script terminated.\n{_KILLED}\n    DAG Node: B"),
    (16, f"POST Script terminated.\n{EXITED}"),
    (19, "Globus Resource Back Up"),
    (21, "Warning from starter on slot1@h:\n\ttwo\n\tlines"),
    (21, "Error from starter on slot1@h:\n\tfailed\n\tCode 13 Subcode 2"),
    (
        22,
        "Job disconnected, attempting to reconnect\n    closed\n"
        "    Trying to reconnect to slot1@h <1.2.3.4:5>",
    ),
    (23, "Job reconnected to slot1@h\n    startd address: <1.2.3.4:5>\n    starter address: <1.2.3.4:6>"),
    (24, "Job reconnection failed\n    too long\n    Can not reconnect to slot1@h, rescheduling job"),
    (25, "Grid Resource Back Up\n    GridResource: batch slurm"),
    (26, "Detected Down Grid Resource\n    GridResource: batch slurm"),
    (27, "Job submitted to grid resource\n    GridResource: batch slurm\n    GridJobId: batch slurm 12"),
    (28, 'Job ad information event triggered.\nOwner = "alice"\nRank = 1.5E+00\nProc = 9\nOk = true'),
    (29, "The job's remote status is unknown"),
    (30, "The job's remote status is known again"),
    (31, "Job is performing stage-in of input files"),
    (32, "Job is performing stage-out of output files"),
    (33, "Changing job attribute JobPrio from 0 to 5"),
    (34, "PRE script return value is PRE_SKIP value\n    DAG Node: C"),
    (35, "Cluster submitted from host: h\n    DAG Node: D"),
    (36, "Cluster removed\n\tMaterialized 2 jobs from 3 items.\tError -2\n\tnotes"),
    (36, "Cluster removed\n\tMaterialized 2 jobs from 3 items.\tPaused"),
    (36, "Cluster removed"),
    (37, "Job Materialization Paused\n\tby the user\n\tPauseCode 1\n\tHoldCode 2"),
    (38, "Job Materialization Resumed\n\tby the user"),
    (40, "Started transferring input files\n\tSeconds spent in queue: 4\n\tTransferring to host: <h>"),
    (41, "Bytes reserved: 9\n\tReservation Expiration: 1700000000\n\tReservation UUID: u\n\tTag: t"),
    (42, "Reservation UUID: u"),
    (43, f"Bytes: 9\n\t{_CHECKSUM}\n\tUUID: u"),
    (44, f"{_CHECKSUM}\n\tTag: t"),
    (45, f"Bytes: 9\n\t{_CHECKSUM}\n\tTag: t"),
    (46, "Dataflow job was skipped.\n\tup to date"),
    (47, "Common files event: TransferStarted\n\tStarted transferring common files"),
    (77, 'Something new\n\tCount = 3\n\tName = "x"'),
    *((number, 'About a slot\n  Name = "slot1"') for number in range(100, 112)),
]
"""Every type that HTCondor writes, with the variants of old versions."""


def entry(number, body, job="007.001", moment="2026-03-04 05:06:07"):
    return f"{number:03} ({job}.000) {moment} {body}\n...\n".encode()


@pytest.fixture(autouse=True)
def zone():
    """Sets the time zone, at first to the recordings' UTC."""
    with pytest.MonkeyPatch.context() as patch:

        def move_to(name):
            patch.setenv("TZ", name)
            time.tzset()

        move_to("UTC")
        yield move_to
    time.tzset()


def events_in(data, reference_time=RECORDED_AT):
    """Of a log without damage."""
    found, consumed = parse(data, 0, reference_time)
    assert consumed == len(data) and not [item for item in found if isinstance(item, Damage)]
    return found


def recorded(name):
    return (RECORDINGS / name).read_bytes()


def htcondor_reads(data, folder):
    """The attributes of each event."""
    import classad2
    import htcondor2

    def plain(value):
        if isinstance(value, classad2.ClassAd):
            return {name: plain(item) for name, item in value.items()}
        if isinstance(value, list):
            return [plain(item) for item in value]
        if isinstance(value, classad2.ExprTree):
            return {"expr": str(value)}
        return None if value is classad2.Value.Undefined else value

    path = folder / "oracle.log"
    path.write_bytes(data)
    with htcondor2.JobEventLog(str(path)) as log:
        ads = [{name: plain(value) for name, value in event.items()} for event in log.events(0)]
    for ad in ads:
        if 41 <= ad["EventTypeNumber"] <= 45:  # it leaves the line end on these values
            ad.update((name, value.rstrip("\n")) for name, value in ad.items() if isinstance(value, str))
    return ads


def typed(value):
    """Such that 1, 1.0 and True differ."""
    return json.dumps(value, sort_keys=True, indent=0)
