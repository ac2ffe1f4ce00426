"""jobyard's own part of a snapshot: taking it, cleaning it and browsing it."""

import contextlib
import json
import os
import shutil
import signal
import tomllib
import warnings
from types import SimpleNamespace

import pytest
from harness import Yard, is_alive, until
from snapshot import planted_yard
from snapshot.planted_yard import (
    FAILED,
    GATED,
    HELD,
    MISSING,
    NAMES,
    ODD_BATCHES,
    REMOVED,
    RUNNING,
    SECRETS,
    SUBMITTED,
    WAITING,
    WORKFLOW,
)
from snapshot.support import contents, entries, left_in

import jobyard
from jobyard.snapshot.collect import yard as collector
from jobyard.snapshot.collect import yard_state

_MEASURED_MEANWHILE = {"MemoryUsage", "ResidentSetSize", "RemoteUserCpu", "RemoteSysCpu", "JobPid"}
_MEASURED_MEANWHILE |= {"AttemptUserCpu", "AttemptSysCpu"}


def steady(ads):
    """Without what changes in a running job, or is a secret."""
    return [
        {name: value for name, value in ad.items() if name not in _MEASURED_MEANWHILE | {"Environment"}}
        for ad in ads
    ]


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    (folder / "work").mkdir()
    with (
        contextlib.closing(Yard(folder / "yard", folder / "work")) as yard,
        planted_yard.closed_socket() as sink,
    ):
        with warnings.catch_warnings(action="ignore"):
            planted_yard.plant(yard, sink)
        yard("snapshot", "--system", "jobyard", "-o", folder / "plain.tgz")
        yard("snapshot", "--from", folder / "plain.tgz", "--obfuscate", "-o", folder / "clean.tgz")
        with jobyard.Snapshot(folder / "plain.tgz") as plain, jobyard.Snapshot(folder / "clean.tgz") as clean:
            yield SimpleNamespace(yard=yard, live=yard.client, folder=folder, plain=plain, clean=clean)


def test_it_answers_as_the_yard_did(planted):
    live, plain = planted.live, planted.plain
    assert steady(plain.q()) == steady(live.q()) != []
    assert steady(plain.history()) == steady(live.history()) != []
    assert plain.summary()["batches"] == live.summary()["batches"]
    events = list(plain.events())
    assert events == list(live.events())[: len(events)] and {each["job"] for each in events} >= {"1.0", "9.0"}
    question = {
        "where": "ExitCode > 0 || JobPrio == 5",
        "order": "-ExitCode",
        "attrs": ["ClusterId", "ProcId"],
    }
    assert list(plain.jobs(**question)) == list(live.jobs(**question)) != []
    assert list(plain.events(WORKFLOW, where='Type == "terminate"')) == list(
        live.events(WORKFLOW, where='Type == "terminate"')
    )
    for job in (HELD, FAILED, WAITING, GATED, MISSING, SUBMITTED, WORKFLOW):
        assert plain.why(job) == live.why(job)


@pytest.mark.parametrize("command", [("graph", WORKFLOW), ("list", "submissions"), ("list", "engines")])
def test_reports_print_the_same(planted, command):
    yard = planted.yard
    assert yard("--snapshot", planted.folder / "plain.tgz", *command).stdout == yard(*command).stdout


def test_time_stands_still(planted):
    taken = int(planted.plain.taken_at.timestamp())
    assert len(planted.plain.q(where=f"time() == {taken} && CurrentTime == {taken}")) == len(
        planted.plain.q()
    )


def test_it_has_the_rest_and_no_secret(planted):
    files = contents(planted.folder / "plain.tgz")
    assert "started as pid" in files["jobyard/logs/manager.log"].decode()
    assert json.loads(files["jobyard/versions.json"])["versions"]["jobyard"] == jobyard.__version__
    assert any("pasword" in each["message"] for each in json.loads(files["jobyard/doctor.json"]))
    config = tomllib.loads(files["jobyard/config.toml"].decode())
    assert config["engines"]["narwhal"]["partition"] == "axolotl"
    assert config["sinks"]["echidna"]["token"] == "WITHHELD"
    assert "LAB=nightjar" in planted.plain.show(RUNNING)["Environment"]
    assert [(name, secret) for name in files for secret in SECRETS if secret.encode() in files[name]] == []
    assert planted.plain.manifest.job_counts["jobyard"]["failed"] == len(planted.live.history(state="failed"))


def test_no_planted_name_survives_cleaning(planted):
    def found(archive):
        files = contents(planted.folder / archive)
        text = b"\n".join(
            name.encode() + b"\n" + data for name, data in files.items() if name.startswith("jobyard/")
        )
        return {name for name in (*NAMES, "sim+v2", "lab(2", "caf\\u00e9") if name.encode() in text.lower()}

    assert found("plain.tgz") == {*NAMES, "sim+v2", "lab(2", "caf\\u00e9"} - {"okapi", "gharial"}
    assert found("clean.tgz") == set()


def test_a_cleaned_one_tells_the_same_story(planted):
    plain, clean = planted.plain, planted.clean
    figures = [
        "ClusterId",
        "ProcId",
        "JobStatus",
        "ExitCode",
        "QDate",
        "RequestCpus",
        "HoldReasonCode",
        "JobPrio",
    ]
    assert list(clean.jobs(attrs=figures)) == list(plain.jobs(attrs=figures))
    told = [[(each["time"], each["job"], each["type"]) for each in one.events()] for one in (plain, clean)]
    assert told[0] == told[1]
    for job in (FAILED, WAITING, GATED):
        assert clean.why(job) == plain.why(job)
    assert "cannot open the output file" in clean.why(MISSING)[0]["reason"]
    assert "No such file or directory" in clean.why(MISSING)[0]["reason"]
    assert clean.show(REMOVED)["RemoveReason"] == clean.show(RUNNING)["Arguments"] == "REMOVED"
    assert "1 of 3 nodes done, 1 failed" in clean.why(WORKFLOW)[0]["reason"]
    assert b"started as pid" in clean.read("jobyard/logs/manager.log")
    assert tomllib.loads(clean.read("jobyard/config.toml").decode())["engines"]["local"]["cpus"] == 2


