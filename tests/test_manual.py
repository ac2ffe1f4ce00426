"""The manual's links and examples."""

import re
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent


def test_links_lead_somewhere():
    pages = [ROOT / "README.md", *ROOT.glob("docs/*.md")]
    links = [(page, link) for page in pages for link in re.findall(r"\]\(([\w./-]+)\)", page.read_text())]
    assert links
    assert [(page.name, link) for page, link in links if not (page.parent / link).exists()] == []


def example(page, language):
    return re.search(rf"```{language}\n(.*?)```", (ROOT / "docs" / page).read_text(), re.S)[1]


def test_python_example(yard):
    printed = subprocess.check_output(
        [sys.executable, "-c", example("api.md", "python")], env=yard.env, text=True
    )
    assert printed.splitlines()[2] == r"{'ProcId': 2, 'ExitCode': 0} b'job 2\n'"


def test_events_examples(yard):
    (yard.home / "config.toml").write_text(example("events.md", "toml"))
    done = subprocess.run(
        [sys.executable, "-c", example("events.md", "python")], env=yard.env, text=True, capture_output=True
    )
    assert (done.stdout, done.stderr) == ("1.0 submit None\n1.0 execute None\n1.0 terminate 3\n", "")


def test_configuration_example(yard):
    (yard.home / "config.toml").write_text(example("configuration.md", "toml"))
    assert yard("run", "--wait", "--cpus", 16, "--", "true").stderr == ""
