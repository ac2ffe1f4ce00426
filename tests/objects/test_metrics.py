import http.client
from urllib.parse import urlsplit

from harness import RUNNING
from prometheus_client.parser import text_string_to_metric_families


def samples(text):
    families = text_string_to_metric_families(text)
    found = [((s.name, *s.labels.values()), s.value) for family in families for s in family.samples]
    assert len(found) == len(dict(found))
    return dict(found)


def test_metrics_tell_of_jobs_and_start_no_manager(yard):
    assert samples(yard("metrics").stdout) == {("jobyard_up",): 0} and yard.manager_pid() is None
    yard.client.wait(yard.sh("false"))
    owner = yard.reaches(yard.gated("gate", "--memory", "1GB"), RUNNING)["Owner"]
    yard("events", "--consumer", "reader")
    yard.sh("true", "--hold", "--count", 2)
    yard("show", 9, code=1)
    expected = {
        ("jobyard_up",): 1,
        ("jobyard_jobs", "yard", owner, "held"): 2,
        ("jobyard_jobs_finished_total", "yard", "failed"): 1,
        ("jobyard_used_memory_bytes", "yard", owner): 2**30,
        ("jobyard_machine_cpus",): 2,
        ("jobyard_engine_active_jobs", "local"): 1,
        ("jobyard_consumer_behind_events", "reader", owner): 2,
        ("jobyard_http_requests_total", "GET", "/v1/jobs/{id}", "404"): 1,
    }
    assert expected.items() <= samples(yard("metrics").stdout).items()


def test_scraping_on_loopback(yard):
    (yard.work / "token").write_text("sesame\n")
    exporter = yard.spawn("metrics", "--port", 0, "--token-file", "token")
    address = urlsplit(exporter.stdout.readline().strip())

    def scrape(path=address.path, **headers):
        connection = http.client.HTTPConnection(address.netloc)
        connection.request("GET", path, headers={"Authorization": "Bearer sesame", **headers})
        reply = connection.getresponse()
        return samples(reply.read().decode())["jobyard_up",] if reply.status == 200 else reply.status

    assert address.hostname == "127.0.0.1" and scrape() == 0
    yard("daemon", "start")
    assert (scrape(), scrape(Authorization="Bearer x"), scrape(Host="example.invalid"), scrape("/")) == (
        1,
        401,
        403,
        404,
    )
    assert "cannot listen" in yard("metrics", "--port", address.port, code=3).stderr
    assert "no token" in yard("metrics", "--port", 0, "--token-file", "/dev/null", code=2).stderr
    exporter.terminate()
    assert exporter.wait() == 0
