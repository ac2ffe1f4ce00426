"""Each target takes any bytes through a parser and what uses its result. Only InputError may escape."""

import contextlib
import io
import json
import os
import random
import shutil
from itertools import islice
from pathlib import Path
from unittest import mock

from fuzz import consumers
from fuzz.confinement import confined

from jobyard import classad
from jobyard.classad.limits import MAX_TEXT
from jobyard.compat.loggedjobs import jobs_in_log
from jobyard.errors import InputError
from jobyard.logs.formats import FORMS, format_event
from jobyard.logs.parse import Logged, parse
from jobyard.logs.render import LOG_FORMS, render
from jobyard.logs.schedd import Batch, Jobs
from jobyard.logs.schedd.history import History
from jobyard.logs.schedd.queue_log import QueueLog
from jobyard.manager.schedds.vetting import vetted
from jobyard.model.dag import SUBDAG, Dag, NodeResult, NodeRun, NodeStatus
from jobyard.model.events import Event, iso_time
from jobyard.submit import dag as dags
from jobyard.submit import read_submit_file

DATA = Path(__file__).parents[1] / "data"
NOW = 1798176677
NEXT_FILE = b"\n\f\n"
"""What follows it in an input is the file `other`, for includes, splices, items and rescues."""

_CONTEXT = json.loads((DATA / "classad/context.json").read_text())
_MY, _TARGET = classad.parse_ad(_CONTEXT["MY"]), classad.parse_ad(_CONTEXT["TARGET"])
_ENVIRON = {"HOME": "/nonexistent", "PATH": "", "ODD": "a 'b' \"c\"\n\udcff"}
_NO_JOBS = Jobs([], [])


def _text(data):
    return data.decode("utf-8", "surrogateescape")


def _through_json(value):
    return json.loads(json.dumps(value, allow_nan=False))


def _write(scratch, data):
    for name, part in zip(("input", "other"), data.partition(NEXT_FILE)[::2], strict=True):
        (scratch / name).write_bytes(part)


def _use(expr, my):
    random.seed(0)
    value = classad.evaluate(expr, my, _TARGET, NOW)
    _through_json([classad.format_value(value), classad.describe(value), classad.to_json(expr)])
    classad.references(expr, my)
    classad.attribute_nodes(expr)
    classad.conjuncts(expr)
    change = classad.next_change(expr, my, NOW, _TARGET)
    assert change is None or change > NOW


def expression(data, scratch):
    expr = classad.parse(_text(data))
    _use(expr, _MY)
    classad.unparse(expr)
    if len(spelling := classad.unparse(expr, old=True)) <= MAX_TEXT:
        try:
            classad.parse(spelling)
        except classad.ClassAdSyntaxError as error:
            # A constant such as real("INF") is a level deeper in print.
            assert "levels deep" in error.cause, f"{spelling!r} does not parse back"


def ad(data, scratch):
    parsed = classad.parse_ad(_text(data))
    for name, expr in parsed.entries()[:10]:
        classad.format_value(parsed.evaluate(name, _TARGET, NOW))
        _use(expr, parsed)


def _check_submission(submission):
    assert all(line.isprintable() for warning in submission.warnings for line in warning.split("\n"))
    for job in islice(submission.ads(), 3):
        for name, value in _through_json(job).items():
            try:
                classad.from_json(value)
            except InputError as error:
                raise AssertionError(f"{name} is accepted, and is no ClassAd value: {error}") from None
    for spec in submission.clusters[:1]:
        consumers.send_to_clusters(spec, NOW)


def submit(data, scratch):
    _write(scratch, data)
    random.seed(0)
    kind = ("local", "htcondor")[len(data) % 2]
    if not dags.is_dag_file("input", str(scratch)):
        options = {"cwd": str(scratch), "environ": _ENVIRON, "new_cluster_id": lambda: 7}
        _check_submission(read_submit_file("input", engine_kind=kind, **options))


def dag(data, scratch):
    _write(scratch, data)
    random.seed(0)
    found = dags.read_dag("input", cwd=str(scratch))
    try:
        dags.check_dag(Dag.from_json(_through_json(found.to_json())))
    except InputError as error:
        raise AssertionError(f"the manager refuses what the reader made: {error}") from None
    statuses = [NodeStatus(node.name) for node in found.nodes]
    dags.status_text(found.path, statuses, status=3, now=NOW)
    dags.dot_text(statuses, found.joins, now=NOW)
    for node in found.nodes[:4]:
        for script in filter(None, (node.pre, node.post)):
            dags.script_command(script, node, NodeRun(6), NodeResult(0))
        if node.kind != SUBDAG and not node.noop:
            description = None if node.inline is None else found.descriptions[node.inline]
            options = {"cwd": str(scratch), "environ": _ENVIRON, "new_cluster_id": lambda: 7}
            _check_submission(dags.read_node_jobs(node, NodeRun(6), description=description, **options))
    if b"DONE" in data.partition(NEXT_FILE)[2]:
        dags.apply_rescue(found, "other", cwd=str(scratch))


