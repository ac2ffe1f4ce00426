import base64
import contextlib
import itertools
import json
import threading
from unittest import mock

import apsw
import pytest
from harness import COMPLETED, Yard

from jobyard import InputError, UnknownJobError
from jobyard.manager import pace
from jobyard.manager.pages import Page, Query
from jobyard.store.database import open_for_writing
from jobyard.store.pool import ReadPool
from jobyard.store.schema import APPLICATION_ID, FIRST_INDEXED, MIGRATIONS

COSTLY = " + ".join(["size(strcat(Cmd, Owner))"] * 400) + " < 0"


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    """Cluster 1 has finished, with exit codes 0, 1, 2, 0; 2 and 3 are held."""
    folder = tmp_path_factory.mktemp("busy")
    yard = Yard(folder / "yard", folder)
    yard.configure("gpus = []")
    yard.client.wait(yard.client.run(["sh", "-c", "exit $((JOBYARD_PROC % 3))"], count=4, name="Sweep"))
    yard.submit(
        "executable = /bin/true\nhold = true\nbatch_name = b$(Process)\n+Size = 10 - $(Process)\nqueue 3\n"
    )
    yard.client.run(["true"], count=3000, hold=True)
    yield yard
    yard.close()


def ids(ads):
    return [f"{ad['ClusterId']}.{ad['ProcId']}" for ad in ads]


def test_commands_take_a_state_and_an_order(busy):
    assert ids(busy.json("history", "--state", "failed", "--order", "-ExitCode")) == ["1.2", "1.1"]
    assert ids(busy.json("q", "--order", "size", "--limit", 4)) == ["2.2", "2.1", "2.0", "3.0"]
    assert ids(busy.json("q", "--order=-ClusterId", "--state", "idle,held", "--limit", 1)) == ["3.2999"]
    table = busy("q", "2", "--order", "-JobBatchName").stdout
    assert [line.split()[0] for line in table.splitlines()] == ["ID", "2.2", "2.1", "2.0"]


@pytest.mark.parametrize(
    ("asked", "said"),
    [
        ({"order": "a b"}, "is not an order"),
        ({"order": ""}, "the order is empty"),
        ({"state": "done"}, "must be one of idle, running"),
        ({"state": ""}, "the state is empty"),
        ({"source": "nowhere"}, "no source named"),
        ({"where": "nosuch(1)"}, "not a ClassAd function"),
    ],
)
def test_bad_queries_are_refused(busy, asked, said):
    with pytest.raises(InputError, match=said):
        busy.client.q(**asked)


def test_an_edit_moves_a_job_in_the_indexes(busy):
    busy.client.edit("3.7", values={"JobBatchName": "Renamed"})
    assert ids(busy.client.q(where='JobBatchName == "renamed"')) == ["3.7"]
    assert ids(busy.client.q(where='JobBatchName == "B1" || JobBatchName =?= "renamed"')) == ["2.1"]
    busy.client.edit("3.7", values={"JobBatchName": None})
    assert busy.client.q(where='JobBatchName == "renamed"') == []


@pytest.mark.parametrize("joint", [" || ", " && !"])
def test_a_constraint_too_large_for_sql_is_still_answered(busy, joint):
    where = joint.join(["(ProcId == 1)", *(f"(ExitCode == {code})" for code in range(3, 1200))])
    assert ids(busy.client.history(where=where)) == ["1.1"]
    assert ids(busy.client.history(where="!(" * 30 + "ExitCode == 2" + " || Size > 1 && false)" * 30)) == [
        "1.2"
    ]


def page_of(yard, query, is_last_try=True):
    page, idle = Page(query), threading.Event()
    idle.set()
    with contextlib.closing(ReadPool(f"{yard.home}/store.db", "/output")) as pool:
        return pool.read(lambda store: page.fill(store, pace.Pace(idle, is_last_try))), page


@pytest.mark.parametrize(
    "place", [[2**63, 1], [1, -1], [1, 2**63], [[], 1], ["zz", 1], [1], [float("nan"), 1]]
)
def test_a_forged_page_token_is_refused(busy, place):
    token = base64.urlsafe_b64encode(json.dumps([1, "qdate", False, *place]).encode()).decode()
    with pytest.raises(InputError, match="not a page token"):
        page_of(busy, Query(order="QDate", page=token))


def test_a_page_token_suits_only_its_order(busy):
    _, first = page_of(busy, Query(order="QDate", limit=1))
    assert ids(json.loads(page_of(busy, Query(order="qdate", limit=1, page=first.token))[1].json)) == ["1.1"]
    with pytest.raises(InputError, match="with the same order"):
        page_of(busy, Query(order="-QDate", page=first.token))


