"""Checkpoint settings from `run` and submit files: their attributes, refusals and warnings."""

import json
import shlex
import signal

import pytest

import jobyard

SETTINGS = [
    ("exit-code", "85", "SuccessCheckpointExitCode", 85),
    ("every", "1h30m", "CheckpointEvery", 5400),
    ("signal", "usr2", "CheckpointSig", "SIGUSR2"),
    ("grace", "0", "CheckpointGrace", 0),
    ("keep", "5", "CheckpointKeep", 5),
    ("destination", "file:///far/away", "CheckpointDestination", "file:///far/away"),
    ("precious", "2d", "CheckpointPrecious", 172800),
    ("patience", "90s", "CheckpointPatience", 90),
    ("max-restarts", "7", "CheckpointMaxRestarts", 7),
]
EXPECTED = {name: value for _, _, name, value in SETTINGS} | {
    "TransferCheckpoint": "a,c*",
    "CheckpointOutputs": "rows",
}
MISTAKES = [
    ("exit_code", "0", "from 1 to 255"),
    ("exit_code", "256", "from 1 to 255"),
    ("exit_code", "-1", "from 1 to 255"),
    ("every", "0", "more than 0"),
    ("every", "often", "not a duration"),
    ("every", "99999999999", "too long"),
    ("signal", "KILL", "can catch SIGKILL"),
    ("signal", "19", "can catch SIGSTOP"),
    ("signal", "0", "not a signal"),
    ("grace", "-5", "not a duration"),
    ("keep", "0", "from 1 to 100"),
    ("keep", "101", "from 1 to 100"),
    ("max_restarts", "0", "from 1 to"),
    ("destination", "s3://bucket/x", "[locations]"),
    ("destination", "file://host/x", "not a local directory"),
]


def submit(yard, lines, *words, code=0):
    (yard.work / "job.sub").write_text(f"executable = /bin/true\nhold = true\n{lines}\n")
    return yard("submit", "job.sub", *words, code=code)


def warnings_of(yard, options):
    return yard("run", "--hold", *shlex.split(options), "--", "true").stderr


def test_run_and_a_submit_file_give_the_same_attributes(yard):
    options = " ".join(f"--checkpoint-{option} {text}" for option, text, _, _ in SETTINGS)
    files = "--checkpoint-file a --checkpoint-file 'c*' --checkpoint-output rows"
    assert warnings_of(yard, f"{options} {files}") == ""
    assert yard.ad(1).items() >= EXPECTED.items()
    yard.client.rm(1)
    lines = "".join(f"checkpoint_{option.replace('-', '_')} = {text}\n" for option, text, _, _ in SETTINGS)
    assert submit(yard, f"{lines}checkpoint_files = a,c*\ncheckpoint_outputs = rows\nqueue").stderr == ""
    assert yard.ad(2).items() >= EXPECTED.items()


def test_python_takes_its_own_types(yard):
    settings = {"checkpoint_files": yard.work / "state", "checkpoint_signal": signal.SIGHUP}
    ad = yard.ad(
        yard.client.run(["true"], hold=True, checkpoint_every=0.5, checkpoint_outputs=[], **settings)
    )
    assert {name: value for name, value in ad.items() if "Checkpoint" in name} == {
        "TransferCheckpoint": f"{yard.work}/state",
        "CheckpointSig": "SIGHUP",
        "CheckpointEvery": 1,
    }


def test_each_job_may_have_its_own_files(yard):
    options = (
        "--count 3 --checkpoint-file '{s}.$(Cluster).$(Process).*' --checkpoint-destination 'to/$(Process)'"
    )
    assert warnings_of(yard, options) == ""
    ad = yard.ad("1.2")
    assert (ad["TransferCheckpoint"], ad["CheckpointDestination"]) == ("{s}.1.2.*", f"{yard.work}/to/2")


def test_the_destination_is_mapped(yard):
    yard.configure('[locations]\n"osdf:///pool" = "/data"')
    warnings_of(yard, "--checkpoint-destination osdf:///pool/x")
    submit(yard, "initialdir = /tmp\ncheckpoint_destination = $(to)\nqueue to in osdf:///pool/y z")
    assert [ad["CheckpointDestination"] for ad in yard.client.q()] == ["/data/x", "/data/y", "/tmp/z"]


@pytest.mark.parametrize(("name", "text", "cause"), MISTAKES)
def test_bad_values_are_refused(yard, name, text, cause):
    with pytest.raises(jobyard.InputError, match=r"^checkpoint .*\n  \w") as of_run:
        yard.client.run(["true"], **{f"checkpoint_{name}": text})
    (yard.work / "job.sub").write_text(f"executable = /bin/true\ncheckpoint_{name} = {text}\nqueue\n")
    with pytest.raises(jobyard.InputError, match=rf"job.sub:2: checkpoint_{name}: ") as of_file:
        yard.client.submit(yard.work / "job.sub")
    assert cause in str(of_run.value) and cause in str(of_file.value)
    assert yard.manager_pid() is None


