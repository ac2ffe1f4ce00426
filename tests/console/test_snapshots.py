"""The console on a snapshot."""

import os
from pathlib import Path

import pytest
from console.serving import Console
from harness import Yard

KEPT = Path(__file__).parents[1] / "data" / "snapshots"


class Browsing(Yard):
    def spawn(self, *words, **options):
        return super().spawn("--snapshot", self.archive, *words, **options)


@pytest.fixture
def console(request, tmp_path):
    (tmp_path / "tmp").mkdir()
    yard = Browsing(tmp_path / "no yard", tmp_path)
    yard.archive, yard.env["TMPDIR"] = KEPT / f"format-1-{request.param}.tgz", str(tmp_path / "tmp")
    console = Console(yard)
    yield console
    console.stop()
    console.process.communicate()
    assert not yard.home.exists() and os.listdir(tmp_path / "tmp") == []


@pytest.mark.parametrize("console", ["jobyard"], indirect=True)
def test_it_changes_nothing_and_reads_no_output(console):
    assert console.ask("/v1/jobs/3.0").json()["ExitCode"] == 7
    assert "only read" in console.ask("/v1/actions/rm", {"all": True}).json()["message"]
    assert "does not hold the output" in console.ask("/tail/3.0/Err").json()["message"]


@pytest.mark.browser
@pytest.mark.parametrize(
    ("console", "job", "reason"),
    [("jobyard", "4.0", "it needs 2 CPUs"), ("pbs", "13.0", "held by its user")],
    indirect=["console"],
)
def test_every_page_is_drawn(console, page, expect, job, reason):
    page.goto(f"{console.address}#/job/{job}")
    expect(page.locator("main")).to_contain_text(reason)
    expect(page.locator(".pulse")).to_contain_text("Snapshot of")
    expect(page.get_by_role("group", name="Actions")).to_have_count(0)
    for name in ("Overview", "Submissions", "Jobs", "Usage", "Yard"):
        page.get_by_role("navigation").get_by_role("link", name=name).click()
        expect(page.locator("h1")).to_contain_text(name)
        expect(page.locator("main table").first).to_be_visible()
        expect(page.locator("main .problem")).to_have_count(0)
