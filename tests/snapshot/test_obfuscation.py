"""Obfuscation of a PBS site: no name is left, and all else stays as it was."""

import bz2
import gzip
import json
import lzma
import random
import re
import stat
import string
import sys

import pytest
from harness.installing import Installation
from snapshot.support import IDENTIFIERS, PbsSite, contents, entries, left_in

import jobyard
from jobyard.snapshot.clean import reading, workers

NAMES = [name for names in IDENTIFIERS.values() for name in names]
WORDS = {word for name in NAMES for word in re.findall(r"[A-Za-z]{5,}", name)}
NOT_THE_SITES = {"example", "nonexistent", "noreply", "child", "parent", "block", "rerun", "sweep", "budget"}


@pytest.fixture
def take(tmp_path, monkeypatch):
    def take(site, name="case", **options):
        monkeypatch.setenv("PBS_CONF_FILE", str(site.conf))
        jobyard.take_snapshot(tmp_path / f"{name}.tgz", systems=["pbs"], obfuscate=True, **options)
        return contents(tmp_path / f"{name}.tgz")

    return take


def aliases(map_file):
    return {entry["name"]: alias for alias, entry in json.loads(map_file.read_text())["aliases"].items()}


def renaming(seed):
    """Other letters for each word of each name, also where PBS has cut it short or wrapped it."""
    letters = random.Random(seed).sample(string.ascii_lowercase, 26)
    table = bytes.maketrans(
        string.ascii_letters.encode(), ("".join(letters) + "".join(letters).upper()).encode()
    )
    words = sorted(WORDS - NOT_THE_SITES, key=len, reverse=True)
    pattern = re.compile("|".join(r"(?:\n\t)?".join(word) for word in words).encode())
    return lambda data: pattern.sub(lambda word: word[0].translate(table), data)


@pytest.mark.parametrize("server", ["up", "down"])
@pytest.mark.parametrize("seed", [None, 1, 2])
def test_no_name_survives(tmp_path, take, server, seed):
    rewrite = renaming(seed) if seed else lambda data: data
    site = PbsSite(tmp_path / "site", server, rewrite)
    names = [rewrite(name.encode()).decode() for name in NAMES]
    if seed:
        assert len(set(names) - set(NAMES)) > 55
    files = take(site)
    assert left_in(files, names) == {}
    for folder in ("server_logs", "sched_logs", "mom_logs", "comm_logs", "server_priv/accounting"):
        log = f"{folder}/{site.today}"
        assert files[log].count(b"\n") == (site.home / log).read_bytes().count(b"\n")


def test_the_search_for_survivors_finds_every_name_in_a_plain_snapshot(tmp_path, monkeypatch):
    monkeypatch.setenv("PBS_CONF_FILE", str(PbsSite(tmp_path / "site").conf))
    files = contents(jobyard.take_snapshot(tmp_path, systems=["pbs"])["path"])
    # These were only in the addresses of the recorded host, in a job's script and in a release's listing.
    assert len(set(NAMES) - set(left_in(files, NAMES))) <= 3


def test_a_name_has_one_alias_so_that_the_map_gives_the_logs_back(tmp_path, take):
    site = PbsSite(tmp_path / "site")
    files = take(site)
    for log in (f"{folder}/{site.today}" for folder in ("sched_logs", "comm_logs", "server_priv/accounting")):
        revealed = jobyard.reveal_names(files[log].decode(), tmp_path / "case.map.json")
        assert revealed == (site.home / log).read_text()
    known = aliases(tmp_path / "case.map.json")
    assert len(set(known.values())) == len(known)
    for path in (
        "job/qstat_x.out",
        "job/qstat_xf.out",
        "job/qstat_fx_F_json.out",
        f"server_logs/{site.today}",
    ):
        assert known["a_very_long_lammergeier_job_name"].encode() in files[path]


def test_json_stays_valid_and_columns_stay_aligned(tmp_path, take):
    files = take(PbsSite(tmp_path / "site"))
    documents = [json.loads(content) for path, content in files.items() if "json" in path]
    assert len(documents) == 6
    for path in ("job/qstat_x.out", "job/qstat_t.out", "job/qstat_ns.out", "node/pbsnodes_aS.out"):
        lines = files[path].decode().splitlines()
        at = next(number for number, line in enumerate(lines) if line.startswith("---"))
        gaps = [gap.start() for gap in re.finditer("(?<=-) ", lines[at].rstrip())]
        rows = [line for line in lines[at + 1 :] if not line.startswith(" ")]
        assert rows and {row[gap] for row in rows for gap in gaps} == {" "}, path


