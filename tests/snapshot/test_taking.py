"""The command as a whole: what it refuses, and what it leaves behind when things go wrong."""

import contextlib
import gzip
import io
import json
import os
import pty
import random
import resource
import shutil
import signal
import socket
import stat
import tarfile

import pytest
from harness import is_alive, lines_of, until
from harness.appending import fill
from harness.public import public_directory, public_jobyard  # noqa: F401
from snapshot.support import DB_PASSWORD, PbsSite, contents, entries

import jobyard
from jobyard.snapshot import packing

PBS = ("snapshot", "--system", "pbs")


@pytest.fixture
def site(yard, tmp_path):
    site = PbsSite(tmp_path / "site")
    site.temporary = tmp_path / "temporary"
    site.temporary.mkdir()
    yard.env |= {**site.env, "TMPDIR": str(site.temporary)}
    return site


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("-o missing/a.tgz", "cannot write missing/a.tgz"),
        ("-o /dev/null", "not a regular file"),
        ("--map m.json", "add --obfuscate"),
        ("-o keep.map.json", "named like a map"),
        ("--obfuscate -o a.tgz --map a.tgz", "both the archive and the map"),
        ("--from a.tgz -o a.tgz", "would be lost"),
        ("--from a.tgz", "a.tgz: No such file"),
        ("--days 99999", "from 0 to 10,000"),
        ("--timeout 0", "must be over 0"),
        ("--reveal", "add --map"),
        ("--reveal --map m.json", "m.json: no such file"),
    ],
)
def test_bad_input_is_refused_and_nothing_is_written(yard, words, said):
    assert said in yard("snapshot", *words.split(), code=2).stderr
    assert list(yard.work.iterdir()) == []


def test_a_system_that_is_named_but_not_found_is_an_error(tmp_path, monkeypatch):
    monkeypatch.setenv("JOBYARD_HOME", str(tmp_path / "none"))
    with pytest.raises(jobyard.UnavailableError, match="found no jobyard"):
        jobyard.take_snapshot(tmp_path, systems=["jobyard"])
    assert list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_signal_leaves_no_file_and_no_process(yard, site, number):
    site.set_server("frozen")
    (yard.work / "a.tgz").write_text("an earlier one")
    taking = yard.spawn(*PBS, "-o", "a.tgz", preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    until(lambda: len(lines_of(site.folder / "frozen.pids")) >= 3)
    taking.send_signal(number)
    assert taking.communicate() == ("", "") and taking.returncode == -number
    until(lambda: not any(is_alive(int(pid)) for pid in (site.folder / "frozen.pids").read_text().split()))
    until(lambda: not list(site.temporary.iterdir()))
    assert [file.read_text() for file in yard.work.iterdir()] == ["an earlier one"]


def test_a_file_that_cannot_be_written_leaves_nothing(yard, site):
    done = yard(
        *PBS, code=3, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (100_000, 100_000))
    )
    assert "TMPDIR" in done.stderr
    assert [*yard.work.iterdir(), *site.temporary.iterdir()] == []


@pytest.mark.root
def test_a_full_disk_is_reported_and_cannot_take_the_archive(small_disk, yard, site):
    site.conf.write_text(site.conf.read_text() + f"PBS_MOM_HOME={small_disk}\n")
    fill(small_disk)
    before = list(small_disk.iterdir())
    assert "No space left" in yard(*PBS, "-o", small_disk / "a.tgz", code=3).stderr
    assert list(small_disk.iterdir()) == before and list(site.temporary.iterdir()) == []
    assert f"the disk of {small_disk} is full" in yard(*PBS).stderr


@pytest.mark.root
def test_without_root_what_is_denied_is_listed(yard, public_jobyard):  # noqa: F811
    folder = public_directory()
    try:
        site = PbsSite(folder / "site")
        (site.home / "server_priv").chmod(0o750)
        shutil.chown(folder, "nobody")
        nobody = {"user": "nobody", "group": 65534, "extra_groups": [], "executable": public_jobyard}
        done = yard(*PBS, "-o", "a.tgz", env={"PATH": "/usr/bin:/bin", **site.env}, cwd=folder, **nobody)
        files = contents(folder / "a.tgz")
    finally:
        shutil.rmtree(folder)
    assert entries(files)["server_priv"]["reason"] == "permission denied"
    assert "job/qstat_f.out" in files and f"server_logs/{site.today}" in files
    assert "Take it as root" in done.stderr


def test_a_name_that_does_not_resolve_is_reported(site, monkeypatch):
    def resolve(host, port):
        if host == "kestrelhead":
            raise socket.gaierror

    monkeypatch.setattr(socket, "getaddrinfo", resolve)
    monkeypatch.setenv("PBS_CONF_FILE", str(site.conf))
    problems = jobyard.take_snapshot(site.folder, systems=["pbs"])["problems"]
    assert [p["text"] for p in problems if "resolve" in p["text"]] == [
        "the host name kestrelhead does not resolve"
    ]


def test_a_terminal_shows_each_stage(yard, site):
    ours, theirs = pty.openpty()
    taking = yard.spawn(*PBS, stderr=theirs, env={**yard.env, "TERM": "xterm", "NO_COLOR": ""})
    os.close(theirs)
    shown = b""
    with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as terminal:
        while data := terminal.read(65536):
            shown += data
    assert taking.stdout.read().endswith(".tgz\n")
    assert b"collecting" in shown and b"packing" in shown and b"%" in shown


def test_pbs_snapshots_folder_is_cleaned_and_a_reply_is_translated_back(yard, site):
    report = yard.json("snapshot", "--from", site.as_pbs_snapshot(), "-o", "case.tgz")
    assert (report["map"], report["systems"], report["obfuscated"]) == ("case.map.json", ["pbs"], True)
    assert report["job_counts"]["pbs"]["finished"] == 16
    assert {stat.S_IMODE(file.stat().st_mode) for file in yard.work.iterdir()} == {0o600}
    files = contents(yard.work / "case.tgz")
    assert DB_PASSWORD not in b"".join(files.values()) and b"zephyrine" not in b"".join(files.values())
    assert json.loads(files["manifest.json"])["taken_at"] == "2026-12-25T05:31:17Z"
    alias = files["job/qstat.out"].decode().splitlines()[2].split()[2]
    revealed = yard("snapshot", "--reveal", "--map", "case.map.json", input=f"Ask {alias}.\n")
    assert revealed.stdout == "Ask zephyrine.\n"


@pytest.mark.parametrize("small_bytes", [0, 1 << 30])
def test_blocks_compressed_apart_make_one_stream(tmp_path, monkeypatch, small_bytes):
    monkeypatch.setattr(packing, "_SMALL_BYTES", small_bytes)
    chance = random.Random(8)
    wanted = {
        f"d/{'n' * 120}{size}": chance.randbytes(size) for size in (0, 511, 512, 1 << 20, (2 << 20) + 1)
    }
    (tmp_path / "d").mkdir()
    for name, content in wanted.items():
        (tmp_path / name).write_bytes(content)
    archive = io.BytesIO()
    packing.pack(tmp_path, "top", archive, lambda done, total: None)
    with tarfile.open(fileobj=io.BytesIO(gzip.decompress(archive.getvalue()))) as tar:
        assert {m.name.removeprefix("top/"): tar.extractfile(m).read() for m in tar if m.isfile()} == wanted