def test_a_costly_page_ends_with_a_token_and_a_costly_sort_is_refused(busy):
    with mock.patch.object(pace.time, "monotonic", itertools.count(0, 0.1).__next__):
        is_done, page = page_of(busy, Query(where=COSTLY))
        assert (is_done, page.json) == (False, "[]")
        assert page.token
        assert not page_of(busy, Query(order="Size"), is_last_try=False)[0]
        with pytest.raises(InputError, match="ordering these jobs by Size takes more than 10 seconds"):
            page_of(busy, Query(order="Size"))


def test_jobs_run_and_cheap_queries_are_answered_while_costly_ones_wait(busy):
    costly = [busy.spawn("q", "--where", f"{COSTLY} || {COSTLY}") for _ in range(4)]
    for _ in range(5):
        cluster = busy.client.run(["true"])
        assert busy.client.wait(cluster)["succeeded"]
        assert ids(busy.client.history(where=f"ClusterId == {cluster}")) == [f"{cluster}.0"]
    assert [process.poll() for process in costly] == [None] * 4
    for process in costly:
        process.kill()


def test_a_job_can_be_fetched_as_it_passes_into_history(yard):
    cluster, last = yard.client.run(["true"], count=300), None
    while last is None or any(ad["JobStatus"] != COMPLETED for ad in last):
        last = list(yard.client.jobs(where=f'Owner != "" && ClusterId == {cluster}', order="QDate"))
        assert ids(last) == [f"{cluster}.{proc}" for proc in range(300)]
        for ad in [ad for ad in last if ad["JobStatus"] != COMPLETED][:5]:
            assert yard.client.show(ad["GlobalJobId"])["ProcId"] == ad["ProcId"]
    with pytest.raises(UnknownJobError):
        yard.client.show(f"{cluster}.300")


def test_a_store_from_before_the_indexes_is_indexed_as_it_opens(tmp_path):
    path = f"{tmp_path}/store.db"
    with contextlib.closing(apsw.Connection(path)) as db:
        db.execute(";".join(MIGRATIONS[: FIRST_INDEXED - 1]))
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}; PRAGMA user_version = {FIRST_INDEXED - 1}")
        db.execute("INSERT INTO clusters (id, gate, ad) VALUES (1, 0, ?)", ('{"Owner":"Ann","QDate":100}',))
        sql = "INSERT INTO jobs (key, state, priority, finished, attrs) VALUES (1 << 32, 6, 0, 200, ?)"
        db.execute(sql, ('{"ExitCode":3}',))
    with contextlib.closing(open_for_writing(path)) as db:
        assert db.execute("SELECT owner, batch, exit_code, submitted FROM jobs").get == (b"ann", None, 3, 100)
    _, page = page_of(mock.Mock(home=tmp_path), Query(where="QDate > 50", attrs=["ExitCode"]))
    assert json.loads(page.json) == [{"ExitCode": 3}]


def test_every_reading_command_takes_a_source_whose_ads_lack_almost_everything(busy, tmp_path):
    queued = ["101 0.0 Job Machine", "101 05.-1 Job Machine", "103 05.-1 ClusterId 5", "101 5.0 Job Machine"]
    queued += ["103 5.0 ProcId 0", "103 5.0 JobStatus 5", "103 5.0 Cmd 7", '103 5.0 QDate "soon"']
    queued += ['103 5.0 Arguments "\'open"', "103 5.0 JobBatchName 3", "103 5.0 JobCurrentStartDate 1e300"]
    (tmp_path / "job_queue.log").write_text(
        "107 1 CreationTimestamp 1\n105\n" + "\n".join(queued) + "\n106\n"
    )
    (tmp_path / "history").write_text(
        "ClusterId = 4\nProcId = 0\nJobStatus = 4\n*** Offset = 0 ClusterId = 4\n"
    )
    busy("attach", "pool", "--schedd", tmp_path)
    source = ("--source", "pool")
    assert busy("q", *source).stdout.splitlines()[1].split()[0] == "5"
    assert busy("q", "5", *source).stdout.splitlines()[1].split()[:2] == ["5.0", "held"]
    assert busy("history", *source).stdout.splitlines()[1].split()[:2] == ["4.0", "completed"]
    assert busy.json("show", "5.0", *source)["Cmd"] == 7
    assert "held" in busy("why", "5.0", *source).stdout
    assert ids(busy.client.jobs(where="JobStatus >= 4", order="-QDate", source="pool")) == ["5.0", "4.0"]
    busy("show", "1.0", *source, code=1)
    assert "--watch is for this yard's own" in busy("q", "--watch", *source, code=2).stderr
