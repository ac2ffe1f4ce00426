"""A yard run by an unprivileged account. Import both fixtures into a conftest.py to use it elsewhere."""

import json
import os
import pwd
import shutil
import subprocess
import sys
import tempfile
import tomllib
from pathlib import Path

import pytest
from harness import JOBYARD, Yard

_REPOSITORY = Path(__file__).parents[2]


class UnprivilegedYard(Yard):
    """Everything goes through the command, since only the yard's owner may be its client."""

    def __init__(self, root, command):
        super().__init__(root / "yard", root / "work")
        self.env = {"PATH": os.environ["PATH"], "HOME": str(root), "JOBYARD_HOME": str(self.home)}
        self.account = pwd.getpwnam("nobody") if os.geteuid() == 0 else pwd.getpwuid(os.geteuid())
        self._root, self._command = root, command
        self.work.mkdir()
        self.configure("gpus = []")

    def __call__(self, *words, code=0, **options):
        if os.geteuid() == 0:
            options.update(user=self.account.pw_uid, group=self.account.pw_gid, extra_groups=[])
            self._hand_over_files()
        return super().__call__(*words, code=code, executable=self._command, **options)

    def _hand_over_files(self):
        for path in (self._root, self.home, self.home / "config.toml", self.work, *self.work.rglob("*")):
            if path.lstat().st_uid == 0:
                os.lchown(path, self.account.pw_uid, self.account.pw_gid)

    def ad(self, job):
        return json.loads(self("show", job, "--json").stdout)

    def manager_pid(self):
        return self.json("daemon", "status")["pid"]

    def keeper_pid(self):
        return self.json("daemon", "status")["keepers"][0]

    def close(self):
        self("daemon", "stop", "--kill-jobs")
        log = self.home / "manager.log"
        assert not log.exists() or "Traceback" not in log.read_text(errors="replace"), log.read_text()


def public_directory():
    """pytest's own temporary directories are closed to other accounts."""
    path = Path(tempfile.mkdtemp(prefix="jobyard-test-"))
    path.chmod(0o755)
    return path


@pytest.fixture(scope="session")
def public_jobyard():
    """A `jobyard` that any account can run. Root's own Python may lie in its home, which is closed."""
    if os.geteuid() != 0:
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


@pytest.fixture
def unprivileged_yard(public_jobyard):
    """Run by `nobody` when the tests run as root. Files that the test writes to `work` become its own."""
    root = public_directory()
    yard = UnprivilegedYard(root, public_jobyard)
    yield yard
    yard.close()
    subprocess.run(["chmod", "-R", "u+rwX", root], check=True)
    shutil.rmtree(root)
