"""The console's pages in Chromium, with 1,000,000 finished jobs and 100,000 queued.

Each time is from the change of address until the page is drawn. It needs the `browser` extra.
"""

from __future__ import annotations

import shutil
import subprocess
import sys
from collections.abc import Iterator
from urllib.parse import quote

from history import FINISHED, filled_yard
from measuring import JOBYARD, Figure, main, spread
from playwright.sync_api import sync_playwright

QUIET = ["--disable-gpu", "--disable-quic", "--disable-background-networking", "--disable-component-update"]
PAGES = {
    "The job table": "jobs",
    "... of failed jobs": "jobs?state=failed",
    "... by owner and exit code": "jobs?where=" + quote('Owner == "early" && ExitCode == 1'),
    "... by the time of the last change": "jobs?order=-EnteredCurrentStatus",
    "... by an attribute with no index": "jobs?where=" + quote("MemoryUsage > 90000"),
    "A job": "job/500.0",
    "Submissions": "submissions",
    "One of them": "submission/500",
    "The overview": "overview",
}
VISIT = """route => new Promise(resolve => {
    const began = performance.now();
    new MutationObserver((_, observer) => {
        if (document.querySelector("main[aria-busy]")) return;
        observer.disconnect();
        requestAnimationFrame(() => resolve(performance.now() - began));
    }).observe(document.body, {subtree: true, childList: true, attributes: true});
    location.hash = "#/" + route;
})"""


def pages(rounds: int, directory: str | None) -> Iterator[Figure]:
    with filled_yard(FINISHED, directory) as (yard, _), sync_playwright() as playwright:
        command = [JOBYARD, "console", "--port", "0", "--no-browser"]
        console = subprocess.Popen(command, env=yard.env, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL)
        try:
            page = playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET).new_page()
            page.goto(console.stdout.readline().decode().strip())
            page.wait_for_selector("h1")
            for what, route in PAGES.items():
                times = []
                for _ in range(rounds):
                    page.evaluate(VISIT, "nowhere")
                    times.append(page.evaluate(VISIT, route))
                    if page.locator(".problem").count() or not page.locator("tbody tr, .ad").count():
                        raise RuntimeError(f"{route} shows {page.locator('main').inner_text()!r}")
                yield Figure(what, f"{spread(times, '.0f')} ms")
        finally:
            console.terminate()
            console.wait()


if __name__ == "__main__":
    sys.exit(main(__doc__, pages))
