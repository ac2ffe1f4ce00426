"""What is made of the records that a real PBS printed."""

import pytest
from harness.replayed_pbs import DATA

from jobyard.drivers.commands import CommandError
from jobyard.drivers.contract import Limits, Phase, Verdict
from jobyard.drivers.pbs.records import JobId, is_named, limits_of, parse_jobs, parse_records, status_of

LISTING = (DATA / "jobs.out").read_bytes()
JOBS = parse_jobs(LISTING + (DATA / "killed_unseen.out").read_bytes())


@pytest.mark.parametrize(
    ("job", "phase", "reason", "verdict"),
    [
        ("2", Phase.OVER, "Exit_status 3", Verdict.FAILED),
        ("4", Phase.OVER, "Exit_status -29, exceeded resource walltime", Verdict.OUT_OF_TIME),
        ("5[2]", Phase.OVER, "Exit_status 1", Verdict.FAILED),
        ("7", Phase.ACTIVE, "", None),  # exiting, with Exit_status 0
        ("8", Phase.OVER, "Exit_status 271", Verdict.FAILED),
        ("9", Phase.OVER, "terminated by okonkwo.b@kestrelhead.vantablue.example", Verdict.CANCELLED),
        ("11", Phase.ACTIVE, "", None),  # in its second run
        ("13", Phase.WAITING, "held by PBS", None),
        ("16", Phase.WAITING, "", None),
        ("18[2]", Phase.ACTIVE, "", None),
        ("18[4]", Phase.WAITING, "", None),  # queued, with Exit_status 0
        ("18[5]", Phase.OVER, "", None),  # deleted before it ran, with Exit_status 0
        ("22", Phase.OVER, "", None),  # "finished", since what it depended on failed
    ],
)
def test_statuses(job, phase, reason, verdict):
    job = JobId.parse(job)
    assert status_of(JOBS[job.number][job.position]) == (phase, reason, verdict)


def test_a_killed_job_can_be_recorded_like_a_success_so_none_is_believed():
    assert status_of(JOBS[92][None]) == status_of(JOBS[1][None])
    assert status_of(JOBS[1][None]).verdict is not Verdict.SUCCEEDED


def test_wrapped_and_unwrapped_lines_give_the_same():
    wrapped, wide = JOBS[20][None], parse_jobs((DATA / "odd_environment.out").read_bytes())[20][None]
    assert wrapped.keys() == wide.keys()
    assert [name for name in wide if wide[name] != wrapped[name]] == ["Variable_List"]  # it has a line break
    assert is_named(wide, "12345")


def test_a_character_split_by_wrapping_and_bytes_that_are_not_utf8():
    output = b"Job Id: 1.a\n    job_state = Q\n    comment = caf\xc3\n\t\xa9 \xff\x1b[2J\n\n"
    assert status_of(parse_jobs(output)[1][None]).reason == "café \ufffd [2J"


def test_an_answer_cut_short_within_a_record_is_never_read():
    first = LISTING[: LISTING.index(b"\n\n") + 2]
    assert list(parse_jobs(first)) == [1]
    for length in range(1, len(first)):
        with pytest.raises(CommandError):
            parse_jobs(first[:length])


@pytest.mark.parametrize("host", ["", ".kestrel", ".kestrelhead.vantablue.example", ".a:15001@b"])
def test_ids_match_whatever_their_host(host):
    assert JobId.parse(f"18{host}")[:3] == (18, False, None)
    assert JobId.parse(f"18[]{host}")[:3] == (18, True, None)
    assert JobId.parse(f"18[0]{host}")[:3] == (18, True, 0)
    assert JobId.parse(f"18[]{host}").task(3) == f"18[3]{host}"


@pytest.mark.parametrize("text", ["", "-x", "18 jobs are queued", "18[1-3].a", "18.a;b", "١٨"])
def test_what_is_no_id(text):
    assert JobId.parse(text) is None


def test_limits():
    [server] = parse_records((DATA / "server.out").read_bytes()).values()
    queues = parse_records((DATA / "queues.out").read_bytes())
    assert limits_of(server, queues, "") == Limits(10000, None)
    server["resources_max.walltime"] = "01:00:00"
    queues["nightjarq"] |= {"resources_max.walltime": "120:00:00", "max_array_size": "50"}
    queues["route"] = {"route_destinations": "workq,nightjarq"}
    queues["loop"] = {"route_destinations": "loop,workq"}
    found = [limits_of(server, queues, name) for name in ("", "nightjarq", "route", "loop", "nosuch")]
    assert found == [(10000, 3600), (50, 432000), (10000, 432000), (10000, None), (10000, None)]
