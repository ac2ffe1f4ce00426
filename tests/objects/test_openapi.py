"""Requests that schemathesis makes up from the OpenAPI document: none gets a 500 or an undescribed reply.

They reach only this test's yard. Whatever could name a command, a file or a cluster is replaced first.
"""

import collections
import json
import os
import shutil
import socket
import zlib
from pathlib import Path

import pytest
import requests
import schemathesis
import urllib3
from harness import RUNNING, Yard
from hypothesis import HealthCheck, Phase, given, settings
from hypothesis import strategies as st
from schemathesis.specs.openapi import checks

from jobyard.api.app import ROUTES

EXAMPLES = int(os.environ.get("JOBYARD_TEST_EXAMPLES", "12"))
CHECKS = [
    schemathesis.checks.not_a_server_error,
    checks.status_code_conformance,
    checks.content_type_conformance,
    checks.response_headers_conformance,
    checks.response_schema_conformance,
]
HARMLESS = (
    "JobBatchName",
    "JobPrio",
    "RequestCpus",
    "RequestGPUs",
    "RequestMemory",
    "MemoryUsage",
    "PeriodicHold",
)
# Made-up values seldom name anything, so some are swapped for these.
TELLING = {
    "id": ["1", "2.0", "3", "4.1"],
    "source": ["yard", "pool", "logs", "all"],
    "since": ["1h", "0", "9999-12-31", "0001-01-01", "99999999999"],
    "until": ["1s", "2100-01-01T00:30", "20261225"],
    "timezone": ["Asia/Kolkata", "Europe", "../x", "tzdata.zi"],
    "where": ["true", "ExitCode > 0 || Owner == 1"],
    "page": ["1_1", "9_9999999999999999999"],
    "order": ["-QDate", "Cmd"],
}


class OnlyTheYard(requests.adapters.HTTPAdapter):
    def __init__(self, path):
        super().__init__()

        class Connection(urllib3.connection.HTTPConnection):
            def _new_conn(self):
                channel = socket.socket(socket.AF_UNIX)
                channel.connect(path)
                return channel

        self._pool = urllib3.HTTPConnectionPool("jobyard")
        self._pool.ConnectionCls = Connection

    def get_connection_with_tls_context(self, *arguments, **options):
        return self._pool


@pytest.fixture(scope="module")
def target(tmp_path_factory):
    """With a finished, a running and a held job, a workflow, a consumer and both kinds of source."""
    work = tmp_path_factory.mktemp("fuzzed")
    yard = Yard(work / "yard", work)
    yard.configure("gpus = []")
    (work / "condor_status").write_text('#!/bin/sh\necho \'[{"Name": "slot1@node", "Cpus": 4}]\'\n')
    (work / "condor_status").chmod(0o755)
    yard.env["PATH"] = f"{work}:{yard.env['PATH']}"
    shutil.copytree(Path(__file__).parents[1] / "data/schedd/before", work / "spool")
    (work / "a.sub").write_text("executable = /bin/false\nqueue\n")
    (work / "flow.dag").write_text("JOB a a.sub\nJOB b a.sub\nPARENT a CHILD b\n")
    try:
        yard("submit", "flow.dag", "--wait", code=1)
        yard.reaches(yard.sh("sleep 100"), RUNNING)
        yard.sh("true", "--hold", "--count", 2, "--name", "sweep")
        yard("events", "--consumer", "reader")
        yard("attach", "pool", "--schedd", work / "spool")
        yard("attach", "logs", "--logs", work / "*.log")
        with requests.Session() as session:
            session.trust_env = False
            session.adapters.clear()
            session.mount("http://", OnlyTheYard(yard.client.daemon_status()["socket"]))
            schema = schemathesis.openapi.from_dict(session.get("http://jobyard/v1/openapi.json").json())
            yield schema, session, str(work)
    finally:
        yard.close()


def harmless_names(attributes):
    def renamed(name):
        choice = zlib.crc32(name.encode(errors="surrogatepass")) % (2 * len(HARMLESS))
        return HARMLESS[choice] if choice < len(HARMLESS) else f"Fuzz{name}"

    return {renamed(name): value for name, value in attributes.items()}


def confined(value, work, name=None):
    """A value of the wrong type is left as it is, to be refused."""
    match name, value:
        case _, list():
            return [confined(item, work, name) for item in value]
        case "ad", dict():
            return {**harmless_names(value), "Cmd": "/bin/true", "Iwd": work}
        case "varying" | "values" | "attributes", dict():
            return harmless_names(value)
        case "environment", dict():
            return {"PATH": work}
        case _, dict():
            return {key: confined(item, work, key) for key, item in value.items()}
        case "cwd" | "files" | "logs" | "schedd" | "history", str():
            return f"{work}/{value.replace('.', '').replace('/', '') or 'spool'}"
        case "dag", str():
            return value.replace("{", "").replace("[", "")  # so that it has no node
        case "engine", "htcondor" | "slurm" | "pbs":
            return "local"
        case "count", int() if 20 < value <= 1_000_000:
            return 20
        case "seconds", _:
            return 0
    return value


def send(case, target):
    _, session, work = target
    if isinstance(case.body, bytes):
        case.body = b"}" + case.body  # so that it is no JSON which `confined` has not seen
    elif isinstance(case.body, dict | list):
        case.body = confined(case.body, work)
    if case.path == "/v1/wait" and not isinstance(case.body, bytes | list):
        case.body = {**(case.body if isinstance(case.body, dict) else {}), "seconds": 0}
    if case.path == "/v1/events":
        case.query = {**(case.query or {}), "follow": "false"}
    return case.call_and_validate("http://jobyard", session, checks=CHECKS)


def test_every_route_describes_its_reply(target):
    schema = target[0]
    schema.validate()
    answered = collections.Counter()
    for route in ROUTES:
        operation = schema[route.path][route.method]
        assert operation.definition.raw["responses"]["200"]["content"], route.path
        for source in ({}, {"source": "pool"}) if route.method == "GET" else ():
            path = {"id": "1"} if "{id}" in route.path else None
            response = send(operation.Case(path_parameters=path, query=source), target)
            assert source or response.status_code == 200, response.text
            answered[bool(source)] += response.status_code == 200
    assert answered[True] >= 8


@pytest.mark.parametrize("method", ["GET", "POST"])
def test_no_request_gives_a_server_error(target, method):
    statuses = collections.Counter()
    for route in (route for route in ROUTES if route.method == method):
        operation = target[0][route.path][method]
        modes = [operation.as_strategy(generation_mode=mode) for mode in schemathesis.GenerationMode]

        @settings(
            max_examples=EXAMPLES,
            deadline=None,
            database=None,
            phases=[Phase.generate],
            suppress_health_check=list(HealthCheck),
        )
        @given(st.one_of(modes if route.fields.schemas else modes[:1]), st.data())
        def check(case, data):
            for values in (case.query, case.path_parameters, case.body):
                for name in sorted(TELLING.keys() & values.keys()) if isinstance(values, dict) else ():
                    values[name] = data.draw(st.sampled_from([*TELLING[name], values[name]]))
            statuses[send(case, target).status_code] += 1

        check()
    assert statuses[200] and statuses[400], json.dumps(statuses)
