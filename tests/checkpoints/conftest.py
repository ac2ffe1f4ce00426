import json
import sys
from pathlib import Path

import pytest
from harness import COMPLETED, HELD, JOBYARD, lines_of, until
from harness.resuming import files_in, notes

_PROGRAM = Path(__file__).with_name("rows.py")
_SETTINGS = {
    "rows": 9,
    "saves": [3, 6],  # the rows after which it checkpoints
    "way": "exit",  # or "command" or "python"
    "stays": {},  # by attempt, the row after which it waits
    "careless": [],  # the attempts in which it does not checkpoint
    "codes": {},  # by attempt, its exit code
    "catches": [],  # the signals that it takes for a request, while it waits
    "answers": True,
    "seeks": False,  # it empties out.txt when it has no state, and writes at the offset in its state
    "long_after": 1e9,  # the first attempt's rows are longer after this one
    "parts": False,  # it also makes a file for each row, which must not exist yet
    "format": "row {row}\n",
    "jobyard": JOBYARD,
}
_PLACES = {
    "directory": "should_transfer_files = NO\ncheckpoint_files = state\ncheckpoint_outputs = out.txt\n",
    "sandbox": "should_transfer_files = YES\n",
}


class Job:
    """A run of rows.py, with its files in `home`."""

    def __init__(self, yard, name, settings):
        assert set(settings) <= set(_SETTINGS)
        self.yard, self.settings = yard, _SETTINGS | settings
        self.home, self.control = yard.work / name, yard.work / f"{name}.control"
        self.home.mkdir(exist_ok=True)
        self.control.mkdir()
        (self.control / "settings.json").write_text(json.dumps(self.settings))
        self.command = [sys.executable, str(_PROGRAM), str(self.control)]

    def submit(self, place=None, commands=""):
        exit_code = "checkpoint_exit_code = 85\n" if self.settings["way"] == "exit" else ""
        cluster = self.yard.submit(
            f"executable = {sys.executable}\ntransfer_executable = false\n"
            f"arguments = {_PROGRAM} {self.control}\ninitialdir = {self.home}\n"
            f"output = stdout.txt\nerror = stderr.txt\nlog = job.log\n"
            f"{exit_code}{_PLACES[place] if place else ''}{commands}\nqueue\n"
        )
        self.id = f"{cluster}.0"
        return self

    def run(self, *options):
        files = "--output", "stdout.txt", "--error", "stderr.txt"
        declared = "--checkpoint-file", "state", "--checkpoint-output", "out.txt"
        exit_code = ("--checkpoint-exit-code", 85) if self.settings["way"] == "exit" else ()
        done = self.yard("run", *files, *declared, *exit_code, *options, "--", *self.command, cwd=self.home)
        self.id = f"{int(done.stdout)}.0"
        return self

    def __call__(self, *words):
        return self.yard(*words, self.id)

    @property
    def ad(self):
        return self.yard.ad(self.id)

    @property
    def spool(self):
        return self.yard.home / f"spool/checkpoint-{self.id}-0"

    def staying(self, attempt):
        """Waits for this attempt to reach its row, and returns the program's pid."""

        def pids():
            assert self.ad["JobStatus"] not in (HELD, COMPLETED), self.yard.why(self.id)
            return lines_of(self.control / f"staying-{attempt}")

        return int(until(pids)[0])

    def go(self, attempt):
        (self.control / f"go-{attempt}").touch()

    def park(self, attempt):
        """Holds it where this attempt stays, and waits until none of its processes is left."""
        self.staying(attempt)
        self("hold")
        until(lambda: "JobPid" not in self.ad)

    def starts(self):
        """The row in its state, each time that the program started."""
        return [int(line) for line in lines_of(self.control / "starts")]

    def requests(self):
        return lines_of(self.control / "requests")

    def kept(self):
        return {
            kept["generation"]: Path(kept["path"]) for kept in self.yard.json("checkpoint", "list", self.id)
        }

    def copy_of(self, generation, content):
        """The stored file that has these bytes, however a generation is laid out."""
        (copy,) = (
            path for path in files_in(self.kept()[generation]) if path.read_bytes().startswith(content)
        )
        return copy

    def saved(self):
        events = self.yard.client.events(self.id)
        return [event["attrs"]["Generation"] for event in events if event["type"] == "checkpoint"]

    def notes(self, kind):
        return {note["Generation"]: note.get("Reason") for note in notes(self.yard, self.id, kind)}

    def succeeds(self):
        assert self.yard.client.wait(self.id, timeout=40)["succeeded"], self.yard.why(self.id)

    def written(self):
        return [(self.home / name).read_text() for name in ("out.txt", "stdout.txt", "stderr.txt")]

    def ends_exactly(self):
        self.succeeds()
        assert self.written() == ["".join(f"row {n + 1}\n" for n in range(self.settings["rows"]))] * 3
        self.leaves_nothing()

    def leaves_nothing(self):
        until(lambda: not list(self.spool.parent.glob(f"checkpoint-{self.id}-*")))


@pytest.fixture
def job(yard):
    """Makes a `Job`, which is yet to be queued."""
    return lambda name="home", **settings: Job(yard, name, settings)


@pytest.fixture(params=_PLACES)
def place(request):
    return request.param
