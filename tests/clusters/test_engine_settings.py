"""What is said and shown before anything is sent. No cluster is needed."""

import shlex

import pytest
from harness import HELD, until


@pytest.fixture
def campus(yard):
    """Configures a Slurm engine, whose commands exist and refuse everything."""
    folder = yard.work / "bin"
    folder.mkdir()
    for name in ("sbatch", "squeue", "scancel", "scontrol", "sinfo"):
        (folder / name).write_text(
            f"#!/bin/sh\n[ {name} = squeue ] || {{ echo 'no, thanks' >&2; exit 1; }}\n"
        )
        (folder / name).chmod(0o755)
    yard.env["PATH"] = f"{folder}:{yard.env['PATH']}"
    return lambda text="": yard.configure(f'[engines.campus]\nkind = "slurm"\n{text}')


def sent(yard, *words):
    """The words of each sbatch command."""
    lines = yard(*words[:1], "--dry-run", "--engine", "campus", *words[1:]).stdout.splitlines()
    return [shlex.split(line.removesuffix(" <<'END'")) for line in lines if line.startswith("sbatch")]


def test_requests_are_translated(yard, campus):
    campus('partition = "main"\naccount = "lab"\noptions = ["--qos=long"]')
    options = ("--cpus", 64, "--memory", "1TB", "--gpus", 8, "--time", "2d", "--count", 3)
    (words,) = sent(yard, "run", *options, "--account", "mine", "--engine-option=--exclusive", "--", "true")
    assert {
        *("--cpus-per-task=64", "--mem=1048576M", "--gres=gpu:8", "--time=2880", "--array=0-2"),
        *("--partition=main", "--account=mine", "--qos=long", "--exclusive"),
    } <= set(words)
    assert not yard.client.daemon_status()["running"]


def test_a_site_overrides_the_translation(yard, campus):
    campus('default_time = "1h"\n[engines.campus.translate]\ngpus = "-C gpu --gpus=a100:{}"\nmemory = ""')
    (words,) = sent(yard, "run", "--gpus", 2, "--memory", "1GB", "--", "true")
    assert "-C gpu --gpus=a100:2 --time=60" in " ".join(words)
    assert not any(word.startswith(("--mem", "--gres")) for word in words)


def test_a_submit_file_goes_as_one_array_for_each_request(yard, campus):
    campus("max_array = 4")
    text = "executable = /bin/true\nbatch_queue = short\nrequest_cpus = 2\nqueue 6\nrequest_cpus = 4\nqueue"
    (yard.work / "job.sub").write_text(text)
    commands = sent(yard, "submit", "job.sub")
    picked = [[word for word in words if word.startswith(("--cpus", "--array"))] for words in commands]
    two, four = "--cpus-per-task=2", "--cpus-per-task=4"
    assert picked == [[two, "--array=0-3"], [two, "--array=0-1"], [four]]
    assert all("--partition=short" in words for words in commands)


@pytest.mark.parametrize(
    ("line", "warning"),
    [
        ('requirements = OpSys == "LINUX"', "Requirements has no effect"),
        ("request_disk = 1GB", "RequestDisk is not sent"),
        ("request_licenses = 2", "has no translation"),
        ("concurrency_limits = db", "concurrency limits are not kept"),
        ("request_gpus = 0.5", "is rounded up"),
        ("universe = local", "run here, and not on campus"),
    ],
)
def test_what_cannot_be_honoured_is_said_at_submit(yard, campus, line, warning):
    campus()
    (yard.work / "job.sub").write_text(f"executable = /bin/true\nhold = true\n{line}\nqueue")
    assert warning in yard("submit", "--engine", "campus", "job.sub").stderr


def test_a_plain_submit_file_draws_no_warning(yard, campus):
    campus()
    (yard.work / "job.sub").write_text("executable = /bin/true\nhold = true\nrequest_memory = 1TB\nqueue")
    assert yard("submit", "--engine", "campus", "job.sub").stderr == ""


@pytest.mark.parametrize(
    ("options", "error"),
    [
        (["--time", "2d"], "the max_time of campus is 1d"),
        (["--engine-option=--job-name=mine"], "could then not follow the job"),
        (["--engine-option=-a1-5"], "could then not follow the job"),
    ],
)
def test_what_could_never_run_is_refused(yard, campus, options, error):
    campus('max_time = "1d"')
    assert error in yard("run", "--engine", "campus", *options, "--", "true", code=2).stderr
    assert yard.json("q") == []


def test_a_partition_means_nothing_locally(yard):
    assert "means nothing here" in yard("run", "--partition", "gpu", "--", "true").stderr


def test_missing_commands_are_said_at_submit(yard):
    yard.env["PATH"] = str(yard.work)
    assert "sbatch, which is not found" in yard("run", "--engine", "slurm", "--", "/bin/true", code=3).stderr


def test_our_own_look_alikes_are_not_taken_for_htcondor(yard):
    yard("compat", "install", "bin")
    yard.env["PATH"] = str(yard.work / "bin")
    assert "is not found" in yard("run", "--engine", "htcondor", "--", "/bin/true", code=3).stderr


def test_jobs_wait_while_their_engine_is_missing_from_the_configuration(yard, campus):
    campus()
    yard("run", "--engine", "campus", "--hold", "--", "true")
    yard.configure()
    yard("release", 1)
    until(lambda: "no longer has a slurm engine named campus" in yard.why(1))
    campus()
    assert "campus refused it: no, thanks" in until(lambda: yard.reaches(1, HELD))["HoldReason"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("max_queued = 0", "config.toml:6: max_queued: must be a whole number"),
        ('options = "--qos=long"', "config.toml:6: options: must be a list"),
        ('partition = "a\\nb"', "partition: must be one line"),
        ('poll_interval = "soon"', "config.toml:6: poll_interval"),
        ("[engines.campus.translate]\ngpus = '\"open'", "config.toml:7: gpus"),
        ('[engines.other]\nkind = "lsf"', "config.toml:7: kind: must be one of htcondor, slurm, pbs"),
        ('[engines."../x"]\nkind = "slurm"', "an engine's name has"),
    ],
)
def test_faulty_settings_name_their_line(yard, campus, text, message):
    campus(text)
    assert message in yard("run", "--dry-run", "--engine", "campus", "--", "true", code=2).stderr


def test_a_misspelt_setting_is_warned_about(yard, campus):
    campus('partion = "main"')
    assert "did you mean partition?" in yard("run", "--engine", "campus", "--hold", "--", "true").stderr


def test_a_pools_own_urls_are_left_to_it(yard):
    yard.configure('[locations]\n"osdf:///ospool/data" = "/data"')
    text = "executable = /bin/true\ntransfer_input_files = osdf:///ospool/data/a, pelican://b/c\nqueue"
    (yard.work / "job.sub").write_text(text)
    done = yard("submit", "--dry-run", "--engine", "htcondor", "job.sub")
    assert ("osdf:///ospool/data/a" in done.stdout, done.stderr) == (True, "")