def _events(items):
    return [item for item in items if isinstance(item, Logged)]


def event_log(data, scratch):
    items, taken = parse(data, 0, NOW)
    ends = [item.end for item in items]
    assert ends == sorted(set(ends)) and max(ends, default=0) == taken <= len(data)
    if len(data) < 100_000:  # how the bytes arrive makes no difference
        first, middle = parse(data[: len(data) // 2], 0, NOW)
        assert _events(first + parse(data[middle:], middle, NOW)[0]) == _events(items)
    for event in _events(items)[:4]:
        _use_event(event)
    (scratch / "input").write_bytes(data)
    with contextlib.redirect_stderr(io.StringIO()):
        jobs_in_log(str(scratch / "input"))


def _use_event(event):
    job = f"{event.cluster}.{event.proc}" if event.cluster >= 0 else None
    sent = _through_json({"time": iso_time(event.time), "job": job, "type": event.type, "attrs": event.attrs})
    for form in FORMS:
        format_event(sent, form).encode("utf-8", "surrogateescape")
    for form in LOG_FORMS:
        written = render(7, 0, Event(event.type, event.time, event.attrs), form)
        again = parse(written, 0, NOW)[0]
        assert [type(item) for item in again] == [Logged], f"{written!r} is read as {again}"


def _vetted(left=_NO_JOBS, renewed=(), queued=_NO_JOBS, recorded=_NO_JOBS, markers=()):
    """The manager refuses a whole batch for one malformed job, which would stall the source for good."""
    return vetted(
        _through_json(Batch(left, renewed, queued, recorded, dict(markers), True, True, 1, None, []))
    )


def _grow(path, data):
    """Writes the file in two steps, and yields after each."""
    for size in (len(data) // 2, len(data)):
        with open(path, "ab" if size == len(data) else "wb") as file:
            file.write(data[file.tell() : size])
        yield


def queue_log(data, scratch):
    log = QueueLog(str(scratch / "input"), {(1, 0)}, lambda warning: None)
    batches = []
    try:
        for _ in _grow(log.path, data):
            log.read()
            while log.has_changes:
                batches.append(_vetted(*log.take()))
    finally:
        log.close()
    consumers.store_and_show(batches, NOW)


def history(data, scratch):
    follower = History(str(scratch / "input"), {}, lambda warning: None)
    batches = []
    for _ in _grow(follower.path, data):
        is_all = False
        while not is_all:
            recorded, markers, is_all = follower.read()
            batches.append(_vetted(recorded=recorded, markers=markers))
    assert follower.problem is None
    consumers.store_and_show(batches, NOW)


TARGETS = {
    "expression": expression,
    "ad": ad,
    "submit": submit,
    "dag": dag,
    "text-log": event_log,
    "xml-log": event_log,
    "json-log": event_log,
    "queue-log": queue_log,
    "history": history,
}


def prepare(scratch):
    """The files that the seeds name, and a store, which could not be opened in confinement."""
    consumers.mirror()
    for path in (DATA / "submit").rglob("*"):
        if path.is_file() and path.suffix not in (".sub", ".json", ".md"):
            copy = scratch / path.relative_to(DATA / "submit")
            copy.parent.mkdir(parents=True, exist_ok=True)
            copy.write_bytes(path.read_bytes())
    shutil.copytree(DATA / "dag", scratch, dirs_exist_ok=True)
    os.chmod(scratch / "job.sh", 0o755)
    (scratch / "bin").mkdir(exist_ok=True)
    for name in ("echo", "sh", "sleep", "true"):
        shutil.copy(scratch / "job.sh", scratch / "bin" / name)
    (scratch / "node.sub").write_text("executable = job.sh\narguments = $(v) $(JOB)\nqueue\n")


def attempt(target, data, scratch):
    """The error's text, or None for a result."""
    try:
        with confined(scratch):
            TARGETS[target](data, scratch)
    except InputError as error:
        message = str(error)
        assert message and all(line.isprintable() for line in message.split("\n")), ascii(message)
        assert len(message) < 100_000, "an error repeats its input"
        return message
    return None


def few_jobs():
    """`queue 999999` is valid, and takes as long as thousands of other inputs."""
    return mock.patch("jobyard.submit.queue.MAX_JOBS", 300)