def test_settings_that_cannot_go_together(yard):
    for options, cause in {
        "--checkpoint-file a,b": "has a comma",
        "--checkpoint-output ''": "is empty",
        "--checkpoint-file 'a '": "blank",
        "--checkpoint-file a --checkpoint-output a": "both as state and as an output",
        "--transparent --gpus 1": "uses GPUs",
    }.items():
        assert cause in yard("run", *shlex.split(options), "true", code=2).stderr
    for lines, cause in {
        "checkpoint_exit_code = 3\nsuccess_exit_code = 3": "could never finish",
        "checkpoint_outputs = b, a\ncheckpoint_files = a": "both as state and as an output",
        "checkpoint_transparent = true\nrequest_gpus = 1 + x": "uses GPUs",
        "checkpoint_transparent = true\ndocker_image = debian": "in a container",
    }.items():
        refusal = submit(yard, f"{lines}\nqueue", code=2).stderr
        assert "job.sub:3: " in refusal and cause in refusal


def test_transparent_needs_criu_but_not_for_a_dry_run(yard):
    yard.env["PATH"] = str(yard.work)
    lines = "checkpoint_transparent = $(on)\nqueue on in false true"
    for refused in (yard("run", "--transparent", "/bin/true", code=2), submit(yard, lines, code=2)):
        assert "nothing was queued" in refused.stderr and "criu" in refused.stderr.lower()
    assert yard.client.q() == []
    ads = json.loads(submit(yard, lines, "--dry-run", "--json").stdout)
    assert [ad["CheckpointTransparent"] for ad in ads] == [False, True]


def test_slips_and_settings_with_no_effect_draw_a_warning(yard):
    for lines, cause in {
        "erase_output_and_error_on_restart = false": "cut back",
        "checkpoint_files = state model.pt": "commas",
        'checkpoint_outputs = "a", "b"': "no quotes",
        "checkpoint_outputs = a;b": "commas",
        "checkpoint_files = a, $HOME/b": "$ENV(HOME)",
        "checkpoint_destination = ~/far": "$ENV(HOME)",
        "checkpoint_signal = HUP\ncheckpoint_transparent = true": "without being signalled",
    }.items():
        warning = submit(yard, f"{lines}\nqueue", "--dry-run").stderr
        assert "job.sub:3: " in warning and cause in warning


def test_a_job_that_declares_nothing_is_warned(yard):
    assert "declares no files" in warnings_of(yard, "--checkpoint-exit-code 85")
    assert "declares no files" in submit(yard, "checkpoint_every = 1m\nqueue").stderr
    assert submit(yard, "checkpoint_every = 1m\nshould_transfer_files = YES\nqueue").stderr == ""
    assert submit(yard, "checkpoint_transparent = false\nqueue").stderr == ""


def test_jobs_of_one_submission_that_share_a_file(yard):
    warning = warnings_of(yard, "--count 3 --checkpoint-file state")
    assert f"jobs 1.0 and 1.1 both use {yard.work}/state," in warning and warning.count("warning") == 1
    sandboxed = "checkpoint_files = state\nshould_transfer_files = YES\n"
    assert submit(yard, f"{sandboxed}queue 3").stderr == ""
    assert "jobs 3.0 and 3.1 both use" in submit(yard, f"{sandboxed}output = all\nqueue 3").stderr


def test_a_file_shared_with_an_unfinished_job(yard):
    def clashes(earlier, later):
        warnings = []
        client = jobyard.Client(yard.home, on_warning=warnings.append)
        first = client.run(["true"], hold=True, cwd=home, **earlier)
        second = client.run(["true"], hold=True, cwd=home, checkpoint_files=later)
        client.rm(all=True)  # so each case also shows that finished jobs do not count
        assert all(f"jobs {first}.0 and {second}.0 both use" in warning for warning in warnings)
        return bool(warnings)

    (home := yard.work / "run [1]").mkdir()
    for one, other, expected in [
        ("state", "./state", True),
        ("state", f"../{home.name}/x/../state".replace("[1]", "*"), True),
        ("*.pt", "model.pt", True),
        ("ck*", "ck-1.*", True),
        ("saves", "saves/*.pt", True),
        ("**/a", "x/y/a", True),
        ("state", "state2", False),
        ("*.pt", "*.csv", False),
        ("*.pt", "saves/a.pt", False),
    ]:
        assert clashes({"checkpoint_outputs": one}, other) is expected, (one, other)
        assert clashes({"checkpoint_files": other}, one) is expected, (other, one)
    assert clashes({"output": "a.log"}, "*.log")
