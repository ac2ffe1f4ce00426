import fcntl
import os
import signal
import stat

import pytest
from harness import COMPLETED, HELD, is_alive, kill, until
from sandbox.jobs import FOR_EVER, files_under, held, home, printed, settled, spooled, start, succeed, write

MAKE = "mkdir -p o/p; printf x > o/x; printf y > o/p/y; printf n > new"


def test_by_default_new_and_changed_files_at_the_top_come_back(yard):
    write(home(yard), {"sub/same": "s", "sub/changed": "1"})
    script = f"{MAKE}; printf 2 > changed; printf h > .hidden; ln -s new link; mkfifo pipe; echo '#' >> $0"
    succeed(yard, script, "transfer_input_files = sub/")
    made = {"changed": "2", ".hidden": "h", "new": "n", "link": "n"}
    assert files_under(home(yard)) == {"sub/same": "s", "sub/changed": "1", **made}


@pytest.mark.parametrize(
    ("listed", "more", "expected"),
    [
        ('""', "", {}),
        ("o, o/p/y", "", {"o/x": "x", "o/p/y": "y", "y": "y"}),
        ("o/", "", {"x": "x", "p/y": "y"}),
        ("o/p/, new", "preserve_relative_paths = true", {"o/p/y": "y", "new": "n"}),
        (
            "o, new, o/p/y",
            r'transfer_output_remaps = "o = a/b; o/x = semi\;colon; y = c/d/yy; new = /dev/null"',
            {"a/b/p/y": "y", "semi;colon": "x", "c/d/yy": "y"},
        ),
        (
            "new, o/x",
            'transfer_output_remaps = "new=into/; x=file://{home}/url"',
            {"into/new": "n", "url": "x"},
        ),
    ],
)
def test_listed_outputs_go_where_htcondor_puts_them(yard, listed, more, expected):
    succeed(yard, MAKE, f"transfer_output_files = {listed}\n{more.format(home=home(yard))}")
    assert files_under(home(yard)) == expected
    assert stat.S_ISCHR(os.stat(os.devnull).st_mode)


def test_outputs_merge_into_directories_and_write_through_links(yard):
    write(home(yard), {"o/old": "old", "o/x": "stale", "real": "stale"})
    (home(yard) / "new").symlink_to("real")
    succeed(yard, f"{MAKE}; mkdir o/empty; chmod 751 o/x", "transfer_output_files = o, new")
    assert files_under(home(yard)) == {"o/old": "old", "o/x": "x", "o/p/y": "y", "real": "n", "new": "n"}
    assert (home(yard) / "new").is_symlink() and (home(yard) / "o/empty").is_dir()
    assert stat.S_IMODE((home(yard) / "o/x").stat().st_mode) == 0o751


def test_an_output_is_never_the_same_file_as_one_outside(yard):
    write(yard.work, {"outside/f": "f"})
    succeed(yard, f"ln -s {yard.work}/outside d", "transfer_output_files = d")
    assert not (home(yard) / "d/f").samefile(yard.work / "outside/f")


def test_many_jobs_may_make_the_same_directory(yard):
    remap = 'transfer_output_remaps = "f = results/all/$(Process)"'
    start(yard, "printf $JOBYARD_PROC > f", remap, queue="queue 20")
    yard("wait", "1")
    assert files_under(home(yard)) == {f"results/all/{n}": str(n) for n in range(20)}
    assert os.listdir(home(yard)) == ["results"]


def test_stdout_may_be_listed_and_remapped_but_not_overwritten(yard):
    succeed(yard, "echo said", 'transfer_output_files = out, err\ntransfer_output_remaps = "out = logs/kept"')
    assert files_under(home(yard)) == {"logs/kept": "said\n"}
    code, reason = held(yard, "echo other > job.log", "log = job.log")
    assert code == 12 and "would replace" in reason
    assert "other" not in (home(yard) / "job.log").read_text()


def test_a_failed_job_shows_its_own_error_first(yard):
    job = start(yard, "echo no licence >&2; printf n > new; exit 3", "transfer_output_files = result, new")
    ad = settled(yard, job)
    assert (ad["JobStatus"], ad["ExitCode"]) == (COMPLETED, 3)
    assert ad["TransferNote"] == "the job did not make its output result"
    assert files_under(home(yard)) == {"new": "n"}
    why = yard.why(job)
    assert why.index("code 3") < why.index("no licence") < why.index("did not make")


def test_a_job_killed_by_a_signal_keeps_that_outcome(yard):
    ad = settled(yard, start(yard, "kill -SEGV $$", "transfer_output_files = result"))
    assert (ad["JobStatus"], ad["ExitSignal"]) == (COMPLETED, signal.SIGSEGV)


def test_a_success_without_a_declared_output_is_held_and_the_rest_arrive(yard):
    write(home(yard), {"x/in the way": ""})
    code, reason = held(yard, MAKE, "transfer_output_files = result, o/x, new")
    assert code == 12
    assert "did not make its output result" in reason and f"{home(yard)}/x: a directory has" in reason
    assert files_under(home(yard)) == {"new": "n", "x/in the way": ""}
    assert yard.ad("1.0")["ExitCode"] == 0


def test_a_remap_that_cannot_be_reached_holds_the_job_before_it_runs(yard):
    code, reason = held(yard, "echo ran", 'transfer_output_remaps = "f = osdf:///site/f"')
    assert code == 12 and "[locations]" in reason
    assert printed(yard) == []


