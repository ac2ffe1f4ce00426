import contextlib
import os
import subprocess
from types import SimpleNamespace

import pytest

pytest.register_assert_rewrite("shared.server")

from harness.public import public_jobyard  # noqa: E402, F401
from shared.server import Server  # noqa: E402


@pytest.fixture(scope="session")
def accounts():
    """Names. Alice is in the group `team`, and the admin in `admins`."""
    assert os.geteuid() == 0, "making accounts needs root"
    kinds = ("alice", "bob", "admin", "service", "team", "admins")
    names = SimpleNamespace(**{kind: f"jy-{kind}-{os.urandom(3).hex()}" for kind in kinds})
    with contextlib.ExitStack() as made:
        for group in (names.team, names.admins):
            subprocess.run(["groupadd", group], check=True)
            made.callback(subprocess.run, ["groupdel", group], check=True)
        for user, groups in (
            (names.alice, names.team),
            (names.bob, ""),
            (names.admin, names.admins),
            (names.service, ""),
        ):
            subprocess.run(["useradd", "--no-create-home", "--no-log-init", "-G", groups, user], check=True)
            made.callback(subprocess.run, ["userdel", user], check=True)
        yield names


@pytest.fixture
def unstarted(accounts, public_jobyard):  # noqa: F811
    with contextlib.closing(Server(accounts, public_jobyard)) as server:
        yield server


@pytest.fixture
def server(unstarted):
    """With two CPUs."""
    return unstarted.start()
