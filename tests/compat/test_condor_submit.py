import pytest
from harness import HELD

BODY = "executable = /bin/echo\nhold = true\n"


def test_terse_is_silent_whatever_there_is_to_warn_of(condor):
    condor.write("noisy.sh", "#!/bin/sh\necho noise >&2\n")
    condor.write(
        "job.sub", BODY + "arguements = 1\ninclude command : ./noisy.sh\nrequirements = false\nqueue 2\n"
    )
    assert condor.out("condor_submit --terse -spool job.sub 2>&1") == "1.0 - 1.1\n"
    loud = condor("condor_submit -spool job.sub").stderr
    assert all(word in loud for word in ("noise", "arguements", "-spool has no effect", "never run"))


def test_terse_still_explains_a_failure(condor):
    condor.write("job.sub", "executable = missing\nqueue\n")
    assert "job.sub:1" in condor.refusal("condor_submit -terse job.sub")


def test_each_cluster_has_its_line(condor):
    condor.write("job.sub", BODY + "queue 2\nexecutable = /bin/true\nqueue\n")
    assert condor.out("condor_submit job.sub") == (
        "Submitting job(s)...\n2 job(s) submitted to cluster 1.\n1 job(s) submitted to cluster 2.\n"
    )
    assert "nothing was queued" in condor.refusal("condor_submit -single-cluster job.sub")
    assert "nothing was queued" in condor.refusal("condor_submit -maxjobs 2 job.sub")
    assert condor.out("condor_q -af ClusterId") == "1\n1\n2\n"


def test_flags_add_to_the_file(condor):
    condor.write("job.sub", BODY + "arguments = $(greeting) $(name)\npriority = 1\n")
    condor("condor_submit job.sub greeting=hi -a 'priority = 7' -batch-name 'my batch' -queue 2 name in a b")
    assert condor.out("condor_q -af:, JobPrio JobBatchName Args").splitlines() == [
        f"7, my batch, hi {name}" for name in "aabb"
    ]


def test_an_appended_line_builds_on_the_files_value(condor):
    condor.write("job.sub", BODY + "arguments = one\nqueue\n")
    condor("condor_submit -append 'arguments = $(arguments) two' job.sub")
    condor("grep -v queue job.sub | condor_submit -a 'arguments = $(arguments) 2' -a 'queue 2'")
    assert condor.out("condor_q -af Args") == "one two\none 2\none 2\n"


def test_everything_can_come_from_the_command_line(condor):
    assert condor.out("condor_submit -terse executable=/bin/true hold=true -queue 3") == "1.0 - 1.2\n"


def test_verbose_gives_each_ad(condor):
    condor.write("job.sub", BODY + "queue 2\n")
    lines = condor.out("condor_submit -verbose job.sub").splitlines()
    assert [line for line in lines if line.startswith("**")] == ["** Proc 1.0:", "** Proc 1.1:"]
    assert lines.count(f"JobStatus = {HELD}") == 2
    assert condor.out("condor_submit - < job.sub").startswith("\n** Proc 2.0:\n")


def test_a_dry_run_starts_nothing(condor, yard):
    condor.write("job.sub", BODY + "arguments = $(Process)\nqueue 2\n")
    assert (
        condor.out("condor_submit -dry-run ads job.sub")
        == "Dry-Run job(s)..\n2 job(s) dry-run to cluster 1.\n"
    )
    ads = (yard.work / "ads").read_text()
    assert 'Args="1"' in ads.split("\n\n")[1]
    assert ads in condor.out("condor_submit -dry - job.sub")
    assert not yard.client.daemon_status()["running"]


def test_the_log_is_complete_when_it_returns(condor, yard):
    condor.submit("hold = true\nlog = many.log", "queue 20000")
    assert "(001.19999.000)" in (yard.work / "many.log").read_text()


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("job.sub -queue 2", "job.sub:3: the file has a queue statement"),
        ("job.sub job.sub", "cannot both be the submit file"),
        ("job.sub -append", "-append needs LINE"),
        ("job.sub -terce", "did you mean -terse?"),
        ("job.sub -t", "did you mean -terse?"),
        ("job.sub -interactive", "unrecognized argument -interactive"),
        ("job.sub -name elsewhere.invalid", "is not this host"),
        ("job.sub -maxjobs many", "needs a whole number"),
        ("job.sub -dry-run nowhere/ads", "nowhere/ads: No such file"),
        ("missing.sub -queue 1", "missing.sub: No such file"),
    ],
)
def test_mistakes_are_named(condor, yard, words, cause):
    condor.write("job.sub", BODY + "queue\n")
    assert cause in condor.refusal(f"condor_submit {words}")
    assert not yard.client.daemon_status()["running"]
