"""Jobs that HTCondor starts by itself, and how they are followed."""

import json
import random
import stat

import pytest
from harness import HELD, RUNNING, kill, lines_of, until

from jobyard.drivers.htcondor.journal import FULL_BYTES

pytestmark = pytest.mark.clusters


@pytest.fixture
def htcondor(running_site):
    return running_site("htcondor")


def remote_ad(htcondor, yard, job):
    job_id = until(lambda: yard.ad(job).get("EngineJobId"))
    return json.loads(htcondor("condor_q", "-json", job_id))[0]


def logs_of(yard):
    return sorted(yard.home.glob("spool/engine-*/events-*.log"))


def test_any_text_that_fits_a_line_goes_without_the_runner(htcondor, yard):
    htcondor.configure(yard, 'python = "/no/python"')
    pieces = [*"\\\"' \t$()#,;=é\udcff\x1f\x01%x", "$(Process)", "$ENV(HOME)", "$F(x)", '\\"', "@="]
    chance = random.Random(6)
    texts = ("".join(chance.choices(pieces, k=chance.randrange(7))) for _ in range(400))
    texts = [text for text in texts if "$$" not in text] + ["$$", "a$$ENV(HOME)", "\\"]
    variables = {f"V{number}": text for number, text in enumerate(texts)}
    yard.env |= variables
    show = "import json, os, sys; print(json.dumps([sys.argv[1:], dict(os.environ)]))"
    yard("run", "--count", 2, "--", "/usr/bin/python3", "-X", "utf8", "-c", show, *texts)
    yard("wait", 1)
    for job in ("1.0", "1.1"):
        arguments, environment = json.loads(yard("logs", job).stdout)
        assert (arguments, {name: environment[name] for name in variables}) == (texts, variables)


def test_jobs_of_one_cluster_keep_their_own_text(htcondor, yard):
    words = ["$(Process)", "$(Proc", "$", "$x y", "$x  y\\", ""]
    for word in words:
        yard("run", "--hold", "--", "/bin/echo", word)
    yard("release", "--all")
    yard("wait", *range(1, 7))
    assert [yard("logs", job).stdout for job in range(1, 7)] == [f"{word}\n" for word in words]
    assert len({ad["EngineJobId"].partition(".")[0] for ad in yard.json("history")}) == 1


def test_what_a_submit_file_asks_reaches_the_pool(htcondor, yard):
    htcondor.configure(yard, """options = ["+Site = 7", "requirements = Cpus > 0"]""")
    (yard.work / "job.sub").write_text(
        "executable = /bin/true\nrequest_cpus = 2\nrequest_memory = 300MB\nrequest_disk = 2GB\n"
        "request_gpus = 1\ngpus_minimum_memory = 8GB\nrequest_licences = 3\n"
        "requirements = Wanted =?= MY.Kind\n"
        'rank = Memory\n+Kind = "a \\"b\\" $(DOLLAR)(c)"\naccounting_group = physics\nnice_user = false\n'
        "job_lease_duration = 99\nconcurrency_limits = db:2\nmax_retries = 4\nlog = job.log\n"
        "periodic_remove = time() - QDate > 9999\nqueue"
    )
    assert "no effect" not in yard("submit", "job.sub").stderr
    ad = remote_ad(htcondor, yard, 1)
    wanted = {"RequestCpus": 2, "RequestMemory": 300, "RequestDisk": 2 << 20, "RequestGPUs": 1, "Site": 7}
    wanted |= {"Kind": 'a "b" $(c)', "AcctGroup": "physics", "JobLeaseDuration": 99, "Requestlicences": 3}
    wanted |= {"GPUsMinMemory": 8192, "ConcurrencyLimits": "db:2", "JobMaxRetries": None}
    assert {name: ad.get(name) for name in wanted} == wanted
    assert all(part in ad["Requirements"] for part in ("Wanted is MY.Kind", "Cpus > 0", "licences"))
    assert ("Memory" in ad["Rank"], "GlobalMemoryMb" in ad["RequireGPUs"]) == (True, True)
    assert ("9999" in ad["PeriodicRemove"], ad["UserLog"]) == (False, str(logs_of(yard)[0]))
    assert "better-analyze" in until(lambda: yard.ad(1).get("EngineStatus"))