@pytest.mark.parametrize(("code", "expected"), [(7, {"new": "n"}), (0, {})])
def test_on_success_goes_by_the_success_exit_code(yard, code, expected):
    commands = "when_to_transfer_output = ON_SUCCESS\nsuccess_exit_code = 7\nmax_retries = 0"
    assert settled(yard, start(yard, f"{MAKE}; exit {code}", commands))["ExitCode"] == code
    assert files_under(home(yard)) == expected


def test_leftover_processes_end_before_outputs_are_collected(yard):
    daemon = f"trap 'echo end >> f; exit' TERM; echo $$; echo begin > f; {FOR_EVER}"
    write(home(yard), {"sub/daemon": daemon})
    script = "setsid env -i sh daemon & until [ -s f ]; do sleep 0.01; done"
    (pid,) = succeed(yard, script, "transfer_input_files = sub/daemon")
    assert not is_alive(int(pid))
    assert (home(yard) / "f").read_text() == "begin\nend\n"


def test_ending_leftovers_disturbs_no_other_job(yard):
    other = yard.gated("other")
    until(lambda: yard.starts("other"))
    keeper = yard.keeper_pid()
    succeed(yard, "sleep 300 &")
    yard.open("other")
    assert yard.reaches(f"{other}.0", COMPLETED)["ExitCode"] == 0
    assert yard.starts("other") == [f"{other}.0"] and yard.keeper_pid() == keeper


def test_a_removed_job_has_its_stdout_and_no_outputs(yard):
    job = start(yard, f"trap 'exit 0' TERM; {MAKE}; echo so far; {FOR_EVER}")
    until(lambda: yard("logs", job).stdout == "so far\n")
    yard("rm", job)
    until(lambda: yard.events(job)[-1] == "abort")
    assert printed(yard) == ["so far"]
    assert files_under(home(yard)) == {} and spooled(yard) == []


def test_memory_is_the_jobs_and_not_the_runners(yard):
    succeed(yard, "sleep 0.5", "request_memory = 4MB")
    job = start(yard, "head -c 300000000 /dev/zero | tail | sleep 30", "request_memory = 50MB")
    assert settled(yard, job)["HoldReasonCode"] == 34
    until(lambda: spooled(yard) == [])


@pytest.fixture
def mid_transfer(yard):
    """A job whose runner has built `big` and part of `many`, and waits to open a file that is leased."""
    write(yard.work, {"home/big": "old", "leased": "slow"})
    with open(yard.work / "leased") as leased:
        fcntl.fcntl(leased, fcntl.F_SETSIG, signal.SIGURG)  # the default, SIGIO, would end this process
        fcntl.fcntl(leased, fcntl.F_SETLEASE, fcntl.F_WRLCK)
        script = f"echo new > big; mkdir many; echo > many/f; ln -s {leased.name} many/slow"
        once = "periodic_hold = NumJobStarts > 0 && JobStatus == 1"
        job = start(yard, script, f"transfer_output_files = big, many\n{once}")
        until(lambda: fcntl.fcntl(leased, fcntl.F_GETLEASE) != fcntl.F_WRLCK)
        assert len(os.listdir(home(yard))) == 3 and visible(yard) == {"big": "old"}
        yield job


def visible(yard):
    return {name: text for name, text in files_under(home(yard)).items() if not name.startswith(".")}


def test_a_kill_during_transfer_leaves_nothing_partial_and_nothing_for_good(yard, mid_transfer):
    job = mid_transfer
    kill(until(lambda: yard.ad(job).get("JobPid")))
    yard.reaches(job, HELD)
    until(lambda: spooled(yard) == [])
    assert os.listdir(home(yard)) == ["big"] and visible(yard) == {"big": "old"}
    assert "ExitCode" not in yard.ad(job)


def test_a_removal_during_transfer_leaves_nothing(yard, mid_transfer):
    job = mid_transfer
    yard("rm", job)
    until(lambda: yard.events(job)[-1] == "abort")
    assert os.listdir(home(yard)) == ["big"] and visible(yard) == {"big": "old"}
    assert spooled(yard) == []


@pytest.mark.root
def test_a_full_disk_keeps_the_old_output_and_takes_those_that_fit(small_disk, yard):
    write(small_disk, {"big": "old"})
    script = "head -c 20000000 /dev/zero > big; mkdir d; cp big d; printf s > d/s; printf s > small"
    streams = f"output = {yard.work}/out\nerror = {yard.work}/err"
    code, reason = held(
        yard, script, f"initialdir = {small_disk}\n{streams}\ntransfer_output_files = big,d,small"
    )
    assert code == 12 and f"{small_disk}/big: No space left on device" in reason
    assert sorted(os.listdir(small_disk)) == ["big", "small"]
    assert files_under(small_disk) == {"big": "old", "small": "s"}


@pytest.mark.root
def test_a_full_spool_holds_the_job_and_is_emptied(small_disk, make_yard):
    yard = make_yard(small_disk / "yard")
    write(home(yard), {"big": "x" * 20_000_000})
    code, reason = held(yard, "", "transfer_input_files = big")
    assert code == 13 and "No space left on device" in reason


@pytest.mark.root
def test_outputs_take_the_group_of_a_shared_directory(yard):
    home(yard).mkdir()
    os.chown(home(yard), -1, 4321)
    home(yard).chmod(0o2775)
    succeed(yard, MAKE, "transfer_output_files = o, new")
    assert {path.stat().st_gid for path in home(yard).rglob("*")} == {4321}
