"""Makes a yard with something in every format, for the release that first has a new one. As root, in tests/:

    unshare --uts python -m formats.make_yard data/format-2

A fixture that has been released is never made again.
"""

import json
import os
import pwd
import shutil
import socket
import sys
import tempfile
from pathlib import Path

from formats.portable import pack
from harness import HELD, RUNNING, Yard, is_alive, lines_of, until
from harness.subscribers import events_of
from pools.spools import Spool, cluster, record

from jobyard.runner import system

_FILES = {
    "count.sh": """\
# Counts to 9, with a checkpoint at 3 and at 6. It waits at 7 until the file $1 exists.
row=$(cat count.state 2>/dev/null || echo 0)
echo "$JOBYARD_JOB_ID from $row" >>"$1.starts"
while [ "$row" -lt 9 ]; do
    row=$((row + 1))
    echo "row $row" | tee -a count.rows
    case $row in
    3 | 6) echo $row >count.state; exit 85 ;;
    7) echo "$JOBYARD_JOB_ID waits" >>"$1.starts"; until [ -e "$1" ]; do sleep 0.05; done ;;
    esac
done
""",
    "boxed.sub": """\
executable = /bin/sh
transfer_executable = false
arguments = count.sh $(GATE)
transfer_input_files = count.sh
should_transfer_files = YES
checkpoint_exit_code = 85
transfer_output_files = count.rows
transfer_output_remaps = "count.rows = boxed.rows"
output = boxed.out
queue
""",
    "flow.dag": 'JOB A node.sub\nJOB B node.sub\nJOB C node.sub\nVARS B wait="true"\n'
    "PARENT A CHILD B\nPARENT B CHILD C\n",
    "node.sub": "executable = /bin/sh\narguments = \"-c 'echo $(JOB) >> flow.ran'\"\n"
    "hold = $(wait:false)\nqueue\n",
}


def fill(yard):
    yard.configure('gpus = []\n\n[events]\nkeep_for = "36500d"', cpus=4)
    for name, text in _FILES.items():
        (yard.work / name).write_text(text)
    gate = yard.work / "gate"
    yard.sh("echo out $JOBYARD_PROC; exit $JOBYARD_PROC", "--count=2", "--name=sweep", "--log=user.log")
    yard("wait", 1, code=1)
    cursor = events_of(yard, "--consumer=portal")[-1]["cursor"]
    yard("attach", "logs", "--logs", yard.work / "user.log")
    schedd = Spool(yard.work / "schedd")
    schedd.log(*cluster(2))
    schedd.record(record("1.0"))
    yard("attach", "pool", "--schedd", schedd.path)
    files = ("--checkpoint-file=count.state", "--checkpoint-output=count.rows", "--output=count.out")
    yard("run", "--checkpoint-exit-code=85", *files, "--log=user.log", "--", "sh", "count.sh", gate)
    yard("submit", "boxed.sub", f"GATE={gate}")
    until(lambda: {"2.0 waits", "3.0 waits"} <= set(lines_of(yard.work / "gate.starts")))
    yard("hold", 2, 3)
    yard.sh("echo after", "--after=2")
    yard.gated("last", then="exit 7")
    yard("submit", "flow.dag")
    until(lambda: yard.client.q(where=f'DAGNodeName == "B" && JobStatus == {HELD}'))
    until(lambda: len(events_of(yard, "--source=logs")) == len(events_of(yard, "--log=user.log")))
    keeper, _ = yard.keeper_pid(), yard.reaches(5, RUNNING)
    told = {
        "cursor": cursor,
        "log_cursor": events_of(yard, "--log=user.log")[-1]["cursor"],
        "events": events_of(yard, "--source=all"),
        "ads": [ad for ad in (*yard.json("q"), *yard.json("history")) if ad["ClusterId"] != 5],
        "pool": [*yard.json("q", "--source=pool"), *yard.json("history", "--source=pool")],
        "checkpoints": {job: yard.json("checkpoint", "list", job) for job in ("2.0", "3.0")},
    }
    (yard.work.parent / "told.json").write_text(json.dumps(told, indent=1) + "\n")
    yard("daemon", "stop")
    yard.open("last")  # so that only the keeper's journal has this result
    until(lambda: not is_alive(keeper))


def main(fixture):
    socket.sethostname("example-host")
    root, nobody = Path(tempfile.mkdtemp()), pwd.getpwnam("nobody")
    os.chown(root, nobody.pw_uid, nobody.pw_gid)
    if (child := os.fork()) == 0:
        os.setgid(nobody.pw_gid)
        os.setuid(nobody.pw_uid)
        os.environ.clear()
        os.environ["PATH"] = "/usr/bin:/bin"
        (root / "work").mkdir()
        fill(Yard(root / "yard", root / "work"))
        os._exit(0)
    assert os.waitpid(child, 0)[1] == 0
    pack(root, fixture, {system.host_id(): "another-host", system.boot_id(): "another-boot"})
    shutil.rmtree(root)


if __name__ == "__main__":
    assert os.readlink("/proc/self/ns/uts") != os.readlink(f"/proc/{os.getppid()}/ns/uts"), __doc__
    main(Path(sys.argv[1]))
