import os
import signal
import subprocess

import pytest

pytest.register_assert_rewrite("harness", "sandbox.jobs", "sandbox.unprivileged", "workflows.support")

from harness import Yard  # noqa: E402


def pytest_configure():
    """A shell's `&` ignores SIGINT, and every command that a test interrupts would inherit that."""
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_modifyitems(items):
    """The slowest go first, so that no worker is left alone with them at the end."""
    items.sort(key=lambda item: not item.get_closest_marker("packaging"))


@pytest.fixture
def make_yard(tmp_path):
    """Makes yards that share one working directory, and leaves no process of theirs behind."""
    made = []
    work = tmp_path / "work"
    work.mkdir()

    def make(home):
        made.append(Yard(home, work))
        return made[-1]

    yield make
    for yard in made:
        yard.close()


@pytest.fixture
def yard(make_yard, tmp_path):
    """A yard with two CPUs, 4 GB and no GPU, whatever this machine has."""
    yard = make_yard(tmp_path / "yard")
    yard.configure("gpus = []")
    return yard


@pytest.fixture
def small_disk(tmp_path):
    """A file system of 16 MB. Ask for it before `make_yard`, and mark the test `root`."""
    assert os.geteuid() == 0, "mounting needs root"
    disk = tmp_path / "disk"
    disk.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=16m", "tmpfs", disk], check=True)
    yield disk
    subprocess.run(["umount", "--lazy", disk], check=True)
