"""Submit files' policy, run for real."""

import resource
import sys

import psutil
import pytest
from harness import COMPLETED, HELD, IDLE, REMOVED, RUNNING, lines_of, until

FOREVER = "executable = /bin/sleep\narguments = 600\n"
TRACED = "shell = echo + >> trace; sleep 0.05; echo - >> trace\n"


def needs_memory(yard, megabytes):
    """A job that holds nearly this much for long enough to be measured."""
    (yard.work / "grow.py").write_text(
        f"import time\nheld = b'x' * (({megabytes} - 30) << 20)\ntime.sleep(2)"
    )
    return f"executable = {sys.executable}\narguments = grow.py\n"


def test_environment_of_a_submit_file_job(yard):
    yard.env["SECRET"] = "x"
    yard.submit(
        "executable = /usr/bin/env\nenvironment = \"A='b c'\"\nrequest_cpus = 2\noutput = out\nqueue",
        "--wait",
    )
    seen = dict(line.split("=", 1) for line in lines_of(yard.work / "out"))
    assert (seen["A"], seen["OMP_NUM_THREADS"], "SECRET" in seen, "PATH" in seen) == ("b c", "2", False, True)


def test_a_file_with_an_error_queues_nothing(yard):
    (yard.work / "job.sub").write_text("executable = /bin/true\nqueue 2\nrequest_cpus = 64\nqueue 1\n")
    assert "64 CPUs" in yard("submit", "job.sub", code=2).stderr
    assert yard.json("q") == yard.json("history") == []


def test_requirements_name_the_clause_and_its_values(yard):
    (yard.work / "job.sub").write_text(
        'shell = true\nrequirements = OpSys == "LINUX" && HasStaging && Cpus > 8\nqueue'
    )
    warning = yard("submit", "job.sub").stderr
    for text in (warning, yard.why(1)):
        assert (
            "HasStaging is undefined" in text
            and "Cpus > 8 is false (Cpus is 2)" in text
            and "OpSys" not in text
        )
    assert "HasStaging is undefined" in yard("wait", 1, "--timeout", 0.1, code=124).stderr
    yard.configure("[engines.local.attributes]\nHasStaging = true", cpus=9)
    yard("wait", 1)


def test_site_locations_are_mapped(yard):
    yard.configure(f'[locations]\n"/cvmfs/site/bin" = "/bin"\n"/staging/" = "{yard.work}"')
    yard.submit("executable = /cvmfs/site/bin/echo\narguments = hi\noutput = /staging/out\nqueue", "--wait")
    assert lines_of(yard.work / "out") == ["hi"]


@pytest.mark.parametrize(
    ("policy", "starts", "code"),
    [
        ("max_retries = 2", 3, 1),
        ("max_retries = 5\nretry_until = 2", 2, 1),
        ("max_retries = 5\nsuccess_exit_code = 4", 4, 0),
        ("on_exit_remove = ExitCode == 3", 3, 1),
    ],
)
def test_what_follows_an_exit(yard, policy, starts, code):
    yard("wait", yard.submit(f"shell = exit $JOBYARD_ATTEMPT\n{policy}\nqueue"), code=code)
    ad = yard.ad(1)
    assert (ad["JobStatus"], ad["NumJobStarts"], ad["ExitCode"]) == (COMPLETED, starts, starts)


def test_job_that_restarts_for_ever_is_slowed_down(yard):
    yard.submit("shell = true\non_exit_remove = false\nqueue")
    until(lambda: "restarted many times" in yard.client.why(1)[0]["reason"])
    assert yard.ad(1)["NumJobStarts"] < 30


def test_on_exit_hold_and_periodic_release(yard):
    yard.submit(
        "shell = exit 3\non_exit_hold = ExitCode != 0\non_exit_hold_subcode = 42\n"
        'on_exit_hold_reason = strcat("exit ", ExitCode)\nperiodic_release = NumJobStarts < 2\nqueue'
    )
    assert "exited with code 3" in yard("wait", 1, code=1).stderr
    ad = yard.ad(1)
    assert [ad[name] for name in ("NumJobStarts", "HoldReason", "HoldReasonCode", "HoldReasonSubCode")] == [
        2,
        "exit 3",
        3,
        42,
    ]


