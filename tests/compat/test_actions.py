import getpass

from harness import HELD, REMOVED, RUNNING


def test_nothing_is_removed_on_a_doubtful_command(condor, yard):
    condor.submit("hold = true")
    for words in (
        "",
        "''",
        "-all 1",
        "1 1.x",
        "1 -nosuch",
        "1 -name elsewhere.invalid",
        "1 -constraint false",
        "-constraint ''",
        "-constraint 'false) || (true'",
        "-constraint 'RequestMemory > 128'",
        "'elsewhere#1.0#1'",
        "-forcex 1.0",
        "-forcex 1",
        "-forcex -all",
        "no_such_user",
    ):
        assert condor.refusal(f"condor_rm {words}"), words
    assert yard.ad("1.0")["JobStatus"] == HELD


def test_constraints_see_what_condor_q_shows(condor):
    condor.submit("hold = true")
    condor.submit("hold = true\nrequest_memory = 1GB")
    condor("condor_rm -constraint 'RequestMemory == 128'")
    assert condor.out("condor_q -af ClusterId") == "2\n"


def test_held_and_constraints_narrow_a_cluster(condor, yard):
    condor.submit("hold = $(held)", "queue held in false true true true")
    yard.reaches("1.0", RUNNING)
    condor("condor_rm 1 -constraint 'ProcId == 3'")
    assert condor.out("condor_q -af ProcId") == "0\n1\n2\n"
    assert condor.out("condor_rm -held 1") == "All held jobs in cluster 1 have been marked for removal\n"
    assert condor.out("condor_q -af ProcId") == "0\n"


def test_owners_and_reasons(condor, yard):
    user = getpass.getuser()
    job = condor.submit("")
    assert condor.out(f"condor_hold {user}") == f'All jobs of user "{user}" have been held\n'
    assert "-subcode has no effect" in condor(f"condor_release -all && condor_hold -subcode 3 {job}").stderr
    done = condor(f"condor_rm -reason 'no longer needed' {job} 999", code=1)
    assert done.stdout == "Job 1.0 marked for removal\n"
    assert done.stderr == "\nCouldn't find/remove all jobs in cluster 999\n"
    assert yard.reaches(job, REMOVED)["RemoveReason"] == f"no longer needed (by user {user})"