def test_strings_in_attributes_keep_their_backslashes(htcondor, yard):
    texts = {"Path": "C:\\new\\table", "Quote": 'a\\"b\t\u00e9', "End": "x\\"}
    with htcondor.closed():
        yard("run", "--hold", "--", "true")
        yard("edit", 1, *(f"{name}={json.dumps(text, ensure_ascii=False)}" for name, text in texts.items()))
        yard("edit", 1, 'Matches=regexp("^a\\\\.b$", "a.b") && !regexp("^a\\\\.b$", "axb")')
        yard("release", 1)
        job_id = until(lambda: yard.ad(1).get("EngineJobId"))
        assert [yard.ad(1)[name] for name in texts] == [*texts.values()]
        shown = [htcondor("condor_q", job_id, "-af", name)[:-1] for name in (*texts, "Matches")]
        assert shown == [*texts.values(), "true"]
        yard("rm", 1)


def test_the_cards_of_this_machine_are_not_asked_for(htcondor, yard):
    yard.env["CUDA_VISIBLE_DEVICES"] = "3"
    yard("run", "--gpus", 1, "--", "true")
    ad = remote_ad(htcondor, yard, 1)
    assert (ad["RequestGPUs"], ad.get("RequireGPUs"), "CUDA_VISIBLE" in ad["Environment"]) == (1, None, False)


@pytest.mark.parametrize("option", ["queue 5", "log = mine", "max_retries = 3", "+OnExitRemove = false"])
def test_an_option_that_would_lose_the_job_is_refused(htcondor, yard, option):
    assert "cannot be passed on" in yard("run", "--engine-option", option, "--", "true", code=2).stderr


def test_a_plain_job_needs_no_shared_files_and_no_python(htcondor, yard):
    htcondor.configure(yard, 'shared_filesystem = false\npython = "/no/python"')
    (yard.work / "in").write_text("text\n")
    (yard.work / "job").write_text(f"#!/bin/sh\ntest ! -e {yard.work} && cp in made && echo $1\n")
    (yard.work / "job").chmod(0o755)
    text = "executable = job\narguments = $$(Cpus)\ntransfer_input_files = in\noutput = out\n+Hidden = true\n"
    yard("wait", yard.submit(text + 'transfer_output_remaps = "made = sent"\nqueue'))
    assert [(yard.work / name).read_text() for name in ("sent", "out")] == ["text\n", "1\n"]


def test_a_command_runs_where_the_pool_turns_out_to_share_nothing(htcondor, yard):
    htcondor.configure(yard, """options = ["+Hidden = true", '+FileSystemDomain = "elsewhere"']""")
    (yard.work / "job").write_text(f"#!/bin/sh\ntest ! -e {yard.work} && echo hello | tee made$1\n")
    (yard.work / "job").chmod(0o755)
    for job, umask in ((1, 0o022), (2, 0o002)):
        yard("run", "--", "./job", job, umask=umask)
    findings = yard.json("doctor", "--engine", "campus")
    yard("wait", 1, 2)
    for job in (1, 2):
        assert yard("logs", job).stdout == (yard.work / f"made{job}").read_text() == "hello\n"
    assert any("do not share" in finding["message"] for finding in findings)


def test_a_sweep_keeps_within_the_schedds_limit(htcondor, yard):
    with htcondor.configured("MAX_JOBS_PER_OWNER = 4"):
        yard("wait", yard.sh("echo $JOBYARD_PROC >> runs", "--count", 6))
    assert sorted(map(int, lines_of(yard.work / "runs"))) == list(range(6))


