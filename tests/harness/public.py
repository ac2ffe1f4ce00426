"""A directory and an installation that other accounts can reach."""

import contextlib
import os
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest

from . import JOBYARD

_REPOSITORY = Path(__file__).parents[2]


def public_directory():
    """pytest's own temporary directories are closed to other accounts."""
    path = Path(tempfile.mkdtemp(prefix="jobyard-test-"))
    path.chmod(0o755)
    return path


def _anyone_can_run_ours():
    command = [sys.executable, "-I", "-c", "import jobyard.cli.main, jobyard.daemon, regex, rich"]
    with contextlib.suppress(PermissionError):
        nobody = {"user": "nobody", "group": 65534, "extra_groups": []}
        return subprocess.run(command, capture_output=True, cwd="/", **nobody).returncode == 0
    return False


@pytest.fixture(scope="session")
def public_jobyard():
    with public_installation() as command:
        yield command


@contextlib.contextmanager
def public_installation():
    """A `jobyard` that any account can run. Root's own Python may lie in its home, which is closed."""
    if os.geteuid() != 0 or _anyone_can_run_ours():
        yield JOBYARD
        return
    root = public_directory()
    python = root / "bin/python"
    needs = tomllib.loads((_REPOSITORY / "pyproject.toml").read_text())["project"]["dependencies"]
    subprocess.run(["/usr/bin/python3", "-m", "venv", "--without-pip", root], check=True, umask=0o022)
    install = [sys.executable, "-m", "pip", "--python", python, "install", "--quiet", "--no-compile", *needs]
    subprocess.run(install, check=True, umask=0o022)
    (packages,) = root.glob("lib/python*/site-packages")
    shutil.copytree(_REPOSITORY / "src/jobyard", packages / "jobyard")
    subprocess.run([python, "-m", "compileall", "-q", packages / "jobyard"], check=True, umask=0o022)
    command = root / "bin/jobyard"
    command.write_text(f"#!{python}\nfrom jobyard.cli.main import main\nraise SystemExit(main())\n")
    subprocess.run(["chmod", "-R", "a+rX", root], check=True)
    command.chmod(0o755)
    yield command
    shutil.rmtree(root)
