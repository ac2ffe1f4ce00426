"""What is said at submit of commands that only a cluster honours. No pool is needed."""

import pytest

COMMANDS = (
    "accounting_group = physics\nx509userproxy = /tmp/proxy\nuse_oauth_services = box\n"
    "box_oauth_permissions = read\nnice_user = true\nsubmit_event_notes = mine\n"
)


def dry_run(yard, kind, text):
    (yard.home / "config.toml").write_text(f'[engines.{kind}.environment]\nPATH = "/nowhere"\n')
    (yard.work / "job.sub").write_text(f"executable = /bin/true\n{text}")
    return yard("submit", "--engine", kind, "--dry-run", "job.sub")


def without_effect(done):
    return {
        line.partition(" has no effect")[0].split()[-1]
        for line in done.stderr.splitlines()
        if "no effect" in line
    }


def test_commands_that_htcondor_honours_are_passed_on(yard):
    done = dry_run(yard, "htcondor", COMMANDS + "queue")
    assert without_effect(done) == {"submit_event_notes"}
    assert set(COMMANDS.splitlines()[:-1]) < set(done.stdout.splitlines())
    assert "mine" not in done.stdout


@pytest.mark.parametrize(("kind", "words"), [("slurm", "--account=physics"), ("pbs", "-A physics")])
def test_the_accounting_group_is_the_account(yard, kind, words):
    done = dry_run(yard, kind, "accounting_group = physics\nnice_user = true\nqueue")
    assert (without_effect(done), words in done.stdout) == ({"nice_user"}, True)


def test_a_command_cannot_be_slipped_in_as_an_attribute(yard):
    (yard.home / "config.toml").write_text('[engines.htcondor.environment]\nPATH = "/nowhere"\n')
    (yard.work / "job.sub").write_text('executable = /bin/true\n+HTCondorCommands = "log = mine"\nqueue')
    assert "cannot be passed on" in yard("submit", "--engine", "htcondor", "job.sub", code=2).stderr


def test_what_has_no_translation_is_warned_about(yard):
    done = dry_run(yard, "htcondor", "batch_queue = long\ncheckpoint_every = 60\narguments = $$(Cpus)\nqueue")
    assert ("no partitions" in done.stderr, "$$(...) is not filled in" in done.stderr) == (True, True)


def test_streaming_is_warned_about(yard):
    done = dry_run(yard, "htcondor", "output = out\nstream_output = true\nqueue")
    assert ("can lose" in done.stderr, "stream_output = true" in done.stdout) == (True, True)