def test_a_job_that_the_schedd_refuses_is_held_with_its_reason(htcondor, yard):
    rule = "SUBMIT_REQUIREMENT_NAMES = A\nSUBMIT_REQUIREMENT_A = false\n"
    rule += 'SUBMIT_REQUIREMENT_A_REASON = "timed out"'
    with htcondor.configured(rule):
        assert "timed out" in yard.reaches(yard.sh("true"), HELD)["HoldReason"]


def test_another_job_with_the_same_id_is_left_alone(htcondor, yard):
    htcondor.configure(yard, "poll_interval = 0.1")
    with htcondor.closed():
        job = yard.sh("true")
        job_id = until(lambda: yard.ad(job).get("EngineJobId"))
        htcondor("condor_qedit", job_id, "JobyardToken", '"jy00000000-1"')
        htcondor("condor_qedit", job_id, "SubmitEventUserNotes", '"another job"')
        yard("rm", job)
        yard("wait", job, code=1)
        assert htcondor.unfinished() == [job_id]
        htcondor.cancel(job_id)


def test_both_streams_can_go_to_one_file(htcondor, yard):
    yard("wait", yard.sh("echo a; echo bb >&2; echo c", "--output", "all", "--error", "all"))
    assert lines_of(yard.work / "all") == ["a", "bb", "c"]


def test_a_command_keeps_its_umask(htcondor, yard):
    yard("run", "--wait", "--output", "out", "--", "touch", "made", umask=0o077)
    assert [stat.S_IMODE((yard.work / name).stat().st_mode) for name in ("made", "out")] == [0o600] * 2


def test_a_job_over_its_memory_is_held_and_can_grow(htcondor, yard):
    (yard.work / "job").write_text(
        "#!/usr/bin/python3\nimport os, time\nheld = b'x' * (200 << 20)\n"
        "time.sleep(100 if os.environ['JOBYARD_ATTEMPT'] == '1' else 0)\n"
    )
    (yard.work / "job").chmod(0o755)
    held = yard.submit("executable = job\nrequest_memory = 128\nqueue")
    growing = yard.submit("executable = job\nrequest_memory = 128\nretry_request_memory = 512\nqueue")
    ad = yard.reaches(held, HELD)
    assert (ad["HoldReasonCode"], ad["MemoryUsage"] >= 200) == (34, True)
    yard("wait", growing)
    assert yard.ad(growing)["RequestMemory"] == 512


def test_a_missing_output_holds_only_a_job_that_succeeded(htcondor, yard):
    text = (
        "shell = exit $(code)\nshould_transfer_files = YES\ntransfer_output_files = result\nqueue code in 3 0"
    )
    yard("wait", yard.submit(text), code=1)
    failed, held = yard.ad("1.0"), yard.ad("1.1")
    assert (failed["JobStatus"], failed["ExitCode"], "result" in failed["TransferNote"]) == (4, 3, True)
    assert (held["JobStatus"], held["HoldReasonCode"]) == (HELD, 12)


def test_one_job_without_its_directory_keeps_no_other_back(htcondor, yard):
    yard("wait", yard.submit("shell = true\ninitialdir = $(place)\nqueue place in . absent ."), code=1)
    assert [yard.ad(f"1.{proc}")["JobStatus"] for proc in range(3)] == [4, HELD, 4]
    assert "absent" in yard.ad("1.1")["HoldReason"]


def test_a_hold_in_the_pool_is_a_hold_here(htcondor, yard):
    job = yard.gated("g")
    htcondor("condor_hold", "-reason", "ask the admins", yard.reaches(job, RUNNING)["EngineJobId"])
    assert "ask the admins" in yard.reaches(job, HELD)["HoldReason"]
    until(lambda: not htcondor.unfinished())


