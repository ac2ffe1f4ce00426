import json
import os

import pytest
from harness import until
from harness.subscribers import Stream, events_of, told

import jobyard


def keep(yard, settings):
    yard.configure(f"gpus = []\n[events]\n{settings}")
    yard("q")


def kept(yard):
    return yard.query("SELECT count(*) FROM events")[0][0]


def age(yard, days):
    yard("daemon", "stop")
    yard.alter_store("UPDATE events SET stored = stored - ? * 86400", days)
    yard.alter_store("UPDATE clusters SET ad = json_set(ad, '$.QDate', (ad ->> 'QDate') - ? * 86400)", days)
    yard("daemon", "start")


def test_by_default_events_go_after_ninety_days_and_jobs_stay(yard):
    yard("wait", yard.sh("true"))
    first, *_, last = events_of(yard)
    age(yard, 89)
    yard.sh("true", "--hold")
    assert kept(yard) == 4
    age(yard, 2)
    until(lambda: kept(yard) == 1)
    assert told(events_of(yard)) == told(events_of(yard, "--after", last["cursor"])) == [("2.0", "submit")]
    assert yard.ad(1)["ExitCode"] == 0
    assert "no longer kept" in yard("events", "--since", "0").stderr
    assert "no longer kept" in yard("events", 1).stderr
    for words in ([], ["--follow"]):
        refusal = yard("events", "--after", first["cursor"], *words, code=2)
        assert "has expired" in refusal.stderr and refusal.stdout == ""
    with pytest.raises(jobyard.CursorExpiredError):
        list(yard.client.events(after=first["cursor"]))
    with Stream(yard, Last_Event_ID=first["cursor"]) as stream:
        assert (stream.status, json.load(stream.file)["error"]) == (410, "cursor-expired")


def test_an_idle_manager_drops_them_when_they_are_due(yard):
    keep(yard, 'keep_for = "1s"')
    yard.sh("true", "--hold")
    until(lambda: kept(yard) == 0)
    assert yard("doctor").returncode == 0


def test_the_store_stops_growing(yard):
    keep(yard, 'max_size = "1MB"')
    cluster = yard.sh("true", "--hold", "--count", 500)

    def churn():
        for _ in range(8):
            yard.client.edit(cluster, values={"Note": os.urandom(200).hex()})
        until(lambda: kept(yard) < 2200)
        return yard.query("SELECT page_count * page_size FROM pragma_page_count, pragma_page_size")[0][0]

    first = churn()
    assert max(churn(), churn(), churn()) < first + 300_000
    assert kept(yard) > 1500


def test_what_a_consumer_has_not_read_is_kept_up_to_the_limit(yard):
    keep(yard, 'max_size = "100KB"\nmax_unread_size = "1MB"')
    events_of(yard, "--consumer", "slow")
    yard.sh("true", "--hold", "--count", 5000)
    age(yard, 100)
    assert len(events_of(yard, "--consumer", "slow")) == 5000
    yard.sh("true", "--hold", "--count", 20_000)
    until(lambda: kept(yard) < 11_000)
    assert "slow has fallen too far behind" in yard("events", "--consumer", "slow", code=2).stderr
    assert "expired" in yard.json("list", "consumers")[0]["problem"]
    yard("daemon", "restart")
    until(lambda: kept(yard) < 1100)
    assert len(events_of(yard, "--consumer", "slow", "--after", "oldest")) == kept(yard) > 900


def test_a_reader_that_is_overtaken_is_told(yard):
    keep(yard, 'max_size = "5MB"')
    yard.sh("true", "--hold", "--count", 30_000)
    readers = [yard.spawn("events", "--json", *words) for words in ([], ["--follow"])]
    for reader in readers:
        assert json.loads(reader.stdout.readline())["job"] == "1.0"
    yard.sh("true", "--hold", "--count", 100_000)
    until(lambda: kept(yard) < 60_000)
    for reader in readers:
        jobs = [json.loads(line)["job"] for line in reader.stdout]
        assert jobs == [f"1.{proc}" for proc in range(1, len(jobs) + 1)]
        assert (reader.wait(), "has expired" in reader.stderr.read()) == (2, True)


def test_events_stay_until_their_log_can_be_written(yard):
    keep(yard, 'max_size = "10KB"')
    yard.sh("true", "--hold", "--count", 1000, "--log", "later/log")
    yard("daemon", "restart")
    assert kept(yard) == 1000
    (yard.work / "later").mkdir()
    until(lambda: not yard.query("SELECT * FROM log_backlog"))
    assert (yard.work / "later/log").read_text().count("Job submitted") == 1000


@pytest.mark.parametrize(
    ("setting", "words"),
    [
        ("keep_for = 90", "a unit"),
        ('keep_for = "6m"', "minutes or months"),
        ('keep_for = "90"', "a unit"),
        ('max_size = "lots"', "not a size"),
        ('max_unread_size = "1MB"', "at least max_size"),
    ],
)
def test_a_bad_setting_is_refused_with_its_line(yard, setting, words):
    yard.configure(f"[events]\n{setting}")
    complaint = yard("daemon", "start", code=2).stderr
    assert "config.toml:5" in complaint and words in complaint
