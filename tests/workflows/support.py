"""Workflows whose nodes and scripts note each run, and wait or fail when they are told to."""

import itertools
import os
import textwrap

from harness import lines_of, until

# step.sh LABEL WORDS...: it waits while LABEL.gate exists, and exits with the first line of LABEL.codes.
STEP = """#!/bin/sh
cd "${0%/*}"
echo "$*" >> ran
[ ! -e "$1.gate" ] || echo $$ > "$1.pid"
while [ -e "$1.gate" ]; do sleep 0.02; done
[ -s "$1.codes" ] || exit 0
code=$(head -n 1 "$1.codes"); sed -i 1d "$1.codes"
echo "$1 fails" >&2
exit "$code"
"""
NODE = "executable = {}/step.sh\narguments = $(JOB)\nerror = $(JOB).err\nqueue\n"


class Flow:
    def __init__(self, yard):
        self.yard, self.work = yard, yard.work
        self.write("step.sh", STEP).chmod(0o755)
        self.write("node.sub", NODE.format(self.work))

    def write(self, name, text):
        path = self.work / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(textwrap.dedent(text))
        owner = self.work.stat()
        os.chown(path, owner.st_uid, owner.st_gid)
        return path

    def dag(self, nodes, text="", name="flow.dag"):
        """`nodes` are the names of those that run node.sub."""
        declared = "".join(f"JOB {node} node.sub\n" for node in nodes.split())
        self.write(name, declared + textwrap.dedent(text))

    def chain(self, nodes, text="", name="flow.dag"):
        names = nodes.split()
        edges = "".join(f"PARENT {a} CHILD {b}\n" for a, b in itertools.pairwise(names))
        self.dag(nodes, edges + textwrap.dedent(text), name)

    def submit(self, *words):
        return int(self.yard("submit", "flow.dag", *words).stdout)

    def run(self, *words, code=0):
        return self.yard("submit", "--wait", "flow.dag", *words, code=code)

    def fails(self, label, *codes):
        self.write(f"{label}.codes", "".join(f"{code}\n" for code in codes))

    def close(self, *labels):
        for label in labels:
            self.write(f"{label}.gate", "")

    def open(self, *labels):
        for label in labels:
            (self.work / f"{label}.gate").unlink()

    @property
    def ran(self):
        return lines_of(self.work / "ran")

    def pid(self, label):
        """Waits until it is at its gate."""
        return int(until(lambda: lines_of(self.work / f"{label}.pid"))[0])

    def jobs(self, node):
        return list(self.yard.client.jobs(where=f'DAGNodeName == "{node}"'))

    def reaches(self, workflow, **counts):
        wanted = {f"DAG_{name}": count for name, count in counts.items()}
        return until(lambda: wanted.items() <= (ad := self.yard.ad(workflow)).items() and ad)
