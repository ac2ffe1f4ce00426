"""Whatever the SQL and its indexes do, a listing is what the evaluator and a plain sort would give."""

import itertools
import json
import math
import os
import random
import threading
from unittest import mock

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from jobyard.classad import evaluate, parse, truth
from jobyard.classad.text import folded
from jobyard.manager.pace import Pace
from jobyard.manager.pages import STATES, Page, Query
from jobyard.model.access import Caller
from jobyard.model.events import Event
from jobyard.model.ids import job_key
from jobyard.model.job import UNFINISHED, State
from jobyard.model.mirrored import MirroredJob
from jobyard.store import scans, search
from jobyard.store.database import encode, open_for_writing
from jobyard.store.ledger import Ledger
from jobyard.store.mirror import Attributes, Mirror
from jobyard.store.mirror_reader import MirrorPool
from jobyard.store.pool import ReadPool
from jobyard.store.reader import ALL_KEYS

START = 1_700_000_000
TIMES = [START + offset for offset in (0, 1, 15, 16, 500, 16_384, 40_000, 900_000)]
NAMES = ["ann", "Ann", "BOB", "", "é", "É", "\udcff", 'a"b', "a\\b", "_", "3"]
NUMBERS = [0, 1, 2, 3, -1, 137]
ODD = [
    *(None, True, False, 0.0, 1.0, 2.5, 0.1, 1e300, math.inf, math.nan, 2**53 + 1, -(2**63), "x" * 300, [1]),
    *({"a": 1}, {"expr": "1 + 2"}, {"expr": '"ANN"'}, {"expr": "error"}, {"expr": "ProcId"}),
    *({"expr": "undefined"}, {"expr": f"{START} + 16"}, "ann", 3),
]
USUAL = {
    "Owner": NAMES[:3],
    "JobBatchName": NAMES,
    "ExitCode": NUMBERS,
    "QDate": TIMES,
    "EnteredCurrentStatus": TIMES,
    "CompletionDate": TIMES,
    "MemoryUsage": NUMBERS + ODD,
    "Colour": NAMES + ODD,
}
CALLERS = [None, Caller("ann", 1000, False)]
CLUSTERS = 14
EXAMPLES = int(os.environ.get("JOBYARD_TEST_EXAMPLES", "100"))


def some_attributes(chance, share, is_odd):
    return {
        name: chance.choice(ODD if is_odd and chance.random() < 0.3 else values)
        for name, values in USUAL.items()
        if chance.random() < share
    }


def fill_yard(path, is_odd):
    chance, ledger = random.Random(is_odd), Ledger(open_for_writing(path), "/output")
    with ledger.transaction():
        for number in range(1, CLUSTERS + 1):
            ad = {
                name: value
                for name, value in some_attributes(chance, 0.7, is_odd).items()
                if value is not None
            }
            ad |= {"Cmd": "/bin/true", "Owner": chance.choice(NAMES[:3]), "OwnerUid": 1000 + number % 2}
            cluster = ledger.new_cluster(number, ad, [])
            own = [some_attributes(chance, 0.2 * (number % 2), is_odd) for _ in range(chance.randint(1, 14))]
            rows = [(job_key(number, proc), 0, 0, None, None, encode(each)) for proc, each in enumerate(own)]
            ledger.add_jobs(cluster, rows, [("", 0)] * len(rows), Event("submit", START, {}), [])
            for row in rows:
                if chance.random() < 0.75:
                    job = ledger.job(row[0])
                    job.state, job.tallied = chance.choice([*State, State.SUCCEEDED, State.FAILED]), None
                    job.attrs |= some_attributes(chance, 0.5, is_odd)
                    if job.state not in UNFINISHED and chance.random() < 0.9:
                        job.finished = chance.choice(TIMES) + chance.choice([0, 0.5])
                    with mock.patch.object(ledger, "charges"):
                        ledger.save(job, [])
                        ledger.flush()
    ledger.close()
    return ReadPool(path, "/output")


