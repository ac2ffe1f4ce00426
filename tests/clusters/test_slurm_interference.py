"""What Slurm's admins, its scheduler and careless options can do to a job."""

import pytest
from harness import HELD, REMOVED, RUNNING, lines_of, until
from harness.sites.slurm import Slurm

pytestmark = pytest.mark.clusters


def running(yard, *options):
    """Returns the id that Slurm has for it."""
    return yard.reaches(yard.gated("g", *options), RUNNING)["EngineJobId"]


def test_a_step_that_is_ended_in_a_grace_time_is_no_success(make_yard, tmp_path):
    with Slurm().running() as site:
        low = "PartitionName=low Nodes=ALL PriorityTier=0 PreemptMode=REQUEUE GraceTime=30 State=UP"
        site.reconfigure(f"PreemptType=preempt/partition_prio\nPreemptMode=REQUEUE\n{low}\n")
        yard = site.yard(make_yard, tmp_path)
        step = "echo step >> steps; [ $JOBYARD_ATTEMPT = 2 ] || exec sleep 100"
        job = yard.sh(f"srun sh -c '{step}'; true", "--partition", "low")
        until((yard.work / "steps").exists)
        site("sbatch", "--nodes=2", "--exclusive", "--output=/dev/null", "--wrap=true")
        yard("wait", job)
        assert yard.events("1.0") == ["submit", "execute", "evict", "execute", "terminate"]


def test_a_job_that_slurm_lists_no_more_is_not_lost_while_it_lives(slurm, yard):
    slurm.wrap(yard, "squeue", 'echo >> "$work/queries"; exec "$real" "$@"')
    slurm("scontrol", "update", f"JobId={running(yard)}", "Name=mine")
    before = len(lines_of(yard.work / "queries"))
    until(lambda: len(lines_of(yard.work / "queries")) > before + 16)  # twice its lost_after
    assert len(yard.starts("g")) == 1
    yard("rm", 1)
    yard.reaches(1, REMOVED)
    assert yard.events("1.0") == ["submit", "execute", "abort"]


def test_one_empty_answer_loses_no_job(slurm, yard):
    script = 'echo >> "$work/queries"; rm "$work/fault" 2>/dev/null || exec "$real" "$@"'
    slurm.wrap(yard, "squeue", script)
    with slurm.closed():
        job = yard.sh("true", "--no-rerun")
        until(lambda: yard.ad(job).get("EngineJobId"))
        (yard.work / "fault").touch()
        until(lambda: not (yard.work / "fault").exists())
    yard("wait", job)


def test_a_job_that_slurm_has_suspended_is_shown_and_can_be_held(slurm, yard):
    slurm("scontrol", "suspend", running(yard))
    until(lambda: "which has it as SUSPENDED" in yard.why(1))
    yard("hold", 1)
    yard("run", "--wait", "--", "true")
    until(lambda: not slurm.unfinished())


def test_a_job_that_an_admin_requeues_on_hold_is_held(slurm, yard):
    slurm("scontrol", "requeuehold", running(yard))
    assert "requeued and held" in yard.reaches(1, HELD)["HoldReason"]


@pytest.mark.parametrize("option", ["--sockets-per-node=two", "--mail-user"])
def test_a_faulty_option_holds_only_its_job(slurm, yard, option):
    yard.sh("true", f"--engine-option={option}")
    yard("run", "--wait", "--", "true")
    assert "campus refused it" in yard.reaches(1, HELD)["HoldReason"]


def test_a_reserved_option_cannot_be_edited_in(slurm, yard):
    yard.sh("true", "--hold")
    yard("edit", 1, 'BatchExtraSubmitArgs="--arr=0-2"')
    yard("release", 1)
    assert "could not follow" in yard.reaches(1, HELD)["HoldReason"]


def test_a_full_account_holds_up_no_other(slurm, yard):
    refusal = "echo 'sbatch: error: AssocMaxSubmitJobLimit' >&2; exit 1"
    script = f'case "$*" in *=full*) [ -e "$work/room" ] || {{ {refusal}; }};; esac; exec "$real" "$@"'
    slurm.wrap(yard, "sbatch", script)
    yard.sh("true", "--account", "full", "--count", 3)
    yard("wait", yard.sh("true", "--account", "free", "--count", 3))
    until(lambda: "AssocMaxSubmitJobLimit" in yard.why(1))
    (yard.work / "room").touch()
    yard("wait", 1)


def test_the_managers_environment_does_not_reach_the_job(slurm, yard):
    yard(
        "daemon", "start", env={**yard.env, "TMPDIR": "/var/tmp", "NCPUS": "77", "CUDA_VISIBLE_DEVICES": "3"}
    )
    yard.env |= {"TMPDIR": str(yard.work), "NCPUS": "2"}
    done = yard("run", "--wait", "--", "sh", "-c", "echo $TMPDIR $NCPUS $CUDA_VISIBLE_DEVICES")
    assert done.stdout == f"{yard.work} 2\n"
