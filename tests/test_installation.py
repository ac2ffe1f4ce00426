"""The README's commands, and the package as users install it."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from manual.pages import blocks_of

ROOT = Path(__file__).parent.parent
NOBODY = 65534

pytestmark = [pytest.mark.packaging, pytest.mark.timeout(600)]


def run(*command, **options):
    done = subprocess.run(list(map(str, command)), capture_output=True, text=True, **options)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


@pytest.fixture
def open_folder():
    """Unlike pytest's own, one that another account can enter."""
    with tempfile.TemporaryDirectory() as folder:
        os.chmod(folder, 0o755)
        yield Path(folder)


def wheel(folder):
    run(sys.executable, "-m", "build", "--outdir", folder, ROOT)
    return next(folder.glob("*.whl"))


def git_url(folder):
    return f"git+file://{ROOT}"


@pytest.mark.root
@pytest.mark.parametrize("source", [wheel, git_url])
def test_fresh_install_runs_jobs_with_no_root_and_no_configuration(open_folder, source):
    venv, home = open_folder / "venv", open_folder / "home"
    run("/usr/bin/python3", "-m", "venv", venv)
    run(venv / "bin/pip", "install", "--only-binary=:all:", "--no-binary=jobyard", source(open_folder))
    assert "htcondor" not in run(venv / "bin/pip", "list")
    shutil.copytree(ROOT / "examples/sweep", home)
    os.chown(home, NOBODY, NOBODY)
    env = {"HOME": str(home), "PATH": f"{venv}/bin:/usr/bin:/bin"}

    def as_user(line):
        return run("sh", "-c", line, user=NOBODY, group=NOBODY, extra_groups=[], cwd=home, env=env)

    try:
        assert "epoch 3" in as_user("jobyard run --wait -- python train.py")
        assert "9 succeeded" in as_user("jobyard submit sweep.sub && jobyard q --watch && jobyard q 2>&1")
        as_user("jobyard doctor")
        # Reinstalling takes every file away from under a running job, its keeper and its manager.
        as_user("jobyard run -- sh -c 'until [ -e go ]; do sleep 0.05; done; exit 5'")
        run(venv / "bin/pip", "install", "--force-reinstall", "--no-deps", source(open_folder))
        as_user("jobyard daemon restart && touch go; jobyard wait 3; true")
        assert as_user("jobyard history 3 --attrs ExitCode,NumJobStarts").split()[2:] == ["5", "1"]
    finally:
        as_user("jobyard daemon stop --kill-jobs")
    assert (home / ".local/state/jobyard/store.db").exists()


def test_demo_in_a_fresh_clone(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    assert "Best of 9: rate 0.1" in run("scripts/demo", cwd=tmp_path / "clone")


def test_the_readmes_installation_in_a_fresh_clone(tmp_path):
    run("git", "clone", "--quiet", ROOT, tmp_path / "clone")
    steps = blocks_of(ROOT / "README.md")[0].text.replace("~/", f"{tmp_path}/")
    printed = run("bash", "-ec", f"{steps}command -v jobyard; jobyard eval '6 * 7'", cwd=tmp_path / "clone")
    assert printed.splitlines()[-2:] == [f"{tmp_path}/jobyard-env/bin/jobyard", "42"]