def fill_mirror(path):
    chance, mirror = random.Random(2), Mirror(path, lambda owner: 1000 + (owner == "BOB"))
    with mirror.transaction():
        for number in range(1, CLUSTERS + 1):
            ad = {"ClusterId": number, "Owner": chance.choice(NAMES[:3]), "colour": chance.choice(NAMES)}
            cluster, _ = mirror.bases({number: Attributes(ad, encode(ad))}, are_shared=number % 2)[number]
            jobs = []
            for proc in range(chance.randint(1, 12)):
                own = some_attributes(chance, 0.6, is_odd=True) | {"ProcId": proc}
                if number % 3:  # otherwise the cluster may be left to the admins
                    own.pop("Owner", None)
                own["JobStatus"] = chance.choice([*range(1, 8), 4, 4, 4.0, 5.5, None, "4", {"expr": "2 + 2"}])
                finished = chance.choice([None, *TIMES[:2]])
                jobs.append(
                    (MirroredJob(job_key(number, proc), cluster, State.IDLE, own, finished=finished), None)
                )
            mirror.replace([], jobs)
    mirror.close()
    return MirrorPool(path)


@pytest.fixture(scope="module")
def stores(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stores")
    made = {
        "usual": fill_yard(f"{folder}/usual.db", is_odd=False),
        "odd": fill_yard(f"{folder}/odd.db", is_odd=True),
        "mirror": fill_mirror(f"{folder}/mirror.db"),
    }
    yield made
    for pool in made.values():
        pool.close()


def literal(value):
    return (
        '"' + value.replace("\\", "\\\\").replace('"', '\\"') + '"' if isinstance(value, str) else str(value)
    )


OPERATORS = st.sampled_from(["==", "==", "!=", "<", "<=", ">", ">=", "=?=", "=!="])
ODD_CONSTANTS = st.sampled_from(
    """undefined error true false 0.0 1.0 2.5 0.1 1e300 9007199254740992.0 9007199254740993
    real("NaN") {1} 1+2 -(1) "ANN" 3 time()-10 CurrentTime 1700000015.5 ProcId 1/0""".split()  # noqa: SIM905
)
SUBJECTS = {
    **{name: [v for v in values if type(v) in (int, str)] for name, values in USUAL.items()},
    "JobStatus": range(8),
    "ClusterId": [-1, 0, 1, 2, 7, CLUSTERS, 2**40],
    "ProcId": NUMBERS,
    "Cmd": ["/bin/true", "private"],
    "Redacted": [1],
    "Out": ["/output/1000/2.0.out"],
    "GlobalJobId": ["none#2.0#None", f"None#3.0#{START}"],
    "Absent": [1],
}


@st.composite
def comparisons(draw):
    name = draw(st.sampled_from(sorted(SUBJECTS)))
    usual = st.sampled_from(SUBJECTS[name]).map(literal)
    value, op = draw(st.one_of(usual, usual, ODD_CONSTANTS)), draw(OPERATORS)
    name = draw(st.sampled_from([name, name, name.upper(), f"MY.{name}", f"({name})"]))
    forms = [f"{name} {op} {value}"] * 6 + [f"{value} {op} {name}", name, f"isUndefined({name})"]
    return draw(st.sampled_from([*forms, f"size({name}) > 2", value]))


CONSTRAINTS = st.recursive(
    comparisons(),
    lambda inner: st.one_of(
        inner.map("!({})".format),
        st.builds(
            lambda op, parts: "(" + op.join(parts) + ")",
            st.sampled_from([" && ", " && ", " || "]),
            st.lists(inner, min_size=2, max_size=3),
        ),
    ),
    max_leaves=5,
)
ORDERS = st.sampled_from(
    [None] * 8 + [sign + name for name in (*USUAL, "ClusterId", "JobStatus") for sign in ("", "-")]
)


def listed(store, query):
    ads, pace = [], Pace(threading.Event(), is_last_try=True)
    pace._writer_is_idle.set()
    while True:
        page = Page(query)
        assert page.fill(store, pace)
        ads += json.loads(page.json)
        assert len(ads) < 1000, "the pages go round in a circle"
        if page.token is None:
            return [(ad["ClusterId"], ad["ProcId"]) for ad in ads]
        query.page = page.token


def expected(store, query):
    where = parse(query.where or "true")
    jobs = [
        job
        for job in store.jobs(*ALL_KEYS)
        if query.scope in ("all", "queue" if job.finished is None else "history")
        and (not query.ids or str(job.cluster.id) in query.ids)
        and (not query.state or job.state.name.lower() in query.state)
        and truth(evaluate(where, job.classad())) is True
    ]
    if query.order:
        jobs = in_order(jobs, query.order.lstrip("-"), descending=query.order[0] == "-")
    elif query.scope == "history" and not query.ids:
        jobs.sort(key=lambda job: (job.finished, job.key), reverse=True)
    return [divmod(job.key, 2**32) for job in jobs]


def in_order(jobs, name, descending):
    valued, lacking = [], []
    for job in jobs:
        value = job.classad().evaluate(name)
        if isinstance(value, str):
            valued.append((1, folded(value), job.key, job))
        elif isinstance(value, (int, float)) and not math.isnan(value):
            valued.append((0, value, job.key, job))
        else:
            lacking.append(job)
    return [each[-1] for each in sorted(valued, reverse=descending)] + lacking[:: -1 if descending else 1]


@pytest.mark.parametrize("kind", ["usual", "odd", "mirror"])
@settings(max_examples=EXAMPLES, deadline=None, database=None, suppress_health_check=list(HealthCheck))
@given(
    query=st.builds(
        Query,
        ids=st.sampled_from([[]] * 6 + [["3"], ["2", "5", "9"]]),
        scope=st.sampled_from(["all", "queue", "history"]),
        where=st.one_of(CONSTRAINTS, CONSTRAINTS, CONSTRAINTS, comparisons(), st.none()),
        state=st.one_of(st.just([]), st.just([]), st.lists(st.sampled_from(STATES), max_size=3)),
        order=ORDERS,
        limit=st.sampled_from([3, 17, 1000]),
    ),
    caller=st.sampled_from([None, *CALLERS]),
    few=st.sampled_from([1, 10, 2000]),
    pulse=st.sampled_from(["0", "0", "key % 3 = 0"]),
)
def test_listings_agree_with_the_evaluator(stores, kind, query, caller, few, pulse):
    with (
        mock.patch.multiple(scans, FEW=few, _PULSE=pulse),
        mock.patch.object(search, "_GATHERED_AT_ONCE", 5),
    ):
        wanted, found = stores[kind].read(
            lambda store: (expected(store, query), listed(store, query)), caller
        )
    assert found == wanted


@pytest.mark.parametrize(("scope", "order"), [("all", None), ("all", "-ClusterId"), ("history", None)])
@pytest.mark.parametrize("name", ["QDate", "EnteredCurrentStatus", "CompletionDate"])
def test_no_range_of_time_misses_a_job_at_the_edge_of_a_period(stores, scope, order, name):
    for least, most in itertools.combinations_with_replacement(TIMES, 2):
        query = Query(scope=scope, order=order, where=f"{name} >= {least} && {name} <= {most}", limit=9)
        with mock.patch.object(scans, "FEW", 0):
            wanted, found = stores["usual"].read(
                lambda store, q=query: (expected(store, q), listed(store, q))
            )
        assert found == wanted


@pytest.mark.parametrize("name", USUAL)
def test_each_operator_finds_odd_values_too(stores, name):
    for op, value in itertools.product(
        ["==", "!=", "<=", "=?=", "=!="], ["3", '"ann"', "undefined", START + 16]
    ):
        query = Query(where=f"{name} {op} {value}", attrs=["ClusterId", "ProcId"])
        wanted, found = stores["odd"].read(lambda store, q=query: (expected(store, q), listed(store, q)))
        assert found == wanted, query.where


def candidates(store, where):
    found = search.Searcher(store, search.Search("all", parse(where), START)).candidates()
    return [divmod(job.key, 2**32) for _, job in found]


@pytest.mark.parametrize(
    "where",
    [
        'Owner == "ANN"',
        'JobBatchName == "é" || JobBatchName < "b"',
        "JobStatus == 4 && ExitCode =!= 0",
        "!(ExitCode != 0)",
        "ExitCode is undefined",
        f"CompletionDate >= {START + 16} && CompletionDate < {START + 40_000}",
        "ClusterId > 3 && ClusterId <= 5.5 && ProcId != 0",
        "QDate > time() + 400",
        "OwnerUid == 1001",
    ],
)
def test_sql_alone_finds_exactly_the_jobs_of_a_usual_constraint(stores, where):
    query = Query(where=where.replace("time()", str(START)))
    with mock.patch.object(scans, "_PULSE", "0"):
        found, wanted = stores["usual"].read(lambda store: (candidates(store, where), expected(store, query)))
    assert found == wanted != []


@pytest.mark.parametrize("where", ['JobBatchName == "ann"', "ExitCode != 0", "ExitCode == 137"])
def test_no_page_can_end_at_a_job_because_of_what_is_private_in_it(stores, where):
    with mock.patch.object(scans, "_PULSE", "1"):
        found = stores["usual"].read(lambda store: candidates(store, where), CALLERS[1])
    assert found
    assert all(cluster % 2 == 0 for cluster, _ in found)
