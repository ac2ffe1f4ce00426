"""The units for systemd."""

import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.tools
def test_systemd_accepts_the_units_as_shipped_and_as_printed(make_yard, tmp_path):
    yard = make_yard(tmp_path / 'a "yard" at 100%')
    units = list((ROOT / "src/jobyard/systemd").glob("*.service"))
    for name, options in (("own", ()), ("all", ("--shared",))):
        units.append(tmp_path / f"{name}.service")
        units[-1].write_text(text := yard("daemon", "unit", *options).stdout)
        assert f'ExecStart="{sys.executable}' in text and " ".join(("daemon run", *options)) + "\n" in text
        assert f'Environment="JOBYARD_HOME={tmp_path}/a \\x22yard\\x22 at 100%%"\n' in text
    done = subprocess.run(["systemd-analyze", "verify", *units], capture_output=True, text=True)
    assert (len(units), done.returncode) == (4, 0), done.stderr
    assert not any(unit.name in done.stderr for unit in units), done.stderr


@pytest.mark.packaging
def test_units_are_in_the_wheel(tmp_path):
    subprocess.run([sys.executable, "-m", "build", "--wheel", "--outdir", tmp_path, ROOT], check=True)
    with zipfile.ZipFile(next(tmp_path.glob("*.whl"))) as wheel:
        units = {name for name in wheel.namelist() if name.endswith(".service")}
    assert units == {"jobyard/systemd/jobyard.service", "jobyard/systemd/jobyard-shared.service"}