def test_each_name_has_one_alias_of_its_own(planted):
    pairs = {
        (before.get("JobBatchName"), after.get("JobBatchName"))
        for before, after in zip(planted.plain.jobs(), planted.clean.jobs(), strict=True)
    } - {(None, None)}
    aliases = dict(pairs)
    assert len(pairs) == len(aliases) == len(set(aliases.values()))
    assert aliases.keys() >= set(ODD_BATCHES) and aliases.keys().isdisjoint(aliases.values())
    failed_node = planted.clean.why(WORKFLOW)[1]
    assert failed_node["node"] == planted.clean.show(failed_node["job"])["DAGNodeName"] != "serval_second"


@pytest.fixture
def take(yard, tmp_path, monkeypatch):
    """Gives what was warned of, too."""
    monkeypatch.setenv("JOBYARD_HOME", str(yard.home))
    with contextlib.ExitStack() as stack:

        def take_and_open():
            report, said = jobyard.take_snapshot(tmp_path / "taken.tgz", systems=["jobyard"]), []
            return stack.enter_context(jobyard.Snapshot(report["path"], on_warning=said.append)), said

        yield take_and_open


def problems(snapshot):
    return "\n".join(each.text for each in snapshot.manifest.problems)


def test_with_the_manager_down_it_starts_none(yard, take):
    yard.gated("long")
    yard.reaches(1, 2)
    yard.client.run(["true"], cpus=2)
    yard.client.daemon_stop()
    snapshot, _ = take()
    assert not yard.client.daemon_status()["running"]
    assert [ad["JobStatus"] for ad in snapshot.q()] == [2, 1]
    assert "the manager is not running" in snapshot.why(2)[0]["reason"]
    assert "the manager is not running" in problems(snapshot)


def test_a_frozen_manager_holds_nothing_up(yard, take, monkeypatch):
    monkeypatch.setattr(collector, "_ANSWER_SECONDS", 0.2)
    monkeypatch.setattr(collector, "_DOCTOR_SECONDS", 0.2)
    yard.client.run(["true"], hold=True)
    os.kill(manager := yard.manager_pid(), signal.SIGSTOP)
    try:
        snapshot, _ = take()
    finally:
        os.kill(manager, signal.SIGCONT)
    assert [ad["JobStatus"] for ad in snapshot.q()] == [5]
    assert "frozen" in problems(snapshot)


def test_a_damaged_store_gives_what_can_be_read_and_stays_as_it_is(yard, take):
    yard.client.run(["true"], hold=True, count=3, name="kept")
    manager = yard.manager_pid()
    yard.client.daemon_stop()
    until(lambda: not is_alive(manager))
    store = yard.home / "store.db"
    ((page, size),) = yard.query(
        "SELECT rootpage, page_size FROM sqlite_schema, pragma_page_size WHERE name = 'tallies'"
    )
    with open(store, "r+b") as file:
        os.pwrite(file.fileno(), b"\xff" * size, (page - 1) * size)
    before = store.read_bytes()
    snapshot, said = take()
    assert [ad["JobBatchName"] for ad in snapshot.q()] == ["kept"] * 3
    assert len(list(snapshot.events())) == 3
    assert "the store is damaged" in problems(snapshot) and "the store is damaged" in said[0]
    assert store.read_bytes() == before


def test_short_of_room_it_keeps_the_queue_and_the_newest_and_says_so(yard, take, monkeypatch):
    monkeypatch.setattr(yard_state, "_CLUSTERS_AT_ONCE", 1)
    monkeypatch.setattr(yard_state, "JOB_BYTES", 1)
    yard.client.run(["true"], hold=True)
    yard.client.wait(*(yard.client.run(["true"]) for _ in range(3)))
    snapshot, said = take()
    assert [ad["ClusterId"] for ad in snapshot.jobs()] == [1, 4]
    assert "finished clusters up to 3 are left out" in said[0]
    assert snapshot.manifest.job_counts["jobyard"] == {"held": 1, "succeeded": 3}


def test_a_faulty_configuration_is_left_out_with_its_secrets(yard, take, tmp_path):
    yard.configure('[sinks.hook]\ntoken = "unclosed-s3cret')
    take()
    files = contents(tmp_path / "taken.tgz")
    assert "not valid TOML" in entries(files)["jobyard/config.toml"]["reason"]
    assert not any(b"unclosed-s3cret" in data for data in files.values())


def test_a_snapshot_is_cleaned_among_other_files_and_refused_in_part_or_in_pairs(planted, tmp_path):
    for path, content in contents(planted.folder / "plain.tgz").items():
        (tmp_path / "case/inner" / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "case/inner" / path).write_bytes(content)
    (tmp_path / "case/stray note").write_text("of somebody's")
    files = contents(jobyard.clean_snapshot(tmp_path / "case", tmp_path)["path"])
    assert left_in(files, [*NAMES, "stray"]) == {} and "jobyard/state/jobs.jsonl" in files
    with pytest.raises(jobyard.InputError, match="only a part"):
        jobyard.clean_snapshot(tmp_path / "case/inner/jobyard", tmp_path)
    shutil.copytree(tmp_path / "case/inner", tmp_path / "case/second")
    with pytest.raises(jobyard.InputError, match="holds 2 snapshots"):
        jobyard.clean_snapshot(tmp_path / "case", tmp_path)
