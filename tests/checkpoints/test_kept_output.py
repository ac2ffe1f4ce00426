"""Output that the yard keeps, for a job that names no file for it."""

from harness import until

# It goes past its checkpoint and stops there once. After the resume it waits, with its output cut back.
JOB = """
    [ -e state ] || { echo one; echo one >&2; touch state; exit 85; }
    [ $JOBYARD_ATTEMPT = 1 ] || { touch resumed; until [ -e go ]; do sleep 0.02; done; }
    echo two; echo two >&2
    [ $JOBYARD_ATTEMPT = 1 ] && exec sleep 600
    echo three"""
SETTINGS = ("--checkpoint-exit-code", 85, "--checkpoint-file", "state")


def test_it_is_exact_and_so_is_what_a_follower_shows(yard):
    attendant = yard.spawn("run", "--wait", *SETTINGS, "--", "sh", "-c", JOB)
    assert [attendant.stdout.readline() for _ in range(2)] == ["one\n", "two\n"]
    yard("vacate", 1)
    until((yard.work / "resumed").exists)
    assert yard("logs", 1).stdout == "one\n"
    yard("wait", 1, "--timeout", 1, code=124)  # long enough for the follower to look
    (yard.work / "go").touch()
    assert (attendant.stdout.read(), attendant.wait()) == ("three\n", 0)
    assert (yard("logs", 1).stdout, yard("logs", 1, "--stderr").stdout) == ("one\ntwo\nthree\n", "one\ntwo\n")
