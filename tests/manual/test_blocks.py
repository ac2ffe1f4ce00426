"""Every page's commands do what the page says."""

import contextlib
import shutil
import sys
from pathlib import Path

import pytest
from harness import Yard
from harness.public import public_directory, public_installation
from harness.sites import site_of
from manual.pages import PAGES, ROOT, blocks_of, name_of
from manual.reader import Reader

MARKERS = {"root": "root", "tools": "tools", "slurm": "clusters", "htcondor": "clusters"}


def needs_of(page):
    return {need for block in blocks_of(page) for need in block.marks.get("needs", "").split(",") if need}


def case(page):
    marks = [getattr(pytest.mark, MARKERS[need]) for need in needs_of(page)]
    return pytest.param(page, id=name_of(page), marks=marks)


def follow(page):
    """In a new yard and home, which other accounts can reach as a cluster's and a shared yard's must."""
    needs = needs_of(page)
    with contextlib.ExitStack() as stack:
        scratch = public_directory()
        stack.callback(shutil.rmtree, scratch)
        yard = Yard(scratch / "yard", scratch / "work")
        shutil.copytree(ROOT / "examples", yard.work / "examples")
        (scratch / "home").mkdir()
        if page.parent.parent == ROOT / "examples":
            yard.work /= page.parent.relative_to(ROOT)
        yard.env = {name: value for name, value in yard.env.items() if not name.startswith("XDG_")}
        yard.env |= {"HOME": str(scratch / "home"), "DISPLAY": "", "WAYLAND_DISPLAY": "", "BROWSER": ""}
        for kind in needs & {"slurm", "htcondor"}:
            yard.env |= stack.enter_context(site_of(kind).running()).env
        program = stack.enter_context(public_installation()) if "root" in needs else sys.executable
        yard.env["PATH"] = f"{Path(program).parent}:{yard.env['PATH']}:/usr/sbin"
        yard.configure("gpus = []")
        stack.callback(yard.close)
        reader = stack.enter_context(contextlib.closing(Reader(yard, scratch)))
        for block in blocks_of(page):
            reader.follow(block)


@pytest.mark.timeout(300)
@pytest.mark.parametrize("page", [case(page) for page in PAGES if any(b.is_run for b in blocks_of(page))])
def test_page(page):
    follow(page)


@pytest.mark.parametrize(
    ("head", "text", "complaint"),
    [
        ("sh", "false && true\ntrue", "page.md:2: false"),
        ("sh", "false; true", "page.md:2: false"),
        ("sh", "true\nfalse | cat", "page.md:3: false"),
        ("sh until=ready", "echo ready > /dev/null", "page.md:2: echo"),
        ("console", "$ echo 7 jobs\n8 ...", "not:\n8"),
        ("console", "$ echo more", "printed:\nmore"),
        ("console fails", "$ true", "no command failed"),
        ("python", "raise SystemExit(1)", "page.md:1: python"),
        ("toml", "[events]\nkeep = 1", "is not a setting"),
        ("bash", "true", "the language must be"),
        ("sh skip", "true", "the marks are"),
        ("sh not-run", "true", "say why"),
    ],
)
def test_a_wrong_block_is_noticed(tmp_path, head, text, complaint):
    (tmp_path / "page.md").write_text(f"```{head}\n{text}\n```\n")
    with pytest.raises(AssertionError, match=complaint):
        follow(tmp_path / "page.md")
