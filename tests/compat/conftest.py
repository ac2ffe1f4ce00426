import os
import subprocess
import sys
from pathlib import Path

import pytest
from harness import JOBYARD


class Condor:
    """Runs a shell command in a yard's working directory, with the look-alikes first on the PATH."""

    def __init__(self, yard, directory):
        self.yard = yard
        path = os.pathsep.join([str(directory), str(Path(sys.executable).parent), os.environ["PATH"]])
        self.env = {**yard.env, "PATH": path}

    def __call__(self, command, code=0, **options):
        options = {"env": self.env, "cwd": self.yard.work, "timeout": 100, "input": "", **options}
        done = subprocess.run(
            ["bash", "-c", command], capture_output=True, text=True, errors="surrogateescape", **options
        )
        assert code is None or done.returncode == code, (command, done.stdout, done.stderr)
        return done

    def out(self, command):
        done = self(command)
        assert done.stderr == ""
        return done.stdout

    def refusal(self, command):
        done = self(command, code=1)
        assert done.stdout == ""
        assert "Traceback" not in done.stderr
        return done.stderr

    def write(self, name, text):
        path = self.yard.work / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text)
        path.chmod(0o755)
        return path

    def submit(self, lines, queue="queue"):
        """Queues `sleep 600` unless the lines say otherwise."""
        self.write("job.sub", f"executable = /bin/sleep\narguments = 600\n{lines}\n{queue}\n")
        return self.out("condor_submit -terse job.sub").split()[0]


@pytest.fixture(scope="session")
def look_alikes(tmp_path_factory):
    directory = tmp_path_factory.mktemp("look-alikes")
    subprocess.run([JOBYARD, "compat", "install", directory], check=True, capture_output=True)
    return directory


@pytest.fixture
def condor(yard, look_alikes):
    return Condor(yard, look_alikes)