@pytest.mark.parametrize("name", ["1", "sim+v2", "lab(2", "café", "Job", "ncpus", "0"])
def test_a_jobs_odd_name_neither_leaks_nor_damages_other_data(tmp_path, take, name):
    map_file = tmp_path / "map.json"

    def cleaned(folder, job):
        """Names are padded in tables, and nowhere else."""
        padded = re.compile(rb"(?m)^(\d\S* +)fold_axolotl( +)")
        rewrite = lambda data: padded.sub(  # noqa: E731
            lambda row: row[1] + job.encode().ljust(12) + row[2], data
        ).replace(b"fold_axolotl", job.encode())
        site = PbsSite(tmp_path / folder, rewrite=rewrite)
        files = take(site, folder, map_file=map_file)
        alias = aliases(map_file)[job].encode()
        own = ("job/", "server_logs", "sched_logs", "mom_logs", "server_priv/accounting")
        return {path: files[path].replace(alias, b"THE_JOB_") for path in files if path.startswith(own)}

    usual, odd = cleaned("usual", "fold_axolotl"), cleaned("odd", name)
    assert b"THE_JOB_" in odd["job/qstat_x.out"]
    for path in usual:
        unwrapped = [re.sub(rb"\n\t| +", b"", files[path]).splitlines() for files in (usual, odd)]
        assert unwrapped[0] == unwrapped[1], path


def test_names_are_learnt_from_old_and_compressed_logs_and_from_lists_of_access(tmp_path, take):
    site = PbsSite(tmp_path / "site", "down")
    line = "12/20/2026 08:00:00;0100;Server@kestrelhead;Req;;Type 1 request received from {}@{}, sock=9\n"
    for suffix, module, user in (("gz", gzip, "bartholomew"), ("bz2", bz2, "philippa"), ("xz", lzma, "ix")):
        site.write(
            f"server_logs/old.{suffix}", module.compress(line.format(user, f"{suffix}-wren.org").encode())
        )
    site.write("server_priv/acl_users/nightjarq", "ingeborg\n-rasputin@yurt-7.steppe.kz\n")
    site.write("sched_priv/resource_group", "lepidoptera 50 root 10\nwilhelmina 51 lepidoptera 5\n")
    site.write("sched_priv/notes", "ask wilhelmina, or BARTHOLOMEW\n")
    site.write("server_priv/unknown.dat", b"\0\1\2thaddeusq\0somebody_else\xff")
    files = take(site)
    names = ["bartholomew", "philippa", "-wren", "ingeborg", "rasputin", "yurt-7", "steppe", "lepidoptera"]
    assert left_in(files, [*names, "wilhelmina", "somebody_else", " ix@"]) == {}
    assert b"Type 1 request received from user" in lzma.decompress(files["server_logs/old.xz"])
    assert entries(files)["server_priv/unknown.dat"]["status"] == "withheld"
    assert b"server_priv/unknown.dat: a binary file" in files["SUMMARY.txt"]


def test_the_map_is_private_has_no_secret_and_keeps_aliases_stable(tmp_path, take):
    map_file = tmp_path / "site.json"
    site = PbsSite(tmp_path / "site", "down")
    first, before = take(site, "first", map_file=map_file), aliases(map_file)
    site.set_server("up")
    second, after = take(site, "second", map_file=map_file), aliases(map_file)
    assert before.items() < after.items()
    assert first[f"sched_logs/{site.today}"] == second[f"sched_logs/{site.today}"]
    assert stat.S_IMODE(map_file.stat().st_mode) == 0o600
    assert "FAKE" not in map_file.read_text() and not any("site.json" in path for path in second)


def test_several_processes_give_what_one_gives(tmp_path, monkeypatch):
    theirs = PbsSite(tmp_path / "site").as_pbs_snapshot()
    results = []
    for count in (0, 2):
        monkeypatch.setattr(workers, "count_for", lambda size, count=count: count)
        results.append(contents(jobyard.clean_snapshot(theirs, tmp_path, map_file=tmp_path / "map")["path"]))
    assert results[0] == results[1] and left_in(results[1], NAMES) == {}


@pytest.mark.parametrize("missed", [b"zephyrine", b"ZEPHY\n\tRINE", b"b2tvbmt3by5iIG93bnMgdGhpcyBqb2I="])
def test_if_a_name_is_left_nothing_is_written_and_the_exit_code_says_so(yard, tmp_path, missed):
    faulty = Installation(sys.executable, tmp_path / "faulty")
    faulty.append(
        "snapshot/clean/replacing.py",
        f"""
_write = Replacer.write
def write(self, part, has_base64, target):
    _write(self, part, has_base64, target)
    if part.name.startswith("comm_logs"):
        target.write_bytes(target.read_bytes() + b"owner = " + {missed!r})
Replacer.write = write
""",
    )
    theirs = PbsSite(tmp_path / "site").as_pbs_snapshot()
    said = yard("snapshot", "--from", theirs, "-o", "case.tgz", code=1, executable=faulty.command).stderr
    assert "no archive was written" in said and "comm_logs" in said
    assert list(yard.work.iterdir()) == []