def test_periodic_hold_and_remove_follow_the_clock(yard):
    yard.submit(FOREVER + "periodic_hold = JobStatus == 2 && time() - EnteredCurrentStatus > 1\nqueue")
    yard.submit(FOREVER + "periodic_remove = RemoteWallClockTime - CumulativeSuspensionTime > 1\nqueue")
    yard.submit(FOREVER + "requirements = false\nperiodic_remove = CurrentTime - QDate > 1\nqueue")
    assert "PeriodicHold expression" in yard.reaches(1, HELD)["HoldReason"]
    assert yard.reaches(2, REMOVED)["NumJobStarts"] == 1
    assert yard.reaches(3, REMOVED)["NumJobStarts"] == 0


def test_job_whose_policy_is_already_true_never_starts(yard):
    yard("wait", yard.submit(FOREVER + "periodic_hold = true\nqueue"), code=1)
    assert yard.ad(1)["NumJobStarts"] == 0


def test_policy_does_not_release_what_the_user_held(yard):
    yard.submit(FOREVER + "periodic_release = true\nqueue")
    yard("hold", 1)
    yard("wait", 1, code=1)


def test_periodic_expressions_cost_nothing_until_they_are_due(yard):
    yard.submit(FOREVER + "requirements = false\nperiodic_remove = time() - QDate > 86400\nqueue 20000")
    submitted = yard.ad(1)["QDate"]
    assert yard.query("SELECT min(due), max(due) FROM jobs") == [(submitted + 86401,) * 2]
    yard("daemon", "restart")
    yard("run", "--wait", "--", "true")  # starting the keeper counts towards what the manager has read
    before = psutil.Process(yard.manager_pid()).io_counters().read_chars
    yard("wait", yard.sh("true", "--count", 20))
    assert psutil.Process(yard.manager_pid()).io_counters().read_chars - before < 500_000


@pytest.mark.parametrize(
    ("command", "code"), [("allowed_job_duration", 46), ("allowed_execute_duration", 47)]
)
def test_durations(yard, command, code):
    yard.submit(f"{FOREVER}{command} = 1\nqueue")
    assert yard.reaches(1, HELD)["HoldReasonCode"] == code


@pytest.mark.parametrize(
    "policy",
    [
        "request_memory = 40\nretry_request_memory = 60, 200",
        "request_memory = 40 + 160 * (NumHoldsByReason.JobOutOfResources ?: 0)\nperiodic_release = true",
        "+MemoryUsage = 40 / 3\nrequest_memory = MemoryUsage * 3\nperiodic_release = true",
        "request_memory = 40\nretry_request_memory_increase = RequestMemory * 3\n"
        "retry_request_memory_max = 1GB",
        "request_memory = ifThenElse(MemoryUsage =?= undefined, 40, 3 * MemoryUsage)\n"
        "periodic_release = HoldReasonCode == 34",
    ],
)
def test_memory_request_grows_until_the_job_completes(yard, policy):
    yard.submit(f"{needs_memory(yard, 100)}{policy}\nqueue", "--wait")
    ad = yard.ad(1)
    assert ad["NumJobStarts"] > 1 and ad["MemoryProvisioned"] >= ad["MemoryUsage"] > 60


def test_memory_growth_ends_in_a_hold(yard):
    yard(
        "wait",
        yard.submit(f"{needs_memory(yard, 150)}request_memory = 40\nretry_request_memory = 60\nqueue"),
        code=1,
    )
    ad = yard.ad(1)
    assert (ad["HoldReasonCode"], ad["NumJobStarts"], ad["RequestMemory"]) == (34, 2, 60)


