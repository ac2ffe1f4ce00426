"""Every recorded file gives the jobs that HTCondor made of it, or one of the documented differences."""

import itertools
import json

import pytest
from submit.support import ENVIRON, RECORDINGS

from jobyard.errors import InputError
from jobyard.submit import read_submit_file

NAMES = sorted(path.stem for path in RECORDINGS.glob("*.sub"))
# What HTCondor adds of its own accord, and no command in these files sets.
NOT_FROM_THE_FILE = set(
    """
    CommittedSlotTime CommittedSuspensionTime CommittedTime CondorPlatform CondorVersion
    CumulativeRemoteSysCpu CumulativeRemoteUserCpu CumulativeSlotTime CumulativeSuspensionTime
    CurrentHosts DiskUsage ExecutableSize
    ExitBySignal ExitStatus FileSystemDomain ImageSize JobSubmitMethod LastSuspensionTime MaxHosts MinHosts
    MyType NumCkpts NumJobCompletions NumJobStarts NumRestarts NumSystemHolds Owner RemoteSysCpu RemoteUserCpu
    RemoteWallClockTime SubmitVersion TargetType TotalSuspensions TransferInputSizeMB
    """.split()  # noqa: SIM905
)
REFUSED = {
    "31-conditional-comparison": (3, "not a condition"),
    "50-error-no-executable": (2, "no executable"),
    "51-error-missing-executable": (1, "`absent.sh` does not exist"),
    "53-error-no-equals": (2, "did you mean `request_memory = 2GB`"),
    "54-error-expression": (2, "not a valid expression"),
    "55-error-quote": (2, "single quote"),
    "56-error-old-quote": (2, "double quote"),
    "57-error-universe": (2, "standard universe"),
    "58-error-transfer-conflict": (3, "should_transfer_files is NO"),
    "59-error-unit": (2, "not a size"),
    "60-error-trailing-comment": (2, "comment after its value"),
    "61-error-missing-items": (2, "cannot read `absent.txt`"),
    "64-error-comment-in-continuation": (6, "comment on line 5"),
}
WARNED_LINES = {
    "07-arguments-old": [2],
    "12-custom-attributes": [14, 15],
    "16-queue-zero": [2],
    "18-queue-from-file": [3],
    "20-queue-matching": [3],
    "22-queue-matching-files": [3],
    "28-text-after-queue": [4],
    "34-crlf": [4],
    "47-typo-unused": [2, 3],
    "48-typo-request": [2, 3],
    "49-no-queue": [2],
    "52-missing-input": [2],
    "62-missing-directory": [2, 3],
}
DIFFERENT = {
    "16-queue-zero",
    "18-queue-from-file",
    "19-queue-from-inline",
    "46-late-materialization",
    "63-error-gib",
}


def read(name):
    ids = itertools.count(42)
    return read_submit_file(f"{name}.sub", cwd=str(RECORDINGS), environ=ENVIRON, new_cluster_id=ids.__next__)


def recorded(name):
    """The jobs from the newest HTCondor that accepts the file, or None."""
    for folder in (RECORDINGS / "expected-25.14.1", RECORDINGS / "expected-24.0.10"):
        if (path := folder / f"{name}.json").exists():
            result = json.loads(path.read_text().replace("/home/alice/run/submit", str(RECORDINGS)))
            if result["exit"] == 0:
                baseline = (
                    (folder / "baseline.json").read_text().replace("/home/alice/run/submit", str(RECORDINGS))
                )
                return [from_the_file(json.loads(baseline), job) for job in result["jobs"]]
    return None


def from_the_file(baseline, changes):
    defaults = {
        name: value for name, value in baseline.items() if name not in ("RequestMemory", "RequestDisk")
    }
    job = {name: value for name, value in (defaults | changes).items() if value is not None}
    own, _, _ = job.pop("Requirements")["expr"].partition('(TARGET.Arch == "X86_64")')
    if own:
        job["Requirements"] = {"expr": own.removeprefix("(").removesuffix(") && ")}
    return {name: value for name, value in job.items() if name not in NOT_FROM_THE_FILE}


def typed(jobs):
    """As JSON text, in which 1, 1.0 and true differ."""
    return [{name: json.dumps(value) for name, value in job.items()} for job in jobs]


def test_all_the_recordings_are_here():
    assert len(NAMES) == 64
    assert b"\r\n" in (RECORDINGS / "34-crlf.sub").read_bytes()


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(REFUSED) - DIFFERENT))
def test_same_jobs_as_htcondor(name):
    assert typed(read(name).ads()) == typed(recorded(name))


@pytest.mark.parametrize("name", sorted(set(NAMES) - set(REFUSED)))
def test_warns_only_where_there_is_cause(name):
    places = [warning.partition(": ")[0] for warning in read(name).warnings]
    assert places == [f"{name}.sub:{line}" for line in WARNED_LINES.get(name, [])]


@pytest.mark.parametrize("name", REFUSED)
def test_refuses_what_htcondor_refuses(name):
    line, cause = REFUSED[name]
    assert recorded(name) is None
    with pytest.raises(InputError) as caught:
        read(name)
    assert str(caught.value).startswith(f"{name}.sub:{line}: ")
    assert cause in str(caught.value)


@pytest.mark.parametrize(("name", "repeats"), [("18-queue-from-file", {1}), ("19-queue-from-inline", {2, 3})])
def test_a_blank_item_line_does_not_repeat_the_one_before(name, repeats):
    kept = [job for job in recorded(name) if job["ProcId"] not in repeats]
    assert list(read(name).ads()) == [job | {"ProcId": proc} for proc, job in enumerate(kept)]


def test_queue_zero_queues_nothing():
    assert read("16-queue-zero").clusters == []


def test_late_materialization_gives_ordinary_jobs():
    jobs = [(ad["Args"], ad["JobMaterializeMaxIdle"]) for ad in read("46-late-materialization").ads()]
    assert jobs == [("a", 2), ("b", 2), ("c", 2)]


def test_gibibytes_are_a_unit():
    assert [ad["RequestDisk"] for ad in read("63-error-gib").ads()] == [2 * 1024**2]