def test_attributes_that_only_logs_have_are_cleaned_as_in_a_listing(tmp_path, take):
    site = PbsSite(tmp_path / "site", "down")
    told = {
        "Variable_List al_resc=null": "LAB=wolverine,NOTE=first line\nocelot line",
        "Submit_arguments al_resc=null": "<jsdl-hpcpa:Argument>quokka</jsdl-hpcpa:Argument>",
        "User_List al_resc=null": "binturong",
        "Resource_List al_resc=caracal": "fennec",
        "Resource_List al_resc=select": "1:host=margay:serval=2",
        "Resource_List al_resc=walltime": "01:00:00",
    }
    start = "12/20/2026 08:00:00;0400;Server@kestrelhead;"
    lines = [
        f"{start}Hook;print_svrattrl_list;al_name={key} al_value={told[key]} al_flags=0\n" for key in told
    ]
    lines.append(f"{start}Svr;Server@kestrelhead;attributes set: max_run_res.ncpus = [p:bandicoot=20]\n")
    lines.append(f"{start}Sched;potoroo;scheduler connected\n")
    site.write("server_logs/hooks", "".join(lines))
    records = (
        "D;7.kestrelhead;requestor=Server@kestrelhead@kestrelhead.vantablue.example",
        'a;7.kestrelhead;Job_Name=dikdik comment="ask kinkajou" Mail_Users=lorikeet Variable_List=A=olingo',
    )
    site.write("server_priv/accounting/more", "".join(f"12/20/2026 08:00:00;{each}\n" for each in records))
    files = take(site)
    names = "wolverine ocelot quokka binturong caracal fennec margay serval bandicoot"
    assert left_in(files, f"{names} dikdik kinkajou lorikeet olingo potoroo".split()) == {}
    cleaned = files["server_logs/hooks"].decode()
    assert "LAB=REMOVED,NOTE=REMOVED al_flags=0" in cleaned and "01:00:00" in cleaned
    assert re.search(r"Server@host\d+;attributes set: max_run_res.ncpus = \[p:proj\d+=20\]", cleaned)


def test_a_host_named_with_an_ordinary_word_goes_and_rows_out_of_line_are_understood(tmp_path, take):
    renamed = {
        b"kestrelhead": b"master",
        b"zephyrine": b"li",
        b"slow_dugong": b"my run",
        b"sig_hoopoe": b"1.5",
    }
    pattern = re.compile(b"|".join(rb"(?:\n\t)?".join(bytes([c]) for c in name) for name in renamed))
    site = PbsSite(
        tmp_path / "site",
        rewrite=lambda data: pattern.sub(lambda m: renamed[m[0].replace(b"\n\t", b"")], data),
    )
    files = {path: text for path, text in take(site).items() if not path.startswith("system/")}
    assert left_in(files, ["master", "my run", "/1.5.", " li "]) == {}
    rows = [line.split() for line in files["job/qstat_x.out"].decode().splitlines()[2:]]
    assert {row[4] for row in rows} == set("FERHQWB") and {len(row) for row in rows} == {6}


def test_names_that_only_a_daemons_message_has_are_found(tmp_path, take):
    site = PbsSite(tmp_path / "site", "down")
    said = (
        "User wolverine has reached queue ocelot running job limit.",
        "Insufficient amount of resource: quokka (R: 1 A: 0 T: 0)",
        "job_start_error from node caracal:15003, which is ip-172-16-9-79 at 0800.274e.66a3",
    )
    site.write("sched_logs/more", "".join(f"12/20/2026 08:00:00;0040;pbs_sched;Job;;{s}\n" for s in said))
    assert left_in(take(site), ["wolverine", "ocelot", "quokka", "caracal", "172-16-9", "274e.66a3"]) == {}


def test_a_long_log_loses_every_name_and_nothing_else(tmp_path, monkeypatch):
    """In several parts, with names that come late, that are numbers, and that fill every line."""
    monkeypatch.setattr(reading, "PART", 200_000)
    chance = random.Random(8)
    names = ["".join(chance.choices("bdgklmz", k=8)) + chance.choice(["", "07", "_x"]) for _ in range(3000)]
    logs = {"server_logs/20261220": "", "server_priv/accounting/20261220": ""}
    for number in range(4000):
        user, host, job = (chance.choice(names[at : at + 1 + number // 5]) for at in (0, 1000, 2000))
        job = job if number % 9 else str(number)
        logs["server_logs/20261220"] += (
            f"12/20/2026 08:00:00;0008;Server@osprey;Job;{number}.osprey;Job Queued at request of "
            f"{user}@{host}.tidewater.org, owner = {user}@osprey, job name = {job}, queue = workq\n"
        )
        logs["server_priv/accounting/20261220"] += (
            f"12/20/2026 08:00:00;E;{number}.osprey;user={user} group={9000 + number % 7} jobname={job} "
            f"exec_host={host}/0 session={number} Exit_status=9\n"
        )
    for path, text in logs.items():
        (tmp_path / "logs" / path).parent.mkdir(parents=True)
        (tmp_path / "logs" / path).write_text(text)
    report = jobyard.clean_snapshot(tmp_path / "logs", tmp_path)
    files = contents(report["path"])
    for path, text in logs.items():
        assert not re.search(rb"[bdgklmz]{8}|osprey|tidewater|(?:name|group) ?= ?\d", files[path])
        assert jobyard.reveal_names(files[path].decode(), report["map"]) == text
    assert files[path].count(b" Exit_status=9\n") == 4000
