"""Events outlast an upgrade of the store, and damage to it is told to their readers."""

import contextlib
import json

import apsw
from harness import lines_of, until
from harness.subscribers import events_of, told

from jobyard.store.schema import APPLICATION_ID, MIGRATIONS


def as_first_format(yard):
    old = yard.work / "old.db"
    with contextlib.closing(apsw.Connection(str(old))) as db:
        db.execute(MIGRATIONS[0] + "DELETE FROM meta")
        db.execute("ATTACH ? AS new", (str(yard.home / "store.db"),))
        for table in ("meta", "clusters", "jobs", "tallies", "events", "log_backlog"):
            columns = ", ".join(row[1] for row in db.execute(f"PRAGMA main.table_info({table})"))
            db.execute(f"INSERT INTO main.{table} SELECT {columns} FROM new.{table}")
        db.execute("DETACH new; DELETE FROM meta WHERE name LIKE 'events%'")
        db.execute(f"PRAGMA user_version = 1; PRAGMA application_id = {APPLICATION_ID}")
    for path in yard.home.glob("store.db*"):
        path.unlink()
    old.rename(yard.home / "store.db")


def test_a_store_of_the_first_format_opens_whole(yard):
    yard("wait", yard.sh("true", "--count", 2))
    held = yard.sh("true", "--hold", "--log", "later/log")
    events, size = events_of(yard), yard.query("SELECT value FROM meta WHERE name = 'events_size'")
    yard("daemon", "stop")
    as_first_format(yard)
    (yard.work / "later").mkdir()
    assert events_of(yard) == events
    assert yard.query("SELECT value FROM meta WHERE name = 'events_size'") == size
    yard("release", held)
    yard("wait", held)
    assert told(events_of(yard, "--log", "later/log")) == told(events_of(yard, held))


def damage_an_event(yard, seq):
    yard("daemon", "stop")
    yard.alter_store("UPDATE events SET attrs = '{torn' WHERE seq = ?", seq)


def test_a_salvage_keeps_consumers_and_sources_and_tells_what_is_lost(yard):
    yard.configure('gpus = []\n[events]\nmax_size = "20KB"')
    yard.sh("true", "--hold", "--count", 1000)
    until(lambda: len(events_of(yard)) < 300)
    yard.configure("gpus = []")
    yard("wait", yard.sh("true", "--log", "log"))
    yard("attach", "pool", "--logs", "log")
    events_of(yard, "--consumer", "a")
    yard.sh("true", "--hold", "--count", 3)
    before = events_of(yard, "--source", "all")
    damage_an_event(yard, 1008)
    assert json.loads(yard("doctor", "--salvage", "--json", code=None).stdout)["losses"]["lost_events"] == 1
    done = yard("events", "--json", "--consumer", "a")
    assert told(map(json.loads, done.stdout.splitlines())) == [("3.0", "submit"), ("3.2", "submit")]
    assert "1 of the events before this are lost" in done.stderr
    until(lambda: yard.client.sources()[0]["caught_up"])
    assert events_of(yard, "--source", "all") == before[:-2] + before[-1:]
    assert "expired" in yard("events", "--after", before[0]["cursor"].split("-")[0] + "-1", code=2).stderr


def test_a_damaged_event_is_never_passed_on(yard):
    yard.sh("true", "--hold", "--count", 3)
    damage_an_event(yard, 2)
    yard.sh("true", "--hold")
    yard("daemon", "stop")
    yard.alter_store("UPDATE events SET type = 'subm\"t' WHERE seq = 4")
    for words in ([], ["--json"], ["--consumer", "a"]):
        done = yard("events", *words)
        assert len(done.stdout.splitlines()) == 2 and "damaged in the store" in done.stderr


def test_a_sink_whose_place_is_lost_misses_nothing(yard):
    sink = 'gpus = []\n[sinks.s]\nkind = "command"\ncommand = ["sh", "-c", "cat >> {}/later/got"]'
    yard.configure(sink.format(yard.work))
    yard.sh("true", "--hold", "--count", 3)
    damage_an_event(yard, 2)
    yard.alter_store("DELETE FROM consumers")
    yard("doctor", "--salvage", code=None)
    (yard.work / "later").mkdir()
    yard("daemon", "start")
    got = until(lambda: (lines := lines_of(yard.work / "later/got"))[2:] and lines)
    assert told(map(json.loads, got)) == [("1.0", "submit"), ("1.2", "submit"), (None, "notice")]
