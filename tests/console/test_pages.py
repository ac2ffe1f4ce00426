"""The pages, in a real Chromium."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from harness import COMPLETED, HELD, REMOVED, RUNNING

pytestmark = pytest.mark.browser

MARKUP = "<script>alert(1)</script><img src=x onerror=alert(2)>"


def visit(page, console, route):
    page.goto(f"{console.address if page.url == 'about:blank' else console.origin + '/'}#/{route}")


def button(scope, name):
    return scope.get_by_role("button", name=name, exact=True)


def test_the_token_is_asked_for_and_links_do_not_hold_it(yard, console, page, expect):
    yard.client.run(["true"], hold=True, name="mine")
    page.goto(f"{console.origin}/#/job/1.0")
    expect(page.locator("h1")).to_have_text("This console needs its token")
    page.get_by_label("Address or token").fill("wrong")
    page.keyboard.press("Enter")
    expect(page.get_by_role("status")).to_contain_text("not this console's token")
    page.get_by_label("Address or token").fill(console.address)
    page.keyboard.press("Enter")
    expect(page.locator("h1")).to_have_text("Job 1.0 mine")

    page.goto(f"{console.origin}/?token=expired#/jobs?state=held&columns=JobPrio")
    expect(page.get_by_role("columnheader", name="JobPrio")).to_be_visible()
    assert page.url == f"{console.origin}/#/jobs?state=held&columns=JobPrio"


def test_overview_and_submissions_follow_the_yard_and_say_when_it_is_away(yard, console, page, expect):
    page.emulate_media(color_scheme="dark")
    visit(page, console, "")
    expect(page.get_by_text("Nothing has been submitted")).to_be_visible()
    assert console.token not in page.url
    yard.gated("a", "--name", "sweep", "--count", 3, then="exit $JOBYARD_PROC")
    expect(page.locator(".tile")).to_have_text(["Running2", "Idle1", "Held0", "Succeeded0", "Failed0"])
    expect(page.get_by_role("region", name="CPUs").locator(".legend")).to_have_text("2 of 2 in use")
    yard.open("a")
    expect(page.get_by_role("region", name="Held or failed")).to_contain_text("sweep and 1 more")

    expect(page.locator("html")).to_have_css("background-color", "rgb(15, 18, 23)")
    page.keyboard.press("t")
    expect(page.locator("html")).to_have_css("background-color", "rgb(245, 246, 248)")

    page.get_by_role("link", name="sweep", exact=True).click()
    expect(page.locator("tbody .badge")).to_have_text(["succeeded", "failed · exit 1", "failed · exit 2"])
    yard.client.daemon_stop()
    expect(page.get_by_role("alert")).to_contain_text("The manager has been stopped")
    expect(page.locator("tbody tr")).to_have_count(3)
    yard.client.daemon_start()
    expect(page.get_by_role("alert")).to_have_count(0)

    page.keyboard.type("gu")
    expect(page.get_by_role("row", name="sweep")).to_be_visible()
    with page.expect_download() as download:
        button(page, "Download CSV").click()
    assert "sweep" in download.value.path().read_text()
    console.stop()
    expect(page.get_by_role("alert")).to_contain_text("The console has stopped")


def test_a_page_opened_while_the_manager_is_away_says_so_and_catches_up(yard, console, page, expect):
    yard.sh("true", "--hold", "--name", "patient")
    yard.client.daemon_stop()
    for place, title in (("jobs", "Jobs"), ("job/1%2F0", "Job 1/0"), ("submissions", "Submissions")):
        visit(page, console, place)
        expect(page.get_by_role("heading", level=1)).to_have_text(title)
        expect(page.get_by_role("main")).to_contain_text("Nothing can be shown until the manager answers")
    yard.client.daemon_start()
    expect(page.get_by_role("link", name="patient")).to_be_visible()
    expect(page.get_by_role("alert")).to_have_count(0)
    visit(page, console, "job/1%2F0")
    expect(page.get_by_role("main")).to_contain_text("'1/0' is not a job id")


def test_the_table_by_keyboard(yard, console, page, expect):
    yard.gated("never", "--count", 120, "--hold")
    ids = page.locator("tbody .opens")
    visit(page, console, "jobs")
    expect(ids.first).to_have_text("1.119")
    page.keyboard.press("n")
    expect(ids.first).to_have_text("1.69")
    page.keyboard.press("p")
    expect(ids.first).to_have_text("1.119")

    page.keyboard.type("/ProcId <\n")
    expect(page.get_by_label("Constraint")).to_have_attribute("aria-invalid", "true")
    expect(ids).to_have_count(0)
    page.keyboard.type(" 60")
    yard.client.rm("1.119")  # an update must not undo typing
    page.keyboard.press("Enter")
    expect(ids.first).to_have_text("1.59")

    page.keyboard.press("Escape")
    page.keyboard.type("jxjxa\n")
    expect(page.get_by_role("status")).to_contain_text("2 jobs released")
    assert [yard.ad(f"1.{proc}")["JobStatus"] == HELD for proc in (57, 58, 59)] == [True, False, False]

    page.get_by_label("Select this page").check()
    button(page, "Select all that match").click()
    button(page, "Remove").click()
    page.keyboard.press("Escape")
    expect(page.get_by_role("dialog")).to_have_count(0)
    assert yard.ad("1.0")["JobStatus"] == HELD
    button(page, "Remove").click()
    page.keyboard.type("not needed\n")
    expect(page.get_by_role("status")).to_contain_text("60 jobs removed")
    assert (yard.ad("1.0")["RemoveReason"], yard.ad("1.60")["JobStatus"]) == ("not needed", HELD)

    page.keyboard.type("i9.0\n")
    expect(page.get_by_role("alert")).to_contain_text("no job 9.0")


def test_a_job_through_its_life(yard, console, page, expect):
    save = f"[ -e state ] || {{ echo 1 > state; {sys.executable} -m jobyard checkpoint save; }}"
    wait = "until [ -e {} ]; do sleep 0.05; done".format
    steps = rf"{save}; printf '10%%\r\033[1m99%%\033[0m\n'; {wait('more')}; echo more; {wait('end')}"
    yard.sh(f"{steps}; echo broken >&2; exit 3", "--checkpoint-file", "state")
    visit(page, console, "job/1.0")
    output, timeline = page.get_by_role("log"), page.get_by_role("region", name="Timeline")
    expect(output).to_have_text("99%")
    output.select_text()
    (yard.work / "more").touch()
    expect(button(page, "Show new output")).to_be_visible()
    expect(output).to_have_text("99%")
    button(page, "Show new output").click()
    expect(output).to_have_text("99%\nmore")

    button(page, "Hold").click()
    page.keyboard.type("for lunch\n")
    expect(page.get_by_role("region", name="Why")).to_contain_text("for lunch")
    button(page, "Release").click()
    expect(timeline).to_contain_text(re.compile("Attempt 1 started.*Checkpoint 1.*Held.*Attempt 2.*Resumed"))
    assert yard.ad(1)["JobStatus"] == RUNNING
    (yard.work / "end").touch()
    expect(page.locator(".heading .badge")).to_have_text("failed · exit 3")
    page.get_by_role("link", name="stderr").click()
    expect(output).to_have_text("broken")

    (yard.work / "end").unlink()
    button(page, "Retry").click()
    expect(timeline).to_contain_text("Attempt 3 started")
    page.get_by_label("Filter the ad").fill("numjobstarts")
    expect(page.locator(".ad > div")).to_have_text(["NumJobStarts3"])
    button(page, "Remove").click()
    button(page.get_by_role("dialog"), "Remove").click()
    yard.reaches(1, REMOVED)


def test_a_workflow_is_drawn_in_order_and_coloured(yard, console, page, expect):
    (yard.work / "node.sub").write_text("executable = /usr/bin/test\narguments = -e $(file)\nqueue\n")
    files = {"a": "node.sub", "b": "node.sub", "c": "node.sub", "<b>d</b>": "mended", "e": "node.sub"}
    nodes = "".join(f'JOB {name} node.sub\nVARS {name} file="{file}"\n' for name, file in files.items())
    (yard.work / "flow.dag").write_text(f"{nodes}PARENT a b CHILD c <b>d</b>\nPARENT a <b>d</b> CHILD e\n")
    yard("submit", "flow.dag")
    visit(page, console, "submissions")
    page.locator("tbody .opens").click()
    labels = ["a, succeeded", "c, succeeded", "<b>d</b>, failed", "e, will not run"]
    first, good, bad, last = (page.get_by_label(label, exact=True) for label in labels)
    for node in (good, bad, last):
        expect(node).to_be_visible()
    assert first.bounding_box()["x"] < bad.bounding_box()["x"] < last.bounding_box()["x"]
    stroke = "node => getComputedStyle(node.querySelector('rect')).stroke"
    assert len({node.evaluate(stroke) for node in (good, bad, last)}) == 3

    yard.reaches(1, COMPLETED)
    expect(page.get_by_role("img", name="3 succeeded, 1 failed, 1 futile")).to_be_visible()
    (yard.work / "mended").touch()
    button(page, "Retry").click()
    expect(page.get_by_label("e, succeeded", exact=True)).to_be_visible()
    first.focus()
    for key in ("ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("h1")).to_have_text(re.compile(r"Job \d+\.0 e"))


def test_users_text_stays_text(yard, console, page, expect):
    yard("run", "--name", MARKUP, "--", "sh", "-c", 'echo "$0"; exit 1', MARKUP, b"\xff\x1b\xe2\x80\xae")
    yard.gated("never")
    yard.client.hold(2, reason=MARKUP)
    yard.reaches(1, COMPLETED)
    for route in ("overview", "submissions", "submission/1", "jobs", "usage", "job/2.0", "job/1.0"):
        visit(page, console, route)
        expect(page.locator("main:not([aria-busy])")).to_contain_text(MARKUP)
        expect(page.locator("main :is(script, img)")).to_have_count(0)
    expect(page.get_by_role("log")).to_have_text(MARKUP)
    expect(page.get_by_role("region", name="Details")).to_contain_text(r"\xff\x1b\u202e")
    for route in (f"job/{MARKUP}", f"jobs?where={MARKUP}", "job/%ff%", "workflow/1", "jobs?source=nowhere"):
        visit(page, console, route)
        expect(page.locator("main:not([aria-busy]) .problem")).to_be_visible()
    visit(page, console, "yard")
    expect(page.get_by_role("table", name="Engines")).to_contain_text("local")
    expect(page.locator(".problem")).to_have_count(0)


def test_a_job_submitted_on_hold_is_drawn_as_held(yard, console, page, expect):
    yard.client.run(["true"], hold=True)
    visit(page, console, "job/1.0")
    timeline = page.get_by_role("region", name="Timeline")
    expect(timeline).to_contain_text("held")
    expect(timeline).not_to_contain_text("waiting")
    button(page, "Release").click()
    expect(timeline).to_contain_text(re.compile("held.*Released.*Exited with code 0"))


def test_an_attached_pool_is_read_only(yard, console, page, expect):
    recorded = Path(__file__).parents[1] / "data/schedd"
    spool = shutil.copytree(recorded / "before", yard.work / "spool")
    yard("attach", "pool", "--schedd", spool)
    ads = json.loads((spool / "condor_q.json").read_text())
    visit(page, console, "jobs")
    page.get_by_label("Source").select_option("pool")
    expect(page.locator("tbody tr")).to_have_count(len(ads))
    held = next(ad for ad in ads if ad["JobStatus"] == HELD)
    page.get_by_role("link", name=f"{held['ClusterId']}.{held['ProcId']}", exact=True).click()
    expect(page.get_by_role("region", name="Timeline")).to_contain_text(held["HoldReason"])
    expect(page.get_by_role("group", name="Actions")).to_have_count(0)
    for key, title in (("s", "Submissions"), ("u", "Usage"), ("o", "Overview")):
        page.keyboard.type(f"g{key}")
        expect(page.locator("main:not([aria-busy]) h1")).to_have_text(title)
        expect(page.locator(".problem")).to_have_count(0)
    expect(page.locator(".tile").nth(2)).to_have_text(f"Held{sum(ad['JobStatus'] == HELD for ad in ads)}")