@pytest.mark.parametrize(
    ("settings", "command"),
    [
        ("[limits]\ndb = 5", "concurrency_limits = DB:2"),
        ("[engines.local.attributes]\nLicences = 2", "request_licences = 1"),
        ("", "max_materialize = 2"),
        ("", "request_cpus = TARGET.Cpus / 2"),
    ],
)
def test_limits_on_how_many_run_at_once(yard, settings, command):
    yard.configure(settings, cpus=8)
    yard.submit(f"{TRACED}{command}\nqueue 20", "--wait")
    marks = lines_of(yard.work / "trace")
    assert max(marks[:end].count("+") - marks[:end].count("-") for end in range(len(marks))) == 2


def test_limit_with_no_size_draws_a_warning(yard):
    (yard.work / "job.sub").write_text("shell = true\nconcurrency_limits = db\nqueue")
    assert "limits nothing" in yard("submit", "job.sub").stderr


def test_leave_in_queue(yard):
    yard.submit("shell = true\nleave_in_queue = true\nqueue", "--wait")
    assert ([ad["JobStatus"] for ad in yard.json("q")], yard.json("history")) == ([COMPLETED], [])
    yard("rm", 1)
    assert ([ad["ExitCode"] for ad in yard.json("history")], yard.json("q")) == ([0], [])
    yard.submit("shell = true\nleave_in_queue = time() - CompletionDate < 2\nqueue", "--wait")
    until(lambda: yard.client.history(2))


def test_kill_sig(yard):
    yard.submit(
        "shell = trap 'echo got; exit' USR1; touch up; while :; do sleep 0.02; done\n"
        "kill_sig = SIGUSR1\noutput = out\nqueue"
    )
    until((yard.work / "up").exists)
    yard("rm", 1)
    yard("wait", 1, code=1)
    assert lines_of(yard.work / "out") == ["got"]


def test_match_time_macros(yard):
    yard.submit(
        "executable = /bin/echo\narguments = $$(OpSys) $$(Absent:x) $$([RequestCpus + 1])\n"
        "output = o.$$(Cpus)\nqueue",
        "--wait",
    )
    assert yard("logs", 1).stdout == (yard.work / "o.1").read_text() == "LINUX x 2\n"
    yard.submit("executable = /bin/echo\narguments = $$(Absent)\nqueue")
    assert "$$(Absent) is undefined" in yard.reaches(2, HELD)["HoldReason"]


def test_some_jobs_of_a_cluster_held(yard):
    yard.configure(cpus=1)
    yard.submit(FOREVER + "hold = $(Item)\nqueue in (false true false)")
    yard.reaches("1.0", RUNNING)
    ads = yard.json("q", 1)
    assert [(ad["JobStatus"], ad.get("HoldReasonCode")) for ad in ads] == [
        (RUNNING, None),
        (HELD, 15),
        (IDLE, None),
    ]


@pytest.mark.parametrize(
    ("policy", "code"),
    [
        ("periodic_remove = time() - QDate > 86400", 1),
        ("periodic_release = time() - QDate > 3600 && NumJobStarts > 5", 1),
        ("periodic_release = time() % 60 < 10 && NumJobStarts > 5", 1),
        ("periodic_release = time() - QDate > 3600", 124),
    ],
)
def test_wait_stays_with_a_held_job_only_if_a_release_is_coming(yard, policy, code):
    yard("wait", yard.submit(f"{FOREVER}hold = true\n{policy}\nqueue"), "--timeout", 0.5, code=code)


@pytest.mark.parametrize(("limit", "listed"), [("max_idle = 3", 5), ("max_materialize = 3", 3)])
def test_jobs_enter_the_queue_a_few_at_a_time(yard, limit, listed):
    yard.submit(f"shell = until [ -e go ]; do sleep 0.02; done\n{limit}\nqueue 30")
    yard.reaches("1.1", RUNNING)
    yard("daemon", "restart")
    assert [ad["ProcId"] for ad in yard.json("q")] == list(range(listed))
    assert "28 idle" in yard("q").stdout and len(yard.json("q", "1.20")) == 1
    assert "under max_idle" in yard.why("1.20")
    yard("rm", "1.10")
    (yard.work / "go").touch()
    assert yard.client.wait(1)["counts"]["succeeded"] == 29


