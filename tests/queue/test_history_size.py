"""Promise 8, measured in bytes that the manager reads, which unlike time do not depend on the machine."""

import psutil

FINISHED = 100_000


def bytes_read_by(yard, work):
    """From a cold start, so that nothing is in the manager's own cache."""
    yard("daemon", "restart")
    work()
    return psutil.Process(yard.manager_pid()).io_counters().read_chars


def everyday_work(yard):
    cluster = yard.sh("true", "--count", 20)
    yard("wait", cluster, yard.sh("true", "--after", cluster))
    held = yard.sh("true", "--hold")
    for words in (
        ["q"],
        ["q", "--json"],
        ["history"],
        ["history", cluster],
        ["show", "1.0"],
        ["logs", cluster],
    ):
        yard(*words)
    yard("why", held)
    yard("hold", "--where", "ProcId > 5")
    yard("rm", "--all")
    yard("retry", "--all")


def test_everyday_work_reads_no_more_with_a_long_history(yard):
    bytes_read_by(yard, lambda: everyday_work(yard))  # the first start may compile modules
    when_empty = bytes_read_by(yard, lambda: everyday_work(yard))
    yard("rm", yard.sh("true", "--hold", "--count", FINISHED))
    allowed = when_empty + 2_000_000
    assert bytes_read_by(yard, lambda: everyday_work(yard)) < allowed
    assert bytes_read_by(yard, lambda: yard("history", "--where", "Absent")) > allowed  # a scan does show


def test_jobs_that_wait_for_something_else_are_never_read(yard):
    yard.configure('gpus = ["0"]', cpus=3)
    yard.gated("g", "--gpus", 1)

    def work():
        yard("wait", yard.sh("true", "--count", 50))
        yard("q")

    bytes_read_by(yard, work)
    when_empty = bytes_read_by(yard, work)
    yard.sh("true", "--gpus", 1, "--count", 300_000)
    assert bytes_read_by(yard, work) < when_empty + 2_000_000
    assert "300,000 idle" in yard("q").stdout