def test_the_pool_does_not_run_an_attempt_again_while_the_manager_is_down(htcondor, yard):
    job = yard.gated("g")
    job_id = yard.reaches(job, RUNNING)["EngineJobId"]
    until(lambda: yard.starts("g"))
    kill(yard.manager_pid())
    htcondor.preempt(job_id)
    until(lambda: not htcondor.unfinished())
    assert len(yard.starts("g")) == 1
    yard.open("g")
    yard("wait", job)
    assert yard.events("1.0") == ["submit", "execute", "evict", "execute", "terminate"]


def test_a_time_limit_can_be_edited_while_it_runs(htcondor, yard):
    job = yard.gated("g", "--time", "1h")
    yard.reaches(job, RUNNING)
    yard("edit", job, "AllowedExecuteDuration=7200")
    until(lambda: remote_ad(htcondor, yard, job)["AllowedExecuteDuration"] == 7200)


def test_the_schedd_is_not_asked_about_jobs_that_the_log_tells_of(htcondor, yard):
    htcondor.wrap(yard, "condor_q", 'echo >> "$work/queries"; exec "$real" "$@"')
    htcondor.configure(yard, "poll_interval = 10")
    yard("run", "--count", 10, "--", "true")
    yard("wait", 1)
    assert lines_of(yard.work / "queries") == []


def test_a_job_that_vanished_with_no_event_is_lost(htcondor, yard):
    job = yard.gated("g", "--no-rerun")
    yard.reaches(job, RUNNING)
    yard("daemon", "stop")
    (log,) = logs_of(yard)
    before = log.read_bytes()
    yard.open("g")
    until(lambda: not htcondor.unfinished())
    log.write_bytes(before)
    assert "lost" in yard.reaches(job, HELD)["HoldReason"]


def test_a_job_is_still_followed_when_the_log_is_emptied(htcondor, yard):
    job = yard.gated("g", then="exit 5")
    yard.reaches(job, RUNNING)
    yard("daemon", "stop")
    logs_of(yard)[0].write_bytes(b"")
    yard("daemon", "start")
    yard("suspend", job)
    until(lambda: remote_ad(htcondor, yard, job)["JobStatus"] == 7)
    yard("continue", job)
    yard.open("g")
    yard("wait", job, code=1)
    assert (yard.ad(job)["ExitCode"], len(yard.starts("g"))) == (5, 1)


def test_a_full_log_goes_with_the_last_of_its_jobs(htcondor, yard):
    first = yard.gated("g")
    yard.reaches(first, RUNNING)
    (log,) = logs_of(yard)
    filler = "008 (999999.000.000) 2026-01-01 00:00:00 filler\n...\n"
    with open(log, "a") as file:
        file.write(filler * (FULL_BYTES // len(filler) + 1))
    until(lambda: yard("run", "--wait", "--", "true") and len(logs_of(yard)) == 2)
    yard.open("g")
    yard("wait", first)
    until(lambda: not log.exists())


def test_a_script_needs_no_first_line(htcondor, yard):
    (yard.work / "job").write_text('echo "$1"\n')
    (yard.work / "job").chmod(0o755)
    assert yard("run", "--wait", "--", "./job", "a b").stdout == "a b\n"


def test_a_hold_that_cannot_be_logged_is_found(htcondor, yard):
    htcondor.configure(yard, "poll_interval = 0.1")
    job = yard.sh("true", "--engine-option", "requirements = false")
    job_id = until(lambda: yard.ad(job).get("EngineJobId"))
    htcondor("condor_qedit", job_id, "UserLog", '"/no/such/log"')
    htcondor("condor_hold", job_id)
    yard("daemon", "restart")  # which makes the first query at once
    assert "could not write" in yard.reaches(job, HELD)["HoldReason"]


def test_the_end_of_a_burst_of_output_arrives(htcondor, yard):
    text = "shell = head -c 60000 /dev/zero\nshould_transfer_files = $(mode)\noutput = $(mode)\n"
    yard("wait", yard.submit(text + "queue mode in IF_NEEDED YES"))
    assert [(yard.work / name).stat().st_size for name in ("IF_NEEDED", "YES")] == [60000] * 2