def test_held_jobs_stop_the_intake(yard):
    yard.submit("shell = test -e mended\non_exit_hold = ExitCode != 0\nmax_idle = 2\nqueue 50")
    yard("wait", "1.49", code=1)
    assert 2 <= yard.client.summary()["counts"]["held"] <= 4
    (yard.work / "mended").touch()
    yard("release", 1)
    yard("wait", 1)


def test_input_that_is_still_missing_holds_a_job_with_no_transfer(yard):
    yard.submit("shell = cat made\ntransfer_input_files = made\nqueue")
    assert "cannot find the input made" in yard("wait", 1, code=1).stderr
    assert yard.ad(1)["HoldReasonCode"] == 13
    (yard.work / "made").touch()
    yard("release", 1)
    yard("wait", 1)


def test_expressions_can_rely_on_what_every_htcondor_job_has(yard):
    yard.submit(
        "shell = [ $JOBYARD_ATTEMPT = 2 ]\non_exit_hold = ExitCode != 0\n"
        "periodic_release = NumSystemHolds < 3 && JobRunCount < 3 && NumShadowStarts == 1\n"
        "requirements = Memory >= RequestMemory && Disk >= DiskUsage && Memory * 1024 >= ImageSize"
        " && TARGET.FileSystemDomain == MY.FileSystemDomain\nqueue",
        "--wait",
    )
    assert not {"RequestMemory", "MemoryProvisioned"} & yard.ad(1).keys()


def test_requirements_that_expire(yard):
    yard.gated("g", "--cpus", 2)
    yard.submit("shell = true\nrequirements = time() < QDate + 2\nqueue")
    until(lambda: not yard.query("SELECT * FROM jobs WHERE shape IS NOT NULL"))
    yard.open("g")
    yard("wait", 1, yard.sh("true"))
    assert (yard.ad(2)["JobStatus"], "can never run" in yard.why(2)) == (IDLE, True)


def test_match_time_macros_are_filled_in_for_each_attempt(yard):
    yard(
        "wait",
        yard.submit("shell = echo $$(Memory) >> seen\nrequest_memory = 100\non_exit_hold = true\nqueue"),
        code=1,
    )
    yard("edit", 1, "memory=300")
    yard("release", 1)
    yard("wait", 1, code=1)
    assert lines_of(yard.work / "seen") == ["100", "300"]


def test_keepers_own_streams_are_out_of_reach(yard):
    yard.submit("shell = echo hi\noutput = /dev/stdout\nqueue")
    assert "name a file" in yard.reaches(1, HELD)["HoldReason"]


def test_more_sandboxes_than_the_limit_on_open_files(yard):
    yard.configure(cpus=40)
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    yard("daemon", "start", preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_NOFILE, (32, hard)))
    yard.submit(
        f"shell = ulimit -n >> {yard.work}/limits; exec sleep 600\nshould_transfer_files = YES\nqueue 40"
    )
    until(lambda: lines_of(yard.work / "limits") == ["32"] * 40)


def test_policy_sees_the_cpu_time_of_a_running_job(yard):
    yard.submit(
        "shell = while :; do :; done\nperiodic_remove = RemoteUserCpu > 0.5 && ServerTime > QDate\nqueue"
    )
    assert "PeriodicRemove" in yard("wait", 1, code=1).stderr
    assert yard.ad(1)["RemoteUserCpu"] > 0.4


def test_refusal_comes_with_the_files_warnings(yard):
    (yard.work / "job.sub").write_text("shell = true\narguements = x\nrequest_cpus = 64\nqueue")
    assert "did you mean arguments" in yard("submit", "job.sub", code=2).stderr
