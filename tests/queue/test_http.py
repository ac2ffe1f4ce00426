import http.client
import json
import socket

import pytest

JOB = {"Cmd": "/bin/true", "Iwd": "/", "JobStatus": 5}


@pytest.fixture
def ask(yard):
    yard("daemon", "start")

    def ask(method, path, body=None, **headers):
        connection = http.client.HTTPConnection("jobyard")
        connection.sock = socket.socket(socket.AF_UNIX)
        connection.sock.connect(yard.client.daemon_status()["socket"])
        connection.request(
            method, path, body if isinstance(body, bytes | None) else json.dumps(body), headers
        )
        reply = connection.getresponse()
        ask.headers, value = reply.headers, json.load(reply)
        connection.close()
        return reply.status, value

    return ask


def test_every_spelling_of_an_id(yard, ask):
    ask("POST", "/v1/submissions", {"clusters": [{"ad": JOB, "count": 11}]})
    global_id = ask("GET", "/v1/jobs/1.10")[1]["GlobalJobId"]
    for spelling in ("1.10", "%221.10%22", global_id.replace("#", "%23"), "host%231.10"):
        assert ask("GET", f"/v1/jobs/{spelling}")[1]["ProcId"] == 10
    for spelling in (global_id, "'1.10'", "host#1.10"):
        assert yard.json("show", spelling)["ProcId"] == 10
    assert [ask("GET", f"/v1/jobs/{text}")[0] for text in ("1.11", "2", "h%231.0%235", "1.x", "-1")] == [
        404
    ] * 3 + [400] * 2
    for path in ("jobs/1%2F0", "jobs/1%2fwhy", "jobs/a%2Fb/why", "submissions/1%2F", "workflows/%2F/graph"):
        status, reply = ask("GET", f"/v1/{path}")
        assert status == 400 and "/" in reply["message"] and "is not a job id" in reply["message"]
    assert "'1%2F'" in ask("GET", "/v1/jobs/1%252F")[1]["message"] and ask("GET", "/v1/jobs/1/0")[0] == 404
    for words in (["show"], ["why"], ["graph"], ["list", "submissions"]):
        assert "is not a job id" in yard(*words, "1/why", code=2).stderr


@pytest.mark.parametrize("scope", ["queue", "history", "all"])
def test_pages_give_each_job_once(ask, scope):
    ask("POST", "/v1/submissions", {"clusters": [{"ad": JOB, "count": 25}, {"ad": JOB, "count": 25}]})
    ask("POST", "/v1/actions/rm", {"where": "ProcId % 2 == 0"})
    seen, page = [], ""
    while page is not None:
        seen += ask("GET", f"/v1/jobs?scope={scope}&limit=7&attrs=clusterid,ProcId,Absent&page={page}")[1]
        page = ask.headers["Next-Page"]
    procs = {"queue": range(1, 25, 2), "history": range(0, 25, 2), "all": range(25)}[scope]
    expected = [{"ClusterId": cluster, "ProcId": proc} for cluster in (1, 2) for proc in procs]
    assert seen == (expected[::-1] if scope == "history" else expected)


def test_same_key_gives_the_same_reply(ask):
    key = {"Idempotency-Key": "k"}
    replies = [ask("POST", "/v1/submissions", {"clusters": [{"ad": JOB}]}, **key) for _ in range(2)]
    assert replies[0] == replies[1]
    assert len(ask("GET", "/v1/jobs")[1]) == 1


def test_bad_requests_are_refused_and_store_nothing(ask):
    def cluster(**fields):
        return {"clusters": [{"ad": JOB, **fields}]}

    def with_ad(**attributes):
        return cluster(ad={**JOB, **attributes})

    bodies = [
        b"{",
        b"[" * 100000,
        b'{"clusters": NaN}',
        [],
        {},
        {"clusters": []},
        {"clusters": [{}]},
        {"other": 1},
    ]
    bodies += [
        cluster(count=0),
        cluster(count=10**7),
        cluster(id=5),
        cluster(varying={"A": [1, 2]}),
        cluster(ad={}),
    ]
    bodies += [
        with_ad(Cmd=1),
        with_ad(Owner="root"),
        with_ad(Out="a\0"),
        with_ad(Arguments="'"),
        with_ad(Iwd="x"),
    ]
    bodies += [with_ad(A={"expr": "1 +"}), with_ad(A=2**70), with_ad(**{"a b": 1}), with_ad(Out="\ud800")]
    bodies += [
        with_ad(Environment="novalue"),
        with_ad(RequestCpus="2"),
        with_ad(JobStatus=4),
        with_ad(HoldReason=[]),
    ]
    for body in bodies:
        status, reply = ask("POST", "/v1/submissions", body)
        assert (status, reply["error"]) == (400, "bad-input"), (body, reply)
    for query in ("limit=0", "limit=x", "scope=x", "where=1%2B", "page=x", "colour=red", "ids=%ff"):
        assert ask("GET", f"/v1/jobs?{query}")[0] == 400
    assert (ask("GET", "/v1/nothing")[0], ask("DELETE", "/v1/jobs")[0]) == (404, 405)
    assert ask("GET", "/v1/jobs") == (200, [])


def test_openapi_lists_routes_that_answer(ask):
    paths = ask("GET", "/v1/openapi.json")[1]["paths"]
    assert {"/v1/jobs", "/v1/jobs/{id}"} <= paths.keys()
    ask("POST", "/v1/submissions", {"clusters": [{"ad": JOB}]})
    for path, operations in paths.items():
        for method, operation in operations.items():
            concrete = path.replace("{id}", "1.0").replace("/events", "/events?after=nonsense")
            concrete = concrete.replace("/metrics", "/metrics?format=json")
            assert str(ask(method.upper(), concrete)[0]) in operation["responses"]


def test_wait_for_everything_counts_what_finishes_meanwhile(yard, ask):
    yard.sh("sleep 2; exit 1")
    progress = ask("POST", "/v1/wait", {})[1]
    assert (progress["settled"], progress["succeeded"], progress["unsuccessful"]) == (True, False, ["1"])
