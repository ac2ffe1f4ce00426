"""A schedd's files, written as a schedd writes them, and comparisons with what its commands print."""

import json
import os
from pathlib import Path

from jobyard.classad import from_json, to_json

RECORDED = Path(__file__).parents[1] / "data" / "schedd"
# Those that the schedd changes all the time, and those that it logs only when it compacts.
FLEETING = ("ServerTime", "LastRejMatchTime")
NOT_LOGGED = (*FLEETING, "AutoClusterId", "AutoClusterAttrs", "FirstJobMatchDate")


def _converted(value):
    if isinstance(value, str) and value.startswith("/Expr(") and value.endswith(")/"):
        return {"expr": value[6:-2]}
    if isinstance(value, list):
        return [_converted(item) for item in value]
    if isinstance(value, dict):
        return {name: _converted(item) for name, item in value.items()}
    return value


def ads_of(text):
    """From HTCondor's JSON into jobyard's, where a list or an ad that holds an expression is one."""

    def value_of(value):
        return to_json(from_json(_converted(value))) if isinstance(value, (list, dict)) else _converted(value)

    return [{name: value_of(value) for name, value in ad.items()} for ad in json.loads(text or "[]")]


def exactly(ads, without=()):
    """In a form that tells 1 from 1.0."""
    return [{n: json.dumps(v, sort_keys=True) for n, v in ad.items() if n not in without} for ad in ads]


def ids(ads):
    return [f"{ad['ClusterId']}.{ad['ProcId']}" for ad in ads]


def cluster(number, procs=1, owner="alice", **more):
    """The records that submit it."""
    shared = {
        "ClusterId": number,
        "Owner": f'"{owner}"',
        "QDate": 1000 + number,
        "Cmd": '"/bin/work"',
        **more,
    }
    lines = [f"101 0{number}.-1 Job Machine", f"101 {number}.-2 ClusterPvt (empty)"]
    lines += [f"103 0{number}.-1 {name} {value}" for name, value in shared.items()]
    for proc in range(procs):
        key = f"{number}.{proc}"
        lines += [f"101 {key} Job Machine", f"103 {key} ProcId {proc}", f"103 {key} JobStatus 1"]
    return ["105 ", *lines, "106 "]


def record(job, owner="alice", time=2000, **more):
    """Of history. None leaves an attribute out."""
    number, proc = map(int, job.split("."))
    ad = {"ClusterId": number, "ProcId": proc, "Owner": f'"{owner}"', "QDate": 1000 + number}
    ad |= {"Cmd": '"/bin/work"', "JobStatus": 4, "ExitCode": 0, "CompletionDate": time, **more}
    lines = "".join(f"{name} = {value}\n" for name, value in ad.items() if value is not None)
    return f"{lines}*** Offset = 0 ClusterId = {number} ProcId = {proc} CurrentTime = {time}\n"


class Spool:
    def __init__(self, path):
        self.path, self.queue_log, self.history = path, path / "job_queue.log", path / "history"
        path.mkdir()
        self._sequence = 0
        self.compact()

    def log(self, *lines):
        self.append(self.queue_log, "".join(f"{line}\n" for line in lines))

    def record(self, *records):
        self.append(self.history, "".join(records))

    @staticmethod
    def append(path, text):
        with open(path, "ab") as file:
            file.write(os.fsencode(text))

    def compact(self, *lines):
        self._sequence += 1
        header = (f"107 {self._sequence} CreationTimestamp 1000", "101 0.0 Job Machine")
        self.append(self.path / "job_queue.log.tmp", "".join(f"{line}\n" for line in (*header, *lines)))
        (self.path / "job_queue.log.tmp").rename(self.queue_log)

    def rotate(self):
        self._sequence += 1
        self.history.rename(f"{self.history}.20260101T{self._sequence:06}")
