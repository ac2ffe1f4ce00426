"""A yard run by an unprivileged account. Import both fixtures into a conftest.py to use it elsewhere."""

import json
import os
import pwd
import shutil
import subprocess

import pytest
from harness import Yard
from harness.public import public_directory, public_jobyard  # noqa: F401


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


@pytest.fixture
def unprivileged_yard(public_jobyard):  # noqa: F811
    """Run by `nobody` when the tests run as root. Files that the test writes to `work` become its own."""
    root = public_directory()
    yard = UnprivilegedYard(root, public_jobyard)
    yield yard
    yard.close()
    subprocess.run(["chmod", "-R", "u+rwX", root], check=True)
    shutil.rmtree(root)
